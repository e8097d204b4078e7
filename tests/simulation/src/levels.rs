//! What each consistency level needs, what a client is told when it is not met, and how reads get round slow replicas.

use std::time::Duration;

use gyre_cql::{Acknowledged, Error, WriteKind};
use gyre_model::Consistency::{self, All, EachQuorum, LocalOne, LocalQuorum, One, Quorum, Three, Two};
use tokio::time::{Instant, sleep};

use crate::world::{Client, Settings, World, eventually, simulate};

const READS: [&str; 3] = ["SELECT v FROM t WHERE k = 1", "SELECT v FROM t WHERE v = 1", "SELECT count(*) FROM t"];
const WRITES: [(&str, WriteKind); 4] = [
    ("INSERT INTO t (k, v) VALUES (1, 1)", WriteKind::Simple),
    (
        "BEGIN UNLOGGED BATCH DELETE FROM t WHERE k = 2; DELETE FROM t WHERE k = 3; APPLY BATCH",
        WriteKind::UnloggedBatch,
    ),
    ("BEGIN BATCH DELETE FROM t WHERE k = 2; DELETE FROM t WHERE k = 3; APPLY BATCH", WriteKind::Batch),
    ("UPDATE tally SET n = n + 1 WHERE k = 1", WriteKind::Counter),
];
/// Long enough for every node to notice that another is dead, and to forget that it was slow.
const NOTICE: Duration = Duration::from_secs(3);
const STALL: Duration = Duration::from_secs(1000);

/// Nodes 0 to 2 are in the east and 3 to 5 in the west. All are replicas of everything.
async fn two_datacenters() -> World {
    let places = ["east", "west"].map(|datacenter| ["a", "b", "c"].map(|rack| (datacenter, rack)));
    let world = World::with(1, places.as_flattened(), Settings::default());
    let replication = "{'class': 'NetworkTopologyStrategy', 'east': 3, 'west': 3}";
    world.client(0, All).run(&format!("CREATE KEYSPACE ks WITH replication = {replication}")).await;
    fill(&world).await;
    world
}

async fn three_replicas() -> World {
    let world = World::new(1, 3);
    world.create_keyspace(3).await;
    fill(&world).await;
    world
}

async fn fill(world: &World) {
    let client = world.client(0, All);
    client.run("CREATE TABLE t (k int PRIMARY KEY, v int)").await;
    client.run("CREATE INDEX ON t (v) USING 'sai'").await;
    client.run("CREATE TABLE tally (k int PRIMARY KEY, n counter)").await;
    client.run(WRITES[0].0).await;
}

/// How long a read takes in simulated time.
async fn timed(client: &Client, read: &str) -> (Result<Vec<String>, Error>, Duration) {
    let started = Instant::now();
    (client.try_run(read).await, started.elapsed())
}

#[test]
fn a_level_is_unavailable_exactly_when_too_few_of_its_replicas_are_up() {
    for (east, west) in [(3, 3), (3, 2), (2, 2), (3, 1), (1, 3), (2, 1), (2, 0), (1, 0)] {
        simulate(async {
            let mut world = two_datacenters().await;
            (east..3).chain(3 + west..6).for_each(|node| world.cut_power(node as usize));
            sleep(NOTICE).await;
            let all = east + west;
            for (consistency, required, alive) in [
                (One, 1, all),
                (Two, 2, all),
                (Three, 3, all),
                (Quorum, 4, all),
                (All, 6, all),
                (LocalOne, 1, east),
                (LocalQuorum, 2, east),
                (EachQuorum, 2, if east < 2 { east } else { west }),
            ] {
                let expected = (alive < required).then_some(Error::Unavailable { consistency, required, alive });
                for statement in READS.into_iter().chain(WRITES.map(|(write, _)| write)) {
                    let outcome = world.client(0, consistency).try_run(statement).await;
                    assert_eq!(outcome.err(), expected, "{statement} at {consistency} with {east} and {west} up");
                }
            }
        });
    }
}

