//! Changes of the ring under load, and with nodes dying in the middle of them.

mod load;

use std::time::Duration;

use gyre_model::Consistency::{All, Any, EachQuorum, LocalOne, LocalQuorum, One, Quorum};
use gyre_model::Token;
use gyre_ring::Stage;
use load::Load;
use tokio::time::sleep;

use crate::world::{RACK, Settings, World, eventually, for_seeds, number_of, recovered};

const STAGES: [Stage; 4] = [Stage::Preparing, Stage::Announcing, Stage::Copying, Stage::Switching];
/// Long enough for the others to see that a node is down.
const NOTICE: Duration = Duration::from_secs(3);

/// Background repair is off, so it cannot make up for what a move leaves undone.
async fn ring(seed: u64, nodes: usize, factor: usize) -> World {
    let settings = Settings { longest_job_wait_millis: 4, auto_repair: false, ..Default::default() };
    let world = World::with(seed, &vec![RACK; nodes], settings);
    world.create_keyspace(factor).await;
    world
}

async fn run(world: &World, statement: &str) -> Vec<String> {
    world.client(0, All).run(statement).await
}

async fn refusal(world: &World, statement: &str) -> String {
    world.client(0, All).try_run(statement).await.unwrap_err().to_string()
}

fn replicate(factor: u32) -> String {
    format!("ALTER KEYSPACE ks WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': {factor}}}")
}

/// Returns when node 0 has heard of `stage` or a later one.
async fn reach(world: &World, stage: Stage) {
    let log = world.client(0, One).coordinator.services().log.clone();
    let before = log.current().placed_at;
    log.until(|now| {
        now.moving.as_ref().map_or(now.placed_at > before && now.waiting.is_empty(), |it| it.stage >= stage)
    })
    .await;
}

#[test]
fn nodes_join_in_turn_and_no_request_fails() {
    for_seeds(0..3, async |seed| {
        let (factor, write, read) = [(1, One, One), (3, Quorum, Quorum), (2, All, One)][seed as usize % 3];
        let mut world = ring(seed, 3, factor).await;
        let mut load = Load::new(&world, write, read).await;
        let spares = [world.add_spare(RACK), world.add_spare(RACK)];
        spares.into_iter().for_each(|spare| world.start(spare));
        load.during(async {
            eventually("both to join", async || world.metadata().owners().count() == 5).await;
            world.settle().await;
        })
        .await;
        assert_eq!(load.failures, 0);
        load.check(&world, factor as u64).await;
    });
}

#[test]
fn each_change_outlives_a_power_cut_in_each_stage() {
    for_seeds(0..16, async |seed| {
        let (change, stage) = (seed % 4, STAGES[seed as usize / 4 % 4]);
        let mut world = ring(seed, 4, 2).await;
        let mut load = Load::new(&world, Quorum, One).await;
        let order = |world: &World, statement: String| {
            let client = world.client(0, All);
            tokio::spawn(async move { client.run(&statement).await });
        };
        load.during(async {
            let subject = match change {
                0 => {
                    let spare = world.add_spare(RACK);
                    world.start(spare);
                    spare
                }
                1 => {
                    order(&world, "ADMIN DECOMMISSION n3".into());
                    3
                }
                2 => {
                    world.wipe(3);
                    world.start(3);
                    3
                }
                _ => {
                    order(&world, replicate(1));
                    3
                }
            };
            reach(&world, stage).await;
            let victim = if seed % 3 == 0 { 1 } else { subject };
            world.cut_power(victim);
            sleep(NOTICE).await;
            world.start(victim);
            world.settle().await;
        })
        .await;
        assert_eq!(world.metadata().owners().count(), [5, 3, 4, 4][change as usize]);
        load.check(&world, if change == 3 { 1 } else { 2 }).await;
    });
}

