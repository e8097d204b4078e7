//! Moving through a sorted file.

use std::ops::Range;
use std::sync::Arc;

use super::block::{Block, KeyBuffer};
use super::listing::{Section, Sought};
use super::{Access, FilterHash, ReadAhead, SortedFile, filter};
use crate::Result;
use crate::folder::FileNumber;

/// A position at one entry, or at none: before any seek, after an error, or past either end. From there only a seek
/// moves it. It keeps its block, so that seeking nearby is cheap.
pub struct FileCursor<'a> {
    file: &'a SortedFile,
    access: Access,
    /// With its position.
    section: Option<(usize, Arc<Section>)>,
    block: Option<Part>,
    ahead: ReadAhead,
    /// The file's length if it is at no entry.
    number: u32,
    key: KeyBuffer,
    value: Range<usize>,
}

/// An entry of a sorted file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowPlace {
    file: FileNumber,
    number: u32,
}

/// A data block, and the numbers of its entries.
struct Part {
    block: Block,
    numbers: Range<u32>,
    /// Counts the entries that have been read, up to the one at which all others are prefetched.
    reads: u8,
}

/// A cursor that reads this many entries of a block is likely to read more.
const READS_BEFORE_PREFETCH: u8 = 2;

impl<'a> FileCursor<'a> {
    pub(super) fn new(file: &'a SortedFile, access: Access) -> Self {
        let (ahead, key) = (ReadAhead::new(usize::MAX), KeyBuffer::new());
        Self { file, access, section: None, block: None, ahead, number: file.len, key, value: 0..0 }
    }

    /// Bounds the memory in which it reads ahead with [`Access::Bulk`], for a caller that has very many cursors.
    pub fn within(self, memory_bytes: usize) -> Self {
        Self { ahead: ReadAhead::new(memory_bytes), ..self }
    }

    /// Moves to the first entry whose key is not less than `key`.
    pub fn seek(&mut self, key: &[u8]) -> Result<()> {
        let number = self.count_before(key)?;
        self.seek_number(number)
    }

    /// Moves to the last entry whose key is less than `key`.
    pub fn seek_before(&mut self, key: &[u8]) -> Result<()> {
        let number = self.count_before(key)?;
        self.seek_number(number.wrapping_sub(1))
    }

    #[inline]
    pub fn seek_number(&mut self, number: u32) -> Result<()> {
        self.number = self.file.len;
        if number >= self.file.len {
            return Ok(());
        }
        let part = match &mut self.block {
            Some(part) if part.numbers.contains(&number) => part,
            _ => {
                self.load_block(Sought::Number(number))?;
                self.block.as_mut().expect("just loaded")
            }
        };
        part.reads = part.reads.saturating_add(1);
        if part.reads == READS_BEFORE_PREFETCH {
            part.block.prefetch_entries();
        }
        self.value = part.block.read((number - part.numbers.start) as usize, &mut self.key);
        self.number = number;
        Ok(())
    }

    /// Readies the entries with these numbers, if they are cached. Reaching one takes three waits for memory, and this
    /// goes through each of them for all the entries at once.
    pub fn prefetch(&self, numbers: &[u32]) {
        let contents = &self.file.contents;
        let each = |look: fn(&Section, u32)| {
            for &number in numbers {
                contents.peek(contents.find(Sought::Number(number)), |section| look(section, number));
            }
        };
        each(Section::prefetch_near);
        each(|section, number| section.peek(section.find(Sought::Number(number)), Block::prefetch_slots));
        each(|section, number| {
            let at = section.find(Sought::Number(number));
            section.peek(at, |block| block.prefetch_entry((number - section.numbers_of(at).start) as usize));
        });
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.seek_number(self.number.saturating_add(1))
    }

    #[inline]
    pub fn retreat(&mut self) -> Result<()> {
        if self.is_valid() { self.seek_number(self.number.wrapping_sub(1)) } else { Ok(()) }
    }

    #[inline]
    pub fn is_valid(&self) -> bool {
        self.number < self.file.len
    }

    /// The file's length if it is at no entry.
    #[inline]
    pub fn number(&self) -> u32 {
        self.number
    }

    #[inline]
    pub fn place(&self) -> RowPlace {
        RowPlace { file: self.file.number(), number: self.number }
    }

