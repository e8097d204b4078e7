//! What a flush or compaction may leave out: dropped columns, expired values, and tombstones that have done their work.

use std::sync::Arc;

use gyre_model::merge::Sweep;
use gyre_model::record::Record;
use gyre_model::{ColumnId, Deletion, Seconds, Span, TableId, Timestamp, key};

use crate::memtable::Memtable;
use crate::store::Store;
use crate::{Access, SsTable, TableSpec};

/// What is being rewritten.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub memtable: Option<&'a Arc<Memtable>>,
    pub sstables: &'a [Arc<SsTable>],
}

impl Inputs<'_> {
    pub fn bytes(&self) -> u64 {
        let on_disk: u64 = self.sstables.iter().map(|sstable| sstable.disk_bytes()).sum();
        on_disk + self.memtable.map_or(0, |memtable| memtable.bytes() as u64)
    }
}

pub(super) struct Sweeper<'a> {
    store: &'a Store,
    inputs: Inputs<'a>,
    spec: &'a TableSpec,
    now: Seconds,
    has_dropped_columns: bool,
    partition: Vec<u8>,
    /// The oldest timestamp that the rest of the table may have in `partition`, once that has been asked.
    oldest_elsewhere: Option<Timestamp>,
}

impl<'a> Sweeper<'a> {
    pub fn new(store: &'a Store, inputs: Inputs<'a>, spec: &'a TableSpec, now: Seconds) -> Self {
        let has_dropped_columns = spec.table.columns().len() < spec.table.unused_column_id().0 as usize;
        Self { store, inputs, spec, now, has_dropped_columns, partition: Vec::new(), oldest_elsewhere: None }
    }

    /// Moves on to a key, and returns whether there may be something to sweep in this record of it.
    #[inline]
    pub fn visit(&mut self, key: &[u8], record: &[u8]) -> bool {
        if self.partition.is_empty() || !key.starts_with(&self.partition) {
            key::split(key).0.clone_into(&mut self.partition);
            self.oldest_elsewhere = None;
        }
        let record = Record::new(record);
        let (header, mut has_ended) = (record.header, false);
        record.visit_stamps(|_, stamp| has_ended |= !stamp.is_live(self.now));
        self.has_dropped_columns
            || !(header.before.is_none() && header.cover.is_none() && header.deletion.is_none())
            || has_ended
    }

    /// It looks at the table as it is now, so that it neither misses later writes nor holds on to memtables.
    fn find_oldest_elsewhere(&self) -> Timestamp {
        let version = self.store.version.load();
        if version.losses.iter().any(|loss| Span::any_contains(&loss.spans, &self.partition)) {
            return Timestamp::MIN;
        }
        let is_input = |sstable: &SsTable| self.inputs.sstables.iter().any(|input| input.number() == sstable.number());
        let memtables = (version.memtables.iter())
            .filter(|memtable| self.inputs.memtable.is_none_or(|input| !Arc::ptr_eq(input, memtable)))
            .map(|memtable| memtable.oldest_in(&self.partition));
        let sstables = (version.sstables.iter())
            .filter(|sstable| !is_input(sstable) && sstable.may_hold(&self.partition, Access::Wait).unwrap_or(true))
            .map(|sstable| sstable.oldest());
        memtables.chain(sstables).min().unwrap_or(Timestamp::MAX)
    }
}

impl Sweep for Sweeper<'_> {
    fn now(&self) -> Seconds {
        self.now
    }

    fn forgets(&mut self, tombstone: Deletion) -> bool {
        if tombstone.deleted_at >= self.spec.forgets_before(self.now) {
            return false;
        }
        let oldest = self.oldest_elsewhere.unwrap_or_else(|| self.find_oldest_elsewhere());
        self.oldest_elsewhere = Some(oldest);
        let forgets = !tombstone.hides(oldest);
        if forgets && self.spec.table.id >= TableId::FIRST_FOR_USERS {
            tracing::debug!(target: "recovery", table = %self.spec.table, "tombstone dropped");
        }
        forgets
    }

    /// A column that this schema has never had was added since.
    fn keeps(&self, column: ColumnId) -> bool {
        self.spec.table.position(column).is_some() || column >= self.spec.table.unused_column_id()
    }
}
