//! The rows of the tables about users' code.

use gyre_coordinator::{Context, Coordinator};
use gyre_model::Table;
use gyre_model::schema::{Function, Keyspace, Observer, UserAggregate};
use gyre_model::types::text;
use gyre_ring::message::{Admin, Answer, CodeUsage, LogLine};

use super::row::Row;

/// What the schema table `name` says of one keyspace.
pub(super) fn definitions(name: &str, keyspace: &Keyspace) -> Vec<Row> {
    let rows: Vec<_> = match name {
        "functions" => keyspace.functions.iter().map(|each| function(each)).collect(),
        "aggregates" => keyspace.aggregates.iter().map(|each| aggregate(each)).collect(),
        "observers" => keyspace.all_observers().map(|(table, each)| observer(table, each)).collect(),
        _ => Vec::new(),
    };
    rows.into_iter().map(|row| row.with("keyspace_name", &keyspace.name)).collect()
}

/// `system_views.coprocessors` or `system_views.coprocessor_log`.
pub(super) async fn activity(name: &str, coordinator: &Coordinator, context: &Context) -> Vec<Row> {
    let metadata = &*context.metadata;
    let outcomes = coordinator.ask_briefly(&metadata.nodes(), Admin::ReportCode, metadata.epoch).await;
    if outcomes.iter().any(|(_, outcome)| outcome.is_err()) {
        context.warn(format!("This leaves out some nodes. {}", context.setbacks(&outcomes)));
    }
    let mut rows = Vec::new();
    for (node, outcome) in outcomes {
        let Ok(Answer::Code(report)) = outcome else { continue };
        let own: Vec<_> = match name {
            "coprocessors" => report.usage.into_iter().map(usage).collect(),
            _ => report.lines.into_iter().map(line).collect(),
        };
        rows.extend(own.into_iter().map(|row| row.with("node", context.name_of(node))));
    }
    rows
}

fn function(function: &Function) -> Row {
    Row::default()
        .with("function_name", &function.signature.name)
        .with_all("argument_types", &function.signature.arguments)
        .with_all("argument_names", &function.argument_names)
        .with("body", &function.code.text)
        .with("called_on_null_input", function.is_called_on_null)
        .with("language", "lua")
        .with("return_type", &function.returns)
}

fn aggregate(aggregate: &UserAggregate) -> Row {
    let (state_type, initial_state) = (aggregate.state_type(), aggregate.initial_state.as_deref());
    Row::default()
        .with("aggregate_name", &aggregate.signature.name)
        .with_all("argument_types", &aggregate.signature.arguments)
        .with_some("final_func", aggregate.final_function.as_ref().map(|it| &it.signature.name))
        .with_some("initcond", initial_state.map(|state| text::literal(state_type, Some(state))))
        .with_some("merge_func", aggregate.merge_function.as_ref().map(|it| &it.signature.name))
        .with("return_type", aggregate.returns())
        .with("state_func", &aggregate.state_function.signature.name)
        .with("state_type", state_type)
}

fn observer(table: Option<&Table>, observer: &Observer) -> Row {
    Row::default()
        .with("observer_name", &observer.name)
        .with_some("table_name", table.map(|table| &table.name))
        .with_all("hooks", observer.hooks.iter().map(|hook| hook.name()))
        .with("body", &observer.code.text)
        .with("language", "lua")
}

fn usage(usage: CodeUsage) -> Row {
    Row::default()
        .with("keyspace_name", usage.keyspace)
        .with("name", usage.name)
        .with("kind", usage.kind.name())
        .with("calls", usage.calls)
        .with("errors", usage.errors)
        .with("micros", usage.micros)
        .with("dropped_lines", usage.dropped_lines)
}

fn line(line: LogLine) -> Row {
    Row::default()
        .with("keyspace_name", line.keyspace)
        .with("name", line.name)
        .with("logged_at", line.logged_at.0 / 1000)
        .with("number", line.number)
        .with("level", line.level.name())
        .with("message", line.message)
}
