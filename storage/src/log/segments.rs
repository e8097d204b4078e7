//! The files of the commit log. Each is named for its first write, so it also says where the one before it ends.
//!
//! Overwriting a file syncs much faster than extending it. So a new segment is filled with zeros ahead of the writes,
//! and one whose writes are all flushed becomes the next.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::frame::{self, FrameBuilder, Header, Place};
use super::{Sequence, Writes};
use crate::environment::PAGE_BYTES;
use crate::folder::{Folder, Name};
use crate::{DiskFile, Result};

/// Tables that hold on to more segments than this are flushed.
const MAX_SEGMENTS: usize = 16;
/// In how many steps a new segment is filled with zeros.
const FILL_STEPS: u64 = 16;

pub(crate) struct Segments {
    folder: Arc<Folder>,
    segment_bytes: u64,
    /// The first write of each, ascending.
    firsts: VecDeque<Sequence>,
    /// The last segment, unless it is full, has failed, or is from before a restart.
    tail: Option<Tail>,
}

struct Tail {
    file: Box<dyn DiskFile>,
    place: Place,
    size: u64,
}

impl Segments {
    pub fn new(folder: &Arc<Folder>, segment_bytes: u64, names: &[Name]) -> Self {
        let first = |name: &Name| if let Name::Segment(first) = name { Some(*first) } else { None };
        Self { folder: folder.clone(), segment_bytes, firsts: names.iter().filter_map(first).collect(), tail: None }
    }

    /// Gives `apply` every frame with the sequence of its first write, which it advances. Returns the sequence of the
    /// next write. Those before `flushed` are known to have been logged.
    ///
    /// Only the very last frame may be torn. A frame is written once the one before is synced, so a bad frame that
    /// anything follows is damage.
    pub fn replay(
        &self,
        flushed: Sequence,
        mut apply: impl FnMut(Name, &Writes, &mut Sequence) -> Result<()>,
    ) -> Result<Sequence> {
        let mut next = flushed;
        for (at, &segment) in self.firsts.iter().enumerate() {
            let (name, following) = (Name::Segment(segment), self.firsts.get(at + 1).copied());
            let bytes = Bytes::from(self.folder.read_all(name)?);
            let header_at = |at: usize| Header::read(bytes.get(at..)?, Place { segment, offset: at as u64 });
            let mut offset = 0;
            next = segment;
            while Some(next) != following
                && let Some(header) = header_at(offset)
            {
                self.folder.check_version(name, header.version, frame::VERSION)?;
                let Some(writes) = header.writes(bytes.slice(offset..)).filter(|_| header.first == next) else { break };
                apply(name, &writes, &mut next)?;
                offset += writes.disk_bytes();
            }
            let goes_on = || (offset..bytes.len()).step_by(PAGE_BYTES).skip(1).any(|at| header_at(at).is_some());
            if following.map_or_else(|| next < flushed || goes_on(), |following| next != following) {
                return Err(self
                    .folder
                    .corrupt(name, format!("acknowledged writes are unreadable from byte {offset}")));
            }
            if following.is_none() {
                tracing::debug!(target: "recovery", "commit log replayed");
                if header_at(offset).is_some() {
                    tracing::debug!(target: "recovery", "torn end of the commit log dropped");
                }
                // A process that was killed may have written what we just applied, and not synced it.
                self.folder.open_file(name)?.sync().map_err(self.folder.failed(name))?;
            }
        }
        Ok(next)
    }

    /// Writes and syncs a frame whose first write is `first`. `first_needed` tells which write is the first that is
    /// not flushed.
    ///
    /// After a failure nobody knows what the file holds, so the next frame starts a new segment, with the same
    /// sequence. That segment's name then disowns the failed frame.
    pub fn append(
        &mut self,
        frame: FrameBuilder,
        first: Sequence,
        first_needed: impl FnOnce() -> Sequence,
    ) -> Result<Writes> {
        let mut tail = match self.tail.take() {
            Some(tail) => tail,
            None => self.start_segment(first, first_needed())?,
        };
        let failed = self.folder.failed(Name::Segment(tail.place.segment));
        let (bytes, writes) = frame.finish(tail.place, first);
        tail.file.write(tail.place.offset, &bytes).map_err(&failed)?;
        tail.place.offset += bytes.len() as u64;
        let end = tail.place.offset;
        if end >= tail.size && end < self.segment_bytes {
            let step = (self.segment_bytes / FILL_STEPS).next_multiple_of(PAGE_BYTES as u64);
            tail.file.write(end, &vec![0; step as usize]).map_err(&failed)?;
            tail.size = end + step;
        }
        tail.file.sync().map_err(&failed)?;
        self.tail = (end < self.segment_bytes).then_some(tail);
        Ok(writes)
    }

    /// The writes before this should be flushed, for the log to stay within its size.
    pub fn overdue(&self) -> Sequence {
        self.firsts.len().checked_sub(MAX_SEGMENTS - 2).map_or(Sequence(0), |at| self.firsts[at])
    }

    /// Removes all segments. Every write must be flushed.
    pub fn clear(&mut self) -> Result<()> {
        self.tail = None;
        while !self.firsts.is_empty() {
            self.remove_oldest()?;
        }
        Ok(())
    }

    fn start_segment(&mut self, first: Sequence, first_needed: Sequence) -> Result<Tail> {
        let oldest_is_free = |firsts: &VecDeque<Sequence>| firsts.get(1).is_some_and(|&end| end <= first_needed);
        // A segment is started again after a failure, which may have been for lack of room.
        let repeats = self.firsts.back() == Some(&first);
        while (repeats || self.firsts.len() > MAX_SEGMENTS) && oldest_is_free(&self.firsts) {
            self.remove_oldest()?;
        }
        let name = Name::Segment(first);
        if !repeats && oldest_is_free(&self.firsts) {
            self.folder.rename(Name::Segment(self.firsts[0]), name)?;
            self.firsts.pop_front();
        } else {
            self.folder.create(name)?;
        }
        if !repeats {
            self.firsts.push_back(first);
        }
        self.folder.sync()?;
        let file = self.folder.disk.open_uncached(&name.to_string()).map_err(self.folder.failed(name))?;
        let size = file.size().map_err(self.folder.failed(name))?;
        Ok(Tail { file, place: Place { segment: first, offset: 0 }, size })
    }

    /// Each removal is synced, so that those which remain after a power cut have no gap.
    fn remove_oldest(&mut self) -> Result<()> {
        self.folder.remove(Name::Segment(self.firsts[0]))?;
        self.folder.sync()?;
        self.firsts.pop_front();
        Ok(())
    }
}
