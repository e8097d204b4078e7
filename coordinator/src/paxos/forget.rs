//! Keeps acceptors' state from piling up. A partition's row is deleted only when every replica has taken the last
//! message of an operation, so that none is left with an older vote that could come back.
//!
//! That is the usual case, and the coordinator sends such deletions in batches. For what is left, as after a crash,
//! each node now and then runs an operation that writes nothing on the partitions that it still has rows for.

use std::collections::BTreeMap;
use std::future::ready;
use std::time::Duration;

use futures::future::{join, join_all};
use gyre_cql::Error;
use gyre_model::types::number;
use gyre_model::{Consistency, Mutation, Row, TableId, Timestamp, key};
use gyre_ring::message::{PAXOS_TABLE, Verb, paxos_suffix, paxos_table};
use gyre_ring::{Metadata, NodeId, Placed};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::proposer::Proposer;
use super::{Decision, Seen, Transaction};
use crate::peers::REPLY_TIMEOUT;
use crate::quota::Nodes;
use crate::read::{Flow, Query, Sink};
use crate::{Context, Coordinator, stored};

/// A row stays for one to two of these, in which a proposer that was interrupted can learn from it what became of its write.
const LINGER: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);
const PARTITIONS_AT_ONCE: usize = 32;
const DELETIONS_PER_WRITE: usize = 512;
const SHARDS: usize = 16;

/// By table and partition, the last ballot that all replicas are done with, and those replicas.
type Ballots = BTreeMap<(TableId, Vec<u8>), (Timestamp, Nodes)>;

#[derive(Default)]
pub(crate) struct Finished([Mutex<Ballots>; SHARDS]);

impl Finished {
    pub(super) fn add(&self, table: TableId, partition: Vec<u8>, ballot: Timestamp, replicas: Nodes) {
        let mut shard = self.0[key::token(&partition).0 as usize % SHARDS].lock();
        let known = shard.entry((table, partition)).or_insert((Timestamp::MIN, Nodes::new()));
        if known.0 < ballot {
            *known = (ballot, replicas);
        }
    }

    /// Takes them all, as the deletions that each node is to be sent.
    fn take(&self) -> BTreeMap<NodeId, Vec<Mutation>> {
        let mut parcels = BTreeMap::<_, Vec<_>>::new();
        for ((table, partition), (ballot, replicas)) in
            self.0.iter().flat_map(|shard| std::mem::take(&mut *shard.lock()))
        {
            let deletion = deletion(table, &partition, ballot);
            replicas.into_iter().for_each(|node| parcels.entry(node).or_default().push(deletion.clone()));
        }
        parcels
    }
}

impl Coordinator {
    pub(crate) async fn forget_rounds(&self) {
        let send_finished = async {
            loop {
                let parcels = self.finished.take();
                sleep(LINGER).await;
                join_all(parcels.into_iter().map(|(node, deletions)| self.delete_state(node, deletions))).await;
            }
        };
        let sweep = async {
            loop {
                sleep(SWEEP_INTERVAL).await;
                self.settle_rounds().await;
            }
        };
        join(send_finished, sweep).await;
    }

    /// Finishes or rules out the proposals that this node holds. Returns whether it could, which takes all replicas.
    pub async fn settle_rounds(&self) -> bool {
        self.settle_rows(|_, _| true).await
    }

    /// The same for the partitions of which this node is no replica. Their replicas may have ruled such a proposal out
    /// and forgotten it, so it must be gone before a move makes it count again, here or in a copy.
    pub(crate) async fn settle_foreign_rounds(&self) -> bool {
        self.settle_rows(|row, metadata| !row.replicas(metadata).contains(&self.services.node)).await
    }

