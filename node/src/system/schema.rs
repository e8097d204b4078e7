//! The rows of `system_schema` and `system_virtual_schema`.

use gyre_model::schema::{Index, IndexKind, Keyspace, OptionValue};
use gyre_model::types::text;
use gyre_model::{Column, ColumnKind, CqlType, Table};

use super::row::Row;

/// What the schema table `name` says of one keyspace.
pub(super) fn rows(name: &str, keyspace: &Keyspace) -> Vec<Row> {
    let row = || Row::default().with("keyspace_name", &keyspace.name);
    let tables = keyspace.tables.values();
    match name {
        "keyspaces" => {
            let settings = &keyspace.settings;
            let mut replication = settings.replication.factors();
            replication
                .insert("class".into(), format!("org.apache.cassandra.locator.{}", settings.replication.class()));
            vec![row().with("durable_writes", settings.durable_writes).with_map("replication", replication)]
        }
        "types" => (keyspace.types.values())
            .map(|user_type| {
                let (names, types): (Vec<_>, Vec<_>) = user_type.fields.iter().cloned().unzip();
                row().with("type_name", &user_type.name).with_all("field_names", names).with_all("field_types", types)
            })
            .collect(),
        "tables" => tables.map(|each| table(each)).collect(),
        "columns" => tables
            .flat_map(|table| table.columns().iter().enumerate().map(|(at, each)| column(table, at, each)))
            .collect(),
        "dropped_columns" => tables
            .flat_map(|table| {
                table.dropped.iter().map(|(each, millis)| of_column(table, each).with("dropped_time", millis))
            })
            .collect(),
        "indexes" => tables.flat_map(|table| table.indexes.iter().map(|each| index(table, each))).collect(),
        _ => super::code::definitions(name, keyspace),
    }
}

pub(super) fn of_table(table: &Table) -> Row {
    Row::default().with("keyspace_name", &table.keyspace).with("table_name", &table.name)
}

fn table(table: &Table) -> Row {
    let is_counter = table.is_counter() || table.dropped.iter().any(|(column, _)| column.cql_type == CqlType::Counter);
    let flags = ["compound"].into_iter().chain(is_counter.then_some("counter"));
    let mut row = of_table(table).with("id", table.uuid).with_all("flags", flags);
    row = row.with("dclocal_read_repair_chance", 0).with("read_repair_chance", 0);
    for (name, _, value) in table.options.shown() {
        row = match value {
            OptionValue::Map(entries) => row.with_map(name, entries),
            // Cassandra leaves these null, and older drivers write any option that is not into their DDL.
            OptionValue::Scalar(text) => match (name, text.as_str()) {
                ("allow_auto_snapshot" | "incremental_backups", "true")
                | ("cdc", "false")
                | ("memtable", "default") => row,
                _ => row.with(name, text),
            },
        };
    }
    row
}

fn of_column(table: &Table, column: &Column) -> Row {
    let kind = match column.kind {
        ColumnKind::PartitionKey => "partition_key",
        ColumnKind::Clustering => "clustering",
        ColumnKind::Static => "static",
        ColumnKind::Regular => "regular",
    };
    of_table(table).with("column_name", &column.name).with("kind", kind).with("type", &column.cql_type)
}

fn column(table: &Table, position: usize, column: &Column) -> Row {
    let (position, order) = match column.kind {
        ColumnKind::PartitionKey => (position as i32, "none"),
        ColumnKind::Clustering => {
            ((position - table.partition_key().len()) as i32, if column.descending { "desc" } else { "asc" })
        }
        ColumnKind::Static | ColumnKind::Regular => (-1, "none"),
    };
    let name_bytes = text::format(&CqlType::Blob, column.name.as_bytes());
    of_column(table, column)
        .with("column_name_bytes", name_bytes)
        .with("position", position)
        .with("clustering_order", order)
}

fn index(table: &Table, index: &Index) -> Row {
    let mut options = index.options.clone();
    options.insert("target".into(), index.target(table));
    let class = index.class_name.clone().filter(|_| index.kind != IndexKind::Classic);
    let kind = if class.is_some() { "CUSTOM" } else { "COMPOSITES" };
    options.extend(class.map(|class| ("class_name".into(), class)));
    of_table(table).with("index_name", &index.name).with("kind", kind).with_map("options", options)
}
