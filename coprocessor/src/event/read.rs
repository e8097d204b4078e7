//! Rows that have been read.

use gyre_model::record::{self, Record};
use gyre_model::versions::Address;
use gyre_model::{ColumnKind, Invalid, Row, Seconds, Stamp, Table, Timestamp, key};

use super::{columns, families};
use crate::Value;

/// A row that outlives the reply in which it came.
#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub key: Vec<u8>,
    pub record: Vec<u8>,
    pub statics: Vec<u8>,
}

impl Held {
    pub fn of(row: &Row<'_>) -> Self {
        let [record, statics] = row.records();
        Self { key: row.key().to_vec(), record, statics }
    }

    pub fn row<'a>(&'a self, table: &'a Table, now: Seconds) -> Row<'a> {
        Row::new(table, &self.key, &self.record, &self.statics, now)
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.key.len() + self.record.len() + self.statics.len()
    }

    /// That of its latest write.
    fn stamp(&self) -> Stamp {
        let cells = Record::new(&self.record).cells().chain(Record::new(&self.statics).cells());
        Stamp::forever(cells.map(|cell| cell.stamp.timestamp).max().unwrap_or(Timestamp(0)))
    }

    fn address(&self) -> Address<'_> {
        Address::parse(key::split(&self.key).1).expect("a version has an address")
    }
}

/// The columns of a partition's key.
pub fn show_key<'a>(table: &'a Table, partition: &[u8]) -> Value<'a> {
    if table.is_versioned() {
        return families::show(table, partition, []);
    }
    let key = [partition, key::STATIC].concat();
    columns::show(&Row::new(table, &key, record::EMPTY, record::EMPTY, Seconds(0)), table)
}

/// `held` is one row or, in a table with families, all of one partition.
pub fn show_read<'a>(table: &'a Table, held: &[Held], now: Seconds) -> Value<'a> {
    if table.is_versioned() {
        let cells = held.iter().map(|version| (key::split(&version.key).1, &version.record[..]));
        return families::show(table, key::split(&held[0].key).0, cells);
    }
    columns::show(&held[0].row(table, now), table)
}

/// Makes `held`, which a hook was `shown`, into what the hook has `left`.
pub fn with_changes(
    table: &Table,
    held: &mut Vec<Held>,
    (shown, left): (&Value<'_>, &Value<'_>),
    now: Seconds,
) -> Result<(), Invalid> {
    if table.is_versioned() {
        change_versions(table, held, families::assignments(table, shown, left)?);
        return Ok(());
    }
    let (row, mut assignments) = (&mut held[0], columns::assignments(table, shown, left)?);
    if key::is_static(&row.key) {
        // A partition that has only static data has no row to show the others in.
        assignments.retain(|(at, _)| table.columns()[*at].kind == ColumnKind::Static);
    }
    if !assignments.is_empty() {
        let time = (row.stamp(), now);
        row.statics = columns::assign(table, &row.statics, &assignments, true, time);
        row.record = columns::assign(table, &row.record, &assignments, key::is_static(&row.key), time);
    }
    Ok(())
}

/// A column that is changed keeps only its newest version, so that older ones do not show what the hook hides. One that
/// is added has the newest version of the row.
fn change_versions(table: &Table, held: &mut Vec<Held>, mut assignments: families::Assignments) {
    if assignments.is_empty() {
        return;
    }
    let newest = held.iter().max_by_key(|version| version.address().version).expect("a row has a version");
    let (partition, version, stamp) = (key::split(&newest.key).0.to_vec(), newest.address().version, newest.stamp());
    held.retain_mut(|old| {
        let Some(assignment) = assignments.get_mut(old.address().column) else { return true };
        assignment
            .take()
            .map(|value| old.record = families::with_value(table, &old.record, &value, old.stamp()))
            .is_some()
    });
    held.extend(assignments.into_iter().filter_map(|(column, value)| {
        Some(Held {
            key: [&partition[..], &families::suffix(&column, version)].concat(),
            record: families::with_value(table, record::EMPTY, &value?, stamp),
            statics: record::EMPTY.into(),
        })
    }));
    held.sort_by(|a, b| a.key.cmp(&b.key));
}
