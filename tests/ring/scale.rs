//! How many requests a query sends to replicas as the ring grows, counted in traces.

use gyre::client::Client;
use scylla::statement::Consistency::{All, One, Quorum};

use crate::INDEX_CLASSES;
use crate::harness::{Cql, Ring};

const PARTITIONS: usize = 4000;

#[tokio::test]
#[ignore = "it starts 16 nodes"]
async fn measure_requests_per_query() {
    println!("| Nodes | Index | Level | Keyed | Unkeyed, 1 row | Unkeyed, 400 rows | Unkeyed, `LIMIT 10` |");
    for nodes in [4, 8, 16] {
        let ring = Ring::start(nodes).await;
        let mut client = ring.client(0).await;
        client.sees_up(nodes.into()).await;
        fill(&mut client).await;
        for (class, level, replicas) in INDEX_CLASSES.into_iter().flat_map(|it| [(it, One, 1), (it, Quorum, 2)]) {
            client.consistency = level;
            let keyed = requests(&mut client, &format!("k = 17 AND {class} = 7"), 1).await;
            let rare = requests(&mut client, &format!("{class} = -1"), 1).await;
            let common = requests(&mut client, &format!("{class} = 7"), PARTITIONS / 10).await;
            let limited = requests(&mut client, &format!("{class} = 7 LIMIT 10"), 10).await;
            println!("| {nodes} | {class} | {level} | {keyed} | {rare} | {common} | {limited} |");
            assert_eq!((keyed, rare), (replicas, nodes.into()));
        }
    }
}

/// Each value is in a tenth of the rows, but -1 is in only one.
async fn fill(client: &mut Client) {
    client.keyspace("k", 3).await;
    client.run(&format!("CREATE TABLE t (k int PRIMARY KEY, {} int)", INDEX_CLASSES.join(" int, "))).await;
    for class in INDEX_CLASSES {
        client.run(&format!("CREATE INDEX ON t ({class}) USING '{class}'")).await;
    }
    client.consistency = All;
    let insert = |k: usize| {
        let value = if k == 0 { -1 } else { k as i32 % 10 };
        format!("INSERT INTO t (k, {}) VALUES ({k}, {value}, {value}, {value});", INDEX_CLASSES.join(", "))
    };
    for first in (0..PARTITIONS).step_by(200) {
        let inserts: String = (first..first + 200).map(insert).collect();
        client.run(&format!("BEGIN UNLOGGED BATCH {inserts} APPLY BATCH")).await;
    }
}

/// A replica reports its work once for each request.
async fn requests(client: &mut Client, condition: &str, expected_rows: usize) -> usize {
    let (rows, trace) = client.traced(&format!("SELECT k FROM t WHERE {condition}")).await;
    assert_eq!(rows.len(), expected_rows, "{condition}");
    trace.events.iter().filter(|event| event.activity.contains("rows returned")).count()
}
