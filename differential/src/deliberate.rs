//! The differences that are meant, and Cassandra's own faults. The report counts each.
//!
//! Nearly all are statements that Cassandra refuses or fails on, told by its message. Where the rows are meant to
//! differ, the generators keep away and say so there, apart from the few in [`wrong_rows`]. `docs/cql.md` lists them.

use bytes::Bytes;

use crate::case::{Case, Kind};
use crate::server::{Answer, Outcome, Refusal};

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
    (
        "Gyre has ORDER BY with IN and DISTINCT or GROUP BY",
        &["and/or static columns (not c", "Cannot page queries with both"],
    ),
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
        let has_own_marker = case.statements.iter().any(|text| text.cql.contains("BATCH USING TIMESTAMP ?"));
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
        let is_moot = says("Key may not be empty") && case.kind == Kind::Select && theirs.rows.len() <= 1;
        return is_moot.then_some("Gyre refuses an empty partition key even in a query that can match nothing");
    }
    let Refusal { code, message } = cassandra.as_ref().err()?;
    let is_sound =
        gyre.as_ref().err().is_none_or(|refusal| matches!(refusal.code.as_str(), "Invalid" | "FunctionFailure"));
    if is_sound && matches!(code.as_str(), "ServerError" | "ReadFailure") {
        return Some("Cassandra throws an exception where Gyre answers or refuses");
    }
    if gyre.is_ok()
        && case.statements.iter().any(|text| text.cql.contains("RENAME IF EXISTS"))
        && message.starts_with("Undefined column")
    {
        return Some("Cassandra ignores the IF EXISTS of ALTER TABLE RENAME");
    }
    if is_sound && message.contains("LegacyTimeUUIDType") {
        return Some("Cassandra gives a function's timeuuid a type that drivers do not know");
    }
    if gyre.is_ok()
        && (message.contains("null value for counter") || message.contains("null value in condition"))
        && case.statements.iter().any(|text| text.cql.contains("IN ()"))
    {
        return Some("Gyre does not look at a null that is for no row");
    }
    if gyre.is_err() && case.batch.is_some() && case.statements.len() > 1 && code == "SyntaxError" {
        return Some("Of two faulty statements in a batch message, Gyre reports the first");
    }
    let has_run = gyre.as_ref().err().is_none_or(|refusal| refusal.code == "FunctionFailure");
    let is_added = |(_, words): &&(_, &[&str])| has_run && words.iter().any(|words| message.contains(words));
    ADDITIONS.iter().find(is_added).map(|(reason, _)| *reason)
}

/// Rows that Cassandra gets wrong and the generators cannot keep away from.
fn wrong_rows(case: &Case, ours: &Answer, theirs: &Answer) -> Option<&'static str> {
    let cql = &case.statements.first()?.cql;
    if ours.columns != theirs.columns {
        return None;
    }
    if ours.rows.len() != theirs.rows.len() {
        let has_uneven_bounds = cql.contains("(c1) > (") && cql.contains("(c1, c2) <= (");
        let has_only_more = ours.rows.iter().all(|row| theirs.rows.contains(row));
        return (has_uneven_bounds && has_only_more).then_some("Cassandra gives a row that `(c1) > (x)` excludes");
    }
    let pairs = ours.rows.iter().zip(&theirs.rows).flat_map(|(ours, theirs)| ours.iter().zip(theirs).enumerate());
    let mut differing = pairs.filter(|(_, (ours, theirs))| ours != theirs).peekable();
    let (at, _) = *differing.peek()?;
    let (name, column_type) = &ours.columns[at];
    if name.contains("..") && format!("{column_type:?}").contains("Duration") {
        return differing
            .all(|(other, _)| other == at)
            .then_some("Cassandra empties the durations in a slice of a map");
    }
    if name == "[json]" && cql.contains('[') {
        let blank =
            |json: &Option<Bytes>| json.as_deref().map(|json| String::from_utf8_lossy(json).replace("null", "\"\""));
        let is_in_list = |json: &Option<Bytes>| {
            json.as_deref().is_some_and(|json| json.windows(5).any(|part| part == b"null]" || part == b"[null"))
        };
        return (differing.all(|(_, (ours, theirs))| is_in_list(ours) && blank(ours) == blank(theirs)))
            .then_some("Cassandra shows a null in a selected list as an empty string in JSON");
    }
    let day = |value: &Option<Bytes>| Some(u32::from_be_bytes(value.as_deref()?.try_into().ok()?));
    let is_rounded_up = |ours, theirs| day(ours).is_some_and(|ours| ours < 1 << 31 && day(theirs) == Some(ours + 1));
    (name.ends_with("as date)") && differing.all(|(other, (ours, theirs))| other == at && is_rounded_up(ours, theirs)))
        .then_some("Cassandra gives a time before 1970 the next day's date")
}

/// Another way to ask Cassandra for rows that it refused, so that Gyre's are still checked.
pub fn rephrase(case: &Case, cassandra: &Outcome) -> Option<(Case, &'static str)> {
    let refusal = cassandra.as_ref().err()?;
    let unpaged = Case { page_size: None, ..case.clone() };
    let cql = &case.statements.first()?.cql;
    if refusal.message.starts_with("Cannot page queries with both ORDER BY and a IN") {
        return Some((unpaged, "Gyre pages IN with ORDER BY (checked against Cassandra unpaged)"));
    }
    if refusal.message.starts_with("The schema has changed since the previous page") {
        return Some((
            unpaged,
            "Another workload changed Cassandra's schema between pages (checked against it unpaged)",
        ));
    }
    if cql.contains("GROUP BY") && matches!(refusal.code.as_str(), "ReadFailure" | "ProtocolError") {
        return Some((unpaged, "Cassandra fails on a later page of GROUP BY (checked against it unpaged)"));
    }
    let needs_filtering =
        ["might involve data filtering", "preceding column"].iter().any(|words| refusal.message.contains(words));
    if case.has_indexes && needs_filtering && case.kind == Kind::Select && !cql.ends_with("ALLOW FILTERING") {
        let mut filtered = case.clone();
        filtered.statements[0].cql += " ALLOW FILTERING";
        return Some((filtered, "Gyre's indexes serve more (checked against Cassandra with ALLOW FILTERING)"));
    }
    None
}
