//! What the generators of writes and queries share: names, terms, and the markers of a prepared statement.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use gyre_model::schema::quoted;
use gyre_model::{Column, ColumnId, ColumnKind, CqlType, Table};

use super::Dice;
use super::value::{container, integer, null, odd_literal, value};
use crate::case::{Bound, Case, Kind, Text, Value};

/// Stands on both sides of a bound value's number until the statement is whole.
const MARK: char = '\u{1}';

/// Writes one statement on a table.
pub struct Pen<'a> {
    pub dice: &'a Dice,
    pub table: &'a Table,
    pub has_indexes: bool,
    /// Those that a write may use. The last is the statement's own.
    pub timestamps: RangeInclusive<i64>,
    pub prepared: bool,
    /// Whether it may make mistakes.
    pub careless: bool,
    /// Whether the request has conditions, so that its statements should all name the same partition.
    pub conditional: bool,
    partition: RefCell<BTreeMap<ColumnId, String>>,
    bound: RefCell<Vec<Value>>,
    /// The lists that the request writes.
    pub lists: RefCell<BTreeSet<ColumnId>>,
    /// The columns that may have to be read before they are changed.
    pub read_first: RefCell<Vec<Column>>,
}

impl<'a> Pen<'a> {
    pub fn new(dice: &'a Dice, table: &'a Table, has_indexes: bool, timestamps: RangeInclusive<i64>) -> Self {
        Self {
            dice,
            table,
            has_indexes,
            timestamps,
            prepared: dice.percent(40),
            careless: dice.percent(25),
            conditional: false,
            partition: RefCell::default(),
            bound: RefCell::default(),
            lists: RefCell::default(),
            read_first: RefCell::default(),
        }
    }

    pub fn case(&self, kind: Kind, statements: &[String]) -> Case {
        let text = |marked: &String| {
            let mut text = Text { cql: String::new(), values: Vec::new() };
            for (at, part) in marked.split(MARK).enumerate() {
                text.cql += if at % 2 == 0 { part } else { "?" };
                if at % 2 == 1 {
                    text.values.push(self.bound.borrow()[part.parse::<usize>().expect("a number")].clone());
                }
            }
            text
        };
        let (statements, timestamp) = (statements.iter().map(text).collect(), *self.timestamps.end());
        Case {
            kind,
            statements,
            prepared: self.prepared,
            batch: None,
            page_size: None,
            timestamp,
            has_indexes: self.has_indexes,
            columns: self.table.columns().to_vec(),
        }
    }

    /// Whether to make a mistake here.
    pub fn slips(&self) -> bool {
        self.careless && self.dice.percent(8)
    }

    /// Whether a slip may give an empty value. Cassandra's SAI leaves those out, and its classic index may fail to flush.
    pub fn may_be_empty(&self) -> bool {
        !self.has_indexes
    }

    pub fn name(&self, column: &Column) -> String {
        if self.slips() && self.dice.percent(25) {
            format!("absent_{}", column.id.0)
        } else {
            quoted(&column.name).into_owned()
        }
    }

    pub fn names(&self, columns: &[Column]) -> String {
        columns.iter().map(|column| self.name(column)).collect::<Vec<_>>().join(", ")
    }

