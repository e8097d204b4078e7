//! The Paxos acceptor. All that it knows of a partition is one row of [`paxos_table`], which is on disk before it answers.
//!
//! That row is deleted once its work is done, and the tombstone still counts as a promise. When the tombstone goes in
//! its turn, the *horizon* has passed it: no ballot older than the table's grace period is promised or accepted.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use gyre_model::mutation::{MutationBuilder, path};
use gyre_model::record::{self, Cell, CellKind, Header, Record};
use gyre_model::{ColumnId, CqlType, Filter, Mutation, Seconds, Span, Stamp, TableId, Timestamp, codec, key};
use gyre_ring::NodeId;
use gyre_ring::message::{
    Answer, Entries, History, Order, PAXOS_TABLE, Paxos, Phase, Proposal, Purpose, Read, Refusal, Stance, Vote,
    paxos_suffix, paxos_table,
};
use gyre_storage::{Access, Class, Direction, Error, Snapshot};
use tokio::sync::Mutex;

use crate::{Replica, Trace, failed};

const PROMISED: ColumnId = ColumnId(2);
const ACCEPTED: ColumnId = ColumnId(3);
const COMMITTED_BY: ColumnId = ColumnId(4);
/// The first byte of an `accepted` value. The [`Proposal`] follows.
const FORMAT: u8 = 1;

/// Partitions share this many locks, by their tokens.
const LOCKS: usize = 4096;
/// The most that the rows sent with one promise may hold.
const MAX_ROWS_BYTES: usize = 32 << 20;

pub(crate) struct Acceptor {
    /// This node's key in `committed_by`, whose value is the epoch of the placement. When ranges move, this table's rows
    /// are copied and data is discarded, so neither another node's commit counts nor one from before a move.
    path: Vec<u8>,
    locks: Vec<Arc<Mutex<()>>>,
}

impl Acceptor {
    pub fn new(node: NodeId) -> Self {
        let locks = std::iter::repeat_with(Arc::default).take(LOCKS).collect();
        Self { path: path::element(&CqlType::Uuid, node.0.as_bytes()), locks }
    }
}

impl Replica {
    pub(crate) async fn take_part(&self, paxos: Paxos, trace: &mut Trace) -> Result<Answer, Refusal> {
        let Paxos { table, partition, phase } = paxos;
        let guard = self.acceptor.locks[key::token(&partition).0 as usize % LOCKS].clone().lock_owned().await;
        if !self.engine.has_table(table) {
            return Err(self.stale());
        }
        let suffix = paxos_suffix(table);
        let record = self.stored_state([&partition[..], &suffix].concat()).await?;
        let placed_at = self.placed_at.load(SeqCst).to_be_bytes();
        let state = State::new(&record, (&self.acceptor.path, &placed_at), self.engine.now());
        let change = |cells: &[Cell<'_>]| {
            let mut mutation = MutationBuilder::new(PAXOS_TABLE, &partition);
            mutation.put_with(&suffix, |out| record::write(&Header::NONE, cells.iter().copied(), out));
            mutation.finish()
        };

        let (mutations, answer): (Vec<Mutation>, _) = match phase {
            Phase::Inspect => return Ok(Answer::Stance(Box::new(state.stance(Vec::new())?))),
            Phase::Prepare { ballot, .. } | Phase::Accept(Vote { ballot, .. }) if ballot <= state.horizon => {
                return Ok(Answer::Outranked(state.promised.max(start_of(self.engine.now()))));
            }
            Phase::Prepare { ballot, .. } if ballot <= state.promised => return Ok(Answer::Outranked(state.promised)),
            Phase::Accept(vote) if vote.ballot < state.promised => return Ok(Answer::Outranked(state.promised)),
            Phase::Prepare { ballot, suffixes } => {
                let stance = state.stance(self.look_up(table, &partition, &suffixes, trace).await?)?;
                let promise = change(&[cell(PROMISED, &[], ballot, &ballot.0.to_be_bytes())]);
                (vec![promise], Answer::Stance(Box::new(stance)))
            }
            Phase::Accept(vote) => {
                (vec![change(&[cell(ACCEPTED, &[], vote.ballot, &encode(&vote.proposal))])], Answer::Done)
            }
            Phase::Commit(Vote { ballot, proposal }) => {
                let committed = cell(COMMITTED_BY, &self.acceptor.path, proposal.origin, &placed_at);
                let change = match state.accepted {
                    Some(accepted) if accepted.stamp.timestamp >= ballot => change(&[committed]),
                    _ => change(&[cell(ACCEPTED, &[], ballot, &encode(&proposal)), committed]),
                };
                (proposal.mutations.into_iter().chain([change]).collect(), Answer::Done)
            }
        };
        // If the caller gives up, the next message must still wait until it can see this one's effect.
        self.engine.write_holding(&mutations, Some(Box::new(guard))).await.map_err(failed)?;
        trace.note(|| "Synced the partition's Paxos state to the commit log".into());
        self.note_appended(&mutations, trace).await;
        Ok(answer)
    }

