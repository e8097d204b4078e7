//! What a node does for a coordinator: local reads, writes, counter increments, Paxos and upkeep.
//!
//! A [`Replica`] answers the ring's messages from its storage engine, and keeps that engine's tables in step with the
//! schema. It knows nothing of CQL or of consistency levels, and never calls another node.

mod acceptor;
mod admin;
mod code;
mod count;
mod disk;
mod read;
mod repair;
mod snapshots;
#[cfg(test)]
mod tests;
mod trace;

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};

use acceptor::Acceptor;
use count::Counters;
use futures::future::BoxFuture;
use gyre_coprocessor::Runtime;
use gyre_model::versions::ScreenMaker;
use gyre_model::{Seconds, Span, Table, TableId};
use gyre_ring::message::{Answer, Refusal, Request, Response, Verb};
use gyre_ring::{Courier, Epoch, Handler, Metadata, MetadataLog, MetadataObserver, NodeId};
pub use gyre_storage::{
    Background, Budgets, Class, Disk, Environment, Error, Job, LocalDisk, MemoryDisk, SNAPSHOTS_FOLDER, Tasks, Threads,
    Totals,
};
use gyre_storage::{Catalog, Engine, Snapshot, TableSpec};
use read::Usage;
use snapshots::Snapshots;
use trace::Trace;

pub struct Replica {
    engine: Arc<Engine>,
    log: Arc<dyn MetadataLog>,
    internal: Vec<Arc<Table>>,
    counters: Counters,
    acceptor: Acceptor,
    usage: Usage,
    /// In users' tables.
    rows_examined: AtomicU64,
    screen_maker: OnceLock<ScreenMaker>,
    lua: Arc<Runtime>,
    has_append_hooks: AtomicBool,
    snapshots: Arc<Snapshots>,
    courier: OnceLock<Weak<dyn Courier>>,
    /// The epoch whose tables the engine has.
    ready_epoch: AtomicU64,
    /// The same or, while the engine's tables are being changed, the next.
    latest_epoch: AtomicU64,
    /// The last epoch at which replicas changed.
    placed_at: AtomicU64,
}

impl Replica {
    /// Opens the node's tables and replays its commit log. It blocks. `log` already has the metadata that was on disk,
    /// and from now on the replica must observe each change. `internal` are Gyre's own tables.
    pub fn open(
        environment: Environment,
        node: NodeId,
        internal: Vec<Arc<Table>>,
        log: Arc<dyn MetadataLog>,
    ) -> Result<Arc<Self>, Error> {
        let metadata = log.current();
        let catalog =
            Catalog { tables: specs(&metadata, &internal), first_unused_id: TableId(metadata.schema.unused_id(0)) };
        let lua = Arc::new(Runtime::new(environment.clock.clone()));
        let engine = Engine::open(environment, gyre_index::attach, catalog)?;
        let replica = Self {
            snapshots: Snapshots::new(engine.clone(), node),
            engine,
            log,
            internal,
            counters: Counters::new(node),
            acceptor: Acceptor::new(node),
            courier: OnceLock::new(),
            usage: Usage::new(&metadata.schema),
            rows_examined: AtomicU64::new(0),
            screen_maker: OnceLock::new(),
            lua,
            has_append_hooks: code::has_append_hooks(&metadata).into(),
            ready_epoch: AtomicU64::new(metadata.epoch.0),
            latest_epoch: AtomicU64::new(metadata.epoch.0),
            placed_at: AtomicU64::new(metadata.placed_at.0),
        };
        replica.start_node_hooks(node);
        Ok(Arc::new(replica))
    }

    /// What runs users' code on this node, for its coordinator too.
    pub fn lua(&self) -> Arc<Runtime> {
        self.lua.clone()
    }

    /// For how long DROP and TRUNCATE leave a snapshot. It is a day unless set, and with zero they leave none.
    pub fn keep_dropped_tables(&self, seconds: u32) {
        self.snapshots.keep_seconds.store(seconds, Release);
    }

    /// Names the node's coordinator. Until then, errands are refused.
    pub fn pass_errands_to(&self, courier: Weak<dyn Courier>) {
        self.courier.get_or_init(|| courier);
    }

    /// Refuses writes from now on, flushes every table and releases the data folder.
    pub async fn close(&self) -> Result<(), Error> {
        self.engine.close().await
    }

