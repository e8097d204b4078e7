//! The tables that Gyre stores for itself. Each node holds its own copy and answers from that alone.
//!
//! Their ids and the order of their columns name data on disk: add to the end only.

use std::sync::{Arc, LazyLock};

use gyre_model::ColumnKind::{Clustering, PartitionKey, Regular};
use gyre_model::CqlType::{self, Blob, Inet, Int, Text, TimeUuid, Uuid};
use gyre_model::mutation::{MutationBuilder, RowBuilder};
use gyre_model::{Column, ColumnKind, Mutation, Table, TableId, Timestamp, key};

pub(crate) static BATCHES: LazyLock<Arc<Table>> = LazyLock::new(|| {
    // A copy comes from another holder, so it is known not to be the only one.
    let columns =
        [("id", TimeUuid, PartitionKey), ("mutations", Blob, Regular), ("is_copy", CqlType::Boolean, Regular)];
    table(1, "system", "batches", 0, columns)
});

pub(crate) static SESSIONS: LazyLock<Arc<Table>> = LazyLock::new(|| {
    let columns = [
        ("session_id", Uuid, PartitionKey),
        ("client", Inet, Regular),
        ("command", Text, Regular),
        ("coordinator", Inet, Regular),
        ("coordinator_port", Int, Regular),
        ("duration", Int, Regular),
        ("parameters", CqlType::map(Text, Text), Regular),
        ("request", Text, Regular),
        ("started_at", CqlType::Timestamp, Regular),
        ("role_id", CqlType::BigInt, Regular),
    ];
    table(2, "system_traces", "sessions", TRACE_TTL_SECONDS, columns)
});

pub(crate) static EVENTS: LazyLock<Arc<Table>> = LazyLock::new(|| {
    let columns = [
        ("session_id", Uuid, PartitionKey),
        ("event_id", TimeUuid, Clustering),
        ("activity", Text, Regular),
        ("source", Inet, Regular),
        ("source_elapsed", Int, Regular),
        ("source_port", Int, Regular),
        ("thread", Text, Regular),
        ("role_id", CqlType::BigInt, Regular),
    ];
    table(3, "system_traces", "events", TRACE_TTL_SECONDS, columns)
});

pub(crate) static HINTS: LazyLock<Arc<Table>> = LazyLock::new(|| {
    let columns = [
        ("target", Uuid, PartitionKey),
        ("id", TimeUuid, Clustering),
        ("mutations", Blob, Regular),
        ("epoch", CqlType::BigInt, Regular),
        ("lasting", CqlType::Boolean, Regular),
    ];
    table(4, "system", "hints", 0, columns)
});

/// How far this node's background repair of each large table has come.
pub(crate) static REPAIRS: LazyLock<Arc<Table>> = LazyLock::new(|| {
    let names = ["table_id", "fingerprint", "began_at", "placed_at", "ticket", "reached"];
    let columns = names.map(|name| (name, CqlType::BigInt, if name == names[0] { PartitionKey } else { Regular }));
    table(5, "system", "repairs", BOOKMARK_TTL_SECONDS, columns)
});

const BOOKMARK_TTL_SECONDS: u32 = 30 * 24 * 60 * 60;
const TRACE_TTL_SECONDS: u32 = 24 * 60 * 60;

pub const FIRST_VIRTUAL_TABLE: TableId = TableId(100);
/// Drivers look for these keyspaces in `system_virtual_schema`, and for all others in `system_schema`.
pub const VIRTUAL_KEYSPACES: [&str; 2] = ["system_views", "system_virtual_schema"];

pub fn internal_tables() -> Vec<Arc<Table>> {
    vec![
        BATCHES.clone(),
        SESSIONS.clone(),
        EVENTS.clone(),
        HINTS.clone(),
        REPAIRS.clone(),
        gyre_ring::message::paxos_table().clone(),
    ]
}

/// Whether a table's rows are made up when it is read.
pub(crate) fn is_virtual(table: TableId) -> bool {
    (FIRST_VIRTUAL_TABLE..TableId::FIRST_FOR_USERS).contains(&table)
}

/// An INSERT into a table with one partition key column. `values` are for all columns, in the order declared.
pub(crate) fn insert(table: &Table, timestamp: Timestamp, values: &[&[u8]]) -> Mutation {
    let (partition, rest) = values.split_at(1);
    let suffix = key::suffix(table, rest).expect("our own keys are short");
    let mut row = RowBuilder::new(timestamp, timestamp.seconds(), table.options.default_ttl_seconds);
    row.mark();
    for column in table.columns().iter().filter(|column| !column.is_primary_key()) {
        row.assign(column, Some(values[column.id.0 as usize].into()));
    }
    let mut mutation = MutationBuilder::new(table.id, &key::partition(partition).expect("our own keys are short"));
    mutation.put(&suffix, &row);
    mutation.finish()
}

fn table<const N: usize>(
    id: u32,
    keyspace: &str,
    name: &str,
    ttl_seconds: u32,
    columns: [(&str, CqlType, ColumnKind); N],
) -> Arc<Table> {
    let mut table = Table::new(TableId(id), keyspace, name, Column::numbered(columns));
    table.options.gc_grace_seconds = 0;
    table.options.default_ttl_seconds = ttl_seconds;
    Arc::new(table)
}
