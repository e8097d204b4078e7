//! Links: QUIC connections between nodes, with mutual TLS.
//!
//! Either node of a pair may dial, and both use the link alike. A peer is up while there is a link to it. Each end
//! sends a heartbeat when it has heard nothing for a moment, and drops a link that stays silent. A node that
//! stops says so first, and then counts as down while it answers what it was sent before.
//!
//! A link carries requests for the replica and their replies as [`frame`]s. Each question about the ring itself, such
//! as a Raft message, has a stream of its own, so it neither waits for requests nor holds them up.

mod calls;
mod frame;
mod network;
mod serve;
mod tls;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use gyre_model::codec;
use gyre_ring::{NodeId, Unreachable};
pub use network::{Network, bind};
use quinn::{Connection, RecvStream, SendStream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use tls::{Identity, Tls, Trust, provider};
use tokio::sync::watch;

use self::calls::Calls;
use self::frame::{BACKGROUND_PRIORITY, MAX_MESSAGE_BYTES, Outbox};
use crate::service::Question;

/// What each end says first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub cluster_name: String,
    pub id: NodeId,
    pub address: SocketAddr,
}

pub struct Link {
    peer: Hello,
    connection: Connection,
    outbox: Outbox,
    calls: Calls,
    /// Whether the peer has said that it is about to stop.
    is_leaving: AtomicBool,
}

impl Link {
    fn new(peer: Hello, connection: Connection) -> Self {
        Self { peer, connection, outbox: Outbox::default(), calls: Calls::default(), is_leaving: false.into() }
    }

    pub fn peer(&self) -> &Hello {
        &self.peer
    }

    /// Counts the peer as down, and returns once it has answered the calls that are under way.
    pub async fn see_off(&self) {
        self.is_leaving.store(true, Relaxed);
        self.calls.outlast().await;
    }

    fn is_open(&self) -> bool {
        self.connection.close_reason().is_none()
    }

    /// Closing a connection again would replace the reason for which it ended.
    fn close(&self) {
        if self.is_open() {
            self.connection.close(0u32.into(), b"");
        }
    }

    /// `A` is the type that the question is answered with. Dropping the future stops the peer's work on it.
    pub async fn ask<A: DeserializeOwned>(&self, question: &Question) -> Result<A, Unreachable> {
        let (send, receive) = self.connection.open_bi().await.map_err(|_| Unreachable)?;
        write_whole(send, codec::encode(question)).await?;
        read_whole(receive).await
    }
}

/// Sends the only message of a stream.
async fn write_whole(mut stream: SendStream, message: Vec<u8>) -> Result<(), Unreachable> {
    if message.len() > frame::SMALL_BYTES {
        stream.set_priority(BACKGROUND_PRIORITY).map_err(|_| Unreachable)?;
    }
    stream.write_chunk(message.into()).await.map_err(|_| Unreachable)
}

async fn read_whole<T: DeserializeOwned>(mut stream: RecvStream) -> Result<T, Unreachable> {
    let message = stream.read_to_end(MAX_MESSAGE_BYTES).await.map_err(|_| Unreachable)?;
    codec::decode(&message).map_err(|_| Unreachable)
}

/// The links that are open. Finding one takes no lock.
#[derive(Default)]
pub struct Links {
    /// Oldest first. A peer has two if both ends dialled at once, or if it restarted before its old link fell silent.
    open: ArcSwap<Vec<Arc<Link>>>,
    up: watch::Sender<BTreeSet<NodeId>>,
}

impl Links {
    pub fn get(&self, peer: NodeId) -> Option<Arc<Link>> {
        self.open.load().iter().rfind(|link| link.peer.id == peer).cloned()
    }

    pub fn at(&self, address: SocketAddr) -> Option<Arc<Link>> {
        self.open.load().iter().rfind(|link| link.peer.address == address).cloned()
    }

    pub fn contains(&self, peer: NodeId) -> bool {
        self.open.load().iter().any(|link| link.peer.id == peer && !link.is_leaving.load(Relaxed))
    }

    /// Returns once no peer waits for this node, or will ask it for more.
    pub async fn take_leave(&self) {
        let open = self.open.load_full();
        futures::future::join_all(open.iter().map(|link| link.ask::<()>(&Question::Leaving))).await;
    }

    pub fn subscribe(&self) -> watch::Receiver<BTreeSet<NodeId>> {
        self.up.subscribe()
    }

    /// Waits until `peer` is up.
    pub async fn wait_for(&self, peer: NodeId) -> Arc<Link> {
        let mut up = self.subscribe();
        loop {
            match self.get(peer) {
                Some(link) => return link,
                None => _ = up.changed().await,
            }
        }
    }

    /// Returns whether a peer went up or down.
    fn edit(&self, edit: impl FnOnce(&mut Vec<Arc<Link>>)) -> bool {
        // The channel's lock puts edits in order.
        self.up.send_if_modified(|up| {
            let mut open = Vec::clone(&self.open.load());
            edit(&mut open);
            let before = std::mem::replace(up, open.iter().map(|link| link.peer.id).collect());
            self.open.store(Arc::new(open));
            *up != before
        })
    }
}
