//! The rows of `system`: what drivers and tools ask about this node and its peers.

use gyre_model::{Table, TokenRange};
use gyre_ring::message::{IndexState, TableReport};
use gyre_ring::{Member, Metadata, NodeId, Placed};

use super::row::Row;
use super::schema::of_table;

/// Drivers decide by Cassandra's version what they may ask, and cqlsh warns of any other than this.
const RELEASE_VERSION: &str = "5.0.0";

pub(super) fn local(metadata: &Metadata, node: NodeId) -> Vec<Row> {
    let row = |member: &Member| {
        of_member(metadata, member)
            .with("key", "local")
            .with("bootstrapped", "COMPLETED")
            .with("cluster_name", &metadata.cluster_name)
            .with("cql_version", "3.4.7")
            .with("native_protocol_version", 5)
            .with("partitioner", "org.apache.cassandra.dht.Murmur3Partitioner")
            .with("broadcast_address", member.address)
            .with("broadcast_port", member.peer_port)
            .with("listen_address", member.address)
            .with("listen_port", member.peer_port)
            .with("rpc_port", member.cql_port)
    };
    metadata.member(node).map(row).into_iter().collect()
}

pub(super) fn peers(table: &Table, metadata: &Metadata, node: NodeId) -> Vec<Row> {
    let Some(this) = metadata.member(node) else { return Vec::new() };
    // Given no port, a driver takes the one that it came by, so a peer on another port would be out of its reach.
    let has_ports = table.position_of("native_port").is_some();
    let peers = metadata.owners().filter(|member| member.id != node && (has_ports || member.cql_port == this.cql_port));
    let row = |member: &Member| {
        of_member(metadata, member)
            .with("peer", member.address)
            .with("peer_port", member.peer_port)
            .with("native_address", member.address)
            .with("native_port", member.cql_port)
    };
    peers.map(row).collect()
}

/// Every node is shown with this node's schema version. DDL returns only once the live nodes have applied it, and a
/// dead node's old version would make some drivers wait for agreement until they give up.
fn of_member(metadata: &Metadata, member: &Member) -> Row {
    Row::default()
        .with("data_center", &member.datacenter)
        .with("rack", &member.rack)
        .with("host_id", member.id)
        .with("rpc_address", member.address)
        .with("release_version", RELEASE_VERSION)
        .with("schema_version", metadata.schema.version)
        .with_all("tokens", member.tokens.iter().map(|token| token.0))
}

pub(super) fn built_indexes(metadata: &Metadata, reports: &[TableReport]) -> Vec<Row> {
    let mut rows = Vec::new();
    for (Placed { table, .. }, report) in of_users(metadata, reports) {
        let built = report.indexes.iter().filter(|index| !matches!(index.state, IndexState::Building { .. }));
        for index in built.filter_map(|built| table.indexes.iter().find(|index| index.id == built.index)) {
            rows.push(Row::default().with("table_name", &table.keyspace).with("index_name", &index.name));
        }
    }
    rows
}

/// Tokens are hashes, so a range has a share of the node's partitions that goes by its width.
pub(super) fn estimates(of: &Table, metadata: &Metadata, node: NodeId, reports: &[TableReport]) -> Vec<Row> {
    let datacenter = |node| metadata.member(node).map(|member| &member.datacenter);
    let has_range_types = of.position_of("range_type").is_some();
    let mut rows = Vec::new();
    for (Placed { table, placement }, report) in of_users(metadata, reports) {
        let partitions_per_token = report.partitions as f64 / (placement.ownership(node) * u64::MAX as f64);
        let mean_size = (report.disk_bytes + report.memtable_bytes).checked_div(report.partitions).unwrap_or(0);
        for (TokenRange { start, end }, replicas) in placement.ranges() {
            let first_here = replicas.iter().find(|&&replica| datacenter(replica) == datacenter(node));
            let owners = [("primary", replicas.first()), ("local_primary", first_here.filter(|_| has_range_types))];
            rows.extend(owners.into_iter().filter(|(_, owner)| *owner == Some(&node)).map(|(range_type, _)| {
                of_table(table)
                    .with("range_type", range_type)
                    .with("range_start", start.0)
                    .with("range_end", end.0)
                    .with("mean_partition_size", mean_size)
                    .with("partitions_count", (partitions_per_token * end.0.abs_diff(start.0) as f64).round() as u64)
            }));
        }
    }
    rows
}

/// The reports that are about users' tables, each with its table.
pub(super) fn of_users<'a>(
    metadata: &'a Metadata,
    reports: &'a [TableReport],
) -> impl Iterator<Item = (&'a Placed, &'a TableReport)> {
    reports.iter().filter_map(|report| Some((metadata.table(report.table)?, report)))
}
