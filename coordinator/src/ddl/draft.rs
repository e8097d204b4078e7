//! One statement being checked against one schema, and the look-ups that all kinds of statement share.

use std::collections::BTreeMap;
use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::ast::{CodeDefinition, Definition, Expression, QualifiedName};
use gyre_cql::message::{ChangeKind, ChangeTarget, SchemaChange};
use gyre_model::schema::{Function, IndexScope, Keyspace, SchemaEdit, quoted};
use gyre_model::types::text::excerpt;
use gyre_model::{CqlType, Table, Timestamp};
use gyre_ring::Metadata;
use uuid::Uuid;

/// The longest name of a column, a type or a field.
const MAX_NAME_BYTES: usize = 1024;

/// What to announce to the client, or `None` if the statement changes nothing that drivers keep.
pub(super) type Outcome = Result<Option<SchemaChange>, Error>;

/// Gives the value of a term of some type, as a statement in some keyspace writes it.
type Evaluate<'a> = dyn Fn(&Expression, &CqlType, &Keyspace) -> Result<Option<Vec<u8>>, Error> + Sync + 'a;
/// Gives the result of a user's function.
type Call<'a> = dyn Fn(&Function, &[Option<&[u8]>]) -> Result<Option<Vec<u8>>, Error> + Sync + 'a;

pub(super) struct Draft<'a> {
    pub metadata: &'a Metadata,
    /// Gyre's own keyspaces, which no statement changes.
    pub system: &'a BTreeMap<String, Keyspace>,
    pub keyspace_in_use: Option<&'a str>,
    pub default_index_scope: IndexScope,
    pub now: Timestamp,
    /// For new code, or a new table that is not given one.
    pub new_uuid: Uuid,
    pub evaluate: &'a Evaluate<'a>,
    pub call: &'a Call<'a>,
    /// What the statement comes to.
    pub edits: Vec<SchemaEdit>,
    pub warnings: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn define(&mut self, definition: &Definition) -> Outcome {
        use Definition::*;
        let change = match definition {
            CreateKeyspace { name, if_not_exists, options } => self.create_keyspace(name, *if_not_exists, options),
            AlterKeyspace { name, if_exists, options } => self.alter_keyspace(name, *if_exists, options),
            DropKeyspace { name, if_exists } => self.drop_keyspace(name, *if_exists),
            CreateTable(statement) => self.create_table(statement),
            AlterTable { name, if_exists, change } => self.alter_table(name, *if_exists, change),
            DropTable { name, if_exists } => self.drop_table(name, *if_exists),
            Truncate { name } => self.truncate(name),
            CreateType { name, if_not_exists, fields } => self.create_type(name, *if_not_exists, fields),
            AlterType { name, if_exists, change } => self.alter_type(name, *if_exists, change),
            DropType { name, if_exists } => self.drop_type(name, *if_exists),
            CreateIndex(statement) => self.create_index(statement),
            DropIndex { name, if_exists } => self.drop_index(name, *if_exists),
            Code(code) => match &**code {
                CodeDefinition::CreateFunction(statement) => self.create_function(statement),
                CodeDefinition::CreateAggregate(statement) => self.create_aggregate(statement),
                CodeDefinition::CreateObserver(statement) => self.create_observer(statement),
                CodeDefinition::DropFunction(statement) => self.drop_function(statement),
                CodeDefinition::DropAggregate(statement) => self.drop_aggregate(statement),
                CodeDefinition::DropObserver { name, if_exists, on } => {
                    self.drop_observer(name, *if_exists, on.as_ref())
                }
            },
        }?;
        self.check_observers().map(|()| change)
    }

    /// A user's keyspace. If there is none, it is an error unless `if_exists`.
    pub fn find_keyspace(&self, name: &str, if_exists: bool) -> Result<Option<&'a Keyspace>, Error> {
        if self.system.contains_key(name) {
            return Err(Error::Unauthorized(format!("Keyspace {name} is Gyre's own, and cannot be changed")));
        }
        let found = self.metadata.schema.keyspaces.get(name);
        required_unless(if_exists, found, || format!("Keyspace {} does not exist", quoted(name)))
    }

    /// The keyspace in which `name` is to be created.
    pub fn home_of(&self, name: &QualifiedName) -> Result<&'a Keyspace, Error> {
        Ok(self.find_keyspace(keyspace_of(name, self.keyspace_in_use)?, false)?.expect("it is required"))
    }

    /// What `get` finds in the keyspace of `name`. If there is nothing, it is an error unless `if_exists`.
    pub fn find<T>(
        &self,
        what: &str,
        name: &QualifiedName,
        if_exists: bool,
        get: impl FnOnce(&'a Keyspace) -> Option<T>,
    ) -> Result<Option<(&'a Keyspace, T)>, Error> {
        let Some(keyspace) = self.find_keyspace(keyspace_of(name, self.keyspace_in_use)?, if_exists)? else {
            return Ok(None);
        };
        let missing = || format!("{what} {}.{} does not exist", quoted(&keyspace.name), quoted(&name.name));
        required_unless(if_exists, get(keyspace).map(|found| (keyspace, found)), missing)
    }

    pub fn find_table(
        &self,
        name: &QualifiedName,
        if_exists: bool,
    ) -> Result<Option<(&'a Keyspace, &'a Table)>, Error> {
        self.find("Table", name, if_exists, |keyspace| keyspace.tables.get(&name.name).map(Arc::as_ref))
    }

    /// Replaces a table with a changed copy, if it differs.
    pub fn update_table(&mut self, before: &Table, after: Table) -> Outcome {
        if *before == after {
            return Ok(None);
        }
        self.edits.push(SchemaEdit::PutTable(Arc::new(after)));
        announce(ChangeKind::Updated, &before.keyspace, ChangeTarget::Table(before.name.clone()))
    }
}

/// The keyspace that `name` gives, or else the one in use.
pub(crate) fn keyspace_of<'a>(name: &'a QualifiedName, in_use: Option<&'a str>) -> Result<&'a str, Error> {
    let none = || Error::Invalid(format!("No keyspace has been specified: USE one, or write keyspace.{name}"));
    name.keyspace.as_deref().or(in_use).ok_or_else(none)
}

pub(super) fn announce(kind: ChangeKind, keyspace: &str, target: ChangeTarget) -> Outcome {
    Ok(Some(SchemaChange { kind, keyspace: keyspace.to_owned(), target }))
}

/// Checks the name of a keyspace, table or index, which Cassandra's tools use in file names.
pub(super) fn check_plain_name(what: &str, name: &str, max_len: usize) -> Result<(), String> {
    if (1..=max_len).contains(&name.len()) && name.chars().all(is_plain) {
        return Ok(());
    }
    Err(format!("{what} name '{}' is not valid: use 1 to {max_len} letters, digits and underscores", excerpt(name)))
}

pub(super) fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Checks the name of a column, type or field, which may hold any character.
pub(super) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::Invalid(format!("{what} name '{}' is not valid: use 1 to {MAX_NAME_BYTES} bytes", excerpt(name))))
}

pub(super) fn first_repeated<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = std::collections::BTreeSet::new();
    names.into_iter().find(|name| !seen.insert(*name))
}

fn required_unless<T>(optional: bool, found: Option<T>, missing: impl FnOnce() -> String) -> Result<Option<T>, Error> {
    if found.is_none() && !optional { Err(Error::Invalid(missing())) } else { Ok(found) }
}

/// Returns an Invalid error with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err(gyre_cql::Error::Invalid(format!($($message)*)))
    };
}
pub(super) use refuse;
