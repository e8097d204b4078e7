//! Logged batches. The batch is stored on other nodes before any of it is applied, and removed once all of it is.
//! Whoever still holds a batch applies it again, which is harmless if that was not needed, and leaves hints for the
//! replicas that it cannot reach.

use futures::future::join_all;
use gyre_cql::{Error, WriteKind};
use gyre_model::{Consistency, Mutation, codec, key};
use gyre_ring::NodeId;

use super::hints::Keeping;
use super::{Deliveries, Origin, write_error};
use crate::internal::{self, BATCHES};
use crate::quota::Nodes;
use crate::read::Query;
use crate::stored::{self, StoredRow};
use crate::{Context, Coordinator};

const HOLDERS: usize = 2;

impl Coordinator {
    pub(super) async fn write_logged(&self, mutations: Vec<Mutation>, context: &Context) -> Result<(), Error> {
        let plans = self.plan(&mutations, &context.metadata, context)?;
        let on_same_nodes =
            plans.windows(2).all(|pair| pair[0].targets().len() == 1 && pair[0].targets() == pair[1].targets());
        let one_partition = mutations.windows(2).all(|pair| pair[0].partition() == pair[1].partition())
            && plans.windows(2).all(|pair| pair[0].targets() == pair[1].targets());
        if on_same_nodes || one_partition {
            // A replica applies all of one request or none, and a read compares whole partitions.
            return self.replicate(mutations, WriteKind::Batch, Origin::Client, &context.metadata, context).await;
        }

        let (id, timestamp) = (self.time_uuid(), self.unique_timestamp());
        let entry = internal::insert(&BATCHES, timestamp, &[id.as_bytes(), &codec::encode(&mutations)]);
        let holders = self.choose_holders(&entry, context);
        context.trace(|| "Storing the batch in the batch log".into());
        let mut stores = self.send_to(&holders, &entry, context);
        let mut setbacks = Vec::new();
        loop {
            match stores.next().await {
                Some((_, Ok(()))) => break,
                Some((node, Err(setback))) => setbacks.push((node, setback)),
                None => return Err(write_error(WriteKind::BatchLog, (0, 1), &setbacks, context)),
            }
        }
        self.replicate(mutations, WriteKind::Batch, Origin::Client, &context.metadata, context).await.map_err(
            |error| match error {
                Error::Unavailable { required, .. } => {
                    write_error(WriteKind::Batch, (0, required as usize), &[], context)
                }
                other => other,
            },
        )?;
        drop(self.send_to(
            &holders,
            &stored::removal(BATCHES.id, &[entry.partition(), key::ROWS].concat(), timestamp),
            context,
        ));
        Ok(())
    }

    /// Other live nodes, nearest first and spread by the entry's token, or else this one.
    fn choose_holders(&self, entry: &Mutation, context: &Context) -> Nodes {
        let me = self.services.node;
        let mut others: Nodes = context.metadata.owners().map(|member| member.id).filter(|&node| node != me).collect();
        let turn = entry.token().0 as usize % others.len().max(1);
        others.rotate_left(turn);
        self.nearest_first(&others, &context.metadata).into_iter().chain([me]).take(HOLDERS).collect()
    }

    fn send_to(&self, nodes: &[NodeId], mutation: &Mutation, context: &Context) -> Deliveries {
        let parcels = nodes.iter().map(|&node| (node, vec![mutation.clone()]));
        Deliveries::new(self, parcels, context.metadata.epoch, context)
    }

    /// Returns whether none of the batches that this node held is left.
    pub(crate) async fn replay_batches(&self) -> bool {
        let _turn = self.batch_replay.lock().await;
        let replay = async {
            let (mut query, mut is_complete) = (Some(Query::scan(&BATCHES)), true);
            while let Some(rows) = self.read_stored(&mut query).await? {
                let context = self.begin(Consistency::All, false);
                let outcomes = join_all(rows.iter().map(|row| self.replay_batch(row, &context))).await;
                let done: Vec<_> =
                    rows.iter().zip(outcomes).filter_map(|(row, is_done)| is_done.then_some(row)).collect();
                is_complete &= self.remove_stored(BATCHES.id, &done).await && done.len() == rows.len();
            }
            Ok::<_, Error>(is_complete)
        };
        replay.await.inspect_err(|error| tracing::warn!("cannot read the batch log: {error}")).unwrap_or(false)
    }

    async fn replay_batch(&self, row: &StoredRow, context: &Context) -> bool {
        let mutations = codec::decode(&row.values[1]).expect("a stored batch was checksummed");
        let is_done =
            self.deliver_again(mutations, None, Keeping { since: row.timestamp, is_lasting: true }, context).await;
        if is_done {
            tracing::debug!(target: "recovery", "batch replayed");
        }
        is_done
    }
}
