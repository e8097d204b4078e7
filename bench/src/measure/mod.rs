//! The method: how a case is set up, warmed and measured on one server.

mod copy;
mod disturb;
mod limits;
mod requests;
mod tables;
mod upkeep;

use std::time::{Duration, Instant};

use anyhow::Result;
use scylla::statement::Consistency;

use crate::data::Data;
use crate::load::{Client, Load};
use crate::operation::{INCREMENT, OVERWRITE, Operation};
use crate::options::Options;
use crate::results::{Figures, mib};
use crate::server::{Server, Side};
use crate::workload::{Case, Group, Method, WIDE};

/// A server is warm when this many rounds in a row have not lowered its cost by [`WARM_GAIN`].
const WARM_ROUNDS: usize = 2;
const WARM_GAIN: f64 = 0.03;
pub const MAX_WARM_UP_ROUNDS: usize = 20;
/// One at a time, writes are slow, so their table has this many times fewer rows.
const SINGLE_WRITE_DIVISOR: u64 = 20;

pub struct Bench<'a> {
    server: &'a mut Server,
    options: &'a Options,
    case: Case,
    data: Data,
    in_flight: usize,
    round: Duration,
    /// The rate at which Cassandra's latency was measured, if it has been.
    offered_per_second: Option<f64>,
}

/// What some work cost the server.
#[derive(Default)]
struct Cost {
    cpu: Duration,
    elapsed: Duration,
    /// Requests, or rows for work on a whole table.
    units: u64,
    peak_memory_bytes: u64,
}

#[derive(Default)]
pub struct Warmth {
    lowest: Option<f64>,
    steady_rounds: usize,
}

impl<'a> Bench<'a> {
    pub fn new(server: &'a mut Server, options: &'a Options, case: Case, offered_per_second: Option<f64>) -> Self {
        let Case { workload, setting } = case;
        let is_slow = setting.single && workload.group == Group::Write;
        let rows = options.rows * setting.scale / if is_slow { SINGLE_WRITE_DIVISOR } else { workload.divisor };
        let data = Data::new(options.data, rows, options.seed);
        let partitions = if workload.table == WIDE { 1 } else { data.partitions };
        let round_ms = match server.side {
            Side::Gyre => options.gyre_round_ms.min(options.round_ms),
            Side::Cassandra => options.round_ms,
        };
        Self {
            server,
            options,
            case,
            data: Data { partitions, skewed: setting.skewed, ..data },
            in_flight: if setting.single { 1 } else { options.in_flight.into() },
            round: Duration::from_millis(round_ms),
            offered_per_second,
        }
    }

    pub async fn measure(&mut self) -> Result<Figures> {
        match self.case.workload.method {
            Method::Fill(operation) => self.write(operation).await,
            Method::Count => self.write(&INCREMENT).await,
            Method::Overwrite => self.write(&OVERWRITE).await,
            Method::Mix => self.mix().await,
            Method::Query(operation) => self.query(operation).await,
            Method::Build => self.build_index().await,
            Method::Compaction => self.compaction().await,
            Method::Repair => self.repair().await,
            Method::AddNode => self.add_node().await,
            Method::CopyTo => self.copy_to().await,
            Method::CopyFrom => self.copy_from().await,
            Method::Overload(operation) => self.overload(operation).await,
            Method::Sustain => self.sustain().await,
            Method::Restart(signal) => self.restart(signal).await,
        }
    }

    /// Repeats `work` in rounds until its cost stops falling or the time for that is up. Gives the cheapest round.
    async fn rounds(&mut self, mut work: impl AsyncFnMut(&mut Self) -> Result<Cost>) -> Result<Figures> {
        let (start, mut warmth, mut rounds) = (Instant::now(), Warmth::default(), Vec::new());
        let settled = loop {
            let (round_start, mut round) = (Instant::now(), Cost::default());
            while round_start.elapsed() < self.round {
                round.add(work(self).await?);
            }
            let settled = warmth.is_reached(round.cpu_us());
            rounds.push(round);
            if settled || start.elapsed().as_secs() >= self.options.max_warm_s {
                break settled;
            }
        };
        let cheapest = rounds.iter().min_by(|one, other| one.cpu_us().total_cmp(&other.cpu_us())).expect("a round");
        Ok(Figures {
            rounds_cpu_us: rounds.iter().map(Cost::cpu_us).collect(),
            settled,
            peak_mib: rounds.iter().map(|round| round.peak_memory_bytes).max().map(mib),
            ..cheapest.figures()
        })
    }

    /// `work` returns its number of units.
    async fn cost(&self, work: impl Future<Output = Result<u64>>) -> Result<Cost> {
        let start = Instant::now();
        let (units, usage) = self.server.processes().watch(work).await?;
        Ok(Cost { cpu: usage.cpu, elapsed: start.elapsed(), units, peak_memory_bytes: usage.peak_memory_bytes })
    }

    /// The same, with the flush and compaction that it causes. Their time is left out of its rate.
    async fn settled_cost(&self, work: impl Future<Output = Result<u64>>) -> Result<Cost> {
        let mut cost = self.cost(work).await?;
        let settling = self.cost(async { self.settle().await.map(|()| 0) }).await?;
        cost.add(Cost { elapsed: Duration::ZERO, ..settling });
        Ok(cost)
    }

    async fn settle(&self) -> Result<()> {
        self.server.flush().await?;
        self.await_idle().await
    }

    async fn await_idle(&self) -> Result<()> {
        self.server.await_idle(Duration::from_millis(self.options.round_ms)).await
    }

    async fn load(&self, operation: &'static Operation, table: &str) -> Result<Load> {
        self.load_through(self.client(), operation, table).await
    }

    async fn load_through(&self, client: Client, operation: &'static Operation, table: &str) -> Result<Load> {
        Load::prepare(client, self.data, operation, |statement| self.expand(statement, table)).await
    }

    fn client(&self) -> Client {
        let consistency = if self.case.setting.replicas > 1 { Consistency::Quorum } else { Consistency::One };
        Client { side: self.server.side, session: self.server.session.clone(), consistency }
    }
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.cpu += other.cpu;
        self.elapsed += other.elapsed;
        self.units += other.units;
        self.peak_memory_bytes = self.peak_memory_bytes.max(other.peak_memory_bytes);
    }

    fn cpu_us(&self) -> f64 {
        self.cpu.as_secs_f64() * 1e6 / self.units.max(1) as f64
    }

    fn figures(&self) -> Figures {
        Figures {
            cpu_us: Some(self.cpu_us()),
            per_second: Some(self.units as f64 / self.elapsed.as_secs_f64()),
            peak_mib: Some(mib(self.peak_memory_bytes)),
            ..Figures::default()
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_flat_round_is_not_taken_for_warmth() {
        let mut warmth = Warmth::default();
        let reached = [90.0, 60.0, 59.0, 40.0, 45.0, 39.5].map(|cost| warmth.is_reached(cost));
        assert_eq!(reached, [false, false, false, false, false, true]);
    }
}
