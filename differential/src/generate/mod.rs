//! Workloads: a schema and the statements to run on it, all decided by the seed and the workload's number.
//!
//! Most statements are meant to be valid. Here and there a generator slips on purpose, with a wrong name, type or
//! clause, and it never needs to know the right answer: Cassandra has that.

mod condition;
mod definition;
mod dice;
mod pen;
mod query;
mod schema;
mod selector;
mod value;
mod write;

use gyre_model::Table;

use crate::case::{Case, Kind};
use dice::Dice;
use pen::Pen;
pub use write::TTL_STEP_SECONDS;

/// One workload in so many is of DDL alone.
const DDL_INTERVAL: u32 = 12;
/// One workload in so many is of conditional writes.
const CONDITIONAL_INTERVAL: u32 = 6;
const EPISODES: usize = 5;
const STATEMENTS_PER_EPISODE: usize = 320;
/// Cassandra flushes its schema at each change, so these few take as long as all the episodes of another workload.
const STATEMENTS_OF_DDL: usize = 100;
/// Cassandra keeps the time at which a column was dropped in milliseconds.
const TIMESTAMP_STEP: i64 = 1000;

pub struct Workload {
    pub number: u32,
    pub keyspace: String,
    /// The statements that create its table, with types and indexes.
    pub schema: Vec<String>,
    /// None for a workload of DDL.
    table: Option<Table>,
    dice: Dice,
    timestamp: i64,
}

impl Workload {
    pub fn new(seed: u32, number: u32) -> Self {
        let (keyspace, dice) =
            (format!("differential_{seed}_{number}"), Dice::new(u64::from(seed) << 32 | u64::from(number)));
        let (table, schema) = (number % DDL_INTERVAL != 1).then(|| schema::table(&dice, &keyspace)).unzip();
        let schema = schema.unwrap_or_else(|| vec![definition::lasting_table(&keyspace)]);
        Self { number, keyspace, schema, table, dice, timestamp: 1_000_000 }
    }

    pub fn setup(&self) -> Vec<String> {
        let replication = "{'class': 'SimpleStrategy', 'replication_factor': 1}";
        let create = format!("CREATE KEYSPACE {} WITH replication = {replication}", self.keyspace);
        [&[self.teardown(), create], &self.schema[..]].concat()
    }

    pub fn teardown(&self) -> String {
        format!("DROP KEYSPACE IF EXISTS {}", self.keyspace)
    }

    /// What undoes an episode.
    pub fn reset(&self) -> Vec<String> {
        self.table.as_ref().map_or_else(|| self.setup(), |table| vec![format!("TRUNCATE {table}")])
    }

    pub fn drop_indexes(&self) -> Vec<String> {
        let columns = self.table.iter().flat_map(Table::columns);
        columns.map(|column| format!("DROP INDEX IF EXISTS {}.\"t_{}_idx\"", self.keyspace, column.name)).collect()
    }

    /// A query for all that an episode can change.
    pub fn dump(&self) -> Case {
        match &self.table {
            Some(table) => Case::plain(Kind::Select, format!("SELECT * FROM {table}")),
            None => Case::plain(Kind::Describe, format!("DESCRIBE KEYSPACE {}", self.keyspace)),
        }
    }

    pub fn episodes(&self) -> usize {
        if self.table.is_some() { EPISODES } else { 1 }
    }

    /// Statements for an empty table or keyspace. The last episode also alters the table under its data.
    pub fn episode(&mut self, episode: usize) -> Vec<Case> {
        let (mut cases, mut earliest) = (Vec::new(), self.timestamp);
        let has_indexes = self.schema.iter().any(|statement| statement.starts_with("CREATE INDEX"));
        for step in 0..if self.table.is_some() { STATEMENTS_PER_EPISODE } else { STATEMENTS_OF_DDL } {
            self.timestamp += TIMESTAMP_STEP;
            let Some(table) = &mut self.table else {
                cases.push(definition::case(&self.dice, &self.keyspace));
                continue;
            };
            // Conditional writes take their timestamps from each server's clock, so such a workload neither asks for
            // timestamps nor alters its table.
            if self.number % CONDITIONAL_INTERVAL == CONDITIONAL_INTERVAL / 2 {
                let mut pen = Pen::new(&self.dice, table, has_indexes, self.timestamp..=self.timestamp);
                let is_plain = step < 15 && !table.is_counter();
                pen.conditional = !is_plain;
                cases.push(if is_plain { pen.write(false) } else { pen.conditional_write() });
                cases.extend((step % 8 == 7).then(|| self.dump()));
                continue;
            }
            if episode == EPISODES - 1 && step % 80 == 59 {
                cases.extend(
                    schema::evolve(&self.dice, table, has_indexes, self.timestamp)
                        .into_iter()
                        .map(|cql| Case::plain(Kind::Define, cql)),
                );
                earliest = self.timestamp;
                continue;
            }
            let pen = Pen::new(&self.dice, table, has_indexes, earliest + TIMESTAMP_STEP..=self.timestamp);
            cases.push(if self.dice.percent(if step < 25 { 90 } else { 25 }) {
                pen.write(step > STATEMENTS_PER_EPISODE * 3 / 4)
            } else {
                pen.query()
            });
        }
        cases.push(self.dump());
        cases
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_decides_every_statement() {
        let script = |seed| {
            let episodes = |number| Workload::new(seed, number).episode(EPISODES - 1);
            (0..DDL_INTERVAL).flat_map(episodes).map(|case| case.to_string()).collect::<Vec<_>>()
        };
        assert_eq!(script(1), script(1));
        assert_ne!(script(1), script(2));
    }
}
