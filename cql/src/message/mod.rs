//! What clients and the server say to each other, whatever the version of the protocol.

mod columns;
mod request;
mod response;
mod values;

pub use columns::{ColumnSpec, Columns};
pub use request::*;
pub use response::*;
pub(crate) use values::take_entry;
pub use values::{Value, Values};

/// The version of the language that drivers are told of.
pub const CQL_VERSION: &str = "3.4.7";

/// A version of the native protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V3 = 3,
    V4 = 4,
    V5 = 5,
}

impl Version {
    pub const ALL: [Self; 3] = [Self::V3, Self::V4, Self::V5];
    pub const LATEST: Self = Self::V5;
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{0}/v{0}", *self as u8)
    }
}

/// The MD5 digest that names a prepared statement, or the columns of its result.
pub type Digest = [u8; 16];
