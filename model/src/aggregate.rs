//! Aggregates that replicas can compute over their own rows.

use serde::{Deserialize, Serialize};

use crate::Row;

/// An aggregate of one column, with what it has seen so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fold {
    count: i64,
}

impl Fold {
    pub fn add_row(&mut self, _row: &Row<'_>) {
        self.count += 1;
    }

    /// Takes in what the same aggregate has seen of other rows.
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
    }
}
