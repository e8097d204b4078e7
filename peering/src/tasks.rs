//! The background tasks of one node, which all end together.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::{AbortHandle, JoinSet};

/// The set is `None` once stopped.
pub struct Tasks(Mutex<Option<JoinSet<()>>>);

/// Ends the tasks when dropped, though they hold [`Tasks`] themselves.
pub struct Owner(Arc<Tasks>);

impl Tasks {
    #[expect(clippy::new_ret_no_self)]
    pub fn new() -> Owner {
        Owner(Arc::new(Self(Mutex::new(Some(JoinSet::new())))))
    }

    /// Once stopped, it drops `task` and returns `None`.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> Option<AbortHandle> {
        let mut tasks = self.0.lock();
        let tasks = tasks.as_mut()?;
        while tasks.try_join_next().is_some() {}
        Some(tasks.spawn(task))
    }

    /// Returns once every task has let go of what it held.
    pub async fn stop(&self) {
        let tasks = self.0.lock().take();
        if let Some(mut tasks) = tasks {
            tasks.shutdown().await;
        }
    }
}

impl Owner {
    pub fn share(&self) -> Arc<Tasks> {
        self.0.clone()
    }
}

impl Deref for Owner {
    type Target = Tasks;

    fn deref(&self) -> &Tasks {
        &self.0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let tasks = self.0.0.lock().take();
        drop(tasks);
    }
}

/// Waits for the disk on a thread that may block.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}
