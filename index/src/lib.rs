//! The three kinds of secondary index, and the search over them.
//!
//! An index never changes an answer. It proposes *candidates*: every key at which some memtable or SSTable holds a
//! cell with a wanted term, whether or not that cell has been overwritten, deleted or has expired. Whoever reads
//! judges the merged row. So a write never reads, and stale entries go when compaction drops their cells.
//!
//! [`attach`] gives storage what writes an index's file beside each SSTable. A [`Planner`] chooses how to serve a
//! filter and opens a [`Search`] for candidates in key order, or [`Bands`] of them in the order of a column.
//! This crate knows nothing of nodes, replies or CQL text.

mod bands;
mod dictionary;
mod extract;
mod file;
mod memtable;
mod plan;
mod search;
mod statistics;
mod term;

pub use bands::{Band, Bands};
pub use file::attach;
pub use plan::{Plan, Planner};
pub use search::{Hit, Search};
pub use statistics::Statistics;
