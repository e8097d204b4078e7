//! The index crate.
