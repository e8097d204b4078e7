//! How long a busy connection keeps its thread before other tasks run.
//!
//! Giving way costs about as much as a small request. So it is done often only while other connections are at work.

use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use tokio::time::Instant;

const SHARED_SLICE: Duration = Duration::from_micros(50);
const LONE_SLICE: Duration = Duration::from_micros(500);
/// For how long slices stay short after another connection has had one.
const SHARING: Duration = Duration::from_millis(100);

/// Counts the slices of all connections.
static BEGUN: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub(super) struct Slices {
    /// What [`BEGUN`] was after this connection's last.
    begun: u64,
    shared_until: Option<Instant>,
    /// `None` between slices.
    end: Option<Instant>,
}

impl Slices {
    /// Begins a slice, unless one has begun.
    pub fn begin(&mut self) {
        if self.end.is_none() {
            let (now, begun) = (Instant::now(), BEGUN.fetch_add(1, Relaxed));
            if std::mem::replace(&mut self.begun, begun + 1) != begun {
                self.shared_until = Some(now + SHARING);
            }
            self.end = Some(now + if Some(now) < self.shared_until { SHARED_SLICE } else { LONE_SLICE });
        }
    }

    pub fn is_over(&self) -> bool {
        self.end.is_some_and(|end| Instant::now() > end)
    }

    pub fn end(&mut self) {
        self.end = None;
    }

    /// Ends the slice, and returns after the tasks that have something to do have run.
    pub async fn give_way(&mut self) {
        self.end();
        // This has tokio look at the sockets, but then comes back before the tasks that those woke. A task that wakes
        // itself goes to the end of the queue.
        tokio::task::yield_now().await;
        let mut is_queued = false;
        poll_fn(|context| match std::mem::replace(&mut is_queued, true) {
            true => Poll::Ready(()),
            false => {
                context.waker().wake_by_ref();
                Poll::Pending
            }
        })
        .await;
    }
}
