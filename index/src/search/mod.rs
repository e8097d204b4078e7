//! The search for candidates in key order.

mod ahead;
mod keys;
mod rows;

use gyre_model::key;
use gyre_storage::{Direction, Result, RowPlace};
pub(crate) use keys::Keys;
pub(crate) use rows::{Count, Rows};

/// Proposes keys, lazily: the work done is for the candidates that are asked for.
pub struct Search<'a> {
    pub(crate) keys: Keys<'a>,
    pub(crate) direction: Direction,
    pub(crate) has_statics: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hit<'k> {
    /// The row with this key may match. It may be known where one SSTable has it.
    Row(&'k [u8], Option<RowPlace>),
    /// Any row of this partition may match, as its static row does. A reverse search has none of these.
    Partition(&'k [u8]),
}

impl Search<'_> {
    /// The first candidate from `bound` on or, in reverse, the last before it. That may lie outside the planned
    /// spans. Bounds never go back, and the same hit is given until one passes it.
    #[inline]
    pub fn seek(&mut self, bound: &[u8]) -> Result<Option<Hit<'_>>> {
        let finds_partitions = self.has_statics && self.direction == Direction::Forward;
        let mut is_in_partition = false;
        if finds_partitions && let Some((partition, [0..=0xfe, ..])) = key::try_split(bound) {
            let statics = [partition, key::STATIC].concat();
            self.keys.seek(&statics, self.direction)?;
            is_in_partition = self.keys.key() == Some(&statics);
        }
        if !is_in_partition {
            self.keys.seek(bound, self.direction)?;
        }
        Ok(self.keys.key().map(|key| match finds_partitions.then(|| key::split(key)) {
            Some((partition, key::STATIC)) => Hit::Partition(partition),
            _ => Hit::Row(key, self.keys.place()),
        }))
    }
}
