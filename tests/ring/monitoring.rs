//! Probes, metrics, recent queries and logs. The page has tests of its own, in `tests/browser`.

use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;
use scylla::statement::Consistency;
use serde_json::Value;

use crate::harness::{Cql, Ring, eventually, gyre_with};

#[tokio::test]
async fn a_node_is_healthy_from_its_start_and_ready_only_while_it_serves() {
    let mut ring = Ring::configure(2, |_| {});
    ring.spawn(0);
    assert_eq!(eventually("the port to open", async || ring.get(0, "/health").await.ok()).await.status, 200);
    for path in ["/ready", "/metrics"] {
        let reply = ring.get(0, path).await.unwrap();
        assert_eq!((reply.status, reply.body.as_str()), (503, "The node is starting.\n"));
    }
    ring.spawn(1);
    ring.ready(0..2).await;
    assert_eq!(ring.get(0, "/ready").await.unwrap().status, 200);

    // A peer that does not answer holds the drain up.
    ring.pause(1);
    ring.terminate(0);
    let stopping = async || ring.get(0, "/ready").await.ok().filter(|reply| reply.status == 503);
    assert_eq!(eventually("the drain", stopping).await.body, "The node is stopping.\n");
    assert_eq!(ring.get(0, "/health").await.unwrap().status, 200);
    ring.stop(0).await;
}

#[tokio::test]
async fn metrics_and_recent_queries_follow_what_happens() {
    let mut ring = Ring::start_with(2, |cluster| {
        (cluster.settings.auto_repair, cluster.settings.slow_query_ms) = (false, 3_600_000);
    })
    .await;
    let mut client = ring.client(0).await;
    client.keyspace("k", 2).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY, v int)").await;
    client.run("CREATE INDEX by_v ON t (v) USING 'sai'").await;
    client.consistency = Consistency::All;
    for k in 0..3 {
        client.run(&format!("INSERT INTO t (k, v) VALUES ({k}, 7)")).await;
    }
    client.run("UPDATE t SET v = 8 WHERE k = 2 IF v = 7").await;
    client.run("ADMIN COMPACT k").await;
    client.consistency = Consistency::One;
    client.run("SELECT * FROM t WHERE k = 1").await;
    client.run("SELECT * FROM t WHERE v = 7").await;
    client.refusal("SELEKT").await;

    let index = r#"keyspace="k",table="t",index="by_v""#;
    let expected = [
        (r#"request_duration_seconds_count{kind="write"}"#, 3.0),
        (r#"request_duration_seconds_bucket{kind="select",le="+Inf"}"#, 2.0),
        (r#"request_duration_seconds_count{kind="conditional"}"#, 1.0),
        (r#"request_errors_total{error="syntax"}"#, 1.0),
        (r#"query_fan_out_nodes_sum{routing="keyed"}"#, 1.0),
        (r#"query_fan_out_nodes_sum{routing="broadcast"}"#, 2.0),
        (r#"table_sstables{keyspace="k",table="t"}"#, 1.0),
        (&format!("index_entries{{{index}}}"), 3.0),
        (&format!(r#"index_reads_total{{{index},routing="broadcast"}}"#), 1.0),
        (r#"member_up{member="n2"}"#, 1.0),
    ];
    for (series, value) in expected {
        assert_eq!(ring.metric(0, series).await, value, "{series}");
    }
    for series in ["flush_written_bytes_total", "compactions_total", r#"request_duration_seconds_sum{kind="write"}"#] {
        assert!(ring.metric(0, series).await > 0.0, "{series}");
    }
    let recent = "SELECT node, table_name, statement, nodes_read, broadcast, slow FROM system_views.queries";
    assert_eq!(ring.client(1).await.run(recent).await, ["n1|t|SELECT * FROM t WHERE v = 7|2|true|false"]);

    ring.stop(1).await;
    assert_eq!(ring.metric(0, r#"member_up{member="n2"}"#).await, 0.0);
    client.run("INSERT INTO t (k, v) VALUES (9, 9)").await;
    let reaches = async |ring: &Ring, series| {
        eventually(series, async || (ring.metric(0, series).await == 1.0).then_some(())).await;
    };
    reaches(&ring, "hints_stored_total").await;
    assert_eq!(ring.metric(0, r#"hints_pending{target="n2"}"#).await, 1.0);
    ring.restart([1]).await;
    reaches(&ring, "hints_delivered_total").await;
    client.run("ADMIN REPAIR k").await;
    assert_eq!(ring.metric(0, r#"repair_incomplete{keyspace="k",table="t",trigger="requested"}"#).await, 0.0);
}

#[tokio::test]
async fn a_query_that_waits_for_a_paused_replica_is_listed_as_slow() {
    let ring = Ring::start(2).await;
    let mut client = ring.client(0).await;
    client.keyspace("k", 2).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY)").await;
    client.consistency = Consistency::All;
    ring.pause(1);
    client.refusal("DELETE FROM t WHERE k = 1").await;
    let recent = client.run("SELECT statement, consistency, slow, error FROM system_views.queries").await;
    assert_eq!(recent, ["DELETE FROM t WHERE k = 1|ALL|true|write_timeout"]);
    assert_eq!(ring.metric(0, "slow_queries_total").await, 1.0);
}

#[tokio::test]
async fn a_node_logs_json_and_keeps_systemd_informed() {
    let ring = Ring::configure(1, |_| {});
    let folder = ring.scratch().folder();
    let systemd = UnixDatagram::bind(folder.join("notify")).unwrap();
    let run = async |filter: &str| {
        let environment = [("RUST_LOG", filter), ("NOTIFY_SOCKET", &format!("{}/notify", folder.display()))];
        let mut node = gyre_with(folder, &["node", "n1", "--supervised", "--log-format", "json"], &environment);
        node.until("ready").await;
        node.signal(Signal::TERM);
        let finished = node.finish().await;
        assert!(finished.success, "{finished:?}");
        finished.stderr.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>()
    };

    let events = run("gyre::local=info").await;
    assert_eq!(events.iter().map(|event| &event["message"]).collect::<Vec<_>>(), ["serving", "draining", "stopped"]);
    assert_eq!([&events[0]["node"], &events[0]["level"]], ["n1", "INFO"]);
    assert_eq!(events[0]["address"], ring.address(0).to_string());
    systemd.set_nonblocking(true).unwrap();
    for state in ["READY=1\n", "STOPPING=1\n"] {
        let mut message = [0; 32];
        let len = systemd.recv(&mut message).unwrap();
        assert_eq!(&message[..len], state.as_bytes());
    }
    assert_eq!(run("error").await, [Value::Null; 0]);
}
