//! What is asked of a replica in order to compare it with others.

use gyre_model::difference::Lens;
use gyre_model::{Seconds, Span, TableId, TokenRange};
use serde::{Deserialize, Serialize};

/// The mean distance between fences. Digests are about a sixtieth of the data, and a row that differs costs the
/// reading of about twice this much.
pub const LEAF_BYTES: usize = 2048;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Repair {
    /// Answered with a [`Standing`] for each, in order.
    Survey(Vec<TableId>),
    /// Answered with a [`super::Batch`] of *fences*: keys that are picked by their rows' hashes, so that replicas pick
    /// the same where they agree, and the bound at which the reply ends. Each has, as its record, the sum of the
    /// hashes of all that came before it (16 bytes, little-endian).
    Digest(Stretch),
    /// Answered with a [`super::Batch`] of all rows, live or not, and all deleted ranges.
    Rows(Stretch),
    /// Opens a claim on the tombstones that the replica has now.
    Begin { table: TableId, ticket: u64 },
    /// Every replica has the claimed tombstones that are dated before `limit`, and nothing that they hide is still on
    /// its way, so they may be forgotten.
    End { table: TableId, ticket: u64, limit: Seconds },
}

/// A reply may end before the spans do, and always advances.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretch {
    pub table: TableId,
    /// Normalized.
    pub spans: Vec<Span>,
    /// Keys with other tokens are left out.
    pub range: TokenRange,
    pub lens: Lens,
    /// Whether the replica is relied on to have these keys, as opposed to only being given them.
    pub is_source: bool,
}

/// How a table stands on one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    /// Changes with every write.
    pub edition: u64,
    /// In memory and on disk.
    pub bytes: u64,
    /// All replicas have had those of its tombstones that are dated before this.
    pub repaired_before: Seconds,
    /// For each open claim, its ticket and what it would raise that to.
    pub claims: Vec<(u64, Seconds)>,
    /// The grace period of tombstones dated before this is over.
    pub graced_before: Seconds,
}
