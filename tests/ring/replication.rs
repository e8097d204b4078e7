//! Consistency levels, counters and logged batches while nodes come and go.

use futures::future::join_all;
use gyre::client::Client;
use gyre_node::config::Cluster;
use scylla::errors::DbError;
use scylla::statement::Consistency::{All, One, Quorum};

use crate::harness::{Cql, Ring, eventually};

#[tokio::test]
async fn each_level_needs_its_number_of_replicas() {
    let unattended =
        |cluster: &mut Cluster| (cluster.settings.hinted_handoff, cluster.settings.auto_repair) = (false, false);
    let mut ring = Ring::start_with(3, unattended).await;
    let mut client = ring.client(0).await;
    client.keyspace("k", 3).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY, v text)").await;
    client.run("CREATE INDEX ON t (v) USING 'sai'").await;
    client.consistency = All;
    client.run("INSERT INTO t (k, v) VALUES (1, 'old')").await;

    ring.stop(2).await;
    client.sees_up(2).await;
    client.consistency = Quorum;
    client.run("INSERT INTO t (k, v) VALUES (1, 'new')").await;
    client.consistency = All;
    assert_unavailable(&client, 3, 2).await;

    ring.stop(1).await;
    client.sees_up(1).await;
    client.consistency = Quorum;
    assert_unavailable(&client, 2, 1).await;
    client.consistency = One;
    assert_eq!(client.run("SELECT v FROM t WHERE k = 1").await, ["new"]);

    // The node that missed the write gives the new value at QUORUM, by index too.
    ring.restart([2]).await;
    let mut stale = ring.client(2).await;
    stale.sees_up(2).await;
    stale.consistency = Quorum;
    assert_eq!(stale.run("SELECT k FROM k.t WHERE v = 'old'").await, [""; 0]);
    assert_eq!(stale.run("SELECT k, v FROM k.t WHERE v = 'new'").await, ["1|new"]);
}

async fn assert_unavailable(client: &Client, required: i32, alive: i32) {
    for statement in ["SELECT v FROM t WHERE k = 1", "INSERT INTO t (k, v) VALUES (1, 'refused')"] {
        let expected = DbError::Unavailable { consistency: client.consistency, required, alive };
        assert_eq!(client.refusal(statement).await.0, expected, "{statement}");
    }
}

#[tokio::test]
async fn counters_add_up_across_replicas_and_restarts() {
    let mut ring = Ring::start(3).await;
    let client = ring.client(0).await;
    client.keyspace("k", 3).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY, n counter)").await;
    for round in 1..=2 {
        let add_through = async |node: usize| {
            let mut client = ring.client(node).await;
            client.sees_up(3).await;
            client.consistency = All;
            let statement = format!("UPDATE k.t SET n = n + {} WHERE k = 1", [1, 100, -7][node]);
            join_all((0..20).map(|_| client.run(&statement))).await;
        };
        join_all((0..3).map(add_through)).await;
        // The first round is replayed from the commit log, and the second is read from SSTables too.
        if round == 2 {
            ring.client(0).await.run("ADMIN FLUSH k").await;
        }
        (0..3).for_each(|node| ring.kill(node));
        ring.restart(0..3).await;
        for node in 0..3 {
            assert_eq!(
                ring.client(node).await.run("SELECT n FROM k.t WHERE k = 1").await,
                [(round * 20 * 94).to_string()]
            );
        }
    }
}

#[tokio::test]
async fn a_logged_batch_completes_when_its_coordinator_dies() {
    let mut ring = Ring::start(3).await;
    let (coordinator, survivor) = (ring.client(0).await, ring.client(1).await);
    coordinator.keyspace("k", 1).await;
    coordinator.run("CREATE TABLE t (k int PRIMARY KEY)").await;
    let driver = ring.driver().await;
    let [near, far] =
        [1, 2].map(|node| (0..).find(|&key: &i32| ring.owner(&driver, "k", "t", (key,)) == node).unwrap());
    let has = async |key: i32| {
        let answer = survivor.query(&format!("SELECT k FROM k.t WHERE k = {key}")).await;
        answer.ok().filter(|answer| answer.rows.len() == 1).map(drop)
    };

    // Half of the batch is applied, and the other half is lost with the paused node's socket.
    ring.pause(2);
    let batch = format!("BEGIN BATCH INSERT INTO t (k) VALUES ({near}); INSERT INTO t (k) VALUES ({far}); APPLY BATCH");
    tokio::select! {
        outcome = coordinator.query(&batch) => panic!("the batch ended without one of its replicas: {outcome:?}"),
        () = eventually("the first half", async || has(near).await) => {}
    }
    ring.kill(0);
    ring.kill(2);

    ring.restart([2]).await;
    eventually("the second half", async || has(far).await).await;
}
