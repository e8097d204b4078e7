//! Tables and their columns.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Hook, Index, Observer, TableOptions};
use crate::CqlType;

/// Names a table's data in files and messages. It is never reused, and TRUNCATE gives the table a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId(pub u32);

impl TableId {
    /// Lower ids belong to Gyre's own tables.
    pub const FIRST_FOR_USERS: Self = Self(1000);
}

/// Names a column within its table. It is never reused, so a dropped column's values cannot come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ColumnKind {
    PartitionKey,
    Clustering,
    Static,
    Regular,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    pub cql_type: CqlType,
    pub kind: ColumnKind,
    /// For a clustering column, whether its order is DESC.
    pub descending: bool,
}

impl Column {
    /// Ascending columns with ids from zero.
    pub fn numbered<'a>(columns: impl IntoIterator<Item = (&'a str, CqlType, ColumnKind)>) -> Vec<Self> {
        let column = |((name, cql_type, kind), id): ((&str, _, _), _)| Self {
            id: ColumnId(id),
            name: name.to_owned(),
            cql_type,
            kind,
            descending: false,
        };
        columns.into_iter().zip(0..).map(column).collect()
    }

    #[inline]
    pub fn is_primary_key(&self) -> bool {
        self.kind <= ColumnKind::Clustering
    }

    /// Whether its value is that of one cell, which one write decides.
    #[inline]
    pub fn is_single_cell(&self) -> bool {
        !self.is_primary_key() && !self.cql_type.is_multi_cell() && !matches!(self.cql_type, CqlType::Counter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    /// The id that the schema tables show. TRUNCATE leaves it alone.
    pub uuid: Uuid,
    pub keyspace: String,
    pub name: String,
    pub options: TableOptions,
    pub indexes: Vec<Index>,
    /// By name.
    pub observers: Vec<Arc<Observer>>,
    /// Columns that were dropped, with the time in milliseconds since 1970.
    pub dropped: Vec<(Column, i64)>,
    columns: Vec<Column>,
    /// By column id, the position in `columns`.
    positions: Vec<Option<u32>>,
    partition_key_len: usize,
    primary_key_len: usize,
}

impl Table {
    /// A table with default options and no indexes. Key columns come in the order of the key.
    pub fn new(id: TableId, keyspace: &str, name: &str, columns: Vec<Column>) -> Self {
        let mut table = Self {
            id,
            uuid: Uuid::from_u128(id.0.into()),
            keyspace: keyspace.to_owned(),
            name: name.to_owned(),
            options: TableOptions::default(),
            indexes: Vec::new(),
            observers: Vec::new(),
            dropped: Vec::new(),
            columns: Vec::new(),
            positions: Vec::new(),
            partition_key_len: 0,
            primary_key_len: 0,
        };
        table.set_columns(columns);
        table
    }

    pub fn set_columns(&mut self, mut columns: Vec<Column>) {
        columns.sort_by_cached_key(|column| (column.kind, (!column.is_primary_key()).then(|| column.name.clone())));
        let ids = columns.iter().map(|column| column.id.0 as usize + 1).fold(self.positions.len(), usize::max);
        self.positions = vec![None; ids];
        for (column, position) in columns.iter().zip(0..) {
            self.positions[column.id.0 as usize] = Some(position);
        }
        self.partition_key_len = columns.partition_point(|column| column.kind == ColumnKind::PartitionKey);
        self.primary_key_len = columns.partition_point(Column::is_primary_key);
        self.columns = columns;
    }

    /// The lowest id that no column has ever had.
    pub fn unused_column_id(&self) -> ColumnId {
        ColumnId(self.positions.len() as u32)
    }

    /// In the order of `SELECT *`: the partition key, the clustering columns, then static and regular columns, each
    /// by name.
    #[inline]
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    #[inline]
    pub fn partition_key(&self) -> &[Column] {
        &self.columns[..self.partition_key_len]
    }

    #[inline]
    pub fn clustering(&self) -> &[Column] {
        &self.columns[self.partition_key_len..self.primary_key_len]
    }

    /// Where a column is in [`Self::columns`], unless it was dropped.
    #[inline]
    pub fn position(&self, id: ColumnId) -> Option<usize> {
        self.positions.get(id.0 as usize).copied().flatten().map(|position| position as usize)
    }

    pub fn position_of(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    #[inline]
    pub fn column(&self, id: ColumnId) -> Option<&Column> {
        self.position(id).map(|position| &self.columns[position])
    }

    #[inline]
    pub fn has_statics(&self) -> bool {
        self.columns.get(self.primary_key_len).is_some_and(|column| column.kind == ColumnKind::Static)
    }

    /// Whether it has families. Its partitions are then in the order of their keys, and not of their tokens.
    #[inline]
    pub fn is_versioned(&self) -> bool {
        !self.options.families.is_empty()
    }

    /// Whether one of its observers has one of `hooks`.
    #[inline]
    pub fn has_hook(&self, hooks: &[Hook]) -> bool {
        self.observers.iter().any(|observer| hooks.iter().any(|&hook| observer.has(hook)))
    }

    pub fn is_counter(&self) -> bool {
        self.columns.last().is_some_and(|column| column.cql_type == CqlType::Counter)
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", super::quoted(&self.keyspace), super::quoted(&self.name))
    }
}
