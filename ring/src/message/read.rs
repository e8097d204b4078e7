//! A read from one replica.
//!
//! Rows are ordered by their *position*: the key, preceded by the rank in a ranked read. A reply covers positions up
//! to a bound that it states, so it may stop anywhere, and any replica can go on from there.

use bytes::Bytes;
use gyre_model::aggregate::Fold;
use gyre_model::difference::DeletedRange;
use gyre_model::schema::IndexId;
use gyre_model::{ColumnId, Filter, Ranking, Seconds, Span, TableId, Timestamp, varint};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Read {
    pub table: TableId,
    /// The keys to read, normalized.
    pub spans: Vec<Span>,
    pub order: Order,
    pub filter: Filter,
    pub purpose: Purpose,
    /// The time by which expiry is judged.
    pub now: Seconds,
    /// The reply ends after this many rows. It may end sooner, for its size or the work done, but always advances.
    pub max_rows: u32,
    /// Whether the user did not allow filtering, so that an index that is still being built may not be replaced by a
    /// long scan.
    pub needs_index: bool,
    /// Whether the query has no partition key. Such reads are admitted separately.
    pub broadcast: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Forward,
    /// The spans lie in one partition. Its static row still comes first.
    Reverse,
    /// Only positions from `from` on are wanted.
    Ranked {
        ranking: Ranking,
        from: Vec<u8>,
    },
}

/// In a table with static columns, the rows of a partition (of one rank) are always preceded by its static row,
/// even if that is empty or outside the spans. Static rows do not count against [`Read::max_rows`], unless alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// This replica alone decides: it sends the live rows that match.
    ///
    /// A static row with no row after it is the row of a partition that has only static data. It is sent if its key
    /// is in the spans, it is live and matches, and the spans hold no live row of the partition. A reply never ends
    /// while that is undecided.
    Answer {
        /// The rest of a partition is skipped after this many rows.
        per_partition: u32,
        /// If given, cells of other columns are left out.
        columns: Option<Vec<ColumnId>>,
    },
    /// The rows of an `Answer` are added to these, which are sent in their place. `max_rows` does not apply.
    Fold(Vec<Fold>),
    /// Several replicas are compared: each sends its live rows that match, with their tombstones. It also sends the
    /// static row of each partition that the spans touch, if that is live and the filter matches it alone.
    ///
    /// Unless the read is ranked, rows that are dead by a tombstone which is not yet repaired are sent as if they were
    /// live, and a scan also lists such deleted ranges.
    ///
    /// In a ranked read every live row that matches is sent at the null rank too, as another replica may have deleted
    /// its value.
    Candidates,
    /// Each span is one key. The reply has an entry for each, live or not, and no static rows but those asked for.
    /// The filter is not used.
    Lookup,
    /// The versions that exist in a versioned table. The filter only proposes partitions: one is sent whole if any of
    /// its rows matches. The spans are whole partitions, apart from where a read resumes.
    Versions(Box<Versions>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Versions {
    /// The suffixes that are wanted in each partition, normalized. Markers are sent only if they are among these.
    pub slices: Vec<Span>,
    /// A family's time to live is judged more finely than by [`Read::now`].
    pub now: Timestamp,
    /// If given, only partitions that are placed in these token spans.
    pub tokens: Option<Vec<Span>>,
    /// The most that are wanted of a column.
    pub newest: u32,
    /// What the replica makes its screen from.
    pub program: Option<Bytes>,
    /// Whether partitions come in descending order, with `key::descending_rank` as their rank.
    pub is_descending: bool,
    /// Whether other replicas are read too. A partition that needed evidence then begins with an empty record at its
    /// own key, which shows that it was proposed.
    pub is_compared: bool,
    /// Whether [`Read::max_rows`] counts partitions.
    pub counts_partitions: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub entries: Entries,
    pub folds: Box<[Fold]>,
    /// `None` if the spans are exhausted. Otherwise every position before this bound has been dealt with or, in
    /// reverse, every position from it on.
    pub reached: Option<Vec<u8>>,
    /// Where replicas are compared, the deleted ranges that the reply has covered.
    pub deleted: Box<[DeletedRange]>,
    /// With candidates: all replicas have had those of this one's tombstones that are dated before this.
    pub repaired_before: Seconds,
}

/// How a replica would carry out a [`Read`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadPlan {
    /// The indexes that would propose rows. With none, the spans are scanned.
    pub indexes: Vec<IndexId>,
    /// An estimate of the rows in the spans that would be examined, were there no limit.
    pub candidates: u64,
    /// An estimate of those that match. A predicate with no index is taken to match them all.
    pub rows: u64,
}

/// Rows in the order of the read, each as three byte strings: the rank's length, the position and the record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entries(Bytes);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub position: &'a [u8],
    pub rank_len: usize,
    /// Merged from all that the replica holds, so its `cover` is the range deletion in force at the key.
    pub record: &'a [u8],
}

impl<'a> Entry<'a> {
    pub fn rank(&self) -> &'a [u8] {
        &self.position[..self.rank_len]
    }

    pub fn key(&self) -> &'a [u8] {
        &self.position[self.rank_len..]
    }
}

impl Entries {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || take_entry(&mut rest))
    }

    /// Removes and returns the leading entries for which `test` holds.
    pub fn take_while(&mut self, test: impl Fn(&Entry<'_>) -> bool) -> Self {
        let (mut rest, mut left) = (&self.0[..], self.0.len());
        while take_entry(&mut rest).is_some_and(|entry| test(&entry)) {
            left = rest.len();
        }
        Self(self.0.split_to(self.0.len() - left))
    }
}

#[inline]
fn take_entry<'a>(rest: &mut &'a [u8]) -> Option<Entry<'a>> {
    (!rest.is_empty()).then(|| {
        let rank_len = varint::take(rest) as usize;
        Entry { rank_len, position: varint::take_bytes(rest), record: varint::take_bytes(rest) }
    })
}

const MAX_SPARE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct EntriesBuilder(Vec<u8>);

impl EntriesBuilder {
    /// `rank` is empty unless the read is ranked.
    #[inline]
    pub fn push(&mut self, rank: &[u8], key: &[u8], record: &[u8]) {
        let needed = rank.len() + key.len() + record.len() + 16;
        if self.0.capacity() - self.0.len() < needed {
            // Doubling would copy each entry once more, on average.
            self.0.reserve_exact(needed + (7 * self.0.len()).min(MAX_SPARE_BYTES.max(self.0.len())));
        }
        varint::put(&mut self.0, rank.len() as u64);
        varint::put(&mut self.0, (rank.len() + key.len()) as u64);
        self.0.extend_from_slice(rank);
        self.0.extend_from_slice(key);
        varint::put_bytes(&mut self.0, record);
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn finish(self) -> Entries {
        Entries(self.0.into())
    }
}
