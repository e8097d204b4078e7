//! Upkeep: deciding when to flush, compact and build indexes, and waiting for that. The jobs are in [`jobs`].
//!
//! There is no timer and no thread of its own. [`Engine::tend`] starts whatever is due, and is called whenever that may
//! have changed.

mod discard;
mod jobs;
mod salvage;
mod sweep;
pub(crate) mod tally;
mod tiers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use gyre_model::schema::IndexId;
use gyre_model::{TableId, Timestamp};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::folder::FileNumber;
use crate::log::Sequence;
use crate::store::{Store, Version};
use crate::{Class, Engine, Error, Result, SsTable};

/// However large the budget, a memtable is flushed at this size.
const MAX_MEMTABLE_BYTES: usize = 128 << 20;
/// With two, a long compaction does not keep small SSTables from being compacted.
const MAX_COMPACTIONS_PER_TABLE: u32 = 2;
/// When this many times a table's compaction threshold of SSTables are waiting, its flushes, and so its writers, wait
/// for compaction.
const MAX_BACKLOG: usize = 8;
/// Looking into one more SSTable costs a read about as much as rewriting this many rows.
const ROWS_PER_LOOK: u64 = 8;
/// Upkeep has a look each time that reads have lost this much, and disregards the first such step.
const LOST_ROWS_STEP: u64 = 1 << 16;
const FLUSH_RETRY_MICROS: u64 = 1_000_000;
const REWRITE_RETRY_MICROS: u64 = 30_000_000;

#[derive(Default)]
pub(crate) struct Upkeep {
    tally: tally::Tally,
    work: Mutex<BTreeMap<TableId, Work>>,
    closing: AtomicBool,
}

/// What is going on in one table.
#[derive(Default)]
struct Work {
    flush: Jobs,
    compaction: Jobs,
    build: Jobs,
    /// The SSTables that running jobs will replace.
    claimed: BTreeSet<FileNumber>,
    /// Those who wait for a major compaction that has not begun.
    majors: Vec<oneshot::Sender<Result<()>>>,
}

/// A table's jobs of one class.
#[derive(Default)]
struct Jobs {
    running: u32,
    /// Why and when the last one failed, until another begins.
    failure: Option<(Error, Timestamp)>,
}

impl Jobs {
    fn may_start(&self, limit: u32, now: Timestamp, retry_micros: u64) -> bool {
        self.running < limit && self.failure.as_ref().is_none_or(|(_, at)| now.0.abs_diff(at.0) >= retry_micros)
    }

    fn error(&self) -> Option<Error> {
        self.failure.as_ref().map(|(error, _)| error.clone())
    }
}

impl Work {
    fn jobs(&mut self, class: Class) -> &mut Jobs {
        match class {
            Class::Flush => &mut self.flush,
            Class::Build => &mut self.build,
            _ => &mut self.compaction,
        }
    }

    fn running(&self) -> u32 {
        self.flush.running + self.compaction.running + self.build.running
    }

    /// The SSTables that a job may take. A damaged one would fail it.
    fn free(&self, version: &Version) -> Vec<Arc<SsTable>> {
        let is_free = |sstable: &&Arc<SsTable>| !self.claimed.contains(&sstable.number()) && !sstable.file.is_damaged();
        version.sstables.iter().filter(is_free).cloned().collect()
    }
}

impl Engine {
    /// Returns once the table's writes so far are in SSTables.
    pub async fn flush(self: &Arc<Self>, table: TableId) -> Result<()> {
        let Some(store) = self.store(table) else { return Ok(()) };
        let next = self.freeze(&store);
        self.with_work(table, |work| work.flush.failure = None);
        self.until(|| match store.version.load().first_unflushed() {
            Some(first) if first < next && !store.is_dropped() => self.with_work(table, |w| w.flush.error()).map(Err),
            _ => Some(Ok(())),
        })
        .await
    }

    /// Flushes the table, then rewrites all its SSTables as one.
    pub async fn compact(self: &Arc<Self>, table: TableId) -> Result<()> {
        self.flush(table).await?;
        let (sender, receiver) = oneshot::channel();
        self.with_work(table, |work| work.majors.push(sender));
        self.tend();
        // Nobody answers for a table that was dropped.
        receiver.await.unwrap_or(Ok(()))
    }

    /// Starts to build an index again, while the old files serve. The request survives a restart.
    pub async fn rebuild_index(self: &Arc<Self>, table: TableId, index: IndexId) -> Result<()> {
        let Some(store) = self.store(table) else { return Ok(()) };
        let engine = self.clone();
        let begin = move || {
            let mut edit = store.edit();
            edit.version.indexes.iter_mut().filter(|attached| attached.id == index).for_each(|it| it.round += 1);
            edit.commit()?;
            engine.with_work(table, |work| work.build.failure = None);
            engine.tend();
            Ok(())
        };
        self.background().run(Class::Flush, begin).await
    }

