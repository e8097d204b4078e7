//! Bringing replicas back together.
//!
//! [`reconcile`] makes some nodes agree on one range. A [`pass`] does that for every range of a table, and then lets
//! the replicas forget the tombstones that it has spread, once each node's [`backlog`] is delivered. Passes run in the
//! [`background`], and when they are [`requested`].

mod background;
mod backlog;
mod mends;
mod pass;
mod reconcile;
mod requested;

use std::collections::BTreeMap;

pub(crate) use backlog::{Era, Eras};
use gyre_model::TableId;
use gyre_ring::message::RepairReport;
pub(crate) use mends::Mends;
use parking_lot::Mutex;
pub use reconcile::Reconciled;

/// This node's latest pass over each table, in the background and on request.
#[derive(Default)]
pub(crate) struct Reports(Mutex<BTreeMap<(TableId, bool), RepairReport>>);

impl Reports {
    fn put(&self, report: RepairReport) {
        self.0.lock().insert((report.table, report.is_requested), report);
    }

    fn list(&self, exists: impl Fn(TableId) -> bool) -> Vec<RepairReport> {
        let mut reports = self.0.lock();
        reports.retain(|&(table, _), _| exists(table));
        reports.values().cloned().collect()
    }
}
