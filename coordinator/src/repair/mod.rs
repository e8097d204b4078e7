//! Bringing replicas back together.

mod mends;
mod reconcile;

pub use reconcile::Reconciled;
