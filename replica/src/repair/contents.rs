//! A table's contents in a form that does not depend on how they are spread over memtables and SSTables.

use gyre_model::difference::{DeletedRange, Lens};
use gyre_model::merge::{self, Sweep};
use gyre_model::record::{self, Record};
use gyre_model::versions::MARKERS;
use gyre_model::{ColumnId, Deletion, Pruner, Seconds, Span, Table, key};
use gyre_ring::message::Batch;
use gyre_storage::{Access, Direction, Result, Snapshot};

pub(crate) struct Contents<'a, F> {
    snapshot: &'a Snapshot,
    lens: Lens,
    visit: F,
    /// If given, the token spans that ordered partitions must be placed in.
    tokens: Option<&'a [Span]>,
    /// So that versions which one replica has compacted away are no difference.
    pruner: Option<Pruner<'a>>,
    deleted: Vec<DeletedRange>,
    /// The deletion in force, and from which key.
    open: Option<(Deletion, Vec<u8>)>,
    record: Vec<u8>,
}

impl<'a, F: FnMut(&[u8], &[u8])> Contents<'a, F> {
    /// `visit` gets the key and record of each row, and of each key at which the deletion in force changes.
    pub fn new(snapshot: &'a Snapshot, lens: Lens, visit: F) -> Self {
        let pruner = snapshot.table().is_versioned().then(|| Pruner::new(snapshot.table(), lens.now, Seconds(0)));
        Self { snapshot, lens, visit, pruner, tokens: None, deleted: Vec::new(), open: None, record: Vec::new() }
    }

    /// Leaves out the ordered partitions that are not placed in `tokens`.
    pub fn placed_in(self, tokens: &'a [Span]) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Goes through `spans` until it has read `max_bytes`. Returns the deleted ranges and how far it got.
    pub fn walk(mut self, spans: &[Span], access: Access, max_bytes: usize) -> Result<Batch> {
        let (mut cursor, mut bytes) = (self.snapshot.cursor(Direction::Forward, access), 0);
        for span in spans {
            if let Some((pruner, (partition, suffix))) = self.pruner.as_mut().zip(key::try_split(&span.start)) {
                let markers = Span::under(MARKERS.to_vec());
                cursor.seek(partition, &[partition, suffix.min(&markers.end)].concat())?;
                while let Some((key, record)) = cursor.next()? {
                    pruner.prune(key, record, &mut self.lens);
                }
            }
            cursor.seek(&span.start, &span.end)?;
            let mut opening = Some(cursor.deletion_ahead());
            loop {
                let next = cursor.next()?;
                if let Some(cover) = opening.take().filter(|_| next.is_none_or(|(key, _)| *key != *span.start)) {
                    self.take(&span.start, Record::new(record::EMPTY).under(cover));
                }
                let Some((key, record)) = next else { break };
                if bytes >= max_bytes {
                    self.close(key);
                    return Ok(Batch { deleted: self.deleted.into(), reached: Some(key.to_vec()), ..Batch::default() });
                }
                bytes += key.len() + record.len();
                self.take(key, Record::new(record));
            }
            self.close(&span.end);
        }
        Ok(Batch { deleted: self.deleted.into(), ..Batch::default() })
    }

    fn take(&mut self, key: &[u8], mut stored: Record<'_>) {
        let is_in_ordered = key::is_ordered(key) && key::try_split(key).is_some();
        if is_in_ordered && self.tokens.is_some_and(|tokens| !key::is_placed_in(key, tokens)) {
            return;
        }
        stored.header.before = Deletion::NONE;
        self.record.clear();
        merge::merge(&[stored], Deletion::NONE, &mut TableLens(self.lens, self.snapshot.table()), &mut self.record);
        let kept = match &mut self.pruner {
            Some(pruner) if is_in_ordered => pruner.prune(key, &self.record, &mut self.lens),
            _ => &self.record,
        };
        let record = Record::new(kept);
        let cover = record.header.cover;
        let is_bound = cover != self.open.as_ref().map_or(Deletion::NONE, |(open, _)| *open);
        if is_bound || record.has_row() {
            (self.visit)(key, kept);
        }
        if is_bound {
            self.close(key);
            self.open = (!cover.is_none()).then(|| (cover, key.to_vec()));
        }
    }

    fn close(&mut self, end: &[u8]) {
        let range = |(deletion, start)| DeletedRange { span: Span { start, end: end.to_vec() }, deletion };
        self.deleted.extend(self.open.take().map(range));
    }
}

/// It also leaves out dropped columns.
struct TableLens<'a>(Lens, &'a Table);

impl Sweep for TableLens<'_> {
    fn now(&self) -> Seconds {
        self.0.now
    }

    fn forgets(&mut self, tombstone: Deletion) -> bool {
        self.0.forgets(tombstone)
    }

    fn keeps(&self, column: ColumnId) -> bool {
        self.1.position(column).is_some() || column >= self.1.unused_column_id()
    }
}
