//! SSTables: a sorted file of a table's records, with a Bloom filter on partitions, and the files of its indexes.
//!
//! ```text
//! footer = version (1) | the summary, by `codec`
//! ```
//!
//! The version covers the formats of keys and records.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use gyre_model::record::{CellKind, Header, Record, touches_range};
use gyre_model::schema::IndexId;
use gyre_model::{Seconds, Table, Timestamp, codec, key};
use serde::{Deserialize, Serialize};

use crate::attach::{Attachment, IndexFiles};
use crate::folder::{FileNumber, Folder, Name};
use crate::sorted::FilterHash;
use crate::{Access, FileCursor, Layout, Result, SortedFile, SortedWriter, TableSpec};

const VERSION: u8 = 1;
const NEVER: Seconds = Seconds(u32::MAX);

#[derive(Clone)]
pub struct SsTable {
    pub(crate) file: Arc<SortedFile>,
    pub(crate) indexes: Vec<IndexFiles>,
    /// How far the running index build, if any, has read.
    pub(crate) rows_indexed: Arc<AtomicU32>,
    summary: Summary,
}

#[derive(Clone, Serialize, Deserialize)]
struct Summary {
    partitions: u64,
    oldest: Timestamp,
    written_at: Seconds,
    /// Tombstones from this date on could not be forgotten when it was written.
    swept_before: Seconds,
    /// If most records expire or are deletions, the mean of the times at which they end. Otherwise [`NEVER`].
    typical_end: Seconds,
    /// When the oldest tombstone or expiring value was written, or [`NEVER`].
    first_deletion: Seconds,
    first_key: Vec<u8>,
    last_key: Vec<u8>,
}

impl SsTable {
    /// It has no indexes yet.
    pub(crate) fn open(folder: &Arc<Folder>, name: Name) -> Result<Self> {
        let file = SortedFile::open(folder, name)?;
        let (&version, summary) = file.footer().split_first().unwrap_or((&0, &[]));
        folder.check_version(name, version.into(), VERSION.into())?;
        let summary = folder.decode(name, summary)?;
        Ok(Self::new(file, summary))
    }

    fn new(file: Arc<SortedFile>, summary: Summary) -> Self {
        Self { file, indexes: Vec::new(), rows_indexed: Arc::default(), summary }
    }

    /// Its values are records, and its numbers are row numbers.
    pub fn cursor(&self, access: Access) -> FileCursor<'_> {
        self.file.cursor(access)
    }

    /// Counts every record, also those that only bound a deleted range.
    pub fn rows(&self) -> u32 {
        self.file.len()
    }

    pub fn partitions(&self) -> u64 {
        self.summary.partitions
    }

    /// Without its indexes.
    pub fn disk_bytes(&self) -> u64 {
        self.file.disk_bytes()
    }

    pub fn index_bytes(&self, index: IndexId) -> u64 {
        self.index(index).map_or(0, |index| index.files.iter().map(|file| file.disk_bytes()).sum())
    }

    pub fn first_key(&self) -> &[u8] {
        &self.summary.first_key
    }

    pub fn last_key(&self) -> &[u8] {
        &self.summary.last_key
    }

    /// False only if it has no record in the partition.
    pub fn may_hold(&self, partition: &[u8], access: Access) -> Result<bool> {
        self.cursor(access).may_hold(partition, FilterHash::of(partition), partition)
    }

    pub(crate) fn number(&self) -> FileNumber {
        self.file.number()
    }

    /// No tombstone older than this hides anything here.
    pub(crate) fn oldest(&self) -> Timestamp {
        self.summary.oldest
    }

    pub(crate) fn first_deletion(&self) -> Seconds {
        self.summary.first_deletion
    }

    /// Whether a rewrite would now leave out much that it could not when the SSTable was written: values that have
    /// expired, or tombstones that may now be forgotten.
    pub(crate) fn has_decayed(&self, spec: &TableSpec, now: Seconds) -> bool {
        let Summary { written_at, swept_before, typical_end, .. } = self.summary;
        (written_at < typical_end && typical_end < now)
            || (swept_before..spec.forgets_before(now)).contains(&typical_end)
    }

    pub(crate) fn index(&self, id: IndexId) -> Option<&IndexFiles> {
        self.indexes.iter().find(|index| index.id == id)
    }

    /// Whether its files for this index need no building.
    pub(crate) fn is_indexed_by(&self, attached: &Attachment) -> bool {
        self.index(attached.id).is_some_and(|index| index.round == attached.round && index.is_sound())
    }

    pub(crate) fn attach(&mut self, built: Vec<IndexFiles>) {
        self.indexes.retain(|old| built.iter().all(|new| new.id != old.id));
        self.indexes.extend(built);
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Arc<SortedFile>> {
        self.indexes.iter().flat_map(|index| &index.files).chain([&self.file])
    }
}

