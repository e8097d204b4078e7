//! Writes on their way to replicas. They go on when nobody waits for them any longer.

use std::future::poll_fn;
use std::task::Poll;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use gyre_model::Mutation;
use gyre_ring::message::Verb;
use gyre_ring::{Epoch, NodeId};
use smallvec::SmallVec;
use tokio::time::timeout;

use crate::peers::REPLY_TIMEOUT;
use crate::{Context, Coordinator, Setback};

type Delivery = BoxFuture<'static, (NodeId, Result<(), Setback>)>;

pub(crate) struct Deliveries(SmallVec<[Delivery; 3]>);

impl Deliveries {
    pub fn new(
        coordinator: &Coordinator,
        parcels: impl IntoIterator<Item = (NodeId, Vec<Mutation>)>,
        epoch: Epoch,
        context: &Context,
    ) -> Self {
        let deliver = |(node, mutations): (NodeId, Vec<Mutation>)| {
            context.trace(|| format!("Sending {} mutations to {}", mutations.len(), context.name_of(node)));
            let (coordinator, trace) = (coordinator.this.upgrade().expect("it is borrowed"), context.trace.clone());
            async move {
                if !coordinator.services.transport.is_up(node) {
                    return (node, Err(Setback::Unreachable));
                }
                let answer =
                    timeout(REPLY_TIMEOUT, coordinator.ask(node, Verb::Write(mutations), epoch, trace.as_deref()));
                (node, answer.await.unwrap_or(Err(Setback::Slow)).map(drop))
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
            runtime.spawn(join_all(std::mem::take(&mut self.0)));
        }
    }
}
