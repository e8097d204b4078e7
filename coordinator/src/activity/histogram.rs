//! A histogram that threads add to without meeting: each has a stripe, and a reader sums the stripes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Beyond this many threads, some share a stripe. That costs time, and loses nothing.
const STRIPES: usize = 16;

/// Bucket `i` has the values above those of the bucket before, up to 2 to the power of `i`. The last has no end.
pub struct Histogram<const BUCKETS: usize>(Box<[Stripe<BUCKETS>; STRIPES]>);

/// Aligned, so that no two share a cache line.
#[repr(align(128))]
struct Stripe<const BUCKETS: usize> {
    sum: AtomicU64,
    counts: [AtomicU64; BUCKETS],
}

#[derive(Debug, PartialEq, Eq)]
pub struct Distribution {
    pub sum: u64,
    /// The largest value of each bucket, if it has one, and how many fell into it.
    pub buckets: Vec<(Option<u64>, u64)>,
}

impl<const BUCKETS: usize> Histogram<BUCKETS> {
    #[inline]
    pub fn record(&self, value: u64) {
        let (stripe, bucket) = (&self.0[own_stripe()], u64::BITS - value.saturating_sub(1).leading_zeros());
        stripe.sum.fetch_add(value, Relaxed);
        stripe.counts[(bucket as usize).min(BUCKETS - 1)].fetch_add(1, Relaxed);
    }

    pub fn read(&self) -> Distribution {
        let bucket = |at: usize| {
            ((at + 1 < BUCKETS).then_some(1 << at), self.0.iter().map(|stripe| stripe.counts[at].load(Relaxed)).sum())
        };
        let sum = self.0.iter().map(|stripe| stripe.sum.load(Relaxed)).sum();
        Distribution { sum, buckets: (0..BUCKETS).map(bucket).collect() }
    }
}

impl<const BUCKETS: usize> Default for Histogram<BUCKETS> {
    fn default() -> Self {
        let stripe = |_| Stripe { sum: AtomicU64::new(0), counts: std::array::from_fn(|_| AtomicU64::new(0)) };
        Self(Box::new(std::array::from_fn(stripe)))
    }
}

#[inline]
fn own_stripe() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static STRIPE: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);
    STRIPE.with(|stripe| *stripe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_includes_its_bound_and_no_thread_is_lost() {
        let histogram = Histogram::<4>::default();
        std::thread::scope(|threads| {
            for _ in 0..20 {
                threads.spawn(|| [0, 1, 2, 3, 4, 5, 1000].map(|value| histogram.record(value)));
            }
        });
        let buckets = vec![(Some(1), 40), (Some(2), 20), (Some(4), 40), (None, 40)];
        assert_eq!(histogram.read(), Distribution { sum: 20 * 1015, buckets });
    }
}
