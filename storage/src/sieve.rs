//! Looking for rare records without merging: each memtable and SSTable is gone through by itself.

use gyre_model::Span;

use crate::cursor::Source;
use crate::{Cursor, Direction, Result};

/// Finds the keys at which some source has a record that passes a test. Such a record may be overwritten or deleted in
/// another source, so like an index it only proposes.
pub struct Sieve<'a> {
    /// Each waits at a record that has passed, unless it has run out.
    sources: Vec<Source<'a>>,
    direction: Direction,
    has_begun: bool,
}

impl<'a> From<Cursor<'a>> for Sieve<'a> {
    fn from(Cursor { sources, direction, .. }: Cursor<'a>) -> Self {
        Self { sources, direction, has_begun: false }
    }
}

impl Sieve<'_> {
    /// Lets the next search be in any span.
    pub fn reset(&mut self) {
        self.has_begun = false;
    }

    /// The nearest such key in `left`, which from call to call shrinks only at its near end. `passes` gets keys and
    /// records, also beyond `left`, until it has accepted one of each source. So it decides how long a search takes.
    #[inline]
    pub fn find(&mut self, left: &Span, mut passes: impl FnMut(&[u8], &[u8]) -> bool) -> Result<Option<&[u8]>> {
        let (direction, is_first) = (self.direction, !std::mem::replace(&mut self.has_begun, true));
        let is_behind =
            |key: &[u8]| if direction == Direction::Forward { *key < *left.start } else { *key >= *left.end };
        for source in &mut self.sources {
            if is_first || source.head().is_some_and(|(key, _)| is_behind(key)) {
                source.seek(direction, &left.start, &left.end)?;
                while source.head().is_some_and(|(key, record)| !passes(key, record)) {
                    source.step(direction, &left.start, &left.end)?;
                }
            }
        }
        let keys = self.sources.iter().filter_map(|source| Some(source.head()?.0));
        Ok(if direction == Direction::Forward { keys.min() } else { keys.max() }.filter(|key| left.contains(key)))
    }
}
