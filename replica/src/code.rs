//! Users' code on a replica: its share of an aggregate, and the hooks for its own events, which can only log.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gyre_coprocessor::event::{self, Change, Kind};
use gyre_coprocessor::{Failure, Reduction, Runtime, Value};
use gyre_model::schema::Hook;
use gyre_model::{Filter, Mutation, Row, Seconds, Table, key, record};
use gyre_ring::message::{Batch, Reduce, Reduced, Refusal};
use gyre_ring::{Metadata, NodeId};
use gyre_storage::{Class, Snapshot};
use tokio::time::Instant;

use crate::{Replica, Trace};

/// After this long a reply is sent with the rows so far, before a broadcast would turn to another node.
const REDUCE_TIME: Duration = Duration::from_millis(200);

impl Replica {
    pub(crate) async fn reduce(
        &self,
        Reduce { read, aggregates }: Reduce,
        trace: &mut Trace,
    ) -> Result<Reduced, Refusal> {
        let (table, lua, is_traced) = (self.snapshot(read.table)?.table().clone(), self.lua.clone(), trace.is_on());
        let class = if read.broadcast { Class::Broadcast } else { Class::Read };
        // Where there are versions, a read gives whole partitions.
        let (filter, now) = (if table.is_versioned() { read.filter.clone() } else { Filter::ALL }, read.now);
        let batch = self.read(read, trace).await?;
        let job = move || {
            let lines = RefCell::new(Vec::new());
            let note = |line| lines.borrow_mut().push(line);
            let (mut reduction, tracer) = (Reduction::new(&lua, &aggregates), is_traced.then_some(&note as _));
            let reached = for_each_row(&table, &filter, now, batch, |row| reduction.add_row(row, tracer));
            (reached.and_then(|reached| Ok((reduction.into_partial(tracer)?, reached))), lines.take())
        };
        let (outcome, lines) = self.engine.background().run(class, job).await;
        lines.into_iter().for_each(|line| trace.note(|| line));
        match outcome {
            Ok((partial, reached)) => {
                trace.note(|| format!("Aggregated {} rows here, and sent only the partial result", partial.rows));
                Ok(Reduced { partial: Ok(partial), reached })
            }
            Err((at, Failure::Code(message))) => Ok(Reduced { partial: Err((at, message)), reached: None }),
            Err((_, busy)) => Err(Refusal::Failed(busy.to_string())),
        }
    }

    /// Calls the hooks for mutations that the commit log has taken.
    #[inline]
    pub(crate) async fn note_appended(&self, mutations: &[Mutation], trace: &mut Trace) {
        if self.has_append_hooks.load(Relaxed) {
            Box::pin(self.call_append_hooks(mutations, trace)).await;
        }
    }

    async fn call_append_hooks(&self, mutations: &[Mutation], trace: &mut Trace) {
        /// After this many calls, other tasks run.
        const CALLS_AT_ONCE: usize = 32;
        let (metadata, is_traced, mut calls) = (self.log.current(), trace.is_on(), 0usize);
        for mutation in mutations {
            let placed = metadata.table(mutation.table()).filter(|placed| placed.table.has_hook(&[Hook::OnAppend]));
            let Some(table) = placed.map(|placed| &*placed.table) else { continue };
            for Change { kind, row, .. } in event::changes(table, mutation) {
                let kind = Value::from(if kind == Kind::Put { "put" } else { "delete" });
                for observer in table.observers.iter().filter(|observer| observer.has(Hook::OnAppend)) {
                    {
                        let trace = RefCell::new(&mut *trace);
                        let note = |line| trace.borrow_mut().note(|| line);
                        self.lua.notify(observer, Hook::OnAppend, [&row, &kind], is_traced.then_some(&note as _));
                    }
                    calls += 1;
                    if calls.is_multiple_of(CALLS_AT_ONCE) {
                        tokio::task::yield_now().await;
                    }
                }
            }
        }
    }

    /// Calls the hooks for the node's start, and has the engine call those for flushes and compactions.
    pub(crate) fn start_node_hooks(&self, node: NodeId) {
        let (lua, log) = (self.lua.clone(), self.log.clone());
        notify(&lua, &log.current(), node, Hook::OnStart, Vec::new());
        self.engine.watch(Box::new(move |class, snapshot: &Snapshot| {
            let (metadata, table) = (log.current(), snapshot.table());
            let hook = match class {
                Class::Flush if metadata.table(table.id).is_some() => Hook::OnFlush,
                Class::Compaction if metadata.table(table.id).is_some() => Hook::OnCompaction,
                _ => return,
            };
            let disk_bytes = snapshot.sstables().iter().map(|sstable| sstable.disk_bytes()).sum::<u64>();
            let fields = vec![
                ("keyspace", table.keyspace.as_str().into()),
                ("table", table.name.as_str().into()),
                ("sstables", (snapshot.sstables().len() as i64).into()),
                ("disk_bytes", (disk_bytes as i64).into()),
            ];
            notify(&lua, &metadata, node, hook, fields);
        }));
    }
}

pub(crate) fn has_append_hooks(metadata: &Metadata) -> bool {
    metadata.schema.tables().any(|table| table.has_hook(&[Hook::OnAppend]))
}

fn notify<'a>(lua: &Runtime, metadata: &'a Metadata, node: NodeId, hook: Hook, mut fields: Vec<(&'a str, Value<'a>)>) {
    fields.extend(metadata.member(node).map(|member| ("node", member.name.as_str().into())));
    let event = Value::table(fields);
    for observer in metadata.schema.observers().filter(|observer| observer.has(hook)) {
        lua.notify(observer, hook, [&event, &Value::Nil], None);
    }
}

/// Gives `take` the rows of a reply that match, for as long as there is time. Returns where it ended, if not at the end.
fn for_each_row<E>(
    table: &Table,
    filter: &Filter,
    now: Seconds,
    batch: Batch,
    mut take: impl FnMut(&Row<'_>) -> Result<(), E>,
) -> Result<Option<Vec<u8>>, E> {
    let (started, mut statics, mut scratch) = (Instant::now(), record::EMPTY, Vec::new());
    let mut entries = batch.entries.iter().peekable();
    while let Some(entry) = entries.next() {
        let (partition, suffix) = key::split(entry.key());
        if suffix == key::STATIC {
            statics = entry.record;
            if entries.peek().is_some_and(|next| next.key().starts_with(partition)) {
                continue;
            }
        }
        let row = Row::new(table, entry.key(), entry.record, statics, now);
        if filter.matches(&row, &mut scratch) {
            take(&row)?;
            if started.elapsed() > REDUCE_TIME {
                return Ok(Some([entry.key(), &[0]].concat()));
            }
        }
    }
    Ok(batch.reached.clone())
}
