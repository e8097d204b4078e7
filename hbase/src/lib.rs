//! HBase's tables, scans and filters on the ring, and the Thrift1 protocol that its clients speak.
//!
//! It is a layer over the coordinator, with no storage or replication of its own. A table is a versioned table
//! (`gyre_model::versions`) in the keyspace `hbase`, and is read and written at LOCAL_QUORUM. [`Hbase`] has a method
//! for each kind of work, [`thrift`] serves those on a connection, and [`screen_maker`] gives the part of a filter that
//! runs on replicas. This crate opens no socket or file.

mod admin;
mod atomic;
mod filter;
mod get;
mod result;
mod scan;
mod scanners;
mod table;
pub mod thrift;
mod write;

use std::net::Ipv4Addr;
use std::sync::Arc;

pub use filter::screen_maker;
pub use get::Get;
use gyre_coordinator::{Context, Coordinator, Session};
use gyre_model::Consistency;
use gyre_model::access::Caller;
pub use result::RowResult;
pub use scan::Scan;
use scanners::Scanners;
pub use write::{Change, Edit};

pub const KEYSPACE: &str = "hbase";

/// One node's HBase service, as one client sees it.
pub struct Hbase {
    coordinator: Arc<Coordinator>,
    scanners: Arc<Scanners>,
    session: Session,
}

impl Hbase {
    /// It needs no permission for anything.
    pub fn new(coordinator: Arc<Coordinator>) -> Self {
        let session = Session::new((Ipv4Addr::LOCALHOST, 0).into(), Caller::Unchecked);
        Self { coordinator, scanners: Arc::default(), session }
    }

    /// The same service, with a client's permissions.
    pub fn serving(&self, session: Session) -> Self {
        Self { coordinator: self.coordinator.clone(), scanners: self.scanners.clone(), session }
    }

    fn begin(&self) -> Context {
        self.coordinator.begin_as(self.session.caller, Consistency::LocalQuorum, false)
    }
}

/// Named after the exceptions of the Thrift interface.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(String),
    #[error("{0}")]
    IllegalArgument(String),
    #[error("{0}")]
    AlreadyExists(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<gyre_cql::Error> for Error {
    fn from(error: gyre_cql::Error) -> Self {
        Self::Io(error.to_string())
    }
}

impl From<gyre_model::Invalid> for Error {
    fn from(error: gyre_model::Invalid) -> Self {
        Self::IllegalArgument(error.0)
    }
}

/// The start of a user's bytes, for a message.
fn shown(bytes: &[u8]) -> String {
    const MAX_BYTES: usize = 64;
    let more = if bytes.len() > MAX_BYTES { "..." } else { "" };
    format!("'{}{more}'", bytes[..bytes.len().min(MAX_BYTES)].escape_ascii())
}
