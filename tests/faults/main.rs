//! The fault test: the shared workload on a ring of real processes that suffers a [`storm`]. `tests/faults/run` starts
//! it, in a network namespace of its own. A seed decides the choices but not the timing, so a run does not replay.

mod ring;
mod storm;
mod surroundings;
#[path = "../workload/mod.rs"]
mod workload;

use std::time::{Duration, Instant};

use gyre_model::Consistency::All;
use ring::Ring;
use storm::Storm;
use workload::{Beat, Database, Workload, print_table};

/// Shorter than nodes may stay down, so that only repair keeps a deleted row from coming back.
const GC_GRACE_SECONDS: u32 = 1;
/// Many are waiting for a paused node at any time.
const CLIENTS: usize = 32;
/// Only answers can break a promise, so a run with fewer shows little. Nodes that keep up give several times as many.
const MIN_SUCCESSES_PER_FAULT: u64 = 5;

#[tokio::test]
#[ignore = "tests/faults/run runs it"]
async fn no_promise_is_broken_under_faults() {
    let [seed, faults] = ["GYRE_SEED", "GYRE_FAULTS"].map(|name| setting(name).parse::<u64>().expect(name));
    // Hints would cover up for faults of repair.
    let (started, has_hints) = (Instant::now(), seed.is_multiple_of(2));
    let ring = Ring::start(&format!("faults-{seed}"), 5, has_hints).await;
    for statement in workload::schema("{'class': 'SimpleStrategy', 'replication_factor': 3}", GC_GRACE_SECONDS) {
        ring.query(0, All, &statement).await.expect(&statement);
    }

    let (workload, storm) = (Workload::new(&ring, seed), Storm::new(&ring, seed, faults));
    tokio::join!(workload.run(CLIENTS, Beat::every(Duration::from_millis(200)), || storm.is_over()), storm.rage());
    ring.await_all().await;
    let statements = workload.finish(&format!("processes-{seed}")).await;

    print_table("Faults", &storm.into_counts());
    print_table("Statements", &statements);
    print_table("Recovery paths", &ring.stop().await);
    let successes: u64 = statements.iter().filter(|(outcome, _)| outcome.ends_with("done")).map(|(_, n)| n).sum();
    let needed = MIN_SUCCESSES_PER_FAULT * faults.max(1);
    assert!(
        successes >= needed,
        "{successes} statements succeeded, of {needed} needed: use optimized nodes on a quiet machine"
    );
    println!("\nSeed {seed} passed in {:.0?}", started.elapsed());
}

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: start this test with tests/faults/run"))
}
