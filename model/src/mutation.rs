//! Mutations: the changes that one write makes to one partition, as the bytes that travel and are logged.
//!
//! ```text
//! mutation = table id (4, little-endian) | partition | edit*
//! edit     = 00 | suffix | record length (4) | record          a row
//!          | 01 | start suffix | end suffix | deletion (12)    a deleted range
//! ```
//!
//! Partitions and suffixes have a varint length. Edits commute, and one row may have several.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::record::{self, Cell, CellKind, Header};
use crate::types::{ordered, wire};
use crate::{Column, ColumnId, CqlType, Deletion, Seconds, Span, Stamp, TableId, Timestamp, Token, key, merge, varint};

const PUT: u8 = 0;
const ERASE: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mutation(Bytes);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit<'a> {
    /// The record touches no deleted range.
    Put { suffix: &'a [u8], record: &'a [u8] },
    /// Deletes the suffixes in `[start, end)`, which is never empty.
    Erase { start: &'a [u8], end: &'a [u8], deletion: Deletion },
}

impl Mutation {
    /// Takes back what [`Self::as_bytes`] gave.
    pub fn from_bytes(bytes: Bytes) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    pub fn table(&self) -> TableId {
        address(&self.0).0
    }

    /// The same changes under the id that a TRUNCATE has given their table.
    pub fn for_table(&self, table: TableId) -> Self {
        Self([&table.0.to_le_bytes(), &self.0[4..]].concat().into())
    }

    #[inline]
    pub fn partition(&self) -> &[u8] {
        address(&self.0).1
    }

    pub fn token(&self) -> Token {
        key::token(self.partition())
    }

    #[inline]
    pub fn edits(&self) -> impl Iterator<Item = Edit<'_>> {
        let mut rest = &self.0[4..];
        varint::take_bytes(&mut rest);
        std::iter::from_fn(move || {
            let tag = *rest.split_off_first()?;
            let suffix = varint::take_bytes(&mut rest);
            Some(if tag == PUT {
                let len = u32::from_le_bytes(varint::take_array(&mut rest)) as usize;
                Edit::Put { suffix, record: rest.split_off(..len).expect("truncated mutation") }
            } else {
                let end = varint::take_bytes(&mut rest);
                Edit::Erase { start: suffix, end, deletion: record::take_deletion(&mut rest) }
            })
        })
    }
}

#[inline]
fn address(mut mutation: &[u8]) -> (TableId, &[u8]) {
    (TableId(u32::from_le_bytes(varint::take_array(&mut mutation))), varint::take_bytes(&mut mutation))
}

pub struct MutationBuilder(Vec<u8>);

impl MutationBuilder {
    /// `partition` comes from [`key::partition`].
    pub fn new(table: TableId, partition: &[u8]) -> Self {
        let mut bytes = Vec::with_capacity(512);
        bytes.extend_from_slice(&table.0.to_le_bytes());
        varint::put_bytes(&mut bytes, partition);
        Self(bytes)
    }

    /// Writes to the row with this suffix: [`key::STATIC`], or one from [`key::suffix`].
    pub fn put(&mut self, suffix: &[u8], row: &RowBuilder<'_>) {
        self.put_with(suffix, |out| row.write(out));
    }

    /// Writes the record that `write` appends, which may touch no deleted range.
    pub fn put_with(&mut self, suffix: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
        self.0.push(PUT);
        varint::put_bytes(&mut self.0, suffix);
        self.0.extend_from_slice(&[0; 4]);
        let start = self.0.len();
        write(&mut self.0);
        let len = (self.0.len() - start) as u32;
        self.0[start - 4..start].copy_from_slice(&len.to_le_bytes());
    }

    /// Deletes the rows whose suffixes are in `span`.
    pub fn erase(&mut self, span: &Span, deletion: Deletion) {
        if !span.is_empty() {
            self.0.push(ERASE);
            varint::put_bytes(&mut self.0, &span.start);
            varint::put_bytes(&mut self.0, &span.end);
            record::put_deletion(&mut self.0, deletion);
        }
    }

    pub fn erase_partition(&mut self, deletion: Deletion) {
        self.erase(&Span::under(Vec::new()), deletion);
    }

    pub fn is_for(&self, table: TableId, partition: &[u8]) -> bool {
        address(&self.0) == (table, partition)
    }

    /// Its size so far.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn finish(self) -> Mutation {
        Mutation(self.0.into())
    }
}

/// The paths of cells that are part of a column. None is empty.
pub mod path {
    use super::*;

    /// For an element of a set or a key of a map.
    pub fn element(element_type: &CqlType, element: &[u8]) -> Vec<u8> {
        let mut path = Vec::new();
        ordered::encode(element_type, element, &mut path);
        path
    }

    /// For a field of a user type, by position.
    pub fn field(position: usize) -> Vec<u8> {
        (position as u16).to_be_bytes().to_vec()
    }

    /// For an item of a list. Items sort by `order`, which is the time for an append, its negation for a prepend,
    /// and 0 for a whole list. `writer` keeps two writes' items apart, and `position` orders the items of one.
    pub fn item(order: i64, writer: u64, position: u32) -> Vec<u8> {
        [&(order ^ i64::MIN).to_be_bytes()[..], &writer.to_be_bytes(), &position.to_be_bytes()].concat()
    }
}

/// Collects the changes to one row, in any order. Values are in wire form and already validated.
pub struct RowBuilder<'a> {
    stamp: Stamp,
    now: Seconds,
    header: Header,
    changes: SmallVec<[Change<'a>; 8]>,
}

struct Change<'a> {
    column: ColumnId,
    path: Vec<u8>,
    kind: CellKind,
    stamp: Stamp,
    value: Cow<'a, [u8]>,
}

