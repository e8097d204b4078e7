//! Frames: one group of writes in a segment.
//!
//! ```text
//! frame  = header | write* | zeros up to a multiple of 4096 bytes
//! header = "GYRL" | version (4) | sequence of the first write (8) | length of the writes (4) | their CRC-32 (4)
//!          | CRC-32 of the segment's first sequence, the frame's offset and the header so far (4)
//! write  = varint number of mutations | (varint length | mutation)*
//! ```
//!
//! Numbers are little-endian. What a recycled segment held before fails the header's checksum. Since frames share no
//! page, a torn one cannot harm one that was synced.

use bytes::Bytes;
use gyre_model::{Mutation, varint};

use super::Sequence;
use crate::environment::PAGE_BYTES;

pub(super) const VERSION: u32 = 1;
const MAGIC: [u8; 4] = *b"GYRL";
const HEADER_BYTES: usize = 28;
/// A buffer that grew beyond this is not used again.
const MAX_SPARE_BYTES: usize = 1 << 20;

/// Where a frame is: its segment, by that one's first write, and its offset.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub segment: Sequence,
    pub offset: u64,
}

impl Place {
    fn checksum(self, header: &[u8]) -> [u8; 4] {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update([self.segment.0.to_le_bytes(), self.offset.to_le_bytes()].as_flattened());
        hasher.update(&header[..HEADER_BYTES - 4]);
        hasher.finalize().to_le_bytes()
    }
}

#[derive(Default)]
pub(crate) struct FrameBuilder {
    bytes: Vec<u8>,
    writes: u64,
}

impl FrameBuilder {
    #[inline]
    pub fn add(&mut self, mutations: &[Mutation]) {
        if self.writes == 0 {
            self.bytes.resize(HEADER_BYTES, 0);
        }
        self.writes += 1;
        varint::put(&mut self.bytes, mutations.len() as u64);
        mutations.iter().for_each(|mutation| varint::put_bytes(&mut self.bytes, mutation.as_bytes()));
    }

    pub fn writes(&self) -> u64 {
        self.writes
    }

    /// The whole frame, and its writes.
    pub(super) fn finish(mut self, place: Place, first: Sequence) -> (Bytes, Writes) {
        let (header, writes) = self.bytes.split_at_mut(HEADER_BYTES);
        header[..4].copy_from_slice(&MAGIC);
        header[4..8].copy_from_slice(&VERSION.to_le_bytes());
        header[8..16].copy_from_slice(&first.0.to_le_bytes());
        header[16..20].copy_from_slice(&(writes.len() as u32).to_le_bytes());
        header[20..24].copy_from_slice(&crc32fast::hash(writes).to_le_bytes());
        let checksum = place.checksum(header);
        header[24..].copy_from_slice(&checksum);
        let end = self.bytes.len();
        self.bytes.resize(end.next_multiple_of(PAGE_BYTES), 0);
        let frame = Bytes::from(self.bytes);
        (frame.clone(), Writes { frame, end })
    }
}

pub(super) struct Header {
    pub version: u32,
    pub first: Sequence,
    writes_len: usize,
    checksum: u32,
}

impl Header {
    /// `None` unless `bytes` begin with a header that was written at this place.
    pub fn read(bytes: &[u8], place: Place) -> Option<Self> {
        let header = bytes.get(..HEADER_BYTES)?;
        let fields = &mut header.strip_prefix(&MAGIC)?;
        header.ends_with(&place.checksum(header)).then(|| Self {
            version: u32::from_le_bytes(varint::take_array(fields)),
            first: Sequence(u64::from_le_bytes(varint::take_array(fields))),
            writes_len: u32::from_le_bytes(varint::take_array(fields)) as usize,
            checksum: u32::from_le_bytes(varint::take_array(fields)),
        })
    }

    /// The writes of the frame with which `frame` begins, unless they are torn or damaged.
    pub fn writes(&self, frame: Bytes) -> Option<Writes> {
        let end = HEADER_BYTES + self.writes_len;
        (crc32fast::hash(frame.get(HEADER_BYTES..end)?) == self.checksum).then_some(Writes { frame, end })
    }
}

/// The writes of a frame that is on disk.
pub(crate) struct Writes {
    frame: Bytes,
    end: usize,
}

impl Writes {
    /// Gives `apply` each mutation with the sequence of its write. `next` is that of the first write, and ends up
    /// after the last.
    #[inline]
    pub fn for_each(&self, next: &mut Sequence, mut apply: impl FnMut(Sequence, &Mutation)) {
        let mut rest = &self.frame[HEADER_BYTES..self.end];
        while !rest.is_empty() {
            for _ in 0..varint::take(&mut rest) {
                apply(*next, &Mutation::from_bytes(self.frame.slice_ref(varint::take_bytes(&mut rest))));
            }
            next.0 += 1;
        }
    }

    pub fn disk_bytes(&self) -> usize {
        self.end.next_multiple_of(PAGE_BYTES)
    }

    /// An empty frame with this one's memory.
    pub fn recycle(self) -> FrameBuilder {
        let mut bytes = if self.end <= MAX_SPARE_BYTES { Vec::from(self.frame) } else { Vec::new() };
        bytes.clear();
        FrameBuilder { bytes, writes: 0 }
    }
}
