//! Sending stored writes again: when to look at batches and hints, and where their mutations go by now.

use std::time::Duration;

use futures::future::join;
use gyre_model::{Mutation, Timestamp};
use gyre_ring::{Metadata, NodeId, Placed};
use tokio::time::{Instant, sleep};

use super::delivery::{self, Deliveries, Parcels};
use super::hints::{self, Keeping};
use crate::quota::Nodes;
use crate::{Context, Coordinator};

const LIVENESS_INTERVAL: Duration = Duration::from_millis(500);
/// How often a node looks for batches that were left to it, and tries again after a failure. It also does both when a
/// node goes down or comes back.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// How often it drops the old hints for nodes that are down.
const EXPIRY_INTERVAL: Duration = Duration::from_secs(600);

impl Coordinator {
    pub(crate) async fn replay_in_background(&self) {
        let batches = async {
            let mut live = Nodes::new();
            loop {
                self.await_change(&mut live, RETRY_INTERVAL).await;
                self.replay_batches().await;
            }
        };
        let hints = async {
            let (mut live, mut expired, mut pause) = (Nodes::new(), Instant::now(), LIVENESS_INTERVAL);
            loop {
                self.await_change(&mut live, pause).await;
                let metadata = self.services.log.current();
                let is_complete = self.replay_hints(|node| self.is_ready_for_hints(node, &metadata)).await;
                pause = if is_complete { LIVENESS_INTERVAL } else { RETRY_INTERVAL };
                if expired.elapsed() >= EXPIRY_INTERVAL {
                    self.replay_hints(|node| !self.is_ready_for_hints(node, &metadata)).await;
                    expired = Instant::now();
                }
            }
        };
        join(batches, hints).await;
    }

    /// Returns when other nodes are up than those in `live`, or after `longest`.
    async fn await_change(&self, live: &mut Nodes, longest: Duration) {
        let due = Instant::now() + longest;
        loop {
            let now = self.live(&self.services.log.current().nodes());
            if std::mem::replace(live, now) != *live || due <= Instant::now() {
                return;
            }
            sleep(LIVENESS_INTERVAL).await;
        }
    }

    /// The hints for a node that has left go to those that took its place.
    pub(super) fn is_ready_for_hints(&self, node: NodeId, metadata: &Metadata) -> bool {
        self.services.transport.is_up(node) || !metadata.in_service().contains(&node)
    }

    /// Sends each mutation to `only` one node, or else to all its present replicas, with hints for those that miss it.
    /// Returns whether the caller may let go of them.
    pub(super) async fn deliver_again(
        &self,
        mutations: Vec<Mutation>,
        only: Option<NodeId>,
        keeping: Keeping,
        context: &Context,
    ) -> bool {
        let (metadata, mut parcels) = (&*context.metadata, Parcels::new());
        for mutation in &mutations {
            match metadata.table(mutation.table()) {
                // A table that this node has not heard of yet is not to be taken for dropped.
                None if mutation.table().0 >= metadata.schema.unused_id(0) => return false,
                None => {}
                Some(placed) if may_undo_a_deletion(placed, context.age_of(keeping.since)) => {}
                Some(placed) => {
                    let replicas = placed.placement.write_replicas(mutation.token());
                    if replicas.is_empty() {
                        return false;
                    }
                    for &node in replicas.iter().filter(|&&node| only.is_none_or(|only| only == node)) {
                        delivery::pack(&mut parcels, node, mutation);
                    }
                }
            }
        }
        let keeping = only.is_none().then_some(keeping);
        let mut deliveries = Deliveries::with(self, parcels, metadata.epoch, keeping, true, context);
        let mut is_complete = true;
        while let Some((_, outcome)) = deliveries.next().await {
            is_complete &= outcome.is_ok();
        }
        is_complete
    }
}

/// A sole replica forgets its tombstones without asking what other nodes hold for it.
fn may_undo_a_deletion(placed: &Placed, age: Duration) -> bool {
    age > hints::MAX_AGE.max(Duration::from_secs(placed.table.options.gc_grace_seconds.into()))
        && placed.placement.ranges().all(|(_, replicas)| replicas.len() <= 1)
}

impl Context {
    pub(super) fn age_of(&self, time: Timestamp) -> Duration {
        Duration::from_micros(self.started_at.0.saturating_sub(time.0).max(0) as u64)
    }
}
