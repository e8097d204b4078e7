//! Which nodes a scan reads, and what each is asked for.

use std::sync::Arc;

use gyre_cql::Error;
use gyre_model::{Consistency, Span, Table, TableId, Token, TokenRange, key};
use gyre_ring::{Epoch, Metadata, NodeId, Placed};
use quick_cache::sync::Cache;
use smallvec::{SmallVec, smallvec};

use super::Extent;
use crate::peers::locate;
use crate::quota::{Nodes, Quota};
use crate::{Context, Coordinator};

const KEPT_ROUTES: usize = 256;

pub(super) struct Route {
    /// The table's id in the metadata that was routed by.
    pub table: TableId,
    /// How many replicas each range is read from.
    pub required: usize,
    /// Ascending. Each range is read from exactly these nodes.
    shares: Shares,
    /// Each node that takes part, with the keys that are read from it unless it reads every share.
    nodes: SmallVec<[(NodeId, Option<Vec<Span>>); 2]>,
}

type Shares = SmallVec<[(TokenRange, Nodes); 1]>;

/// The usable nodes, nearest first, each with whether it is suspected of being slow.
type Candidates = SmallVec<[(NodeId, bool); 4]>;

/// The routes of recent broadcasts to the whole ring, by all that they depend on.
pub(crate) struct Routes(Cache<(Epoch, TableId, Consistency, Candidates), Arc<Route>>);

impl Default for Routes {
    fn default() -> Self {
        Self(Cache::new(KEPT_ROUTES))
    }
}

impl Coordinator {
    /// Routes around nodes that are down or `excluded`. A partition is read from its nearest replicas.
    pub(super) fn route(
        &self,
        table: &Table,
        extent: Extent<'_>,
        excluded: &[NodeId],
        metadata: &Metadata,
        context: &Context,
    ) -> Result<Arc<Route>, Error> {
        let (me, consistency) = (self.services.node, context.consistency);
        if table.id < TableId::FIRST_FOR_USERS {
            return match excluded.contains(&me) {
                true => Err(Error::Unavailable { consistency, required: 1, alive: 0 }),
                false => Ok(Route::new(table.id, 1, smallvec![(TokenRange::ALL, smallvec![me])])),
            };
        }
        let placed = locate(metadata, table)?;
        let quota = Quota::new(metadata, me, placed.placement.replication(), consistency);
        let usable = |replicas| {
            let mut nodes = self.nearest_first(replicas, metadata);
            nodes.retain(|node| !excluded.contains(node));
            nodes
        };
        let wanted = match extent {
            Extent::Partitions { partitions, .. } => {
                let mut shares = Shares::new();
                for token in partitions.iter().map(|partition| key::token(partition)) {
                    let range = TokenRange { start: Token(token.0 - 1), end: token };
                    shares.push((range, quota.pick(&usable(placed.placement.replicas(token)))?));
                }
                shares.sort_unstable_by_key(|(range, _)| range.end);
                shares.dedup_by_key(|(range, _)| range.end);
                return Ok(Route::new(placed.table.id, quota.required(), shares));
            }
            Extent::Tokens(range) => range,
            Extent::Keys { .. } => TokenRange::ALL,
        };
        let members: Nodes = metadata.members.iter().map(|member| member.id).collect();
        let candidates: Candidates =
            usable(&members).into_iter().map(|node| (node, self.suspects.contains(node))).collect();
        if wanted != TokenRange::ALL {
            return share_out(placed, wanted, &quota, &candidates);
        }
        let key = (metadata.epoch, placed.table.id, consistency, candidates);
        self.routes.0.get_or_insert_with(&key, || share_out(placed, wanted, &quota, &key.3))
    }
}

/// Shares the ranges of a broadcast out evenly, so that all live nodes work on it at once. In a versioned table they go
/// to the nearest nodes, as each that takes part must pass over all its keys.
fn share_out(
    placed: &Placed,
    wanted: TokenRange,
    quota: &Quota<'_>,
    candidates: &Candidates,
) -> Result<Arc<Route>, Error> {
    let mut loads: SmallVec<[_; 8]> = candidates.iter().map(|&(node, suspected)| (node, suspected, 0u64)).collect();
    let mut shares = Shares::new();
    for (range, replicas) in placed.placement.ranges() {
        let range = TokenRange { start: range.start.max(wanted.start), end: range.end.min(wanted.end) };
        if range.start >= range.end {
            continue;
        }
        loads.sort_by_key(|&(_, suspected, load)| (suspected, load));
        let idlest: Nodes = loads.iter().map(|&(node, ..)| node).filter(|node| replicas.contains(node)).collect();
        let nodes = quota.pick(&idlest)?;
        for (.., load) in loads.iter_mut().filter(|(node, ..)| nodes.contains(node)) {
            *load += if placed.table.is_versioned() { 0 } else { range.end.0.abs_diff(range.start.0) };
        }
        match shares.last_mut() {
            Some((previous, same)) if *same == nodes => previous.end = range.end,
            _ => shares.push((range, nodes)),
        }
    }
    Ok(Route::new(placed.table.id, quota.required(), shares))
}

impl Route {
    #[inline]
    fn new(table: TableId, required: usize, shares: Shares) -> Arc<Self> {
        let mut route = Self { table, required, shares, nodes: SmallVec::new() };
        for &node in route.shares.iter().flat_map(|(_, nodes)| nodes) {
            if route.nodes.iter().all(|&(listed, _)| listed != node) {
                let reads_all = route.shares.iter().all(|(_, nodes)| nodes.contains(&node));
                route.nodes.push((node, (!reads_all).then(|| key::with_ordered(&route.tokens_of(node)))));
            }
        }
        Arc::new(route)
    }

    /// Each node that takes part, once.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().map(|&(node, _)| node)
    }

    /// The nodes that `key` is read from.
    pub fn readers(&self, key: &[u8]) -> &[NodeId] {
        &self.shares[self.shares.partition_point(|(range, _)| range.end < key::token(key))].1
    }

    /// The part of `spans` that is read from `node`.
    pub fn share_of(&self, node: NodeId, spans: Vec<Span>) -> Vec<Span> {
        let (_, own) = self.nodes.iter().find(|(listed, _)| *listed == node).expect("the node takes part");
        own.as_ref().map(|own| Span::intersect_all(&spans, own)).unwrap_or(spans)
    }

    /// The token spans that are read from `node`, normalized.
    pub fn tokens_of(&self, node: NodeId) -> Vec<Span> {
        let own = self.shares.iter().filter(|(_, nodes)| nodes.contains(&node));
        let mut own = own.map(|&(range, _)| key::token_span(range)).collect();
        Span::normalize(&mut own);
        own
    }
}
