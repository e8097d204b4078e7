//! Reading rows by their keys.

use gyre_coordinator::Reading;
use gyre_coordinator::read::{Flow, Sink};
use gyre_model::access::Permission::Select;
use gyre_model::versions::{self, Address};
use gyre_model::{Row, key};

use crate::result::{MAX_RESULT_BYTES, too_big};
use crate::{Error, Hbase, Result, RowResult};

#[derive(Clone, Debug)]
pub struct Get {
    pub rows: Vec<Vec<u8>>,
    /// Columns and families. With none, all.
    pub columns: Vec<Vec<u8>>,
    /// Only versions below this.
    pub before: Option<i64>,
    /// The most for each column.
    pub versions: i32,
}

impl Hbase {
    /// Those of the rows that have cells, in the order asked.
    pub async fn get(&self, table: &[u8], get: &Get) -> Result<Vec<RowResult>> {
        if get.versions < 1 {
            return Err(Error::IllegalArgument("The number of versions must be at least 1".into()));
        }
        let opened = self.open(table, &[Select])?;
        let mut partitions = get.rows.iter().map(|row| opened.partition(row)).collect::<Result<Vec<_>>>()?;
        partitions.sort_unstable();
        partitions.dedup();
        let value = versions::value_column(&opened.table).0;
        let mut found = Found { get, value, results: Vec::new(), column: Vec::new(), taken: 0, bytes: 0 };
        let newest = if get.before.is_some() { u32::MAX } else { get.versions as u32 };
        opened.read_rows(partitions, opened.slices(&get.columns)?, newest, Reading::Get, &mut found).await?;

        let Found { results, mut bytes, .. } = found;
        match results.last() {
            Some(last) if bytes > MAX_RESULT_BYTES => return Err(too_big(&last.row)),
            _ if get.rows.is_sorted_by(|a, b| a < b) => return Ok(results),
            _ => bytes = 0,
        }
        let asked = get.rows.iter().filter_map(|row| results.binary_search_by(|it| it.row.cmp(row)).ok());
        let copy = |result: &RowResult| {
            bytes += result.bytes();
            if bytes > MAX_RESULT_BYTES { Err(too_big(&result.row)) } else { Ok(result.clone()) }
        };
        asked.map(|at| &results[at]).map(copy).collect()
    }
}

struct Found<'a> {
    get: &'a Get,
    value: usize,
    results: Vec<RowResult>,
    /// The key of the last cell up to its version, and how many versions of that have been taken.
    column: Vec<u8>,
    taken: i32,
    bytes: usize,
}

impl Sink for Found<'_> {
    fn wanted(&self) -> usize {
        if self.bytes > MAX_RESULT_BYTES { 0 } else { self.get.rows.len() }
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        let (partition, suffix) = key::split(row.key());
        let is_wanted = |address: &Address<'_>| self.get.before.is_none_or(|before| address.version < before);
        let Some(address) = Address::parse(suffix).filter(is_wanted) else { return Flow::Next };
        if !self.column.starts_with(partition) {
            self.results.push(RowResult::new(key::wire(partition).into_owned()));
        }
        let column = &row.key()[..partition.len() + address.column.len()];
        if column != self.column {
            column.clone_into(&mut self.column);
            self.taken = 0;
        }
        if self.taken < self.get.versions {
            let value = row.value(self.value).unwrap_or_default();
            self.results.last_mut().expect("the row has begun").push(&address, &value);
            self.taken += 1;
            self.bytes += suffix.len() + value.len();
        }
        Flow::Next
    }
}
