//! A node's part in the ring, made real: QUIC links to its peers, their liveness, and the metadata log on Raft.
//!
//! [`Peering::open`] finds the node's ring, founding or joining it if need be, and gives the metadata that the node last applied.
//! Once the node can serve, [`Peering::start`] lets peers in and gives the [`Transport`]. This crate knows nothing of
//! CQL or of how tables are stored: it hands requests to a [`Handler`].

mod error;
mod founding;
mod link;
mod log;
mod membership;
mod reserve;
mod service;
mod store;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use error::Error;
pub use founding::Roster;
use gyre_ring::message::Request;
use gyre_ring::{Call, Handler, MetadataLog, MetadataObserver, NodeId, Transport};
pub use link::{Identity, Trust, provider};
use tokio::sync::{SetOnce, watch};
use tokio::time::timeout;

use crate::link::{Hello, Links, Network};
use crate::log::Log;
use crate::membership::Regard;
use crate::service::Service;
use crate::store::{Batch, Store};
use crate::tasks::{Tasks, blocking};

/// How long a starting node waits for peers that may not be running.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// The same for a node that has just founded its ring, and so knows that its peers were running.
const SETTLING_TIME_AFTER_FOUNDING: Duration = Duration::from_secs(3);

/// How long a stopping node waits for its peers to be done with it.
const LEAVING_TIME: Duration = Duration::from_secs(3);

pub struct Options {
    /// What the cluster file lists.
    pub roster: Roster,
    /// Which of those nodes this is.
    pub name: String,
    /// The node's own folder for its identity and the metadata log.
    pub folder: PathBuf,
    pub trust: Trust,
}

/// Dropping it ends its tasks, but only [`Peering::stop`] waits for its port and its files to be free.
pub struct Peering {
    name: String,
    roster: Roster,
    is_new: bool,
    departed: Arc<SetOnce<()>>,
    store: Store,
    log: Arc<Log>,
    network: Network,
    tasks: tasks::Owner,
}

impl Peering {
    /// Binds the peer port and opens the store. An empty node then waits until it has a place in a ring.
    pub async fn open(options: Options) -> Result<Self, Error> {
        let Options { roster, name, folder, trust } = options;
        let address = roster.node(&name).expect("the node is in its own roster").peer_address();
        let socket = link::bind(address)?;
        let (tls, store) =
            blocking(move || Ok::<_, Error>((link::Tls::new(trust, address.ip())?, Store::open(&folder)?))).await?;
        let charter = store.get(store::CHARTER)?;
        let (is_new, tasks) = (charter.is_none(), Tasks::new());
        let hello = Hello { cluster_name: roster.cluster_name.clone(), id: store.node(), address };
        let service = Arc::new(Service::new(roster.clone(), charter.clone()));
        let network = Network::new(socket, tls, hello, service, tasks.share())?;
        let found = async {
            if store.get(store::DEPARTED)?.is_some() {
                return Err(Error::Departed { name: name.clone() });
            }
            let charter = match charter {
                Some(charter) => charter,
                None => founding::found(&roster, &name, &store, &network).await?,
            };
            let log = Log::open(&store, charter, network.links().clone())?;
            roster.check_against(&log.current(), &name, &store)?;
            Ok(Arc::new(log))
        };
        match found.await {
            Ok(log) => Ok(Self { name, roster, is_new, departed: Arc::default(), store, log, network, tasks }),
            Err(error) => {
                network.close().await;
                store.close().await;
                Err(error)
            }
        }
    }

    pub fn id(&self) -> NodeId {
        self.store.node()
    }

    /// Its metadata does not change before [`Self::start`].
    pub fn log(&self) -> Arc<dyn MetadataLog> {
        self.log.clone()
    }

    /// The peers that are up, and each change of them.
    pub fn peers_up(&self) -> watch::Receiver<BTreeSet<NodeId>> {
        self.network.links().subscribe()
    }

