//! What other work does to the latency of keyed queries: broadcasts that saturate the node, and index builds.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use scylla::client::session::Session;
use tokio::sync::oneshot;

use super::Bench;
use super::tables::{create_index, index_name};
use crate::load::Limit;
use crate::operation::KEYED_COMMON;
use crate::server::{await_index, session_builder};
use crate::workload::IndexKind;

/// Few enough that the keyed queries do not queue behind each other.
const KEYED_IN_FLIGHT: usize = 2;

#[derive(Clone, Copy)]
enum Disturbance {
    /// This query, with as many in flight as the benchmark has.
    Broadcasts(&'static str),
    /// An index of this kind is created, awaited and dropped, again and again.
    Builds(IndexKind),
}

const DISTURBANCES: [(&str, Disturbance); 6] = [
    (
        "broadcasts that filter the table",
        Disturbance::Broadcasts("SELECT * FROM {table} WHERE {number} = -1 ALLOW FILTERING"),
    ),
    (
        "broadcasts that count by index",
        Disturbance::Broadcasts("SELECT count(*) FROM {table} WHERE {common} = {value}"),
    ),
    ("broadcasts of 100 rows", Disturbance::Broadcasts("SELECT * FROM {table} WHERE {common} = {value} LIMIT 100")),
    ("classic index builds", Disturbance::Builds(IndexKind::Classic)),
    ("SASI index builds", Disturbance::Builds(IndexKind::Sasi)),
    ("SAI index builds", Disturbance::Builds(IndexKind::Sai)),
];

/// A disturbance as CQL.
enum Work {
    Broadcasts { query: String, in_flight: usize },
    Builds { create: String, index: String },
}

impl Bench<'_> {
    /// Prints a Markdown table. Each disturbed period is compared with a quiet one just before it.
    pub async fn disturb(&mut self) -> Result<()> {
        let table = self.shared_table_with(&[(IndexKind::Sai, "common")]).await?;
        let load = self.load(&KEYED_COMMON, &table).await?;
        self.warm(&load).await?;
        let p99_us = async || anyhow::Ok(load.run(Limit::Time(2 * self.round), KEYED_IN_FLIGHT).await?.p99_ms() * 1e3);
        println!("| Meanwhile | Quiet p99 µs | Disturbed p99 µs | Ratio | One build s |\n|---|--:|--:|--:|--:|");
        for (name, disturbance) in DISTURBANCES {
            self.settle().await?;
            let quiet = p99_us().await?;
            let ((started, has_started), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
            let (address, keyspace) = (self.server.address(), self.server.keyspace.clone());
            let work = self.work(disturbance, &table);
            // On a thread and connections of its own, so that the client adds no delay.
            let other_client = tokio::task::spawn_blocking(move || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                runtime.block_on(work.run(address, &keyspace, started, stopped))
            });
            _ = has_started.await;
            let disturbed = p99_us().await?;
            drop(stop);
            let build = other_client.await??.map_or_else(String::new, |time| format!("{:.1}", time.as_secs_f64()));
            println!("| {name} | {quiet:.0} | {disturbed:.0} | {:.1} | {build} |", disturbed / quiet);
        }
        Ok(())
    }

    fn work(&self, disturbance: Disturbance, table: &str) -> Work {
        match disturbance {
            Disturbance::Broadcasts(query) => {
                let query = query.replace("{value}", &self.data.common(self.data.row(0)).to_string());
                Work::Broadcasts { query: self.expand(&query, table), in_flight: self.in_flight }
            }
            Disturbance::Builds(kind) => Work::Builds {
                create: self.expand(&create_index(table, (kind, "rare")), table),
                index: index_name(table, (kind, "rare")),
            },
        }
    }
}

impl Work {
    /// Returns how long the last build took, if it builds.
    async fn run(
        self,
        address: SocketAddr,
        keyspace: &str,
        started: oneshot::Sender<()>,
        mut stopped: oneshot::Receiver<()>,
    ) -> Result<Option<Duration>> {
        let session = session_builder(address, keyspace).build().await?;
        drop(started);
        match self {
            Self::Broadcasts { query, in_flight } => tokio::select! {
                failed = try_join_all((0..in_flight).map(|_| repeat(&session, &query))) => failed.map(|_| None),
                _ = stopped => Ok(None),
            },
            Self::Builds { create, index } => loop {
                let start = Instant::now();
                session.query_unpaged(&*create, ()).await?;
                await_index(&session, keyspace, &index).await?;
                let took = start.elapsed();
                session.query_unpaged(format!("DROP INDEX {keyspace}.{index}"), ()).await?;
                if stopped.try_recv() != Err(oneshot::error::TryRecvError::Empty) {
                    return Ok(Some(took));
                }
            },
        }
    }
}

async fn repeat(session: &Session, query: &str) -> Result<()> {
    loop {
        session.query_unpaged(query, ()).await?;
    }
}
