//! Writes: each mutation goes to all its replicas, and the reply waits for as many as the level needs.

mod batch_log;
mod counter;
mod delivery;
mod hints;
mod replay;

use std::sync::Arc;

pub(crate) use delivery::Deliveries;
use delivery::Parcels;
use gyre_cql::{Acknowledged, Error, WriteKind};
use gyre_model::{Consistency, Mutation};
use gyre_ring::message::Refusal;
use gyre_ring::{Epoch, Metadata, NodeId};
pub(crate) use hints::{Hints, Keeping};
use smallvec::SmallVec;

use crate::peers::locate;
use crate::plan::Plan;
use crate::quota::Nodes;
use crate::{Context, Coordinator, Setback};

/// Where mutations come from, which decides what a TRUNCATE in the middle of their write does to them.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// They go to the emptied table.
    Client,
    /// They carry what one table held or was to hold, and go with it. A `holder` has them already.
    Table { holder: Option<NodeId> },
}

/// Why an attempt ended without success.
enum Halt {
    /// It was planned with old metadata, and may be made again.
    Stale(Epoch),
    Error(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Coordinator {
    /// Writes to users' tables as they stand in `context`. `Unavailable` means that nothing was written, and after
    /// any other error the write may or may not show. A `WriteKind::Batch` is logged: all of it is applied in the end,
    /// or none, even if this node dies.
    pub async fn write(&self, mutations: Vec<Mutation>, kind: WriteKind, context: &Context) -> Result<(), Error> {
        if context.consistency.is_serial() {
            let level = context.consistency;
            return Err(Error::Invalid(format!("{level} is not a level to write at: use QUORUM or LOCAL_QUORUM")));
        }
        match kind {
            WriteKind::Batch => Box::pin(self.write_logged(mutations, context)).await,
            WriteKind::Counter => Box::pin(self.write_counters(mutations, context)).await,
            _ => self.replicate(mutations, kind, Origin::Client, &context.metadata, context).await,
        }
    }

    /// Sends `mutations` to their replicas.
    pub(crate) async fn replicate(
        &self,
        mut mutations: Vec<Mutation>,
        kind: WriteKind,
        origin: Origin,
        metadata: &Metadata,
        context: &Context,
    ) -> Result<(), Error> {
        let (mut newer, holder) = (None, if let Origin::Table { holder } = origin { holder } else { None });
        loop {
            let metadata = newer.as_deref().unwrap_or(metadata);
            match self.attempt(&mutations, kind, holder, metadata, context).await {
                Ok(()) => return Ok(()),
                // Some replicas may have taken the first attempt.
                Err(Halt::Error(Error::Unavailable { required, .. })) if newer.is_some() => {
                    return Err(write_error(kind, (0, required as usize), &[], context));
                }
                Err(Halt::Error(error)) => return Err(error),
                Err(Halt::Stale(epoch)) if matches!(origin, Origin::Client) => {
                    newer = Some(Box::pin(self.readdress(&mut mutations, metadata, epoch)).await?)
                }
                Err(Halt::Stale(epoch)) => {
                    let new = newer.insert(Box::pin(self.metadata_at(epoch)).await?);
                    mutations.retain(|mutation| new.table(mutation.table()).is_some());
                }
            }
        }
    }

    async fn attempt(
        &self,
        mutations: &[Mutation],
        kind: WriteKind,
        holder: Option<NodeId>,
        metadata: &Metadata,
        context: &Context,
    ) -> Result<(), Halt> {
        let plans = self.plan(mutations, metadata, context)?;
        let mut parcels = Parcels::new();
        for (mutation, plan) in mutations.iter().zip(&plans) {
            for &node in plan.targets().iter().filter(|&&node| Some(node) != holder) {
                delivery::pack(&mut parcels, node, mutation);
            }
        }

        let mut deliveries = Deliveries::new(self, parcels, metadata.epoch, context);
        let (mut acknowledged, mut failures) = (Nodes::from_iter(holder), Vec::new());
        while let Some(short) = plans.iter().find(|plan| !plan.is_met(&acknowledged)) {
            match deliveries.next().await {
                Some((node, Ok(()))) => acknowledged.push(node),
                Some((_, Err(Setback::Refused(Refusal::Stale(epoch))))) if epoch > metadata.epoch => {
                    return Err(Halt::Stale(epoch));
                }
                Some((node, Err(setback))) => failures.push((node, setback)),
                None => {
                    let counts = short.counts(&acknowledged);
                    return Err(write_error(kind, counts, &failures, context).into());
                }
            }
        }
        // A trace shows every replica.
        while context.trace.is_some() && deliveries.next().await.is_some() {}
        Ok(())
    }

    /// Places each mutation, and checks that enough of its replicas are up.
    fn plan<'a>(
        &self,
        mutations: &[Mutation],
        metadata: &'a Metadata,
        context: &Context,
    ) -> Result<SmallVec<[Plan<'a>; 1]>, Error> {
        let plan = |mutation: &Mutation| {
            let placement = &metadata.table(mutation.table()).expect("a mutation is made for this metadata").placement;
            let plan = Plan::new(metadata, self.services.node, placement, mutation.token(), context.consistency);
            let hint_suffices = context.consistency == Consistency::Any && self.services.hinted_handoff;
            plan.check_available(|node| hint_suffices || self.services.transport.is_up(node))?;
            Ok(plan)
        };
        mutations.iter().map(plan).collect()
    }

    /// Catches up with `epoch`, and addresses `mutations` to their tables as those are called there.
    async fn readdress(
        &self,
        mutations: &mut [Mutation],
        old: &Metadata,
        epoch: Epoch,
    ) -> Result<Arc<Metadata>, Error> {
        let new = self.metadata_at(epoch).await?;
        for mutation in mutations {
            let table = &old.table(mutation.table()).expect("a mutation is made for this metadata").table;
            *mutation = mutation.for_table(locate(&new, table)?.table.id);
        }
        Ok(new)
    }
}

/// A failure if a replica said what is wrong with it, and otherwise a timeout.
fn write_error(
    kind: WriteKind,
    (received, required): (usize, usize),
    setbacks: &[(NodeId, Setback)],
    context: &Context,
) -> Error {
    let acknowledged =
        Acknowledged { consistency: context.consistency, received: received as u32, required: required as u32 };
    match context.failure_reasons(setbacks) {
        reasons if reasons.is_empty() => Error::WriteTimeout { acknowledged, kind },
        reasons => Error::WriteFailure { acknowledged, kind, reasons },
    }
}
