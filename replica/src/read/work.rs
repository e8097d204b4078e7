//! How much a read may do, counted in rows scanned.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gyre_model::Filter;
use gyre_storage::{Access, Error, Result};

/// What a read may do on the task that received it: some hundred microseconds.
const INLINE_KEYED: usize = 2048;
const INLINE_BROADCAST: usize = 512;
/// After this much a reply ends, so that tombstones or rare matches cannot hold a thread or a snapshot for long.
const PER_REPLY: usize = 128 << 10;
/// Of looking a key up.
pub(super) const SEEK: usize = 4;

/// Of judging one row.
pub(super) fn of_judging(filter: &Filter) -> usize {
    1 + filter.size() / 4
}

pub(super) struct Work<'a> {
    pub access: Access,
    done: usize,
    limit: usize,
    abandoned: Option<&'a AtomicBool>,
}

impl<'a> Work<'a> {
    pub fn inline(broadcast: bool) -> Self {
        let limit = if broadcast { INLINE_BROADCAST } else { INLINE_KEYED };
        Self { access: Access::NoWait, done: 0, limit, abandoned: None }
    }

    pub fn background(abandoned: &'a AtomicBool) -> Self {
        Self { access: Access::Wait, done: 0, limit: usize::MAX, abandoned: Some(abandoned) }
    }

    #[inline]
    pub fn spend(&mut self, work: usize) -> Result<()> {
        self.done += work;
        if self.abandoned.is_some_and(|abandoned| abandoned.load(Relaxed)) {
            return Err(Error::Closed);
        }
        self.expect(0)
    }

    /// Gives up at once if this much more would not be allowed.
    #[inline]
    pub fn expect(&self, work: usize) -> Result<()> {
        if self.done.saturating_add(work) > self.limit { Err(Error::WouldBlock) } else { Ok(()) }
    }

    /// Whether the reply should end as soon as it can.
    #[inline]
    pub fn is_spent(&self) -> bool {
        self.done > PER_REPLY
    }
}
