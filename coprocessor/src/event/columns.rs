//! The rows of a table that has no families.

use std::borrow::Cow;

use gyre_model::mutation::RowBuilder;
use gyre_model::record::{self, Record};
use gyre_model::schema::quoted;
use gyre_model::{ColumnKind, Invalid, Row, Seconds, Stamp, Table};

use crate::Value;

/// The position of a column, and its new value.
pub(super) type Assignment = (usize, Option<Vec<u8>>);

pub(super) fn show<'a>(row: &Row<'_>, table: &'a Table) -> Value<'a> {
    let columns = table.columns().iter().enumerate();
    Value::table(columns.map(|(at, column)| {
        (column.name.as_str(), Value::from_wire(&column.cql_type, row.value(at).map(|it| it.into_owned().into())))
    }))
}

/// What a hook has changed in a row.
pub(super) fn assignments(table: &Table, shown: &Value<'_>, left: &Value<'_>) -> Result<Vec<Assignment>, Invalid> {
    let mut sides = vec![[&Value::Nil; 2]; table.columns().len()];
    for (side, row) in [shown, left].into_iter().enumerate() {
        // Columns mostly come in their order, so the search starts after the last one.
        let mut from = 0;
        for (key, value) in row.entries() {
            let is_named = |&at: &usize| key.bytes() == Some(table.columns()[at].name.as_bytes());
            let at = (from..sides.len()).chain(0..from).find(is_named);
            let at = at.ok_or_else(|| Invalid(format!("{table} has no column {}", key.describe())))?;
            (sides[at][side], from) = (value, at + 1);
        }
    }
    let mut assignments = Vec::new();
    for (at, [old, new]) in sides.into_iter().enumerate().filter(|(_, [old, new])| old != new) {
        let column = &table.columns()[at];
        let name = || quoted(&column.name);
        let value = new.to_wire(&column.cql_type).map_err(|cause| Invalid(format!("column {}: {cause}", name())))?;
        // A table may only have come back in another order.
        if old.to_wire(&column.cql_type).is_ok_and(|old| old == value) {
            continue;
        } else if column.is_primary_key() {
            return Err(Invalid(format!("column {} is part of the primary key, and cannot be changed", name())));
        }
        assignments.push((at, value));
    }
    Ok(assignments)
}

/// The record of a row or, with `is_static`, of its static row, with the assignments that concern it.
pub(super) fn assign(
    table: &Table,
    old: &[u8],
    assignments: &[Assignment],
    is_static: bool,
    (stamp, now): (Stamp, Seconds),
) -> Vec<u8> {
    let assigned = || {
        let columns = assignments.iter().map(|(at, value)| (&table.columns()[*at], value));
        columns.filter(|(column, _)| (column.kind == ColumnKind::Static) == is_static)
    };
    let (mut builder, mut new) = (RowBuilder::new(stamp.timestamp, now, stamp.ttl_seconds), Vec::with_capacity(64));
    assigned().for_each(|(column, value)| builder.assign(column, value.as_deref().map(Cow::Borrowed)));
    builder.write(&mut new);

    let (old, mut merged) = (Record::new(old), Vec::with_capacity(old.len() + new.len()));
    let kept = old.cells().filter(|cell| assigned().all(|(column, _)| column.id != cell.column));
    let mut cells: Vec<_> = kept.chain(Record::new(&new).cells()).collect();
    cells.sort_by_key(|cell| cell.column);
    record::write(&old.header, cells, &mut merged);
    merged
}
