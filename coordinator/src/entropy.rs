//! Timestamps and identifiers that no two requests share, from the clock and the seed that were passed in.

use std::sync::atomic::{AtomicI64, Ordering};

use gyre_model::Timestamp;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use uuid::Uuid;

use crate::Coordinator;

/// A version 1 UUID counts 100 ns ticks from 1582. This is the count in 1970.
pub(crate) const TICKS_IN_1970: u64 = 0x01b2_1dd2_1381_4000;

pub(crate) struct Entropy {
    random: Mutex<StdRng>,
    last_timestamp: AtomicI64,
    /// Tells this run of this node from every other.
    writer: u64,
}

impl Entropy {
    pub fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        Self { writer: random.random(), random: Mutex::new(random), last_timestamp: AtomicI64::new(0) }
    }
}

impl Coordinator {
    /// The time now, made greater than any that this returned before.
    pub fn unique_timestamp(&self) -> Timestamp {
        let now = self.services.clock.now().0;
        let next = |last: i64| now.max(last + 1);
        Timestamp(next(self.entropy.last_timestamp.update(Ordering::Relaxed, Ordering::Relaxed, next)))
    }

    /// A number that no other coordinator has, to pair with a [`Self::unique_timestamp`].
    pub fn writer(&self) -> u64 {
        self.entropy.writer
    }

    pub fn random_uuid(&self) -> Uuid {
        uuid::Builder::from_random_bytes(self.entropy.random.lock().random()).into_uuid()
    }

    /// From zero up to one.
    pub(crate) fn random_share(&self) -> f64 {
        self.entropy.random.lock().random()
    }

    pub fn time_uuid(&self) -> Uuid {
        self.time_uuid_at(self.unique_timestamp())
    }

    pub(crate) fn time_uuid_at(&self, time: Timestamp) -> Uuid {
        let [high, low, node @ ..] = self.entropy.writer.to_be_bytes();
        let ticks = TICKS_IN_1970.wrapping_add_signed(time.0 * 10);
        uuid::Builder::from_gregorian_timestamp(ticks, u16::from_be_bytes([high, low]), &node).into_uuid()
    }
}
