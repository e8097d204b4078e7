//! Taking apart and putting together the wire form of values that have parts, such as collections and addresses.

use std::net::IpAddr;

use super::CqlType;

/// The elements of a valid container with their types: a map's keys and values in turn, and `None` for a null.
/// A tuple or user type may end early. On bytes that are not valid it ends early too.
pub fn elements<'t, 'v>(container: &'t CqlType, value: &'v [u8]) -> Elements<'t, 'v> {
    let rest = if container.is_collection() { value.get(4..).unwrap_or_default() } else { value };
    Elements { container, rest, position: 0 }
}

pub struct Elements<'t, 'v> {
    container: &'t CqlType,
    rest: &'v [u8],
    position: usize,
}

impl<'v> Elements<'_, 'v> {
    /// The bytes after the last element that could be read.
    pub fn rest(&self) -> &'v [u8] {
        self.rest
    }
}

impl<'t, 'v> Iterator for Elements<'t, 'v> {
    type Item = (&'t CqlType, Option<&'v [u8]>);

    fn next(&mut self) -> Option<Self::Item> {
        let element_type = self.container.element_type(self.position)?;
        let mut rest = self.rest;
        let len = match (self.container, fixed_len(element_type)) {
            (CqlType::Vector { .. }, Some(len)) => Some(len),
            (CqlType::Vector { .. }, None) => Some(usize::try_from(take_unsigned_vint(&mut rest)?).ok()?),
            _ => usize::try_from(i32::from_be_bytes(*rest.split_off(..4)?.first_chunk()?)).ok(),
        };
        let element = match len {
            Some(len) => Some(rest.split_off(..len)?),
            None => None,
        };
        (self.rest, self.position) = (rest, self.position + 1);
        Some((element_type, element))
    }
}

/// The length of an element that a vector holds with no length before it. Cassandra leaves `tinyint`, `smallint`,
/// `date` and `time` out.
pub fn fixed_len(cql_type: &CqlType) -> Option<usize> {
    match cql_type {
        CqlType::Boolean => Some(1),
        CqlType::Int | CqlType::Float => Some(4),
        CqlType::BigInt | CqlType::Double | CqlType::Timestamp => Some(8),
        CqlType::Uuid | CqlType::TimeUuid => Some(16),
        CqlType::Vector { element, dimension } => fixed_len(element)?.checked_mul(*dimension as usize),
        _ => None,
    }
}

/// Appends an element of a collection, tuple, user type or result row.
#[inline]
pub fn put(out: &mut Vec<u8>, element: Option<&[u8]>) {
    out.extend_from_slice(&element.map_or(-1, |element| element.len() as i32).to_be_bytes());
    out.extend_from_slice(element.unwrap_or_default());
}

/// Like [`put`], for the element that `write` appends.
#[inline]
pub fn put_with(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    put_counted(out, |out| {
        let start = out.len();
        write(out);
        out.len() - start
    });
}

/// Appends a collection. `write` appends an item's element, or its key and value, with [`put`].
pub fn put_collection<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    put_counted(out, |out| items.into_iter().map(|item| write(out, item)).count());
}

#[inline]
pub(super) fn put_counted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> usize) {
    let at = out.len();
    out.extend_from_slice(&[0; 4]);
    let count = write(out) as i32;
    out[at..at + 4].copy_from_slice(&count.to_be_bytes());
}

pub fn put_vector_element(out: &mut Vec<u8>, element_type: &CqlType, element: &[u8]) {
    if fixed_len(element_type).is_none() {
        put_unsigned_vint(out, element.len() as u64);
    }
    out.extend_from_slice(element);
}

/// The count that a counter's shard or increment holds.
pub fn counter(value: &[u8]) -> i64 {
    i64::from_be_bytes(value.try_into().expect("a counter has eight bytes"))
}

/// Four bytes, or sixteen.
pub fn inet(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

/// The protocol's variable-length integer: each leading one bit of the first byte announces one more byte.
pub fn put_unsigned_vint(out: &mut Vec<u8>, number: u64) {
    let extra = ((number | 1).ilog2() as usize / 7).min(8);
    let at = out.len();
    out.extend_from_slice(&u128::from(number).to_be_bytes()[15 - extra..]);
    out[at] |= (0xff00u16 >> extra) as u8;
}

pub fn take_unsigned_vint(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    let extra = first.leading_ones() as usize;
    let high = u64::from(first) & (0xff >> extra);
    Some(bytes.split_off(..extra)?.iter().fold(high, |number, &byte| number << 8 | u64::from(byte)))
}
