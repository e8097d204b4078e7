//! Counts distinct terms in fixed space, by keeping their least hashes. It is exact for a few, and within about 6%
//! for many.

use std::collections::BTreeSet;

use gyre_model::Token;

const HASHES: usize = 256;

#[derive(Default)]
pub(crate) struct Sketch(BTreeSet<u32>);

impl Sketch {
    pub fn add(&mut self, term: &[u8]) {
        self.keep(Token::of(term).0 as u32);
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&hash| self.keep(hash));
    }

    pub fn distinct(&self) -> u64 {
        match self.0.last() {
            Some(&greatest) if self.0.len() == HASHES => ((HASHES as u64 - 1) << 32) / u64::from(greatest),
            _ => self.0.len() as u64,
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.0.iter().flat_map(|hash| hash.to_le_bytes()));
    }

    pub fn read(bytes: &[u8]) -> Self {
        Self(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
    }

    fn keep(&mut self, hash: u32) {
        if self.0.len() < HASHES {
            self.0.insert(hash);
        } else if self.0.last().is_some_and(|&greatest| hash < greatest) && self.0.insert(hash) {
            self.0.pop_last();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_sketches_count_each_term_once() {
        let of = |terms: std::ops::Range<u32>| {
            let mut sketch = Sketch::default();
            terms.for_each(|term| sketch.add(&term.to_be_bytes()));
            sketch
        };
        assert_eq!(of(0..200).distinct(), 200);
        let mut both = of(0..15_000);
        both.merge(&of(5_000..20_000));
        assert!((17_000..23_000).contains(&both.distinct()), "{}", both.distinct());
    }
}
