//! Taking, restoring and expiring snapshots.

use std::time::Duration;

use gyre_model::Consistency::{All, One};
use gyre_replica::Disk;
use tokio::time::sleep;

use super::{ROWS, filled, flip, refusal, snapshots};
use crate::world::{Lines, World, eventually, simulate};

const DAY_MICROS: i64 = 24 * 60 * 60 * 1_000_000;

fn copy_folder(from: &dyn Disk, to: &dyn Disk, path: &str) {
    for name in from.within(path).unwrap().list().unwrap() {
        let path = format!("{path}/{name}");
        let Ok(file) = from.open(&path) else {
            copy_folder(from, to, &path);
            continue;
        };
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read(0, &mut bytes).unwrap();
        to.create(&path).unwrap().write(0, &bytes).unwrap();
    }
}

#[test]
fn a_snapshot_is_restored_on_a_ring_of_another_size() {
    simulate(async {
        let (old, _) = filled(5, 4, 2).await;
        let client = old.client(0, All);
        for statement in [
            "CREATE TYPE point (x int, y int)",
            "CREATE TABLE w (k int, c int, s int STATIC, p list<frozen<point>>, PRIMARY KEY (k, c)) WITH comment = 'w'",
            "CREATE TABLE n (k int PRIMARY KEY, n counter)",
            "UPDATE n SET n = n + 5 WHERE k = 1",
            "INSERT INTO w (k, c, s, p) VALUES (1, 1, 9, [{x: 1, y: 2}]) USING TIMESTAMP 10",
            "INSERT INTO w (k, c) VALUES (1, 5) USING TIMESTAMP 10",
            "INSERT INTO w (k, c, s) VALUES (2, 1, 3) USING TTL 500",
            "DELETE FROM w USING TIMESTAMP 20 WHERE k = 1 AND c > 3 AND c < 8",
            "DELETE FROM w USING TIMESTAMP 20 WHERE k = 3",
            "DELETE FROM t WHERE k = 4",
            "ADMIN SNAPSHOT 'Night-1'",
        ] {
            client.run(statement).await;
        }
        let queries = ["SELECT * FROM t WHERE v = 1", "SELECT k, c, s, p, writetime(s) FROM w", "SELECT * FROM n"];
        let mut expected = Vec::new();
        for query in queries {
            expected.push(client.run(query).await);
        }
        assert!(refusal(&client, "ADMIN SNAPSHOT 'Night-1'").await.contains("already exists"));
        assert!(refusal(&client, "ADMIN RESTORE SNAPSHOT 'Night-1'").await.contains("another name"));
        client.run("ADMIN RESTORE SNAPSHOT 'Night-1' ks.t AS ks.copy").await;
        assert_eq!(client.run("SELECT * FROM copy WHERE v = 1").await, expected[0]);
        client.run("ADMIN RESTORE SNAPSHOT 'Night-1' AS other").await;
        client.run("ALTER TYPE other.point ADD z int").await;
        client.run("UPDATE other.w SET p = p + [{x: 3, y: 4, z: 5}] WHERE k = 1 AND c = 1").await;
        assert_eq!(client.run("SELECT p FROM other.w WHERE k = 1").await, ["[{x: 1, y: 2}, {x: 3, y: 4, z: 5}]"]);

        let new = World::new(6, 3);
        let client = new.client(2, One);
        copy_folder(old.disk(0), new.disk(0), "snapshots");
        assert!(refusal(&client, "ADMIN RESTORE SNAPSHOT 'Night-1'").await.contains("is incomplete"));
        assert!(new.metadata().schema.keyspaces.is_empty());
        (1..4).for_each(|node| copy_folder(old.disk(node), new.disk(node % 2), "snapshots"));
        // Another replica makes up for a damaged part.
        let folder = new.disk(1).within("snapshots/Night-1").unwrap();
        let part = folder.list().unwrap().into_iter().find(|part| part.ends_with("-1000")).unwrap();
        let file = folder.within(&part).unwrap().list().unwrap().remove(0);
        flip(new.disk(1), &format!("snapshots/Night-1/{part}/{file}"), |size| size / 3);
        client.run("ADMIN RESTORE SNAPSHOT 'Night-1'").await;

        client.run("INSERT INTO w (k, c) VALUES (1, 6) USING TIMESTAMP 15").await;
        client.run("INSERT INTO w (k, c) VALUES (3, 6) USING TIMESTAMP 15").await;
        for (query, expected) in queries.iter().zip(&expected) {
            assert_eq!(client.run(query).await, *expected);
        }
        assert_ne!(client.run("SELECT ttl(s) FROM w WHERE k = 2").await, ["null"]);
        let options = |world: &World| world.metadata().schema.table("ks", "w").unwrap().options.clone();
        assert_eq!(options(&new), options(&old));
        client.run("UPDATE n SET n = n + 2 WHERE k = 1").await;
        assert_eq!(new.client(0, All).run("SELECT n FROM n").await, ["7"]);
        client.run("ADMIN DELETE SNAPSHOT 'Night-1'").await;
        assert_eq!(snapshots(&client).await, []);
    });
}

