//! A merged record seen as a CQL row.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use crate::mutation::split_element_cell;
use crate::record::{Cell, CellKind, Cells, Record};
use crate::types::{ordered, wire};
use crate::{ColumnKind, CqlType, Seconds, Table, Timestamp, key};

/// One row as it stands at one second. Columns are named by their position in [`Table::columns`], and cells of
/// dropped columns do not exist for it.
///
/// Given the static row's own key, it is the row that a partition with only static data shows: its clustering and
/// regular columns are null.
pub struct Row<'a> {
    table: &'a Table,
    key: &'a [u8],
    now: Seconds,
    own: Cells<'a>,
    statics: Cells<'a>,
    /// For each column, the mark of its first live cell or its spelling. Zero if it has none.
    marks: SmallVec<[u32; 24]>,
    live: bool,
    marked_at: Option<Timestamp>,
}

impl<'a> Row<'a> {
    /// `statics` is the record of the partition's static row, or [`crate::record::EMPTY`]. At the static row's key,
    /// give its record as both.
    #[inline]
    pub fn new(table: &'a Table, key: &'a [u8], record: &'a [u8], statics: &'a [u8], now: Seconds) -> Self {
        let (record, statics) = (Record::new(record), Record::new(statics));
        let (own, statics, marks) = (record.cells(), statics.cells(), smallvec![0; table.columns().len()]);
        let marked_at = record.header.marker.filter(|marker| marker.is_live(now)).map(|marker| marker.timestamp);
        let mut row = Self { table, key, now, own, statics, marks, live: false, marked_at };
        row.live = row.note(own) || marked_at.is_some();
        row.note(statics);
        row
    }

    /// Notes where each column starts, and returns whether any cell is live.
    #[inline]
    fn note(&mut self, mut cells: Cells<'a>) -> bool {
        let mut any_live = false;
        while let (mark, Some(cell)) = (cells.mark(), cells.next()) {
            let live = cell.is_live(self.now);
            if let Some(position) = self.table.position(cell.column).filter(|_| live || cell.kind == CellKind::Spelling)
            {
                any_live |= live;
                self.marks[position] = self.marks[position].max(mark as u32);
            }
        }
        any_live
    }

    pub fn table(&self) -> &'a Table {
        self.table
    }

    pub fn key(&self) -> &'a [u8] {
        self.key
    }

    pub fn now(&self) -> Seconds {
        self.now
    }

    /// Whether the row exists: it has a live marker or a live cell of its own.
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Whether it has a live marker, as an INSERT leaves.
    pub fn is_marked(&self) -> bool {
        self.marked_at.is_some()
    }

    pub fn marked_at(&self) -> Option<Timestamp> {
        self.marked_at
    }

    /// The live cells of a column outside the primary key, in order.
    #[inline]
    pub fn cells(&self, position: usize) -> impl Iterator<Item = Cell<'a>> + use<'a> {
        let (id, now) = (self.table.columns()[position].id, self.now);
        self.cells_from(position).take_while(move |cell| cell.column == id).filter(move |cell| cell.is_live(now))
    }

    /// The column's value in wire form, or `None` for null.
    #[inline]
    pub fn value(&self, position: usize) -> Option<Cow<'a, [u8]>> {
        if self.table.columns()[position].is_single_cell() {
            return self.cells_from(position).next().map(|cell| Cow::Borrowed(cell.value));
        }
        let mut value = Vec::new();
        self.write_value(position, &mut value).then_some(Cow::Owned(value))
    }

    /// Appends the column's value in wire form, or returns false for null.
    #[inline]
    pub fn write_value(&self, position: usize, out: &mut Vec<u8>) -> bool {
        let column = &self.table.columns()[position];
        let Some(first) = self.cells_from(position).next() else {
            return column.is_primary_key() && key::write_value(self.table, self.key, position, out);
        };
        if first.path.is_empty() {
            out.extend_from_slice(first.value);
        } else {
            assemble(&column.cql_type, self.cells(position), out);
        }
        true
    }

    #[inline]
    fn cells_from(&self, position: usize) -> Cells<'a> {
        let cells = if self.table.columns()[position].kind == ColumnKind::Static { self.statics } else { self.own };
        cells.at(self.marks[position] as usize)
    }
}

/// Appends the value that the cells of a counter, collection or user type add up to.
fn assemble<'a>(cql_type: &CqlType, cells: impl Iterator<Item = Cell<'a>>, out: &mut Vec<u8>) {
    match cql_type {
        CqlType::Counter => {
            let total = cells.fold(0i64, |total, shard| total.wrapping_add(wire::counter(shard.value)));
            out.extend_from_slice(&total.to_be_bytes());
        }
        CqlType::User { definition, .. } => {
            let mut cells = cells.peekable();
            for position in 0..definition.fields.len() as u16 {
                wire::put(out, cells.next_if(|cell| cell.path == position.to_be_bytes()).map(|cell| cell.value));
            }
        }
        _ => wire::put_collection(out, cells, |out, cell| {
            let Some(element_type) = cql_type.key_type() else { return wire::put(out, Some(cell.value)) };
            let (spelling, value) = split_element_cell(element_type, cell.value);
            wire::put_with(out, |out| match spelling {
                Some(spelling) => out.extend_from_slice(spelling),
                None => _ = ordered::decode(element_type, cell.path, false, out),
            });
            if matches!(cql_type, CqlType::Map { .. }) {
                wire::put(out, Some(value));
            }
        }),
    }
}
