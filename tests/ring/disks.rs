//! Snapshots and damaged files, as an operator meets them.

use std::path::PathBuf;
use std::process::Command;

use crate::harness::{Cql, Ring, eventually};

fn tables_folder(ring: &Ring, node: usize) -> PathBuf {
    let cluster = &ring.scratch().cluster;
    cluster.node_dir(&cluster.nodes[node]).join("tables")
}

async fn filled(nodes: u8, replicas: usize) -> Ring {
    let ring = Ring::start(nodes).await;
    let client = ring.client(0).await;
    client.keyspace("ks", replicas).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY, v int)").await;
    client.run("CREATE INDEX ON t (v)").await;
    for k in 0..30 {
        client.run(&format!("INSERT INTO t (k, v) VALUES ({k}, {})", k % 3)).await;
    }
    ring
}

#[tokio::test]
async fn a_snapshot_of_three_nodes_is_restored_on_two() {
    let (old, new) = tokio::join!(filled(3, 1), Ring::start(2));
    let taken = old.command("admin", &["snapshot", "Night-1", "ks"]).output().await;
    assert_eq!(taken, "Took snapshot Night-1 of ks on every node.\n");
    let copy = |from| {
        let (from, to) = (tables_folder(&old, from).join("snapshots"), tables_folder(&new, from % 2));
        assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
    };
    [0, 1].into_iter().for_each(copy);
    assert!(new.command("admin", &["snapshots"]).output().await.contains("INCOMPLETE"));
    assert!(new.command("admin", &["restore", "Night-1"]).error().await.contains("is incomplete"));
    copy(2);
    new.command("admin", &["restore", "Night-1"]).output().await;
    new.command("admin", &["restore", "Night-1", "ks", "t", "--as", "ks.u"]).output().await;

    let (query, client) = ("SELECT k, writetime(v) FROM ks.t WHERE v = 1", new.client(1).await);
    assert_eq!(client.run(query).await, old.client(0).await.run(query).await);
    assert_eq!(client.run("SELECT k FROM ks.u WHERE v = 1").await.len(), 10);
    new.command("admin", &["delete-snapshot", "Night-1"]).output().await;
    client.run("DROP TABLE ks.u").await;
    let left = client.run("SELECT table_name, parts, complete FROM system_views.snapshots").await;
    assert_eq!(left, ["u|2|true"]);
}

#[tokio::test]
async fn a_missing_file_shows_until_another_replica_has_made_up_for_it() {
    let mut ring = filled(2, 2).await;
    let held =
        async || ring.client(0).await.run("SELECT rows FROM system_views.tables WHERE keyspace_name = 'ks'").await;
    eventually("both replicas", async || (held().await == ["30", "30"]).then_some(())).await;
    ring.stop(0).await;
    ring.stop(1).await;
    let files = tables_folder(&ring, 0).read_dir().unwrap().map(|file| file.unwrap().path());
    let is_of_t = |file: &PathBuf| file.file_name().unwrap().to_str().unwrap().starts_with("1000-");
    let lost = files.filter(is_of_t).find(|file| file.extension().unwrap() == "rows").unwrap();
    std::fs::remove_file(&lost).unwrap();

    ring.restart([0]).await;
    let (status, lost) = (async |ring: &Ring| ring.command("admin", &["status"]).output().await, lost.display());
    assert!(status(&ring).await.contains(&format!("DAMAGE on n1 to ks.t: {lost} is damaged: it is missing")));
    assert!(ring.client(0).await.refusal("SELECT * FROM ks.t").await.1.contains("ADMIN ACCEPT LOSS ks.t"));
    ring.restart([1]).await;
    eventually("the mending", async || (!status(&ring).await.contains("DAMAGE")).then_some(())).await;
    ring.kill(1);
    assert_eq!(ring.client(0).await.run("SELECT k FROM ks.t").await.len(), 30);
}
