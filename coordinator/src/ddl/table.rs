//! CREATE TABLE, DROP TABLE and TRUNCATE.

use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::ast::{ColumnDefinition, CreateTable, Ordering, PrimaryKey, QualifiedName};
use gyre_cql::message::{ChangeKind, ChangeTarget};
use gyre_model::schema::{IndexId, Keyspace, SchemaEdit, quoted};
use gyre_model::types::text::excerpt;
use gyre_model::{Column, ColumnId, ColumnKind, CqlType, Table, TableId};
use uuid::Uuid;

use super::draft::{Draft, Outcome, announce, check_name, check_plain_name, first_repeated, keyspace_of, refuse};
use super::options::as_scalar;
use super::types::Resolver;

/// Of a table or an index. It is Cassandra's limit.
pub(super) const MAX_NAME_LEN: usize = 222;
const MAX_COLUMNS: usize = 4096;

impl Draft<'_> {
    pub(super) fn create_table(&mut self, statement: &CreateTable) -> Outcome {
        let (keyspace, name) = (self.home_of(&statement.name)?, &statement.name.name);
        if keyspace.tables.contains_key(name) {
            let exists = Error::AlreadyExists { keyspace: keyspace.name.as_str().into(), table: name.as_str().into() };
            return if statement.if_not_exists { Ok(None) } else { Err(exists) };
        }
        if !statement.options.contains_key("families") {
            check_plain_name("Table", name, MAX_NAME_LEN).map_err(Error::Config)?;
        } else if check_plain_name("Table", &name.replace(['-', '.', ':'], "_"), MAX_NAME_LEN).is_err() {
            let cure = format!("use 1 to {MAX_NAME_LEN} ASCII letters, digits and the marks _ - . :");
            return Err(Error::Config(format!("Table name '{}' is not valid: {cure}", excerpt(name))));
        }
        if statement.compact_storage {
            refuse!("COMPACT STORAGE is not supported: leave it out, and an ordinary table holds the same columns");
        }
        let mut table = declare_table(TableId(self.metadata.schema.unused_id(0)), keyspace, statement)?;
        let mut options = statement.options.clone();
        table.uuid = match options.remove("id") {
            Some(given) => self.unused_uuid(as_scalar("id", &given)?)?,
            None => self.new_uuid,
        };
        self.set_options(&mut table, &options)?;
        self.edits.push(SchemaEdit::PutTable(Arc::new(table)));
        announce(ChangeKind::Created, &keyspace.name, ChangeTarget::Table(name.clone()))
    }

    pub(super) fn drop_table(&mut self, name: &QualifiedName, if_exists: bool) -> Outcome {
        let Some((keyspace, table)) = self.find_table(name, if_exists)? else { return Ok(None) };
        self.edits.push(SchemaEdit::DropTable { keyspace: keyspace.name.clone(), name: table.name.clone() });
        announce(ChangeKind::Dropped, &keyspace.name, ChangeTarget::Table(table.name.clone()))
    }

    /// Under new ids the table and its indexes start empty, and replicas delete the files of the old ones.
    pub(super) fn truncate(&mut self, name: &QualifiedName) -> Outcome {
        if self.system.contains_key(keyspace_of(name, self.keyspace_in_use)?) {
            refuse!("Only users' tables can be truncated, and {name} is in one of Gyre's own keyspaces");
        }
        let mut table = self.find_table(name, false)?.expect("it is required").1.clone();
        let schema = &self.metadata.schema;
        table.id = TableId(schema.unused_id(0));
        table.indexes.iter_mut().zip(1..).for_each(|(index, nth)| index.id = IndexId(schema.unused_id(nth)));
        self.edits.push(SchemaEdit::PutTable(Arc::new(table)));
        Ok(None)
    }

    fn unused_uuid(&self, text: &str) -> Result<Uuid, Error> {
        let uuid = text.parse().map_err(|_| Error::Config(format!("A table's id is a UUID, not '{text}'")))?;
        match self.metadata.schema.tables().find(|table| table.uuid == uuid) {
            Some(table) => Err(Error::AlreadyExists {
                keyspace: table.keyspace.as_str().into(),
                table: table.name.as_str().into(),
            }),
            None => Ok(uuid),
        }
    }
}