    async fn settle_rows(&self, is_wanted: impl Fn(&Leftover, &Metadata) -> bool) -> bool {
        let (mut query, before) = (Query::scan(paxos_table()), self.services.clock.now());
        let (mut has_waited, mut is_complete) = (false, true);
        loop {
            let (context, mut leftovers) =
                (self.begin(Consistency::One, false), Leftovers { before, rows: Vec::new() });
            let Ok(next) = self.read(&query, &mut leftovers, &context).await else { return false };
            leftovers.rows.retain(|row| is_wanted(row, &context.metadata));
            if !leftovers.rows.is_empty() && !std::mem::replace(&mut has_waited, true) {
                // Most are about to be deleted.
                sleep(3 * LINGER).await;
                continue;
            }
            let outcomes = join_all(leftovers.rows.iter().map(|row| self.settle_row(row, &context))).await;
            is_complete &= outcomes.iter().all(Result::is_ok);
            query.from = next;
            if query.from.is_none() {
                return is_complete;
            }
        }
    }

    async fn settle_row(&self, row: &Leftover, context: &Context) -> Result<(), Error> {
        let (Leftover { table, partition, .. }, me, mut ballot) = (row, self.services.node, row.ballot);
        let replicas = row.replicas(&context.metadata);
        if let Some(placed) = context.metadata.table(*table).filter(|_| !replicas.is_empty()) {
            // Only a round among all replicas is sure to meet the majorities of both serial levels.
            let transaction = Transaction { table: &placed.table, partition, suffixes: &[], serial: Consistency::All };
            let nothing = |seen: Seen| ready(Ok(Decision { mutations: Vec::new(), outcome: seen.timestamp }));
            ballot = Proposer::new(self, &transaction, context)?.run(nothing).await?;
            tracing::debug!(target: "recovery", "idle paxos state settled");
            if replicas.contains(&me) {
                return Ok(());
            }
        } else if table.0 >= context.metadata.schema.unused_id(0) {
            return Ok(());
        }
        // This node is no longer a replica, or the table is gone.
        self.delete_state(me, vec![deletion(*table, partition, ballot)]).await;
        Ok(())
    }

    /// What does not arrive is left to that node's sweep.
    async fn delete_state(&self, node: NodeId, deletions: Vec<Mutation>) {
        for chunk in deletions.chunks(DELETIONS_PER_WRITE) {
            let (write, epoch) = (Verb::Write(chunk.to_vec()), self.services.log.current().epoch);
            if self.ask_within(REPLY_TIMEOUT, node, write, epoch, None).await.is_err() {
                return;
            }
        }
    }
}

/// It is dated by the ballot, so it is kept until the acceptor's horizon has passed that.
fn deletion(table: TableId, partition: &[u8], ballot: Timestamp) -> Mutation {
    let mutation = stored::removal(PAXOS_TABLE, &[partition, &paxos_suffix(table)].concat(), ballot);
    // The builder's buffer is many times its size.
    Mutation::from_bytes(mutation.as_bytes().to_vec().into())
}

/// Rows that hold a ballot from before a sweep began.
struct Leftovers {
    before: Timestamp,
    rows: Vec<Leftover>,
}

struct Leftover {
    table: TableId,
    partition: Vec<u8>,
    /// Its highest.
    ballot: Timestamp,
}

impl Leftover {
    fn replicas(&self, metadata: &Metadata) -> Nodes {
        let of_partition =
            |placed: &Placed| Nodes::from(&*placed.placement.write_replicas(key::token(&self.partition)));
        metadata.table(self.table).map(of_partition).unwrap_or_default()
    }
}

impl Sink for Leftovers {
    fn wanted(&self) -> usize {
        PARTITIONS_AT_ONCE - self.rows.len()
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        let cells = || (2..row.table().columns().len()).flat_map(|column| row.cells(column));
        if cells().any(|cell| cell.stamp.timestamp < self.before) {
            let ballot = cells().map(|cell| cell.stamp.timestamp).fold(Timestamp::MIN, Ord::max);
            let table = TableId(number::integer(&row.value(1).expect("it is in the key")) as u32);
            self.rows.push(Leftover { table, partition: key::split(row.key()).0.to_vec(), ballot });
        }
        Flow::Next
    }
}
