//! Records: all that one memtable, SSTable or replica knows about one key.
//!
//! ```text
//! record   = flags | [before] | [cover] | [row deletion] | [timestamp (8)] | [end] | cell*
//! cell     = varint (column id << 1 | unusual) | [cell flags | [timestamp (8)] | [end] | [path]] | value
//! deletion = timestamp (8) | deleted at (4)        end = ends at (4, 0 for never) | ttl (4)
//!
//! an INSERT of 'hi' into column 2 at timestamp 5:   43 | 05 00 00 00 00 00 00 00 | 04 02 68 69
//! ```
//!
//! Numbers are little-endian, and paths and values have a varint length. The record's own timestamp and end belong to
//! the row marker, or to the first cell if there is none, and a cell that shares them does not repeat them. Such a cell
//! is *usual* if it is a value with no path, and a flag may say that all are.
//!
//! **Range and partition tombstones** need no structure of their own. Each record states the deletion in force just
//! `before` its key, and the one that `cover`s its key and what follows up to the next record. A deleted range is a
//! record at either end, and the rows between carry its deletion in both fields. So after any seek, in either
//! direction, the nearest record tells what is deleted, however far away the range began.

use crate::{ColumnId, Deletion, Seconds, Stamp, Timestamp, varint};

const HAS_TIMESTAMP: u8 = 1;
const HAS_MARKER: u8 = 2;
const HAS_END: u8 = 4;
const HAS_DELETION: u8 = 8;
const HAS_BEFORE: u8 = 16;
const HAS_COVER: u8 = 32;
const ALL_USUAL: u8 = 64;

const KIND_BITS: u8 = 3;
const OWN_TIMESTAMP: u8 = 4;
const OWN_END: u8 = 8;
const HAS_PATH: u8 = 16;

/// The record that says nothing.
pub const EMPTY: &[u8] = &[0];

/// What a record says apart from its cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The range or partition deletion in force between the previous record and this one.
    pub before: Deletion,
    /// The one in force from this key up to the next record.
    pub cover: Deletion,
    /// The deletion of this row alone.
    pub deletion: Deletion,
    /// Left by an INSERT, it keeps the row alive when it has no live cell.
    pub marker: Option<Stamp>,
}

impl Header {
    pub const NONE: Self =
        Self { before: Deletion::NONE, cover: Deletion::NONE, deletion: Deletion::NONE, marker: None };
}

/// Cells sort by column, then path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell<'a> {
    pub column: ColumnId,
    /// Empty for the column as a whole; otherwise an element, a field or a counter shard (see `mutation::path`).
    /// A tombstone with an empty path hides all of its column that is not newer.
    pub path: &'a [u8],
    pub kind: CellKind,
    pub stamp: Stamp,
    /// In wire form.
    pub value: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CellKind {
    Value,
    /// A value that expired and was emptied. It keeps its rank among cells of the same timestamp.
    Expired,
    Tombstone,
    /// How the user wrote a clustering value that the key cannot give back, such as the decimal `1.50`.
    /// It does not keep its row alive.
    Spelling,
}

impl Cell<'_> {
    #[inline]
    pub fn is_live(&self, now: Seconds) -> bool {
        self.kind == CellKind::Value && self.stamp.is_live(now)
    }
}

