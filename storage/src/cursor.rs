//! The merged cursor: several memtables and SSTables read as one ordered map.

use std::cmp::Ordering;
use std::sync::Arc;

use gyre_model::merge::{self, Sweep};
use gyre_model::record::{self, Record};
use gyre_model::{Deletion, key};
use smallvec::SmallVec;

use crate::memtable::{RangesCursor, RowsCursor};
use crate::sorted::FilterHash;
use crate::{Access, FileCursor, MemtableView, Result, SsTable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Reverse,
}

/// It gives nothing until it seeks, and after an error it must seek again. Between seeks it keeps its blocks.
pub struct Cursor<'a> {
    sources: Vec<Source<'a>>,
    direction: Direction,
    /// The start of the span, followed by its end.
    bounds: SmallVec<[u8; 96]>,
    start_len: usize,
    /// The sources that may have something in the span, and have not run out.
    active: SmallVec<[u32; 8]>,
    /// Those of them that are at the current key.
    current: SmallVec<[u32; 8]>,
    merged: Vec<u8>,
    sstables_read: usize,
}

enum Source<'a> {
    Rows(RowsCursor<'a>),
    Ranges(RangesCursor<'a>),
    File { cursor: FileCursor<'a>, was_read: bool },
}

impl Source<'_> {
    #[inline]
    fn head(&self) -> Option<(&[u8], &[u8])> {
        match self {
            Self::Rows(cursor) => cursor.head(),
            Self::Ranges(cursor) => cursor.head(),
            Self::File { cursor, .. } => cursor.is_valid().then(|| (cursor.key(), cursor.value())),
        }
    }
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(
        memtables: impl Iterator<Item = MemtableView<'a>>,
        sstables: &'a [Arc<SsTable>],
        direction: Direction,
        access: Access,
    ) -> Self {
        let mut sources = Vec::with_capacity(sstables.len() + 2);
        for memtable in memtables {
            sources.extend(memtable.rows_cursor().map(Source::Rows));
            sources.extend(memtable.ranges_cursor().map(Source::Ranges));
        }
        sources.extend(sstables.iter().map(|sstable| Source::File { cursor: sstable.cursor(access), was_read: false }));
        Self {
            sources,
            direction,
            bounds: SmallVec::new(),
            start_len: 0,
            active: SmallVec::new(),
            current: SmallVec::new(),
            merged: Vec::new(),
            sstables_read: 0,
        }
    }

    /// Makes [`Self::next`] go through the keys in `[start, end)`. Within one partition, Bloom filters spare SSTables.
    pub fn seek(&mut self, start: &[u8], end: &[u8]) -> Result<()> {
        self.set_bounds(start, end);
        self.position()
    }

    /// The next key and its merged record, which may hold no live row, or only bound a deleted range.
    #[inline]
    #[expect(clippy::should_implement_trait, reason = "what it returns borrows from it")]
    pub fn next(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        Ok(if self.step()? { Some(self.entry(false, &mut ())) } else { None })
    }

    /// The merged record of one key, whose `cover` is the range deletion in force there. It is [`record::EMPTY`] if
    /// nothing is known.
    pub fn get(&mut self, key: &[u8]) -> Result<&[u8]> {
        self.set_bounds(key, key);
        self.bounds.push(0);
        self.position()?;
        if self.step()? {
            return Ok(self.entry(false, &mut ()).1);
        }
        let gap = self.gap();
        if gap.is_none() {
            return Ok(record::EMPTY);
        }
        self.merged.clear();
        merge::merge(&[], gap, &mut (), &mut self.merged);
        Ok(&self.merged)
    }

    /// Right after a seek, the range deletion in force between where it starts and the first record.
    #[inline]
    pub fn deletion_ahead(&self) -> Deletion {
        self.gap()
    }

    /// How many SSTables it has had to look into.
    pub fn sstables_read(&self) -> usize {
        self.sstables_read
    }

    /// Moves to the next key, if the span has one.
    #[inline]
    pub(crate) fn step(&mut self) -> Result<bool> {
        let (start, end) = self.bounds.split_at(self.start_len);
        while let Some(at) = self.current.pop() {
            match (&mut self.sources[at as usize], self.direction) {
                (Source::Rows(cursor), direction) => cursor.step(direction, start, end),
                (Source::Ranges(cursor), direction) => cursor.step(direction),
                (Source::File { cursor, .. }, Direction::Forward) => cursor.advance()?,
                (Source::File { cursor, .. }, Direction::Reverse) => cursor.retreat()?,
            }
        }
        let (mut nearest, nearer) = match self.direction {
            Direction::Forward => (end, Ordering::Less),
            Direction::Reverse => (start, Ordering::Greater),
        };
        for &at in &self.active {
            let Some((key, _)) = self.sources[at as usize].head() else { continue };
            let order = compare(key, nearest);
            if order == nearer {
                nearest = key;
                self.current.clear();
                self.current.push(at);
            } else if order.is_eq() && (!self.current.is_empty() || self.direction == Direction::Reverse) {
                self.current.push(at);
            }
        }
        Ok(!self.current.is_empty())
    }

    /// The current key, and its record in the first source that has it.
    #[inline]
    pub(crate) fn first_head(&self) -> (&[u8], &[u8]) {
        head(&self.sources, self.current[0])
    }

    /// The current key and its record. Unless `always_merge` is set, a record that nothing else bears on is passed on
    /// as it is, and `sweep` does not see it.
    #[inline]
    pub(crate) fn entry(&mut self, always_merge: bool, sweep: &mut impl Sweep) -> (&[u8], &[u8]) {
        let gap = self.gap();
        let (key, record) = head(&self.sources, self.current[0]);
        if self.current.len() == 1 && gap.is_none() && !always_merge {
            return (key, record);
        }
        let records: SmallVec<[_; 4]> = self.current.iter().map(|&at| Record::new(head(&self.sources, at).1)).collect();
        self.merged.clear();
        merge::merge(&records, gap, sweep, &mut self.merged);
        (key, &self.merged)
    }

    /// The range deletion that the sources which are past the current key have in force at it.
    #[inline]
    fn gap(&self) -> Deletion {
        let mut gap = Deletion::NONE;
        for at in &self.active {
            if let Some((_, record)) = self.sources[*at as usize].head()
                && record::touches_range(record)
                && !self.current.contains(at)
            {
                let header = Record::new(record).header;
                gap = gap.max(if self.direction == Direction::Forward { header.before } else { header.cover });
            }
        }
        gap
    }

    fn set_bounds(&mut self, start: &[u8], end: &[u8]) {
        self.bounds.clear();
        self.bounds.extend_from_slice(start);
        self.bounds.extend_from_slice(end);
        self.start_len = start.len();
    }

    fn position(&mut self) -> Result<()> {
        self.active.clear();
        self.current.clear();
        let (start, end) = self.bounds.split_at(self.start_len);
        let partition = key::try_split(start).map(|(partition, _)| partition).filter(|own| end.starts_with(own));
        let mut hash = None;
        for (source, at) in self.sources.iter_mut().zip(0..) {
            match source {
                Source::Rows(cursor) => cursor.seek(self.direction, start, end),
                Source::Ranges(cursor) => cursor.seek(self.direction, start, end),
                Source::File { cursor, was_read } => {
                    if let Some(partition) = partition
                        && !cursor.may_hold(*hash.get_or_insert_with(|| FilterHash::of(partition)), start, end)?
                    {
                        continue;
                    }
                    self.sstables_read += usize::from(!std::mem::replace(was_read, true));
                    match self.direction {
                        Direction::Forward => cursor.seek(start)?,
                        Direction::Reverse => cursor.seek_before(end)?,
                    }
                }
            }
            if source.head().is_some() {
                self.active.push(at);
            }
        }
        Ok(())
    }
}

#[inline]
fn head<'s>(sources: &'s [Source<'_>], at: u32) -> (&'s [u8], &'s [u8]) {
    sources[at as usize].head().expect("the source is at the current key")
}

/// The order of bytes, decided by the tokens where they differ.
#[inline]
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(a), Some(b)) if a != b => u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b)),
        _ => a.cmp(b),
    }
}
