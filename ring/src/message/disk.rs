//! What is asked of a node about damage to its files, and about snapshots.

use std::sync::Arc;

use gyre_model::schema::{Function, KeyspaceSettings, Observer, UserAggregate};
use gyre_model::types::UserType;
use gyre_model::{Seconds, Span, Table, TableId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::Epoch;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum DiskTask {
    /// Starts the upkeep that is due, deletes snapshots that have expired, and answers with the node's losses.
    Tend,
    /// Drops what the node holds in these spans, which it refuses to answer for.
    Discard(TableId, Vec<Span>),
    /// These spans no longer lack anything that the file held.
    Settle {
        table: TableId,
        file: String,
        spans: Vec<Span>,
    },
    AcceptLoss(TableId),
    TakeSnapshot {
        name: String,
        taken_at: Timestamp,
        tables: Vec<TableId>,
    },
    /// Those of these names or, given none, all.
    ListSnapshots(Vec<String>),
    DeleteSnapshots(Vec<String>),
    /// Answered with the rows and deleted ranges of a part, from a key on.
    ReadSnapshot {
        name: String,
        part: String,
        from: Vec<u8>,
        max_bytes: u32,
    },
}

/// Keys that a node refuses to answer for, because a file was damaged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LossReport {
    pub table: TableId,
    pub file: String,
    /// Normalized, and bounded by tokens.
    pub spans: Vec<Span>,
    /// No tombstone that was lost is older.
    pub first_deletion: Seconds,
}

/// What one node held of one table. It may since have been copied to another node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SnapshotPart {
    pub snapshot: String,
    pub name: String,
    /// Zero if there were no rows.
    pub disk_bytes: u64,
    /// Or why the part cannot be used.
    pub description: Result<PartDescription, String>,
}

/// It is stored with the part, so a change to it or to what it holds needs a new version of that file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartDescription {
    /// The same in all parts of a snapshot that an operator took.
    pub taken_at: Timestamp,
    /// Set if it was left by DROP or TRUNCATE.
    pub expires_at: Option<Seconds>,
    /// Of the metadata that the rest is taken from.
    pub epoch: Epoch,
    pub settings: KeyspaceSettings,
    /// All of the keyspace.
    pub types: Vec<Arc<UserType>>,
    pub functions: Vec<Arc<Function>>,
    pub aggregates: Vec<Arc<UserAggregate>>,
    /// Those of the schema and of nodes.
    pub observers: Vec<Arc<Observer>>,
    pub table: Arc<Table>,
    /// The keys of which the node was a sound replica: normalized, and bounded by tokens.
    pub spans: Vec<Span>,
    /// How many replicas a key had.
    pub replicas: u32,
}

/// How the names of the snapshots that DROP and TRUNCATE leave begin.
pub const AUTOMATIC_PREFIX: &str = "auto-";

/// Every node arrives at the same name, whenever it learns that the table is gone.
pub fn automatic_snapshot_name(table: &Table) -> String {
    format!("{AUTOMATIC_PREFIX}{}-{:.100}-{}", table.keyspace, table.name, table.id.0)
}
