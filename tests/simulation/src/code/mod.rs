//! Users' code on simulated rings. The crate `coprocessor` tests the sandbox, and `tests/ring` what needs processes.

mod access;
mod definitions;
mod endpoints;
mod events;
mod examples;
mod reads;
mod thrift;
mod writes;

use gyre_model::Consistency::{One, Quorum};

use crate::world::{Client, World};

/// Three nodes with three replicas, and a client at QUORUM that has run `script`.
async fn ring(script: &str) -> (World, Client) {
    let world = World::new(1, 3);
    world.create_keyspace(3).await;
    let client = world.client(0, Quorum);
    run_all(&client, script).await;
    (world, client)
}

async fn run_all(client: &Client, script: &str) {
    for piece in gyre_cql::script::split(script) {
        client.run(piece.text).await;
    }
}

/// Creates or replaces an observer.
async fn observe(client: &Client, name: &str, on: &str, code: &str) {
    client.run(&format!("CREATE OR REPLACE OBSERVER {name} ON {on} LANGUAGE lua AS $${code}$$")).await;
}

async fn assert_refused(client: &Client, statement: &str, cause: &str) {
    match client.try_run(statement).await {
        Ok(rows) => panic!("{statement}: gave {rows:?}"),
        Err(error) => assert!(error.to_string().contains(cause), "{statement}: {error}"),
    }
}

/// On each running node, the calls of the coprocessors of this name.
fn calls(world: &World, name: &str) -> Vec<u64> {
    let of_node = |node| {
        let usage = world.client(node, One).coordinator.services().lua.usage(&world.metadata().schema);
        usage.iter().filter(|usage| usage.name == name).map(|usage| usage.calls).sum()
    };
    (0..world.len()).filter(|&node| world.is_running(node)).map(of_node).collect()
}

fn logged(world: &World, node: usize) -> Vec<String> {
    let report = world.client(node, One).coordinator.services().lua.report(&world.metadata().schema);
    report.lines.into_iter().map(|line| line.message).collect()
}