#[test]
fn a_joining_node_that_dies_holds_up_neither_writes_nor_the_next_and_joins_when_it_is_back() {
    for_seeds(0..2, async |seed| {
        let mut world = ring(seed, 3, 1).await;
        let mut load = Load::new(&world, One, One).await;
        let (first, second) = (world.add_spare(RACK), world.add_spare(RACK));
        load.during(async {
            world.start(first);
            reach(&world, Stage::Copying).await;
            world.cut_power(first);
            world.join(second).await;
        })
        .await;
        assert!(recovered("move rolled back") > 0 && load.failures > 0);
        load.failures = 0;
        load.during(async {
            sleep(NOTICE).await;
            world.join(first).await;
            world.settle().await;
        })
        .await;
        assert_eq!(load.failures, 0);
        load.check(&world, 1).await;
    });
}

#[test]
fn dead_nodes_are_removed_and_replaced_even_two_at_once() {
    for_seeds(0..2, async |seed| {
        let mut world = ring(seed, 5, 3).await;
        let mut load = Load::new(&world, All, One).await;
        assert!(refusal(&world, "ADMIN REMOVE n3").await.contains("it is running"));
        world.cut_power(3);
        world.wipe(4);
        sleep(NOTICE).await;
        assert!(refusal(&world, "ADMIN DECOMMISSION n3").await.contains("it is down"));
        load.during(async {
            run(&world, "ADMIN REMOVE n3").await;
            world.join(4).await;
            world.settle().await;
        })
        .await;
        assert_eq!(world.metadata().nodes(), [0, 1, 2, 4].map(|node| world.id(node)));
        load.check(&world, 3).await;
    });
}

#[test]
fn the_only_copy_is_given_up_only_by_force() {
    for_seeds(0..1, async |seed| {
        let mut world = ring(seed, 3, 1).await;
        run(&world, "CREATE TABLE t (k int PRIMARY KEY)").await;
        world.cut_power(2);
        sleep(NOTICE).await;
        assert!(refusal(&world, "ADMIN REMOVE n9").await.contains("it has n0, n1, n2"));
        assert!(refusal(&world, "ADMIN REMOVE n2").await.contains("n2 holds the only copy of part of keyspace ks"));
        run(&world, "ADMIN REMOVE n2 FORCE").await;
        world.settle().await;
        assert_eq!(run(&world, "SELECT count(*) FROM t").await, ["0"]);
        run(&world, &replicate(2)).await;
        assert!(world.metadata().goals().next().is_none(), "an empty keyspace is changed when the statement returns");
        assert!(refusal(&world, "ADMIN DECOMMISSION n1").await.contains("keyspace ks keeps 2 replicas"));
    });
}

#[test]
fn a_write_that_one_replica_has_outlives_that_replica() {
    for_seeds(0..2, async |seed| {
        let world = ring(seed, 4, 3).await;
        run(&world, "CREATE TABLE t (k int PRIMARY KEY)").await;
        for k in 0..60i32 {
            let replicas = world.metadata().placement("ks").unwrap().replicas(Token::of(&k.to_be_bytes())).to_vec();
            let holder = number_of(replicas[k as usize % 3]);
            world.network.deafen((0..4).filter(|&node| node != holder));
            world.client(holder, All).run(&format!("INSERT INTO t (k) VALUES ({k})")).await;
        }
        world.network.deafen([]);
        run(&world, &if seed % 2 == 0 { replicate(1) } else { "ADMIN DECOMMISSION n3".into() }).await;
        world.settle().await;
        assert_eq!(run(&world, "SELECT count(*) FROM t").await, ["60"]);
    });
}

#[test]
fn a_write_that_is_only_a_hint_outlives_its_replica_and_its_coordinator() {
    for_seeds(0..2, async |seed| {
        let mut world = ring(seed, 4, 1).await;
        run(&world, "CREATE TABLE t (k int PRIMARY KEY)").await;
        world.cut_power(1);
        sleep(NOTICE).await;
        for k in 0..40 {
            world.client(3, Any).run(&format!("INSERT INTO t (k) VALUES ({k})")).await;
        }
        run(&world, "ADMIN REMOVE n1 FORCE").await;
        run(&world, "ADMIN DECOMMISSION n3").await;
        world.settle().await;
        world.cut_power(3);
        assert_eq!(run(&world, "SELECT count(*) FROM t").await, ["40"]);
    });
}