#[test]
fn a_local_level_neither_waits_for_the_other_datacenter_nor_falls_back_on_it() {
    simulate(async {
        let world = two_datacenters().await;
        (3..6).for_each(|node| world.network.lag(node, STALL));
        for level in [LocalOne, LocalQuorum] {
            for statement in READS.into_iter().chain(WRITES.map(|(write, _)| write)) {
                let (outcome, time) = timed(&world.client(0, level), statement).await;
                assert!(outcome.is_ok() && time < Duration::from_millis(100), "{statement}: {outcome:?} in {time:?}");
            }
        }

        let client = world.client(3, LocalOne);
        client.run("CREATE KEYSPACE far WITH replication = {'class': 'NetworkTopologyStrategy', 'east': 3}").await;
        client.run("CREATE TABLE far.t (k int PRIMARY KEY)").await;
        for statement in ["SELECT * FROM far.t WHERE k = 1", "SELECT * FROM far.t", "INSERT INTO far.t (k) VALUES (1)"]
        {
            let unavailable = Error::Unavailable { consistency: LocalOne, required: 1, alive: 0 };
            assert_eq!(client.try_run(statement).await, Err(unavailable), "{statement}");
            world.client(3, One).run(statement).await;
        }
    });
}

#[test]
fn a_timeout_comes_in_time_and_counts_the_replicas_that_answered() {
    let cases: [(Consistency, &[usize], u32, u32); 4] =
        [(All, &[4, 5], 4, 6), (Quorum, &[3, 4, 5], 3, 4), (LocalQuorum, &[1, 2], 1, 2), (Three, &[2, 3, 4, 5], 2, 3)];
    for (consistency, stalled, received, required) in cases {
        simulate(async {
            let world = two_datacenters().await;
            stalled.iter().for_each(|&node| world.network.lag(node, STALL));
            let (client, acknowledged) =
                (world.client(0, consistency), Acknowledged { consistency, received, required });
            let reads = READS.map(|read| (read, Error::ReadTimeout { acknowledged, data_present: true }));
            let writes = [WRITES[0], WRITES[1], WRITES[3]]
                .map(|(write, kind)| (write, Error::WriteTimeout { acknowledged, kind }));
            for (statement, expected) in reads.into_iter().chain(writes) {
                let (outcome, time) = timed(&client, statement).await;
                assert_eq!(outcome, Err(expected), "{statement} at {consistency}");
                assert!((5..7).contains(&time.as_secs()), "{statement} at {consistency} took {time:?}");
                sleep(NOTICE).await;
            }
        });
    }
}

#[test]
fn a_logged_batch_says_whether_it_timed_out_before_or_after_it_was_stored() {
    for (stalled, kind, received, required) in
        [(&[2][..], WriteKind::Batch, 2, 3), (&[1, 2], WriteKind::BatchLog, 1, 2)]
    {
        simulate(async {
            let world = three_replicas().await;
            stalled.iter().for_each(|&node| world.network.lag(node, STALL));
            let acknowledged = Acknowledged { consistency: All, received, required };
            assert_eq!(
                world.client(0, All).try_run(WRITES[2].0).await,
                Err(Error::WriteTimeout { acknowledged, kind })
            );
        });
    }
}

#[test]
fn a_batch_that_only_one_node_holds_is_not_applied_until_another_has_it() {
    simulate(async {
        let mut world = three_replicas().await;
        let rows = async |world: &World, node| world.client(node, One).run("SELECT k FROM t WHERE k IN (2, 3)").await;
        [0, 1].into_iter().for_each(|node| world.network.cut(node, 2));
        world.disk(0).die_after(0);
        let batch = "BEGIN BATCH INSERT INTO t (k) VALUES (2); INSERT INTO t (k) VALUES (3); APPLY BATCH";
        let outcome = world.client(0, Quorum).try_run(batch).await;
        assert!(matches!(outcome, Err(Error::WriteFailure { kind: WriteKind::BatchLog, .. })), "{outcome:?}");
        world.cut_power(0);
        sleep(Duration::from_secs(30)).await;
        assert_eq!(rows(&world, 1).await, [""; 0]);

        world.network.heal();
        eventually("the batch to be applied", async || rows(&world, 2).await == ["2", "3"]).await;
    });
}

