//! The node's one cache of sections and decompressed blocks.
//!
//! It has no table of its own. A cached part sits in the [`Listing`](super::listing::Listing) that names it, so a hit
//! costs no hashing, no shared lock, and no wait for memory beyond the search that found the part.
//!
//! Eviction goes round the parts like a clock's hand, and passes over those that were used since it last came by.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// What the cache and the allocator spend on a part besides its bytes.
const OVERHEAD_BYTES: usize = 320;
/// A part that would take more than one in this many bytes of the cache is not kept.
const LARGEST_SHARE: usize = 4;

pub(crate) struct BlockCache {
    capacity_bytes: usize,
    used_bytes: AtomicUsize,
    parts: AtomicUsize,
    /// In the order in which the hand comes to them. Some of their holders may be gone.
    clock: Mutex<VecDeque<(Weak<dyn Holder>, usize)>>,
}

/// Holds cached parts by position. It releases each that it lets go of, also when it is dropped.
pub(super) trait Holder: Send + Sync {
    /// Lets go of a part unless that was used since the last call. Returns whether it did.
    fn evict(&self, at: usize) -> bool;
}

impl BlockCache {
    pub fn new(capacity_bytes: usize) -> Arc<Self> {
        Arc::new(Self { capacity_bytes, used_bytes: 0.into(), parts: 0.into(), clock: Mutex::default() })
    }

    pub(super) fn admits(&self, bytes: usize) -> bool {
        bytes + OVERHEAD_BYTES <= self.capacity_bytes / LARGEST_SHARE
    }

    /// Notes a part that its holder has taken, and makes room for it.
    pub(super) fn add(&self, holder: Weak<dyn Holder>, at: usize, bytes: usize) {
        self.used_bytes.fetch_add(bytes + OVERHEAD_BYTES, Relaxed);
        let parts = self.parts.fetch_add(1, Relaxed) + 1;
        let mut clock = self.clock.lock();
        if clock.len() > 2 * parts {
            clock.retain(|(holder, _)| holder.strong_count() > 0);
        }
        // Readers may keep using parts while the hand goes round, so it gives up after its second round.
        for _ in 0..2 * clock.len() {
            let Some((holder, at)) = clock.pop_front_if(|_| self.used_bytes.load(Relaxed) > self.capacity_bytes) else {
                break;
            };
            if holder.upgrade().is_some_and(|holder| !holder.evict(at)) {
                clock.push_back((holder, at));
            }
        }
        clock.push_back((holder, at));
    }

    pub(super) fn release(&self, bytes: usize) {
        self.used_bytes.fetch_sub(bytes + OVERHEAD_BYTES, Relaxed);
        self.parts.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PART_BYTES: usize = 1000 - OVERHEAD_BYTES;

    /// For each position, whether its part has been used, if it has one.
    struct Shelf(Arc<BlockCache>, Mutex<Vec<Option<bool>>>);

    impl Holder for Shelf {
        fn evict(&self, at: usize) -> bool {
            let part = &mut self.1.lock()[at];
            *part = part.and_then(|was_used| was_used.then_some(false));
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

    fn add(shelf: &Arc<Shelf>) {
        shelf.1.lock().push(Some(false));
        let at = shelf.1.lock().len() - 1;
        shelf.0.add(Arc::downgrade(shelf) as _, at, PART_BYTES);
    }

    #[test]
    fn a_part_that_is_used_outlasts_any_number_that_are_not() {
        let shelf = Arc::new(Shelf(BlockCache::new(4000), Mutex::default()));
        for _ in 0..20 {
            add(&shelf);
            *shelf.1.lock()[0].as_mut().expect("it was used") = true;
        }
        let kept: Vec<_> = (0..20).filter(|&at| shelf.1.lock()[at].is_some()).collect();
        assert_eq!(kept, [0, 17, 18, 19]);
    }

    #[test]
    fn files_that_are_gone_leave_nothing_behind() {
        let cache = BlockCache::new(1 << 30);
        for _ in 0..100 {
            let shelf = Arc::new(Shelf(cache.clone(), Mutex::default()));
            (0..10).for_each(|_| add(&shelf));
        }
        assert_eq!(cache.used_bytes.load(Relaxed), 0);
        assert!(cache.clock.lock().len() <= 21);
    }
}
