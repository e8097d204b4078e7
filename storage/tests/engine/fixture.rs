//! A node with two tables, a clock that tests move, and an index that is easy to check.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use gyre_model::filter::Part;
use gyre_model::schema::{Index, IndexId};
use gyre_model::{Clock, Column, ColumnKind, CqlType, Seconds, Span, Table, TableId, Timestamp};
use gyre_storage::*;

use crate::model::{Op, Rows, live_cells};

pub const TABLE: TableId = TableId(1000);
pub const OTHER_TABLE: TableId = TableId(1001);
pub const INDEX: IndexId = IndexId(1002);
pub const START: Seconds = Seconds(1000);
pub const GRACE_SECONDS: u32 = 60;

pub struct TestClock(AtomicU32);

impl TestClock {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(START.0.into()))
    }

    pub fn advance(&self, seconds: u32) {
        self.0.fetch_add(seconds, Relaxed);
    }
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        Timestamp(i64::from(self.0.load(Relaxed)) * 1_000_000)
    }
}

/// Columns 2 and 3 are regular.
pub fn table(id: TableId) -> Table {
    let columns = Column::numbered([
        ("p", CqlType::Int, ColumnKind::PartitionKey),
        ("c", CqlType::Int, ColumnKind::Clustering),
        ("a", CqlType::Blob, ColumnKind::Regular),
        ("b", CqlType::Blob, ColumnKind::Regular),
    ]);
    let mut table = Table::new(id, "ks", "t", columns);
    table.options.gc_grace_seconds = GRACE_SECONDS;
    table
}

pub fn add_index(table: &mut Table) {
    let index = Index::define(INDEX, "i".into(), &table.columns()[2], Part::Whole, None, Default::default());
    table.indexes = vec![index.unwrap()];
}

#[derive(Clone)]
pub struct Setup {
    pub tables: Vec<Table>,
    pub budgets: Budgets,
    pub repaired_before: Seconds,
    pub clock: Arc<TestClock>,
}

impl Setup {
    pub fn new() -> Self {
        Self {
            tables: vec![table(TABLE), table(OTHER_TABLE)],
            budgets: Budgets::new(1 << 20, 1 << 20),
            repaired_before: Seconds(u32::MAX),
            clock: TestClock::new(),
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Table)) -> Self {
        change(&mut self.tables[0]);
        self
    }

    pub fn start(&self) -> Node {
        self.open(MemoryDisk::new()).unwrap()
    }

    pub fn open(&self, disk: MemoryDisk) -> Result<Node> {
        Ok(Node { engine: self.open_on(Arc::new(disk.clone()), Arc::new(Tasks))?, disk, setup: self.clone() })
    }

    pub fn open_on(&self, disk: Arc<dyn Disk>, background: Arc<dyn Background>) -> Result<Arc<Engine>> {
        let environment = Environment { disk, clock: self.clock.clone(), background, budgets: self.budgets };
        let catalog = Catalog { tables: self.specs(), first_unused_id: TableId(1003) };
        Engine::open(environment, |_, _| Arc::new(CopyIndex), catalog)
    }

    fn specs(&self) -> Vec<TableSpec> {
        let spec = |table: &Table| TableSpec { table: Arc::new(table.clone()), repaired_before: self.repaired_before };
        self.tables.iter().map(spec).collect()
    }
}

pub struct Node {
    pub engine: Arc<Engine>,
    pub disk: MemoryDisk,
    pub setup: Setup,
}

impl Node {
    pub fn now(&self) -> Seconds {
        self.setup.clock.now().seconds()
    }

    pub async fn write(&self, ops: &[Op]) -> Result<()> {
        self.engine.write(&ops.iter().map(|op| op.mutation(self.now())).collect::<Vec<_>>()).await
    }

    /// Writes to the first table, and flushes it.
    pub async fn write_sstable(&self, ops: &[Op]) {
        self.write(ops).await.unwrap();
        self.engine.flush(TABLE).await.unwrap();
    }

