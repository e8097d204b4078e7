//! The last few queries of some kind. Each new one takes the place of the oldest.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwapOption;
use gyre_ring::message::QueryReport;

const KEPT: usize = 32;

#[derive(Default)]
pub(super) struct Recent {
    pushed: AtomicUsize,
    slots: [ArcSwapOption<QueryReport>; KEPT],
}

impl Recent {
    pub fn push(&self, query: QueryReport) {
        self.slots[self.pushed.fetch_add(1, Relaxed) % KEPT].store(Some(Arc::new(query)));
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = QueryReport> {
        self.slots.iter().filter_map(|slot| slot.load().as_deref().cloned())
    }
}
