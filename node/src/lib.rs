//! One Gyre process: its configuration, its listeners and system tables, and the wiring of all the other crates.
//!
//! [`Node::start`] is the entry. This is the only crate that knows every part, and that picks the real disk, clock,
//! randomness and network for them. It holds no logic of storage, replication or CQL.

pub mod config;
mod folder;
mod gate;
mod http;
pub mod keys;
mod node;
mod process;
mod server;
pub mod system;
mod thrift;

pub use node::Node;
