//! What one replica lacks of what others hold.
//!
//! Replicas empty expired values and forget tombstones whenever they happen to compact, and that is no difference.

use serde::{Deserialize, Serialize};

use crate::merge::{self, Sweep};
use crate::record::{self, Cell, Header, Record};
use crate::{Deletion, Seconds, Span};

/// A way to look at records in which they are alike however far each replica has compacted.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lens {
    pub now: Seconds,
    /// Tombstones that were written before this do not show.
    pub repaired_before: Seconds,
}

impl Lens {
    /// Shows everything as it is stored.
    pub const PLAIN: Self = Self { now: Seconds(0), repaired_before: Seconds(0) };

    pub fn showing_all_tombstones(self) -> Self {
        Self { repaired_before: Seconds(0), ..self }
    }

    pub fn shows(self, tombstone: Deletion) -> bool {
        tombstone.deleted_at >= self.repaired_before
    }

    /// The record to write to a replica that has `part` so that it has `whole` too, unless it needs none.
    pub fn lacking(self, whole: Record<'_>, part: Record<'_>) -> Option<Vec<u8>> {
        let (wanted, held) = (self.row(&[whole, part]), self.row(&[part]));
        if wanted == held {
            return None;
        }
        let missing = subtract(&wanted, &held);
        if held == record::EMPTY || self.row(&[part, Record::new(&missing)]) == wanted {
            return Some(missing);
        }
        // It holds a write that came after the tombstone which hides it had been repaired.
        let all = self.showing_all_tombstones();
        Some(subtract(&all.row(&[whole, part]), &all.row(&[part])))
    }

    /// Merges records into one that stands by itself: a deleted range over its key becomes a deletion of the row.
    pub fn row(mut self, records: &[Record<'_>]) -> Vec<u8> {
        let mut merged = Vec::new();
        merge::merge(records, Deletion::NONE, &mut self, &mut merged);
        if !record::touches_range(&merged) {
            return merged;
        }
        let (merged, mut row) = (Record::new(&merged), Vec::new());
        let Header { cover, deletion, marker, .. } = merged.header;
        record::write(&Header { deletion: deletion.max(cover), marker, ..Header::NONE }, merged.cells(), &mut row);
        row
    }
}

impl Sweep for Lens {
    fn now(&self) -> Seconds {
        self.now
    }

    fn forgets(&mut self, tombstone: Deletion) -> bool {
        !self.shows(tombstone)
    }
}

fn subtract(whole: &[u8], part: &[u8]) -> Vec<u8> {
    let (whole, part, mut rest) = (Record::new(whole), Record::new(part), Vec::new());
    let Header { deletion, marker, .. } = whole.header;
    let header = Header {
        deletion: if deletion == part.header.deletion { Deletion::NONE } else { deletion },
        marker: marker.filter(|_| marker != part.header.marker),
        ..Header::NONE
    };
    let mut held = part.cells().peekable();
    let is_missing = |cell: &Cell<'_>| {
        while held.next_if(|held| (held.column, held.path) < (cell.column, cell.path)).is_some() {}
        held.peek() != Some(cell)
    };
    record::write(&header, whole.cells().filter(is_missing), &mut rest);
    rest
}

/// Keys of one partition and the deletion in force over them. A replica lists them ascending and disjoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeletedRange {
    pub span: Span,
    pub deletion: Deletion,
}

impl DeletedRange {
    /// What a replica's `list` has in force at `key`.
    pub fn cover(list: &[Self], key: &[u8]) -> Deletion {
        let next = list.get(list.partition_point(|range| *range.span.end <= *key));
        next.filter(|range| range.span.contains(key)).map_or(Deletion::NONE, |range| range.deletion)
    }

    /// The part of this range that is in `span`.
    pub fn within(&self, span: &Span) -> Option<Self> {
        Some(Self { span: self.span.intersection(span)?, deletion: self.deletion })
    }

    /// The parts of this range where a replica's `list` has an older deletion or none.
    pub fn lacking_in(&self, list: &[Self]) -> Vec<Span> {
        let from = list.partition_point(|range| range.span.end <= self.span.start);
        let overlapping = list[from..].iter().take_while(|range| range.span.start < self.span.end);
        let held = overlapping.filter(|range| range.deletion >= self.deletion).map(|range| range.span.clone());
        self.span.without(&held.collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::CellKind;
    use crate::{ColumnId, Stamp, Timestamp};

    const LENS: Lens = Lens { now: Seconds(100), repaired_before: Seconds(50) };

    fn value(column: u32, stamp: Stamp) -> Cell<'static> {
        Cell { column: ColumnId(column), path: &[], kind: CellKind::Value, stamp, value: b"v" }
    }

    fn tombstone(column: u32, deleted_at: u32) -> Cell<'static> {
        let deletion = Deletion { timestamp: Timestamp(9), deleted_at: Seconds(deleted_at) };
        Cell { kind: CellKind::Tombstone, value: &[], ..value(column, deletion.into()) }
    }

    fn record(cells: &[Cell<'_>]) -> Vec<u8> {
        let mut out = Vec::new();
        record::write(&Header::NONE, cells.iter().copied(), &mut out);
        out
    }

    fn lacking(whole: &[Cell<'_>], part: &[Cell<'_>]) -> Option<Vec<u8>> {
        LENS.lacking(Record::new(&record(whole)), Record::new(&record(part)))
    }

    #[test]
    fn a_replica_lacks_only_the_cells_that_differ() {
        let [one, two] = [1, 2].map(|column| value(column, Stamp::forever(Timestamp(5))));
        assert_eq!(lacking(&[one, two, tombstone(3, 10)], &[one]), Some(record(&[two])));
        assert_eq!(lacking(&[one], &[one, two]), None);
    }

    #[test]
    fn what_compaction_does_is_no_difference() {
        let expired = value(1, Stamp::new(Timestamp(5), Seconds(60), 1));
        let emptied = Cell { kind: CellKind::Expired, value: &[], ..expired };
        assert_eq!(lacking(&[emptied, tombstone(2, 49)], &[expired]), None);
        assert_eq!(lacking(&[tombstone(2, 50)], &[]), Some(record(&[tombstone(2, 50)])));
    }

    #[test]
    fn a_repaired_tombstone_is_still_sent_to_a_replica_that_has_what_it_hides() {
        let late = value(1, Stamp::forever(Timestamp(5)));
        assert_eq!(lacking(&[tombstone(1, 10)], &[late]), Some(record(&[tombstone(1, 10)])));
    }
}
