//! A replica on a disk in memory, spoken to as a coordinator would.

use std::sync::Weak;

use futures::FutureExt;
use futures::future::join_all;
use gyre_model::access::Caller;
use gyre_model::mutation::{MutationBuilder, RowBuilder};
use gyre_model::record::EMPTY;
use gyre_model::schema::{KeyspaceSettings, Replication, SchemaEdit};
use gyre_model::types::wire;
use gyre_model::{Clock, Column, ColumnKind, CqlType, Deletion, Mutation, Row, Timestamp, Token, key};
use gyre_ring::message::Admin;
use gyre_ring::{Change, Member, NoMajority, ProposeError};
use gyre_storage::{Access, Direction};
use tokio::sync::watch;
use uuid::Uuid;

use super::*;

const TABLE: TableId = TableId::FIRST_FOR_USERS;

struct Log {
    metadata: watch::Sender<Arc<Metadata>>,
    observer: std::sync::OnceLock<Weak<Replica>>,
}

impl Log {
    fn apply(&self, change: Change) -> Epoch {
        let next = Arc::new(self.current().apply(change).unwrap());
        self.observer.get().and_then(Weak::upgrade).inspect(|replica| replica.observe(&next));
        self.metadata.send_replace(next.clone());
        next.epoch
    }

    fn edit(&self, edit: SchemaEdit) -> Epoch {
        let based_on = self.current().schema.version;
        self.apply(Change::Schema {
            based_on,
            version: Uuid::from_u128(based_on.as_u128() + 1),
            edits: vec![edit],
            author: Caller::Unchecked,
        })
    }
}

impl MetadataLog for Log {
    fn current(&self) -> Arc<Metadata> {
        self.metadata.borrow().clone()
    }

    fn propose(&self, change: Change) -> BoxFuture<'_, Result<Epoch, ProposeError>> {
        Box::pin(async { Ok(self.apply(change)) })
    }

    fn catch_up(&self) -> BoxFuture<'_, Result<(), NoMajority>> {
        Box::pin(async { Ok(()) })
    }

    fn reach(&self, epoch: Epoch) -> BoxFuture<'_, ()> {
        Box::pin(async move { _ = self.metadata.subscribe().wait_for(|metadata| metadata.epoch >= epoch).await })
    }
}

/// Long after every write here, and after its grace period.
struct Later;

impl Clock for Later {
    fn now(&self) -> Timestamp {
        Timestamp(1 << 50)
    }
}

fn counters() -> Table {
    let columns = [("k", CqlType::Int, ColumnKind::PartitionKey), ("n", CqlType::Counter, ColumnKind::Regular)];
    Table::new(TABLE, "ks", "t", Column::numbered(columns))
}

