//! The metadata log through concurrency, restarts and the loss of nodes.

use gyre_model::access::Caller;
use gyre_model::schema::{KeyspaceSettings, Replication, SchemaEdit};
use gyre_ring::{Change, NoMajority, ProposeError};
use uuid::Uuid;

use super::*;
use crate::log::ENTRIES_KEPT;

/// Adds a keyspace to the schema that `node` has.
fn change(node: &Node) -> Change {
    let version = Uuid::from_u128(rand::random());
    let settings = KeyspaceSettings::new(Replication::Simple { factor: 1 });
    let edits = vec![SchemaEdit::PutKeyspace { name: version.to_string(), settings }];
    Change::Schema { based_on: node.log.current().schema.version, version, edits, author: Caller::Unchecked }
}

pub async fn change_schema(node: &Node) -> Epoch {
    caught_up(node).await;
    node.log.propose(change(node)).await.unwrap()
}

async fn caught_up(node: &Node) {
    eventually(async { while node.log.catch_up().await.is_err() {} }).await;
}

#[tokio::test]
async fn of_concurrent_changes_one_wins_and_all_nodes_see_it() {
    let ring = Ring::new(3);
    let nodes = ring.start_all().await;
    caught_up(&nodes[0]).await;
    for epoch in 2..6 {
        let changes: Vec<_> = nodes.iter().map(change).collect();
        let proposals = nodes.iter().zip(changes).map(async |(node, change)| {
            let outcome = node.log.propose(change).await;
            assert_eq!(node.log.current().epoch, Epoch(epoch));
            outcome
        });
        let (won, lost): (Vec<_>, Vec<_>) = join_all(proposals).await.into_iter().partition(Result::is_ok);
        assert_eq!(won, [Ok(Epoch(epoch))]);
        assert!(lost.iter().all(|outcome| matches!(outcome, Err(ProposeError::Conflict(_)))));
    }
    for node in &nodes {
        assert_eq!(node.log.current().schema, nodes[0].log.current().schema);
        assert_eq!(*node.replica.observed.lock(), [2, 3, 4, 5].map(|epoch| (Epoch(epoch), Epoch(epoch - 1))));
    }
}

#[tokio::test]
async fn a_deposed_leader_does_not_pass_the_barrier_with_old_metadata() {
    let ring = Ring::new(3);
    let mut nodes = ring.start_all().await;
    change_schema(&nodes[0]).await;
    nodes.sort_by_key(|node| !node.peering.log.leads());
    let paused = nodes[0].pause().await;
    let epoch = change_schema(&nodes[1]).await;
    let barrier = caught_up(&nodes[0]);
    drop(paused);
    barrier.await;
    assert_eq!(nodes[0].log.current().epoch, epoch);
}

#[tokio::test]
async fn a_node_that_restarts_alone_has_its_metadata_but_cannot_change_it() {
    let ring = Ring::new(3);
    let nodes = ring.start_all().await;
    change_schema(&nodes[1]).await;
    let (id, before) = (nodes[1].id, nodes[1].log.current());
    join_all(nodes.into_iter().map(Node::stop)).await;

    let alone = ring.start(1).await;
    assert_eq!((alone.id, &alone.log.current().schema), (id, &before.schema));
    let refused = tokio::join!(alone.log.propose(change(&alone)), alone.log.catch_up());
    assert_eq!(refused, (Err(NoMajority.into()), Err(NoMajority)));

    let _second = ring.start(2).await;
    assert_eq!(change_schema(&alone).await, Epoch(3));
}

#[tokio::test]
async fn a_node_that_missed_purged_entries_gets_a_snapshot() {
    let ring = Ring::new(3);
    let mut nodes = ring.start_all().await;
    change_schema(&nodes[0]).await;
    nodes.remove(0).stop().await;
    let mut epoch = Epoch(0);
    for _ in 0..3 * ENTRIES_KEPT {
        epoch = change_schema(&nodes[0]).await;
    }
    for node in &nodes {
        let is_purged = || node.peering.store.entries(..).next().unwrap().unwrap().log_id.index > 10;
        eventually(async {
            while !is_purged() {
                tokio::time::sleep(Duration::from_millis(20)).await
            }
        })
        .await;
    }
    let returned = ring.start(0).await;
    eventually(returned.log.reach(epoch)).await;
    returned.stop().await;
    let returned = ring.start(0).await;
    assert_eq!(returned.log.current().schema, nodes[0].log.current().schema);
    assert_eq!(change_schema(&returned).await, Epoch(epoch.0 + 1));
}
