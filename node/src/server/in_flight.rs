//! The requests that a connection is running, polled on the connection's own task.
//!
//! Unlike `FuturesUnordered`, it polls a request as it is added, keeps its wakers from one request to the next, and
//! never wakes its own task. So a request that ends in its first poll costs no atomic operation.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures::future::BoxFuture;
use gyre_cql::Error;
use gyre_cql::message::Reply;
use parking_lot::Mutex;

/// Each request has a ticket of type `T`, which comes back with its reply.
pub(super) struct InFlight<'a, T> {
    slots: Vec<Slot<'a, T>>,
    free: Vec<usize>,
    woken: Arc<Mutex<Woken>>,
    /// The slots that are to be polled, last first.
    due: Vec<usize>,
}

struct Slot<'a, T> {
    request: Option<(T, BoxFuture<'a, Reply>)>,
    waker: Waker,
}

#[derive(Default)]
struct Woken {
    slots: Vec<usize>,
    /// Set while the connection's task waits.
    task: Option<Waker>,
}

struct SlotWaker {
    slot: usize,
    woken: Arc<Mutex<Woken>>,
}

impl<'a, T> InFlight<'a, T> {
    pub fn new() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), woken: Arc::default(), due: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// Runs a request as far as it goes without waiting, which may be to its end.
    pub fn start(&mut self, ticket: T, request: BoxFuture<'a, Reply>) -> Option<(T, Reply)> {
        let slot = self.free.pop().unwrap_or_else(|| {
            let slot = self.slots.len();
            let waker = Arc::new(SlotWaker { slot, woken: self.woken.clone() }).into();
            self.slots.push(Slot { request: None, waker });
            slot
        });
        self.slots[slot].request = Some((ticket, request));
        self.poll(slot)
    }

    /// Notes which requests have been woken, for [`Self::next_finished`].
    pub fn gather(&mut self) {
        let mut woken = self.woken.lock();
        woken.task = None;
        self.due.extend(woken.slots.drain(..).rev());
    }

    /// Polls the requests that were gathered, until one ends.
    pub fn next_finished(&mut self) -> Option<(T, Reply)> {
        loop {
            let slot = self.due.pop()?;
            if let Some(finished) = self.poll(slot) {
                return Some(finished);
            }
        }
    }

    /// Ready if there is a request to gather.
    pub fn poll_woken(&self, context: &Context) -> Poll<()> {
        let mut woken = self.woken.lock();
        if woken.slots.is_empty() {
            woken.task = Some(context.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// A slot may be woken late, when it is empty or has another request. Neither does harm.
    fn poll(&mut self, slot: usize) -> Option<(T, Reply)> {
        let Slot { request, waker } = &mut self.slots[slot];
        let (_, future) = request.as_mut()?;
        let reply = match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(&mut Context::from_waker(waker)))) {
            Ok(Poll::Pending) => return None,
            Ok(Poll::Ready(reply)) => reply,
            Err(_) => Err(Error::Server("The request hit a bug in Gyre: the node's log says where".into())).into(),
        };
        self.free.push(slot);
        request.take().map(|(ticket, _)| (ticket, reply))
    }
}

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut woken = self.woken.lock();
        woken.slots.push(self.slot);
        let task = woken.task.take();
        drop(woken);
        if let Some(task) = task {
            task.wake();
        }
    }
}
