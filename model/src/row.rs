//! A merged record seen as a CQL row.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::mutation::split_element_cell;
use crate::record::{self, Cell, CellKind, Cells, Header, Record};
use crate::types::{ordered, wire};
use crate::{ColumnKind, CqlType, Seconds, Stamp, Table, Timestamp, key};

const INLINE_MARKS: usize = 24;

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
    /// For each column, the mark of its first live cell or its spelling. Zero if it has none. A glimpse has no marks.
    marks: SmallVec<[u32; INLINE_MARKS]>,
    live: bool,
    marked_at: Option<Timestamp>,
}

impl<'a> Row<'a> {
    /// `statics` is the record of the partition's static row, or [`crate::record::EMPTY`]. At the static row's key,
    /// give its record as both.
    #[inline]
    pub fn new(table: &'a Table, key: &'a [u8], record: &'a [u8], statics: &'a [u8], now: Seconds) -> Self {
        let (mut row, columns) = (Self::glimpse(table, key, record, statics, now), table.columns().len());
        row.marks = SmallVec::from_buf_and_len([0; INLINE_MARKS], columns.min(INLINE_MARKS));
        if columns > INLINE_MARKS {
            row.marks.resize(columns, 0);
        }
        let marks = &mut row.marks[..];
        for mut cells in [row.own, row.statics] {
            while let (mark, Some(cell)) = (cells.mark(), cells.next()) {
                if let Some(position) = table.position(cell.column).filter(|_| shows(&cell, now)) {
                    marks[position] = marks[position].max(mark as u32);
                }
            }
        }
        row
    }

    /// The same row for a look at a column or two. It costs less to make, and each look goes through its cells.
    #[inline(always)]
    pub fn glimpse(table: &'a Table, key: &'a [u8], record: &'a [u8], statics: &'a [u8], now: Seconds) -> Self {
        let (record, statics) = (Record::new(record), Record::new(statics).cells());
        let marked_at = record.header.marker.filter(|marker| marker.is_live(now)).map(|marker| marker.timestamp);
        let live = marked_at.is_some()
            || record.cells().any(|cell| cell.is_live(now) && table.position(cell.column).is_some());
        Self { table, key, now, own: record.cells(), statics, marks: SmallVec::new(), live, marked_at }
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

    /// Its own record and that of its static row, from which [`Self::new`] makes the same row again.
    pub fn records(&self) -> [Vec<u8>; 2] {
        let marker = self.marked_at.map(Stamp::forever);
        [(marker, self.own), (None, self.statics)].map(|(marker, cells)| {
            let mut bytes = Vec::with_capacity(cells.mark() + 32);
            record::write(&Header { marker, ..Header::NONE }, cells, &mut bytes);
            bytes
        })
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

    #[inline(always)]
    fn cells_from(&self, position: usize) -> Cells<'a> {
        let column = &self.table.columns()[position];
        let mut cells = if column.kind == ColumnKind::Static { self.statics } else { self.own };
        if let Some(&mark) = self.marks.get(position) {
            return cells.at(mark as usize);
        }
        loop {
            let from = cells;
            match cells.next().filter(|cell| cell.column <= column.id) {
                Some(cell) if cell.column == column.id && shows(&cell, self.now) => return from,
                Some(_) => {}
                None => return from.at(0),
            }
        }
    }
}

#[inline]
fn shows(cell: &Cell<'_>, now: Seconds) -> bool {
    cell.is_live(now) || cell.kind == CellKind::Spelling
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
