//! Which nodes hold which tokens. Drivers work this out too, so it is Cassandra's rule exactly.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use gyre_model::schema::Replication;
use gyre_model::{Token, TokenRange};

use crate::{Member, NodeId};

/// The replicas of every token under one replication setting.
#[derive(Debug, PartialEq)]
pub struct Placement {
    /// Ascending, and the last ends at [`Token::MAX`]. Each range starts where the previous one ends.
    ranges: Vec<(Token, Vec<NodeId>)>,
    replication: Replication,
    other: Option<Box<Self>>,
}

impl Placement {
    pub fn new(members: &[Member], replication: &Replication) -> Self {
        let mut ring: Vec<(Token, &Member)> =
            members.iter().flat_map(|member| member.tokens.iter().map(move |&token| (token, member))).collect();
        ring.sort_by_key(|&(token, _)| token);
        let rule = Rule::new(members, replication);
        let replicas_from = |at: usize| rule.choose(ring[at..].iter().chain(&ring[..at]).map(|&(_, member)| member));
        let mut ranges: Vec<_> = (0..ring.len()).map(|at| (ring[at].0, replicas_from(at))).collect();
        if ranges.last().is_none_or(|&(end, _)| end < Token::MAX) {
            ranges.push((Token::MAX, replicas_from(0)));
        }
        Self { ranges, replication: replication.clone(), other: None }
    }

    /// Leaves out the replicas that fail `test`, and puts none in their place.
    pub(crate) fn retaining(mut self, test: impl Fn(&NodeId) -> bool) -> Self {
        self.ranges.iter_mut().for_each(|(_, replicas)| replicas.retain(&test));
        self
    }

    pub(crate) fn moving_with(self, other: Self) -> Self {
        Self { other: Some(Box::new(other)), ..self }
    }

    /// While the ring changes, the placement that is written as well as this one, and not read.
    pub fn other(&self) -> Option<&Self> {
        self.other.as_deref()
    }

    /// The replicas that are read, and then those of [`Self::other`].
    #[inline]
    pub fn write_replicas(&self, token: Token) -> Cow<'_, [NodeId]> {
        let mut all = Cow::Borrowed(self.replicas(token));
        for node in self.other.iter().flat_map(|other| other.replicas(token)) {
            if !all.contains(node) {
                all.to_mut().push(*node);
            }
        }
        all
    }

    pub fn replication(&self) -> &Replication {
        &self.replication
    }

    /// Those that are read. In ring order, so the first is the token's owner if it is a replica at all.
    pub fn replicas(&self, token: Token) -> &[NodeId] {
        &self.ranges[self.ranges.partition_point(|&(end, _)| end < token)].1
    }

    /// All ranges in token order, with their replicas.
    pub fn ranges(&self) -> impl Iterator<Item = (TokenRange, &[NodeId])> {
        let starts = [Token::MIN].into_iter().chain(self.ranges.iter().map(|&(end, _)| end));
        starts.zip(&self.ranges).map(|(start, (end, replicas))| (TokenRange { start, end: *end }, &replicas[..]))
    }

    /// The ranges within which [`Self::write_replicas`] does not change.
    pub fn write_ranges(&self) -> Vec<TokenRange> {
        self.ranges_with(self.other().unwrap_or(self))
    }

    /// The ring cut wherever either placement cuts it.
    pub(crate) fn ranges_with(&self, other: &Self) -> Vec<TokenRange> {
        let ends = self.ranges.iter().chain(&other.ranges).map(|&(end, _)| end);
        let cuts = Vec::from_iter(ends.chain([Token::MIN]).collect::<BTreeSet<_>>());
        cuts.windows(2).map(|pair| TokenRange { start: pair[0], end: pair[1] }).collect()
    }

    /// The share of all tokens of which `node` is a replica.
    pub fn ownership(&self, node: NodeId) -> f64 {
        let held = self.ranges().filter(|(_, replicas)| replicas.contains(&node));
        held.fold(0.0, |share, (range, _)| share + range.width())
    }
}

/// How many replicas to find, and where.
pub(crate) struct Rule<'a> {
    replicas: usize,
    /// By datacenter. `None` if any node will do.
    quotas: Option<BTreeMap<&'a str, Quota>>,
}

#[derive(Clone, Copy)]
struct Quota {
    replicas: usize,
    /// How many of them may go to a rack that has one already: as many as the factor exceeds the racks.
    rack_repeats: usize,
}

