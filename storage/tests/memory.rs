//! Memory stays within the budgets however much data there is. This is a program of its own, with one test, because it
//! counts every allocation of the process.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use gyre_model::mutation::{MutationBuilder, RowBuilder};
use gyre_model::{Clock, Column, ColumnKind, CqlType, Seconds, Span, Table, TableId, Timestamp, key};
use gyre_storage::{Access, Budgets, Catalog, Direction, Engine, Environment, LocalDisk, TableSpec, Threads};
use peak_alloc::PeakAlloc;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

const MEMTABLE_BYTES: usize = 6 << 20;
const CACHE_BYTES: usize = 2 << 20;
const BUDGET_BYTES: usize = MEMTABLE_BYTES + CACHE_BYTES;
const ROW_BYTES: usize = 1000;
const TABLE: TableId = TableId(1);

struct Stopped;

impl Clock for Stopped {
    fn now(&self) -> Timestamp {
        Timestamp(0)
    }
}

#[tokio::test]
async fn data_many_times_the_budget_is_written_compacted_and_read_within_it() {
    for (shape, budgets, partitions) in [("small partitions", 10, u32::MAX), ("one partition", 5, 1)] {
        let before = ALLOCATOR.current_usage();
        ALLOCATOR.reset_peak_usage();
        write_compact_and_read((budgets * BUDGET_BYTES / ROW_BYTES) as u32, partitions).await;
        let peak = ALLOCATOR.peak_usage() - before;
        println!("{shape}: {peak} bytes at the peak");
        assert!((MEMTABLE_BYTES / 2..BUDGET_BYTES * 5 / 4).contains(&peak));
    }
}

async fn write_compact_and_read(rows: u32, partitions: u32) {
    let folder = tempfile::tempdir().unwrap();
    let columns = Column::numbered([("v", CqlType::Blob, ColumnKind::Regular)]);
    let table = Arc::new(Table::new(TABLE, "ks", "t", columns));
    let environment = Environment {
        disk: Arc::new(LocalDisk::open(folder.path()).unwrap()),
        clock: Arc::new(Stopped),
        background: Arc::new(Threads::start().unwrap()),
        budgets: Budgets::new(MEMTABLE_BYTES, CACHE_BYTES),
    };
    let tables = vec![TableSpec { table: table.clone(), repaired_before: Seconds(0) }];
    let catalog = Catalog { tables, first_unused_id: TableId(2) };
    let engine = Engine::open(environment, |_, _| unreachable!("there is no index"), catalog).unwrap();

    let mut noise = vec![0; 1 << 16];
    SmallRng::seed_from_u64(0).fill_bytes(&mut noise);
    let write = async |number: u32| {
        let mut row = RowBuilder::new(Timestamp(1), Seconds(0), 0);
        row.assign(&table.columns()[0], Some(noise[number as usize * 1009 % 64_000..][..ROW_BYTES].into()));
        let mut mutation =
            MutationBuilder::new(TABLE, &key::partition(&[(number % partitions).to_be_bytes()]).unwrap());
        mutation.put(&[key::ROWS, &number.to_le_bytes()].concat(), &row);
        engine.write(&[mutation.finish()]).await
    };
    stream::iter(0..rows).map(write).buffer_unordered(128).try_collect::<()>().await.unwrap();
    engine.compact(TABLE).await.unwrap();

    let (snapshot, all) = (engine.snapshot(TABLE).unwrap(), Span::all());
    assert_eq!(snapshot.sstables().len(), 1);
    for direction in [Direction::Forward, Direction::Reverse] {
        let (mut cursor, mut found) = (snapshot.cursor(direction, Access::Wait), 0);
        cursor.seek(&all.start, &all.end).unwrap();
        while let Some((_, record)) = cursor.next().unwrap() {
            found += u32::from(record.len() > ROW_BYTES);
        }
        assert_eq!(found, rows);
    }
    engine.close().await.unwrap();
}
