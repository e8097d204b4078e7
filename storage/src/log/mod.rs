//! The commit log, with group commit.
//!
//! Writers add to the open group and wait. One job at a time takes that group, writes and syncs it, applies it to the
//! memtables and wakes its writers, while the next group gathers. So a lone write is synced at once, memtables have one
//! writer and hold nothing that is not on disk, and a write is applied even if its caller stops waiting.
//!
//! A sync costs as much CPU as dozens of writes. So when many writers are at work, the job waits a moment for those it
//! has just woken to come back with their next writes.

mod frame;
mod segments;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use frame::FrameBuilder;
pub(crate) use frame::Writes;
use gyre_model::Mutation;
use parking_lot::{Condvar, Mutex};
pub(crate) use segments::Segments;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::{Error, Result};

/// The job waits for a group to gather only if it expects at least this many writes, for at most that many, and for at
/// most that long.
const MIN_GATHERED_WRITES: u64 = 8;
const MAX_GATHERED_WRITES: u64 = 256;
const MAX_GATHERING: Duration = Duration::from_micros(400);

/// Numbers a node's writes in the order in which they are logged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Sequence(pub u64);

/// Dropped once the write is applied or has failed.
pub(crate) type Guard = Box<dyn Send>;

/// The writes that wait for a sync.
pub(crate) struct Queue {
    state: Mutex<State>,
    gathered: Condvar,
    max_group_bytes: usize,
}

#[derive(Default)]
struct State {
    open: Group,
    syncing: bool,
    /// How many writes the job last waited for.
    awaited: u64,
    closed: bool,
}

#[derive(Default)]
pub(crate) struct Group {
    pub frame: FrameBuilder,
    /// What its writes may take in memtables.
    bytes: usize,
    pub guards: Vec<Guard>,
    pub receipt: Arc<Receipt>,
}

pub(crate) enum Joined {
    /// `must_sync` tells the caller to start the job that calls [`Queue::take`].
    Waiting { receipt: Arc<Receipt>, must_sync: bool },
    /// Try again once this group is done.
    Full(Arc<Receipt>),
}

impl Queue {
    pub fn new(max_group_bytes: usize) -> Self {
        Self { state: Mutex::default(), gathered: Condvar::new(), max_group_bytes }
    }

    /// Adds a write to the open group, and takes its guard, unless that group is full.
    #[inline]
    pub fn join(&self, mutations: &[Mutation], bytes: usize, guard: &mut Option<Guard>) -> Result<Joined> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(Error::Closed);
        }
        let receipt = state.open.receipt.clone();
        if state.open.bytes > self.max_group_bytes {
            return Ok(Joined::Full(receipt));
        }
        state.open.frame.add(mutations);
        state.open.bytes += bytes;
        state.open.guards.extend(guard.take());
        if state.open.frame.writes() == state.awaited {
            self.gathered.notify_one();
        }
        Ok(Joined::Waiting { receipt, must_sync: !std::mem::replace(&mut state.syncing, true) })
    }

    /// Blocks for a moment, if that is likely to make the open group much larger. `woken` writers were just answered.
    pub fn gather(&self, woken: u64) {
        let mut state = self.state.lock();
        let (waiting, has_room) = (state.open.frame.writes(), state.open.bytes <= self.max_group_bytes / 2);
        state.awaited = (waiting + woken).min(MAX_GATHERED_WRITES);
        if state.awaited >= MIN_GATHERED_WRITES && waiting < state.awaited && has_room {
            self.gathered.wait_for(&mut state, MAX_GATHERING);
        }
    }

    /// Takes the open group, and opens one with `spare`'s memory. `None` ends the job.
    pub fn take(&self, spare: FrameBuilder) -> Option<Group> {
        let next = Group { frame: spare, ..Group::default() };
        let mut state = self.state.lock();
        let group = std::mem::replace(&mut state.open, next);
        state.syncing = group.frame.writes() > 0;
        state.syncing.then_some(group)
    }

    /// Refuses writes from now on. If some are under way, it adds an empty one after them and returns its receipt.
    pub fn close(&self) -> Option<Arc<Receipt>> {
        let mut state = self.state.lock();
        state.closed = true;
        state.syncing.then(|| {
            state.open.frame.add(&[]);
            state.open.receipt.clone()
        })
    }
}

/// The outcome that the writes of one group share.
#[derive(Default)]
pub(crate) struct Receipt {
    outcome: OnceLock<Result<()>>,
    done: Notify,
}

impl Receipt {
    pub fn deliver(&self, outcome: Result<()>) {
        self.outcome.get_or_init(|| outcome);
        self.done.notify_waiters();
    }

    pub async fn wait(&self) -> Result<()> {
        let done = self.done.notified();
        if self.outcome.get().is_none() {
            done.await;
        }
        self.outcome.get().expect("set before the notice").clone()
    }
}
