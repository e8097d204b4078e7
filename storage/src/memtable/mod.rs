//! Memtables: a table's latest writes, in memory.
//!
//! Nothing in one is ever overwritten, so a [`Moment`] shows it as it was, each mutation whole or not at all, while
//! writes go on. Readers copy a few rows at a time, and hold the lock only for that.
//!
//! Rows and deleted ranges are kept apart, and are two sources to a cursor. So deleting a range does not touch the
//! rows in it, and writing a row does not look for ranges.

mod arena;
mod order;
mod ranges;
mod rows;

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arena::{Address, Spares};
use gyre_model::mutation::Edit;
use gyre_model::record::Record;
use gyre_model::schema::IndexId;
use gyre_model::{Mutation, Timestamp};
use parking_lot::{Mutex, RwLock};
use ranges::Ranges;
pub(crate) use ranges::RangesCursor;
use rows::Rows;
pub(crate) use rows::RowsCursor;
use tokio::sync::Notify;

use crate::log::Sequence;
use crate::sstable::oldest_in;

/// What all memtables of a node hold.
pub(crate) struct Memory {
    /// What they grow to before a flush. Spares fill up to this, and no further.
    flush_bytes: usize,
    used_bytes: AtomicUsize,
    spares: Spares,
    /// Told when memory is freed, and of all else that a writer or an operator may be waiting for.
    pub changed: Notify,
}

impl Memory {
    pub fn new(flush_bytes: usize) -> Arc<Self> {
        Arc::new(Self { flush_bytes, used_bytes: 0.into(), spares: Spares::default(), changed: Notify::new() })
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.used_bytes.load(Relaxed)
    }
}

pub(crate) struct Memtable {
    content: RwLock<Content>,
    /// The first write in it.
    pub first: OnceLock<Sequence>,
    /// Set when it stops taking writes: it and the memtables before it have all of the table's writes before this.
    pub frozen_at: OnceLock<Sequence>,
    parts: Mutex<Vec<(IndexId, Arc<dyn Any + Send + Sync>)>>,
    bytes: AtomicUsize,
    memory: Arc<Memory>,
}

struct Content {
    rows: Rows,
    ranges: Ranges,
    oldest: Timestamp,
}

/// A memtable's state at one time.
#[derive(Clone)]
pub(crate) struct Moment {
    end: Address,
    rows: usize,
    ranges: Ranges,
}

impl Memtable {
    pub fn new(memory: &Arc<Memory>) -> Arc<Self> {
        Arc::new(Self {
            content: RwLock::new(Content { rows: Rows::default(), ranges: Ranges::default(), oldest: Timestamp::MAX }),
            first: OnceLock::new(),
            frozen_at: OnceLock::new(),
            parts: Mutex::default(),
            bytes: AtomicUsize::new(0),
            memory: memory.clone(),
        })
    }

    /// Returns how many bytes it grew by.
    pub fn apply(&self, sequence: Sequence, mutation: &Mutation) -> usize {
        self.first.get_or_init(|| sequence);
        let (partition, mut grown) = (mutation.partition(), 0);
        let mut content = self.content.write();
        for edit in mutation.edits() {
            grown += match edit {
                Edit::Put { suffix, record } => {
                    content.oldest = content.oldest.min(oldest_in(&Record::new(record)));
                    content.rows.put(partition, suffix, record, &self.memory.spares)
                }
                Edit::Erase { start, end, deletion } => {
                    content.ranges.erase([partition, start].concat(), [partition, end].concat(), deletion)
                }
            };
        }
        drop(content);
        self.charge(grown);
        grown
    }

    #[inline]
    pub fn moment(&self) -> Moment {
        let content = self.content.read();
        Moment { end: content.rows.end(), rows: content.rows.len(), ranges: content.ranges.clone() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// No tombstone older than this hides anything that it has in the partition.
    pub fn oldest_in(&self, partition: &[u8]) -> Timestamp {
        let content = self.content.read();
        if content.rows.holds(partition) { content.oldest } else { Timestamp::MAX }
    }

    fn charge(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, Relaxed);
        self.memory.used_bytes.fetch_add(bytes, Relaxed);
    }
}

impl Drop for Memtable {
    fn drop(&mut self) {
        let Memory { flush_bytes, used_bytes, spares, .. } = &*self.memory;
        // Its memory is kept for the next only if writes have gone on while it was flushed.
        let left = used_bytes.load(Relaxed) - self.bytes();
        let room = if left > flush_bytes / 64 { flush_bytes.saturating_sub(left) } else { 0 };
        spares.keep(std::mem::take(&mut self.content.get_mut().rows).into_arena(), room);
        used_bytes.fetch_sub(self.bytes(), Relaxed);
        self.memory.changed.notify_waiters();
    }
}

/// A memtable as a snapshot sees it.
#[derive(Clone, Copy)]
pub struct MemtableView<'a> {
    pub(crate) memtable: &'a Memtable,
    pub(crate) moment: &'a Moment,
}

/// A point in the list of a memtable's writes. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(Address);

impl<'a> MemtableView<'a> {
    /// How many keys have been written to.
    pub fn rows(&self) -> usize {
        self.moment.rows
    }

    /// About how many partitions those keys are in.
    pub fn partitions(&self) -> usize {
        self.memtable.content.read().rows.tokens()
    }

    pub fn is_empty(&self) -> bool {
        self.moment.rows == 0 && self.moment.ranges.is_empty()
    }

    /// False only if it has neither a row nor a deleted range in the partition.
    pub fn holds(&self, partition: &[u8]) -> bool {
        self.moment.ranges.holds(partition) || self.memtable.content.read().rows.holds(partition)
    }

    /// What an index keeps with this memtable, made by `make` on first use. All snapshots share it.
    pub fn part<T: Any + Send + Sync>(&self, index: IndexId, make: impl FnOnce() -> T) -> Arc<T> {
        let mut parts = self.memtable.parts.lock();
        let at = parts.iter().position(|(id, _)| *id == index).unwrap_or_else(|| {
            parts.push((index, Arc::new(make())));
            parts.len() - 1
        });
        parts[at].1.clone().downcast().expect("an index keeps one type of part")
    }

    /// Counts memory that a part has taken against the memtables' budget.
    pub fn charge(&self, bytes: usize) {
        self.memtable.charge(bytes);
    }

    /// Gives `visit` the key and record of each write to a row from `mark` up to this snapshot, as written, and
    /// returns the mark to go on from. No lock is held while it runs.
    pub fn writes_since(&self, mut mark: Mark, mut visit: impl FnMut(&[u8], &[u8])) -> Mark {
        let mut copy = Vec::new();
        while mark.0 < self.moment.end {
            mark.0 = self.memtable.content.read().rows.copy_versions(mark.0, self.moment.end, &mut copy);
            rows::writes_in(&copy).for_each(|(key, record)| visit(key, record));
        }
        mark
    }

    /// About how much [`Self::writes_since`] would go through.
    pub fn bytes_since(&self, mark: Mark) -> usize {
        self.moment.end.0.saturating_sub(mark.0.0) as usize
    }

    pub(crate) fn rows_cursor(&self) -> Option<RowsCursor<'a>> {
        (self.moment.rows > 0).then(|| RowsCursor::new(self.memtable, self.moment.end))
    }

    pub(crate) fn ranges_cursor(&self) -> Option<RangesCursor<'a>> {
        (!self.moment.ranges.is_empty()).then(|| RangesCursor::new(&self.moment.ranges))
    }
}
