//! When a tombstone is forgotten. The grace period is zero here, so only repair keeps it.

use gyre_model::Consistency::{All, Any, One, Quorum};

use super::{NOTHING, held, pass, repair, ring, stop, write_to};
use crate::world::{World, eventually, recovered, simulate};

const NO_GRACE: &str = "WITH gc_grace_seconds = 0 AND read_repair = 'NONE'";
const INSERT: &str = "INSERT INTO t (k, c, v) VALUES (1, 1, 7)";
const DELETE: &str = "DELETE FROM t WHERE k = 1 AND c = 1";

/// How many records of `t` a node has.
async fn records(world: &World, node: usize) -> u64 {
    let metadata = world.metadata();
    let reports = world.client(node, One).coordinator.reports(&[world.id(node)], &metadata).await.remove(0).1.unwrap();
    reports.iter().find(|report| metadata.table(report.table).is_some()).unwrap().rows
}

async fn compacted(world: &World, node: usize) -> u64 {
    pass(2).await;
    world.client(node, One).run("ADMIN LOCAL COMPACT").await;
    records(world, node).await
}

#[test]
fn a_node_that_was_away_for_a_year_brings_nothing_back() {
    simulate(async {
        let mut world = ring(true, true, NO_GRACE).await;
        world.client(0, All).run(INSERT).await;
        stop(&mut world, 2).await;
        world.client(0, Quorum).run(DELETE).await;
        (0..3).for_each(|node| world.skew_clock(node, 365 * 86_400_000_000));
        pass(700).await;
        assert_eq!([compacted(&world, 0).await, compacted(&world, 1).await], [1, 1]);

        world.start(2);
        pass(120).await;
        for node in 0..3 {
            assert_eq!((held(&world, node, 1).await, compacted(&world, node).await), (vec![], 0));
        }
    });
}

#[test]
fn a_healthy_ring_reclaims_the_space_unasked() {
    simulate(async {
        let world = ring(true, true, NO_GRACE).await;
        world.client(0, All).run(DELETE).await;
        assert_eq!(compacted(&world, 0).await, 1);
        eventually("the tombstone to go", async || records(&world, 0).await == 0).await;
    });
}

#[test]
fn a_repair_settles_tombstones_durably_and_purging_makes_no_difference() {
    simulate(async {
        let mut world = ring(
            false,
            false,
            &format!("{NO_GRACE} AND compaction = {{'class': 'SizeTieredCompactionStrategy', 'enabled': false}}"),
        )
        .await;
        world.client(0, All).run(INSERT).await;
        write_to(&world, &[0], DELETE).await;
        assert_eq!(compacted(&world, 0).await, 1);
        assert_eq!(repair(&world).await, 2);
        world.restart(0);
        assert_eq!(compacted(&world, 0).await, 0);
        assert_eq!(repair(&world).await, 0);
        assert_eq!([records(&world, 0).await, records(&world, 1).await], [0, 1]);
    });
}

#[test]
fn a_tombstone_dated_before_the_last_repair_waits_for_the_next() {
    simulate(async {
        let mut world = ring(false, false, NO_GRACE).await;
        world.client(0, All).run(&format!("{INSERT} USING TIMESTAMP 1")).await;
        world.client(0, All).run("DELETE FROM t WHERE k = 2").await;
        repair(&world).await;
        assert_eq!(compacted(&world, 1).await, 1);

        world.skew_clock(0, -86_400_000_000);
        write_to(&world, &[1], DELETE).await;
        world.restart(1);
        assert_eq!(compacted(&world, 1).await, 1);
        world.restart(1);
        assert_eq!(compacted(&world, 1).await, 1);
        repair(&world).await;
        assert_eq!(held(&world, 2, 1).await, NOTHING);
    });
}

#[test]
fn a_tombstone_outlasts_a_hint_of_the_row_that_it_deleted() {
    simulate(async {
        let world = ring(true, false, NO_GRACE).await;
        world.network.cut(1, 2);
        pass(3).await;
        world.client(1, Any).run(INSERT).await;
        world.client(0, All).run(DELETE).await;
        repair(&world).await;
        assert_eq!((compacted(&world, 2).await, recovered("tombstones settled")), (1, 0));

        world.network.heal();
        repair(&world).await;
        assert_eq!((compacted(&world, 2).await, recovered("hint replayed")), (0, 1));
    });
}

#[test]
fn a_tombstone_outlasts_a_write_that_is_still_on_its_way() {
    simulate(async {
        let world = ring(true, false, NO_GRACE).await;
        // The write to node 2 is lost, and becomes a hint only when its coordinator gives up on it.
        world.network.cut(1, 2);
        world.client(1, One).run(INSERT).await;
        world.client(0, All).run(DELETE).await;
        pass(1).await;
        world.network.heal();
        repair(&world).await;
        assert_eq!(recovered("hint replayed"), 1);
        assert_eq!(compacted(&world, 2).await, 0);
    });
}