#[test]
fn a_partition_larger_than_one_batch_is_restored_with_its_deleted_ranges() {
    simulate(async {
        let world = World::new(7, 1);
        world.create_keyspace(1).await;
        let client = world.client(0, One);
        client.run("CREATE TABLE t (k int, c int, pad text, PRIMARY KEY (k, c))").await;
        client.run("DELETE FROM t USING TIMESTAMP 20 WHERE k = 0 AND c >= 0 AND c < 1000").await;
        let pad = "x".repeat(400_000);
        for c in 0..12 {
            client.run(&format!("INSERT INTO t (k, c, pad) VALUES (0, {}, '{pad}') USING TIMESTAMP 30", 2 * c)).await;
        }
        client.run("ADMIN SNAPSHOT s").await;
        client.run("ADMIN RESTORE SNAPSHOT s AS ks.u").await;
        for c in (1..30).step_by(2).chain([1000]) {
            client.run(&format!("INSERT INTO u (k, c) VALUES (0, {c}) USING TIMESTAMP 10")).await;
        }
        let expected: Lines = (0..24).step_by(2).chain([1000]).map(|c| c.to_string()).collect();
        assert_eq!(client.run("SELECT c FROM u").await, expected);
    });
}

#[test]
fn dropping_and_truncating_leave_a_snapshot_that_expires() {
    simulate(async {
        let (mut world, _) = filled(8, 3, 1).await;
        let client = world.client(0, All);
        client.run("CREATE TABLE empty (k int PRIMARY KEY)").await;
        client.run("DROP TABLE empty").await;
        client.run("CREATE TABLE scratch (k int PRIMARY KEY) WITH allow_auto_snapshot = false").await;
        client.run("INSERT INTO scratch (k) VALUES (1)").await;
        client.run("DROP TABLE scratch").await;
        assert!((0..3).all(|node| !world.disk(node).list().unwrap().contains(&"snapshots".into())));

        client.run("TRUNCATE t").await;
        let [(truncated, true)] = &snapshots(&client).await[..] else { panic!("one complete snapshot") };
        client.run(&format!("ADMIN RESTORE SNAPSHOT '{truncated}'")).await;
        let rows = client.run("SELECT * FROM t").await;
        assert_eq!(rows.len(), ROWS);

        // The restored rows are only in the commit log of the node that is down.
        world.cut_power(2);
        client.run("DROP KEYSPACE ks").await;
        let (dropped, complete) = snapshots(&client).await.remove(1);
        assert!(!complete);
        world.start(2);
        eventually("the last part", async || snapshots(&client).await[1].1).await;
        client.run(&format!("ADMIN RESTORE SNAPSHOT '{dropped}'")).await;
        assert_eq!(client.run("SELECT * FROM t").await, rows);

        client.run("ADMIN SNAPSHOT kept").await;
        (0..3).for_each(|node| world.skew_clock(node, DAY_MICROS - 600_000_000));
        sleep(Duration::from_secs(120)).await;
        assert_eq!(snapshots(&client).await.len(), 3);
        (0..3).for_each(|node| world.skew_clock(node, DAY_MICROS));
        eventually("expiry", async || snapshots(&client).await == [("kept".into(), true)]).await;
    });
}

#[test]
fn a_name_that_is_a_path_is_refused() {
    simulate(async {
        let (world, _) = filled(9, 1, 1).await;
        let (client, before) = (world.client(0, One), world.disk(0).list().unwrap());
        for name in ["..", "../x", "/x", "a/b", "", "a b", &"x".repeat(201)] {
            for verb in ["SNAPSHOT", "DELETE SNAPSHOT", "RESTORE SNAPSHOT"] {
                assert!(refusal(&client, &format!("ADMIN {verb} '{name}'")).await.contains("is not valid"));
            }
        }
        assert_eq!(world.disk(0).list().unwrap(), before);
    });
}
