//! Blocks: a few sorted entries, any of which can be reached at once.
//!
//! ```text
//! block = entries (4) | length of the prefix (4) | prefix | slot* | entry*
//! slot  = head (4) | where the entry ends, counted from the first (4)
//! entry = varint length of the key without the prefix | tail | value
//!
//! "ab" -> "1", "acdefg" -> "2":   02 00 00 00 | 01 00 00 00 | 61 | 62 00 00 00 02 00 00 00 | 63 64 65 66 05 00 00 00
//!                                 | 01 31 | 05 67 32
//! ```
//!
//! A key is the prefix that all share, then its head, padded with zeros if it is short, then its tail. A search
//! compares heads as integers, and looks at an entry only on a tie.

use std::cmp::Ordering;
use std::sync::Arc;

use gyre_model::varint;
use smallvec::SmallVec;

use super::take_u32;
use crate::prefetch::prefetch;

pub(super) const HEADER_BYTES: usize = 8;
const HEAD_BYTES: usize = 4;
const SLOT_BYTES: usize = 8;
/// The most that is prefetched of a block's slots, of one entry, and of a whole block.
const PREFETCHED_SLOT_BYTES: usize = 1280;
const PREFETCHED_ENTRY_BYTES: usize = 512;
const PREFETCHED_BLOCK_BYTES: usize = 4096;

/// A key that is put together from a block. Its room only grows, so that reading the next is nothing but copying.
pub(super) struct KeyBuffer {
    room: SmallVec<[u8; 64]>,
    len: usize,
}

impl KeyBuffer {
    #[inline]
    pub fn new() -> Self {
        Self { room: SmallVec::from_buf([0; 64]), len: 0 }
    }
}

impl std::ops::Deref for KeyBuffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.room[..self.len]
    }
}

#[derive(Clone)]
pub(super) struct Block {
    bytes: Arc<[u8]>,
    slots_at: u32,
    len: u32,
}

impl Block {
    #[inline]
    pub fn new(bytes: Arc<[u8]>) -> Self {
        let header = &mut &bytes[..];
        let (len, prefix_len) = (take_u32(header), take_u32(header));
        Self { bytes, slots_at: HEADER_BYTES as u32 + prefix_len, len }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// The block and whatever was stored after it.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A search would otherwise wait for memory at each of its steps.
    #[inline]
    pub fn prefetch_slots(&self) {
        prefetch(&self.bytes[..self.entries_at()], PREFETCHED_SLOT_BYTES);
    }

    #[inline]
    pub fn prefetch_entry(&self, at: usize) {
        prefetch(self.entry_bytes(at), PREFETCHED_ENTRY_BYTES);
    }

    #[inline]
    pub fn prefetch_entries(&self) {
        prefetch(&self.bytes[self.entries_at()..], PREFETCHED_BLOCK_BYTES);
    }

    /// How many keys are less than `key`.
    #[inline]
    pub fn count_before(&self, key: &[u8]) -> usize {
        self.search(key).unwrap_or_else(|at| at)
    }

    /// The last entry whose key is not greater than `key`, or else the first.
    #[inline]
    pub fn floor(&self, key: &[u8]) -> usize {
        self.search(key).unwrap_or_else(|at| at.saturating_sub(1))
    }

    #[inline]
    pub fn value(&self, at: usize) -> &[u8] {
        self.entry(at).2
    }

    /// Sets `key` to the key of an entry, and returns where its value is in [`Self::bytes`].
    #[inline(always)]
    pub fn read(&self, at: usize, key: &mut KeyBuffer) -> std::ops::Range<usize> {
        let (rest_len, tail, value) = self.entry(at);
        let (prefix, slot) = (self.prefix(), &self.slots()[at]);
        let padded_len = prefix.len() + HEAD_BYTES + tail.len();
        if key.room.len() < padded_len {
            key.room.resize(padded_len, 0);
        }
        let (start, rest) = key.room[..padded_len].split_at_mut(prefix.len());
        start.copy_from_slice(prefix);
        rest[..HEAD_BYTES].copy_from_slice(&slot[..HEAD_BYTES]);
        rest[HEAD_BYTES..].copy_from_slice(tail);
        key.len = prefix.len() + rest_len;
        let end = self.entries_at() + end_of(slot);
        end - value.len()..end
    }

    fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let prefix = self.prefix();
        let shared = shared_len(key, prefix);
        if shared < prefix.len() {
            return Err(if key.get(shared) < prefix.get(shared) { 0 } else { self.len() });
        }
        let rest = &key[shared..];
        let (head, tail) = split_head(rest);
        let (head, slots) = (u32::from_be_bytes(head), self.slots());
        let head_of = |slot: &[u8; SLOT_BYTES]| u32::from_be_bytes(varint::take_array(&mut &slot[..]));
        let mut low = slots.partition_point(|slot| head_of(slot) < head);
        let mut high = match slots.get(low + 1) {
            Some(next) if head_of(next) == head => slots.partition_point(|slot| head_of(slot) <= head),
            _ => low + usize::from(slots.get(low).is_some_and(|slot| head_of(slot) == head)),
        };
        while low < high {
            let middle = low.midpoint(high);
            let (rest_len, its_tail, _) = self.entry(middle);
            match (its_tail, rest_len).cmp(&(tail, rest.len())) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }

    /// The length of the key without the prefix, its tail, and the value.
    #[inline(always)]
    fn entry(&self, at: usize) -> (usize, &[u8], &[u8]) {
        let mut entry = self.entry_bytes(at);
        // Its other lines are then on their way while the first is awaited.
        prefetch(entry, PREFETCHED_ENTRY_BYTES);
        let rest_len = varint::take(&mut entry) as usize;
        let (tail, value) = entry.split_at(rest_len.saturating_sub(HEAD_BYTES));
        (rest_len, tail, value)
    }

    #[inline(always)]
    fn entry_bytes(&self, at: usize) -> &[u8] {
        let slots = self.slots();
        let start = at.checked_sub(1).map_or(0, |previous| end_of(&slots[previous]));
        &self.bytes[self.entries_at()..][start..end_of(&slots[at])]
    }

    #[inline]
    fn prefix(&self) -> &[u8] {
        &self.bytes[HEADER_BYTES..self.slots_at as usize]
    }

    #[inline]
    fn slots(&self) -> &[[u8; SLOT_BYTES]] {
        self.bytes[self.slots_at as usize..self.entries_at()].as_chunks().0
    }

    #[inline]
    fn entries_at(&self) -> usize {
        self.slots_at as usize + self.len() * SLOT_BYTES
    }
}

#[inline]
fn end_of(slot: &[u8; SLOT_BYTES]) -> usize {
    take_u32(&mut &slot[HEAD_BYTES..]) as usize
}

#[inline]
fn split_head(rest: &[u8]) -> ([u8; HEAD_BYTES], &[u8]) {
    match rest.split_first_chunk() {
        Some((head, tail)) => (*head, tail),
        None => (std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)), &rest[..0]),
    }
}