    /// Returns once the index is completely built, or is gone.
    pub async fn await_index(self: &Arc<Self>, table: TableId, index: IndexId) -> Result<()> {
        self.with_work(table, |work| work.build.failure = None);
        self.until(|| {
            let snapshot = self.snapshot(table);
            let is_building =
                |snapshot: &crate::Snapshot| snapshot.index_progress(index).is_some_and(|it| !it.complete);
            let Some(snapshot) = snapshot.filter(is_building) else { return Some(Ok(())) };
            if let Some(sstable) = snapshot.sstables().iter().find(|sstable| sstable.file.is_damaged()) {
                return Some(Err(sstable.file.corrupt("it cannot be read, so it cannot be indexed")));
            }
            let closed = self.upkeep.closing.load(Relaxed).then_some(Error::Closed);
            closed.or(self.with_work(table, |work| work.build.error())).map(Err)
        })
        .await
    }

    /// For each table, how many flushes, compactions and index builds are running, or have failed and are due again.
    pub fn pending_tasks(self: &Arc<Self>) -> Vec<(TableId, u32)> {
        let mut work = self.upkeep.work.lock();
        self.tend_all(&mut work);
        let pending = |jobs: &Jobs| jobs.running + u32::from(jobs.failure.is_some());
        let of_table = |work: &Work| pending(&work.flush) + pending(&work.compaction) + pending(&work.build);
        work.iter().map(|(&table, work)| (table, of_table(work))).collect()
    }

    /// Returns once no flush, compaction or index build is running or can start.
    pub async fn settle(self: &Arc<Self>) {
        self.until(|| self.upkeep.work.lock().values().all(|work| work.running() == 0).then_some(())).await
    }

    /// Notes that a read looked into this many of a table's SSTables, where one might have done.
    #[inline]
    pub fn note_read(self: &Arc<Self>, table: TableId, sstables: usize) {
        if sstables > 1
            && let Some(store) = self.stores.load().get(&table)
        {
            let lost = (sstables as u64 - 1) * ROWS_PER_LOOK;
            if store.lost_rows.fetch_add(lost, Relaxed) % LOST_ROWS_STEP + lost >= LOST_ROWS_STEP {
                self.tend();
            }
        }
    }

    /// Starts what is due. Call it after a read has met a damaged file: an SSTable is salvaged, and an index's
    /// file is built again.
    pub fn tend(self: &Arc<Self>) {
        self.tend_all(&mut self.upkeep.work.lock());
    }

    /// Returns once memtables have room, or fails if a flush has just failed to make any.
    pub(crate) async fn await_memory(self: &Arc<Self>) -> Result<()> {
        self.until(|| {
            if self.memory.used_bytes() < self.budgets.memtable_bytes {
                return Some(Ok(()));
            }
            let work = self.upkeep.work.lock();
            let is_flushing = work.values().any(|work| work.flush.running > 0);
            work.values().find_map(|work| work.flush.error()).filter(|_| !is_flushing).map(Err)
        })
        .await
    }

    /// Flushes every table, and returns once no job runs.
    pub(crate) async fn end_upkeep(self: &Arc<Self>) -> Result<()> {
        self.upkeep.closing.store(true, Relaxed);
        let stores = self.stores.load_full();
        stores.values().for_each(|store| _ = self.freeze(store));
        let mut outcome = Ok(());
        for &table in stores.keys() {
            outcome = outcome.and(self.flush(table).await);
        }
        self.settle().await;
        self.memory.changed.notify_waiters();
        outcome
    }

    fn tend_all(self: &Arc<Self>, work: &mut BTreeMap<TableId, Work>) {
        let (stores, now) = (self.stores.load(), self.clock.now());
        work.retain(|table, work| work.running() > 0 || stores.contains_key(table));

        let overdue = Sequence(self.overdue.load(Relaxed));
        let active_bytes = |store: &&Arc<Store>| store.version.load().active().bytes();
        if stores.values().map(|store| active_bytes(&store)).sum::<usize>() >= self.budgets.flush_bytes()
            && let Some(largest) = stores.values().max_by_key(active_bytes)
        {
            self.freeze(largest);
        }
        for store in stores.values() {
            let active = store.version.load().active().clone();
            if active.bytes() >= MAX_MEMTABLE_BYTES || active.first.get().is_some_and(|&first| first < overdue) {
                self.freeze(store);
            }
            self.tend_table(store, work.entry(store.id).or_default(), now);
        }
    }

