//! The merged cursor: several memtables and SSTables read as one ordered map.

use std::cell::LazyCell;
use std::cmp::Ordering;
use std::sync::Arc;

use gyre_model::merge::{self, Sweep};
use gyre_model::record::{self, Record};
use gyre_model::{Deletion, key};
use smallvec::SmallVec;

use crate::memtable::{RangesCursor, RowsCursor};
use crate::sorted::FilterHash;
use crate::{Access, FileCursor, MemtableView, Result, RowPlace, SsTable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Reverse,
}

/// It gives nothing until it seeks, and after an error it must seek again. Between seeks it keeps its blocks.
pub struct Cursor<'a> {
    pub(crate) sources: Vec<Source<'a>>,
    pub(crate) direction: Direction,
    /// The start of the span, followed by its end.
    bounds: SmallVec<[u8; 96]>,
    start_len: usize,
    /// The length and hash of the partition in which the span lies, if it lies in one.
    partition: Option<(usize, FilterHash)>,
    /// Whether it goes forward, and no source has moved since the last seek.
    is_at_start: bool,
    /// The sources that may have something in the span, and have not run out.
    active: SmallVec<[u32; 8]>,
    /// Those of them that are at the current key.
    current: SmallVec<[u32; 8]>,
    merged: Vec<u8>,
    sstables_read: usize,
}

pub(crate) enum Source<'a> {
    Rows(RowsCursor<'a>),
    Ranges(RangesCursor<'a>),
    File {
        cursor: FileCursor<'a>,
        was_read: bool,
        /// Whether the last seek left it at the partition's next entry, if it has one.
        is_placed: bool,
    },
}

impl Source<'_> {
    #[inline(always)]
    pub(crate) fn head(&self) -> Option<(&[u8], &[u8])> {
        match self {
            Self::Rows(cursor) => cursor.head(),
            Self::Ranges(cursor) => cursor.head(),
            Self::File { cursor, .. } => cursor.is_valid().then(|| (cursor.key(), cursor.value())),
        }
    }

    /// Moves to the first key of `[start, end)` in `direction`, or beyond.
    #[inline]
    pub(crate) fn seek(&mut self, direction: Direction, start: &[u8], end: &[u8]) -> Result<()> {
        match (self, direction) {
            (Self::Rows(cursor), _) => cursor.seek(direction, start, end),
            (Self::Ranges(cursor), _) => cursor.seek(direction, start, end),
            (Self::File { cursor, .. }, Direction::Forward) => cursor.seek(start)?,
            (Self::File { cursor, .. }, Direction::Reverse) => cursor.seek_before(end)?,
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn step(&mut self, direction: Direction, start: &[u8], end: &[u8]) -> Result<()> {
        match (self, direction) {
            (Self::Rows(cursor), _) => cursor.step(direction, start, end),
            (Self::Ranges(cursor), _) => cursor.step(direction),
            (Self::File { cursor, .. }, Direction::Forward) => cursor.advance()?,
            (Self::File { cursor, .. }, Direction::Reverse) => cursor.retreat()?,
        }
        Ok(())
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
        sources.extend(sstables.iter().map(|sstable| Source::File {
            cursor: sstable.cursor(access),
            was_read: false,
            is_placed: false,
        }));
        Self {
            sources,
            direction,
            bounds: SmallVec::new(),
            start_len: 0,
            partition: None,
            is_at_start: false,
            active: SmallVec::new(),
            current: SmallVec::new(),
            merged: Vec::new(),
            sstables_read: 0,
        }
    }

    /// Makes [`Self::next`] go through the keys in `[start, end)`. Within one partition, Bloom filters spare SSTables.
    pub fn seek(&mut self, start: &[u8], end: &[u8]) -> Result<()> {
        self.position(start, end, &[], None)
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
        self.get_at(key, None)
    }

    /// The same, with no search in the SSTable where the key is known to be at `place`.
    pub fn get_at(&mut self, key: &[u8], place: Option<RowPlace>) -> Result<&[u8]> {
        self.position(key, key, &[0], place)?;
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
    pub fn step(&mut self) -> Result<bool> {
        let (start, end) = self.bounds.split_at(self.start_len);
        while let Some(at) = self.current.pop() {
            self.is_at_start = false;
            self.sources[at as usize].step(self.direction, start, end)?;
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

    /// The key that [`Self::step`] has moved to. Unlike [`Self::current`], it merges nothing.
    #[inline]
    pub fn key(&self) -> &[u8] {
        self.first_head().0
    }

    /// That key and its merged record.
    #[inline]
    pub fn current(&mut self) -> (&[u8], &[u8]) {
        self.entry(false, &mut ())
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

    /// The span ends at `end` followed by `more`.
    fn position(&mut self, start: &[u8], end: &[u8], more: &[u8], place: Option<RowPlace>) -> Result<()> {
        let same = self.partition.filter(|&(len, _)| start.starts_with(&self.bounds[..len]));
        // Rows that are looked up in order need no seek in an SSTable whose next entry is still ahead.
        let goes_on =
            std::mem::take(&mut self.is_at_start) && same.is_some() && self.bounds[..self.start_len] <= *start;
        let partition = same.or_else(|| key::try_split(start).map(|(own, _)| (own.len(), FilterHash::of(own))));
        self.partition = partition.filter(|&(len, _)| end.starts_with(&start[..len]));
        self.bounds.clear();
        [start, end, more].into_iter().for_each(|part| self.bounds.extend_from_slice(part));
        self.start_len = start.len();
        self.active.clear();
        self.current.clear();

        let end = &self.bounds[self.start_len..];
        let is_one_row = !goes_on && end.strip_suffix(&[0]) == Some(start);
        let is_hashed = self.partition.is_some_and(|(len, _)| is_one_row && start[len..] != *key::ROWS);
        let row = LazyCell::new(|| FilterHash::of(start));
        for (source, at) in self.sources.iter_mut().zip(0..) {
            match source {
                Source::Rows(_) | Source::Ranges(_) => source.seek(self.direction, start, end)?,
                Source::File { cursor, was_read, is_placed }
                    if let Some(number) = place.and_then(|place| cursor.number_of(place)) =>
                {
                    self.sstables_read += usize::from(!std::mem::replace(was_read, true));
                    *is_placed = true;
                    cursor.seek_number(number)?;
                }
                Source::File { cursor, is_placed: true, .. }
                    if goes_on && self.partition.is_some() && (!cursor.is_valid() || cursor.key() >= start) => {}
                Source::File { cursor, was_read, is_placed } => {
                    let may_hold = match self.partition {
                        Some((_, partition)) if is_hashed => cursor.may_hold_row(start, *row, partition)?,
                        Some((len, hash)) if !(goes_on && *is_placed) => cursor.may_hold(&start[..len], hash, start)?,
                        _ => true,
                    };
                    *is_placed = may_hold || !is_hashed;
                    if !may_hold {
                        continue;
                    }
                    self.sstables_read += usize::from(!std::mem::replace(was_read, true));
                    source.seek(self.direction, start, end)?;
                }
            }
            if source.head().is_some() {
                self.active.push(at);
            }
        }
        self.is_at_start = self.direction == Direction::Forward;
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
