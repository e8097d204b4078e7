//! Versioned tables: those with column families, in which a row of CQL is one version of one of HBase's cells.
//!
//! ```text
//! suffix = 20 | 40 family 00 00 | 40 qualifier 00 00 | BF version (8, inverted)
//!          '-------------- column -----------------'
//! ```
//!
//! The version is the user's timestamp, and has nothing to do with the timestamp of the write. Deleting a column up
//! to a version is a deleted range. For a family or a partition it is no range, so it is a *marker*: a row at that
//! version with the empty family, and the deleted family or nothing as its qualifier. Markers come first in their
//! partition, and hide only what was written before them.
//!
//! [`Trim`] is the one rule for which versions exist. Replicas, coordinators and compaction all follow it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::record::Record;
use crate::schema::Family;
use crate::types::ordered;
use crate::{ColumnId, CqlType, Seconds, Span, Table, Timestamp, key};

/// How the suffix of every marker begins.
pub const MARKERS: &[u8] = &[0x20, 0x40, 0, 0];
const VERSION_LEAD: u8 = 0xbf;
/// What follows the column in a suffix.
pub const VERSION_BYTES: usize = 1 + size_of::<i64>();

/// What the suffixes of a family's cells begin with.
pub fn family(name: &[u8]) -> Vec<u8> {
    let mut prefix = key::ROWS.to_vec();
    ordered::encode(&CqlType::Text, name, &mut prefix);
    prefix
}

/// What the suffixes of a column's versions begin with.
pub fn column(family: &[u8], qualifier: &[u8]) -> Vec<u8> {
    let mut prefix = Vec::with_capacity(family.len() + qualifier.len() + 16);
    push_column(&mut prefix, family, qualifier);
    prefix
}

#[inline]
pub fn push_column(out: &mut Vec<u8>, family: &[u8], qualifier: &[u8]) {
    out.extend_from_slice(key::ROWS);
    ordered::encode(&CqlType::Text, family, out);
    ordered::encode(&CqlType::Blob, qualifier, out);
}

#[inline]
pub fn push_version(column: &mut Vec<u8>, version: i64) {
    column.push(VERSION_LEAD);
    column.extend_from_slice(&(version ^ i64::MAX).to_be_bytes());
}

/// The column that holds the values of a versioned table.
pub fn value_column(table: &Table) -> (usize, ColumnId) {
    let position = table.position_of("value").expect("a versioned table has its value column");
    (position, table.columns()[position].id)
}

/// When a record was last written, if it is live.
#[inline]
pub fn written_at(record: &[u8], now: Seconds) -> Option<Timestamp> {
    let record = Record::new(record);
    let marker = record.header.marker.filter(|marker| marker.is_live(now)).map(|marker| marker.timestamp);
    record.cells().filter(|cell| cell.is_live(now)).fold(marker, |last, cell| last.max(Some(cell.stamp.timestamp)))
}

/// A suffix, taken apart.
#[derive(Clone, Copy, Debug)]
pub struct Address<'a> {
    pub column: &'a [u8],
    family_len: usize,
    pub version: i64,
}

impl<'a> Address<'a> {
    /// `None` for a bound that lies between columns. One that has no whole version gets the least.
    #[inline]
    pub fn parse(suffix: &'a [u8]) -> Option<Self> {
        let string_end = |start: usize| Some(start + suffix.get(start..)?.windows(2).position(|it| it == [0, 0])? + 2);
        let family_len = string_end(2)?;
        let (column, rest) = suffix.split_at(string_end(family_len + 1)?);
        let version = rest.get(1..).and_then(<[u8]>::first_chunk);
        Some(Self { column, family_len, version: version.map_or(i64::MIN, |it| i64::from_be_bytes(*it) ^ i64::MAX) })
    }

    #[inline]
    pub fn family(&self) -> Cow<'a, [u8]> {
        ordered::string(&self.column[key::ROWS.len()..self.family_len])
    }

    #[inline]
    pub fn qualifier(&self) -> Cow<'a, [u8]> {
        ordered::string(self.ordered_qualifier())
    }

    #[inline]
    pub fn ordered_qualifier(&self) -> &'a [u8] {
        &self.column[self.family_len..]
    }
}

