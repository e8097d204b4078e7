//! Logged batches. The batch is stored on two nodes before any of it is applied, so that losing one for good cannot
//! leave it half done, and removed once all of it is.
//!
//! Whoever still holds a batch applies it again, which is harmless if that was not needed, and leaves hints for the
//! replicas that it cannot reach.

use futures::future::join_all;
use gyre_cql::{Error, WriteKind};
use gyre_model::{Consistency, Mutation, codec, key};
use gyre_ring::NodeId;

use super::hints::Keeping;
use super::{Deliveries, Origin, write_error};
use crate::internal::{self, BATCHES};
use crate::quota::Nodes;
use crate::read::Query;
use crate::stored::{self, StoredRow};
use crate::{Context, Coordinator};

/// A batch is offered to this many other nodes, so that a slow one does not hold it up.
const OTHER_HOLDERS: usize = 2;

impl Coordinator {
    pub(super) async fn write_logged(&self, mutations: Vec<Mutation>, context: &Context) -> Result<(), Error> {
        let plans = self.plan(&mutations, &context.metadata, context)?;
        let on_same_nodes =
            plans.windows(2).all(|pair| pair[0].targets().len() == 1 && pair[0].targets() == pair[1].targets());
        let one_partition = mutations.windows(2).all(|pair| pair[0].partition() == pair[1].partition())
            && plans.windows(2).all(|pair| pair[0].targets() == pair[1].targets());
        if on_same_nodes || one_partition {
            // A replica applies all of one request or none, and a read compares whole partitions.
            return self.replicate(mutations, WriteKind::Batch, Origin::Client, &context.metadata, context).await;
        }

        let (id, timestamp) = (self.time_uuid(), self.unique_timestamp());
        let entry = internal::insert(&BATCHES, timestamp, &[id.as_bytes(), &codec::encode(&mutations), &[0]]);
        let mut holders = self.other_holders(&entry, context);
        holders.push(self.services.node);
        context.trace(|| "Storing the batch in the batch log".into());
        self.store_batch(&entry, &holders, holders.len().min(2), context).await?;
        self.replicate(mutations, WriteKind::Batch, Origin::Client, &context.metadata, context).await.map_err(
            |error| match error {
                Error::Unavailable { required, .. } => {
                    write_error(WriteKind::Batch, (0, required as usize), &[], context)
                }
                other => other,
            },
        )?;
        drop(self.send_to(
            &holders,
            &stored::removal(BATCHES.id, &[entry.partition(), key::ROWS].concat(), timestamp),
            context,
        ));
        Ok(())
    }

    async fn store_batch(
        &self,
        entry: &Mutation,
        nodes: &[NodeId],
        required: usize,
        context: &Context,
    ) -> Result<(), Error> {
        let (mut stores, mut stored, mut setbacks) = (self.send_to(nodes, entry, context), 0, Vec::new());
        while stored < required {
            match stores.next().await {
                Some((_, Ok(()))) => stored += 1,
                Some((node, Err(setback))) => setbacks.push((node, setback)),
                None => return Err(write_error(WriteKind::BatchLog, (stored, required), &setbacks, context)),
            }
        }
        Ok(())
    }

    /// Live nodes, nearest first and spread by the entry's token.
    fn other_holders(&self, entry: &Mutation, context: &Context) -> Nodes {
        let me = self.services.node;
        let mut others: Nodes = context.metadata.owners().map(|member| member.id).filter(|&node| node != me).collect();
        let turn = entry.token().0 as usize % others.len().max(1);
        others.rotate_left(turn);
        self.nearest_first(&others, &context.metadata).into_iter().take(OTHER_HOLDERS).collect()
    }

    fn send_to(&self, nodes: &[NodeId], mutation: &Mutation, context: &Context) -> Deliveries {
        let parcels = nodes.iter().map(|&node| (node, vec![mutation.clone()]));
        Deliveries::new(self, parcels, context.metadata.epoch, context)
    }

    /// Returns whether none of the batches that this node held is left.
    pub(crate) async fn replay_batches(&self) -> bool {
        let _turn = self.batch_replay.lock().await;
        let replay = async {
            let (mut query, mut is_complete) = (Some(Query::scan(&BATCHES)), true);
            while let Some(rows) = self.read_stored(&mut query).await? {
                let context = self.begin(Consistency::All, false);
                let outcomes = join_all(rows.iter().map(|row| self.replay_batch(row, &context))).await;
                let done: Vec<_> =
                    rows.iter().zip(outcomes).filter_map(|(row, is_done)| is_done.then_some(row)).collect();
                is_complete &= self.remove_stored(BATCHES.id, &done).await && done.len() == rows.len();
            }
            Ok::<_, Error>(is_complete)
        };
        replay.await.inspect_err(|error| tracing::warn!("cannot read the batch log: {error}")).unwrap_or(false)
    }

    async fn replay_batch(&self, row: &StoredRow, context: &Context) -> bool {
        // This node may be the only one that the coordinator reached.
        if row.values[2] == [0] && context.metadata.owners().any(|owner| owner.id != self.services.node) {
            let copy = internal::insert(&BATCHES, row.timestamp, &[&row.values[0], &row.values[1], &[1]]);
            if self.store_batch(&copy, &self.other_holders(&copy, context), 1, context).await.is_err() {
                return false;
            }
        }
        let mutations = codec::decode(&row.values[1]).expect("a stored batch was checksummed");
        let is_done =
            self.deliver_again(mutations, None, Keeping { since: row.timestamp, is_lasting: true }, context).await;
        if is_done {
            tracing::debug!(target: "recovery", "batch replayed");
        }
        is_done
    }
}
