//! One replica with one table, a clock that tests move, and a client that pages through replies.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use futures::future::BoxFuture;
use gyre_model::access::Caller;
use gyre_model::filter::{Operator, Part};
use gyre_model::mutation::{MutationBuilder, RowBuilder};
use gyre_model::schema::{Index, IndexId, KeyspaceSettings, Replication, SchemaEdit};
use gyre_model::*;
use gyre_replica::{Budgets, Environment, MemoryDisk, Replica, Tasks};
use gyre_ring::message::*;
use gyre_ring::{Change, Epoch, Handler, Metadata, MetadataLog, MetadataObserver, NoMajority, NodeId, ProposeError};

pub const CLASSIC: &str = "legacy_local_table";
pub const KINDS: [&str; 3] = [CLASSIC, "sasi", "sai"];
pub const ANSWER: Purpose = Purpose::Answer { per_partition: u32::MAX, columns: None };

pub struct Node {
    replica: Arc<Replica>,
    pub disk: MemoryDisk,
    pub table: Table,
    metadata: Arc<Metadata>,
    clock: Arc<TestClock>,
    memtable_bytes: usize,
}

struct TestClock(AtomicU32);

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        Timestamp(i64::from(self.0.load(Relaxed)) * 1_000_000)
    }
}

/// A replica asks its log only for the metadata to start with, unless a request is ahead of it.
struct FixedLog(Arc<Metadata>);

impl MetadataLog for FixedLog {
    fn current(&self) -> Arc<Metadata> {
        self.0.clone()
    }

    fn propose(&self, _: Change) -> BoxFuture<'_, Result<Epoch, ProposeError>> {
        unreachable!()
    }

    fn catch_up(&self) -> BoxFuture<'_, Result<(), NoMajority>> {
        unreachable!()
    }

    fn reach(&self, _: Epoch) -> BoxFuture<'_, ()> {
        unreachable!()
    }
}

/// What the replies to a read came to.
#[derive(Default)]
pub struct Found {
    pub replies: Vec<Batch>,
    pub trace: Vec<String>,
}

impl Node {
    pub fn new(columns: Vec<Column>, memtable_bytes: usize) -> Self {
        let mut table = Table::new(TableId::FIRST_FOR_USERS, "ks", "t", columns);
        table.options.gc_grace_seconds = 10;
        let settings = KeyspaceSettings::new(Replication::Simple { factor: 1 });
        let metadata = edited(&Metadata::default(), SchemaEdit::PutKeyspace { name: "ks".into(), settings });
        let (disk, clock) = (MemoryDisk::new(), Arc::new(TestClock(1000.into())));
        let replica = open(&disk, &clock, memtable_bytes, &metadata);
        let mut node = Self { replica, disk, table, metadata, clock, memtable_bytes };
        node.publish();
        node
    }

    /// The table `(p int, c int, v value_type, w int, PRIMARY KEY (p, c))`.
    pub fn with_values(value_type: CqlType) -> Self {
        let columns = [
            ("p", CqlType::Int, ColumnKind::PartitionKey),
            ("c", CqlType::Int, ColumnKind::Clustering),
            ("v", value_type, ColumnKind::Regular),
            ("w", CqlType::Int, ColumnKind::Regular),
        ];
        Self::new(Column::numbered(columns), 64 << 20)
    }

    /// Makes the replica see `self.table`.
    pub fn publish(&mut self) {
        self.metadata = edited(&self.metadata, SchemaEdit::PutTable(Arc::new(self.table.clone())));
        self.replica.observe(&self.metadata);
    }