    async fn stored_state(&self, key: Vec<u8>) -> Result<Vec<u8>, Refusal> {
        let get = |snapshot: &Snapshot, key: &[u8], access| {
            snapshot.cursor(Direction::Forward, access).get(key).map(<[u8]>::to_vec)
        };
        let snapshot = self.intact_snapshot(PAXOS_TABLE, &[Span::only(key.clone())])?;
        match get(&snapshot, &key, Access::NoWait) {
            Err(Error::WouldBlock) => {
                self.engine.background().run(Class::Read, move || get(&snapshot, &key, Access::Wait)).await
            }
            record => record,
        }
        .map_err(failed)
    }

    /// `suffixes` are ascending.
    async fn look_up(
        &self,
        table: TableId,
        partition: &[u8],
        mut suffixes: &[Vec<u8>],
        trace: &mut Trace,
    ) -> Result<Vec<Entries>, Refusal> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while !suffixes.is_empty() {
            let read = Read {
                table,
                spans: suffixes.iter().map(|suffix| Span::only([partition, suffix].concat())).collect(),
                order: Order::Forward,
                filter: Filter::ALL,
                purpose: Purpose::Lookup,
                now: self.engine.now(),
                max_rows: suffixes.len() as u32,
                needs_index: false,
                broadcast: false,
            };
            let entries = self.read(read, trace).await?.entries;
            suffixes = &suffixes[entries.iter().inspect(|entry| bytes += entry.record.len()).count()..];
            if bytes > MAX_ROWS_BYTES {
                let cause =
                    format!("the rows of a conditional write may hold {MAX_ROWS_BYTES} bytes, and these hold more");
                return Err(Refusal::Failed(cause));
            }
            rows.push(entries);
        }
        Ok(rows)
    }
}

/// A row of the table, decoded.
struct State<'a> {
    horizon: Timestamp,
    /// The ballot at which the row was deleted, unless that is behind the horizon.
    forgotten: Timestamp,
    promised: Timestamp,
    accepted: Option<Cell<'a>>,
    /// The origin of the last proposal that this node has applied.
    committed: Option<Timestamp>,
}

impl<'a> State<'a> {
    fn new(record: &'a [u8], own_entry: (&[u8], &[u8]), now: Seconds) -> Self {
        let record = Record::new(record);
        let horizon = start_of(Seconds(now.0.saturating_sub(paxos_table().options.gc_grace_seconds)));
        let deleted = record.header.deletion.timestamp;
        let forgotten = if deleted > horizon { deleted } else { Timestamp::MIN };
        let mut state = Self { horizon, forgotten, promised: forgotten, accepted: None, committed: None };
        for cell in record.cells() {
            state.promised = state.promised.max(cell.stamp.timestamp);
            match cell.column {
                ACCEPTED => state.accepted = Some(cell),
                COMMITTED_BY if (cell.path, cell.value) == own_entry => state.committed = Some(cell.stamp.timestamp),
                _ => {}
            }
        }
        state
    }

    /// What has been forgotten shows as a vote for an empty proposal.
    fn stance(&self, rows: Vec<Entries>) -> Result<Stance, Refusal> {
        let vote = match self.accepted {
            Some(accepted) => Vote { ballot: accepted.stamp.timestamp, proposal: decode(accepted.value)? },
            None => {
                let history = History::after(self.forgotten.max(self.horizon));
                let proposal = Proposal { origin: self.forgotten, mutations: Vec::new(), history };
                Vote { ballot: self.forgotten, proposal }
            }
        };
        let is_committed = vote.proposal.mutations.is_empty() || self.committed == Some(vote.proposal.origin);
        Ok(Stance { promised: self.promised, vote, is_committed, rows })
    }
}

fn cell<'a>(column: ColumnId, path: &'a [u8], ballot: Timestamp, value: &'a [u8]) -> Cell<'a> {
    Cell { column, path, kind: CellKind::Value, stamp: Stamp::forever(ballot), value }
}

fn encode(proposal: &Proposal) -> Vec<u8> {
    let mut value = vec![FORMAT];
    codec::encode_into(proposal, &mut value);
    value
}

fn decode(value: &[u8]) -> Result<Proposal, Refusal> {
    let proposal = value.strip_prefix(&[FORMAT]).and_then(|rest| codec::decode(rest).ok());
    proposal.ok_or_else(|| Refusal::Failed("its Paxos state was written by a later release: upgrade it".into()))
}

fn start_of(second: Seconds) -> Timestamp {
    Timestamp(i64::from(second.0) * 1_000_000)
}
