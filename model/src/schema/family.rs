//! The column families of a versioned table, which is how HBase's tables are kept. See [`crate::versions`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ColumnKind, Table};
use crate::types::text::excerpt;
use crate::{CqlType, Invalid};

const MAX_NAME_BYTES: usize = 255;
/// HBase's settings for its files and caches. They are shown again as given, and change no result.
const HINTS: [&str; 4] = ["block_cache_enabled", "bloom_filter_type", "compression", "in_memory"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Family {
    /// At least one.
    pub max_versions: u32,
    /// Counted from a cell's version. Zero means none.
    pub ttl_seconds: u32,
    pub hints: BTreeMap<String, String>,
}

impl Default for Family {
    fn default() -> Self {
        Self { max_versions: 3, ttl_seconds: 0, hints: BTreeMap::new() }
    }
}

impl Family {
    /// Changes the settings that `text` names, as in `max_versions = 5, time_to_live = 86400`.
    pub fn alter(&mut self, text: &str) -> Result<(), Invalid> {
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
            let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
            let number = |least: i32| match value.parse::<i32>() {
                Ok(number) if number >= least => Ok(number as u32),
                _ => Err(Invalid(format!("{name} is a whole number from {least} on, not '{}'", excerpt(value)))),
            };
            match name.as_str() {
                "max_versions" => self.max_versions = number(1)?,
                "time_to_live" => self.ttl_seconds = number(0)?,
                hint if HINTS.contains(&hint) => _ = self.hints.insert(name, value.to_owned()),
                other => {
                    let (other, hints) = (excerpt(other), HINTS.join(", "));
                    return Err(Invalid(format!(
                        "Unknown family setting '{other}': use max_versions, time_to_live, {hints}"
                    )));
                }
            }
        }
        Ok(())
    }

    pub fn check_name(name: &str) -> Result<(), Invalid> {
        if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(|it: char| it == ':' || it.is_control()) {
            return Ok(());
        }
        Err(Invalid(format!(
            "Family name '{}' is not valid: use 1 to {MAX_NAME_BYTES} bytes, with no colon or control character",
            excerpt(name)
        )))
    }

    /// Checks that `table` has the columns that versions are kept in.
    pub fn check_columns(table: &Table) -> Result<(), Invalid> {
        use CqlType::{BigInt, Blob, Text};
        let key = table.columns().iter().filter(|column| column.is_primary_key());
        let value = table.position_of("value").map(|position| &table.columns()[position]);
        let wanted = [(&Blob, false), (&Text, false), (&Blob, false), (&BigInt, true)];
        if key.map(|column| (&column.cql_type, column.descending)).eq(wanted)
            && table.partition_key().len() == 1
            && value.is_some_and(|column| column.kind == ColumnKind::Regular && column.cql_type == Blob)
            && !table.has_statics()
        {
            return Ok(());
        }
        Err(Invalid(format!("A table with families has no static column, and needs {}", Self::COLUMNS)))
    }

    /// What follows a versioned table's name in CREATE TABLE.
    pub const COLUMNS: &str = "(row blob, family text, qualifier blob, version bigint, value blob, \
        PRIMARY KEY (row, family, qualifier, version)) \
        WITH CLUSTERING ORDER BY (family ASC, qualifier ASC, version DESC)";
}

/// As [`Family::alter`] reads it.
impl std::fmt::Display for Family {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "max_versions = {}, time_to_live = {}", self.max_versions, self.ttl_seconds)?;
        self.hints.iter().try_for_each(|(name, value)| write!(f, ", {name} = {value}"))
    }
}
