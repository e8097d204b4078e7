//! Which data a move has to copy, and between whom.

use gyre_model::TokenRange;

use super::Side;
use crate::{Metadata, NodeId};

/// A range of a keyspace that one node fetches.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub keyspace: String,
    pub range: TokenRange,
    /// All the old replicas, since a write at ONE may be on any one of them.
    pub from: Vec<NodeId>,
    pub to: NodeId,
}

/// A range of a keyspace whose replicas differ between the sides.
struct Shift<'a> {
    keyspace: &'a str,
    range: TokenRange,
    old: Vec<NodeId>,
    new: Vec<NodeId>,
}

impl Metadata {
    /// What the move under way has to copy before reads switch.
    pub fn transfers(&self) -> Vec<Transfer> {
        let mut transfers = Vec::new();
        for shift in self.reversible().map(|moving| self.shifts(&moving.other)).unwrap_or_default() {
            // Where a replica goes and none takes its place, those that stay must have what it held.
            let in_datacenter_of = |node: &NodeId, nodes: &[NodeId]| {
                let datacenter = |node| self.member(node).map(|member| &member.datacenter);
                nodes.iter().filter(|&&other| datacenter(other) == datacenter(*node)).count()
            };
            let shrinks =
                shift.old.iter().any(|node| in_datacenter_of(node, &shift.new) < in_datacenter_of(node, &shift.old));
            for &to in shift.new.iter().filter(|node| shrinks || !shift.old.contains(node)) {
                let from: Vec<_> = shift.old.iter().copied().filter(|&node| node != to).collect();
                if !from.is_empty() {
                    transfers.push(Transfer { keyspace: shift.keyspace.to_owned(), range: shift.range, from, to });
                }
            }
        }
        transfers
    }

    /// The nodes that get a range by the move under way, before reads switch.
    pub fn gainers(&self) -> Vec<NodeId> {
        let Some(moving) = self.reversible() else { return Vec::new() };
        let shifts = self.shifts(&moving.other);
        let gains = |node: &NodeId| {
            moving.goal.newcomer() == Some(*node)
                || shifts.iter().any(|shift| shift.new.contains(node) && !shift.old.contains(node))
        };
        self.nodes().into_iter().filter(gains).collect()
    }

    /// Whether some range that has a replica would have none, as when all its new ones are lost.
    pub(super) fn strands_data(&self, after: &Side) -> bool {
        self.shifts(after).iter().any(|shift| shift.new.is_empty())
    }

    fn shifts(&self, after: &Side) -> Vec<Shift<'_>> {
        let (holders, mut shifts) = (self.holders(), Vec::new());
        for keyspace in self.schema.keyspaces.values() {
            let replication = &keyspace.settings.replication;
            let old = self.place(&holders, replication);
            let new = self.place(&after.holders, after.replication(&keyspace.name, replication));
            for range in old.ranges_with(&new) {
                let (old, new) = (old.replicas(range.end), new.replicas(range.end));
                if old.len() != new.len() || old.iter().any(|node| !new.contains(node)) {
                    shifts.push(Shift { keyspace: &keyspace.name, range, old: old.to_vec(), new: new.to_vec() });
                }
            }
        }
        shifts
    }
}
