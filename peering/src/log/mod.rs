//! The metadata log, agreed by Raft.
//!
//! The log starts from the ring's charter, so a node has metadata before there is any leader. Proposals and barriers
//! go to the leader, and are repeated through changes of leader until they succeed or time runs out.

mod entries;
mod machine;
mod rpc;
mod voters;

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use gyre_ring::{Change, Epoch, Metadata, MetadataLog, MetadataObserver, NoMajority, NodeId, ProposeError};
pub use machine::Applied;
use openraft::async_runtime::WatchReceiver;
use openraft::{Config, SnapshotPolicy};
pub use rpc::Rpc;
use tokio::sync::{Mutex, SetOnce};
use tokio::time::{sleep, timeout};

use self::machine::{Machine, Outcome, Proposal, Published, Serial};
use self::rpc::{Peers, Petition, Verdict};
use crate::founding::Charter;
use crate::link::Links;
use crate::store::{self, Store};
use crate::tasks::Tasks;

/// Long enough to replace a leader that has just died, which takes up to twice the longest election timeout.
const MAJORITY_TIMEOUT: Duration = Duration::from_secs(5);
const HEARTBEAT_MILLIS: u64 = 250;
const ELECTION_TIMEOUT_MILLIS: std::ops::Range<u64> = 700..1200;
const HANDOVER_LIMIT: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// How long the other members leave the first election to the founder.
const FOUNDER_HEAD_START: Duration = Duration::from_secs(2);

/// A snapshot is only the applied state, which is on disk anyway, so the log can be short.
pub const ENTRIES_KEPT: u64 = 32;

openraft::declare_raft_types!(pub Types: D = Proposal, R = Option<Outcome>, NodeId = NodeId, Node = ());

type Raft = openraft::Raft<Types, Machine>;

pub struct Log {
    own: NodeId,
    charter: Charter,
    peers: Peers,
    published: Arc<Published>,
    raft: SetOnce<Raft>,
    /// That of this node's latest proposal. It is locked while one is under way.
    serial: Mutex<Serial>,
}

impl Log {
    pub fn open(store: &Store, charter: Charter, links: Arc<Links>) -> io::Result<Self> {
        let applied = store.get(store::APPLIED)?.unwrap_or_else(|| Applied::starting_from(charter.metadata()));
        Ok(Self {
            own: store.node(),
            peers: Peers { cluster_id: charter.cluster_id, links },
            charter,
            published: Arc::new(Published::new(applied)),
            raft: SetOnce::new(),
            serial: Mutex::new(Serial { start: store.starts(), count: 0 }),
        })
    }

    pub async fn start(
        &self,
        store: &Store,
        observers: Vec<Weak<dyn MetadataObserver>>,
        tasks: &Tasks,
    ) -> io::Result<()> {
        let config = Config {
            cluster_name: self.current().cluster_name.clone(),
            heartbeat_interval: HEARTBEAT_MILLIS,
            election_timeout_min: ELECTION_TIMEOUT_MILLIS.start,
            election_timeout_max: ELECTION_TIMEOUT_MILLIS.end,
            enable_pre_vote: Some(true),
            snapshot_policy: SnapshotPolicy::LogsSinceLast(ENTRIES_KEPT),
            max_in_snapshot_log_to_keep: ENTRIES_KEPT,
            api_channel_size: Some(256),
            notification_channel_size: Some(256),
            // An attempt already waits for the link.
            backoff: Some("50ms 50ms 50ms".into()),
            ..Config::default()
        };
        let machine = Machine::new(observers, self.published.clone(), store.clone());
        let raft = Raft::new(self.own, Arc::new(config), self.peers.clone(), store.clone(), machine).await;
        let raft = raft.map_err(|cause| io::Error::other(format!("cannot start the metadata log: {cause}")))?;
        assert!(self.raft.set(raft.clone()).is_ok(), "a log starts once");

        let voters: BTreeSet<NodeId> = self.charter.members.iter().map(|member| member.id).collect();
        let (own, is_founder) = (self.own, self.charter.members[0].id == self.own);
        tasks.spawn(async move {
            if !is_founder {
                sleep(FOUNDER_HEAD_START).await;
            }
            // Every founding member would write the same first entry. One that has an entry or a vote already is refused.
            if voters.contains(&own) {
                _ = raft.initialize(voters).await;
            }
            if let Ok(stopped) = raft.metrics().wait_until(|metrics| metrics.running_state.is_err()).await
                && let Err(cause) = stopped.running_state
                && cause != openraft::errors::Fatal::Stopped
            {
                tracing::error!("this node no longer follows changes of the schema: {cause}. Mend that and restart it");
            }
        });
        Ok(())
    }

