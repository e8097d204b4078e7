//! The `compression` option. Gyre compresses with LZ4 whichever of Cassandra's compressors a table names.

use gyre_cql::Error;
use gyre_model::schema::TableOptions;

use super::{Entries, is_enabled, short_class, unknown_option};

const PACKAGE: &str = "org.apache.cassandra.io.compress.";
const CHUNK: &str = "chunk_length_in_kb";
const MAX_CHUNK_KIB: u32 = 4096;

/// Each compressor with the keys that only it takes.
const COMPRESSORS: [(&str, &[&str]); 5] = [
    ("LZ4Compressor", &["lz4_compressor_type", "lz4_high_compressor_level"]),
    ("ZstdCompressor", &["compression_level"]),
    ("SnappyCompressor", &[]),
    ("DeflateCompressor", &[]),
    ("NoopCompressor", &[]),
];

/// Returns the option as the schema shows it.
pub(super) fn set(options: &mut TableOptions, given: &Entries, warnings: &mut Vec<String>) -> Result<Entries, Error> {
    let mut shown = modernized(given, warnings);
    let enabled = is_enabled(&shown)? && !shown.is_empty();
    shown.remove("enabled");
    let default_block_bytes = TableOptions::default().block_bytes;
    if !enabled {
        if let Some(key) = shown.keys().next() {
            return Err(Error::Config(format!(
                "Compression that is not enabled takes no other option: remove '{key}'"
            )));
        }
        (options.compressed, options.block_bytes) = (false, default_block_bytes);
        return Ok(Entries::from([("enabled".into(), "false".into())]));
    }

    let Some(class) = shown.get("class").map(|class| short_class(class, PACKAGE)) else {
        return Err(Error::Config("Option compression needs a 'class', such as 'LZ4Compressor'".into()));
    };
    let Some(&(compressor, own_keys)) = COMPRESSORS.iter().find(|(known, _)| *known == class) else {
        return Err(Error::Config(unknown_option("compression class", class, COMPRESSORS.map(|(known, _)| known))));
    };
    let known = || ["class", CHUNK, "min_compress_ratio"].into_iter().chain(own_keys.iter().copied());
    if let Some(key) = shown.keys().find(|key| known().all(|known| known != *key)) {
        return Err(Error::Config(unknown_option(&format!("option of {compressor}"), key, known())));
    }
    shown.insert("class".into(), format!("{PACKAGE}{compressor}"));

    let chunk = shown.entry(CHUNK.into()).or_insert_with(|| (default_block_bytes / 1024).to_string());
    let Some(kib) = chunk.parse::<u32>().ok().filter(|kib| kib.is_power_of_two() && *kib <= MAX_CHUNK_KIB) else {
        return Err(Error::Config(format!("'{CHUNK}' is a power of two from 1 to {MAX_CHUNK_KIB}, not '{chunk}'")));
    };
    (options.compressed, options.block_bytes) = (compressor != "NoopCompressor", kib * 1024);
    Ok(shown)
}

/// With the keys that Cassandra 3.11 still took replaced by today's.
fn modernized(given: &Entries, warnings: &mut Vec<String>) -> Entries {
    let mut entries = given.clone();
    for (old, new) in
        [("sstable_compression", Some("class")), ("chunk_length_kb", Some(CHUNK)), ("crc_check_chance", None)]
    {
        let Some(value) = entries.remove(old) else { continue };
        let fate = new.map_or("ignored".to_owned(), |new| format!("read as '{new}'"));
        warnings.push(format!("The compression option '{old}' no longer exists in Cassandra 5.0, and is {fate}"));
        if let Some(new) = new.filter(|_| !value.is_empty()) {
            entries.entry(new.to_owned()).or_insert(value);
        }
    }
    entries
}
