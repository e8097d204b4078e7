//! Random queries, drawn without looking at the data, and their answers from the model's rows.

use std::collections::BTreeSet;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use super::table::{Row, Value, token};
use super::write::{number, partition, word};
use crate::world::Lines;

pub struct Select {
    /// All must hold.
    conditions: Vec<Condition>,
    /// Whether partitions are named, and so come in the order of their keys rather than of their tokens.
    keyed: bool,
    shape: Shape,
    limit: Option<usize>,
}

#[derive(Clone, Copy)]
enum Shape {
    Rows,
    PerPartition(usize),
    /// By the clustering key, across the partitions named.
    Clustered {
        reversed: bool,
    },
    Ranked {
        column: &'static str,
        descending: bool,
    },
    Count,
    CountByPartition,
}

struct Condition {
    cql: String,
    holds: Box<dyn Fn(&Row) -> bool>,
}

impl Select {
    pub fn random(random: &mut StdRng) -> Self {
        let mut columns = vec!["c", "d", "s", "a", "b", "tags", "m"];
        let mut conditions = Vec::new();
        let (keyed, (p, q), other) = (random.random_ratio(2, 5), partition(random), number(random));
        if keyed {
            let ps = if random.random() { vec![p] } else { vec![p, other] };
            let cql = format!("p IN ({}) AND q = {q}", join(&ps));
            conditions.push(Condition::new(cql, move |row| ps.contains(&row.partition.0) && row.partition.1 == q));
        } else if random.random_ratio(1, 6) {
            let after = token((p, q));
            conditions.push(Condition::new(format!("token(p, q) > {after}"), move |row| token(row.partition) > after));
        } else {
            columns.push("q");
        }
        columns.shuffle(random);
        for column in &columns[..*[0, 1, 1, 1, 2, 2].choose(random).unwrap()] {
            let nested = random.random_ratio(1, 4);
            conditions.push(if nested { Condition::tree(&columns, 2, random) } else { Condition::on(column, random) });
        }
        let shape = match random.random_range(0..12) {
            0 => Shape::PerPartition(random.random_range(1..3)),
            1..4 if keyed => Shape::Clustered { reversed: random.random_ratio(3, 4) },
            4..7 => Shape::Ranked { column: ["a", "b", "s"].choose(random).unwrap(), descending: random.random() },
            7 => Shape::Count,
            8 => Shape::CountByPartition,
            _ => Shape::Rows,
        };
        Self { conditions, keyed, shape, limit: random.random_ratio(1, 4).then(|| random.random_range(1..6)) }
    }

    pub fn to_cql(&self, table: &str) -> String {
        let conditions: Vec<_> = self.conditions.iter().map(|condition| condition.cql.as_str()).collect();
        let filter = if conditions.is_empty() { String::new() } else { format!("WHERE {}", conditions.join(" AND ")) };
        let (all, direction) = ("p, q, c, d, s, a, b, tags, m", |descending| if descending { "DESC" } else { "ASC" });
        let (selection, clause) = match self.shape {
            Shape::Rows => (all, String::new()),
            Shape::PerPartition(rows) => (all, format!("PER PARTITION LIMIT {rows}")),
            Shape::Clustered { reversed } => {
                (all, format!("ORDER BY c {}, d {}", direction(reversed), direction(!reversed)))
            }
            Shape::Ranked { column, descending } => (all, format!("ORDER BY {column} {}", direction(descending))),
            Shape::Count => ("count(*), count(a)", String::new()),
            Shape::CountByPartition => ("p, q, count(*)", "GROUP BY p, q".to_owned()),
        };
        let limit = self.limit.map_or_else(String::new, |rows| format!("LIMIT {rows}"));
        format!("SELECT {selection} FROM {table} {filter} {clause} {limit} ALLOW FILTERING")
    }

    /// `rows` are those of a scan.
    pub fn answer(&self, mut rows: Vec<Row>) -> Lines {
        rows.retain(|row| self.conditions.iter().all(|condition| (condition.holds)(row)));
        let value = |row: &Row, column| row.scalars.get(column).copied();
        if self.keyed && !matches!(self.shape, Shape::Ranked { .. }) {
            rows.sort_by_key(|row| row.partition);
        }
        match self.shape {
            Shape::Clustered { reversed } => rows.sort_by(|a, b| {
                let order = value(a, "c").cmp(&value(b, "c")).then(value(b, "d").cmp(&value(a, "d")));
                if reversed { order.reverse() } else { order }
            }),
            Shape::Ranked { column, descending } => rows.sort_by(|a, b| {
                let (a, b) = (value(a, column), value(b, column));
                a.is_none().cmp(&b.is_none()).then(if descending { b.cmp(&a) } else { a.cmp(&b) })
            }),
            _ => {}
        }
        let partitions = rows.chunk_by(|a, b| a.partition == b.partition);
        let mut lines: Lines = match self.shape {
            Shape::PerPartition(limit) => partitions.flat_map(|rows| rows.iter().take(limit)).map(line).collect(),
            Shape::Count => vec![format!("{}, {}", rows.len(), rows.iter().filter_map(|row| value(row, "a")).count())],
            Shape::CountByPartition => partitions
                .map(|rows| format!("{}, {}, {}", rows[0].partition.0, rows[0].partition.1, rows.len()))
                .collect(),
            _ => rows.iter().map(line).collect(),
        };
        lines.truncate(self.limit.unwrap_or(usize::MAX));
        lines
    }
}

