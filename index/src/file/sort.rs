//! Sorts pairs of a term and a number in memory. This is most of what an index costs a write.

use gyre_model::varint;

/// How much of a term is compared without following a pointer.
const HEAD_BYTES: usize = 15;

#[derive(Default)]
pub(super) struct Pairs {
    pairs: Vec<Pair>,
    /// What is left of longer terms, each with its length.
    tails: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Pair {
    /// The start of the term, padded with zeros, then its length up to one more than that. Big-endian.
    head: [u64; 2],
    tail_at: u32,
    pub number: u32,
}

impl Pairs {
    /// No term is a prefix of another, and numbers come in ascending order.
    #[inline]
    pub fn push(&mut self, term: &[u8], number: u32) {
        let (start, tail) = term.split_at(term.len().min(HEAD_BYTES));
        let mut head = [0; HEAD_BYTES + 1];
        head[..start.len()].copy_from_slice(start);
        head[HEAD_BYTES] = term.len().min(HEAD_BYTES + 1) as u8;
        let head = u128::from_be_bytes(head);
        self.pairs.push(Pair { head: [(head >> 64) as u64, head as u64], tail_at: self.tails.len() as u32, number });
        if !tail.is_empty() {
            varint::put_bytes(&mut self.tails, tail);
        }
    }

    /// Including the room that growing and sorting need.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        2 * (size_of_val(&self.pairs[..]) + self.tails.len())
    }

    /// Gives each term in order, with its pairs in order and none twice, and is empty afterwards.
    pub fn drain<E>(&mut self, mut visit: impl FnMut(&[u8], &[Pair]) -> Result<(), E>) -> Result<(), E> {
        let Self { mut pairs, tails } = std::mem::take(self);
        let head = |pair: &Pair| u128::from(pair.head[0]) << 64 | u128::from(pair.head[1]);
        let len = |pair: &Pair| usize::from(pair.head[1] as u8);
        let tail = |pair: &Pair| {
            if len(pair) > HEAD_BYTES { varint::take_bytes(&mut &tails[pair.tail_at as usize..]) } else { &[] }
        };
        let same_term = |a: &Pair, b: &Pair| a.head == b.head && (len(a) <= HEAD_BYTES || tail(a) == tail(b));
        pairs.sort_by_key(head);
        for same_head in pairs.chunk_by_mut(|a, b| a.head == b.head).filter(|pairs| len(&pairs[0]) > HEAD_BYTES) {
            same_head.sort_by_key(tail);
        }
        pairs.dedup_by(|a, b| a.number == b.number && same_term(a, b));
        let mut term = Vec::new();
        for pairs in pairs.chunk_by(same_term) {
            term.clear();
            term.extend_from_slice(&head(&pairs[0]).to_be_bytes()[..len(&pairs[0]).min(HEAD_BYTES)]);
            term.extend_from_slice(tail(&pairs[0]));
            visit(&term, pairs)?;
        }
        Ok(())
    }
}
