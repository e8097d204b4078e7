//! The calls that this node makes on a link.
//!
//! A call holds a share of the link's budget from when it is sent until its reply arrives, even if its caller has
//! gone. That bounds the queues at both ends, so neither ever has to stop reading.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use gyre_ring::Unreachable;
use gyre_ring::message::{Read, Request, Response, Verb};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

use super::Link;
use super::frame::{CallId, Encoded, Frame};

const BUDGET_BYTES: usize = 64 << 20;

/// Charged on top of a request's size, so at most 4,096 calls are under way.
const CALL_BYTES: usize = 16 << 10;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Calls {
    next: AtomicU64,
    /// Closed when the link ends.
    budget: Semaphore,
    waiting: Mutex<BTreeMap<CallId, Waiting>>,
}

struct Waiting {
    caller: oneshot::Sender<Response>,
    share_bytes: usize,
}

/// Whether the replica gives up on a request when its caller does. Others are short, or must be carried out.
pub fn is_cancellable(request: &Request) -> bool {
    matches!(&request.verb, Verb::Read(Read { broadcast: true, .. }) | Verb::Reduce(_))
}

impl Link {
    /// The request is on its way when this returns, unless the budget is spent.
    pub fn call(self: Arc<Self>, request: Request) -> BoxFuture<'static, Result<Response, Unreachable>> {
        let (id, cancellable) = (self.calls.next.fetch_add(1, Ordering::Relaxed), is_cancellable(&request));
        let frame = match Frame::Request(id, request).encode() {
            Ok(frame) => frame,
            Err(too_large) => return Box::pin(std::future::ready(Ok(too_large))),
        };
        let share = (frame.bytes() + CALL_BYTES).min(BUDGET_BYTES / 2) as u32;
        if let Ok(share) = self.calls.budget.try_acquire_many(share) {
            return Box::pin(self.send(id, frame, share, cancellable));
        }
        Box::pin(async move {
            let share = self.calls.budget.acquire_many(share).await.map_err(|_| Unreachable)?;
            self.send(id, frame, share, cancellable).await
        })
    }

    fn send(
        self: &Arc<Self>,
        id: CallId,
        frame: Encoded,
        share: SemaphorePermit<'_>,
        cancellable: bool,
    ) -> impl Future<Output = Result<Response, Unreachable>> + use<> {
        let (caller, reply) = oneshot::channel();
        self.calls.expect(id, Waiting { caller, share_bytes: share.num_permits() });
        share.forget();
        self.outbox.push(frame);
        let cancel = cancellable.then(|| CancelOnDrop(self.clone(), id));
        async move {
            let _cancel = cancel;
            reply.await.map_err(|_| Unreachable)
        }
    }
}

struct CancelOnDrop(Arc<Link>, CallId);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        let Self(link, id) = self;
        let is_waiting = link.calls.waiting.lock().contains_key(id);
        if is_waiting && let Ok(frame) = Frame::Cancel(*id).encode() {
            link.outbox.push(frame);
        }
    }
}

impl Calls {
    fn expect(&self, id: CallId, call: Waiting) {
        let mut waiting = self.waiting.lock();
        if !self.budget.is_closed() {
            waiting.insert(id, call);
        }
    }

    pub fn complete(&self, id: CallId, response: Response) {
        let Some(Waiting { caller, share_bytes }) = self.waiting.lock().remove(&id) else { return };
        self.budget.add_permits(share_bytes);
        _ = caller.send(response);
    }

    /// Returns once the calls that have been decided on so far are over.
    pub async fn outlast(&self) {
        // Another thread may have just found the peer up, and be about to call it.
        tokio::time::sleep(POLL_INTERVAL).await;
        let later = self.next.load(Ordering::Relaxed);
        while self.waiting.lock().range(..later).next().is_some() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Fails the calls that are under way, and all later ones.
    pub fn close(&self) {
        self.budget.close();
        self.waiting.lock().clear();
    }
}

impl Default for Calls {
    fn default() -> Self {
        Self { next: AtomicU64::new(0), budget: Semaphore::new(BUDGET_BYTES), waiting: Mutex::default() }
    }
}
