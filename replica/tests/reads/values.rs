//! Values that indexes are known to get wrong. Each case is asked of a memtable, and then of an SSTable.

use gyre_model::CqlType;
use gyre_model::filter::Operator::{self, *};
use gyre_model::types::text;
use gyre_ring::message::{Purpose, Read};

use crate::fixture::*;

/// Stores `values` in rows 0, 1 and so on, and checks which rows each comparison finds through the index.
async fn check(cql_type: CqlType, index: &str, values: &[&str], queries: &[(Operator, &[&str], &[i32])]) {
    let wire = |value: &&str| text::parse(&cql_type, value).unwrap();
    let mut node = Node::with_values(cql_type.clone());
    node.write(values.iter().zip(0..).map(|(value, c)| node.row((c % 2, c), &wire(value), 0, 0))).await;
    node.index("v", index).await;
    for _ in 0..2 {
        for (operator, operands, rows) in queries {
            let filter = node.filter("v", *operator, &operands.iter().map(wire).collect::<Vec<_>>());
            assert_eq!(node.search(filter).await, *rows, "{index}: {operator:?}");
        }
        node.flush().await;
    }
}

#[tokio::test]
async fn close_numbers_are_told_apart_and_equal_ones_are_not() {
    let [big, next] = ["0", "1"].map(|last| format!("1{}{last}", "0".repeat(300)));
    let queries: &[(_, &[&str], &[_])] = &[(Eq, &[&big], &[0]), (Gt, &[&big], &[1]), (NotEq, &[&big], &[1])];
    check(CqlType::VarInt, "sai", &[&big, &next], queries).await;
    for kind in KINDS {
        check(CqlType::Decimal, kind, &["1.50", "1.5", "1.51"], &[(Eq, &["1.500"], &[0, 1])]).await;
    }
}

#[tokio::test]
async fn a_value_of_any_size_is_found() {
    let [one, other] = ["1", "2"].map(|last| "é".repeat(35_000) + last);
    for kind in KINDS {
        check(CqlType::Text, kind, &[&one, &other], &[(Eq, &[&other], &[1])]).await;
    }
    check(CqlType::Text, "sasi mode=CONTAINS", &[&one, &other], &[(Like, &["%é1"], &[0]), (Gt, &[&one], &[1])]).await;
}

#[tokio::test]
async fn ranges_compare_whole_values_and_keep_their_bounds_in_order() {
    check(CqlType::Text, "sasi is_literal=false", &["te", "tent", "to"], &[(Gt, &["ten"], &[1, 2])]).await;
    check(CqlType::Int, "sai", &["20"], &[(Between, &["30", "10"], &[]), (Between, &["10", "30"], &[0])]).await;
    check(CqlType::Blob, "sai", &["0x00ff", "0x00", "0xff"], &[(Le, &["0x00ff"], &[0, 1])]).await;
}

#[tokio::test]
async fn a_sparse_index_takes_repeated_values() {
    check(CqlType::BigInt, "sasi mode=SPARSE", &["500"; 8], &[(Eq, &["500"], &[0, 1, 2, 3, 4, 5, 6, 7])]).await;
}

#[tokio::test]
async fn analyzers_decide_what_is_found() {
    let standard = "sasi analyzer_class=StandardAnalyzer tokenization_skip_stop_words=true";
    check(CqlType::Text, standard, &["of the", "the walrus"], &[(Like, &["walrus"], &[1]), (Like, &["of"], &[])]).await;
    check(CqlType::Text, "sai case_sensitive=false ascii=true", &["Héld", "held"], &[(Eq, &["HELD"], &[0, 1])]).await;
    let korean: &[(_, &[&str], &[_])] =
        &[(Like, &["%울%"], &[0, 1]), (Like, &["%산"], &[1, 2]), (Like, &["서%"], &[0])];
    check(CqlType::Text, "sasi mode=CONTAINS", &["서울역", "울산", "부산"], korean).await;
}

#[tokio::test]
async fn large_rows_end_replies_early_and_none_is_lost() {
    let mut node = Node::with_values(CqlType::Blob);
    node.index("w", "sai").await;
    node.write((0..5).map(|c| node.row((1, c), &vec![7; 700_000], 1, 0))).await;
    let read = node.query(node.filter("w", Eq, &[int(1)]));
    let whole = node.read(read.clone()).await;
    assert_eq!((node.clusterings(&whole), whole.replies.len()), (vec![0, 1, 2, 3, 4], 3));

    let purpose = Purpose::Answer { per_partition: u32::MAX, columns: Some(vec![node.column("w").id]) };
    let narrow = node.read(Read { purpose, ..read }).await;
    assert_eq!((narrow.entries().count(), narrow.replies.len()), (5, 1));
}
