//! The read before a write that names a list's items by index or by value, or adds to a number or text.

use std::collections::BTreeMap;

use gyre_cql::Error;
use gyre_model::{ColumnKind, Row, Span, key};

use super::Modification;
use crate::Context;
use crate::expression::Inputs;
use crate::read::{Flow, Query, Sink, Target};

/// The most that such a read holds.
const MAX_LIST_BYTES: usize = 64 << 20;

pub struct Item {
    pub path: Vec<u8>,
    pub value: Vec<u8>,
}

#[derive(Default)]
pub struct Lists {
    /// The positions of the columns that are read.
    columns: Vec<usize>,
    /// By key and column.
    items: BTreeMap<(Vec<u8>, usize), Vec<Item>>,
    bytes: usize,
}

impl Lists {
    pub async fn read(statement: &Modification, inputs: &Inputs<'_>, context: &Context) -> Result<Self, Error> {
        let table = &statement.table;
        let mut lists = Self::default();
        for (changes, is_static) in [(&statement.static_changes, true), (&statement.changes, false)] {
            let known = lists.columns.len();
            lists.columns.extend(changes.iter().filter(|change| change.reads_first()).map(|change| change.column));
            if lists.columns.len() == known {
                continue;
            }
            lists.columns.sort_unstable();
            lists.columns.dedup();
            let mut query = Query::new(table, statement.restrictions.target(table, inputs)?);
            if is_static && let Target::Partitions { slices, .. } = &mut query.target {
                (*slices, query.per_partition) = (vec![Span::under(Vec::new())], Some(1));
            }
            inputs.coordinator.read(&query, &mut lists, context).await?;
        }
        if lists.wanted() == 0 {
            return Err(Error::Invalid(format!(
                "The lists to change hold more than {MAX_LIST_BYTES} bytes: change fewer rows at a time"
            )));
        }
        Ok(lists)
    }

    /// A list's items, if its column was read.
    #[inline]
    pub fn at(&mut self, partition: &[u8], suffix: &[u8], column: usize) -> Option<&mut Vec<Item>> {
        self.columns.contains(&column).then(|| self.items.entry(([partition, suffix].concat(), column)).or_default())
    }
}

impl Sink for Lists {
    fn wanted(&self) -> usize {
        if self.bytes > MAX_LIST_BYTES { 0 } else { usize::MAX }
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        for &column in &self.columns {
            let is_static = row.table().columns()[column].kind == ColumnKind::Static;
            let key = if is_static { key::static_of(row.key()) } else { row.key().to_vec() };
            self.items.entry((key, column)).or_insert_with(|| {
                let cells = row.cells(column).inspect(|cell| self.bytes += cell.path.len() + cell.value.len());
                cells.map(|cell| Item { path: cell.path.to_vec(), value: cell.value.to_vec() }).collect()
            });
        }
        Flow::Next
    }
}
