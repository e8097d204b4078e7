//! Names as CQL writes them.

use std::borrow::Cow;

/// Whether a lower-case word is a name only inside double quotes.
#[rustfmt::skip]
pub fn is_reserved(word: &str) -> bool {
    matches!(
        word,
        "add" | "allow" | "alter" | "and" | "apply" | "asc" | "authorize" | "batch" | "begin" | "by"
        | "columnfamily" | "create" | "delete" | "desc" | "describe" | "drop" | "entries" | "execute" | "from"
        | "full" | "grant" | "if" | "in" | "index" | "infinity" | "insert" | "into" | "is" | "keyspace"
        | "limit" | "materialized" | "modify" | "nan" | "norecursive" | "not" | "null" | "of" | "on" | "or"
        | "order" | "primary" | "rename" | "revoke" | "schema" | "select" | "set" | "table" | "to" | "token"
        | "truncate" | "unlogged" | "update" | "use" | "using" | "view" | "where" | "with"
    )
}

/// `name` as a statement must write it: in double quotes unless it would read the same without.
pub fn quoted(name: &str) -> Cow<'_, str> {
    let plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !is_reserved(name)
        && !matches!(name, "true" | "false");
    if plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")).into() }
}
