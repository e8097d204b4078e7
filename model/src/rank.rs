//! The order of `ORDER BY` a column that is not a clustering column.

use serde::{Deserialize, Serialize};

use crate::types::ordered;
use crate::{ColumnId, Row};

/// Orders rows by their *rank* followed by their key, compared as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranking {
    pub column: ColumnId,
    pub descending: bool,
}

impl Ranking {
    /// The rank of a null, which is last in both directions.
    pub const NULL: &[u8] = &[0xfe];

    /// Appends the rank of `row`: its value in ordered form, inverted if descending. No rank is a prefix of another.
    pub fn rank(&self, row: &Row<'_>, out: &mut Vec<u8>) {
        let table = row.table();
        let Some((position, value)) = table.position(self.column).and_then(|at| Some((at, row.value(at)?))) else {
            return out.extend_from_slice(Self::NULL);
        };
        let start = out.len();
        ordered::encode(&table.columns()[position].cql_type, &value, out);
        if self.descending {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}
