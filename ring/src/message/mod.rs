//! What a coordinator asks of a replica, and what it gets back. Rows travel inside as opaque bytes.

mod admin;
mod code;
mod disk;
mod errand;
mod paxos;
mod read;
mod repair;

pub use admin::{Admin, IndexReport, IndexState, IndexUsage, TableReport};
pub use code::{Aggregates, CodeKind, CodeReport, CodeUsage, Level, LogLine, Operand, Partial, Reduce, Reduced};
pub use disk::{AUTOMATIC_PREFIX, DiskTask, LossReport, PartDescription, SnapshotPart, automatic_snapshot_name};
pub use errand::{Errand, ErrandReport, PendingHints, QueryReport, RepairReport, RepairState};
use gyre_model::{Mutation, TableId};
pub use paxos::{History, PAXOS_TABLE, Paxos, Phase, Proposal, Stance, Vote, paxos_suffix, paxos_table};
pub use read::{Batch, Entries, EntriesBuilder, Entry, Order, Purpose, Read, ReadPlan, Versions};
pub use repair::{LEAF_BYTES, Repair, Standing, Stretch};
use serde::{Deserialize, Serialize};

use crate::Epoch;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// The metadata that the request was planned with. A replica that is behind it catches up first.
    pub epoch: Epoch,
    /// Whether to send back [`Response::events`].
    pub traced: bool,
    pub verb: Verb,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Verb {
    Read(Read),
    /// Answered with the plan for the read, which is not carried out.
    Explain(Read),
    Reduce(Box<Reduce>),
    /// Applied all or none, and on disk before the answer.
    Write(Vec<Mutation>),
    /// A mutation with counter increments. The replica adds them to its own shards, writes the result, and returns
    /// that for the other replicas. It is not idempotent.
    Count(Mutation),
    Paxos(Paxos),
    Admin(Admin),
    Repair(Repair),
    Errand(Errand),
}

impl Verb {
    /// Whether it was sent to this node as a replica of some range, so that it is stale once replicas have changed.
    #[inline]
    pub fn is_placed(&self) -> bool {
        match self {
            Self::Read(read) | Self::Explain(read) => read.table >= TableId::FIRST_FOR_USERS,
            Self::Write(mutations) => mutations.iter().any(|mutation| mutation.table() >= TableId::FIRST_FOR_USERS),
            Self::Errand(_) | Self::Admin(_) => false,
            _ => true,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Response {
    pub events: Vec<Event>,
    pub outcome: Result<Answer, Refusal>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Rows(Batch),
    Plan(ReadPlan),
    Reduced(Box<Reduced>),
    Code(Box<CodeReport>),
    Counted(Mutation),
    Stance(Box<Stance>),
    /// A Paxos message was refused, and it takes a ballot above this one.
    Outranked(gyre_model::Timestamp),
    /// Counted while replicas changed, so a copy of the range may have missed it. It has to be written again.
    CountedLate(Mutation),
    Report(Vec<TableReport>),
    Losses(Vec<LossReport>),
    Snapshots(Vec<SnapshotPart>),
    Standings(Vec<Standing>),
    Errands(ErrandReport),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The request is planned by metadata that no longer holds at this epoch, as after a TRUNCATE or a move. If that
    /// changed while it was carried out, it may have taken effect, unless it was a count.
    #[error("the schema or the ring has changed")]
    Stale(Epoch),
    #[error("index {name} is still being built ({percent}%)")]
    IndexBuilding { name: String, percent: u8 },
    /// The text names the cause, such as a damaged file or a full disk.
    #[error("{0}")]
    Failed(String),
    /// Likewise, but a count that is known to have had no effect, so that another replica may lead it.
    #[error("{0}")]
    Unfit(String),
}

/// A line of a trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// Since the replica took up the request.
    pub elapsed_micros: u32,
    pub activity: String,
}
