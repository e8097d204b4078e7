//! The cells of a row as a client gets them.

use gyre_model::varint;
use gyre_model::versions::Address;

use crate::{Error, shown};

/// Of a row in one result, and of all the rows of a get.
pub(crate) const MAX_RESULT_BYTES: usize = 128 << 20;

/// A row or, in a scan with a batch size, part of one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RowResult {
    pub row: Vec<u8>,
    /// Whether the client wants its columns in a list rather than a map.
    pub sorts_columns: bool,
    /// For each cell its column and its value, each after its length, and its version.
    packed: Vec<u8>,
    len: usize,
}

impl RowResult {
    pub(crate) fn new(row: Vec<u8>) -> Self {
        Self { row, ..Self::default() }
    }

    /// Each cell's `family:qualifier`, value and version, in order.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8], i64)> {
        let mut rest = &self.packed[..];
        (0..self.len).map(move |_| {
            let (column, value) = (varint::take_bytes(&mut rest), varint::take_bytes(&mut rest));
            (column, value, i64::from_le_bytes(varint::take_array(&mut rest)))
        })
    }

    #[inline]
    pub(crate) fn push(&mut self, address: &Address<'_>, value: &[u8]) {
        let (family, qualifier) = (address.family(), address.qualifier());
        self.packed.reserve(if self.len == 0 { 256 } else { 0 });
        varint::put(&mut self.packed, (family.len() + 1 + qualifier.len()) as u64);
        [&family[..], b":", &qualifier].into_iter().for_each(|part| self.packed.extend_from_slice(part));
        varint::put_bytes(&mut self.packed, value);
        self.packed.extend_from_slice(&address.version.to_le_bytes());
        self.len += 1;
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>() + self.row.len() + self.packed.len().max(256)
    }
}

pub(crate) fn too_big(row: &[u8]) -> Error {
    Error::Io(format!(
        "RowTooBigException: the result passes {} MiB at row {}: ask for less, or scan with a batch size",
        MAX_RESULT_BYTES >> 20,
        shown(row)
    ))
}
