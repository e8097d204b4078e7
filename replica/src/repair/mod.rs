//! A replica's part in repair: digests of its rows, the rows themselves, and its claims on tombstones.

mod contents;

pub(crate) use contents::Contents;
use gyre_model::record::Record;
use gyre_model::{Seconds, Span, TableId, key};
use gyre_ring::message::{Answer, Batch, EntriesBuilder, LEAF_BYTES, Refusal, Repair, Standing, Stretch};
use gyre_storage::{Access, Class, Error, Snapshot};

use crate::{Replica, failed};

/// How much of the table one reply covers.
const DIGEST_BYTES: usize = 4 << 20;
const ROWS_BYTES: usize = 1 << 20;

impl Replica {
    pub(crate) async fn repair(&self, repair: Repair) -> Result<Answer, Refusal> {
        match repair {
            Repair::Survey(tables) => {
                tables.into_iter().map(|table| self.standing(table)).collect::<Result<_, _>>().map(Answer::Standings)
            }
            Repair::Digest(stretch) => self.go_through(stretch, digest).await,
            Repair::Rows(stretch) => self.go_through(stretch, rows).await,
            Repair::Begin { table, ticket } => {
                self.engine.begin_repair(table, ticket);
                Ok(Answer::Done)
            }
            Repair::End { table, ticket, limit } => {
                self.engine.end_repair(table, ticket, limit).await.map(|()| Answer::Done).map_err(failed)
            }
        }
    }

    fn standing(&self, table: TableId) -> Result<Standing, Refusal> {
        let snapshot = self.snapshot(table)?;
        let (marks, sstables) = (snapshot.repair_marks(), snapshot.sstables().iter());
        Ok(Standing {
            edition: snapshot.edition(),
            bytes: snapshot.memtable_bytes() as u64 + sstables.map(|sstable| sstable.disk_bytes()).sum::<u64>(),
            repaired_before: marks.repaired_before,
            claims: marks.claims,
            graced_before: Seconds(self.engine.now().0.saturating_sub(snapshot.table().options.gc_grace_seconds)),
        })
    }

    async fn go_through(
        &self,
        mut stretch: Stretch,
        reply: fn(&Snapshot, &Stretch) -> Result<Batch, Error>,
    ) -> Result<Answer, Refusal> {
        stretch.spans = Span::intersect_all(&stretch.spans, &key::with_ordered(&[key::token_span(stretch.range)]));
        let snapshot = self.intact_snapshot(stretch.table, if stretch.is_source { &stretch.spans } else { &[] })?;
        let batch = self.engine.background().run(Class::Repair, move || reply(&snapshot, &stretch)).await;
        batch.map(Answer::Rows).map_err(failed)
    }
}

fn digest(snapshot: &Snapshot, Stretch { spans, range, lens, .. }: &Stretch) -> Result<Batch, Error> {
    let (mut fences, mut sum, mut item) = (EntriesBuilder::default(), 0u128, Vec::new());
    let add = |key: &[u8], record: &[u8]| {
        key.clone_into(&mut item);
        item.extend_from_slice(record);
        let hash = murmur3::murmur3_x64_128_of_slice(&item, key.len() as u32);
        if hash % (LEAF_BYTES as u128) < item.len() as u128 {
            fences.push(&[], key, &sum.to_le_bytes());
        }
        sum = sum.wrapping_add(hash);
    };
    let tokens = [key::token_span(*range)];
    let reached =
        Contents::new(snapshot, *lens, add).placed_in(&tokens).walk(spans, Access::Bulk, DIGEST_BYTES)?.reached;
    if let Some(end) = reached.as_ref().or(spans.last().map(|span| &span.end)) {
        fences.push(&[], end, &sum.to_le_bytes());
    }
    Ok(Batch { entries: fences.finish(), reached, ..Batch::default() })
}

fn rows(snapshot: &Snapshot, Stretch { spans, range, lens, .. }: &Stretch) -> Result<Batch, Error> {
    let mut rows = EntriesBuilder::default();
    let add = |key: &[u8], record: &[u8]| {
        if Record::new(record).has_row() {
            rows.push(&[], key, record);
        }
    };
    let tokens = [key::token_span(*range)];
    let batch = Contents::new(snapshot, *lens, add).placed_in(&tokens).walk(spans, Access::Bulk, ROWS_BYTES)?;
    Ok(Batch { entries: rows.finish(), ..batch })
}
