//! Creating the keyspaces, types, tables, indexes and code that a snapshot describes.

use std::sync::Arc;

use gyre_cql::Error;
use gyre_model::access::Caller;
use gyre_model::schema::{Code, Function, IndexId, KeyspaceSettings, Observer, Replication, SchemaEdit, quoted};
use gyre_model::types::UserType;
use gyre_model::{Column, CqlType, Schema, Table, TableId};
use gyre_ring::message::{Admin, PartDescription};
use gyre_ring::{Change, Metadata, ProposeError};
use uuid::Uuid;

use super::draft::{check_plain_name, refuse};
use super::types::map_user_types;
use super::{keyspace, no_majority, table};
use crate::{Context, Coordinator};

/// A table of a snapshot, and the name that it is to have.
pub(crate) struct Revival<'a> {
    pub description: &'a PartDescription,
    pub keyspace: &'a str,
    pub name: &'a str,
}

/// Edits, and the schema that they have led to so far.
struct Sketch<'a> {
    metadata: &'a Metadata,
    schema: Schema,
    edits: Vec<SchemaEdit>,
    warnings: Vec<String>,
}

impl Coordinator {
    /// Returns the new tables, which are empty. Each takes the place of any of its name that holds nothing.
    pub(crate) async fn revive(&self, revivals: &[Revival<'_>], context: &Context) -> Result<Vec<Arc<Table>>, Error> {
        let log = &self.services.log;
        for Revival { keyspace, name, .. } in revivals {
            check_plain_name("Keyspace", keyspace, keyspace::MAX_NAME_LEN).map_err(Error::Invalid)?;
            check_plain_name("Table", name, table::MAX_NAME_LEN).map_err(Error::Invalid)?;
            if self.services.system.keyspaces().contains_key(*keyspace) {
                refuse!("Keyspace {keyspace} is Gyre's own: choose another name");
            }
        }
        loop {
            log.catch_up().await.map_err(|cause| no_majority(cause, "Nothing was changed"))?;
            let metadata = log.current();
            self.check_empty(revivals, &metadata, context).await?;
            let schema = metadata.schema.clone();
            let mut sketch = Sketch { metadata: &metadata, schema, edits: Vec::new(), warnings: Vec::new() };
            let tables =
                revivals.iter().map(|it| sketch.add(it, &|| self.time_uuid())).collect::<Result<Vec<_>, _>>()?;
            let (based_on, version) = (metadata.schema.version, self.random_uuid());
            match log
                .propose(Change::Schema { based_on, version, edits: sketch.edits, author: Caller::Unchecked })
                .await
            {
                Ok(epoch) => _ = self.ask_briefly(&metadata.in_service(), Admin::Ping, epoch).await,
                Err(ProposeError::Conflict(_)) => continue,
                Err(ProposeError::NoMajority(cause)) => {
                    return Err(no_majority(cause, "The tables may still be created, empty, when they are back"));
                }
            }
            sketch.warnings.into_iter().for_each(|warning| context.warn(warning));
            self.review_dropped(&metadata, context).await;
            return Ok(tables);
        }
    }

    async fn check_empty(&self, revivals: &[Revival<'_>], metadata: &Metadata, context: &Context) -> Result<(), Error> {
        let existing: Vec<_> = revivals.iter().filter_map(|it| metadata.schema.table(it.keyspace, it.name)).collect();
        let Some(first) = existing.first() else { return Ok(()) };
        let cure = "restore under another name with AS";
        let outcomes = self.reports(&metadata.in_service(), metadata).await;
        let reports = || outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().ok()).flatten();
        for table in &existing {
            if reports().any(|it| it.table == table.id && (it.rows > 0 || it.sstables > 0 || !it.damage.is_empty())) {
                refuse!("Table {table} holds rows or deletions: {cure}, or TRUNCATE it first");
            }
        }
        if outcomes.iter().any(|(_, outcome)| outcome.is_err()) {
            refuse!(
                "Only all nodes can tell that {first} is empty: start them, or {cure}. {}",
                context.setbacks(&outcomes)
            );
        }
        Ok(())
    }
}

impl Sketch<'_> {
    fn add(&mut self, revival: &Revival<'_>, new_uuid: &dyn Fn() -> Uuid) -> Result<Arc<Table>, Error> {
        let Revival { description, keyspace, name } = *revival;
        let is_new = !self.schema.keyspaces.contains_key(keyspace);
        if is_new {
            let settings = self.fit(keyspace, description.settings.clone())?;
            self.edit(SchemaEdit::PutKeyspace { name: keyspace.into(), settings });
        }
        self.add_types(description, keyspace)?;
        if is_new {
            self.add_code(description, keyspace, new_uuid);
        }

        let mut table = Table::clone(&description.table);
        (table.keyspace, table.name) = (keyspace.into(), name.into());
        let rehomed = |column: &Column| Column { cql_type: rehome(&column.cql_type, keyspace), ..column.clone() };
        table.set_columns(table.columns().iter().map(rehomed).collect());
        table.dropped.iter_mut().for_each(|(column, _)| *column = rehomed(column));
        if let Some(old) = self.schema.table(keyspace, name)
            && (old.columns() != table.columns()
                || old.options != table.options
                || !index_names(old).eq(index_names(&table)))
        {
            self.warnings
                .push(format!("{table} was empty, and now has the columns, options and indexes of the snapshot"));
        }
        (table.id, table.uuid) = (TableId(self.schema.unused_id(0)), new_uuid());
        table.observers = self.observers_for(&table, new_uuid);
        for at in 0..table.indexes.len() {
            table.indexes[at].id = IndexId(self.schema.unused_id(at as u32 + 1));
            table.indexes[at].name = self.free_index_name(&table, at);
        }
        let table = Arc::new(table);
        self.edit(SchemaEdit::PutTable(table.clone()));
        Ok(table)
    }

