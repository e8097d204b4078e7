//! The rows of `system_views.snapshots` and `system_views.restores`.

use gyre_coordinator::{Context, Coordinator, RestoreProgress, SnapshotSummary};

use super::row::Row;

pub(super) async fn snapshots(coordinator: &Coordinator, context: &Context) -> Vec<Row> {
    let row = |snapshot: SnapshotSummary| {
        Row::default()
            .with("name", snapshot.name)
            .with("keyspace_name", snapshot.keyspace)
            .with("table_name", snapshot.table)
            .with("taken_at", u64::from(snapshot.taken_at.seconds().0) * 1000)
            .with_some("expires_at", snapshot.expires_at.map(|at| u64::from(at.0) * 1000))
            .with("parts", snapshot.parts)
            .with("disk_bytes", snapshot.disk_bytes)
            .with("complete", snapshot.complete)
    };
    coordinator.snapshots(context).await.into_iter().map(row).collect()
}

pub(super) fn restores(coordinator: &Coordinator) -> Vec<Row> {
    let row = |restore: RestoreProgress| {
        Row::default()
            .with("keyspace_name", restore.keyspace)
            .with("table_name", restore.table)
            .with("snapshot", restore.snapshot)
            .with("progress", restore.percent)
    };
    coordinator.restores().into_iter().map(row).collect()
}