    pub fn any_column(&self) -> &'a Column {
        &self.table.columns()[self.dice.below(self.table.columns().len())]
    }

    /// A column that passes `test`, or by a slip any column.
    pub fn column_where(&self, test: impl Fn(&Column) -> bool) -> Option<&'a Column> {
        if self.slips() {
            Some(self.any_column())
        } else {
            self.dice.one_of(self.table.columns().iter().filter(|column| test(column)))
        }
    }

    pub fn term(&self, cql_type: &CqlType) -> String {
        self.term_of(cql_type, 45)
    }

    /// Mostly one that rows have.
    pub fn key_term(&self, cql_type: &CqlType) -> String {
        self.term_of(cql_type, 85)
    }

    /// For a bound of a range, or a value of an IN. It is never null or unset, which Cassandra lets through there.
    pub fn limit_term(&self, cql_type: &CqlType, usual: usize) -> String {
        if self.slips() { self.odd_term(cql_type) } else { self.sound_term(cql_type, usual) }
    }

    /// For a column of the primary key.
    pub fn key_of(&self, column: &Column) -> String {
        if !self.conditional || column.kind != ColumnKind::PartitionKey || self.slips() {
            return self.key_term(&column.cql_type);
        }
        self.partition.borrow_mut().entry(column.id).or_insert_with(|| self.key_term(&column.cql_type)).clone()
    }

    /// For a cell, which may also be null or left alone.
    pub fn cell_term(&self, cql_type: &CqlType) -> String {
        match self.dice.below(25) {
            0 | 1 => self.put(null()),
            2 if self.prepared => self.bind(Value { literal: "unset".into(), bound: Bound::Unset }),
            _ => self.term(cql_type),
        }
    }

    /// What follows IN.
    pub fn terms(&self, cql_type: &CqlType) -> String {
        if self.prepared && self.dice.percent(40) {
            return self.list_marker(cql_type);
        }
        format!("({})", self.dice.list(usize::from(self.dice.percent(96))..=3, || self.limit_term(cql_type, 70)))
    }

    /// One marker for all values of an IN.
    pub fn list_marker(&self, cql_type: &CqlType) -> String {
        let elements = self.dice.several(usize::from(self.dice.percent(90))..=3, || value(self.dice, cql_type, 70));
        self.bind(container(&CqlType::list(cql_type.clone()), elements))
    }

    pub fn number(&self, cql_type: &CqlType, number: i64) -> String {
        if self.slips() { self.mistake(cql_type) } else { self.put(integer(cql_type, number)) }
    }

    /// As a marker, mostly, if the statement is prepared.
    pub fn put(&self, value: Value) -> String {
        if self.prepared && self.dice.percent(80) { self.bind(value) } else { value.literal }
    }

    fn term_of(&self, cql_type: &CqlType, usual: usize) -> String {
        if self.slips() { self.mistake(cql_type) } else { self.sound_term(cql_type, usual) }
    }

    fn sound_term(&self, cql_type: &CqlType, usual: usize) -> String {
        match (self.dice.below(40), cql_type) {
            (0, number) if number.is_number() && !matches!(number, CqlType::Counter | CqlType::Decimal) => {
                format!(
                    "({number}) {} {} {}",
                    self.put(value(self.dice, number, usual)),
                    self.dice.word("+|-|*"),
                    value(self.dice, number, 100).literal
                )
            }
            // This and the next make no time before 1970 that is within a day, which Cassandra would round up.
            (0, CqlType::TimeUuid) => {
                format!(
                    "{}({})",
                    self.dice.word("minTimeuuid|max_timeuuid"),
                    self.put(value(self.dice, &CqlType::Timestamp, 100))
                )
            }
            (0, CqlType::Blob) => format!("text_as_blob({})", self.put(value(self.dice, &CqlType::Text, usual))),
            (0, CqlType::Timestamp | CqlType::Date) => {
                format!(
                    "({cql_type}) {} {} {}",
                    self.term(cql_type),
                    self.dice.word(if *cql_type == CqlType::Date { "+|-" } else { "+" }),
                    self.dice.word("2d|1mo|1y")
                )
            }
            (1, native) if native.element_type(0).is_none() => {
                format!("({native}) {}", self.put(value(self.dice, native, usual)))
            }
            _ => self.put(value(self.dice, cql_type, usual)),
        }
    }

    fn mistake(&self, cql_type: &CqlType) -> String {
        let bytes = |literal: &str, bytes: &[u8]| Value {
            literal: format!("bytes {literal}"),
            bound: Bound::Bytes(bytes.into()),
        };
        match self.dice.below(if self.prepared { 8 } else { 4 }) {
            0 => self.put(null()),
            1..4 => self.odd_term(cql_type),
            4 => self.bind(Value { literal: "unset".into(), bound: Bound::Unset }),
            5 if self.may_be_empty() => self.bind(bytes("0x", &[])),
            // As a date that would be millions of years back, where Cassandra counts months by the Julian calendar.
            6 if *cql_type == CqlType::Date => self.bind(bytes("0x80000001", &[0x80, 0, 0, 1])),
            6 if *cql_type != CqlType::Decimal => self.bind(bytes("0x01000001", &[1, 0, 0, 1])),
            _ => self.bind(bytes("0xff00ff", &[0xff, 0, 0xff])),
        }
    }

    fn odd_term(&self, cql_type: &CqlType) -> String {
        match odd_literal(self.dice, cql_type) {
            "''" | "blobAsInt(0x)" if !self.may_be_empty() => "nope(1)".into(),
            literal => literal.into(),
        }
    }

    fn bind(&self, value: Value) -> String {
        let mut bound = self.bound.borrow_mut();
        bound.push(value);
        format!("{MARK}{}{MARK}", bound.len() - 1)
    }
}
