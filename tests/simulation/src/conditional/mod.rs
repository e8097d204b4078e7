//! Conditional writes and SERIAL reads: the known traps of Paxos one by one, and random histories in [`chains`].

mod chains;

use std::time::Duration;

use gyre_coordinator::read::Query;
use gyre_cql::{Error, WriteKind};
use gyre_model::Consistency::{All, Any, LocalQuorum, LocalSerial, One, Quorum, Serial};
use gyre_model::aggregate::Fold;
use gyre_model::mutation::{MutationBuilder, RowBuilder};
use gyre_model::types::number;
use gyre_model::{Timestamp, Token, key};
use gyre_ring::message::{
    Admin, Answer, History, PAXOS_TABLE, Paxos, Phase, Proposal, Request, Verb, Vote, paxos_table,
};
use tokio::time::sleep;

use crate::world::{RACK, Settings, World, eventually, for_seeds, number_of, recovered, simulate};

const READ: &str = "SELECT v FROM t WHERE k = 0";
const MINUTE_MICROS: i64 = 60_000_000;

async fn ring(seed: u64, nodes: usize) -> World {
    let world = World::unattended(seed, nodes);
    world.create_keyspace(3).await;
    world.client(0, All).run("CREATE TABLE t (k int PRIMARY KEY, v int, log list<int>)").await;
    world.settle().await;
    world.client(0, if nodes < 3 { Quorum } else { All }).run("INSERT INTO t (k, v) VALUES (0, 0)").await;
    sleep(Duration::from_millis(10)).await;
    world
}

fn set(from: i32, to: i32) -> String {
    format!("UPDATE t SET v = {to} WHERE k = 0 IF v = {from}")
}

async fn send(world: &World, node: usize, phase: Phase) -> Answer {
    let metadata = world.metadata();
    let (table, partition) = (metadata.schema.table("ks", "t").unwrap().id, key::partition(&[[0; 4]]).unwrap());
    let request =
        Request { epoch: metadata.epoch, traced: false, verb: Verb::Paxos(Paxos { table, partition, phase }) };
    let transport = world.client(node, One).coordinator.services().transport.clone();
    transport.call(world.id(node), request).await.unwrap().outcome.unwrap()
}

/// Plays a proposer of `v = value` that all three nodes promised, and that died after `acceptors` had accepted.
async fn abandon(world: &World, value: i32, acceptors: &[usize]) -> Vote {
    let (ballot, table) = (world.now(), world.metadata().schema.table("ks", "t").unwrap().clone());
    let mut row = RowBuilder::new(ballot, ballot.seconds(), 0);
    row.assign(&table.columns()[table.position_of("v").unwrap()], Some(value.to_be_bytes().to_vec().into()));
    let mut mutation = MutationBuilder::new(table.id, &key::partition(&[[0; 4]]).unwrap());
    mutation.put(key::ROWS, &row);
    let proposal =
        Proposal { origin: ballot, mutations: vec![mutation.finish()], history: History::after(Timestamp::MIN) };
    let vote = Vote { ballot, proposal };
    for node in 0..3 {
        assert!(matches!(send(world, node, Phase::Prepare { ballot, suffixes: vec![] }).await, Answer::Stance(_)));
    }
    for &node in acceptors {
        assert!(matches!(send(world, node, Phase::Accept(vote.clone())).await, Answer::Done));
    }
    vote
}

/// Runs a statement while `absent` is off, and starts that node again.
async fn without(world: &mut World, absent: usize, statement: &str) -> Vec<String> {
    world.cut_power(absent);
    let level = if statement.starts_with("SELECT") { Serial } else { Quorum };
    let lines = world.client((absent + 1) % 3, level).run(statement).await;
    world.start(absent);
    lines
}

async fn flush_state(world: &World) {
    let (metadata, coordinator) = (world.metadata(), world.client(0, One).coordinator);
    let outcomes = coordinator.ask_all(&metadata.nodes(), Admin::Flush(vec![PAXOS_TABLE]), metadata.epoch).await;
    assert!(outcomes.iter().all(|(_, outcome)| outcome.is_ok()));
}

async fn state_rows(world: &World, nodes: usize) -> usize {
    let mut rows = 0;
    for node in 0..nodes {
        let coordinator = world.client(node, One).coordinator;
        let mut folds = [Fold::count_rows()];
        let query = Query::scan(paxos_table());
        coordinator.fold(&query, &mut folds, &coordinator.begin(One, false)).await.unwrap();
        rows += number::integer(&folds[0].finish().unwrap().unwrap()) as usize;
    }
    rows
}

#[test]
fn a_read_or_failed_condition_rules_out_a_proposal_that_it_did_not_see() {
    for (statement, expected) in [(READ.to_owned(), "0"), (set(7, 8), "false, 0")] {
        simulate(async {
            let mut world = ring(1, 3).await;
            abandon(&world, 7, &[0]).await;
            assert_eq!(without(&mut world, 0, &statement).await, [expected]);
            assert_eq!(without(&mut world, 2, READ).await, ["0"]);
        });
    }
}

