//! The one merge: what several records for the same key add up to.
//!
//! Memtables, reads, compaction and the coordinator all call [`merge`]. It is commutative, associative and
//! idempotent, so the order in which writes arrive and files are compacted never shows. A counter needs no rule of its
//! own: each shard is a cell with its own path, and only its owner writes it, with rising timestamps.

use smallvec::SmallVec;

use crate::record::{self, Cell, CellKind, Header, Record};
use crate::{ColumnId, Deletion, Seconds, Stamp, Timestamp};

/// What a merge may throw away beyond what is overwritten or hidden. `()` keeps everything.
pub trait Sweep {
    /// Values that have expired by this time are emptied, and from then on treated as tombstones.
    fn now(&self) -> Seconds {
        Seconds(0)
    }

    /// Whether a tombstone is no longer needed. The answer may not change within a partition.
    fn forgets(&mut self, _tombstone: Deletion) -> bool {
        false
    }

    /// False for a dropped column.
    fn keeps(&self, _column: ColumnId) -> bool {
        true
    }
}

impl Sweep for () {}

/// Appends the merge of `records` to `out`. `gap` is the range deletion that sources with no record at this key
/// have in force there.
pub fn merge(records: &[Record<'_>], gap: Deletion, sweep: &mut impl Sweep, out: &mut Vec<u8>) {
    let mut header = Header { before: gap, cover: gap, ..Header::NONE };
    let mut cells = SmallVec::<[Cell<'_>; 16]>::new();
    for record in records {
        header.before = header.before.max(record.header.before);
        header.cover = header.cover.max(record.header.cover);
        header.deletion = header.deletion.max(record.header.deletion);
        header.marker = header.marker.max(record.header.marker);
        cells.extend(record.cells());
    }
    if records.len() > 1 {
        sort_winners_first(&mut cells);
    }
    write_survivors(header, &mut cells, sweep, out);
}

/// Appends the record of those `cells` that nothing overwrites or hides. They are sorted with winners first.
#[inline]
pub(crate) fn write_survivors(
    mut header: Header,
    cells: &mut SmallVec<[Cell<'_>; 16]>,
    sweep: &mut impl Sweep,
    out: &mut Vec<u8>,
) {
    let hidden = header.cover.max(header.deletion);
    if header.deletion <= header.cover {
        header.deletion = Deletion::NONE;
    }
    for deletion in [&mut header.before, &mut header.cover, &mut header.deletion] {
        if !deletion.is_none() && sweep.forgets(*deletion) {
            *deletion = Deletion::NONE;
        }
    }
    header.marker = header.marker.filter(|&marker| !hidden.hides(marker.timestamp) && !is_forgotten(marker, sweep));

    let mut previous = None;
    let mut column_cleared = (ColumnId(0), Timestamp::MIN);
    cells.retain(|cell| {
        let overwritten = previous.replace((cell.column, cell.path)) == Some((cell.column, cell.path));
        let cleared = cell.column == column_cleared.0 && cell.stamp.timestamp <= column_cleared.1;
        let lost = overwritten || cleared || hidden.hides(cell.stamp.timestamp) || !sweep.keeps(cell.column);
        if !lost && cell.kind == CellKind::Tombstone && cell.path.is_empty() {
            column_cleared = (cell.column, cell.stamp.timestamp);
        }
        if cell.kind == CellKind::Value && !cell.stamp.is_live(sweep.now()) {
            (cell.kind, cell.value) = (CellKind::Expired, &[]);
        }
        !lost && (cell.kind == CellKind::Value || !is_forgotten(cell.stamp, sweep))
    });
    if header.marker.is_none() && cells.iter().all(|cell| cell.kind == CellKind::Spelling) {
        cells.clear();
    }
    record::write(&header, cells.iter().copied(), out);
}

/// Sorts cells as a record holds them. Among cells for the same column and path the winner comes first: the
/// newest, then a tombstone, then the one that expires last, then the greatest value.
pub(crate) fn sort_winners_first(cells: &mut [Cell<'_>]) {
    fn rank<'a>(cell: &Cell<'a>) -> impl Ord + 'a {
        (cell.stamp.timestamp, cell.kind == CellKind::Tombstone, cell.stamp.ends_at, cell.kind, cell.value, cell.stamp)
    }
    if !cells.is_sorted_by(|a, b| a.column < b.column) {
        cells.sort_by(|a, b| (a.column, a.path).cmp(&(b.column, b.path)).then_with(|| rank(b).cmp(&rank(a))));
    }
}

fn is_forgotten(stamp: Stamp, sweep: &mut impl Sweep) -> bool {
    !stamp.is_live(sweep.now())
        && stamp
            .deleted_at()
            .is_some_and(|deleted_at| sweep.forgets(Deletion { timestamp: stamp.timestamp, deleted_at }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn merged(records: &[&[u8]], sweep: &mut impl Sweep) -> Vec<u8> {
        let mut out = Vec::new();
        merge(&records.iter().map(|bytes| Record::new(bytes)).collect::<Vec<_>>(), Deletion::NONE, sweep, &mut out);
        out
    }

    fn one_cell(path: &[u8], kind: CellKind, stamp: Stamp, value: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        record::write(&Header::NONE, [Cell { column: ColumnId(1), path, kind, stamp, value }], &mut out);
        out
    }

    fn deletion(timestamp: i64) -> Deletion {
        Deletion { timestamp: Timestamp(timestamp), deleted_at: Seconds(10) }
    }

    fn small_record() -> impl Strategy<Value = Vec<u8>> {
        (0..6, 0..4i64, 0..3u32, 0..3usize, 0..3u8).prop_map(|(shape, timestamp, ttl, path, value)| {
            let stamp = Stamp::new(Timestamp(timestamp), Seconds(10), ttl);
            let path = [&b""[..], b"a", b"b"][path];
            let header = match shape {
                0 => Header { marker: Some(stamp), ..Header::NONE },
                1 => Header { deletion: deletion(timestamp), ..Header::NONE },
                2 => Header { cover: deletion(timestamp), ..Header::NONE },
                3 => return one_cell(path, CellKind::Tombstone, deletion(timestamp).into(), &[]),
                _ => return one_cell(if path.is_empty() { b"c" } else { path }, CellKind::Value, stamp, &[value]),
            };
            let mut out = Vec::new();
            record::write(&header, [], &mut out);
            out
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn order_grouping_and_repeats_never_show(records in prop::collection::vec(small_record(), 1..8)) {
            let at_once = merged(&records.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut ());
            let one_by_one = records.iter().rev().chain(&records);
            let folded = one_by_one.fold(record::EMPTY.to_vec(), |sum, next| merged(&[next, &sum], &mut ()));
            prop_assert_eq!(at_once, folded);
        }
    }

    #[test]
    fn ties_go_to_the_tombstone_then_the_expiring_cell_then_the_greater_value() {
        let value = |ttl, value| one_cell(b"", CellKind::Value, Stamp::new(Timestamp(5), Seconds(10), ttl), value);
        let tombstone = one_cell(b"", CellKind::Tombstone, deletion(5).into(), b"");
        let rising = [value(0, b"y"), value(0, b"z"), value(7, b"b"), value(8, b"a"), tombstone];
        for pair in rising.windows(2) {
            assert_eq!(merged(&[&pair[0], &pair[1]], &mut ()), pair[1]);
        }
    }

    #[test]
    fn a_forgotten_tombstone_still_takes_what_it_hides() {
        struct ForgetAll;
        impl Sweep for ForgetAll {
            fn now(&self) -> Seconds {
                Seconds(99)
            }
            fn forgets(&mut self, _: Deletion) -> bool {
                true
            }
        }
        let element = one_cell(b"a", CellKind::Value, Stamp::forever(Timestamp(4)), b"old");
        let clear = one_cell(b"", CellKind::Tombstone, deletion(5).into(), b"");
        assert_eq!(merged(&[&element, &clear], &mut ForgetAll), record::EMPTY);
    }
}
