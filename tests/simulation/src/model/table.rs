//! The model: Cassandra's rules for cells and deletions, by brute force and with none of Gyre's code but the token.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use gyre_model::{Token, key};

use super::write::{Action, Change, Clustering, Partition, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Int(i32),
    Text(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Marker,
    S,
    A,
    B,
    Tag(i32),
    Entry(i32),
}

/// The greatest wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cell {
    timestamp: i64,
    is_tombstone: bool,
    expires: Option<u32>,
    value: Option<Value>,
}

enum Scope {
    Partition,
    Range(RangeInclusive<i32>),
    Row(Clustering),
    Tags(Clustering),
}

#[derive(Default)]
pub struct Model {
    /// The static row has no clustering.
    cells: BTreeMap<(Partition, Option<Clustering>, Slot), Cell>,
    deletions: Vec<(Partition, Scope, i64)>,
}

#[derive(Clone, Default)]
pub struct Row {
    pub partition: Partition,
    /// By name, the columns of one value that are not null.
    pub scalars: BTreeMap<&'static str, Value>,
    pub tags: BTreeSet<i32>,
    pub m: BTreeMap<i32, i32>,
}

pub fn token((p, q): Partition) -> i64 {
    Token::of(&key::compose(&[p.to_be_bytes(), q.to_be_bytes()])).0
}

impl Model {
    pub fn apply(&mut self, write: &Write, now: u32) {
        let &Write { partition, timestamp, ttl_seconds, .. } = write;
        let mut set = |row, slot, value: Option<Value>| {
            let expires = (ttl_seconds > 0).then_some(now + ttl_seconds);
            let cell = Cell { timestamp, is_tombstone: value.is_none(), expires, value };
            self.cells.entry((partition, row, slot)).and_modify(|old| *old = cell.max(*old)).or_insert(cell);
        };
        let mut delete = |scope, timestamp| self.deletions.push((partition, scope, timestamp));
        let present = Some(Value::Int(0));
        match write.action {
            Action::SetStatic(s) => set(None, Slot::S, s.map(Value::Int)),
            Action::Insert(row, a, b) => {
                set(Some(row), Slot::Marker, present);
                set(Some(row), Slot::A, a.map(Value::Int));
                set(Some(row), Slot::B, b.map(Value::Text));
            }
            Action::Update(row, Change::A(a)) => set(Some(row), Slot::A, a.map(Value::Int)),
            Action::Update(row, Change::B(b)) => set(Some(row), Slot::B, b.map(Value::Text)),
            Action::Update(row, Change::AddTag(tag)) => set(Some(row), Slot::Tag(tag), present),
            Action::Update(row, Change::RemoveTag(tag)) => set(Some(row), Slot::Tag(tag), None),
            Action::Update(row, Change::ReplaceTags(tag)) => {
                delete(Scope::Tags(row), timestamp - 1);
                tag.into_iter().for_each(|tag| set(Some(row), Slot::Tag(tag), present));
            }
            Action::Update(row, Change::Entry(key, value)) => set(Some(row), Slot::Entry(key), value.map(Value::Int)),
            Action::DeleteRow(row) => delete(Scope::Row(row), timestamp),
            Action::DeleteRange(ref range) => delete(Scope::Range(range.clone()), timestamp),
            Action::DeletePartition => delete(Scope::Partition, timestamp),
        }
    }

    /// What a scan of the table shows at the second `now`.
    pub fn rows(&self, now: u32) -> Vec<Row> {
        let mut rows = BTreeMap::<_, Row>::new();
        for (&(partition, clustering, slot), cell) in &self.cells {
            let is_live =
                cell.expires.is_none_or(|end| now < end) && !self.is_deleted(partition, clustering, slot, cell);
            let Some(value) = cell.value.filter(|_| is_live) else { continue };
            let row = rows.entry((token(partition), clustering.map(|(c, d)| (c, Reverse(d))))).or_default();
            row.partition = partition;
            row.scalars.extend([("p", Value::Int(partition.0)), ("q", Value::Int(partition.1))]);
            row.scalars.extend(clustering.into_iter().flat_map(|(c, d)| [("c", Value::Int(c)), ("d", Value::Text(d))]));
            match (slot, value) {
                (Slot::S, _) => _ = row.scalars.insert("s", value),
                (Slot::A, _) => _ = row.scalars.insert("a", value),
                (Slot::B, _) => _ = row.scalars.insert("b", value),
                (Slot::Tag(tag), _) => _ = row.tags.insert(tag),
                (Slot::Entry(key), Value::Int(value)) => _ = row.m.insert(key, value),
                _ => {}
            }
        }

        let rows: Vec<_> = rows.into_values().collect();
        let partitions = rows.chunk_by(|a, b| a.partition == b.partition).flat_map(|rows| {
            let s = rows[0].scalars.get("s").copied();
            let shown = if s.is_some() && rows.len() > 1 { &rows[1..] } else { rows };
            shown.iter().cloned().map(move |mut row| {
                row.scalars.extend(s.map(|s| ("s", s)));
                row
            })
        });
        partitions.collect()
    }

    fn is_deleted(&self, partition: Partition, clustering: Option<Clustering>, slot: Slot, cell: &Cell) -> bool {
        let covers = |scope: &Scope| match scope {
            Scope::Partition => true,
            Scope::Range(range) => clustering.is_some_and(|(c, _)| range.contains(&c)),
            Scope::Row(row) => clustering == Some(*row),
            Scope::Tags(row) => clustering == Some(*row) && matches!(slot, Slot::Tag(_)),
        };
        self.deletions
            .iter()
            .any(|(at, scope, timestamp)| *at == partition && cell.timestamp <= *timestamp && covers(scope))
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Int(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "'{text}'"),
        }
    }
}