#[test]
fn a_chosen_proposal_is_finished_even_after_a_power_cut_and_a_long_time() {
    simulate(async {
        let mut world = ring(1, 3).await;
        abandon(&world, 7, &[0, 1]).await;
        (0..3).for_each(|node| world.restart(node));
        (0..3).for_each(|node| world.skew_clock(node, 24 * 60 * MINUTE_MICROS));
        flush_state(&world).await;
        assert_eq!(without(&mut world, 0, READ).await, ["7"]);
        assert_eq!(recovered("unfinished proposal taken up"), 1);
    });
}

#[test]
fn a_commit_that_reached_one_replica_is_on_a_majority_before_the_next_proposal() {
    simulate(async {
        let mut world = ring(1, 3).await;
        let vote = abandon(&world, 7, &[0, 1]).await;
        send(&world, 0, Phase::Commit(vote)).await;
        assert_eq!(without(&mut world, 2, "UPDATE t SET log = [1] WHERE k = 0 IF EXISTS").await, ["true"]);
        assert_eq!(without(&mut world, 0, &set(7, 8)).await, ["true"]);
    });
}

#[test]
fn a_chosen_proposal_moves_with_its_range() {
    for_seeds(0..2, async |seed| {
        let mut world = ring(seed, 3).await;
        abandon(&world, 7, &[0, 1]).await;
        for leaving in 0..2 {
            let spare = world.add_spare(RACK);
            world.join(spare).await;
            world.client(2, All).run(&format!("ADMIN DECOMMISSION n{leaving}")).await;
            world.settle().await;
        }
        assert_eq!(world.client(2, Serial).run(READ).await, ["7"]);
    });
}

#[test]
fn a_proposal_that_was_ruled_out_and_forgotten_does_not_come_back_with_a_former_replica() {
    simulate(async {
        let mut world = ring(1, 3).await;
        let replicate = async |world: &World, node, factor: u32| {
            let replication = format!("{{'class': 'SimpleStrategy', 'replication_factor': {factor}}}");
            world.client(node, All).run(&format!("ALTER KEYSPACE ks WITH replication = {replication}")).await;
            world.settle().await;
        };
        let replicas = world.metadata().placement("ks").unwrap().replicas(Token::of(&[0; 4])).to_vec();
        let [first, second, last] = [0, 1, 2].map(|at| number_of(replicas[at]));
        abandon(&world, 7, &[last]).await;
        assert_eq!(without(&mut world, last, &set(7, 8)).await, ["false, 0"]);
        replicate(&world, first, 2).await;

        world.cut_power(last);
        sleep(Duration::from_secs(1000)).await;
        world.start(last);
        replicate(&world, first, 3).await;
        assert_eq!(without(&mut world, second, READ).await, ["0"]);
    });
}

#[test]
fn state_is_swept_where_there_are_fewer_nodes_than_replicas() {
    simulate(async {
        let world = ring(1, 2).await;
        send(&world, 0, Phase::Prepare { ballot: world.now(), suffixes: vec![] }).await;
        sleep(Duration::from_secs(310)).await;
        assert_eq!(state_rows(&world, 2).await, 0);
    });
}

#[test]
fn timestamps_rise_whatever_the_clocks_say() {
    simulate(async {
        let world = ring(1, 3).await;
        world.skew_clock(0, 2 * MINUTE_MICROS);
        world.skew_clock(2, -60 * MINUTE_MICROS);
        let (fast, right, slow) = (world.client(0, All), world.client(1, All), world.client(2, All));
        fast.run("DELETE FROM t WHERE k = 0").await;
        assert_eq!(right.run("INSERT INTO t (k, v) VALUES (0, 1) IF NOT EXISTS").await, ["true"]);
        for (client, v) in [(&fast, 1), (&slow, 2), (&right, 3), (&slow, 4)] {
            let statement = format!("UPDATE t SET v = {}, log = log + [{v}] WHERE k = 0 IF v = {v}", v + 1);
            assert_eq!(client.run(&statement).await, ["true"]);
        }
        assert_eq!(right.run("SELECT v, log FROM t WHERE k = 0").await, ["5, [1, 2, 3, 4]"]);
    });
}

#[test]
fn state_is_forgotten_and_a_late_message_is_still_refused() {
    simulate(async {
        let world = ring(1, 3).await;
        let late = abandon(&world, 7, &[]).await;
        assert_eq!(world.client(0, Any).run(&set(0, 1)).await, ["true"]);
        assert_eq!(world.client(0, One).run("UPDATE t SET v = 1 WHERE k = 1 IF EXISTS").await, ["false"]);
        assert_eq!(state_rows(&world, 3).await, 6);
        sleep(Duration::from_secs(5)).await;
        assert_eq!(state_rows(&world, 3).await, 0);
        assert!(matches!(send(&world, 1, Phase::Accept(late.clone())).await, Answer::Outranked(_)));

        (0..3).for_each(|node| world.skew_clock(node, 20 * MINUTE_MICROS));
        flush_state(&world).await;
        assert!(matches!(send(&world, 1, Phase::Accept(late)).await, Answer::Outranked(_)));
        assert_eq!(world.client(1, Serial).run(READ).await, ["1"]);
    });
}

