//! The errors of the native protocol.

use std::net::IpAddr;

use bytes::Bytes;
use gyre_model::{Consistency, Invalid};

/// What a client is told when a request fails. Drivers act on the variant and its fields; the text is for people.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A fault of ours.
    #[error("{0}")]
    Server(String),
    /// The client broke the protocol.
    #[error("{0}")]
    Protocol(String),
    #[error("{0}")]
    BadCredentials(String),
    #[error(
        "Cannot achieve consistency level {consistency}: it needs {required} of the replicas, and {alive} can be \
         reached. Start the nodes that are down, or ask for a lower level"
    )]
    Unavailable { consistency: Consistency, required: u32, alive: u32 },
    #[error("{0}")]
    Overloaded(String),
    #[error("{0}")]
    Bootstrapping(String),
    #[error("{0}")]
    Truncate(String),
    #[error("The write timed out: {acknowledged}. It may still take effect")]
    WriteTimeout { acknowledged: Acknowledged, kind: WriteKind },
    #[error("The read timed out: {acknowledged}")]
    ReadTimeout { acknowledged: Acknowledged, data_present: bool },
    #[error("The read failed: {acknowledged}{}", causes(.reasons))]
    ReadFailure { acknowledged: Acknowledged, data_present: bool, reasons: Box<[FailureReason]> },
    #[error("The write failed: {acknowledged}{}", causes(.reasons))]
    WriteFailure { acknowledged: Acknowledged, kind: WriteKind, reasons: Box<[FailureReason]> },
    /// A function failed on its arguments. For a built-in one, make it with [`Self::function_failure`].
    #[error("{}", .0.message)]
    FunctionFailure(Box<FunctionFailure>),
    /// A conditional write may or may not have been agreed.
    #[error("The outcome of the conditional write is unknown: {0}. Read at SERIAL to learn it")]
    CasWriteUnknown(Acknowledged),
    #[error("{0}")]
    Syntax(String),
    #[error("{0}")]
    Unauthorized(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Config(String),
    /// With an empty `table`, it is the keyspace that exists.
    #[error("{} already exists: choose another name, or add IF NOT EXISTS", existing(.keyspace, .table))]
    AlreadyExists { keyspace: Box<str>, table: Box<str> },
    #[error("Prepared query with ID {} not found: prepare it again", hex::encode(.id))]
    Unprepared { id: Bytes },
}

/// How far a request got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{consistency} needs {required} of the replicas, and {received} answered")]
pub struct Acknowledged {
    pub consistency: Consistency,
    pub received: u32,
    pub required: u32,
}

/// What was being written, which tells a driver whether to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    Simple,
    Batch,
    UnloggedBatch,
    Counter,
    BatchLog,
    Cas,
}

/// Why one replica failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailureReason {
    pub replica: IpAddr,
    /// One of the constants here.
    pub code: u16,
    /// For the error's text.
    pub cause: String,
}

impl FailureReason {
    pub const UNKNOWN: u16 = 0;
    pub const TIMEOUT: u16 = 2;
    pub const INCOMPATIBLE_SCHEMA: u16 = 3;
    pub const INDEX_NOT_AVAILABLE: u16 = 6;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionFailure {
    pub keyspace: String,
    pub function: String,
    pub argument_types: Vec<String>,
    pub message: String,
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    pub fn function_failure(function: &str, argument_types: Vec<String>, message: String) -> Self {
        let (keyspace, function) = ("system".into(), function.into());
        Self::FunctionFailure(Box::new(FunctionFailure { keyspace, function, argument_types, message }))
    }

    pub fn code(&self) -> i32 {
        match self {
            Self::Server(_) => 0x0000,
            Self::Protocol(_) => 0x000a,
            Self::BadCredentials(_) => 0x0100,
            Self::Unavailable { .. } => 0x1000,
            Self::Overloaded(_) => 0x1001,
            Self::Bootstrapping(_) => 0x1002,
            Self::Truncate(_) => 0x1003,
            Self::WriteTimeout { .. } => 0x1100,
            Self::ReadTimeout { .. } => 0x1200,
            Self::ReadFailure { .. } => 0x1300,
            Self::FunctionFailure(_) => 0x1400,
            Self::WriteFailure { .. } => 0x1500,
            Self::CasWriteUnknown(_) => 0x1700,
            Self::Syntax(_) => 0x2000,
            Self::Unauthorized(_) => 0x2100,
            Self::Invalid(_) => 0x2200,
            Self::Config(_) => 0x2300,
            Self::AlreadyExists { .. } => 0x2400,
            Self::Unprepared { .. } => 0x2500,
        }
    }
}

impl From<Invalid> for Error {
    fn from(Invalid(message): Invalid) -> Self {
        Self::Invalid(message)
    }
}

fn causes(reasons: &[FailureReason]) -> String {
    reasons.iter().map(|reason| format!("; {}: {}", reason.replica, reason.cause)).collect()
}

fn existing(keyspace: &str, table: &str) -> String {
    if table.is_empty() { format!("Keyspace {keyspace}") } else { format!("Table {keyspace}.{table}") }
}
