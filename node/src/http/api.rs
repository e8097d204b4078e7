//! What the page asks for, as JSON. `page/api.js` has the shape of each answer.
//!
//! Rows are read by ordinary statements in the visitor's session, so the page shows nothing that CQL would not.

use std::ops::Range;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use gyre_coordinator::{Exploration, Step};
use gyre_cql::message::Rows;
use gyre_model::types::text;
use gyre_model::{Consistency, Token, TokenRange};
use gyre_ring::Member;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Refusal, Site, Visit};

const MAX_ROWS: u32 = 100;
const MAX_VALUE_CHARS: usize = 1000;
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_VIEW_ROWS: u32 = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Query {
    statement: String,
    consistency: String,
}

pub(super) async fn overview(visit: Visit) -> Json<Value> {
    let services = visit.coordinator.services();
    let metadata = services.log.current();
    let member = |member: &Member| {
        let position = |&end| TokenRange { start: Token::MIN, end }.width();
        json!({
            "name": member.name,
            "datacenter": member.datacenter,
            "up": services.transport.is_up(member.id),
            "tokens": member.tokens.iter().map(position).collect::<Vec<_>>(),
        })
    };
    let (nodes, moves, indexes, queries) =
        tokio::join!(view(&visit, "nodes"), view(&visit, "moves"), view(&visit, "indexes"), view(&visit, "queries"));
    Json(json!({
        "cluster": metadata.cluster_name,
        "node": metadata.member(services.node).map(|own| &own.name),
        "members": metadata.members.iter().map(member).collect::<Vec<_>>(),
        "nodes": nodes,
        "moves": moves,
        "indexes": indexes,
        "queries": queries,
    }))
}

pub(super) async fn query(
    State(site): State<Site>,
    visit: Visit,
    Json(query): Json<Query>,
) -> Result<Json<Value>, Refusal> {
    let mut levels = (0..).map_while(Consistency::from_code);
    let consistency = levels.find(|level| level.to_string().eq_ignore_ascii_case(&query.consistency));
    let consistency = consistency.ok_or((StatusCode::BAD_REQUEST, "There is no such consistency level.\n".into()))?;
    let _turn = site.queries.acquire().await;
    let exploring = visit.coordinator.explore(&visit.session, &query.statement, consistency, MAX_ROWS);
    let Exploration { rows, warnings, timeline } =
        tokio::time::timeout(QUERY_TIMEOUT, exploring).await.map_err(|_| {
            (StatusCode::GATEWAY_TIMEOUT, format!("The query was stopped after {QUERY_TIMEOUT:?}: use `gyre cql`.\n"))
        })?;
    let wait =
        |(node, micros): &(String, Range<u32>)| json!({ "node": node, "from": micros.start, "until": micros.end });
    let step = |step: &Step| json!({ "node": step.node, "micros": step.at_micros, "activity": step.activity });
    Ok(Json(json!({
        "result": rows.as_ref().ok().map(table),
        "error": rows.err().map(|error| error.to_string()),
        "warnings": warnings,
        "micros": timeline.duration_micros,
        "readers": timeline.readers,
        "waits": timeline.waits.iter().map(wait).collect::<Vec<_>>(),
        "steps": timeline.steps.iter().map(step).collect::<Vec<_>>(),
    })))
}

/// The rows of a table of `system_views`, or why they cannot be shown.
async fn view(visit: &Visit, name: &str) -> Value {
    let statement = format!("SELECT JSON * FROM system_views.{name}");
    let read = visit.coordinator.explore(&visit.session, &statement, Consistency::One, MAX_VIEW_ROWS).await;
    let object = |row: Vec<Option<&[u8]>>| serde_json::from_slice::<Value>(row[0]?).ok();
    match read.rows {
        Ok(rows) => json!({ "rows": rows.iter().filter_map(object).collect::<Vec<_>>(), "notes": read.warnings }),
        Err(error) => json!({ "rows": null, "notes": [error.to_string()] }),
    }
}

fn table(rows: &Rows) -> Value {
    let specs = rows.columns.specs();
    let shown = |row: Vec<Option<&[u8]>>| -> Vec<_> {
        specs.iter().zip(row).map(|(spec, value)| Some(shorten(text::format(&spec.cql_type, value?)))).collect()
    };
    let columns = specs.iter().map(|spec| json!({ "name": spec.name, "number": spec.cql_type.is_number() }));
    json!({
        "columns": columns.collect::<Vec<_>>(),
        "rows": rows.iter().map(shown).collect::<Vec<_>>(),
        "more": rows.paging_state.is_some(),
    })
}

fn shorten(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_VALUE_CHARS) {
        text.truncate(end);
        text.push('…');
        text.shrink_to_fit();
    }
    text
}
