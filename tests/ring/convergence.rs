//! Hints and repair between real processes.

use scylla::statement::Consistency::Quorum;

use crate::harness::{Cql, Ring, eventually};

/// A ring whose third node is stopped and has missed one row.
async fn with_a_missed_row(hinted_handoff: bool) -> Ring {
    let mut ring = Ring::start_with(3, |cluster| {
        (cluster.settings.hinted_handoff, cluster.settings.auto_repair) = (hinted_handoff, false);
    })
    .await;
    let mut client = ring.client(0).await;
    client.keyspace("k", 3).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY, v text)").await;
    ring.stop(2).await;
    client.sees_up(2).await;
    client.consistency = Quorum;
    client.run("INSERT INTO t (k, v) VALUES (1, 'missed')").await;
    ring
}

#[tokio::test]
async fn a_hint_outlives_its_coordinators_process() {
    let mut ring = with_a_missed_row(true).await;
    let client = ring.client(1).await;
    let pending = async || client.run("SELECT node, target, hints FROM system_views.hints").await;
    eventually("the hint", async || (pending().await == ["n1|n3|1"]).then_some(())).await;
    let holder = ring.client(0).await;
    eventually("its sync", async || (holder.run("SELECT id FROM system.hints").await.len() == 1).then_some(())).await;
    ring.kill(0);
    ring.restart([0, 2]).await;
    let returned = ring.client(2).await;
    eventually("the row", async || (returned.run("SELECT v FROM k.t WHERE k = 1").await == ["missed"]).then_some(()))
        .await;
    eventually("the hints to go", async || pending().await.is_empty().then_some(())).await;
}

#[tokio::test]
async fn the_repair_command_names_a_node_that_is_down_and_reports_what_it_mended() {
    let mut ring = with_a_missed_row(false).await;
    let error = ring.command("admin", &["repair", "k"]).error().await;
    assert!(error.contains("Node n3: it is down"), "{error}");

    ring.restart([2]).await;
    ring.client(0).await.sees_up(3).await;
    let returned = ring.client(2).await;
    assert_eq!(returned.run("SELECT v FROM k.t WHERE k = 1").await, [""; 0]);
    let output = ring.command("admin", &["repair", "k", "t"]).output().await;
    assert!(output.contains("mended rows") && output.ends_with("Repaired k.t.\n"), "{output}");
    assert_eq!(returned.run("SELECT v FROM k.t WHERE k = 1").await, ["missed"]);
    let repairs = "SELECT table_name, node, requested, state, progress, mended_rows FROM system_views.repairs";
    assert_eq!(returned.run(repairs).await, ["t|n1|true|done|100|1"]);
}
