//! What a consistency level asks of a range's replicas.

use gyre_cql::Error;
use gyre_model::Consistency;
use gyre_model::schema::Replication;
use gyre_ring::{Metadata, NodeId};
use smallvec::{SmallVec, smallvec};

pub(crate) type Nodes = SmallVec<[NodeId; 4]>;

pub(crate) struct Quota<'a> {
    metadata: &'a Metadata,
    consistency: Consistency,
    /// How many replicas must answer in a datacenter, or anywhere.
    parts: SmallVec<[(Option<&'a str>, usize); 1]>,
}

impl<'a> Quota<'a> {
    pub fn new(
        metadata: &'a Metadata,
        coordinator: NodeId,
        replication: &'a Replication,
        consistency: Consistency,
    ) -> Self {
        let here =
            consistency.is_local().then(|| metadata.member(coordinator)).flatten().map(|member| &*member.datacenter);
        let factor = match (replication, here) {
            (Replication::Local, _) => 1,
            (Replication::Simple { factor }, _) => *factor,
            (Replication::NetworkTopology(factors), Some(here)) => factors.get(here).copied().unwrap_or(0),
            (Replication::NetworkTopology(factors), None) => factors.values().sum(),
        };
        let majority = |factor: u32| factor as usize / 2 + 1;
        let parts = match (consistency, replication) {
            (Consistency::EachQuorum, Replication::NetworkTopology(factors)) if factor > 0 => {
                let used = factors.iter().filter(|&(_, &factor)| factor > 0);
                used.map(|(datacenter, &factor)| (Some(&**datacenter), majority(factor))).collect()
            }
            (Consistency::Any | Consistency::One | Consistency::LocalOne, _) => smallvec![(here, 1)],
            (Consistency::Two, _) => smallvec![(None, 2)],
            (Consistency::Three, _) => smallvec![(None, 3)],
            (Consistency::All, _) => smallvec![(None, factor.max(1) as usize)],
            _ => smallvec![(here, majority(factor))],
        };
        Self { metadata, consistency, parts }
    }

    /// Makes it ask for just these, however many the keyspace ought to have.
    pub fn require_all(&mut self, replicas: &[NodeId]) {
        self.parts = smallvec![(None, replicas.len())];
    }

    pub fn required(&self) -> usize {
        self.parts.iter().map(|&(_, required)| required).sum()
    }

    /// How many of `nodes` count towards [`Self::required`].
    pub fn counted(&self, nodes: &[NodeId]) -> usize {
        self.parts.iter().map(|&(datacenter, required)| self.within(datacenter, nodes).take(required).count()).sum()
    }

    /// The first of the `live` replicas that make up the quota.
    pub fn pick(&self, live: &[NodeId]) -> Result<Nodes, Error> {
        let mut picked = Nodes::new();
        for &(datacenter, required) in &self.parts {
            let before = picked.len();
            picked.extend(self.within(datacenter, live).take(required));
            let alive = picked.len() - before;
            if alive < required {
                return Err(Error::Unavailable {
                    consistency: self.consistency,
                    required: required as u32,
                    alive: alive as u32,
                });
            }
        }
        Ok(picked)
    }

    fn within(&self, datacenter: Option<&str>, nodes: &[NodeId]) -> impl Iterator<Item = NodeId> {
        let is_in = move |node, name: &str| self.metadata.member(node).is_some_and(|member| member.datacenter == name);
        nodes.iter().copied().filter(move |&node| datacenter.is_none_or(|name| is_in(node, name)))
    }
}
