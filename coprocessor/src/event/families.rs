//! The rows of a table with families.

use std::collections::BTreeMap;

use gyre_model::record::{self, Cell, CellKind, Record};
use gyre_model::versions::{self, Address};
use gyre_model::{Invalid, Stamp, Table, key};

use crate::Value;

/// By the prefix of its suffixes, each column's new value, or `None` if it is removed.
pub(super) type Assignments = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

pub(super) const KEY: &str = "key";

/// `cells` are suffixes with their records. Of several in a row for one column, the first is shown.
pub(super) fn show<'a, 'c>(
    table: &Table,
    partition: &[u8],
    cells: impl IntoIterator<Item = (&'c [u8], &'c [u8])>,
) -> Value<'a> {
    let (value_column, mut last) = (versions::value_column(table).1, &[][..]);
    let mut entries = vec![(KEY.into(), Value::Bytes(key::wire(partition).into_owned().into()))];
    for (suffix, record) in cells {
        if let Some(address) = Address::parse(suffix).filter(|address| address.column != last) {
            let cell = Record::new(record).cells().find(|cell| cell.column == value_column);
            entries.push((name(&address), Value::Bytes(cell.map_or(Vec::new(), |cell| cell.value.into()).into())));
            last = address.column;
        }
    }
    Value::Table(entries)
}

pub(super) fn name<'a>(address: &Address<'_>) -> Value<'a> {
    Value::Bytes([&address.family()[..], b":", &address.qualifier()].concat().into())
}

/// What a hook has changed in a row.
pub(super) fn assignments(table: &Table, shown: &Value<'_>, left: &Value<'_>) -> Result<Assignments, Invalid> {
    if shown.get(KEY) != left.get(KEY) {
        return Err(Invalid("the key of a row cannot be changed".into()));
    }
    let mut old: BTreeMap<_, _> = shown.entries().iter().map(|(name, value)| (name.bytes(), (name, value))).collect();
    let mut assignments = Assignments::new();
    for (name, value) in left.entries() {
        if old.remove(&name.bytes()).is_some_and(|(_, old)| old == value) {
            continue;
        }
        let (column, family) = column(name)?;
        if !str::from_utf8(family).is_ok_and(|family| table.options.families.contains_key(family)) {
            return Err(Invalid(format!("{table} has no family for the column {}", name.describe())));
        }
        let value = value.to_wire(&gyre_model::CqlType::Blob);
        let cure = |cause| Invalid(format!("column {}: {cause}: use tostring or string.pack", name.describe()));
        assignments.insert(column, value.map_err(cure)?);
    }
    for (name, _) in old.into_values() {
        assignments.insert(column(name)?.0, None);
    }
    Ok(assignments)
}

/// `old` with another value.
pub(super) fn with_value(table: &Table, old: &[u8], value: &[u8], stamp: Stamp) -> Vec<u8> {
    let (old, column, mut new) = (Record::new(old), versions::value_column(table).1, Vec::new());
    let mut cells: Vec<_> = old.cells().filter(|cell| cell.column != column).collect();
    cells.push(Cell { column, path: &[], kind: CellKind::Value, stamp, value });
    cells.sort_by_key(|cell| cell.column);
    record::write(&old.header, cells, &mut new);
    new
}

pub(super) fn suffix(column: &[u8], version: i64) -> Vec<u8> {
    let mut suffix = column.to_vec();
    versions::push_version(&mut suffix, version);
    suffix
}

/// The prefix of a column's suffixes, and its family.
fn column<'v>(name: &'v Value<'_>) -> Result<(Vec<u8>, &'v [u8]), Invalid> {
    let bytes = name.bytes().filter(|bytes| bytes.len() <= key::MAX_KEY_BYTES).unwrap_or_default();
    let colon = bytes.iter().position(|&byte| byte == b':');
    let colon = colon.ok_or_else(|| Invalid(format!("{} is no column: write family:qualifier", name.describe())))?;
    Ok((versions::column(&bytes[..colon], &bytes[colon + 1..]), &bytes[..colon]))
}