impl<'a> RowBuilder<'a> {
    #[inline(always)]
    pub fn new(timestamp: Timestamp, now: Seconds, ttl_seconds: u32) -> Self {
        Self { stamp: Stamp::new(timestamp, now, ttl_seconds), now, header: Header::NONE, changes: SmallVec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.header == Header::NONE && self.changes.is_empty()
    }

    /// Keeps the row alive with no live cell, as an INSERT does. A static row has no marker.
    pub fn mark(&mut self) {
        self.header.marker = Some(self.stamp);
    }

    pub fn delete_row(&mut self) {
        self.header.deletion = Deletion { timestamp: self.stamp.timestamp, deleted_at: self.now };
    }

    /// Records how a clustering value was written, if the key cannot give it back.
    pub fn spell(&mut self, column: &Column, value: &[u8]) {
        if ordered::is_lossy(&column.cql_type) {
            let stamp = Stamp::forever(self.stamp.timestamp);
            self.push(column, Vec::new(), CellKind::Spelling, stamp, value.to_vec().into());
        }
    }

    /// Replaces the whole column. A collection or user type that is not frozen is cleared just before this write's
    /// timestamp, so that its new elements survive.
    #[inline(always)]
    pub fn assign(&mut self, column: &Column, value: Option<Cow<'a, [u8]>>) {
        if column.cql_type.is_multi_cell() {
            self.tombstone(column, Vec::new(), Timestamp(self.stamp.timestamp.0.saturating_sub(1)));
            if let Some(value) = value {
                // A retry puts a list's items at the same paths. Any other write has its own, where no tombstone is.
                let writer = (Token::of(&value).0 ^ self.stamp.timestamp.0) as u64;
                self.add(column, &value, |position| path::item(0, writer, position));
            }
        } else {
            self.set(column, Vec::new(), value);
        }
    }

    /// Adds the elements of `value`, which has the type of this multi-cell column. `item_path` places a list's items.
    pub fn add(&mut self, column: &Column, value: &[u8], item_path: impl Fn(u32) -> Vec<u8>) {
        let mut elements = wire::elements(&column.cql_type, value).map(|(_, element)| element).zip(0..);
        while let Some((element, position)) = elements.next() {
            let owned = || element.map(|element| Cow::Owned(element.to_vec()));
            match &column.cql_type {
                CqlType::List { .. } => self.set(column, item_path(position), owned()),
                CqlType::Set { .. } => self.set_element(column, element.unwrap_or_default(), Some(&[])),
                CqlType::Map { .. } => {
                    let value = elements.next().and_then(|(value, _)| value);
                    self.set_element(column, element.unwrap_or_default(), value);
                }
                // A null field gets no tombstone, which would hide a value written at the same timestamp.
                _ if element.is_none() => {}
                _ => self.set(column, path::field(position as usize), owned()),
            }
        }
    }

    /// Sets or, given `None`, removes a key of a map or an element of a set, whose value is empty.
    pub fn set_element(&mut self, column: &Column, element: &[u8], value: Option<&[u8]>) {
        let element_type = column.cql_type.key_type().expect("a set or a map");
        let value = value.map(|value| {
            let mut cell = Vec::new();
            if ordered::is_lossy(element_type) {
                varint::put_bytes(&mut cell, element);
            }
            cell.extend_from_slice(value);
            cell.into()
        });
        self.set(column, path::element(element_type, element), value);
    }

    /// Sets or, given `None`, deletes one cell. Deleting the empty path deletes the whole column.
    #[inline(always)]
    pub fn set(&mut self, column: &Column, path: Vec<u8>, value: Option<Cow<'a, [u8]>>) {
        match value {
            Some(value) => self.push(column, path, CellKind::Value, self.stamp, value),
            None => self.tombstone(column, path, self.stamp.timestamp),
        }
    }

    /// Asks for a counter to be raised. The value stands at the empty path until a replica adds it to its own shard.
    pub fn increment(&mut self, column: &Column, delta: i64) {
        let earlier =
            self.changes.iter().position(|change| change.column == column.id && change.kind == CellKind::Value);
        let earlier = earlier.map_or(0, |at| wire::counter(&self.changes.remove(at).value));
        self.set(column, Vec::new(), Some(earlier.wrapping_add(delta).to_be_bytes().to_vec().into()));
    }

    /// Appends the record.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut cells = SmallVec::<[Cell<'_>; 16]>::new();
        cells.extend(self.changes.iter().map(|Change { column, path, kind, stamp, value }| Cell {
            column: *column,
            path,
            kind: *kind,
            stamp: *stamp,
            value,
        }));
        merge::sort_winners_first(&mut cells);
        merge::write_survivors(self.header, &mut cells, &mut (), out);
    }

    fn tombstone(&mut self, column: &Column, path: Vec<u8>, timestamp: Timestamp) {
        let stamp = Deletion { timestamp, deleted_at: self.now }.into();
        self.push(column, path, CellKind::Tombstone, stamp, Cow::Borrowed(&[]));
    }

    #[inline(always)]
    fn push(&mut self, column: &Column, path: Vec<u8>, kind: CellKind, stamp: Stamp, value: Cow<'a, [u8]>) {
        self.changes.push(Change { column: column.id, path, kind, stamp, value });
    }
}

/// The value of a cell of a set or map: the element or key as written, if its path cannot give that back, and the
/// map's value.
pub fn split_element_cell<'a>(element_type: &CqlType, mut value: &'a [u8]) -> (Option<&'a [u8]>, &'a [u8]) {
    (ordered::is_lossy(element_type).then(|| varint::take_bytes(&mut value)), value)
}
