//! A queue for each partition that has operations under way on this coordinator.

use std::collections::BTreeMap;
use std::sync::Arc;

use gyre_model::{TableId, Token};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

const SHARDS: usize = 32;

type Key = (TableId, Token);
type Queue = Arc<tokio::sync::Mutex<()>>;
/// Each queue with how many operations are in it.
type Shard = Mutex<BTreeMap<Key, (Queue, usize)>>;

#[derive(Default)]
pub(crate) struct Turns([Shard; SHARDS]);

/// A place in a queue, until it is dropped.
pub(super) struct Turn<'a> {
    shard: &'a Shard,
    key: Key,
    guard: Option<OwnedMutexGuard<()>>,
}

impl Turns {
    /// Waits for those that came earlier.
    pub(super) async fn take(&self, table: TableId, token: Token) -> Turn<'_> {
        let mut turn = Turn { shard: &self.0[token.0 as usize % SHARDS], key: (table, token), guard: None };
        let queue = {
            let mut shard = turn.shard.lock();
            let (queue, length) = shard.entry(turn.key).or_default();
            *length += 1;
            queue.clone()
        };
        turn.guard = Some(queue.lock_owned().await);
        turn
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.guard = None;
        let mut shard = self.shard.lock();
        let (_, length) = shard.get_mut(&self.key).expect("this turn is counted");
        *length -= 1;
        if *length == 0 {
            shard.remove(&self.key);
        }
    }
}
