//! Raft's entries and vote, kept in the [`Store`]. Each change is on disk before it returns.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};

use super::Types;
use crate::store::{self, Batch, Store};

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<R>(&mut self, indexes: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.entries(indexes).collect()
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        self.get(store::VOTE)
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.get(store::PURGED)?;
        let last = self.entries(..).next_back().transpose()?;
        Ok(LogState { last_log_id: last.map(|entry| entry.log_id).or(last_purged_log_id), last_purged_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.commit(Batch::default().put(store::VOTE, vote)).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
        I::IntoIter: Send,
    {
        self.commit(entries.into_iter().fold(Batch::default(), Batch::put_entry)).await?;
        callback.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last_kept: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.commit(removal(self, last_kept.next_index()..)?).await
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.commit(removal(self, ..=last.index)?.put(store::PURGED, &last)).await
    }
}

fn removal(store: &Store, indexes: impl RangeBounds<u64>) -> io::Result<Batch> {
    store.entries(indexes).try_fold(Batch::default(), |batch, entry| Ok(batch.remove_entry(entry?.log_id.index)))
}
