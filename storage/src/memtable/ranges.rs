//! The deleted ranges of a memtable.

use std::ops::Bound::{Excluded, Included, Unbounded};

use gyre_model::Deletion;
use gyre_model::record::{self, Header};
use rpds::RedBlackTreeMapSync;

use crate::Direction;

/// What the map spends on a bound besides its key.
const BOUND_OVERHEAD_BYTES: usize = 144;

/// For each key at which the deletion in force changes, the one from there on. A clone is cheap, and stays as it is.
#[derive(Clone, Default)]
pub(super) struct Ranges(RedBlackTreeMapSync<Vec<u8>, Deletion>);

impl Ranges {
    /// Returns how many bytes that may have taken.
    pub fn erase(&mut self, start: Vec<u8>, end: Vec<u8>, deletion: Deletion) -> usize {
        let bytes = start.len() + end.len() + 2 * BOUND_OVERHEAD_BYTES;
        let mut in_force = self.in_force_before(&start);
        let mut bounds = vec![(start.clone(), self.in_force_at(&start).max(deletion))];
        let inside = self.0.range::<[u8], _>((Excluded(&start[..]), Excluded(&end[..])));
        bounds.extend(inside.map(|(key, &cover)| (key.clone(), cover.max(deletion))));
        let after = self.in_force_at(&end);
        for (key, cover) in bounds.into_iter().chain([(end, after)]) {
            if std::mem::replace(&mut in_force, cover) == cover {
                self.0.remove_mut(&key);
            } else {
                self.0.insert_mut(key, cover);
            }
        }
        bytes
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn holds(&self, partition: &[u8]) -> bool {
        !self.is_empty() && self.first_from(Included(partition)).is_some_and(|key| key.starts_with(partition))
    }

    fn in_force_at(&self, key: &[u8]) -> Deletion {
        self.0.get(key).copied().unwrap_or_else(|| self.in_force_before(key))
    }

    fn in_force_before(&self, key: &[u8]) -> Deletion {
        self.last_before(key).map_or(Deletion::NONE, |(_, &cover)| cover)
    }

    fn first_from(&self, bound: std::ops::Bound<&[u8]>) -> Option<&[u8]> {
        self.0.range::<[u8], _>((bound, Unbounded)).next().map(|(key, _)| &key[..])
    }

    fn last_before(&self, key: &[u8]) -> Option<(&Vec<u8>, &Deletion)> {
        self.0.range::<[u8], _>((Unbounded, Excluded(key))).next_back()
    }
}

/// Shows each bound as a record.
pub(crate) struct RangesCursor<'a> {
    ranges: &'a Ranges,
    key: Option<&'a [u8]>,
    record: Vec<u8>,
}

impl<'a> RangesCursor<'a> {
    pub(super) fn new(ranges: &'a Ranges) -> Self {
        Self { ranges, key: None, record: Vec::new() }
    }

    pub fn seek(&mut self, direction: Direction, start: &[u8], end: &[u8]) {
        match direction {
            Direction::Forward => self.show(self.ranges.first_from(Included(start))),
            Direction::Reverse => self.show_last_before(end),
        }
    }

    pub fn step(&mut self, direction: Direction) {
        match (direction, self.key) {
            (Direction::Forward, Some(key)) => self.show(self.ranges.first_from(Excluded(key))),
            (Direction::Reverse, Some(key)) => self.show_last_before(key),
            (_, None) => {}
        }
    }

    #[inline]
    pub fn head(&self) -> Option<(&[u8], &[u8])> {
        Some((self.key?, &self.record))
    }

    fn show_last_before(&mut self, key: &[u8]) {
        self.show(self.ranges.last_before(key).map(|(key, _)| &key[..]));
    }

    fn show(&mut self, key: Option<&'a [u8]>) {
        self.key = key;
        if let Some(key) = key {
            let (before, cover) = (self.ranges.in_force_before(key), self.ranges.in_force_at(key));
            self.record.clear();
            record::write(&Header { before, cover, ..Header::NONE }, [], &mut self.record);
        }
    }
}
