//! The schema: keyspaces, tables, user types and indexes, as values that change only by [`SchemaEdit`]s.

mod family;
mod index;
mod index_options;
mod keyspace;
mod name;
mod options;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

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
}

impl Schema {
    pub fn table(&self, keyspace: &str, name: &str) -> Option<&Arc<Table>> {
        self.keyspaces.get(keyspace)?.tables.get(name)
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.keyspaces.values().flat_map(|keyspace| keyspace.tables.values())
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
        }
    }

    fn keyspace_mut(&mut self, name: &str) -> &mut Keyspace {
        self.keyspaces.get_mut(name).expect("an edit names a keyspace that exists")
    }
}
