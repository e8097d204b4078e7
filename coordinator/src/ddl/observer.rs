//! CREATE and DROP OBSERVER, and keeping what observers depend on.

use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::ast::{CreateObserver, Observed, QualifiedName};
use gyre_cql::message::{ChangeKind, ChangeTarget};
use gyre_model::Table;
use gyre_model::schema::{Code, Hook, Keyspace, Observer, SchemaEdit, Watched, quoted};

use super::draft::{Draft, Outcome, announce, check_plain_name, is_plain, refuse};
use super::function::change;
use super::table::MAX_NAME_LEN;

/// An observer, with its table if it has one.
type Placed<'a> = (Option<&'a Table>, &'a Arc<Observer>);

impl<'a> Draft<'a> {
    pub(super) fn create_observer(&mut self, statement: &CreateObserver) -> Outcome {
        let CreateObserver { name, on, body, if_taken } = statement;
        check_plain_name("Observer", &name.name, MAX_NAME_LEN).map_err(Error::Invalid)?;
        let name = full_name(name, Some(on))?;
        let keyspace = self.home_of(&name)?;
        let (table, watched) = match on {
            Observed::Table(table) => {
                let found = self.find_table(&QualifiedName { name: table.name.clone(), ..name.clone() }, false)?;
                (found.map(|(_, table)| table), Watched::Table)
            }
            Observed::Schema => (None, Watched::Schema),
            Observed::Node => (None, Watched::Node),
        };
        let observer = Arc::new(Observer {
            keyspace: keyspace.name.clone(),
            name: name.name.clone(),
            hooks: gyre_coprocessor::hooks_of(body)?,
            code: Code { id: self.new_uuid, text: body.clone() },
        });
        if observer.hooks.is_empty() || observer.hooks.iter().any(|hook| hook.watches() != watched) {
            let possible = Hook::ALL.into_iter().filter(|(hook, _)| hook.watches() == watched).map(|(_, name)| name);
            let possible = possible.collect::<Vec<_>>().join(", ");
            refuse!("This observer must define, as global functions, some of these hooks and no others: {possible}");
        }

        let old = find(keyspace, &name.name);
        if change(&format!("Observer {observer}"), old.is_some(), *if_taken)?.is_none() {
            return Ok(None);
        } else if old.is_some_and(|old| !is_on(old, on)) {
            refuse!("Observer {observer} observes something else: drop it first, or choose another name");
        }
        for [get, scan] in [[Hook::BeforeGet, Hook::BeforeScan], [Hook::AfterGet, Hook::AfterScan]] {
            if observer.has(get) != observer.has(scan) {
                let (get, scan) = (get.name(), scan.name());
                self.warnings.push(format!(
                    "{get} sees reads by partition key and {scan} all others: a rule for every read needs both"
                ));
            }
        }
        self.put_observer(keyspace, table, &name.name, Some(observer))
    }

    pub(super) fn drop_observer(&mut self, name: &QualifiedName, if_exists: bool, on: Option<&Observed>) -> Outcome {
        let name = full_name(name, on)?;
        let get = |keyspace| find(keyspace, &name.name).filter(|&found| on.is_none_or(|on| is_on(found, on)));
        let Some((keyspace, (table, _))) = self.find("Observer", &name, if_exists, get)? else { return Ok(None) };
        self.put_observer(keyspace, table, &name.name, None)
    }

