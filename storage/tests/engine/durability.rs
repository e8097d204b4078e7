//! Acknowledged writes survive power cuts, failed syncs and a full disk.

use futures::FutureExt;
use futures::future::try_join_all;
use gyre_storage::{Budgets, Disk, Error, Result};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::fixture::*;
use crate::model::*;

/// What was acknowledged, and the same with the write that was under way.
#[derive(Default)]
struct Progress {
    acknowledged: Model,
    attempted: Model,
}

/// Goes through the log's segments and their reuse, flushes, compactions that forget tombstones, and a clean close.
async fn work(node: &Node, progress: &mut Progress) -> Result<()> {
    let mut random = SmallRng::seed_from_u64(1);
    for step in 0..44 {
        let timestamp = step * 5 + i64::from(node.now().0);
        let mut ops: Vec<_> = (0..3).map(|_| Op::random(&mut random, 2, 4, timestamp)).collect();
        ops.push(Op { table: OTHER_TABLE, ..set(0, 0, timestamp, &[step as u8; 700]) });
        progress.attempted.add(&ops, node.now());
        node.write(&ops).await?;
        progress.acknowledged = progress.attempted.clone();
        match step {
            5 | 12 | 20 | 36 => node.engine.flush(TABLE).await?,
            16 | 28 => node.setup.clock.advance(GRACE_SECONDS + 10),
            24 => node.engine.flush(OTHER_TABLE).await?,
            30 => node.engine.compact(TABLE).await?,
            38 => node.engine.rebuild_index(TABLE, INDEX).await?,
            _ => {}
        }
    }
    node.engine.close().await
}

#[tokio::test]
async fn a_power_cut_at_any_step_loses_nothing_and_revives_nothing() {
    for step in 0.. {
        let mut setup = Setup::new().with(add_index).with(|table| table.options.compaction_threshold = 2);
        setup.budgets = Budgets::new(256 << 10, 0);
        let (node, mut progress) = (setup.start(), Progress::default());
        node.disk.die_after(step);
        let finished = work(&node, &mut progress).await.is_ok();
        let now = node.now();
        let tables_of = |model: &Model| [TABLE, OTHER_TABLE].map(|table| model.rows(table, now));
        let allowed = [tables_of(&progress.acknowledged), tables_of(&progress.attempted)];
        for seed in 4 * step..4 * step + 4 {
            let node = node.power_cut(seed).unwrap_or_else(|error| panic!("at step {step}: {error}"));
            let found = [TABLE, OTHER_TABLE].map(|table| node.rows(table).unwrap());
            assert!(allowed.contains(&found), "at step {step}");
            node.check_index();
            if seed % 4 != step % 4 {
                continue;
            }

            // What has been seen stays, also if the power goes again while the log is taken up.
            node.disk.die_after(step % 7);
            _ = node.write(&[op(9, 1, Change::DeletePartition)]).await;
            let node = node.power_cut(seed).unwrap();
            assert_eq!([TABLE, OTHER_TABLE].map(|table| node.rows(table).unwrap()), found, "at step {step}");
            assert_eq!(node.files(".index").await.len(), node.snapshot().sstables().len());
        }
        if finished {
            return assert!(step > 150, "only {step} steps");
        }
    }
}

#[tokio::test]
async fn a_clean_close_leaves_nothing_to_replay() {
    let node = Setup::new().start();
    let ops = [set(1, 1, 1, b"v")];
    let (written, closed) = futures::join!(node.write(&ops), node.engine.close());
    written.and(closed).unwrap();
    assert!(matches!(node.write(&ops).await, Err(Error::Closed)));
    assert_eq!(node.files(".log").await, [""; 0]);

    let node = node.power_cut(0).unwrap();
    assert_eq!(node.snapshot().memtable_bytes(), 0);
    node.write(&[set(2, 1, 1, b"v")]).await.unwrap();
    assert_eq!(node.power_cut(0).unwrap().rows(TABLE).unwrap().len(), 2);
}

