//! The puts and deletes that a mutation consists of.

use std::borrow::Cow;

use gyre_model::mutation::{Edit, MutationBuilder};
use gyre_model::record::{self, Cell, CellKind, Record};
use gyre_model::schema::{Hook, quoted};
use gyre_model::types::ordered;
use gyre_model::versions::{Address, MARKERS};
use gyre_model::{ColumnKind, Invalid, Mutation, Row, Seconds, Span, Stamp, Table, key};

use super::{columns, families, set_of, show_key};
use crate::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Put,
    Delete,
}

/// What one call of a hook is about.
pub struct Change<'a> {
    pub kind: Kind,
    pub row: Value<'a>,
    /// The hook's second argument.
    pub detail: Value<'a>,
    pub stamp: Stamp,
    /// The position of its edit in the mutation.
    edit: usize,
}

impl Kind {
    pub fn before(self) -> Hook {
        if self == Self::Put { Hook::BeforePut } else { Hook::BeforeDelete }
    }

    pub fn after(self) -> Hook {
        if self == Self::Put { Hook::AfterPut } else { Hook::AfterDelete }
    }
}

/// An edit that only removes is a delete, and any other is a put. Static columns are shown with each row that is put,
/// and by themselves if there is none. In a table with families, all that is put is one change, after the deletes.
pub fn changes<'a>(table: &'a Table, mutation: &Mutation) -> Vec<Change<'a>> {
    let (partition, mut changes) = (mutation.partition(), Vec::new());
    let is_row_put =
        |edit: &Edit<'_>| matches!(edit, Edit::Put { suffix, record } if *suffix != key::STATIC && is_put(record));
    let puts_row = mutation.edits().any(|edit| is_row_put(&edit));
    let statics = mutation.edits().find_map(|edit| match edit {
        Edit::Put { suffix: key::STATIC, record } if puts_row => Some(record),
        _ => None,
    });
    let mut versions = Vec::new();
    for (at, edit) in mutation.edits().enumerate() {
        let (kind, (row, detail), stamp) = match edit {
            Edit::Erase { start, end, deletion } => {
                (Kind::Delete, range(table, partition, start, end), Stamp::forever(deletion.timestamp))
            }
            Edit::Put { record, .. } if !Record::new(record).has_row() => continue,
            Edit::Put { suffix, record } if table.is_versioned() && is_put(record) && !suffix.starts_with(MARKERS) => {
                versions.push((at, suffix, record));
                continue;
            }
            Edit::Put { suffix, record } if table.is_versioned() => {
                (Kind::Delete, deleted_versions(table, partition, suffix), stamp_of(table, record))
            }
            Edit::Put { suffix: key::STATIC, .. } if statics.is_some() => continue,
            Edit::Put { suffix, record } => {
                let kind = if is_put(record) { Kind::Put } else { Kind::Delete };
                let statics = statics.filter(|_| kind == Kind::Put).or((suffix == key::STATIC).then_some(record));
                (kind, one_row(table, &[partition, suffix].concat(), record, statics), stamp_of(table, record))
            }
        };
        changes.push(Change { kind, row, detail, stamp, edit: at });
    }
    if let Some(&(edit, _, record)) = versions.first() {
        let row = families::show(table, partition, versions.iter().map(|&(_, suffix, record)| (suffix, record)));
        changes.push(Change {
            kind: Kind::Put,
            row,
            detail: nothing_in_part([]),
            stamp: stamp_of(table, record),
            edit,
        });
    }
    changes
}

/// Whether a mutation does more than remove.
pub fn puts_anything(mutation: &Mutation) -> bool {
    mutation.edits().any(|edit| matches!(edit, Edit::Put { record, .. } if is_put(record)))
}

/// The mutation whose puts are as hooks have left them, unless that is the same.
pub fn amend(
    table: &Table,
    mutation: &Mutation,
    left: &[(&Change<'_>, Value<'_>)],
    now: Seconds,
) -> Result<Option<Mutation>, Invalid> {
    let mut draft = Draft { edits: Vec::new(), original: mutation };
    for (change, row) in left {
        match table.is_versioned() {
            true => draft.assign_versions(table, change, families::assignments(table, &change.row, row)?),
            false => draft.assign_columns(table, change, columns::assignments(table, &change.row, row)?, now)?,
        }
    }
    Ok(draft.finish())
}

