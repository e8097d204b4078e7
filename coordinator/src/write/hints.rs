//! Hints: writes that a replica missed, kept on the coordinator's disk until they can be delivered.
//!
//! They only shorten the time for which replicas differ, so they are bounded in age and size, and repair does the rest.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use gyre_cql::Error;
use gyre_model::{Consistency, Mutation, Span, Timestamp, codec, key};
use gyre_ring::message::{Admin, PendingHints, Verb};
use gyre_ring::{Epoch, NodeId};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::internal::{self, HINTS};
use crate::read::{Query, Target};
use crate::stored::StoredRow;
use crate::{Context, Coordinator};

pub(super) const MAX_AGE: Duration = Duration::from_secs(3 * 3600);
/// For a hint that may be the only copy of its write.
const MAX_LASTING_AGE: Duration = Duration::from_secs(10 * 24 * 3600);
/// For all of a node's hints together.
const MAX_BYTES: u64 = 1 << 30;
/// After a replay has removed this much, the table is compacted to give the space back.
const COMPACTION_BYTES: u64 = 1 << 20;

/// The columns of [`HINTS`].
const TARGET: usize = 0;
const ID: usize = 1;
const MUTATIONS: usize = 2;
const EPOCH: usize = 3;
const LASTING: usize = 4;

/// How a hint is to be kept.
#[derive(Clone, Copy)]
pub(crate) struct Keeping {
    /// When its write was made.
    pub since: Timestamp,
    /// Whether no replica may have the write.
    pub is_lasting: bool,
}

#[derive(Default)]
pub(crate) struct Hints {
    pending: Mutex<BTreeMap<NodeId, PendingHints>>,
    /// Held during a replay. It says whether `pending` includes the hints of earlier runs of the node.
    is_counted: tokio::sync::Mutex<bool>,
}

impl Hints {
    pub fn pending(&self) -> Vec<(NodeId, PendingHints)> {
        self.pending.lock().iter().map(|(&node, &pending)| (node, pending)).collect()
    }

    /// Returns false, and adds nothing, if that would pass `max_bytes`.
    fn add(&self, target: NodeId, PendingHints { count, bytes }: PendingHints, max_bytes: u64) -> bool {
        let mut all = self.pending.lock();
        let has_room = all.values().map(|pending| pending.bytes).sum::<u64>() + bytes <= max_bytes;
        if has_room {
            let pending = all.entry(target).or_default();
            *pending = PendingHints { count: pending.count + count, bytes: pending.bytes + bytes };
        }
        has_room
    }

    fn remove(&self, target: NodeId, bytes: usize) {
        let mut all = self.pending.lock();
        match all.get_mut(&target) {
            Some(PendingHints { count: count @ 2.., bytes: total }) => {
                (*count, *total) = (*count - 1, total.saturating_sub(bytes as u64));
            }
            _ => _ = all.remove(&target),
        }
    }
}

impl Coordinator {
    /// Returns whether the hint is on disk. `epoch` is that of the metadata which made `target` a replica.
    pub(crate) async fn hint(&self, target: NodeId, mutations: &[Mutation], epoch: Epoch, keeping: Keeping) -> bool {
        let mutations = codec::encode(&mutations);
        if !self.hints.add(target, PendingHints { count: 1, bytes: mutations.len() as u64 }, MAX_BYTES) {
            tracing::debug!(target: "recovery", %target, "hint refused for lack of room");
            self.activity.hints_dropped.add(1);
            return false;
        }
        let (id, planned, lasting) = (self.time_uuid(), epoch.0.to_be_bytes(), [u8::from(keeping.is_lasting)]);
        let row = internal::insert(
            &HINTS,
            keeping.since,
            &[target.0.as_bytes(), id.as_bytes(), &mutations, &planned, &lasting],
        );
        let is_stored = self.ask(self.services.node, Verb::Write(vec![row]), epoch, None).await.is_ok();
        if is_stored {
            tracing::debug!(target: "recovery", %target, "hint stored");
            self.activity.hints_stored.add(1);
        } else {
            self.hints.remove(target, mutations.len());
        }
        is_stored
    }

