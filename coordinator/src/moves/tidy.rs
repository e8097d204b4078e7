//! Dropping the data of ranges that this node no longer holds.

use gyre_model::TokenRange;
use gyre_ring::message::{Admin, Verb};
use gyre_ring::{NodeId, Placement};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::PATIENCE;
use crate::Coordinator;

/// Locked while data is dropped, by metadata that may have grown old meanwhile. So a node fetches nothing until then.
#[derive(Default)]
pub(super) struct Tidying(Mutex<()>);

impl Tidying {
    pub async fn finished(&self) {
        drop(self.0.lock().await);
    }
}

impl Coordinator {
    /// Looks when the node starts, and after each move or rollback.
    pub(super) async fn keep_tidy(&self, tidying: &Tidying) {
        loop {
            let metadata = self.services.log.current();
            // A node that leaves keeps its data, which costs nothing and may yet be of use to its operator.
            while metadata.is_owner(self.services.node) && !self.discard_foreign(tidying).await {
                sleep(PATIENCE).await;
            }
            self.services.log.until(|now| now.placed_at != metadata.placed_at).await;
        }
    }

    /// Returns whether all is gone.
    pub(super) async fn discard_foreign(&self, tidying: &Tidying) -> bool {
        let _tidying = tidying.0.lock().await;
        let (me, metadata, mut is_tidy) = (self.services.node, self.services.log.current(), true);
        for table in metadata.schema.tables() {
            let ranges = foreign_ranges(&metadata.table(table.id).expect("every table is placed").placement, me);
            if !ranges.is_empty()
                && let Err(setback) =
                    self.ask(me, Verb::Admin(Admin::Discard(table.id, ranges)), metadata.epoch, None).await
            {
                tracing::warn!("cannot yet drop the ranges of {table} that other nodes have taken: {setback}");
                is_tidy = false;
            }
        }
        is_tidy
    }
}

/// Where `node` is neither read nor written.
fn foreign_ranges(placement: &Placement, node: NodeId) -> Vec<TokenRange> {
    placement.write_ranges().into_iter().filter(|range| !placement.write_replicas(range.end).contains(&node)).collect()
}
