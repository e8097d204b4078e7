//! The ring: its members, where each partition is placed, and what nodes say to each other.
//!
//! [`Metadata`] is the state that all nodes agree on. [`Transport`] and [`MetadataLog`] are how a node reaches the
//! others; this crate only names them, does no I/O, and knows nothing of CQL or of files.

mod member;
pub mod message;
mod metadata;
mod moves;
mod placement;
mod services;
mod tokens;

pub use member::{Member, NodeId};
pub use metadata::{Change, Conflict, Epoch, Metadata, Placed};
pub use moves::{Goal, Move, Objection, Stage, Step, Transfer};
pub use placement::Placement;
pub use services::{
    Call, Courier, Handler, MetadataLog, MetadataObserver, NoMajority, ProposeError, Transport, Unreachable,
};
pub use tokens::deal_tokens;
