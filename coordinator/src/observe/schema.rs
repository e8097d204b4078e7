//! The hooks before and after a change of schema.

use gyre_coprocessor::Value;
use gyre_cql::Error;
use gyre_cql::ast::{CodeDefinition, Definition, QualifiedName};
use gyre_cql::message::Response;
use gyre_model::Consistency;
use gyre_model::schema::{Hook, Watched};

use super::Observation;
use crate::{Context, Coordinator};

impl Coordinator {
    /// [`Self::change_schema`] for a client. What the hooks write is written once the change has been made.
    pub(crate) async fn change_schema_observed(
        &self,
        definition: &Definition,
        keyspace_in_use: Option<&str>,
        context: &Context,
    ) -> Result<Response, Error> {
        let (action, kind, keyspace, name) = subject(definition, keyspace_in_use);
        // A faulty observer must not be able to prevent its own replacement.
        let is_subject =
            |keyspace_name: &str, own: &str| kind == "observer" && (Some(keyspace_name), own) == (keyspace, name);
        let observers = context.metadata.schema.observers().filter(|it| it.watches() == Watched::Schema);
        let observers: Vec<_> = observers.collect();
        let is_exempt = observers.iter().any(|it| is_subject(&it.keyspace, &it.name));
        let texts = [("action", Some(action)), ("kind", Some(kind)), ("keyspace", keyspace), ("name", Some(name))];
        let change = Value::table(texts.map(|(field, text)| (field, text.map_or(Value::Nil, Value::from))));

        let mut before = context.at(Consistency::LocalQuorum);
        let observation = Observation::new(self, &before);
        for observer in observers.iter().filter(|observer| observer.has(Hook::BeforeChange) && !is_exempt) {
            observation.call(observer, Hook::BeforeChange, [&change, &Value::Nil], None).await?;
        }
        let response = self.change_schema(definition, keyspace_in_use, context).await?;

        let warn = |hook: Hook, error| context.warn(format!("The change is made, but {} failed. {error}", hook.name()));
        observation.finish().await.unwrap_or_else(|error| warn(Hook::BeforeChange, error));
        let mut after = context.at(Consistency::LocalQuorum);
        after.metadata = self.services.log.current();
        let is_made = response != Response::Void || action == "truncate";
        for observer in observers.iter().filter(|observer| observer.has(Hook::AfterChange) && is_made) {
            let observation = Observation::new(self, &after);
            let outcome = match observation.call(observer, Hook::AfterChange, [&change, &Value::Nil], None).await {
                Ok(_) => observation.finish().await,
                Err(error) => Err(error),
            };
            outcome.unwrap_or_else(|error| warn(Hook::AfterChange, error));
        }
        before.take_warnings().into_iter().chain(after.take_warnings()).for_each(|warning| context.warn(warning));
        Ok(response)
    }
}

/// What a statement does, to what kind of thing, and that thing's keyspace and name.
fn subject<'a>(definition: &'a Definition, in_use: Option<&'a str>) -> (&'a str, &'a str, Option<&'a str>, &'a str) {
    use Definition::*;
    let of = |action, kind, name: &'a QualifiedName| (action, kind, name.keyspace.as_deref().or(in_use), &*name.name);
    let of_keyspace = |action, name: &'a String| (action, "keyspace", Some(name.as_str()), name.as_str());
    match definition {
        CreateKeyspace { name, .. } => of_keyspace("create", name),
        AlterKeyspace { name, .. } => of_keyspace("alter", name),
        DropKeyspace { name, .. } => of_keyspace("drop", name),
        CreateTable(statement) => of("create", "table", &statement.name),
        AlterTable { name, .. } => of("alter", "table", name),
        DropTable { name, .. } => of("drop", "table", name),
        Truncate { name } => of("truncate", "table", name),
        CreateType { name, .. } => of("create", "type", name),
        AlterType { name, .. } => of("alter", "type", name),
        DropType { name, .. } => of("drop", "type", name),
        CreateIndex(index) => {
            ("create", "index", index.table.keyspace.as_deref().or(in_use), index.name.as_deref().unwrap_or_default())
        }
        DropIndex { name, .. } => of("drop", "index", name),
        Code(code) => match &**code {
            CodeDefinition::CreateFunction(statement) => of("create", "function", &statement.name),
            CodeDefinition::DropFunction(statement) => of("drop", "function", &statement.name),
            CodeDefinition::CreateAggregate(statement) => of("create", "aggregate", &statement.name),
            CodeDefinition::DropAggregate(statement) => of("drop", "aggregate", &statement.name),
            CodeDefinition::CreateObserver(it) => {
                ("create", "observer", it.on.home_of(&it.name).or(in_use), &it.name.name)
            }
            CodeDefinition::DropObserver { name, on, .. } => {
                let keyspace = on.as_ref().map_or(name.keyspace.as_deref(), |on| on.home_of(name));
                ("drop", "observer", keyspace.or(in_use), &name.name)
            }
        },
    }
}