#[tokio::test]
async fn writes_that_wait_together_share_a_sync() {
    let node = Setup::new().start();
    node.write(&[set(0, 0, 1, b"v")]).await.unwrap();
    let (before, ops): (_, Vec<_>) = (node.disk.changes(), (1..20).map(|row| [set(0, row, 1, b"v")]).collect());
    try_join_all(ops.iter().map(|ops| node.write(ops))).await.unwrap();
    assert!(node.disk.changes() - before <= 3);
    assert_eq!(node.rows(TABLE).unwrap().len(), 20);
}

#[tokio::test]
async fn a_write_whose_caller_gives_up_is_still_whole() {
    let node = Setup::new().start();
    assert!(node.write(&[set(1, 1, 1, b"v"), set(2, 1, 1, b"v")]).now_or_never().is_none());
    assert_eq!(node.rows(TABLE).unwrap().len(), 0);
    node.write(&[]).await.unwrap();
    assert_eq!(node.rows(TABLE).unwrap().len(), 2);
}

#[tokio::test]
async fn a_failed_sync_acknowledges_nothing_and_spoils_nothing() {
    let node = Setup::new().start();
    node.write(&[set(0, 1, 1, b"before")]).await.unwrap();
    node.disk.set_syncs_fail(true);
    for _ in 0..3 {
        assert!(matches!(node.write(&[set(0, 2, 1, b"failed")]).await, Err(Error::Io { .. })));
    }
    node.disk.set_syncs_fail(false);
    node.write(&[set(0, 3, 1, b"after")]).await.unwrap();
    let rows = node.rows(TABLE).unwrap();
    assert_eq!(rows.iter().map(|row| &row.1[0].1[..]).collect::<Vec<_>>(), [&b"before"[..], b"after"]);
    for seed in 0..8 {
        assert_eq!(node.power_cut(seed).unwrap().rows(TABLE).unwrap(), rows);
    }
}

#[tokio::test]
async fn a_full_disk_refuses_writes_serves_reads_and_recovers() {
    // Depending on the room, it is the log, a flush or a compaction that runs out.
    for capacity_kib in (40..900).step_by(70) {
        let mut setup = Setup::new();
        setup.budgets = Budgets::new(64 << 10, 0);
        let (node, mut random, mut written) = (setup.start(), SmallRng::seed_from_u64(0), 0);
        node.disk.set_capacity(Some(capacity_kib << 10));
        let error = loop {
            match node.write(&[set(written, 0, 1, &noise(&mut random, 3000))]).await {
                Ok(()) => written += 1,
                Err(error) => break error,
            }
        };
        assert!(matches!(error, Error::DiskFull { .. }), "{error}");
        assert_eq!(node.rows(TABLE).unwrap().len(), written as usize);

        node.disk.set_capacity(None);
        node.setup.clock.advance(1);
        for _ in 0..30 {
            node.write(&[set(written, 0, 1, &noise(&mut random, 3000))]).await.unwrap();
            written += 1;
        }
        assert_eq!(node.power_cut(random.random()).unwrap().rows(TABLE).unwrap().len(), written as usize);
    }
}

#[tokio::test]
async fn a_quiet_table_does_not_keep_the_log_from_being_reused() {
    let node = Setup::new().start();
    node.write(&[Op { table: OTHER_TABLE, ..set(0, 0, 1, b"quiet") }]).await.unwrap();
    // Each takes a page of a 128 KiB segment, and all together would take 30 segments.
    for timestamp in 0..960 {
        node.write(&[set(0, 0, timestamp, b"busy")]).await.unwrap();
    }
    assert!(node.disk.list().unwrap().iter().filter(|name| name.ends_with(".log")).count() <= 16);
    assert_eq!(node.engine.snapshot(OTHER_TABLE).unwrap().sstables().len(), 1);
    assert_eq!(node.power_cut(0).unwrap().rows(OTHER_TABLE).unwrap().len(), 1);
}
