//! How replicas that have missed writes come to agree again.

mod hints;
mod read_repair;
mod repair;
mod tombstones;

use std::time::Duration;

use gyre_model::Consistency::{All, One};
use tokio::time::sleep;

use crate::world::{Lines, RACK, Settings, World};

const NOTHING: [&str; 0] = [];

/// Three nodes that each hold all of the table `t`.
async fn ring(hinted_handoff: bool, auto_repair: bool, options: &str) -> World {
    let world = World::with(1, &[RACK; 3], Settings { hinted_handoff, auto_repair, ..Settings::default() });
    world.create_keyspace(3).await;
    let table = format!("CREATE TABLE t (k int, c int, s int STATIC, v int, PRIMARY KEY (k, c)) {options}");
    world.client(0, All).run(&table).await;
    world
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

/// Stops a node, and waits until the others have noticed.
async fn stop(world: &mut World, node: usize) {
    world.cut_power(node);
    pass(3).await;
}

/// Runs a write that only these nodes get.
async fn write_to(world: &World, nodes: &[usize], statement: &str) {
    world.network.deafen((0..world.metadata().members.len()).filter(|node| !nodes.contains(node)));
    world.client(0, All).run(statement).await;
    world.network.deafen([]);
}

/// What one replica answers by itself for a partition of `t`.
async fn held(world: &World, node: usize, key: i32) -> Lines {
    world.client(node, One).run(&format!("SELECT c, s, v FROM t WHERE k = {key}")).await
}

/// Returns how many rows it mended.
async fn repair(world: &World) -> u64 {
    let tables = world.client(0, One).run("ADMIN REPAIR").await;
    tables.iter().map(|line| line.split(", ").nth(2).unwrap().parse::<u64>().unwrap()).sum()
}

fn batch(statements: impl IntoIterator<Item = String>) -> String {
    format!("BEGIN UNLOGGED BATCH {} APPLY BATCH", Vec::from_iter(statements).join("; "))
}
