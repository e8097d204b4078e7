//! Which permission each read, change of schema and admin verb needs.
//!
//! The match over definitions has no catch-all, so a new one does not compile until it has been decided on. Admin
//! verbs are only words, so one that is not listed is for superusers.

use gyre_cql::Error;
use gyre_cql::ast::{self, Definition, QualifiedName};
use gyre_model::access::Permission::{Alter, Create, Drop, Modify, Select};
use gyre_model::access::{Caller, Resource};
use gyre_model::filter::Operator;
use gyre_model::{Filter, Table, TableId};

use crate::Context;
use crate::ddl::keyspace_of;
use crate::internal::SESSIONS;
use crate::trace::owner_value;

impl Context {
    #[inline]
    pub(crate) fn authorize_read(&self, table: &Table) -> Result<(), Error> {
        if table.id < TableId::FIRST_FOR_USERS {
            if is_public(table) || holds_traces(table) {
                return Ok(());
            }
            // Its lines quote the rows of every role's requests, as traces do.
            if table.name == "coprocessor_log" {
                self.require_on(Select, &SESSIONS)?;
            }
        }
        self.require_on(Select, table)
    }

    /// Narrows the filter of a read to the rows that the caller may see: without SELECT on traces, only its own.
    #[inline]
    pub(crate) fn confine(&self, table: &Table, filter: &mut Filter) -> Result<(), Error> {
        if self.caller != Caller::Unchecked && holds_traces(table) && self.require_on(Select, table).is_err() {
            let owner = table.columns().iter().find(|column| column.name == "role_id").expect("each trace has it");
            let own = Filter::compare(table, owner, Operator::Eq, &[owner_value(self.caller)])?;
            *filter = Filter::And(vec![own, std::mem::replace(filter, Filter::ALL)]);
        }
        Ok(())
    }

    pub(crate) fn authorize_definition(&self, definition: &Definition, in_use: Option<&str>) -> Result<(), Error> {
        use Definition::*;
        let tables_beside = |name| keyspace_of(name, in_use).map(|keyspace| Resource::TablesIn(keyspace.into()));
        let (permission, resource) = match definition {
            CreateKeyspace { .. } => (Create, Resource::Keyspaces),
            AlterKeyspace { name, .. } => (Alter, Resource::Keyspace(name.into())),
            DropKeyspace { name, .. } => {
                if self.metadata.schema.keyspaces.get(name).is_some_and(|keyspace| !keyspace.observers.is_empty()) {
                    self.require_superuser("drop a keyspace that holds observers of the schema or of nodes")?;
                }
                (Drop, Resource::Keyspace(name.into()))
            }
            CreateTable(ast::CreateTable { name, .. }) | CreateType { name, .. } => (Create, tables_beside(name)?),
            AlterTable { name, .. } | CreateIndex(ast::CreateIndex { table: name, .. }) => {
                (Alter, table(name, in_use)?)
            }
            DropTable { name, .. } => (Drop, table(name, in_use)?),
            Truncate { name } => (Modify, table(name, in_use)?),
            AlterType { name, .. } => (Alter, tables_beside(name)?),
            DropType { name, .. } => (Drop, tables_beside(name)?),
            DropIndex { name, .. } => {
                let keyspace = self.metadata.schema.keyspaces.get(keyspace_of(name, in_use)?);
                let Some((table, _)) = keyspace.and_then(|keyspace| keyspace.index(&name.name)) else { return Ok(()) };
                (Alter, Resource::table(table))
            }
            Code(code) => return self.authorize_code(code, in_use),
        };
        self.require(permission, &resource)
    }

    /// Upkeep that changes no row needs ALTER on its subject.
    pub(crate) fn authorize_admin(&self, statement: &ast::Admin, in_use: Option<&str>) -> Result<(), Error> {
        let (verb, rest) = statement.words.split_first().expect("there is a verb");
        let subject = match (verb.name.as_str(), rest) {
            ("flush" | "compact" | "repair", []) => Resource::Keyspaces,
            ("flush" | "compact" | "repair", [QualifiedName { keyspace: None, name }]) => {
                Resource::Keyspace(name.into())
            }
            ("flush" | "compact" | "repair", [name]) | ("rebuild", [_, name, _]) => table(name, in_use)?,
            _ => return self.require_superuser("run this ADMIN statement"),
        };
        self.require(Alter, &subject)
    }
}

pub(super) fn table<'a>(name: &'a QualifiedName, in_use: Option<&'a str>) -> Result<Resource<'a>, Error> {
    Ok(Resource::Table { keyspace: keyspace_of(name, in_use)?.into(), name: name.name.as_str().into() })
}

/// What drivers read to find the nodes and the schema, which Cassandra shows to every role too.
fn is_public(table: &Table) -> bool {
    matches!(
        (table.keyspace.as_str(), table.name.as_str()),
        ("system_schema" | "system_virtual_schema", _)
            | ("system", "local" | "peers" | "peers_v2" | "size_estimates" | "table_estimates")
    )
}

#[inline]
fn holds_traces(table: &Table) -> bool {
    table.id < TableId::FIRST_FOR_USERS && table.keyspace == "system_traces"
}
