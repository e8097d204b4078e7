//! Keys: where a row lies in its table, as bytes that compare with `memcmp`.
//!
//! ```text
//! partition = token (8 bytes, sign bit flipped) | 40 | partition key in wire form, 00 written as 00 FF | 00 00
//! key       = partition | 10                       the static row
//!           | partition | 20 | clustering values    a row; each value is `types::ordered`, inverted if DESC
//!
//! ('aaa', 7), DESC bigint:  3E 3F .. EB | 40 | 61 61 61 00 00 | 20 | BF 7F FF FF FF FF FF FF F8
//! ```
//!
//! What follows the partition is the *suffix*. The byte after a partition or a whole value is never `FF`, so
//! [`Span::under`] a partition or a clustering prefix covers exactly its rows. Bounds of spans need not be keys of rows.
//!
//! A partition that is *ordered* by its key has eight zeros in place of its token. They stand for the least token, which
//! no key has, so such partitions come before all others. They are still placed by the hash of the key, and a range of
//! tokens is therefore not a span of them: see [`is_placed_in`].

use std::borrow::Cow;
use std::ops::Bound;

use crate::types::ordered;
use crate::{Column, Invalid, Span, Table, Token, TokenRange};

/// The longest partition key, and the longest clustering value, in wire form. It is Cassandra's limit.
pub const MAX_KEY_BYTES: usize = 65_535;
/// The suffix of a partition's static row.
pub const STATIC: &[u8] = &[0x10];
/// How the suffix of every other row begins.
pub const ROWS: &[u8] = &[0x20];
/// After every key.
pub(crate) const END: &[u8] = &[0xff; TOKEN_BYTES + 1];

const TOKEN_BYTES: usize = 8;
/// Between the token and the partition key, so that a bound after a token exists even for the greatest.
const TOKEN_END: u8 = 0x40;

/// How every key of an ordered partition begins.
const ORDERED: &[u8; TOKEN_BYTES + 1] = &[0, 0, 0, 0, 0, 0, 0, 0, TOKEN_END];

/// The partition of `table` with these values of its key columns.
#[inline]
pub fn partition_in(table: &Table, values: &[impl AsRef<[u8]>]) -> Result<Vec<u8>, Invalid> {
    let mut key = partition(values)?;
    if table.is_versioned() {
        key[..ORDERED.len()].copy_from_slice(ORDERED);
    }
    Ok(key)
}

/// The same in a table that is in the order of tokens.
pub fn partition(values: &[impl AsRef<[u8]>]) -> Result<Vec<u8>, Invalid> {
    let composite;
    let wire = match values {
        [only] => only.as_ref(),
        _ => {
            composite = compose(values);
            &composite
        }
    };
    if wire.is_empty() {
        return Err(Invalid("Key may not be empty: give the partition key a value of at least one byte".into()));
    }
    if wire.len() > MAX_KEY_BYTES {
        return Err(too_long("partition key", wire.len()));
    }
    let mut key = Vec::with_capacity(2 * wire.len().min(32) + 24);
    key.extend_from_slice(&token_bytes(Token::of(wire)));
    key.push(TOKEN_END);
    ordered::escape(wire, &mut key);
    Ok(key)
}

/// The wire form of a partition key of several columns, which is what drivers hash.
pub fn compose(values: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut wire = Vec::new();
    for value in values.iter().map(AsRef::as_ref) {
        wire.extend_from_slice(&(value.len() as u16).to_be_bytes());
        wire.extend_from_slice(value);
        wire.push(0);
    }
    wire
}

/// The suffix of the row with these clustering values or, given fewer, the prefix that their rows share.
pub fn suffix(table: &Table, values: &[impl AsRef<[u8]>]) -> Result<Vec<u8>, Invalid> {
    let mut suffix = Vec::with_capacity(32);
    suffix.extend_from_slice(ROWS);
    for (column, value) in table.clustering().iter().zip(values) {
        push_clustering(&mut suffix, column, value.as_ref())?;
    }
    Ok(suffix)
}

