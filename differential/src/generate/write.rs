//! INSERT, UPDATE, DELETE and batches.

use gyre_model::types::json;
use gyre_model::{Column, ColumnKind, CqlType};
use scylla::statement::batch::BatchType;

use super::value::{has_addresses, integer, value};
use super::{Pen, TIMESTAMP_STEP};
use crate::case::{Bound, Case, Kind, Value};

/// Every time to live is a multiple of this, and far longer than a run.
pub const TTL_STEP_SECONDS: u32 = 10_000;

impl Pen<'_> {
    /// Cassandra leaves open what a deleted counter does when raised again, so counters are deleted only `at_end`.
    pub fn write(&self, at_end: bool) -> Case {
        if self.dice.percent(90) {
            let (kind, statement) = self.modification(at_end);
            return self.case(kind, &[statement]);
        }
        let kinds = [(BatchType::Logged, ""), (BatchType::Unlogged, "UNLOGGED "), (BatchType::Counter, "COUNTER ")];
        let (kind, word) = self.dice.pick(if self.slips() {
            &kinds
        } else if self.table.is_counter() {
            &kinds[1..]
        } else {
            &kinds[..2]
        });
        let statements = self.dice.several(0..=4, || self.modification(at_end).1);
        if self.dice.percent(40) {
            return Case { batch: Some(kind), ..self.case(Kind::Batch, &statements) };
        }
        let may_tie = (word != "COUNTER " || !statements.is_empty())
            && self.table.options.default_ttl_seconds == 0
            && !self.has_lists();
        let using =
            if may_tie && self.dice.percent(15) { format!(" USING {}", self.timestamp()) } else { String::new() };
        self.case(Kind::Batch, &[format!("BEGIN {word}BATCH{using} {} APPLY BATCH", statements.join("; "))])
    }

    pub fn modification(&self, at_end: bool) -> (Kind, String) {
        if self.table.is_counter() && !self.slips() {
            return if at_end { (Kind::Delete, self.delete()) } else { (Kind::Update, self.update()) };
        }
        match self.dice.below(if self.table.is_counter() { 46 } else { 100 }) {
            0..38 => (Kind::Insert, self.insert()),
            38..46 => (Kind::Insert, self.insert_json()),
            46..84 => (Kind::Update, self.update()),
            _ => (Kind::Delete, self.delete()),
        }
    }

    fn insert(&self) -> String {
        let columns = self.inserted();
        let term = |column: &Column| {
            if column.is_primary_key() { self.key_of(column) } else { self.cell_term(&column.cql_type) }
        };
        let terms: Vec<_> = columns.iter().map(term).collect();
        format!(
            "INSERT INTO {} ({}) VALUES ({}){}",
            self.table,
            self.names(&columns),
            terms.join(", "),
            self.using(true)
        )
    }

    fn insert_json(&self) -> String {
        let member = |column: &Column| {
            let mut text = String::new();
            json::write_name(if self.slips() { self.dice.word("nope|v0") } else { &column.name }, &mut text);
            // Cassandra reads a JSON decimal through a double, which only the usual values survive.
            let has_decimals = column.cql_type.any(&|inner| *inner == CqlType::Decimal);
            if self.slips() && !has_addresses(&column.cql_type) && !has_decimals {
                let odd = r#"1|1.5|"1"|"a"|""|true|"true"|null|[]|{}|[1]|[null]|{"f0": 1}|"[1]"|1e2|3000000000"#;
                let odd = self.dice.word(odd);
                return text + if odd == r#""""# && !self.may_be_empty() { "null" } else { odd };
            }
            let usual = if has_decimals {
                100
            } else if column.is_primary_key() {
                85
            } else {
                45
            };
            let given = value(self.dice, &column.cql_type, usual);
            json::write(&column.cql_type, given.bytes(), &mut text);
            text
        };
        let object = format!("{{{}}}", self.inserted().iter().map(member).collect::<Vec<_>>().join(", "));
        let literal = format!("'{}'", object.replace('\'', "''"));
        let term = self.put(Value { literal, bound: Bound::Bytes(object.into()) });
        format!(
            "INSERT INTO {} JSON {term}{}{}",
            self.table,
            self.dice.word("|| DEFAULT NULL| DEFAULT UNSET"),
            self.using(true)
        )
    }

    fn inserted(&self) -> Vec<Column> {
        let statics_only = self.table.has_statics() && self.dice.percent(12);
        let is_given = |column: &&Column| match column.kind {
            ColumnKind::PartitionKey => !self.slips(),
            ColumnKind::Clustering => statics_only == self.slips(),
            ColumnKind::Static => self.dice.percent(if statics_only { 90 } else { 40 }),
            ColumnKind::Regular => !statics_only && self.dice.percent(75),
        };
        self.table
            .columns()
            .iter()
            .filter(is_given)
            .filter(|column| !self.repeats_list(column))
            .chain(self.slips().then(|| self.any_column()))
            .cloned()
            .collect()
    }

    fn update(&self) -> String {
        let columns = self.changed();
        let assignments: Vec<_> = columns.iter().map(|column| self.assignment(column)).collect();
        format!(
            "UPDATE {}{} SET {} WHERE {}",
            self.table,
            self.using(true),
            assignments.join(", "),
            self.row_key(&columns)
        )
    }

    fn assignment(&self, column: &Column) -> String {
        let (name, cql_type, sign) = (self.name(column), &column.cql_type, self.dice.word("+|+|-"));
        let change = |operand: &CqlType| {
            self.read_first.borrow_mut().extend(cql_type.key_type().is_none().then(|| column.clone()));
            match self.dice.percent(25) {
                true => format!("{name} {sign}= {}", self.cell_term(operand)),
                false => format!("{name} = {name} {sign} {}", self.cell_term(operand)),
            }
        };
        let in_parts = cql_type.is_multi_cell() != self.slips();
        match (cql_type, self.dice.below(4)) {
            _ if self.repeats_list(column) => change(cql_type),
            (CqlType::Counter, _) if !self.slips() => change(cql_type),
            (_, 0) if self.conditional && (cql_type.is_number() || cql_type.is_text()) => change(cql_type),
            _ if !in_parts => format!("{name} = {}", self.cell_term(cql_type)),
            (CqlType::List { .. }, 0) => format!("{name} = {} + {name}", self.term(cql_type)),
            (CqlType::List { element: value, .. } | CqlType::Map { value, .. }, 1) => {
                format!(
                    "{} = {}",
                    self.part(column),
                    if is_list(column) { self.term(value) } else { self.cell_term(value) }
                )
            }
            (CqlType::Map { key, .. }, 0 | 2) if sign == "-" => change(&CqlType::set(CqlType::clone(key))),
            (CqlType::User { definition, .. }, 0..3) => {
                let (field, field_type) = self.dice.pick(&definition.fields);
                format!("{name}.{field} = {}", self.cell_term(&field_type))
            }
            (_, 0..3) => change(cql_type),
            _ => format!("{name} = {}", self.cell_term(cql_type)),
        }
    }

    /// Whether the request has given this list items before. Gyre orders a whole list among those in its own way.
    fn repeats_list(&self, column: &Column) -> bool {
        is_list(column) && !self.lists.borrow_mut().insert(column.id)
    }

    /// An element or a field of a column.
    pub fn part(&self, column: &Column) -> String {
        let name = self.name(column);
        self.read_first.borrow_mut().extend(is_list(column).then(|| column.clone()));
        match (&column.cql_type, column.cql_type.key_type()) {
            (CqlType::User { definition, .. }, _) => format!("{name}.{}", self.dice.pick(&definition.fields).0),
            (_, Some(key)) => format!("{name}[{}]", self.key_term(key)),
            _ => format!("{name}[{}]", self.number(&CqlType::Int, self.dice.pick(&[0, 0, 0, 0, 1, 2]))),
        }
    }

    fn delete(&self) -> String {
        let using = self.using(self.slips());
        if self.dice.percent(45) && !self.slips() {
            let depth = self.dice.below(self.table.clustering().len() + 1).max(usize::from(self.dice.percent(50)));
            let mut relations = self.partition(10);
            relations.extend(self.slice(depth.min(self.table.clustering().len()), 10, 80));
            return format!("DELETE FROM {}{using} WHERE {}", self.table, conjunction(&relations));
        }
        let mut columns = self.changed();
        columns.sort_by_key(|column| column.id);
        columns.dedup();
        let target = |column: &&Column| {
            if column.cql_type.is_multi_cell() && self.dice.percent(70) || self.slips() {
                self.part(column)
            } else {
                self.name(column)
            }
        };
        let targets: Vec<_> = columns.iter().map(target).collect();
        format!("DELETE {} FROM {}{using} WHERE {}", targets.join(", "), self.table, self.row_key(&columns))
    }

    /// Columns outside the primary key, seldom one twice: and then with no other mistake, as either might be reported.
    fn changed(&self) -> Vec<&Column> {
        let pick = || self.column_where(|column| !column.is_primary_key()).expect("every table has one");
        let mut columns = self.dice.several(1..=3, pick);
        if self.careless || self.conditional || self.dice.percent(90) {
            columns.sort_by_key(|column| column.id);
            columns.dedup();
        }
        columns
    }

    fn row_key(&self, changed: &[&Column]) -> String {
        let statics_only = changed.iter().all(|column| column.kind == ColumnKind::Static) != self.slips();
        let mut relations = self.partition(10);
        // Cassandra would raise a static counter, or add to a static list, once for each row of an IN.
        let many = if changed.iter().any(|column| column.kind == ColumnKind::Static) { 0 } else { 10 };
        relations.extend(self.slice(if statics_only { 0 } else { self.table.clustering().len() }, many, 0));
        relations.extend(self.slips().then(|| self.filter(false)));
        conjunction(&relations)
    }

    fn using(&self, may_expire: bool) -> String {
        let has_times = !self.table.is_counter() || self.slips();
        let mut parts = Vec::new();
        if has_times && may_expire && self.dice.percent(15) {
            // No two are near each other, so which write expires later does not depend on the second at which it came.
            let steps = if self.dice.percent(15) { 0 } else { 10 + self.timestamps.end() / TIMESTAMP_STEP % 1000 };
            let seconds =
                if self.slips() { self.dice.pick(&[-1, 630_720_001]) } else { steps * i64::from(TTL_STEP_SECONDS) };
            parts.push(format!("TTL {}", self.number(&CqlType::Int, seconds)));
        }
        if has_times
            && !self.conditional
            && self.table.options.default_ttl_seconds == 0
            && !(may_expire && self.has_lists())
            && self.dice.percent(15)
        {
            parts.push(self.timestamp());
        }
        if parts.is_empty() { String::new() } else { format!(" USING {}", parts.join(" AND ")) }
    }

    /// That of a recent statement, so that writes arrive out of order and tie.
    fn timestamp(&self) -> String {
        let earlier = self.timestamps.end() - TIMESTAMP_STEP * self.dice.below(12) as i64;
        format!("TIMESTAMP {}", self.put(integer(&CqlType::BigInt, earlier.max(*self.timestamps.start()))))
    }

    /// Such a table is written in order, because Cassandra orders the items of a whole list by when they arrived.
    fn has_lists(&self) -> bool {
        self.table.columns().iter().any(is_list)
    }
}

fn is_list(column: &Column) -> bool {
    matches!(column.cql_type, CqlType::List { frozen: false, .. })
}

fn conjunction(relations: &[String]) -> String {
    if relations.is_empty() { "nope = 1".into() } else { relations.join(" AND ") }
}