    /// A new keyspace gets all the types, and one that was there before only those that the table needs.
    fn add_types(&mut self, description: &PartDescription, keyspace: &str) -> Result<(), Error> {
        let is_new = !self.metadata.schema.keyspaces.contains_key(keyspace);
        let is_used = |name: &str| description.table.columns().iter().any(|column| column.cql_type.uses(name));
        for saved in description.types.iter().filter(|saved| is_new || is_used(&saved.name)) {
            let saved = rehome_definition(saved, keyspace);
            match self.schema.keyspaces[keyspace].types.get(&saved.name) {
                None => self.edit(SchemaEdit::PutType(saved)),
                Some(present) if *present == saved => {}
                Some(_) => refuse!(
                    "Type {keyspace}.{} differs from that in the snapshot: restore into another keyspace with AS",
                    quoted(&saved.name)
                ),
            }
        }
        Ok(())
    }

    /// Observers of the schema and of nodes see all keyspaces, so a copy of one under another name gets none.
    fn add_code(&mut self, description: &PartDescription, keyspace: &str, new_uuid: &dyn Fn() -> Uuid) {
        let rehomed = |function: &Arc<Function>| {
            let mut function = function.map_types(|cql_type| rehome(cql_type, keyspace));
            (function.signature.keyspace, function.code.id) = (keyspace.into(), new_uuid());
            Arc::new(function)
        };
        description.functions.iter().for_each(|it| self.edit(SchemaEdit::PutFunction(rehomed(it))));
        description
            .aggregates
            .iter()
            .for_each(|it| self.edit(SchemaEdit::PutAggregate(it.map_functions(rehomed).into())));
        let observers = description.observers.iter().filter(|observer| observer.keyspace == keyspace);
        observers.for_each(|observer| self.edit(SchemaEdit::PutObserver(observer.clone())));
    }

