//! Asking one replica, and remembering which ones have been slow.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures::future::join_all;
use gyre_cql::{Error, FailureReason};
use gyre_model::Table;
use gyre_ring::message::{Admin, Answer, Refusal, Request, TableReport, Verb};
use gyre_ring::{Epoch, Metadata, NodeId, Placed};
use tokio::time::{Instant, timeout};

use crate::quota::Nodes;
use crate::trace::Trace;
use crate::{Context, Coordinator};

/// How long a replica has to answer one read or write, and a node to catch up with the metadata.
pub(crate) const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long reads prefer other replicas to one that was slow.
const SUSPICION: Duration = Duration::from_secs(1);

/// Why a node gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Setback {
    #[error("it is down or cannot be reached")]
    Unreachable,
    #[error("it did not answer in time")]
    Slow,
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Coordinator {
    /// Asks nodes for upkeep, all at once and with no time limit, and gives each one's outcome.
    pub async fn ask_all(
        &self,
        nodes: &[NodeId],
        admin: Admin,
        epoch: Epoch,
    ) -> Vec<(NodeId, Result<Answer, Setback>)> {
        let ask = async |node| (node, self.ask(node, Verb::Admin(admin.clone()), epoch, None).await);
        join_all(nodes.iter().map(|&node| ask(node))).await
    }

    /// Like [`Self::ask_all`], for what a sound node does at once: it does not wait for one that is down or slow.
    pub async fn ask_briefly(
        &self,
        nodes: &[NodeId],
        admin: Admin,
        epoch: Epoch,
    ) -> Vec<(NodeId, Result<Answer, Setback>)> {
        let ask =
            async |node| (node, self.ask_within(REPLY_TIMEOUT, node, Verb::Admin(admin.clone()), epoch, None).await);
        join_all(nodes.iter().map(|&node| ask(node))).await
    }

    /// What each node says of its tables.
    pub async fn reports(
        &self,
        nodes: &[NodeId],
        metadata: &Metadata,
    ) -> Vec<(NodeId, Result<Vec<TableReport>, Setback>)> {
        let tables = |answer| match answer {
            Answer::Report(tables) => Ok(tables),
            _ => Err(Refusal::Failed("it did not answer with a report".into()).into()),
        };
        let outcomes = self.ask_briefly(nodes, Admin::Report, metadata.epoch).await;
        outcomes.into_iter().map(|(node, outcome)| (node, outcome.and_then(tables))).collect()
    }

    /// It does not ask a node that is known to be down.
    pub(crate) async fn ask_within(
        &self,
        limit: Duration,
        node: NodeId,
        verb: Verb,
        epoch: Epoch,
        trace: Option<&Trace>,
    ) -> Result<Answer, Setback> {
        if !self.services.transport.is_up(node) {
            return Err(Setback::Unreachable);
        }
        timeout(limit, self.ask(node, verb, epoch, trace)).await.unwrap_or(Err(Setback::Slow))
    }

    pub(crate) async fn ask(
        &self,
        node: NodeId,
        verb: Verb,
        epoch: Epoch,
        trace: Option<&Trace>,
    ) -> Result<Answer, Setback> {
        let sent = trace.map(|trace| trace.sending(node, &verb));
        let request = Request { epoch, traced: trace.is_some(), verb };
        let response = self.services.transport.call(node, request).await.map_err(|_| Setback::Unreachable)?;
        if let Some((trace, sent)) = trace.zip(sent) {
            trace.received(node, sent, response.events);
        }
        Ok(response.outcome?)
    }

    pub(crate) fn live(&self, nodes: &[NodeId]) -> Nodes {
        nodes.iter().copied().filter(|&node| self.services.transport.is_up(node)).collect()
    }

    /// Those of `nodes` that are up: this one, then its datacenter, then the rest, with slow ones last.
    pub(crate) fn nearest_first(&self, nodes: &[NodeId], metadata: &Metadata) -> Nodes {
        let (me, mut live) = (self.services.node, self.live(nodes));
        let datacenter = |node| metadata.member(node).map(|member| &member.datacenter);
        live.sort_by_key(|&node| (self.suspects.contains(node), node != me, datacenter(node) != datacenter(me)));
        live
    }

    /// The metadata at `epoch` or later, after a replica found a request stale.
    pub(crate) async fn metadata_at(&self, epoch: Epoch) -> Result<Arc<Metadata>, Error> {
        tracing::debug!(target: "recovery", epoch = epoch.0, "stale request planned again");
        let behind = |_| Error::Overloaded("This node is behind the ring's schema: try another node".into());
        timeout(REPLY_TIMEOUT, self.services.log.reach(epoch)).await.map_err(behind)?;
        Ok(self.services.log.current())
    }
}

impl Context {
    /// A sentence for each node that gave no answer.
    pub fn setbacks<T>(&self, outcomes: &[(NodeId, Result<T, Setback>)]) -> String {
        let sentence = |(node, outcome): &(_, Result<T, _>)| {
            Some(format!("Node {}: {}.", self.name_of(*node), outcome.as_ref().err()?))
        };
        outcomes.iter().filter_map(sentence).collect::<Vec<_>>().join(" ")
    }

    /// How messages and traces call a node.
    pub fn name_of(&self, node: NodeId) -> String {
        self.metadata.member(node).map_or_else(|| node.to_string(), |member| member.name.clone())
    }

    /// The setbacks in which a replica said what is wrong with it.
    pub(crate) fn failure_reasons(&self, setbacks: &[(NodeId, Setback)]) -> Box<[FailureReason]> {
        let reason = |(node, setback): &(NodeId, Setback)| {
            let Setback::Refused(refusal) = setback else { return None };
            let (code, cure) = match refusal {
                Refusal::Stale(_) => (FailureReason::INCOMPATIBLE_SCHEMA, ""),
                Refusal::IndexBuilding { .. } => (FailureReason::INDEX_NOT_AVAILABLE, ": wait, or add ALLOW FILTERING"),
                Refusal::Failed(_) | Refusal::Unfit(_) => (FailureReason::UNKNOWN, ""),
            };
            Some(FailureReason {
                replica: self.metadata.member(*node)?.address,
                code,
                cause: format!("{refusal}{cure}"),
            })
        };
        setbacks.iter().filter_map(reason).collect()
    }
}

/// Finds a user's table in metadata that may be newer than it, as after a TRUNCATE gave it another id.
pub(crate) fn locate<'a>(metadata: &'a Metadata, table: &Table) -> Result<&'a Placed, Error> {
    let by_name = || metadata.schema.table(&table.keyspace, &table.name).filter(|now| now.uuid == table.uuid);
    let placed = metadata.table(table.id).or_else(|| metadata.table(by_name()?.id));
    placed.ok_or_else(|| Error::Invalid(format!("Table {table} has been dropped")))
}

/// Until when each node is suspected of being slow.
#[derive(Default)]
pub(crate) struct Suspects(ArcSwap<BTreeMap<NodeId, Instant>>);

impl Suspects {
    pub fn add(&self, node: NodeId) {
        let until = Instant::now() + SUSPICION;
        self.0.rcu(|known| {
            known.iter().map(|(&node, &until)| (node, until)).chain([(node, until)]).collect::<BTreeMap<_, _>>()
        });
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.0.load().get(&node).is_some_and(|&until| Instant::now() < until)
    }
}
