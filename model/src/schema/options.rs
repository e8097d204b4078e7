//! A table's options.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableOptions {
    /// Zero means none.
    pub default_ttl_seconds: u32,
    pub gc_grace_seconds: u32,
    pub bloom_filter_fp_chance: f64,
    /// Whether new SSTables compress their blocks.
    pub compressed: bool,
    /// The size of a block of a new SSTable, before compression.
    pub block_bytes: u32,
    /// Whether SSTables are compacted in the background.
    pub auto_compaction: bool,
    /// How many SSTables of about one size start a compaction.
    pub compaction_threshold: u32,
    /// Whether a read that finds replicas behind brings them up to date before it answers.
    pub read_repair: bool,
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
            given: BTreeMap::new(),
        }
    }
}
