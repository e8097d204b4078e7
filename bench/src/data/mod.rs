//! The rows, each a function of the seed and its number.
//!
//! Every [`Schema`] has columns in the same roles, so each statement is written once, with a role's name in braces:
//!
//! | Role | Its values |
//! |---|---|
//! | `{order}` | The clustering column, which rises with a row's position in its partition |
//! | `{common}` | Few, each in [`ROWS_PER_COMMON`] rows of every partition |
//! | `{rare}` | Each in [`ROWS_PER_RARE`] rows, of different partitions |
//! | `{number}` | Evenly spaced, each in one row, and scattered over the table |
//! | `{name}` | Text that begins with a tag, which [`ROWS_PER_TAG`] rows share |

mod orders;
mod readings;

use std::sync::LazyLock;

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::{RngExt, SeedableRng};
use scylla::value::CqlValue;

pub const SCHEMAS: [&Schema; 2] = [&orders::ORDERS, &readings::READINGS];
/// The smaller tables of slow workloads then have whole partitions too.
pub const ROWS_MULTIPLE: u64 = 10_000;
pub const ROWS_PER_COMMON: usize = 20;
pub const ROWS_PER_RARE: usize = 5;
pub const ROWS_PER_TAG: usize = 10;
const TAG_LETTERS: u32 = 7;
/// A prime, so that multiplying by it permutes the numbers below any smaller modulus.
const SCATTER: u64 = 2_654_435_761;

static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut random = Random::seed_from_u64(0);
    let word = |_| (0..random.random_range(2..10)).map(|_| random.random_range('a'..='z')).collect();
    (0..20_000).map(word).collect()
});

pub struct Schema {
    pub name: &'static str,
    /// What stands for each role, and for each part of a statement that depends on the columns.
    phrases: &'static [(&'static str, &'static str)],
    rows_per_partition: u64,
    /// From a label of 40 bits, as is `rare`.
    key: fn(u64) -> Vec<CqlValue>,
    order: fn(u64) -> CqlValue,
    common: fn(usize) -> CqlValue,
    rare: fn(u64) -> CqlValue,
    number: fn(u64) -> CqlValue,
    /// Adds the columns that have no role.
    rest: fn(&mut Random, &mut Vec<CqlValue>),
}

#[derive(Clone, Copy)]
pub struct Data {
    pub schema: &'static Schema,
    pub rows: u64,
    pub partitions: u64,
    pub seed: u64,
    /// Whether the n-th partition is chosen about 1/n as often as the first.
    pub skewed: bool,
}

#[derive(Clone, Copy)]
pub struct Row {
    pub number: u64,
    pub partition: u64,
    pub position: u64,
}

impl Data {
    pub fn new(schema: &'static Schema, rows: u64, seed: u64) -> Self {
        Self { schema, rows, partitions: rows / schema.rows_per_partition, seed, skewed: false }
    }

    /// Replaces the roles in a statement with this schema's columns.
    pub fn expand(&self, template: &str) -> String {
        self.schema.phrases.iter().fold(template.to_owned(), |text, (role, phrase)| text.replace(role, phrase))
    }

    pub fn rows_per_partition(&self) -> u64 {
        self.rows / self.partitions
    }

    /// Consecutive rows belong to different partitions, as rows that arrive over time would.
    pub fn row(&self, number: u64) -> Row {
        self.row_at(number % self.partitions, number / self.partitions)
    }

    pub fn row_at(&self, partition: u64, position: u64) -> Row {
        Row { number: position * self.partitions + partition, partition, position }
    }

    /// The row that an insert with this number adds.
    pub fn inserted(&self, number: u64) -> Row {
        match self.skewed {
            true => Row { number, partition: self.drawn(number).partition, position: number },
            false => self.row(number),
        }
    }

    /// The row of a loaded table that the request with this number is about.
    pub fn drawn(&self, request: u64) -> Row {
        let mut random = self.random(!request);
        let partition = match self.skewed {
            true => zipf(&mut random, self.partitions),
            false => random.random_range(0..self.partitions),
        };
        self.row_at(partition, random.random_range(0..self.rows_per_partition()))
    }