/// The timestamp of the oldest thing in a record that a tombstone could hide.
#[inline]
pub(crate) fn oldest_in(record: &Record<'_>) -> Timestamp {
    let mut oldest = Timestamp::MAX;
    record.visit_stamps(|kind, stamp| {
        if kind != CellKind::Tombstone {
            oldest = oldest.min(stamp.timestamp);
        }
    });
    oldest
}

/// When the last thing in a record was deleted or will expire.
#[inline]
fn end_of(record: &Record<'_>) -> Seconds {
    let Header { before, cover, deletion, .. } = record.header;
    let mut latest = before.deleted_at.max(cover.deleted_at).max(deletion.deleted_at);
    record.visit_stamps(|kind, stamp| {
        if kind != CellKind::Spelling {
            latest = latest.max(stamp.ends_at.unwrap_or(NEVER));
        }
    });
    latest
}

pub(crate) struct SsTableWriter {
    writer: SortedWriter,
    summary: Summary,
    /// Of the partition that `last_key` is in.
    partition_len: usize,
    hash: FilterHash,
    /// How many records end, and the sum of their ends.
    ending: (u64, u64),
}

impl SsTableWriter {
    pub fn create(folder: &Arc<Folder>, table: &Table, now: Seconds, swept_before: Seconds) -> Result<Self> {
        let options = &table.options;
        let layout = Layout { block_bytes: options.block_bytes as usize, compressed: options.compressed };
        let name = Name::Rows(table.id, folder.unused_number());
        Ok(Self {
            writer: SortedWriter::create(folder, name, layout, options.bloom_filter_fp_chance)?,
            summary: Summary {
                partitions: 0,
                oldest: Timestamp::MAX,
                written_at: now,
                swept_before,
                typical_end: NEVER,
                first_deletion: NEVER,
                first_key: Vec::new(),
                last_key: Vec::new(),
            },
            partition_len: 0,
            hash: FilterHash::of(&[]),
            ending: (0, 0),
        })
    }

    #[inline]
    pub fn add(&mut self, key: &[u8], record: &[u8]) -> Result<()> {
        let summary = &mut self.summary;
        if summary.partitions == 0 {
            summary.first_key = key.to_vec();
        }
        if summary.partitions == 0 || !key.starts_with(&summary.last_key[..self.partition_len]) {
            let partition = key::split(key).0;
            (self.partition_len, self.hash) = (partition.len(), FilterHash::of(partition));
            summary.partitions += 1;
        }
        key.clone_into(&mut summary.last_key);
        let decoded = Record::new(record);
        summary.oldest = summary.oldest.min(oldest_in(&decoded));
        summary.first_deletion = summary.first_deletion.min(decoded.first_deleted_at());
        let end = end_of(&decoded);
        if end != NEVER {
            self.ending = (self.ending.0 + 1, self.ending.1 + u64::from(end.0));
        }
        self.writer.add(key, record)?;
        let own = (decoded.has_row() && key[self.partition_len..] != *key::ROWS).then(|| FilterHash::of(key));
        self.writer.add_to_filter(self.hash, touches_range(record), own);
        Ok(())
    }

    /// Also syncs the file. With no records there is none.
    pub fn finish(mut self) -> Result<Option<SsTable>> {
        if self.writer.entries() == 0 {
            return Ok(None);
        }
        let (ending, sum) = self.ending;
        if ending * 2 > self.writer.entries().into() {
            self.summary.typical_end = Seconds((sum / ending) as u32);
        }
        let mut footer = vec![VERSION];
        codec::encode_into(&self.summary, &mut footer);
        let file = self.writer.finish(&footer)?;
        file.sync()?;
        Ok(Some(SsTable::new(file, self.summary)))
    }
}
