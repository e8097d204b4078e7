//! The rows: customers' orders of about 200 bytes, each a function of the seed and its number.
//!
//! Consecutive rows belong to different customers, as orders that arrive over time would.

use anyhow::{Result, ensure};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use scylla::value::{CqlTimestamp, CqlValue};

pub const COLUMNS: &str = "(customer text, id bigint, status text, parcel text, cents bigint, placed timestamp, \
                           email text, note text, PRIMARY KEY (customer, id))";
pub const ROWS_PER_CUSTOMER: u64 = 100;
pub const ROWS_PER_PARCEL: u64 = 5;
pub const STATUSES: [&str; 5] = ["PLACED", "PAID", "PACKED", "SHIPPED", "DELIVERED"];
const VOCABULARY_WORDS: usize = 20_000;
const FIRST_ORDER_MS: i64 = 1_700_000_000_000;

pub struct Data {
    pub rows: u64,
    seed: u64,
    words: Vec<String>,
}

impl Data {
    pub fn new(rows: u64, seed: u64) -> Result<Self> {
        ensure!(rows > 0 && rows.is_multiple_of(ROWS_PER_CUSTOMER), "--rows must be a multiple of {ROWS_PER_CUSTOMER}");
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let word = |_| (0..random.random_range(2..10)).map(|_| random.random_range('a'..='z')).collect();
        Ok(Self { rows, seed, words: (0..VOCABULARY_WORDS).map(word).collect() })
    }

    /// In the order of [`COLUMNS`].
    pub fn row(&self, row: u64) -> Vec<CqlValue> {
        let mut random = self.random(row);
        let cents = random.random_range(100..100_000);
        let placed = FIRST_ORDER_MS + row as i64 * 50 + random.random_range(0..50);
        let email = format!("{}.{}@{}.example", self.word(&mut random), self.word(&mut random), self.word(&mut random));
        let (mut note, length) = (String::with_capacity(180), random.random_range(70..170));
        while note.len() < length {
            note.extend([self.word(&mut random), " "]);
        }
        vec![
            self.customer(row),
            self.id(row),
            self.status(row),
            self.parcel(row),
            CqlValue::BigInt(cents),
            CqlValue::Timestamp(CqlTimestamp(placed)),
            CqlValue::Text(email),
            CqlValue::Text(note),
        ]
    }

    /// Some columns of a row that is drawn evenly from the whole table.
    pub fn of_any_row<const N: usize>(&self, request: u64, columns: [fn(&Self, u64) -> CqlValue; N]) -> Vec<CqlValue> {
        let row = self.random(!request).random_range(0..self.rows);
        columns.map(|column| column(self, row)).into()
    }

    pub fn customer(&self, row: u64) -> CqlValue {
        CqlValue::Text(format!("C{:010x}", self.label(row % self.customers())))
    }

    pub fn id(&self, row: u64) -> CqlValue {
        CqlValue::BigInt(row as i64)
    }

    pub fn status(&self, row: u64) -> CqlValue {
        let turn = row / self.customers() + row % self.customers();
        CqlValue::Text(STATUSES[turn as usize % STATUSES.len()].to_owned())
    }

    pub fn parcel(&self, row: u64) -> CqlValue {
        CqlValue::Text(format!("P{:010x}", self.label(row / ROWS_PER_PARCEL)))
    }

    fn customers(&self) -> u64 {
        self.rows / ROWS_PER_CUSTOMER
    }

    /// Scatters numbers over 40 bits. The factor is odd, so no two get the same label.
    fn label(&self, number: u64) -> u64 {
        number.wrapping_add(self.seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) % (1 << 40)
    }

    /// The n-th word is used about 1/n as often as the first, as in real text.
    fn word(&self, random: &mut Xoshiro256PlusPlus) -> &str {
        &self.words[(VOCABULARY_WORDS as f64).powf(random.random()) as usize - 1]
    }

    fn random(&self, number: u64) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.seed.rotate_left(40) ^ number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_have_the_stated_size_and_the_queries_their_stated_matches() {
        let data = Data::new(2000, 7).unwrap();
        let rows: Vec<_> = (0..data.rows).map(|row| data.row(row)).collect();
        let bytes: usize = rows.iter().flatten().map(|value| value.as_text().map_or(8, String::len)).sum();
        assert!((190..=210).contains(&(bytes / rows.len())), "{} bytes a row", bytes / rows.len());
        for sample in rows.iter().step_by(97) {
            let sharing =
                |columns: &[usize]| rows.iter().filter(|row| columns.iter().all(|&c| row[c] == sample[c])).count();
            assert_eq!([sharing(&[0, 1]), sharing(&[0, 2]), sharing(&[3])], [1, 20, 5]);
        }
    }
}
