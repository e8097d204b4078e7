//! Puts matching rows into a reply, in the form that the read's purpose asks for.

use gyre_model::aggregate::Fold;
use gyre_model::record::{self, Record};
use gyre_model::{ColumnId, Row, Table, key};
use gyre_ring::message::{Batch, EntriesBuilder, Purpose, Read};

use super::attempt::max_rows;
use super::walk::{Match, Sink};

/// A reply ends with the row that takes it past this.
pub(super) const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) struct Reply<'a> {
    entries: EntriesBuilder,
    folds: Option<Vec<Fold>>,
    columns: Option<&'a [ColumnId]>,
    rows: u64,
    max_rows: u64,
    /// In a table with static columns, the position of the last static row.
    group: Option<Vec<u8>>,
    /// Whether that is a candidate which no row has followed yet. It is counted if none does.
    may_be_alone: bool,
    is_candidates: bool,
    scratch: Vec<u8>,
}

impl<'a> Reply<'a> {
    pub fn new(table: &Table, read: &'a Read) -> Self {
        let (folds, columns) = match &read.purpose {
            Purpose::Fold(folds) => (Some(folds.clone()), None),
            Purpose::Answer { columns, .. } => (None, columns.as_deref()),
            Purpose::Candidates | Purpose::Lookup | Purpose::Versions(_) => (None, None),
        };
        Self {
            entries: EntriesBuilder::default(),
            folds,
            columns,
            rows: 0,
            max_rows: max_rows(read).into(),
            group: table.has_statics().then(Vec::new),
            may_be_alone: false,
            is_candidates: matches!(read.purpose, Purpose::Candidates),
            scratch: Vec::new(),
        }
    }

    /// Adds a row, after its static row if that is not already there. Rows come in the order of the read.
    #[inline]
    pub fn push(&mut self, rank: &[u8], row: &Row<'_>, record: &[u8], statics: &[u8]) {
        if let Some(folds) = &mut self.folds {
            self.rows += 1;
            return folds.iter_mut().for_each(|fold| fold.add_row(row));
        }
        if let Some(group) = &mut self.group {
            let (partition, suffix) = key::split(row.key());
            if !group.strip_prefix(rank).is_some_and(|key| key.starts_with(partition)) {
                *group = [rank, partition, key::STATIC].concat();
                self.rows += u64::from(self.may_be_alone);
                let key = &group[rank.len()..];
                self.entries.push(rank, key, project(statics, self.columns, &mut self.scratch));
            }
            self.may_be_alone = suffix == key::STATIC && self.is_candidates;
            if suffix == key::STATIC {
                return self.rows += u64::from(!self.is_candidates);
            }
        }
        self.rows += 1;
        self.entries.push(rank, row.key(), project(record, self.columns, &mut self.scratch));
    }

    /// Adds a record by itself.
    pub fn push_record(&mut self, key: &[u8], record: &[u8]) {
        self.rows += 1;
        self.entries.push(&[], key, record);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows >= self.max_rows || self.entries.bytes() >= MAX_REPLY_BYTES
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn rows_left(&self) -> usize {
        self.max_rows.saturating_sub(self.rows) as usize
    }

    pub fn finish(self, reached: Option<Vec<u8>>) -> Batch {
        Batch {
            entries: self.entries.finish(),
            folds: self.folds.unwrap_or_default().into(),
            reached,
            ..Batch::default()
        }
    }
}

impl Sink for Reply<'_> {
    #[inline]
    fn take(&mut self, found: Match<'_>) {
        self.push(&[], found.row, found.record, found.statics);
    }

    #[inline]
    fn ends_walk(&self, is_spent: bool) -> bool {
        is_spent || self.is_full()
    }
}

#[inline]
fn project<'r>(bytes: &'r [u8], columns: Option<&[ColumnId]>, scratch: &'r mut Vec<u8>) -> &'r [u8] {
    let Some(columns) = columns else { return bytes };
    let record = Record::new(bytes);
    scratch.clear();
    record::write(&record.header, record.cells().filter(|cell| columns.contains(&cell.column)), scratch);
    scratch
}
