//! A seed replays exactly, with concurrent clients and faults.

use std::collections::BTreeSet;
use std::time::Duration;

use gyre_model::Consistency::{All, Quorum};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;

use crate::world::{World, simulate};

#[test]
fn a_seed_replays_identically_and_another_does_not() {
    let [first, again, other] = [7, 7, 8].map(|seed| simulate(run(seed)));
    assert_eq!(first, again);
    assert_ne!(first.1, other.1);
}

/// Returns what each statement gave, and the network's history.
async fn run(seed: u64) -> (Vec<String>, (u64, u64)) {
    let (mut world, mut random) = (World::new(seed, 3), StdRng::seed_from_u64(seed));
    world.create_keyspace(3).await;
    world.client(0, All).run("CREATE TABLE parcel (id int PRIMARY KEY, stage int)").await;
    world.client(0, All).run("CREATE INDEX ON parcel (stage) USING 'sai'").await;

    let mut calls = Vec::new();
    for id in 0..150 {
        let node = random.random_range(0..3);
        match random.random_range(0..30) {
            0 => world.restart(node),
            1 => world.network.cut(node, (node + 1) % 3),
            2 => world.skew_clock(node, random.random_range(-5_000_000..5_000_000)),
            3 | 4 => world.network.heal(),
            _ => {}
        }
        let statement = match random.random_range(0..10) {
            0 => "ADMIN LOCAL FLUSH".to_owned(),
            1..4 => "SELECT id FROM parcel WHERE stage = 1".to_owned(),
            _ => format!("INSERT INTO parcel (id, stage) VALUES ({id}, {})", id % 2),
        };
        let client = world.client(node, Quorum);
        calls.push((id, tokio::spawn(async move { (client.try_run(&statement).await, statement) })));
        sleep(Duration::from_millis(random.random_range(0..4))).await;
    }

    let (mut outcomes, mut acknowledged) = (Vec::new(), BTreeSet::new());
    for (id, call) in calls {
        let (outcome, statement) = call.await.unwrap();
        if outcome.is_ok() && statement.starts_with("INSERT") && id % 2 == 1 {
            acknowledged.insert(id.to_string());
        }
        outcomes.push(format!("{statement}: {outcome:?}"));
    }
    world.network.heal();
    let found = BTreeSet::from_iter(world.client(0, Quorum).run("SELECT id FROM parcel WHERE stage = 1").await);
    assert!(acknowledged.len() > 10 && acknowledged.is_subset(&found), "{acknowledged:?} against {found:?}");
    (outcomes, world.network.history())
}
