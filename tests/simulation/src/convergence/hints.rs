//! Hints, with background repair off.

use gyre_cql::Error;
use gyre_model::Consistency::{All, Any, One, Quorum};

use super::{NOTHING, held, pass, ring, stop};
use crate::world::{RACK, Settings, World, eventually, recovered, simulate};

const INSERT: &str = "INSERT INTO t (k, c, v) VALUES (1, 1, 7)";

async fn pending(world: &World) -> u64 {
    let reports = world.client(0, One).coordinator.errand_reports(&world.metadata()).await;
    reports.into_iter().flat_map(|(_, report)| report).flat_map(|it| it.hints).map(|(_, hints)| hints.count).sum()
}

/// With one replica, and keys 0 to 19 on all of its nodes.
async fn unreplicated(nodes: usize) -> World {
    let world = World::with(1, &vec![RACK; nodes], Settings { auto_repair: false, ..Settings::default() });
    world.create_keyspace(1).await;
    world.client(0, All).run("CREATE TABLE t (k int PRIMARY KEY)").await;
    world
}

async fn insert_twenty(world: &World) {
    for key in 0..20 {
        world.client(0, Any).run(&format!("INSERT INTO t (k) VALUES ({key})")).await;
    }
}

async fn await_twenty(world: &World) {
    let count = async || world.client(0, One).try_run("SELECT count(*) FROM t").await;
    eventually("all rows", async || count().await.is_ok_and(|count| count == ["20"])).await;
}

#[test]
fn a_hint_survives_a_power_cut_and_is_replayed_promptly() {
    simulate(async {
        let mut world = ring(true, false, "").await;
        stop(&mut world, 2).await;
        world.client(0, Quorum).run(INSERT).await;
        pass(1).await;
        world.restart(0);
        pass(1).await;
        assert_eq!(pending(&world).await, 1);
        world.start(2);
        pass(2).await;
        assert_eq!(held(&world, 2, 1).await, ["1, null, 7"]);
        assert_eq!(pending(&world).await, 0);
    });
}

#[test]
fn with_hints_off_none_is_kept_and_any_needs_a_replica() {
    simulate(async {
        let mut world = ring(false, false, "").await;
        stop(&mut world, 2).await;
        world.client(0, Quorum).run(INSERT).await;
        world
            .client(0, All)
            .run("CREATE KEYSPACE one WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
            .await;
        world.client(0, All).run("CREATE TABLE one.t (k int PRIMARY KEY)").await;
        let insert = super::batch((0..20).map(|key| format!("INSERT INTO one.t (k) VALUES ({key})")));
        assert!(matches!(world.client(0, Any).try_run(&insert).await, Err(Error::Unavailable { .. })));
        world.start(2);
        pass(60).await;
        assert_eq!(held(&world, 2, 1).await, NOTHING);
    });
}

#[test]
fn a_hint_expires_unless_it_may_be_the_only_copy() {
    simulate(async {
        let mut world = ring(true, false, "").await;
        stop(&mut world, 2).await;
        world.client(0, Quorum).run(INSERT).await;
        world.client(0, Any).run("INSERT INTO t (k, c, v) VALUES (1, 2, 8)").await;
        (0..3).for_each(|node| world.skew_clock(node, 4 * 3_600_000_000));
        pass(610).await;
        assert_eq!(pending(&world).await, 1);
        world.start(2);
        pass(2).await;
        assert_eq!(held(&world, 2, 1).await, ["2, null, 8"]);
    });
}

#[test]
fn a_write_at_any_needs_no_replica() {
    simulate(async {
        let mut world = unreplicated(3).await;
        stop(&mut world, 2).await;
        insert_twenty(&world).await;
        assert!(pending(&world).await > 0);
        world.restart(0);
        world.start(2);
        await_twenty(&world).await;
    });
}

#[test]
fn the_hints_for_a_removed_node_go_to_the_present_replicas() {
    simulate(async {
        let mut world = unreplicated(3).await;
        stop(&mut world, 2).await;
        insert_twenty(&world).await;
        world.client(0, One).run("ADMIN REMOVE n2 FORCE").await;
        await_twenty(&world).await;
        assert!(recovered("hint rerouted") > 0);
    });
}

#[test]
fn a_stored_batch_ends_as_hints_for_a_replica_that_is_down() {
    simulate(async {
        let mut world = unreplicated(4).await;
        let inserts: Vec<_> = (0..20).map(|key| format!("INSERT INTO t (k) VALUES ({key})")).collect();
        // The coordinator has not noticed yet, and is then gone together with its own hints.
        world.cut_power(3);
        world.client(0, One).try_run(&format!("BEGIN BATCH {} APPLY BATCH", inserts.join("; "))).await.unwrap_err();
        world.network.cut(0, 3);
        eventually("a replay", async || recovered("batch replayed") > 0).await;
        pass(30).await;
        let replays = recovered("batch replayed");
        world.start(3);
        let count = async || world.client(1, One).try_run("SELECT count(*) FROM t").await;
        eventually("all rows", async || count().await.is_ok_and(|count| count == ["20"])).await;
        assert_eq!(recovered("batch replayed"), replays);
    });
}

#[test]
fn a_timestamp_far_in_the_future_is_refused() {
    simulate(async {
        let world = ring(true, true, "").await;
        let (client, now, day) = (world.client(0, All), world.now().0, 86_400_000_000);
        for statement in [
            format!("{INSERT} USING TIMESTAMP {}", now * 1000),
            format!("DELETE FROM t USING TIMESTAMP {} WHERE k = 1", now + 31 * day),
            format!("BEGIN BATCH USING TIMESTAMP {} {INSERT} APPLY BATCH", i64::MAX),
        ] {
            let error = client.try_run(&statement).await.unwrap_err();
            assert!(matches!(&error, Error::Invalid(text) if text.contains("not nanoseconds")), "{error}");
        }
        let mut driver = client.clone();
        driver.parameters.timestamp = Some(gyre_model::Timestamp(now * 1000));
        driver.try_run(INSERT).await.unwrap_err();
        assert_eq!(held(&world, 0, 1).await, NOTHING);
        client.run(&format!("{INSERT} USING TIMESTAMP {}", now + 29 * day)).await;
    });
}
