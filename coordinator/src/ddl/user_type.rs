//! CREATE, ALTER and DROP TYPE. Tables and types hold copies of the user types in them, so a change rewrites those too.

use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::ast::{QualifiedName, TypeChange, TypeName};
use gyre_cql::message::{ChangeKind, ChangeTarget};
use gyre_model::schema::{Keyspace, SchemaEdit, quoted};
use gyre_model::types::UserType;
use gyre_model::{Column, CqlType, Table};

use super::draft::{Draft, Outcome, announce, check_name, first_repeated, refuse};
use super::types::{Resolver, in_use, map_user_types};

impl<'a> Draft<'a> {
    pub(super) fn create_type(
        &mut self,
        name: &QualifiedName,
        if_not_exists: bool,
        fields: &[(String, TypeName)],
    ) -> Outcome {
        let keyspace = self.home_of(name)?;
        if keyspace.types.contains_key(&name.name) {
            if if_not_exists {
                return Ok(None);
            }
            refuse!("Type {name} already exists: choose another name, or add IF NOT EXISTS");
        }
        check_name("Type", &name.name)?;
        let mut resolver = Resolver::new(keyspace);
        let fields = fields.iter().map(|(field, type_name)| Ok((field.clone(), resolver.field(type_name)?)));
        let fields = fields.collect::<Result<_, Error>>()?;
        let created = UserType { keyspace: keyspace.name.clone(), name: name.name.clone(), fields };
        check_fields(&created)?;
        self.edits.push(SchemaEdit::PutType(Arc::new(created)));
        announce(ChangeKind::Created, &keyspace.name, ChangeTarget::Type(name.name.clone()))
    }

    pub(super) fn alter_type(&mut self, name: &QualifiedName, if_exists: bool, change: &TypeChange) -> Outcome {
        let Some((keyspace, before)) = self.find_type(name, if_exists)? else { return Ok(None) };
        let position = |field: &str| before.fields.iter().position(|(known, _)| known == field);
        let mut after = before.clone();
        match change {
            TypeChange::Add { if_not_exists: true, field, type_name }
                if position(field).is_some()
                    && !matches!(type_name, TypeName::Native(CqlType::Counter) | TypeName::User(_)) => {}
            TypeChange::Add { field, type_name, .. } => {
                let mut resolver = Resolver::new(keyspace);
                resolver.count(before.fields.iter().map(|(_, field)| field))?;
                let added = resolver.field(type_name)?;
                if added.uses(&before.name) {
                    refuse!("Type {name} cannot contain itself, as it would through {added}");
                }
                let is_key_of =
                    |table: &&Arc<Table>| table.partition_key().iter().any(|key| key.cql_type.uses(&before.name));
                if let Some(table) = keyspace.tables.values().find(is_key_of) {
                    refuse!(
                        "Type {name} is in the partition key of {table}, so a new field would change the tokens of its rows"
                    );
                }
                after.fields.push((field.clone(), added));
            }
            TypeChange::Rename { if_exists, names } => {
                for (old, new) in names {
                    match position(old) {
                        Some(position) => after.fields[position].0.clone_from(new),
                        None if *if_exists => {}
                        None => refuse!("Type {name} has no field {}", quoted(old)),
                    }
                }
            }
            TypeChange::AlterFieldType { .. } => refuse!("A field's type cannot be changed: add a new field"),
        }
        check_fields(&after)?;
        if after == *before {
            return Ok(None);
        }
        self.update_users(keyspace, &after)?;
        self.edits.push(SchemaEdit::PutType(Arc::new(after)));
        announce(ChangeKind::Updated, &keyspace.name, ChangeTarget::Type(name.name.clone()))
    }

