//! What is asked of a node as the holder of writes for others, a leader of repairs and a coordinator of queries.

use std::net::IpAddr;

use gyre_model::access::Caller;
use gyre_model::{TableId, Timestamp, Token};
use serde::{Deserialize, Serialize};

use crate::NodeId;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Errand {
    /// Answered once the node's old Paxos proposals are decided, and each write that it has begun to send has arrived,
    /// failed, or been stored as a hint.
    Finish,
    /// Delivers the stored batches and hints, and is refused if any is left.
    Drain,
    /// Answered with an [`ErrandReport`].
    Report,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErrandReport {
    /// By the node that they are for.
    pub hints: Vec<(NodeId, PendingHints)>,
    pub repairs: Vec<RepairReport>,
    pub queries: Vec<QueryReport>,
}

/// A slow or broadcast query that a node has coordinated lately.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueryReport {
    /// Counts such queries since the node started.
    pub number: u64,
    pub started_at: Timestamp,
    pub micros: u64,
    pub client: IpAddr,
    pub caller: Caller,
    /// The names of its keyspace and table.
    pub table: Option<(String, String)>,
    /// Its beginning, without bound values.
    pub statement: String,
    pub consistency: String,
    pub nodes_read: u32,
    pub is_broadcast: bool,
    pub is_slow: bool,
    /// The name of the error in which it ended.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct PendingHints {
    pub count: u64,
    pub bytes: u64,
}

/// The latest repair of a table that a node has led.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepairReport {
    pub table: TableId,
    /// Whether an operator asked for it.
    pub is_requested: bool,
    pub state: RepairState,
    pub reached: Token,
    pub mended_rows: u64,
    /// When it was last heard of.
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RepairState {
    Waiting,
    Running,
    Done,
    /// The text says why.
    Incomplete(String),
}
