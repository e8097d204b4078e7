//! This node's parts of snapshots: taking, listing, reading and expiring them. Everything here blocks.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use gyre_model::difference::Lens;
use gyre_model::record::Record;
use gyre_model::{Seconds, Span, TableId, Timestamp, key};
use gyre_ring::message::{
    AUTOMATIC_PREFIX, Batch, EntriesBuilder, PartDescription, SnapshotPart, automatic_snapshot_name,
};
use gyre_ring::{Metadata, NodeId};
use gyre_storage::{Access, Archive, Engine, Error, Label, Result, Snapshot};

use crate::repair::Contents;

const DEFAULT_KEEP_SECONDS: u32 = 24 * 60 * 60;
/// How often it looks for snapshots that have expired.
const EXPIRY_SECONDS: u32 = 60;

pub(crate) struct Snapshots {
    engine: Arc<Engine>,
    node: NodeId,
    /// For how long DROP and TRUNCATE leave a snapshot.
    pub keep_seconds: AtomicU32,
    expired_at: AtomicU32,
    /// Held while an operator's snapshot is taken.
    taking: Mutex<()>,
    /// The parts that the latest DROP or TRUNCATE could not leave, so that its client can be told.
    unwritten: Mutex<Vec<SnapshotPart>>,
}

impl Snapshots {
    pub fn new(engine: Arc<Engine>, node: NodeId) -> Arc<Self> {
        let (expired_at, taking, unwritten) = Default::default();
        Arc::new(Self { engine, node, keep_seconds: DEFAULT_KEEP_SECONDS.into(), expired_at, taking, unwritten })
    }

    /// Of all these tables or, after an error, of none.
    pub fn take(&self, name: &str, taken_at: Timestamp, tables: &[TableId], metadata: &Metadata) -> Result<()> {
        let (label, _taking) = (Label::new(name)?, self.taking.lock());
        if !self.engine.list_archives(Some(&label))?.is_empty() {
            return Err(Error::SnapshotExists { name: name.into() });
        }
        let tables: Vec<_> = tables.iter().filter_map(|&table| self.engine.snapshot(table)).collect();
        let outcome = tables.iter().try_for_each(|table| self.write(&label, table, metadata, taken_at, None));
        if outcome.is_err() {
            _ = self.engine.delete_archives(&label, None);
        }
        outcome
    }

    /// Keeps the tables that are about to go. If there is no room for that they go all the same, to make some.
    ///
    /// An empty one leaves a description, without which nobody could tell its tokens from those of a lost part.
    pub fn keep_dropped(&self, current: &Metadata, next: &Metadata) {
        let keep_seconds = self.keep_seconds.load(Relaxed);
        let wanted = current.schema.tables().filter(|table| table.options.allows_auto_snapshot());
        let mut dropped = wanted.filter(|table| next.table(table.id).is_none()).peekable();
        if keep_seconds == 0 || dropped.peek().is_none() {
            return;
        }
        let now = self.engine.now();
        let (taken_at, expires_at) = (Timestamp(i64::from(now.0) * 1_000_000), now.0.saturating_add(keep_seconds));
        let mut unwritten = Vec::new();
        for table in dropped.filter_map(|table| self.engine.snapshot(table.id)) {
            let snapshot = automatic_snapshot_name(table.table());
            let write = |label| self.write(&label, &table, current, taken_at, Some(Seconds(expires_at)));
            if let Err(error) = Label::new(&snapshot).and_then(write) {
                tracing::error!("{} goes without a snapshot on this node: {error}", table.table());
                let (name, description) = (self.part_name(table.table().id), Err(error.to_string()));
                unwritten.push(SnapshotPart { snapshot, name, disk_bytes: 0, description });
            }
        }
        *self.unwritten.lock().unwrap_or_else(PoisonError::into_inner) = unwritten;
    }

    /// The parts of the snapshots with these names or, given none, of all.
    pub fn list(&self, names: &[String]) -> Result<Vec<SnapshotPart>> {
        let labels = match names {
            [] => self.engine.list_archives(None)?,
            _ => names.iter().map(|name| Label::new(name)).collect::<Result<_>>()?,
        };
        let mut parts = self.unwritten.lock().unwrap_or_else(PoisonError::into_inner).clone();
        parts.retain(|part| names.contains(&part.snapshot));
        for snapshot in labels {
            for part in self.engine.list_archives(Some(&snapshot))? {
                let archive = self.open(&snapshot, &part);
                parts.push(SnapshotPart {
                    snapshot: snapshot.as_str().into(),
                    name: part.as_str().into(),
                    disk_bytes: archive.as_ref().map_or(0, Archive::disk_bytes),
                    description: archive.map(|it| it.description().clone()).map_err(|error| error.to_string()),
                });
            }
        }
        Ok(parts)
    }