    async fn answer(&self, epoch: Epoch, verb: Verb, trace: &mut Trace) -> Result<Answer, Refusal> {
        if epoch.0 > self.ready_epoch.load(Acquire) {
            trace.note(|| format!("Catching up with epoch {}", epoch.0));
            self.log.reach(epoch).await;
        }
        let is_placed = verb.is_placed();
        let is_stale = || is_placed && epoch.0 < self.placed_at.load(SeqCst);
        if is_stale() {
            return Err(self.stale());
        }
        // Asked again afterwards, so that whatever is acknowledged under an old placement is there to be copied.
        match self.carry_out(verb, trace).await? {
            answer if !is_stale() => Ok(answer),
            Answer::Counted(shard) => Ok(Answer::CountedLate(shard)),
            _ => Err(self.stale()),
        }
    }

    async fn carry_out(&self, verb: Verb, trace: &mut Trace) -> Result<Answer, Refusal> {
        match verb {
            Verb::Read(read) => self.read(read, trace).await.map(Answer::Rows),
            Verb::Write(mutations) => {
                if !mutations.iter().all(|mutation| self.engine.has_table(mutation.table())) {
                    return Err(self.stale());
                }
                self.engine.write(&mutations).await.map_err(failed)?;
                trace.note(|| "Synced the write to the commit log and added it to the memtable".into());
                self.note_appended(&mutations, trace).await;
                Ok(Answer::Done)
            }
            // The rarer ones are boxed, so that they do not add to the size of every request's future.
            Verb::Explain(read) => Box::pin(self.explain(read)).await.map(Answer::Plan),
            Verb::Reduce(reduce) => Box::pin(self.reduce(*reduce, trace)).await.map(|it| Answer::Reduced(it.into())),
            Verb::Count(increments) => Box::pin(self.count(increments, trace)).await.map(Answer::Counted),
            Verb::Repair(repair) => Box::pin(self.repair(repair)).await,
            Verb::Paxos(paxos) => Box::pin(self.take_part(paxos, trace)).await,
            Verb::Errand(errand) => match self.courier.get().and_then(Weak::upgrade) {
                Some(courier) => courier.run(errand).await,
                None => Err(Refusal::Failed("it is starting or stopping".into())),
            },
            Verb::Admin(admin) => Box::pin(self.administer(admin)).await.map_err(failed),
        }
    }

    fn snapshot(&self, table: TableId) -> Result<Snapshot, Refusal> {
        self.engine.snapshot(table).ok_or_else(|| self.stale())
    }

    /// For answering about `spans`, which it may not if rows have been lost there.
    #[inline]
    fn intact_snapshot(&self, table: TableId, spans: &[Span]) -> Result<Snapshot, Refusal> {
        let snapshot = self.snapshot(table)?;
        snapshot.check_intact(spans).map_err(failed)?;
        Ok(snapshot)
    }

    fn stale(&self) -> Refusal {
        Refusal::Stale(Epoch(self.latest_epoch.load(Acquire)))
    }
}

impl Handler for Replica {
    fn handle(&self, request: Request) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            let mut trace = Trace::new(request.traced);
            let outcome = self.answer(request.epoch, request.verb, &mut trace).await;
            Response { events: trace.into_events(), outcome }
        })
    }
}

impl MetadataObserver for Replica {
    fn foresee(&self, next: &Metadata) {
        self.snapshots.keep_dropped(&self.log.current(), next);
    }

    fn observe(&self, metadata: &Arc<Metadata>) {
        self.latest_epoch.store(metadata.epoch.0, Release);
        self.placed_at.store(metadata.placed_at.0, SeqCst);
        self.engine.set_tables(specs(metadata, &self.internal));
        self.has_append_hooks.store(code::has_append_hooks(metadata), Release);
        self.usage.follow(&metadata.schema);
        self.ready_epoch.store(metadata.epoch.0, Release);
    }
}

/// Where another replica may have missed a deletion, its tombstone is kept until a repair has passed it.
fn specs(metadata: &Metadata, internal: &[Arc<Table>]) -> Vec<TableSpec> {
    let (always, never) = (Seconds(u32::MAX), Seconds(0));
    let spec = |table: &Arc<Table>| {
        let placed = metadata.table(table.id);
        let is_shared = placed.is_some_and(|placed| {
            placed.placement.other().is_some() || placed.placement.ranges().any(|(_, replicas)| replicas.len() > 1)
        });
        TableSpec { table: table.clone(), repaired_before: if is_shared { never } else { always } }
    };
    internal.iter().chain(metadata.schema.tables()).map(spec).collect()
}

fn failed(error: Error) -> Refusal {
    Refusal::Failed(error.to_string())
}
