//! A row of a virtual table. Values are given as text, and take the type of their column.

use std::collections::BTreeMap;

use gyre_model::mutation::{MutationBuilder, RowBuilder};
use gyre_model::types::{self, text};
use gyre_model::{Column, Invalid, Mutation, Table, Timestamp, key};

/// For each column that is not null, its value or its elements. It may name columns that a table does not have, so
/// that one row serves tables that differ in a few.
#[derive(Clone, Default)]
pub(super) struct Row(BTreeMap<&'static str, Vec<String>>);

impl Row {
    pub fn with(self, column: &'static str, value: impl ToString) -> Self {
        self.with_all(column, [value])
    }

    pub fn with_some(self, column: &'static str, value: Option<impl ToString>) -> Self {
        if let Some(value) = value { self.with(column, value) } else { self }
    }

    /// For a list or a set.
    pub fn with_all(mut self, column: &'static str, elements: impl IntoIterator<Item = impl ToString>) -> Self {
        self.0.insert(column, elements.into_iter().map(|element| element.to_string()).collect());
        self
    }

    pub fn with_map(self, column: &'static str, entries: BTreeMap<String, String>) -> Self {
        self.with_all(column, entries.into_iter().flat_map(<[String; 2]>::from))
    }

    pub fn mutation(&self, table: &Table, now: Timestamp) -> Result<Mutation, Invalid> {
        let key_values = |columns: &[Column]| -> Result<Vec<_>, Invalid> {
            columns.iter().map(|column| Ok(self.value(column)?.expect("a row has its key"))).collect()
        };
        let mut row = RowBuilder::new(now, now.seconds(), 0);
        row.mark();
        for column in table.columns().iter().filter(|column| !column.is_primary_key()) {
            if let Some(value) = self.value(column)? {
                row.assign(column, Some(value.into()));
            }
        }
        let mut mutation = MutationBuilder::new(table.id, &key::partition(&key_values(table.partition_key())?)?);
        mutation.put(&key::suffix(table, &key_values(table.clustering())?)?, &row);
        Ok(mutation.finish())
    }

    fn value(&self, Column { name, cql_type, .. }: &Column) -> Result<Option<Vec<u8>>, Invalid> {
        let Some(texts) = self.0.get(name.as_str()) else { return Ok(None) };
        if !cql_type.is_collection() {
            return text::parse(cql_type, &texts[0]).map(Some);
        }
        let element = |(at, given): (usize, &String)| {
            text::parse(cql_type.element_type(at).expect("a collection"), given).map(Some)
        };
        types::assemble(cql_type, &texts.iter().enumerate().map(element).collect::<Result<Vec<_>, _>>()?).map(Some)
    }
}