/// A mutation of the table's one row.
fn mutation(timestamp: i64, change: impl FnOnce(&mut RowBuilder<'_>, &Column)) -> Mutation {
    let (mut mutation, mut row) = (builder(), RowBuilder::new(Timestamp(timestamp), Seconds(1), 0));
    change(&mut row, &counters().columns()[1]);
    mutation.put(key::ROWS, &row);
    mutation.finish()
}

fn builder() -> MutationBuilder {
    MutationBuilder::new(TABLE, &key::partition(&[[0; 4]]).unwrap())
}

fn increment(timestamp: i64, delta: i64) -> Verb {
    Verb::Count(mutation(timestamp, |row, column| row.increment(column, delta)))
}

struct Node {
    replica: Arc<Replica>,
    log: Arc<Log>,
    disk: MemoryDisk,
}

impl Node {
    /// One of a ring of two, with the keyspace and no table.
    fn without_table(number: u8, factor: u32) -> Self {
        let member = |number: u8| Member {
            id: NodeId(Uuid::from_u128(number.into())),
            name: format!("n{number}"),
            address: [127, 0, 0, number].into(),
            cql_port: 9042,
            peer_port: 7000,
            datacenter: "dc".into(),
            rack: "rack".into(),
            tokens: vec![Token(number.into())],
        };
        let log = Arc::new(Log { metadata: watch::Sender::default(), observer: Default::default() });
        log.apply(Change::Found {
            cluster_name: "c".into(),
            cluster_id: Uuid::nil(),
            members: [1, 2].map(member).into(),
        });
        let settings = KeyspaceSettings::new(Replication::Simple { factor });
        log.edit(SchemaEdit::PutKeyspace { name: "ks".into(), settings });
        let disk = MemoryDisk::new();
        let environment = Environment {
            disk: Arc::new(disk.clone()),
            clock: Arc::new(Later),
            background: Arc::new(Tasks),
            budgets: Budgets::new(1 << 20, 0),
        };
        let replica = Replica::open(environment, member(number).id, Vec::new(), log.clone()).unwrap();
        log.observer.set(Arc::downgrade(&replica)).unwrap();
        Self { replica, log, disk }
    }

    fn new(number: u8, factor: u32) -> Self {
        let node = Self::without_table(number, factor);
        node.log.edit(SchemaEdit::PutTable(Arc::new(counters())));
        node
    }

    async fn ask(&self, verb: Verb) -> Result<Answer, Refusal> {
        let response = self.replica.handle(Request { epoch: Epoch(3), traced: false, verb }).await;
        assert!(response.events.is_empty());
        response.outcome
    }

    fn total(&self) -> Option<i64> {
        let (snapshot, key) =
            (self.replica.snapshot(TABLE).unwrap(), [builder().finish().partition(), key::ROWS].concat());
        let mut cursor = snapshot.cursor(Direction::Forward, Access::Wait);
        let row = Row::new(snapshot.table(), &key, cursor.get(&key).unwrap(), EMPTY, Seconds(1));
        row.value(1).map(|value| wire::counter(&value))
    }
}

#[tokio::test]
async fn a_request_waits_for_its_epoch_and_is_stale_once_its_table_is_gone() {
    let node = Node::without_table(1, 1);
    let mut early = Box::pin(node.ask(increment(1, 5)));
    assert!((&mut early).now_or_never().is_none());
    node.log.edit(SchemaEdit::PutTable(Arc::new(counters())));
    early.await.unwrap();
    assert_eq!(node.total(), Some(5));

    let epoch = node.log.edit(SchemaEdit::DropTable { keyspace: "ks".into(), name: "t".into() });
    for verb in [increment(1, 5), Verb::Write(vec![mutation(1, |row, _| row.delete_row())])] {
        assert_eq!(node.ask(verb).await.unwrap_err(), Refusal::Stale(epoch));
    }
}

#[tokio::test]
async fn concurrent_increments_all_count_whatever_their_timestamps() {
    let node = Node::new(1, 1);
    node.ask(increment(1000, 1000)).await.unwrap();
    node.ask(Verb::Admin(Admin::Flush(vec![TABLE]))).await.unwrap();
    node.disk.set_cold(true);
    let answers = join_all((1..=20).map(|delta| node.ask(increment(100 - delta, -delta)))).await;
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!(node.total(), Some(1000 - 210));
}

#[tokio::test]
async fn an_abandoned_increment_does_not_displace_the_next() {
    let node = Node::new(1, 1);
    assert!(node.ask(increment(1, 100)).now_or_never().is_none());
    node.ask(increment(1, 1)).await.unwrap();
    assert_eq!(node.total(), Some(101));
}

#[tokio::test]
async fn shards_may_reach_other_replicas_twice_and_out_of_order() {
    let nodes = [Node::new(1, 2), Node::new(2, 2)];
    let mut shards = Vec::new();
    for (leader, delta) in [(0, 7), (1, 100), (0, -3), (1, 20)] {
        let Ok(Answer::Counted(shard)) = nodes[leader].ask(increment(1, delta)).await else { panic!("not counted") };
        shards.push(shard);
    }
    for node in nodes {
        for shard in shards.iter().chain(shards.iter().rev()) {
            node.ask(Verb::Write(vec![shard.clone()])).await.unwrap();
        }
        assert_eq!(node.total(), Some(124));
    }
}

#[tokio::test]
async fn a_counter_starts_again_after_a_deletion_from_a_clock_that_is_ahead() {
    let mut partition = builder();
    partition.erase_partition(Deletion { timestamp: Timestamp(50), deleted_at: Seconds(1) });
    let (row, cell) = (mutation(50, |row, _| row.delete_row()), mutation(50, |row, column| row.assign(column, None)));
    for deletion in [partition.finish(), row, cell] {
        let node = Node::new(1, 1);
        node.ask(increment(1, 5)).await.unwrap();
        node.ask(Verb::Write(vec![deletion])).await.unwrap();
        assert_eq!(node.total(), None);
        node.ask(increment(2, 3)).await.unwrap();
        assert_eq!(node.total(), Some(3));
    }
}

#[tokio::test]
async fn a_tombstone_is_kept_while_another_replica_may_lack_it() {
    for (factor, rows) in [(1, 0), (2, 1)] {
        let node = Node::new(1, factor);
        node.ask(Verb::Write(vec![mutation(1, |row, _| row.delete_row())])).await.unwrap();
        node.ask(Verb::Admin(Admin::Compact(vec![TABLE]))).await.unwrap();
        let Ok(Answer::Report(tables)) = node.ask(Verb::Admin(Admin::Report)).await else { panic!("no report") };
        assert_eq!((tables[0].rows, tables[0].memtable_bytes, tables[0].pending_tasks), (rows, 0, 0));
    }
}

#[tokio::test]
async fn what_replicas_change_under_is_not_acknowledged() {
    let node = Node::new(1, 2);
    let deletion = || Verb::Write(vec![mutation(1, |row, _| row.delete_row())]);
    let (mut write, mut count) = (Box::pin(node.ask(deletion())), Box::pin(node.ask(increment(2, 1))));
    assert!((&mut write).now_or_never().is_none() && (&mut count).now_or_never().is_none());
    let removal = gyre_ring::Step::Remove { node: NodeId(Uuid::from_u128(2)), force: true };
    let stale = Refusal::Stale(node.log.apply(Change::Ring(removal)));
    assert_eq!(write.await.unwrap_err(), stale);
    assert!(matches!(count.await, Ok(Answer::CountedLate(_))));
    assert_eq!(node.ask(increment(3, 1)).await.unwrap_err(), stale);
}