    /// Refuses edits that take away a table or column which an observer's code names. A rule would otherwise find nil
    /// in a column, and might let everything pass.
    pub(super) fn check_observers(&self) -> Result<(), Error> {
        let schema = &self.metadata.schema;
        for edit in &self.edits {
            let (tables, after): (Vec<_>, _) = match edit {
                SchemaEdit::DropKeyspace { name } => (schema.keyspaces[name].tables.values().collect(), None),
                SchemaEdit::DropTable { keyspace, name } => (Vec::from_iter(schema.table(keyspace, name)), None),
                SchemaEdit::PutTable(table) => {
                    (Vec::from_iter(schema.table(&table.keyspace, &table.name)), Some(table))
                }
                _ => continue,
            };
            let observers = || schema.keyspaces.values().flat_map(Keyspace::all_observers);
            for (table, (own, observer)) in tables.iter().flat_map(|table| observers().map(move |it| (table, it))) {
                let is_own = own.is_some_and(|own| own.id == table.id);
                let Some(after) = after else {
                    let goes_too =
                        is_own || matches!(edit, SchemaEdit::DropKeyspace { name } if *name == observer.keyspace);
                    if !goes_too && uses(observer, table) {
                        refuse!("Table {table} is used by observer {observer}: replace or drop that first");
                    }
                    continue;
                };
                let mut gone = table.columns().iter().filter(|column| after.position_of(&column.name).is_none());
                if let Some(column) = gone.find(|it| (is_own || uses(observer, table)) && names(observer, &it.name)) {
                    refuse!(
                        "Column {} is named by observer {observer}: replace or drop that first",
                        quoted(&column.name)
                    );
                }
            }
        }
        Ok(())
    }

    /// Puts `new` in the place of any observer of that name.
    fn put_observer(
        &mut self,
        keyspace: &Keyspace,
        table: Option<&Table>,
        name: &str,
        new: Option<Arc<Observer>>,
    ) -> Outcome {
        let Some(before) = table else {
            let drop = SchemaEdit::DropObserver { keyspace: keyspace.name.clone(), name: name.into() };
            self.edits.push(new.map_or(drop, SchemaEdit::PutObserver));
            return announce(ChangeKind::Updated, &keyspace.name, ChangeTarget::Keyspace);
        };
        let mut table = before.clone();
        table.observers.retain(|observer| observer.name != name);
        table.observers.extend(new);
        table.observers.sort_by(|a, b| a.name.cmp(&b.name));
        self.update_table(before, table)
    }
}

/// An observer of a table is in that table's keyspace, which either name may give.
fn full_name(name: &QualifiedName, on: Option<&Observed>) -> Result<QualifiedName, Error> {
    let keyspace = on.map_or(name.keyspace.as_deref(), |on| on.home_of(name));
    if name.keyspace.as_deref().is_some_and(|own| Some(own) != keyspace) {
        refuse!("Observer {name} must be in the keyspace of its table");
    }
    Ok(QualifiedName { keyspace: keyspace.map(Into::into), name: name.name.clone() })
}

fn find<'a>(keyspace: &'a Keyspace, name: &str) -> Option<Placed<'a>> {
    keyspace.all_observers().find(|(_, observer)| observer.name == name)
}

fn is_on((table, observer): Placed<'_>, on: &Observed) -> bool {
    match on {
        Observed::Table(name) => table.is_some_and(|table| table.name == name.name),
        Observed::Schema => observer.watches() == Watched::Schema,
        Observed::Node => observer.watches() == Watched::Node,
    }
}

/// Whether its code has a statement on `table` written out.
fn uses(observer: &Observer, table: &Table) -> bool {
    let text = observer.code.text.replace('"', "").to_lowercase();
    let words: Vec<_> = text.split(|it: char| !is_plain(it) && it != '.').filter(|word| !word.is_empty()).collect();
    let (keyspace, name) = (table.keyspace.to_lowercase(), table.name.to_lowercase());
    words.windows(2).any(|pair| {
        let is_table =
            pair[1] == format!("{keyspace}.{name}") || pair[1] == name && observer.keyspace == table.keyspace;
        matches!(pair[0], "from" | "into" | "update") && is_table
    })
}

fn names(observer: &Observer, column: &str) -> bool {
    let text = &observer.code.text;
    text.match_indices(column)
        .any(|(at, _)| !text[..at].ends_with(is_plain) && !text[at + column.len()..].starts_with(is_plain))
}
