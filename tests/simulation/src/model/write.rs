//! Random writes, over so few keys and values that they keep colliding.

use std::ops::RangeInclusive;

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

pub type Partition = (i32, i32);
pub type Clustering = (i32, &'static str);

pub fn number(random: &mut StdRng) -> i32 {
    random.random_range(0..4)
}

pub fn word(random: &mut StdRng) -> &'static str {
    ["", "ab", "abc", "cab", "서울"].choose(random).unwrap()
}

pub fn partition(random: &mut StdRng) -> Partition {
    (number(random), random.random_range(0..2))
}

pub struct Write {
    pub partition: Partition,
    pub timestamp: i64,
    pub ttl_seconds: u32,
    pub action: Action,
}

pub enum Action {
    /// `None` writes a null.
    SetStatic(Option<i32>),
    Insert(Clustering, Option<i32>, Option<&'static str>),
    Update(Clustering, Change),
    DeleteRow(Clustering),
    /// By the first clustering column.
    DeleteRange(RangeInclusive<i32>),
    DeletePartition,
}

pub enum Change {
    A(Option<i32>),
    B(Option<&'static str>),
    AddTag(i32),
    RemoveTag(i32),
    ReplaceTags(Option<i32>),
    Entry(i32, Option<i32>),
}

impl Write {
    pub fn random(timestamp: i64, random: &mut StdRng) -> Self {
        let row = (number(random), *["ab", "cab"].choose(random).unwrap());
        let (int, text, key) = (number(random), word(random), number(random));
        let (int, text) = (random.random_ratio(5, 6).then_some(int), random.random_ratio(5, 6).then_some(text));
        let action = match random.random_range(0..40) {
            0..5 => Action::SetStatic(int),
            5..14 => Action::Insert(row, int, text),
            14..19 => Action::Update(row, Change::A(int)),
            19..23 => Action::Update(row, Change::B(text)),
            23..26 => Action::Update(row, Change::AddTag(key)),
            26 => Action::Update(row, Change::RemoveTag(key)),
            27..29 => Action::Update(row, Change::ReplaceTags(int)),
            29..33 => Action::Update(row, Change::Entry(key, int)),
            33..36 => Action::DeleteRow(row),
            36..39 => Action::DeleteRange(key - 1..=number(random) + 1),
            _ => Action::DeletePartition,
        };
        let ttl_seconds = *[0, 0, 0, 0, 150, 350].choose(random).unwrap();
        Self { partition: partition(random), timestamp, ttl_seconds, action }
    }

    pub fn to_cql(&self, table: &str) -> String {
        let (Self { partition: (p, q), timestamp, ttl_seconds, action }, null) = (self, || "null".to_owned());
        let int = |value: &Option<i32>| value.map_or_else(null, |value| value.to_string());
        let text = |value: &Option<&str>| value.map_or_else(null, |value| format!("'{value}'"));
        let using = format!("USING TIMESTAMP {timestamp} AND TTL {ttl_seconds}");
        let partition = format!("WHERE p = {p} AND q = {q}");
        let delete = format!("DELETE FROM {table} USING TIMESTAMP {timestamp} {partition}");
        match action {
            Action::SetStatic(s) => format!("UPDATE {table} {using} SET s = {} {partition}", int(s)),
            Action::Insert((c, d), a, b) => {
                format!(
                    "INSERT INTO {table} (p, q, c, d, a, b) VALUES ({p}, {q}, {c}, '{d}', {}, {}) {using}",
                    int(a),
                    text(b)
                )
            }
            Action::Update((c, d), change) => {
                let assignment = match change {
                    Change::A(a) => format!("a = {}", int(a)),
                    Change::B(b) => format!("b = {}", text(b)),
                    Change::AddTag(tag) => format!("tags = tags + {{{tag}}}"),
                    Change::RemoveTag(tag) => format!("tags = tags - {{{tag}}}"),
                    Change::ReplaceTags(tag) => format!("tags = {}", tag.map_or_else(null, |tag| format!("{{{tag}}}"))),
                    Change::Entry(key, value) => format!("m[{key}] = {}", int(value)),
                };
                format!("UPDATE {table} {using} SET {assignment} {partition} AND c = {c} AND d = '{d}'")
            }
            Action::DeleteRow((c, d)) => format!("{delete} AND c = {c} AND d = '{d}'"),
            Action::DeleteRange(range) => format!("{delete} AND c >= {} AND c < {}", range.start(), range.end() + 1),
            Action::DeletePartition => delete,
        }
    }
}