    pub fn alter(&mut self, change: impl FnOnce(&mut Vec<Table>)) {
        change(&mut self.setup.tables);
        self.engine.set_tables(self.setup.specs());
    }

    pub fn power_cut(&self, seed: u64) -> Result<Self> {
        self.setup.open(self.disk.power_cut(seed))
    }

    pub fn snapshot(&self) -> Snapshot {
        self.engine.snapshot(TABLE).unwrap()
    }

    pub fn rows(&self, table: TableId) -> Result<Rows> {
        let snapshot = self.engine.snapshot(table).unwrap();
        scan(&mut snapshot.cursor(Direction::Forward, Access::Wait), &Span::all(), self.now())
    }

    /// How many records the first table's SSTables hold, live or not.
    pub fn records_on_disk(&self) -> u32 {
        self.snapshot().sstables().iter().map(|sstable| sstable.rows()).sum()
    }

    /// The names that end so, once files that are no longer used have been removed.
    pub async fn files(&self, ending: &str) -> Vec<String> {
        self.engine.settle().await;
        self.engine.background().run(Class::Flush, || ()).await;
        self.disk.list().unwrap().into_iter().filter(|name| name.ends_with(ending)).collect()
    }

    /// Checks that the index of the first table is usable, and saw exactly the records of each SSTable.
    pub fn check_index(&self) {
        let snapshot = self.snapshot();
        assert!(snapshot.index_progress(INDEX).unwrap().usable);
        for (position, sstable) in snapshot.sstables().iter().enumerate() {
            let copy = snapshot.attached::<Arc<SortedFile>>(position, INDEX).unwrap();
            assert_eq!(copy.len(), sstable.rows());
            let (mut copy, mut rows) = (copy.cursor(Access::Wait), sstable.cursor(Access::Wait));
            for row in 0..sstable.rows() {
                rows.seek_number(row).unwrap();
                copy.seek(rows.key()).unwrap();
                assert_eq!(copy.value(), [&row.to_be_bytes(), rows.value()].concat());
            }
        }
    }
}

pub fn scan(cursor: &mut Cursor<'_>, span: &Span, now: Seconds) -> Result<Rows> {
    cursor.seek(&span.start, &span.end)?;
    let mut rows = Rows::new();
    while let Some((key, record)) = cursor.next()? {
        let cells = live_cells(record, now);
        if !cells.is_empty() {
            rows.push((key.to_vec(), cells));
        }
    }
    Ok(rows)
}

pub fn flip_byte(disk: &MemoryDisk, name: &str, offset: u64) {
    let (file, mut byte) = (disk.open(name).unwrap(), [0]);
    file.read(offset, &mut byte).unwrap();
    file.write(offset, &[byte[0] ^ 0x10]).unwrap();
    file.sync().unwrap();
}

/// Maps each key to its row number and record.
struct CopyIndex;

struct CopyBuilder(Result<SortedWriter>);

impl AttachedIndex for CopyIndex {
    fn builder(&self, workspace: Workspace) -> Box<dyn IndexBuilder> {
        Box::new(CopyBuilder(workspace.create(Layout { block_bytes: 512, compressed: true })))
    }

    fn open(&self, files: &[Arc<SortedFile>]) -> Result<Arc<dyn Any + Send + Sync>> {
        Ok(Arc::new(files[0].clone()))
    }
}

impl IndexBuilder for CopyBuilder {
    fn add(&mut self, row: u32, key: &[u8], record: &[u8]) -> Result<()> {
        self.0.as_mut().map_err(|error| error.clone())?.add(key, &[&row.to_be_bytes(), record].concat())
    }

    fn finish(self: Box<Self>) -> Result<Vec<Arc<SortedFile>>> {
        Ok(vec![self.0?.finish(&[])?])
    }
}
