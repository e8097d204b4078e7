//! What is asked of a node about users' code: its share of an aggregate, and what it has counted and logged.

use std::sync::Arc;

use gyre_model::aggregate::Fold;
use gyre_model::schema::UserAggregate;
use gyre_model::{ColumnId, Timestamp};
use serde::{Deserialize, Serialize};

use super::Read;

/// Gives the rows of a read in key order to `aggregates`, whose partial result is sent in their place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reduce {
    pub read: Read,
    pub aggregates: Aggregates,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reduced {
    /// Or the position of the user's aggregate that failed, and why.
    pub partial: Result<Partial, (usize, String)>,
    /// As in [`super::Batch::reached`].
    pub reached: Option<Vec<u8>>,
}

/// Those of one query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Aggregates {
    pub built_in: Vec<Fold>,
    pub user: Vec<(Arc<UserAggregate>, Vec<Operand>)>,
}

/// What [`Aggregates`] have made of some rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partial {
    pub built_in: Vec<Fold>,
    pub states: Vec<Option<Vec<u8>>>,
    pub rows: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operand {
    Column(ColumnId),
    Constant(Option<Vec<u8>>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CodeReport {
    pub usage: Vec<CodeUsage>,
    /// The latest, oldest first.
    pub lines: Vec<LogLine>,
}

/// Of one observer, or all functions of one name, since the node started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CodeUsage {
    pub keyspace: String,
    pub name: String,
    pub kind: CodeKind,
    pub calls: u64,
    pub errors: u64,
    pub micros: u64,
    /// Those beyond the rate limit.
    pub dropped_lines: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogLine {
    pub keyspace: String,
    pub name: String,
    /// Counts the node's lines.
    pub number: u64,
    pub logged_at: Timestamp,
    pub level: Level,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CodeKind {
    Function,
    Observer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

impl CodeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::Observer => "observer",
        }
    }
}

impl Level {
    pub const ALL: [Self; 4] = [Self::Debug, Self::Info, Self::Warn, Self::Error];

    pub fn name(self) -> &'static str {
        ["debug", "info", "warn", "error"][self as usize]
    }
}
