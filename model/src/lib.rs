//! Gyre's data model: types, schema, keys and tokens, cells, the merge, and predicates.
//!
//! A table is an ordered map from [`key`]s to [`record`]s, both plain bytes, and [`merge`] says what several records
//! for one key add up to. A [`Mutation`] changes a partition, a [`Row`] shows a merged record as CQL values, and a
//! [`Filter`] decides whether a row matches. This crate does no I/O and knows nothing of CQL text, files or nodes.

pub mod access;
pub mod aggregate;
pub mod codec;
mod consistency;
pub mod difference;
pub mod filter;
pub mod key;
pub mod merge;
pub mod mutation;
mod prune;
mod rank;
pub mod record;
mod row;
pub mod schema;
mod span;
#[cfg(test)]
mod testing;
mod time;
mod token;
pub mod types;
pub mod varint;
pub mod versions;

pub use consistency::Consistency;
pub use filter::Filter;
pub use mutation::Mutation;
pub use prune::Pruner;
pub use rank::Ranking;
pub use row::Row;
pub use schema::{Column, ColumnId, ColumnKind, Schema, Table, TableId};
pub use span::Span;
pub use time::{Clock, Deletion, MAX_TTL_SECONDS, Seconds, Stamp, Timestamp};
pub use token::{Token, TokenRange};
pub use types::CqlType;

/// Something a user gave that cannot be used. The text names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);