/// A record with its header decoded.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub header: Header,
    cells: Cells<'a>,
    all_usual: bool,
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn new(mut bytes: &'a [u8]) -> Self {
        let [flags] = varint::take_array(&mut bytes);
        let mut deletion = |flag| if flags & flag != 0 { take_deletion(&mut bytes) } else { Deletion::NONE };
        let (before, cover, deletion) = (deletion(HAS_BEFORE), deletion(HAS_COVER), deletion(HAS_DELETION));
        let mut shared = Stamp::forever(Timestamp::MIN);
        take_stamp(&mut bytes, &mut shared, flags & HAS_TIMESTAMP != 0, flags & HAS_END != 0);
        let marker = (flags & HAS_MARKER != 0).then_some(shared);
        let (header, all_usual) = (Header { before, cover, deletion, marker }, flags & ALL_USUAL != 0);
        Self { header, cells: Cells { rest: bytes, shared }, all_usual }
    }

    #[inline]
    pub fn cells(&self) -> Cells<'a> {
        self.cells
    }

    /// Shows `visit` each kind and stamp that its marker and cells have. Mostly that takes no look at a cell.
    #[inline(always)]
    pub fn visit_stamps(&self, mut visit: impl FnMut(CellKind, Stamp)) {
        if self.header.marker.is_some() || self.all_usual && !self.cells.rest.is_empty() {
            visit(CellKind::Value, self.cells.shared);
        }
        if !self.all_usual {
            self.cells.for_each(|cell| visit(cell.kind, cell.stamp));
        }
    }

    /// Whether it says anything about a row, as opposed to only bounding a deleted range.
    #[inline]
    pub fn has_row(&self) -> bool {
        self.header.marker.is_some() || !self.cells.rest.is_empty() || !self.header.deletion.is_none()
    }

    /// The same record with a deleted range over its key.
    #[inline]
    pub fn under(mut self, cover: Deletion) -> Self {
        self.header.cover = self.header.cover.max(cover);
        self
    }

    /// The earliest date of a tombstone over the row or in it, or of a value that will expire. With none it is
    /// [`Seconds::MAX`].
    #[inline]
    pub fn first_deleted_at(&self) -> Seconds {
        let date = |deletion: Deletion| if deletion.is_none() { Seconds::MAX } else { deletion.deleted_at };
        let mut first = date(self.header.cover).min(date(self.header.deletion));
        self.visit_stamps(|_, stamp| first = first.min(stamp.deleted_at().unwrap_or(Seconds::MAX)));
        first
    }

    /// Whether leaving it out would change nothing.
    #[inline]
    pub fn is_redundant(&self) -> bool {
        !self.has_row() && self.header.before == self.header.cover
    }
}

/// Whether a deleted range touches this record. It looks at one byte.
#[inline]
pub fn touches_range(record: &[u8]) -> bool {
    record[0] & (HAS_BEFORE | HAS_COVER) != 0
}

#[derive(Clone, Copy, Debug)]
pub struct Cells<'a> {
    rest: &'a [u8],
    shared: Stamp,
}

impl Cells<'_> {
    /// How many bytes of cells are left, which [`Self::at`] takes to come back here.
    #[inline]
    pub(crate) fn mark(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub(crate) fn at(self, mark: usize) -> Self {
        Self { rest: &self.rest[self.rest.len() - mark..], ..self }
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cell<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Cell<'a>> {
        if self.rest.is_empty() {
            return None;
        }
        let (start, bytes) = (self.rest, &mut self.rest);
        let lead = varint::take(bytes);
        // `&[]` points nowhere, which makes comparing it a hundred times slower on some processors.
        let (mut kind, mut stamp, mut path) = (CellKind::Value, self.shared, &start[..0]);
        if lead & 1 != 0 {
            let [flags] = varint::take_array(bytes);
            kind = [CellKind::Value, CellKind::Expired, CellKind::Tombstone, CellKind::Spelling]
                [usize::from(flags & KIND_BITS)];
            take_stamp(bytes, &mut stamp, flags & OWN_TIMESTAMP != 0, flags & OWN_END != 0);
            if flags & HAS_PATH != 0 {
                path = varint::take_bytes(bytes);
            }
        }
        Some(Cell { column: ColumnId((lead >> 1) as u32), path, kind, stamp, value: varint::take_bytes(bytes) })
    }
}