#[test]
fn a_sweep_finishes_what_a_dead_proposer_left() {
    simulate(async {
        let world = ring(1, 3).await;
        abandon(&world, 7, &[0, 1]).await;
        sleep(Duration::from_secs(290)).await;
        eventually("the state to go", async || state_rows(&world, 3).await == 0).await;
        assert_eq!(world.client(2, One).run(READ).await, ["7"]);
    });
}

#[test]
fn a_proposal_does_not_outlive_its_table() {
    let create = "CREATE TABLE t (k int PRIMARY KEY, v int, log list<int>)";
    for statements in [&["TRUNCATE t"][..], &["DROP TABLE t", create]] {
        simulate(async {
            let world = ring(1, 3).await;
            abandon(&world, 7, &[0, 1, 2]).await;
            for statement in statements {
                world.client(0, All).run(statement).await;
            }
            world.settle().await;
            assert!(world.client(1, Serial).run(READ).await.is_empty());
            assert_eq!(world.client(2, All).run("INSERT INTO t (k, v) VALUES (0, 1) IF NOT EXISTS").await, ["true"]);
            for node in 0..3 {
                assert!(world.client(node, One).coordinator.settle_rounds().await);
            }
            sleep(Duration::from_secs(5)).await;
            assert_eq!(state_rows(&world, 3).await, 0);
        });
    }
}

#[test]
fn a_replica_that_missed_a_commit_gets_a_hint() {
    simulate(async {
        let mut world = World::with(1, &[RACK; 3], Settings { auto_repair: false, ..Settings::default() });
        world.create_keyspace(3).await;
        world.client(0, All).run("CREATE TABLE t (k int PRIMARY KEY, v int)").await;
        assert_eq!(without(&mut world, 2, "UPDATE t SET v = 1 WHERE k = 0 IF v = null").await, ["true"]);
        eventually("the hint", async || world.client(2, One).run(READ).await == ["1"]).await;
        assert!(recovered("hint replayed") > 0);
    });
}

#[test]
fn errors_say_whether_anything_may_have_been_written() {
    simulate(async {
        let mut world = ring(1, 3).await;
        world.cut_power(2);
        let unnoticed = world.client(0, All).try_run(&set(0, 1)).await;
        assert!(matches!(unnoticed, Err(Error::WriteTimeout { kind: WriteKind::Simple, .. })), "{unnoticed:?}");
        let refused = world.client(0, All).try_run(&set(1, 2)).await;
        assert_eq!(refused, Err(Error::Unavailable { consistency: All, required: 3, alive: 2 }));
        assert_eq!(world.client(0, Serial).run(READ).await, ["1"]);

        world.network.lag(1, Duration::from_secs(3));
        let unknown = world.client(0, One).try_run(&set(1, 2)).await;
        assert!(matches!(unknown, Err(Error::CasWriteUnknown(_))), "{unknown:?}");
        world.network.lag(1, Duration::from_secs(6));
        let slow = world.client(0, One).try_run(&set(1, 2)).await;
        assert!(matches!(slow, Err(Error::WriteTimeout { kind: WriteKind::Cas, .. })), "{slow:?}");
        assert!(matches!(world.client(0, Serial).try_run(READ).await, Err(Error::ReadTimeout { .. })));

        world.cut_power(1);
        sleep(Duration::from_secs(3)).await;
        let unavailable = Err(Error::Unavailable { consistency: Serial, required: 2, alive: 1 });
        assert_eq!(world.client(0, One).try_run(&set(1, 2)).await, unavailable);
        assert_eq!(world.client(0, Serial).try_run(READ).await, unavailable);
    });
}

#[test]
fn local_serial_needs_only_its_own_datacenter() {
    simulate(async {
        let places = [("east", "r"), ("east", "r"), ("west", "r"), ("west", "r")];
        let mut world = World::with(1, &places, Settings::default());
        let replication = "{'class': 'NetworkTopologyStrategy', 'east': 2, 'west': 2}";
        let mut client = world.client(0, LocalQuorum);
        client.run(&format!("CREATE KEYSPACE ks WITH replication = {replication}")).await;
        client.run("CREATE TABLE t (k int PRIMARY KEY, v int)").await;
        client.parameters.serial_consistency = LocalSerial;
        assert_eq!(client.run("INSERT INTO t (k, v) VALUES (0, 0) IF NOT EXISTS").await, ["true"]);
        eventually("the commit to cross", async || world.client(3, LocalQuorum).run(READ).await == ["0"]).await;

        (2..4).for_each(|node| world.cut_power(node));
        sleep(Duration::from_secs(3)).await;
        assert_eq!(client.run(&set(0, 1)).await, ["true"]);
        assert_eq!(world.client(1, LocalSerial).run(READ).await, ["1"]);
        assert!(matches!(world.client(1, Serial).try_run(READ).await, Err(Error::Unavailable { .. })));
    });
}