/// Extends a key or suffix by the value of its next clustering column.
pub fn push_clustering(key: &mut Vec<u8>, column: &Column, value: &[u8]) -> Result<(), Invalid> {
    if value.len() > MAX_KEY_BYTES {
        return Err(too_long(&format!("value of clustering column {}", column.name), value.len()));
    }
    let start = key.len();
    ordered::encode(&column.cql_type, value, key);
    if column.descending {
        key[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
    Ok(())
}

/// The rows under `prefix` whose next clustering column lies between two bounds, given in the order of its type.
pub fn slice(prefix: &[u8], column: &Column, lower: Bound<&[u8]>, upper: Bound<&[u8]>) -> Result<Span, Invalid> {
    let rows_with = |value| {
        let mut key = prefix.to_vec();
        push_clustering(&mut key, column, value).map(|()| Span::under(key))
    };
    let (first, last) = if column.descending { (upper, lower) } else { (lower, upper) };
    let whole = Span::under(prefix.to_vec());
    let start = match first {
        Bound::Included(value) => rows_with(value)?.start,
        Bound::Excluded(value) => rows_with(value)?.end,
        Bound::Unbounded => whole.start,
    };
    let end = match last {
        Bound::Included(value) => rows_with(value)?.end,
        Bound::Excluded(value) => rows_with(value)?.start,
        Bound::Unbounded => whole.end,
    };
    Ok(Span { start, end })
}

/// The keys of all partitions in `range`, apart from ordered ones.
pub fn token_span(range: TokenRange) -> Span {
    let after = |token| [&token_bytes(token)[..], &[0xff]].concat();
    Span { start: after(range.start), end: after(range.end) }
}

#[inline]
pub fn token(key: &[u8]) -> Token {
    if is_ordered(key) { Token::of(&wire(key)) } else { token_reached(key) }
}

/// The token that a walk in key order has come to at `bound`. Among ordered partitions it is the least.
#[inline]
pub fn token_reached(bound: &[u8]) -> Token {
    Token(i64::from_be_bytes(*bound.first_chunk().expect("a key begins with its token")) ^ i64::MIN)
}

/// The partition key in wire form.
#[inline]
pub fn wire(key: &[u8]) -> Cow<'_, [u8]> {
    ordered::string(ordered_form(key))
}

/// A key without its token. It begins with the partition key in the ordered form of a blob.
#[inline]
pub fn ordered_form(key: &[u8]) -> &[u8] {
    &key[TOKEN_BYTES..]
}

#[inline]
pub fn is_ordered(key: &[u8]) -> bool {
    key.first_chunk() == Some(ORDERED)
}

/// The keys of all ordered partitions.
pub fn all_ordered() -> Span {
    Span::under(ORDERED[..TOKEN_BYTES].to_vec())
}

/// The keys of the ordered partitions whose [`ordered_form`]s are in `forms`.
pub fn ordered_span(forms: &Span) -> Span {
    let bound = |form: &[u8]| [&ORDERED[..TOKEN_BYTES], form].concat();
    Span { start: bound(&forms.start), end: bound(&forms.end) }
}

/// The spans that hold every key whose token is in `tokens`, which are normalized [`token_span`]s.
pub fn with_ordered(tokens: &[Span]) -> Vec<Span> {
    let mut spans = [&[all_ordered()], tokens].concat();
    Span::normalize(&mut spans);
    spans
}

/// Whether the token of `key` is in `tokens`, which are normalized [`token_span`]s.
#[inline]
pub fn is_placed_in(key: &[u8], tokens: &[Span]) -> bool {
    let mut place = [TOKEN_END; TOKEN_BYTES + 1];
    place[..TOKEN_BYTES].copy_from_slice(&token_bytes(token(key)));
    Span::any_contains(tokens, &place)
}

/// What precedes a partition's keys in the positions of a read that takes partitions in descending order.
pub fn descending_rank(partition: &[u8]) -> Vec<u8> {
    partition.iter().map(|byte| !byte).collect()
}

/// A key's partition and suffix.
#[inline]
pub fn split(key: &[u8]) -> (&[u8], &[u8]) {
    try_split(key).expect("a key has a partition")
}

/// The partition and suffix of a span's bound, unless it lies between partitions.
#[inline]
pub fn try_split(bound: &[u8]) -> Option<(&[u8], &[u8])> {
    let escaped = bound.get(TOKEN_BYTES + 1..)?;
    let at = escaped.windows(2).position(|pair| pair == [0, 0])?;
    Some(bound.split_at(TOKEN_BYTES + 1 + at + 2))
}

#[inline]
pub fn is_static(key: &[u8]) -> bool {
    split(key).1 == STATIC
}

/// The key of the static row in the partition of `key`.
pub fn static_of(key: &[u8]) -> Vec<u8> {
    [split(key).0, STATIC].concat()
}

/// Appends the wire form of the primary key column at `position`. A static row has no clustering values: for those
/// it appends nothing and returns false.
pub fn write_value(table: &Table, key: &[u8], position: usize, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    let Some(depth) = position.checked_sub(table.partition_key().len()) else {
        ordered::Reader::new(&key[TOKEN_BYTES + 1..], false).unescape(out);
        if table.partition_key().len() > 1 {
            let len_at = |at: usize| usize::from(u16::from_be_bytes([out[at], out[at + 1]]));
            let at = (0..position).fold(start, |at, _| at + len_at(at) + 3);
            let len = len_at(at);
            out.copy_within(at + 2..at + 2 + len, start);
            out.truncate(start + len);
        }
        return true;
    };
    let Some(mut rest) = split(key).1.strip_prefix(ROWS) else { return false };
    for column in &table.clustering()[..=depth] {
        out.truncate(start);
        rest = ordered::decode(&column.cql_type, rest, column.descending, out);
    }
    true
}

/// The start of `key` that holds its partition and first `depth` clustering values.
pub fn prefix<'a>(table: &Table, key: &'a [u8], depth: usize) -> &'a [u8] {
    let (partition, suffix) = split(key);
    let Some(mut rest) = suffix.strip_prefix(ROWS).filter(|_| depth > 0) else { return partition };
    let mut skipped = Vec::new();
    for column in &table.clustering()[..depth] {
        rest = ordered::decode(&column.cql_type, rest, column.descending, &mut skipped);
    }
    &key[..key.len() - rest.len()]
}

