//! Limits the memory that requests and unsent replies take, over all connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(super) const NODE_BYTES: usize = 256 << 20;
/// What a connection may always hold, so that small requests are served whatever other clients do. Beyond it, memory
/// is borrowed from the node in steps of this size, so that most requests touch nothing shared.
const STEP_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Budget {
    limit: usize,
    lent: Arc<AtomicUsize>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, lent: Arc::default() }
    }

    pub fn account(&self) -> Account {
        Account { budget: self.clone(), borrowed: 0 }
    }
}

/// One connection's share, which is at most half.
pub(super) struct Account {
    budget: Budget,
    borrowed: usize,
}

impl Account {
    /// Makes room for the connection to hold `bytes` in all, if there is any.
    pub fn try_hold(&mut self, bytes: usize) -> bool {
        let Some(more) = loan_for(bytes).checked_sub(self.borrowed).filter(|more| *more > 0) else { return true };
        let Budget { limit, lent } = &self.budget;
        let lend = |lent: usize| Some(lent + more).filter(|total| total <= limit);
        let granted =
            self.borrowed + more <= limit / 2 && lent.fetch_update(Ordering::Relaxed, Ordering::Relaxed, lend).is_ok();
        if granted {
            self.borrowed += more;
        }
        granted
    }

    /// Gives back what is not needed for holding `bytes`.
    pub fn trim_to(&mut self, bytes: usize) {
        let spare = self.borrowed.saturating_sub(loan_for(bytes));
        if spare > 0 {
            self.budget.lent.fetch_sub(spare, Ordering::Relaxed);
            self.borrowed -= spare;
        }
    }

    pub fn is_borrowing(&self) -> bool {
        self.borrowed > 0
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.trim_to(0);
    }
}

fn loan_for(bytes: usize) -> usize {
    bytes / STEP_BYTES * STEP_BYTES
}
