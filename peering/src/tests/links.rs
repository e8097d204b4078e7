//! Calls between nodes, and liveness.

use gyre_model::{Filter, Mutation, Seconds, TableId};
use gyre_ring::message::{Order, Purpose, Read};
use gyre_ring::{Call, Unreachable};

use super::*;

fn held_write() -> Request {
    Request { epoch: HELD, traced: false, verb: Verb::Write(Vec::new()) }
}

fn held_broadcast() -> Request {
    let read = Read {
        table: TableId(0),
        spans: Vec::new(),
        order: Order::Forward,
        filter: Filter::And(Vec::new()),
        purpose: Purpose::Candidates,
        now: Seconds(0),
        max_rows: 1,
        needs_index: false,
        broadcast: true,
    };
    Request { verb: Verb::Read(read), ..held_write() }
}

/// Checks that `payload` comes back. It is sent before this returns.
fn echo<'a>(from: &'a Node, to: &Node, payload: Vec<u8>) -> impl Future<Output = ()> + use<'a> {
    let sent = Mutation::from_bytes(payload.into());
    let call = from.transport.call(to.id, Request { epoch: Epoch(1), traced: false, verb: Verb::Count(sent.clone()) });
    async move { assert!(matches!(eventually(call).await.unwrap().outcome, Ok(Answer::Counted(back)) if back == sent)) }
}

#[tokio::test]
async fn each_call_gets_its_own_reply() {
    let ring = Ring::new(2);
    let nodes = ring.start_all().await;
    // The sizes run from nothing to past the limit of a small frame.
    let payload = |call: usize| vec![call as u8; if call.is_multiple_of(50) { call * 100 } else { call }];
    join_all((0..1000).map(|call| echo(&nodes[call % 2], &nodes[call / 2 % 2], payload(call)))).await;
    assert!(matches!(nodes[0].transport.call(nodes[0].id, held_write()), Call::Local(_)));
    assert!(matches!(nodes[0].transport.call(NodeId::default(), held_write()).await, Err(Unreachable)));
}

#[tokio::test]
async fn a_small_call_passes_a_large_one() {
    let ring = Ring::new(2);
    let nodes = ring.start_all().await;
    let mut large = std::pin::pin!(echo(&nodes[0], &nodes[1], vec![1; 8 << 20]));
    tokio::select! {
        biased;
        () = &mut large => panic!("the small call waited for the large one"),
        () = echo(&nodes[0], &nodes[1], vec![2]) => large.await,
    }
}

#[tokio::test]
async fn calls_past_the_budget_wait_their_turn_and_do_not_hold_up_the_log() {
    let ring = Ring::new(2);
    let nodes = ring.start_all().await;
    let calls: Vec<_> = (0..4200).map(|_| nodes[0].transport.call(nodes[1].id, held_write())).collect();
    nodes[1].replica.until(|held| held.running >= 4000).await;
    let mut calls = std::pin::pin!(join_all(calls));
    tokio::select! {
        _ = &mut calls => panic!("the calls are held"),
        _ = log::change_schema(&nodes[0]) => assert!(nodes[1].replica.held.borrow().running <= 4096),
    }
    nodes[1].replica.release();
    assert!(eventually(calls).await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn a_dropped_call_stops_a_broadcast_but_not_a_write() {
    let ring = Ring::new(2);
    let nodes = ring.start_all().await;
    drop(nodes[0].transport.call(nodes[1].id, held_write()));
    let broadcast = nodes[0].transport.call(nodes[1].id, held_broadcast());
    nodes[1].replica.until(|held| held.running == 2).await;
    drop(broadcast);
    nodes[1].replica.until(|held| held.running == 1).await;
    nodes[1].replica.release();
    assert_eq!(nodes[1].replica.until(|held| held.running == 0).await.finished, 1);
}

#[tokio::test]
async fn a_paused_node_goes_down_and_comes_back() {
    let ring = Ring::new(2);
    let nodes = ring.start_all().await;
    let _calls_of_paused =
        [held_write(), held_broadcast()].map(|request| nodes[1].transport.call(nodes[0].id, request));
    nodes[0].replica.until(|held| held.running == 2).await;
    let paused = nodes[1].pause().await;
    assert!(matches!(eventually(nodes[0].transport.call(nodes[1].id, held_write())).await, Err(Unreachable)));
    nodes[0].sees(0).await;
    assert!(!nodes[0].transport.is_up(nodes[1].id) && nodes[0].transport.is_up(nodes[0].id));

    // The broadcast of the paused node ends with its link, and its write does not.
    nodes[0].replica.until(|held| held.running == 1).await;
    nodes[0].replica.release();
    assert_eq!(nodes[0].replica.until(|held| held.running == 0).await.finished, 1);

    drop(paused);
    nodes[0].sees(1).await;
    echo(&nodes[0], &nodes[1], vec![1]).await;
}

#[tokio::test]
async fn a_node_that_restarts_is_reached_again() {
    let ring = Ring::new(2);
    let mut nodes = ring.start_all().await;
    nodes.pop().unwrap().stop().await;
    nodes[0].sees(0).await;
    let restarted = ring.start(1).await;
    restarted.sees(1).await;
    nodes[0].sees(1).await;
    tokio::join!(echo(&nodes[0], &restarted, vec![1]), echo(&restarted, &nodes[0], vec![2]));
}

#[tokio::test]
async fn a_stopping_node_counts_as_down_while_it_answers_what_it_was_sent() {
    let ring = Ring::new(2);
    let mut nodes = ring.start_all().await;
    let leaver = nodes.pop().unwrap();
    let (id, replica) = (leaver.id, leaver.replica.clone());
    let call = nodes[0].transport.call(id, held_write());
    replica.until(|held| held.running == 1).await;
    let release = async {
        while nodes[0].transport.is_up(id) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        replica.release();
        drop(replica);
    };
    let (answer, ..) = tokio::join!(call, eventually(release), leaver.stop());
    assert!(answer.is_ok());
}