    /// `definition` is a class, then options as `name=value`. The index is not waited for.
    pub fn create_index(&mut self, column: &str, part: Part, definition: &str) -> IndexId {
        let (id, mut words) = (IndexId(self.metadata.schema.unused_id(0)), definition.split(' '));
        let class = words.next().map(str::to_owned);
        let options = words.filter_map(|word| word.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect();
        let index = Index::define(id, format!("{column}_{}", id.0), self.column(column), part, class, options);
        self.table.indexes.push(index.unwrap());
        self.publish();
        id
    }

    pub async fn index(&mut self, column: &str, definition: &str) -> IndexId {
        let id = self.create_index(column, Part::Whole, definition);
        self.admin(Admin::AwaitSmallIndex(self.table.id, id)).await;
        id
    }

    pub fn column(&self, name: &str) -> &Column {
        &self.table.columns()[self.table.position_of(name).unwrap()]
    }

    pub fn now(&self) -> Seconds {
        self.clock.now().seconds()
    }

    pub fn wait(&self, seconds: u32) {
        self.clock.0.fetch_add(seconds, Relaxed);
    }

    pub async fn restart(&mut self) {
        self.replica.close().await.unwrap();
        self.replica = open(&self.disk, &self.clock, self.memtable_bytes, &self.metadata);
    }

    pub fn cut_power(&mut self, seed: u64) {
        self.disk = self.disk.power_cut(seed);
        self.replica = open(&self.disk, &self.clock, self.memtable_bytes, &self.metadata);
    }

    pub async fn ask(&self, verb: Verb) -> Response {
        self.replica.handle(Request { epoch: self.metadata.epoch, traced: true, verb }).await
    }

    pub async fn admin(&self, admin: Admin) -> Answer {
        self.ask(Verb::Admin(admin)).await.outcome.unwrap()
    }

    pub async fn flush(&self) {
        self.admin(Admin::Flush(vec![self.table.id])).await;
    }

    pub async fn compact(&self) {
        self.admin(Admin::Compact(vec![self.table.id])).await;
    }

    pub async fn report(&self) -> TableReport {
        let Answer::Report(mut tables) = self.admin(Admin::Report).await else { panic!("not a report") };
        tables.remove(0)
    }

    pub async fn write(&self, mutations: impl IntoIterator<Item = Mutation>) {
        self.ask(Verb::Write(mutations.into_iter().collect())).await.outcome.unwrap();
    }

    /// Inserts into a table from [`Self::with_values`]. The timestamp is the clock's.
    pub fn row(&self, (p, c): (i32, i32), v: &[u8], w: i32, ttl_seconds: u32) -> Mutation {
        let mut row = RowBuilder::new(self.clock.now(), self.now(), ttl_seconds);
        row.mark();
        row.assign(self.column("v"), Some(v.into()));
        row.assign(self.column("w"), Some(int(w).into()));
        let mut mutation = MutationBuilder::new(self.table.id, &key::partition(&[int(p)]).unwrap());
        mutation.put(&key::suffix(&self.table, &[int(c)]).unwrap(), &row);
        mutation.finish()
    }

    pub fn filter(&self, column: &str, operator: Operator, operands: &[impl AsRef<[u8]>]) -> Filter {
        Filter::compare(&self.table, self.column(column), operator, operands).unwrap()
    }

    /// A broadcast for the whole table, which does not allow filtering.
    pub fn query(&self, filter: Filter) -> Read {
        Read {
            table: self.table.id,
            spans: vec![Span::all()],
            order: Order::Forward,
            filter,
            purpose: ANSWER,
            now: self.now(),
            max_rows: u32::MAX,
            needs_index: true,
            broadcast: true,
        }
    }

    pub async fn first_reply(&self, read: &Read) -> Result<Found, Refusal> {
        let Response { events, outcome } = self.ask(Verb::Read(read.clone())).await;
        let Answer::Rows(batch) = outcome? else { panic!("not rows") };
        Ok(Found { replies: vec![batch], trace: events.into_iter().map(|event| event.activity).collect() })
    }

    /// Asks again from where each reply ended.
    pub async fn read(&self, mut read: Read) -> Found {
        let (mut found, mut previous) = (Found::default(), None);
        loop {
            let Found { replies, trace } = self.first_reply(&read).await.unwrap();
            let reached = replies[0].reached.clone();
            found.replies.extend(replies);
            found.trace.extend(trace);
            let Some(reached) = reached else { return found };
            let advances =
                |previous: Vec<u8>| previous != reached && (previous > reached) == (read.order == Order::Reverse);
            assert!(previous.replace(reached.clone()).is_none_or(advances), "no advance in {read:?}");
            let left = match &mut read.order {
                Order::Forward => Span { start: reached, ..Span::all() },
                Order::Reverse => Span { start: [key::split(&reached).0, key::ROWS].concat(), end: reached },
                Order::Ranked { from, .. } => {
                    *from = reached;
                    Span::all()
                }
            };
            read.spans = Span::intersect_all(&read.spans, &[left]);
        }
    }

    /// The values of `c` in the rows that match, which must be found through an index.
    pub async fn search(&self, filter: Filter) -> Vec<i32> {
        let found = self.read(self.query(filter)).await;
        assert!(found.used_index(), "{:?}", found.trace);
        let mut values = self.clusterings(&found);
        values.sort_unstable();
        values
    }

    pub fn clusterings(&self, found: &Found) -> Vec<i32> {
        let clustering = |entry: Entry<'_>| {
            let mut value = Vec::new();
            key::write_value(&self.table, entry.key(), 1, &mut value);
            i32::from_be_bytes(value.try_into().unwrap())
        };
        found.entries().map(clustering).collect()
    }
}

impl Found {
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.replies.iter().flat_map(|batch| batch.entries.iter())
    }

    pub fn used_index(&self) -> bool {
        self.trace.iter().any(|line| line.starts_with("Searched"))
    }

    /// The candidates or scanned rows of all replies.
    pub fn examined(&self) -> usize {
        self.trace.iter().filter_map(|line| line.split(' ').next()?.parse::<usize>().ok()).sum()
    }
}

pub fn int(number: i32) -> Vec<u8> {
    number.to_be_bytes().to_vec()
}

pub fn partition_span(p: i32) -> Span {
    Span::under(key::partition(&[int(p)]).unwrap())
}

fn edited(metadata: &Metadata, edit: SchemaEdit) -> Arc<Metadata> {
    let version = metadata.schema.version;
    Arc::new(
        metadata
            .apply(Change::Schema { based_on: version, version, edits: vec![edit], author: Caller::Unchecked })
            .unwrap(),
    )
}

fn open(disk: &MemoryDisk, clock: &Arc<TestClock>, memtable_bytes: usize, metadata: &Arc<Metadata>) -> Arc<Replica> {
    let (disk, budgets) = (Arc::new(disk.clone()), Budgets::new(memtable_bytes, 4 << 20));
    let environment = Environment { disk, clock: clock.clone(), background: Arc::new(Tasks), budgets };
    Replica::open(environment, NodeId::default(), Vec::new(), Arc::new(FixedLog(metadata.clone()))).unwrap()
}
