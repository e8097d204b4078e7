//! Ranges of byte strings, as spans of their ordered forms. Row keys, qualifiers and an index's terms are all stored
//! in that form, so one range serves to test, to seek and to search.

use gyre_model::Span;
use gyre_model::types::ordered::string_prefix;

pub(crate) fn all() -> Span {
    prefixed(&[])
}

/// An empty end is open.
pub(crate) fn between(low: &[u8], includes_low: bool, high: &[u8], includes_high: bool) -> Span {
    let start = if includes_low || low.is_empty() { only(low).start } else { only(low).end };
    let end = match high {
        [] => all().end,
        _ if includes_high => only(high).end,
        _ => only(high).start,
    };
    Span { start, end }
}

pub(crate) fn only(bytes: &[u8]) -> Span {
    Span { start: string_prefix(bytes), end: string_prefix(&[bytes, &[0]].concat()) }
}

pub(crate) fn prefixed(prefix: &[u8]) -> Span {
    let end = successor(prefix).map_or_else(|| vec![string_prefix(&[])[0] + 1], |next| string_prefix(&next));
    Span { start: string_prefix(prefix), end }
}

/// The least string after all that begin with `prefix`, if there is one.
pub(crate) fn successor(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte < 0xff)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

pub(crate) fn union(ranges: impl IntoIterator<Item = Span>) -> Vec<Span> {
    let mut ranges = Vec::from_iter(ranges);
    Span::normalize(&mut ranges);
    ranges
}