fn token_bytes(token: Token) -> [u8; TOKEN_BYTES] {
    (token.0 ^ i64::MIN).to_be_bytes()
}

fn too_long(what: &str, len: usize) -> Invalid {
    Invalid(format!("The {what} is {len} bytes long, and the limit is {MAX_KEY_BYTES}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ColumnKind, CqlType, TableId};

    fn table() -> Table {
        let mut columns = Column::numbered([
            ("a", CqlType::Int, ColumnKind::PartitionKey),
            ("b", CqlType::Text, ColumnKind::PartitionKey),
            ("c", CqlType::Text, ColumnKind::Clustering),
            ("d", CqlType::Int, ColumnKind::Clustering),
        ]);
        columns[3].descending = true;
        Table::new(TableId(1), "ks", "t", columns)
    }

    #[test]
    fn a_key_gives_its_values_back() {
        let table = table();
        let values: [&[u8]; 4] = [&[0, 0, 0, 0], b"", b"x\0y", &[0, 0, 1, 0]];
        let partition = partition(&values[..2]).unwrap();
        let key = [partition.clone(), suffix(&table, &values[2..]).unwrap()].concat();
        assert_eq!(split(&key).0, partition);
        assert_eq!(prefix(&table, &key, 1), [partition, suffix(&table, &values[2..3]).unwrap()].concat());
        for (position, value) in values.into_iter().enumerate() {
            let mut out = vec![9];
            assert!(write_value(&table, &key, position, &mut out));
            assert_eq!(&out[1..], value);
        }
        assert!(!write_value(&table, &static_of(&key), 2, &mut Vec::new()));
    }

    #[test]
    fn a_slice_of_a_descending_column_holds_the_values_between_its_bounds() {
        let table = table();
        let prefix = suffix(&table, &[b"x"]).unwrap();
        let (two, four) = (2i32.to_be_bytes(), 4i32.to_be_bytes());
        let span = slice(&prefix, &table.clustering()[1], Bound::Excluded(&two), Bound::Included(&four)).unwrap();
        let inside = |d: &i32| span.contains(&suffix(&table, &[&b"x"[..], &d.to_be_bytes()]).unwrap());
        assert_eq!((-9..9).filter(inside).collect::<Vec<_>>(), [3, 4]);
    }

    #[test]
    fn an_ordered_partition_sorts_by_its_key_and_is_placed_by_its_hash() {
        let mut table = Table::new(crate::TableId(1), "ks", "t", Vec::new());
        table.options.families.entry("f".into()).or_default();
        let rows: [&[u8]; 5] = [b"\0", b"a", b"a\0", b"a\0b", b"\xff\xff"];
        let keys = rows.map(|row| partition_in(&table, &[row]).unwrap());
        assert!(keys.is_sorted());
        for (row, key) in rows.iter().zip(&keys) {
            let (at, before) = (Token::of(row), Token(Token::of(row).0 - 1));
            assert_eq!((token(key), &*wire(key)), (at, *row));
            assert!(all_ordered().contains(key) && !token_span(TokenRange::ALL).contains(key));
            assert!(is_placed_in(key, &[token_span(TokenRange { start: before, end: at })]));
            assert!(!is_placed_in(key, &[token_span(TokenRange { start: at, end: Token::MAX })]));
        }
    }

    #[test]
    fn a_token_span_excludes_its_start_and_includes_its_end() {
        let key = [partition(&[[0xff; 9]]).unwrap(), ROWS.to_vec()].concat();
        let (at, before) = (token(&key), Token(token(&key).0 - 1));
        assert!(token_span(TokenRange { start: before, end: at }).contains(&key));
        assert!(!token_span(TokenRange { start: at, end: Token::MAX }).contains(&key));
    }
}
