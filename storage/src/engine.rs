//! The engine: all of a node's tables, from start-up through writes to shutdown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use gyre_model::{Clock, Mutation, Seconds, Table, TableId};
use parking_lot::Mutex;

use crate::folder::{Folder, Name};
use crate::log::{Group, Guard, Joined, Queue, Segments, Sequence, Writes};
use crate::manifest::Manifest;
use crate::memtable::Memory;
use crate::store::Store;
use crate::upkeep::Upkeep;
use crate::{Background, Budgets, Class, Environment, Error, Indexer, Loss, Result, Snapshot};

/// The most that one write may take in memtables.
const MAX_WRITE_BYTES: usize = 256 << 20;

/// The tables that a node stores.
#[derive(Clone, Debug)]
pub struct Catalog {
    pub tables: Vec<TableSpec>,
    /// A table with a lower id that is not listed was dropped. One with this id or a higher one never existed.
    pub first_unused_id: TableId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableSpec {
    pub table: Arc<Table>,
    /// Tombstones that were written before this need no repair to be forgotten, as when there is no other replica.
    pub repaired_before: Seconds,
}

impl TableSpec {
    /// Tombstones dated before this are repaired and past their grace period.
    pub(crate) fn forgets_before(&self, now: Seconds) -> Seconds {
        self.repaired_before.min(Seconds(now.0.saturating_sub(self.table.options.gc_grace_seconds)))
    }
}

/// Is shown a table after each job of upkeep on it, on that job's thread.
pub type Watcher = Box<dyn Fn(Class, &Snapshot) + Send + Sync>;

type Stores = BTreeMap<TableId, Arc<Store>>;

pub struct Engine {
    pub(crate) folder: Arc<Folder>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) budgets: Budgets,
    pub(crate) memory: Arc<Memory>,
    pub(crate) stores: ArcSwap<Stores>,
    pub(crate) upkeep: Upkeep,
    pub(crate) watcher: OnceLock<Watcher>,
    /// Locked while writes are applied, and while a memtable is frozen.
    pub(crate) applied: Mutex<Applied>,
    /// The [`Sequence`] before which writes should be flushed, to keep the log short.
    pub(crate) overdue: AtomicU64,
    /// Whether the last group could not be logged.
    is_log_failing: AtomicBool,
    indexer: Indexer,
    queue: Queue,
    segments: Mutex<Segments>,
}

#[derive(Default)]
pub(crate) struct Applied {
    pub next: Sequence,
    /// By how much the log or the memtables have grown since upkeep last had a look.
    unattended_bytes: usize,
}

impl Engine {
    /// Opens the tables, removes the files that none of them needs, and replays the commit log. It blocks.
    pub fn open(environment: Environment, indexer: Indexer, catalog: Catalog) -> Result<Arc<Self>> {
        let Environment { clock, budgets, .. } = environment.clone();
        let (folder, names) = Folder::open(&environment)?;
        let check_known = |table: TableId, name| match table < catalog.first_unused_id {
            true => Ok(()),
            false => Err(Error::UnknownTable { file: folder.path(name), table: table.0 }),
        };
        names.iter().try_for_each(|&name| name.table().map_or(Ok(()), |table| check_known(table, name)))?;

        let (memory, mut stores, mut live) = (Memory::new(budgets.flush_bytes()), Stores::new(), BTreeSet::new());
        for spec in catalog.tables {
            let id = spec.table.id;
            let store = Store::open(&folder, &memory, indexer, spec, Manifest::read(&folder, id, &names)?)?;
            let version = store.version.load_full();
            live.extend(version.files().map(|file| file.name()).chain([Name::Manifest(id)]));
            live.extend(version.losses.iter().filter_map(Loss::name));
            stores.insert(id, store);
        }

        let segments = Segments::new(&folder, budgets.segment_bytes(), &names);
        let flushed = stores.values().map(|store| store.version.load().flushed).max().unwrap_or_default();
        let next = segments.replay(flushed, |name, writes, next| check_known(apply(&stores, writes, next).1, name))?;
        names
            .iter()
            .filter(|name| name.table().is_some() && !live.contains(name))
            .for_each(|&name| folder.discard(name));

        let engine = Arc::new(Self {
            folder,
            clock,
            budgets,
            memory,
            stores: ArcSwap::from_pointee(stores),
            upkeep: Upkeep::default(),
            watcher: OnceLock::new(),
            applied: Mutex::new(Applied { next, unattended_bytes: 0 }),
            overdue: AtomicU64::new(segments.overdue().0),
            is_log_failing: AtomicBool::new(false),
            indexer,
            queue: Queue::new(budgets.group_bytes()),
            segments: Mutex::new(segments),
        });
        engine.tend();
        Ok(engine)
    }

