//! Where a write or a Paxos round goes, and when enough have answered.
//!
//! While a token's range moves it has two sets of replicas, and the level must be met in each.

use std::borrow::Cow;

use gyre_cql::Error;
use gyre_model::{Consistency, Token};
use gyre_ring::{Metadata, NodeId, Placement};

use crate::quota::{Nodes, Quota};

pub(crate) struct Plan<'a> {
    read: Set<'a>,
    /// The set that is written and not read.
    other: Option<Box<Set<'a>>>,
    targets: Cow<'a, [NodeId]>,
}

struct Set<'a> {
    quota: Quota<'a>,
    replicas: &'a [NodeId],
}

impl<'a> Plan<'a> {
    pub fn new(
        metadata: &'a Metadata,
        coordinator: NodeId,
        placement: &'a Placement,
        token: Token,
        consistency: Consistency,
    ) -> Self {
        let set = |placement: &'a Placement| Set {
            quota: Quota::new(metadata, coordinator, placement.replication(), consistency),
            replicas: placement.replicas(token),
        };
        let other = placement.other().map(|other| Box::new(set(other)));
        Self { read: set(placement), other, targets: placement.write_replicas(token) }
    }

    /// Makes it need every replica that there is, which may be fewer than the factor.
    pub fn require_all(&mut self) {
        [&mut self.read]
            .into_iter()
            .chain(self.other.as_deref_mut())
            .for_each(|set| set.quota.require_all(set.replicas));
    }

    /// Whom to send to, each once.
    pub fn targets(&self) -> &[NodeId] {
        &self.targets
    }

    /// The targets that are sure to have the range's earlier data.
    pub fn readable(&self) -> &'a [NodeId] {
        self.read.replicas
    }

    /// `Unavailable` unless the nodes that are up could meet the level.
    pub fn check_available(&self, is_up: impl Fn(NodeId) -> bool) -> Result<(), Error> {
        self.sets().try_for_each(|set| set.quota.pick(&set.those(&is_up)).map(drop))
    }

    pub fn is_met(&self, answered: &[NodeId]) -> bool {
        let (received, required) = self.counts(answered);
        received >= required
    }

    /// How many of `answered` count and how many must, in the set that falls short if one does.
    pub fn counts(&self, answered: &[NodeId]) -> (usize, usize) {
        let counts =
            |set: &Set<'_>| (set.quota.counted(&set.those(|node| answered.contains(&node))), set.quota.required());
        match (counts(&self.read), &self.other) {
            ((received, required), Some(other)) if received >= required => counts(other),
            (counts, _) => counts,
        }
    }

    fn sets(&self) -> impl Iterator<Item = &Set<'a>> {
        [&self.read].into_iter().chain(self.other.as_deref())
    }
}

impl Set<'_> {
    fn those(&self, test: impl Fn(NodeId) -> bool) -> Nodes {
        self.replicas.iter().copied().filter(|&node| test(node)).collect()
    }
}
