//! Passing quickly over the partitions that have no witness for a screen.

use gyre_model::record::Record;
use gyre_model::versions::{Address, Screen, VERSION_BYTES};
use gyre_model::{ColumnId, Span, key};
use gyre_storage::{Cursor, Result, Sieve};

use crate::read::work::{SEEK, Work};

/// After this many records a partition is suspected anyway, so that a reply can end there and a wide row is left by a
/// seek. It doubles from the first to the longest.
const FIRST_STRIDE: usize = 16;
const LONGEST_STRIDE: usize = 512;
/// This many cost as much as one that is merged. A large record counts once more for each such size.
const RECORDS_PER_UNIT: usize = 4;
const RECORD_BYTES: usize = 256;

pub(super) struct Suspects<'a> {
    sieve: Sieve<'a>,
    /// Those that a witness may be in, unless it may be in any.
    columns: Option<Vec<Vec<u8>>>,
    value: ColumnId,
    stride: usize,
}

impl<'a> Suspects<'a> {
    /// `evidence` is the screen's.
    pub fn new(cursor: Cursor<'a>, evidence: &[Span], value: ColumnId) -> Self {
        let columns = evidence.iter().map(|span| Some(span.start.clone()).filter(|start| start != key::ROWS));
        Self { sieve: cursor.into(), columns: columns.collect(), value, stride: FIRST_STRIDE }
    }

    pub fn begin_span(&mut self) {
        self.sieve.reset();
        self.stride = FIRST_STRIDE;
    }

    /// A key in the nearest partition of `left` that may have a witness. Each record on the way counts as `examined`.
    pub fn next(
        &mut self,
        left: &Span,
        screen: &dyn Screen,
        work: &mut Work<'_>,
        examined: &mut u64,
    ) -> Result<Option<&[u8]>> {
        let Self { sieve, columns, value, stride } = self;
        let (mut passed, mut stop_at) = (0, *stride);
        let key = sieve.find(left, |key, record| {
            *examined += 1;
            passed += 1 + record.len() / RECORD_BYTES;
            if passed >= stop_at {
                *stride = LONGEST_STRIDE.min(2 * *stride);
            } else if columns.as_ref().is_some_and(|columns| !columns.iter().any(|column| may_be_in(key, column)))
                || !is_suspect(key, record, *value, screen)
            {
                return false;
            }
            stop_at = passed + *stride;
            true
        })?;
        work.spend(SEEK + passed / RECORDS_PER_UNIT)?;
        Ok(key)
    }
}

/// From the end, which needs no parsing, and where columns differ within a few bytes.
#[inline]
fn may_be_in(key: &[u8], column: &[u8]) -> bool {
    let stem = &key[..key.len().saturating_sub(VERSION_BYTES)];
    stem.iter().rev().zip(column.iter().rev()).all(|(a, b)| a == b)
}

/// Whatever else keeps a version alive gives it the empty value, should its own be deleted.
#[inline]
fn is_suspect(key: &[u8], record: &[u8], value: ColumnId, screen: &dyn Screen) -> bool {
    let (record, (partition, suffix)) = (Record::new(record), key::split(key));
    let Some(address) = Address::parse(suffix) else { return false };
    let (is_witness, empty) = (|value| screen.is_witness(partition, &address, value), &key[..0]);
    record.cells().any(|cell| is_witness(if cell.column == value { cell.value } else { empty }))
        || record.header.marker.is_some() && is_witness(empty)
}
