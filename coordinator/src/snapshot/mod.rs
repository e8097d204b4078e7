//! Snapshots of the whole ring: taking, listing, deleting and restoring them.
//!
//! A snapshot is a *part* for each node and table. The parts describe themselves, so they can be restored from
//! whichever nodes they have been copied to.

mod inventory;
mod replay;
mod restore;

use gyre_cql::Error;
use gyre_model::TableId;
use gyre_model::types::text::excerpt;
use gyre_ring::message::{AUTOMATIC_PREFIX, Admin, Answer, DiskTask, SnapshotPart, automatic_snapshot_name};
use gyre_ring::{Metadata, NodeId};
pub use inventory::SnapshotSummary;
use inventory::{Inventory, Saved};
pub use restore::RestoreProgress;
pub(crate) use restore::{Restore, Restores};

use crate::{Context, Coordinator, Setback};

/// Nodes check the name again before it becomes a folder's.
const MAX_NAME_LEN: usize = 200;

impl Coordinator {
    /// Each table of each snapshot on the nodes that answer.
    pub async fn snapshots(&self, context: &Context) -> Vec<SnapshotSummary> {
        let inventory = self.inventory(Vec::new(), &context.metadata.in_service(), context).await;
        if !inventory.absences.is_empty() {
            context.warn(format!("This leaves out some nodes. {}", inventory.absences));
        }
        inventory.unusable().for_each(|sentence| context.warn(sentence));
        inventory.tables().iter().filter(|saved| !saved.is_needless()).map(Saved::summary).collect()
    }

    /// What `nodes` have to do to take a snapshot.
    pub(crate) async fn plan_snapshot(
        &self,
        name: &str,
        tables: Vec<TableId>,
        nodes: &[NodeId],
        context: &Context,
    ) -> Result<DiskTask, Error> {
        check_name(name)?;
        let refusal = if name.starts_with(AUTOMATIC_PREFIX) {
            format!("Names that begin with {AUTOMATIC_PREFIX} are for DROP and TRUNCATE: choose another")
        } else if tables.is_empty() {
            "There is no table to take a snapshot of".into()
        } else if !self.inventory(vec![name.into()], nodes, context).await.parts.is_empty() {
            format!("Snapshot {name} already exists: delete it, or choose another name")
        } else {
            return Ok(DiskTask::TakeSnapshot { name: name.into(), taken_at: context.started_at, tables });
        };
        Err(Error::Invalid(refusal))
    }

    /// Every node may have done its part, and still some tokens be in none.
    pub(crate) async fn check_taken(&self, name: &str, context: &Context) -> Result<(), Error> {
        let inventory = self.find_snapshot(name, &context.metadata.in_service(), context).await?;
        let Some(short) = inventory.tables().into_iter().find(|saved| !saved.missing().is_empty()) else {
            return Ok(());
        };
        let message = format!(
            "Snapshot {name} is taken, but lacks some tokens of {}: a file is damaged, or they were moving. Take \
             another when that is over. {}",
            short.description().table,
            inventory.absences
        );
        Err(Error::Invalid(message.trim_end().into()))
    }

    pub(crate) async fn plan_deletion(
        &self,
        name: &str,
        nodes: &[NodeId],
        context: &Context,
    ) -> Result<DiskTask, Error> {
        self.find_snapshot(name, nodes, context).await?;
        Ok(DiskTask::DeleteSnapshots(vec![name.into()]))
    }

    /// After a change of schema, warns of tables that went without a snapshot, and deletes those of empty ones.
    pub(crate) async fn review_dropped(&self, before: &Metadata, context: &Context) {
        let after = self.services.log.current();
        let dropped = before.schema.tables().filter(|table| after.table(table.id).is_none());
        let mut names: Vec<_> = dropped.map(|table| automatic_snapshot_name(table)).collect();
        if names.is_empty() {
            return;
        }
        let inventory = self.inventory(names.clone(), &after.in_service(), context).await;
        inventory.unusable().for_each(|sentence| context.warn(sentence));
        let has_rows = |part: &SnapshotPart| part.disk_bytes > 0 || part.description.is_err();
        names.retain(|name| !inventory.parts.iter().any(|(_, part)| part.snapshot == *name && has_rows(part)));
        if inventory.absences.is_empty() && !names.is_empty() {
            // What stays after a failure expires.
            self.ask_briefly(&after.in_service(), Admin::Disk(DiskTask::DeleteSnapshots(names)), after.epoch).await;
        }
    }

    async fn find_snapshot<'a>(
        &self,
        name: &str,
        nodes: &[NodeId],
        context: &'a Context,
    ) -> Result<Inventory<'a>, Error> {
        check_name(name)?;
        let inventory = self.inventory(vec![name.into()], nodes, context).await;
        if inventory.parts.is_empty() {
            let message = format!("There is no snapshot {name}: see system_views.snapshots. {}", inventory.absences);
            return Err(Error::Invalid(message.trim_end().into()));
        }
        Ok(inventory)
    }

    async fn inventory<'a>(&self, names: Vec<String>, nodes: &[NodeId], context: &'a Context) -> Inventory<'a> {
        let (list, epoch) = (Admin::Disk(DiskTask::ListSnapshots(names)), self.services.log.current().epoch);
        let outcomes = self.ask_briefly(nodes, list, epoch).await;
        let absences = context.setbacks(&outcomes);
        let parts = |(node, outcome): (NodeId, Result<Answer, Setback>)| {
            let parts = if let Ok(Answer::Snapshots(parts)) = outcome { parts } else { Vec::new() };
            parts.into_iter().map(move |part| (node, part))
        };
        Inventory { parts: outcomes.into_iter().flat_map(parts).collect(), absences, context }
    }
}

fn check_name(name: &str) -> Result<(), Error> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if (1..=MAX_NAME_LEN).contains(&name.len()) && name.bytes().all(is_plain) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "Snapshot name '{}' is not valid: use 1 to {MAX_NAME_LEN} letters, digits, underscores and hyphens",
        excerpt(name)
    )))
}
