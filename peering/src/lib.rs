//! The peering crate.
