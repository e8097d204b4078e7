//! A node that hangs or dies is got round at once, and noticed soon.

use std::time::{Duration, Instant};

use scylla::errors::DbError;
use scylla::statement::Consistency::{All, Quorum};

use crate::harness::{Cql, Ring, eventually};

#[tokio::test]
async fn quorum_reads_keep_answering_while_either_other_replica_is_paused() {
    let ring = Ring::start(3).await;
    for victim in [1, 2] {
        read_past(&ring, victim).await;
        ring.resume(victim);
    }
}

#[tokio::test]
#[ignore = "it measures"]
async fn measure_how_soon_a_dead_or_paused_node_is_noticed() {
    let mut ring = Ring::start(3).await;
    for victim in [1, 2, 1, 2, 1, 2] {
        let (noticed, times) = read_past(&ring, victim).await;
        let (reads, median, slowest) = (times.len(), times[times.len() / 2], times[times.len() - 1]);
        println!("paused: down after {noticed:.2?}; {reads} QUORUM reads, median {median:.1?}, slowest {slowest:.1?}");
        ring.resume(victim);

        let client = ring.client(0).await;
        client.sees_up(3).await;
        ring.kill(victim);
        let killed = Instant::now();
        client.sees_up(2).await;
        println!("killed: down after {:.2?}", killed.elapsed());
        ring.restart([victim]).await;
    }
}

/// Pauses `victim`, and reads until it counts as down. Returns how long that took, and each read, in rising order.
async fn read_past(ring: &Ring, victim: usize) -> (Duration, Vec<Duration>) {
    let (mut reader, mut watcher) = (ring.client(0).await, ring.client(0).await);
    (reader.consistency, watcher.consistency) = (Quorum, All);
    reader.sees_up(3).await;
    let replication = "{'class': 'SimpleStrategy', 'replication_factor': 3}";
    reader.run(&format!("CREATE KEYSPACE IF NOT EXISTS k WITH replication = {replication}")).await;
    reader.run("CREATE TABLE IF NOT EXISTS k.t (k int PRIMARY KEY)").await;
    watcher.run("INSERT INTO k.t (k) VALUES (1)").await;

    ring.pause(victim);
    let (paused, read, mut times) = (Instant::now(), "SELECT k FROM k.t WHERE k = 1", Vec::new());
    let keep_reading = eventually("the end of the reads", async || {
        let started = Instant::now();
        assert_eq!(reader.run(read).await, ["1"]);
        times.push(started.elapsed());
        None::<()>
    });
    tokio::select! {
        () = keep_reading => {}
        (refusal, _) = watcher.refusal(read) => {
            assert_eq!(refusal, DbError::Unavailable { consistency: All, required: 3, alive: 2 });
        }
    }
    assert!(times.len() > 1, "the reads waited for the paused node");
    times.sort();
    (paused.elapsed(), times)
}
