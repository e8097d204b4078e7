//! How an index attaches to a table.
//!
//! For each SSTable an index has files of its own, which are written with it or later, and go when it goes. For a
//! memtable it keeps what it likes in [`crate::MemtableView::part`] and catches up when it is searched, so a write
//! never calls an index.

use std::any::Any;
use std::sync::Arc;

use gyre_model::schema::{Index, IndexId};
use gyre_model::{Table, TableId};

use crate::folder::{Folder, Name};
use crate::sorted::Loan;
use crate::{Layout, Result, SortedFile, SortedWriter};

/// Called for each index of a table, whenever the table changes.
pub type Indexer = fn(&Arc<Table>, &Index) -> Arc<dyn AttachedIndex>;

pub trait AttachedIndex: Send + Sync {
    /// Starts on the files for one SSTable.
    fn builder(&self, workspace: Workspace) -> Box<dyn IndexBuilder>;

    /// Makes what [`crate::Snapshot::attached`] returns, from the files that a builder finished with.
    fn open(&self, files: &[Arc<SortedFile>]) -> Result<Arc<dyn Any + Send + Sync>>;
}

pub trait IndexBuilder {
    /// Given every record of the SSTable, in order.
    fn add(&mut self, row: u32, key: &[u8], record: &[u8]) -> Result<()>;

    /// Returns the files to keep. Any other is removed when it is dropped.
    fn finish(self: Box<Self>) -> Result<Vec<Arc<SortedFile>>>;
}

/// The disk and memory that a builder may use.
#[derive(Clone)]
pub struct Workspace {
    pub(crate) folder: Arc<Folder>,
    pub(crate) table: TableId,
    pub(crate) memory_bytes: usize,
}

impl Workspace {
    pub fn create(&self, layout: Layout) -> Result<SortedWriter> {
        SortedWriter::create(&self.folder, Name::Index(self.table, self.folder.unused_number()), layout, 1.0)
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }
}

/// How far an index is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Every SSTable has sound files for it.
    pub usable: bool,
    /// None of them is waiting for a rebuild.
    pub complete: bool,
    pub percent: u8,
}

/// An index of a table, as the schema has it now.
#[derive(Clone)]
pub(crate) struct Attachment {
    pub id: IndexId,
    pub index: Arc<dyn AttachedIndex>,
    /// How many rebuilds have been asked for.
    pub round: u32,
}

/// What one index holds for one SSTable.
#[derive(Clone)]
pub(crate) struct IndexFiles {
    pub id: IndexId,
    /// The index's round when they were begun.
    pub round: u32,
    pub files: Vec<Arc<SortedFile>>,
    pub opened: Arc<dyn Any + Send + Sync>,
}

impl Attachment {
    pub fn open(&self, round: u32, files: Vec<Arc<SortedFile>>) -> Result<IndexFiles> {
        Ok(IndexFiles { id: self.id, round, opened: self.index.open(&files)?, files })
    }
}

impl IndexFiles {
    pub fn is_sound(&self) -> bool {
        !self.files.iter().any(|file| file.is_damaged())
    }
}

/// The builders of several indexes for one SSTable.
pub(crate) struct Builders {
    builders: Vec<(Attachment, Box<dyn IndexBuilder>)>,
    _memory: Option<Loan>,
}

impl Builders {
    /// They share the workspace's memory. The block cache gives up as much as they may need for this many `bytes` of rows.
    pub fn new(indexes: &[Attachment], mut workspace: Workspace, bytes: u64) -> Self {
        let needed = bytes.min(workspace.memory_bytes as u64) as usize;
        let _memory = (!indexes.is_empty()).then(|| workspace.folder.cache.lend(needed));
        workspace.memory_bytes /= indexes.len().max(1);
        let builder = |attached: &Attachment| (attached.clone(), attached.index.builder(workspace.clone()));
        Self { builders: indexes.iter().map(builder).collect(), _memory }
    }

    #[inline]
    pub fn add(&mut self, row: u32, key: &[u8], record: &[u8]) -> Result<()> {
        self.builders.iter_mut().try_for_each(|(_, builder)| builder.add(row, key, record))
    }

    /// Also syncs the files.
    pub fn finish(self) -> Result<Vec<IndexFiles>> {
        let finish = |(attached, builder): (Attachment, Box<dyn IndexBuilder>)| {
            let files = builder.finish()?;
            files.iter().try_for_each(|file| file.sync())?;
            attached.open(attached.round, files)
        };
        self.builders.into_iter().map(finish).collect()
    }
}
