//! The simulated metadata log: one shared sequence, which each node applies late, and only while it can reach a majority.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use gyre_replica::Replica;
use gyre_ring::{
    Change, Epoch, Member, Metadata, MetadataLog, MetadataObserver, NoMajority, NodeId, ProposeError, Step,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::Network;

const PATIENCE: Duration = Duration::from_secs(3);

pub struct Log {
    latest: Watched,
    network: Arc<Network>,
}

/// What one node has applied. It is on disk, so it outlives the node's process.
pub struct LogView {
    log: Arc<Log>,
    node: NodeId,
    applied: Watched,
}

/// Unlike a `watch` channel, it wakes its waiters in an order that is the same in every run.
struct Watched(Mutex<Arc<Metadata>>, Notify);

impl Watched {
    fn new(metadata: Arc<Metadata>) -> Self {
        Self(Mutex::new(metadata), Notify::new())
    }

    fn get(&self) -> Arc<Metadata> {
        self.0.lock().clone()
    }

    fn set(&self, metadata: Arc<Metadata>) {
        *self.0.lock() = metadata;
        self.1.notify_waiters();
    }

    async fn reach(&self, epoch: Epoch) {
        while self.get().epoch < epoch {
            self.1.notified().await;
        }
    }
}

impl Log {
    pub fn new(first: Metadata, network: Arc<Network>) -> Arc<Self> {
        Arc::new(Self { latest: Watched::new(Arc::new(first)), network })
    }

    pub fn view(self: &Arc<Self>, node: NodeId) -> Arc<LogView> {
        Arc::new(LogView { log: self.clone(), node, applied: Watched::new(self.latest.get()) })
    }

    /// Keeps a running node's view up to date.
    pub async fn follow(self: Arc<Self>, view: Arc<LogView>, replica: Arc<Replica>) {
        loop {
            self.latest.reach(Epoch(view.current().epoch.0 + 1)).await;
            sleep(self.network.latency()).await;
            if !self.has_majority(view.node) {
                sleep(Duration::from_millis(100)).await;
                continue;
            }
            let latest = self.latest.get();
            replica.foresee(&latest);
            replica.observe(&latest);
            view.applied.set(latest);
        }
    }

    pub fn latest(&self) -> Arc<Metadata> {
        self.latest.get()
    }

    fn has_majority(&self, node: NodeId) -> bool {
        let latest = self.latest.get();
        latest.owners().filter(|owner| self.network.can_talk(node, owner.id)).count() > latest.owners().count() / 2
    }
}

impl LogView {
    /// Makes an empty node a member.
    pub async fn ask_to_join(self: Arc<Self>, member: Member) {
        while self.current().member(self.node).is_none() && !self.current().departed.contains(&self.node) {
            if self.propose(Change::Ring(Step::Admit(member.clone()))).await.is_err() {
                sleep(Duration::from_secs(1)).await;
            }
        }
    }

    async fn contact_leader(&self) -> Result<(), NoMajority> {
        sleep(self.log.network.latency()).await;
        if self.log.has_majority(self.node) {
            return Ok(());
        }
        sleep(PATIENCE).await;
        Err(NoMajority)
    }

    async fn reach_latest(&self) -> Result<(), NoMajority> {
        timeout(PATIENCE, self.applied.reach(self.log.latest.get().epoch)).await.map_err(|_| NoMajority)
    }
}

impl MetadataLog for LogView {
    fn current(&self) -> Arc<Metadata> {
        self.applied.get()
    }

    fn propose(&self, change: Change) -> BoxFuture<'_, Result<Epoch, ProposeError>> {
        async move {
            self.contact_leader().await?;
            let outcome = self.log.latest.get().apply(change).map(|next| {
                let epoch = next.epoch;
                self.log.latest.set(Arc::new(next));
                epoch
            });
            self.reach_latest().await?;
            Ok(outcome?)
        }
        .boxed()
    }

    fn catch_up(&self) -> BoxFuture<'_, Result<(), NoMajority>> {
        async move {
            self.contact_leader().await?;
            self.reach_latest().await
        }
        .boxed()
    }

    fn reach(&self, epoch: Epoch) -> BoxFuture<'_, ()> {
        self.applied.reach(epoch).boxed()
    }
}
