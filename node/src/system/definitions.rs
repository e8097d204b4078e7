//! The definitions of Gyre's own keyspaces.

use std::collections::BTreeMap;
use std::sync::Arc;

use gyre_coordinator::{FIRST_VIRTUAL_TABLE, declare_table, internal_tables};
use gyre_cql::ast::{Definition, Statement};
use gyre_model::TableId;
use gyre_model::schema::{Keyspace, KeyspaceSettings, Replication};

pub(super) fn keyspaces() -> BTreeMap<String, Keyspace> {
    let empty = |name: &str| Keyspace::new(name.to_owned(), KeyspaceSettings::new(Replication::Local));
    let mut tables = internal_tables();
    for (piece, id) in gyre_cql::script::split(include_str!("definitions.cql")).zip(FIRST_VIRTUAL_TABLE.0..) {
        let Ok(Statement::Define(Definition::CreateTable(statement))) =
            gyre_cql::parse(piece.text).map(|parsed| parsed.statement)
        else {
            panic!("line {} of the definitions does not create a table", piece.line)
        };
        let keyspace = empty(statement.name.keyspace.as_deref().expect("each names its keyspace"));
        let mut table = declare_table(TableId(id), &keyspace, &statement).expect("our own tables are valid");
        table.options.given = statement.options;
        tables.push(Arc::new(table));
    }
    let mut keyspaces = BTreeMap::new();
    for table in tables {
        let keyspace = keyspaces.entry(table.keyspace.clone()).or_insert_with(|| empty(&table.keyspace));
        keyspace.tables.insert(table.name.clone(), table);
    }
    keyspaces
}
