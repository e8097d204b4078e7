//! What flushes and compactions keep and leave out.

use gyre_model::mutation::{MutationBuilder, RowBuilder, path};
use gyre_model::record::Record;
use gyre_model::{Seconds, Timestamp, key};
use gyre_storage::{Access, Budgets, Direction, Error};

use crate::fixture::*;
use crate::model::*;

/// A row and a deletion of it of each kind.
fn deleted_rows() -> [Vec<Op>; 2] {
    let deletions = [
        Change::Set { row: 1, column: 2, value: None, ttl: 0 },
        Change::Set { row: 1, column: 2, value: Some(b"expires".to_vec()), ttl: 1 },
        Change::DeleteRow(1),
        Change::DeleteRange(0..5),
        Change::DeletePartition,
    ];
    let deletions = deletions.into_iter().zip(0..).map(|(change, partition)| op(partition, 2, change));
    [(0..5).map(|partition| set(partition, 1, 1, b"old")).collect(), deletions.collect()]
}

#[tokio::test]
async fn tombstones_go_only_after_the_grace_period_and_a_repair() {
    for (seconds, repaired_before, left) in
        [(GRACE_SECONDS, u32::MAX, 7), (GRACE_SECONDS + 1, START.0, 7), (GRACE_SECONDS + 1, START.0 + 1, 0)]
    {
        let node = Setup { repaired_before: Seconds(repaired_before), ..Setup::new() }.start();
        for ops in deleted_rows() {
            node.write_sstable(&ops).await;
        }
        node.setup.clock.advance(seconds);
        node.engine.compact(TABLE).await.unwrap();
        assert_eq!((node.rows(TABLE).unwrap().len(), node.records_on_disk()), (0, left));
        assert_eq!(node.files(".rows").await.len(), usize::from(left > 0));
    }
}

#[tokio::test]
async fn a_tombstone_stays_while_another_sstable_holds_what_it_hides() {
    let (node, [rows, deletions]) = (Setup::new().start(), deleted_rows());
    node.write_sstable(&rows).await;
    node.write(&deletions).await.unwrap();
    node.setup.clock.advance(GRACE_SECONDS + 1);
    node.engine.flush(TABLE).await.unwrap();
    assert_eq!(node.rows(TABLE).unwrap(), []);
}

#[tokio::test]
async fn a_tombstone_stays_while_a_memtable_holds_what_it_hides() {
    let (mut node, [rows, deletions]) = (Setup::new().start(), deleted_rows());
    node.write_sstable(&deletions).await;
    node.write_sstable(&deletions).await;
    node.write(&rows).await.unwrap();
    node.setup.clock.advance(GRACE_SECONDS + 1);
    node.alter(|tables| tables[0].options.compaction_threshold = 2);
    assert_eq!(node.files(".rows").await.len(), 1);
    assert_eq!(node.rows(TABLE).unwrap(), []);
}

#[tokio::test]
async fn a_lone_sstable_is_rewritten_once_its_rows_expire_and_again_after_the_grace_period() {
    let node = Setup::new().with(add_index).start();
    let expiring = |row| op(0, 1, Change::Set { row, column: 2, value: Some(b"v".to_vec()), ttl: 10 });
    node.write_sstable(&[expiring(0), expiring(1), set(0, 2, 1, b"v")]).await;
    let mut history = vec![(node.files(".rows").await, node.records_on_disk())];
    for _ in 0..40 {
        node.setup.clock.advance(5);
        history.push((node.files(".rows").await, node.records_on_disk()));
    }
    history.dedup();
    assert_eq!(history.iter().map(|(_, records)| *records).collect::<Vec<_>>(), [3, 3, 1]);
    node.check_index();
}

#[tokio::test]
async fn a_rewrite_applies_new_options_and_leaves_out_dropped_columns() {
    let mut node = Setup::new().with(|table| table.options.compressed = false).start();
    let other_column = op(0, 1, Change::Set { row: 0, column: 3, value: Some(vec![1; 9000]), ttl: 0 });
    node.write_sstable(&[set(0, 0, 1, b"dropped"), set(0, 1, 1, b"dropped"), other_column]).await;
    assert!(node.snapshot().sstables()[0].disk_bytes() > 9000);
    node.alter(|tables| {
        let columns = tables[0].columns().iter().filter(|column| column.name != "a").cloned().collect();
        tables[0].set_columns(columns);
        tables[0].options.compressed = true;
    });
    node.engine.compact(TABLE).await.unwrap();
    assert_eq!(node.rows(TABLE).unwrap(), [(row_key(0, 0), vec![(3, vec![1; 9000])])]);
    assert!(node.snapshot().sstables()[0].disk_bytes() < 1000);
}

