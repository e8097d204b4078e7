//! Indexes while they are built, damaged, churned and emptied.

use gyre_model::filter::Operator::Eq;
use gyre_model::filter::Part;
use gyre_model::{CqlType, Span, key};
use gyre_replica::Disk;
use gyre_ring::message::{Admin, IndexState, Purpose, Read, Refusal, Verb};

use crate::fixture::*;

/// Writes `rows` rows that hold `value`, ten to a partition.
async fn fill(node: &Node, rows: std::ops::Range<i32>, value: &str, ttl_seconds: u32) {
    node.wait(1);
    node.write(rows.map(|c| node.row((c / 10, c), value.as_bytes(), 0, ttl_seconds))).await;
}

#[tokio::test]
async fn an_unbuilt_index_gives_the_whole_answer_or_says_how_far_it_is() {
    let mut node = Node::with_values(CqlType::Text);
    fill(&node, 0..11_000, "sent", 0).await;
    fill(&node, 7..9, "packed", 0).await;
    node.flush().await;
    let index = node.create_index("v", Part::Whole, "sai");
    let read = node.query(node.filter("v", Eq, &["packed"]));
    // Neither of these lets the build's task run.
    let refusal = node.first_reply(&read).await.err();
    assert_eq!(refusal, Some(Refusal::IndexBuilding { name: node.table.indexes[0].name.clone(), percent: 0 }));
    let keyed = node.read(Read { spans: vec![partition_span(0)], broadcast: false, ..read.clone() }).await;
    assert_eq!((node.clusterings(&keyed), keyed.used_index()), (vec![7, 8], false));
    assert_eq!(node.ask(Verb::Explain(read.clone())).await.outcome.err(), refusal);
    assert_eq!(node.clusterings(&node.read(Read { needs_index: false, ..read.clone() }).await), [7, 8]);

    node.admin(Admin::AwaitSmallIndex(node.table.id, index)).await;
    node.cut_power(1);
    assert_eq!(node.search(read.filter.clone()).await, [7, 8]);
    node.admin(Admin::RebuildIndex(node.table.id, index)).await;
    assert_eq!(node.search(read.filter).await, [7, 8]);
}

#[tokio::test]
async fn a_damaged_file_is_passed_over_and_rebuilt() {
    for kind in KINDS {
        let mut node = Node::with_values(CqlType::Text);
        fill(&node, 0..3, "packed", 0).await;
        node.flush().await;
        let before = node.disk.list().unwrap();
        let index = node.index("v", kind).await;
        let name = node.disk.list().unwrap().into_iter().find(|name| name.ends_with("index") && !before.contains(name));
        node.restart().await;
        node.disk.open(&name.unwrap()).unwrap().write(10, b"damage").unwrap();

        let filter = node.filter("v", Eq, &["packed"]);
        let found = node.read(node.query(filter.clone())).await;
        assert_eq!((node.clusterings(&found), found.used_index()), (vec![0, 1, 2], false));
        node.admin(Admin::AwaitSmallIndex(node.table.id, index)).await;
        assert_eq!(node.search(filter).await, [0, 1, 2]);
    }
}

#[tokio::test]
async fn churn_leaves_nothing_behind_once_compacted() {
    for kind in KINDS {
        let mut node = Node::with_values(CqlType::Text);
        node.index("v", kind).await;
        fill(&node, 0..600, "packed", 0).await;
        node.flush().await;
        let fresh = node.report().await.indexes.remove(0);
        assert_eq!(
            (fresh.state, fresh.entries, fresh.distinct_values, fresh.stale_share),
            (IndexState::Ready, 600, 1, 0.0)
        );

        fill(&node, 1..600, "posted", 0).await;
        node.flush().await;
        let packed = node.filter("v", Eq, &["packed"]);
        assert_eq!(node.search(packed.clone()).await, [0]);
        let churned = node.report().await.indexes.remove(0);
        assert!((0.4..0.6).contains(&churned.stale_share), "{churned:?}");
        let usage = churned.usage;
        assert_eq!(
            (usage.broadcast_queries, usage.keyed_queries, usage.candidates, usage.rows_returned),
            (1, 0, 600, 1)
        );

        node.compact().await;
        assert_eq!(node.read(node.query(packed)).await.examined(), 1);
        let compacted = node.report().await.indexes.remove(0);
        assert_eq!((compacted.entries, compacted.distinct_values, compacted.stale_share), (600, 2, 0.0));
        assert!(compacted.disk_bytes < fresh.disk_bytes + 100, "{compacted:?} {fresh:?}");
    }
}

#[tokio::test]
async fn expired_rows_take_their_entries_with_them() {
    for kind in KINDS {
        let mut node = Node::with_values(CqlType::Text);
        node.index("v", kind).await;
        fill(&node, 0..50, "new", 2).await;
        node.flush().await;
        node.wait(60);
        assert!(node.search(node.filter("v", Eq, &["new"])).await.is_empty());
        node.compact().await;
        assert_eq!(node.report().await.indexes[0].disk_bytes, 0);
    }
}

#[tokio::test]
async fn a_row_is_found_while_it_is_being_flushed() {
    let mut node = Node::with_values(CqlType::Text);
    node.index("v", "sai").await;
    for rows in 1..8 {
        fill(&node, rows - 1..rows, "new", 0).await;
        let search = async {
            for _ in 0..10 {
                assert_eq!(node.search(node.filter("v", Eq, &["new"])).await.len(), rows as usize);
                tokio::task::yield_now().await;
            }
        };
        tokio::join!(biased; node.flush(), search);
    }
}

#[tokio::test]
async fn a_lookup_gives_a_record_for_each_key_up_to_its_limit() {
    let node = Node::with_values(CqlType::Text);
    fill(&node, 1..2, "here", 0).await;
    let key = |c| Span::only([partition_span(0).start, key::suffix(&node.table, &[int(c)]).unwrap()].concat());
    let read = node.query(node.filter("v", Eq, &["ignored"]));
    let found =
        node.read(Read { spans: (0..3).map(key).collect(), purpose: Purpose::Lookup, max_rows: 2, ..read }).await;
    assert_eq!(found.entries().map(|entry| entry.record.len() > 1).collect::<Vec<_>>(), [false, true, false]);
    assert_eq!(found.replies.len(), 2);
}
