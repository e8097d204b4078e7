//! What each stage of a move asks of this node.

use std::pin::pin;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use futures::future::{Either, select};
use gyre_model::{TableId, Token, TokenRange};
use gyre_ring::message::PAXOS_TABLE;
use gyre_ring::{Change, Epoch, Metadata, Move, Stage, Step, Transfer};
use tokio::time::{Instant, sleep, timeout};

use super::{PATIENCE, POLL_INTERVAL, Tidying};
use crate::{Coordinator, Reconciled};

const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// Between two tries at a duty other than copying.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
/// How long a node that could not take its ranges keeps the next attempt from starting.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(60);

impl Coordinator {
    pub(super) async fn do_duties(&self, tidying: &Tidying) {
        loop {
            let metadata = self.services.log.current();
            let Some(moving) = metadata.moving.as_ref().filter(|moving| moving.awaits(self.services.node)) else {
                self.next_epoch(&metadata).await;
                continue;
            };
            let is_done = self.do_duty(&metadata, moving, tidying).await;
            if !is_done && moving.stage != Stage::Copying {
                let (change, stage) = (metadata.describe(&moving.goal), moving.stage);
                tracing::warn!(
                    "{change}: {stage:?} waits for a node that is down, or for a disk that is full or damaged"
                );
                _ = timeout(RETRY_INTERVAL, self.next_epoch(&metadata)).await;
            } else if !(is_done && self.report(moving.since, 100).await) {
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// Returns whether it is done. Where a stage only has to be heard of, it is.
    async fn do_duty(&self, metadata: &Metadata, moving: &Move, tidying: &Tidying) -> bool {
        let me = self.services.node;
        match moving.stage {
            Stage::Preparing => self.discard_foreign(tidying).await && self.settle_foreign_rounds().await,
            Stage::Announcing => self.settle_foreign_rounds().await,
            Stage::Copying => {
                tidying.finished().await;
                tracing::info!("fetching data for: {}", metadata.describe(&moving.goal));
                let is_over = |now: &Metadata| now.moving.as_ref().is_none_or(|now| now.since != moving.since);
                let outcome =
                    match select(pin!(self.services.log.until(is_over)), pin!(self.fetch_all(metadata, moving.since)))
                        .await
                    {
                        Either::Left(_) => return false,
                        Either::Right((outcome, _)) => outcome,
                    };
                if let Err(cause) = &outcome {
                    self.roll_back(moving.since, cause).await;
                    sleep(REST_AFTER_FAILURE).await;
                }
                outcome.is_ok()
            }
            Stage::Switching if !metadata.is_owner(me) => {
                // A write that is still on its way may yet become a hint.
                self.eras.outlast().await;
                self.drain().await
            }
            Stage::Switching => true,
        }
    }

    /// Fetches each table of each range that this node is to get, and tells the log how far it is.
    async fn fetch_all(&self, metadata: &Metadata, since: Epoch) -> Result<(), String> {
        let transfers: Vec<_> = metadata.transfers().into_iter().filter(|it| it.to == self.services.node).collect();
        let tables = |transfer: &Transfer| {
            metadata.schema.keyspaces[&transfer.keyspace].tables.values().map(|table| table.id).chain([PAXOS_TABLE])
        };
        let parts: Vec<_> = transfers.iter().flat_map(|it| tables(it).map(move |table| (it, table))).collect();
        let percent = AtomicU8::new(0);
        let fetch = async {
            let total: f64 = parts.iter().map(|(transfer, _)| transfer.range.width()).sum();
            let mut done = 0.0;
            for &(transfer, table) in &parts {
                let advance = |reached: Token| {
                    let within = TokenRange { end: reached, ..transfer.range }.width();
                    percent.store(((done + within) / total * 99.0) as u8, Relaxed);
                };
                self.fetch(table, transfer, advance).await?;
                done += transfer.range.width();
            }
            Ok(())
        };
        let report = async {
            let mut reported = 0;
            loop {
                sleep(REPORT_INTERVAL).await;
                let now = percent.load(Relaxed);
                if now > reported && self.report(since, now).await {
                    reported = now;
                }
            }
        };
        select(pin!(fetch), pin!(report)).await.factor_first().0
    }

    /// It waits for a source that is down, but gives up if it keeps failing in one place while all are up.
    async fn fetch(&self, table: TableId, transfer: &Transfer, advance: impl Fn(Token)) -> Result<(), String> {
        let (mut left, mut failing_since) = (transfer.range, None);
        // A table that is truncated gets a new id, and all that is written to that reaches both sides.
        while table < TableId::FIRST_FOR_USERS || self.services.log.current().table(table).is_some() {
            let (range, mut has_advanced) = (left, false);
            let note = |done: &Reconciled| {
                (left.start, has_advanced) = (done.reached, has_advanced || done.mended_rows > 0);
                advance(done.reached);
            };
            let Err((node, setback)) = self.reconcile(table, range, &transfer.from, &[transfer.to], note).await else {
                break;
            };
            tracing::debug!(target: "recovery", %node, %setback, "range copy retried");
            if has_advanced || left != range || self.live(&transfer.from).len() < transfer.from.len() {
                failing_since = None;
            } else if failing_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
                let name = self.services.log.current().name_of(node).to_owned();
                return Err(format!("cannot copy keyspace {}. Node {name}: {setback}", transfer.keyspace));
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    async fn report(&self, since: Epoch, percent: u8) -> bool {
        let step = Step::Report { node: self.services.node, since, percent };
        self.services.log.propose(Change::Ring(step)).await.is_ok()
    }
}
