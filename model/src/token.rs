//! Positions on the ring.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Token(pub i64);

impl Token {
    /// Before every partition: no key has it.
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    /// The token that Cassandra's `Murmur3Partitioner` gives a partition key in wire form.
    ///
    /// Cassandra sign-extends the bytes after the last whole block, which standard Murmur3 does not, so a hashing
    /// library would make drivers route wrongly.
    pub fn of(partition_key: &[u8]) -> Self {
        const C1: u64 = 0x87c3_7b91_1142_53d5;
        const C2: u64 = 0x4cf5_ad43_2745_937f;
        let mix_low = |word: u64| word.wrapping_mul(C1).rotate_left(31).wrapping_mul(C2);
        let mix_high = |word: u64| word.wrapping_mul(C2).rotate_left(33).wrapping_mul(C1);
        let finish = |mut hash: u64| {
            hash = (hash ^ (hash >> 33)).wrapping_mul(0xff51_afd7_ed55_8ccd);
            hash = (hash ^ (hash >> 33)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
            hash ^ (hash >> 33)
        };

        let (mut low, mut high) = (0u64, 0u64);
        let (blocks, tail) = partition_key.as_chunks::<16>();
        for block in blocks {
            let block = u128::from_le_bytes(*block);
            low = (low ^ mix_low(block as u64)).rotate_left(27).wrapping_add(high);
            low = low.wrapping_mul(5).wrapping_add(0x52dc_e729);
            high = (high ^ mix_high((block >> 64) as u64)).rotate_left(31).wrapping_add(low);
            high = high.wrapping_mul(5).wrapping_add(0x3849_5ab5);
        }
        let mut words = [0u64; 2];
        for (at, &byte) in tail.iter().enumerate() {
            words[at / 8] ^= (i64::from(byte as i8) as u64) << (8 * (at % 8));
        }
        low ^= mix_low(words[0]) ^ partition_key.len() as u64;
        high ^= mix_high(words[1]) ^ partition_key.len() as u64;
        low = low.wrapping_add(high);
        high = high.wrapping_add(low);
        let token = Self(finish(low).wrapping_add(finish(high)) as i64);
        if token == Self::MIN { Self::MAX } else { token }
    }
}

/// The tokens in `(start, end]`. It never wraps: the ring's wrapping range is two of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenRange {
    pub start: Token,
    pub end: Token,
}

impl TokenRange {
    pub const ALL: Self = Self { start: Token::MIN, end: Token::MAX };

    /// As a part of the whole ring.
    pub fn width(&self) -> f64 {
        self.end.0.abs_diff(self.start.0) as f64 / u64::MAX as f64
    }

    pub fn contains(&self, token: Token) -> bool {
        self.start < token && token <= self.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_cassandras() {
        assert_eq!(Token::of(b"aaa"), Token(-4737872923231490581));
        assert_eq!(Token::of("서울".as_bytes()), Token(-7005502411279930661));
        assert_eq!(Token::of(&200i32.to_be_bytes()), Token(1543354510515183773));
    }
}
