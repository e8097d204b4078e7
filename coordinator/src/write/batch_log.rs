//! Logged batches. The batch is stored on other nodes before any of it is applied, and removed once all of it is.
//! Whoever still holds a batch applies it again, which is harmless if that was not needed.

use std::time::Duration;

use gyre_cql::{Error, WriteKind};
use gyre_model::mutation::{MutationBuilder, RowBuilder};
use gyre_model::{Consistency, Mutation, Row, Timestamp, codec, key};
use gyre_ring::NodeId;
use tokio::time::{Instant, sleep};

use super::{Deliveries, write_error};
use crate::internal::{self, BATCHES};
use crate::quota::Nodes;
use crate::read::{Flow, Query, Sink};
use crate::{Context, Coordinator};

const HOLDERS: usize = 2;
/// How often a node looks for batches that were left to it. It also looks when a node goes down or comes back.
const REPLAY_INTERVAL: Duration = Duration::from_secs(10);
const LIVENESS_INTERVAL: Duration = Duration::from_millis(500);
/// How many bytes of stored batches are held in memory at a time, give or take one batch.
const REPLAY_BYTES: usize = 4 << 20;

impl Coordinator {
    pub(super) async fn write_logged(&self, mutations: Vec<Mutation>, context: &Context) -> Result<(), Error> {
        let plans = self.plan(&mutations, &context.metadata, context)?;
        let on_same_nodes =
            plans.windows(2).all(|pair| pair[0].targets().len() == 1 && pair[0].targets() == pair[1].targets());
        let one_partition = mutations.windows(2).all(|pair| pair[0].partition() == pair[1].partition())
            && plans.windows(2).all(|pair| pair[0].targets() == pair[1].targets());
        if on_same_nodes || one_partition {
            // A replica applies all of one request or none, and a read compares whole partitions.
            return self.replicate(mutations, WriteKind::Batch, None, &context.metadata, context).await;
        }

        let (id, timestamp) = (self.time_uuid(), self.unique_timestamp());
        let entry = internal::insert(&BATCHES, timestamp, &[id.as_bytes(), &codec::encode(&mutations)]);
        let holders = self.choose_holders(&entry, context);
        context.trace(|| "Storing the batch in the batch log".into());
        let mut stores = self.send_to(&holders, &entry, context);
        let mut setbacks = Vec::new();
        loop {
            match stores.next().await {
                Some((_, Ok(()))) => break,
                Some((node, Err(setback))) => setbacks.push((node, setback)),
                None => return Err(write_error(WriteKind::BatchLog, (0, 1), &setbacks, context)),
            }
        }
        self.replicate(mutations, WriteKind::Batch, None, &context.metadata, context).await.map_err(
            |error| match error {
                Error::Unavailable { required, .. } => {
                    write_error(WriteKind::Batch, (0, required as usize), &[], context)
                }
                other => other,
            },
        )?;
        drop(self.send_to(&holders, &removal(entry.partition(), timestamp), context));
        Ok(())
    }

    /// Other live nodes, nearest first and spread by the entry's token, or else this one.
    fn choose_holders(&self, entry: &Mutation, context: &Context) -> Nodes {
        let me = self.services.node;
        let mut others: Nodes = context.metadata.owners().map(|member| member.id).filter(|&node| node != me).collect();
        let turn = entry.token().0 as usize % others.len().max(1);
        others.rotate_left(turn);
        self.nearest_first(&others, &context.metadata).into_iter().chain([me]).take(HOLDERS).collect()
    }

    fn send_to(&self, nodes: &[NodeId], mutation: &Mutation, context: &Context) -> Deliveries {
        let parcels = nodes.iter().map(|&node| (node, vec![mutation.clone()]));
        Deliveries::new(self, parcels, context.metadata.epoch, context)
    }

    pub(crate) async fn replay_batches(&self) {
        let (mut was_live, mut due) = (Nodes::new(), Instant::now());
        loop {
            let members: Nodes = self.services.log.current().members.iter().map(|member| member.id).collect();
            let live = self.live(&members);
            if live != was_live || due <= Instant::now() {
                if let Err(error) = self.replay_stored().await {
                    tracing::warn!("cannot read the batch log: {error}");
                }
                (was_live, due) = (live, Instant::now() + REPLAY_INTERVAL);
            }
            sleep(LIVENESS_INTERVAL).await;
        }
    }

    /// Replays the batches that this node holds, and returns whether it holds none.
    pub(crate) async fn hand_over_batches(&self) -> bool {
        let (query, mut left) = (Query::scan(&BATCHES), Stored::default());
        let context = self.begin(Consistency::One, false);
        self.replay_stored().await.is_ok()
            && self.read(&query, &mut left, &context).await.is_ok()
            && left.batches.is_empty()
    }

    async fn replay_stored(&self) -> Result<(), Error> {
        let mut query = Query::scan(&BATCHES);
        loop {
            let mut stored = Stored::default();
            query.from = self.read(&query, &mut stored, &self.begin(Consistency::One, false)).await?;
            for (partition, timestamp, mut mutations) in stored.batches {
                // The batch may name tables that this node has not heard of yet, which are not to be taken for dropped.
                let is_known =
                    |context: &Context, mutation: &Mutation| context.metadata.table(mutation.table()).is_some();
                let mut context = self.begin(Consistency::All, false);
                if !mutations.iter().all(|mutation| is_known(&context, mutation)) {
                    let Ok(()) = self.services.log.catch_up().await else { continue };
                    context = self.begin(Consistency::All, false);
                    mutations.retain(|mutation| is_known(&context, mutation));
                }
                if self.deliver_to_all(mutations, &context).await {
                    self.send_to(&[self.services.node], &removal(&partition, timestamp), &context).next().await;
                }
            }
            if query.from.is_none() {
                return Ok(());
            }
        }
    }

    /// Sends each mutation to those of its replicas that are up, and returns whether all replicas have it.
    async fn deliver_to_all(&self, mutations: Vec<Mutation>, context: &Context) -> bool {
        let mut complete = true;
        for mutation in mutations {
            let Some(placed) = context.metadata.table(mutation.table()) else { continue };
            let mut deliveries = self.send_to(&placed.placement.write_replicas(mutation.token()), &mutation, context);
            while let Some((_, outcome)) = deliveries.next().await {
                complete &= outcome.is_ok();
            }
        }
        complete
    }
}

fn removal(partition: &[u8], timestamp: Timestamp) -> Mutation {
    let mut row = RowBuilder::new(timestamp, timestamp.seconds(), 0);
    row.delete_row();
    let mut mutation = MutationBuilder::new(BATCHES.id, partition);
    mutation.put(key::ROWS, &row);
    mutation.finish()
}

#[derive(Default)]
struct Stored {
    batches: Vec<(Vec<u8>, Timestamp, Vec<Mutation>)>,
    bytes: usize,
}

impl Sink for Stored {
    fn wanted(&self) -> usize {
        if self.bytes < REPLAY_BYTES { 100 } else { 0 }
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        let cell = row.cells(1).next().expect("a stored batch has its mutations");
        let mutations = codec::decode(cell.value).expect("a stored batch was checksummed");
        self.batches.push((key::split(row.key()).0.to_vec(), cell.stamp.timestamp, mutations));
        self.bytes += cell.value.len();
        Flow::Next
    }
}
