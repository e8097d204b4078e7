//! What clients do while faults strike, and the checks on what they see. The simulation and the test on real processes
//! both run it. It knows a ring only as a [`Database`], and panics at the first answer that breaks a promise.
//!
//! Each table has a module with its statements and its check. Keys move on as a run goes, so that a row which is lost
//! or comes back is not soon written over.

mod batches;
mod counters;
mod items;
mod partition;
mod registers;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use batches::Batches;
use counters::Counters;
use futures::future::join_all;
use gyre_model::Consistency::{self, One};
use items::Items;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use registers::Registers;
use tokio::time::{Instant, sleep, sleep_until, timeout};

pub use items::INDEXES;
pub use partition::Partition;

/// After this long a client gives up on a statement, and never learns its outcome.
const PATIENCE: Duration = Duration::from_secs(4);
/// How long a ring that has healed may take to converge by itself.
const CONVERGENCE_LIMIT: Duration = Duration::from_secs(180);

pub trait Database {
    /// The nodes that serve clients now, as far as is known.
    fn nodes(&self) -> Vec<usize>;

    /// Runs a statement once. It panics at an error that no fault explains, such as `Invalid`.
    async fn query(&self, node: usize, level: Consistency, statement: &str) -> Result<Vec<Row>, Failure>;
}

/// Values in CQL's notation.
pub type Row = Vec<String>;

#[derive(Debug, PartialEq)]
pub enum Failure {
    /// Nothing was written.
    Unavailable,
    /// A write may take effect, now or later.
    Unknown(String),
}

pub struct Workload<'a, D> {
    database: &'a D,
    random: RefCell<SmallRng>,
    /// Orders the starts and ends of statements, and numbers the values written.
    ticks: Cell<i64>,
    outcomes: RefCell<BTreeMap<String, u64>>,
    items: RefCell<Items>,
    counters: RefCell<Counters>,
    batches: RefCell<Batches>,
    registers: RefCell<Registers>,
}

/// The statements that make the keyspace `ks` and its tables.
pub fn schema(replication: &str, gc_grace_seconds: u32) -> Vec<String> {
    let keyspace = format!("CREATE KEYSPACE ks WITH replication = {replication}");
    let tables = [items::TABLE, counters::TABLE, batches::TABLE, registers::TABLE]
        .map(|table| format!("CREATE TABLE ks.{table} WITH gc_grace_seconds = {gc_grace_seconds}"));
    let indexes = INDEXES.map(|kind| format!("CREATE INDEX {kind} ON ks.item ({kind}) USING '{kind}'"));
    [keyspace].into_iter().chain(tables).chain(indexes).collect()
}

impl<'a, D: Database> Workload<'a, D> {
    pub fn new(database: &'a D, seed: u64) -> Self {
        Self {
            database,
            random: RefCell::new(SmallRng::seed_from_u64(seed)),
            ticks: Cell::default(),
            outcomes: RefCell::default(),
            items: RefCell::default(),
            counters: RefCell::default(),
            batches: RefCell::default(),
            registers: RefCell::default(),
        }
    }

    /// Runs the clients until `is_over`. They all set out on each beat, so that few statements make many races.
    pub async fn run(&self, clients: usize, beat: Beat, is_over: impl Fn() -> bool) {
        let client = async |_| {
            while !is_over() {
                beat.next().await;
                for _ in 0..=self.draw(2) {
                    match self.draw(10) {
                        0..5 => self.use_items().await,
                        5 => self.use_counters().await,
                        6 => self.write_batch().await,
                        _ => self.use_registers().await,
                    }
                }
            }
        };
        join_all((0..clients).map(&client)).await;
    }

    /// The last checks, for when all faults have ended. With `GYRE_HISTORIES` set to a folder, it leaves the history of
    /// conditional writes there under `name`. Returns how often each kind of statement had each outcome.
    pub async fn finish(&self, name: &str) -> BTreeMap<String, u64> {
        let deadline = Instant::now() + CONVERGENCE_LIMIT;
        while let Err(reason) = self.check_convergence().await {
            assert!(Instant::now() < deadline, "the healed ring did not converge: {reason}");
            sleep(Duration::from_secs(5)).await;
        }
        while let Err(failure) = self.read_all_registers().await {
            assert!(Instant::now() < deadline, "the healed ring fails SERIAL reads: {failure:?}");
            sleep(Duration::from_secs(1)).await;
        }
        let registers = self.registers.borrow();
        if let Some(folder) = std::env::var_os("GYRE_HISTORIES") {
            std::fs::write(std::path::Path::new(&folder).join(format!("{name}.jsonl")), registers.history()).unwrap();
        }
        registers.check();
        self.outcomes.take()
    }

