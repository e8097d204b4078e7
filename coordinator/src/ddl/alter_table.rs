//! ALTER TABLE.

use gyre_cql::Error;
use gyre_cql::ast::{ColumnDefinition, QualifiedName, TableChange};
use gyre_model::schema::{Family, Keyspace, quoted};
use gyre_model::types::wire;
use gyre_model::{Column, ColumnKind, CqlType, Table};

use super::draft::{Draft, Outcome, check_name, refuse};
use super::table::{check_column_count, needless_static, new_column};
use super::types::{Resolver, map_user_types};

impl Draft<'_> {
    pub(super) fn alter_table(&mut self, name: &QualifiedName, if_exists: bool, change: &TableChange) -> Outcome {
        let Some((keyspace, before)) = self.find_table(name, if_exists)? else { return Ok(None) };
        let mut table = before.clone();
        match change {
            TableChange::Add { if_not_exists, columns } => add(&mut table, keyspace, columns, *if_not_exists)?,
            TableChange::Drop { if_exists, columns, timestamp } => {
                drop(&mut table, columns, *if_exists, timestamp.unwrap_or(self.now.0) / 1000)?;
            }
            TableChange::Rename { if_exists, names } => rename(&mut table, names, *if_exists)?,
            TableChange::Options(options) if options.contains_key("id") => {
                return Err(Error::Config("A table's id cannot be changed".into()));
            }
            TableChange::Options(options) if options.contains_key("families") && !before.is_versioned() => {
                refuse!("Families decide how a table is stored, so {table} cannot get any: create a new table")
            }
            TableChange::Options(options) => self.set_options(&mut table, options)?,
            TableChange::AlterColumnType { .. } => {
                refuse!("A column's type cannot be changed: add a new column, and copy the values to it")
            }
            TableChange::DropCompactStorage => refuse!("Table {table} does not have COMPACT STORAGE"),
        }
        if table.is_versioned() {
            Family::check_columns(&table)?;
        }
        self.update_table(before, table)
    }
}

/// A new column gets a new id, so it never shows the values of a dropped one that had its name.
fn add(table: &mut Table, keyspace: &Keyspace, added: &[ColumnDefinition], if_not_exists: bool) -> Result<(), Error> {
    check_column_count(added.len())?;
    let mut columns = table.columns().to_vec();
    let mut resolver = Resolver::new(keyspace);
    resolver.count(columns.iter().map(|column| &column.cql_type))?;
    let is_counter = |column: &Column| column.cql_type == CqlType::Counter;
    let has_counters = table.is_counter() || table.dropped.iter().any(|(column, _)| is_counter(column));
    let mut id = table.unused_column_id();
    for declared in added {
        if columns.iter().any(|known| known.name == declared.name) {
            let name = quoted(&declared.name);
            resolver.resolve(&declared.type_name)?;
            if if_not_exists {
                continue;
            }
            refuse!("Table {table} already has a column {name}: choose another name, or write ADD IF NOT EXISTS");
        }
        let column = new_column(declared, id, &mut resolver)?;
        if column.kind == ColumnKind::Static && table.clustering().is_empty() {
            return Err(needless_static(&column));
        }
        if let Some((dropped, _)) = table.dropped.iter().find(|(dropped, _)| dropped.name == column.name) {
            check_return(dropped, &column)?;
        }
        columns.push(column);
        id.0 += 1;
    }
    if let Some(stray) = columns.iter().find(|column| !column.is_primary_key() && is_counter(column) != has_counters) {
        let (holds, name) = (if has_counters { "only counters" } else { "no counters" }, quoted(&stray.name));
        return Err(Error::Config(format!("Table {table} can hold {holds}: put {name} in another table")));
    }
    check_column_count(columns.len())?;
    table.set_columns(columns);
    Ok(())
}

/// Cassandra's rules for reusing a dropped column's name, kept so that a migration that runs here runs there.
fn check_return(dropped: &Column, column: &Column) -> Result<(), Error> {
    use CqlType::*;
    let name = quoted(&column.name);
    let compatible = match (&dropped.cql_type, &without_user_types(&column.cql_type)) {
        (Counter, _) => refuse!("Counter {name} was dropped, and cannot be added again: choose another name"),
        (Ascii, Text) | (TimeUuid, Uuid) | (BigInt, Timestamp) | (Timestamp, BigInt) => true,
        (old, Blob) => wire::fixed_len(old).is_none() && !old.is_multi_cell(),
        (old, new) => old == new,
    };
    if !compatible || dropped.kind != column.kind {
        let kind = if dropped.kind == ColumnKind::Static { " static" } else { "" };
        refuse!(
            "Column {name} was {}{kind} when it was dropped: add it as that, or choose another name",
            dropped.cql_type
        );
    }
    Ok(())
}

fn drop(table: &mut Table, names: &[String], if_exists: bool, dropped_at_millis: i64) -> Result<(), Error> {
    let mut columns = table.columns().to_vec();
    for name in names {
        let Some(position) = position(table, &columns, name, if_exists)? else { continue };
        let column = columns.remove(position);
        if column.is_primary_key() {
            refuse!("Column {} is in the primary key, so it cannot be dropped", quoted(name));
        }
        if matches!(column.cql_type, CqlType::User { frozen: false, .. }) {
            refuse!("Column {} has a user type that is not frozen, so it cannot be dropped", quoted(name));
        }
        check_unindexed(table, &column)?;
        table.dropped.retain(|(earlier, _)| earlier.name != *name);
        table.dropped.push((Column { cql_type: without_user_types(&column.cql_type), ..column }, dropped_at_millis));
    }
    table.set_columns(columns);
    Ok(())
}

fn rename(table: &mut Table, names: &[(String, String)], if_exists: bool) -> Result<(), Error> {
    let mut columns = table.columns().to_vec();
    for (old, new) in names {
        let Some(position) = position(table, &columns, old, if_exists)? else { continue };
        if !columns[position].is_primary_key() {
            refuse!("Only columns of the primary key can be renamed, and {} is not one", quoted(old));
        }
        if columns.iter().any(|column| column.name == *new) {
            refuse!("Table {table} already has a column {}", quoted(new));
        }
        check_name("Column", new)?;
        check_unindexed(table, &columns[position])?;
        columns[position].name.clone_from(new);
    }
    table.set_columns(columns);
    Ok(())
}

fn position(table: &Table, columns: &[Column], name: &str, if_exists: bool) -> Result<Option<usize>, Error> {
    match columns.iter().position(|column| column.name == name) {
        None if !if_exists => refuse!("Undefined column name {} in table {table}", quoted(name)),
        found => Ok(found),
    }
}

fn check_unindexed(table: &Table, column: &Column) -> Result<(), Error> {
    match table.indexes.iter().find(|index| index.terms.column == column.id) {
        Some(index) => refuse!("Column {} is indexed: DROP INDEX {} first", quoted(&column.name), quoted(&index.name)),
        None => Ok(()),
    }
}

/// With tuples in their place, so that a dropped column does not keep its user types from being dropped.
fn without_user_types(cql_type: &CqlType) -> CqlType {
    map_user_types(cql_type, &|user, _| CqlType::Tuple(user.fields.iter().map(|(_, field)| field.clone()).collect()))
}
