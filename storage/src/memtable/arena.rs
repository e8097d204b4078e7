//! Memory that is only appended to, and freed all at once.

use parking_lot::Mutex;

use crate::prefetch::prefetch;

const OFFSET_BITS: u32 = 16;
const CHUNK_BYTES: usize = 1 << OFFSET_BITS;

/// A chunk and an offset in it. Later additions have higher addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Address(pub u32);

impl Address {
    #[inline]
    fn new(chunk: usize, offset: usize) -> Self {
        // What follows a piece that fills its chunk, or is larger, is the start of the next.
        Self(u32::try_from((chunk << OFFSET_BITS) + offset.min(CHUNK_BYTES)).expect("a memtable is flushed sooner"))
    }

    #[inline]
    fn split(self) -> (usize, usize) {
        ((self.0 >> OFFSET_BITS) as usize, self.0 as usize % CHUNK_BYTES)
    }
}

/// Empty chunks of arenas that are gone. Memory that comes back from the system would first have to be cleared.
#[derive(Default)]
pub(super) struct Spares(Mutex<Vec<Vec<u8>>>);

impl Spares {
    /// Adds the chunks of `arena`, and then frees all that exceed `max_bytes`.
    pub fn keep(&self, arena: Arena, max_bytes: usize) {
        let mut chunks = std::mem::take(&mut *self.0.lock());
        chunks.extend(arena.chunks.into_iter().filter(|chunk| chunk.capacity() == CHUNK_BYTES));
        chunks.truncate(max_bytes / CHUNK_BYTES);
        chunks.iter_mut().for_each(Vec::clear);
        *self.0.lock() = chunks;
    }
}

#[derive(Default)]
pub(super) struct Arena {
    chunks: Vec<Vec<u8>>,
}

impl Arena {
    /// Makes room for `len` adjacent bytes. Returns their address, and the chunk to append them to.
    #[inline]
    pub fn allocate(&mut self, len: usize, spares: &Spares) -> (Address, &mut Vec<u8>) {
        if self.chunks.last().is_none_or(|last| last.len() + len > CHUNK_BYTES) {
            if let Some(last) = self.chunks.last_mut().filter(|last| last.len() < CHUNK_BYTES - CHUNK_BYTES / 16) {
                *last = last.clone();
            }
            // The first grows as needed, so that a table with few writes takes little memory.
            self.chunks.push(match self.chunks.is_empty() || len > CHUNK_BYTES {
                true => Vec::with_capacity(len),
                false => spares.0.lock().pop().unwrap_or_else(|| Vec::with_capacity(CHUNK_BYTES)),
            });
        }
        (self.end(), self.chunks.last_mut().expect("just ensured"))
    }

    /// After everything so far, and not after anything to come.
    #[inline]
    pub fn end(&self) -> Address {
        self.chunks.last().map_or(Address(0), |last| Address::new(self.chunks.len() - 1, last.len()))
    }

    /// The bytes from `address` to the end of its chunk.
    #[inline]
    pub fn at(&self, address: Address) -> &[u8] {
        let (chunk, offset) = address.split();
        &self.chunks[chunk][offset..]
    }

    #[inline]
    pub fn prefetch(&self, address: Address, bytes: usize) {
        prefetch(self.at(address), bytes);
    }

    /// The bytes from `start` up to `end` or the end of the chunk, and the address to go on from.
    pub fn run(&self, start: Address, end: Address) -> (&[u8], Address) {
        let next_chunk = Address::new(start.split().0, CHUNK_BYTES);
        if end < next_chunk {
            (&self.at(start)[..(end.0 - start.0) as usize], end)
        } else {
            (self.at(start), next_chunk)
        }
    }
}
