//! How a node bears overload and long writing, and how soon it serves again after it stops.

use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;
use scylla::client::PoolSize;

use super::Bench;
use super::tables::State;
use crate::load::{Client, Limit};
use crate::operation::{INSERT, KEYED_COMMON, Operation, REWRITE};
use crate::results::{Figures, mib};
use crate::server::session_builder;
use crate::workload::SCRATCH;

const OVERLOAD_CONNECTIONS: NonZero<usize> = NonZero::new(16).unwrap();
/// Times the usual number of requests in flight.
const OVERLOAD_FACTOR: usize = 64;

impl Bench<'_> {
    pub(super) async fn overload(&mut self, operation: &'static Operation) -> Result<Figures> {
        let table = match self.case.workload.table {
            SCRATCH => self.create_table(SCRATCH).await.map(|()| SCRATCH.to_owned())?,
            _ => self.shared_table().await?,
        };
        let builder = session_builder(self.server.address(), &self.server.keyspace);
        let session = Arc::new(builder.pool_size(PoolSize::PerHost(OVERLOAD_CONNECTIONS)).build().await?);
        let load = self.load_through(Client { session, ..self.client() }, operation, &table).await?;
        let time = Duration::from_secs(self.options.sustain_s) / 10;
        let flood = load.flood(time, self.in_flight * OVERLOAD_FACTOR);
        let ((served, refused), usage) = self.server.processes().watch(flood).await?;
        drop(load);
        self.await_idle().await?;
        self.drop_table(SCRATCH).await?;
        Ok(Figures {
            per_second: Some(served as f64 / time.as_secs_f64()),
            refused_per_second: Some(refused as f64 / time.as_secs_f64()),
            peak_mib: Some(mib(usage.peak_memory_bytes)),
            ..Figures::default()
        })
    }

    pub(super) async fn sustain(&mut self) -> Result<Figures> {
        self.create_table(SCRATCH).await?;
        let (load, length_s, mut seconds) = (self.load(&INSERT, SCRATCH).await?, self.options.sustain_s, Vec::new());
        let write = async {
            seconds = load.run(Limit::Time(Duration::from_secs(length_s)), self.in_flight).await?.seconds;
            Ok(seconds.iter().sum())
        };
        let figures = self.cost(write).await?.figures();
        self.drop_table(SCRATCH).await?;
        let slowest_second = seconds.iter().take(length_s as usize).min().context("no request was answered")?;
        Ok(Figures { slowest_second: Some(*slowest_second as f64), ..figures })
    }

    /// The node is stopped straight after writes, so that its commit log is in use.
    pub(super) async fn restart(&mut self, signal: Signal) -> Result<Figures> {
        let table = self.shared_table().await?;
        let expected = self.load(&KEYED_COMMON, &table).await?.digest().await?;
        self.mark(&table, State::Written).await?;
        self.requests(&self.load(&REWRITE, &table).await?, Limit::Requests(self.data.rows / 10)).await?;
        self.server.ring()?.stop(0, signal).await?;

        let start = Instant::now();
        self.server.ring()?.revive(0).await?;
        self.server.reconnect().await?;
        let load = self.load(&KEYED_COMMON, &table).await?;
        load.send_next().await?;
        let start_s = Some(start.elapsed().as_secs_f64());
        anyhow::ensure!(load.digest().await? == expected, "the rows differ from those before the restart");
        Ok(Figures { start_s, ..Figures::default() })
    }
}
