//! Functions and aggregates in queries.

use gyre_cql::Error;
use gyre_cql::message::{Parameters, Request, Response, Values};
use gyre_model::Consistency::{All, One};

use super::*;
use crate::world::simulate;

pub const TOTAL: &str = "
    CREATE FUNCTION plus(a int, b int) CALLED ON NULL INPUT RETURNS int LANGUAGE lua AS $$ return a + b $$;
    CREATE AGGREGATE total(int) SFUNC plus STYPE int MERGEFUNC plus INITCOND 0;";

#[test]
fn an_aggregate_runs_on_the_nodes_and_counts_each_row_once() {
    simulate(async {
        let script = "CREATE TABLE t (k int, c int, s int STATIC, v int, PRIMARY KEY (k, c)); CREATE INDEX ON t (v) USING 'sai';
            CREATE FUNCTION add_one(n int, v int) RETURNS NULL ON NULL INPUT RETURNS int LANGUAGE lua AS 'return n + 1';";
        let (mut world, client) = ring(&format!("{script} {TOTAL}")).await;
        client.run("CREATE AGGREGATE how_many(int) SFUNC add_one STYPE int MERGEFUNC plus INITCOND 0").await;
        let client = world.client(0, All);
        for (k, c) in (0..30).flat_map(|k| [(k, 1), (k, 2)]) {
            client.run(&format!("INSERT INTO t (k, c, s, v) VALUES ({k}, {c}, 1, {})", k % 10)).await;
        }
        client.run("INSERT INTO t (k, s) VALUES (99, 1)").await;

        let near = world.client(0, One);
        assert_eq!(near.run("SELECT how_many(v), count(*), total(s), max(v) FROM t").await, ["60, 61, 61, 9"]);
        let shares = calls(&world, "add_one");
        assert!(shares.iter().all(|&share| share > 0) && shares.iter().sum::<u64>() == 60, "{shares:?}");
        for (query, result) in [
            ("total(v), how_many(v) FROM t WHERE v >= 8", "102, 12"),
            ("total(v) + 1, total(3) FROM t WHERE k IN (1, 2)", "7, 12"),
            ("total(v) FROM t WHERE v > 100", "0"),
            ("total(plus(v, c)) FROM t WHERE k = 5", "13"),
        ] {
            assert_eq!(near.run(&format!("SELECT {query}")).await, [result], "{query}");
            assert_eq!(client.run(&format!("SELECT {query}")).await, [result], "{query}");
        }
        assert_eq!(near.run("SELECT k, total(v) FROM t WHERE k IN (1, 2) GROUP BY k").await, ["1, 2", "2, 4"]);
        let Err(Error::FunctionFailure(failure)) = near.try_run("SELECT total(v) FROM t").await else { panic!() };
        assert!(failure.function == "total" && failure.message.contains("ks.plus(int, int), line 1"), "{failure:?}");

        world.cut_power(1);
        assert_eq!(near.run("SELECT how_many(v) FROM t").await, ["60"]);
    });
}

#[test]
fn a_large_share_is_aggregated_in_several_requests_and_keeps_every_bit() {
    simulate(async {
        let script = "CREATE TABLE t (k int, c int, v bigint, PRIMARY KEY (k, c));
            CREATE FUNCTION plus(a bigint, b bigint) CALLED ON NULL INPUT RETURNS bigint LANGUAGE lua AS 'return a + b';
            CREATE AGGREGATE total(bigint) SFUNC plus STYPE bigint MERGEFUNC plus INITCOND 0";
        let world = World::new(1, 1);
        world.create_keyspace(1).await;
        let client = world.client(0, One);
        run_all(&client, script).await;
        let keys = (0..91).map(|number| number.to_string()).collect::<Vec<_>>().join(", ");
        client.run(&format!("UPDATE t SET v = 1000000000000001 WHERE k IN ({keys}) AND c IN ({keys})")).await;
        assert_eq!(client.run("SELECT total(v) FROM t").await, ["8281000000000008281"]);
    });
}

#[test]
fn an_aggregate_may_have_any_state_and_a_final_function() {
    simulate(async {
        let script = "CREATE TABLE t (k int PRIMARY KEY, v decimal);
            CREATE TYPE tally (n int, sum decimal);
            CREATE FUNCTION take(s tally, v decimal) RETURNS NULL ON NULL INPUT RETURNS tally LANGUAGE lua
              AS 'return {n = s.n + 1, sum = s.sum + v}';
            CREATE FUNCTION mean(s tally) CALLED ON NULL INPUT RETURNS decimal LANGUAGE lua AS 'return s.sum / s.n';
            CREATE AGGREGATE average(decimal) SFUNC take STYPE frozen<tally> FINALFUNC mean INITCOND {n: 0, sum: 0};
            INSERT INTO t (k, v) VALUES (1, 0.1); INSERT INTO t (k, v) VALUES (2, 0.2); INSERT INTO t (k) VALUES (3)";
        let (world, client) = ring(script).await;
        assert_eq!(world.client(1, One).run("SELECT average(v) FROM t").await, ["0.15"]);
        client.run("ALTER TYPE tally ADD note text").await;
        assert_eq!(client.run("SELECT average(v), take({n: 1, sum: 1, note: 'x'}, v).n FROM t").await[0][..4], *"0.15");
    });
}