    /// It reads only at ONE, which repairs nothing. What may yet come right is an error, and what cannot is a panic.
    async fn check_convergence(&self) -> Result<(), String> {
        let keys = self.items.borrow().keys();
        let items = self.agreed(items::SELECT, keys).await?;
        let keys = self.counters.borrow().keys();
        let counters = self.agreed(counters::SELECT, keys).await?;
        let keys = self.batches.borrow().keys();
        let batches = self.agreed(batches::SELECT, keys).await?;
        let keys = self.registers.borrow().keys();
        self.agreed(registers::SELECT, keys).await?;

        self.items.borrow().check_all(&items);
        self.counters.borrow().check_all(&counters);
        self.batches.borrow().check_all(&batches)?;
        self.compare_indexes(&items).await
    }

    /// The rows of the partitions below `keys`, if all replicas have the same: a node answers from its own copy if it
    /// has one.
    async fn agreed(&self, select: &str, keys: usize) -> Result<Vec<Row>, String> {
        let mut agreed = Vec::new();
        for chunk in Vec::from_iter((0..keys).map(|key| key.to_string())).chunks(100) {
            let (statement, mut first) = (format!("{select} WHERE k IN ({})", chunk.join(", ")), None);
            for node in self.database.nodes() {
                let rows = self.read_at_one(node, &statement).await?;
                let (other, expected) = first.get_or_insert_with(|| (node, rows.clone()));
                same_rows(&rows, expected).map_err(|rows| format!("{select}: nodes {node} and {other} {rows}"))?;
            }
            agreed.extend(first.ok_or("no node serves clients")?.1);
        }
        Ok(agreed)
    }

    async fn read_at_one(&self, node: usize, statement: &str) -> Result<Vec<Row>, String> {
        let outcome = self.database.query(node, One, statement).await;
        outcome.map_err(|failure| format!("{statement} on node {node}: {failure:?}"))
    }

    /// Sends a statement to any node, and counts its outcome under `kind`.
    async fn send(&self, kind: &str, level: Consistency, statement: &str) -> Result<Vec<Row>, Failure> {
        let node = *self.database.nodes().choose(&mut self.random.borrow_mut()).ok_or(Failure::Unavailable)?;
        tracing::debug!(target: "workload", "{statement} to node {node}");
        let outcome = timeout(PATIENCE, self.database.query(node, level, statement)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(Failure::Unknown("the client gave up".into())));
        tracing::debug!(target: "workload", "{statement} on node {node}: {outcome:?}");
        let label = match outcome {
            Ok(_) => "done",
            Err(Failure::Unavailable) => "unavailable",
            Err(Failure::Unknown(_)) => "unknown",
        };
        *self.outcomes.borrow_mut().entry(format!("{kind}: {label}")).or_default() += 1;
        outcome
    }

    fn draw(&self, choices: usize) -> usize {
        self.random.borrow_mut().random_range(0..choices)
    }

    fn tick(&self) -> i64 {
        self.ticks.update(|ticks| ticks + 1);
        self.ticks.get()
    }
}

/// Moments at a steady pace.
#[derive(Clone, Copy)]
pub struct Beat {
    first: Instant,
    interval: Duration,
}

impl Beat {
    pub fn every(interval: Duration) -> Self {
        Self { first: Instant::now(), interval }
    }

    pub async fn next(self) {
        let beats = self.first.elapsed().as_nanos() / self.interval.as_nanos() + 1;
        sleep_until(self.first + self.interval * beats as u32).await;
    }
}

/// Prints counts under a heading.
pub fn print_table(heading: &str, counts: &BTreeMap<String, u64>) {
    println!("\n{heading}");
    counts.iter().for_each(|(name, count)| println!("{count:>10}  {name}"));
}

/// Compares rows in any order.
fn same_rows(these: &[Row], those: &[Row]) -> Result<(), String> {
    let only = |rows: &[Row], others: &[Row]| Vec::from_iter(rows.iter().filter(|row| !others.contains(row)).cloned());
    match (only(these, those), only(those, these)) {
        (a, b) if a.is_empty() && b.is_empty() && these.len() == those.len() => Ok(()),
        (a, b) => Err(format!("differ, with {} and {} rows: {a:?} against {b:?}", these.len(), those.len())),
    }
}

fn numbers<const N: usize>(row: &Row) -> [i64; N] {
    std::array::from_fn(|at| row[at].parse().unwrap_or_else(|_| panic!("a row is not whole: {row:?}")))
}
