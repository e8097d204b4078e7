//! The hooks before and after puts and deletes. They see mutations, so CQL and Thrift are alike to them.

use futures::future::BoxFuture;
use gyre_coprocessor::event::{self, Change};
use gyre_cql::{Error, WriteKind};
use gyre_model::schema::{Hook, Observer};
use gyre_model::{Mutation, Table, Timestamp};

use super::Observation;
use crate::{Context, Coordinator};

pub const WRITE_HOOKS: &[Hook] = &[Hook::BeforePut, Hook::BeforeDelete, Hook::AfterPut, Hook::AfterDelete];
const AFTER_HOOKS: &[Hook] = &[Hook::AfterPut, Hook::AfterDelete];

impl Coordinator {
    /// [`Self::write`] for a client, to tables that may have [`WRITE_HOOKS`].
    pub async fn write_observed(
        &self,
        mutations: Vec<Mutation>,
        kind: WriteKind,
        context: &Context,
    ) -> Result<(), Error> {
        let solitary = (kind == WriteKind::Counter).then_some("counter");
        let observation = Observation { solitary, ..Observation::new(self, context) };
        let mutations = observation.before_write(mutations).await?;
        observation.commit(mutations, kind).await
    }

    /// Calls the hooks after mutations that have been written. That cannot be undone, so a failure is a warning.
    pub fn after_write<'a>(&'a self, mutations: &'a [Mutation], context: &'a Context) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            for mutation in mutations.iter().filter(|mutation| table_of(mutation, context).has_hook(AFTER_HOOKS)) {
                let table = table_of(mutation, context);
                let changes = event::changes(table, mutation);
                for observer in &table.observers {
                    for change in changes.iter().filter(|change| observer.has(change.kind.after())) {
                        if let Err(error) = self.after_change(observer, change, context).await {
                            let hook = change.kind.after().name();
                            context.warn(format!("The write has been made, but {hook} failed. {error}"));
                        }
                    }
                }
            }
        })
    }

    async fn after_change(&self, observer: &Observer, change: &Change<'_>, context: &Context) -> Result<(), Error> {
        let observation = Observation::new(self, context);
        let Change { kind, row, detail, stamp, .. } = change;
        // What the hook writes supersedes the write that it follows, and no later one.
        let timestamp = Timestamp(stamp.timestamp.0.saturating_add(1));
        observation.call(observer, kind.after(), [row, detail], Some(timestamp)).await?;
        observation.finish().await
    }
}

impl Observation<'_> {
    /// Returns the mutations as the hooks have left them. Each observer sees what those before it have changed.
    pub async fn before_write(&self, mut mutations: Vec<Mutation>) -> Result<Vec<Mutation>, Error> {
        let mut bytes = 0;
        for mutation in &mut mutations {
            let table = table_of(mutation, self.context);
            for observer in table.observers.iter().filter(|it| it.has(Hook::BeforePut) || it.has(Hook::BeforeDelete)) {
                let (changes, mut left) = (event::changes(table, mutation), Vec::new());
                for change in changes.iter().filter(|change| observer.has(change.kind.before())) {
                    let Change { kind, row, detail, stamp, .. } = change;
                    let row = self.call(observer, kind.before(), [row, detail], Some(stamp.timestamp)).await?;
                    if let Some(row) = row.filter(|_| *kind == event::Kind::Put) {
                        bytes += row.size().saturating_sub(change.row.size());
                        crate::statement::check_write_size(bytes)?;
                        left.push((change, row));
                    }
                }
                let amended = event::amend(table, mutation, &left, self.context.now);
                if let Some(amended) = amended.map_err(|cause| self.blame(observer, &cause.0))? {
                    *mutation = amended;
                }
            }
        }
        mutations.retain(|mutation| mutation.edits().next().is_some());
        Ok(mutations)
    }

    /// Makes the writes that hooks have asked for, in a request that has none of its own.
    pub async fn finish(self) -> Result<(), Error> {
        if self.state.lock().joined.is_empty() {
            return Ok(());
        }
        Box::pin(self.commit(Vec::new(), WriteKind::Batch)).await
    }

    async fn commit(self, own: Vec<Mutation>, kind: WriteKind) -> Result<(), Error> {
        let (coordinator, context, joined) = (self.coordinator, self.context, self.state.into_inner().joined);
        if joined.is_empty() && !own.iter().any(|mutation| table_of(mutation, context).has_hook(AFTER_HOOKS)) {
            return if own.is_empty() { Ok(()) } else { coordinator.write(own, kind, context).await };
        }
        let all: Vec<_> = own.iter().chain(joined.iter().flat_map(|joined| &joined.mutations)).cloned().collect();
        let kind = if all.len() > own.len() { WriteKind::Batch } else { kind };
        crate::statement::check_write_size(bytes_of(&all))?;
        if !all.is_empty() {
            Box::pin(coordinator.write(all, kind, context)).await?;
        }
        coordinator.after_write(&own, context).await;
        for mut joined in joined {
            coordinator.after_write(&joined.mutations, &joined.context).await;
            joined.context.take_warnings().into_iter().for_each(|warning| context.warn(warning));
        }
        Ok(())
    }
}

pub(super) fn bytes_of(mutations: &[Mutation]) -> usize {
    mutations.iter().map(|mutation| mutation.as_bytes().len()).sum()
}

fn table_of<'a>(mutation: &Mutation, context: &'a Context) -> &'a Table {
    &context.metadata.table(mutation.table()).expect("a mutation is made for this metadata").table
}
