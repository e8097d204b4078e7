//! Chooses the tokens that a move adds, so that the nodes of a datacenter keep equal shares.
//!
//! A joining node gets new tokens. When a node goes, its ranges would fall to a few neighbours, so the others get new
//! tokens that share them out. No token that exists is moved.
//!
//! Shares are judged at several replication factors at once, by the sum of their squared errors. Each new token in
//! turn is taken out and put back where that sum is least, in its own gap or in one stretch of the ring. Inside one gap between
//! tokens every share is linear in the position, so the best position there has a formula.

use std::collections::BTreeSet;

use gyre_model::Token;
use gyre_model::schema::Replication;

use super::Goal;
use crate::placement::Rule;
use crate::tokens::TOKENS_PER_NODE;
use crate::{Member, Metadata, NodeId};

const FACTORS: [u32; 3] = [1, 2, 3];
const PASSES: usize = TOKENS_PER_NODE;
/// The largest share may be this many times the smallest.
const TOLERANCE: f64 = 1.07;
/// How many of the nodes with the least are tried for a token.
const TAKERS_TRIED: usize = 3;
const RING_WIDTH: f64 = u64::MAX as f64;

impl Metadata {
    /// The tokens with which to begin `goal`.
    pub fn tokens_for(&self, goal: &Goal) -> Vec<(NodeId, Token)> {
        let holders = self.holders();
        let find = |id| holders.iter().chain(&self.members).find(|node| node.id == id);
        let Some(subject) = goal.leaver().or(goal.newcomer()).and_then(find) else { return Vec::new() };
        if let Goal::Replace { by, .. } = *goal {
            return subject.tokens.iter().map(|&token| (by, token)).collect();
        }
        let neighbours = self.owners().filter(|node| node.datacenter == subject.datacenter && node.id != subject.id);
        let mut nodes: Vec<Member> = neighbours.cloned().collect();
        let mut chosen = match goal {
            Goal::Join(_) if nodes.is_empty() => evenly_spaced(subject.id),
            Goal::Join(_) => {
                // A rule counts only the nodes that have a token.
                nodes.push(Member { tokens: vec![Token::MAX], ..subject.clone() });
                self.balance(&nodes, goal.newcomer(), &[1, 2])
            }
            _ if nodes.len() > 1 => self.balance(&nodes, None, &[0, 1, 2]),
            _ => Vec::new(),
        };
        let mut taken: BTreeSet<Token> = holders.iter().flat_map(|node| node.tokens.iter().copied()).collect();
        for (_, token) in &mut chosen {
            while *token == Token::MIN || !taken.insert(*token) {
                token.0 = token.0.wrapping_add(1);
            }
        }
        chosen
    }

    /// Tries each multiple of the usual number of tokens until the shares are even. Racks may not allow that.
    fn balance(&self, nodes: &[Member], newcomer: Option<NodeId>, multiples: &[usize]) -> Vec<(NodeId, Token)> {
        let datacenter = &nodes[0].datacenter;
        let in_use = self.schema.keyspaces.values().filter_map(|keyspace| match &keyspace.settings.replication {
            Replication::Simple { factor } => Some(*factor),
            Replication::NetworkTopology(factors) => factors.get(datacenter).copied(),
            Replication::Local => None,
        });
        let factors: BTreeSet<u32> =
            in_use.chain(FACTORS).filter(|&it| (1..nodes.len() as u32).contains(&it)).collect();
        let in_datacenter = |factor| Replication::NetworkTopology([(datacenter.clone(), factor)].into());
        let replications: Vec<_> = factors.into_iter().map(in_datacenter).collect();
        let mut tokens = Vec::new();
        for multiple in multiples {
            let mut scales = Scales::new(nodes, newcomer, &replications);
            tokens = scales.settle(multiple * TOKENS_PER_NODE);
            if scales.is_even() {
                break;
            }
        }
        tokens
    }
}

