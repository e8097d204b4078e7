//! Cassandra's table options. All are checked as Cassandra checks them and kept for the schema to show, and those
//! that mean something here are set in [`TableOptions`](gyre_model::schema::TableOptions).

mod compaction;
mod compression;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use gyre_cql::Error;
use gyre_cql::ast::{OptionValue, Options};
use gyre_model::schema::{Family, TableOptions};
use gyre_model::types::text;
use gyre_model::{CqlType, MAX_TTL_SECONDS, Table};

use super::draft::{Draft, refuse};

type Entries = BTreeMap<String, String>;

/// Options of older versions of Cassandra, which their dumps still carry.
const DROPPED: [&str; 5] = [
    "dclocal_read_repair_chance",
    "read_repair_chance",
    "index_interval",
    "replicate_on_write",
    "populate_io_cache_on_flush",
];
const MAX_FAMILIES: usize = 256;

impl Draft<'_> {
    pub(super) fn set_options(&mut self, table: &mut Table, given: &Options) -> Result<(), Error> {
        for (name, value) in given {
            if DROPPED.contains(&name.as_str()) {
                self.warnings.push(format!("Option {name} no longer exists in Cassandra 5.0, and is ignored"));
            } else if name == "families" {
                alter_families(&mut table.options, as_map(name, value)?)?;
            } else if name == "enabled" && (table.is_versioned() || given.contains_key("families")) {
                table.options.enabled = as_boolean(name, value)?;
            } else {
                let shown = self.set_option(&mut table.options, name, value)?;
                table.options.given.insert(name.clone(), shown);
            }
        }
        if table.is_versioned() {
            Family::check_columns(table)?;
        }
        let shown = table.options.shown();
        let interval = |wanted: &str| {
            let (_, _, value) = shown.iter().find(|(name, ..)| *name == wanted).expect("a known option");
            as_integer(wanted, value, 1..=i32::MAX)
        };
        if interval("min_index_interval")? > interval("max_index_interval")? {
            return Err(Error::Config("min_index_interval may not be above max_index_interval".into()));
        }
        if table.is_counter() && table.options.default_ttl_seconds > 0 {
            refuse!("Counters do not expire, so their table cannot have a default_time_to_live");
        }
        Ok(())
    }

    /// Returns the value as the schema shows it.
    fn set_option(
        &mut self,
        options: &mut TableOptions,
        name: &str,
        value: &OptionValue,
    ) -> Result<OptionValue, Error> {
        let scalar = match name {
            "caching" => return caching(as_map(name, value)?).map(OptionValue::Map),
            "compaction" => {
                return compaction::set(options, as_map(name, value)?, &mut self.warnings).map(OptionValue::Map);
            }
            "compression" => {
                return compression::set(options, as_map(name, value)?, &mut self.warnings).map(OptionValue::Map);
            }
            "extensions" => {
                if !as_map(name, value)?.is_empty() {
                    self.warnings.push("Option extensions is for Cassandra's plug-ins, and is not kept".into());
                }
                return Ok(OptionValue::Map(Entries::new()));
            }
            "default_time_to_live" => {
                options.default_ttl_seconds = as_integer(name, value, 0..=MAX_TTL_SECONDS)?;
                options.default_ttl_seconds.to_string()
            }
            "gc_grace_seconds" => {
                options.gc_grace_seconds = as_integer(name, value, 0..=i32::MAX)?;
                options.gc_grace_seconds.to_string()
            }
            "bloom_filter_fp_chance" => {
                options.bloom_filter_fp_chance = as_double(name, value, 6.72e-5..=1.0)?;
                format_double(options.bloom_filter_fp_chance)
            }
            "read_repair" => {
                let mode = as_scalar(name, value)?.to_ascii_uppercase();
                if !matches!(mode.as_str(), "BLOCKING" | "NONE") {
                    return Err(Error::Config(format!("read_repair is 'BLOCKING' or 'NONE', not '{mode}'")));
                }
                options.read_repair = mode == "BLOCKING";
                mode
            }
            "cdc" => {
                let wanted = as_boolean(name, value)?;
                if wanted {
                    self.warnings.push("Gyre keeps no change-data-capture log, so cdc = true has no effect".into());
                }
                wanted.to_string()
            }
            "allow_auto_snapshot" | "incremental_backups" => as_boolean(name, value)?.to_string(),
            "comment" | "memtable" => as_scalar(name, value)?.to_owned(),
            "crc_check_chance" => format_double(as_double(name, value, 0.0..=1.0)?),
            "memtable_flush_period_in_ms" => as_integer(name, value, 0..=i32::MAX)?.to_string(),
            "min_index_interval" | "max_index_interval" => as_integer(name, value, 1..=i32::MAX)?.to_string(),
            "speculative_retry" | "additional_write_policy" => {
                let policy = as_scalar(name, value)?;
                retry_policy(&policy.to_ascii_uppercase()).ok_or_else(|| {
                    Error::Config(format!(
                        "{name} is like '99p', '50ms', 'MIN(99p,50ms)', 'ALWAYS' or 'NEVER', not '{policy}'"
                    ))
                })?
            }
            _ => {
                let known = options.shown().into_iter().map(|(known, ..)| known);
                return Err(Error::Syntax(unknown_option("table option", name, known)));
            }
        };
        Ok(OptionValue::Scalar(scalar))
    }
}

