//! Choosing what to compact: SSTables of about one size, so that a row is rewritten once each time the table grows
//! by the compaction threshold; and those that reads have lost more time on than rewriting them would take.

use std::ops::Range;
use std::sync::Arc;

use gyre_model::Seconds;
use gyre_model::schema::TableOptions;

use crate::{Budgets, SsTable, TableSpec};

const MAX_INPUTS: usize = 32;

/// The smallest SSTables of which there are enough of a size. Failing that, one that would shrink by itself.
pub(super) fn choose(
    free: &[Arc<SsTable>],
    spec: &TableSpec,
    budgets: Budgets,
    now: Seconds,
) -> Option<Vec<Arc<SsTable>>> {
    let sstables = all(free);
    let sizes: Vec<_> = sstables.iter().map(|sstable| sstable.disk_bytes()).collect();
    let decayed = || sstables.iter().position(|sstable| sstable.has_decayed(spec, now)).map(|at| at..at + 1);
    let chosen = tier(&sizes, threshold(&spec.table.options), budgets.memtable_bytes as u64 / 64).or_else(decayed)?;
    Some(sstables[chosen].to_vec())
}

/// The smallest SSTables, if two or more together have at most `rows` rows.
pub(super) fn affordable(free: &[Arc<SsTable>], mut rows: u64) -> Option<Vec<Arc<SsTable>>> {
    let fits = |sstable: &Arc<SsTable>| rows.checked_sub(sstable.rows().into()).map(|left| rows = left).is_some();
    Some(all(free).into_iter().take_while(fits).take(MAX_INPUTS).collect::<Vec<_>>()).filter(|chosen| chosen.len() > 1)
}

pub(super) fn threshold(options: &TableOptions) -> usize {
    (options.compaction_threshold as usize).max(2)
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
