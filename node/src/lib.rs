//! The node crate.

pub mod config;
pub mod server;
pub mod system;
