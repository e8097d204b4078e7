//! Writes, and what they add up to, worked out from the whole list of them without the engine's merge.

use std::collections::BTreeMap;
use std::ops::Range;

use gyre_model::mutation::MutationBuilder;
use gyre_model::record::{self, Cell, CellKind, Header, Record};
use gyre_model::{ColumnId, Deletion, Mutation, Seconds, Span, Stamp, TableId, Timestamp, key};
use rand::rngs::SmallRng;
use rand::{Rng, RngExt};

use crate::fixture::TABLE;

/// The live cells of a row, by column.
pub type Cells = Vec<(u32, Vec<u8>)>;
pub type Rows = Vec<(Vec<u8>, Cells)>;

#[derive(Clone, Debug)]
pub struct Op {
    pub table: TableId,
    pub partition: u32,
    pub timestamp: i64,
    pub change: Change,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// No value deletes the cell.
    Set {
        row: u32,
        column: u32,
        value: Option<Vec<u8>>,
        ttl: u32,
    },
    DeleteRow(u32),
    DeleteRange(Range<u32>),
    DeletePartition,
}

pub fn set(partition: u32, row: u32, timestamp: i64, value: &[u8]) -> Op {
    op(partition, timestamp, Change::Set { row, column: 2, value: Some(value.to_vec()), ttl: 0 })
}

pub fn op(partition: u32, timestamp: i64, change: Change) -> Op {
    Op { table: TABLE, partition, timestamp, change }
}

/// Bytes that do not compress.
pub fn noise(random: &mut SmallRng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    random.fill_bytes(&mut bytes);
    bytes
}

pub fn partition_key(partition: u32) -> Vec<u8> {
    key::partition(&[partition.to_be_bytes()]).unwrap()
}

pub fn row_key(partition: u32, row: u32) -> Vec<u8> {
    [partition_key(partition), suffix(row)].concat()
}

fn suffix(row: u32) -> Vec<u8> {
    [key::ROWS, &row.to_be_bytes()].concat()
}

impl Op {
    /// Its timestamp is a little before `latest`, so that writes arrive out of order and tie.
    pub fn random(random: &mut SmallRng, partitions: u32, rows: u32, latest: i64) -> Self {
        let row = random.random_range(0..rows);
        let (column, ttl) = (random.random_range(2..4), [0, 0, 0, 50, 150][random.random_range(0..5)]);
        let value = vec![random.random(); [1, 20, 20, 300][random.random_range(0..4)]];
        let change = match random.random_range(0..40) {
            0 => Change::DeletePartition,
            1..5 => Change::DeleteRange(row..random.random_range(row + 1..=rows)),
            5..8 => Change::DeleteRow(row),
            8..11 => Change::Set { row, column, value: None, ttl: 0 },
            _ => Change::Set { row, column, value: Some(value), ttl },
        };
        op(random.random_range(0..partitions), latest - random.random_range(0..30), change)
    }

    pub fn mutation(&self, now: Seconds) -> Mutation {
        let mut out = MutationBuilder::new(self.table, &partition_key(self.partition));
        let deletion = Deletion { timestamp: Timestamp(self.timestamp), deleted_at: now };
        match &self.change {
            Change::Set { row, column, value, ttl } => {
                let (kind, stamp, value) = match value {
                    Some(value) => (CellKind::Value, Stamp::new(deletion.timestamp, now, *ttl), &value[..]),
                    None => (CellKind::Tombstone, deletion.into(), &[][..]),
                };
                let cell = Cell { column: ColumnId(*column), path: &[], kind, stamp, value };
                out.put_with(&suffix(*row), |out| record::write(&Header::NONE, [cell], out));
            }
            Change::DeleteRow(row) => {
                out.put_with(&suffix(*row), |out| record::write(&Header { deletion, ..Header::NONE }, [], out))
            }
            Change::DeleteRange(rows) => {
                out.erase(&Span { start: suffix(rows.start), end: suffix(rows.end) }, deletion)
            }
            Change::DeletePartition => out.erase_partition(deletion),
        }
        out.finish()
    }
}

pub fn live_cells(record: &[u8], now: Seconds) -> Cells {
    Record::new(record)
        .cells()
        .filter(|cell| cell.is_live(now))
        .map(|cell| (cell.column.0, cell.value.into()))
        .collect()
}

/// Each write with the time at which it was made.
#[derive(Clone, Default)]
pub struct Model(Vec<(Op, Seconds)>);

impl Model {
    pub fn add(&mut self, ops: &[Op], now: Seconds) {
        self.0.extend(ops.iter().map(|op| (op.clone(), now)));
    }

    pub fn rows(&self, table: TableId, now: Seconds) -> Rows {
        let ops = || self.0.iter().filter(|(op, _)| op.table == table);
        let mut winners = BTreeMap::new();
        for (op, at) in ops() {
            if let Change::Set { row, column, value, ttl } = &op.change {
                let rank = (op.timestamp, value.is_none(), (*ttl > 0).then_some(at.0 + ttl), value.as_ref());
                let winner = winners.entry((op.partition, *row, *column)).or_insert(rank);
                *winner = rank.max(*winner);
            }
        }
        let deletions: Vec<_> = ops().map(|(op, _)| op).filter(|op| !matches!(op.change, Change::Set { .. })).collect();
        let mut rows = BTreeMap::<_, Cells>::new();
        for ((partition, row, column), (timestamp, _, end, value)) in winners {
            let hides = |op: &&Op| op.partition == partition && op.timestamp >= timestamp && op.change.deletes(row);
            if let Some(value) = value.filter(|_| end.is_none_or(|end| now.0 < end) && !deletions.iter().any(hides)) {
                rows.entry(row_key(partition, row)).or_default().push((column, value.clone()));
            }
        }
        rows.into_iter().collect()
    }

    /// The newest range or partition deletion over a row.
    pub fn cover(&self, partition: u32, row: u32) -> Timestamp {
        let ops = self.0.iter().map(|(op, _)| op).filter(|op| op.table == TABLE && op.partition == partition);
        let covering = ops.filter(|op| op.change.deletes(row) && !matches!(op.change, Change::DeleteRow(_)));
        covering.map(|op| Timestamp(op.timestamp)).max().unwrap_or(Timestamp::MIN)
    }
}

impl Change {
    fn deletes(&self, row: u32) -> bool {
        match self {
            Self::Set { .. } => false,
            Self::DeleteRow(deleted) => *deleted == row,
            Self::DeleteRange(rows) => rows.contains(&row),
            Self::DeletePartition => true,
        }
    }
}