    pub fn own(&self) -> NodeId {
        self.own
    }

    pub fn links(&self) -> &Arc<Links> {
        &self.peers.links
    }

    pub async fn until(&self, test: impl Fn(&Metadata) -> bool) {
        <dyn MetadataLog>::until(self, test).await;
    }

    pub fn leads(&self) -> bool {
        self.raft.get().is_some_and(Raft::is_leader)
    }

    /// If this node leads, passes that to a peer that is up, which spares the ring an election timeout.
    pub async fn hand_over(&self) {
        let Some(raft) = self.raft.get().filter(|_| self.leads()) else { return };
        let progress = raft.metrics().borrow_watched().replication.clone().unwrap_or_default();
        let metadata = self.current();
        let heirs =
            progress.into_iter().filter(|&(peer, _)| metadata.is_owner(peer) && self.peers.links.contains(peer));
        let Some((heir, _)) = heirs.max_by_key(|&(_, matched)| matched) else { return };
        _ = raft.trigger().transfer_leader(heir).await;
        _ = raft.wait(Some(HANDOVER_LIMIT)).metrics(|now| now.vote.leader_id.node_id != self.own, "handover").await;
    }

    pub async fn stop(&self) {
        if let Some(raft) = self.raft.get() {
            _ = raft.shutdown().await;
        }
    }

    /// Puts a petition to whoever leads until one grants it, and waits until this node has applied as far as that
    /// leader says. Returns the outcome of a proposal.
    async fn petition(&self, petition: Petition) -> Result<Option<Outcome>, NoMajority> {
        let raft = self.raft.wait().await;
        let mut metrics = raft.server_metrics();
        let Verdict { index, outcome } = loop {
            let leader = metrics.borrow_watched().current_leader;
            let attempt = async {
                let verdict = match leader {
                    Some(leader) if leader == self.own => rpc::grant(raft, petition.clone()).await,
                    Some(leader) => self.peers.ask(leader, Rpc::Petition(petition.clone())).await.ok(),
                    None => std::future::pending().await,
                };
                if verdict.is_none() {
                    sleep(RETRY_PAUSE).await;
                }
                verdict
            };
            let verdict = tokio::select! {
                verdict = attempt => verdict,
                changed = metrics.wait_until(|metrics| metrics.current_leader != leader) => {
                    changed.map(|_| None).map_err(|_| NoMajority)?
                }
            };
            if let Some(verdict) = verdict {
                break verdict;
            }
        };
        self.published.wait_until(|applied| applied.index() >= Some(index)).await;
        Ok(outcome)
    }
}

impl MetadataLog for Log {
    fn current(&self) -> Arc<Metadata> {
        self.published.metadata()
    }

    fn propose(&self, change: Change) -> BoxFuture<'_, Result<Epoch, ProposeError>> {
        let agreed = async {
            // A leaving node's last report ends its membership, and the others may need its vote to do without it.
            self.published.wait_until(|applied| !applied.is_retiring(self.own)).await;
            let mut serial = self.serial.lock().await;
            serial.count += 1;
            self.petition(Petition::Propose(Proposal { author: self.own, serial: *serial, change })).await
        };
        Box::pin(async move {
            let outcome = timeout(MAJORITY_TIMEOUT, agreed).await.map_err(|_| NoMajority)??;
            Ok(outcome.expect("a proposal has an outcome")?)
        })
    }

    fn catch_up(&self) -> BoxFuture<'_, Result<(), NoMajority>> {
        Box::pin(async {
            timeout(MAJORITY_TIMEOUT, self.petition(Petition::Barrier)).await.map_err(|_| NoMajority)?.map(drop)
        })
    }

    fn reach(&self, epoch: Epoch) -> BoxFuture<'_, ()> {
        Box::pin(self.published.wait_until(move |applied| applied.epoch() >= epoch))
    }
}
