//! A keyed index query reads one node and an unkeyed one reads all, as traces show and as dead nodes prove.

use std::collections::BTreeSet;

use gyre::client::Client;
use scylla::errors::DbError;

use crate::INDEX_CLASSES;
use crate::harness::{Cql, Ring, eventually};

const OTHER_PARTITIONS: usize = 20;
/// Each with the `sort` of its rows. Those that name `status` need an index.
const KEYED: [(&str, &[&str]); 5] = [
    ("partition='aaa' AND sort=8", &["8"]),
    ("partition='aaa' AND sort<8", &["7"]),
    ("partition='aaa' AND sort=8 AND status='ACTIVE'", &["8"]),
    ("partition='aaa' AND sort<8 AND status='ACTIVE'", &["7"]),
    ("partition='aaa' AND status='ACTIVE'", &["8", "7"]),
];

#[tokio::test]
async fn only_an_unkeyed_query_needs_every_node() {
    let mut ring = Ring::start(4).await;
    let client = ring.client(0).await;
    client.keyspace("demo", 1).await;
    for table in ["plain"].into_iter().chain(INDEX_CLASSES) {
        fill(&client, table).await;
    }
    for (condition, _) in KEYED[2..].iter().chain(&[("status='ACTIVE'", &[][..])]) {
        let (kind, message) = client.refusal(&format!("SELECT sort FROM plain WHERE {condition}")).await;
        assert_eq!(kind, DbError::Invalid);
        assert!(message.starts_with("Cannot execute this query as it might involve data filtering"), "{message}");
    }
    for class in INDEX_CLASSES {
        client.run(&format!("CREATE INDEX {class}_status ON {class} (status) USING '{class}'")).await;
    }
    let owner = ring.owner(&ring.driver().await, "demo", "plain", ("aaa",));
    for coordinator in [owner, (owner + 1) % 4] {
        check_traces(&ring, coordinator, owner).await;
    }

    (0..4).filter(|&node| node != owner).for_each(|node| ring.kill(node));
    check_alone(&ring.client(owner).await).await;
    ring.kill(owner);
    ring.restart([owner]).await;
    check_alone(&ring.client(owner).await).await;
}

async fn fill(client: &Client, table: &str) {
    let columns = "partition text, sort bigint, status text, PRIMARY KEY (partition, sort)";
    client.run(&format!("CREATE TABLE {table} ({columns}) WITH CLUSTERING ORDER BY (sort DESC)")).await;
    let first = ["'aaa', 7, 'ACTIVE'", "'aaa', 8, 'ACTIVE'", "'aaa', 9, 'DELETE'"].map(String::from);
    let others = (0..OTHER_PARTITIONS).flat_map(|n| [format!("'p{n}', 1, 'ACTIVE'"), format!("'p{n}', 2, 'DELETE'")]);
    let inserts = first
        .into_iter()
        .chain(others)
        .map(|row| format!("INSERT INTO {table} (partition, sort, status) VALUES ({row});"));
    client.run(&format!("BEGIN UNLOGGED BATCH {} APPLY BATCH", inserts.collect::<String>())).await;
}

async fn check_traces(ring: &Ring, coordinator: usize, owner: usize) {
    let name = |node: usize| format!("n{}", node + 1);
    let (mut client, bystander) = (ring.client(coordinator).await, ring.client((owner + 2) % 4).await);
    for class in INDEX_CLASSES {
        for (condition, sorts) in KEYED {
            let (rows, trace) = client.traced(&format!("SELECT sort FROM demo.{class} WHERE {condition}")).await;
            assert_eq!(rows, sorts, "{class}: {condition}");
            assert_eq!(trace.nodes_touched, Some(1), "{class}: {condition}");
            let sources: BTreeSet<_> = trace.events.into_iter().map(|event| event.node).collect();
            assert_eq!(sources, [name(coordinator), name(owner)].into(), "{class}: {condition}");
        }

        client.tracing = true;
        let answer = client.query(&format!("SELECT status FROM demo.{class} WHERE status='ACTIVE'")).await.unwrap();
        assert_eq!(answer.text_rows().flatten().collect::<Vec<_>>(), ["ACTIVE"; OTHER_PARTITIONS + 2]);
        let trace = bystander.trace(answer.trace_ids[0]).await.unwrap();
        assert_eq!(trace.nodes_touched, Some(4), "{class}");
        for node in (0..4).map(name) {
            let mut events = trace.events.iter().filter(|event| event.node == node);
            assert!(events.any(|event| event.activity.contains(&format!("{class}_status"))), "{node}: {trace:#?}");
        }
    }
}

/// `client` is at the owner of `'aaa'`, and the other nodes are dead.
async fn check_alone(client: &Client) {
    for class in INDEX_CLASSES {
        for (condition, sorts) in KEYED {
            assert_eq!(client.run(&format!("SELECT sort FROM demo.{class} WHERE {condition}")).await, sorts);
        }
    }
    // Until the others are marked down it may fail in another way, but it never gives rows.
    for class in INDEX_CLASSES {
        let unkeyed = format!("SELECT sort FROM demo.{class} WHERE status='ACTIVE'");
        let is_unavailable =
            async || matches!(client.refusal(&unkeyed).await.0, DbError::Unavailable { .. }).then_some(());
        eventually("the unkeyed query to be Unavailable", is_unavailable).await;
    }
}
