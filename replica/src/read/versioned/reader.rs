//! A cursor that goes through parts of partitions, stepping over short gaps and seeking over long ones.

use gyre_model::Span;
use gyre_storage::{Access, Cursor, Direction, Result, Snapshot};

use crate::read::work::{SEEK, Work};

/// Follows a partition or a column in a bound after all its keys.
pub(super) const PAST: &[u8] = &[0xff];
/// A seek costs about this many steps.
const MAX_STEPS: usize = 12;

pub(super) struct Reader<'a> {
    cursor: Cursor<'a>,
    end: Vec<u8>,
    is_valid: bool,
}

pub(super) enum Next {
    Record,
    /// Past the keys that share this many bytes with the current one.
    Past(usize),
    Stop,
}

impl<'a> Reader<'a> {
    pub fn new(snapshot: &'a Snapshot, direction: Direction, access: Access) -> Self {
        Self { cursor: snapshot.cursor(direction, access), end: Vec::new(), is_valid: false }
    }

    pub fn seek(&mut self, start: &[u8], end: &[u8], work: &mut Work<'_>) -> Result<()> {
        end.clone_into(&mut self.end);
        self.leap(start, work)
    }

    pub fn seek_partition(&mut self, partition: &[u8], work: &mut Work<'_>) -> Result<()> {
        self.seek(partition, &[partition, PAST].concat(), work)
    }

    /// Seeks within the span that it has.
    pub fn leap(&mut self, start: &[u8], work: &mut Work<'_>) -> Result<()> {
        self.is_valid = false;
        if *start < *self.end {
            work.spend(SEEK)?;
            self.cursor.seek(start, &self.end)?;
            self.is_valid = self.cursor.step()?;
        }
        Ok(())
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.is_valid.then(|| self.cursor.key())
    }

    /// Passes the keys that are `prefix` followed by less than `rest`.
    #[inline]
    pub fn skip(&mut self, prefix: &[u8], rest: &[u8], work: &mut Work<'_>) -> Result<()> {
        for steps in 0..MAX_STEPS {
            let own = self.key().and_then(|key| key.strip_prefix(prefix));
            if !own.is_some_and(|own| rest == PAST || is_less(own, rest)) {
                return work.spend(steps);
            }
            self.is_valid = self.cursor.step()?;
        }
        match self.key().and_then(|key| key.strip_prefix(prefix)) {
            Some(own) if own < rest => self.leap(&[prefix, rest].concat(), work),
            _ => Ok(()),
        }
    }

    /// Gives `visit` the key and record of what is ahead in the `slices` of `partition`.
    #[inline]
    pub fn visit(
        &mut self,
        partition: &[u8],
        mut slices: &[Span],
        work: &mut Work<'_>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Next,
    ) -> Result<()> {
        while let Some(slice) = slices.first()
            && let Some(suffix) = self.key().and_then(|key| key.strip_prefix(partition))
        {
            if !is_less(suffix, &slice.end) {
                slices = &slices[1..];
                continue;
            } else if is_less(suffix, &slice.start) {
                self.skip(partition, &slice.start, work)?;
                continue;
            }
            let (key, record) = self.cursor.current();
            work.spend(1 + record.len() / 1024)?;
            match visit(key, record) {
                Next::Record => self.is_valid = self.cursor.step()?,
                Next::Past(len) => {
                    let prefix = key[..len].to_vec();
                    self.skip(&prefix, PAST, work)?;
                }
                Next::Stop => break,
            }
        }
        Ok(())
    }

    pub fn sstables_read(&self) -> usize {
        self.cursor.sstables_read()
    }
}

/// Suffixes differ within a few bytes, which this finds sooner than a call to `memcmp`.
#[inline]
fn is_less(a: &[u8], b: &[u8]) -> bool {
    a.iter().zip(b).find(|(a, b)| a != b).map_or(a.len() < b.len(), |(a, b)| a < b)
}
