//! Observers of the schema, of nodes and of the commit log, and what is logged.

use std::time::Duration;

use gyre_model::Consistency::All;

use super::*;
use crate::world::{eventually, simulate};

#[test]
fn an_observer_of_the_schema_can_refuse_and_record_changes() {
    simulate(async {
        let (world, client) = ring("CREATE TABLE history (at timeuuid PRIMARY KEY, line text)").await;
        let code = "
            function before_change(change) assert(change.action == 'create', change.name .. ' stays') end
            function after_change(change)
              local line = table.concat({change.action, change.kind, change.keyspace, change.name}, ' ')
              db.execute('INSERT INTO history (at, line) VALUES (now(), ?)', line)
            end";
        observe(&client, "keeper", "SCHEMA", code).await;
        let other = world.client(1, Quorum);
        run_all(&other, "CREATE TABLE t (k int PRIMARY KEY); CREATE TABLE IF NOT EXISTS t (k int PRIMARY KEY)").await;
        for (statement, cause) in
            [("DROP TABLE t", "t stays"), ("TRUNCATE t", "t stays"), ("DROP KEYSPACE ks", "ks stays")]
        {
            assert_refused(&other, statement, cause).await;
        }
        assert_eq!(client.run("SELECT line FROM history").await, ["'create table ks t'"]);
        run_all(&other, "DROP OBSERVER keeper; DROP TABLE t").await;
    });
}

#[test]
fn an_observer_of_nodes_hears_of_starts_flushes_and_compactions() {
    simulate(async {
        let (mut world, client) = ring("CREATE TABLE t (k int PRIMARY KEY)").await;
        let code = "
            function on_start(event) log.info('start', event.node) db.query('SELECT * FROM t') end
            function on_flush(event) log.info('flush', event.keyspace, event.table, event.sstables) end
            function on_compaction(event) log.info('compaction', event.table, event.sstables, event.disk_bytes > 0) end";
        observe(&client, "o", "NODE", code).await;
        let script = "INSERT INTO t (k) VALUES (1); ADMIN FLUSH; INSERT INTO t (k) VALUES (2); ADMIN COMPACT";
        run_all(&world.client(0, All), script).await;
        assert_eq!(logged(&world, 1), ["flush ks t 1", "flush ks t 2", "compaction t 1 true"]);
        world.restart(1);
        let refusal = "Observer ks.o, line 2: this hook cannot use the database: it can only log";
        assert_eq!(logged(&world, 1), ["start n1", refusal]);
    });
}

#[test]
fn the_hook_for_appends_runs_on_each_replica_and_cannot_refuse() {
    simulate(async {
        let (mut world, client) = ring("CREATE TABLE t (k int PRIMARY KEY, v int)").await;
        observe(&client, "o", "t", "function on_append(row, kind) log.info(kind, row.k, row.v) assert(row.v) end")
            .await;
        world.cut_power(2);
        client.run("INSERT INTO t (k, v) VALUES (1, 2) IF NOT EXISTS").await;
        client.run("DELETE FROM t WHERE k = 1").await;
        assert_eq!(logged(&world, 1), ["put 1 2", "delete 1 nil", "Observer ks.o, line 1: assertion failed!"]);
        assert_eq!(client.run("SELECT count(*) FROM t").await, ["0"]);
        world.start(2);
        eventually("the hint", async || logged(&world, 2).contains(&"delete 1 nil".into())).await;
    });
}

#[test]
fn lines_beyond_the_rate_are_only_counted() {
    simulate(async {
        let (world, client) = ring("CREATE TABLE t (k int PRIMARY KEY)").await;
        observe(&client, "o", "t", "function before_put(row) for n = 1, 100 do print(n) end assert(row.k > 1) end")
            .await;
        assert_refused(&client, "INSERT INTO t (k) VALUES (1)", "assertion failed").await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        client.run("INSERT INTO t (k) VALUES (2)").await;
        let lines = logged(&world, 0);
        assert_eq!((lines.len(), &*lines[19], &*lines[21]), (41, "20", "1"));
        let usage = client.coordinator.services().lua.usage(&world.metadata().schema).remove(0);
        assert_eq!((usage.calls, usage.errors, usage.dropped_lines, usage.micros > 0), (2, 1, 160, true));
    });
}

#[test]
fn the_hook_for_appends_sees_each_statement_of_a_batch_by_itself() {
    simulate(async {
        let (world, _) = ring("CREATE TABLE t (k int, c int, s int STATIC, PRIMARY KEY (k, c))").await;
        let client = world.client(0, All);
        observe(&client, "o", "t", "function on_append(row, kind) log.info(kind, row.c, row.s) end").await;
        let insert = |row| format!("INSERT INTO t (k, c, s) VALUES (1, {row}, {row}); ");
        client.run(&format!("BEGIN BATCH {} APPLY BATCH", (0..20).map(insert).collect::<String>())).await;
        assert_eq!(logged(&world, 1), Vec::from_iter((0..20).map(|row| format!("put {row} {row}"))));
    });
}
