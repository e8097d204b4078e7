//! The replicas that a scan reads from, and what it does when one of them fails, lags or is slow.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use gyre_cql::{Acknowledged, Error};
use gyre_ring::message::{Answer, Batch, Read, Refusal, Verb};
use gyre_ring::{Metadata, NodeId};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::route::Route;
use super::{Extent, Query};
use crate::peers::REPLY_TIMEOUT;
use crate::quota::Nodes;
use crate::{Context, Coordinator, Setback};

/// How long a replica may take before another is tried, if there is one. It doubles each time.
const KEYED_PATIENCE: Duration = Duration::from_millis(100);
const BROADCAST_PATIENCE: Duration = Duration::from_secs(1);
/// Beyond this, a read waits for the replica that it has.
const LONGEST_PATIENCE: Duration = Duration::from_secs(1);

pub(super) type Trouble = (NodeId, Setback);

pub(super) struct Sources<'a> {
    pub coordinator: &'a Coordinator,
    pub query: &'a Query<'a>,
    pub context: &'a Context,
    pub extent: Extent<'a>,
    /// Metadata that a replica showed to be newer than the context's.
    newer: Option<Arc<Metadata>>,
    /// Nodes that are not asked again.
    failed: Vec<Trouble>,
    /// Nodes that have outlasted the patience, and have not answered since.
    tardy: Mutex<Nodes>,
    patience: Duration,
}

impl<'a> Sources<'a> {
    pub fn new(coordinator: &'a Coordinator, query: &'a Query<'a>, extent: Extent<'a>, context: &'a Context) -> Self {
        let patience = if extent.is_broadcast() { BROADCAST_PATIENCE } else { KEYED_PATIENCE };
        Self { coordinator, query, context, extent, newer: None, failed: Vec::new(), tardy: Mutex::default(), patience }
    }

    /// Picks replicas that have not failed, or says why there are too few.
    pub fn route(&self) -> Result<Arc<Route>, Error> {
        let route = self.route_without(None).map_err(|error| match error {
            Error::Unavailable { consistency, required, alive } => {
                let acknowledged = Acknowledged { consistency, received: alive, required };
                let (reasons, data_present) = (self.context.failure_reasons(&self.failed), alive > 0);
                if !reasons.is_empty() {
                    Error::ReadFailure { acknowledged, data_present, reasons }
                } else if self.failed.iter().any(|(_, setback)| *setback == Setback::Slow) {
                    Error::ReadTimeout { acknowledged, data_present }
                } else {
                    error
                }
            }
            other => other,
        })?;
        self.context.trace(|| {
            let names: Vec<_> = route.nodes().map(|node| self.context.name_of(node)).collect();
            let how =
                if self.extent.is_broadcast() { "No partition key: broadcasting to" } else { "Keyed read: asking" };
            format!("{how} {}", names.join(", "))
        });
        Ok(route)
    }

    pub async fn ask(&self, node: NodeId, read: Read) -> Result<Batch, Option<Trouble>> {
        self.context.note_reader(node, read.broadcast);
        match self.call(node, Verb::Read(read)).await? {
            Answer::Rows(batch) => Ok(batch),
            _ => unreachable!("a read is answered with rows"),
        }
    }

    /// Fails with `None` if the node is slow and another route exists.
    pub async fn call(&self, node: NodeId, verb: Verb) -> Result<Answer, Option<Trouble>> {
        let mut answer = pin!(self.coordinator.ask(node, verb, self.metadata().epoch, self.context.trace.as_deref()));
        let answer = match timeout(self.patience, &mut answer).await {
            Ok(answer) => answer,
            Err(_) => {
                self.coordinator.suspects.add(node);
                self.tardy.lock().push(node);
                if self.patience <= LONGEST_PATIENCE && self.route_without(Some(node)).is_ok() {
                    tracing::debug!(target: "recovery", %node, "read hedged");
                    self.context.trace(|| format!("{} is slow: trying other replicas", self.context.name_of(node)));
                    return Err(None);
                }
                timeout(REPLY_TIMEOUT - self.patience, answer).await.map_err(|_| Some((node, Setback::Slow)))?
            }
        };
        self.tardy.lock().retain(|tardy| *tardy != node);
        answer.map_err(|setback| Some((node, setback)))
    }

    /// Takes in why [`Self::ask`] failed, so that the next route is a better one.
    pub async fn learn(&mut self, trouble: Option<Trouble>) -> Result<(), Error> {
        match trouble {
            None => self.patience *= 2,
            Some((_, Setback::Refused(Refusal::Stale(epoch)))) if epoch > self.metadata().epoch => {
                self.newer = Some(self.coordinator.metadata_at(epoch).await?);
            }
            Some((node, setback)) => {
                self.context.trace(|| format!("No rows from {}: {setback}", self.context.name_of(node)));
                tracing::debug!(target: "recovery", %node, %setback, "read failed over");
                // The client is not kept waiting for each of the slow ones in turn.
                if setback == Setback::Slow {
                    self.failed.extend(self.tardy.get_mut().drain(..).map(|node| (node, Setback::Slow)));
                }
                self.failed.push((node, setback));
            }
        }
        Ok(())
    }

    pub fn metadata(&self) -> &Metadata {
        self.newer.as_ref().unwrap_or(&self.context.metadata)
    }

    fn route_without(&self, slow: Option<NodeId>) -> Result<Arc<Route>, Error> {
        let excluded: Nodes = self.failed.iter().map(|&(node, _)| node).chain(slow).collect();
        self.coordinator.route(self.query.table, self.extent, &excluded, self.metadata(), self.context)
    }
}
