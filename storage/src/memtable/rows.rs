//! The rows of a memtable. Each is a chain of versions in the arena, newest first.
//!
//! ```text
//! version = previous (4) | credit (4) | length of the key (4) | length of the record (4) | key | record
//! ```
//!
//! A write is appended as it is, and reads merge the chain. Once a row's later writes have used up its `credit`, which
//! grows with its size, the merge is appended too and starts a new chain. So a collection that is added to again and
//! again costs time and memory in proportion to what is added. Such a merge has no key.

use std::ops::Range;

use gyre_model::record::Record;
use gyre_model::{Deletion, key, merge, varint};
use smallvec::SmallVec;

use super::Memtable;
use super::arena::{Address, Arena, Spares};
use super::order::{self, Order, Place, Slot, Sought};
use crate::Direction;

const HEADER_BYTES: usize = 16;
/// The `previous` of a row's first version.
const NO_VERSION: Address = Address(u32::MAX);
const FIRST_BATCH_ROWS: usize = 2;
/// How many rows, and about how many bytes, a cursor copies under the lock at most.
const MAX_BATCH_ROWS: usize = 128;
const MAX_BATCH_BYTES: usize = 32 << 10;
const PREFETCHED_VERSION_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Rows {
    arena: Arena,
    order: Order,
    len: usize,
}

struct Version<'a> {
    previous: Address,
    credit: u32,
    /// Empty for a merge of all before it.
    key: &'a [u8],
    record: &'a [u8],
}

impl<'a> Version<'a> {
    #[inline]
    fn take(bytes: &mut &'a [u8]) -> Self {
        let header: [u8; HEADER_BYTES] = varint::take_array(bytes);
        let [previous, credit, key_len, record_len] =
            std::array::from_fn(|at| u32::from_le_bytes(header.as_chunks().0[at]));
        let (key, rest) = bytes.split_at(key_len as usize);
        let (record, rest) = rest.split_at(record_len as usize);
        *bytes = rest;
        Self { previous: Address(previous), credit, key, record }
    }

    /// Returns its address and size.
    #[inline]
    fn append(self, arena: &mut Arena, spares: &Spares) -> (Address, usize) {
        let size = HEADER_BYTES + self.key.len() + self.record.len();
        let (address, out) = arena.allocate(size, spares);
        let header = [self.previous.0, self.credit, self.key.len() as u32, self.record.len() as u32];
        out.extend_from_slice(header.map(u32::to_le_bytes).as_flattened());
        out.extend_from_slice(self.key);
        out.extend_from_slice(self.record);
        (address, size)
    }
}

fn credit_for(record: &[u8]) -> u32 {
    record.len() as u32 / 4 + 512
}

impl Rows {
    /// Returns how many bytes that took.
    #[inline]
    pub fn put(&mut self, partition: &[u8], suffix: &[u8], record: &[u8], spares: &Spares) -> usize {
        let mut key = SmallVec::<[u8; 128]>::from_slice(partition);
        key.extend_from_slice(suffix);
        let sought = Sought::new(&self.arena, &key);
        let (key, lead, place) = (&key[..], sought.lead, self.order.find_next(sought));
        let arena = &mut self.arena;
        let same_key = |slot: &&mut Slot| slot.lead == lead && key_at(arena, slot.row) == key;
        let Some(slot) = self.order.get_mut(place).filter(same_key) else {
            let first = Version { previous: NO_VERSION, credit: credit_for(record), key, record };
            let (row, size) = first.append(arena, spares);
            self.order.insert(place, Slot { lead, row, newest: row });
            self.len += 1;
            return size + order::BYTES_PER_SLOT;
        };

        let credit = version(arena, slot.newest).credit.saturating_sub((HEADER_BYTES + record.len()) as u32);
        let (address, mut size) = Version { previous: slot.newest, credit, key, record }.append(arena, spares);
        slot.newest = address;
        if credit == 0 {
            let mut merged = Vec::new();
            write_merged(arena, address, arena.end(), &mut merged);
            let (credit, record) = (credit_for(&merged), &merged[..]);
            let appended = Version { previous: address, credit, key: &[], record }.append(arena, spares);
            slot.newest = appended.0;
            size += appended.1;
        }
        size
    }

    pub fn into_arena(self) -> Arena {
        self.arena
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn tokens(&self) -> usize {
        self.order.leads
    }

    #[inline]
    pub fn end(&self) -> Address {
        self.arena.end()
    }

    pub fn holds(&self, partition: &[u8]) -> bool {
        let next = self.order.after(self.find(partition)).next();
        // The lead of a short ordered partition takes in part of the suffix.
        let may_be = |slot: &&Slot| slot.lead == order::lead(partition) || key::is_ordered(partition);
        next.filter(may_be).is_some_and(|slot| key_at(&self.arena, slot.row).starts_with(partition))
    }

    /// Sets `out` to some of the versions from `start` up to `end`, and returns where to go on.
    pub fn copy_versions(&self, start: Address, end: Address, out: &mut Vec<u8>) -> Address {
        let (versions, next) = self.arena.run(start, end);
        versions.clone_into(out);
        next
    }

    #[inline]
    fn find(&self, key: &[u8]) -> Place {
        self.order.find(Sought::new(&self.arena, key))
    }
}

/// The key and record of each write among versions that were copied.
pub(super) fn writes_in(mut versions: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || (!versions.is_empty()).then(|| Version::take(&mut versions)))
        .filter(|version| !version.key.is_empty())
        .map(|version| (version.key, version.record))
}

