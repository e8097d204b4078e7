//! Random histories give the model's answers, whatever the settings and wherever the data lies.

use gyre_model::record::Record;
use gyre_model::{Seconds, Span};
use gyre_storage::{Access, Budgets, Direction, Error, Mark, Snapshot};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::fixture::*;
use crate::model::*;

#[tokio::test]
async fn random_histories_agree_with_the_model() {
    for seed in 0..24 {
        println!("seed {seed}");
        run_history(&mut SmallRng::seed_from_u64(seed)).await;
    }
}

async fn run_history(random: &mut SmallRng) {
    let (partitions, rows) = [(1, 400), (3, 8), (12, 30), (300, 3)][random.random_range(0..4)];
    let mut setup = Setup::new().with(|table| {
        add_index(table);
        table.options.block_bytes = [1, 200, 4096][random.random_range(0..3)];
        table.options.compressed = random.random();
        table.options.auto_compaction = random.random_bool(0.7);
        table.options.compaction_threshold = random.random_range(2..5);
        table.options.bloom_filter_fp_chance = [0.001, 0.3, 1.0][random.random_range(0..3)];
    });
    setup.budgets = Budgets::new(16 << random.random_range(10..16), [0, 1 << 20][random.random_range(0..2)]);
    let forgets = random.random();
    setup.repaired_before = Seconds(if forgets { u32::MAX } else { 0 });

    let (mut node, mut model, mut timestamp) = (setup.start(), Model::default(), 0);
    let mut earlier = (node.snapshot(), model.clone(), node.now());
    for _ in 0..120 {
        match random.random_range(0..30) {
            0..3 => node.engine.flush(TABLE).await.unwrap(),
            3 => node.engine.compact(TABLE).await.unwrap(),
            4 => {
                // Nothing that comes later is older than a tombstone that may now be forgotten.
                node.setup.clock.advance(GRACE_SECONDS + 10);
                timestamp += 100;
            }
            5 => {
                if random.random() {
                    node.engine.close().await.unwrap();
                }
                node = node.power_cut(random.random()).unwrap();
                earlier = (node.snapshot(), model.clone(), node.now());
            }
            6..8 => {
                check(&node.snapshot(), &model, node.now(), forgets, (partitions, rows), random);
                node.check_index();
            }
            _ => {
                timestamp += 5;
                let count = random.random_range(1..20);
                let ops: Vec<_> = (0..count).map(|_| Op::random(random, partitions, rows, timestamp)).collect();
                if count == 1 || earlier.0.memtable_bytes() > 4 << 10 {
                    // A snapshot stays as it was. It holds memory, so it is not kept for long.
                    check(&earlier.0, &earlier.1, earlier.2, forgets, (partitions, rows), random);
                    node.engine.flush(TABLE).await.unwrap();
                    earlier = (node.snapshot(), model.clone(), node.now());
                }
                node.write(&ops).await.unwrap();
                model.add(&ops, node.now());
            }
        }
    }
    check(&node.snapshot(), &model, node.now(), forgets, (partitions, rows), random);
}

fn check(snapshot: &Snapshot, model: &Model, now: Seconds, forgets: bool, shape: (u32, u32), random: &mut SmallRng) {
    let expected = model.rows(TABLE, now);
    let mut forward = snapshot.cursor(Direction::Forward, Access::Wait);
    let mut reverse = snapshot.cursor(Direction::Reverse, Access::Bulk);
    for round in 0..10 {
        let (partition, row) = (random.random_range(0..shape.0), random.random_range(0..shape.1));
        let key = row_key(partition, row);
        let span = match round {
            0 => Span::all(),
            1 => Span { start: key.clone(), end: row_key(random.random_range(0..shape.0), 2) },
            2..5 => Span::under(partition_key(partition)),
            _ => Span { start: key.clone(), end: row_key(partition, random.random_range(row..=shape.1)) },
        };
        let mut inside: Rows = expected.iter().filter(|(key, _)| span.contains(key)).cloned().collect();
        assert_eq!(scan(&mut forward, &span, now).unwrap(), inside);
        inside.reverse();
        assert_eq!(scan(&mut reverse, &span, now).unwrap(), inside);

        let cells = expected.iter().find(|row| row.0 == key).map_or(Vec::new(), |row| row.1.clone());
        for cursor in [&mut forward, &mut reverse] {
            let record = cursor.get(&key).unwrap();
            assert_eq!(live_cells(record, now), cells);
            assert!(forgets || Record::new(record).header.cover.timestamp == model.cover(partition, row));
        }
    }
}

