//! The real disk and real threads.

use std::sync::Arc;

use futures::future::try_join_all;
use gyre_model::mutation::{MutationBuilder, RowBuilder};
use gyre_model::{Deletion, Span, Timestamp, key};
use gyre_storage::{Access, Budgets, Class, Direction, Engine, Error, LocalDisk, Result, Threads};

use crate::fixture::*;
use crate::model::*;

const ROWS: usize = 10;

fn open(setup: &Setup, folder: &std::path::Path) -> Result<Arc<Engine>> {
    setup.open_on(Arc::new(LocalDisk::open(folder)?), Arc::new(Threads::start().unwrap()))
}

#[tokio::test]
async fn a_folder_has_one_user_at_a_time() {
    let temporary = tempfile::tempdir().unwrap();
    let (setup, folder) = (Setup::new(), temporary.path().join("not/there/yet"));
    let first = open(&setup, &folder).unwrap();
    assert!(matches!(open(&setup, &folder), Err(Error::InUse { .. })));
    first.close().await.unwrap();
    open(&setup, &folder).unwrap();
}

/// Replaces the partition's rows again and again, and reads them while the next replacement is under way.
async fn replace_and_read(engine: &Arc<Engine>, partition: Vec<u8>) -> Result<()> {
    let column = table(TABLE).columns()[2].clone();
    for round in 1..120u8 {
        let (mut mutation, timestamp) = (MutationBuilder::new(TABLE, &partition), 2 * i64::from(round));
        mutation.erase_partition(Deletion { timestamp: Timestamp(timestamp - 1), deleted_at: START });
        let mut row = RowBuilder::new(Timestamp(timestamp), START, 0);
        row.assign(&column, Some(vec![round; 100].into()));
        (0..ROWS as u8).for_each(|at| mutation.put(&[key::ROWS[0], at, round % 3], &row));

        let (reader, span) = (engine.clone(), Span::under(partition.clone()));
        let read = move || {
            let snapshot = reader.snapshot(TABLE).unwrap();
            assert!(snapshot.index_progress(INDEX).unwrap().usable);
            scan(&mut snapshot.cursor(Direction::Forward, Access::Wait), &span, START)
        };
        let mutations = [mutation.finish()];
        let (written, rows) = futures::join!(engine.write(&mutations), engine.background().run(Class::Read, read));
        written?;
        let seen: Vec<_> = rows?.iter().map(|(_, cells)| cells[0].1[0]).collect();
        assert!(seen == [round; ROWS] || seen == [round - 1; ROWS] || (round == 1 && seen.is_empty()), "{seen:?}");
    }
    Ok(())
}

#[tokio::test]
async fn readers_see_each_mutation_whole_through_flushes_and_compactions() {
    let folder = tempfile::tempdir().unwrap();
    let setup = Setup { budgets: Budgets::new(128 << 10, 64 << 10), ..Setup::new().with(add_index) };
    let engine = open(&setup, folder.path()).unwrap();
    try_join_all((0..6).map(|partition| replace_and_read(&engine, partition_key(partition)))).await.unwrap();
    engine.close().await.unwrap();

    let snapshot = open(&setup, folder.path()).unwrap().snapshot(TABLE).unwrap();
    let rows = scan(&mut snapshot.cursor(Direction::Forward, Access::Wait), &Span::all(), START).unwrap();
    assert_eq!(rows.len(), 6 * ROWS);
}
