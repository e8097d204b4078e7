//! The rows of `system_views.repairs` and `system_views.hints`.

use gyre_coordinator::{Context, Coordinator};
use gyre_model::{Token, TokenRange};
use gyre_ring::message::{ErrandReport, RepairState};

use super::row::Row;
use super::schema::of_table;

pub(super) async fn repairs(coordinator: &Coordinator, context: &Context) -> Vec<Row> {
    let mut rows = Vec::new();
    for (node, report) in reports(coordinator, context).await {
        for repair in report.repairs {
            let Some(placed) = context.metadata.table(repair.table) else { continue };
            let (state, problem) = match repair.state {
                RepairState::Waiting => ("waiting", None),
                RepairState::Running => ("running", None),
                RepairState::Done => ("done", None),
                RepairState::Incomplete(problem) => ("incomplete", Some(problem)),
            };
            let row = of_table(&placed.table)
                .with("node", &node)
                .with("requested", repair.is_requested)
                .with("state", state)
                .with("progress", (TokenRange { start: Token::MIN, end: repair.reached }.width() * 100.0) as u8)
                .with("mended_rows", repair.mended_rows)
                .with("updated_at", repair.at.0 / 1000)
                .with_some("problem", problem);
            rows.push(row);
        }
    }
    rows
}

pub(super) async fn hints(coordinator: &Coordinator, context: &Context) -> Vec<Row> {
    let mut rows = Vec::new();
    for (node, report) in reports(coordinator, context).await {
        rows.extend(report.hints.into_iter().map(|(target, pending)| {
            let row = Row::default().with("node", &node).with("target", context.name_of(target));
            row.with("hints", pending.count).with("bytes", pending.bytes)
        }));
    }
    rows
}

/// By the names of the nodes that answered.
pub(super) async fn reports(coordinator: &Coordinator, context: &Context) -> Vec<(String, ErrandReport)> {
    let outcomes = coordinator.errand_reports(&context.metadata).await;
    if outcomes.iter().any(|(_, outcome)| outcome.is_err()) {
        context.warn(format!("These figures leave out some nodes. {}", context.setbacks(&outcomes)));
    }
    outcomes.into_iter().filter_map(|(node, outcome)| Some((context.name_of(node), outcome.ok()?))).collect()
}
