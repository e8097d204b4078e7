//! The method: how a workload is set up, warmed and measured on one server.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::data::{COLUMNS, Data};
use crate::load::{Limit, Load, Round};
use crate::server::{Server, await_index};
use crate::workload::{INSERT, Operation, POINT_READ, Workload};

/// A server is warm when this many rounds in a row have not lowered its cost by [`WARM_GAIN`].
const WARM_ROUNDS: usize = 3;
const WARM_GAIN: f64 = 0.03;
pub const MAX_WARM_UP_ROUNDS: usize = 20;

pub struct Bench<'a> {
    pub server: &'a Server,
    pub data: &'a Data,
    pub keyspace: &'a str,
    pub in_flight: usize,
    pub round: Duration,
}

pub struct Measurement {
    pub per_second: f64,
    /// For each operation. A write is charged for its flush and compaction too.
    pub cpu_us: f64,
    pub p99_ms: f64,
    pub peak_memory_bytes: u64,
    /// Of the table that a write filled, with its indexes.
    pub disk_bytes: Option<u64>,
    /// Of the rows that a query returned, or of rows read back after a write.
    pub digest: u64,
}

#[derive(Default)]
pub struct Warmth {
    lowest: Option<f64>,
    steady_rounds: usize,
}

impl Warmth {
    /// Takes the cost of the next round.
    pub fn is_reached(&mut self, cost: f64) -> bool {
        self.steady_rounds += 1;
        if self.lowest.is_none_or(|lowest| cost < lowest * (1.0 - WARM_GAIN)) {
            *self = Self { lowest: Some(cost), steady_rounds: 0 };
        }
        self.steady_rounds == WARM_ROUNDS
    }
}

impl Bench<'_> {
    /// Does `work` in a new keyspace, and drops that whatever happens.
    pub async fn in_keyspace<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (server, keyspace) = (self.server, self.keyspace);
        let replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}";
        server.cql(&format!("CREATE KEYSPACE {keyspace} WITH replication = {replication}")).await?;
        let results = tokio::select! {
            results = work => results,
            _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
        };
        let dropped = server.cql(&format!("DROP KEYSPACE {keyspace}")).await;
        results.and_then(|results| dropped.map(|_| results))
    }

    pub async fn run(&self, workloads: &[&Workload]) -> Result<Vec<Measurement>> {
        let (mut results, mut filled) = (Vec::new(), BTreeSet::new());
        for workload in workloads {
            let is_new = filled.insert(workload.table);
            let result = match workload.operation.rows {
                None => self.write(workload).await,
                Some(_) => self.query(workload, is_new).await,
            };
            let result = result.with_context(|| format!("{} on {}", workload.name, self.server.name()))?;
            eprintln!(
                "{}: {}: {:.1} µs of CPU, {:.0} a second",
                self.server.name(),
                workload.name,
                result.cpu_us,
                result.per_second
            );
            results.push(result);
        }
        Ok(results)
    }

    async fn write(&self, workload: &Workload) -> Result<Measurement> {
        let practice = "warm_up";
        self.create_table(practice).await?;
        self.create_indexes(practice, workload).await?;
        self.warm_up(&self.load(workload.operation, practice).await?).await?;
        self.server.settle(self.keyspace).await?;
        self.server.cql(&format!("DROP TABLE {}.{practice}", self.keyspace)).await?;

        self.create_table(workload.table).await?;
        self.create_indexes(workload.table, workload).await?;
        self.server.settle(self.keyspace).await?;
        let load = self.load(workload.operation, workload.table).await?;
        let fill = async {
            let round = load.run(Limit::Requests(self.data.rows), self.in_flight).await?;
            self.server.settle(self.keyspace).await?;
            Ok(round)
        };
        let measurement = self.measure(fill, &self.load(&POINT_READ, workload.table).await?).await?;
        Ok(Measurement {
            disk_bytes: Some(self.server.disk_bytes(self.keyspace, workload.table).await?),
            ..measurement
        })
    }

    async fn query(&self, workload: &Workload, needs_rows: bool) -> Result<Measurement> {
        let load = self.warm_query(workload, needs_rows).await?;
        self.measure(load.run(Limit::Time(2 * self.round), self.in_flight), &load).await
    }

    pub async fn warm_query(&self, workload: &Workload, needs_rows: bool) -> Result<Load<'_>> {
        if needs_rows {
            self.create_table(workload.table).await?;
            self.load(&INSERT, workload.table).await?.run(Limit::Requests(self.data.rows), self.in_flight).await?;
        }
        self.create_indexes(workload.table, workload).await?;
        self.server.settle(self.keyspace).await?;
        let load = self.load(workload.operation, workload.table).await?;
        self.warm_up(&load).await?;
        Ok(load)
    }

    async fn measure(&self, work: impl Future<Output = Result<Round>>, check: &Load<'_>) -> Result<Measurement> {
        let (round, usage) = self.server.processes.watch(work).await?;
        let requests = round.latencies.len() as f64;
        Ok(Measurement {
            per_second: requests / round.elapsed.as_secs_f64(),
            cpu_us: usage.cpu.as_secs_f64() * 1e6 / requests,
            p99_ms: round.latencies.value_at_quantile(0.99) as f64 / 1e3,
            peak_memory_bytes: usage.peak_memory_bytes,
            disk_bytes: None,
            digest: check.digest().await?,
        })
    }

    async fn warm_up(&self, load: &Load<'_>) -> Result<()> {
        let mut warmth = Warmth::default();
        for _ in 0..MAX_WARM_UP_ROUNDS {
            let (round, usage) = self.server.processes.watch(load.run(Limit::Time(self.round), self.in_flight)).await?;
            if load.is_query() && self.server.has_tasks(self.keyspace).await? {
                // The queries have set off a compaction, so their cost has yet to settle.
                self.server.settle(self.keyspace).await?;
                warmth = Warmth::default();
                continue;
            }
            if warmth.is_reached(usage.cpu.as_secs_f64() / round.latencies.len() as f64) {
                return Ok(());
            }
        }
        eprintln!("{}: its cost was still falling; use a longer --round-ms", self.server.name());
        Ok(())
    }

    async fn load(&self, operation: &'static Operation, table: &str) -> Result<Load<'_>> {
        Load::prepare(&self.server.session, self.data, operation, &format!("{}.{table}", self.keyspace)).await
    }

    async fn create_table(&self, table: &str) -> Result<()> {
        self.server.cql(&format!("CREATE TABLE {}.{table} {COLUMNS}", self.keyspace)).await.map(drop)
    }

    async fn create_indexes(&self, table: &str, workload: &Workload) -> Result<()> {
        for (kind, column) in workload.indexes {
            let (keyspace, index, class) = (self.keyspace, format!("{table}_{column}"), kind.class());
            let create = format!("CREATE INDEX IF NOT EXISTS {index} ON {keyspace}.{table} ({column}) USING '{class}'");
            self.server.cql(&create).await?;
            await_index(&self.server.session, keyspace, &index).await?;
        }
        Ok(())
    }
}
