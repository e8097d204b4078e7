//! Counter writes. One replica turns an increment into the new value of its own shard, and that is then replicated
//! like any other write, so a replayed or repeated delivery counts once.

use futures::future::join_all;
use gyre_cql::{Error, WriteKind};
use gyre_model::{Consistency, Mutation};
use gyre_ring::message::{Answer, Refusal, Verb};

use super::{Origin, write_error};
use crate::peers::REPLY_TIMEOUT;
use crate::{Context, Coordinator, Setback};

impl Coordinator {
    pub(super) async fn write_counters(&self, mutations: Vec<Mutation>, context: &Context) -> Result<(), Error> {
        if context.consistency == Consistency::Any {
            return Err(Error::Invalid("A counter cannot be written at ANY: use ONE or higher".into()));
        }
        self.plan(&mutations, &context.metadata, context)?;
        let outcomes = join_all(mutations.into_iter().map(|mutation| self.count(mutation, context))).await;
        // Drivers repeat a write that was Unavailable, which would count again what was counted already.
        outcomes.into_iter().collect::<Result<(), _>>().map_err(|error| match error {
            Error::Unavailable { required, .. } => {
                write_error(WriteKind::Counter, (0, required as usize), &[], context)
            }
            other => other,
        })
    }

    async fn count(&self, mutation: Mutation, context: &Context) -> Result<(), Error> {
        let _era = self.eras.enter();
        let (mut mutations, mut metadata, mut unfit) = ([mutation], context.metadata.clone(), Vec::new());
        loop {
            let plan = self.plan(&mutations, &metadata, context)?.remove(0);
            let (mut leaders, required) = (self.nearest_first(plan.readable(), &metadata), plan.counts(&[]).1);
            drop(plan);
            leaders.retain(|node| unfit.iter().all(|(tried, _)| tried != node));
            let Some(&leader) = leaders.first() else {
                return Err(write_error(WriteKind::Counter, (0, required), &unfit, context));
            };
            context.trace(|| format!("Asking {} to add to its counter shard", context.name_of(leader)));
            let replicate = |shard, holder| {
                self.replicate(vec![shard], WriteKind::Counter, Origin::Table { holder }, &metadata, context)
            };
            let count = Verb::Count(mutations[0].clone());
            match self.ask_within(REPLY_TIMEOUT, leader, count, metadata.epoch, context.trace.as_deref()).await {
                Ok(Answer::Counted(shard)) => return replicate(shard, Some(leader)).await,
                Ok(Answer::CountedLate(shard)) => return replicate(shard, None).await,
                Ok(_) => unreachable!("a count is answered with its shard"),
                Err(Setback::Refused(Refusal::Stale(epoch))) if epoch > metadata.epoch => {
                    metadata = self.readdress(&mut mutations, &metadata, epoch).await?;
                }
                Err(setback @ Setback::Refused(Refusal::Unfit(_))) => {
                    tracing::debug!(target: "recovery", %leader, %setback, "counter led by another replica");
                    unfit.push((leader, setback));
                }
                Err(setback) => {
                    return Err(write_error(WriteKind::Counter, (0, required), &[(leader, setback)], context));
                }
            }
        }
    }
}