fn evenly_spaced(node: NodeId) -> Vec<(NodeId, Token)> {
    let step = u64::MAX / TOKENS_PER_NODE as u64;
    (0..TOKENS_PER_NODE as u64).map(|at| (node, Token(i64::MIN.wrapping_add_unsigned(at * step + step / 2)))).collect()
}

/// One datacenter's ring and its shares. Nodes are named by their position in `nodes`.
struct Scales<'a> {
    nodes: &'a [Member],
    /// If there is one, it takes all new tokens.
    newcomer: Option<usize>,
    rules: Vec<Rule<'a>>,
    /// Ascending, each with its node.
    ring: Vec<(Token, usize)>,
    /// For each rule, each node's part of all replicas.
    shares: Vec<f64>,
}

/// What a token adds to each share: a fixed part, and one that grows from the start of its gap to the end.
struct Effect(Vec<(f64, f64)>);

impl<'a> Scales<'a> {
    fn new(nodes: &'a [Member], newcomer: Option<NodeId>, replications: &'a [Replication]) -> Self {
        let newcomer = nodes.iter().position(|node| Some(node.id) == newcomer);
        let present = || nodes.iter().enumerate().filter(|&(node, _)| Some(node) != newcomer);
        let mut ring: Vec<_> =
            present().flat_map(|(node, it)| it.tokens.iter().map(move |&token| (token, node))).collect();
        ring.sort();
        let rules = replications.iter().map(|replication| Rule::new(nodes, replication)).collect();
        let mut scales = Self { nodes, newcomer, rules, ring, shares: vec![0.0; replications.len() * nodes.len()] };
        for (rule, at) in (0..replications.len())
            .flat_map(|rule| (0..scales.ring.len()).map(move |at| (rule, at)))
            .collect::<Vec<_>>()
        {
            let part = scales.width(at) / scales.rules[rule].replicas() as f64;
            for share in scales.replicas(rule, scales.walk(at)) {
                scales.shares[share] += part;
            }
        }
        scales
    }

    /// Adds `count` tokens, and returns them.
    fn settle(&mut self, count: usize) -> Vec<(NodeId, Token)> {
        let mut added = Vec::new();
        for stretch in 0..count {
            added.push(self.put(self.stretch(stretch, count).start, self.takers()[0], 0.5));
        }
        for (pass, token) in (0..PASSES).flat_map(|pass| (0..count).map(move |token| (pass, token))) {
            let (own, takers) = ((self.take_out(added[token]), added[token].1), self.takers());
            let stretch = (token + pass) % count;
            let choices = self.stretch(stretch, count).flat_map(|gap| takers.iter().map(move |&node| (gap, node)));
            let judged = choices.chain([own]).map(|(gap, node)| (self.judge(&self.effect(gap, node)), gap, node));
            let ((_, fraction), gap, node) =
                judged.min_by(|a, b| a.0.0.total_cmp(&b.0.0)).expect("a stretch has a gap");
            added[token] = self.put(gap, node, fraction);
        }
        added.into_iter().map(|(token, node)| (self.nodes[node].id, token)).collect()
    }

    fn is_even(&self) -> bool {
        self.shares.chunks(self.nodes.len()).all(|shares| {
            let least = shares.iter().copied().fold(1.0, f64::min);
            shares.iter().all(|&share| share <= least * TOLERANCE)
        })
    }

    /// The gaps of one of `count` stretches. A gap has the position of the token that ends it.
    fn stretch(&self, stretch: usize, count: usize) -> std::ops::Range<usize> {
        stretch * self.ring.len() / count..((stretch + 1) * self.ring.len()).div_ceil(count)
    }

    fn takers(&self) -> Vec<usize> {
        let total = |node| self.shares.iter().skip(node).step_by(self.nodes.len()).sum::<f64>();
        let mut nodes: Vec<_> =
            (0..self.nodes.len()).filter(|&node| self.newcomer.is_none_or(|it| it == node)).collect();
        nodes.sort_by(|&a, &b| total(a).total_cmp(&total(b)));
        nodes.truncate(TAKERS_TRIED);
        nodes
    }

