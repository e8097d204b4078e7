//! What clients and the server say to each other, whatever the version of the protocol.

mod request;
mod response;
mod values;

pub use request::*;
pub use response::*;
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

/// The MD5 digest that names a prepared statement, or the columns of its result.
pub type Digest = [u8; 16];
