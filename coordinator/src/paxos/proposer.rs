//! The attempts of one operation.

use std::time::Duration;

use gyre_cql::{Acknowledged, Error, WriteKind};
use gyre_model::record::Record;
use gyre_model::{Deletion, Timestamp, key, merge};
use gyre_ring::message::{Entries, History, Phase, Proposal, Vote};
use smallvec::SmallVec;
use tokio::time::{sleep, timeout};

use super::exchange::{Acceptors, Halt, Stances};
use super::{Decision, Seen, TIMEOUT, Transaction};
use crate::peers::locate;
use crate::quota::Nodes;
use crate::{Context, Coordinator};

/// A ballot rises above a plain write whose timestamp is ahead of the clock by less than this.
const MAX_LEAD_MICROS: i64 = 600_000_000;
/// A pause is at most this many round trips, taken to be within these bounds.
const MAX_PAUSE_ROUND_TRIPS: u32 = 32;
const MIN_ROUND_TRIP: Duration = Duration::from_micros(500);
const MAX_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Proposer<'a, T> {
    transaction: &'a Transaction<'a>,
    acceptors: Acceptors<'a>,
    /// The next ballot must be higher.
    highest: Timestamp,
    /// The origin of a proposal that this has brought to a majority, or needs no bringing.
    settled: Option<Timestamp>,
    /// Its own writes that some acceptor may have. At most one of them is ever chosen.
    proposed: Vec<(Proposal, T)>,
    /// Whether one of them is known to be.
    is_chosen: bool,
}

impl<'a, T> Proposer<'a, T> {
    pub fn new(
        coordinator: &'a Coordinator,
        transaction: &'a Transaction<'a>,
        context: &'a Context,
    ) -> Result<Self, Error> {
        let mut acceptors = Acceptors {
            coordinator,
            context,
            metadata: context.metadata.clone(),
            table: locate(&context.metadata, transaction.table)?.table.id,
            partition: transaction.partition,
            needs_all: !transaction.serial.is_serial(),
            progress: Acknowledged { consistency: transaction.serial, received: 0, required: 0 },
            round_trip: Duration::ZERO,
        };
        let (_, required) = acceptors.plan(transaction.serial).counts(&[]);
        acceptors.progress.required = required as u32;
        Ok(Self {
            transaction,
            acceptors,
            highest: Timestamp::MIN,
            settled: None,
            proposed: Vec::new(),
            is_chosen: false,
        })
    }

    pub async fn run<F: Future<Output = Result<Decision<T>, Error>>>(
        &mut self,
        decide: impl Fn(Seen) -> F,
    ) -> Result<T, Error> {
        let outcome = timeout(TIMEOUT, self.persist(decide)).await;
        let acknowledged = self.acceptors.progress;
        match outcome {
            Ok(outcome @ (Ok(_) | Err(Error::WriteFailure { .. }))) => outcome,
            _ if self.is_chosen => Err(Error::WriteTimeout { acknowledged, kind: WriteKind::Simple }),
            _ if !self.proposed.is_empty() => Err(Error::CasWriteUnknown(acknowledged)),
            Ok(error) => error,
            Err(_) => Err(Error::WriteTimeout { acknowledged, kind: WriteKind::Cas }),
        }
    }

    /// The ballot of the latest vote, and whether a majority has committed it and promised no higher one. Any proposal
    /// was promised by a majority, so then none is under way.
    pub async fn inspect(&mut self) -> Option<(Timestamp, bool)> {
        let stances = self.acceptors.exchange(Phase::Inspect, self.transaction.serial).await.ok()?;
        let latest = latest_vote(&stances);
        let is_quiet = stances.iter().all(|(_, stance)| stance.promised <= latest.ballot)
            && self.acceptors.plan(self.transaction.serial).is_met(&committers(&stances, latest));
        Some((latest.ballot, is_quiet))
    }

