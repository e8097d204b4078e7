//! Where work that waits for the disk, or takes long, is run.

use std::collections::VecDeque;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

pub type Job = Box<dyn FnOnce() + Send>;

/// Jobs of one class never wait behind those of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Writing and syncing the commit log.
    Log,
    Flush,
    Compaction,
    /// Indexing an existing SSTable.
    Build,
    /// A keyed read that is long or needs the disk.
    Read,
    /// A read with no partition key.
    Broadcast,
    /// Reading for a repair, a move or the mending of damage. These pace themselves, and must advance on a busy machine.
    Repair,
    /// Waking many tasks. It belongs on a thread where they run, so that threads are crossed once for all of them.
    Wake,
}

pub trait Background: Send + Sync {
    /// Runs `job` later, never within this call.
    fn spawn(&self, class: Class, job: Job);

    /// Whether a job may pause for a moment while tasks go on, which it cannot if it shares their thread.
    fn runs_beside_tasks(&self) -> bool;
}

impl dyn Background {
    /// Runs `work` as a job, unless the future is dropped before its turn. A panic in it is the caller's.
    pub async fn run<T: Send + 'static>(&self, class: Class, work: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, receiver) = oneshot::channel();
        let job = move || {
            if !sender.is_closed() {
                _ = sender.send(panic::catch_unwind(AssertUnwindSafe(work)));
            }
        };
        self.spawn(class, Box::new(job));
        match receiver.await {
            Ok(outcome) => outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)),
            // Jobs are dropped only with the runtime, which drops this task too.
            Err(_) => std::future::pending().await,
        }
    }
}

/// Runs each job as a task of the current runtime, so that a simulation needs one thread and replays exactly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tasks;

impl Background for Tasks {
    fn spawn(&self, _: Class, job: Job) {
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(async { job() });
        }
    }

    fn runs_beside_tasks(&self) -> bool {
        false
    }
}

/// A few threads for each class. They end after this is dropped.
pub struct Threads {
    /// By class.
    queues: Vec<Arc<Queue>>,
    runtime: Handle,
}

#[derive(Default)]
struct Queue {
    /// `None` tells a thread to end.
    jobs: Mutex<VecDeque<Option<Job>>>,
    filled: Condvar,
}

impl Threads {
    /// Call it within the runtime whose tasks will wait for the jobs.
    pub fn start() -> io::Result<Self> {
        let cores = std::thread::available_parallelism()?.get();
        // The name, threads and niceness of each class, in order.
        let pools = [
            ("log", 1, 0),
            ("flush", 2, 0),
            ("compaction", (cores / 4).max(2), 5),
            ("build", 1, 10),
            ("read", (2 * cores).min(32), 0),
            ("broadcast", cores.min(32), 10),
            ("repair", (cores / 4).max(1), 0),
        ];
        let mut threads = Self { queues: Vec::new(), runtime: Handle::current() };
        for (name, count, niceness) in pools {
            let queue = Arc::new(Queue::default());
            threads.queues.push(queue.clone());
            for _ in 0..count {
                let queue = queue.clone();
                std::thread::Builder::new().name(name.into()).spawn(move || queue.serve(niceness))?;
            }
        }
        Ok(threads)
    }
}

impl Background for Threads {
    fn spawn(&self, class: Class, job: Job) {
        if class == Class::Wake {
            self.runtime.spawn(async { job() });
        } else {
            let queue = &self.queues[class as usize];
            queue.jobs.lock().push_back(Some(job));
            queue.filled.notify_one();
        }
    }

    fn runs_beside_tasks(&self) -> bool {
        true
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        for queue in &self.queues {
            queue.jobs.lock().push_back(None);
            queue.filled.notify_all();
        }
    }
}

impl Queue {
    fn serve(&self, niceness: i32) {
        // Elsewhere, niceness belongs to the whole process.
        if cfg!(target_os = "linux") {
            _ = rustix::process::nice(niceness);
        }
        while let Some(job) = self.next() {
            // After a broken invariant, only a restart from the commit log is safe.
            if panic::catch_unwind(AssertUnwindSafe(job)).is_err() {
                std::process::abort();
            }
        }
    }

    fn next(&self) -> Option<Job> {
        let mut jobs = self.jobs.lock();
        self.filled.wait_while(&mut jobs, |jobs| jobs.is_empty());
        jobs.pop_front_if(|job| job.is_some()).flatten()
    }
}
