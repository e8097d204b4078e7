//! `gyre up`, `node`, `demo` and `admin`, as users run them.

use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Cql, Ring, eventually, gyre};

#[tokio::test]
async fn up_keeps_its_data_and_no_node_outlives_it() {
    let ring = Ring::configure(2, |_| {});
    for signal in [Signal::INT, Signal::KILL, Signal::TERM] {
        let mut up = gyre(ring.scratch().folder(), &["up"]);
        assert!(up.until("Ctrl-C").await.contains(&format!("gyre cql --host {}", ring.address(0))));
        let mut client = ring.client(1).await;
        if signal == Signal::INT {
            // At ONE, the other replica may acknowledge a write that this one cannot read yet.
            client.consistency = scylla::statement::Consistency::All;
            client.keyspace("k", 2).await;
            client.run("CREATE TABLE t (k int PRIMARY KEY)").await;
            client.run("INSERT INTO t (k) VALUES (7)").await;
        }
        assert_eq!(client.run("SELECT k FROM k.t").await, ["7"]);

        up.signal(signal);
        // The nodes share its standard error, so this waits for them too.
        let finished = up.finish().await;
        assert_eq!(finished.success, signal != Signal::KILL, "{finished:?}");
        assert!((0..2).all(|node| TcpStream::connect(ring.address(node)).is_err()));
    }
}

#[tokio::test]
async fn a_start_that_cannot_work_says_why() {
    let mut ring = Ring::configure(2, |_| {});
    let folder = ring.scratch().folder().to_owned();
    let error = async |arguments: &[&str]| gyre(&folder, arguments).error().await;

    let taken = TcpListener::bind(ring.address(1)).unwrap();
    let message = error(&["up"]).await;
    assert!(message.contains("node n2 did not start") && message.contains(&ring.address(1).to_string()), "{message}");
    assert!(message.contains("cql_port"), "{message}");
    drop(taken);
    assert!(ring.command("cql", &[]).input("").await.error().await.contains("Start a ring with `gyre up`"));

    assert!(error(&["node", "n3"]).await.contains("no node `n3`: choose one of n1, n2"));
    assert!(error(&["up", "--config", "none.toml"]).await.contains("cannot read none.toml"));
    std::fs::write(folder.join("typo.toml"), "[settings]\ncache_mb = 1").unwrap();
    assert!(error(&["up", "--config", "typo.toml"]).await.contains("typo.toml: line 2: unknown key `cache_mb`"));

    ring.restart(0..2).await;
    let mut moved = ring.scratch().cluster.clone();
    (moved.nodes[0].cql_port, moved.nodes[0].peer_port) = (moved.nodes[0].cql_port + 10, moved.nodes[0].peer_port + 10);
    std::fs::write(folder.join("moved.toml"), moved.to_toml().unwrap()).unwrap();
    let message = error(&["node", "n1", "--config", "moved.toml"]).await;
    assert!(message.contains("data/n1") && message.contains("in use"), "{message}");
}

#[tokio::test]
async fn the_demo_shows_the_experiment_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let (whole, mut interrupted) = (gyre(folder.path(), &["demo"]), gyre(folder.path(), &["demo"]));
    interrupted.until("Started a ring").await;
    interrupted.signal(Signal::INT);
    interrupted.finish().await;

    let output = whole.output().await;
    let count = |parts: &[&str]| output.lines().filter(|line| parts.iter().all(|part| line.contains(part))).count();
    assert_eq!(count(&["refused"]), 4, "{output}");
    assert_eq!(count(&["partition='aaa' AND status='ACTIVE'", "8, 7", "1 node"]), 3, "{output}");
    assert_eq!(count(&["partition='aaa'", "1 node"]), 2 + 3 * 5, "{output}");
    assert_eq!(count(&["22 rows", "●  ●  ●  ●", "4 nodes"]), 3, "{output}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn admin_acts_on_the_ring_or_on_one_node() {
    let mut ring = Ring::start(2).await;
    let mut client = ring.client(0).await;
    client.keyspace("k", 2).await;
    client.consistency = scylla::statement::Consistency::All;
    client.run("CREATE TABLE \"Odd\" (k int PRIMARY KEY, v int)").await;
    client.run("CREATE INDEX by_v ON \"Odd\" (v) USING 'sai'").await;
    let admin = async |arguments: &[&str]| ring.command("admin", arguments).output().await;
    let sstables =
        async || client.run("SELECT node, sstables FROM system_views.tables WHERE keyspace_name = 'k'").await;

    client.run("INSERT INTO \"Odd\" (k, v) VALUES (1, 5)").await;
    assert_eq!(admin(&["flush", "k", "Odd", "--local"]).await, "Flushed k.\"Odd\" on one node.\n");
    assert_eq!(sstables().await, ["n1|1", "n2|0"]);
    client.run("INSERT INTO \"Odd\" (k, v) VALUES (2, 5)").await;
    admin(&["flush"]).await;
    assert_eq!(sstables().await, ["n1|2", "n2|1"]);
    admin(&["compact", "k"]).await;
    assert_eq!(sstables().await, ["n1|1", "n2|1"]);

    assert_eq!(admin(&["rebuild-index", "k", "Odd", "by_v"]).await, "Rebuilt by_v.\n");
    assert_eq!(client.run("SELECT k FROM \"Odd\" WHERE v = 5").await, ["1", "2"]);
    let indexes = admin(&["indexes", "--wait"]).await.replace(' ', "");
    assert!(indexes.contains("k|Odd|by_v|sai|v|ready|100%|"), "{indexes}");
    assert!(ring.command("admin", &["flush", "k; DROP KEYSPACE k"]).error().await.contains("k; DROP KEYSPACE k"));

    ring.stop(1).await;
    let status = eventually("n2 to be down", async || {
        Some(ring.command("admin", &["status"]).output().await.replace(' ', ""))
            .filter(|status| status.contains("n2|DOWN|"))
    });
    assert!(status.await.contains(&format!("n1|up|{}|", ring.address(0).ip())));
    assert!(ring.command("admin", &["flush"]).error().await.contains("n2"));
}

#[tokio::test]
async fn admin_answers_in_json() {
    let ring = Ring::start(2).await;
    let client = ring.client(0).await;
    client.keyspace("k", 2).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY, v int)").await;
    client.run("CREATE INDEX by_v ON t (v)").await;
    let admin = async |arguments: &[&str]| {
        let output = ring.command("admin", &[arguments, &["--json"]].concat()).output().await;
        serde_json::from_str::<Value>(&output).expect(&output)
    };

    let status = admin(&["status"]).await;
    assert_eq!([&status["nodes"][1]["name"], &status["nodes"][1]["up"]], [&json!("n2"), &json!(true)]);
    assert_eq!([&status["moves"], &status["damage"]], [&json!([]); 2]);
    assert_eq!(admin(&["indexes", "--wait"]).await["indexes"][0]["progress"], 100);
    assert_eq!(admin(&["flush", "k"]).await, json!({ "message": "Flushed k on every node." }));
    assert_eq!(admin(&["repair"]).await["tables"][0]["mended_rows"], 0);
    let name = admin(&["snapshot"]).await["snapshot"].as_str().unwrap().to_owned();
    assert_eq!(admin(&["snapshots"]).await["snapshots"][0]["name"], name);

    let failed = ring.command("admin", &["--json", "flush", "missing"]).finish().await;
    assert!(!failed.success && failed.stdout.is_empty() && failed.stderr.contains("missing"), "{failed:?}");
}
