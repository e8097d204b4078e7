//! Schema changes on a ring: agreement, nodes that are down, and options that act on the files.

use futures::future::join_all;
use gyre::client::{Client, Error};
use scylla::errors::DbError;
use scylla::statement::Consistency;

use crate::harness::{Cql, Ring, eventually};

#[tokio::test]
async fn concurrent_changes_on_different_nodes_leave_one_schema() {
    let ring = Ring::start(3).await;
    let clients = join_all((0..3).map(|node| ring.client(node))).await;
    clients[0].keyspace("ks", 1).await;

    // Each node creates its own version of one table, and exactly one succeeds.
    let create = async |(node, client): (usize, &Client)| {
        client.query(&format!("CREATE TABLE ks.t (k{node} int PRIMARY KEY)")).await
    };
    let outcomes = join_all(clients.iter().enumerate().map(create)).await;
    let lost =
        outcomes.iter().filter(|outcome| matches!(outcome, Err(Error::Refused(DbError::AlreadyExists { .. }, _))));
    assert_eq!((outcomes.iter().filter(|outcome| outcome.is_ok()).count(), lost.count()), (1, 2));

    // Changes to that table at the same time all take effect, and each is known everywhere when it returns.
    let add = async |(node, client): (usize, &Client)| {
        for column in (0..5).map(|nth| format!("c{node}_{nth}")) {
            client.run(&format!("ALTER TABLE ks.t ADD {column} int")).await;
            clients[(node + 1) % 3].run(&format!("SELECT {column} FROM ks.t")).await;
        }
    };
    join_all(clients.iter().enumerate().map(add)).await;

    let described = clients[0].run("DESCRIBE KEYSPACE ks WITH INTERNALS").await;
    let version = clients[0].run("SELECT schema_version FROM system.local").await;
    for client in &clients {
        assert_eq!(
            client.run("SELECT column_name FROM system_schema.columns WHERE keyspace_name = 'ks'").await.len(),
            16
        );
        assert_eq!(client.run("DESCRIBE KEYSPACE ks WITH INTERNALS").await, described);
        assert_eq!(client.run("SELECT schema_version FROM system.local").await, version);
    }
}

#[tokio::test]
async fn a_change_needs_a_majority_and_truncate_needs_every_node() {
    let mut ring = Ring::start(3).await;
    let mut client = ring.client(0).await;
    client.keyspace("ks", 3).await;
    ring.kill(2);
    eventually("a leader", async || client.query("CREATE TABLE IF NOT EXISTS t (k int PRIMARY KEY)").await.ok()).await;
    client.consistency = Consistency::Quorum;
    client.run("INSERT INTO t (k) VALUES (1)").await;

    let version = client.run("SELECT schema_version FROM system.local").await.remove(0);
    assert_eq!(client.run("SELECT schema_version FROM system.peers").await, [version.as_str(); 2]);
    assert_eq!(client.run("SELECT up, disk_bytes FROM system_views.nodes WHERE name = 'n3'").await, ["false|null"]);
    assert!(matches!(client.refusal("TRUNCATE t").await.0, DbError::Unavailable { required: 3, alive: 2, .. }));
    assert_eq!(client.run("SELECT k FROM t").await, ["1"]);
    let (_, message) = client.refusal("ADMIN FLUSH ks").await;
    assert!(message.starts_with("Done on 2 of 3 nodes. Node n3:"), "{message}");
    client.run("ADMIN LOCAL COMPACT ks.t").await;

    ring.kill(1);
    let (_, message) = client.refusal("CREATE TABLE u (k int PRIMARY KEY)").await;
    assert!(message.contains("needs a majority"), "{message}");

    ring.restart([1, 2]).await;
    let returned = ring.client(2).await;
    eventually("the missed table", async || returned.query("SELECT k FROM ks.t").await.ok()).await;
}

