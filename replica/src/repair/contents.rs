//! A table's contents in a form that does not depend on how they are spread over memtables and SSTables.

use gyre_model::difference::{DeletedRange, Lens};
use gyre_model::merge::{self, Sweep};
use gyre_model::record::{self, Record};
use gyre_model::{ColumnId, Deletion, Seconds, Span, Table};
use gyre_ring::message::Batch;
use gyre_storage::{Access, Direction, Result, Snapshot};

pub(crate) struct Contents<'a, F> {
    snapshot: &'a Snapshot,
    lens: Lens,
    visit: F,
    deleted: Vec<DeletedRange>,
    /// The deletion in force, and from which key.
    open: Option<(Deletion, Vec<u8>)>,
    record: Vec<u8>,
}

impl<'a, F: FnMut(&[u8], &[u8])> Contents<'a, F> {
    /// `visit` gets the key and record of each row, and of each key at which the deletion in force changes.
    pub fn new(snapshot: &'a Snapshot, lens: Lens, visit: F) -> Self {
        Self { snapshot, lens, visit, deleted: Vec::new(), open: None, record: Vec::new() }
    }

    /// Goes through `spans` until it has read `max_bytes`. Returns the deleted ranges and how far it got.
    pub fn walk(mut self, spans: &[Span], access: Access, max_bytes: usize) -> Result<Batch> {
        let (mut cursor, mut bytes) = (self.snapshot.cursor(Direction::Forward, access), 0);
        for span in spans {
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
        stored.header.before = Deletion::NONE;
        self.record.clear();
        merge::merge(&[stored], Deletion::NONE, &mut TableLens(self.lens, self.snapshot.table()), &mut self.record);
        let record = Record::new(&self.record);
        let cover = record.header.cover;
        let is_bound = cover != self.open.as_ref().map_or(Deletion::NONE, |(open, _)| *open);
        if is_bound || record.has_row() {
            (self.visit)(key, &self.record);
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
