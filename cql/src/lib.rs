//! The cql crate.
