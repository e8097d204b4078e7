//! The keyspaces that Gyre itself defines. Their tables, but for the coordinator's few stored ones, are made up from
//! the metadata and the nodes' reports each time they are read.

mod advice;
mod auth;
mod code;
mod definitions;
mod moves;
mod nodes;
mod queries;
mod repairs;
mod row;
mod schema;
mod snapshots;
mod views;

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use gyre_coordinator::{Context, Coordinator, SystemTables, VIRTUAL_KEYSPACES};
use gyre_cql::Error;
use gyre_model::schema::Keyspace;
use gyre_model::{Mutation, Table};
use gyre_ring::message::TableReport;

pub struct System {
    keyspaces: BTreeMap<String, Keyspace>,
}

impl Default for System {
    fn default() -> Self {
        Self { keyspaces: definitions::keyspaces() }
    }
}

impl SystemTables for System {
    fn keyspaces(&self) -> &BTreeMap<String, Keyspace> {
        &self.keyspaces
    }

    fn rows<'a>(
        &'a self,
        table: &'a Table,
        coordinator: &'a Coordinator,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Mutation>, Error>> {
        Box::pin(async move {
            let (metadata, node) = (&*context.metadata, coordinator.services().node);
            let is_virtual = |keyspace: &&Keyspace| VIRTUAL_KEYSPACES.contains(&keyspace.name.as_str());
            let rows = match (table.keyspace.as_str(), table.name.as_str()) {
                ("system", "local") => nodes::local(metadata, node),
                ("system", "peers" | "peers_v2") => nodes::peers(table, metadata, node),
                ("system", "IndexInfo") => nodes::built_indexes(metadata, &own_report(coordinator, context).await?),
                ("system", _) => nodes::estimates(table, metadata, node, &own_report(coordinator, context).await?),
                ("system_auth", name) => auth::rows(name, context),
                ("system_schema", name) => {
                    let own = self.keyspaces.values().filter(|keyspace| !is_virtual(keyspace));
                    metadata
                        .schema
                        .keyspaces
                        .values()
                        .chain(own)
                        .flat_map(|keyspace| schema::rows(name, keyspace))
                        .collect()
                }
                ("system_virtual_schema", name) => self
                    .keyspaces
                    .values()
                    .filter(is_virtual)
                    .flat_map(|keyspace| schema::rows(name, keyspace))
                    .collect(),
                (_, name @ ("coprocessors" | "coprocessor_log")) => code::activity(name, coordinator, context).await,
                (_, "moves") => moves::rows(metadata, &*coordinator.services().transport),
                (_, "snapshots") => snapshots::snapshots(coordinator, context).await,
                (_, "restores") => snapshots::restores(coordinator),
                (_, "repairs") => repairs::repairs(coordinator, context).await,
                (_, "queries") => queries::rows(coordinator, context).await,
                (_, "hints") => repairs::hints(coordinator, context).await,
                (_, name) => views::rows(name, coordinator, context).await,
            };
            rows.iter().map(|row| Ok(row.mutation(table, context.started_at)?)).collect()
        })
    }
}

pub(crate) async fn own_report(coordinator: &Coordinator, context: &Context) -> Result<Vec<TableReport>, Error> {
    let mut reports = coordinator.reports(&[coordinator.services().node], &context.metadata).await;
    let (_, report) = reports.remove(0);
    report.map_err(|setback| Error::Server(format!("This node cannot report on its tables: {setback}")))
}
