//! Paxos for one partition: the messages, and the table in which acceptors keep their word.
//!
//! A *ballot* is a timestamp, and the writes of a proposal carry the ballot at which it was first made. An acceptor
//! promises a ballot only once, so of two proposers that pick the same one, at most one gets a majority.

use std::sync::{Arc, LazyLock};

use gyre_model::ColumnKind::{Clustering, PartitionKey, Regular};
use gyre_model::{Column, CqlType, Mutation, Table, TableId, Timestamp, key};
use serde::{Deserialize, Serialize};

use super::Entries;

pub const PAXOS_TABLE: TableId = TableId(9);
/// How far back a [`History`] reaches.
const HISTORY_MICROS: i64 = 60_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Paxos {
    pub table: TableId,
    pub partition: Vec<u8>,
    pub phase: Phase,
}

/// An acceptor that has promised too high a ballot for a `Prepare` or an `Accept` answers `Outranked`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Phase {
    /// Asks for the acceptor's [`Stance`], and changes nothing.
    Inspect,
    /// Asks for a promise to accept nothing below `ballot`, and for the stance with the records of these rows.
    Prepare {
        ballot: Timestamp,
        suffixes: Vec<Vec<u8>>,
    },
    Accept(Vote),
    /// The proposal has been chosen: its mutations are to be applied.
    Commit(Vote),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vote {
    pub ballot: Timestamp,
    pub proposal: Proposal,
}

/// It is made only once a majority has committed the one chosen before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    /// The ballot at which it was first made, which names it.
    pub origin: Timestamp,
    /// With none, all it does is keep proposals of lower ballots from being chosen.
    pub mutations: Vec<Mutation>,
    pub history: History,
}

/// Tells a proposer that lost track of its write whether that was chosen. A proposer has one operation under way on a
/// partition, so its last write is all that it can ask about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    /// Nothing is known of origins up to this.
    pub since: Timestamp,
    /// For each proposer, the origin of its last write among this proposal and those chosen before it.
    writes: Vec<(u64, Timestamp)>,
}

/// Where an acceptor stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stance {
    /// The highest ballot that it had promised or accepted.
    pub promised: Timestamp,
    /// Its last.
    pub vote: Vote,
    /// Whether it has applied that proposal's mutations, if there are any.
    pub is_committed: bool,
    /// One entry for each suffix that was asked for.
    pub rows: Vec<Entries>,
}

impl History {
    pub fn after(since: Timestamp) -> Self {
        Self { since, writes: Vec::new() }
    }

    pub fn add(&mut self, proposer: u64, origin: Timestamp) {
        self.since = self.since.max(Timestamp(origin.0 - HISTORY_MICROS));
        self.writes.retain(|&(other, earlier)| other != proposer && earlier > self.since);
        self.writes.push((proposer, origin));
    }

    pub fn has(&self, proposer: u64, origin: Timestamp) -> bool {
        self.writes.contains(&(proposer, origin))
    }
}

/// An acceptor's state for a partition is a row in the partition of the same key, and so of the same token.
///
/// The timestamp of `promised` and `accepted` is the ballot, and that of an entry of `committed_by` is the origin of
/// the proposal, so the ordinary merge is right for copies from other nodes. Deleting the row at a ballot says that
/// every replica is done with what was chosen at it.
pub fn paxos_table() -> &'static Arc<Table> {
    static TABLE: LazyLock<Arc<Table>> = LazyLock::new(|| {
        let columns = Column::numbered([
            ("row_key", CqlType::Blob, PartitionKey),
            ("table_id", CqlType::Int, Clustering),
            ("promised", CqlType::BigInt, Regular),
            ("accepted", CqlType::Blob, Regular),
            ("committed_by", CqlType::map(CqlType::Uuid, CqlType::BigInt), Regular),
        ]);
        let mut table = Table::new(PAXOS_TABLE, "system", "paxos", columns);
        table.options.gc_grace_seconds = 600;
        Arc::new(table)
    });
    &TABLE
}

/// The suffix of the row of [`paxos_table`] that is about `table`.
pub fn paxos_suffix(table: TableId) -> Vec<u8> {
    key::suffix(paxos_table(), &[table.0.to_be_bytes()]).expect("an id is short")
}
