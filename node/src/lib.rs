//! The node crate.

pub mod config;
pub mod system;
