//! The last few queries of some kind. Each new one takes the place of the oldest.

use std::collections::VecDeque;

use gyre_ring::message::QueryReport;
use parking_lot::Mutex;

const KEPT: usize = 32;

#[derive(Default)]
pub(super) struct Recent(Mutex<VecDeque<QueryReport>>);

impl Recent {
    pub fn push(&self, query: QueryReport) {
        let mut kept = self.0.lock();
        if kept.len() == KEPT {
            kept.pop_front();
        }
        kept.push_back(query);
    }

    pub fn iter(&self) -> impl Iterator<Item = QueryReport> {
        self.0.lock().clone().into_iter()
    }
}
