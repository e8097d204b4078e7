//! The life of an index's files.

use std::sync::Arc;

use gyre_storage::{Access, Disk, Progress, SortedFile};

use crate::fixture::*;
use crate::model::*;

const READY: Progress = Progress { usable: true, complete: true, percent: 100 };

async fn node_with_two_sstables(setup: Setup) -> Node {
    let node = setup.start();
    node.write_sstable(&[set(1, 1, 1, b"v")]).await;
    node.write_sstable(&[set(2, 1, 1, b"v")]).await;
    node
}

fn progress(node: &Node) -> Progress {
    node.snapshot().index_progress(INDEX).unwrap()
}

#[tokio::test]
async fn an_index_comes_and_goes_without_the_rows_being_rewritten() {
    let mut node = node_with_two_sstables(Setup::new()).await;
    let rows = node.files(".rows").await;
    node.alter(|tables| add_index(&mut tables[0]));
    assert_eq!(progress(&node), Progress { usable: false, complete: false, percent: 0 });
    node.engine.await_index(TABLE, INDEX).await.unwrap();
    assert_eq!(progress(&node), READY);
    node.check_index();

    node.alter(|tables| tables[0].indexes.clear());
    assert_eq!((node.files(".index").await.len(), node.files(".rows").await), (0, rows));
}

#[tokio::test]
async fn a_build_resumes_after_a_power_cut() {
    let mut percents = Vec::new();
    for step in 0..20 {
        let mut node = node_with_two_sstables(Setup::new()).await;
        node.disk.die_after(step);
        node.alter(|tables| add_index(&mut tables[0]));
        node.engine.settle().await;
        let node = node.power_cut(0).unwrap();
        percents.push(progress(&node).percent);
        node.engine.await_index(TABLE, INDEX).await.unwrap();
        node.check_index();
    }
    percents.dedup();
    assert_eq!(percents, [0, 50, 100]);
}

#[tokio::test]
async fn the_old_files_serve_during_a_rebuild_which_survives_a_restart() {
    let mut node = node_with_two_sstables(Setup::new().with(add_index)).await;
    let old = node.files(".index").await;
    for step in 0.. {
        node.disk.die_after(step);
        let acknowledged = node.engine.rebuild_index(TABLE, INDEX).await.is_ok();
        node = node.power_cut(0).unwrap();
        if acknowledged {
            break;
        }
    }
    assert!(matches!(progress(&node), Progress { usable: true, complete: false, .. }));
    node.engine.await_index(TABLE, INDEX).await.unwrap();
    let new = node.files(".index").await;
    assert!(new.len() == 2 && new.iter().all(|name| !old.contains(name)));
    node.check_index();
}

#[tokio::test]
async fn a_damaged_or_missing_index_file_is_built_again() {
    let node = node_with_two_sstables(Setup::new().with(add_index)).await;
    flip_byte(&node.disk, &node.files(".index").await[0], 9);
    assert!(node.snapshot().attached::<Arc<SortedFile>>(0, INDEX).unwrap().cursor(Access::Wait).seek(&[]).is_err());
    assert!(!progress(&node).usable);
    node.engine.settle().await;
    node.check_index();

    node.disk.remove(&node.files(".index").await[1]).unwrap();
    let node = node.setup.open(node.disk.clone()).unwrap();
    assert!(!progress(&node).usable);
    node.engine.settle().await;
    node.check_index();
}