#[inline]
pub(super) fn key_at(arena: &Arena, row: Address) -> &[u8] {
    version(arena, row).key
}

#[inline]
fn version(arena: &Arena, address: Address) -> Version<'_> {
    Version::take(&mut arena.at(address))
}

/// Appends the record that a row had when the arena reached up to `end`.
#[inline]
fn write_merged(arena: &Arena, newest: Address, end: Address, out: &mut Vec<u8>) {
    let (mut records, mut address) = (SmallVec::<[&[u8]; 8]>::new(), newest);
    while address != NO_VERSION {
        let version = version(arena, address);
        if address < end {
            records.push(version.record);
            if version.key.is_empty() {
                break;
            }
        }
        address = version.previous;
    }
    if let [only] = records[..] {
        out.extend_from_slice(only);
    } else {
        let records: SmallVec<[_; 8]> = records.into_iter().map(Record::new).collect();
        merge::merge(&records, Deletion::NONE, &mut (), out);
    }
}

/// Moves through the rows of one moment. Since rows say nothing of deleted ranges, it ends with the span.
pub(crate) struct RowsCursor<'a> {
    memtable: &'a Memtable,
    end: Address,
    /// Keys, each followed by its record.
    bytes: Vec<u8>,
    /// The key and record of each row that was copied.
    batch: SmallVec<[[Range<usize>; 2]; 2]>,
    at: usize,
    /// Whether the span may have rows after the batch.
    more: bool,
}

impl<'a> RowsCursor<'a> {
    pub(super) fn new(memtable: &'a Memtable, end: Address) -> Self {
        Self { memtable, end, bytes: Vec::new(), batch: SmallVec::new(), at: 0, more: false }
    }

    pub fn seek(&mut self, direction: Direction, start: &[u8], end: &[u8]) {
        self.fill(direction, start, end, FIRST_BATCH_ROWS);
    }

    #[inline]
    pub fn step(&mut self, direction: Direction, start: &[u8], end: &[u8]) {
        if self.at + 1 < self.batch.len() || !self.more {
            self.at += 1;
            return;
        }
        let mut bound = SmallVec::<[u8; 128]>::from_slice(&self.bytes[self.batch[self.at][0].clone()]);
        let wanted = (self.batch.len() * 4).min(MAX_BATCH_ROWS);
        match direction {
            Direction::Forward => {
                bound.push(0);
                self.fill(direction, &bound, end, wanted);
            }
            Direction::Reverse => self.fill(direction, start, &bound, wanted),
        }
    }

    #[inline]
    pub fn head(&self) -> Option<(&[u8], &[u8])> {
        self.batch.get(self.at).map(|[key, record]| (&self.bytes[key.clone()], &self.bytes[record.clone()]))
    }

    fn fill(&mut self, direction: Direction, start: &[u8], end: &[u8], wanted: usize) {
        let content = self.memtable.content.read();
        let rows = &content.rows;
        let (start, end) = (Sought::new(&rows.arena, start), Sought::new(&rows.arena, end));
        match direction {
            Direction::Forward => {
                self.copy(rows, rows.order.after(rows.order.find(start)), wanted, |it| end.is_after(it))
            }
            Direction::Reverse => {
                self.copy(rows, rows.order.before(rows.order.find(end)), wanted, |it| !start.is_after(it))
            }
        }
    }

    fn copy<'s>(
        &mut self,
        rows: &Rows,
        slots: impl Iterator<Item = &'s Slot> + Clone,
        wanted: usize,
        is_in_span: impl Fn(&Slot) -> bool,
    ) {
        self.bytes.clear();
        self.batch.clear();
        (self.at, self.more) = (0, false);
        if wanted > FIRST_BATCH_ROWS {
            slots.clone().take(wanted).for_each(|slot| rows.arena.prefetch(slot.row, PREFETCHED_VERSION_BYTES));
        }
        for slot in slots.take_while(|slot| is_in_span(slot)).filter(|slot| slot.row < self.end) {
            let (first, key_at) = (version(&rows.arena, slot.row), self.bytes.len());
            self.bytes.reserve(first.key.len() + first.record.len());
            self.bytes.extend_from_slice(first.key);
            let record_at = self.bytes.len();
            write_merged(&rows.arena, slot.newest, self.end, &mut self.bytes);
            self.batch.push([key_at..record_at, record_at..self.bytes.len()]);
            if self.batch.len() >= wanted || self.bytes.len() >= MAX_BATCH_BYTES {
                self.more = true;
                return;
            }
        }
    }
}
