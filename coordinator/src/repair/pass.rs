//! One repair of one table: each range in token order, among those of its replicas that are up.
//!
//! With every node up and no range moving, the pass also settles tombstones. Replicas claim those that they have before
//! it compares them. Afterwards no replica shows anything that those hide, so once all that was already on its way
//! has arrived, they have done their work.
//!
//! A replica that fails in a range, as with a full disk or a damaged file, is left out of that range. The pass then
//! settles nothing.

use std::collections::VecDeque;

use futures::future::try_join_all;
use gyre_model::{Seconds, TableId, Token, TokenRange};
use gyre_ring::message::{Errand, Refusal, Repair, RepairReport, RepairState, Standing, Verb};
use gyre_ring::{Metadata, NodeId, Placed};

use super::reconcile::{Obstacle, Reconciled, Reconciliation};
use crate::quota::Nodes;
use crate::{Coordinator, Setback};

pub(super) enum Scope {
    Whole,
    /// What is left of a whole pass that was interrupted.
    Rest {
        reached: Token,
        ticket: Option<u64>,
    },
    /// The ranges of which this node is a replica.
    Own,
}

pub(super) struct Pass<'a> {
    coordinator: &'a Coordinator,
    metadata: &'a Metadata,
    table: TableId,
    /// Names the replicas' claims, if the pass can settle tombstones.
    pub ticket: Option<u64>,
    /// The first failure of each replica that was left out of a range.
    pub left_out: Vec<Obstacle>,
    /// The ranges that are not done, in token order.
    ranges: VecDeque<Reconciliation<'a>>,
    /// Of those that are.
    finished: Reconciled,
}

impl<'a> Pass<'a> {
    pub async fn begin(
        coordinator: &'a Coordinator,
        metadata: &'a Metadata,
        placed: &Placed,
        scope: Scope,
    ) -> Result<Self, Obstacle> {
        let (table, live) = (placed.table.id, coordinator.live(&metadata.in_service()));
        let start = if let Scope::Rest { reached, .. } = scope { reached } else { Token::MIN };
        let (ranges, finished) = (VecDeque::new(), Reconciled::at(Token::MAX));
        let mut pass = Self { coordinator, metadata, table, ticket: None, left_out: Vec::new(), ranges, finished };

        let (can_settle, mut standings) = (can_settle(metadata, &live), pass.survey(&live).await?);
        match scope {
            Scope::Whole if can_settle && repaired_before(&standings) < Seconds::MAX => {
                let ticket = coordinator.random_uuid().as_u64_pair().0;
                pass.tell_all(Verb::Repair(Repair::Begin { table, ticket })).await?;
                // Tombstones may have arrived in between, and are claimed too.
                (pass.ticket, standings) = (Some(ticket), pass.survey(&live).await?);
            }
            Scope::Rest { ticket, .. } if can_settle => pass.ticket = ticket,
            _ => {}
        }

        let is_wanted = |nodes: &Nodes| !matches!(scope, Scope::Own) || nodes.contains(&coordinator.services.node);
        let reconciliation = |(range, nodes): (TokenRange, Nodes)| {
            Reconciliation::new(coordinator, table, range, &nodes, &nodes, repaired_before(&standings), metadata.epoch)
        };
        let ranges = shared_ranges(placed, start, &live).into_iter();
        pass.ranges = ranges.filter(|(_, nodes)| is_wanted(nodes)).map(reconciliation).collect();
        Ok(pass)
    }