    /// Serves peers and follows the log. It returns once the peers that are running have had a moment to be linked
    /// and to tell this node what it missed. The observers are weak because they may hold the log.
    pub async fn start(
        &self,
        handler: Arc<dyn Handler>,
        observers: Vec<Weak<dyn MetadataObserver>>,
    ) -> Result<Arc<dyn Transport>, Error> {
        self.log.start(&self.store, observers, &self.tasks).await?;
        self.network.service().start(handler.clone(), self.log.clone());
        let (network, log, roster) = (self.network.clone(), self.log.clone(), self.roster.clone());
        self.tasks.spawn(async move {
            loop {
                let metadata = log.current();
                // A new node starts from the charter, whose members may all have gone.
                let listed = roster.addresses().filter(|_| metadata.member(log.own()).is_none());
                network.connect(
                    metadata
                        .members
                        .iter()
                        .map(|member| member.peer_address())
                        .chain(listed)
                        .collect::<BTreeSet<_>>()
                        .into_iter(),
                );
                log.reach(gyre_ring::Epoch(metadata.epoch.0 + 1)).await;
            }
        });
        let log = self.log.clone();
        self.tasks.spawn(async move { log.align_voters().await });
        self.tasks.spawn(note_departure(self.log.clone(), self.store.clone(), self.departed.clone()));
        tokio::select! {
            error = self.departure() => return Err(error),
            () = self.log.until(|metadata| metadata.member(self.id()).is_some()) => self.settle().await,
        }
        match membership::inquire(&self.log).await {
            Regard::Fellow => {}
            Regard::Departed => return Err(self.departure().await),
            Regard::OtherRing => {
                let (folder, cluster_name) = (self.store.folder().into(), self.roster.cluster_name.clone());
                return Err(Error::OtherRing { folder, cluster_name });
            }
        }
        Ok(Arc::new(Router { own: self.id(), handler, links: self.network.links().clone() }))
    }

    /// Returns once the node has left the ring or has been removed from it. It must not serve any longer.
    pub fn departure(&self) -> impl Future<Output = Error> + Send + use<> {
        let (departed, name) = (self.departed.clone(), self.name.clone());
        async move {
            departed.wait().await;
            Error::Departed { name }
        }
    }

    async fn settle(&self) {
        let members = self.log.current().members.len();
        let patience = if self.is_new { SETTLING_TIME_AFTER_FOUNDING } else { SETTLING_TIME };
        _ = timeout(patience, self.peers_up().wait_for(|up| up.len() + 1 >= members)).await;
        let linked = self.peers_up().borrow().len() + 1;
        if linked > members / 2 {
            _ = timeout(SETTLING_TIME, self.log.catch_up()).await;
        }
    }

    /// Tells the peers, who see the node as down at once, and answers what they have sent. The handler is let go.
    pub async fn stop(self) {
        self.store.stop_waiting();
        _ = futures::join!(self.log.hand_over(), timeout(LEAVING_TIME, self.network.links().take_leave()));
        futures::join!(self.network.close(), self.log.stop());
        self.store.close().await;
    }
}

/// It is kept on disk, so that the node does not serve even when it is next started alone.
async fn note_departure(log: Arc<Log>, store: Store, departed: Arc<SetOnce<()>>) {
    membership::departure(&log).await;
    if let Err(error) = store.commit(Batch::default().put(store::DEPARTED, &())).await {
        tracing::warn!("cannot note that this node has left the ring: {error}");
    }
    _ = departed.set(());
}

/// Sends a request to the node's own handler, or over a link.
struct Router {
    own: NodeId,
    handler: Arc<dyn Handler>,
    links: Arc<Links>,
}

impl Transport for Router {
    fn call(&self, to: NodeId, request: Request) -> Call<'_> {
        if to == self.own {
            return Call::Local(self.handler.handle(request));
        }
        Call::Remote(match self.links.get(to) {
            Some(link) => link.call(request),
            None => Box::pin(std::future::ready(Err(gyre_ring::Unreachable))),
        })
    }

    fn is_up(&self, node: NodeId) -> bool {
        node == self.own || self.links.contains(node)
    }
}