    /// The number of the entry at `place`, if that is in this file.
    #[inline]
    pub(crate) fn number_of(&self, place: RowPlace) -> Option<u32> {
        (place.file == self.file.number()).then_some(place.number)
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        debug_assert!(self.is_valid());
        &self.key
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        debug_assert!(self.is_valid());
        &self.block.as_ref().expect("at an entry").block.bytes()[self.value.clone()]
    }

    /// Leaves the cursor at no entry, and returns whether `partition`, which has this hash, may have entries from
    /// `start` on.
    pub(crate) fn may_hold(&mut self, partition: &[u8], hash: FilterHash, start: &[u8]) -> Result<bool> {
        let contents = &self.file.contents.keys;
        let at = contents.floor(start);
        // The partition may still begin with the next section.
        Ok(self.filter_holds(at, &[hash])?
            || at + 1 < contents.len() && {
                contents.read(at + 1, &mut self.key);
                self.key.starts_with(partition)
            })
    }

    /// Leaves the cursor at no entry, and returns whether it may have a row at `key`, or a deleted range over it. Such
    /// a range touches the nearest entries on both sides, and one of those is in the key's section.
    pub(crate) fn may_hold_row(&mut self, key: &[u8], hash: FilterHash, partition: FilterHash) -> Result<bool> {
        self.filter_holds(self.file.contents.keys.floor(key), &[hash, partition.ranges()])
    }

    fn filter_holds(&mut self, section: usize, hashes: &[FilterHash]) -> Result<bool> {
        self.number = self.file.len;
        if self.file.is_empty() {
            return Ok(false);
        }
        let keys = &self.load_section(section)?.keys;
        keys.prefetch_slots();
        Ok(hashes.iter().any(|&hash| filter::may_hold(keys.bytes(), hash)))
    }

    /// The number that follows the block of an entry or, if its section cannot be read, that section.
    pub(crate) fn end_of_part(&mut self, number: u32) -> u32 {
        let (contents, sought) = (&self.file.contents, Sought::Number(number));
        let at = contents.find(sought);
        self.load_section(at).map_or(contents.numbers_of(at), |section| section.numbers_of(section.find(sought))).end
    }

    /// Leaves the cursor at no entry, and returns how many keys are less than `key`.
    fn count_before(&mut self, key: &[u8]) -> Result<u32> {
        self.number = self.file.len;
        if let Some(Part { block, numbers, .. }) = &self.block {
            let count = block.count_before(key);
            if (count > 0 || numbers.start == 0) && (count < block.len() || numbers.end == self.file.len) {
                return Ok(numbers.start + count as u32);
            }
        }
        if self.file.is_empty() {
            return Ok(0);
        }
        let part = self.load_block(Sought::Key(key))?;
        Ok(part.numbers.start + part.block.count_before(key) as u32)
    }

    fn load_block(&mut self, sought: Sought<'_>) -> Result<&Part> {
        self.load_section(self.file.contents.find(sought))?;
        let (_, section) = self.section.as_ref().expect("just loaded");
        if let Sought::Key(_) = sought {
            section.keys.prefetch_slots();
        }
        let at = section.find(sought);
        let (numbers, previous) = (section.numbers_of(at), self.block.as_ref().map(|part| &part.numbers));
        if previous != Some(&numbers) {
            // A cursor that comes from next door is likely to read much of this block, and to go on to the next.
            let next = previous.and_then(|previous| match previous {
                _ if previous.end == numbers.start => Some(at + 1),
                _ if previous.start == numbers.end => Some(at.wrapping_sub(1)),
                _ => None,
            });
            let block = self.file.block(section, at, self.access, &mut self.ahead)?;
            if let Some(next) = next {
                block.prefetch_entries();
                section.peek(next, Block::prefetch_slots);
            }
            self.block = Some(Part { block, numbers, reads: next.map_or(0, |_| READS_BEFORE_PREFETCH) });
        }
        Ok(self.block.as_ref().expect("just loaded"))
    }

    #[inline]
    fn load_section(&mut self, at: usize) -> Result<&Section> {
        if self.section.as_ref().is_none_or(|&(held, _)| held != at) {
            self.section = Some((at, self.file.section(at, self.access)?));
        }
        Ok(&self.section.as_ref().expect("just loaded").1)
    }
}