    fn tend_table(self: &Arc<Self>, store: &Arc<Store>, work: &mut Work, now: Timestamp) {
        let version = store.version.load_full();
        let options = &version.spec.table.options;
        let closing = self.upkeep.closing.load(Relaxed);
        if closing {
            work.majors.drain(..).for_each(|waiter| _ = waiter.send(Err(Error::Closed)));
        } else if !work.majors.is_empty() {
            if work.claimed.is_empty() {
                let (inputs, waiters) = (tiers::all(&version.sstables), std::mem::take(&mut work.majors));
                self.start(store, work, Class::Compaction, inputs, waiters);
            }
        } else {
            let is_damaged = |it: &&Arc<SsTable>| it.file.is_damaged() && !work.claimed.contains(&it.number());
            if work.compaction.may_start(u32::MAX, now, REWRITE_RETRY_MICROS)
                && let Some(sstable) = version.sstables.iter().find(is_damaged)
            {
                self.start(store, work, Class::Compaction, vec![sstable.clone()], Vec::new());
            }
            let lacks_index = |sstable: &Arc<SsTable>| !version.lacking(sstable).is_empty();
            if work.build.may_start(1, now, REWRITE_RETRY_MICROS)
                && let Some(sstable) = work.free(&version).into_iter().find(lacks_index)
            {
                self.start(store, work, Class::Build, vec![sstable], Vec::new());
            }
            if options.auto_compaction
                && work.compaction.may_start(MAX_COMPACTIONS_PER_TABLE, now, REWRITE_RETRY_MICROS)
                && let Some(inputs) =
                    tiers::choose(&work.free(&version), &version.repaired_spec(), self.budgets, now.seconds()).or_else(
                        || {
                            tiers::affordable(
                                &work.free(&version),
                                store.lost_rows.load(Relaxed).saturating_sub(LOST_ROWS_STEP),
                            )
                        },
                    )
            {
                let rows = inputs.iter().map(|sstable| u64::from(sstable.rows())).sum();
                store.lost_rows.update(Relaxed, Relaxed, |lost| lost.saturating_sub(rows));
                self.start(store, work, Class::Compaction, inputs, Vec::new());
            }
        }

        let waiting = version.sstables.len().saturating_sub(work.claimed.len());
        let lags = options.auto_compaction
            && work.compaction.running > 0
            && waiting >= MAX_BACKLOG * tiers::threshold(options);
        // Once closed, only an explicit flush, which forgets the failure, may touch the folder again.
        let retry_micros = if closing { u64::MAX } else { FLUSH_RETRY_MICROS };
        if !version.frozen().is_empty() && !lags && work.flush.may_start(1, now, retry_micros) {
            self.start(store, work, Class::Flush, Vec::new(), Vec::new());
        }
    }

    fn start(
        self: &Arc<Self>,
        store: &Arc<Store>,
        work: &mut Work,
        class: Class,
        inputs: Vec<Arc<SsTable>>,
        waiters: Vec<oneshot::Sender<Result<()>>>,
    ) {
        let claimed: Vec<_> = inputs.iter().map(|sstable| sstable.number()).collect();
        work.claimed.extend(&claimed);
        work.jobs(class).running += 1;
        work.jobs(class).failure = None;
        let (engine, store) = (self.clone(), store.clone());
        let job = move || {
            let damaged = || inputs.iter().filter(|sstable| sstable.file.is_damaged()).count();
            let known = damaged();
            let outcome = jobs::run(&engine, &store, class, &inputs);
            // A job that has found damage need not wait to be tried again: the file is salvaged first.
            let error = outcome.clone().err().filter(|error| !matches!(error, Error::Closed) && damaged() == known);
            drop(inputs);
            if let (Ok(()), Some(watcher)) = (&outcome, engine.watcher.get()) {
                watcher(class, &crate::Snapshot::new(store.version.load_full()));
            }
            if let Some(error) = &error {
                tracing::error!("{class:?} of {} failed: {error}", store.version.load().spec.table);
            }
            let mut all = engine.upkeep.work.lock();
            let work = all.entry(store.id).or_default();
            work.claimed.retain(|number| !claimed.contains(number));
            work.jobs(class).running -= 1;
            work.jobs(class).failure = error.map(|error| (error, engine.clock.now()));
            engine.tend_all(&mut all);
            drop(all);
            let outcome = if store.is_dropped() { Ok(()) } else { outcome };
            waiters.into_iter().for_each(|waiter| _ = waiter.send(outcome.clone()));
            engine.memory.changed.notify_waiters();
        };
        self.background().spawn(class, Box::new(job));
    }

    /// Returns the first write that is not in a frozen memtable.
    fn freeze(&self, store: &Store) -> Sequence {
        let applied = self.applied.lock();
        store.freeze(applied.next, &self.memory);
        applied.next
    }

    /// Starts what is due and asks `outcome`, again after each change, until that has an answer.
    async fn until<T>(self: &Arc<Self>, outcome: impl Fn() -> Option<T>) -> T {
        loop {
            let changed = self.memory.changed.notified();
            self.tend();
            if let Some(outcome) = outcome() {
                return outcome;
            }
            changed.await;
        }
    }

    fn store(&self, table: TableId) -> Option<Arc<Store>> {
        self.stores.load().get(&table).cloned()
    }

    fn with_work<T>(&self, table: TableId, f: impl FnOnce(&mut Work) -> T) -> T {
        f(self.upkeep.work.lock().entry(table).or_default())
    }
}
