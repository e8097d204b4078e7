//! What the planner chooses on a table that is not small, and how many rows that makes a read look at.

use gyre_model::filter::Operator::*;
use gyre_model::mutation::{MutationBuilder, RowBuilder};
use gyre_model::{CqlType, Filter, Ranking, Timestamp, key};
use gyre_ring::message::{Answer, Order, Read, Verb};

use crate::fixture::*;

const ROWS: i32 = 12_000;

/// Row `c` is in partition `c / 1000`. Its `v` is `c`, and its `w` is 0 unless `c` is a multiple of 7.
fn w(c: i32) -> i32 {
    if c % 7 == 0 { c % 5 } else { 0 }
}

#[tokio::test]
async fn each_read_looks_at_few_rows_and_finds_them_all() {
    let mut node = Node::with_values(CqlType::Int);
    let (on_v, on_w) = (node.index("v", "sai").await, node.index("w", "sai").await);
    node.write((0..ROWS).map(|c| node.row((c / 1000, c), &int(c), w(c), 0))).await;
    let (v_is, w_is) = (|operator, v| node.filter("v", operator, &[int(v)]), |w| node.filter("w", Eq, &[int(w)]));
    let keyed = |filter| Read { spans: vec![partition_span(3)], broadcast: false, ..node.query(filter) };

    for is_flushed in [false, true] {
        let check = async |read: Read, rows: Vec<i32>, uses_index: bool, most_examined: usize| {
            let found = node.first_reply(&read).await.unwrap();
            let mut actual = node.clusterings(&found);
            if read.broadcast && read.order == Order::Forward {
                actual.sort_unstable();
            }
            assert_eq!((actual, found.used_index()), (rows, uses_index), "{read:?}");
            assert!(found.examined() <= most_examined, "{:?}", found.trace);
        };
        let having = |rows: std::ops::Range<i32>, value| rows.filter(|&c| w(c) == value).collect::<Vec<_>>();

        check(node.query(v_is(Eq, 5)), vec![5], true, 1).await;
        check(node.query(Filter::And(vec![v_is(Gt, 5), v_is(Le, 8)])), vec![6, 7, 8], true, 3).await;
        check(node.query(Filter::Or(vec![v_is(Lt, 1), w_is(1)])), [vec![0], having(0..ROWS, 1)].concat(), true, 350)
            .await;
        check(node.query(node.filter("v", IsNull, &[""; 0])), vec![], true, 0).await;
        // Nearly every row matches, so a scan is cheaper.
        check(node.query(w_is(0)), having(0..ROWS, 0), false, ROWS as usize).await;
        check(node.query(Filter::And(vec![w_is(0), v_is(Eq, 5)])), vec![5], true, 1).await;

        let backwards = having(3000..4000, 2).into_iter().rev().collect();
        check(keyed(w_is(2)), having(3000..4000, 2), true, 30).await;
        check(Read { order: Order::Reverse, ..keyed(w_is(2)) }, backwards, true, 30).await;
        let rare = (3000..4000).filter(|&c| w(c) > 2).collect();
        check(keyed(node.filter("w", Gt, &[int(2)])), rare, true, 60).await;
        // The range has far more terms than the partition has rows.
        check(keyed(v_is(Ge, 3990)), (3990..4000).collect(), false, 1000).await;

        let order =
            Order::Ranked { ranking: Ranking { column: node.column("v").id, descending: true }, from: Vec::new() };
        let top = |filter| Read { order: order.clone(), max_rows: 3, ..node.query(filter) };
        check(top(Filter::ALL), vec![ROWS - 1, ROWS - 2, ROWS - 3], true, 3).await;
        check(top(v_is(Lt, 512)), vec![511, 510, 509], true, 3).await;

        let both = Filter::And(vec![v_is(Lt, 600), w_is(1)]);
        let Ok(Answer::Plan(plan)) = node.ask(Verb::Explain(node.query(both.clone()))).await.outcome else { panic!() };
        assert!((5..60).contains(&plan.rows), "{plan:?}");
        if is_flushed {
            assert_eq!(plan.indexes, [on_w, on_v]);
            check(node.query(both), having(0..600, 1), true, having(0..600, 1).len()).await;
        }
        node.flush().await;
    }

    // Row 1 now matches only through two sources together, which an AND within one would miss.
    let mut update = RowBuilder::new(Timestamp::MAX, node.now(), 0);
    update.assign(node.column("w"), Some(int(1).into()));
    let mut mutation = MutationBuilder::new(node.table.id, &partition_span(0).start);
    mutation.put(&key::suffix(&node.table, &[int(1)]).unwrap(), &update);
    node.write([mutation.finish()]).await;
    assert_eq!(node.search(Filter::And(vec![v_is(Lt, 600), w_is(1)])).await[..2], [1, 21]);
}
