//! Filling a table from the parts of a snapshot, by ordinary writes.
//!
//! All parts are read side by side, and what they have of a key goes in one write. Otherwise one replica's old
//! tombstone could be forgotten before another's copy of the row that it hides arrives.

use futures::future::join_all;
use gyre_cql::{Error, WriteKind};
use gyre_model::record::{self, Cell, Record};
use gyre_model::{Consistency, Mutation, Span, Table, key};
use gyre_ring::message::{Admin, Answer, Batch, DiskTask, Refusal, Verb};

use super::inventory::{Part, Saved};
use super::restore::{Restore, Shown};
use crate::repair::Mends;
use crate::write::Origin;
use crate::{Context, Coordinator, Setback};

/// What is held of all parts together, give or take a row for each.
const BUFFER_BYTES: usize = 4 << 20;
const MIN_PART_BYTES: usize = 16 << 10;
const WRITE_ATTEMPTS: u32 = 5;

/// A part, and what has been read of it and not written.
struct Source<'a> {
    part: Part<'a>,
    batch: Batch,
}

impl Coordinator {
    /// A part that fails is done without, if the others make up for it.
    pub(super) async fn replay(
        &self,
        restore: &Restore<'_>,
        mut saved: Saved<'_>,
        table: &Table,
        shown: &Shown<'_>,
        context: &Context,
    ) -> Result<(), Error> {
        let unread = |&part| Source { part, batch: Batch { reached: Some(Vec::new()), ..Batch::default() } };
        let mut sources: Vec<_> = saved.parts.iter().map(unread).collect();
        let max_bytes = (BUFFER_BYTES / sources.len()).max(MIN_PART_BYTES) as u32;
        let (mut frontier, end) = (Vec::new(), Span::all().end);
        while frontier < end {
            let refills = sources.iter_mut().map(|source| self.refill(saved.snapshot, source, &frontier, max_bytes));
            let outcomes = join_all(refills).await;
            for (at, outcome) in outcomes.into_iter().enumerate().rev() {
                let Err(setback) = outcome else { continue };
                let cause = format!("Node {}: {setback}.", context.name_of(sources.remove(at).part.node));
                saved.parts.remove(at);
                if sources.is_empty() {
                    return Err(Error::Invalid(cause));
                }
                restore.check(&saved, &cause, context)?;
                context.warn(format!("A part of snapshot {} was left out. {cause}", saved.snapshot));
            }
            frontier = sources.iter().filter_map(|source| source.batch.reached.clone()).min().unwrap_or(end.clone());
            self.write_restored(self.take_before(&frontier, &mut sources, table), table, context).await?;
            if self.services.log.current().table(table.id).is_none() {
                return Err(gone());
            }
            shown.reach(key::token_reached(&frontier));
        }
        Ok(())
    }

    /// Reads on if all that was read has been written.
    async fn refill(
        &self,
        name: &str,
        source: &mut Source<'_>,
        frontier: &[u8],
        max_bytes: u32,
    ) -> Result<(), Setback> {
        if source.batch.reached.as_deref() != Some(frontier) {
            return Ok(());
        }
        let Part { node, name: part, .. } = source.part;
        let read = DiskTask::ReadSnapshot { name: name.into(), part: part.into(), from: frontier.into(), max_bytes };
        let answer = self.ask_patiently(node, Verb::Admin(Admin::Disk(read)), self.services.log.current().epoch).await;
        let Answer::Rows(batch) = answer.map_err(|(_, setback)| setback)? else {
            return Err(Refusal::Failed("it did not answer with rows".into()).into());
        };
        source.batch = batch;
        Ok(())
    }

    fn take_before(&self, frontier: &[u8], sources: &mut [Source<'_>], table: &Table) -> Vec<Mutation> {
        let (me, mut mends) = (self.services.node, Mends::new(table.id));
        let (before, after) =
            (Span { end: frontier.into(), ..Span::all() }, Span { start: frontier.into(), ..Span::all() });
        for Source { batch, .. } in sources {
            let rows = batch.entries.take_while(|entry| entry.key() < frontier);
            for entry in rows.iter() {
                let retired = table.is_counter().then(|| retire_shards(entry.record));
                mends.add_row(me, entry.key(), retired.as_deref().unwrap_or(entry.record));
            }
            batch.deleted.iter().filter_map(|it| it.within(&before)).for_each(|it| mends.add_range(me, &it, &[]));
            batch.deleted = batch.deleted.iter().filter_map(|it| it.within(&after)).collect();
        }
        let mut mutations = mends.parcels.remove(&me).unwrap_or_default();
        mutations.sort_unstable_by(|a, b| a.as_bytes().cmp(b.as_bytes()));
        mutations.dedup();
        mutations
    }

    /// To all replicas or, while some are down, to a quorum.
    async fn write_restored(&self, mutations: Vec<Mutation>, table: &Table, context: &Context) -> Result<(), Error> {
        let (mut level, mut attempts) = (Consistency::All, 1);
        while !mutations.is_empty() {
            let own = self.begin(level, false);
            if own.metadata.table(table.id).is_none() {
                return Err(gone());
            }
            let origin = Origin::Table { holder: None };
            match self.replicate(mutations.clone(), WriteKind::UnloggedBatch, origin, &own.metadata, &own).await {
                Err(Error::Unavailable { .. }) if level == Consistency::All => {
                    context.warn(format!("Some replicas of {table} are down, and get its rows when they are back"));
                    level = Consistency::Quorum;
                }
                Err(Error::WriteTimeout { .. } | Error::Overloaded(_)) if attempts < WRITE_ATTEMPTS => attempts += 1,
                outcome => return outcome,
            }
        }
        Ok(())
    }
}

fn gone() -> Error {
    Error::Invalid("It was dropped or truncated meanwhile".into())
}

/// Gives counter shards names that are no node's. A replica that misses the restore would otherwise start its own
/// shard again from zero, and so overwrite the restored one.
fn retire_shards(stored: &[u8]) -> Vec<u8> {
    let (stored, mut retired) = (Record::new(stored), Vec::new());
    let rename = |path: &[u8]| if path.is_empty() { Vec::new() } else { [&[0], path].concat() };
    let paths: Vec<_> = stored.cells().map(|cell| rename(cell.path)).collect();
    record::write(&stored.header, stored.cells().zip(&paths).map(|(cell, path)| Cell { path, ..cell }), &mut retired);
    retired
}
