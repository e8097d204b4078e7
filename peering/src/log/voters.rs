//! Keeps Raft's membership in step with the ring: a node votes while it has tokens, and other members only listen.

use std::collections::BTreeSet;
use std::time::Duration;

use gyre_ring::{Metadata, MetadataLog, NodeId};
use openraft::ChangeMembers;
use openraft::async_runtime::WatchReceiver;
use tokio::time::timeout;

use super::{Log, MAJORITY_TIMEOUT, Raft};

/// How often a node looks whether it has come to lead.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Log {
    pub async fn align_voters(&self) {
        let raft = self.raft.wait().await;
        loop {
            let metadata = self.current();
            if self.leads() && !metadata.is_owner(self.own) {
                self.hand_over().await;
            } else if self.leads()
                && let Some(change) = next_change(raft, &metadata)
                && let Ok(Ok(_)) = timeout(MAJORITY_TIMEOUT, self.change_voters(raft, change, &metadata)).await
            {
                continue;
            }
            _ = timeout(POLL_INTERVAL, self.until(|now| now.epoch > metadata.epoch)).await;
        }
    }

    /// A leader that has just been elected may not have applied all that is agreed, and must not act on less.
    async fn change_voters(
        &self,
        raft: &Raft,
        change: ChangeMembers<NodeId, ()>,
        metadata: &Metadata,
    ) -> Result<(), ()> {
        self.catch_up().await.map_err(drop)?;
        if self.current().placed_at == metadata.placed_at && self.current().nodes() == metadata.nodes() {
            raft.change_membership(change, true).await.map_err(drop)?;
        }
        Ok(())
    }
}

fn next_change(raft: &Raft, metadata: &Metadata) -> Option<ChangeMembers<NodeId, ()>> {
    let stored = raft.metrics().borrow_watched().membership_config.clone();
    let present = stored.membership();
    let listening: BTreeSet<NodeId> = present.nodes().map(|(&node, ())| node).collect();
    let members: BTreeSet<NodeId> = metadata.nodes().into_iter().collect();
    let owners: BTreeSet<NodeId> = metadata.owners().map(|owner| owner.id).collect();
    if !members.is_subset(&listening) {
        Some(ChangeMembers::AddNodes(members.difference(&listening).map(|&node| (node, ())).collect()))
    } else if present.get_joint_config()[..] != [owners.clone()] {
        Some(ChangeMembers::ReplaceAllVoters(owners))
    } else {
        (members != listening).then(|| ChangeMembers::RemoveNodes(&listening - &members))
    }
}
