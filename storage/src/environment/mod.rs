//! All that storage needs from the outside world. Production and tests each supply their own.

mod background;
mod local_disk;
mod memory_disk;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use background::{Background, Class, Job, Tasks, Threads};
use gyre_model::Clock;
pub use local_disk::LocalDisk;
pub use memory_disk::MemoryDisk;

pub(crate) const PAGE_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Environment {
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    pub background: Arc<dyn Background>,
    pub budgets: Budgets,
}

/// How much memory a node's storage may use. The other bounds follow from these two.
#[derive(Clone, Copy, Debug)]
pub struct Budgets {
    pub(crate) memtable_bytes: usize,
    pub(crate) cache_bytes: usize,
}

impl Budgets {
    /// `memtable_bytes` is for the memtables of all tables together, with their indexes.
    pub fn new(memtable_bytes: usize, cache_bytes: usize) -> Self {
        Self { memtable_bytes, cache_bytes }
    }

    /// Where flushing begins. The rest is for the writes that come meanwhile.
    pub(crate) fn flush_bytes(self) -> usize {
        self.memtable_bytes / 3 * 2
    }

    /// For the index builders of one flush, compaction or build together.
    pub(crate) fn builder_bytes(self) -> usize {
        self.memtable_bytes / 4
    }

    /// For writes that wait for the next sync.
    pub(crate) fn group_bytes(self) -> usize {
        (self.memtable_bytes / 16).min(8 << 20)
    }

    pub(crate) fn segment_bytes(self) -> u64 {
        (self.memtable_bytes as u64 / 8).clamp(64 << 10, 64 << 20)
    }
}

/// One folder of files. A power cut may undo any change to the folder since [`Self::sync_folder`], and any part of
/// a write since [`DiskFile::sync`].
pub trait Disk: Send + Sync {
    /// Makes an empty file, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;

    /// Opens a file that will only be written, in whole pages of [`PAGE_BYTES`], and so needs no cache.
    fn open_uncached(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.open(name)
    }

    /// Replaces `to` atomically.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    fn remove(&self, name: &str) -> io::Result<()>;

    /// Gives a file a second name, in a folder within this one.
    fn link(&self, name: &str, path: &str) -> io::Result<()>;

    /// A folder that is within this one. The parts of a path have `/` between them.
    fn within(&self, path: &str) -> io::Result<Arc<dyn Disk>>;

    /// Durably, with the folders above it.
    fn create_folder(&self, path: &str) -> io::Result<()>;

    /// With all that is in it.
    fn remove_folder(&self, path: &str) -> io::Result<()>;

    /// Files and folders, in any order.
    fn list(&self) -> io::Result<Vec<String>>;

    fn sync_folder(&self) -> io::Result<()>;

    /// Lets another process use the folder.
    fn release(&self) -> io::Result<()>;

    /// How messages name a file.
    fn path(&self, name: &str) -> PathBuf;
}

pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;

    /// Fills `buffer`.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Fills `buffer` from memory, or fails with [`io::ErrorKind::WouldBlock`].
    fn read_cached(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    fn sync(&self) -> io::Result<()>;
}
