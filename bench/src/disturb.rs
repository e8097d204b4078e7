//! What other work does to the latency of keyed queries: broadcasts that saturate the node, and index builds.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use scylla::client::session::Session;
use tokio::sync::oneshot;

use crate::load::Limit;
use crate::measure::Bench;
use crate::server::{await_index, connect};
use crate::workload::{IndexKind, KEYED, Workload};

/// Few enough that the keyed queries do not queue behind each other.
const KEYED_IN_FLIGHT: usize = 2;
const KEYED_SAI: Workload =
    Workload { name: "keyed-sai", table: "disturbed", indexes: &[(IndexKind::Sai, "status")], operation: &KEYED };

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
        Disturbance::Broadcasts("SELECT * FROM {table} WHERE cents = 0 ALLOW FILTERING"),
    ),
    ("broadcasts that count by index", Disturbance::Broadcasts("SELECT count(*) FROM {table} WHERE status = 'PAID'")),
    ("broadcasts of 100 rows", Disturbance::Broadcasts("SELECT * FROM {table} WHERE status = 'PAID' LIMIT 100")),
    ("classic index builds", Disturbance::Builds(IndexKind::Classic)),
    ("SASI index builds", Disturbance::Builds(IndexKind::Sasi)),
    ("SAI index builds", Disturbance::Builds(IndexKind::Sai)),
];

impl Bench<'_> {
    /// Prints a Markdown table. Each disturbed period is compared with a quiet one just before it.
    pub async fn disturb(&self) -> Result<()> {
        let load = self.warm_query(&KEYED_SAI, true).await?;
        let p99_us = async || {
            anyhow::Ok(load.run(Limit::Time(2 * self.round), KEYED_IN_FLIGHT).await?.latencies.value_at_quantile(0.99))
        };
        println!("| Meanwhile | Quiet p99 µs | Disturbed p99 µs | Ratio | One build s |\n|---|--:|--:|--:|--:|");
        for (name, disturbance) in DISTURBANCES {
            self.server.settle(self.keyspace).await?;
            let quiet = p99_us().await?;
            let ((started, has_started), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
            let (address, keyspace, in_flight) = (self.server.address, self.keyspace.to_owned(), self.in_flight);
            // On a thread and connections of its own, so that the client adds no delay.
            let other_client = tokio::task::spawn_blocking(move || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                runtime.block_on(disturbance.run(address, &keyspace, in_flight, started, stopped))
            });
            _ = has_started.await;
            let disturbed = p99_us().await?;
            drop(stop);
            let build = other_client.await??.map_or_else(String::new, |time| format!("{:.1}", time.as_secs_f64()));
            println!("| {name} | {quiet} | {disturbed} | {:.1} | {build} |", disturbed as f64 / quiet as f64);
        }
        Ok(())
    }
}

impl Disturbance {
    /// Returns how long the last build took, if it builds.
    async fn run(
        self,
        address: SocketAddr,
        keyspace: &str,
        in_flight: usize,
        started: oneshot::Sender<()>,
        mut stopped: oneshot::Receiver<()>,
    ) -> Result<Option<Duration>> {
        let (session, table) = (connect(address).await?, format!("{keyspace}.{}", KEYED_SAI.table));
        drop(started);
        match self {
            Self::Broadcasts(query) => {
                let query = query.replace("{table}", &table);
                tokio::select! {
                    failed = try_join_all((0..in_flight).map(|_| repeat(&session, &query))) => failed.map(|_| None),
                    _ = stopped => Ok(None),
                }
            }
            Self::Builds(kind) => loop {
                let start = Instant::now();
                session
                    .query_unpaged(format!("CREATE INDEX built ON {table} (parcel) USING '{}'", kind.class()), ())
                    .await?;
                await_index(&session, keyspace, "built").await?;
                let took = start.elapsed();
                session.query_unpaged(format!("DROP INDEX {keyspace}.built"), ()).await?;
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
