//! One Paxos message to a partition's replicas, and their answers.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gyre_cql::{Acknowledged, Error, WriteKind};
use gyre_model::{Consistency, TableId, Timestamp, key};
use gyre_ring::message::{Answer, Paxos, Phase, Refusal, Stance, Verb};
use gyre_ring::{Epoch, Metadata, NodeId};
use smallvec::SmallVec;
use tokio::time::Instant;

use crate::peers::REPLY_TIMEOUT;
use crate::plan::Plan;
use crate::quota::Nodes;
use crate::write::Keeping;
use crate::{Context, Coordinator, Setback};

/// The replicas of a partition, by one version of the metadata.
pub(super) struct Acceptors<'a> {
    pub coordinator: &'a Coordinator,
    pub context: &'a Context,
    pub metadata: Arc<Metadata>,
    pub table: TableId,
    pub partition: &'a [u8],
    /// Whether each exchange needs them all, whatever its level.
    pub needs_all: bool,
    /// How far the last exchange got, and how long the last one that succeeded took.
    pub progress: Acknowledged,
    pub round_trip: Duration,
}

pub(super) type Stances = SmallVec<[(NodeId, Box<Stance>); 3]>;

/// Why an attempt ended early. After any but an error, another may be made.
pub(super) enum Halt {
    /// An acceptor has promised this ballot.
    Outranked(Timestamp),
    Stale(Epoch),
    /// Too few replicas answered.
    Silence,
    Error(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Acceptors<'_> {
    pub fn plan(&self, level: Consistency) -> Plan<'_> {
        self.plan_by(&self.metadata, level)
    }

    fn plan_by<'m>(&self, metadata: &'m Metadata, level: Consistency) -> Plan<'m> {
        let placement = &metadata.table(self.table).expect("it was found in this metadata").placement;
        let mut plan =
            Plan::new(metadata, self.coordinator.services.node, placement, key::token(self.partition), level);
        if self.needs_all {
            plan.require_all();
        }
        plan
    }

    pub fn check_available(&self, level: Consistency) -> Result<(), Error> {
        self.plan(level).check_available(|node| self.coordinator.services.transport.is_up(node))
    }

    /// Returns once the replicas that have agreed meet `level`, with the stances that they sent.
    pub async fn exchange(&mut self, phase: Phase, level: Consistency) -> Result<Stances, Halt> {
        let (started, mut agreed, mut stances) = (Instant::now(), Nodes::new(), Stances::new());
        let is_commit = matches!(phase, Phase::Commit(_));
        if !is_commit {
            self.check_available(level)?;
        }
        // The last message of an operation goes on to the replicas that are not waited for.
        let finishes = match &phase {
            Phase::Commit(vote) => Some(vote.ballot),
            Phase::Accept(vote) if vote.proposal.mutations.is_empty() => Some(vote.ballot),
            _ => None,
        };
        self.context.trace(|| describe(&phase));

        let (coordinator, metadata) = (self.coordinator, &*self.metadata);
        let plan = self.plan_by(metadata, level);
        let datacenter = |node| metadata.member(node).map(|member| &member.datacenter);
        let takes_part = |&node: &NodeId| {
            is_commit || !level.is_local() || datacenter(node) == datacenter(coordinator.services.node)
        };
        let targets: Nodes = plan.targets().iter().copied().filter(takes_part).collect();
        let paxos = Paxos { table: self.table, partition: self.partition.to_vec(), phase };
        let mut calls: FuturesUnordered<_> = targets.iter().map(|&node| self.call(node, paxos.clone())).collect();

        let mut setbacks = Vec::new();
        let outcome = loop {
            let (received, required) = plan.counts(&agreed);
            self.progress = Acknowledged { consistency: level, received: received as u32, required: required as u32 };
            if received >= required || level == Consistency::Any {
                self.round_trip = started.elapsed();
                break Ok(stances);
            }
            match calls.next().await {
                Some((_, Ok(Answer::Outranked(ballot)))) => break Err(Halt::Outranked(ballot)),
                Some((node, Ok(answer))) => {
                    agreed.push(node);
                    if let Answer::Stance(stance) = answer {
                        stances.push((node, stance));
                    }
                }
                Some((_, Err(Setback::Refused(Refusal::Stale(epoch))))) if epoch > metadata.epoch => {
                    break Err(Halt::Stale(epoch));
                }
                Some((node, Err(setback))) => setbacks.push((node, setback)),
                None => {
                    let (acknowledged, reasons) = (self.progress, self.context.failure_reasons(&setbacks));
                    let failure = |reasons| Error::WriteFailure { acknowledged, kind: WriteKind::Cas, reasons };
                    break Err(if reasons.is_empty() { Halt::Silence } else { failure(reasons).into() });
                }
            }
        };

        if let Some(ballot) = finishes {
            let coordinator = coordinator.this.upgrade().expect("it is borrowed");
            tokio::spawn(async move {
                let mut done = agreed.len();
                while let Some((_, answer)) = calls.next().await {
                    done += usize::from(matches!(answer, Ok(Answer::Done)));
                }
                if done == targets.len() {
                    coordinator.finished.add(paxos.table, paxos.partition, ballot, targets);
                }
            });
        }
        outcome
    }

    /// A commit that fails leaves a hint.
    fn call(&self, node: NodeId, paxos: Paxos) -> impl Future<Output = (NodeId, Result<Answer, Setback>)> + use<> {
        let coordinator = self.coordinator.this.upgrade().expect("it is borrowed");
        let (epoch, trace) = (self.metadata.epoch, self.context.trace.clone());
        let may_hint = coordinator.services.hinted_handoff && node != coordinator.services.node;
        let spare = match &paxos.phase {
            Phase::Commit(vote) if may_hint => Some(vote.proposal.mutations.clone()),
            _ => None,
        };
        let (era, keeping) = (coordinator.eras.enter(), Keeping { since: self.context.started_at, is_lasting: false });
        async move {
            let _era = era;
            let outcome =
                coordinator.ask_within(REPLY_TIMEOUT, node, Verb::Paxos(paxos), epoch, trace.as_deref()).await;
            if let Some(mutations) = spare.filter(|_| outcome.is_err()) {
                Box::pin(coordinator.hint(node, &mutations, epoch, keeping)).await;
            }
            (node, outcome)
        }
    }
}

fn describe(phase: &Phase) -> String {
    match phase {
        Phase::Inspect => "Paxos: asking whether a write is under way".into(),
        Phase::Prepare { ballot, .. } => format!("Paxos: preparing ballot {}", ballot.0),
        Phase::Accept(vote) => format!("Paxos: proposing {} mutations", vote.proposal.mutations.len()),
        Phase::Commit(vote) => format!("Paxos: committing ballot {}", vote.ballot.0),
    }
}
