//! A table at one instant: its schema, memtables, SSTables and their indexes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gyre_model::schema::IndexId;
use gyre_model::{Seconds, Span, Table};
use smallvec::SmallVec;

use crate::memtable::Moment;
use crate::store::Version;
use crate::{Access, Cursor, Direction, Error, Loss, MemtableView, Progress, RepairMarks, Result, SsTable};

/// It has every write that was acknowledged before it was taken, and none that is not on disk. It keeps its memtables
/// and files from being freed, so hold it for one reply and no longer.
#[derive(Clone)]
pub struct Snapshot {
    version: Arc<Version>,
    /// One for each memtable.
    moments: SmallVec<[Moment; 2]>,
}

impl Snapshot {
    #[inline]
    pub(crate) fn new(version: Arc<Version>) -> Self {
        // Newest first: once that has a write, the older ones are frozen, so no write is seen without those before it.
        let mut moments: SmallVec<_> = version.memtables.iter().rev().map(|memtable| memtable.moment()).collect();
        moments.reverse();
        Self { version, moments }
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.version.spec.table
    }

    /// All replicas have had those of its tombstones that are dated before this.
    #[inline]
    pub fn repaired_before(&self) -> Seconds {
        self.version.repaired.before()
    }

    pub fn repair_marks(&self) -> RepairMarks {
        self.version.repaired.marks()
    }

    /// A number that changes with every write to the table, also after this snapshot.
    pub fn edition(&self) -> u64 {
        self.version.repaired.next_write()
    }

    /// Fails if records may be missing in `spans`, which are normalized. Cursors do not check that, so whoever answers
    /// for the table does so first.
    #[inline]
    pub fn check_intact(&self, spans: &[Span]) -> Result<()> {
        match self.losses().iter().find(|loss| !Span::intersect_all(&loss.spans, spans).is_empty()) {
            None => Ok(()),
            Some(loss) => Err(Error::Lost { table: self.table().to_string(), cause: loss.cause.clone() }),
        }
    }

    #[inline]
    pub fn losses(&self) -> &[Loss] {
        &self.version.losses
    }

    /// A sentence for each SSTable that is known to be damaged, whether or not it has been salvaged.
    pub fn damage(&self) -> Vec<String> {
        let found = self.sstables().iter().filter(|sstable| sstable.file.is_damaged());
        let found = found.map(|sstable| sstable.file.corrupt("it has yet to be salvaged").to_string());
        self.losses().iter().map(|loss| loss.cause.clone()).chain(found).collect()
    }

    /// Merges all memtables and SSTables.
    pub fn cursor(&self, direction: Direction, access: Access) -> Cursor<'_> {
        Cursor::new(self.memtables(), self.sstables(), direction, access)
    }

    pub fn memtables(&self) -> impl Iterator<Item = MemtableView<'_>> {
        self.version.memtables.iter().zip(&self.moments).map(|(memtable, moment)| MemtableView { memtable, moment })
    }

    pub fn memtable_bytes(&self) -> usize {
        self.version.memtables.iter().map(|memtable| memtable.bytes()).sum()
    }

    pub fn sstables(&self) -> &[Arc<SsTable>] {
        &self.version.sstables
    }

    /// What [`crate::AttachedIndex::open`] made for the SSTable at `position`, if that has been indexed.
    pub fn attached<T: 'static>(&self, position: usize, index: IndexId) -> Option<&T> {
        self.sstables()[position].index(index)?.opened.downcast_ref()
    }

    /// `None` if the table has no such index.
    pub fn index_progress(&self, index: IndexId) -> Option<Progress> {
        let attached = self.version.indexes.iter().find(|attached| attached.id == index)?;
        let mut progress = Progress { usable: true, complete: true, percent: 100 };
        let (mut rows, mut rows_left) = (0, 0);
        for sstable in self.sstables() {
            rows += u64::from(sstable.rows());
            if !sstable.is_indexed_by(attached) {
                progress.complete = false;
                progress.usable &= sstable.index(index).is_some_and(|files| files.is_sound());
                rows_left += u64::from(sstable.rows() - sstable.rows_indexed.load(Relaxed));
            }
        }
        if !progress.complete {
            progress.percent = ((rows - rows_left) * 100 / rows).min(99) as u8;
        }
        Some(progress)
    }
}
