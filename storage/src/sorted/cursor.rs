//! Moving through a sorted file.

use std::ops::Range;

use super::block::{Block, KeyBuffer};
use super::{Access, Extent, FilterHash, SortedFile, filter, take_u32};
use crate::Result;

/// A position at one entry, or at none: before any seek, after an error, or past either end. From there only a seek
/// moves it. It keeps its block, so that seeking nearby is cheap.
pub struct FileCursor<'a> {
    file: &'a SortedFile,
    access: Access,
    section: Option<Part>,
    block: Option<Part>,
    /// The file's length if it is at no entry.
    number: u32,
    key: KeyBuffer,
    value: Range<usize>,
}

/// A section or data block, and the numbers of the entries under it.
struct Part {
    block: Block,
    numbers: Range<u32>,
}

impl<'a> FileCursor<'a> {
    pub(super) fn new(file: &'a SortedFile, access: Access) -> Self {
        Self { file, access, section: None, block: None, number: file.len, key: KeyBuffer::new(), value: 0..0 }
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
        let part = match &self.block {
            Some(part) if part.numbers.contains(&number) => part,
            _ => {
                self.load_block(|listings| listing_of_number(listings, number))?;
                self.block.as_ref().expect("just loaded")
            }
        };
        self.value = part.block.read((number - part.numbers.start) as usize, &mut self.key);
        self.number = number;
        Ok(())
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
        let contents = &self.file.contents;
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
        self.filter_holds(self.file.contents.floor(key), &[hash, partition.ranges()])
    }

    fn filter_holds(&mut self, section: usize, hashes: &[FilterHash]) -> Result<bool> {
        self.number = self.file.len;
        if self.file.is_empty() {
            return Ok(false);
        }
        let section = self.load_section(section)?.block.bytes();
        Ok(hashes.iter().any(|&hash| filter::may_hold(section, hash)))
    }

    /// The number that follows the block of an entry or, if its section cannot be read, that section.
    pub(crate) fn end_of_part(&mut self, number: u32) -> u32 {
        let (file, at) = (self.file, listing_of_number(&self.file.contents, number));
        match self.load_section(at) {
            Ok(Part { block, numbers }) => listed(block, listing_of_number(block, number), numbers.end).1.end,
            Err(_) => listed(&file.contents, at, file.len).1.end,
        }
    }

    /// Leaves the cursor at no entry, and returns how many keys are less than `key`.
    fn count_before(&mut self, key: &[u8]) -> Result<u32> {
        self.number = self.file.len;
        if let Some(Part { block, numbers }) = &self.block {
            let count = block.count_before(key);
            if (count > 0 || numbers.start == 0) && (count < block.len() || numbers.end == self.file.len) {
                return Ok(numbers.start + count as u32);
            }
        }
        if self.file.is_empty() {
            return Ok(0);
        }
        let part = self.load_block(|listings| listings.floor(key))?;
        Ok(part.numbers.start + part.block.count_before(key) as u32)
    }

    /// `choose` picks a section from the contents, then a block from that section.
    fn load_block(&mut self, choose: impl Fn(&Block) -> usize) -> Result<&Part> {
        let section = self.load_section(choose(&self.file.contents))?;
        let (extent, numbers) = listed(&section.block, choose(&section.block), section.numbers.end);
        load(&mut self.block, self.file, extent, numbers, self.access)
    }

    fn load_section(&mut self, at: usize) -> Result<&Part> {
        let (extent, numbers) = listed(&self.file.contents, at, self.file.len);
        load(&mut self.section, self.file, extent, numbers, self.access)
    }
}

#[inline]
fn load<'a>(
    held: &'a mut Option<Part>,
    file: &SortedFile,
    extent: Extent,
    numbers: Range<u32>,
    access: Access,
) -> Result<&'a Part> {
    if held.as_ref().is_none_or(|part| part.numbers != numbers) {
        *held = Some(Part { block: file.block(extent, access)?, numbers });
    }
    Ok(held.as_ref().expect("just loaded"))
}

/// Where a listed part is, and the numbers of its entries. Those of the last part stop at `end`.
#[inline]
fn listed(listings: &Block, at: usize, end: u32) -> (Extent, Range<u32>) {
    let (extent, first) = listing(listings, at);
    (extent, first..if at + 1 < listings.len() { listing(listings, at + 1).1 } else { end })
}

#[inline]
fn listing(listings: &Block, at: usize) -> (Extent, u32) {
    let value = &mut listings.value(at);
    (Extent::take(value), take_u32(value))
}

fn listing_of_number(listings: &Block, number: u32) -> usize {
    let (mut low, mut high) = (0, listings.len());
    while high - low > 1 {
        let middle = low.midpoint(high);
        if listing(listings, middle).1 <= number { low = middle } else { high = middle }
    }
    low
}
