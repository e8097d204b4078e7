//! The rows of `system_views.queries`: the slow and broadcast queries that each node has coordinated lately.

use gyre_coordinator::{Context, Coordinator};
use gyre_ring::message::QueryReport;

use super::repairs::reports;
use super::row::Row;

pub(super) async fn rows(coordinator: &Coordinator, context: &Context) -> Vec<Row> {
    let mut rows = Vec::new();
    for (node, report) in reports(coordinator, context).await {
        let visible = report.queries.iter().filter(|query| context.may_see_requests_of(query.caller));
        rows.extend(visible.map(|query| row(&node, query)));
    }
    rows
}

fn row(node: &str, query: &QueryReport) -> Row {
    Row::default()
        .with("node", node)
        .with("number", query.number)
        .with("started_at", query.started_at.0 / 1000)
        .with("duration_micros", query.micros)
        .with("client", query.client)
        .with_some("keyspace_name", query.table.as_ref().map(|(keyspace, _)| keyspace))
        .with_some("table_name", query.table.as_ref().map(|(_, table)| table))
        .with("statement", &query.statement)
        .with("consistency", &query.consistency)
        .with("nodes_read", query.nodes_read)
        .with("broadcast", query.is_broadcast)
        .with("slow", query.is_slow)
        .with_some("error", query.error.as_ref())
}