    /// A table that is replaced keeps its observers, so that a restore cannot bring back an older access rule. Any
    /// other gets those of the snapshot, under names that are free.
    fn observers_for(&mut self, table: &Table, new_uuid: &dyn Fn() -> Uuid) -> Vec<Arc<Observer>> {
        if let Some(old) = self.schema.table(&table.keyspace, &table.name).filter(|old| !old.observers.is_empty()) {
            return old.observers.clone();
        }
        let keyspace = &self.schema.keyspaces[&table.keyspace];
        let is_taken = |name: &String| keyspace.all_observers().any(|(_, other)| other.name == *name);
        let copy = |saved: &Arc<Observer>| {
            let numbered = (1..).map(|number| format!("{:.200}_{number}", saved.name));
            let mut names = [saved.name.clone()]
                .into_iter()
                .chain(numbered.filter(|it| table.observers.iter().all(|other| other.name != *it)));
            let name = names.find(|name| !is_taken(name)).expect("one is free");
            self.warnings.push(format!("{table} has the observer {name} from the snapshot"));
            let code = Code { id: new_uuid(), text: saved.code.text.clone() };
            Arc::new(Observer { keyspace: table.keyspace.clone(), name, hooks: saved.hooks.clone(), code })
        };
        let mut observers: Vec<_> = table.observers.iter().map(copy).collect();
        observers.sort_by(|a, b| a.name.cmp(&b.name));
        observers
    }

    /// Lowers replication factors to what this ring can hold.
    fn fit(&mut self, keyspace: &str, mut settings: KeyspaceSettings) -> Result<KeyspaceSettings, Error> {
        let factors = match &mut settings.replication {
            Replication::Local => Vec::new(),
            Replication::Simple { factor } => vec![(None, factor)],
            Replication::NetworkTopology(factors) => factors.iter_mut().map(|(name, it)| (Some(name), it)).collect(),
        };
        for (datacenter, factor) in factors {
            let owners = self.metadata.owners().filter(|it| datacenter.is_none_or(|name| *name == it.datacenter));
            let (nodes, place) = (owners.count() as u32, datacenter.map_or("the ring", String::as_str));
            if nodes == 0 {
                refuse!(
                    "Keyspace {keyspace} had replicas in {place}, which has no nodes here: create the keyspace first"
                );
            }
            if nodes < *factor {
                self.warnings.push(format!(
                    "Keyspace {keyspace} had {factor} replicas in {place}, and now has {nodes}, one for each node"
                ));
                *factor = nodes;
            }
        }
        Ok(settings)
    }

    /// An index keeps its name unless another table of the keyspace has taken it.
    fn free_index_name(&mut self, table: &Table, at: usize) -> String {
        let (keyspace, own) = (&self.schema.keyspaces[&table.keyspace], &table.indexes[at].name);
        let is_taken = |name: &String| keyspace.index(name).is_some_and(|(other, _)| other.name != table.name);
        if !is_taken(own) {
            return own.clone();
        }
        let mut names = (1..).map(|number| format!("{own:.200}_{number}"));
        let name = names.find(|name| !is_taken(name) && index_names(table).all(|it| it != name)).expect("one is free");
        self.warnings.push(format!("The name {own} is taken, so that index of {table} is called {name}"));
        name
    }

    fn edit(&mut self, edit: SchemaEdit) {
        self.schema.apply(edit.clone());
        self.edits.push(edit);
    }
}

fn index_names(table: &Table) -> impl Iterator<Item = &String> {
    table.indexes.iter().map(|index| &index.name)
}

/// The same type, with the user types in it in another keyspace.
fn rehome(cql_type: &CqlType, keyspace: &str) -> CqlType {
    map_user_types(cql_type, &|mut definition, frozen| {
        Arc::make_mut(&mut definition).keyspace = keyspace.into();
        CqlType::User { definition, frozen }
    })
}

fn rehome_definition(definition: &UserType, keyspace: &str) -> Arc<UserType> {
    let fields = definition.fields.iter().map(|(name, field)| (name.clone(), rehome(field, keyspace))).collect();
    Arc::new(UserType { keyspace: keyspace.into(), name: definition.name.clone(), fields })
}
