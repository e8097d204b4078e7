//! Sets of one SSTable's row numbers, read from its postings.

use std::ops::Range;

use gyre_model::Span;
use gyre_storage::{Access, Direction, FileCursor, Result};
use roaring::RoaringBitmap;

use crate::file::{self, IndexFile, ROW_BYTES, ROWS_PER_ENTRY};
use crate::term;

/// How many of a substring's grams are intersected. The rarest are taken.
const GRAMS_USED: usize = 4;
/// The rows of more terms than this are listed at once.
const MAX_TERMS_UNLISTED: usize = 32;
/// How many entries an estimate reads before it extrapolates.
const ENTRIES_COUNTED: u32 = 4;

pub(crate) enum Rows<'a> {
    /// Those of a few terms, read as they are needed.
    Terms(Vec<Postings<'a>>),
    Listed(RoaringBitmap),
    /// Those in every member. The rarest comes first.
    All(Vec<Rows<'a>>),
}

pub(crate) struct Postings<'a> {
    cursor: FileCursor<'a>,
    /// The term, then the row last sought.
    key: Vec<u8>,
    /// Those of the current entry, descending.
    rows: Vec<u32>,
    is_exhausted: bool,
}

impl<'a> Rows<'a> {
    /// The rows with a term in any of `spans`. Those outside `window` may be left out.
    pub fn within(file: &'a IndexFile, spans: &[Span], window: &Range<u32>, access: Access) -> Result<Self> {
        if spans.len() <= MAX_TERMS_UNLISTED && spans.iter().all(|span| term::point(span).is_some()) {
            let postings = |span: &Span| {
                let key = [&span.start, &[0; ROW_BYTES][..]].concat();
                Postings { cursor: file.sorted.cursor(access), key, rows: Vec::new(), is_exhausted: false }
            };
            return Ok(Self::Terms(spans.iter().map(postings).collect()));
        }
        let (mut cursor, mut rows) = (file.sorted.cursor(access), RoaringBitmap::new());
        spans.iter().try_for_each(|span| list(&mut cursor, span, window, &mut rows))?;
        Ok(Self::Listed(rows))
    }

    /// The rows whose text has the rarest grams of `needle`.
    pub fn containing(file: &'a IndexFile, needle: &[u8], window: &Range<u32>, access: Access) -> Result<Self> {
        let mut grams = Vec::new();
        for span in term::gram_spans(needle) {
            grams.push((Count::of_postings(file, &span, access)?.rows, span));
        }
        grams.sort_unstable();
        let rarest = grams.into_iter().take(GRAMS_USED);
        rarest.map(|(_, span)| Self::within(file, &[span], window, access)).collect::<Result<_>>().map(Self::All)
    }

    /// The first row in `range` or, in reverse, the last. Each range lies within the one before.
    pub fn first_in(&mut self, mut range: Range<u32>, direction: Direction) -> Result<Option<u32>> {
        if range.is_empty() {
            return Ok(None);
        }
        match self {
            Self::Terms(terms) => {
                let mut nearest = None;
                for postings in terms.iter_mut().filter(|postings| !postings.is_exhausted) {
                    let row = match direction {
                        Direction::Forward => postings.first_from(range.start)?,
                        Direction::Reverse => postings.last_before(range.end)?,
                    };
                    postings.is_exhausted = row.is_none();
                    if let Some(row) = row.filter(|row| range.contains(row)) {
                        nearest = Some(row);
                        if direction == Direction::Forward { range.end = row } else { range.start = row + 1 }
                    }
                }
                Ok(nearest)
            }
            Self::Listed(rows) if direction == Direction::Forward => Ok(rows.range(range).next()),
            Self::Listed(rows) => Ok(rows.range(range).next_back()),
            Self::All(members) => {
                let (mut agreed, mut at) = (None, 0);
                while let Some(member) = members.get_mut(at) {
                    let Some(row) = member.first_in(range.clone(), direction)? else { return Ok(None) };
                    at = if at == 0 || agreed == Some(row) { at + 1 } else { 0 };
                    agreed = Some(row);
                    if direction == Direction::Forward { range.start = row } else { range.end = row + 1 }
                }
                Ok(agreed)
            }
        }
    }
}

