//! The differences that are meant. The report counts each.
//!
//! Nearly all are statements that only one server refuses, told by its message. Where the rows are meant to differ,
//! the generators keep away and say so there. `docs/cql.md` lists them.

use crate::case::{Case, Kind};
use crate::faults::{exception, wrong_rows};
use crate::server::{Outcome, Refusal};

/// What Gyre runs, with the words in which Cassandra refuses it. `docs/cql.md` and `docs/schema.md` list the same.
const ADDITIONS: &[(&str, &[&str])] = &[
    (
        "Gyre takes several restrictions on one column",
        &[
            "cannot be restricted by more than one relation",
            "cannot be restricted by both",
            "cannot be restricted by two inequalities",
            "More than one restriction",
            "can only be restricted by CONTAINS",
        ],
    ),
    (
        "Gyre filters by multi-column slices and by entries of frozen maps",
        &[
            "Multi-column slice restrictions cannot be used for filtering",
            "Map-entry equality predicates on frozen map",
        ],
    ),
    (
        "Gyre has ORDER BY with an index, and on any column with ALLOW FILTERING",
        &[
            "ORDER BY with 2ndary indexes",
            "ORDER BY is only supported when",
            "Order by currently only supports",
            "Order by is currently only supported on",
        ],
    ),
    ("Gyre has ORDER BY with IN and aggregates or GROUP BY", &["Cannot page queries with both"]),
    ("Gyre takes a small number for a timestamp in JSON", &["timestamp value, but got a Integer"]),
    ("Gyre gives arithmetic the type of the column that it is for", &["operation with args"]),
    ("Gyre's SAI takes blobs and collections of vectors", &["Unsupported type: ", "SAI ANN indexes are only allowed"]),
    ("Gyre has IN on the key together with an index", &["Select on indexed columns and with IN clause"]),
    (
        "Gyre takes a DESC collection or user type for what it is",
        &[
            "Function system.collection_",
            "Function system.map_",
            "on non-collection column c",
            "on non-map column c",
            "cannot be used as a map",
            "Cannot infer type of argument c",
        ],
    ),
    (
        "Gyre converts a date to a date and a timestamp to a timestamp",
        &["Invalid call to function todate", "Invalid call to function to_timestamp"],
    ),
];

pub fn reason(case: &Case, gyre: &Outcome, cassandra: &Outcome) -> Option<&'static str> {
    if let (Ok(ours), Ok(theirs)) = (gyre, cassandra) {
        if let Some(fault) = wrong_rows(case, ours, theirs) {
            return Some(fault);
        }
        let is_unrouted = case.kind == Kind::Batch && ours.markers == theirs.markers && theirs.key_markers.is_empty();
        let has_own_marker = case.has("BATCH USING TIMESTAMP ?");
        return (is_unrouted && has_own_marker).then_some("Gyre routes a batch whose own timestamp is a marker");
    }
    if let (Err(ours), Ok(theirs)) = (gyre, cassandra) {
        let says = |words: &str| ours.message.contains(words);
        if says("'' is not a valid") || says("a duration is three variable-length integers") {
            return Some("Gyre refuses a malformed value that Cassandra stores");
        }
        if says("the primary key is never null") && case.kind == Kind::Select {
            return Some("Gyre refuses a null that Cassandra lets through as a bound");
        }
        let is_unseen = says("Invalid condition on column")
            || says("it is unset")
            || says("Some clustering keys are missing") && case.has("DELETE");
        if is_unseen && case.kind == Kind::Batch && !theirs.is_applied() {
            return Some("Gyre refuses a mistake that Cassandra does not come to, in a batch whose condition fails");
        }
        let is_key = case.has(" IF ") && (says("bound to idx(") || says("bound to key("));
        if says("it is unset") && (is_key || case.has("DELETE") && says("bound to value(")) {
            return Some("Gyre refuses an unset key or index in a condition, and an unset element to delete");
        }
        let is_moot = says("Key may not be empty") && case.kind == Kind::Select && theirs.rows.len() <= 1;
        return is_moot.then_some("Gyre refuses an empty partition key even in a query that can match nothing");
    }
    let theirs @ Refusal { code, message } = cassandra.as_ref().err()?;
    let is_sound =
        gyre.as_ref().err().is_none_or(|refusal| matches!(refusal.code.as_str(), "Invalid" | "FunctionFailure"));
    if is_sound && let Some(cause) = exception(case, gyre, theirs) {
        return Some(cause);
    }
    if gyre.is_ok() && case.has("RENAME IF EXISTS") && message.starts_with("Undefined column") {
        return Some("Cassandra ignores the IF EXISTS of ALTER TABLE RENAME");
    }
    if is_sound && message.contains("LegacyTimeUUIDType") {
        return Some("Cassandra gives a function's timeuuid a type that drivers do not know");
    }
    if gyre.is_ok()
        && (message.contains("null value for counter") || message.contains("null value in condition"))
        && case.has_empty_in()
    {
        return Some("Gyre does not look at a null that is for no row");
    }
    if let Err(ours) = gyre
        && case.batch.is_some()
        && case.statements.len() > 1
        && matches!((ours.code.as_str(), code.as_str()), ("Invalid", "SyntaxError") | ("SyntaxError", "Invalid"))
    {
        return Some("Of two faulty statements in a batch message, Gyre reports the other");
    }
    let has_run = gyre.as_ref().err().is_none_or(|refusal| refusal.code == "FunctionFailure");
    if has_run && is_ordered_by_stray(case, message) {
        return Some("Gyre orders DISTINCT by a column that is not selected");
    }
    let is_added = |(_, words): &&(_, &[&str])| has_run && words.iter().any(|words| message.contains(words));
    ADDITIONS.iter().find(is_added).map(|(reason, _)| *reason)
}

/// Whether the column that Cassandra refuses in a DISTINCT query is one that the query is ordered by.
fn is_ordered_by_stray(case: &Case, refusal: &str) -> bool {
    let stray = refusal.split_once("and/or static columns (not ").and_then(|(_, name)| name.strip_suffix(')'));
    let ordering = || case.statements.first()?.cql.split_once(" ORDER BY ");
    stray.is_some_and(|stray| ordering().is_some_and(|(_, ordering)| ordering.contains(stray)))
}

/// Another way to ask Cassandra for rows that it refused, so that Gyre's are still checked.
pub fn rephrase(case: &Case, cassandra: &Outcome) -> Option<(Case, &'static str)> {
    let Refusal { code, message } = cassandra.as_ref().err()?;
    let needs_filtering = message.contains("might involve data filtering") || message.contains("preceding column");
    if case.has_indexes && needs_filtering && case.kind == Kind::Select && !case.has("ALLOW FILTERING") {
        return Some((case.filtering(), "Gyre's indexes serve more (checked against Cassandra with ALLOW FILTERING)"));
    }
    case.page_size?;
    let reason = if message.starts_with("Cannot page queries with both ORDER BY and a IN") {
        "Gyre pages IN with ORDER BY (checked against Cassandra unpaged)"
    } else if message.starts_with("The schema has changed since the previous page") {
        "Another workload changed Cassandra's schema between pages (checked against it unpaged)"
    } else if case.has("GROUP BY") && matches!(code.as_str(), "ReadFailure" | "ProtocolError") {
        "Cassandra fails on a later page of GROUP BY (checked against it unpaged)"
    } else {
        return None;
    };
    Some((Case { page_size: None, ..case.clone() }, reason))
}
