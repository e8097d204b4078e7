//! The schema: keyspaces, tables, user types, indexes and users' code, as values that change only by [`SchemaEdit`]s.

mod code;
mod family;
mod index;
mod index_options;
mod keyspace;
mod name;
mod options;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use code::{Code, Function, Hook, Observer, Signature, UserAggregate, Watched};
pub use family::Family;
pub use index::{Index, IndexId, IndexKind};
pub use keyspace::{IndexScope, Keyspace, KeyspaceSettings, Replication};
pub use name::{is_reserved, quoted};
pub use options::{OptionValue, TableOptions};
use serde::{Deserialize, Serialize};
pub use table::{Column, ColumnId, ColumnKind, Table, TableId};
use uuid::Uuid;

use crate::types::UserType;

/// The users' keyspaces. Those that Gyre itself defines are not in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// What drivers compare to see that nodes agree.
    pub version: Uuid,
    pub keyspaces: BTreeMap<String, Keyspace>,
    /// How many ids of tables and indexes have been given out.
    pub ids_taken: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SchemaEdit {
    /// Creates a keyspace, or changes its settings.
    PutKeyspace {
        name: String,
        settings: KeyspaceSettings,
    },
    DropKeyspace {
        name: String,
    },
    /// Creates or replaces the table of that name. Under a new id it starts empty, which is how TRUNCATE works.
    PutTable(Arc<Table>),
    DropTable {
        keyspace: String,
        name: String,
    },
    PutType(Arc<UserType>),
    DropType {
        keyspace: String,
        name: String,
    },
    /// Creates or replaces the one with that signature.
    PutFunction(Arc<Function>),
    PutAggregate(Arc<UserAggregate>),
    /// Drops the function or aggregate.
    DropRoutine(Signature),
    /// For an observer of the schema or of nodes. Those of a table are part of it.
    PutObserver(Arc<Observer>),
    DropObserver {
        keyspace: String,
        name: String,
    },
}

impl Schema {
    pub fn table(&self, keyspace: &str, name: &str) -> Option<&Arc<Table>> {
        self.keyspaces.get(keyspace)?.tables.get(name)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.keyspaces.values().flat_map(|keyspace| keyspace.tables.values())
    }

    /// Those of the schema and of nodes, in the order in which they run.
    pub fn observers(&self) -> impl Iterator<Item = &Arc<Observer>> {
        self.keyspaces.values().flat_map(|keyspace| keyspace.observers.values())
    }

    /// The `nth` id, from zero, that no table or index has ever had.
    pub fn unused_id(&self, nth: u32) -> u32 {
        TableId::FIRST_FOR_USERS.0 + self.ids_taken + nth
    }

    /// Applies an edit that was checked against this very schema.
    pub fn apply(&mut self, edit: SchemaEdit) {
        match edit {
            SchemaEdit::PutKeyspace { name, settings } => match self.keyspaces.get_mut(&name) {
                Some(keyspace) => keyspace.settings = settings,
                None => _ = self.keyspaces.insert(name.clone(), Keyspace::new(name, settings)),
            },
            SchemaEdit::DropKeyspace { name } => _ = self.keyspaces.remove(&name),
            SchemaEdit::PutTable(table) => {
                let highest = table.indexes.iter().map(|index| index.id.0).fold(table.id.0, u32::max);
                self.ids_taken = self.ids_taken.max((highest + 1).saturating_sub(TableId::FIRST_FOR_USERS.0));
                self.keyspace_mut(&table.keyspace).tables.insert(table.name.clone(), table);
            }
            SchemaEdit::DropTable { keyspace, name } => _ = self.keyspace_mut(&keyspace).tables.remove(&name),
            SchemaEdit::PutType(user_type) => {
                self.keyspace_mut(&user_type.keyspace).types.insert(user_type.name.clone(), user_type);
            }
            SchemaEdit::DropType { keyspace, name } => _ = self.keyspace_mut(&keyspace).types.remove(&name),
            SchemaEdit::PutFunction(function) => {
                put(&mut self.keyspace_mut(&function.signature.keyspace).functions, function, |it| &it.signature);
            }
            SchemaEdit::PutAggregate(aggregate) => {
                put(&mut self.keyspace_mut(&aggregate.signature.keyspace).aggregates, aggregate, |it| &it.signature);
            }
            SchemaEdit::DropRoutine(signature) => {
                let keyspace = self.keyspace_mut(&signature.keyspace);
                keyspace.functions.retain(|function| function.signature != signature);
                keyspace.aggregates.retain(|aggregate| aggregate.signature != signature);
            }
            SchemaEdit::PutObserver(observer) => {
                self.keyspace_mut(&observer.keyspace).observers.insert(observer.name.clone(), observer);
            }
            SchemaEdit::DropObserver { keyspace, name } => _ = self.keyspace_mut(&keyspace).observers.remove(&name),
        }
    }

    fn keyspace_mut(&mut self, name: &str) -> &mut Keyspace {
        self.keyspaces.get_mut(name).expect("an edit names a keyspace that exists")
    }
}

/// Types are compared by name, since a user type may just have gained a field.
fn put<T>(sorted: &mut Vec<Arc<T>>, new: Arc<T>, signature: impl Fn(&T) -> &Signature) {
    let order = |it: &Arc<T>| (signature(it).name.clone(), signature(it).argument_types());
    match sorted.binary_search_by_key(&order(&new), order) {
        Ok(at) => sorted[at] = new,
        Err(at) => sorted.insert(at, new),
    }
}
