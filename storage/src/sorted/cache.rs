//! The node's one cache of sections and decompressed blocks.
//!
//! It has no table of its own. A cached part sits in the [`Listing`](super::listing::Listing) that names it, so a hit
//! costs no hashing, no shared lock, and no wait for memory beyond the search that found the part.
//!
//! Eviction goes round the parts like a clock's hand, and passes over those that were used since it last came by.
//! Once the cache is full, most new data blocks are only *guests*, which stay for as long as the read that brought them
//! is likely to last. The next then reuses memory that the processor still has at hand, and a block that is read often
//! soon gets a place anyway.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// What the cache and the allocator spend on a part besides its bytes.
const OVERHEAD_BYTES: usize = 320;
/// A part that would take more than one in this many bytes of the cache is not kept.
const LARGEST_SHARE: usize = 4;
/// One in this many data blocks that come to a full cache is not a guest.
const ADMITTED_SHARE: u32 = 8;
const MAX_GUESTS: usize = 64;
/// Room for a loan is made this much at a time, so that reads do not wait long for the lock.
const LOAN_STEP_BYTES: usize = 128 << 10;

pub(crate) struct BlockCache {
    capacity_bytes: usize,
    used_bytes: AtomicUsize,
    /// The part of those that is lent.
    lent_bytes: AtomicUsize,
    parts: AtomicUsize,
    queues: Mutex<Queues>,
}

/// Some of the holders may be gone.
#[derive(Default)]
struct Queues {
    /// In the order in which the hand comes to them.
    clock: VecDeque<(Weak<dyn Holder>, usize)>,
    /// Oldest first.
    guests: VecDeque<(Weak<dyn Holder>, usize)>,
    /// Counts the data blocks that found the cache full.
    latecomers: u32,
}

/// Memory that the cache does without until this is dropped.
pub(crate) struct Loan(Arc<BlockCache>, usize);

/// Holds cached parts by position. It releases each that it lets go of, also when it is dropped.
pub(super) trait Holder: Send + Sync {
    /// Lets go of a part, unless it `spares_used` and that was used since the last call. Returns whether it did.
    fn evict(&self, at: usize, spares_used: bool) -> bool;
}

impl BlockCache {
    pub fn new(capacity_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            capacity_bytes,
            used_bytes: 0.into(),
            lent_bytes: 0.into(),
            parts: 0.into(),
            queues: Mutex::default(),
        })
    }

    pub(super) fn admits(&self, bytes: usize) -> bool {
        bytes + OVERHEAD_BYTES <= self.capacity_bytes / LARGEST_SHARE
    }

    /// Notes a part that its holder has taken, and makes room for it.
    pub(super) fn add(&self, holder: Weak<dyn Holder>, at: usize, bytes: usize, is_data: bool) {
        self.used_bytes.fetch_add(bytes + OVERHEAD_BYTES, Relaxed);
        let parts = self.parts.fetch_add(1, Relaxed) + 1;
        let mut queues = self.queues.lock();
        let is_late = is_data && self.is_over();
        queues.latecomers = queues.latecomers.wrapping_add(is_late.into());
        let is_guest = is_late && !queues.latecomers.is_multiple_of(ADMITTED_SHARE);
        if is_guest && queues.guests.len() >= MAX_GUESTS {
            queues.dismiss_guest();
        }
        if queues.clock.len() > 2 * parts {
            queues.clock.retain(|(holder, _)| holder.strong_count() > 0);
        }
        self.make_room(&mut queues);
        if is_guest { &mut queues.guests } else { &mut queues.clock }.push_back((holder, at));
    }

    pub(super) fn release(&self, bytes: usize) {
        self.used_bytes.fetch_sub(bytes + OVERHEAD_BYTES, Relaxed);
        self.parts.fetch_sub(1, Relaxed);
    }

    /// Makes way for a job's working memory, but all loans together take at most half of the cache.
    pub fn lend(self: &Arc<Self>, bytes: usize) -> Loan {
        let grant = |lent: usize| bytes.min(self.capacity_bytes / 2 - lent);
        let bytes = grant(self.lent_bytes.update(Relaxed, Relaxed, |lent| lent + grant(lent)));
        for start in (0..bytes).step_by(LOAN_STEP_BYTES) {
            self.used_bytes.fetch_add(LOAN_STEP_BYTES.min(bytes - start), Relaxed);
            self.make_room(&mut self.queues.lock());
        }
        Loan(self.clone(), bytes)
    }

    fn is_over(&self) -> bool {
        self.used_bytes.load(Relaxed) > self.capacity_bytes
    }

    fn make_room(&self, queues: &mut Queues) {
        // Readers may keep using parts while the hand goes round, so it gives up after its second round.
        for _ in 0..2 * queues.clock.len() {
            // A small cache is not left to its guests.
            while self.is_over() && queues.guests.len() > queues.clock.len() / LARGEST_SHARE {
                queues.dismiss_guest();
            }
            let Some((holder, at)) = queues.clock.pop_front_if(|_| self.is_over()) else { break };
            if holder.upgrade().is_some_and(|holder| !holder.evict(at, true)) {
                queues.clock.push_back((holder, at));
            }
        }
        while self.is_over() && !queues.guests.is_empty() {
            queues.dismiss_guest();
        }
    }
}

