//! Upkeep that an operator or a schema change asks of each node, and what nodes report about their tables.

use gyre_model::schema::IndexId;
use gyre_model::{TableId, TokenRange};
use serde::{Deserialize, Serialize};

/// Each is answered when it is done.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Admin {
    /// Does nothing, so its answer shows that the node has applied the request's epoch.
    Ping,
    Flush(Vec<TableId>),
    Disk(super::DiskTask),
    /// Flushes, then compacts each table's SSTables together.
    Compact(Vec<TableId>),
    /// Drops all that the node has of a table in these ranges, and leaves no tombstones.
    Discard(TableId, Vec<TokenRange>),
    /// Answered once the rebuild has begun.
    RebuildIndex(TableId, IndexId),
    /// Answered once the index is ready if the table is small on this node, and at once if not.
    AwaitSmallIndex(TableId, IndexId),
    /// Answered with [`super::Answer::Report`].
    Report,
    /// Answered with [`super::Answer::Code`].
    ReportCode,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableReport {
    pub table: TableId,
    pub memtable_bytes: u64,
    pub sstables: u32,
    /// Of the SSTables, without their indexes.
    pub disk_bytes: u64,
    /// An estimate.
    pub partitions: u64,
    /// An estimate.
    pub rows: u64,
    /// Flushes, compactions and index builds that are running or due.
    pub pending_tasks: u32,
    /// A sentence for each damaged file whose rows are not all back.
    pub damage: Vec<String>,
    pub indexes: Vec<IndexReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IndexReport {
    pub index: IndexId,
    pub state: IndexState,
    pub disk_bytes: u64,
    /// Pairs of a value and a row that it holds on disk.
    pub entries: u64,
    /// An estimate, of those on disk.
    pub distinct_values: u64,
    /// The share of entries that no longer lead to a live row with their value, from a sample.
    pub stale_share: f32,
    pub usage: IndexUsage,
}

/// What reads have asked of an index since the node started. Each page of a query is a read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexUsage {
    pub keyed_queries: u64,
    pub broadcast_queries: u64,
    /// Of both, those that asked for a range of values.
    pub range_queries: u64,
    /// Rows that it proposed.
    pub candidates: u64,
    /// Candidates that matched.
    pub rows_returned: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexState {
    Building {
        percent: u8,
    },
    Ready,
    /// The old index serves meanwhile.
    Rebuilding {
        percent: u8,
    },
}