/// Appends a record. `cells` come in order, with no column and path twice.
pub fn write<'a>(header: &Header, cells: impl IntoIterator<Item = Cell<'a>>, out: &mut Vec<u8>) {
    let mut cells = cells.into_iter().peekable();
    let shared = header.marker.or(cells.peek().map(|cell| cell.stamp));
    let flags_at = out.len();
    out.push(0);
    for (flag, deletion) in [(HAS_BEFORE, header.before), (HAS_COVER, header.cover), (HAS_DELETION, header.deletion)] {
        if !deletion.is_none() {
            out[flags_at] |= flag;
            put_deletion(out, deletion);
        }
    }
    let Some(shared) = shared else { return };
    let ends = shared.ends_at.is_some();
    out[flags_at] |= HAS_TIMESTAMP | ALL_USUAL | flag_if(header.marker.is_some(), HAS_MARKER) | flag_if(ends, HAS_END);
    put_stamp(out, shared, true, ends);

    for Cell { column, path, kind, stamp, value } in cells {
        let own_timestamp = stamp.timestamp != shared.timestamp;
        let own_end = (stamp.ends_at, stamp.ttl_seconds) != (shared.ends_at, shared.ttl_seconds);
        let flags = kind as u8
            | flag_if(own_timestamp, OWN_TIMESTAMP)
            | flag_if(own_end, OWN_END)
            | flag_if(!path.is_empty(), HAS_PATH);
        varint::put(out, u64::from(column.0) << 1 | u64::from(flags != 0));
        if flags != 0 {
            out[flags_at] &= !ALL_USUAL;
            out.push(flags);
            put_stamp(out, stamp, own_timestamp, own_end);
            if !path.is_empty() {
                varint::put_bytes(out, path);
            }
        }
        varint::put_bytes(out, value);
    }
}

fn flag_if(condition: bool, flag: u8) -> u8 {
    if condition { flag } else { 0 }
}

pub(crate) fn put_deletion(out: &mut Vec<u8>, deletion: Deletion) {
    out.extend_from_slice(&deletion.timestamp.0.to_le_bytes());
    out.extend_from_slice(&deletion.deleted_at.0.to_le_bytes());
}

pub(crate) fn take_deletion(bytes: &mut &[u8]) -> Deletion {
    let timestamp = Timestamp(i64::from_le_bytes(varint::take_array(bytes)));
    Deletion { timestamp, deleted_at: Seconds(u32::from_le_bytes(varint::take_array(bytes))) }
}

#[inline]
fn put_stamp(out: &mut Vec<u8>, stamp: Stamp, timestamp: bool, end: bool) {
    if timestamp {
        out.extend_from_slice(&stamp.timestamp.0.to_le_bytes());
    }
    if end {
        out.extend_from_slice(&stamp.ends_at.map_or(0, |end| end.0.max(1)).to_le_bytes());
        out.extend_from_slice(&stamp.ttl_seconds.to_le_bytes());
    }
}

#[inline(always)]
fn take_stamp(bytes: &mut &[u8], stamp: &mut Stamp, timestamp: bool, end: bool) {
    if timestamp {
        stamp.timestamp = Timestamp(i64::from_le_bytes(varint::take_array(bytes)));
    }
    if end {
        let ends_at = u32::from_le_bytes(varint::take_array(bytes));
        stamp.ends_at = (ends_at != 0).then_some(Seconds(ends_at));
        stamp.ttl_seconds = u32::from_le_bytes(varint::take_array(bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_documented_example_is_the_format() {
        let stamp = Stamp::forever(Timestamp(5));
        let cell = Cell { column: ColumnId(2), path: &[], kind: CellKind::Value, stamp, value: b"hi" };
        let header = Header { marker: Some(stamp), ..Header::NONE };
        let mut bytes = Vec::new();
        write(&header, [cell], &mut bytes);
        assert_eq!(bytes, [0x43, 5, 0, 0, 0, 0, 0, 0, 0, 4, 2, b'h', b'i']);
        let record = Record::new(&bytes);
        assert_eq!((record.header, record.cells().collect()), (header, vec![cell]));
    }

    #[test]
    fn the_stamp_of_every_cell_is_visited_unless_all_are_alike() {
        let cell = |column, ttl| {
            let stamp = Stamp::new(Timestamp(5), Seconds(10), ttl);
            Cell { column: ColumnId(column), path: &[], kind: CellKind::Value, stamp, value: b"v" }
        };
        for (last_ttl, expected, first_deleted_at) in [(0, 1, Seconds::MAX), (7, 3, Seconds(10))] {
            let mut bytes = Vec::new();
            write(&Header::NONE, [cell(1, 0), cell(2, 0), cell(3, last_ttl)], &mut bytes);
            let (record, mut visits) = (Record::new(&bytes), 0);
            record.visit_stamps(|_, _| visits += 1);
            assert_eq!((visits, record.first_deleted_at()), (expected, first_deleted_at));
        }
    }
}
