//! Upkeep that an operator or a schema change asks for, and reports on the tables.

use gyre_index::Statistics;
use gyre_model::schema::Index;
use gyre_model::{Span, key};
use gyre_ring::message::{Admin, Answer, IndexReport, IndexState, IndexUsage, TableReport};
use gyre_storage::{Class, Progress, Result, Snapshot, Totals};

use crate::Replica;

/// `CREATE INDEX` waits for the build if a node's SSTables are within both of these, which takes under a second.
const SMALL_TABLE_ROWS: u64 = 100_000;
const SMALL_TABLE_BYTES: u64 = 32 << 20;

impl Replica {
    pub fn totals(&self) -> Totals {
        self.engine.totals()
    }

    /// A table that has been dropped meanwhile needs nothing done.
    pub(crate) async fn administer(&self, admin: Admin) -> Result<Answer> {
        let engine = &self.engine;
        match admin {
            Admin::Ping => {}
            Admin::ReportCode => return Ok(Answer::Code(self.lua.report(&self.log.current().schema).into())),
            Admin::Disk(task) => return self.do_disk_task(task).await,
            Admin::Flush(tables) => {
                for table in tables {
                    engine.flush(table).await?;
                }
            }
            Admin::Compact(tables) => {
                for table in tables {
                    engine.compact(table).await?;
                }
            }
            Admin::Discard(table, ranges) => {
                let mut spans = ranges.into_iter().map(key::token_span).collect();
                Span::normalize(&mut spans);
                if engine.discard(table, spans).await? {
                    tracing::debug!(target: "recovery", "foreign ranges discarded");
                }
            }
            Admin::RebuildIndex(table, index) => engine.rebuild_index(table, index).await?,
            Admin::AwaitSmallIndex(table, index) => {
                if engine.snapshot(table).is_some_and(|snapshot| is_small(&snapshot)) {
                    engine.await_index(table, index).await?;
                }
            }
            Admin::Report => {
                // Counted first, so that a report of no tasks shows the files that they left.
                let pending = engine.pending_tasks();
                let mut reports = Vec::new();
                for (table, tasks) in pending {
                    let Some(snapshot) = engine.snapshot(table) else { continue };
                    reports.push(report(&snapshot, tasks, self.index_reports(&snapshot).await));
                }
                return Ok(Answer::Report(reports));
            }
        }
        Ok(Answer::Done)
    }

    async fn index_reports(&self, snapshot: &Snapshot) -> Vec<IndexReport> {
        let mut reports = Vec::new();
        for index in &snapshot.table().indexes {
            let (sampled, definition, now) = (snapshot.clone(), index.clone(), self.engine.now());
            // Damaged rows must not keep an operator from seeing the rest.
            let sample = move || Statistics::of(&sampled, &definition, now).unwrap_or_default();
            let statistics = self.engine.background().run(Class::Read, sample).await;
            reports.push(index_report(snapshot, index, statistics, self.usage.of(index.id)));
        }
        reports
    }
}

fn is_small(snapshot: &Snapshot) -> bool {
    let sstables = || snapshot.sstables().iter();
    sstables().map(|sstable| u64::from(sstable.rows())).sum::<u64>() <= SMALL_TABLE_ROWS
        && sstables().map(|sstable| sstable.disk_bytes()).sum::<u64>() <= SMALL_TABLE_BYTES
}

fn report(snapshot: &Snapshot, pending_tasks: u32, indexes: Vec<IndexReport>) -> TableReport {
    let sstables = || snapshot.sstables().iter();
    let rows_in_memory: u64 = snapshot.memtables().map(|memtable| memtable.rows() as u64).sum();
    let partitions_in_memory: u64 = snapshot.memtables().map(|memtable| memtable.partitions() as u64).sum();
    TableReport {
        table: snapshot.table().id,
        memtable_bytes: snapshot.memtable_bytes() as u64,
        sstables: snapshot.sstables().len() as u32,
        disk_bytes: sstables().map(|sstable| sstable.disk_bytes()).sum(),
        partitions: partitions_in_memory + sstables().map(|sstable| sstable.partitions()).sum::<u64>(),
        rows: rows_in_memory + sstables().map(|sstable| u64::from(sstable.rows())).sum::<u64>(),
        pending_tasks,
        damage: snapshot.damage(),
        indexes,
    }
}

fn index_report(snapshot: &Snapshot, index: &Index, statistics: Statistics, usage: IndexUsage) -> IndexReport {
    let state = match snapshot.index_progress(index.id).expect("the index is the snapshot's own") {
        Progress { complete: true, .. } => IndexState::Ready,
        Progress { usable: true, percent, .. } => IndexState::Rebuilding { percent },
        Progress { percent, .. } => IndexState::Building { percent },
    };
    IndexReport {
        index: index.id,
        state,
        disk_bytes: snapshot.sstables().iter().map(|sstable| sstable.index_bytes(index.id)).sum(),
        entries: statistics.entries,
        distinct_values: statistics.distinct_values,
        stale_share: statistics.stale_share,
        usage,
    }
}
