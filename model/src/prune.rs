//! The versions that compaction and repair leave out of a versioned table.

use crate::merge::Sweep;
use crate::record::{self, Header, Record};
use crate::versions::{Address, Fate, Trim, written_at};
use crate::{Deletion, Seconds, Table, Timestamp, key};

/// Takes records in key order.
pub struct Pruner<'a> {
    trim: Trim<'a>,
    /// The records have every deletion that is dated before this.
    complete_before: Seconds,
    partition: Vec<u8>,
    remains: Vec<u8>,
}

impl<'a> Pruner<'a> {
    pub fn new(table: &'a Table, now: Seconds, complete_before: Seconds) -> Self {
        let trim = Trim::new(table, Timestamp(i64::from(now.0) * 1_000_000));
        Self { trim, complete_before, partition: Vec::new(), remains: Vec::new() }
    }

    /// What to keep of the next record: all of it, or only its deletions. A marker lasts as long as a tombstone.
    pub fn prune<'r>(&'r mut self, key: &[u8], record: &'r [u8], sweep: &mut impl Sweep) -> &'r [u8] {
        if self.partition.is_empty() || !key.starts_with(&self.partition) {
            key::split(key).0.clone_into(&mut self.partition);
            self.trim.begin_partition();
        }
        let Some((address, written)) =
            Address::parse(&key[self.partition.len()..]).zip(written_at(record, sweep.now()))
        else {
            return record;
        };
        let is_gone = match self.trim.judge(&address, written) {
            Fate::Shown => false,
            Fate::Marker => sweep.forgets(Deletion { timestamp: written, deleted_at: written.seconds() }),
            Fate::Hidden | Fate::Expired => true,
            Fate::Surplus { is_final } => is_final || written.seconds() < self.complete_before,
        };
        if !is_gone {
            return record;
        }
        self.remains.clear();
        record::write(&Header { marker: None, ..Record::new(record).header }, [], &mut self.remains);
        &self.remains
    }
}
