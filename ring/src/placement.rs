//! Which nodes hold which tokens. Drivers work this out too, so it is Cassandra's rule exactly.

use std::collections::BTreeSet;

use gyre_model::schema::Replication;
use gyre_model::{Token, TokenRange};

use crate::{Member, NodeId};

/// The replicas of every token under one replication setting.
#[derive(Debug, PartialEq)]
pub struct Placement {
    /// Ascending, and the last ends at [`Token::MAX`]. Each range starts where the previous one ends.
    ranges: Vec<(Token, Vec<NodeId>)>,
    replication: Replication,
}

impl Placement {
    pub fn new(members: &[Member], replication: &Replication) -> Self {
        let mut ring: Vec<(Token, &Member)> =
            members.iter().flat_map(|member| member.tokens.iter().map(move |&token| (token, member))).collect();
        ring.sort_by_key(|&(token, _)| token);
        let replicas_from =
            |at: usize| choose(ring[at..].iter().chain(&ring[..at]).map(|&(_, member)| member), members, replication);
        let mut ranges: Vec<_> = (0..ring.len()).map(|at| (ring[at].0, replicas_from(at))).collect();
        if ranges.last().is_none_or(|&(end, _)| end < Token::MAX) {
            ranges.push((Token::MAX, replicas_from(0)));
        }
        Self { ranges, replication: replication.clone() }
    }

    pub fn replication(&self) -> &Replication {
        &self.replication
    }

    /// In ring order, so the first is the token's owner if it is a replica at all.
    pub fn replicas(&self, token: Token) -> &[NodeId] {
        &self.ranges[self.ranges.partition_point(|&(end, _)| end < token)].1
    }

    /// All ranges in token order, with their replicas.
    pub fn ranges(&self) -> impl Iterator<Item = (TokenRange, &[NodeId])> {
        let starts = [Token::MIN].into_iter().chain(self.ranges.iter().map(|&(end, _)| end));
        starts.zip(&self.ranges).map(|(start, (end, replicas))| (TokenRange { start, end: *end }, &replicas[..]))
    }

    /// The share of all tokens of which `node` is a replica.
    pub fn ownership(&self, node: NodeId) -> f64 {
        let held = self.ranges().filter(|(_, replicas)| replicas.contains(&node));
        held.map(|(range, _)| range.end.0.abs_diff(range.start.0) as f64).sum::<f64>() / u64::MAX as f64
    }
}

/// Walks the ring from a token. In a datacenter it passes over a rack that has a replica, unless the factor exceeds
/// the number of racks.
fn choose<'a>(walk: impl Iterator<Item = &'a Member>, members: &[Member], replication: &Replication) -> Vec<NodeId> {
    let mut chosen: Vec<&Member> = Vec::new();
    let wanted = match replication {
        Replication::Local => 0,
        Replication::Simple { factor } => *factor as usize,
        Replication::NetworkTopology(factors) => factors.values().map(|&factor| factor as usize).sum(),
    };
    for member in walk {
        if chosen.len() >= wanted.min(members.len()) {
            break;
        }
        let has_room = |factor: usize| {
            let neighbours = || chosen.iter().filter(|other| other.datacenter == member.datacenter);
            let racks_used: BTreeSet<_> = neighbours().map(|other| &other.rack).collect();
            let all_racks =
                members.iter().filter(|other| other.datacenter == member.datacenter).map(|other| &other.rack);
            let repeats_allowed = factor.saturating_sub(all_racks.collect::<BTreeSet<_>>().len());
            let repeats = neighbours().count() - racks_used.len();
            neighbours().count() < factor && (!racks_used.contains(&member.rack) || repeats < repeats_allowed)
        };
        let fits = || match replication {
            Replication::NetworkTopology(factors) => {
                factors.get(&member.datacenter).is_some_and(|&n| has_room(n as usize))
            }
            _ => true,
        };
        if chosen.iter().all(|other| other.id != member.id) && fits() {
            chosen.push(member);
        }
    }
    chosen.into_iter().map(|member| member.id).collect()
}
