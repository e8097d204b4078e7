//! A cursor over an index's entries in one memtable or SSTable, whatever their form.

use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::Arc;

use gyre_storage::{Direction, FileCursor, Result};

use crate::file::ROW_BYTES;
use crate::memtable::MemtableIndex;

/// Entries are ordered by their bytes: a term, then a key or a row number. It is at none until the first seek.
pub(crate) enum Dictionary<'a> {
    Postings(FileCursor<'a>),
    Hidden(FileCursor<'a>),
    Memtable { index: Arc<MemtableIndex>, entry: Vec<u8>, term_len: Option<usize> },
}

impl Dictionary<'_> {
    /// Goes to the first entry from `bound` on or, in reverse, to the last before it.
    pub fn seek(&mut self, bound: &[u8], direction: Direction) -> Result<()> {
        match (self, direction) {
            (Self::Postings(cursor) | Self::Hidden(cursor), Direction::Forward) => cursor.seek(bound),
            (Self::Postings(cursor) | Self::Hidden(cursor), Direction::Reverse) => cursor.seek_before(bound),
            (Self::Memtable { index, entry, term_len }, _) => {
                let range: (Bound<&[u8]>, _) = match direction {
                    Direction::Forward => (Included(bound), Unbounded),
                    Direction::Reverse => (Unbounded, Excluded(bound)),
                };
                *term_len = index.find(range, direction == Direction::Reverse, entry);
                Ok(())
            }
        }
    }

    /// Goes to the next entry if that is cheaper than a seek.
    pub fn try_step(&mut self, direction: Direction) -> Result<()> {
        match (self, direction) {
            (Self::Postings(cursor) | Self::Hidden(cursor), Direction::Forward) => cursor.advance(),
            (Self::Postings(cursor) | Self::Hidden(cursor), Direction::Reverse) => cursor.retreat(),
            (Self::Memtable { .. }, _) => Ok(()),
        }
    }

    /// The term, and the key or row number.
    #[inline]
    pub fn entry(&self) -> Option<(&[u8], &[u8])> {
        match self {
            Self::Postings(cursor) => cursor.is_valid().then(|| cursor.key().split_at(cursor.key().len() - ROW_BYTES)),
            Self::Hidden(cursor) => cursor.is_valid().then(|| cursor.key().split_at(cursor.value()[0].into())),
            Self::Memtable { entry, term_len, .. } => term_len.map(|len| entry.split_at(len)),
        }
    }
}
