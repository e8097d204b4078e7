//! Schema changes: CREATE, ALTER and DROP of keyspaces, tables, types, indexes and code, and TRUNCATE.
//!
//! A [`Draft`] checks a statement against one schema and turns it into edits, with no I/O. This module proposes them
//! for exactly that schema, and starts over if another change came first, so concurrent DDL runs as if one at a time.

mod alter_table;
mod draft;
mod function;
mod index;
mod keyspace;
mod observer;
mod options;
mod revive;
mod table;
#[cfg(test)]
mod tests;
mod types;
mod user_type;

use draft::Draft;
pub(crate) use draft::keyspace_of;
pub(crate) use function::resolve_arguments;
use gyre_cql::Error;
use gyre_cql::ast::{Definition, QualifiedName};
use gyre_cql::message::Response;
use gyre_model::Consistency;
use gyre_model::schema::{Function, SchemaEdit};
use gyre_ring::message::Admin;
use gyre_ring::{Change, Metadata, NoMajority, ProposeError};
pub(crate) use index::{check_indexable, is_rival};
pub(crate) use revive::Revival;
pub use table::declare_table;
pub use types::resolve_type;

use crate::observe::function_error;
use crate::{Context, Coordinator, Setback};

impl Coordinator {
    /// Returns once every live node has applied the change, so that drivers find agreement at once.
    pub async fn change_schema(
        &self,
        definition: &Definition,
        keyspace_in_use: Option<&str>,
        context: &Context,
    ) -> Result<Response, Error> {
        let log = &self.services.log;
        // A node's changes take turns, or they would keep spoiling each other's proposals. The turn lasts until the
        // change has spread, so that those of other nodes, which need not catch up again, can get in before the next.
        let turn = self.schema_turn.lock().await;
        log.catch_up().await.map_err(|cause| no_majority(cause, "Nothing was changed"))?;
        loop {
            // Again, since the index that a statement names may be on another table by now.
            let latest = self.begin_as(context.caller, context.consistency, false);
            latest.authorize_definition(definition, keyspace_in_use)?;
            let metadata = latest.metadata;
            let evaluate = |term: &_, cql_type: &_, keyspace: &_| {
                self.evaluate_constant(term, ("INITCOND", cql_type), keyspace, context)
            };
            let call = |function: &Function, arguments: &[Option<&[u8]>]| {
                let result = self.services.lua.call(function, arguments, None);
                result.map_err(|failure| function_error(&function.signature, failure))
            };
            let mut draft = Draft {
                metadata: &metadata,
                system: self.services.system.keyspaces(),
                keyspace_in_use,
                default_index_scope: self.services.default_index_scope,
                now: context.started_at,
                new_uuid: self.time_uuid(),
                evaluate: &evaluate,
                call: &call,
                edits: Vec::new(),
                warnings: Vec::new(),
            };
            let response = draft.define(definition)?.map_or(Response::Void, Response::SchemaChange);
            let Draft { edits, warnings, .. } = draft;
            if let Definition::Truncate { name } = definition {
                self.check_all_are_up(name, &metadata, context).await?;
            }

            if !edits.is_empty() {
                let (based_on, version) = (metadata.schema.version, self.random_uuid());
                match log
                    .propose(Change::Schema { based_on, version, edits: edits.clone(), author: context.caller })
                    .await
                {
                    Ok(_) => {}
                    Err(ProposeError::Conflict(_)) => continue,
                    Err(ProposeError::NoMajority(cause)) => {
                        return Err(no_majority(cause, "The change may still take effect when they are back"));
                    }
                }
            }
            warnings.into_iter().for_each(|warning| context.warn(warning));
            if let Definition::AlterKeyspace { name, .. } = definition {
                drop(turn);
                self.await_replication(name, context).await;
            }
            // Also with nothing to change: IF NOT EXISTS may have lost to a change that is still spreading.
            self.spread(definition, &edits, context).await?;
            self.review_dropped(&metadata, context).await;
            return Ok(response);
        }
    }

    /// A node that has not heard of a truncated table's new id would acknowledge writes that then vanish.
    async fn check_all_are_up(
        &self,
        table: &QualifiedName,
        metadata: &Metadata,
        context: &Context,
    ) -> Result<(), Error> {
        let outcomes = self.ask_briefly(&metadata.in_service(), Admin::Ping, metadata.epoch).await;
        let alive = outcomes.iter().filter(|(_, outcome)| outcome.is_ok()).count() as u32;
        if alive < outcomes.len() as u32 {
            context.warn(format!("TRUNCATE {table} needs every node. {}", context.setbacks(&outcomes)));
            let (consistency, required) = (Consistency::All, outcomes.len() as u32);
            return Err(Error::Unavailable { consistency, required, alive });
        }
        Ok(())
    }

    /// Waits until the nodes have applied the change, and have built a new index if its table is small.
    async fn spread(&self, definition: &Definition, edits: &[SchemaEdit], context: &Context) -> Result<(), Error> {
        let admin = match (definition, edits) {
            (Definition::CreateIndex(_), [SchemaEdit::PutTable(table)]) => {
                Admin::AwaitSmallIndex(table.id, table.indexes.last().expect("the new index").id)
            }
            _ => Admin::Ping,
        };
        let metadata = self.services.log.current();
        let mut outcomes = self.ask_briefly(&metadata.in_service(), admin, metadata.epoch).await;
        if matches!(definition, Definition::Truncate { .. }) && outcomes.iter().any(|(_, outcome)| outcome.is_err()) {
            let setbacks = context.setbacks(&outcomes);
            return Err(Error::Truncate(format!(
                "The table is truncated, but some nodes may not know yet. {setbacks}"
            )));
        }
        outcomes.retain(|(_, outcome)| matches!(outcome, Err(Setback::Slow)));
        if !outcomes.is_empty() {
            context
                .warn(format!("The change is made, but some nodes are still at it. {}", context.setbacks(&outcomes)));
        }
        Ok(())
    }
}

fn no_majority(cause: NoMajority, outcome: &str) -> Error {
    Error::Server(format!("Cannot change the schema: {cause}. {outcome}"))
}
