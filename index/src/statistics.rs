//! What an operator wants to know about an index's contents.

use std::collections::BTreeSet;

use gyre_model::schema::Index;
use gyre_model::{Row, Seconds};
use gyre_storage::{Access, Direction, Mark, Result, Snapshot};

use crate::extract::Extractor;
use crate::file::{IndexFile, Summary};
use crate::memtable::MemtableIndex;
use crate::term;

/// How many rows of the SSTables are looked at to find the share of stale entries.
const SAMPLED_ROWS: u64 = 128;
/// A larger memtable is left out, as indexing it would make a report costly.
const MAX_MEMTABLE_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Statistics {
    /// Pairs of a value and a row.
    pub entries: u64,
    /// An estimate.
    pub distinct_values: u64,
    /// The share of the entries on disk whose row no longer has their value, from a sample.
    pub stale_share: f32,
}

impl Statistics {
    /// It may wait for the disk.
    pub fn of(snapshot: &Snapshot, index: &Index, now: Seconds) -> Result<Self> {
        let mut summary = Summary::default();
        for file in (0..snapshot.sstables().len()).filter_map(|at| snapshot.attached::<IndexFile>(at, index.id)) {
            summary.entries += file.summary.entries;
            summary.terms.merge(&file.summary.terms);
        }
        for memtable in snapshot.memtables().filter(|it| it.bytes_since(Mark::default()) <= MAX_MEMTABLE_BYTES) {
            MemtableIndex::of(memtable, snapshot.table(), index, Access::Wait)?.summarize(&mut summary);
        }
        let distinct_values = summary.terms.distinct().min(summary.entries);
        Ok(Self { entries: summary.entries, distinct_values, stale_share: stale_share(snapshot, index, now)? })
    }
}

fn stale_share(snapshot: &Snapshot, index: &Index, now: Seconds) -> Result<f32> {
    let table = snapshot.table();
    let rows: u64 = snapshot.sstables().iter().map(|sstable| u64::from(sstable.rows())).sum();
    let (mut extractor, mut merged) = (Extractor::new(table, index), snapshot.cursor(Direction::Forward, Access::Bulk));
    let (mut sampled, mut stale, mut scratch) = (0u32, 0u32, Vec::new());
    for sstable in snapshot.sstables() {
        let mut cursor = sstable.cursor(Access::Bulk);
        // An odd step does not fall in with values that come in pairs or tens.
        for number in (0..sstable.rows()).step_by((rows / SAMPLED_ROWS) as usize | 1) {
            cursor.seek_number(number)?;
            let mut held = BTreeSet::new();
            extractor.terms(cursor.key(), cursor.value(), &mut |term| _ = held.insert(term.to_vec()));
            held.remove(term::NULL);
            sampled += held.len() as u32;
            let record = merged.get(cursor.key())?;
            let row = Row::new(table, cursor.key(), record, record, now);
            if row.is_live() {
                index.terms.of_row(&row, &mut scratch, &mut |term| _ = held.remove(term));
            }
            stale += held.len() as u32;
        }
    }
    Ok(stale as f32 / sampled.max(1) as f32)
}