impl Postings<'_> {
    fn first_from(&mut self, row: u32) -> Result<Option<u32>> {
        if self.rows.first().is_none_or(|&last| last < row) {
            self.load(row, Direction::Forward)?;
        }
        Ok(self.rows[..self.rows.partition_point(|&held| held >= row)].last().copied())
    }

    fn last_before(&mut self, row: u32) -> Result<Option<u32>> {
        for direction in [Direction::Forward, Direction::Reverse] {
            if self.rows.last().is_none_or(|&first| first >= row) {
                self.load(row, direction)?;
            }
        }
        Ok(self.rows.get(self.rows.partition_point(|&held| held >= row)).copied())
    }

    /// Decodes the first entry that ends at or after `row` or, in reverse, the one before that.
    fn load(&mut self, row: u32, direction: Direction) -> Result<()> {
        let term_len = self.key.len() - ROW_BYTES;
        self.key[term_len..].copy_from_slice(&row.to_be_bytes());
        match direction {
            Direction::Forward => self.cursor.seek(&self.key)?,
            Direction::Reverse => self.cursor.seek_before(&self.key)?,
        }
        self.rows.clear();
        if self.cursor.is_valid() && self.cursor.key().starts_with(&self.key[..term_len]) {
            self.rows.reserve(self.cursor.value().len() + 1);
            self.rows.extend(file::postings(self.cursor.key(), self.cursor.value()));
        }
        Ok(())
    }
}

/// Adds the rows in `window` that have a term in `span`. It seeks over a common term's rows outside the window.
fn list(cursor: &mut FileCursor<'_>, span: &Span, window: &Range<u32>, rows: &mut RoaringBitmap) -> Result<()> {
    seek_term(cursor, &span.start)?;
    while let Some(term) = term_before(cursor, &span.end) {
        let mut postings = file::postings(cursor.key(), cursor.value()).peekable();
        let last = *postings.peek().expect("an entry has a row");
        rows.extend(postings.take_while(|&row| row >= window.start).filter(|&row| row < window.end));
        let is_common = cursor.value().len() >= ROWS_PER_ENTRY - 1;
        if is_common && last < window.start {
            cursor.seek(&[term, &window.start.to_be_bytes()].concat())?;
        } else if is_common && last >= window.end {
            cursor.seek(&term::past(term))?;
        } else {
            cursor.advance()?;
        }
    }
    Ok(())
}

/// Goes to the first entry whose term is not less than `bound`. A lesser term's row number may carry it past that.
fn seek_term(cursor: &mut FileCursor<'_>, bound: &[u8]) -> Result<()> {
    cursor.seek(bound)?;
    term_before(cursor, bound).map(term::past).map_or(Ok(()), |past| cursor.seek(&past))
}

fn term_before<'c>(cursor: &'c FileCursor<'_>, end: &[u8]) -> Option<&'c [u8]> {
    cursor.is_valid().then(|| &cursor.key()[..cursor.key().len() - ROW_BYTES]).filter(|term| *term < end)
}

/// An estimate of what a file holds for a span of terms.
#[derive(Clone, Copy, Default)]
pub(crate) struct Count {
    pub entries: u64,
    pub rows: u64,
}

impl Count {
    pub fn of_postings(file: &IndexFile, span: &Span, access: Access) -> Result<Self> {
        let mut cursor = file.sorted.cursor(access);
        seek_term(&mut cursor, &span.start)?;
        let (first, mut rows) = (cursor.number(), 0);
        for entries in 0..ENTRIES_COUNTED {
            if term_before(&cursor, &span.end).is_none() {
                return Ok(Self { entries: entries.into(), rows });
            }
            rows += file::count_postings(cursor.value()) as u64;
            cursor.advance()?;
        }
        seek_term(&mut cursor, &span.end)?;
        let entries = u64::from(cursor.number().saturating_sub(first));
        Ok(Self { entries, rows: rows * entries / u64::from(ENTRIES_COUNTED) })
    }

    /// `span` is one term.
    pub fn of_hidden(file: &IndexFile, span: &Span, access: Access) -> Result<Self> {
        let mut cursor = file.sorted.cursor(access);
        cursor.seek(&span.start)?;
        let first = cursor.number();
        cursor.seek(&term::past(&span.start))?;
        let entries = u64::from(cursor.number().saturating_sub(first));
        Ok(Self { entries, rows: entries })
    }
}
