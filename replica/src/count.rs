//! Counter increments: the one write that reads first.
//!
//! A counter is the sum of its shards, one for each replica that has led an increment. The leader adds to its own
//! shard and writes the total with a higher timestamp, so from there on it is an ordinary write that may be repeated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gyre_model::mutation::{Edit, MutationBuilder};
use gyre_model::record::{self, Cell, CellKind, Header, Record};
use gyre_model::types::wire;
use gyre_model::{ColumnId, Mutation, Span, Stamp, Timestamp};
use gyre_ring::NodeId;
use gyre_ring::message::Refusal;
use gyre_storage::{Access, Class, Direction, Error, Snapshot};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{Replica, Trace, failed};

/// Rows share this many locks, by a hash of their keys.
const LOCKS: usize = 2048;

pub(crate) struct Counters {
    node: NodeId,
    locks: Vec<Arc<Mutex<()>>>,
}

impl Replica {
    /// Returns the mutation that it wrote, in which shards stand for the increments.
    pub(crate) async fn count(&self, increments: Mutation, trace: &mut Trace) -> Result<Mutation, Refusal> {
        let unfit = |error: Error| Refusal::Unfit(error.to_string());
        self.engine.check_writable().await.map_err(unfit)?;
        let guards = self.counters.lock(&increments).await;
        let (snapshot, node) = (self.snapshot(increments.table())?, self.counters.node);
        snapshot.check_intact(&[Span::under(increments.partition().to_vec())]).map_err(unfit)?;
        let shards = match add_to_shards(&snapshot, &increments, node, Access::NoWait) {
            Err(Error::WouldBlock) => {
                let add = move || add_to_shards(&snapshot, &increments, node, Access::Wait);
                self.engine.background().run(Class::Read, add).await
            }
            shards => {
                drop(snapshot);
                shards
            }
        };
        let shards = shards.map_err(unfit)?;
        // If the caller gives up, the next increment must still wait until it can see this one.
        self.engine.write_holding(std::slice::from_ref(&shards), Some(Box::new(guards))).await.map_err(failed)?;
        trace.note(|| "Added to this node's counter shard, and synced it to the commit log".into());
        self.note_appended(std::slice::from_ref(&shards), trace).await;
        Ok(shards)
    }
}

impl Counters {
    pub fn new(node: NodeId) -> Self {
        Self { node, locks: std::iter::repeat_with(Arc::default).take(LOCKS).collect() }
    }

    /// Takes the rows' locks in one order, so that two mutations cannot wait for each other.
    async fn lock(&self, mutation: &Mutation) -> Vec<OwnedMutexGuard<()>> {
        let seed = mutation.token().0 as u32 ^ mutation.table().0;
        let lock_of = |edit| match edit {
            Edit::Put { suffix, .. } => Some(murmur3::murmur3_32_of_slice(suffix, seed) as usize % LOCKS),
            Edit::Erase { .. } => None,
        };
        let (wanted, mut guards) = (mutation.edits().filter_map(lock_of).collect::<BTreeSet<_>>(), Vec::new());
        for at in wanted {
            guards.push(self.locks[at].clone().lock_owned().await);
        }
        guards
    }
}

/// What a mutation adds to one counter, and when.
#[derive(Clone, Copy)]
struct Increment {
    delta: i64,
    timestamp: Timestamp,
}

/// Deletions among the edits are kept as they are.
fn add_to_shards(snapshot: &Snapshot, mutation: &Mutation, node: NodeId, access: Access) -> Result<Mutation, Error> {
    let is_increment = |cell: &Cell<'_>| cell.kind == CellKind::Value && cell.path.is_empty();
    let mut out = MutationBuilder::new(mutation.table(), mutation.partition());
    let mut rows = BTreeMap::<&[u8], BTreeMap<ColumnId, Increment>>::new();
    for edit in mutation.edits() {
        match edit {
            Edit::Erase { start, end, deletion } => out.erase(&Span { start: start.into(), end: end.into() }, deletion),
            Edit::Put { suffix, record } => {
                let record = Record::new(record);
                for cell in record.cells().filter(is_increment) {
                    let nothing = Increment { delta: 0, timestamp: Timestamp::MIN };
                    let sum = rows.entry(suffix).or_default().entry(cell.column).or_insert(nothing);
                    sum.delta = sum.delta.wrapping_add(wire::counter(cell.value));
                    sum.timestamp = sum.timestamp.max(cell.stamp.timestamp);
                }
                let others = || record.cells().filter(|cell| !is_increment(cell));
                if record.header != Header::NONE || others().next().is_some() {
                    out.put_with(suffix, |out| record::write(&record.header, others(), out));
                }
            }
        }
    }

    let (mut cursor, path) = (snapshot.cursor(Direction::Forward, access), node.0.as_bytes());
    for (suffix, increments) in rows {
        let stored = Record::new(cursor.get(&[mutation.partition(), suffix].concat())?);
        let shard = |(column, increment)| (column, next_shard(&stored, column, path, increment));
        let shards: Vec<_> = increments.into_iter().map(shard).collect();
        let cells = shards.iter().map(|(column, (stamp, total))| Cell {
            column: *column,
            path,
            kind: CellKind::Value,
            stamp: *stamp,
            value: total,
        });
        out.put_with(suffix, |out| record::write(&Header::NONE, cells, out));
    }
    Ok(out.finish())
}

/// The stamp and value of the shard at `path` after an increment. It is newer than the shard before it and than every
/// deletion that bears on it, whatever the coordinators' clocks say.
fn next_shard(stored: &Record<'_>, column: ColumnId, path: &[u8], increment: Increment) -> (Stamp, [u8; 8]) {
    let (mut total, mut newest) = (increment.delta, stored.header.cover.max(stored.header.deletion).timestamp);
    for cell in stored.cells().filter(|cell| cell.column == column && (cell.path.is_empty() || cell.path == path)) {
        newest = newest.max(cell.stamp.timestamp);
        if cell.kind == CellKind::Value {
            total = total.wrapping_add(wire::counter(cell.value));
        }
    }
    (Stamp::forever(increment.timestamp.max(Timestamp(newest.0.saturating_add(1)))), total.to_be_bytes())
}
