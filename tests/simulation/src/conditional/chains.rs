//! Clients that append to one list at once. The list at the end is the order in which their writes took effect, so
//! every answer has a known place in it, and an operation may not lie before one that had ended when it began.
//!
//! That holds for a write that failed, too: it may take effect, but not after a later operation has missed it.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures::future::{join, join_all};
use gyre_cql::Error;
use gyre_model::Consistency::{All, Any, One, Quorum, Serial};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use super::ring;
use crate::world::{RACK, World, for_seeds, recovered};

const READ: &str = "SELECT log FROM t WHERE k = 0";

struct Run {
    world: RefCell<World>,
    nodes: usize,
    random: RefCell<SmallRng>,
    /// Rises with each start and end of an operation. A write appends the tick of its start.
    ticks: Cell<u32>,
    operations: RefCell<Vec<Operation>>,
}

#[derive(Debug)]
struct Operation {
    client: usize,
    started: u32,
    ended: u32,
    /// The list that a write's condition asked for.
    expected: Option<Vec<u32>>,
    outcome: Outcome,
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Applied,
    Saw(Vec<u32>),
    Refused,
    Unknown,
}

#[test]
fn histories_are_linearizable_under_faults() {
    let found = for_seeds(0..24, async |seed| {
        let run = Run::new(seed, 3 + seed as usize % 2).await;
        run.while_clients_work(5, 14, async || run.strike()).await;
        run.check().await;
        (recovered("own proposal found chosen"), recovered("unfinished proposal taken up"))
    });
    assert!(found.iter().any(|&(own, _)| own > 0) && found.iter().any(|&(_, taken_up)| taken_up > 0));
}

#[test]
fn histories_are_linearizable_while_the_ring_changes() {
    for_seeds(0..4, async |seed| {
        let run = Run::new(seed, 3).await;
        let spare = run.world.borrow_mut().add_spare(RACK);
        run.world.borrow_mut().start(spare);
        let admin = run.world.borrow().client(2, All);
        let leave = async || _ = admin.try_run("ADMIN DECOMMISSION n0").await;
        run.while_clients_work(4, 60, leave).await;
        run.check().await;
        assert!(run.world.borrow().metadata().placed_at.0 > 4, "no range moved while the clients worked");
    });
}

#[test]
fn twenty_clients_on_one_row_all_make_progress_and_learn_every_outcome() {
    for_seeds(0..3, async |seed| {
        let run = Run::new(seed, 3).await;
        run.world.borrow().skew_clock(1, -seed.cast_signed() * 1_000_000);
        run.while_clients_work(20, 8, async || ()).await;
        run.check().await;
        let operations = run.operations.borrow();
        let lost = operations.iter().find(|it| matches!(it.outcome, Outcome::Refused | Outcome::Unknown));
        assert!(lost.is_none(), "{lost:?}");
        assert!(
            (0..20).all(|client| operations.iter().any(|it| it.client == client && it.outcome == Outcome::Applied))
        );
    });
}

impl Run {
    async fn new(seed: u64, nodes: usize) -> Self {
        let (world, random) = (ring(seed, nodes).await.into(), SmallRng::seed_from_u64(seed).into());
        Self { world, nodes, random, ticks: Cell::new(0), operations: RefCell::default() }
    }

    fn below(&self, bound: usize) -> usize {
        self.random.borrow_mut().random_range(0..bound)
    }

    async fn while_clients_work(&self, clients: usize, operations: usize, disturb: impl AsyncFn()) {
        let done = Cell::new(false);
        let work = async {
            join_all((0..clients).map(|client| self.work(client, operations))).await;
            done.set(true);
        };
        let disturbances = async {
            while !done.get() {
                sleep(Duration::from_millis(self.below(300) as u64)).await;
                disturb().await;
            }
        };
        join(work, disturbances).await;
    }

    async fn work(&self, client: usize, operations: usize) {
        let mut known = Vec::new();
        for step in 0..operations {
            sleep(Duration::from_millis(self.below(40) as u64)).await;
            let (node, started) = (self.below(self.nodes), self.ticks.replace(self.ticks.get() + 1));
            let append = format!("UPDATE t SET log = log + [{started}] WHERE k = 0");
            let level = [Any, One, Quorum][self.below(3)];
            let (statement, level, expected) = match step % 3 {
                0 => (format!("{append} IF EXISTS"), level, None),
                1 => (READ.to_owned(), Serial, None),
                _ => (format!("{append} IF log = {known:?}"), level, Some(known.clone())),
            };
            let connection = self.world.borrow().client(node, level);
            let outcome = match connection.try_run(&statement).await {
                Ok(lines) if lines == ["true"] => Outcome::Applied,
                Ok(lines) => {
                    known = numbers(&lines[0]);
                    Outcome::Saw(known.clone())
                }
                Err(Error::Unavailable { .. }) => Outcome::Refused,
                Err(Error::Invalid(message)) => panic!("{statement}: {message}"),
                Err(_) => Outcome::Unknown,
            };
            let ended = self.ticks.replace(self.ticks.get() + 1);
            self.operations.borrow_mut().push(Operation { client, started, ended, expected, outcome });
        }
    }

    fn strike(&self) {
        let (mut world, node) = (self.world.borrow_mut(), self.below(self.nodes));
        match self.below(8) {
            0 | 1 => world.restart(node),
            2 => world.skew_clock(node, (self.below(2_000_000) as i64 - 1_000_000) * [1, 100][self.below(2)]),
            3 => world.network.cut(node, (node + 1) % self.nodes),
            4 => world.network.lose([0.0, 0.1][self.below(2)]),
            5 => world.network.delay([0.0, 0.05][self.below(2)]),
            _ => world.network.heal(),
        }
    }

    async fn check(&self) {
        let (network, reader) = (self.world.borrow().network.clone(), self.world.borrow().client(1, Serial));
        network.heal();
        network.lose(0.0);
        network.delay(0.0);
        sleep(Duration::from_secs(8)).await;
        let log = numbers(&reader.run(READ).await[0]);

        let operations = self.operations.borrow();
        let place = |operation: &Operation| {
            let at = log.iter().position(|&tick| tick == operation.started);
            assert_eq!(at, log.iter().rposition(|&tick| tick == operation.started), "twice: {operation:?} in {log:?}");
            let is_right = match (&operation.outcome, at) {
                (Outcome::Saw(seen), None) => log.starts_with(seen) && operation.expected.as_ref() != Some(seen),
                (Outcome::Applied | Outcome::Unknown, Some(at)) => {
                    operation.expected.as_ref().is_none_or(|expected| *expected == log[..at])
                }
                (Outcome::Refused | Outcome::Unknown, None) => true,
                _ => false,
            };
            assert!(is_right, "{operation:?} does not fit {log:?}");
            if let Outcome::Saw(seen) = &operation.outcome { Some(2 * seen.len()) } else { Some(2 * at? + 1) }
        };
        let placed: Vec<_> = operations.iter().filter_map(|operation| Some((operation, place(operation)?))).collect();
        for (first, first_place) in &placed {
            let overtaken = placed.iter().find(|(later, place)| first.ended < later.started && place < first_place);
            assert!(overtaken.is_none(), "{overtaken:?} began after {first:?} and lies before it in {log:?}");
        }
    }
}

fn numbers(line: &str) -> Vec<u32> {
    line.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect()
}