#[test]
fn a_call_takes_the_overload_that_fits_best() {
    simulate(async {
        let (_world, client) = ring("CREATE TABLE t (k int PRIMARY KEY, big bigint, v text)").await;
        for kind in ["int", "bigint", "text", "blob"] {
            let rest = format!("CALLED ON NULL INPUT RETURNS text LANGUAGE lua AS $$ return '{kind}' $$");
            client.run(&format!("CREATE FUNCTION kind(x {kind}) {rest}")).await;
        }
        client.run("INSERT INTO t (k, big, v) VALUES (1, 1, ks.kind(1))").await;
        let query = "SELECT v, kind(big), kind(v), kind('a'), kind(5000000000), kind(true) FROM t WHERE k = 1";
        assert_refused(&client, query, "fit none of").await;
        let rows = client.run(&query.replace("true", "(int) null")).await;
        assert_eq!(rows, ["'int', 'bigint', 'text', 'text', 'bigint', 'int'"]);
        assert_refused(&client, "SELECT kind(null) FROM t", "ambiguous").await;
        assert_refused(&client, "SELECT kimd(k) FROM t", "did you mean kind?").await;
        let nested = format!("SELECT {}k{} FROM t", "kind(".repeat(30), ")".repeat(30));
        assert_refused(&client, &nested, "4096 times").await;
    });
}

#[test]
fn a_prepared_statement_calls_the_code_that_has_replaced_its_own() {
    simulate(async {
        let (_world, client) =
            ring(&format!("CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t (k) VALUES (3); {TOTAL}")).await;
        let ask = async |request| client.coordinator.handle(&client.session, request, false).await.result;
        let prepare = Request::Prepare { text: "SELECT plus(k, k), total(k) FROM t".into(), keyspace: None };
        let Ok(Response::Prepared(prepared)) = ask(prepare).await else { panic!() };
        assert_eq!(prepared.columns.as_ref().unwrap().specs()[0].name, "ks.plus(k, k)");
        let execute =
            || Request::Execute { id: prepared.id, values: Values::default(), parameters: Parameters::at(One) };
        let numbers = async || match ask(execute()).await {
            Ok(Response::Rows(rows)) => rows.iter().flatten().map(|value| value.unwrap()[3]).collect::<Vec<_>>(),
            other => panic!("{other:?}"),
        };
        assert_eq!(numbers().await, [6, 3]);
        let head = "CREATE OR REPLACE FUNCTION plus(a int, b int) CALLED ON NULL INPUT RETURNS int";
        client.run(&format!("{head} LANGUAGE lua AS 'return a + 2 * b'")).await;
        assert_eq!(numbers().await, [9, 6]);
        client.run("DROP AGGREGATE total").await;
        assert!(matches!(ask(execute()).await, Err(Error::Unprepared { .. })));
    });
}

#[test]
fn a_state_that_grows_is_not_copied_whole_for_each_row() {
    simulate(async {
        let script = "CREATE TABLE t (k int, c int, PRIMARY KEY (k, c));
            CREATE FUNCTION push(all list<int>, c int) CALLED ON NULL INPUT RETURNS list<int> LANGUAGE lua
              AS $$ assert(#all < 100, 'too long') table.insert(all, c) return all $$;
            CREATE FUNCTION join(a list<int>, b list<int>) CALLED ON NULL INPUT RETURNS list<int> LANGUAGE lua
              AS 'return table.move(b, 1, #b, #a + 1, a)';
            CREATE AGGREGATE gather(int) SFUNC push STYPE list<int> MERGEFUNC join INITCOND []";
        let (world, client) = ring(script).await;
        let numbers = (0..500).map(|number| number.to_string()).collect::<Vec<_>>().join(", ");
        let inserts: String = (0..500).map(|c| format!("INSERT INTO t (k, c) VALUES (1, {c});")).collect();
        world.client(0, All).run(&format!("BEGIN BATCH {inserts} APPLY BATCH")).await;
        for client in [client, world.client(1, One)] {
            assert_eq!(client.run("SELECT gather(c) FROM t").await, [format!("[{numbers}]")]);
        }
    });
}
