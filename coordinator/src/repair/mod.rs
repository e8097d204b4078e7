//! Bringing replicas back together.

mod mends;
mod reconcile;

pub(crate) use mends::Mends;
pub use reconcile::Reconciled;
