//! One node's tables on disk: commit log, memtables, SSTables, compaction and the block cache.
//!
//! A table is an ordered map from key bytes to record bytes. The [`Engine`] syncs each write to the commit log, then
//! adds it to a memtable; memtables are flushed to [`SsTable`]s, and those are compacted. A read takes a [`Snapshot`]
//! and merges its sources with a [`Cursor`]. An index attaches through [`AttachedIndex`].
//!
//! This crate knows nothing of CQL, of other nodes, or of what an index holds. The disk, the clock and the threads
//! come from its [`Environment`]. No job waits for another, so all of them can run on one thread.

mod archive;
mod attach;
mod cursor;
mod engine;
mod environment;
mod error;
mod folder;
mod log;
mod loss;
mod manifest;
mod memtable;
mod prefetch;
mod repaired;
mod sealed;
mod sieve;
mod snapshot;
mod sorted;
mod sstable;
mod store;
mod upkeep;

pub use archive::{Archive, Label, SNAPSHOTS_FOLDER};
pub use attach::{AttachedIndex, IndexBuilder, Indexer, Progress, Workspace};
pub use cursor::{Cursor, Direction};
pub use engine::{Catalog, Engine, TableSpec};
pub use environment::{
    Background, Budgets, Class, Disk, DiskFile, Environment, Job, LocalDisk, MemoryDisk, Tasks, Threads,
};
pub use error::{Error, Result};
pub use loss::Loss;
pub use memtable::{Mark, MemtableView};
pub use repaired::RepairMarks;
pub use sieve::Sieve;
pub use snapshot::Snapshot;
pub use sorted::{Access, FileCursor, Layout, RowPlace, SortedFile, SortedWriter};
pub use sstable::SsTable;
pub use upkeep::tally::{Jobs, Totals};
