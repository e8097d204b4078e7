//! What a script cannot show of statements: bound values, prepared statements, paging states and limits.

use std::ops::Range;
use std::time::Duration;

use futures::future::{join, join_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use gyre_cql::Error;
use gyre_cql::ast::{BatchKind, MAX_DEPTH};
use gyre_cql::message::{BatchEntry, Digest, Parameters, Prepared, Request, Response, Rows, Value, Values};
use gyre_model::Consistency;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;

use crate::world::{Client, World, for_seeds, simulate};

const ONE: Value<'_> = Value::Set(&[0, 0, 0, 1]);

async fn start(nodes: usize, table: &str) -> (World, Client) {
    let world = World::new(1, nodes);
    world.create_keyspace(1).await;
    let client = world.client(0, Consistency::One);
    client.run(&format!("CREATE TABLE t ({table})")).await;
    (world, client)
}

async fn send(client: &Client, request: Request) -> Result<Response, Error> {
    client.coordinator.handle(&client.session, request, false).await.result
}

async fn prepare(client: &Client, text: &str) -> Prepared {
    match send(client, Request::Prepare { text: text.into(), keyspace: None }).await {
        Ok(Response::Prepared(prepared)) => *prepared,
        other => panic!("{text}: {other:?}"),
    }
}

async fn execute(client: &Client, id: Digest, values: &[Value<'_>]) -> Result<Response, Error> {
    let (values, parameters) = (values.iter().copied().collect(), Parameters::at(Consistency::One));
    send(client, Request::Execute { id, values, parameters }).await
}

async fn page(client: &Client, text: &str, size: u32, state: Option<Vec<u8>>) -> Result<Rows, Error> {
    let parameters =
        Parameters { page_size: Some(size), paging_state: state.map(Into::into), ..Parameters::at(Consistency::One) };
    match send(client, Request::Query { text: text.into(), values: Values::default(), parameters }).await? {
        Response::Rows(rows) => Ok(rows),
        other => panic!("{text}: {other:?}"),
    }
}

fn joined(numbers: Range<u32>, separator: &str, item: impl Fn(u32) -> String) -> String {
    numbers.map(item).collect::<Vec<_>>().join(separator)
}

#[track_caller]
fn assert_invalid<T>(outcome: Result<T, Error>, words: &str) {
    let error = outcome.err();
    assert!(matches!(&error, Some(Error::Invalid(message)) if message.contains(words)), "{words}: {error:?}");
}

#[test]
fn markers_have_cassandras_names_and_types() {
    simulate(async {
        let table = "p int, q int, a int, b text, l list<int>, m map<int, text>, PRIMARY KEY ((p, q), a, b)";
        let (_world, client) = start(1, table).await;
        for (text, expected, routing) in [
            (
                "SELECT m[?] FROM t WHERE q = ? AND p = :it AND (a, b) > ? AND (a, b) < (?, ?) LIMIT ?",
                "key(m) int; q int; it int; (a,b) frozen<tuple<int, text>>; a int; b text; [limit] int",
                &[2, 1][..],
            ),
            (
                "SELECT * FROM t WHERE p = ? AND q IN ? AND (a) IN ? PER PARTITION LIMIT ?",
                "p int; in(q) list<int>; in(a) list<frozen<tuple<int>>>; [per_partition_limit] int",
                &[],
            ),
            (
                "SELECT * FROM t WHERE token(p, q) > ? AND token(p, q) < token(?, 1) AND l CONTAINS ? ALLOW FILTERING",
                "partition key token bigint; arg0(system.token) int; value(l) int",
                &[],
            ),
            (
                "UPDATE t USING TTL ? AND TIMESTAMP ? SET l[?] = ?, m = m - ? WHERE p = ? AND q = ? AND a = 1 AND b = ''",
                "[ttl] int; [timestamp] bigint; idx(l) int; value(l) int; m set<int>; p int; q int",
                &[5, 6],
            ),
            (
                "BEGIN BATCH DELETE FROM t WHERE p = ? AND q = ?; DELETE FROM t WHERE p IN (?, ?) AND q = ? APPLY BATCH",
                "p int; q int; p int; p int; q int",
                &[3, 4],
            ),
            ("BEGIN BATCH USING TIMESTAMP ? APPLY BATCH", "[timestamp] bigint", &[]),
            ("INSERT INTO t JSON ?", "[json] text", &[]),
        ] {
            let prepared = prepare(&client, text).await;
            let markers = prepared.markers.specs().iter().map(|spec| format!("{} {}", spec.name, spec.cql_type));
            assert_eq!(markers.collect::<Vec<_>>().join("; "), expected);
            assert_eq!(prepared.partition_key_markers, routing, "{text}");
        }
    });
}

#[test]
fn unset_leaves_alone_null_deletes_and_bad_bytes_are_refused() {
    simulate(async {
        let (_world, client) = start(1, "k int PRIMARY KEY, a int, b int, s set<tinyint>").await;
        let insert = prepare(&client, "INSERT INTO t (k, a, b, s) VALUES (?, ?, ?, ?) USING TTL ?").await.id;
        let unsorted = Value::Set(&[0, 0, 0, 3, 0, 0, 0, 1, 2, 0, 0, 0, 1, 1, 0, 0, 0, 1, 2]);
        execute(&client, insert, &[ONE, ONE, ONE, unsorted, Value::Null]).await.unwrap();
        execute(&client, insert, &[ONE, Value::Unset, Value::Null, Value::Unset, Value::Unset]).await.unwrap();
        for (values, words) in [
            ([Value::Unset, ONE, ONE, Value::Null, ONE], "unset"),
            ([Value::Null, ONE, ONE, Value::Null, ONE], "null value for column k"),
            ([Value::Set(&[]), ONE, ONE, Value::Null, ONE], "may not be empty"),
            ([ONE, ONE, Value::Set(&[1]), Value::Null, ONE], "bound to b of type int"),
            ([ONE, ONE, ONE, Value::Set(&[0x7f, 0xff, 0xff, 0xff]), ONE], "bound to s"),
        ] {
            assert_invalid(execute(&client, insert, &values).await, words);
        }
        assert_invalid(execute(&client, insert, &[ONE]).await, "5 bind markers");
        assert_eq!(client.run("SELECT k, a, b, s, ttl(a) FROM t").await, ["1, 1, null, {1, 2}, null"]);
    });
}

#[test]
fn a_bad_value_is_refused_though_no_row_needs_it() {
    simulate(async {
        let (_world, client) = start(1, "k int PRIMARY KEY, m map<int, int>, s set<int>").await;
        for (text, value, words) in [
            ("SELECT m[?] FROM t", Value::Set(&[1]), "has 4 bytes"),
            ("SELECT max(m[?]) FROM t", Value::Unset, "null or unset"),
            ("SELECT m[1..?] FROM t", Value::Null, "null or unset"),
            ("SELECT k + (int) ? FROM t", Value::Set(&[1]), "has 4 bytes"),
            ("DELETE s[?] FROM t WHERE k = 1", Value::Unset, "it is unset"),
            ("DELETE FROM t WHERE k = 1 IF m[?] = 1", Value::Unset, "it is unset"),
        ] {
            let id = prepare(&client, text).await.id;
            execute(&client, id, &[ONE]).await.unwrap();
            assert_invalid(execute(&client, id, &[value]).await, words);
        }
    });
}

#[test]
fn a_prepared_statement_follows_the_schema_or_is_prepared_again() {
    simulate(async {
        let (world, client) = start(2, "k int PRIMARY KEY, v int").await;
        let (all, insert) = ("SELECT * FROM t WHERE k = ?", "INSERT INTO t (k, v) VALUES (1, ?)");
        let (select_id, insert_id) = (prepare(&client, all).await.id, prepare(&client, insert).await.id);
        assert_eq!(prepare(&world.client(1, Consistency::One), all).await.id, select_id);

        client.run("ALTER TABLE t ADD w text").await;
        client.run("TRUNCATE t").await;
        execute(&client, insert_id, &[ONE]).await.unwrap();
        assert!(matches!(execute(&client, select_id, &[ONE]).await, Err(Error::Unprepared { .. })));
        assert_eq!(prepare(&client, all).await.id, select_id);
        let Ok(Response::Rows(rows)) = execute(&client, select_id, &[ONE]).await else { panic!("no rows") };
        assert_eq!((rows.count, rows.columns.specs().len()), (1, 3));

        client.run("DROP TABLE t").await;
        client.run("CREATE TABLE t (k int PRIMARY KEY, v float)").await;
        assert!(matches!(execute(&client, insert_id, &[ONE]).await, Err(Error::Unprepared { .. })));
    });
}

#[test]
fn a_batch_message_is_checked_whole_before_any_of_it_is_written() {
    simulate(async {
        let (_world, client) = start(1, "k int PRIMARY KEY, v int").await;
        let id = prepare(&client, "INSERT INTO t (k, v) VALUES (?, 0)").await.id;
        let batch = |second: &str| Request::Batch {
            kind: BatchKind::Logged,
            entries: vec![
                (BatchEntry::Prepared(id), [ONE].into_iter().collect()),
                (BatchEntry::Text(second.into()), Values::default()),
            ],
            parameters: Parameters::at(Consistency::One),
        };
        assert_invalid(send(&client, batch("SELECT * FROM t")).await, "only INSERT, UPDATE and DELETE");
        assert_eq!(client.run("SELECT count(*) FROM t").await, ["0"]);
        send(&client, batch("UPDATE t SET v = 5 WHERE k = 2")).await.unwrap();
        assert_eq!(client.run("SELECT k, v FROM t WHERE k IN (2, 1)").await, ["1, 0", "2, 5"]);
    });
}

#[test]
fn a_damaged_or_foreign_paging_state_is_refused() {
    simulate(async {
        let (_world, client) = start(1, "k int, c int, PRIMARY KEY (k, c)").await;
        client.run("CREATE TABLE other (k int PRIMARY KEY)").await;
        client
            .run("BEGIN BATCH INSERT INTO t (k, c) VALUES (1, 1); INSERT INTO t (k, c) VALUES (1, 2); APPLY BATCH")
            .await;
        let state = page(&client, "SELECT * FROM t", 1, None).await.unwrap().paging_state.unwrap();
        assert_eq!(page(&client, "SELECT * FROM t", 1, Some(state.clone())).await.unwrap().count, 1);
        let mut cases = vec![("SELECT * FROM other", state.clone())];
        for at in 0..state.len() {
            let mut flipped = state.clone();
            flipped[at] ^= 1;
            cases.extend([("SELECT * FROM t", flipped), ("SELECT * FROM t", state[..at].to_vec())]);
        }
        for (text, state) in cases {
            assert!(matches!(page(&client, text, 1, Some(state)).await, Err(Error::Protocol(_))), "{text}");
        }
    });
}

#[test]
fn a_page_ends_at_its_size_in_bytes_and_loses_no_row() {
    simulate(async {
        let (_world, client) = start(1, "k int, c int, v blob, PRIMARY KEY (k, c)").await;
        let insert = prepare(&client, "INSERT INTO t (k, c, v) VALUES (1, ?, ?)").await.id;
        for c in 0..5i32 {
            execute(&client, insert, &[Value::Set(&c.to_be_bytes()), Value::Set(&vec![7; 1_500_000])]).await.unwrap();
        }
        for text in ["SELECT v FROM t", "SELECT v FROM t WHERE k IN (1, 2) ORDER BY c DESC"] {
            let first = page(&client, text, 100, None).await.unwrap();
            let second = page(&client, text, 100, first.paging_state).await.unwrap();
            assert_eq!((first.count, second.count, second.paging_state), (3, 2, None), "{text}");
        }
        let wide = format!("SELECT {} FROM t", ["v"; 20].join(", "));
        assert_invalid(client.try_run(&wide).await, "turn paging on");
    });
}

#[test]
fn every_index_kind_finds_long_values_and_large_rows() {
    for kind in ["legacy_local_table", "sasi", "sai"] {
        simulate(async {
            let table = "box int, tray int, sheet int, body text, img blob, PRIMARY KEY ((box, tray), sheet)";
            let (_world, client) = start(1, table).await;
            let insert = prepare(&client, "INSERT INTO t (box, tray, sheet, img) VALUES (1, 1, ?, ?)").await.id;
            for sheet in 0..7i32 {
                let values = [Value::Set(&sheet.to_be_bytes()), Value::Set(&vec![7; 700_000])];
                execute(&client, insert, &values).await.unwrap();
            }
            let body = "x".repeat(70_000);
            client.run(&format!("UPDATE t SET body = '{body}' WHERE box = 2 AND tray = 2 AND sheet = 2")).await;
            client.run(&format!("CREATE INDEX ON t (tray) USING '{kind}'")).await;
            client.run(&format!("CREATE INDEX ON t (body) USING '{kind}'")).await;
            for _ in ["before a flush", "after"] {
                assert_eq!(client.run(&format!("SELECT box FROM t WHERE body = '{body}'")).await, ["2"], "{kind}");
                assert_eq!(client.run("SELECT count(img) FROM t WHERE tray = 1").await, ["7"], "{kind}");
                let first = page(&client, "SELECT * FROM t WHERE tray = 1", 100, None).await.unwrap();
                let second = page(&client, "SELECT * FROM t WHERE tray = 1", 100, first.paging_state).await.unwrap();
                assert_eq!((first.count, second.count), (6, 1), "{kind}");
                client.run("ADMIN FLUSH ks").await;
            }
        });
    }
}

#[test]
fn explain_names_the_nodes_the_indexes_and_what_is_filtered() {
    simulate(async {
        let (_world, client) = start(3, "k int, c int, v int, w int, PRIMARY KEY (k, c)").await;
        client.run("CREATE INDEX by_v ON t (v) USING 'sai'").await;
        client.run("UPDATE t SET v = 1, w = 2 WHERE k IN (1, 2, 3) AND c IN (1, 2)").await;
        let expected = [
            "'routing', 'broadcast'",
            "'nodes', 'n0, n1, n2'",
            "'indexes', 'by_v (SAI)'",
            "'filtering', 'w'",
            "'order', 'token'",
            "'estimated_rows_examined', '6'",
            "'estimated_rows', '6'",
        ];
        assert_eq!(client.run("EXPLAIN SELECT * FROM t WHERE v = 1 AND w = 2 ALLOW FILTERING").await, expected);
        let keyed = client.run("EXPLAIN SELECT * FROM t WHERE k = 1 AND v = 1").await;
        assert_eq!((keyed[0].as_str(), keyed[1].len()), ("'routing', 'keyed'", "'nodes', 'n0'".len()));
    });
}

#[test]
fn explain_names_the_index_that_a_limit_makes_worthwhile() {
    simulate(async {
        let (_world, client) = start(1, "k int PRIMARY KEY, v int").await;
        client.run("CREATE INDEX by_v ON t (v) USING 'sai'").await;
        client.run(&format!("UPDATE t SET v = 1 WHERE k IN ({})", joined(0..2000, ", ", |n| n.to_string()))).await;
        assert_eq!(client.run("EXPLAIN SELECT * FROM t ORDER BY v DESC LIMIT 10").await[2], "'indexes', 'by_v (SAI)'");
        assert_eq!(client.run("EXPLAIN SELECT * FROM t ORDER BY v DESC").await[2], "'indexes', 'none'");
    });
}

#[test]
fn the_largest_filter_runs_and_a_larger_one_is_refused() {
    simulate(async {
        let (_world, client) = start(1, "k int, a int, b int, v int, words text, PRIMARY KEY (k, a, b)").await;
        client.run("CREATE INDEX ON t (v) USING 'sai'").await;
        client
            .run("CREATE INDEX ON t (words) USING 'sasi' WITH OPTIONS = {'analyzer_class': 'StandardAnalyzer'}")
            .await;
        for v in [-1, 0, 2000, 4095, 4096] {
            client.run(&format!("INSERT INTO t (k, a, b, v) VALUES (1, 1, {v}, {v})")).await;
        }
        let select = async |filter| client.try_run(&format!("SELECT v FROM t WHERE {filter} ALLOW FILTERING")).await;
        let unequal = |count| joined(0..count, " AND ", |n| format!("v != {n}"));
        assert_eq!(select(unequal(4096)).await.unwrap(), ["-1", "4096"]);
        for filter in [
            unequal(4097),
            joined(0..2049, " OR ", |n| format!("(v = {n} AND a = 1)")),
            format!("(a, b) IN ({})", joined(0..2049, ", ", |n| format!("(1, {n})"))),
            format!("words LIKE '{}'", joined(0..4097, " ", |n| format!("w{n}"))),
        ] {
            assert_invalid(select(filter).await, "more than 4096 comparisons");
        }
        let values = joined(0..65_537, ", ", |n| n.to_string());
        assert_invalid(select(format!("v IN ({values})")).await, "65536 values");
    });
}

#[test]
fn broadcasts_that_wait_too_long_for_a_turn_are_refused_and_keyed_reads_do_not_wait() {
    simulate(async {
        let (world, client) = start(2, "k int PRIMARY KEY").await;
        world.network.lag(1, Duration::from_secs(2));
        let keyed = async {
            let started = Instant::now();
            client.run("SELECT * FROM t WHERE k = 1").await;
            started.elapsed()
        };
        let (broadcasts, keyed) = join(join_all((0..1000).map(|_| client.try_run("SELECT * FROM t"))), keyed).await;
        assert!(broadcasts[0].is_ok() && matches!(broadcasts[999], Err(Error::Overloaded(_))), "{:?}", broadcasts[999]);
        assert!(keyed < Duration::from_secs(5));
    });
}

#[test]
fn schema_changes_through_one_node_are_made_in_the_order_they_came() {
    simulate(async {
        let (_world, client) = start(3, "k int PRIMARY KEY").await;
        let comment = async |n| client.run(&format!("ALTER TABLE t WITH comment = '{n}'")).await;
        let changes: FuturesUnordered<_> = (0..20).map(|n| comment(n).map(move |_| n)).collect();
        assert_eq!(changes.collect::<Vec<_>>().await, Vec::from_iter(0..20));
    });
}

#[test]
fn limits_are_refused_by_name_and_the_deepest_statement_runs() {
    simulate(async {
        let (_world, client) = start(1, "k int, c int, n varint, PRIMARY KEY (k, c)").await;
        let list = joined(0..300, ", ", |n| n.to_string());
        for verb in ["SELECT *", "DELETE"] {
            let text = format!("{verb} FROM t WHERE k IN ({list}) AND c IN ({list})");
            assert_invalid(client.try_run(&text).await, "IN lists multiply");
        }
        client.run(&format!("INSERT INTO t (k, c, n) VALUES (1, 1, {})", "9".repeat(6000))).await;
        assert_invalid(client.try_run("SELECT exp(n) FROM t").await, "10000 digits");
        assert!(matches!(client.try_run("SELECT n * n FROM t").await, Err(Error::FunctionFailure(_))));

        let levels = MAX_DEPTH - 2;
        let deep = format!("SELECT {}k{} FROM t", "abs(".repeat(levels), ")".repeat(levels));
        assert_eq!(client.run(&deep).await, ["1"]);
    });
}

/// The unpaged answer of the first kind of query is checked against a sort here, and every other against itself.
#[test]
fn every_page_size_gives_the_same_rows() {
    for_seeds(0..3, async |seed| {
        let (world, client) = start(2, "k int, a int, b int, s int STATIC, v int, PRIMARY KEY (k, a, b)").await;
        let (mut random, mut keys) = (StdRng::seed_from_u64(seed), std::collections::BTreeSet::new());
        for _ in 0..25 {
            let [k, a, b, v] = [4, 3, 4, 5].map(|end| random.random_range(0..end));
            client.run(&format!("INSERT INTO t (k, a, b, v) VALUES ({k}, {a}, {b}, {v})")).await;
            keys.insert((a, k, b));
        }
        client.run("UPDATE t SET s = 1 WHERE k IN (1, 4)").await;

        let across = "FROM t WHERE k IN (4, 3, 2, 1, 0)";
        let sorted = keys.iter().map(|(a, k, b)| format!("{k}, {a}, {b}"));
        let sorted: Vec<_> = ["4, null, null".to_owned()].into_iter().chain(sorted).collect();
        assert_eq!(client.run(&format!("SELECT k, a, b {across} ORDER BY a")).await, sorted);

        let clients = [client.clone(), world.client(1, Consistency::One)];
        for text in [
            format!("SELECT k, a, b {across} ORDER BY a"),
            format!("SELECT k, a, b {across} ORDER BY a DESC"),
            format!("SELECT k, a, b {across} ORDER BY a DESC, b DESC LIMIT 11"),
            format!("SELECT k, a, b {across} ORDER BY a DESC PER PARTITION LIMIT 3"),
            format!("SELECT k, a, count(*) {across} GROUP BY k, a ORDER BY a"),
            format!("SELECT k, a, b {across} PER PARTITION LIMIT 3 LIMIT 10"),
            "SELECT k, a, sum(v) FROM t GROUP BY k, a PER PARTITION LIMIT 2".into(),
            "SELECT k, a, count(*) FROM t GROUP BY k, a ORDER BY v DESC LIMIT 9 ALLOW FILTERING".into(),
            "SELECT DISTINCT k, s FROM t".into(),
            "SELECT k, count(*), avg(v + 1) FROM t".into(),
            "SELECT k, v FROM t ORDER BY v DESC PER PARTITION LIMIT 2 ALLOW FILTERING".into(),
        ] {
            let whole = client.run(&text).await;
            for size in [1, 2, 7] {
                assert_eq!(Client::paged(&clients, &text, size).await.unwrap(), whole, "{text} by {size}");
            }
        }
    });
}