impl Queues {
    fn dismiss_guest(&mut self) {
        if let Some((holder, at)) = self.guests.pop_front()
            && let Some(holder) = holder.upgrade()
        {
            holder.evict(at, false);
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.used_bytes.fetch_sub(self.1, Relaxed);
        self.0.lent_bytes.fetch_sub(self.1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PART_BYTES: usize = 1000 - OVERHEAD_BYTES;

    /// For each position, whether its part has been used, if it has one.
    struct Shelf(Arc<BlockCache>, Mutex<Vec<Option<bool>>>);

    impl Holder for Shelf {
        fn evict(&self, at: usize, spares_used: bool) -> bool {
            let part = &mut self.1.lock()[at];
            *part = part.and_then(|was_used| (was_used && spares_used).then_some(false));
            if part.is_none() {
                self.0.release(PART_BYTES);
            }
            part.is_none()
        }
    }

    impl Drop for Shelf {
        fn drop(&mut self) {
            self.1.get_mut().iter().flatten().for_each(|_| self.0.release(PART_BYTES));
        }
    }

    fn kept(shelf: &Shelf) -> Vec<usize> {
        shelf.1.lock().iter().enumerate().filter_map(|(at, part)| part.map(|_| at)).collect()
    }

    fn add(shelf: &Arc<Shelf>, is_data: bool) {
        shelf.1.lock().push(Some(false));
        let at = shelf.1.lock().len() - 1;
        shelf.0.add(Arc::downgrade(shelf) as _, at, PART_BYTES, is_data);
    }

    #[test]
    fn a_part_that_is_used_outlasts_any_number_that_are_not() {
        let shelf = Arc::new(Shelf(BlockCache::new(4000), Mutex::default()));
        for _ in 0..20 {
            add(&shelf, false);
            *shelf.1.lock()[0].as_mut().expect("it was used") = true;
        }
        assert_eq!(kept(&shelf), [0, 17, 18, 19]);
    }

    #[test]
    fn a_full_cache_keeps_the_latest_blocks_and_a_share_of_the_earlier() {
        let shelf = Arc::new(Shelf(BlockCache::new(1_000_000), Mutex::default()));
        (0..1800).for_each(|_| add(&shelf, true));
        let kept = kept(&shelf);
        let among = |range: std::ops::Range<usize>| kept.iter().filter(|at| range.contains(at)).count();
        assert_eq!((kept.len(), among(1000..1400), among(1740..1800)), (1000, 50, 60));
    }

    #[test]
    fn a_loan_takes_the_place_of_parts_while_it_lasts() {
        let shelf = Arc::new(Shelf(BlockCache::new(80_000), Mutex::default()));
        (0..80).for_each(|_| add(&shelf, false));
        let first = shelf.0.lend(30_000);
        assert_eq!(kept(&shelf).len(), 50);
        let second = shelf.0.lend(30_000);
        assert_eq!(kept(&shelf).len(), 40);
        drop((first, second));
        (0..50).for_each(|_| add(&shelf, false));
        assert_eq!(kept(&shelf).len(), 80);
    }

    #[test]
    fn files_that_are_gone_leave_nothing_behind() {
        let cache = BlockCache::new(1 << 30);
        for _ in 0..100 {
            let shelf = Arc::new(Shelf(cache.clone(), Mutex::default()));
            (0..10).for_each(|_| add(&shelf, true));
        }
        assert_eq!(cache.used_bytes.load(Relaxed), 0);
        assert!(cache.queues.lock().clock.len() <= 21);
    }
}
