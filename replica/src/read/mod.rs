//! Local reads.
//!
//! A read is first tried on the task that received it, with only what is in memory and a small allowance of work.
//! If that is not enough, the same code runs again on a background thread, where it stops once its caller is gone.

mod attempt;
mod ranked;
mod reply;
mod usage;
mod versioned;
mod walk;
mod work;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use attempt::{Outcome, attempt};
use gyre_model::TableId;
use gyre_model::versions::ScreenMaker;
use gyre_ring::message::{Batch, Read, ReadPlan, Refusal};
use gyre_storage::{Class, Error, Snapshot};
pub(crate) use usage::Usage;
use work::Work;

use crate::{Replica, Trace, failed};

impl Replica {
    /// Lets reads of versioned tables bring screens. Until this is called, those that do are refused.
    pub fn screen_with(&self, maker: ScreenMaker) {
        self.screen_maker.get_or_init(|| maker);
    }

    /// How many rows of users' tables reads have looked at.
    pub fn rows_examined(&self) -> u64 {
        self.rows_examined.load(Relaxed)
    }

    pub(crate) async fn read(&self, read: Read, trace: &mut Trace) -> Result<Batch, Refusal> {
        let (snapshot, broadcast) = (self.intact_snapshot(read.table, &read.spans)?, read.broadcast);
        let outcome = match attempt(&snapshot, &read, self.screen_maker.get(), Work::inline(broadcast)) {
            Ok(outcome) => outcome,
            Err(error) => {
                if matches!(error, Error::Corrupt { .. }) {
                    self.engine.tend();
                }
                trace.note(|| "Reading on a background thread".into());
                Box::pin(self.read_in_background(snapshot.clone(), read)).await.map_err(failed)?
            }
        };
        let Outcome { batch, tally } = outcome?;
        self.usage.count(&tally, broadcast);
        if snapshot.table().id >= TableId::FIRST_FOR_USERS {
            self.rows_examined.fetch_add(tally.examined, Relaxed);
        }
        self.engine.note_read(snapshot.table().id, tally.sstables);
        trace.note(|| tally.describe_plan(snapshot.table()));
        trace.note(|| tally.describe_work(snapshot.sstables().len()));
        Ok(batch)
    }

    pub(crate) async fn explain(&self, read: Read) -> Result<ReadPlan, Refusal> {
        let snapshot = self.snapshot(read.table)?;
        self.engine.background().run(Class::Read, move || attempt::explain(&snapshot, &read)).await.map_err(failed)?
    }

    /// A damaged index file takes its index out of use until it is rebuilt, so the next attempt does without it.
    async fn read_in_background(&self, snapshot: Snapshot, read: Read) -> Result<Result<Outcome, Refusal>, Error> {
        let class = if read.broadcast { Class::Broadcast } else { Class::Read };
        let waiting = Waiting(Arc::default());
        let (engine, abandoned, maker) = (self.engine.clone(), waiting.0.clone(), self.screen_maker.get().cloned());
        let job = move || {
            let run = || attempt(&snapshot, &read, maker.as_ref(), Work::background(&abandoned));
            for _ in &snapshot.table().indexes {
                match run() {
                    Err(error @ Error::Corrupt { .. }) => tracing::warn!("a read is tried again after damage: {error}"),
                    outcome => return outcome,
                }
                engine.tend();
            }
            run()
        };
        self.engine.background().run(class, job).await
    }
}

/// Raises its flag when the future that holds it is dropped.
struct Waiting(Arc<AtomicBool>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