#[tokio::test]
async fn a_dropped_table_leaves_no_files_but_its_readers_finish() {
    let mut node = Setup::new().with(add_index).start();
    node.write_sstable(&[set(0, 0, 1, b"v")]).await;
    node.write(&[set(0, 1, 1, b"v")]).await.unwrap();
    let (before_the_drop, snapshot) = (node.disk.clone(), node.snapshot());
    node.alter(|tables| _ = tables.remove(0));
    let rows = scan(&mut snapshot.cursor(Direction::Forward, Access::Wait), &gyre_model::Span::all(), START);
    assert_eq!(rows.unwrap().len(), 2);
    drop(snapshot);
    assert_eq!(node.files("").await, node.files(".log").await);

    // The removals were not synced, so some of these find the files again.
    for seed in 0..8 {
        let node = node.setup.open(before_the_drop.power_cut(seed)).unwrap();
        assert_eq!(node.files("").await, node.files(".log").await);
    }
}

#[tokio::test]
async fn a_collection_that_keeps_growing_takes_memory_in_proportion() {
    let node = Setup { budgets: Budgets::new(64 << 20, 0), ..Setup::new() }.start();
    let (partition, column) = (partition_key(0), table(TABLE).columns()[2].clone());
    let append = |item| {
        let (mut mutation, mut row) =
            (MutationBuilder::new(TABLE, &partition), RowBuilder::new(Timestamp(1), START, 0));
        row.set(&column, path::item(0, 0, item), Some(vec![7; 30].into()));
        mutation.put(key::ROWS, &row);
        mutation.finish()
    };
    node.engine.write(&(0..5000).map(append).collect::<Vec<_>>()).await.unwrap();
    let snapshot = node.snapshot();
    let mut cursor = snapshot.cursor(Direction::Forward, Access::Wait);
    let record = cursor.get(&[&partition, key::ROWS].concat()).unwrap();
    assert_eq!(Record::new(record).cells().count(), 5000);
    assert!(snapshot.memtable_bytes() < 12 * record.len(), "{} bytes", snapshot.memtable_bytes());
}

#[tokio::test]
async fn a_write_that_would_swell_in_memory_is_refused() {
    let node = Setup::new().start();
    let mut mutation = MutationBuilder::new(TABLE, &key::partition(&[vec![1; 60_000]]).unwrap());
    (0..5000u32).for_each(|row| mutation.put_with(&row.to_be_bytes(), |out| out.push(0)));
    assert!(matches!(node.engine.write(&[mutation.finish()]).await, Err(Error::TooLarge { .. })));
}

#[tokio::test]
async fn sstables_are_merged_once_reads_have_lost_enough_on_them() {
    let node = Setup::new().start();
    for row in 0..2 {
        node.write_sstable(&[set(1, row, 1, b"value")]).await;
    }
    for (sstables_read, reads, left) in [(1, 100_000, 2), (2, 100, 2), (2, 20_000, 1)] {
        (0..reads).for_each(|_| node.engine.note_read(TABLE, sstables_read));
        node.engine.settle().await;
        assert_eq!(node.snapshot().sstables().len(), left, "after {reads} reads of {sstables_read}");
    }
}

#[tokio::test]
async fn a_row_is_read_only_from_sstables_that_have_it_or_a_deleted_range() {
    let node = Setup::new().start();
    node.write_sstable(&[set(1, 1, 1, b"one"), set(1, 3, 1, b"three")]).await;
    node.write_sstable(&[set(1, 2, 1, b"two")]).await;
    let read = |row| {
        let snapshot = node.snapshot();
        let mut cursor = snapshot.cursor(Direction::Forward, Access::Wait);
        (Record::new(cursor.get(&row_key(1, row)).unwrap()).cells().count(), cursor.sstables_read())
    };
    assert_eq!([1, 2, 4].map(read), [(1, 1), (1, 1), (0, 0)]);
    node.write_sstable(&[op(1, 2, Change::DeleteRange(0..2))]).await;
    assert_eq!([1, 2].map(read), [(0, 2), (1, 2)]);
}