    pub(super) fn drop_type(&mut self, name: &QualifiedName, if_exists: bool) -> Outcome {
        let Some((keyspace, _)) = self.find_type(name, if_exists)? else { return Ok(None) };
        let types = types_using(keyspace, &name.name).map(|user| format!("type {}", quoted(&user.name)));
        let functions = keyspace.functions.iter().filter(|function| function.types().any(|it| it.uses(&name.name)));
        let types = types.chain(functions.map(|function| format!("function {}", function.signature)));
        let users: Vec<_> =
            types.chain(tables_using(keyspace, &name.name).map(|table| format!("table {table}"))).collect();
        if !users.is_empty() {
            refuse!("Type {name} is still used by {}: drop what uses it first", users.join(", "));
        }
        self.edits.push(SchemaEdit::DropType { keyspace: keyspace.name.clone(), name: name.name.clone() });
        announce(ChangeKind::Dropped, &keyspace.name, ChangeTarget::Type(name.name.clone()))
    }

    fn find_type(&self, name: &QualifiedName, if_exists: bool) -> Result<Option<(&'a Keyspace, &'a UserType)>, Error> {
        self.find("Type", name, if_exists, |keyspace| keyspace.types.get(&name.name).map(Arc::as_ref))
    }

    /// Puts `changed` into every type, function and table that has it.
    fn update_users(&mut self, keyspace: &Keyspace, changed: &UserType) -> Result<(), Error> {
        let fresh = in_use(changed);
        let update = |cql_type: &CqlType| {
            map_user_types(cql_type, &|definition, frozen| CqlType::User {
                definition: if definition.name == fresh.name { fresh.clone() } else { definition },
                frozen,
            })
        };
        self.retype_functions(keyspace, &changed.name, update);
        for user in types_using(keyspace, &changed.name) {
            let mut user = user.clone();
            user.fields.iter_mut().for_each(|(_, field)| *field = update(field));
            Resolver::new(keyspace).count(user.fields.iter().map(|(_, field)| field))?;
            self.edits.push(SchemaEdit::PutType(Arc::new(user)));
        }
        for table in tables_using(keyspace, &changed.name) {
            let columns = table.columns().iter();
            let columns: Vec<_> =
                columns.map(|column| Column { cql_type: update(&column.cql_type), ..column.clone() }).collect();
            Resolver::new(keyspace).count(columns.iter().map(|column| &column.cql_type))?;
            // DESCRIBE could not recreate such a column.
            let is_unfrozen = |column: &&Column| matches!(&column.cql_type, CqlType::User { definition, frozen: false } if definition.name == changed.name);
            if let Some(column) = columns.iter().find(is_unfrozen)
                && let Some((_, field)) = changed.fields.iter().find(|(_, field)| field.is_multi_cell())
            {
                refuse!(
                    "Column {} of {table} has this type and is not frozen, so the field needs frozen<{field}>",
                    quoted(&column.name)
                );
            }
            let mut table = table.clone();
            table.set_columns(columns);
            self.edits.push(SchemaEdit::PutTable(Arc::new(table)));
        }
        Ok(())
    }
}

fn check_fields(user_type: &UserType) -> Result<(), Error> {
    let names = || user_type.fields.iter().map(|(name, _)| name);
    if let Some(name) = first_repeated(names()) {
        refuse!("Type {} would have two fields named {}", quoted(&user_type.name), quoted(name));
    }
    if user_type.fields.is_empty() {
        refuse!("A type needs at least one field");
    }
    names().try_for_each(|name| check_name("Field", name))
}

fn types_using<'a>(keyspace: &'a Keyspace, name: &'a str) -> impl Iterator<Item = &'a UserType> {
    keyspace.types.values().map(Arc::as_ref).filter(|user| user.fields.iter().any(|(_, field)| field.uses(name)))
}

fn tables_using<'a>(keyspace: &'a Keyspace, name: &'a str) -> impl Iterator<Item = &'a Table> {
    keyspace
        .tables
        .values()
        .map(Arc::as_ref)
        .filter(|table| table.columns().iter().any(|column| column.cql_type.uses(name)))
}
