//! Counters, where they meet TRUNCATE, restores and failing disks. A shard holds a total, so an old or a fresh one in
//! the wrong place is worth many increments.

use std::time::Duration;

use futures::future::join;
use gyre_model::Consistency::{All, One, Quorum};
use gyre_replica::Disk;
use tokio::time::sleep;

use crate::world::{World, recovered, simulate};

const ADD: &str = "UPDATE t SET n = n + 1 WHERE k = 0";
const READ: &str = "SELECT n FROM t WHERE k = 0";

/// Three replicas of a counter at 100, all of which is in node 0's shard.
async fn ring() -> World {
    let world = World::unattended(1, 3);
    world.create_keyspace(3).await;
    world.client(0, All).run("CREATE TABLE t (k int PRIMARY KEY, n counter)").await;
    world.client(0, All).run("UPDATE t SET n = n + 100 WHERE k = 0").await;
    world
}

#[test]
fn an_increment_that_meets_a_truncate_does_not_bring_back_the_total() {
    simulate(async {
        let world = ring().await;
        world.network.lag(2, Duration::from_secs(1));
        join(world.client(0, All).run(ADD), world.client(2, All).run("TRUNCATE t")).await;
        assert_eq!(recovered("stale request planned again"), 1);
        assert_eq!(world.client(0, All).run(READ).await, [""; 0]);
    });
}

#[test]
fn a_replica_that_missed_a_restore_adds_to_what_was_restored() {
    simulate(async {
        let mut world = ring().await;
        world.client(0, All).run("ADMIN SNAPSHOT s").await;
        world.client(0, All).run("DROP TABLE t").await;
        world.cut_power(0);
        sleep(Duration::from_secs(3)).await;
        world.client(1, All).run("ADMIN RESTORE SNAPSHOT s").await;
        world.start(0);
        world.settle().await;
        world.client(0, Quorum).run(ADD).await;
        assert_eq!(world.client(0, All).run(READ).await, ["101"]);
    });
}

#[test]
fn another_replica_leads_for_one_that_has_lost_its_shard() {
    simulate(async {
        let mut world = ring().await;
        world.client(0, One).run("ADMIN FLUSH").await;
        world.cut_power(0);
        let is_rows = |name: &String| name.starts_with("1000-") && name.ends_with(".rows");
        world.disk(0).remove(&world.disk(0).list().unwrap().into_iter().find(is_rows).unwrap()).unwrap();
        world.start(0);
        world.client(0, Quorum).run(ADD).await;
        assert_eq!(world.client(0, Quorum).run(READ).await, ["101"]);
    });
}

#[test]
fn another_replica_leads_for_one_whose_disk_is_known_to_be_full() {
    simulate(async {
        let (world, mut count) = (ring().await, 100);
        world.disk(0).set_capacity(Some(0));
        while world.client(1, All).try_run(ADD).await.is_ok() {
            count += 1;
        }
        world.client(0, Quorum).run(ADD).await;
        assert_eq!(world.client(1, Quorum).run(READ).await, [(count + 2).to_string()]);
    });
}