/// What becomes of a live row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Shown,
    Marker,
    /// By a marker.
    Hidden,
    /// So is the rest of its column.
    Expired,
    /// So is the rest of its column.
    Surplus {
        /// Whether it was written before all the versions that are shown. Otherwise a deletion that is not known here
        /// may have hidden some of those and spared this one.
        is_final: bool,
    },
}

/// Goes through a partition's markers, and then through columns from their newest version on.
pub struct Trim<'a> {
    families: &'a BTreeMap<String, Family>,
    now: Timestamp,
    limit: u32,
    /// The family, or nothing for all, the version up to which it is deleted, and when.
    markers: Vec<(Vec<u8>, i64, Timestamp)>,
    column: Vec<u8>,
    /// Of that column's family.
    max_versions: u32,
    oldest_version: i64,
    shown: u32,
    first_written: Timestamp,
}

impl<'a> Trim<'a> {
    pub fn new(table: &'a Table, now: Timestamp) -> Self {
        Self {
            families: &table.options.families,
            now,
            limit: u32::MAX,
            markers: Vec::new(),
            column: Vec::new(),
            max_versions: 0,
            oldest_version: i64::MIN,
            shown: 0,
            first_written: Timestamp::MAX,
        }
    }

    /// Takes all but this many versions of a column for surplus, whatever its family keeps.
    pub fn limited_to(self, limit: u32) -> Self {
        Self { limit, ..self }
    }

    pub fn begin_partition(&mut self) {
        self.markers.clear();
        self.shown = 0;
        self.first_written = Timestamp::MAX;
    }

    #[inline]
    pub fn judge(&mut self, address: &Address<'_>, written: Timestamp) -> Fate {
        if address.column != self.column {
            self.begin_column(address);
        }
        let is_marker = address.column.starts_with(MARKERS);
        if is_marker || !self.markers.is_empty() {
            let name = if is_marker { address.qualifier() } else { address.family() };
            let hides = |(family, version, at): &(Vec<u8>, i64, Timestamp)| {
                address.version <= *version && written <= *at && (family.is_empty() || *family == *name)
            };
            if self.markers.iter().any(hides) {
                return Fate::Hidden;
            } else if is_marker {
                self.markers.push((name.into_owned(), address.version, written));
                return Fate::Marker;
            }
        }
        if address.version < self.oldest_version {
            return Fate::Expired;
        } else if self.shown == self.max_versions {
            return Fate::Surplus { is_final: written <= self.first_written };
        }
        self.shown += 1;
        self.first_written = self.first_written.min(written);
        Fate::Shown
    }

    /// A family that the table does not declare, which only CQL can write, keeps everything.
    fn begin_column(&mut self, address: &Address<'_>) {
        if !self.column.starts_with(&address.column[..address.family_len]) {
            let family = std::str::from_utf8(&address.family()).ok().and_then(|name| self.families.get(name));
            let ttl = family.map(|family| i64::from(family.ttl_seconds)).filter(|&ttl| ttl > 0);
            self.max_versions = family.map_or(u32::MAX, |family| family.max_versions).min(self.limit);
            self.oldest_version = ttl.map_or(i64::MIN, |ttl| self.now.0 / 1000 - ttl * 1000);
        }
        address.column.clone_into(&mut self.column);
        (self.shown, self.first_written) = (0, Timestamp::MAX);
    }
}

/// Part of a partition, as normalized spans of suffixes.
pub struct Window {
    pub wanted: Vec<Span>,
    /// What [`Trim`] must see to judge that: the markers, and each column from its start.
    pub read: Vec<Span>,
}

