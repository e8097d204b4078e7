//! The terms under which one source's record of a row is indexed.

use std::sync::Arc;

use gyre_model::filter::Terms;
use gyre_model::record::{CellKind, Record};
use gyre_model::schema::{Index, IndexKind};
use gyre_model::{ColumnKind, Table, Timestamp, key};

use crate::term;

pub(crate) struct Extractor {
    table: Arc<Table>,
    terms: Terms,
    nulls: bool,
    scratch: Vec<u8>,
    key_value: Vec<u8>,
}

/// Whether `index` can propose the rows in which its column is null.
pub(crate) fn holds_nulls(table: &Table, index: &Index) -> bool {
    index.kind == IndexKind::Sai
        && index.terms.within.is_none()
        && table.column(index.terms.column).is_some_and(|column| column.kind == ColumnKind::Regular)
}

impl Extractor {
    pub fn new(table: &Arc<Table>, index: &Index) -> Self {
        let (terms, nulls) = (index.terms.clone(), holds_nulls(table, index));
        Self { table: table.clone(), terms, nulls, scratch: Vec::new(), key_value: Vec::new() }
    }

    /// Emits terms at their full length, some perhaps twice. Expired cells count, so time plays no part.
    ///
    /// [`term::NULL`] is emitted unless the record *vouches* for a value: one that never expires and is as new as
    /// anything in the record, with no element removed or expiring. A deletion that hides such a value hides the whole
    /// record. So if the merged row is live and null, a record that does not vouch has a part in it.
    #[inline]
    pub fn terms(&mut self, key: &[u8], record: &[u8], emit: &mut dyn FnMut(&[u8])) {
        let Some(position) = self.table.position(self.terms.column).filter(|_| self.terms.covers(key)) else { return };
        let (column, record) = (&self.table.columns()[position], Record::new(record));
        if record.header.marker.is_none() && record.cells().next().is_none() {
            return;
        }
        if column.is_primary_key() {
            self.key_value.clear();
            if key::write_value(&self.table, key, position, &mut self.key_value) {
                self.terms.of_value(&column.cql_type, &self.key_value, &mut self.scratch, emit);
            }
            return;
        }
        let mut newest = record.header.marker.map_or(Timestamp::MIN, |marker| marker.timestamp);
        let (mut newest_value, mut is_lasting) = (None, true);
        for cell in record.cells() {
            newest = newest.max(cell.stamp.timestamp);
            if cell.column != column.id {
                continue;
            }
            if cell.kind == CellKind::Value {
                let mut has_terms = false;
                self.terms.of_cell(&column.cql_type, &cell, &mut self.scratch, &mut |term| {
                    has_terms = true;
                    emit(term);
                });
                newest_value = newest_value.max(has_terms.then_some(cell.stamp.timestamp));
                is_lasting &= cell.stamp.ends_at.is_none();
            } else {
                is_lasting &= cell.path.is_empty();
            }
        }
        if self.nulls && !(is_lasting && newest_value == Some(newest)) {
            emit(term::NULL);
        }
    }
}
