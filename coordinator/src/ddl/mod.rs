//! Schema changes: CREATE, ALTER and DROP of keyspaces, tables, types and indexes, and TRUNCATE.
//!
//! A [`Draft`] checks a statement against one schema and turns it into edits, with no I/O. This module proposes them
//! for exactly that schema, and starts over if another change came first, so concurrent DDL runs as if one at a time.

mod alter_table;
mod draft;
mod index;
mod keyspace;
mod options;
mod table;
#[cfg(test)]
mod tests;
mod types;
mod user_type;

use draft::Draft;
pub(crate) use draft::keyspace_of;
use gyre_cql::Error;
use gyre_cql::ast::Definition;
use gyre_cql::message::Response;
use gyre_model::Consistency;
use gyre_model::schema::{Keyspace, Replication, SchemaEdit};
use gyre_ring::message::Admin;
use gyre_ring::{Change, Metadata, NoMajority, NodeId, Placement, ProposeError};
pub use table::declare_table;
pub use types::resolve_type;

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
        loop {
            log.catch_up().await.map_err(|cause| no_majority(cause, "Nothing was changed"))?;
            let metadata = log.current();
            let mut draft = Draft {
                metadata: &metadata,
                system: self.services.system.keyspaces(),
                keyspace_in_use,
                default_index_scope: self.services.default_index_scope,
                now: context.started_at,
                table_uuid: self.time_uuid(),
                edits: Vec::new(),
                warnings: Vec::new(),
            };
            let response = draft.define(definition)?.map_or(Response::Void, Response::SchemaChange);
            let Draft { edits, warnings, .. } = draft;
            self.check_ring(definition, &edits, &metadata, context).await?;

            if !edits.is_empty() {
                let (based_on, version) = (metadata.schema.version, self.random_uuid());
                match log.propose(Change::Schema { based_on, version, edits: edits.clone() }).await {
                    Ok(_) => {}
                    Err(ProposeError::Conflict(_)) => continue,
                    Err(ProposeError::NoMajority(cause)) => {
                        return Err(no_majority(cause, "The change may still take effect when they are back"));
                    }
                }
            }
            warnings.into_iter().for_each(|warning| context.warn(warning));
            // Also with nothing to change: IF NOT EXISTS may have lost to a change that is still spreading.
            self.spread(definition, &edits, context).await?;
            return Ok(response);
        }
    }

    /// Refuses a change that the nodes, as they are now, cannot carry out safely.
    async fn check_ring(
        &self,
        definition: &Definition,
        edits: &[SchemaEdit],
        metadata: &Metadata,
        context: &Context,
    ) -> Result<(), Error> {
        match (definition, edits) {
            // A node that has not heard of the table's new id would acknowledge writes that then vanish.
            (Definition::Truncate { name }, _) => {
                let outcomes = self.ask_briefly(&metadata.nodes(), Admin::Ping, metadata.epoch).await;
                let alive = outcomes.iter().filter(|(_, outcome)| outcome.is_ok()).count() as u32;
                if alive < outcomes.len() as u32 {
                    context.warn(format!("TRUNCATE {name} needs every node. {}", context.setbacks(&outcomes)));
                    let (consistency, required) = (Consistency::All, outcomes.len() as u32);
                    return Err(Error::Unavailable { consistency, required, alive });
                }
                Ok(())
            }
            (Definition::AlterKeyspace { .. }, [SchemaEdit::PutKeyspace { name, settings }]) => {
                self.place_data(&metadata.schema.keyspaces[name], &settings.replication, metadata, context).await
            }
            _ => Ok(()),
        }
    }

    /// Makes sure that each replica under `replication` has the keyspace's data before it serves. No data is moved,
    /// so that holds only if no range gains a replica or the keyspace is empty.
    async fn place_data(
        &self,
        keyspace: &Keyspace,
        replication: &Replication,
        metadata: &Metadata,
        context: &Context,
    ) -> Result<(), Error> {
        let before = metadata.placement(&keyspace.name).expect("every keyspace is placed");
        let after = Placement::new(&metadata.members, replication);
        let gains = |((_, old), (_, new)): ((_, &[NodeId]), (_, &[NodeId]))| new.iter().any(|node| !old.contains(node));
        if keyspace.tables.is_empty() || !before.ranges().zip(after.ranges()).any(gains) {
            return Ok(());
        }
        let refusal = |cause: String| {
            Error::Invalid(format!(
                "This replication gives keyspace {} new replicas, and Gyre cannot move data to them, so it must be \
                 empty: {cause}",
                keyspace.name
            ))
        };
        let outcomes = self.reports(&metadata.nodes(), metadata).await;
        for (_, outcome) in &outcomes {
            let Ok(reports) = outcome else {
                return Err(refusal(format!(
                    "start every node so that this can be checked. {}",
                    context.setbacks(&outcomes)
                )));
            };
            let filled = reports.iter().filter(|report| report.rows > 0 || report.sstables > 0);
            let mut filled = filled.filter_map(|report| metadata.table(report.table));
            if let Some(placed) = filled.find(|placed| placed.table.keyspace == keyspace.name) {
                return Err(refusal(format!("table {} holds data. Copy it to a new keyspace instead", placed.table)));
            }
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
        let mut outcomes = self.ask_briefly(&metadata.nodes(), admin, metadata.epoch).await;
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