impl Window {
    /// The part of `slices` from the suffix `from` on.
    pub fn new(slices: &[Span], from: &[u8]) -> Self {
        let wanted = Span::intersect_all(slices, &[Span { start: from.to_vec(), ..Span::all() }]);
        let widened = |Span { start, end }: &Span| Span {
            start: Address::parse(start).map_or(&start[..], |address| address.column).to_vec(),
            end: end.clone(),
        };
        let mut read: Vec<_> = wanted.iter().map(widened).chain([Span::under(MARKERS.to_vec())]).collect();
        Span::normalize(&mut read);
        Self { wanted, read }
    }
}

/// The part of a scan's filter that runs on replicas. It only leaves out what the whole filter is sure to reject,
/// whatever the other replicas hold.
pub trait Screen {
    /// Begins a partition, and judges its key.
    fn enter(&mut self, partition: &[u8]) -> Admission;

    /// The normalized suffixes that decide whether a partition is proposed, or `None` if all are.
    fn evidence(&self) -> Option<Vec<Span>>;

    /// Whether every partition that it proposes has a version of which [`Self::is_witness`] holds.
    fn needs_witness(&self) -> bool;

    /// Whether a version, in any partition, may be the reason to propose it.
    fn is_witness(&self, partition: &[u8], address: &Address<'_>, value: &[u8]) -> bool;

    /// Takes a stored version among the evidence, which may be hidden or surplus. Returns whether the partition is proposed.
    fn witness(&mut self, address: &Address<'_>, value: &[u8]) -> bool;

    /// Whether it is proposed after all of them. `has_deletions` tells that some are dead, or that there are markers.
    fn proposes(&self, has_deletions: bool) -> bool;

    /// Asked of each version that exists in a proposed partition.
    fn select(&mut self, address: &Address<'_>) -> Selection;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    Admit,
    Reject,
    /// Also rejects the keys before this bound or, in a descending scan, those from it on.
    RejectUntil(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selection {
    Send,
    SkipColumn,
    SkipPartition,
}

/// Makes a screen from the bytes that came with a read, and from whether several replicas are compared.
pub type ScreenMaker = Arc<dyn Fn(&[u8], bool) -> Result<Box<dyn Screen>, crate::Invalid> + Send + Sync>;

#[cfg(test)]
mod tests {
    use super::Fate::*;
    use super::*;
    use crate::{Column, ColumnKind, TableId};

    fn fates(settings: &str, rows: &[(&str, &str, i64, i64)]) -> Vec<Fate> {
        let columns = Column::numbered([("row", CqlType::Blob, ColumnKind::PartitionKey)]);
        let mut table = Table::new(TableId(1), "ks", "t", columns);
        table.options.families.entry("f".into()).or_default().alter(settings).unwrap();
        let mut trim = Trim::new(&table, Timestamp(100_500_000));
        let judge = |&(family, qualifier, version, written): &(&str, &str, i64, i64)| {
            let mut suffix = column(family.as_bytes(), qualifier.as_bytes());
            push_version(&mut suffix, version);
            trim.judge(&Address::parse(&suffix).unwrap(), Timestamp(written))
        };
        rows.iter().map(judge).collect()
    }

    #[test]
    fn a_marker_hides_older_versions_that_were_written_before_it() {
        let rows = [("", "f", 20, 5), ("f", "a", 21, 1), ("f", "a", 20, 5), ("f", "a", 19, 6), ("g", "a", 1, 1)];
        assert_eq!(fates("", &rows), [Marker, Shown, Hidden, Shown, Shown]);
    }

    #[test]
    fn a_surplus_version_is_final_only_if_it_was_written_first() {
        let rows = [("f", "a\0", 9, 5), ("f", "a\0", 8, 6), ("f", "a\0", -7, 4), ("f", "b", 1, 1)];
        let expected = [Shown, Surplus { is_final: false }, Surplus { is_final: true }, Shown];
        assert_eq!(fates("max_versions = 1", &rows), expected);
    }

    #[test]
    fn time_to_live_counts_from_the_version() {
        assert_eq!(fates("time_to_live=10", &[("f", "a", 90_500, 1), ("f", "a", 90_499, 2)]), [Shown, Expired]);
    }
}
