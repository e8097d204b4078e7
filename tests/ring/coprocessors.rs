//! Users' code on real nodes: traces, logs, system tables, restarts, and what it costs other requests.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::future::join_all;
use scylla::errors::DbError;
use scylla::statement::Consistency;

use crate::harness::{Cql, Ring};

const FILE_BY_SITE: &str = "CREATE OBSERVER file_by_site ON docs LANGUAGE lua AS $$
  function before_put(row)
    if not row.url then error('a document needs a url') end
    row.site = row.url:match('^[^/]+')
    log.info('filed under ' .. row.site)
  end
$$";
const COLUMNS: &str = "(id int PRIMARY KEY, url text, site text)";

#[tokio::test]
async fn code_shows_in_traces_logs_and_system_tables_and_survives_a_restart() {
    let mut ring = Ring::start(3).await;
    let mut client = ring.client(0).await;
    client.keyspace("ks", 2).await;
    for statement in [
        &format!("CREATE TABLE docs {COLUMNS}"),
        FILE_BY_SITE,
        "CREATE FUNCTION plus(a int, b int) CALLED ON NULL INPUT RETURNS int LANGUAGE lua AS $$ return a + b $$",
        "CREATE AGGREGATE total(int) SFUNC plus STYPE int MERGEFUNC plus INITCOND 0",
    ] {
        client.run(statement).await;
    }
    client.consistency = Consistency::All;
    let (_, trace) = client.traced("INSERT INTO docs (id, url) VALUES (0, 'a\nb/c')").await;
    assert!(trace.events.iter().any(|event| event.activity == "ks.file_by_site logs info: filed under a\nb"));
    assert!(ring.log(0).contains(r"filed under a\nb"));
    client.run(&format!("UPDATE docs SET url = 'd/' WHERE id IN ({})", list(1..=99))).await;
    assert_eq!(client.refusal("INSERT INTO docs (id) VALUES (0)").await.0, DbError::Invalid);
    let own = "keyspace_name = 'ks' AND name = 'file_by_site'";
    let usage = client.run(&format!("SELECT node, calls, errors FROM system_views.coprocessors WHERE {own}")).await;
    assert_eq!(usage, ["n1|101|1", "n2|0|0", "n3|0|0"]);
    let lines = format!("SELECT node, level, message FROM system_views.coprocessor_log WHERE {own}");
    let lines = ring.client(2).await.run(&lines).await;
    assert_eq!(lines[1], "n1|info|filed under d");
    assert_eq!(lines.last().unwrap(), "n1|error|Observer ks.file_by_site, line 3: a document needs a url");

    let (rows, trace) = client.traced("SELECT total(id) FROM docs").await;
    assert!(
        rows == ["4950"] && trace.events.iter().any(|it| it.activity.starts_with("Aggregating on the coordinator"))
    );
    client.consistency = Consistency::One;
    let (rows, trace) = client.traced("SELECT total(id) FROM docs").await;
    let partial = trace.events.iter().filter(|event| event.activity.ends_with("sent only the partial result"));
    let nodes: BTreeSet<_> = partial.map(|event| &event.node).collect();
    assert_eq!((rows, nodes.len(), trace.nodes_touched), (vec!["4950".into()], 3, Some(3)));

    ring.kill(1);
    ring.restart([1]).await;
    let mut client = ring.client(1).await;
    client.consistency = Consistency::All;
    client.sees_up(3).await;
    client.run("INSERT INTO ks.docs (id, url) VALUES (plus(100, 1), 'e/f')").await;
    assert_eq!(client.run("SELECT site FROM ks.docs WHERE id = 101").await, ["e"]);
    let aggregates = client.run("SELECT aggregate_name, initcond, merge_func FROM system_schema.aggregates").await;
    assert_eq!(aggregates, ["total|0|plus"]);
    assert_eq!(client.run("SELECT table_name, hooks FROM system_schema.observers").await, ["docs|{'before_put'}"]);
}

#[tokio::test]
async fn other_requests_go_on_beside_endless_loops_even_on_their_connection() {
    let ring = Ring::start(1).await;
    let client = ring.client(0).await;
    client.keyspace("ks", 1).await;
    client.run("CREATE TABLE t (k int PRIMARY KEY)").await;
    client.run("CREATE OBSERVER o ON t LANGUAGE lua AS 'function before_delete() while true do end end'").await;
    let endless = async || assert!(client.refusal("DELETE FROM t WHERE k = 1").await.1.contains("ran too long"));
    endless().await;

    let mut loops = pin!(join_all((0..6).map(|_| endless())));
    let others = async {
        for k in 0..10 {
            client.run(&format!("SELECT * FROM t WHERE k = {k}")).await;
        }
    };
    tokio::select! {
        biased;
        _ = &mut loops => panic!("the other requests waited for the loops"),
        () = others => {}
    }
    loops.await;
}

fn list(numbers: impl Iterator<Item = i32>) -> String {
    numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(", ")
}
