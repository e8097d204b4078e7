//! An index's file for one SSTable: a sorted file of storage's, in one of two forms.
//!
//! ```text
//! hidden table (classic)   key = term | the row's key         value = the term's length (1)
//! postings (SASI, SAI)     key = term | row number (4)        value = up to 127 earlier rows, as varint steps back
//! footer                   version (1) | varint entries | the least hashes of its terms (4 each)
//!
//! the int 7 in rows 3, 4 and 300:   40 80 00 00 07 | 00 00 01 2C   ->   A8 02 | 01
//! ```
//!
//! A term has as many entries of postings as it needs. Each is keyed by its last row, so one seek finds the rows of
//! a term from any row on, however many come before. Both forms are written whenever their SSTable is, from its
//! surviving cells, so they hold no tombstones.

mod build;
mod sketch;
mod sort;

use std::any::Any;
use std::sync::Arc;

use gyre_model::schema::Index;
use gyre_model::{Table, varint};
use gyre_storage::{AttachedIndex, IndexBuilder, Result, SortedFile, Workspace};
pub(crate) use sketch::Sketch;

const VERSION: u8 = 1;
pub(crate) const ROW_BYTES: usize = 4;
pub(crate) const ROWS_PER_ENTRY: usize = 128;

/// What writes and opens the files of `index`.
pub fn attach(table: &Arc<Table>, index: &Index) -> Arc<dyn AttachedIndex> {
    Arc::new(Definition { table: table.clone(), index: index.clone() })
}

struct Definition {
    table: Arc<Table>,
    index: Index,
}

pub(crate) struct IndexFile {
    pub sorted: Arc<SortedFile>,
    pub summary: Summary,
    pub distinct_terms: u64,
}

/// What a file's footer says of the terms of values in it.
#[derive(Default)]
pub(crate) struct Summary {
    /// Pairs of a term and a row.
    pub entries: u64,
    pub terms: Sketch,
}

impl AttachedIndex for Definition {
    fn builder(&self, workspace: Workspace) -> Box<dyn IndexBuilder> {
        Box::new(build::Builder::new(&self.table, &self.index, workspace))
    }

    fn open(&self, files: &[Arc<SortedFile>]) -> Result<Arc<dyn Any + Send + Sync>> {
        let sorted = files[0].clone();
        let has_count = |footer: &[u8]| footer.iter().take(9).any(|&byte| byte < 0x80);
        let Some((&VERSION, mut footer)) = sorted.footer().split_first().filter(|(_, rest)| has_count(rest)) else {
            return Err(sorted.corrupt("its index format is unknown to this release"));
        };
        let summary = Summary { entries: varint::take(&mut footer), terms: Sketch::read(footer) };
        Ok(Arc::new(IndexFile { sorted, distinct_terms: summary.terms.distinct(), summary }))
    }
}

impl Summary {
    fn footer(&self) -> Vec<u8> {
        let mut footer = vec![VERSION];
        varint::put(&mut footer, self.entries);
        self.terms.write(&mut footer);
        footer
    }
}

/// Extends `key` by the last of some ascending rows, and `value` by the others.
fn write_postings(mut rows: impl DoubleEndedIterator<Item = u32>, key: &mut Vec<u8>, value: &mut Vec<u8>) {
    let mut later = rows.next_back().expect("an entry has a row");
    key.extend_from_slice(&later.to_be_bytes());
    for row in rows.rev() {
        varint::put(value, (later - row).into());
        later = row;
    }
}

/// The rows of an entry of postings, from the last to the first.
#[inline]
pub(crate) fn postings<'a>(key: &[u8], mut value: &'a [u8]) -> impl Iterator<Item = u32> + use<'a> {
    let last = u32::from_be_bytes(*key.last_chunk().expect("an entry ends with a row number"));
    std::iter::successors(Some(last), move |row| (!value.is_empty()).then(|| row - varint::take(&mut value) as u32))
}

/// How many rows [`postings`] gives.
pub(crate) fn count_postings(value: &[u8]) -> usize {
    1 + value.iter().filter(|&&byte| byte < 0x80).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_documented_example_is_the_format() {
        let (mut key, mut value) = (vec![0x40, 0x80, 0, 0, 7], Vec::new());
        write_postings([3, 4, 300].into_iter(), &mut key, &mut value);
        assert_eq!((&key[5..], &value[..]), (&[0, 0, 1, 0x2c][..], &[0xa8, 2, 1][..]));
        assert_eq!((postings(&key, &value).collect(), count_postings(&value)), (vec![300, 4, 3], 3));
    }
}
