//! Damaged or missing files give an error that names them, and never wrong rows. What is readable is kept.

use std::path::Path;

use gyre_model::Span;
use gyre_storage::{Disk, Error, Result};

use crate::fixture::*;
use crate::model::*;

#[track_caller]
fn assert_blames<T>(outcome: Result<T>, name: &str) {
    match outcome {
        Err(Error::Corrupt { file, .. }) => assert_eq!(file, Path::new(name)),
        Err(Error::Lost { cause, .. }) => assert!(cause.starts_with(name), "{cause}"),
        Err(error) => panic!("{error}"),
        Ok(_) => panic!("the damage to {name} went unnoticed"),
    }
}

/// As a replica answers.
fn checked_rows(node: &Node) -> Result<Rows> {
    node.snapshot().check_intact(&[Span::all()])?;
    node.rows(TABLE)
}

async fn settle_losses(node: &Node) {
    for loss in node.snapshot().losses() {
        node.engine.settle_loss(TABLE, loss.file.clone(), loss.spans.clone()).await.unwrap();
    }
}

#[tokio::test]
async fn a_flipped_bit_anywhere_in_an_sstable_or_manifest_is_noticed() {
    let node = Setup::new().with(|table| table.options.block_bytes = 200).start();
    node.write_sstable(&(0..6).map(|partition| set(partition, 0, 1, &[7; 60])).collect::<Vec<_>>()).await;
    node.engine.close().await.unwrap();
    let (rows, names) = (node.rows(TABLE).unwrap(), node.files("").await);
    let sizes: Vec<_> = names.iter().map(|name| node.disk.open(name).unwrap().size().unwrap()).collect();
    for (name, size) in names.into_iter().zip(sizes) {
        for offset in 0..size {
            let disk = node.disk.power_cut(0);
            flip_byte(&disk, &name, offset);
            let damaged = node.setup.open(disk).unwrap();
            assert_blames(checked_rows(&damaged), &name);
            damaged.engine.settle().await;
            let damaged = damaged.power_cut(offset).unwrap();
            let (kept, snapshot) = (damaged.rows(TABLE).unwrap(), damaged.snapshot());
            for row in rows.iter().filter(|row| !kept.contains(row)) {
                assert_blames(snapshot.check_intact(&[Span::only(row.0.clone())]), &name);
            }
            assert!(kept.iter().all(|row| rows.contains(row)));
        }
    }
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
    let node = node.power_cut(3).unwrap();
    assert_blames(checked_rows(&node), "1000.manifest");
    settle_losses(&node).await;
    assert_eq!(checked_rows(&node.power_cut(0).unwrap()).unwrap().len(), 1);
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
async fn a_missing_sstable_is_taken_back_when_it_returns() {
    let node = Setup::new().start();
    node.write_sstable(&[set(0, 0, 1, b"v")]).await;
    let name = node.files(".rows").await.remove(0);
    node.disk.rename(&name, "away").unwrap();
    let node = node.power_cut(3).unwrap();
    node.write_sstable(&[set(1, 0, 1, b"v")]).await;
    assert_blames(checked_rows(&node), &name);
    node.disk.rename("away", &name).unwrap();
    assert_eq!(checked_rows(&node.power_cut(3).unwrap()).unwrap().len(), 2);
}

#[tokio::test]
async fn a_deleted_range_that_loses_an_end_hides_nothing_more() {
    let node = Setup::new().with(|table| (table.options.block_bytes, table.options.compressed) = (150, false)).start();
    let outside: Vec<_> = (0..12).filter(|row| !(4..8).contains(row)).map(|row| set(0, row, 1, b"old")).collect();
    node.write_sstable(&outside).await;
    let newer = (0..12).step_by(2).map(|row| set(0, row, 9, &[7; 90]));
    node.write_sstable(&newer.chain([op(0, 5, Change::DeleteRange(4..8))]).collect::<Vec<_>>()).await;
    let name = node.files(".rows").await.remove(1);
    for offset in (0..node.disk.open(&name).unwrap().size().unwrap()).step_by(23) {
        let disk = node.disk.power_cut(0);
        flip_byte(&disk, &name, offset);
        let damaged = node.setup.open(disk).unwrap();
        _ = damaged.engine.compact(TABLE).await;
        damaged.engine.settle().await;
        damaged.engine.compact(TABLE).await.unwrap();
        damaged.write(&outside).await.unwrap();
        damaged.write(&[set(0, 4, 9, b"new"), set(0, 6, 9, b"new")]).await.unwrap();
        assert_eq!(damaged.rows(TABLE).unwrap().len(), 10, "at byte {offset}");
    }
}

#[tokio::test]
async fn no_tombstone_is_forgotten_among_lost_keys() {
    let node = Setup::new().start();
    node.write_sstable(&[set(0, 0, 1, b"v")]).await;
    let name = node.files(".rows").await.remove(0);
    flip_byte(&node.disk, &name, 9);
    assert_blames(node.engine.compact(TABLE).await, &name);
    node.write_sstable(&[op(0, 5, Change::DeleteRange(0..1))]).await;
    node.setup.clock.advance(2 * GRACE_SECONDS);
    node.engine.compact(TABLE).await.unwrap();
    assert_eq!(node.records_on_disk(), 2);
    assert!(node.files(".rows").await.contains(&name));
    settle_losses(&node).await;
    node.engine.compact(TABLE).await.unwrap();
    assert_eq!(node.files(".rows").await, [""; 0]);
}

#[tokio::test]
async fn a_file_of_another_release_is_named_and_left_alone() {
    let node = Setup::new().start();
    node.write_sstable(&[set(0, 0, 1, b"v")]).await;
    let (name, table) = (node.files(".rows").await.remove(0), node.disk.clone());
    let read = |name: &str| {
        let file = table.open(name).unwrap();
        let mut bytes = vec![0; file.size().unwrap() as usize];
        file.read(0, &mut bytes).unwrap();
        bytes
    };
    let (rows, manifest) = (read(&name), read("1000.manifest"));
    let footer = u64::from_le_bytes(rows[rows.len() - 28..][..8].try_into().unwrap()) as usize;
    // The file, a byte and its new value, and the part that a checksum covers with the seed of that checksum.
    let (of_footer, of_trailer) = ((footer..rows.len() - 44, footer), (rows.len() - 40..rows.len() - 4, 0));
    for (name, bytes, at, value, (part, seed)) in [
        (&name[..], &rows, footer, 0, of_footer.clone()),
        (&name, &rows, footer, 2, of_footer.clone()),
        (&name, &rows, footer + 1, 253, of_footer),
        (&name, &rows, rows.len() - 32, 3, of_trailer.clone()),
        (&name, &rows, rows.len() - 12, 9, of_trailer),
        ("1000.manifest", &manifest, 9, 200, (0..manifest.len() - 4, 0)),
    ] {
        let (mut bytes, mut checksum) = (bytes.clone(), crc32fast::Hasher::new_with_initial(seed as u32));
        bytes[at] = value;
        checksum.update(&bytes[part.clone()]);
        bytes[part.end..][..4].copy_from_slice(&checksum.finalize().to_le_bytes());
        let disk = node.disk.power_cut(0);
        disk.open(name).unwrap().write(0, &bytes).unwrap();
        match node.setup.open(disk).err().expect("it must not open") {
            Error::UnknownVersion { file, .. } | Error::UnknownLayout { file } => assert_eq!(file, Path::new(name)),
            error => panic!("{error}"),
        }
    }
}
