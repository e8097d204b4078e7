//! `/metrics`: this node's figures for Prometheus. They are gathered at each scrape, and no other node is asked.

mod families;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use families::{Families, Labels};
use gyre_coordinator::activity::{Activity, Kind};
use gyre_coordinator::{Context, Services};
use gyre_model::access::{Permission, Resource};
use gyre_model::{Consistency, Table};
use gyre_replica::Totals;
use gyre_ring::Metadata;
use gyre_ring::message::{CodeUsage, ErrandReport, IndexReport, IndexState, RepairReport, RepairState, TableReport};
use prometheus_client::encoding::prometheus_text;

use super::{Refusal, Visit};
use crate::system::own_report;

const MICROS_PER_SECOND: f64 = 1e6;

pub(super) async fn scrape(visit: Visit) -> Result<impl IntoResponse, Refusal> {
    let Visit { coordinator, replica, session } = &visit;
    let context = coordinator.begin_as(session.caller, Consistency::One, false);
    let allowed = context.require(Permission::Select, &Resource::Keyspace("system_views".into()));
    allowed.map_err(|error| (StatusCode::FORBIDDEN, format!("{error}\n")))?;
    let reports = own_report(coordinator, &context).await;
    let reports = reports.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")))?;
    let user_tables: Vec<_> =
        reports.iter().filter_map(|report| Some((&*context.metadata.table(report.table)?.table, report))).collect();
    let (activity, errands) = (coordinator.activity(), coordinator.errand_report());

    let mut out = Families::new();
    ring(&mut out, coordinator.services(), &context.metadata);
    requests(&mut out, activity);
    storage(&mut out, replica.totals(), &reports);
    out.counter("rows_examined", "Rows of users' tables that reads looked at here", only(replica.rows_examined()));
    tables(&mut out, &user_tables);
    indexes(&mut out, &user_tables);
    coprocessors(&mut out, &coordinator.services().lua.usage(&context.metadata.schema));
    hints(&mut out, activity, &errands, &context);
    repairs(&mut out, activity, &errands.repairs, &context.metadata);
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], out.into_text()))
}

fn ring(out: &mut Families, services: &Services, metadata: &Metadata) {
    let mut own = label("version", env!("CARGO_PKG_VERSION"));
    own.push(("cluster", metadata.cluster_name.clone()));
    own.extend(metadata.member(services.node).map(|member| ("node", member.name.clone())));
    out.gauge("node_info", "Always 1", [(own, 1.0)]);
    let members = metadata.members.iter().map(|it| (label("member", &it.name), services.transport.is_up(it.id).into()));
    out.gauge("member_up", "Whether this node counts a member of the ring as up", members);
    out.gauge("metadata_epoch", "The last change of schema, roles or ring that is applied", only(metadata.epoch.0));
}

fn requests(out: &mut Families, activity: &Activity) {
    let latencies = Kind::ALL.map(|(kind, name)| (label("kind", name), activity.latency(kind).read()));
    out.histogram("request_duration_seconds", "Requests that this node coordinated", MICROS_PER_SECOND, latencies);
    let errors = activity.errors().chain([("thrift", activity.thrift_errors.get())]);
    out.counter(
        "request_errors",
        "Requests that failed",
        errors.map(|(name, count)| (label("error", name), count as f64)),
    );
    out.counter("slow_queries", "Queries that took slow_query_ms or longer", only(activity.slow_queries.get()));
    let fan_outs = [("keyed", &activity.keyed_fan_out), ("broadcast", &activity.broadcast_fan_out)];
    let fan_outs = fan_outs.map(|(routing, nodes)| (label("routing", routing), nodes.read()));
    out.histogram("query_fan_out_nodes", "The nodes that a request asked to read", 1.0, fan_outs);
}

fn storage(out: &mut Families, Totals { flushes, compactions }: Totals, reports: &[TableReport]) {
    out.counter("flushes", "Memtables that were written to SSTables", only(flushes.count));
    out.counter("flush_written_bytes", "SSTables that flushes wrote", only(flushes.written_bytes));
    out.counter("compactions", "Compactions that ended well", only(compactions.count));
    out.counter("compaction_written_bytes", "SSTables that compactions wrote", only(compactions.written_bytes));
    let damaged = reports.iter().map(|report| report.damage.len() as u64).sum();
    out.gauge("damaged_files", "Damaged files whose rows are not all back", only(damaged));
}

fn tables(out: &mut Families, tables: &[(&Table, &TableReport)]) {
    let each =
        |figure: fn(&TableReport) -> u64| tables.iter().map(move |(table, it)| (naming(table), figure(it) as f64));
    out.gauge("table_memtable_bytes", "Writes that are not yet in SSTables", each(|it| it.memtable_bytes));
    out.gauge("table_disk_bytes", "SSTables, without their indexes", each(|it| it.disk_bytes));
    out.gauge("table_sstables", "SSTables", each(|it| it.sstables.into()));
    out.gauge("table_rows", "An estimate of the rows", each(|it| it.rows));
    let help = "Flushes, compactions and index builds that are running or due";
    out.gauge("table_pending_tasks", help, each(|it| it.pending_tasks.into()));
}

