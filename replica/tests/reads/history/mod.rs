//! Seeded histories in which every read, whatever serves it, agrees with filtering a scan of the whole table.
//!
//! Set `GYRE_SEEDS` to run more of them.

mod draw;
mod expected;

use std::collections::BTreeSet;

use draw::Draw;
use gyre_model::filter::Part::{self, *};
use gyre_model::{Column, ColumnKind, CqlType, Filter};
use gyre_ring::message::{Admin, Purpose, Read};
use rand::prelude::*;

use crate::fixture::*;

const STEPS: usize = 12;

#[tokio::test]
async fn classic_agrees_with_a_scan() {
    let whole = ["q", "c", "s", "a", "b", "t", "f"].map(|column| (column, Whole));
    run(&whole.into_iter().chain(COLLECTIONS).map(|(column, part)| (column, part, CLASSIC)).collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn sasi_agrees_with_a_scan() {
    let mut indexes = ["q", "c", "s", "a", "b"].map(|column| (column, Whole, "sasi")).to_vec();
    indexes.push(("t", Whole, "sasi mode=CONTAINS"));
    indexes.push(("u", Whole, "sasi mode=CONTAINS analyzer_class=StandardAnalyzer tokenization_skip_stop_words=true"));
    run(&indexes).await;
}

#[tokio::test]
async fn sai_agrees_with_a_scan() {
    let whole = ["q", "c", "s", "a", "b", "t", "f"].map(|column| (column, Whole));
    let mut indexes: Vec<_> =
        whole.into_iter().chain(COLLECTIONS).map(|(column, part)| (column, part, "sai")).collect();
    indexes.push(("u", Whole, "sai case_sensitive=false"));
    run(&indexes).await;
}

#[tokio::test]
async fn mixed_kinds_agree_with_a_scan() {
    run(&[("a", Whole, CLASSIC), ("b", Whole, "sai"), ("t", Whole, "sasi"), ("s", Whole, CLASSIC), ("m", Keys, "sai")])
        .await;
}

const COLLECTIONS: [(&str, Part); 4] = [("l", Values), ("m", Keys), ("m", Values), ("m", Entries)];

async fn run(indexes: &[(&str, Part, &str)]) {
    let seeds = std::env::var("GYRE_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    let mut useful = BTreeSet::new();
    for seed in 0..seeds {
        useful.extend(history(seed, indexes).await);
    }
    assert_eq!(useful, (0..indexes.len()).collect(), "some index never found a row");
}

/// Returns the positions of the indexes that found rows.
async fn history(seed: u64, indexes: &[(&str, Part, &str)]) -> BTreeSet<usize> {
    let mut random = SmallRng::seed_from_u64(seed);
    // The smaller budget makes each builder write several runs.
    let mut node = Node::new(columns(seed), if matches!(seed % 4, 0 | 3) { 4 << 20 } else { 64 << 10 });
    node.table.options.block_bytes = 512;
    node.table.options.auto_compaction = random.random();
    node.publish();
    let created_at: Vec<_> = indexes.iter().map(|_| random.random_range(0..4)).collect();
    let (mut created, mut useful) = (Vec::new(), BTreeSet::new());

    for step in 0..STEPS {
        for _ in 0..random.random_range(1..4) {
            let mut draw = Draw { random: &mut random, node: &node };
            node.write((0..25).map(|_| draw.mutation(step as i64)).collect::<Vec<_>>()).await;
        }
        for (at, &(column, part, definition)) in indexes.iter().enumerate().filter(|(at, _)| created_at[*at] == step) {
            created.push((at, node.create_index(column, part, definition)));
        }
        match random.random_range(0..12) {
            0..4 => node.flush().await,
            4 => node.compact().await,
            5 => node.restart().await,
            6 => node.cut_power(random.random()),
            7 if let Some(&(_, id)) = created.choose(&mut random) => {
                node.admin(Admin::RebuildIndex(node.table.id, id)).await;
            }
            _ => {}
        }
        node.wait(random.random_range(0..5));
        node.disk.set_cold(random.random_bool(0.2));

        let everything = node.read(Read { purpose: Purpose::Candidates, ..node.query(Filter::ALL) }).await;
        for _ in 0..30 {
            let read = Draw { random: &mut random, node: &node }.read();
            let found = node.read(read.clone()).await;
            let context = || format!("seed {seed}, step {step}: {read:?}\n{:#?}", found.trace);
            if expected::check(&node.table, &everything, &read, &found, context) > 0 {
                let is_named = |id: u32| found.trace.iter().any(|line| line.contains(&format!("_{id}")));
                useful.extend(created.iter().filter(|(_, id)| is_named(id.0)).map(|(at, _)| at));
            }
        }
    }
    useful
}

fn columns(seed: u64) -> Vec<Column> {
    use {ColumnKind::*, CqlType::*};
    let mut columns = Column::numbered([
        ("p", Int, PartitionKey),
        ("q", Int, PartitionKey),
        ("c", Int, Clustering),
        ("s", Int, if seed.is_multiple_of(2) { Static } else { Regular }),
        ("a", Int, Regular),
        ("b", Int, Regular),
        ("t", Text, Regular),
        ("u", Text, Regular),
        ("l", CqlType::list(Int), Regular),
        ("m", CqlType::map(Int, Int), Regular),
        ("f", CqlType::list(Int).frozen(), Regular),
    ]);
    columns[2].descending = seed.is_multiple_of(3);
    columns
}
