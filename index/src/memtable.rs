//! The part of an index that covers a memtable.
//!
//! Writes never touch it. A query brings it up to date with the memtable's list of writes, so a memtable that is
//! flushed before anyone asks is never indexed at all. It holds no grams: substrings are found by looking at each term.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included};
use std::sync::Arc;

use gyre_model::filter::Pattern;
use gyre_model::schema::Index;
use gyre_model::{Span, Table};
use gyre_storage::{Access, Error, Mark, MemtableView, Result};
use parking_lot::RwLock;

use crate::extract::Extractor;
use crate::file::Summary;
use crate::term::{self, Wanted};

/// The most writes that a read which may not wait will index.
const NO_WAIT_BYTES: usize = 32 << 10;
/// What an entry takes beyond its bytes, in the tree and the allocator.
const ENTRY_OVERHEAD_BYTES: usize = 40;
/// A long walk lets go of the lock this often, so that it does not hold up short reads.
const ENTRIES_PER_LOCK: usize = 256;
/// One entry in this many is sampled, and fewer than this are counted exactly.
const SAMPLE_EVERY: usize = 32;

#[derive(Default)]
pub(crate) struct MemtableIndex {
    /// How far the writes have been indexed. It is locked throughout a catch-up, and `entries` only for a moment.
    indexed: RwLock<Mark>,
    entries: RwLock<Entries>,
}

#[derive(Default)]
struct Entries {
    /// As in a hidden table: from a term followed by a key, to the term's length.
    all: BTreeMap<Box<[u8]>, u8>,
    /// How many sampled entries each term has.
    sample: BTreeMap<Box<[u8]>, u32>,
}

impl MemtableIndex {
    /// The index of `memtable`, with at least the writes that it shows.
    pub fn of(memtable: MemtableView<'_>, table: &Arc<Table>, index: &Index, access: Access) -> Result<Arc<Self>> {
        let this = memtable.part(index.id, Self::default);
        if this.indexed.try_read().is_some_and(|mark| memtable.bytes_since(*mark) == 0) {
            return Ok(this);
        }
        let is_quick = |mark: &Mark| memtable.bytes_since(*mark) <= NO_WAIT_BYTES;
        let mut mark = match access {
            Access::NoWait => this.indexed.try_write().filter(|mark| is_quick(mark)).ok_or(Error::WouldBlock)?,
            _ => this.indexed.write(),
        };
        let (mut extractor, mut added_bytes) = (Extractor::new(table, index), 0);
        *mark = memtable.writes_since(*mark, |key, record| {
            extractor.terms(key, record, &mut |term| added_bytes += this.entries.write().add(&term::stored(term), key));
        });
        memtable.charge(added_bytes);
        drop(mark);
        Ok(this)
    }

    /// Copies the first entry in `range`, or the last, and returns the length of its term.
    pub fn find(&self, range: (Bound<&[u8]>, Bound<&[u8]>), last: bool, out: &mut Vec<u8>) -> Option<usize> {
        let entries = self.entries.read();
        let mut range = entries.all.range::<[u8], _>(range);
        let (entry, &term_len) = if last { range.next_back() } else { range.next() }?;
        entry[..].clone_into(out);
        Some(term_len.into())
    }

    /// The keys in `within` that have a term in `span` which may match `pattern`, in the order of their terms.
    pub fn keys(&self, span: &Span, pattern: Option<&Pattern>, within: &Span, out: &mut Vec<Vec<u8>>) {
        let may_match = |term: &[u8]| term.len() > term::KEPT_BYTES || pattern.is_none_or(|it| it.matches(term));
        let mut resume = Some(self.entries.read().start_of(span));
        while let Some(from) = resume {
            let entries = self.entries.read();
            let mut left = entries.between(&from, &span.end);
            let found =
                left.by_ref().take(ENTRIES_PER_LOCK).filter(|(term, key)| may_match(term) && within.contains(key));
            out.extend(found.map(|(_, key)| key.to_vec()));
            resume = left.next().map(|(term, key)| [term, key].concat());
        }
    }

    /// Estimates how many entries are wanted, and how many would be looked at to list them.
    pub fn estimate(&self, wanted: &Wanted) -> (usize, usize) {
        let entries = self.entries.read();
        match wanted {
            Wanted::Terms(spans) => spans.iter().fold((0, 0), |(found, walked), span| {
                let count = entries.count(span);
                (found + count, walked + if term::point(span).is_some() { 0 } else { count })
            }),
            Wanted::Containing(needle) => {
                let pattern = Pattern::Containing(needle.clone());
                let sampled = entries.sample.iter().filter(|(term, _)| pattern.matches(term));
                (sampled.map(|(_, &count)| count as usize * SAMPLE_EVERY).sum(), entries.all.len())
            }
        }
    }

    pub fn summarize(&self, summary: &mut Summary) {
        for (term, _) in self.entries.read().between(term::VALUES, &Span::all().end) {
            summary.entries += 1;
            summary.terms.add(term);
        }
    }
}

impl Entries {
    /// Returns the memory that it took.
    fn add(&mut self, term: &[u8], key: &[u8]) -> usize {
        if self.all.insert([term, key].concat().into(), term.len() as u8).is_some() {
            return 0;
        }
        // Multiplying by the golden ratio keeps the sample from beating with values that come in turn.
        if (self.all.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) < u64::MAX / SAMPLE_EVERY as u64 {
            *self.sample.entry(term.into()).or_default() += 1;
        }
        term.len() + key.len() + ENTRY_OVERHEAD_BYTES
    }

    /// A bound before the entries of the terms in `span`. A lesser term's key may carry it past the span's start.
    fn start_of(&self, span: &Span) -> Vec<u8> {
        self.between(&span.start, &span.start).next().map_or_else(|| span.start.clone(), |(term, _)| term::past(term))
    }

    /// The terms and keys of the entries from `from` on, up to the term `end`.
    fn between<'s>(&'s self, from: &[u8], end: &'s [u8]) -> impl Iterator<Item = (&'s [u8], &'s [u8])> + use<'s> {
        let entries = self.all.range::<[u8], _>((Included(from), Bound::Unbounded));
        entries.map(|(entry, &term_len)| entry.split_at(term_len.into())).take_while(move |(term, _)| *term < end)
    }

    fn count(&self, span: &Span) -> usize {
        let counted = self.between(&self.start_of(span), &span.end).take(SAMPLE_EVERY).count();
        if counted < SAMPLE_EVERY {
            return counted;
        }
        let sampled = self.sample.range::<[u8], _>((Included(&span.start[..]), Excluded(&span.end[..])));
        counted.max(sampled.map(|(_, &count)| count as usize * SAMPLE_EVERY).sum())
    }
}
