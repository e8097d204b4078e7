//! A node's part in changes of the ring. What a change consists of is in [`gyre_ring::Stage`].
//!
//! Every node runs three loops over the metadata: this module's begins moves and rolls them back, [`duty`]'s does what
//! a stage asks of this node, and [`tidy`]'s frees the space of ranges that it has handed over. None keeps anything
//! that a restart would lose. [`orders`] takes what operators ask for.

mod duty;
mod orders;
mod tidy;

use std::collections::BTreeMap;
use std::time::Duration;

use gyre_ring::{Change, Epoch, Goal, Metadata, NodeId, Step};
use tidy::Tidying;
use tokio::time::{Instant, timeout};

use crate::Coordinator;

/// How often a node looks again at what depends on which nodes are up, or tries again what failed.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How long a move bears with a node that is to gain ranges and cannot. Some writes may be failing meanwhile.
const PATIENCE: Duration = Duration::from_secs(20);

impl Coordinator {
    pub(crate) async fn follow_moves(&self) {
        let tidying = Tidying::default();
        futures::future::join3(self.steer(), self.do_duties(&tidying), self.keep_tidy(&tidying)).await;
    }

    async fn steer(&self) {
        let mut down_since = BTreeMap::new();
        loop {
            let metadata = self.services.log.current();
            if metadata.goals().next().is_none() {
                down_since.clear();
                self.next_epoch(&metadata).await;
                continue;
            }
            let down = metadata.nodes().into_iter().filter(|&node| !self.services.transport.is_up(node));
            down_since = down.map(|node| (node, down_since.get(&node).copied().unwrap_or_else(Instant::now))).collect();
            if let Some(step) = self.beginning(&metadata) {
                _ = self.services.log.propose(Change::Ring(step)).await;
            } else if let Some((since, gainer)) = abandoned(&metadata, &down_since) {
                self.roll_back(since, &format!("{} is down", metadata.name_of(gainer))).await;
            }
            _ = timeout(POLL_INTERVAL, self.next_epoch(&metadata)).await;
        }
    }

    /// A move needs every owner. A newcomer begins its own, so a dead one holds up nobody; the first owner, the rest.
    fn beginning(&self, metadata: &Metadata) -> Option<Step> {
        if metadata.moving.is_some() || metadata.owners().any(|owner| !self.services.transport.is_up(owner.id)) {
            return None;
        }
        let first = metadata.owners().next().map(|owner| owner.id);
        let own = metadata.waiting.iter().filter(|goal| goal.newcomer().or(first) == Some(self.services.node));
        let begin = |goal: &Goal| Step::Begin {
            goal: goal.clone(),
            based_on: metadata.placed_at,
            tokens: metadata.tokens_for(goal),
        };
        own.map(begin).find(|step| metadata.apply(Change::Ring(step.clone())).is_ok())
    }

    async fn roll_back(&self, since: Epoch, cause: &str) {
        if self.services.log.propose(Change::Ring(Step::RollBack { since })).await.is_ok() {
            tracing::warn!("a change of the ring is rolled back, and will start again by itself: {cause}");
            tracing::debug!(target: "recovery", "move rolled back");
        }
    }

    async fn next_epoch(&self, metadata: &Metadata) {
        self.services.log.reach(Epoch(metadata.epoch.0 + 1)).await;
    }
}

/// The stage of a move that has waited long enough for a gaining node, and that node.
fn abandoned(metadata: &Metadata, down_since: &BTreeMap<NodeId, Instant>) -> Option<(Epoch, NodeId)> {
    let mut long_down = down_since.iter().filter(|(_, since)| since.elapsed() >= PATIENCE).map(|(&node, _)| node);
    Some((metadata.reversible()?.since, long_down.find(|node| metadata.gainers().contains(node))?))
}