    async fn persist<F: Future<Output = Result<Decision<T>, Error>>>(
        &mut self,
        decide: impl Fn(Seen) -> F,
    ) -> Result<T, Error> {
        let (coordinator, token) = (self.acceptors.coordinator, key::token(self.transaction.partition));
        let mut turn = coordinator.turns.take(self.acceptors.table, token).await;
        let (mut pauses, mut may_hurry) = (0, true);
        loop {
            let ballot = coordinator.unique_timestamp().max(Timestamp(self.highest.0 + 1));
            self.highest = ballot;
            let prepare = Phase::Prepare { ballot, suffixes: self.transaction.suffixes.to_vec() };
            let attempt = match self.acceptors.exchange(prepare, self.transaction.serial).await {
                // Behind a faster clock, every ballot that follows a pause is too low. The refusal says what will do.
                Err(Halt::Outranked(promised)) if std::mem::take(&mut may_hurry) => {
                    self.highest = promised;
                    continue;
                }
                Err(halt) => Err(halt),
                Ok(stances) => self.attempt(ballot, stances, &decide).await,
            };
            match attempt {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => continue,
                Err(Halt::Error(error)) => return Err(error),
                Err(Halt::Stale(epoch)) => {
                    let metadata = coordinator.metadata_at(epoch).await?;
                    let table = locate(&metadata, self.transaction.table)?.table.id;
                    if table != self.acceptors.table {
                        // A TRUNCATE has taken with it all trace of whether they were chosen.
                        if !self.proposed.is_empty() {
                            return Err(Error::CasWriteUnknown(self.acceptors.progress));
                        }
                        drop(turn);
                        (turn, self.settled) = (coordinator.turns.take(table, token).await, None);
                    }
                    (self.acceptors.metadata, self.acceptors.table) = (metadata, table);
                    continue;
                }
                Err(Halt::Outranked(promised)) => self.highest = promised,
                Err(Halt::Silence) => {}
            }
            (pauses, may_hurry) = (pauses + 1, true);
            let round_trips = (4 * pauses).min(MAX_PAUSE_ROUND_TRIPS);
            let longest = (self.acceptors.round_trip.max(MIN_ROUND_TRIP) * round_trips).min(MAX_PAUSE);
            sleep(longest.mul_f64(0.25 + 0.75 * coordinator.random_share())).await;
        }
    }

    /// Goes on from the promises for `ballot`. `None` asks for another attempt at once.
    async fn attempt<F: Future<Output = Result<Decision<T>, Error>>>(
        &mut self,
        ballot: Timestamp,
        stances: Stances,
        decide: &impl Fn(Seen) -> F,
    ) -> Result<Option<T>, Halt> {
        let (serial, context) = (self.transaction.serial, self.acceptors.context);
        let latest = latest_vote(&stances);
        let rows_are_current = self.settle(latest, ballot, &stances).await?;
        let mut history = latest.proposal.history.clone();
        if let Some(at) = self.find_chosen(&history)? {
            tracing::debug!(target: "recovery", "own proposal found chosen");
            return self.commit(at, self.proposed[at].0.origin).await.map(Some);
        }
        if !rows_are_current {
            return Ok(None);
        }

        let records = merge_rows(&stances);
        let newest = records.iter().map(|record| newest_in(record)).max().unwrap_or(Timestamp::MIN);
        let Decision { mut mutations, outcome } = decide(Seen { timestamp: ballot, records }).await?;
        if mutations.is_empty() {
            let proposal = Proposal { origin: ballot, mutations, history };
            self.acceptors.exchange(Phase::Accept(Vote { ballot, proposal }), serial).await?;
            return Ok(Some(outcome));
        }
        if newest >= ballot {
            if newest.0 - MAX_LEAD_MICROS < context.started_at.0 {
                self.highest = newest;
                return Ok(None);
            }
            context
                .warn(format!("The row has the timestamp {}, which is in the future and hides older writes", newest.0));
        }
        self.acceptors.check_available(context.consistency)?;
        for mutation in mutations.iter_mut().filter(|mutation| mutation.table() != self.acceptors.table) {
            *mutation = mutation.for_table(self.acceptors.table);
        }
        history.add(self.acceptors.coordinator.writer(), ballot);
        let proposal = Proposal { origin: ballot, mutations, history };
        self.proposed.push((proposal.clone(), outcome));
        self.acceptors.exchange(Phase::Accept(Vote { ballot, proposal }), serial).await?;
        self.commit(self.proposed.len() - 1, ballot).await.map(Some)
    }