impl<'a> Rule<'a> {
    pub fn new(members: &[Member], replication: &'a Replication) -> Self {
        let owners = || members.iter().filter(|member| !member.tokens.is_empty());
        let quota = |(datacenter, &factor): (&'a String, &u32)| {
            let racks: Vec<_> = owners().filter(|node| node.datacenter == *datacenter).map(|node| &node.rack).collect();
            let replicas = racks.len().min(factor as usize);
            let rack_repeats = (factor as usize).saturating_sub(BTreeSet::from_iter(racks).len());
            (datacenter.as_str(), Quota { replicas, rack_repeats })
        };
        match replication {
            Replication::Local => Self { replicas: 0, quotas: None },
            Replication::Simple { factor } => Self { replicas: owners().count().min(*factor as usize), quotas: None },
            Replication::NetworkTopology(factors) => {
                let quotas: BTreeMap<_, _> = factors.iter().map(quota).collect();
                Self { replicas: quotas.values().map(|quota| quota.replicas).sum(), quotas: Some(quotas) }
            }
        }
    }

    pub fn replicas(&self) -> usize {
        self.replicas
    }

    /// Takes the first nodes of a walk round the ring that fit the quotas.
    pub fn choose<'m>(&self, mut walk: impl Iterator<Item = &'m Member>) -> Vec<NodeId> {
        let mut left = self.quotas.clone();
        let mut chosen: Vec<&Member> = Vec::new();
        while chosen.len() < self.replicas
            && let Some(member) = walk.next()
        {
            if chosen.iter().any(|other| other.id == member.id) {
                continue;
            }
            if let Some(left) = &mut left {
                let repeats = chosen.iter().any(|c| c.datacenter == member.datacenter && c.rack == member.rack);
                let Some(quota) = left.get_mut(member.datacenter.as_str()) else { continue };
                if quota.replicas == 0 || repeats && quota.rack_repeats == 0 {
                    continue;
                }
                quota.replicas -= 1;
                quota.rack_repeats -= usize::from(repeats);
            }
            chosen.push(member);
        }
        chosen.into_iter().map(|member| member.id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members() -> Vec<Member> {
        vec![
            Member::example(1, "east", "a", &[10, 15]),
            Member::example(2, "east", "a", &[20]),
            Member::example(3, "west", "a", &[30]),
            Member::example(4, "east", "a", &[40]),
            Member::example(5, "east", "b", &[50]),
            Member::example(6, "west", "a", &[60]),
        ]
    }

    fn replicas(replication: Replication, token: i64) -> Vec<u128> {
        Placement::new(&members(), &replication).replicas(Token(token)).iter().map(|id| id.0.as_u128()).collect()
    }

    fn topology(factors: &[(&str, u32)]) -> Replication {
        Replication::NetworkTopology(factors.iter().map(|&(name, factor)| (name.into(), factor)).collect())
    }

    #[test]
    fn a_node_owns_up_to_its_token_and_the_ring_wraps() {
        for (token, owner) in [(i64::MIN + 1, 1), (15, 1), (16, 2), (20, 2), (60, 6), (61, 1), (i64::MAX, 1)] {
            assert_eq!(replicas(Replication::Simple { factor: 1 }, token), [owner], "{token}");
        }
    }

    #[test]
    fn simple_strategy_takes_the_next_distinct_nodes() {
        assert_eq!(replicas(Replication::Simple { factor: 3 }, 55), [6, 1, 2]);
        assert_eq!(replicas(Replication::Simple { factor: 9 }, 35), [4, 5, 6, 1, 2, 3]);
        assert_eq!(replicas(Replication::Simple { factor: 0 }, 35), []);
    }

    #[test]
    fn a_rack_repeats_only_as_often_as_the_factor_exceeds_the_racks() {
        assert_eq!(replicas(topology(&[("east", 2)]), 0), [1, 5]);
        assert_eq!(replicas(topology(&[("east", 3)]), 0), [1, 2, 5]);
        assert_eq!(replicas(topology(&[("east", 3)]), 45), [5, 1, 2]);
        assert_eq!(replicas(topology(&[("east", 9)]), 0), [1, 2, 4, 5]);
    }

    #[test]
    fn datacenters_are_placed_apart() {
        assert_eq!(replicas(topology(&[("east", 2), ("west", 1)]), 0), [1, 3, 5]);
        assert_eq!(replicas(topology(&[("east", 0), ("west", 2), ("north", 1)]), 35), [6, 3]);
    }

    #[test]
    fn the_ranges_cover_the_ring_once() {
        let placement = Placement::new(&members(), &Replication::Simple { factor: 2 });
        let end = placement.ranges().fold(Token::MIN, |start, (range, _)| {
            assert!(range.start == start && start < range.end);
            range.end
        });
        assert_eq!(end, Token::MAX);
        let total: f64 = members().iter().map(|member| placement.ownership(member.id)).sum();
        assert!((total - 2.0).abs() < 1e-9);
        assert_eq!(placement.ownership(NodeId::default()).to_string(), "0");
    }
}
