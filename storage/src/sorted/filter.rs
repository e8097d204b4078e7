//! Split-block Bloom filters: a key sets one bit in each of eight adjacent words, so a probe is one cache miss.
//!
//! An SSTable's filter holds its partitions, the keys of its rows that have clustering values or are static, and the
//! [`FilterHash::ranges`] of each partition with a deleted range. So reading one row spares the SSTables that hold only
//! other rows of its partition.

use super::take_u32;

const BUCKET_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FilterHash(u128);

impl FilterHash {
    #[inline]
    pub fn of(partition_or_key: &[u8]) -> Self {
        Self(murmur3::murmur3_x64_128_of_slice(partition_or_key, 0))
    }

    /// Stands for the deleted ranges of the partition with this hash.
    #[inline]
    pub fn ranges(self) -> Self {
        Self(self.0.rotate_left(48))
    }

    /// The index and mask of each of its bits.
    #[inline]
    fn bits(self, filter_bytes: usize) -> impl Iterator<Item = (usize, u8)> {
        let bucket = ((self.0 >> 96) as u64 * (filter_bytes / BUCKET_BYTES) as u64) >> 32;
        let words = (bucket as usize * BUCKET_BYTES..).step_by(4);
        words.zip((self.0 as u64).to_le_bytes()).map(|(word, bit)| (word + usize::from(bit >> 3 & 3), 1 << (bit & 7)))
    }
}

/// Appends a filter and its length. A chance of 1 makes an empty one, which lets everything pass.
pub(super) fn write(hashes: &[FilterHash], false_positive_chance: f64, out: &mut Vec<u8>) {
    // The formula assumes that buckets fill evenly; a tenth more makes up for that.
    let bits_per_key = (-8.8 / (1.0 - false_positive_chance.powf(0.125)).ln()).clamp(0.0, 48.0);
    let len = ((hashes.len() as f64 * bits_per_key / 8.0).ceil() as usize).next_multiple_of(BUCKET_BYTES);
    let start = out.len();
    out.resize(start + len, 0);
    for hash in hashes.iter().filter(|_| len > 0) {
        hash.bits(len).for_each(|(at, mask)| out[start + at] |= mask);
    }
    out.extend_from_slice(&(len as u32).to_le_bytes());
}

/// Probes the filter with which `section` ends.
#[inline]
pub(super) fn may_hold(section: &[u8], hash: FilterHash) -> bool {
    let (rest, mut len) = section.split_at(section.len() - 4);
    let filter = &rest[rest.len() - take_u32(&mut len) as usize..];
    filter.is_empty() || hash.bits(filter.len()).all(|(at, mask)| filter[at] & mask != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_holds_its_keys_and_about_the_stated_share_of_others() {
        let hashes: Vec<_> = (0..24_000u32).map(|key| FilterHash::of(&key.to_le_bytes())).collect();
        let (held, others) = hashes.split_at(4_000);
        for (chance, expected) in [(0.1, 1_000..2_400), (0.01, 100..240), (1.0, 20_000..20_001)] {
            let mut section = Vec::new();
            write(held, chance, &mut section);
            assert!(held.iter().all(|&hash| may_hold(&section, hash)));
            let passed = others.iter().filter(|&&hash| may_hold(&section, hash)).count();
            assert!(expected.contains(&passed), "{passed} passed at {chance}");
        }
    }
}