/// Adds or changes the families that are named, and leaves the others.
fn alter_families(options: &mut TableOptions, given: &Entries) -> Result<(), Error> {
    for (name, settings) in given {
        Family::check_name(name)?;
        options.families.entry(name.clone()).or_default().alter(settings)?;
    }
    if !(1..=MAX_FAMILIES).contains(&options.families.len()) {
        refuse!("A table with families has 1 to {MAX_FAMILIES} of them, as in families = {{'cf': 'max_versions = 3'}}");
    }
    Ok(())
}

fn caching(given: &Entries) -> Result<Entries, Error> {
    let mut shown = Entries::from(["keys", "rows_per_partition"].map(|key| (key.to_owned(), "NONE".to_owned())));
    for (key, value) in given {
        let Some(slot) = shown.get_mut(key) else {
            return Err(Error::Config(unknown_option("caching option", key, ["keys", "rows_per_partition"])));
        };
        *slot = value.to_ascii_uppercase();
        if !(matches!(slot.as_str(), "ALL" | "NONE") || key != "keys" && value.parse::<u32>().is_ok()) {
            let count = if key == "keys" { "" } else { "a number, " };
            return Err(Error::Config(format!("The caching option '{key}' is {count}'ALL' or 'NONE', not '{value}'")));
        }
    }
    Ok(shown)
}

/// The usual spelling of a policy that is given in upper case.
fn retry_policy(policy: &str) -> Option<String> {
    let percentile = |text: &str| {
        let number: f64 = text.strip_suffix("PERCENTILE").or(text.strip_suffix('P'))?.parse().ok()?;
        (0.0 < number && number < 100.0).then(|| format!("{number}p"))
    };
    let delay = |text: &str| {
        let number: f64 = text.strip_suffix("MS")?.parse().ok()?;
        (number >= 0.0).then(|| format!("{}ms", number as u32))
    };
    let both = || {
        let (choice, rest) =
            policy.strip_suffix(')')?.split_once('(').filter(|(choice, _)| matches!(*choice, "MIN" | "MAX"))?;
        let (a, b) = rest.split_once(',').map(|(a, b)| (a.trim(), b.trim()))?;
        let (percentile, delay) = percentile(a).zip(delay(b)).or(percentile(b).zip(delay(a)))?;
        Some(format!("{choice}({percentile},{delay})"))
    };
    match policy {
        "ALWAYS" => Some("ALWAYS".into()),
        "NEVER" | "NONE" => Some("NEVER".into()),
        _ => percentile(policy).or(delay(policy)).or_else(both),
    }
}

pub(super) fn as_scalar<'a>(name: &str, value: &'a OptionValue) -> Result<&'a str, Error> {
    match value {
        OptionValue::Scalar(text) => Ok(text),
        OptionValue::Map(_) => Err(Error::Syntax(format!("Option {name} takes a single value, not a map"))),
    }
}

pub(super) fn as_map<'a>(name: &str, value: &'a OptionValue) -> Result<&'a Entries, Error> {
    match value {
        OptionValue::Map(entries) => Ok(entries),
        OptionValue::Scalar(_) => Err(Error::Syntax(format!("Option {name} takes a map: {{'key': 'value'}}"))),
    }
}

pub(super) fn as_boolean(name: &str, value: &OptionValue) -> Result<bool, Error> {
    match as_scalar(name, value)?.to_ascii_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        other => Err(Error::Syntax(format!("Option {name} is true or false, not '{other}'"))),
    }
}

fn as_integer(name: &str, value: &OptionValue, range: RangeInclusive<i32>) -> Result<u32, Error> {
    as_number(name, value, "a whole number", range).map(i32::unsigned_abs)
}

fn as_double(name: &str, value: &OptionValue, range: RangeInclusive<f64>) -> Result<f64, Error> {
    as_number(name, value, "a number", range)
}

fn as_number<N>(name: &str, value: &OptionValue, what: &str, range: RangeInclusive<N>) -> Result<N, Error>
where
    N: std::str::FromStr + PartialOrd + std::fmt::Display,
{
    let text = as_scalar(name, value)?;
    let wanted = || format!("Option {name} is {what} from {} to {}, not {text}", range.start(), range.end());
    let number = text.parse().map_err(|_| Error::Syntax(wanted()))?;
    if range.contains(&number) { Ok(number) } else { Err(Error::Config(wanted())) }
}

fn format_double(number: f64) -> String {
    text::format(&CqlType::Double, &number.to_be_bytes())
}

/// The `enabled` entry of compaction or compression.
fn is_enabled(entries: &Entries) -> Result<bool, Error> {
    let Some(text) = entries.get("enabled") else { return Ok(true) };
    text.to_ascii_lowercase().parse().map_err(|_| Error::Config(format!("'enabled' is true or false, not '{text}'")))
}

/// A class may be named with or without its package.
pub(super) fn short_class<'a>(class: &'a str, package: &str) -> &'a str {
    class.strip_prefix(package).unwrap_or(class)
}

pub(super) fn unknown_option<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name = text::excerpt(name);
    let nearest = known.into_iter().min_by_key(|known| strsim::levenshtein(known, &name)).unwrap_or_default();
    format!("Unknown {what} '{name}': the nearest is '{nearest}'")
}
