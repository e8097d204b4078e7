//! Answers about damaged files and snapshots.

use gyre_model::TableId;
use gyre_ring::message::{Answer, DiskTask, LossReport};
use gyre_storage::{Class, Loss, Result};

use crate::Replica;
use crate::snapshots::Snapshots;

impl Replica {
    pub(crate) async fn do_disk_task(&self, task: DiskTask) -> Result<Answer> {
        let engine = &self.engine;
        match task {
            DiskTask::Tend => {
                engine.tend();
                if self.snapshots.is_expiry_due()
                    && let Err(error) = self.with_snapshots(Snapshots::expire).await
                {
                    tracing::warn!("cannot delete the snapshots that have expired: {error}");
                }
                return Ok(Answer::Losses(engine.tables().into_iter().flat_map(|table| self.losses(table)).collect()));
            }
            DiskTask::Discard(table, spans) => {
                engine.discard(table, spans).await?;
                // A flush that began meanwhile also leaves those keys out.
                engine.flush(table).await?;
            }
            DiskTask::Settle { table, file, spans } => engine.settle_loss(table, file, spans).await?,
            DiskTask::AcceptLoss(table) => {
                for LossReport { file, spans, .. } in self.losses(table) {
                    tracing::warn!("the rows that were lost with {file} are given up");
                    engine.settle_loss(table, file, spans).await?;
                }
            }
            DiskTask::TakeSnapshot { name, taken_at, tables } => {
                let metadata = self.log.current();
                self.with_snapshots(move |snapshots| snapshots.take(&name, taken_at, &tables, &metadata)).await?;
            }
            DiskTask::ListSnapshots(names) => {
                return self.with_snapshots(move |snapshots| snapshots.list(&names)).await.map(Answer::Snapshots);
            }
            DiskTask::DeleteSnapshots(names) => self.with_snapshots(move |snapshots| snapshots.delete(&names)).await?,
            DiskTask::ReadSnapshot { name, part, from, max_bytes } => {
                let read = move |snapshots: &Snapshots| snapshots.read(&name, &part, from, max_bytes);
                return self.with_snapshots(read).await.map(Answer::Rows);
            }
        }
        Ok(Answer::Done)
    }

    fn losses(&self, table: TableId) -> Vec<LossReport> {
        let report = |Loss { file, spans, first_deletion, .. }: Loss| LossReport { table, file, spans, first_deletion };
        self.engine.snapshot(table).map_or(Vec::new(), |it| it.losses().iter().cloned().map(report).collect())
    }

    async fn with_snapshots<T: Send + 'static>(&self, work: impl FnOnce(&Snapshots) -> T + Send + 'static) -> T {
        let snapshots = self.snapshots.clone();
        self.engine.background().run(Class::Read, move || work(&snapshots)).await
    }
}