#[test]
fn a_failure_names_the_replicas_that_failed_and_lower_levels_do_without_them() {
    simulate(async {
        let mut world = three_replicas().await;
        world.client(0, All).run("ADMIN FLUSH").await;
        world.restart(2);
        world.disk(2).die_after(0);
        let (acknowledged, address) = (Acknowledged { consistency: All, received: 2, required: 3 }, [127, 0, 0, 3]);
        for statement in [READS[0], WRITES[0].0] {
            match world.client(2, All).try_run(statement).await {
                Err(
                    Error::ReadFailure { acknowledged: counts, data_present: true, reasons }
                    | Error::WriteFailure { acknowledged: counts, kind: WriteKind::Simple, reasons },
                ) => {
                    assert_eq!((counts, reasons.len(), reasons[0].replica), (acknowledged, 1, address.into()));
                    assert!(reasons[0].cause.contains("the power is off"), "{reasons:?}");
                }
                other => panic!("{statement}: {other:?}"),
            }
            world.client(2, Quorum).run(statement).await;
            world.client(2, One).run(statement).await;
        }
    });
}

#[test]
fn quorum_reads_get_round_a_replica_that_is_paused_or_slow() {
    for (victim, is_paused) in [(1, true), (2, true), (1, false), (2, false)] {
        for (read, limit_millis) in READS.into_iter().zip([200, 1100, 1100]) {
            simulate(async {
                let world = three_replicas().await;
                if is_paused {
                    world.pause(victim)
                } else {
                    world.network.lag(victim, STALL)
                }
                let (client, mut delayed) = (world.client(0, Quorum), 0);
                for _ in 0..40 {
                    let (outcome, time) = timed(&client, read).await;
                    assert_eq!(outcome.unwrap(), ["1"]);
                    assert!(time.as_millis() < limit_millis, "{read} took {time:?}");
                    delayed += u32::from(time.as_millis() >= 100);
                    sleep(Duration::from_millis(100)).await;
                }
                assert!(delayed <= 5, "{read} waited for the slow replica {delayed} times");
            });
        }
    }
}

#[test]
fn a_read_succeeds_when_all_replicas_are_slow() {
    simulate(async {
        let world = three_replicas().await;
        (0..3).for_each(|node| world.network.lag(node, Duration::from_secs(4)));
        for read in READS {
            assert_eq!(world.client(0, Quorum).run(read).await, ["1"]);
        }
    });
}

#[test]
fn a_page_that_takes_long_over_tombstones_ends_early_and_loses_no_row() {
    simulate(async {
        let world = three_replicas().await;
        let client = world.client(0, All);
        client.run("CREATE TABLE queue (k int, c int, v int, PRIMARY KEY (k, c))").await;
        let rows = Vec::from_iter((0..=500).map(|c| c.to_string())).join(", ");
        client.run(&format!("UPDATE queue SET v = 1 WHERE k = 1 AND c IN ({rows})")).await;
        // One replica goes on proposing the deleted rows, so it takes many rounds to pass them.
        world.network.deafen([2]);
        client.run("DELETE FROM queue WHERE k = 1 AND c > 0 AND c < 500").await;
        world.network.lag(1, Duration::from_millis(600));
        for read in ["SELECT c FROM queue WHERE k = 1", "SELECT c FROM queue"] {
            let (first, state) = client.page(read, Some(10), None).await.unwrap();
            assert!(first == ["0"] && state.is_some(), "{read}: {first:?}");
            let clients = [client.clone(), world.client(2, All)];
            assert_eq!(Client::paged(&clients, read, 10).await.unwrap(), ["0", "500"]);
            assert_eq!(client.run(read).await, ["0", "500"]);
        }
    });
}
