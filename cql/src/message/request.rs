//! The requests that run or prepare statements. They share the bytes of the frame that brought them, which other
//! frames share too: copy what must outlive the request.

use bytes::Bytes;
use gyre_model::{Consistency, Seconds, Timestamp};

use super::{Digest, Values};
pub use crate::ast::BatchKind;

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Query {
        text: String,
        values: Values,
        parameters: Parameters,
    },
    Prepare {
        text: String,
        /// Takes the place of the connection's keyspace.
        keyspace: Option<String>,
    },
    Execute {
        id: Digest,
        values: Values,
        parameters: Parameters,
    },
    Batch {
        kind: BatchKind,
        entries: Vec<(BatchEntry, Values)>,
        parameters: Parameters,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum BatchEntry {
    Text(String),
    Prepared(Digest),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    pub consistency: Consistency,
    /// SERIAL unless the client says otherwise. It is not checked to be a serial level.
    pub serial_consistency: Consistency,
    /// At least one. With none, the client wants all rows at once.
    pub page_size: Option<u32>,
    pub paging_state: Option<Bytes>,
    /// For writes with no `USING TIMESTAMP`. Never [`Timestamp::MIN`].
    pub timestamp: Option<Timestamp>,
    /// Takes the place of the connection's keyspace.
    pub keyspace: Option<String>,
    /// Takes the place of the clock in deciding what has expired.
    pub now: Option<Seconds>,
}

impl Parameters {
    pub fn at(consistency: Consistency) -> Self {
        Self {
            consistency,
            serial_consistency: Consistency::Serial,
            page_size: None,
            paging_state: None,
            timestamp: None,
            keyspace: None,
            now: None,
        }
    }
}
