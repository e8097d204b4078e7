//! The rows of `system_views`: the whole ring, as its nodes report it now.

use std::collections::BTreeMap;

use gyre_coordinator::{Context, Coordinator, internal_tables};
use gyre_model::Table;
use gyre_model::schema::{Index, IndexId, Replication};
use gyre_ring::message::{IndexReport, IndexState, TableReport};
use gyre_ring::{Member, Metadata, Placement};

use super::advice::Figures;
use super::moves::state;
use super::nodes::of_users;
use super::row::Row;
use super::schema::of_table;

/// Each node, with its tables if it answered.
type Reports<'a> = [(&'a Member, Option<Vec<TableReport>>)];

pub(super) async fn rows(name: &str, coordinator: &Coordinator, context: &Context) -> Vec<Row> {
    let metadata = &*context.metadata;
    let outcomes = coordinator.reports(&metadata.nodes(), metadata).await;
    if name != "nodes" && outcomes.iter().any(|(_, outcome)| outcome.is_err()) {
        context.warn(format!("These figures leave out some nodes. {}", context.setbacks(&outcomes)));
    }
    let reports: Vec<_> =
        metadata.members.iter().zip(outcomes).map(|(member, (_, outcome))| (member, outcome.ok())).collect();
    match name {
        "nodes" => nodes(metadata, &reports),
        "tables" => tables(metadata, &reports),
        "damage" => damage(metadata, &reports),
        _ => indexes(metadata, &reports),
    }
}

fn nodes(metadata: &Metadata, reports: &Reports<'_>) -> Vec<Row> {
    let one_in_each = metadata.members.iter().map(|member| (member.datacenter.clone(), 1)).collect();
    let owners = Placement::new(&metadata.members, &Replication::NetworkTopology(one_in_each));
    let row = |(member, tables): &(&Member, Option<Vec<TableReport>>)| {
        let disk_bytes =
            tables.as_ref().map(|tables| tables.iter().map(|table| table.disk_bytes + index_bytes(table)).sum::<u64>());
        Row::default()
            .with("name", &member.name)
            .with("address", member.address)
            .with("port", member.cql_port)
            .with("datacenter", &member.datacenter)
            .with("rack", &member.rack)
            .with("up", tables.is_some())
            .with("state", state(metadata, member.id))
            .with("ownership", owners.ownership(member.id))
            .with("tokens", member.tokens.len())
            .with_some("disk_bytes", disk_bytes)
            .with_some("memtable_bytes", tables.as_ref().map(|it| it.iter().map(|it| it.memtable_bytes).sum::<u64>()))
            .with("host_id", member.id)
            .with_some("damaged_files", tables.as_ref().map(|tables| tables.iter().flat_map(|it| &it.damage).count()))
    };
    reports.iter().map(row).collect()
}

fn tables(metadata: &Metadata, reports: &Reports<'_>) -> Vec<Row> {
    let mut rows = Vec::new();
    for (member, tables) in reports {
        rows.extend(of_users(metadata, tables.as_deref().unwrap_or_default()).map(|(placed, report)| {
            of_table(&placed.table)
                .with("node", &member.name)
                .with("memtable_bytes", report.memtable_bytes)
                .with("sstables", report.sstables)
                .with("disk_bytes", report.disk_bytes + index_bytes(report))
                .with("index_bytes", index_bytes(report))
                .with("partitions", report.partitions)
                .with("rows", report.rows)
                .with("pending_tasks", report.pending_tasks)
        }));
    }
    rows
}

fn damage(metadata: &Metadata, reports: &Reports<'_>) -> Vec<Row> {
    let (internal, mut rows) = (internal_tables(), Vec::new());
    for (member, tables) in reports {
        for report in tables.iter().flatten().filter(|report| !report.damage.is_empty()) {
            let Some(table) = metadata.schema.tables().chain(&internal).find(|it| it.id == report.table) else {
                continue;
            };
            rows.extend(
                report.damage.iter().map(|cause| of_table(table).with("node", &member.name).with("cause", cause)),
            );
        }
    }
    rows
}

fn indexes(metadata: &Metadata, reports: &Reports<'_>) -> Vec<Row> {
    let mut by_index: BTreeMap<IndexId, Vec<&IndexReport>> = BTreeMap::new();
    for report in reports.iter().flat_map(|(_, tables)| tables.iter().flatten()).flat_map(|table| &table.indexes) {
        by_index.entry(report.index).or_default().push(report);
    }
    let all = metadata.schema.tables().flat_map(|table| table.indexes.iter().map(move |each| (table, each)));
    all.filter_map(|(table, each)| Some(index(table, each, by_index.get(&each.id)?))).collect()
}

fn index(table: &Table, index: &Index, reports: &[&IndexReport]) -> Row {
    // The node that is furthest behind decides.
    let states = reports.iter().map(|report| match report.state {
        IndexState::Building { percent } => (0, percent, "building"),
        IndexState::Rebuilding { percent } => (1, percent, "rebuilding"),
        IndexState::Ready => (2, 100, "ready"),
    });
    let (_, progress, state) = states.min().expect("some node reported");
    let figures = Figures::of(reports);
    let advice = figures.advice(index.partition_scoped).join(" ");
    of_table(table)
        .with("index_name", &index.name)
        .with("kind", index.kind.to_string().to_lowercase())
        .with("target", index.target(table))
        .with("state", state)
        .with("progress", progress)
        .with("disk_bytes", reports.iter().map(|report| report.disk_bytes).sum::<u64>())
        .with("distinct_values", figures.distinct_values)
        .with("stale_share", figures.stale_share)
        .with("keyed_queries", figures.usage.keyed_queries)
        .with("broadcast_queries", figures.usage.broadcast_queries)
        .with_some("candidates_per_row", figures.candidates_per_row())
        .with_some("advice", Some(advice).filter(|advice| state != "building" && !advice.is_empty()))
}

fn index_bytes(table: &TableReport) -> u64 {
    table.indexes.iter().map(|index| index.disk_bytes).sum()
}