#[tokio::test]
async fn an_empty_keyspace_has_its_new_replicas_at_once() {
    let ring = Ring::start(2).await;
    let mut client = ring.client(0).await;
    client.consistency = Consistency::All;
    client.keyspace("ks", 1).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY)").await;
    let replicate = |factor| {
        format!("ALTER KEYSPACE ks WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': {factor}}}")
    };

    client.run(&replicate(2)).await;
    client.run("INSERT INTO t (k) VALUES (1)").await;
    assert_eq!(
        client.run("SELECT node, rows FROM system_views.tables WHERE keyspace_name = 'ks'").await,
        ["n1|1", "n2|1"]
    );
}

#[tokio::test]
async fn a_changed_compression_or_block_size_applies_on_compaction() {
    let ring = Ring::start(1).await;
    let client = ring.client(0).await;
    client.keyspace("ks", 1).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY, v text) WITH compression = {'enabled': false}").await;
    // The rows repeat each other but not themselves, so the more of them share a block, the smaller they get.
    let text: String =
        (1..100u64).map(|nth| format!("{:08x}", nth.pow(9).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32)).collect();
    for k in 0..100 {
        client.run(&format!("INSERT INTO t (k, v) VALUES ({k}, '{text}')")).await;
    }
    let disk_bytes = async || client.run("SELECT disk_bytes FROM system_views.tables").await[0].parse::<u64>().unwrap();
    client.run("ADMIN FLUSH").await;

    let mut before = disk_bytes().await;
    for kib in [4, 64] {
        client
            .run(&format!("ALTER TABLE t WITH compression = {{'class': 'LZ4Compressor', 'chunk_length_in_kb': {kib}}}"))
            .await;
        assert_eq!(disk_bytes().await, before);
        client.run("ADMIN COMPACT").await;
        let after = disk_bytes().await;
        assert!(after < before / 2, "blocks of {kib} KiB took the table from {before} to {after} bytes");
        assert_eq!(client.run("SELECT v FROM t").await, vec![text.clone(); 100]);
        before = after;
    }
}

#[tokio::test]
async fn the_system_tables_show_the_ring_and_its_indexes() {
    let ring = Ring::start(2).await;
    let client = ring.client(0).await;
    client.keyspace("ks", 1).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY, v int)").await;
    client.run("CREATE INDEX ix ON t (v) USING 'sai'").await;
    for k in 0..200 {
        client.run(&format!("INSERT INTO t (k, v) VALUES ({k}, {})", k % 20)).await;
    }
    client.run("ADMIN FLUSH").await;

    // Every table that the schema tables list can be read.
    for schema in ["system_schema", "system_virtual_schema"] {
        for table in client.run(&format!("SELECT keyspace_name, table_name FROM {schema}.tables")).await {
            client.run(&format!("SELECT * FROM {}\"", table.replace('|', ".\""))).await;
        }
    }
    let number = async |client: &Client, query| client.run(query).await[0].parse::<f64>().unwrap();
    assert!((number(&client, "SELECT sum(ownership) FROM system_views.nodes").await - 1.0).abs() < 1e-9);
    let estimate = "SELECT sum(partitions_count) FROM system.size_estimates WHERE keyspace_name = 'ks'";
    let estimated = number(&client, estimate).await + number(&ring.client(1).await, estimate).await;
    assert!((170.0..230.0).contains(&estimated), "{estimated}");

    let index =
        "SELECT kind, target, state, progress, keyed_queries, candidates_per_row, advice FROM system_views.indexes";
    let unused = client.run(index).await.remove(0);
    assert!(unused.starts_with("sai|v|ready|100|0|null|Never used"), "{unused}");
    client.run("SELECT k FROM t WHERE v = 3").await;
    assert_eq!(client.run(index).await, ["sai|v|ready|100|0|1.0|null"]);

    client.run("ADMIN REBUILD INDEX t ix").await;
    eventually("the rebuild", async || client.run(index).await[0].contains("|ready|").then_some(())).await;
    assert_eq!(client.run("SELECT count(*) FROM t WHERE v = 3").await, ["10"]);
    assert_eq!(client.refusal("ADMIN REBUILD INDEX t nope").await.1, "Table ks.t has no index nope");
}
