//! The `gyre` command line: running nodes on this machine, and talking to them.
//!
//! Only [`local::node`] reaches into a node, and [`secure`] writes its keys. Everything else is an ordinary CQL client, and knows nothing that a
//! driver could not ask.

pub mod admin;
pub mod client;
mod copy;
pub mod demo;
pub mod local;
mod moves;
mod progress;
mod repair;
pub mod secure;
pub mod shell;
mod table;
mod words;