    /// Takes a step in each of the next `width` ranges, or returns false if all are done.
    pub async fn step(&mut self, width: usize) -> Result<bool, Obstacle> {
        while let Some(range) = self.ranges.pop_front_if(|range| range.is_done()) {
            self.finished.add(&range.done);
        }
        let step = async |range: &mut Reconciliation<'a>| match range.step().await {
            Err(obstacle @ (node, Setback::Refused(Refusal::Failed(_)))) => {
                range.leave_out(node);
                Ok(Some(obstacle))
            }
            outcome => outcome.map(|()| None),
        };
        let mut steps = Vec::new();
        for range in self.ranges.iter_mut().filter(|range| !range.is_done()).take(width) {
            steps.push(step(range));
        }
        for (node, setback) in try_join_all(steps).await?.into_iter().flatten() {
            self.ticket = None;
            if self.left_out.iter().all(|(known, _)| *known != node) {
                tracing::debug!(target: "recovery", %node, %setback, "replica left out of a repair");
                self.left_out.push((node, setback));
            }
        }
        Ok(!self.ranges.is_empty())
    }

    pub fn done(&self) -> Reconciled {
        let reached = self.ranges.front().map_or(Token::MAX, |range| range.done.reached);
        let mut done = Reconciled { reached, ..self.finished };
        self.ranges.iter().for_each(|range| done.add(&range.done));
        done
    }

    /// Lets replicas forget the claimed tombstones. Returns whether it had to leave out some whose grace period is
    /// over, because they reached a replica only now.
    pub async fn settle(&self) -> Result<bool, Obstacle> {
        let Some(ticket) = self.ticket else { return Ok(false) };
        // One after the other, since a write on its way may end as a hint or as a batch on another node.
        // And twice, since delivering a batch leaves a copy of it on other nodes.
        for errand in [Errand::Finish, Errand::Drain, Errand::Finish, Errand::Drain] {
            self.tell_all(Verb::Errand(errand)).await?;
        }

        // All get the same mark. Otherwise one might forget a tombstone that another would then send it again.
        let standings = self.survey(&self.metadata.in_service()).await?;
        let claim = |standing: &Standing| standing.claims.iter().find(|claim| claim.0 == ticket).map(|claim| claim.1);
        let Some(limit) = standings.iter().map(claim).min().flatten() else { return Ok(false) };
        self.tell_all(Verb::Repair(Repair::End { table: self.table, ticket, limit })).await?;
        tracing::debug!(target: "recovery", table = self.table.0, "tombstones settled");
        Ok(standings.iter().any(|standing| limit <= standing.graced_before))
    }

    async fn survey(&self, nodes: &[NodeId]) -> Result<Vec<Standing>, Obstacle> {
        self.coordinator.survey_table(nodes, self.table, self.metadata.epoch).await
    }

    async fn tell_all(&self, verb: Verb) -> Result<(), Obstacle> {
        let tell = |node| self.coordinator.ask_patiently(node, verb.clone(), self.metadata.epoch);
        try_join_all(self.metadata.in_service().into_iter().map(tell)).await.map(drop)
    }
}

impl Coordinator {
    pub(super) fn report_repair(&self, table: TableId, is_requested: bool, state: RepairState, done: Reconciled) {
        let Reconciled { reached, mended_rows, .. } = done;
        let at = self.services.clock.now();
        self.repairs.put(RepairReport { table, is_requested, state, reached, mended_rows, at });
    }
}

pub(super) fn can_settle(metadata: &Metadata, live: &[NodeId]) -> bool {
    metadata.moving.is_none() && live.len() == metadata.in_service().len()
}

pub(super) fn is_replicated(placed: &Placed) -> bool {
    placed.placement.ranges().any(|(_, replicas)| replicas.len() > 1)
}

pub(super) fn repaired_before(standings: &[Standing]) -> Seconds {
    standings.iter().map(|standing| standing.repaired_before).min().unwrap_or(Seconds::MAX)
}

/// The ranges after `start` that have several `live` replicas. Neighbours with the same ones are joined.
fn shared_ranges(placed: &Placed, start: Token, live: &[NodeId]) -> Vec<(TokenRange, Nodes)> {
    let mut ranges = Vec::<(TokenRange, Nodes)>::new();
    for (range, replicas) in placed.placement.ranges().filter(|(range, _)| range.end > start) {
        let nodes: Nodes = live.iter().copied().filter(|node| replicas.contains(node)).collect();
        match ranges.last_mut() {
            Some((previous, same)) if *same == nodes => previous.end = range.end,
            _ => ranges.push((TokenRange { start: range.start.max(start), ..range }, nodes)),
        }
    }
    ranges.retain(|(_, nodes)| nodes.len() > 1);
    ranges
}