impl Condition {
    fn new(cql: String, holds: impl Fn(&Row) -> bool + 'static) -> Self {
        Self { cql, holds: Box::new(holds) }
    }

    /// An OR at an even depth and an AND at an odd one.
    fn tree(columns: &[&'static str], depth: u32, random: &mut StdRng) -> Self {
        let pair: Vec<_> = columns.sample(random, 2).collect();
        let left = Self::on(pair[0], random);
        let right =
            if depth == 2 && random.random() { Self::tree(columns, 1, random) } else { Self::on(pair[1], random) };
        match depth {
            2 => Self::new(format!("({} OR {})", left.cql, right.cql), move |row| {
                (left.holds)(row) || (right.holds)(row)
            }),
            _ => Self::new(format!("({} AND {})", left.cql, right.cql), move |row| {
                (left.holds)(row) && (right.holds)(row)
            }),
        }
    }

    fn on(column: &'static str, random: &mut StdRng) -> Self {
        let (x, y) = (number(random), number(random));
        let values = |row: &Row| row.m.values().copied().collect::<BTreeSet<_>>();
        match (column, random.random_range(0..6)) {
            ("tags", 0) => Self::new("tags IS NULL".into(), |row| row.tags.is_empty()),
            ("tags", 1) => {
                Self::new(format!("tags NOT CONTAINS {x}"), move |row| !row.tags.is_empty() && !row.tags.contains(&x))
            }
            ("tags", _) => Self::new(format!("tags CONTAINS {x}"), move |row| row.tags.contains(&x)),
            ("m", 0) => Self::new("m IS NOT NULL".into(), |row| !row.m.is_empty()),
            ("m", 1 | 2) => Self::new(format!("m CONTAINS {x}"), move |row| values(row).contains(&x)),
            ("m", 3 | 4) => Self::new(format!("m CONTAINS KEY {x}"), move |row| row.m.contains_key(&x)),
            ("m", _) => Self::new(format!("m[{x}] = {y}"), move |row| row.m.get(&x) == Some(&y)),
            ("b" | "d", 0 | 1) => Self::like(column, random),
            ("b" | "d", _) => Self::compare(column, Value::Text(word(random)), Value::Text(word(random)), random),
            _ => Self::compare(column, Value::Int(x), Value::Int(y), random),
        }
    }

    fn compare(column: &'static str, x: Value, y: Value, random: &mut StdRng) -> Self {
        let (cql, test): (_, fn(Value, Value, Value) -> bool) = match random.random_range(0..14) {
            0 => return Self::new(format!("{column} IS NULL"), move |row| !row.scalars.contains_key(column)),
            1 => ("IS NOT NULL".into(), |_, _, _| true),
            2 => (format!("!= {x}"), |value, x, _| value != x),
            3 => (format!("< {x}"), |value, x, _| value < x),
            4 => (format!("<= {x}"), |value, x, _| value <= x),
            5 => (format!("> {x}"), |value, x, _| value > x),
            6 => (format!(">= {x}"), |value, x, _| value >= x),
            7 => (format!("BETWEEN {x} AND {y}"), |value, x, y| x <= value && value <= y),
            8 => (format!("IN ({x}, {y})"), |value, x, y| value == x || value == y),
            9 => (format!("NOT IN ({x}, {y})"), |value, x, y| value != x && value != y),
            _ => (format!("= {x}"), |value, x, _| value == x),
        };
        Self::new(format!("{column} {cql}"), move |row| row.scalars.get(column).is_some_and(|&value| test(value, x, y)))
    }

    fn like(column: &'static str, random: &mut StdRng) -> Self {
        let part = *["a", "ab", "c", "울"].choose(random).unwrap();
        let (pattern, test): (_, fn(&str, &str) -> bool) = match random.random_range(0..3) {
            0 => (format!("{part}%"), |text, part| text.starts_with(part)),
            1 => (format!("%{part}"), |text, part| text.ends_with(part)),
            _ => (format!("%{part}%"), |text, part| text.contains(part)),
        };
        let holds = move |row: &Row| matches!(row.scalars.get(column), Some(Value::Text(text)) if test(text, part));
        Self::new(format!("{column} LIKE '{pattern}'"), holds)
    }
}

fn line(row: &Row) -> String {
    let null = || "null".to_owned();
    let scalars =
        ["p", "q", "c", "d", "s", "a", "b"].map(|column| row.scalars.get(column).map_or_else(null, Value::to_string));
    let entries: Vec<_> = row.m.iter().map(|(key, value)| format!("{key}: {value}")).collect();
    let collections =
        [join(&row.tags), join(&entries)].map(|items| if items.is_empty() { null() } else { format!("{{{items}}}") });
    join(scalars.iter().chain(&collections))
}

fn join<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
