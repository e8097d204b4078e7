//! Patterns of row keys in which some positions are free.

use gyre_model::Span;
use serde::{Deserialize, Serialize};

use super::ranges;

/// The positions that are fixed, ascending, each with its byte. A key must be long enough to have them all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fuzzy(Vec<(usize, u8)>);

impl Fuzzy {
    pub fn new(key: &[u8], mask: &[u8]) -> Result<Self, &'static str> {
        if key.len() != mask.len() || !mask.iter().all(|byte| matches!(byte, 0 | 1 | b'0' | b'1')) {
            return Err("a mask has a 0 (fixed) or a 1 (free) for each byte of its key");
        }
        Ok(Self(key.iter().copied().enumerate().filter(|&(at, _)| matches!(mask[at], 0 | b'0')).collect()))
    }

    pub fn matches(&self, row: &[u8]) -> bool {
        self.mismatch(row).is_none()
    }

    /// A range around `row` in which no key matches, unless `row` does.
    pub fn gap(&self, row: &[u8]) -> Option<Span> {
        let (at, byte) = self.mismatch(row)?;
        let Some(&found) = row.get(at) else { return Some(ranges::only(row)) };
        let (same_start, wanted) = (ranges::prefixed(&row[..at]), ranges::prefixed(&[&row[..at], &[byte]].concat()));
        Some(match found < byte {
            true => Span { end: wanted.start, ..same_start },
            false => Span { start: wanted.end, ..same_start },
        })
    }

    fn mismatch(&self, row: &[u8]) -> Option<(usize, u8)> {
        self.0.iter().copied().find(|(at, byte)| row.get(*at) != Some(byte))
    }
}
