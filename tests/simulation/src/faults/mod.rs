//! The fault simulation: the shared workload on a ring that suffers a [`storm`], and its checks once that has passed.

mod storm;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use gyre_cql::Error;
use gyre_model::Consistency::{self, All};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use storm::Storm;

use crate::workload::{self, Beat, Database, Failure, Row, Workload, print_table};
use crate::world::{Settings, World, for_seeds, number_of, recoveries, simulate};

/// So that only repair keeps a deleted row from coming back.
const GC_GRACE_SECONDS: u32 = 0;
const CLIENTS: usize = 4;

#[test]
fn no_promise_is_broken_under_faults() {
    let reports = for_seeds(0..4, run);
    let total = |part: fn(&Report) -> &Counts| {
        let mut total = Counts::new();
        reports.iter().flat_map(part).for_each(|(name, count)| *total.entry(name.clone()).or_default() += count);
        total
    };
    println!("{} seeds", reports.len());
    print_table("Faults", &total(|report| &report.faults));
    print_table("Statements", &total(|report| &report.statements));
    print_table("Recovery paths", &total(|report| &report.recoveries));
}

#[test]
fn a_seed_replays_exactly() {
    let reports = for_seeds(7..8, run);
    assert_eq!(reports, for_seeds(7..8, run));
    assert_ne!(reports[0].messages, simulate(run(u64::MAX)).messages);
}

type Counts = BTreeMap<String, u64>;

#[derive(Debug, PartialEq)]
struct Report {
    faults: Counts,
    statements: Counts,
    recoveries: Counts,
    /// How many there were, and a digest of their bytes, order and times.
    messages: (u64, u64),
}

async fn run(seed: u64) -> Report {
    let mut random = SmallRng::seed_from_u64(seed);
    let settings = Settings {
        memtable_bytes: 1 << 20,
        longest_job_wait_millis: 2,
        hinted_handoff: random.random(),
        ..Settings::default()
    };
    let racks = if random.random() { ["a"; 4] } else { ["a", "b", "c", "a"] };
    let places = racks.map(|rack| ("east", rack));
    let world = World::with(seed, &places[..random.random_range(3..=4)], settings);
    for statement in workload::schema("{'class': 'NetworkTopologyStrategy', 'east': 3}", GC_GRACE_SECONDS) {
        world.client(0, All).run(&statement).await;
    }

    let (world, beat) = (RefCell::new(world), Beat::every(Duration::from_secs(2)));
    let (workload, storm) = (Workload::new(&world, random.random()), Storm::new(&world, beat, random.random()));
    tokio::join!(biased; workload.run(CLIENTS, beat, || storm.is_over()), storm.rage());
    let statements = workload.finish(&format!("simulation-{seed}")).await;
    let faults = storm.into_counts();
    assert!(!faults.is_empty() && statements.keys().any(|outcome| outcome.ends_with("done")), "nothing was tested");
    Report { faults, statements, recoveries: recoveries(), messages: world.borrow().network.history() }
}

impl Database for RefCell<World> {
    fn nodes(&self) -> Vec<usize> {
        let (world, metadata) = (self.borrow(), self.borrow().metadata());
        metadata.owners().map(|owner| number_of(owner.id)).filter(|&node| world.is_serving(node)).collect()
    }

    async fn query(&self, node: usize, level: Consistency, statement: &str) -> Result<Vec<Row>, Failure> {
        // A node goes on with a statement when its client gives up.
        let (client, text) = (self.borrow().client(node, level), statement.to_owned());
        match tokio::spawn(async move { client.try_run(&text).await }).await.unwrap() {
            Ok(lines) => Ok(lines.iter().map(|line| line.split(", ").map(String::from).collect()).collect()),
            Err(Error::Unavailable { .. }) => Err(Failure::Unavailable),
            Err(
                error @ (Error::ReadTimeout { .. }
                | Error::ReadFailure { .. }
                | Error::WriteTimeout { .. }
                | Error::WriteFailure { .. }
                | Error::CasWriteUnknown(_)
                | Error::Overloaded(_)),
            ) => Err(Failure::Unknown(error.to_string())),
            Err(error) => panic!("{statement}: {error:?}"),
        }
    }
}
