//! What a node needs from the outside world to be part of a ring. Production and the simulation each supply these.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;

use crate::message::{Answer, Errand, Refusal, Request, Response};
use crate::{Change, Conflict, Epoch, Metadata, NodeId};

/// A node's way to every replica, its own included.
pub trait Transport: Send + Sync {
    /// Sends a request at most once. There is no timeout: the caller drops the future when it stops caring.
    fn call(&self, to: NodeId, request: Request) -> Call<'_>;

    /// Whether `node` has been heard from lately. A node is always up to itself.
    fn is_up(&self, node: NodeId) -> bool;
}

/// A request under way.
pub enum Call<'a> {
    /// The node's own [`Handler`] at work. It does only as much as it is polled.
    Local(BoxFuture<'a, Response>),
    /// Dropping it stops a broadcast read. Any other request that was sent is carried out.
    Remote(BoxFuture<'a, Result<Response, Unreachable>>),
}

impl Future for Call<'_> {
    type Output = Result<Response, Unreachable>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.get_mut() {
            Self::Local(response) => response.as_mut().poll(context).map(Ok),
            Self::Remote(response) => response.as_mut().poll(context),
        }
    }
}

/// The link is down or broke. The request may or may not have been carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the node cannot be reached")]
pub struct Unreachable;

/// What a transport hands requests to.
pub trait Handler: Send + Sync {
    fn handle(&self, request: Request) -> BoxFuture<'_, Response>;
}

/// The part of a node that sends writes to others. Its replica passes on the requests that are meant for it.
pub trait Courier: Send + Sync {
    fn run(&self, errand: Errand) -> BoxFuture<'_, Result<Answer, Refusal>>;
}

/// The one agreed order of changes to the schema, the roles and the ring.
pub trait MetadataLog: Send + Sync {
    /// The latest metadata that this node has applied. It takes no lock and needs no other node.
    fn current(&self) -> Arc<Metadata>;

    /// Returns once this node has applied the change, or the one that it conflicts with.
    fn propose(&self, change: Change) -> BoxFuture<'_, Result<Epoch, ProposeError>>;

    /// Returns once this node has applied every change that was agreed before the call.
    fn catch_up(&self) -> BoxFuture<'_, Result<(), NoMajority>>;

    /// Returns once this node has applied `epoch`. There is no timeout.
    fn reach(&self, epoch: Epoch) -> BoxFuture<'_, ()>;
}

impl dyn MetadataLog + '_ {
    /// Returns once this node has applied metadata that passes `test`.
    pub async fn until(&self, test: impl Fn(&Metadata) -> bool) {
        loop {
            let metadata = self.current();
            if test(&metadata) {
                return;
            }
            self.reach(Epoch(metadata.epoch.0 + 1)).await;
        }
    }
}

/// Prepares a node for new metadata. It is called once that is on disk and before [`MetadataLog::current`] returns
/// it, on a thread that may block.
pub trait MetadataObserver: Send + Sync {
    fn observe(&self, metadata: &Arc<Metadata>);

    /// Called before that, while a crash would still bring back the current metadata. So it may be called again.
    fn foresee(&self, _next: &Metadata) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a change of schema, roles or ring needs a majority of the nodes, and too few answered: start those that are down"
)]
pub struct NoMajority;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProposeError {
    #[error(transparent)]
    Conflict(#[from] Conflict),
    /// The change may still be applied later.
    #[error(transparent)]
    NoMajority(#[from] NoMajority),
}
