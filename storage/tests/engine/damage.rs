//! Damaged or missing files give an error that names them, and never wrong rows.

use std::path::Path;

use gyre_storage::{Disk, Error, Result};

use crate::fixture::*;
use crate::model::*;

#[track_caller]
fn assert_blames<T>(outcome: Result<T>, name: &str) {
    match outcome {
        Err(Error::Corrupt { file, .. }) => assert_eq!(file, Path::new(name)),
        Err(error) => panic!("{error}"),
        Ok(_) => panic!("the damage to {name} went unnoticed"),
    }
}

#[tokio::test]
async fn a_flipped_bit_anywhere_in_an_sstable_or_manifest_is_noticed() {
    let node = Setup::new().with(|table| table.options.block_bytes = 200).start();
    node.write_sstable(&(0..6).map(|partition| set(partition, 0, 1, &[7; 60])).collect::<Vec<_>>()).await;
    node.engine.close().await.unwrap();
    for name in node.files("").await {
        for offset in 0..node.disk.open(&name).unwrap().size().unwrap() {
            flip_byte(&node.disk, &name, offset);
            assert_blames(node.setup.open(node.disk.clone()).and_then(|node| node.rows(TABLE)), &name);
            flip_byte(&node.disk, &name, offset);
        }
    }
    assert_eq!(node.power_cut(0).unwrap().rows(TABLE).unwrap().len(), 6);
}

#[tokio::test]
async fn damage_in_the_log_is_told_from_a_torn_end() {
    let node = Setup::new().start();
    // Each takes one page, and a segment has 32.
    for row in 0..40 {
        node.write(&[set(0, row, 1, b"v")]).await.unwrap();
    }
    let segments = node.files(".log").await;
    let reopen_with_flip = |segment: usize, page: u64, offset: u64| {
        let disk = node.disk.power_cut(0);
        flip_byte(&disk, &segments[segment], page * 4096 + offset);
        node.setup.open(disk)
    };
    for offset in [0, 10, 40] {
        for (segment, page) in [(0, 0), (0, 31), (1, 0), (1, 6)] {
            assert_blames(reopen_with_flip(segment, page, offset), &segments[segment]);
        }
        assert_eq!(reopen_with_flip(1, 7, offset).unwrap().rows(TABLE).unwrap().len(), 39);
    }
}

#[tokio::test]
async fn a_lost_manifest_does_not_make_a_table_empty() {
    let node = Setup::new().start();
    node.write_sstable(&[set(0, 0, 1, b"v")]).await;
    node.disk.remove("1000.manifest").unwrap();
    assert_blames(node.setup.open(node.disk.clone()), "1000.manifest");
    assert_eq!(node.files(".rows").await.len(), 1);
}

#[tokio::test]
async fn a_table_that_the_schema_never_had_is_not_taken_for_dropped() {
    let id = gyre_model::TableId(2000);
    for flushed in [false, true] {
        let mut node = Setup::new().start();
        node.alter(|tables| tables.push(table(id)));
        node.write(&[Op { table: id, ..set(0, 0, 1, b"v") }]).await.unwrap();
        if flushed {
            node.engine.close().await.unwrap();
        }
        let files = node.files("").await;
        assert!(matches!(Setup::new().open(node.disk.clone()), Err(Error::UnknownTable { table: 2000, .. })));
        assert_eq!(node.files("").await, files);
    }
}

#[tokio::test]
async fn a_damaged_sstable_is_kept_and_the_others_are_still_compacted() {
    let node = Setup::new().start();
    node.write_sstable(&[set(0, 0, 1, b"v")]).await;
    let damaged = node.files(".rows").await.remove(0);
    flip_byte(&node.disk, &damaged, 9);
    assert_blames(node.engine.compact(TABLE).await, &damaged);
    node.setup.clock.advance(60);
    for row in 1..5 {
        node.write_sstable(&[set(0, row, 1, b"v")]).await;
    }
    let files = node.files(".rows").await;
    assert_eq!((files.len(), &files[0]), (2, &damaged));
    assert_blames(node.rows(TABLE), &damaged);
}
