//! Choosing what to compact: SSTables of about one size, so that a row is rewritten once each time the table grows
//! by the compaction threshold.

use std::ops::Range;
use std::sync::Arc;

use crate::SsTable;

const MAX_INPUTS: usize = 32;

/// The smallest SSTables of which there are enough of a size.
pub(super) fn choose(sstables: &[Arc<SsTable>], threshold: usize, memtable_bytes: usize) -> Option<Vec<Arc<SsTable>>> {
    let sstables = all(sstables);
    let sizes: Vec<_> = sstables.iter().map(|sstable| sstable.disk_bytes()).collect();
    Some(sstables[tier(&sizes, threshold, memtable_bytes as u64 / 64)?].to_vec())
}

/// Smallest first, and as many as one SSTable can number the rows of.
pub(super) fn all(sstables: &[Arc<SsTable>]) -> Vec<Arc<SsTable>> {
    let mut sstables = sstables.to_vec();
    sstables.sort_by_key(|sstable| sstable.disk_bytes());
    let mut rows = 0;
    sstables.retain(|sstable| {
        rows += u64::from(sstable.rows());
        rows < u32::MAX.into()
    });
    sstables
}

/// Among ascending sizes, the first run of at least `threshold` whose largest is at most twice its smallest. All up
/// to `small` count as one size.
fn tier(sizes: &[u64], threshold: usize, small: u64) -> Option<Range<usize>> {
    let run = |start: usize| {
        let end = sizes.partition_point(|&size| size <= small.max(2 * sizes[start]));
        start..end.min(start + MAX_INPUTS.max(threshold))
    };
    (0..sizes.len()).map(run).find(|run| run.len() >= threshold)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sstables_of_a_size_are_compacted_together() {
        assert_eq!(tier(&[100, 110, 120, 400], 4, 10), None);
        assert_eq!(tier(&[20, 100, 110, 120, 130, 400], 4, 10), Some(1..5));
        assert_eq!(tier(&[1, 3, 7, 10, 100], 4, 10), Some(0..4));
        assert_eq!(tier(&[5; 40], 4, 0), Some(0..MAX_INPUTS));
    }
}
