//! Which nodes a scan reads, and what each is asked for.

use gyre_cql::Error;
use gyre_model::{Span, Table, TableId, Token, TokenRange, key};
use gyre_ring::{Metadata, NodeId};
use smallvec::{SmallVec, smallvec};

use super::Extent;
use crate::peers::locate;
use crate::quota::{Nodes, Quota};
use crate::{Context, Coordinator};

pub(super) struct Route {
    /// The table's id in the metadata that was routed by.
    pub table: TableId,
    /// How many replicas each range is read from.
    pub required: usize,
    /// Ascending. Each range is read from exactly these nodes.
    shares: SmallVec<[(TokenRange, Nodes); 1]>,
}

impl Coordinator {
    /// Routes around nodes that are down or `excluded`. A partition is read from its nearest replicas. The ranges of a
    /// broadcast are shared out evenly, so that all live nodes work on it at once. In a versioned table they go to
    /// the nearest nodes, as each that takes part must pass over all its keys.
    pub(super) fn route(
        &self,
        table: &Table,
        extent: Extent<'_>,
        excluded: &[NodeId],
        metadata: &Metadata,
        context: &Context,
    ) -> Result<Route, Error> {
        if table.id < TableId::FIRST_FOR_USERS {
            let me = Nodes::from_iter([self.services.node].into_iter().filter(|me| !excluded.contains(me)));
            let unavailable = Error::Unavailable { consistency: context.consistency, required: 1, alive: 0 };
            return if me.is_empty() {
                Err(unavailable)
            } else {
                Ok(Route { table: table.id, required: 1, shares: smallvec![(TokenRange::ALL, me)] })
            };
        }
        let placed = locate(metadata, table)?;
        let quota = Quota::new(metadata, self.services.node, placed.placement.replication(), context.consistency);
        let usable = |replicas| {
            let mut nodes = self.nearest_first(replicas, metadata);
            nodes.retain(|node| !excluded.contains(node));
            nodes
        };
        let mut shares = SmallVec::<[(TokenRange, Nodes); 1]>::new();
        match extent {
            Extent::Partitions { partitions, .. } => {
                for token in partitions.iter().map(|partition| key::token(partition)) {
                    let range = TokenRange { start: Token(token.0 - 1), end: token };
                    shares.push((range, quota.pick(&usable(placed.placement.replicas(token)))?));
                }
                shares.sort_unstable_by_key(|(range, _)| range.end);
                shares.dedup_by_key(|(range, _)| range.end);
            }
            Extent::Tokens(_) | Extent::Keys { .. } => {
                let wanted = if let Extent::Tokens(range) = extent { range } else { TokenRange::ALL };
                let members: Nodes = metadata.members.iter().map(|member| member.id).collect();
                let mut loads: SmallVec<[_; 8]> =
                    usable(&members).into_iter().map(|node| (node, self.suspects.contains(node), 0u64)).collect();
                for (range, replicas) in placed.placement.ranges() {
                    let range = TokenRange { start: range.start.max(wanted.start), end: range.end.min(wanted.end) };
                    if range.start >= range.end {
                        continue;
                    }
                    loads.sort_by_key(|&(_, suspected, load)| (suspected, load));
                    let idlest: Nodes =
                        loads.iter().map(|&(node, ..)| node).filter(|node| replicas.contains(node)).collect();
                    let nodes = quota.pick(&idlest)?;
                    for (.., load) in loads.iter_mut().filter(|(node, ..)| nodes.contains(node)) {
                        *load += if table.is_versioned() { 0 } else { range.end.0.abs_diff(range.start.0) };
                    }
                    match shares.last_mut() {
                        Some((previous, same)) if *same == nodes => previous.end = range.end,
                        _ => shares.push((range, nodes)),
                    }
                }
            }
        }
        Ok(Route { table: placed.table.id, required: quota.required(), shares })
    }
}

impl Route {
    /// Each node that takes part, once.
    pub fn nodes(&self) -> Nodes {
        let mut nodes = Nodes::new();
        for node in self.shares.iter().flat_map(|(_, nodes)| nodes) {
            if !nodes.contains(node) {
                nodes.push(*node);
            }
        }
        nodes
    }

    /// The nodes that `key` is read from.
    pub fn readers(&self, key: &[u8]) -> &[NodeId] {
        &self.shares[self.shares.partition_point(|(range, _)| range.end < key::token(key))].1
    }

    /// The part of `spans` that is read from `node`.
    pub fn share_of(&self, node: NodeId, spans: Vec<Span>) -> Vec<Span> {
        if self.shares.iter().all(|(_, nodes)| nodes.contains(&node)) {
            return spans;
        }
        Span::intersect_all(&spans, &key::with_ordered(&self.tokens_of(node)))
    }

    /// The token spans that are read from `node`, normalized.
    pub fn tokens_of(&self, node: NodeId) -> Vec<Span> {
        let own = self.shares.iter().filter(|(_, nodes)| nodes.contains(&node));
        let mut own = own.map(|&(range, _)| key::token_span(range)).collect();
        Span::normalize(&mut own);
        own
    }
}
