//! The hooks around puts and deletes.

use std::time::Duration;

use futures::future::join_all;
use gyre_model::Consistency::{All, One, Quorum};
use tokio::time::sleep;

use super::*;
use crate::world::{eventually, simulate};

const DOCS: &str = r"
    CREATE TABLE docs (id int PRIMARY KEY, url text, site text);
    CREATE OBSERVER file_by_site ON docs LANGUAGE lua AS $$
      function before_put(row)
        if not row.url then error('a document needs a url') end
        row.site = row.url:match('^[^/]+')
        log.info('filed under ' .. row.site)
      end
    $$;";

#[test]
fn a_hook_adds_a_column_or_refuses_the_whole_request() {
    simulate(async {
        let (world, client) = ring(DOCS).await;
        client.run("INSERT INTO docs (id, url) VALUES (1, 'a.org/x') USING TIMESTAMP 5 AND TTL 100").await;
        assert_eq!(client.run("SELECT site, writetime(site), ttl(site) FROM docs").await, ["'a.org', 5, 100"]);
        assert_eq!(logged(&world, 0), ["filed under a.org"]);

        let batch = "BEGIN BATCH UPDATE docs SET url = 'b/' WHERE id = 2; INSERT INTO docs (id) VALUES (3) APPLY BATCH";
        assert_refused(&client, batch, "Observer ks.file_by_site, line 3: a document needs a url").await;
        client.run(r#"INSERT INTO docs JSON '{"id": 4, "url": "c/d", "site": "wrong"}'"#).await;
        client.run("UPDATE docs SET url = 'e/f' WHERE id IN (5, 6)").await;
        let rows = client.run("SELECT id, site FROM docs WHERE id IN (2, 3, 4, 5, 6)").await;
        assert_eq!(rows, ["4, 'c'", "5, 'e'", "6, 'e'"]);
    });
}

#[test]
fn a_hook_runs_once_and_not_again_for_hints_repair_or_contention() {
    simulate(async {
        let (mut world, client) = ring(DOCS).await;
        world.cut_power(2);
        client.run("INSERT INTO docs (id, url) VALUES (1, 'a/x')").await;
        world.start(2);
        let alone = world.client(2, One);
        eventually("the hint", async || alone.run("SELECT site FROM docs WHERE id = 1").await == ["'a'"]).await;
        client.run("ADMIN REPAIR ks").await;
        assert_eq!(calls(&world, "file_by_site"), [1, 0, 0]);

        let clients: Vec<_> = (0..12).map(|number| world.client(number % 3, Quorum)).collect();
        join_all(clients.iter().map(|client| client.run("UPDATE docs SET url = 'b/y' WHERE id = 1 IF EXISTS"))).await;
        assert_eq!(calls(&world, "file_by_site"), [5, 4, 4]);
        assert_eq!(client.run("SELECT site FROM docs").await, ["'b'"]);
    });
}

#[test]
fn hooks_are_told_what_each_statement_does() {
    simulate(async {
        let table = "CREATE TABLE t (k int, a int, b text, s int STATIC, v int, l list<int>, PRIMARY KEY (k, a, b)) \
            WITH CLUSTERING ORDER BY (a DESC, b ASC)";
        let (world, client) = ring(table).await;
        let code = "
            local function names(set)
              local all = {}
              for name, value in set do
                table.insert(all, if value == true then name elseif type(value) == 'table'
                  then name .. '=' .. table.concat(value) else name .. '=' .. value)
              end
              table.sort(all)
              return '[' .. table.concat(all, ' ') .. ']'
            end
            function before_put(row, write) log.info('put', names(row), names(write.cleared), names(write.partial)) end
            function before_delete(row, write) log.info(write.extent, names(row), names(write.cleared)) end";
        observe(&client, "o", "t", code).await;
        let row = "k = 1 AND a = 2 AND b = 'x'";
        for (statement, told) in [
            ("INSERT INTO t (k, a, b, s, v) VALUES (1, 2, 'x', 3, null)".into(), "put [a=2 b=x k=1 s=3] [v] []"),
            ("UPDATE t SET s = 4 WHERE k = 1".into(), "put [k=1 s=4] [] []"),
            (format!("UPDATE t SET l = [1, 2] WHERE {row}"), "put [a=2 b=x k=1 l=12] [] []"),
            (format!("UPDATE t SET l = l + [3] WHERE {row}"), "put [a=2 b=x k=1 l=3] [] [l]"),
            (format!("UPDATE t SET v = null WHERE {row}"), "columns [a=2 b=x k=1] [v]"),
            (format!("DELETE l, v FROM t WHERE {row}"), "columns [a=2 b=x k=1] [l v]"),
            (format!("DELETE FROM t WHERE {row}"), "row [a=2 b=x k=1] []"),
            ("DELETE FROM t WHERE k = 1 AND a = 2 AND b > 'x'".into(), "range [a=2 k=1] []"),
            ("DELETE FROM t WHERE k = 1 AND a = 2".into(), "range [a=2 k=1] []"),
            ("DELETE FROM t WHERE k = 1 AND a <= 2".into(), "range [k=1] []"),
            ("DELETE FROM t WHERE k = 1 AND a > 2".into(), "range [k=1] []"),
            ("DELETE FROM t WHERE k = 1".into(), "partition [k=1] []"),
        ] {
            let before = logged(&world, 0).len();
            client.run(&statement).await;
            assert_eq!(logged(&world, 0)[before..], [told], "{statement}");
        }
    });
}

#[test]
fn observers_change_a_row_in_the_order_of_their_names() {
    simulate(async {
        let table = "CREATE TABLE t (k int, c int, s text STATIC, v text, n int, m map<text, int>, PRIMARY KEY (k, c))";
        let (_world, client) = ring(table).await;
        observe(&client, "b", "t", "function before_put(row) row.v ..= 'b' row.s = row.v row.m.y = nil end").await;
        observe(&client, "a", "t", "function before_put(row) row.v ..= 'a' row.n = nil row.m.z = 3 end").await;
        client.run("INSERT INTO t (k, c, v, n, m) VALUES (1, 1, '', 7, {'x': 1, 'y': 2})").await;
        assert_eq!(client.run("SELECT s, v, n, m FROM t").await, ["'ab', 'ab', null, {'x': 1, 'z': 3}"]);

        let adding = "UPDATE t SET v = '', m = m + {'w': 0} WHERE k = 1 AND c = 1";
        assert_refused(&client, adding, "column m cannot be set in a write that only adds").await;
        client.run("DROP OBSERVER b").await;
        for (code, cause) in [
            ("row.c = 2", "column c is part of the primary key"),
            ("row.typo = 2", "ks.t has no column 'typo'"),
            ("row.n = 'x'", "column n: 'x' is no int"),
            ("return false", "before_put refused the request"),
            ("while true do pcall(string.len, '') end", "Observer ks.a ran too long"),
        ] {
            observe(&client, "a", "t", &format!("function before_put(row) {code} end")).await;
            assert_refused(&client, "INSERT INTO t (k, c) VALUES (2, 1)", cause).await;
        }
        assert_eq!(client.run("SELECT count(*) FROM t").await, ["1"]);
    });
}

const CHAIN: &str = "
    CREATE TABLE a (k int PRIMARY KEY, v int);
    CREATE TABLE b (k int PRIMARY KEY, v int, sender text);
    CREATE TABLE c (k int PRIMARY KEY, v int);
    CREATE OBSERVER to_b ON a LANGUAGE lua AS $$
      function before_put(row) db.execute('INSERT INTO b (k, v) VALUES (?, ?)', row.k + 100, row.v) end
    $$;
    CREATE OBSERVER to_c ON b LANGUAGE lua AS $$
      function before_put(row)
        assert(row.v > 0, 'too low')
        row.sender = request.observer
        db.execute('UPDATE c SET v = ? WHERE k = ?', row.v, row.k + 100)
      end
    $$;";

#[test]
fn a_hooks_writes_pass_the_observers_of_their_tables() {
    simulate(async {
        let (_world, client) = ring(CHAIN).await;
        client.run("INSERT INTO a (k, v) VALUES (1, 5) USING TIMESTAMP 9").await;
        assert_refused(&client, "INSERT INTO a (k, v) VALUES (2, 0)", "Observer ks.to_c, line 3: too low").await;
        assert_refused(&client, "INSERT INTO a (k, v) VALUES (2, 1) IF NOT EXISTS", "cannot join a conditional").await;
        assert_eq!(client.run("SELECT * FROM a").await, ["1, 5"]);
        assert_eq!(client.run("SELECT * FROM b").await, ["101, 'ks.to_b', 5"]);
        assert_eq!(client.run("SELECT k, writetime(v) FROM c").await, ["201, 9"]);

        observe(&client, "back", "c", "function before_put(row) db.execute('UPDATE a SET v = 1 WHERE k = 7') end")
            .await;
        assert_refused(&client, "INSERT INTO a (k, v) VALUES (3, 1)", "may set each other off 4 deep").await;
        observe(&client, "back", "c", "function after_get(row) db.query('SELECT v FROM c WHERE k = 201') end").await;
        assert_refused(&client, "SELECT * FROM c WHERE k = 201", "may set each other off 4 deep").await;
        assert_eq!(client.run("SELECT count(*) FROM a").await, ["1"]);
    });
}

#[test]
fn a_hooks_writes_are_applied_with_the_request_even_if_its_coordinator_dies() {
    simulate(async {
        let mut world = World::new(3, 4);
        world.settings.longest_job_wait_millis = 20;
        (0..4).for_each(|node| world.restart(node));
        world.create_keyspace(1).await;
        run_all(&world.client(0, One), CHAIN).await;
        let mut interrupted = Vec::new();
        for k in 0..24 {
            let (client, insert) = (world.client(0, One), format!("INSERT INTO a (k, v) VALUES ({k}, 1)"));
            tokio::select! {
                biased;
                _ = client.try_run(&insert) => {}
                () = sleep(Duration::from_millis(2 * k)) => interrupted.push(k),
            }
            world.restart(0);
            sleep(Duration::from_secs(5)).await;
        }
        sleep(Duration::from_secs(60)).await;
        let client = world.client(1, One);
        let keys = async |table: &str, offset: u64| {
            let rows = client.run(&format!("SELECT k FROM {table}")).await;
            rows.iter().map(|k| k.parse::<u64>().unwrap() - offset).collect::<std::collections::BTreeSet<_>>()
        };
        let written = keys("a", 0).await;
        assert_eq!([keys("b", 100).await, keys("c", 200).await], [written.clone(), written.clone()]);
        assert!(interrupted.iter().any(|k| written.contains(k)), "{interrupted:?} {written:?}");
    });
}

#[test]
fn what_a_hook_may_not_send_is_refused() {
    simulate(async {
        let tables = "CREATE TABLE t (k int PRIMARY KEY, v int); CREATE TABLE n (k int PRIMARY KEY, c counter)";
        let (_world, client) = ring(tables).await;
        for (code, cause) in [
            ("db.execute('UPDATE n SET c = c + 1 WHERE k = 1')", "takes no conditions or counters"),
            ("db.execute('DELETE FROM t WHERE k = 1 IF EXISTS')", "takes no conditions or counters"),
            ("db.execute('TRUNCATE t')", "takes an INSERT, UPDATE or DELETE"),
            ("db.query('DELETE FROM t WHERE k = 1')", "takes a SELECT"),
            ("db.query('SELECT * FROM t WHERE k = ?')", "it has 1 markers, and was given 0 values"),
            ("db.query('SELECT * FROM t WHERE k = ?', '1 OR k = 2')", "k: '1 OR k = 2' is no int"),
            ("pcall(db.query, 'SELECT * FROM nope')", "Table ks.nope does not exist"),
            ("for k = 1, 33 do db.query('SELECT * FROM t WHERE k = ?', k) end", "may make 32 queries"),
            ("for k = 1, 2000 do db.execute('DELETE FROM t WHERE k = ?', k) end", "may make 1024 writes"),
        ] {
            observe(&client, "o", "t", &format!("function before_put() {code} end")).await;
            assert_refused(&client, "INSERT INTO t (k) VALUES (1)", cause).await;
        }
        let code = "function before_put(row) if row.c > 5 then db.execute('DELETE FROM t WHERE k = 1') end end";
        observe(&client, "counting", "n", code).await;
        client.run("UPDATE n SET c = c + 5 WHERE k = 1").await;
        assert_refused(&client, "UPDATE n SET c = c + 6 WHERE k = 1", "cannot join a counter write").await;
        assert_eq!(client.run("SELECT c FROM n").await, ["5"]);
    });
}

#[test]
fn a_hook_after_a_write_sees_it_made_and_cannot_undo_it() {
    simulate(async {
        let tables = "CREATE TABLE t (k int PRIMARY KEY, v int); CREATE TABLE seen (k int PRIMARY KEY, rows int)";
        let (world, client) = ring(tables).await;
        let code = "
            function after_put(row)
              local rows = db.query('SELECT * FROM t WHERE k = ?', row.k)
              log.info('once')
              db.execute('INSERT INTO seen (k, rows) VALUES (?, ?)', row.k, #rows)
              assert(row.v, 'no value')
            end
            after_delete = function(row) db.execute('DELETE FROM seen WHERE k = ?', row.k) end";
        observe(&client, "o", "t", code).await;
        client.run("INSERT INTO t (k, v) VALUES (1, 1)").await;
        client.run("INSERT INTO t (k) VALUES (2)").await;
        assert_eq!(logged(&world, 0), ["once", "once", "Observer ks.o, line 6: no value"]);
        client.run("INSERT INTO t (k, v) VALUES (3, 1) IF NOT EXISTS").await;
        client.run("INSERT INTO t (k, v) VALUES (2, 1) IF NOT EXISTS").await;
        assert_eq!(client.run("SELECT * FROM seen WHERE k IN (1, 2, 3)").await, ["1, 1", "3, 1"]);
        client.run("DELETE FROM t WHERE k = 1").await;
        assert_eq!(client.run("SELECT k FROM t WHERE k IN (1, 2, 3)").await, ["2", "3"]);
        assert_eq!(client.run("SELECT k FROM seen").await, ["3"]);
    });
}

#[test]
fn what_a_hook_writes_after_a_write_supersedes_it_and_no_later_one() {
    simulate(async {
        let (_world, client) = ring("CREATE TABLE t (k int PRIMARY KEY, state text)").await;
        let code = "function after_put(row)
              if row.state == 'new' then db.execute('UPDATE t SET state = ? WHERE k = ?', 'done', row.k) end
            end";
        observe(&client, "o", "t", code).await;
        client.run("INSERT INTO t (k, state) VALUES (1, 'new')").await;
        assert_eq!(client.run("SELECT state FROM t").await, ["'done'"]);
        client.run("INSERT INTO t (k, state) VALUES (1, 'again')").await;
        assert_eq!(client.run("SELECT state FROM t").await, ["'again'"]);
    });
}

#[test]
fn a_hook_can_clear_a_partition_and_fill_it() {
    simulate(async {
        let tables = "CREATE TABLE t (k int PRIMARY KEY, tags set<text>);
            CREATE TABLE tagged (k int, tag text, PRIMARY KEY (k, tag))";
        let (_world, client) = ring(tables).await;
        let code = "function before_put(row)
              db.execute('DELETE FROM tagged WHERE k = ?', row.k)
              for _, tag in row.tags do db.execute('INSERT INTO tagged (k, tag) VALUES (?, ?)', row.k, tag) end
              db.execute('DELETE FROM tagged WHERE k = ? AND tag = ?', row.k, 'private')
            end";
        observe(&client, "o", "t", code).await;
        client.run("INSERT INTO t (k, tags) VALUES (1, {'a', 'b'}) USING TIMESTAMP 1").await;
        client.run("INSERT INTO t (k, tags) VALUES (1, {'b', 'c', 'private'}) USING TIMESTAMP 2").await;
        assert_eq!(client.run("SELECT tag FROM tagged").await, ["'b'", "'c'"]);
    });
}

#[test]
fn hooks_that_multiply_after_writes_all_stop_when_one_goes_too_deep() {
    simulate(async {
        let (world, client) = ring("CREATE TABLE t (k int PRIMARY KEY)").await;
        let code = "function after_put() for k = 1, 3 do db.execute('INSERT INTO t (k) VALUES (?)', k) end end";
        observe(&client, "o", "t", code).await;
        client.run("INSERT INTO t (k) VALUES (0)").await;
        assert_eq!(calls(&world, "o"), [5, 0, 0]);
        assert!(logged(&world, 0)[0].contains("may set each other off 4 deep"));
    });
}

#[test]
fn replacing_an_observer_under_load_fails_no_request() {
    simulate(async {
        let (world, client) = ring(DOCS).await;
        let write = async |node: usize| {
            for id in (node..90).step_by(3) {
                world.client(node, All).run(&format!("INSERT INTO docs (id, url) VALUES ({id}, 'old/')")).await;
                sleep(Duration::from_millis(5)).await;
            }
        };
        let replace = async {
            for round in 0..5 {
                sleep(Duration::from_millis(10)).await;
                observe(&client, "file_by_site", "docs", &format!("function before_put(row) row.site = '{round}' end"))
                    .await;
            }
        };
        futures::join!(join_all((0..3).map(write)), replace);
        assert_eq!(client.run("SELECT count(site) FROM docs").await, ["90"]);
        assert_eq!(client.run("SELECT site FROM docs WHERE id IN (0, 89)").await, ["'old'", "'4'"]);
    });
}