    /// Creates, alters and drops tables to match `tables`. It blocks, and calls must not overlap.
    pub fn set_tables(self: &Arc<Self>, tables: Vec<TableSpec>) {
        let (old, mut stores) = (self.stores.load_full(), Stores::new());
        for spec in tables {
            let store = match old.get(&spec.table.id) {
                Some(store) => {
                    if store.version.load().spec != spec {
                        store.alter(spec, self.indexer);
                    }
                    store.clone()
                }
                None => Store::open(&self.folder, &self.memory, self.indexer, spec, None).expect("it has no files"),
            };
            stores.insert(store.id, store);
        }
        let stores = Arc::new(stores);
        self.stores.store(stores.clone());
        old.values().filter(|store| !stores.contains_key(&store.id)).for_each(|store| store.destroy());
        self.tend();
    }

    /// `None` if there is no such table.
    #[inline]
    pub fn snapshot(&self, table: TableId) -> Option<Snapshot> {
        Some(Snapshot::new(self.stores.load().get(&table)?.version.load_full()))
    }

    pub fn watch(&self, watcher: Watcher) {
        self.watcher.get_or_init(|| watcher);
    }

    pub fn tables(&self) -> Vec<TableId> {
        self.stores.load().keys().copied().collect()
    }

    #[inline]
    pub fn has_table(&self, table: TableId) -> bool {
        self.stores.load().contains_key(&table)
    }

    pub fn now(&self) -> Seconds {
        self.clock.now().seconds()
    }

    pub fn background(&self) -> &Arc<dyn Background> {
        &self.folder.background
    }

    /// Applies all of `mutations` or none, and returns once they are on disk and visible. It waits while memtables
    /// are full. After an error, or if the future is dropped, they may or may not take effect.
    pub async fn write(self: &Arc<Self>, mutations: &[Mutation]) -> Result<()> {
        self.write_holding(mutations, None).await
    }

    /// Like [`Self::write`], but keeps `guard` until the write is visible or has failed, even if the future is dropped.
    pub async fn write_holding(self: &Arc<Self>, mutations: &[Mutation], mut guard: Option<Guard>) -> Result<()> {
        let bytes = mutations.iter().map(memtable_bytes).sum();
        if bytes > MAX_WRITE_BYTES {
            return Err(Error::TooLarge { bytes, limit: MAX_WRITE_BYTES });
        }
        loop {
            if self.memory.used_bytes() >= self.budgets.memtable_bytes {
                Box::pin(self.await_memory()).await?;
            }
            let (receipt, joined) = match self.queue.join(mutations, bytes, &mut guard)? {
                Joined::Full(receipt) => (receipt, false),
                Joined::Waiting { receipt, must_sync } => {
                    if must_sync {
                        let engine = self.clone();
                        self.background().spawn(Class::Log, Box::new(move || engine.sync_log()));
                    }
                    (receipt, true)
                }
            };
            receipt.wait().await?;
            if joined {
                return Ok(());
            }
        }
    }

