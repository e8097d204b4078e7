//! The cost and latency of queries and writes.

use std::time::Duration;

use anyhow::Result;

use super::tables::State;
use super::{Bench, Cost};
use crate::load::{Limit, Load};
use crate::operation::{BATCH_ROWS, MIXED, Operation, POINT, READ_INSERTED};
use crate::results::{Figures, mib};
use crate::workload::{Method, SCRATCH};

/// Latency is measured at this share of the most that Cassandra serves.
const OFFERED_SHARE: f64 = 0.5;

impl Bench<'_> {
    pub(super) async fn query(&mut self, operation: &'static Operation) -> Result<Figures> {
        let table = self.shared_table().await?;
        let load = self.load(operation, &table).await?;
        let digest = Some(load.digest().await?);
        let figures = self.warm(&load).await?;
        self.with_latency(&load, Figures { digest, ..figures }).await
    }

    /// Warms on one table, and is measured on another, so that both servers write and compact the same rows.
    pub(super) async fn write(&mut self, operation: &'static Operation) -> Result<Figures> {
        let mut warm_up = Figures::default();
        if self.options.max_warm_s > 0 || self.case.setting.synced {
            self.create_table(SCRATCH).await?;
            let load = self.load(operation, SCRATCH).await?;
            warm_up = self.warm(&load).await?;
            // This also warms the code that flushes.
            self.settle().await?;
            if self.case.setting.synced {
                let figures = self.with_latency(&load, warm_up).await?;
                return self.drop_table(SCRATCH).await.map(|()| figures);
            }
            self.drop_table(SCRATCH).await?;
        }
        let figures = match self.case.workload.method {
            Method::Overwrite => self.overwrite(operation).await?,
            _ => self.fill(operation).await?,
        };
        Ok(Figures { rounds_cpu_us: warm_up.rounds_cpu_us, settled: warm_up.settled, ..figures })
    }

    pub(super) async fn mix(&mut self) -> Result<Figures> {
        let table = self.shared_table().await?;
        self.mark(&table, State::Written).await?;
        let load = self.load(&MIXED, &table).await?;
        let warm_up = self.warm(&load).await?;
        // The servers have written different amounts by now.
        self.shared_table().await?;
        self.mark(&table, State::Written).await?;
        let load = self.load(&MIXED, &table).await?;
        if self.case.setting.synced {
            let figures = self.with_latency(&load, warm_up).await?;
            return self.settle().await.map(|()| figures);
        }
        let figures = self.write_all(&load, self.data.rows).await?.figures();
        let digest = Some(self.load(&POINT, &table).await?.digest().await?);
        Ok(Figures { rounds_cpu_us: warm_up.rounds_cpu_us, settled: warm_up.settled, digest, ..figures })
    }

    async fn fill(&self, operation: &'static Operation) -> Result<Figures> {
        let is_shared = self.case.workload.table != SCRATCH && !self.data.skewed;
        let table = if is_shared { self.table_name() } else { SCRATCH.to_owned() };
        self.create_table(&table).await?;
        self.await_idle().await?;
        let requests = self.data.rows / if operation.statement.contains("{batch}") { BATCH_ROWS } else { 1 };
        let figures = self.write_all(&self.load(operation, &table).await?, requests).await?.figures();
        let check = if let Method::Count = self.case.workload.method { &POINT } else { &READ_INSERTED };
        let digest = Some(self.load(check, &table).await?.digest().await?);
        let disk_mib = Some(mib(self.server.disk_bytes(&table).await?));
        match is_shared {
            true => self.mark(&table, State::Written).await?,
            false => self.drop_table(&table).await?,
        }
        Ok(Figures { digest, disk_mib, ..figures })
    }

    async fn overwrite(&self, operation: &'static Operation) -> Result<Figures> {
        let table = self.shared_table().await?;
        self.mark(&table, State::Changed).await?;
        let fresh_index_mib = self.server.index_bytes(&table).await?.map(mib);
        let figures = self.write_all(&self.load(operation, &table).await?, self.data.rows).await?.figures();
        let digest = Some(self.load(&POINT, &table).await?.digest().await?);
        if fresh_index_mib.is_some() {
            self.server.compact(&table).await?;
        }
        let churned_index_mib = self.server.index_bytes(&table).await?.map(mib);
        self.drop_table(&table).await?;
        Ok(Figures { digest, fresh_index_mib, churned_index_mib, ..figures })
    }

    async fn write_all(&self, load: &Load, requests: u64) -> Result<Cost> {
        self.settled_cost(self.requests(load, Limit::Requests(requests))).await
    }

    pub(super) async fn warm(&mut self, load: &Load) -> Result<Figures> {
        self.rounds(async |bench| bench.cost(bench.requests(load, Limit::Time(bench.round))).await).await
    }

    pub(super) async fn requests(&self, load: &Load, limit: Limit) -> Result<u64> {
        Ok(load.run(limit, self.in_flight).await?.latencies.len())
    }

    async fn with_latency(&self, load: &Load, figures: Figures) -> Result<Figures> {
        let time = Duration::from_millis(self.options.latency_ms);
        if time.is_zero() {
            return Ok(figures);
        }
        if self.case.setting.single {
            return Ok(Figures { p99_ms: Some(load.run(Limit::Time(time), 1).await?.p99_ms()), ..figures });
        }
        let own = figures.per_second.expect("a measured rate") * OFFERED_SHARE;
        let offered = self.offered_per_second.unwrap_or(own.ceil());
        let p99_ms = Some(load.offer(offered, time).await?.p99_ms());
        Ok(Figures { offered_per_second: Some(offered), p99_ms, ..figures })
    }
}
