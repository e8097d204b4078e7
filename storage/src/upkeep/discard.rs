//! Dropping the keys that a node no longer has to hold. It leaves no tombstones, so the keys may come back later.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gyre_model::{Span, TableId, key};
use tokio::sync::oneshot;

use crate::folder::FileNumber;
use crate::store::Store;
use crate::{Access, Class, Direction, Engine, Error, Result, SsTable};

impl Engine {
    /// Rewrites, one at a time, the SSTables that have keys or tokens in `spans`, which are normalized. Nothing may be
    /// written there meanwhile that is to be kept. Returns whether there were any.
    pub async fn discard(self: &Arc<Self>, table: TableId, spans: Vec<Span>) -> Result<bool> {
        let (Some(store), Some(snapshot), spans) = (self.store(table), self.snapshot(table), Arc::new(spans)) else {
            return Ok(false);
        };
        let wanted = spans.clone();
        let has_any = move || {
            let mut cursor = snapshot.cursor(Direction::Forward, Access::Bulk);
            any_span(&wanted, |span| {
                cursor.seek(&span.start, &span.end)?;
                while cursor.step()? {
                    if lies_in(cursor.key(), &wanted) {
                        return Ok(true);
                    }
                }
                Ok(false)
            })
        };
        if !self.background().run(Class::Read, has_any).await? {
            return Ok(false);
        }

        let _turn = store.discarding.lock().await;
        store.unwanted.store(spans.clone());
        let _discarding = Discarding(&store);
        self.flush(table).await?;
        let mut clean = BTreeSet::new();
        loop {
            let next = store.version.load().sstables.iter().find(|it| !clean.contains(&it.number())).cloned();
            let Some(sstable) = next.filter(|_| !store.is_dropped()) else { return Ok(true) };
            let (number, spans) = (sstable.number(), spans.clone());
            if self.background().run(Class::Read, move || holds_any(&sstable, &spans)).await? {
                self.rewrite_alone(&store, number).await?;
            }
            clean.insert(number);
        }
    }

    /// Does nothing if another job replaces the SSTable first.
    async fn rewrite_alone(self: &Arc<Self>, store: &Arc<Store>, number: FileNumber) -> Result<()> {
        let started = self.until(|| {
            self.with_work(store.id, |work| {
                let (sender, receiver) = oneshot::channel();
                match store.version.load().sstables.iter().find(|sstable| sstable.number() == number) {
                    _ if self.upkeep.closing.load(Relaxed) => _ = sender.send(Err(Error::Closed)),
                    Some(_) if work.claimed.contains(&number) => return None,
                    Some(sstable) => self.start(store, work, Class::Compaction, vec![sstable.clone()], vec![sender]),
                    None => {}
                }
                Some(receiver)
            })
        });
        started.await.await.unwrap_or(Ok(()))
    }
}

pub(super) fn lies_in(key: &[u8], spans: &[Span]) -> bool {
    Span::any_contains(spans, key) || key::is_placed_in(key, spans)
}

fn holds_any(sstable: &SsTable, spans: &[Span]) -> Result<bool> {
    let mut cursor = sstable.cursor(Access::Bulk);
    any_span(spans, |span| {
        cursor.seek(&span.start)?;
        while cursor.is_valid() && span.contains(cursor.key()) {
            if lies_in(cursor.key(), spans) {
                return Ok(true);
            }
            cursor.advance()?;
        }
        Ok(false)
    })
}

/// Tests `spans`, and the ordered partitions, which may have any token.
fn any_span(spans: &[Span], test: impl FnMut(&Span) -> Result<bool>) -> Result<bool> {
    key::with_ordered(spans).iter().map(test).find(|outcome| !matches!(outcome, Ok(false))).unwrap_or(Ok(false))
}

/// Jobs that start after it is dropped keep every key again.
struct Discarding<'a>(&'a Store);

impl Drop for Discarding<'_> {
    fn drop(&mut self) {
        self.0.unwanted.store(Arc::default());
    }
}