/// The table that `statement` declares, before its options are set.
pub fn declare_table(id: TableId, keyspace: &Keyspace, statement: &CreateTable) -> Result<Table, Error> {
    check_column_count(statement.columns.len())?;
    if let Some(name) = first_repeated(statement.columns.iter().map(|column| &column.name)) {
        refuse!("Column {} is declared twice", quoted(name));
    }
    let [PrimaryKey { partition, clustering }] = &statement.primary_keys[..] else {
        refuse!("A table needs exactly one PRIMARY KEY, and {} has {}", statement.name, statement.primary_keys.len());
    };
    if let Some(name) = first_repeated(partition.iter().chain(clustering)) {
        refuse!("Column {} is in the PRIMARY KEY twice", quoted(name));
    }
    let mut resolver = Resolver::new(keyspace);
    let declared =
        statement.columns.iter().zip(0..).map(|(column, id)| new_column(column, ColumnId(id), &mut resolver));
    let mut others = declared.collect::<Result<Vec<_>, _>>()?;

    let mut columns = Vec::new();
    for (names, kind) in [(partition, ColumnKind::PartitionKey), (clustering, ColumnKind::Clustering)] {
        for name in names {
            let Some(position) = others.iter().position(|column| column.name == *name) else {
                refuse!("The PRIMARY KEY names {}, which is not a column of the table", quoted(name));
            };
            columns.push(key_column(others.remove(position), kind)?);
        }
    }
    set_order(&mut columns[partition.len()..], &statement.clustering_order)?;

    if clustering.is_empty()
        && let Some(column) = others.iter().find(|column| column.kind == ColumnKind::Static)
    {
        return Err(needless_static(column));
    }
    let counters = others.iter().filter(|column| column.cql_type == CqlType::Counter).count();
    if counters != 0 && counters != others.len() {
        refuse!("Outside its primary key a table has only counters or none: give the counters a table of their own");
    }
    columns.append(&mut others);
    Ok(Table::new(id, &keyspace.name, &statement.name.name, columns))
}

/// A column outside the primary key.
pub(super) fn new_column(
    declared: &ColumnDefinition,
    id: ColumnId,
    resolver: &mut Resolver<'_>,
) -> Result<Column, Error> {
    check_name("Column", &declared.name)?;
    let kind = if declared.is_static { ColumnKind::Static } else { ColumnKind::Regular };
    Ok(Column {
        id,
        name: declared.name.clone(),
        cql_type: resolver.column(&declared.type_name)?,
        kind,
        descending: false,
    })
}

fn key_column(column: Column, kind: ColumnKind) -> Result<Column, Error> {
    let (name, cql_type) = (quoted(&column.name), &column.cql_type);
    if column.kind == ColumnKind::Static {
        refuse!("Column {name} is in the PRIMARY KEY, so it cannot be static");
    }
    if cql_type.is_multi_cell() {
        refuse!("Column {name} is in the PRIMARY KEY, so it needs frozen<{cql_type}>");
    }
    if cql_type.any(&|inner| *inner == CqlType::Counter) || !cql_type.has_order() {
        refuse!("Column {name} is in the PRIMARY KEY, which cannot hold a counter or a duration");
    }
    Ok(Column { kind, ..column })
}

fn set_order(clustering: &mut [Column], order: &[Ordering]) -> Result<(), Error> {
    if order.len() > clustering.len() || clustering.iter().zip(order).any(|(column, given)| column.name != given.column)
    {
        let names: Vec<_> = clustering.iter().map(|column| quoted(&column.name)).collect();
        refuse!(
            "CLUSTERING ORDER BY must name the clustering columns in order, from the first: ({})",
            names.join(", ")
        );
    }
    clustering.iter_mut().zip(order).for_each(|(column, given)| column.descending = given.descending);
    Ok(())
}

pub(super) fn check_column_count(count: usize) -> Result<(), Error> {
    if count > MAX_COLUMNS {
        refuse!("A table may have at most {MAX_COLUMNS} columns, not {count}: use a map or a clustering column");
    }
    Ok(())
}

pub(super) fn needless_static(column: &Column) -> Error {
    let name = quoted(&column.name);
    Error::Invalid(format!("Column {name} cannot be static: with no clustering column, a partition has only one row"))
}
