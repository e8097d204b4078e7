//! The hooks around gets and scans.

use gyre_model::Consistency::{One, Quorum, Serial};

use super::*;
use crate::world::simulate;

/// The same rows go into `shown` as they are to be seen, and into `stored` among hidden ones and with a secret.
#[test]
fn a_query_gives_what_it_would_if_the_table_held_what_hooks_show() {
    simulate(async {
        let (world, client) = ring("").await;
        for table in ["shown", "stored"] {
            let columns = "k int, c int, s int STATIC, v int, hidden boolean, secret text, PRIMARY KEY (k, c)";
            client.run(&format!("CREATE TABLE {table} ({columns})")).await;
            client.run(&format!("CREATE INDEX ON {table} (v) USING 'sai'")).await;
            client.run(&format!("INSERT INTO {table} (k, s) VALUES (9, 9)")).await;
        }
        for (k, c) in (0..5).flat_map(|k| (0..5).map(move |c| (k, c))) {
            let (hidden, insert) = (k == 3 || (k + c) % 3 == 0, "(k, c, s, v, hidden, secret) VALUES");
            let values = format!("{k}, {c}, {k}, {}, {hidden}", (k * c + k) % 4);
            client.run(&format!("INSERT INTO stored {insert} ({values}, 'pin')")).await;
            if !hidden {
                client.run(&format!("INSERT INTO shown {insert} ({values}, '***')")).await;
            }
        }
        let code = "function after_get(row) row.secret = row.secret and '***' return not row.hidden end \
            after_scan = after_get";
        observe(&client, "mask", "stored", code).await;
        run_all(&client, super::endpoints::TOTAL).await;

        for query in [
            "* FROM $",
            "c FROM $ LIMIT 7",
            "secret FROM $ WHERE k = 1 AND c = 1",
            "c FROM $ WHERE k = 1 AND c = 2",
            "count(*), sum(v), max(secret) FROM $",
            "total(c) FROM $ WHERE c >= 0 ALLOW FILTERING",
            "k, count(*), total(c) FROM $ WHERE k IN (0, 1, 3) GROUP BY k",
            "DISTINCT k, s FROM $",
            "k, c FROM $ PER PARTITION LIMIT 2",
            "k, c FROM $ WHERE k IN (0, 3, 4, 9) ORDER BY c DESC LIMIT 6",
            "c FROM $ WHERE k = 2 ORDER BY c DESC",
            "c FROM $ WHERE k = 2 ORDER BY c DESC PER PARTITION LIMIT 1",
            "k, c FROM $ WHERE v = 0",
            "count(*) FROM $ WHERE v > 1",
            "k, c, v FROM $ WHERE v >= 0 ORDER BY v DESC LIMIT 9",
            "k, c, v FROM $ WHERE v >= 0 ORDER BY v PER PARTITION LIMIT 1",
            "k FROM $ WHERE secret = 'pin' ALLOW FILTERING",
            "JSON * FROM $ WHERE k IN (1, 9)",
        ] {
            let expected = client.run(&format!("SELECT {}", query.replace('$', "shown"))).await;
            let query = format!("SELECT {}", query.replace('$', "stored"));
            for (level, page_size) in [(One, 1), (Quorum, 2), (One, 100)] {
                let clients = [world.client(1, level), world.client(2, level)];
                assert_eq!(Client::paged(&clients, &query, page_size).await.unwrap(), expected, "{query} {page_size}");
            }
        }
        assert_eq!(world.client(0, Serial).run("SELECT c FROM stored WHERE k = 0").await, ["1", "2", "4"]);
        let ordered = "SELECT k FROM stored ORDER BY secret ALLOW FILTERING";
        assert_refused(&client, ordered, "An observer changes the column of ORDER BY").await;
    });
}

#[test]
fn a_condition_sees_no_more_than_a_get() {
    simulate(async {
        let script = "CREATE TABLE t (k int, c int, owner text STATIC, secret text, v int, PRIMARY KEY (k, c));
            INSERT INTO t (k, c, owner, secret, v) VALUES (1, 1, 'me', 'pin', 1);
            INSERT INTO t (k, c, owner, secret, v) VALUES (2, 1, 'other', 'pin', 1)";
        let (_world, client) = ring(script).await;
        observe(&client, "o", "t", "function after_get(row) row.secret = nil return row.owner == 'me' end").await;
        let rows = client.run("INSERT INTO t (k, c, v) VALUES (1, 1, 2) IF NOT EXISTS").await;
        assert_eq!(rows, ["false, 1, 1, null, null, 1"]);
        assert_eq!(client.run("UPDATE t SET v = 2 WHERE k = 1 AND c = 1 IF secret = 'pin'").await, ["false, null"]);
        assert_eq!(client.run("UPDATE t SET v = 2 WHERE k = 1 AND c = 1 IF v = 1").await, ["true"]);
        for statement in [
            "INSERT INTO t (k, c, v) VALUES (2, 1, 2) IF NOT EXISTS",
            "UPDATE t SET v = 2 WHERE k = 2 AND c = 1 IF v = 7",
            "UPDATE t SET owner = 'me' WHERE k = 2 IF owner = 'x'",
        ] {
            assert_refused(&client, statement, "hides this row").await;
        }
        assert_eq!(client.run("UPDATE t SET owner = 'me', v = 1 WHERE k = 2 AND c = 5 IF EXISTS").await, ["false"]);
    });
}

#[test]
fn hooks_before_a_read_can_refuse_or_record_it() {
    simulate(async {
        let script =
            "CREATE TABLE t (k int PRIMARY KEY, v int); CREATE TABLE audit (k int, at timeuuid, PRIMARY KEY (k, at))";
        let (world, client) = ring(script).await;
        let code = "
            function before_get(key)
              assert(key.k > 0, 'not that one')
              if key.k == 2 then db.execute('INSERT INTO audit (k, at) VALUES (?, now())', key.k) end
            end
            function before_scan() error('give the key') end";
        observe(&client, "o", "t", code).await;
        client.run("SELECT * FROM t WHERE k IN (1, 2)").await;
        world.client(0, Serial).run("SELECT * FROM t WHERE k = 2").await;
        assert_refused(&client, "SELECT * FROM t WHERE k IN (2, 0)", "not that one").await;
        assert_refused(&client, "DELETE FROM t WHERE k = 0 IF EXISTS", "not that one").await;
        assert_refused(&client, "SELECT count(*) FROM t", "give the key").await;
        assert_refused(&client, "EXPLAIN SELECT * FROM t", "give the key").await;
        assert_eq!(client.run("SELECT k FROM audit").await, ["2", "2"]);
    });
}

#[test]
fn a_rule_that_reads_another_table_asks_once_for_each_key() {
    simulate(async {
        let script = "CREATE TABLE t (k int PRIMARY KEY, team int); CREATE TABLE open (team int PRIMARY KEY);
            INSERT INTO open (team) VALUES (1)";
        let (world, client) = ring(script).await;
        for k in 0..20 {
            client.run(&format!("INSERT INTO t (k, team) VALUES ({k}, {})", k % 4)).await;
        }
        let code =
            "function after_scan(row) return db.query('SELECT team FROM open WHERE team = ?', row.team)[1] ~= nil end";
        observe(&client, "rule", "t", code).await;
        observe(&client, "asked", "open", "function before_get() end").await;
        assert_eq!(client.run("SELECT count(*) FROM t").await, ["5"]);
        assert_eq!((calls(&world, "rule")[0], calls(&world, "asked")[0]), (20, 4));
    });
}