    pub fn delete(&self, names: &[String]) -> Result<()> {
        names.iter().try_for_each(|name| self.engine.delete_archives(&Label::new(name)?, None))
    }

    /// Only the keys that the part answers for: others may be stale.
    pub fn read(&self, name: &str, part: &str, from: Vec<u8>, max_bytes: u32) -> Result<Batch> {
        let archive = self.open(&Label::new(name)?, &Label::new(part)?)?;
        let PartDescription { table, spans: tokens, .. } = archive.description();
        let spans = Span::intersect_all(&key::with_ordered(tokens), &[Span { start: from, ..Span::all() }]);
        let (lens, mut rows) =
            (Lens { now: self.engine.now(), repaired_before: Seconds(0) }, EntriesBuilder::default());
        let add = |key: &[u8], record: &[u8]| {
            if Record::new(record).has_row() {
                rows.push(&[], key, &lens.row(&[Record::new(record)]));
            }
        };
        let batch = Contents::new(&archive.read(table.clone())?, lens, add).placed_in(tokens).walk(
            &spans,
            Access::Bulk,
            max_bytes as usize,
        )?;
        Ok(Batch { entries: rows.finish(), ..batch })
    }

    /// Returns true about once a minute.
    pub fn is_expiry_due(&self) -> bool {
        let now = self.engine.now().0;
        self.expired_at.fetch_update(Relaxed, Relaxed, |at| (at.abs_diff(now) >= EXPIRY_SECONDS).then_some(now)).is_ok()
    }

    /// A part that was copied here from another node stays until it is deleted.
    pub fn expire(&self) -> Result<()> {
        let (own, now) = (self.node.0.to_string(), self.engine.now());
        for snapshot in self.engine.list_archives(None)?.iter().filter(|it| it.as_str().starts_with(AUTOMATIC_PREFIX)) {
            for part in self.engine.list_archives(Some(snapshot))?.iter().filter(|it| it.as_str().starts_with(&own)) {
                if self.open(snapshot, part).is_ok_and(|it| it.description().expires_at.is_some_and(|end| end <= now)) {
                    self.engine.delete_archives(snapshot, Some(part))?;
                }
            }
        }
        Ok(())
    }

    /// A table that `metadata` no longer has is left out.
    fn write(
        &self,
        snapshot: &Label,
        held: &Snapshot,
        metadata: &Metadata,
        taken_at: Timestamp,
        expires_at: Option<Seconds>,
    ) -> Result<()> {
        let Some(placed) = metadata.table(held.table().id) else { return Ok(()) };
        let keyspace = &metadata.schema.keyspaces[&placed.table.keyspace];
        let own = placed.placement.ranges().filter(|(_, replicas)| replicas.contains(&self.node));
        let mut spans: Vec<_> = own.map(|(range, _)| key::token_span(range)).collect();
        Span::normalize(&mut spans);
        for loss in held.losses() {
            spans = spans.iter().flat_map(|span| span.without(&loss.spans)).collect();
            // Ordered partitions that are lost may have any token.
            if placed.table.is_versioned() {
                spans.clear();
            }
        }
        let description = PartDescription {
            taken_at,
            expires_at,
            epoch: metadata.epoch,
            settings: keyspace.settings.clone(),
            types: keyspace.types.values().cloned().collect(),
            functions: keyspace.functions.clone(),
            aggregates: keyspace.aggregates.clone(),
            observers: keyspace.observers.values().cloned().collect(),
            table: placed.table.clone(),
            spans,
            replicas: placed.placement.ranges().map(|(_, replicas)| replicas.len() as u32).min().unwrap_or(0),
        };
        self.engine.archive(held, snapshot, &Label::new(&self.part_name(placed.table.id))?, description)
    }

    /// No two nodes give the same, so that their snapshot folders can be copied into one.
    fn part_name(&self, table: TableId) -> String {
        format!("{}-{}", self.node.0, table.0)
    }

    fn open(&self, snapshot: &Label, part: &Label) -> Result<Archive<PartDescription>> {
        self.engine.open_archive(snapshot, part)
    }
}
