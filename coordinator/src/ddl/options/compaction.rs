//! The `compaction` option. Gyre's compaction is tiered whichever of Cassandra's strategies a table names.

use gyre_cql::Error;
use gyre_model::schema::TableOptions;

use super::{Entries, is_enabled, short_class, unknown_option};

const PACKAGE: &str = "org.apache.cassandra.db.compaction.";
const UNIFIED: &str = "UnifiedCompactionStrategy";

const COMMON: &[&str] = &[
    "class",
    "enabled",
    "log_all",
    "only_purge_repaired_tombstones",
    "provide_overlapping_tombstones",
    "tombstone_compaction_interval",
    "tombstone_threshold",
    "unchecked_tombstone_compaction",
];
const TIERED: &[&str] = &["min_threshold", "max_threshold", "min_sstable_size", "bucket_low", "bucket_high"];
const EXPIRY: &[&str] = &["expired_sstable_check_frequency_seconds", "unsafe_aggressive_sstable_expiration"];

/// Each strategy with the keys that it takes besides the common ones.
const STRATEGIES: [(&str, &[&[&str]]); 4] = [
    ("SizeTieredCompactionStrategy", &[TIERED]),
    ("LeveledCompactionStrategy", &[TIERED, &["sstable_size_in_mb", "fanout_size", "single_sstable_uplevel"]]),
    (
        "TimeWindowCompactionStrategy",
        &[TIERED, EXPIRY, &["compaction_window_unit", "compaction_window_size", "timestamp_resolution"]],
    ),
    (
        UNIFIED,
        &[
            EXPIRY,
            &[
                "scaling_parameters",
                "target_sstable_size",
                "min_sstable_size",
                "base_shard_count",
                "sstable_growth",
                "max_sstables_to_compact",
                "overlap_inclusion_method",
                "flush_size_override",
            ],
        ],
    ),
];

/// Returns the option as the schema shows it.
pub(super) fn set(options: &mut TableOptions, given: &Entries, warnings: &mut Vec<String>) -> Result<Entries, Error> {
    let Some(class) = given.get("class") else {
        return Err(Error::Config("Option compaction needs a 'class', such as 'SizeTieredCompactionStrategy'".into()));
    };
    let (mut strategy, mut shown) = (short_class(class, PACKAGE), given.clone());
    if strategy == "DateTieredCompactionStrategy" {
        strategy = "TimeWindowCompactionStrategy";
        warnings.push(format!(
            "DateTieredCompactionStrategy no longer exists in Cassandra 5.0: {strategy} takes its place"
        ));
        shown.retain(|key, _| {
            !matches!(key.as_str(), "base_time_seconds" | "max_sstable_age_days" | "max_window_size_seconds")
        });
    }
    let Some((_, own_keys)) = STRATEGIES.iter().find(|(known, _)| *known == strategy) else {
        return Err(Error::Config(unknown_option("compaction class", strategy, STRATEGIES.map(|(known, _)| known))));
    };
    let known = || COMMON.iter().chain(own_keys.iter().copied().flatten()).copied();
    if let Some(key) = shown.keys().find(|key| known().all(|known| known != *key)) {
        return Err(Error::Config(unknown_option(&format!("option of {strategy}"), key, known())));
    }
    shown.insert("class".into(), format!("{PACKAGE}{strategy}"));

    options.auto_compaction = is_enabled(&shown)?;
    options.compaction_threshold = TableOptions::default().compaction_threshold;
    if strategy != UNIFIED {
        options.compaction_threshold = threshold(&mut shown, "min_threshold", options.compaction_threshold)?;
        let most = threshold(&mut shown, "max_threshold", 32)?;
        if options.compaction_threshold > most {
            return Err(Error::Config(format!("'min_threshold' may not be above 'max_threshold', which is {most}")));
        }
    }
    Ok(shown)
}

fn threshold(shown: &mut Entries, key: &str, default: u32) -> Result<u32, Error> {
    let text = shown.entry(key.to_owned()).or_insert_with(|| default.to_string());
    let count = text.parse().ok().filter(|count| *count >= 2);
    count.ok_or_else(|| Error::Config(format!("'{key}' is a whole number, 2 or more, not '{text}'")))
}
