//! Work on a whole table. Its cost is given for each row.

use anyhow::{Result, ensure};
use rustix::process::Signal;
use scylla::statement::Consistency;

use super::tables::State;
use super::{Bench, Cost};
use crate::load::{Client, Limit, Load, WrongRows};
use crate::operation::{OVERWRITE_PARTITIONS, Operation, POINT, RARE, READ_OVERWRITTEN, REWRITE};
use crate::results::Figures;

/// The node that misses writes.
const STALE_NODE: usize = 2;

impl Bench<'_> {
    pub(super) async fn build_index(&mut self) -> Result<Figures> {
        let build = async |bench: &mut Self| {
            let table = bench.shared_table_with(&[]).await?;
            let indexes = bench.case.workload.indexes;
            bench.idle_cost(bench.equip(&table, indexes)).await
        };
        let figures = self.rounds(build).await?;
        let digest = Some(self.load(&RARE, &self.table_name()).await?.digest().await?);
        Ok(Figures { digest, ..figures })
    }

    /// Of the table with a newer file that holds a tenth of its rows again.
    pub(super) async fn compaction(&mut self) -> Result<Figures> {
        let table = self.shared_table().await?;
        self.mark(&table, State::Written).await?;
        let compact = async |bench: &mut Self| {
            bench.requests(&bench.load(&REWRITE, &table).await?, Limit::Requests(bench.data.rows / 10)).await?;
            bench.settle().await?;
            bench.idle_cost(bench.server.compact(&table)).await
        };
        let figures = self.rounds(compact).await?;
        self.mark(&table, State::Compacted).await?;
        Ok(Figures { digest: Some(self.load(&POINT, &table).await?.digest().await?), ..figures })
    }

    /// After one replica has missed a write to every row in a hundredth of the partitions.
    pub(super) async fn repair(&mut self) -> Result<Figures> {
        let table = self.shared_table().await?;
        self.drop_other_tables(&table).await?;
        self.mark(&table, State::Changed).await?;
        self.server.set_mending(false).await?;
        let mut is_first = true;
        let repair = async |bench: &mut Self| {
            let writes = bench.load_on(0, Consistency::Quorum, &OVERWRITE_PARTITIONS, &table).await?;
            bench.server.ring()?.stop(STALE_NODE, Signal::TERM).await?;
            bench.requests(&writes, Limit::Requests(bench.data.rows / 100)).await?;
            bench.server.ring()?.revive(STALE_NODE).await?;
            bench.server.reconnect().await?;
            bench.server.warm_for_repair(&table).await?;
            bench.settle().await?;
            // Later rounds miss the same values with newer timestamps.
            if std::mem::take(&mut is_first) {
                let read = bench.load_on(STALE_NODE, Consistency::One, &READ_OVERWRITTEN, &table).await?;
                let is_stale = read.send_next().await.is_err_and(|error| error.is::<WrongRows>());
                ensure!(is_stale, "the replica has the writes that it was to miss");
            }
            bench.settled_cost(async { bench.server.repair(&table).await.map(|()| bench.data.rows) }).await
        };
        let figures = self.rounds(repair).await?;
        let digest = self.load_on(STALE_NODE, Consistency::One, &READ_OVERWRITTEN, &table).await?.digest().await?;
        self.server.set_mending(true).await?;
        Ok(Figures { digest: Some(digest), ..figures })
    }

    /// It happens once, so there is no warming. The new node is not charged what an empty one spends on starting.
    pub(super) async fn add_node(&mut self) -> Result<Figures> {
        let table = self.shared_table().await?;
        self.drop_other_tables(&table).await?;
        self.await_idle().await?;
        let (old_nodes, start) = (self.server.processes(), std::time::Instant::now());
        let (before, _) = old_nodes.sample()?;
        self.server.ring()?.grow().await?;
        let elapsed = start.elapsed();
        self.server.reconnect().await?;
        self.await_idle().await?;
        let (after, peak_memory_bytes) = self.server.processes().sample()?;
        let cpu = (after - before).saturating_sub(self.server.ring()?.start_cpu);
        let digest = self.load_on(old_nodes.0.len(), Consistency::One, &POINT, &table).await?.digest().await?;
        Ok(Figures {
            digest: Some(digest),
            ..Cost { cpu, elapsed, units: self.data.rows, peak_memory_bytes }.figures()
        })
    }

    /// With whatever goes on in the background afterwards.
    async fn idle_cost(&self, work: impl Future<Output = Result<()>>) -> Result<Cost> {
        let mut cost = self.cost(async { work.await.map(|()| self.data.rows) }).await?;
        cost.cpu += self.cost(async { self.await_idle().await.map(|()| 0) }).await?.cpu;
        Ok(cost)
    }

    async fn load_on(
        &self,
        node: usize,
        consistency: Consistency,
        operation: &'static Operation,
        table: &str,
    ) -> Result<Load> {
        let client = Client { session: self.server.members[node].clone(), consistency, ..self.client() };
        self.load_through(client, operation, table).await
    }
}
