//! What reads have done: one read's tally for its trace, and each index's totals for its report.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;
use gyre_index::Plan;
use gyre_model::schema::{Index, IndexId};
use gyre_model::{Schema, Table};
use gyre_ring::message::IndexUsage;
use smallvec::SmallVec;

#[derive(Default)]
pub(super) struct Tally {
    pub met_deleted_range: bool,
    /// Those that proposed rows, each with whether it was asked for a range.
    pub indexes: SmallVec<[(IndexId, bool); 2]>,
    pub sstables: usize,
    pub examined: u64,
    pub rows: u64,
}

impl Tally {
    pub fn note_plan(&mut self, plan: &Plan<'_>) {
        plan.indexes(&mut |index, is_range| self.note_index(index, is_range));
    }

    pub fn note_index(&mut self, index: &Index, is_range: bool) {
        match self.indexes.iter_mut().find(|(id, _)| *id == index.id) {
            Some((_, was_range)) => *was_range |= is_range,
            None => self.indexes.push((index.id, is_range)),
        }
    }

    pub fn describe_plan(&self, table: &Table) -> String {
        let used = table.indexes.iter().filter(|index| self.indexes.iter().any(|(id, _)| *id == index.id));
        let names: Vec<_> = used.map(|index| format!("{} index {}", index.kind, index.name)).collect();
        match names.is_empty() {
            true => format!("Read {table} in key order, without an index"),
            false => format!("Searched {table} using {}", names.join(" and ")),
        }
    }

    pub fn describe_work(&self, all_sstables: usize) -> String {
        let Self { sstables, examined, rows, .. } = self;
        let examined =
            if self.indexes.is_empty() { format!("{examined} rows scanned") } else { format!("{examined} candidates") };
        format!("{examined}, {rows} rows returned, from memtables and {sstables} of {all_sstables} SSTables")
    }
}

pub(crate) struct Usage(ArcSwap<BTreeMap<IndexId, Arc<Totals>>>);

#[derive(Default)]
struct Totals {
    keyed_queries: AtomicU64,
    broadcast_queries: AtomicU64,
    range_queries: AtomicU64,
    candidates: AtomicU64,
    rows_returned: AtomicU64,
}

impl Usage {
    pub fn new(schema: &Schema) -> Self {
        let usage = Self(ArcSwap::default());
        usage.follow(schema);
        usage
    }

    /// Starts totals for new indexes, and forgets those of dropped ones. Calls must not overlap.
    pub fn follow(&self, schema: &Schema) {
        let (known, indexes) = (self.0.load_full(), schema.tables().flat_map(|table| &table.indexes));
        self.0.store(Arc::new(indexes.map(|it| (it.id, known.get(&it.id).cloned().unwrap_or_default())).collect()));
    }

    #[inline]
    pub(super) fn count(&self, tally: &Tally, broadcast: bool) {
        for (index, is_range) in &tally.indexes {
            if let Some(totals) = self.0.load().get(index) {
                if broadcast { &totals.broadcast_queries } else { &totals.keyed_queries }.fetch_add(1, Relaxed);
                totals.range_queries.fetch_add(u64::from(*is_range), Relaxed);
                totals.candidates.fetch_add(tally.examined, Relaxed);
                totals.rows_returned.fetch_add(tally.rows, Relaxed);
            }
        }
    }

    pub fn of(&self, index: IndexId) -> IndexUsage {
        self.0.load().get(&index).map_or_else(IndexUsage::default, |totals| IndexUsage {
            keyed_queries: totals.keyed_queries.load(Relaxed),
            broadcast_queries: totals.broadcast_queries.load(Relaxed),
            range_queries: totals.range_queries.load(Relaxed),
            candidates: totals.candidates.load(Relaxed),
            rows_returned: totals.rows_returned.load(Relaxed),
        })
    }
}
