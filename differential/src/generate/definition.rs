//! DDL over so few names that statements keep meeting what earlier ones made, and the reads that show the result.

use super::Dice;
use super::schema::native;
use crate::case::{Case, Kind};

/// The servers' defaults for these differ, so each table gives them.
const STORAGE: &str = "compaction = {'class': 'SizeTieredCompactionStrategy'} \
                       AND compression = {'class': 'LZ4Compressor', 'chunk_length_in_kb': 16}";

const OPTIONS: &str = "comment = 'it''s'|gc_grace_seconds = 60|gc_grace_seconds = -1|gc_grace_seconds = 'x'|\
    default_time_to_live = 100|default_time_to_live = 700000000|bloom_filter_fp_chance = 0.001|\
    bloom_filter_fp_chance = 0|crc_check_chance = 0.5|crc_check_chance = 2|min_index_interval = 9999|\
    max_index_interval = 8192|memtable_flush_period_in_ms = 3600000|read_repair = 'none'|cdc = 'x'|\
    speculative_retry = '95PERCENTILE'|speculative_retry = 'max(10ms,90.5p)'|speculative_retry = 'soon'|\
    additional_write_policy = 'always'|allow_auto_snapshot = false|incremental_backups = false|nope = 1|\
    caching = {'keys': 'none', 'rows_per_partition': 10}|caching = {'rows': 1}|caching = 'ALL'|\
    compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_size': 1, 'min_threshold': 6}|\
    compaction = {'class': 'UnifiedCompactionStrategy', 'scaling_parameters': 'L10', 'enabled': false}|\
    compaction = {'class': 'SizeTieredCompactionStrategy', 'min_threshold': 1}|compaction = {'class': 'Nope'}|\
    compaction = {'class': 'SizeTieredCompactionStrategy', 'fanout_size': 1}|compression = {'enabled': false}|\
    compression = {'class': 'ZstdCompressor', 'chunk_length_in_kb': 64}|compression = {'chunk_length_in_kb': 4}|\
    compression = {'class': 'LZ4Compressor', 'chunk_length_in_kb': 3}";

/// A table that is never dropped, so that a statement with a bad option has no other fault.
pub fn lasting_table(keyspace: &str) -> String {
    format!("CREATE TABLE {keyspace}.lasting (k int PRIMARY KEY) WITH {STORAGE}")
}

pub fn case(dice: &Dice, keyspace: &str) -> Case {
    let author = Author { dice, keyspace };
    match dice.below(10) {
        0 => Case { page_size: Some(dice.pick(&[1, 3, 100])), ..Case::plain(Kind::Describe, author.describe()) },
        1 => Case::plain(Kind::Select, author.schema_query()),
        _ => Case::plain(Kind::Define, author.definition()),
    }
}

struct Author<'a> {
    dice: &'a Dice,
    keyspace: &'a str,
}

