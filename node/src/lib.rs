//! The node crate.

pub mod config;
