//! How the writes of one call of a hook become part of the request.
//!
//! They share a timestamp, as in a batch, where a delete wins. But code that clears a partition and then fills it means
//! the second to stay. Such a delete is therefore made a microsecond earlier, as when a collection is overwritten.

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use gyre_coprocessor::{Statement, event};
use gyre_cql::Error;
use gyre_model::Timestamp;
use gyre_model::schema::Observer;

use super::write::bytes_of;
use super::{Joined, Observation, State};
use crate::statement::check_write_size;

impl Observation<'_> {
    pub(super) fn join<'f>(
        &'f self,
        observer: &'f Observer,
        statements: &'f [Statement],
        timestamp: Timestamp,
    ) -> BoxFuture<'f, Result<(), Error>> {
        Box::pin(async move {
            let (mut writes, mut bytes) = (Vec::with_capacity(statements.len()), 0);
            for statement in statements {
                let write = self.build(observer, statement, timestamp).await?;
                bytes += bytes_of(&write.mutations);
                check_write_size(bytes).map_err(|error| self.blame_for(observer, statement, error))?;
                writes.push(write);
            }
            for at in clearings(&writes) {
                writes[at] = self.build(observer, &statements[at], Timestamp(timestamp.0.saturating_sub(1))).await?;
            }
            for (statement, write) in statements.iter().zip(writes) {
                self.admit(write).await.map_err(|error| self.blame_for(observer, statement, error))?;
            }
            Ok(())
        })
    }

    async fn build(&self, observer: &Observer, statement: &Statement, timestamp: Timestamp) -> Result<Joined, Error> {
        let context = self.context_for(observer, self.context.consistency);
        let mutations = self.coordinator.build_hooks_write(statement, &observer.keyspace, timestamp, &context).await;
        Ok(Joined { context, mutations: mutations.map_err(|error| self.blame_for(observer, statement, error))? })
    }

    /// Adds a write to the request, once the observers of its own table have seen it.
    async fn admit(&self, Joined { context, mutations }: Joined) -> Result<(), Error> {
        let inner = Observation::new(self.coordinator, &context);
        let mutations = inner.before_write(mutations).await?;
        let State { joined, joined_bytes, .. } = inner.state.into_inner();
        let mut state = self.state.lock();
        state.joined_bytes += joined_bytes + bytes_of(&mutations);
        state.joined.extend([Joined { context, mutations }].into_iter().chain(joined));
        check_write_size(state.joined_bytes)
    }
}

/// The positions of the writes that delete from a partition before the first put into it.
fn clearings(writes: &[Joined]) -> Vec<usize> {
    let mut first_puts = BTreeMap::new();
    for (at, write) in writes.iter().enumerate() {
        for mutation in write.mutations.iter().filter(|mutation| event::puts_anything(mutation)) {
            first_puts.entry((mutation.table(), mutation.partition())).or_insert(at);
        }
    }
    let is_clearing = |&at: &usize| {
        let puts = writes[at].mutations.iter().filter_map(|it| first_puts.get(&(it.table(), it.partition())));
        puts.min().is_some_and(|&first| at < first)
    };
    (0..writes.len()).filter(is_clearing).collect()
}