/// The rows that a mutation puts, once one of them has been changed.
struct Draft<'a> {
    original: &'a Mutation,
    /// A suffix and a record for each edit, or `None` for a deleted range.
    edits: Vec<Option<[Cow<'a, [u8]>; 2]>>,
}

impl<'a> Draft<'a> {
    fn assign_columns(
        &mut self,
        table: &Table,
        change: &Change<'_>,
        assignments: Vec<columns::Assignment>,
        now: Seconds,
    ) -> Result<(), Invalid> {
        let (mut has_statics, mut has_regulars) = (false, false);
        for column in assignments.iter().map(|(at, _)| &table.columns()[*at]) {
            if table.is_counter() || *change.detail.get("partial").get(&column.name) != Value::Nil {
                let name = quoted(&column.name);
                return Err(Invalid(format!(
                    "column {name} cannot be set in a write that only adds to or takes from it"
                )));
            }
            *(if column.kind == ColumnKind::Static { &mut has_statics } else { &mut has_regulars }) = true;
        }
        if has_regulars {
            let [suffix, record] = self.edits()[change.edit].as_mut().expect("it is a put");
            if **suffix == *key::STATIC {
                return Err(Invalid("this write names no row, so only static columns can be set".into()));
            }
            *record = columns::assign(table, record, &assignments, false, (change.stamp, now)).into();
        }
        if has_statics {
            let is_static = |edit: &Option<[Cow<'_, [u8]>; 2]>| edit.as_ref().is_some_and(|it| *it[0] == *key::STATIC);
            let at = self.edits().iter().rposition(is_static).unwrap_or_else(|| {
                self.edits.push(Some([key::STATIC.into(), record::EMPTY.into()]));
                self.edits.len() - 1
            });
            let [_, record] = self.edits[at].as_mut().expect("it is a put");
            *record = columns::assign(table, record, &assignments, true, (change.stamp, now)).into();
        }
        Ok(())
    }

    fn assign_versions(&mut self, table: &Table, change: &Change<'_>, assignments: families::Assignments) {
        if assignments.is_empty() {
            return;
        }
        let [first, _] = self.edits()[change.edit].as_ref().expect("it is a put");
        let (version, mut added) = (Address::parse(first).expect("it is a version").version, assignments.clone());
        for [suffix, record] in self.edits.iter_mut().flatten().filter(|[_, record]| is_put(record)) {
            let column = Address::parse(suffix).expect("it is a version").column;
            added.remove(column);
            match assignments.get(column) {
                Some(Some(value)) => *record = families::with_value(table, record, value, change.stamp).into(),
                Some(None) => *record = record::EMPTY.into(),
                None => {}
            }
        }
        for (column, value) in added.into_iter().filter_map(|(column, value)| Some((column, value?))) {
            let record = families::with_value(table, record::EMPTY, &value, change.stamp);
            self.edits.push(Some([families::suffix(&column, version).into(), record.into()]));
        }
    }

    fn edits(&mut self) -> &mut Vec<Option<[Cow<'a, [u8]>; 2]>> {
        if self.edits.is_empty() {
            self.edits.extend(self.original.edits().map(|edit| match edit {
                Edit::Put { suffix, record } => Some([suffix.into(), record.into()]),
                Edit::Erase { .. } => None,
            }));
        }
        &mut self.edits
    }

    fn finish(self) -> Option<Mutation> {
        if self.edits.is_empty() {
            return None;
        }
        let mut mutation = MutationBuilder::new(self.original.table(), self.original.partition());
        for edit in self.original.edits() {
            if let Edit::Erase { start, end, deletion } = edit {
                mutation.erase(&Span { start: start.into(), end: end.into() }, deletion);
            }
        }
        for [suffix, record] in self.edits.iter().flatten().filter(|[_, record]| Record::new(record).has_row()) {
            mutation.put_with(suffix, |out| out.extend_from_slice(record));
        }
        Some(mutation.finish())
    }
}

fn is_put(record: &[u8]) -> bool {
    let record = Record::new(record);
    record.header.marker.is_some() || record.cells().any(|cell| cell.kind == CellKind::Value)
}

/// The stamp that the statement behind a record was given.
fn stamp_of(table: &Table, record: &[u8]) -> Stamp {
    let record = Record::new(record);
    let value = || record.cells().find(|cell| cell.kind == CellKind::Value).map(|cell| cell.stamp);
    record.header.marker.or_else(value).unwrap_or_else(|| {
        let last = record.cells().map(|cell| cell.stamp.timestamp).fold(record.header.deletion.timestamp, Ord::max);
        Stamp { ttl_seconds: table.options.default_ttl_seconds, ..Stamp::forever(last) }
    })
}

/// The row and the detail of a change to one row.
fn one_row<'a>(table: &'a Table, key: &[u8], record: &[u8], statics: Option<&[u8]>) -> (Value<'a>, Value<'a>) {
    let statics = statics.unwrap_or(record::EMPTY);
    // At the first second, nothing has expired.
    let row = Row::new(table, key, record, statics, Seconds(0));
    let cells = || Record::new(record).cells().chain(Record::new(statics).cells());
    let (mut cleared, mut partial, mut last) = (Vec::new(), Vec::new(), None);
    // A column's first cell tells whether the whole of it is written.
    for Cell { column, path, kind, .. } in cells().filter(|cell| last.replace(cell.column) != Some(cell.column)) {
        let Some(at) = table.position(column) else { continue };
        let name = table.columns()[at].name.as_str();
        match kind {
            _ if !path.is_empty() => partial.push(name),
            CellKind::Value if table.is_counter() => partial.push(name),
            CellKind::Tombstone if row.cells(at).next().is_none() => cleared.push(name),
            _ => {}
        }
    }
    let mut detail = vec![("cleared", set_of(cleared)), ("partial", set_of(partial))];
    if !is_put(record) {
        let is_whole = !Record::new(record).header.deletion.is_none();
        detail.push(("extent", if is_whole { "row" } else { "columns" }.into()));
    }
    (columns::show(&row, table), Value::table(detail))
}