    /// If writes have been failing, it tries an empty one. That leaves no doubt about its effect, as a real one would.
    pub async fn check_writable(self: &Arc<Self>) -> Result<()> {
        let is_in_doubt = self.is_log_failing.load(Relaxed) || self.memory.used_bytes() >= self.budgets.memtable_bytes;
        if is_in_doubt { self.write(&[]).await } else { Ok(()) }
    }

    /// Refuses writes from now on, gives up compactions and index builds, and flushes everything, so that the next
    /// start has nothing to replay. Even after an error, no acknowledged write is lost.
    pub async fn close(self: &Arc<Self>) -> Result<()> {
        if let Some(last) = self.queue.close() {
            // Its writers hear of a failure; it does not keep us from flushing.
            _ = last.wait().await;
        }
        let flushed = self.end_upkeep().await;
        let engine = self.clone();
        let finish = move || {
            let cleared = flushed.and_then(|()| engine.segments.lock().clear());
            let disk = &engine.folder.disk;
            cleared.and(disk.release().map_err(|cause| Error::io(disk.path(""), cause)))
        };
        self.background().run(Class::Log, finish).await
    }

    /// The job that commits group after group, until none is waiting.
    fn sync_log(self: &Arc<Self>) {
        let mut spare = Default::default();
        while let Some(Group { frame, guards, receipt, .. }) = self.queue.take(spare) {
            let mut segments = self.segments.lock();
            let (first, writers) = (self.applied.lock().next, frame.writes());
            let logged = segments.append(frame, first, || self.first_unflushed().unwrap_or(first));
            // On a full disk, the room that flushing frees in the log may be all there is.
            let is_full = matches!(logged, Err(Error::DiskFull { .. }));
            self.overdue.store(if is_full { first } else { segments.overdue() }.0, Relaxed);
            self.is_log_failing.store(logged.is_err(), Relaxed);
            drop(segments);

            let needs_upkeep = logged.as_ref().is_ok_and(|writes| self.apply(writes));
            let outcome;
            (spare, outcome) = match logged {
                Ok(writes) => (writes.recycle(), Ok(())),
                Err(error) => (Default::default(), Err(error)),
            };
            let wake = move || {
                drop(guards);
                receipt.deliver(outcome);
            };
            self.background().spawn(Class::Wake, Box::new(wake));
            if needs_upkeep {
                self.tend();
            }
            if self.background().runs_beside_tasks() {
                self.queue.gather(writers);
            }
        }
    }

    /// Returns whether upkeep should have a look.
    fn apply(&self, writes: &Writes) -> bool {
        let mut applied = self.applied.lock();
        applied.unattended_bytes += apply(&self.stores.load(), writes, &mut applied.next).0.max(writes.disk_bytes());
        let is_due = applied.unattended_bytes >= (self.budgets.memtable_bytes / 64).min(1 << 20);
        if is_due {
            applied.unattended_bytes = 0;
        }
        is_due
    }

    fn first_unflushed(&self) -> Option<Sequence> {
        self.stores.load().values().filter_map(|store| store.version.load().first_unflushed()).min()
    }
}

/// Adds to the memtables the mutations that are not flushed and whose tables exist. Returns by how many bytes they
/// grew, and the highest table id among the mutations.
fn apply(stores: &Stores, writes: &Writes, next: &mut Sequence) -> (usize, TableId) {
    let (mut grown, mut highest, mut target) = (0, TableId(0), None);
    writes.for_each(next, |sequence, mutation| {
        let table = mutation.table();
        highest = highest.max(table);
        if target.as_ref().is_none_or(|(id, _)| *id != table) {
            target = stores.get(&table).map(|store| (table, store.version.load()));
        }
        if let Some((_, version)) = target.as_ref().filter(|(_, version)| sequence >= version.flushed) {
            version.repaired.note(sequence, mutation);
            grown += version.active().apply(sequence, mutation);
        }
    });
    (grown, highest)
}

/// A memtable repeats the partition for each row.
#[inline]
fn memtable_bytes(mutation: &Mutation) -> usize {
    mutation.as_bytes().len() + mutation.edits().count() * mutation.partition().len()
}
