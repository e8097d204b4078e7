//! Takes row numbers a few at a time, so that their rows can be prefetched together.

use std::ops::Range;

use gyre_storage::{Direction, FileCursor, Result};
use smallvec::SmallVec;

use super::Rows;

const FIRST_BATCH_ROWS: usize = 8;
const MAX_BATCH_ROWS: usize = 32;

pub(super) struct Ahead<'a> {
    rows: Rows<'a>,
    /// In the order of the search. Those before `next` have been passed.
    batch: SmallVec<[u32; MAX_BATCH_ROWS]>,
    next: usize,
    /// It doubles while every row is used, and is one after a leap.
    batch_rows: usize,
    is_exhausted: bool,
}

impl<'a> Ahead<'a> {
    pub fn new(rows: Rows<'a>) -> Self {
        Self { rows, batch: SmallVec::new(), next: 0, batch_rows: FIRST_BATCH_ROWS, is_exhausted: false }
    }

    /// [`Rows::first_in`], for rows of `sstable`.
    #[inline]
    pub fn first_in(
        &mut self,
        mut range: Range<u32>,
        direction: Direction,
        sstable: &FileCursor<'_>,
    ) -> Result<Option<u32>> {
        let passed = self.batch[self.next..].iter().take_while(|row| !range.contains(row)).count();
        self.next += passed;
        if passed > 1 {
            self.batch_rows = 1;
        }
        if self.next == self.batch.len() {
            self.batch.clear();
            self.next = 0;
            while self.batch.len() < self.batch_rows && !self.is_exhausted {
                let row = self.rows.first_in(range.clone(), direction)?;
                self.batch.extend(row);
                match (row, direction) {
                    (None, _) => self.is_exhausted = true,
                    (Some(row), Direction::Forward) => range.start = row + 1,
                    (Some(row), Direction::Reverse) => range.end = row,
                }
            }
            self.batch_rows = (2 * self.batch_rows).min(MAX_BATCH_ROWS);
            if self.batch.len() > 1 {
                sstable.prefetch(&self.batch);
            }
        }
        Ok(self.batch.get(self.next).copied())
    }
}
