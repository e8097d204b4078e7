//! Writes on their way to replicas. They go on when nobody waits for them any longer, and one that fails
//! leaves a hint.

use std::future::poll_fn;
use std::task::Poll;

use futures::FutureExt;
use futures::future::BoxFuture;
use gyre_model::{Consistency, Mutation, TableId};
use gyre_ring::message::Verb;
use gyre_ring::{Epoch, NodeId};
use smallvec::SmallVec;

use super::hints::Keeping;
use crate::peers::REPLY_TIMEOUT;
use crate::{Context, Coordinator, Setback};

type Delivery = BoxFuture<'static, (NodeId, Result<(), Setback>)>;

/// What goes to each node.
pub(super) type Parcels = SmallVec<[(NodeId, Vec<Mutation>); 3]>;

#[inline]
pub(super) fn pack(parcels: &mut Parcels, node: NodeId, mutation: &Mutation) {
    match parcels.iter_mut().find(|(addressee, _)| *addressee == node) {
        Some((_, parcel)) => parcel.push(mutation.clone()),
        None => parcels.push((node, vec![mutation.clone()])),
    }
}

pub(crate) struct Deliveries(SmallVec<[Delivery; 3]>);

impl Deliveries {
    pub fn new(
        coordinator: &Coordinator,
        parcels: impl IntoIterator<Item = (NodeId, Vec<Mutation>)>,
        epoch: Epoch,
        context: &Context,
    ) -> Self {
        let is_any = context.consistency == Consistency::Any;
        let keeping = Keeping { since: context.started_at, is_lasting: is_any };
        Self::with(coordinator, parcels, epoch, Some(keeping), is_any, context)
    }

    /// Without `keeping` it leaves no hints. With `hint_suffices`, a delivery that has left one counts as made.
    pub(super) fn with(
        coordinator: &Coordinator,
        parcels: impl IntoIterator<Item = (NodeId, Vec<Mutation>)>,
        epoch: Epoch,
        keeping: Option<Keeping>,
        hint_suffices: bool,
        context: &Context,
    ) -> Self {
        let deliver = |(node, mutations): (NodeId, Vec<Mutation>)| {
            context.trace(|| format!("Sending {} mutations to {}", mutations.len(), context.name_of(node)));
            let (coordinator, trace) = (coordinator.this.upgrade().expect("it is borrowed"), context.trace.clone());
            let may_hint = coordinator.services.hinted_handoff
                && node != coordinator.services.node
                && mutations.iter().all(|mutation| mutation.table() >= TableId::FIRST_FOR_USERS);
            let spare = keeping.filter(|_| may_hint).map(|keeping| (keeping, SmallVec::<[_; 1]>::from(&mutations[..])));
            let era = coordinator.eras.enter();
            async move {
                let _era = era;
                let write = Verb::Write(mutations);
                let mut outcome =
                    coordinator.ask_within(REPLY_TIMEOUT, node, write, epoch, trace.as_deref()).await.map(drop);
                if let Some((keeping, mutations)) = spare.filter(|_| outcome.is_err())
                    && Box::pin(coordinator.hint(node, &mutations, epoch, keeping)).await
                    && hint_suffices
                {
                    outcome = Ok(());
                }
                (node, outcome)
            }
            .boxed()
        };
        Self(parcels.into_iter().map(deliver).collect())
    }

    /// The next outcome, or `None` when all are in.
    pub async fn next(&mut self) -> Option<(NodeId, Result<(), Setback>)> {
        poll_fn(|waker| {
            for (at, delivery) in self.0.iter_mut().enumerate() {
                if let Poll::Ready(outcome) = delivery.poll_unpin(waker) {
                    drop(self.0.remove(at));
                    return Poll::Ready(Some(outcome));
                }
            }
            if self.0.is_empty() { Poll::Ready(None) } else { Poll::Pending }
        })
        .await
    }
}

impl Drop for Deliveries {
    fn drop(&mut self) {
        if !self.0.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            self.0.drain(..).for_each(|delivery| _ = runtime.spawn(delivery));
        }
    }
}
