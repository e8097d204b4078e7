//! Repair on request and in the background, with hints off.

use gyre_model::Consistency::{All, One, Quorum};
use gyre_model::TokenRange;
use gyre_ring::message::RepairState;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{NOTHING, batch, held, pass, repair, ring, stop, write_to};
use crate::world::{World, eventually, for_seeds, recovered, simulate};

fn inserts(keys: impl Iterator<Item = i32>, value: i32) -> String {
    batch(keys.map(|key| format!("INSERT INTO t (k, c, v) VALUES ({}, {}, {value})", key / 4, key % 4)))
}

#[test]
fn after_a_repair_each_replica_has_what_any_had() {
    for_seeds(0..6, async |seed| {
        let (world, mut random) = (ring(false, false, "WITH read_repair = 'NONE'").await, StdRng::seed_from_u64(seed));
        for step in 0..120 {
            let [k, c, end] = [4, 12, 14].map(|bound| random.random_range(0..bound));
            let statement = match random.random_range(0..20) {
                0 => format!("DELETE FROM t WHERE k = {k}"),
                1..4 => format!("DELETE FROM t WHERE k = {k} AND c >= {c} AND c < {end}"),
                4..6 => format!("DELETE FROM t WHERE k = {k} AND c = {c}"),
                6 => format!("DELETE v FROM t WHERE k = {k} AND c = {c}"),
                7 => format!("UPDATE t SET s = {step} WHERE k = {k}"),
                8 => format!("UPDATE t USING TTL 1 SET v = {step} WHERE k = {k} AND c = {c}"),
                9 => {
                    world.client(k % 3, One).run("ADMIN LOCAL FLUSH").await;
                    continue;
                }
                _ => format!("INSERT INTO t (k, c, v) VALUES ({k}, {c}, {step})"),
            };
            write_to(&world, &[random.random_range(0..3), random.random_range(0..3)], &statement).await;
        }
        pass(2).await;
        let mut merged = Vec::new();
        for key in 0..4 {
            merged.push(world.client(0, All).run(&format!("SELECT c, s, v FROM t WHERE k = {key}")).await);
        }
        assert!(repair(&world).await > 0);
        for (node, key) in (0..3).flat_map(|node| (0..4).map(move |key| (node, key))) {
            assert_eq!(held(&world, node, key).await, merged[key as usize]);
        }
        assert_eq!(repair(&world).await, 0);
    });
}

#[test]
fn only_what_differs_is_moved_and_little_more_is_read() {
    simulate(async {
        let world = ring(false, false, "").await;
        for first in (0..8000).step_by(500) {
            world.client(0, All).run(&inserts(first..first + 500, 1)).await;
        }
        let (nodes, table) = (world.metadata().nodes(), world.metadata().schema.table("ks", "t").unwrap().id);
        let coordinator = world.client(0, One).coordinator;
        let reconcile = async || coordinator.reconcile(table, TokenRange::ALL, &nodes, &nodes, |_| {}).await.unwrap();
        let equal = reconcile().await;
        write_to(&world, &[0, 1], &inserts((0..8000).step_by(1000), 2)).await;
        let differing = reconcile().await;
        assert_eq!((equal.mended_rows, differing.mended_rows), (0, 8));
        assert!(differing.read_bytes < equal.read_bytes * 5 / 4, "{differing:?} against {equal:?}");
        assert_eq!(held(&world, 2, 250).await[0], "0, null, 2");
    });
}

#[test]
fn a_repair_names_a_node_that_is_down_and_mends_the_others() {
    simulate(async {
        let mut world = ring(false, false, "").await;
        write_to(&world, &[0], &inserts(0..1, 7)).await;
        stop(&mut world, 2).await;
        let error = world.client(0, One).try_run("ADMIN REPAIR ks.t").await.unwrap_err().to_string();
        assert!(error.contains("Node n2: it is down") && error.contains("mended 1 rows"), "{error}");
        assert_eq!(held(&world, 1, 0).await, ["0, null, 7"]);
    });
}

#[test]
fn a_node_that_missed_writes_has_them_within_a_minute_and_then_the_ring_is_quiet() {
    for away in 0..3 {
        simulate(async {
            let mut world = ring(false, true, "").await;
            stop(&mut world, away).await;
            world.client((away + 1) % 3, Quorum).run(&inserts(0..1, 7)).await;
            pass(25).await;
            world.start(away);
            pass(60).await;
            assert_eq!(held(&world, away, 0).await, ["0, null, 7"]);

            pass(60).await;
            let before = world.network.history().0;
            pass(60).await;
            // Eight surveys of three nodes, and each node's looks at its own batches.
            let messages = world.network.history().0 - before;
            assert!(messages <= 2 * (8 * 3 + 6 * 3), "{messages} messages in an idle minute");
        });
    }
}

#[test]
fn the_repair_of_a_large_table_is_throttled_and_goes_on_after_a_restart() {
    simulate(async {
        let mut world = ring(false, true, "").await;
        let client = world.client(0, All);
        client.run("CREATE TABLE big (k int PRIMARY KEY, v text) WITH compression = {'enabled': false}").await;
        let value = "x".repeat(200_000);
        for key in 0..100 {
            write_to(&world, &[0, 1], &format!("INSERT INTO big (k, v) VALUES ({key}, '{value}')")).await;
        }
        let is_half_done = async |world: &World| {
            let reports = client.coordinator.errand_reports(&world.metadata()).await;
            let mut repairs = reports.into_iter().flat_map(|(_, report)| report.unwrap().repairs);
            repairs.any(|repair| repair.state == RepairState::Running && repair.reached.0 > 0)
        };
        eventually("half of a pass", async || is_half_done(&world).await).await;
        (0..3).for_each(|node| world.restart(node));
        pass(40).await;
        assert_eq!(recovered("repair resumed"), 1);
        (0..2).for_each(|node| world.cut_power(node));
        pass(3).await;
        assert_eq!(world.client(2, One).run("SELECT count(*) FROM big").await, ["100"]);
    });
}

#[test]
fn indexes_answer_for_repaired_rows_and_for_those_that_still_differ() {
    for class in ["legacy_local_table", "sasi", "sai"] {
        simulate(async {
            let world = World::unattended(1, 2);
            world.create_keyspace(2).await;
            let client = world.client(0, All);
            client.run("CREATE TABLE flat (id int PRIMARY KEY, town text, rooms int, storey int)").await;
            client.run(&format!("CREATE INDEX ON flat (town) USING '{class}'")).await;
            // An SSTable with nothing to index, and one with a single term.
            for write in ["INSERT INTO flat (id) VALUES (5)", "INSERT INTO flat (id, town) VALUES (6, 'Oslo')"] {
                write_to(&world, &[0], write).await;
                client.run("ADMIN FLUSH").await;
            }
            assert_eq!(repair(&world).await, 2);
            let in_oslo = "SELECT id FROM flat WHERE id = 6 AND town = 'Oslo'";
            assert_eq!(world.client(1, One).run(in_oslo).await, ["6"]);

            write_to(&world, &[0], "UPDATE flat SET rooms = 3 WHERE id = 6").await;
            write_to(&world, &[1], "UPDATE flat SET storey = 9 WHERE id = 6").await;
            let query = "SELECT id FROM flat WHERE town = 'Oslo' AND rooms = 3 AND storey = 9 ALLOW FILTERING";
            assert_eq!(client.run(query).await, ["6"]);

            write_to(&world, &[0], "UPDATE flat SET town = 'Bergen' WHERE id = 6").await;
            repair(&world).await;
            assert_eq!(world.client(1, One).run(in_oslo).await, NOTHING);
        });
    }
}
