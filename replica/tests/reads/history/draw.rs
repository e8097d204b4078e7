//! Random writes and reads. Both draw from the same few values, and neither looks at what the table holds.

use std::ops::Bound::{Excluded, Included};

use gyre_model::aggregate::Fold;
use gyre_model::filter::Operator::{self, *};
use gyre_model::mutation::{MutationBuilder, RowBuilder, path};
use gyre_model::types::wire;
use gyre_model::*;
use gyre_ring::message::{Order, Purpose, Read};
use rand::prelude::*;

use crate::fixture::*;

const ORDERED: [Operator; 13] = [Eq, Eq, Eq, NotEq, Lt, Le, Gt, Ge, Between, In, NotIn, IsNull, IsNotNull];

pub struct Draw<'a> {
    pub random: &'a mut SmallRng,
    pub node: &'a Node,
}

impl Draw<'_> {
    /// Timestamps rise with `step`, and often tie or go back.
    pub fn mutation(&mut self, step: i64) -> Mutation {
        let (table, now) = (&self.node.table, self.node.now());
        let timestamp = Timestamp(step + self.random.random_range(0..3));
        let mut mutation = MutationBuilder::new(table.id, &self.partition());
        let ttl_seconds = if self.random.random_bool(0.15) { self.random.random_range(1..8) } else { 0 };
        let mut row = RowBuilder::new(timestamp, now, ttl_seconds);
        let (mut suffix, deletion) =
            (key::suffix(table, &[self.int()]).unwrap(), Deletion { timestamp, deleted_at: now });
        match self.random.random_range(0..40) {
            0 => mutation.erase_partition(deletion),
            1 => mutation.erase(&Span::under(key::ROWS.to_vec()), deletion),
            2 => mutation.erase(&self.slice(key::ROWS), deletion),
            3..6 => row.delete_row(),
            6..11 if table.has_statics() => {
                suffix = key::STATIC.to_vec();
                self.change(&mut row, self.node.column("s"));
            }
            shape => {
                if shape % 2 == 0 {
                    row.mark();
                }
                for column in table.columns().iter().filter(|column| column.kind == ColumnKind::Regular) {
                    if self.random.random_bool(if shape % 3 == 0 { 0.9 } else { 0.3 }) {
                        self.change(&mut row, column);
                    }
                }
            }
        }
        if !row.is_empty() {
            mutation.put(&suffix, &row);
        }
        mutation.finish()
    }

    fn change(&mut self, row: &mut RowBuilder<'_>, column: &Column) {
        let value = self.value(&column.cql_type);
        match (&column.cql_type, self.random.random_range(0..8)) {
            (_, 0) => row.assign(column, None),
            (CqlType::Map { .. }, 1..3) => row.set_element(column, &self.int(), None),
            (cql_type, 3..6) if cql_type.is_multi_cell() => {
                let order = self.random.random_range(0..3);
                row.add(column, &value, |position| path::item(order, 0, position));
            }
            _ => row.assign(column, Some(value.into())),
        }
    }

    pub fn read(&mut self) -> Read {
        let filter = if self.random.random_bool(0.1) { Filter::ALL } else { self.filter(2) };
        let mut read = self.node.query(filter);
        match self.random.random_range(0..6) {
            0 | 1 => {}
            2 => {
                let mut token = || Token(self.random.random());
                read.spans = (0..6).map(|_| key::token_span(TokenRange { start: token(), end: token() })).collect();
            }
            shape => {
                read.broadcast = false;
                read.spans.clear();
                for _ in 0..if shape == 3 { 3 } else { 1 } {
                    let partition = self.partition();
                    let rows = [&partition, key::ROWS].concat();
                    let slices = [self.slice(&rows), self.slice(&rows), self.slice(&rows)];
                    read.spans.extend(if self.random.random() { vec![Span::under(partition)] } else { slices.into() });
                }
                if shape == 4 {
                    read.order = Order::Reverse;
                }
            }
        }
        Span::normalize(&mut read.spans);
        if read.order == Order::Forward && self.random.random_bool(0.35) {
            let column = self.node.column(["a", "t", "t", "s", "q", "c", "f"].choose(self.random).unwrap()).id;
            read.order =
                Order::Ranked { ranking: Ranking { column, descending: self.random.random() }, from: Vec::new() };
        }
        read.max_rows = *[1, 2, 5, 1000].choose(self.random).unwrap();
        read.purpose = match (self.random.random_range(0..8), &read.order) {
            (0 | 1, _) => Purpose::Candidates,
            (2, Order::Forward) => Purpose::Fold(vec![Fold::count_rows()]),
            (3, Order::Forward | Order::Reverse) => {
                read.max_rows = 1000;
                Purpose::Answer { per_partition: 2, columns: None }
            }
            _ => ANSWER,
        };
        read
    }

    fn filter(&mut self, depth: u32) -> Filter {
        match self.random.random_range(0..8) {
            0..3 if depth > 0 => Filter::And(vec![self.filter(depth - 1), self.filter(depth - 1)]),
            3 if depth > 0 => Filter::Or(vec![self.filter(depth - 1), self.filter(depth - 1)]),
            _ => self.comparison(),
        }
    }

    fn comparison(&mut self) -> Filter {
        let name = *["q", "c", "s", "a", "a", "b", "t", "t", "u", "l", "m", "m", "f"].choose(self.random).unwrap();
        let cql_type = &self.node.column(name).cql_type;
        let operators: &[Operator] = match name {
            "l" => &[Contains, Contains, NotContains, IsNull, IsNotNull],
            "m" => &[Contains, NotContains, ContainsKey, NotContainsKey, Entry, Entry, NotEntry, IsNull],
            "t" | "u" if self.random.random() => &[Like],
            _ => &ORDERED,
        };
        let operator = *operators.choose(self.random).unwrap();
        let count = match operator {
            IsNull | IsNotNull => 0,
            Between | Entry | NotEntry => 2,
            In | NotIn => self.random.random_range(0..4),
            _ => 1,
        };
        let mut operand = || match operator {
            Like => {
                let text: Vec<_> = (self.text() + "a").chars().collect();
                let start = self.random.random_range(0..text.len()) * self.random.random_range(0..2);
                let part = String::from_iter(&text[start..=self.random.random_range(start..text.len())]);
                let [before, after] = [(); 2].map(|()| if self.random.random_bool(0.6) { "%" } else { "" });
                format!("{before}{part}{after}").into_bytes()
            }
            _ if cql_type.is_multi_cell() => self.int(),
            _ => self.value(cql_type),
        };
        let operands: Vec<_> = (0..count).map(|_| operand()).collect();
        self.node.filter(name, operator, &operands)
    }

    fn partition(&mut self) -> Vec<u8> {
        key::partition(&[int(self.random.random_range(0..4)), int(self.random.random_range(0..3))]).unwrap()
    }

    fn slice(&mut self, prefix: &[u8]) -> Span {
        key::slice(prefix, self.node.column("c"), Included(&self.int()), Excluded(&self.int())).unwrap()
    }

    fn value(&mut self, cql_type: &CqlType) -> Vec<u8> {
        let mut out = Vec::new();
        match cql_type {
            CqlType::Int => return self.int(),
            CqlType::Text => return self.text().into_bytes(),
            _ => wire::put_collection(&mut out, 0..self.random.random_range(0..3), |out, _| {
                for _ in 0..if cql_type.key_type().is_some() { 2 } else { 1 } {
                    wire::put(out, Some(&self.int()));
                }
            }),
        }
        out
    }

    /// The ordered forms of some end in `00` or `FF`, as bounds do.
    fn int(&mut self) -> Vec<u8> {
        int(*[-1, 0, 1, 2, 255, 256, i32::MAX].choose(self.random).unwrap())
    }

    /// Lengths fall on both sides of those at which terms are split for sorting, and cut.
    fn text(&mut self) -> String {
        let padding = "x".repeat(*[0, 0, 0, 0, 11, 92, 120].choose(self.random).unwrap());
        padding + ["", "a", "A", "ab", "a\0", "the", "the Walrus", "walrus 서울역", "서울"].choose(self.random).unwrap()
    }
}