fn indexes(out: &mut Families, tables: &[(&Table, &TableReport)]) {
    let mut indexes = Vec::new();
    for (table, report) in tables {
        indexes.extend(report.indexes.iter().filter_map(|report| {
            let index = table.indexes.iter().find(|index| index.id == report.index)?;
            Some(([naming(table), label("index", &index.name)].concat(), report))
        }));
    }
    let each = |figure: fn(&IndexReport) -> f64| indexes.iter().map(move |(labels, it)| (labels.clone(), figure(it)));
    let built = |report: &IndexReport| match report.state {
        IndexState::Building { percent } | IndexState::Rebuilding { percent } => f64::from(percent) / 100.0,
        IndexState::Ready => 1.0,
    };
    let serves = |report: &IndexReport| f64::from(!matches!(report.state, IndexState::Building { .. }));
    out.gauge("index_queryable", "Whether it serves queries", each(serves));
    out.gauge("index_built_ratio", "How far its build or rebuild is", each(built));
    out.gauge("index_disk_bytes", "Its files", each(|it| it.disk_bytes as f64));
    out.gauge("index_entries", "Pairs of a value and a row on disk", each(|it| it.entries as f64));
    out.gauge("index_distinct_values", "An estimate of those on disk", each(|it| it.distinct_values as f64));
    out.gauge("index_stale_ratio", "Entries that lead to no live row, from a sample", each(|it| it.stale_share.into()));
    let reads = indexes.iter().flat_map(|(labels, IndexReport { usage, .. })| {
        [("keyed", usage.keyed_queries), ("broadcast", usage.broadcast_queries)]
            .map(|(routing, count)| ([labels.clone(), label("routing", routing)].concat(), count as f64))
    });
    out.counter("index_reads", "Reads that used it on this node", reads);
    out.counter("index_candidates", "Rows that it proposed", each(|it| it.usage.candidates as f64));
    out.counter("index_matches", "Candidates that matched", each(|it| it.usage.rows_returned as f64));
}

fn coprocessors(out: &mut Families, usage: &[CodeUsage]) {
    let naming =
        |it: &CodeUsage| [label("keyspace", &it.keyspace), label("name", &it.name), label("kind", it.kind.name())];
    let each = |figure: fn(&CodeUsage) -> f64| usage.iter().map(move |it| (naming(it).concat(), figure(it)));
    out.counter("coprocessor_calls", "Calls of a function or an observer's hooks", each(|it| it.calls as f64));
    out.counter("coprocessor_errors", "Those that failed or refused", each(|it| it.errors as f64));
    out.counter("coprocessor_seconds", "The time that they took", each(|it| it.micros as f64 / MICROS_PER_SECOND));
    out.counter("coprocessor_dropped_lines", "Lines of log beyond the limit", each(|it| it.dropped_lines as f64));
}

fn hints(out: &mut Families, activity: &Activity, errands: &ErrandReport, context: &Context) {
    out.counter("hints_stored", "Writes that were kept for another node", only(activity.hints_stored.get()));
    out.counter("hints_delivered", "Hints that were delivered", only(activity.hints_delivered.get()));
    out.counter("hints_dropped", "Hints that were too old, or found no room", only(activity.hints_dropped.get()));
    let pending = || errands.hints.iter().map(|(target, hints)| (label("target", &context.name_of(*target)), hints));
    out.gauge("hints_pending", "Hints that wait", pending().map(|(target, hints)| (target, hints.count as f64)));
    out.gauge("hints_pending_bytes", "Their size", pending().map(|(target, hints)| (target, hints.bytes as f64)));
}

fn repairs(out: &mut Families, activity: &Activity, repairs: &[RepairReport], metadata: &Metadata) {
    let help = "Rows that this node sent to replicas which lacked them, in repairs and ring changes";
    out.counter("repair_mended_rows", help, only(activity.repair_mended_rows.get()));
    let each = |figure: fn(&RepairReport) -> f64| {
        repairs.iter().filter_map(move |repair| {
            let trigger = label("trigger", if repair.is_requested { "requested" } else { "background" });
            Some(([naming(&metadata.table(repair.table)?.table), trigger].concat(), figure(repair)))
        })
    };
    let is_incomplete = |repair: &RepairReport| matches!(repair.state, RepairState::Incomplete(_)).into();
    out.gauge("repair_running", "Whether it leads a repair now", each(|it| (it.state == RepairState::Running).into()));
    out.gauge("repair_incomplete", "Whether the latest repair that it led fell short", each(is_incomplete));
    let help = "When that repair last advanced or ended";
    out.gauge("repair_updated_timestamp_seconds", help, each(|it| it.at.0 as f64 / MICROS_PER_SECOND));
}

fn naming(table: &Table) -> Labels {
    vec![("keyspace", table.keyspace.clone()), ("table", table.name.clone())]
}

fn label(name: &'static str, value: &str) -> Labels {
    vec![(name, value.to_owned())]
}

fn only(value: u64) -> [(Labels, f64); 1] {
    [(Labels::new(), value as f64)]
}
