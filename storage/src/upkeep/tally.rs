//! Counts of the jobs that have ended well since the engine opened.

use parking_lot::Mutex;

use crate::{Class, Engine};

#[derive(Default)]
pub(crate) struct Tally(Mutex<Totals>);

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub flushes: Jobs,
    pub compactions: Jobs,
}

#[derive(Clone, Copy, Default)]
pub struct Jobs {
    pub count: u64,
    /// Of SSTables, without their indexes.
    pub written_bytes: u64,
}

impl Tally {
    pub fn add(&self, class: Class, written_bytes: u64) {
        let mut totals = self.0.lock();
        let jobs = match class {
            Class::Flush => &mut totals.flushes,
            Class::Build => return,
            _ => &mut totals.compactions,
        };
        *jobs = Jobs { count: jobs.count + 1, written_bytes: jobs.written_bytes + written_bytes };
    }
}

impl Engine {
    pub fn totals(&self) -> Totals {
        *self.upkeep.tally.0.lock()
    }
}
