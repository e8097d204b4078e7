//! HBase's workloads, through Thrift1: what each costs Gyre, and HBase beside it.

mod client;
mod workload;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use client::Client;
use gyre_hbase::thrift::Value;
use workload::{COLUMNS, ROWS_PER_PUT, Request, Table};

use crate::load::Limit;
use crate::measure::{MAX_WARM_UP_ROUNDS, Warmth};
use crate::server::{IDLE_CPU, IDLE_WINDOW};
use crate::usage::Processes;

const CONNECTIONS: usize = 8;
/// How many requests' rows go into a digest.
const DIGEST_REQUESTS: u64 = 3;
const WORKLOADS: [&str; 4] = ["batched put, a row", "get", "scan of 20 rows", "filtered full scan, 1000 cells"];

pub struct Thrift {
    pub name: &'static str,
    pub address: SocketAddr,
    pub processes: Processes,
    /// Of a warm-up. A query is then measured for two.
    pub round: Duration,
}

struct Cost {
    cpu_us: f64,
    digest: u64,
}

/// Prints a Markdown table. It blocks. The first server is Gyre, and each is given a `table` that must not exist.
pub fn compare(servers: &[Thrift], table: &str, rows: u64) -> Result<()> {
    let costs = servers.iter().map(|server| server.run(table, rows)).collect::<Result<Vec<_>>>()?;
    println!("{rows} rows of {} cells, {CONNECTIONS} connections.\n", COLUMNS.len());
    println!("| Workload | Gyre CPU µs | HBase CPU µs | Work per CPU-second |\n|---|--:|--:|--:|");
    let mut product = 1.0;
    for (at, name) in WORKLOADS.iter().enumerate() {
        let ours = &costs[0][at];
        let Some(theirs) = costs.get(1).map(|costs| &costs[at]) else {
            println!("| {name} | {:.1} | | |", ours.cpu_us);
            continue;
        };
        ensure!(ours.digest == theirs.digest, "Gyre and HBase gave different rows in `{name}`");
        let ratio = theirs.cpu_us / ours.cpu_us;
        println!("| {name} | {:.1} | {:.1} | **{ratio:.1}×** |", ours.cpu_us, theirs.cpu_us);
        product *= ratio;
    }
    if costs.len() > 1 {
        let mean = f64::powf(product, 1.0 / WORKLOADS.len() as f64);
        println!("\nBoth gave the same rows. The ratios' geometric mean is {mean:.1}×.");
    }
    Ok(())
}

impl Thrift {
    fn run(&self, name: &str, rows: u64) -> Result<Vec<Cost>> {
        let table = Table { name: name.to_owned(), rows };
        self.in_table(&table, || self.warm_up(&table, Table::put, &AtomicU64::new(0)))?;
        self.in_table(&table, || {
            let before = self.settle()?;
            self.send(&table, Table::put, Limit::Requests(rows / ROWS_PER_PUT), &AtomicU64::new(0))?;
            table.flush(&mut Client::connect(self.address)?)?;
            let cpu_us = (self.settle()? - before).as_secs_f64() * 1e6 / rows as f64;
            let mut costs = vec![Cost { cpu_us, digest: self.digest(&table, Table::get)? }];

            let thousands_of_cells = (rows * COLUMNS.len() as u64) as f64 / 1000.0;
            let queries: [(Request, f64); 3] =
                [(Table::get, 1.0), (Table::short_scan, 1.0), (Table::filtered_scan, thousands_of_cells)];
            for (request, units) in queries {
                let next = AtomicU64::new(0);
                self.warm_up(&table, request, &next)?;
                let cpu_us = self.send(&table, request, Limit::Time(2 * self.round), &next)? / units;
                costs.push(Cost { cpu_us, digest: self.digest(&table, request)? });
            }
            Ok(costs)
        })
    }

    fn in_table<T>(&self, table: &Table, work: impl FnOnce() -> Result<T>) -> Result<T> {
        table.create(&mut Client::connect(self.address)?)?;
        let (outcome, deleted) = (work(), table.delete(&mut Client::connect(self.address)?));
        outcome.and_then(|outcome| deleted.map(|()| outcome))
    }

    fn warm_up(&self, table: &Table, request: Request, next: &AtomicU64) -> Result<()> {
        let mut warmth = Warmth::default();
        for _ in 0..MAX_WARM_UP_ROUNDS {
            if warmth.is_reached(self.send(table, request, Limit::Time(self.round), next)?) {
                return Ok(());
            }
        }
        eprintln!("{}: its cost was still falling; use a longer --round-ms", self.name);
        Ok(())
    }

    /// Returns the server's microseconds of CPU for each request.
    fn send(&self, table: &Table, request: Request, limit: Limit, next: &AtomicU64) -> Result<f64> {
        let (start, (before, _)) = (Instant::now(), self.processes.sample()?);
        let goes_on = |&number: &u64| match limit {
            Limit::Requests(count) => number < count,
            Limit::Time(time) => start.elapsed() < time,
        };
        let sender = || {
            let mut client = Client::connect(self.address)?;
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(goes_on);
            numbers.map(|number| request(table, &mut client, number).map(|_| 1)).sum::<Result<u64>>()
        };
        let requests = std::thread::scope(|scope| {
            let senders: Vec<_> = (0..CONNECTIONS).map(|_| scope.spawn(sender)).collect();
            senders.into_iter().map(|sender| sender.join().expect("a sender does not panic")).sum::<Result<u64>>()
        })?;
        Ok((self.processes.sample()?.0 - before).as_secs_f64() * 1e6 / requests as f64)
    }

    /// Waits until the server is idle, and returns its CPU time so far.
    fn settle(&self) -> Result<Duration> {
        loop {
            let (before, _) = self.processes.sample()?;
            std::thread::sleep(IDLE_WINDOW);
            if self.processes.sample()?.0 - before <= IDLE_CPU {
                return Ok(before);
            }
        }
    }

    /// Sums up the keys, columns and values that the first requests return.
    fn digest(&self, table: &Table, request: Request) -> Result<u64> {
        let (mut client, mut hasher) = (Client::connect(self.address)?, DefaultHasher::new());
        for number in 0..DIGEST_REQUESTS {
            for row in request(table, &mut client, number)? {
                let Value::Map(cells) = row.get(2) else { anyhow::bail!("{} gave a row with no cells", self.name) };
                let values: BTreeMap<_, _> = cells.iter().map(|(column, cell)| (column, cell.get(1).bytes())).collect();
                (row.get(1).bytes(), values).hash(&mut hasher);
            }
        }
        Ok(hasher.finish())
    }
}
