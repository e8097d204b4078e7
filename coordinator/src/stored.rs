//! Reading and removing the rows of the tables that a node keeps for itself.

use gyre_cql::Error;
use gyre_model::mutation::{MutationBuilder, RowBuilder};
use gyre_model::{Consistency, Mutation, Row, TableId, Timestamp, key};
use gyre_ring::Epoch;
use gyre_ring::message::Verb;

use crate::Coordinator;
use crate::read::{Flow, Query, Sink};

/// How much is held in memory at a time, give or take one row.
const PAGE_BYTES: usize = 4 << 20;
const PAGE_ROWS: usize = 512;

/// A row that [`crate::internal::insert`] made.
pub(crate) struct StoredRow {
    key: Vec<u8>,
    pub timestamp: Timestamp,
    /// In the order in which the columns were declared.
    pub values: Vec<Vec<u8>>,
}

impl StoredRow {
    pub fn number(&self, column: usize) -> u64 {
        u64::from_be_bytes(self.values[column][..].try_into().expect("the column is a bigint"))
    }
}

impl Coordinator {
    /// The next page. After the last, `query` is `None`.
    pub(crate) async fn read_stored(&self, query: &mut Option<Query<'_>>) -> Result<Option<Vec<StoredRow>>, Error> {
        let Some(mut next) = query.take() else { return Ok(None) };
        let mut page = Page::default();
        next.from = self.read(&next, &mut page, &self.begin(Consistency::One, false)).await?;
        *query = next.from.is_some().then_some(next);
        Ok(Some(page.rows))
    }

    /// Returns whether they are gone.
    pub(crate) async fn remove_stored(&self, table: TableId, rows: &[&StoredRow]) -> bool {
        let removals = rows.iter().map(|row| removal(table, &row.key, row.timestamp)).collect();
        rows.is_empty() || self.ask(self.services.node, Verb::Write(removals), Epoch::default(), None).await.is_ok()
    }
}

/// Deletes the row that was inserted at `timestamp`.
pub(crate) fn removal(table: TableId, key: &[u8], timestamp: Timestamp) -> Mutation {
    let (partition, suffix) = key::split(key);
    let mut row = RowBuilder::new(timestamp, timestamp.seconds(), 0);
    row.delete_row();
    let mut mutation = MutationBuilder::new(table, partition);
    mutation.put(suffix, &row);
    mutation.finish()
}

#[derive(Default)]
struct Page {
    rows: Vec<StoredRow>,
    bytes: usize,
}

impl Sink for Page {
    fn wanted(&self) -> usize {
        if self.bytes < PAGE_BYTES { PAGE_ROWS - self.rows.len() } else { 0 }
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        let columns = row.table().columns();
        let mut values = vec![Vec::new(); columns.len()];
        for (position, column) in columns.iter().enumerate() {
            row.write_value(position, &mut values[column.id.0 as usize]);
        }
        let last_cell = row.cells(columns.len() - 1).next().expect("a stored row has all its columns");
        self.bytes += values.iter().map(Vec::len).sum::<usize>();
        self.rows.push(StoredRow { key: row.key().to_vec(), timestamp: last_cell.stamp.timestamp, values });
        Flow::Next
    }
}
