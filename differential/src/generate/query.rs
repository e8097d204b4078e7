//! SELECT, and the relations of a WHERE clause.

use gyre_model::{Column, ColumnKind, CqlType};

use super::Pen;
use super::selector::is_inexact;
use super::value::integer;
use crate::case::{Case, Kind};

impl Pen<'_> {
    pub fn query(&self) -> Case {
        let (dice, table) = (self.dice, self.table);
        let (is_keyed, is_distinct, is_grouped) = (dice.percent(55), dice.percent(6), dice.percent(10));
        let mut relations = if is_keyed { self.partition(25) } else { self.token_range() };
        // Cassandra takes an empty range of tokens for a wrapping one if the key is restricted too.
        let (spares_key, mut filters) = (!is_keyed && !relations.is_empty(), false);
        if !is_distinct && dice.percent(if is_keyed { 55 } else { 12 }) || self.slips() {
            relations.extend(self.slice(dice.below(table.clustering().len() + 1), 25, 70));
            filters = !is_keyed;
        }
        if dice.percent(if is_distinct {
            10
        } else if is_keyed {
            20
        } else {
            50
        }) {
            relations.extend(dice.several(1..=1 + dice.below(2), || self.filter(spares_key)));
            filters = true;
        }

        let selection = if is_distinct {
            let is_shown = |column: &&Column| match column.kind {
                ColumnKind::PartitionKey => !self.slips(),
                ColumnKind::Static => dice.percent(50),
                _ => self.slips(),
            };
            let columns: Vec<_> = table.columns().iter().filter(is_shown).cloned().collect();
            format!("DISTINCT {}", if columns.is_empty() { "*".into() } else { self.names(&columns) })
        } else {
            self.selection(if is_grouped { 70 } else { 10 })
        };
        // To sort, Cassandra computes the selection for rows past the limit, and fails if it fails on one of those.
        let may_fail = ["blob_as_", "/", "%", "log", "cast(", "{"].iter().any(|part| selection.contains(part));
        let is_ordered = is_keyed && !may_fail && !table.clustering().is_empty() && dice.percent(30) || self.slips();
        // Across partitions, Cassandra orders JSON * by its text.
        let json = if is_inexact(&selection) || is_ordered && selection == "*" { "" } else { dice.maybe(10, "JSON ") };
        let mut text = format!("SELECT {json}{selection} FROM {table}");
        if !relations.is_empty() {
            text += &format!(" WHERE {}", relations.join(" AND "));
        }
        if is_grouped {
            let len = table.partition_key().len() + dice.below(table.clustering().len() + 1);
            text +=
                &format!(" GROUP BY {}", self.names(&table.columns()[usize::from(len > 1 && dice.percent(15))..len]));
        }
        if is_ordered {
            text += &format!(" ORDER BY {}", self.ordering());
        }
        for (clause, chance) in [("PER PARTITION LIMIT", 12), ("LIMIT", 25)] {
            if dice.percent(chance) {
                text += &format!(" {clause} {}", self.number(&CqlType::Int, dice.pick(&[1, 1, 2, 2, 3, 5, 10])));
            }
        }
        text += dice.maybe(if filters { 75 } else { 5 }, " ALLOW FILTERING");
        let page_size = dice.pick(&[None, None, Some(5000), Some(5000), Some(1), Some(2), Some(3), Some(7)]);
        Case { page_size, ..self.case(Kind::Select, &[text]) }
    }

    /// Each column of the partition key, by `IN` with a chance of `many` percent.
    pub fn partition(&self, many: usize) -> Vec<String> {
        let given = self.table.partition_key().iter().filter(|_| !self.slips());
        given.map(|column| self.equality(column, many)).collect()
    }

    /// The first `depth` clustering columns, and with a chance of `bounded` percent bounds on those after them.
    pub fn slice(&self, depth: usize, many: usize, bounded: usize) -> Vec<String> {
        let (fixed, rest) = self.table.clustering().split_at(depth);
        let mut relations: Vec<_> = if depth > 0 && many > 0 && self.dice.percent(12) {
            let tuple = CqlType::Tuple(fixed.iter().map(|column| column.cql_type.clone()).collect());
            let right = match self.dice.below(5) {
                0 if self.prepared => format!("IN {}", self.list_marker(&tuple)),
                0..3 => format!("IN ({})", self.dice.list(1..=3, || self.tuple(fixed))),
                _ => format!("= {}", self.tuple(fixed)),
            };
            vec![format!("({}) {right}", self.names(fixed))]
        } else {
            fixed.iter().filter(|_| !self.slips()).map(|column| self.equality(column, many)).collect()
        };
        if !rest.is_empty() && self.dice.percent(bounded) {
            let as_tuples = self.dice.percent(35);
            for operators in self.dice.pick(&[&[">|>="][..], &["<|<="], &[">|>=", "<|<="]]) {
                let (operator, columns) = (self.dice.word(operators), &rest[..=self.dice.below(rest.len())]);
                relations.push(match as_tuples != self.slips() {
                    true => format!("({}) {operator} {}", self.names(columns), self.tuple(columns)),
                    false => format!("{} {operator} {}", self.name(&rest[0]), self.term_near(&rest[0])),
                });
            }
        }
        relations
    }

    /// A relation on any column.
    pub fn filter(&self, spares_key: bool) -> String {
        let is_wanted = |column: &&Column| match column.kind {
            ColumnKind::PartitionKey if spares_key => false,
            // There Cassandra's CONTAINS finds deleted elements, and misses others between pages.
            ColumnKind::Static if column.cql_type.is_multi_cell() => false,
            _ => !column.is_primary_key() || self.dice.percent(40),
        };
        let column = self.dice.one_of(self.table.columns().iter().filter(is_wanted)).expect("every table has one");
        let (name, cql_type) = (self.name(column), &column.cql_type);
        // Beside SAI, Cassandra misjudges the elements of a frozen collection.
        let by_element = cql_type.is_multi_cell() && !self.slips() || !self.has_indexes && self.dice.percent(40);
        match (cql_type, self.dice.below(3)) {
            (CqlType::Map { key, .. }, 0) if by_element => format!("{name} CONTAINS KEY {}", self.key_term(key)),
            (CqlType::Map { key, value, .. }, 1) if by_element => {
                format!("{name}[{}] = {}", self.key_term(key), self.key_term(value))
            }
            (CqlType::List { element, .. } | CqlType::Set { element, .. } | CqlType::Map { value: element, .. }, _)
                if by_element =>
            {
                format!("{name} CONTAINS {}", self.key_term(element))
            }
            _ if self.slips() => format!("{name} {} 1", self.dice.word("CONTAINS|CONTAINS KEY")),
            (_, 0) => format!("{name} {} {}", self.dice.word("<|<=|>|>="), self.term_near(column)),
            _ => self.equality(column, 15),
        }
    }

    fn equality(&self, column: &Column, many: usize) -> String {
        let (name, cql_type) = (self.name(column), &column.cql_type);
        match self.dice.percent(if self.conditional { many / 4 } else { many }) {
            true => format!("{name} IN {}", self.terms(cql_type)),
            false => format!("{name} {} {}", if self.slips() { ">" } else { "=" }, self.key_of(column)),
        }
    }

    fn term_near(&self, column: &Column) -> String {
        self.limit_term(&column.cql_type, 65)
    }

    fn tuple(&self, columns: &[Column]) -> String {
        format!(
            "({})",
            columns.iter().map(|column| self.limit_term(&column.cql_type, 85)).collect::<Vec<_>>().join(", ")
        )
    }

    fn token_range(&self) -> Vec<String> {
        let key = self.table.partition_key();
        let bound = |operators: &&str| {
            let token = match self.dice.percent(50) {
                true => format!("token{}", self.tuple(key)),
                false => {
                    self.put(integer(&CqlType::BigInt, self.dice.pick(&[i64::MIN, -1 << 62, 0, 1 << 62, i64::MAX])))
                }
            };
            let columns = if self.slips() { &self.table.columns()[1..2] } else { key };
            format!("token({}) {} {token}", self.names(columns), self.dice.word(operators))
        };
        let bounds = self.dice.pick(&[&[">|>=|="][..], &["<|<="], &[">|>=", "<|<="]]);
        if self.dice.percent(25) { bounds.iter().map(bound).collect() } else { Vec::new() }
    }

    fn ordering(&self) -> String {
        let (clustering, reversed) = (self.table.clustering(), self.dice.percent(70));
        let columns = match clustering.len() {
            0 => std::slice::from_ref(self.any_column()),
            len => &clustering[usize::from(len > 1 && self.dice.percent(15))..len],
        };
        let direction = |column: &Column| if (column.descending != reversed) != self.slips() { "DESC" } else { "ASC" };
        let parts = columns
            .iter()
            .take(1 + self.dice.below(3))
            .map(|column| format!("{} {}", self.name(column), direction(column)));
        parts.collect::<Vec<_>>().join(", ")
    }
}
