//! Restarting each node in turn with SIGTERM, under load at QUORUM, fails no request.

use std::cell::Cell;

use futures::future::join_all;
use gyre::client::Client;
use scylla::client::session::Session;
use scylla::statement::{Consistency, Statement};

use crate::harness::{Cql, Ring, eventually};

const WORKERS: usize = 4;

/// How far a load has come, and whether it is to go on.
#[derive(Default)]
struct Load {
    rounds: Cell<usize>,
    is_over: Cell<bool>,
}

#[tokio::test]
async fn a_rolling_restart_fails_no_request_of_a_driver() {
    let mut ring = start(3).await;
    let (driver, load) = (ring.driver().await, Load::default());
    let work = join_all((0..WORKERS).map(|worker| drive(&driver, worker, &load)));
    tokio::join!(work, load.restart_in_turn(&mut ring, &[0, 1, 2]));
}

/// The client never retries, and its node has no replica of some keys, so that others lead their increments.
#[tokio::test]
async fn a_restart_of_its_peers_fails_no_request_of_a_node() {
    let mut ring = start(4).await;
    let (mut client, load) = (ring.client(0).await, Load::default());
    client.consistency = Consistency::Quorum;
    let work = join_all((0..WORKERS).map(|worker| count(&client, worker, &load)));
    let (increments, ()) = tokio::join!(work, load.restart_in_turn(&mut ring, &[1, 2, 3]));
    assert_eq!(client.run("SELECT sum(n) FROM k.counts").await, [increments.iter().sum::<usize>().to_string()]);
}

async fn start(nodes: u8) -> Ring {
    let ring = Ring::start(nodes).await;
    let client = ring.client(0).await;
    client.keyspace("k", 3).await;
    client.run("CREATE TABLE items (k int PRIMARY KEY, v int)").await;
    client.run("CREATE INDEX ON items (v) USING 'sai'").await;
    client.run("CREATE TABLE counts (k int PRIMARY KEY, n counter)").await;
    ring
}

/// The statements are marked idempotent, which they are, and the driver has its default policies.
async fn drive(driver: &Session, worker: usize, load: &Load) {
    let prepare = async |text| {
        let mut statement = Statement::new(text);
        statement.set_consistency(Consistency::Quorum);
        statement.set_is_idempotent(true);
        driver.prepare(statement).await.unwrap()
    };
    let write = prepare("UPDATE k.items SET v = ? WHERE k = ?").await;
    let (by_key, by_index) =
        (prepare("SELECT v FROM k.items WHERE k = ?").await, prepare("SELECT v FROM k.items WHERE v = ?").await);
    for key in load.keys(worker).map(|key| key as i32) {
        driver.execute_unpaged(&write, (key, key)).await.unwrap();
        for read in [&by_key, &by_index] {
            let rows = driver.execute_unpaged(read, (key,)).await.unwrap().into_rows_result().unwrap();
            assert_eq!(rows.single_row::<(i32,)>().unwrap(), (key,));
        }
    }
}

/// Returns how many increments it has made.
async fn count(client: &Client, worker: usize, load: &Load) -> usize {
    let mut increments = 0;
    for key in load.keys(worker) {
        let increment = format!("UPDATE k.counts SET n = n + 1 WHERE k = {key}");
        client.run(&increment).await;
        increments += 1;
        if worker == 0 {
            assert_eq!(
                client.run(&format!("INSERT INTO k.items (k, v) VALUES ({key}, 0) IF NOT EXISTS")).await,
                ["true"]
            );
            let writes = [key + 1, key + 2].map(|key| format!("INSERT INTO k.items (k, v) VALUES ({key}, 1);"));
            client.run(&format!("BEGIN BATCH {} APPLY BATCH", writes.concat())).await;
        }
    }
    increments
}

impl Load {
    /// A key of the worker's own for each of its rounds.
    fn keys(&self, worker: usize) -> impl Iterator<Item = usize> {
        let keys = (worker..).step_by(WORKERS).take_while(|_| !self.is_over.get());
        keys.inspect(|_| self.rounds.update(|rounds| rounds + 1))
    }

    /// Follows the recipe of `docs/operations.md`, with some rounds of the load between the steps.
    async fn restart_in_turn(&self, ring: &mut Ring, nodes: &[usize]) {
        for &node in nodes {
            self.advance().await;
            ring.terminate(node);
            ring.stop(node).await;
            self.advance().await;
            ring.restart([node]).await;
            ring.client(node).await.sees_up(ring.scratch().cluster.nodes.len()).await;
        }
        self.advance().await;
        self.is_over.set(true);
    }

    async fn advance(&self) {
        let goal = self.rounds.get() + 5 * WORKERS;
        eventually("the load to go on", async || (self.rounds.get() >= goal).then_some(())).await;
    }
}
