//! One life of a node, from its start to its power cut. All that the node does runs within it, and so stops with it.

use std::cell::Cell;
use std::panic;
use std::sync::{Arc, Once};
use std::time::Duration;

use gyre_replica::{Background, Class, Job};
use gyre_ring::NodeId;
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::sleep;

pub struct Process {
    pub id: NodeId,
    status: Mutex<Status>,
    changed: Notify,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Running,
    Paused,
    Dead,
}

impl Process {
    pub fn new(id: NodeId) -> Arc<Self> {
        Arc::new(Self { id, status: Mutex::new(Status::Running), changed: Notify::new() })
    }

    /// Does `work` only while the process runs, and drops it if that dies.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = Box::pin(work);
        loop {
            let changed = self.changed.notified();
            match self.status() {
                Status::Dead => return None,
                Status::Paused => changed.await,
                Status::Running => tokio::select! {
                    biased;
                    () = changed => {}
                    outcome = &mut work => return Some(outcome),
                },
            }
        }
    }

    pub fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = Handle::try_current() {
            let process = self.clone();
            runtime.spawn(async move { process.run(work).await });
        }
    }

    pub fn status(&self) -> Status {
        *self.status.lock()
    }

    pub fn set_status(&self, status: Status) {
        *self.status.lock() = status;
        self.changed.notify_waiters();
    }
}

/// Runs a process's background jobs, each after a wait of up to `longest_wait_millis`.
pub struct Jobs {
    process: Arc<Process>,
    longest_wait_millis: u64,
    random: Mutex<SmallRng>,
}

impl Jobs {
    pub fn new(process: Arc<Process>, longest_wait_millis: u64, seed: u64) -> Self {
        Self { process, longest_wait_millis, random: Mutex::new(SmallRng::seed_from_u64(seed)) }
    }
}

impl Background for Jobs {
    fn spawn(&self, _: Class, job: Job) {
        let wait = Duration::from_millis(self.random.lock().random_range(0..=self.longest_wait_millis));
        self.process.spawn(async move {
            if !wait.is_zero() {
                sleep(wait).await;
            }
            job();
        });
    }

    fn runs_beside_tasks(&self) -> bool {
        false
    }
}

/// How many panics this thread has had. The runtime would hide those of tasks that nobody waits for.
pub fn panics() -> u64 {
    thread_local!(static PANICS: Cell<u64> = Cell::default());
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            report(panic);
        }));
    });
    PANICS.get()
}
