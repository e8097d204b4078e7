//! What an index's figures say about the known ways to misuse one.

use gyre_ring::message::{IndexReport, IndexUsage};

/// With fewer entries or candidates than this, the figures say little and the index costs little.
const ENOUGH: u64 = 1000;
const NEARLY_UNIQUE_SHARE: f64 = 0.9;
const FEW_VALUES: u64 = 10;
const HEAVY_STALE_SHARE: f64 = 0.3;
const WIDE_CANDIDATES_PER_READ: u64 = 1000;
const WASTEFUL_CANDIDATES_PER_ROW: f64 = 10.0;

/// One index over all nodes that reported.
#[derive(Default)]
pub(super) struct Figures {
    entries: u64,
    /// On the node that has most. Nodes share an unknown part of their values, so a sum would mislead.
    pub distinct_values: u64,
    /// Distinct values for each entry, within a node.
    unique_share: f64,
    pub stale_share: f64,
    pub usage: IndexUsage,
}

impl Figures {
    pub fn of(reports: &[&IndexReport]) -> Self {
        let sum = |figure: fn(&IndexReport) -> u64| reports.iter().map(|report| figure(report)).sum::<u64>();
        let entries = sum(|report| report.entries);
        let stale: f64 = reports.iter().map(|report| f64::from(report.stale_share) * report.entries as f64).sum();
        Self {
            entries,
            distinct_values: reports.iter().map(|report| report.distinct_values).max().unwrap_or(0),
            unique_share: sum(|report| report.distinct_values) as f64 / entries.max(1) as f64,
            stale_share: stale / entries.max(1) as f64,
            usage: IndexUsage {
                keyed_queries: sum(|report| report.usage.keyed_queries),
                broadcast_queries: sum(|report| report.usage.broadcast_queries),
                range_queries: sum(|report| report.usage.range_queries),
                candidates: sum(|report| report.usage.candidates),
                rows_returned: sum(|report| report.usage.rows_returned),
            },
        }
    }

    pub fn candidates_per_row(&self) -> Option<f64> {
        (self.usage.candidates > 0).then(|| self.usage.candidates as f64 / self.usage.rows_returned.max(1) as f64)
    }

    pub fn advice(&self, partition_scoped: bool) -> Vec<&'static str> {
        let IndexUsage { keyed_queries, broadcast_queries, range_queries, candidates, .. } = self.usage;
        let (reads, is_large) = (keyed_queries + broadcast_queries, self.entries >= ENOUGH);
        let risks = [
            (
                is_large && !partition_scoped && self.unique_share >= NEARLY_UNIQUE_SHARE,
                "Values are nearly unique: looking one up without the partition key asks every node for one row. If \
                 that is frequent, keep a table with this column as its key.",
            ),
            (
                is_large && !partition_scoped && self.distinct_values <= FEW_VALUES,
                "It has very few values: without the partition key, a common one matches much of the table. Give the \
                 partition key, and enforce that with 'scope': 'partition'.",
            ),
            (
                is_large && self.stale_share >= HEAVY_STALE_SHARE,
                "Heavy churn: many entries are for values since changed or deleted, and queries step over them. \
                 Compact the table.",
            ),
            (
                range_queries * 2 > reads && candidates >= reads * WIDE_CANDIDATES_PER_READ,
                "Most queries ask for wide ranges: narrow them, add a LIMIT, or give the partition key.",
            ),
            (
                candidates >= ENOUGH && self.candidates_per_row() >= Some(WASTEFUL_CANDIDATES_PER_ROW),
                "Most rows that it finds are then rejected: index the other columns that those queries filter on.",
            ),
            (reads == 0, "Never used since the nodes started, though it takes disk and upkeep: drop it if that lasts."),
        ];
        risks.into_iter().filter_map(|(applies, advice)| applies.then_some(advice)).collect()
    }
}

#[cfg(test)]
mod tests {
    use gyre_model::schema::IndexId;
    use gyre_ring::message::IndexState;

    use super::*;

    /// The advice for a sound index on two nodes, after `change` to what each reports.
    fn advice(change: impl Fn(&mut IndexReport)) -> Vec<&'static str> {
        let usage = IndexUsage {
            keyed_queries: 90,
            broadcast_queries: 10,
            range_queries: 0,
            candidates: 2000,
            rows_returned: 1900,
        };
        let mut report = IndexReport {
            index: IndexId(1001),
            state: IndexState::Ready,
            disk_bytes: 1 << 20,
            entries: 100_000,
            distinct_values: 500,
            stale_share: 0.02,
            usage,
        };
        change(&mut report);
        Figures::of(&[&report, &report]).advice(false)
    }

    #[test]
    fn each_risk_gets_its_own_advice_and_a_sound_index_gets_none() {
        let is_only = |advice: Vec<&str>, words: &str| matches!(advice[..], [only] if only.contains(words));
        assert!(advice(|_| {}).is_empty());
        assert!(advice(|report| (report.entries, report.distinct_values) = (3, 3)).is_empty());
        assert!(is_only(advice(|report| report.distinct_values = 99_000), "nearly unique"));
        assert!(is_only(advice(|report| report.distinct_values = 7), "very few values"));
        assert!(is_only(advice(|report| report.stale_share = 0.5), "churn"));
        assert!(is_only(advice(|report| report.usage.rows_returned = 20), "rejected"));
        assert!(is_only(advice(|report| report.usage = IndexUsage::default()), "Never used"));
        let wide = |usage| IndexUsage { range_queries: 80, candidates: 400_000, rows_returned: 400_000, ..usage };
        assert!(is_only(advice(|report| report.usage = wide(report.usage)), "wide ranges"));
    }
}
