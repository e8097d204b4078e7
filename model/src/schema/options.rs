//! A table's options: those that have an effect here, and all of Cassandra's as the schema shows them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Family;
use crate::CqlType;
use crate::types::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableOptions {
    /// Zero means none.
    pub default_ttl_seconds: u32,
    pub gc_grace_seconds: u32,
    /// Above zero, and at most one.
    pub bloom_filter_fp_chance: f64,
    /// Whether new SSTables compress their blocks.
    pub compressed: bool,
    /// The size of a block of a new SSTable, before compression.
    pub block_bytes: u32,
    /// Whether SSTables are compacted in the background.
    pub auto_compaction: bool,
    /// How many SSTables of about one size start a compaction.
    pub compaction_threshold: u32,
    /// Whether a read that finds replicas disagreeing mends them before it returns.
    pub read_repair: bool,
    /// With any, the table is [versioned](crate::versions).
    pub families: BTreeMap<String, Family>,
    /// Whether HBase's clients may read and write a versioned table.
    pub enabled: bool,
    /// Each option that the user gave, as the schema tables and DESCRIBE show it.
    pub given: BTreeMap<String, OptionValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum OptionValue {
    Scalar(String),
    Map(BTreeMap<String, String>),
}

impl Default for TableOptions {
    fn default() -> Self {
        Self {
            default_ttl_seconds: 0,
            gc_grace_seconds: 864_000,
            bloom_filter_fp_chance: 0.01,
            compressed: true,
            block_bytes: 4096,
            auto_compaction: true,
            compaction_threshold: 4,
            read_repair: true,
            families: BTreeMap::new(),
            enabled: true,
            given: BTreeMap::new(),
        }
    }
}

impl TableOptions {
    /// Whether DROP and TRUNCATE may leave a snapshot.
    pub fn allows_auto_snapshot(&self) -> bool {
        !matches!(self.given.get("allow_auto_snapshot"), Some(OptionValue::Scalar(given)) if given == "false")
    }

    /// Like [`Self::shown`], for the options that Cassandra lacks. Only a versioned table has them.
    pub fn shown_own(&self) -> Vec<(&'static str, CqlType, OptionValue)> {
        if self.families.is_empty() {
            return Vec::new();
        }
        let families = self.families.iter().map(|(name, family)| (name.clone(), family.to_string())).collect();
        vec![
            ("families", CqlType::map(CqlType::Text, CqlType::Text), OptionValue::Map(families)),
            ("enabled", CqlType::Boolean, OptionValue::Scalar(self.enabled.to_string())),
        ]
    }

    /// Every option of Cassandra's, with the type of its value and the value itself, in the order of DESCRIBE.
    pub fn shown(&self) -> Vec<(&'static str, CqlType, OptionValue)> {
        use CqlType::{Boolean, Double, Int, Text};
        let scalar = |name, cql_type, value: &str| (name, cql_type, OptionValue::Scalar(value.to_owned()));
        let map = |name, entries: &[(&str, &str)]| {
            let entries = entries.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()));
            (name, CqlType::map(Text, Text).frozen(), OptionValue::Map(entries.collect()))
        };
        let tiered = "org.apache.cassandra.db.compaction.SizeTieredCompactionStrategy";
        let lz4 = "org.apache.cassandra.io.compress.LZ4Compressor";
        let (threshold, block_kib) = (self.compaction_threshold.to_string(), (self.block_bytes / 1024).to_string());
        let mut options = vec![
            scalar("additional_write_policy", Text, "99p"),
            scalar("allow_auto_snapshot", Boolean, "true"),
            scalar(
                "bloom_filter_fp_chance",
                Double,
                &text::format(&Double, &self.bloom_filter_fp_chance.to_be_bytes()),
            ),
            map("caching", &[("keys", "ALL"), ("rows_per_partition", "NONE")]),
            scalar("cdc", Boolean, "false"),
            scalar("comment", Text, ""),
            map("compaction", &[("class", tiered), ("max_threshold", "32"), ("min_threshold", &threshold)]),
            map("compression", &[("chunk_length_in_kb", &block_kib), ("class", lz4)]),
            scalar("memtable", Text, "default"),
            scalar("crc_check_chance", Double, "1.0"),
            scalar("default_time_to_live", Int, &self.default_ttl_seconds.to_string()),
            map("extensions", &[]),
            scalar("gc_grace_seconds", Int, &self.gc_grace_seconds.to_string()),
            scalar("incremental_backups", Boolean, "true"),
            scalar("max_index_interval", Int, "2048"),
            scalar("memtable_flush_period_in_ms", Int, "0"),
            scalar("min_index_interval", Int, "128"),
            scalar("read_repair", Text, "BLOCKING"),
            scalar("speculative_retry", Text, "99p"),
        ];
        for (name, _, value) in &mut options {
            if let Some(given) = self.given.get(*name) {
                value.clone_from(given);
            }
        }
        options
    }
}