#[tokio::test]
async fn a_snapshot_does_not_see_later_writes_to_its_memtable() {
    let (node, mut model, mut random) = (Setup::new().start(), Model::default(), SmallRng::seed_from_u64(0));
    let mut snapshots = Vec::new();
    for timestamp in 0..30 {
        let ops: Vec<_> = (0..20).map(|_| Op::random(&mut random, 2, 5, timestamp * 5)).collect();
        node.write(&ops).await.unwrap();
        model.add(&ops, START);
        snapshots.push((node.snapshot(), model.clone()));
    }
    assert!(node.snapshot().sstables().is_empty());
    snapshots.iter().for_each(|(snapshot, model)| check(snapshot, model, START, false, (2, 5), &mut random));
}

#[tokio::test]
async fn a_memtable_lists_each_write_once() {
    let mut setup = Setup::new();
    setup.budgets = Budgets::new(64 << 20, 0);
    let (node, mut mark) = (setup.start(), Mark::default());
    // Some fill an arena chunk to the byte, and some exceed one.
    let sizes = (0..40).map(|step| step * 900).chain(65_460..65_490).chain([200_000, 1, 1]);
    for (size, step) in sizes.zip(0..) {
        let value = vec![step as u8; size];
        node.write(&[set(0, step % 7, step.into(), &value)]).await.unwrap();
        let (snapshot, mut seen) = (node.snapshot(), Vec::new());
        let memtable = snapshot.memtables().next().unwrap();
        mark = memtable.writes_since(mark, |key, record| seen.push((key.to_vec(), live_cells(record, START))));
        assert!(seen == [(row_key(0, step % 7), vec![(2, value)])], "at {size} bytes");
        assert_eq!((memtable.bytes_since(mark), memtable.partitions()), (0, 1));
    }
}

#[tokio::test]
async fn a_partition_is_found_wherever_sections_begin() {
    let node = Setup::new().with(|table| table.options.block_bytes = 1).start();
    // A section lists 128 blocks, and each row is a block.
    let ops: Vec<_> = (0..3).flat_map(|partition| (0..128).map(move |row| set(partition, row, 1, b"v"))).collect();
    node.write_sstable(&ops).await;
    let snapshot = node.snapshot();
    for partition in (0..3).map(partition_key) {
        assert!(snapshot.sstables()[0].may_hold(&partition, Access::Wait).unwrap());
        for direction in [Direction::Forward, Direction::Reverse] {
            let rows = scan(&mut snapshot.cursor(direction, Access::Wait), &Span::under(partition.clone()), START);
            assert_eq!(rows.unwrap().len(), 128);
        }
    }
    let mut cursor = snapshot.cursor(Direction::Forward, Access::Wait);
    cursor.get(&row_key(3, 0)).unwrap();
    assert_eq!(cursor.sstables_read(), 0);
}

#[tokio::test]
async fn a_read_that_may_not_wait_is_served_once_its_blocks_are_cached() {
    let node = Setup::new().start();
    node.write_sstable(&[set(1, 1, 1, b"v")]).await;
    node.disk.set_cold(true);
    let snapshot = node.snapshot();
    let read = |access| Ok(live_cells(snapshot.cursor(Direction::Forward, access).get(&row_key(1, 1))?, START));
    assert!(matches!(read(Access::NoWait), Err(Error::WouldBlock)));
    assert_eq!(read(Access::Bulk).unwrap(), [(2, b"v".to_vec())]);
    assert!(matches!(read(Access::NoWait), Err(Error::WouldBlock)));
    assert_eq!(read(Access::Wait).unwrap(), read(Access::NoWait).unwrap());
}