    /// Sees to it that a majority has committed the `latest` proposal. Returns whether one had already, so that the
    /// rows which came with the promises show it and all before it.
    async fn settle(&mut self, latest: &Vote, ballot: Timestamp, stances: &Stances) -> Result<bool, Halt> {
        let (serial, committers) = (self.transaction.serial, committers(stances, latest));
        if self.settled == Some(latest.proposal.origin) || self.acceptors.plan(serial).is_met(&committers) {
            return Ok(true);
        }
        if !latest.proposal.mutations.is_empty() {
            let mut vote = latest.clone();
            if committers.is_empty() {
                vote.ballot = ballot;
                self.acceptors.exchange(Phase::Accept(vote.clone()), serial).await?;
                tracing::debug!(target: "recovery", "unfinished proposal taken up");
            }
            self.acceptors.exchange(Phase::Commit(vote), serial).await?;
        }
        self.settled = Some(latest.proposal.origin);
        Ok(false)
    }

    /// Which of its own writes has been chosen. If none has, its next proposal that is accepted rules them out.
    fn find_chosen(&self, history: &History) -> Result<Option<usize>, Error> {
        let writer = self.acceptors.coordinator.writer();
        match self.proposed.iter().position(|(proposal, _)| history.has(writer, proposal.origin)) {
            None if self.proposed.first().is_some_and(|(first, _)| first.origin <= history.since) => {
                Err(Error::CasWriteUnknown(self.acceptors.progress))
            }
            found => Ok(found),
        }
    }

    async fn commit(&mut self, chosen: usize, ballot: Timestamp) -> Result<T, Halt> {
        self.is_chosen = true;
        let level = self.acceptors.context.consistency;
        let vote = Vote { ballot, proposal: self.proposed[chosen].0.clone() };
        self.acceptors.exchange(Phase::Commit(vote), level).await?;
        Ok(self.proposed.swap_remove(chosen).1)
    }
}

fn latest_vote(stances: &Stances) -> &Vote {
    let votes = stances.iter().map(|(_, stance)| &stance.vote);
    votes.max_by_key(|vote| (vote.ballot, vote.proposal.history.since)).expect("a majority has answered")
}

/// The acceptors that have committed the proposal of `vote`.
fn committers(stances: &Stances, vote: &Vote) -> Nodes {
    let agreeing = stances.iter().filter(|(_, stance)| stance.vote.proposal.origin == vote.proposal.origin);
    agreeing.filter(|(_, stance)| stance.is_committed).map(|&(node, _)| node).collect()
}

fn merge_rows(stances: &Stances) -> Vec<Vec<u8>> {
    let mut replies: SmallVec<[_; 3]> =
        stances.iter().map(|(_, stance)| stance.rows.iter().flat_map(Entries::iter)).collect();
    let next_row = || {
        let versions = replies.iter_mut().map(|entries| Some(Record::new(entries.next()?.record)));
        let (versions, mut merged) = (versions.collect::<Option<SmallVec<[_; 3]>>>()?, Vec::new());
        merge::merge(&versions, Deletion::NONE, &mut (), &mut merged);
        Some(merged)
    };
    std::iter::from_fn(next_row).collect()
}

/// The highest timestamp of a record's writes and deletions.
fn newest_in(record: &[u8]) -> Timestamp {
    let record = Record::new(record);
    let stamps = record.cells().map(|cell| cell.stamp).chain(record.header.marker);
    stamps.map(|stamp| stamp.timestamp).fold(record.header.cover.max(record.header.deletion).timestamp, Ord::max)
}
