//! The two times that a write carries: the timestamp that orders it, and the wall-clock second at which it ends.

use serde::{Deserialize, Serialize};

/// Twenty years, as in Cassandra.
pub const MAX_TTL_SECONDS: i32 = 630_720_000;

/// Microseconds since 1970 by convention. Clients may send any number, so it only orders writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// Older than every write. Clients cannot use it.
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    pub fn seconds(self) -> Seconds {
        Seconds((self.0 / 1_000_000).clamp(0, u32::MAX.into()) as u32)
    }
}

/// Wall-clock seconds since 1970, which last until 2106.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Seconds(pub u32);

impl Seconds {
    pub const MAX: Self = Self(u32::MAX);
}

/// The wall clock. It is passed in so that tests can move it.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

/// A tombstone: hides whatever was written at or before its timestamp. The greater of two supersedes the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Deletion {
    pub timestamp: Timestamp,
    pub deleted_at: Seconds,
}

impl Deletion {
    pub const NONE: Self = Self { timestamp: Timestamp::MIN, deleted_at: Seconds(0) };

    #[inline]
    pub fn is_none(self) -> bool {
        self.timestamp == Timestamp::MIN
    }

    #[inline]
    pub fn hides(self, written: Timestamp) -> bool {
        written <= self.timestamp
    }
}

/// When a cell or row marker was written and when it ends. At equal timestamps, one that ends outranks one that
/// does not, and the later end outranks the earlier, as in Cassandra.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub timestamp: Timestamp,
    /// The first second at which it is expired. For a tombstone, when it was written.
    pub ends_at: Option<Seconds>,
    pub ttl_seconds: u32,
}

impl Stamp {
    pub fn forever(timestamp: Timestamp) -> Self {
        Self { timestamp, ends_at: None, ttl_seconds: 0 }
    }

    /// A time to live of zero means none.
    pub fn new(timestamp: Timestamp, now: Seconds, ttl_seconds: u32) -> Self {
        let ends_at = (ttl_seconds > 0).then(|| Seconds(now.0.saturating_add(ttl_seconds)));
        Self { timestamp, ends_at, ttl_seconds }
    }

    #[inline]
    pub fn is_live(self, now: Seconds) -> bool {
        self.ends_at.is_none_or(|end| now < end)
    }

    /// The date of the tombstone that it is or will become. What has expired counts as a tombstone made when it was
    /// written, so that a TTL longer than the grace period is not followed by a further wait.
    #[inline]
    pub fn deleted_at(self) -> Option<Seconds> {
        self.ends_at.map(|end| Seconds(end.0.saturating_sub(self.ttl_seconds)))
    }
}

impl From<Deletion> for Stamp {
    fn from(deletion: Deletion) -> Self {
        Self { timestamp: deletion.timestamp, ends_at: Some(deletion.deleted_at), ttl_seconds: 0 }
    }
}
