//! The writes that a node still has in hand: those on their way, stored batches, and hints.
//!
//! Any of them may carry a value that has since been deleted, so they are all delivered before a tombstone is forgotten.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures::future::{BoxFuture, join_all};
use gyre_ring::message::{Answer, Errand, ErrandReport, Refusal, Verb};
use gyre_ring::{Courier, Metadata, NodeId};
use tokio::time::sleep;

use crate::peers::REPLY_TIMEOUT;
use crate::{Coordinator, Setback};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Held by all work that carries rows to a replica. It keeps the eras after it from ending.
#[derive(Default)]
pub(crate) struct Era(OnceLock<Arc<Era>>);

#[derive(Default)]
pub(crate) struct Eras(ArcSwap<Era>);

impl Eras {
    #[inline]
    pub fn enter(&self) -> Arc<Era> {
        self.0.load_full()
    }

    /// Returns once all the work that has begun so far is over.
    pub async fn outlast(&self) {
        let ended = {
            let next = Arc::new(Era::default());
            let ended = self.0.swap(next.clone());
            ended.0.get_or_init(|| next);
            Arc::downgrade(&ended)
        };
        while ended.strong_count() > 0 {
            sleep(POLL_INTERVAL).await;
        }
    }
}

impl Courier for Coordinator {
    fn run(&self, errand: Errand) -> BoxFuture<'_, Result<Answer, Refusal>> {
        Box::pin(async move {
            match errand {
                Errand::Finish if self.settle_rounds().await => self.eras.outlast().await,
                Errand::Drain if self.drain().await => {}
                Errand::Finish | Errand::Drain => {
                    return Err(Refusal::Failed("it holds writes that it cannot deliver yet".into()));
                }
                Errand::Report => return Ok(Answer::Errands(self.errand_report())),
            }
            Ok(Answer::Done)
        })
    }
}

impl Coordinator {
    /// Delivers the batches and hints that this node has stored, and returns whether none of them is left.
    pub(crate) async fn drain(&self) -> bool {
        // A batch may end as hints, and so may a hint from before the ring changed.
        let are_batches_done = self.replay_batches().await;
        self.replay_hints(|_| true).await && self.replay_hints(|_| true).await && are_batches_done
    }

    /// Returns once each write that this node has begun to send has arrived, failed, or been stored as a hint.
    pub async fn finish_writes(&self) {
        self.eras.outlast().await;
    }

    /// What this node says of its hints, repairs and queries.
    pub fn errand_report(&self) -> ErrandReport {
        let metadata = self.services.log.current();
        let repairs = self.repairs.list(|table| metadata.table(table).is_some());
        ErrandReport { hints: self.hints.pending(), repairs, queries: self.activity.recent_queries() }
    }

    /// The same from each node.
    pub async fn errand_reports(&self, metadata: &Metadata) -> Vec<(NodeId, Result<ErrandReport, Setback>)> {
        let ask = async |node| match self
            .ask_within(REPLY_TIMEOUT, node, Verb::Errand(Errand::Report), metadata.epoch, None)
            .await
        {
            Ok(Answer::Errands(report)) => (node, Ok(report)),
            Ok(_) => unreachable!("an errand's report is answered as such"),
            Err(setback) => (node, Err(setback)),
        };
        join_all(metadata.in_service().into_iter().map(ask)).await
    }
}
