//! Which of a table's tombstones every replica is known to have.
//!
//! No clock is trusted for this. Each tombstone that arrives lowers the table's mark to its own date, however old that
//! is. A repair opens a *claim* when it begins, which later arrivals lower likewise, and raises the mark to it when it
//! has succeeded. So the mark passes a tombstone only by a repair that began after the tombstone was here.
//!
//! The manifest holds the mark and the claims, and replaying the commit log lowers them again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use gyre_model::mutation::Edit;
use gyre_model::record::Record;
use gyre_model::{Mutation, Seconds, TableId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::log::Sequence;
use crate::{Class, Engine, Result};

/// Beyond this, the repair that began first loses its claim.
const MAX_CLAIMS: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepairMarks {
    /// No tombstone dated before this has arrived since the last successful repair began.
    pub repaired_before: Seconds,
    /// The same for each repair under way, by its ticket.
    pub claims: Vec<(u64, Seconds)>,
}

impl Default for RepairMarks {
    fn default() -> Self {
        Self { repaired_before: Seconds::MAX, claims: Vec::new() }
    }
}

pub(crate) struct Repaired {
    /// It changes only while `claims` is locked.
    before: AtomicU32,
    claims: Mutex<Vec<(u64, Seconds)>>,
    next_write: AtomicU64,
}

impl Repaired {
    pub fn new(marks: RepairMarks, flushed: Sequence) -> Arc<Self> {
        Arc::new(Self {
            before: marks.repaired_before.0.into(),
            claims: marks.claims.into(),
            next_write: flushed.0.into(),
        })
    }

    /// Call it before the mutation is visible.
    #[inline]
    pub fn note(&self, sequence: Sequence, mutation: &Mutation) {
        self.next_write.store(sequence.0 + 1, std::sync::atomic::Ordering::Relaxed);
        let date = |edit| match edit {
            Edit::Put { record, .. } => Record::new(record).first_deleted_at(),
            Edit::Erase { deletion, .. } => deletion.deleted_at,
        };
        if let Some(date) = mutation.edits().map(date).min().filter(|&date| date < Seconds::MAX) {
            let mut claims = self.claims.lock();
            claims.iter_mut().for_each(|(_, claim)| *claim = date.min(*claim));
            self.before.fetch_min(date.0, SeqCst);
        }
    }

    #[inline]
    pub fn before(&self) -> Seconds {
        Seconds(self.before.load(SeqCst))
    }

    pub fn marks(&self) -> RepairMarks {
        let claims = self.claims.lock();
        RepairMarks { repaired_before: self.before(), claims: claims.clone() }
    }

    pub fn next_write(&self) -> u64 {
        self.next_write.load(SeqCst)
    }
}

impl Engine {
    /// Opens a claim on all the tombstones that the table has now.
    pub fn begin_repair(&self, table: TableId, ticket: u64) {
        let Some(repaired) = self.stores.load().get(&table).map(|store| store.version.load().repaired.clone()) else {
            return;
        };
        // A write that has been noted is visible by the time this lock is free.
        let _applied = self.applied.lock();
        let mut claims = repaired.claims.lock();
        if claims.len() == MAX_CLAIMS {
            claims.remove(0);
        }
        claims.push((ticket, Seconds::MAX));
    }

    /// Raises the table's mark, on disk, to the claim of a repair that succeeded, but not past `limit`.
    pub async fn end_repair(self: &Arc<Self>, table: TableId, ticket: u64, limit: Seconds) -> Result<()> {
        let Some(store) = self.stores.load().get(&table).cloned() else { return Ok(()) };
        let engine = self.clone();
        let raise = move || {
            let edit = store.edit();
            let repaired = edit.version.repaired.clone();
            let mut claims = repaired.claims.lock();
            let Some(at) = claims.iter().position(|&(open, _)| open == ticket) else { return Ok(()) };
            let mark = claims.remove(at).1.min(limit);
            let has_risen = repaired.before.fetch_max(mark.0, SeqCst) < mark.0;
            drop(claims);
            if has_risen {
                edit.commit()?;
                engine.tend();
            }
            Ok(())
        };
        self.background().run(Class::Flush, raise).await
    }
}
