//! Conditional writes and batches.

use gyre_model::{Column, ColumnKind, CqlType};
use scylla::statement::batch::BatchType;

use super::Pen;
use super::value::null;
use crate::case::{Case, Kind};

impl Pen<'_> {
    pub fn conditional_write(&self) -> Case {
        if self.dice.percent(75) {
            let (kind, statement) = self.member(true);
            return self.case(kind, &[statement]);
        }
        let member = || self.member(self.dice.percent(50)).1;
        let mut statements = self.dice.several(0..=2, member);
        statements.insert(self.dice.below(statements.len() + 1), self.member(true).1);
        let (kind, word) = self.dice.pick(&[(BatchType::Logged, ""), (BatchType::Unlogged, "UNLOGGED ")]);
        if self.dice.percent(40) {
            return Case { batch: Some(kind), ..self.case(Kind::Batch, &statements) };
        }
        let using = if self.slips() { " USING TIMESTAMP 1" } else { "" };
        self.case(Kind::Batch, &[format!("BEGIN {word}BATCH{using} {} APPLY BATCH", statements.join("; "))])
    }

    /// Cassandra reads only the rows that conditions are about, so a change that reads first always has one on its row.
    fn member(&self, is_guarded: bool) -> (Kind, String) {
        self.read_first.take();
        let (kind, statement) = self.modification(false);
        let mut read = self.read_first.take().into_iter().min_by_key(|column| column.kind == ColumnKind::Static);
        if !is_guarded && read.is_none() {
            return (kind, statement);
        }
        if kind == Kind::Insert {
            let at = statement.rfind(" USING ").unwrap_or(statement.len());
            return (kind, format!("{} IF NOT EXISTS{}", &statement[..at], &statement[at..]));
        }
        if self.dice.percent(25) {
            return (kind, statement + " IF EXISTS");
        }
        // Cassandra finds some mistakes only in the conditions that it comes to evaluate.
        let count = if self.careless || self.dice.percent(60) { 1 } else { 2 + self.dice.below(2) };
        let conditions = self.dice.several(count..=count, || self.condition(read.take().as_ref()));
        (kind, format!("{statement} IF {}", conditions.join(" AND ")))
    }

    fn condition(&self, column: Option<&Column>) -> String {
        let is_wanted = |column: &Column| !column.is_primary_key();
        let column = column.or_else(|| self.column_where(is_wanted)).expect("every table has one");
        let (name, cql_type) = (self.name(column), &column.cql_type);
        let (left, cql_type) = match (cql_type, self.dice.below(4)) {
            (CqlType::Map { key, .. }, 0) if self.dice.percent(50) => {
                return format!("{name} CONTAINS KEY {}", self.key_term(key));
            }
            (CqlType::List { element, .. } | CqlType::Set { element, .. } | CqlType::Map { value: element, .. }, 0) => {
                return format!("{name} CONTAINS {}", self.key_term(element));
            }
            (CqlType::List { element, .. }, 1 | 2) => (self.part(column), &**element),
            (CqlType::Map { value, .. }, 1 | 2) if may_compare_values(cql_type) => (self.part(column), &**value),
            (CqlType::User { definition, .. }, 0 | 1) => {
                let (field, field_type) = &definition.fields[self.dice.below(definition.fields.len())];
                (format!("{name}.{field}"), field_type)
            }
            _ if self.slips() && column.kind != ColumnKind::Static && may_compare_values(cql_type) => {
                (self.part(column), cql_type)
            }
            _ => (name, cql_type),
        };
        match self.dice.below(10) {
            0 | 1 => format!("{left} {} {}", self.dice.word("=|!="), self.put(null())),
            2 | 3 => format!("{left} IN {}", self.terms(cql_type)),
            4..7 if self.careless || !cql_type.is_multi_cell() => {
                format!("{left} {} {}", self.dice.word("<|<=|>|>="), self.key_term(cql_type))
            }
            _ => format!("{left} {} {}", self.dice.word("=|!="), self.key_term(cql_type)),
        }
    }
}

/// Cassandra compares the value in `m[k] < v` as if it had the type of the keys, so the two must be ordered alike.
fn may_compare_values(cql_type: &CqlType) -> bool {
    use CqlType::*;
    let CqlType::Map { key, value, .. } = cql_type else { return true };
    key == value || [key, value].iter().all(|half| matches!(***half, Ascii | Text | Blob | Inet | Date | Time))
}