    /// For the markers of `{insert}`.
    pub fn columns(&self, row: Row) -> Vec<CqlValue> {
        let word = word(&mut self.random(self.label(row.number / ROWS_PER_RARE as u64)));
        let name = CqlValue::Text([&self.tag(row), " ", word].concat());
        let mut values = self.key(row);
        values.reserve(10);
        values.extend([self.order(row.position), self.common(row), self.rare(row), self.number(self.rank(row)), name]);
        (self.schema.rest)(&mut self.random(row.number), &mut values);
        values
    }

    /// For the markers of `{key}`.
    pub fn key(&self, row: Row) -> Vec<CqlValue> {
        (self.schema.key)(self.label(row.partition))
    }

    pub fn order(&self, position: u64) -> CqlValue {
        (self.schema.order)(position)
    }

    pub fn common(&self, row: Row) -> CqlValue {
        let values = self.schema.rows_per_partition as usize / ROWS_PER_COMMON;
        (self.schema.common)((row.position + row.partition) as usize % values)
    }

    pub fn rare(&self, row: Row) -> CqlValue {
        (self.schema.rare)(self.label(row.number / ROWS_PER_RARE as u64))
    }

    /// A row's place in the order of `{number}`.
    pub fn rank(&self, row: Row) -> u64 {
        row.number % self.rows * (SCATTER % self.rows) % self.rows
    }

    pub fn number(&self, rank: u64) -> CqlValue {
        (self.schema.number)(rank)
    }

    pub fn tag(&self, row: Row) -> String {
        let scattered = (row.number / ROWS_PER_TAG as u64 + 1) * SCATTER;
        (0..TAG_LETTERS).map(|place| char::from(b'a' + (scattered / 26u64.pow(place) % 26) as u8)).collect()
    }

    /// Scatters numbers over 40 bits. The factor is odd, so no two get the same label.
    fn label(&self, number: u64) -> u64 {
        number.wrapping_add(self.seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) % (1 << 40)
    }

    fn random(&self, number: u64) -> Random {
        Random::seed_from_u64(self.seed.rotate_left(40) ^ number)
    }
}

/// As in real text, a few words are most of it.
fn word(random: &mut Random) -> &'static str {
    &WORDS[zipf(random, WORDS.len() as u64) as usize]
}

/// A number below `count`, where n comes about 1/(n + 1) as often as zero.
fn zipf(random: &mut Random, count: u64) -> u64 {
    (((count + 1) as f64).powf(random.random()) as u64).min(count) - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_role_has_its_stated_matches() {
        for schema in SCHEMAS {
            let data = Data::new(schema, ROWS_MULTIPLE, 7);
            let rows: Vec<Row> = (0..data.rows).map(|number| data.row(number)).collect();
            assert_eq!(data.columns(rows[0]).len(), data.expand("{insert}").matches('?').count());
            for sample in (0..5).map(|request| data.drawn(request)) {
                let count = |shares: &dyn Fn(Row) -> bool| rows.iter().filter(|&&row| shares(row)).count();
                let has_key = |row| data.key(row) == data.key(sample);
                assert_eq!(count(&|row| has_key(row) && data.common(row) == data.common(sample)), ROWS_PER_COMMON);
                assert_eq!(count(&|row| data.rare(row) == data.rare(sample)), ROWS_PER_RARE);
                assert_eq!(count(&|row| data.rank(row) == data.rank(sample)), 1);
                assert_eq!(count(&|row| data.tag(row) == data.tag(sample)), ROWS_PER_TAG);
            }
        }
    }

    #[test]
    fn an_order_has_about_200_bytes() {
        let data = Data::new(SCHEMAS[0], ROWS_MULTIPLE, 7);
        let values = (0..1000).flat_map(|number| data.columns(data.row(number)));
        let bytes = values.map(|value| value.as_text().map_or(8, String::len)).sum::<usize>() / 1000;
        assert!((190..=210).contains(&bytes), "{bytes} bytes a row");
    }

    #[test]
    fn skew_sends_half_of_the_requests_to_a_hundredth_of_the_partitions() {
        let data = Data { skewed: true, ..Data::new(SCHEMAS[0], 1_000_000, 7) };
        let hot = (0..2000).filter(|&request| data.drawn(request).partition < data.partitions / 100).count();
        assert!((900..1100).contains(&hot), "{hot} of 2000");
    }
}
