//! Changes of a ring of real processes, made as an operator makes them.

use gyre::client::Client;
use scylla::statement::Consistency;

use crate::harness::{Cql, Ring, eventually, gyre};

/// Founds a ring of the first `founders` nodes, and fills `ks.t`. The file then lists them all.
async fn found(nodes: u8, founders: usize, factor: u8) -> (Ring, Client) {
    let mut ring = Ring::configure(nodes, |_| {});
    let mut shorter = ring.scratch().cluster.clone();
    shorter.nodes.truncate(founders);
    std::fs::write(ring.scratch().config_file(), shorter.to_toml().unwrap()).unwrap();
    ring.restart(0..founders).await;
    std::fs::write(ring.scratch().config_file(), ring.scratch().cluster.to_toml().unwrap()).unwrap();

    let mut client = ring.client(0).await;
    client.consistency = Consistency::All;
    client.keyspace("ks", factor.into()).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY, tag int)").await;
    client.run("CREATE INDEX ON t (tag) USING 'sai'").await;
    let rows: String = (0..100).map(|k| format!("INSERT INTO t (k, tag) VALUES ({k}, {});", k % 4)).collect();
    client.run(&format!("BEGIN UNLOGGED BATCH {rows} APPLY BATCH")).await;
    (ring, client)
}

async fn assert_whole(ring: &Ring, node: usize) {
    assert_eq!(ring.client(node).await.run("SELECT count(*) FROM ks.t WHERE tag = 1").await, ["25"]);
}

fn folder(ring: &Ring, name: &str) -> std::path::PathBuf {
    ring.scratch().cluster.data_dir.join(name)
}

#[tokio::test]
async fn a_ring_grows_from_one_node_and_shrinks_to_another() {
    let (mut ring, _) = found(3, 1, 1).await;
    let driver = ring.driver().await;
    let known = || driver.get_cluster_state().get_nodes_info().len();
    ring.restart(1..3).await;
    let status = ring.command("admin", &["status", "--wait"]).output().await;
    assert_eq!(status.matches(" 33.").count(), 3, "{status}");
    eventually("the driver to hear of the new nodes", async || (known() == 3).then_some(())).await;
    assert_whole(&ring, 2).await;

    ring.command("admin", &["decommission", "n2"]).output().await;
    eventually("the driver to hear that one left", async || (known() == 2).then_some(())).await;
    ring.command("admin", &["decommission", "n1"]).output().await;
    for node in 0..3 {
        ring.stop(node).await;
    }

    // The file still lists all three.
    let mut up = gyre(ring.scratch().folder(), &["up"]);
    let announcement = up.until("Connect with").await;
    assert!(announcement.contains("  n3  ") && !announcement.contains("  n1  "), "{announcement}");
    assert_whole(&ring, 2).await;
    ring.client(2).await.run("CREATE TABLE ks.alone (k int PRIMARY KEY)").await;
    up.signal(rustix::process::Signal::TERM);
    assert!(up.finish().await.stderr.contains("Going on without n1: n1 has left the ring"));
}

#[tokio::test]
async fn a_wiped_node_is_refilled_and_a_removed_one_stays_out() {
    let (mut ring, client) = found(3, 3, 1).await;
    ring.kill(1);
    std::fs::rename(folder(&ring, "n2"), folder(&ring, "aside")).unwrap();
    let refusal = gyre(ring.scratch().folder(), &["node", "n2"]).error().await;
    assert!(refusal.contains("n2 holds the only copy of part of keyspace ks"), "{refusal}");
    std::fs::remove_dir_all(folder(&ring, "n2")).unwrap();
    std::fs::rename(folder(&ring, "aside"), folder(&ring, "n2")).unwrap();
    ring.restart([1]).await;
    client.run("ALTER KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2}").await;
    ring.command("admin", &["status", "--wait"]).output().await;

    ring.stop(1).await;
    std::fs::remove_dir_all(folder(&ring, "n2")).unwrap();
    ring.restart([1]).await;
    ring.command("admin", &["status", "--wait"]).output().await;
    ring.stop(2).await;
    assert_whole(&ring, 1).await;

    ring.command("admin", &["remove", "n3"]).output().await;
    assert_eq!(client.run("SELECT count(*) FROM t").await, ["100"]);
    let returned = gyre(ring.scratch().folder(), &["node", "n3"]).finish().await;
    assert!((returned.stdout + &returned.stderr).contains("n3 has left the ring, or was removed"));
}

#[tokio::test]
async fn a_folder_of_another_ring_is_refused() {
    let mut ring = Ring::start(2).await;
    (0..2).for_each(|node| ring.kill(node));
    std::fs::rename(folder(&ring, "n2"), folder(&ring, "aside")).unwrap();
    std::fs::remove_dir_all(folder(&ring, "n1")).unwrap();
    ring.restart(0..2).await;
    ring.stop(1).await;
    std::fs::remove_dir_all(folder(&ring, "n2")).unwrap();
    std::fs::rename(folder(&ring, "aside"), folder(&ring, "n2")).unwrap();
    let refusal = gyre(ring.scratch().folder(), &["node", "n2"]).error().await;
    assert!(refusal.contains("belongs to another ring"), "{refusal}");
}
