//! The writes that give replicas what they were found to lack.

use std::collections::BTreeMap;

use gyre_model::difference::DeletedRange;
use gyre_model::mutation::MutationBuilder;
use gyre_model::{Mutation, Span, TableId, key};
use gyre_ring::NodeId;

pub(crate) struct Mends {
    table: TableId,
    pub parcels: BTreeMap<NodeId, Vec<Mutation>>,
}

impl Mends {
    pub fn new(table: TableId) -> Self {
        Self { table, parcels: BTreeMap::new() }
    }

    pub fn len(&self) -> usize {
        self.parcels.values().map(Vec::len).sum()
    }

    pub fn add_row(&mut self, node: NodeId, key: &[u8], record: &[u8]) {
        let (partition, suffix) = key::split(key);
        let mut mutation = MutationBuilder::new(self.table, partition);
        mutation.put_with(suffix, |out| out.extend_from_slice(record));
        self.parcels.entry(node).or_default().push(mutation.finish());
    }

    /// Adds as much of `range` as is missing from the ranges that `node` has `listed`.
    pub fn add_range(&mut self, node: NodeId, range: &DeletedRange, listed: &[DeletedRange]) {
        for Span { start, end } in range.lacking_in(listed) {
            let (partition, suffix) = key::split(&start);
            let mut mutation = MutationBuilder::new(self.table, partition);
            mutation.erase(&Span { start: suffix.to_vec(), end: end[partition.len()..].to_vec() }, range.deletion);
            self.parcels.entry(node).or_default().push(mutation.finish());
        }
    }
}