impl Author<'_> {
    fn definition(&self) -> String {
        let (dice, keyspace) = (self.dice, self.keyspace);
        let (table, user_type, column) = (self.table(), self.user_type(), self.column());
        let (if_exists, if_not_exists) = (dice.maybe(25, "IF EXISTS "), dice.maybe(25, "IF NOT EXISTS "));
        let alter = format!("ALTER TABLE {}{table}", dice.maybe(15, "IF EXISTS "));
        match dice.below(40) {
            0..9 => format!("CREATE TABLE {if_not_exists}{table} {}", self.table_body()),
            9 => format!("DROP TABLE {if_exists}{table}"),
            10..14 => format!("{alter} ADD {if_not_exists}({})", dice.list(1..=2, || self.declaration(self.column()))),
            14..17 => format!("{alter} DROP {if_exists}{column} USING TIMESTAMP 1000"),
            17 => format!("{alter} RENAME {if_exists}{column} TO {}", self.column()),
            18..23 => format!("ALTER TABLE {keyspace}.lasting WITH {}", dice.word(OPTIONS)),
            23..27 => {
                let fields = dice.list(1..=2, || format!("{} {}", self.column(), self.type_name(1)));
                format!("CREATE TYPE {if_not_exists}{user_type} ({fields})")
            }
            27 | 28 => format!("ALTER TYPE {if_exists}{user_type} ADD {if_not_exists}{column} {}", self.type_name(1)),
            29 => format!("ALTER TYPE {user_type} RENAME {if_exists}{column} TO {}", self.column()),
            30 => format!("DROP TYPE {if_exists}{user_type}"),
            31..37 => {
                let target = if dice.percent(70) {
                    column.into()
                } else {
                    format!("{}({column})", dice.word("keys|values|entries|full"))
                };
                let using = dice
                    .word("||| USING 'sai'| USING 'StorageAttachedIndex'| USING 'legacy_local_table'| USING 'nope'");
                format!("CREATE INDEX {if_not_exists}{}ON {table} ({target}){using}", dice.word("||i |j "))
            }
            37 => format!("DROP INDEX {if_exists}{keyspace}.{}", dice.word("i|j|a_d_idx")),
            38 => format!("TRUNCATE {table}"),
            _ => {
                let options = "durable_writes = false|durable_writes = true|nope = 1|replication = {'class': 'Nope'}|\
                    replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1}|\
                    replication = {'class': 'NetworkTopologyStrategy', 'nowhere': 1}|\
                    replication = {'class': 'SimpleStrategy', 'replication_factor': '1'}|\
                    replication = {'class': 'SimpleStrategy', 'replication_factor': 'x'}";
                format!("ALTER KEYSPACE {if_exists}{keyspace} WITH {}", dice.word(options))
            }
        }
    }

    fn table_body(&self) -> String {
        let dice = self.dice;
        let key_column =
            |name| if dice.percent(75) { format!("{name} {}", native(dice, false)) } else { self.declaration(name) };
        let others = ["d", "\"E\""].into_iter().filter(|_| dice.percent(80)).map(|name| self.declaration(name));
        let columns: Vec<_> = ["a", "b", "c"].into_iter().map(key_column).chain(others).collect();
        let key = dice.word("a|a, b|a, b|(a, b)|(a, b), c|a, b, c|a, c, b|a, a|a, nope");
        let order = format!("CLUSTERING ORDER BY ({}) AND ", dice.word("b DESC|c DESC|b ASC, c DESC"));
        format!("({}, PRIMARY KEY ({key})) WITH {}{STORAGE}", columns.join(", "), dice.maybe(25, &order))
    }

    fn declaration(&self, name: &str) -> String {
        format!("{name} {}{}", self.type_name(2), self.dice.maybe(12, " STATIC"))
    }

    fn type_name(&self, depth: usize) -> String {
        let inner = || self.type_name(depth - 1);
        let name = match self.dice.below(if depth == 0 { 12 } else { 20 }) {
            0..10 => return if self.dice.percent(4) { "counter".into() } else { native(self.dice, false).to_string() },
            10 | 11 => self.dice.word("u|w").to_owned(),
            12..16 => format!("{}<{}>", self.dice.word("list|set"), inner()),
            16 | 17 => format!("map<{}, {}>", inner(), inner()),
            18 => format!("tuple<{}>", self.dice.list(1..=2, inner)),
            _ => format!("vector<int, {}>", self.dice.below(4)),
        };
        if self.dice.percent(50) { format!("frozen<{name}>") } else { name }
    }

    fn describe(&self) -> String {
        let keyspace = self.keyspace;
        let subject = match self.dice.below(7) {
            0 | 1 => format!("{}KEYSPACE {keyspace}", self.dice.maybe(20, "ONLY ")),
            2 => keyspace.to_owned(),
            3 | 4 => format!("{}{}", self.dice.maybe(60, "TABLE "), self.table()),
            5 => format!("TYPE {}", self.user_type()),
            _ => format!("{}{keyspace}.i", self.dice.maybe(60, "INDEX ")),
        };
        format!("DESCRIBE {subject}")
    }

    fn schema_query(&self) -> String {
        let options = "table_name, additional_write_policy, allow_auto_snapshot, bloom_filter_fp_chance, caching, cdc, \
            comment, compaction, compression, crc_check_chance, dclocal_read_repair_chance, default_time_to_live, \
            extensions, flags, gc_grace_seconds, incremental_backups, max_index_interval, memtable, \
            memtable_flush_period_in_ms, min_index_interval, read_repair, read_repair_chance, speculative_retry";
        let table = self.dice.word(
            "keyspaces|tables|tables|columns|columns|types|indexes|dropped_columns|views|functions|aggregates|triggers",
        );
        let columns = match table {
            "tables" => options,
            // Gyre has merge_func too.
            "aggregates" => "aggregate_name, argument_types, final_func, initcond, return_type, state_func, state_type",
            _ => "*",
        };
        format!("SELECT {columns} FROM system_schema.{table} WHERE keyspace_name = '{}'", self.keyspace)
    }

    fn table(&self) -> String {
        format!("{}.{}", self.keyspace, self.dice.word("a|a|\"B\"|c"))
    }

    fn user_type(&self) -> String {
        format!("{}.{}", self.keyspace, self.dice.word("u|w"))
    }

    fn column(&self) -> &'static str {
        self.dice.word("a|b|c|d|d|\"E\"|f|g")
    }
}
