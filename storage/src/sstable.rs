//! SSTables: a sorted file of a table's records, with a Bloom filter on partitions, and the files of its indexes.
//!
//! ```text
//! footer = version | partitions | oldest timestamp (8) | first key | last key
//! ```
//!
//! The version, the count and the lengths of the keys are varints. The version covers the formats of keys and records.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use gyre_model::record::{CellKind, Record};
use gyre_model::schema::IndexId;
use gyre_model::{Table, Timestamp, key, varint};

use crate::attach::{Attachment, IndexFiles};
use crate::folder::{FileNumber, Folder, Name};
use crate::sorted::FilterHash;
use crate::{Access, FileCursor, Layout, Result, SortedFile, SortedWriter};

const VERSION: u32 = 1;

#[derive(Clone)]
pub struct SsTable {
    pub(crate) file: Arc<SortedFile>,
    pub(crate) indexes: Vec<IndexFiles>,
    /// How far the running index build, if any, has read.
    pub(crate) rows_indexed: Arc<AtomicU32>,
    summary: Summary,
}

#[derive(Clone)]
struct Summary {
    partitions: u64,
    oldest: Timestamp,
    first_key: Vec<u8>,
    last_key: Vec<u8>,
}

impl SsTable {
    /// It has no indexes yet.
    pub(crate) fn new(folder: &Folder, file: Arc<SortedFile>) -> Result<Self> {
        let footer = &mut file.footer();
        folder.check_version(file.name(), varint::take(footer) as u32, VERSION)?;
        let summary = Summary {
            partitions: varint::take(footer),
            oldest: Timestamp(i64::from_le_bytes(varint::take_array(footer))),
            first_key: varint::take_bytes(footer).to_vec(),
            last_key: varint::take_bytes(footer).to_vec(),
        };
        Ok(Self { file, indexes: Vec::new(), rows_indexed: Arc::default(), summary })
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
        let mut end = smallvec::SmallVec::<[u8; 64]>::from_slice(partition);
        end.extend_from_slice(&[0xff, 0]);
        self.cursor(access).may_hold(FilterHash::of(partition), partition, &end)
    }

    pub(crate) fn number(&self) -> FileNumber {
        self.file.number()
    }

    /// No tombstone older than this hides anything here.
    pub(crate) fn oldest(&self) -> Timestamp {
        self.summary.oldest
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
    let marker = record.header.marker.map_or(Timestamp::MAX, |marker| marker.timestamp);
    let values = record.cells().filter(|cell| cell.kind != CellKind::Tombstone);
    values.fold(marker, |oldest, cell| oldest.min(cell.stamp.timestamp))
}

pub(crate) struct SsTableWriter {
    folder: Arc<Folder>,
    writer: SortedWriter,
    summary: Summary,
    /// Of the partition that `last_key` is in.
    partition_len: usize,
    hash: FilterHash,
}

impl SsTableWriter {
    pub fn create(folder: &Arc<Folder>, table: &Table) -> Result<Self> {
        let options = &table.options;
        let layout = Layout { block_bytes: options.block_bytes as usize, compressed: options.compressed };
        let name = Name::Rows(table.id, folder.unused_number());
        Ok(Self {
            folder: folder.clone(),
            writer: SortedWriter::create(folder, name, layout, options.bloom_filter_fp_chance)?,
            summary: Summary { partitions: 0, oldest: Timestamp::MAX, first_key: Vec::new(), last_key: Vec::new() },
            partition_len: 0,
            hash: FilterHash::of(&[]),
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
        summary.oldest = summary.oldest.min(oldest_in(&Record::new(record)));
        self.writer.add(key, record)?;
        self.writer.add_to_filter(self.hash);
        Ok(())
    }

    /// Also syncs the file.
    pub fn finish(self) -> Result<SsTable> {
        let mut footer = Vec::new();
        varint::put(&mut footer, VERSION.into());
        varint::put(&mut footer, self.summary.partitions);
        footer.extend(self.summary.oldest.0.to_le_bytes());
        varint::put_bytes(&mut footer, &self.summary.first_key);
        varint::put_bytes(&mut footer, &self.summary.last_key);
        let file = self.writer.finish(&footer)?;
        file.sync()?;
        SsTable::new(&self.folder, file)
    }
}