    /// Offers their hints to the nodes that are `wanted`, drops those that are too old, and returns whether none of
    /// the hints that these nodes had is left.
    pub(crate) async fn replay_hints(&self, wanted: impl Fn(NodeId) -> bool) -> bool {
        let mut is_counted = self.hints.is_counted.lock().await;
        let replay = async {
            if !*is_counted {
                self.count_earlier_hints().await?;
                *is_counted = true;
            }
            let mut is_complete = true;
            for (target, _) in self.hints.pending().into_iter().filter(|&(target, _)| wanted(target)) {
                is_complete &= self.replay_hints_for(target).await?;
            }
            Ok::<_, Error>(is_complete)
        };
        replay.await.inspect_err(|error| tracing::warn!("cannot read the hints: {error}")).unwrap_or(false)
    }

    async fn count_earlier_hints(&self) -> Result<(), Error> {
        let (own, mut query) = (self.time_uuid(), Some(Query::scan(&HINTS)));
        let mut earlier = BTreeMap::<NodeId, PendingHints>::new();
        while let Some(rows) = self.read_stored(&mut query).await? {
            // The second half of an id names the run that made it.
            for row in rows.iter().filter(|row| row.values[ID][8..] != own.as_bytes()[8..]) {
                let sum = earlier.entry(target_of(row)).or_default();
                (sum.count, sum.bytes) = (sum.count + 1, sum.bytes + row.values[MUTATIONS].len() as u64);
            }
        }
        earlier.into_iter().for_each(|(target, hints)| _ = self.hints.add(target, hints, u64::MAX));
        Ok(())
    }

    async fn replay_hints_for(&self, target: NodeId) -> Result<bool, Error> {
        let partitions = vec![key::partition(&[target.0.as_bytes()])?];
        let mut query =
            Some(Query::new(&HINTS, Target::Partitions { partitions, slices: vec![Span::under(Vec::new())] }));
        let (mut is_complete, mut removed_bytes) = (true, 0);
        while let Some(rows) = self.read_stored(&mut query).await? {
            let context = self.begin(Consistency::All, false);
            let outcomes = join_all(rows.iter().map(|row| self.replay_hint(row, &context))).await;
            let done: Vec<_> = rows.iter().zip(outcomes).filter_map(|(row, is_done)| is_done.then_some(row)).collect();
            if !self.remove_stored(HINTS.id, &done).await {
                return Ok(false);
            }
            for bytes in done.iter().map(|row| row.values[MUTATIONS].len()) {
                self.hints.remove(target, bytes);
                removed_bytes += bytes as u64;
            }
            is_complete &= done.len() == rows.len();
            // A node that is up and fails is left in peace. For one that is down, later hints may be too old.
            if !is_complete && self.services.transport.is_up(target) {
                break;
            }
        }
        if removed_bytes >= COMPACTION_BYTES {
            self.ask_all(&[self.services.node], Admin::Compact(vec![HINTS.id]), Epoch::default()).await;
        }
        Ok(is_complete)
    }

    /// Returns whether the hint is no longer needed.
    async fn replay_hint(&self, row: &StoredRow, context: &Context) -> bool {
        let (target, keeping) =
            (target_of(row), Keeping { since: row.timestamp, is_lasting: row.values[LASTING] == [1] });
        if context.age_of(keeping.since) > if keeping.is_lasting { MAX_LASTING_AGE } else { MAX_AGE } {
            tracing::debug!(target: "recovery", %target, "hint expired");
            self.activity.hints_dropped.add(1);
            return true;
        }
        if !self.is_ready_for_hints(target, &context.metadata) {
            return false;
        }
        let mutations = codec::decode(&row.values[MUTATIONS]).expect("a hint was checksummed");
        let only = (Epoch(row.number(EPOCH)) >= context.metadata.placed_at).then_some(target);
        let is_done = self.deliver_again(mutations, only, keeping, context).await;
        self.activity.hints_delivered.add(is_done.into());
        match (is_done, only) {
            (true, Some(_)) => tracing::debug!(target: "recovery", %target, "hint replayed"),
            (true, None) => tracing::debug!(target: "recovery", %target, "hint rerouted"),
            (false, _) => {}
        }
        is_done
    }
}

fn target_of(row: &StoredRow) -> NodeId {
    NodeId(Uuid::from_slice(&row.values[TARGET]).expect("a hint names its target"))
}
