//! A client that writes, deletes, counts and reads while the ring changes, and knows what it must find.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use futures::future::select;
use gyre_model::Consistency::{self, All};
use tokio::time::{Instant, sleep};

use crate::world::{Client, World, eventually};

const FIRST_ROWS: u32 = 60;

/// It goes through node 0. Each row is written once, and may be deleted once.
pub struct Load {
    writer: Client,
    reader: Client,
    next: u32,
    present: BTreeSet<u32>,
    deleted: BTreeSet<u32>,
    /// Increments that were acknowledged, and that were sent.
    counted: (u32, u32),
    pub failures: u32,
}

impl Load {
    /// Makes the tables in `ks` and fills them. The two levels must overlap.
    pub async fn new(world: &World, write: Consistency, read: Consistency) -> Self {
        let (writer, reader) = (world.client(0, write), world.client(0, read));
        writer.run("CREATE TABLE t (k int PRIMARY KEY, tag int)").await;
        writer.run("CREATE INDEX ON t (tag) USING 'sai'").await;
        writer.run("CREATE TABLE hits (k int PRIMARY KEY, n counter)").await;
        let mut load =
            Self { writer, reader, next: 0, present: [].into(), deleted: [].into(), counted: (0, 0), failures: 0 };
        while load.next < FIRST_ROWS {
            load.step().await;
        }
        load.writer.run("ADMIN FLUSH").await;
        load
    }

    /// Works until `change` is done, and hardest just after the metadata has changed.
    pub async fn during(&mut self, change: impl Future<Output = ()>) {
        let log = self.writer.coordinator.services().log.clone();
        let work = async {
            let (mut epoch, mut since) = (log.current().epoch, Instant::now());
            loop {
                self.step().await;
                if log.current().epoch != epoch {
                    (epoch, since) = (log.current().epoch, Instant::now());
                }
                sleep((since.elapsed() / 10).max(Duration::from_millis(1))).await;
            }
        };
        select(pin!(change), pin!(work)).await;
    }

    pub fn read_through(&mut self, reader: Client) {
        self.reader = reader;
    }

    /// It may be dropped at any point.
    async fn step(&mut self) {
        let k = self.next;
        self.next += 1;
        if self.write(&format!("INSERT INTO t (k, tag) VALUES ({k}, {})", k % 2)).await {
            self.present.insert(k);
        }
        if k.is_multiple_of(6)
            && self.present.remove(&(k / 2))
            && self.write(&format!("DELETE FROM t WHERE k = {}", k / 2)).await
        {
            self.deleted.insert(k / 2);
        }
        self.counted.1 += 1;
        self.counted.0 += u32::from(self.write(&format!("UPDATE hits SET n = n + 1 WHERE k = {}", k % 8)).await);
        for k in [k, k / 2] {
            if let Ok(rows) = self.reader.try_run(&format!("SELECT k FROM t WHERE k = {k}")).await {
                self.check_row(k, !rows.is_empty());
            }
        }
    }

    async fn write(&mut self, statement: &str) -> bool {
        let is_acknowledged = self.writer.try_run(statement).await.is_ok();
        self.failures += u32::from(!is_acknowledged);
        is_acknowledged
    }

    fn check_row(&self, k: u32, is_found: bool) {
        assert!(is_found || !self.present.contains(&k), "row {k} is lost");
        assert!(!is_found || !self.deleted.contains(&k), "row {k} is back");
    }

    /// Checks the rows, the index and the counters, and that no more than `factor` copies of a row are kept.
    pub async fn check(&self, world: &World, factor: u64) {
        let numbers = async |query: &str| -> Vec<u32> {
            self.reader.run(query).await.iter().map(|line| line.parse().unwrap()).collect()
        };
        for tag in 0..2 {
            let found = numbers(&format!("SELECT k FROM t WHERE tag = {tag}")).await;
            (tag..self.next).step_by(2).for_each(|k| self.check_row(k, found.contains(&k)));
        }
        let hits: u32 = numbers("SELECT n FROM hits").await.iter().sum();
        assert!((self.counted.0..=self.counted.1).contains(&hits), "{hits} hits after {:?}", self.counted);

        let (metadata, client) = (world.metadata(), world.client(0, All));
        let table = metadata.schema.table("ks", "t").unwrap().id;
        eventually("space to be freed", async || {
            client.run("ADMIN COMPACT ks.t").await;
            let reports = client.coordinator.reports(&metadata.nodes(), &metadata).await;
            let reports = reports.into_iter().flat_map(|(_, tables)| tables.unwrap());
            reports.filter(|it| it.table == table).map(|it| it.partitions).sum::<u64>() <= factor * u64::from(self.next)
        })
        .await;
    }
}