#[test]
fn a_range_that_comes_back_brings_no_deleted_rows() {
    for_seeds(0..1, async |seed| {
        let mut world = ring(seed, 2, 1).await;
        run(&world, "CREATE TABLE t (k int PRIMARY KEY) WITH gc_grace_seconds = 0").await;
        for k in 0..60 {
            run(&world, &format!("INSERT INTO t (k) VALUES ({k})")).await;
        }
        let spare = world.add_spare(RACK);
        world.join(spare).await;
        world.settle().await;
        for k in 1..60 {
            run(&world, &format!("DELETE FROM t WHERE k = {k}")).await;
        }
        sleep(NOTICE).await;
        run(&world, "ADMIN COMPACT").await;
        (0..2).for_each(|node| world.restart(node));
        run(&world, "ADMIN DECOMMISSION n2").await;
        world.settle().await;
        assert_eq!(run(&world, "SELECT k FROM t").await, ["0"]);
    });
}

#[test]
fn a_new_datacenter_gets_its_data_when_a_keyspace_names_it() {
    for_seeds(0..1, async |seed| {
        let mut world = ring(seed, 2, 2).await;
        let by_datacenter = |west| {
            format!(
                "ALTER KEYSPACE ks WITH replication = {{'class': 'NetworkTopologyStrategy', 'datacenter1': 2{west}}}"
            )
        };
        run(&world, &by_datacenter("")).await;
        let mut load = Load::new(&world, EachQuorum, LocalQuorum).await;
        load.during(async {
            for _ in 0..3 {
                let spare = world.add_spare(("west", "a"));
                world.join(spare).await;
            }
            run(&world, &by_datacenter(", 'west': 2")).await;
            world.settle().await;
        })
        .await;
        assert_eq!(load.failures, 0);
        load.read_through(world.client(2, LocalOne));
        load.check(&world, 4).await;
    });
}

#[test]
fn a_join_passes_an_empty_index_and_one_that_is_being_rebuilt() {
    for_seeds(0..3, async |seed| {
        let kind = ["sai", "sasi", "legacy_local_table"][seed as usize % 3];
        let mut world = ring(seed, 2, 2).await;
        run(&world, "CREATE TABLE flat (id int PRIMARY KEY, town text, rooms int, storey int)").await;
        for column in ["rooms", "storey"] {
            run(&world, &format!("CREATE INDEX {column} ON flat ({column}) USING '{kind}'")).await;
        }
        for id in 0..40 {
            run(&world, &format!("INSERT INTO flat (id, town, storey) VALUES ({id}, 'Oslo', {})", id % 2)).await;
        }
        for statement in ["ADMIN FLUSH", "INSERT INTO flat (id, rooms) VALUES (77, 3)", "ADMIN FLUSH", "ADMIN REPAIR"] {
            run(&world, statement).await;
        }
        let spare = world.add_spare(RACK);
        world.start(spare);
        reach(&world, Stage::Copying).await;
        run(&world, "ADMIN REBUILD INDEX ks.flat rooms").await;
        world.settle().await;
        let odd = run(&world, "SELECT id FROM flat")
            .await
            .into_iter()
            .filter(|id| id != "77" && id.parse::<u32>().unwrap() % 2 == 1);
        let odd: Vec<_> = odd.collect();
        assert_eq!(odd.len(), 20);
        for client in (0..3).map(|node| world.client(node, One)) {
            assert_eq!(client.run("SELECT id FROM flat WHERE rooms = 3").await, ["77"]);
            assert_eq!(client.run("SELECT id FROM flat WHERE storey = 1").await, odd);
        }
    });
}