/// The row and the detail of a deleted range. The row has the clustering values that the whole range shares.
fn range<'a>(table: &'a Table, partition: &[u8], start: &[u8], end: &[u8]) -> (Value<'a>, Value<'a>) {
    if table.is_versioned() && Address::parse(start).is_some_and(|address| end.starts_with(address.column)) {
        return deleted_versions(table, partition, start);
    }
    let Value::Table(mut row) = show_key(table, partition) else { unreachable!("a key is a table") };
    let mut rest = start.strip_prefix(key::ROWS).unwrap_or_default();
    for column in table.clustering().iter().filter(|_| !table.is_versioned()) {
        let mut value = Vec::new();
        if matches!(rest, [] | [0xff, ..]) {
            break;
        }
        rest = ordered::decode(&column.cql_type, rest, column.descending, &mut value);
        if !end.starts_with(&start[..start.len() - rest.len()]) {
            break;
        }
        row.push((column.name.as_str().into(), Value::from_wire(&column.cql_type, Some(value.into()))));
    }
    let extent = match (start.is_empty(), table.is_versioned() || table.clustering().is_empty()) {
        (true, true) => "row",
        (true, false) => "partition",
        (false, _) => "range",
    };
    (Value::Table(row), nothing_in_part([("extent", extent.into())]))
}

/// The row and the detail of deleting a column, or of a marker.
fn deleted_versions<'a>(table: &'a Table, partition: &[u8], suffix: &[u8]) -> (Value<'a>, Value<'a>) {
    let address = Address::parse(suffix).expect("it is a version");
    let detail = match (suffix.starts_with(MARKERS), address.qualifier().into_owned()) {
        (true, family) if family.is_empty() => nothing_in_part([("extent", "row".into())]),
        (true, family) => nothing_in_part([("extent", "family".into()), ("family", Value::Bytes(family.into()))]),
        (false, _) => nothing_in_part([("extent", "columns".into()), ("cleared", set_of([families::name(&address)]))]),
    };
    (show_key(table, partition), detail)
}

/// A detail in which `cleared` and `partial` are empty, unless `fields` has them.
fn nothing_in_part<'a, const N: usize>(fields: [(&'a str, Value<'a>); N]) -> Value<'a> {
    Value::table(["cleared", "partial"].map(|name| (name, Value::Table(Vec::new()))).into_iter().chain(fields))
}