    /// The least error that a token with this effect leaves, and how far into its gap it then lies.
    fn judge(&self, effect: &Effect) -> (f64, f64) {
        let fair = 1.0 / self.nodes.len() as f64;
        let errors =
            || self.shares.iter().zip(&effect.0).map(|(share, (fixed, growing))| (share + fixed - fair, growing));
        let steepness: f64 = errors().map(|(_, growing)| growing * growing).sum();
        let best = -errors().map(|(error, growing)| error * growing).sum::<f64>() / steepness;
        let fraction = if steepness > 0.0 { best.clamp(0.02, 0.98) } else { 0.5 };
        (errors().map(|(error, growing)| (error + growing * fraction).powi(2)).sum(), fraction)
    }

    fn put(&mut self, gap: usize, node: usize, fraction: f64) -> (Token, usize) {
        let token = Token(self.start(gap).0.wrapping_add_unsigned((self.width(gap) * fraction * RING_WIDTH) as u64));
        self.add(&self.effect(gap, node), fraction, 1.0);
        self.ring.insert(self.ring.partition_point(|&entry| entry < (token, node)), (token, node));
        (token, node)
    }

    /// Returns the gap that it was in.
    fn take_out(&mut self, entry: (Token, usize)) -> usize {
        let at = self.ring.partition_point(|&other| other < entry);
        let width = self.width(at);
        self.ring.remove(at);
        let gap = at % self.ring.len();
        self.add(&self.effect(gap, entry.1), width / self.width(gap), -1.0);
        gap
    }

    fn add(&mut self, effect: &Effect, fraction: f64, sign: f64) {
        for (share, (fixed, growing)) in self.shares.iter_mut().zip(&effect.0) {
            *share += sign * (fixed + growing * fraction);
        }
    }

    /// A token changes the replicas of the part of its gap before it, and of the ranges whose walks get that far.
    fn effect(&self, gap: usize, node: usize) -> Effect {
        let mut effect = vec![(0.0, 0.0); self.shares.len()];
        for rule in 0..self.rules.len() {
            for back in 0..self.ring.len() {
                let (at, mut is_reached) = ((gap + self.ring.len() - back) % self.ring.len(), false);
                let token = [node].into_iter().inspect(|_| is_reached = true);
                let after = self.replicas(rule, self.walk(at).take(back).chain(token).chain(self.walk(at).skip(back)));
                if !is_reached {
                    break;
                }
                let part = self.width(at) / self.rules[rule].replicas() as f64;
                let before = self.replicas(rule, self.walk(at));
                for (shares, part) in [(after, part), (before, -part)] {
                    for share in shares {
                        let (fixed, growing) = &mut effect[share];
                        *(if back == 0 { growing } else { fixed }) += part;
                    }
                }
            }
        }
        Effect(effect)
    }

    /// The positions in `shares` of the nodes that a rule picks.
    fn replicas(&self, rule: usize, walk: impl Iterator<Item = usize>) -> Vec<usize> {
        let chosen = self.rules[rule].choose(walk.map(|node| &self.nodes[node]));
        let position = |id| self.nodes.iter().position(|node| node.id == id).expect("it was chosen from them");
        chosen.into_iter().map(|id| rule * self.nodes.len() + position(id)).collect()
    }

    fn walk(&self, at: usize) -> impl Iterator<Item = usize> {
        self.ring[at..].iter().chain(&self.ring[..at]).map(|&(_, node)| node)
    }

    fn start(&self, gap: usize) -> Token {
        self.ring[(gap + self.ring.len() - 1) % self.ring.len()].0
    }

    /// As a part of the whole ring.
    fn width(&self, gap: usize) -> f64 {
        match self.ring.len() {
            1 => 1.0,
            _ => self.ring[gap].0.0.wrapping_sub(self.start(gap).0) as u64 as f64 / RING_WIDTH,
        }
    }
}
