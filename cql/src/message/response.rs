//! Results, and the events that the server pushes.

use std::net::SocketAddr;
use std::sync::Arc;

use gyre_model::types::wire;
use uuid::Uuid;

use super::{Columns, Digest};
use crate::Error;

/// All that goes back for a [`super::Request`].
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub result: Result<Response, Error>,
    pub trace_id: Option<Uuid>,
    pub warnings: Vec<String>,
}

impl From<Result<Response, Error>> for Reply {
    fn from(result: Result<Response, Error>) -> Self {
        Self { result, trace_id: None, warnings: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    Void,
    Rows(Rows),
    /// The answer to USE. The connection takes the keyspace as its own when it sends this.
    SetKeyspace(String),
    Prepared(Box<Prepared>),
    SchemaChange(SchemaChange),
}

/// One page. Whether the client needs the columns described is decided when it is sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    pub columns: Arc<Columns>,
    pub count: usize,
    /// Each row's values in turn, as [`wire::put`] writes them.
    pub values: Vec<u8>,
    pub paging_state: Option<Vec<u8>>,
}

impl Rows {
    pub fn new(columns: Arc<Columns>) -> Self {
        Self { columns, count: 0, values: Vec::new(), paging_state: None }
    }

    /// Adds a row that has a value or a null for each column.
    pub fn push<V: AsRef<[u8]>>(&mut self, row: impl IntoIterator<Item = Option<V>>) {
        row.into_iter().for_each(|value| wire::put(&mut self.values, value.as_ref().map(V::as_ref)));
        self.count += 1;
    }

    pub fn iter(&self) -> impl Iterator<Item = Vec<Option<&[u8]>>> {
        let mut rest = &self.values[..];
        let mut value = move || match super::values::take_entry(&mut rest, false).expect("rows are whole") {
            (_, super::Value::Set(bytes)) => Some(bytes),
            _ => None,
        };
        (0..self.count).map(move |_| self.columns.specs().iter().map(|_| value()).collect())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Prepared {
    pub id: Digest,
    pub markers: Arc<Columns>,
    /// For each column of the partition key, the marker that gives it. Empty unless markers give all of them.
    pub partition_key_markers: Vec<u16>,
    /// `None` if it returns no rows, or if its columns are known only once it has run.
    pub columns: Option<Arc<Columns>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SchemaChange {
    pub kind: ChangeKind,
    pub keyspace: String,
    pub target: ChangeTarget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Created,
    Updated,
    Dropped,
}

/// A change to an index or observer is an update of what holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChangeTarget {
    Keyspace,
    Table(String),
    Type(String),
    /// With the types of its arguments.
    Function(String, Vec<String>),
    Aggregate(String, Vec<String>),
}

/// Addresses are those at which the nodes serve CQL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    NewNode(SocketAddr),
    RemovedNode(SocketAddr),
    Up(SocketAddr),
    Down(SocketAddr),
    Schema(SchemaChange),
}