#[inline]
pub(super) fn shared_len(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

#[derive(Default)]
pub(super) struct BlockBuilder {
    /// Whole keys, each followed by its value.
    bytes: Vec<u8>,
    /// Where each key starts, its value starts, and its value ends.
    entries: Vec<[usize; 3]>,
}

impl BlockBuilder {
    #[inline]
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.entries.push([start, start + key.len(), self.bytes.len()]);
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// About how large the block will be.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len() + self.entries.len() * (SLOT_BYTES - HEAD_BYTES + 1)
    }

    pub fn first_key(&self) -> &[u8] {
        self.entries.first().map_or(&[], |&[start, end, _]| &self.bytes[start..end])
    }

    pub fn last_key(&self) -> &[u8] {
        self.entries.last().map_or(&[], |&[start, end, _]| &self.bytes[start..end])
    }

    /// Puts the block in `out`, and starts an empty one.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        let prefix = &self.first_key()[..shared_len(self.first_key(), self.last_key())];
        out.clear();
        out.extend_from_slice(&(self.len() as u32).to_le_bytes());
        out.extend_from_slice(&(prefix.len() as u32).to_le_bytes());
        out.extend_from_slice(prefix);
        let (slots_at, entries_at) = (out.len(), out.len() + self.len() * SLOT_BYTES);
        out.resize(entries_at, 0);
        for (&[start, value_at, end], slot_at) in self.entries.iter().zip((slots_at..).step_by(SLOT_BYTES)) {
            let rest = &self.bytes[start + prefix.len()..value_at];
            let (head, tail) = split_head(rest);
            varint::put(out, rest.len() as u64);
            out.extend_from_slice(&self.bytes[value_at - tail.len()..end]);
            let entry_end = (out.len() - entries_at) as u32;
            out[slot_at..][..HEAD_BYTES].copy_from_slice(&head);
            out[slot_at..][HEAD_BYTES..SLOT_BYTES].copy_from_slice(&entry_end.to_le_bytes());
        }
        self.bytes.clear();
        self.entries.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_documented_example_is_the_format() {
        let (mut builder, mut bytes) = (BlockBuilder::default(), Vec::new());
        builder.add(b"ab", b"1");
        builder.add(b"acdefg", b"2");
        builder.finish(&mut bytes);
        assert_eq!(bytes, b"\x02\0\0\0\x01\0\0\0ab\0\0\0\x02\0\0\0cdef\x05\0\0\0\x011\x05g2");
    }
}
