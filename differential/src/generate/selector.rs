//! What a SELECT selects: columns, their parts, casts, arithmetic, functions and aggregates.

use gyre_model::Column;
use gyre_model::CqlType::{self, *};

use super::Pen;
use super::schema::native;
use super::value::{has_addresses, value};

/// Whether a selection has values that are compared loosely, by their column's name. It gets no alias and no JSON.
pub fn is_inexact(selection: &str) -> bool {
    ["ttl(", "map_keys(", "log(", "log10(", "%", "AS float"].iter().any(|part| selection.contains(part))
}

impl Pen<'_> {
    /// It has aggregates with a chance of `aggregated` percent.
    pub fn selection(&self, aggregated: usize) -> String {
        let dice = self.dice;
        let aliased = |selector: String| {
            // Cassandra calls to_json by whichever of its two names it first met for a type, and lists the fields
            // of a literal in hash order.
            let chance = if is_inexact(&selector) {
                0
            } else if selector.to_lowercase().contains("json(") || selector.contains("f0:") {
                100
            } else {
                12
            };
            selector + dice.maybe(chance, " AS \"An alias\"")
        };
        if dice.percent(aggregated) {
            return dice.list(1..=3, || {
                aliased(if dice.percent(75) { self.aggregate() } else { self.name(self.any_column()) })
            });
        }
        match dice.below(10) {
            0..4 => "*".into(),
            4 | 5 => dice.list(1..=4, || aliased(self.name(self.any_column()))),
            _ => dice.list(1..=2, || aliased(self.selector())),
        }
    }

    fn aggregate(&self) -> String {
        match (self.dice.below(5), self.column_where(|column| column.cql_type.is_number())) {
            (0, _) => format!("count({})", self.dice.word("*|*|1")),
            (1 | 2, Some(number)) => format!("{}({})", self.dice.word("sum|avg"), self.name(number)),
            (3, _) if self.dice.percent(30) => {
                let column = self.any_column();
                format!(
                    "max({})",
                    if column.cql_type.is_collection() { self.name(column) } else { self.derived(column) }
                )
            }
            _ => format!("{}({})", self.dice.word("count|min|max"), self.name(self.any_column())),
        }
    }

    fn selector(&self) -> String {
        let (dice, column) = (self.dice, self.any_column());
        let (name, cql_type) = (self.name(column), &column.cql_type);
        match dice.below(20) {
            0..3 => {
                let cell = self.column_where(|column| !column.is_primary_key() && column.cql_type != Counter);
                cell.map_or(name, |cell| {
                    format!("{}({})", dice.word("writetime|writetime|maxwritetime|ttl"), self.name(cell))
                })
            }
            3 => format!("token({})", self.names(self.table.partition_key())),
            4 => format!("{}({name})", dice.word("toJson|to_json")),
            5 => {
                let hinted = native(dice, false);
                format!("({hinted}) {}", self.put(value(dice, &hinted, 30)))
            }
            6 if *cql_type != Duration => {
                let other = self.name(self.any_column());
                // A set of a DESC column makes Cassandra sort bound sets of that type backwards until it restarts.
                let set = if column.descending { name.clone() } else { format!("{{{name}}}") };
                dice.pick(&[format!("({name}, {other})"), format!("[{name}, {name}]"), set])
            }
            7 if cql_type.element_type(0).is_none() => {
                // Cassandra lets a few casts between numbers and times through by accident of their sizes.
                let (target, is_time) =
                    (native(dice, false), |native: &CqlType| matches!(native, Timestamp | Date | Time));
                let is_mixed = cql_type.is_number() && is_time(&target) || is_time(cql_type) && target == VarInt;
                if is_mixed { name } else { self.cast(column, target) }
            }
            _ => self.derived(column),
        }
    }

    /// A DESC column is left alone: Cassandra takes it for another type than its own. So is a decimal that it would cut
    /// to 64 bits.
    fn cast(&self, column: &Column, target: impl std::fmt::Display) -> String {
        let is_cut = column.cql_type == Decimal && target.to_string() == "varint";
        if column.descending || is_cut { self.name(column) } else { format!("cast({} AS {target})", self.name(column)) }
    }

    /// An expression that suits the column's type, or by a slip another column's.
    fn derived(&self, column: &Column) -> String {
        let (dice, name) = (self.dice, self.name(column));
        let cql_type = if self.slips() && !has_addresses(&column.cql_type) && !column.cql_type.is_number() {
            &self.any_column().cql_type
        } else {
            &column.cql_type
        };
        let call = |functions| format!("{}({name})", dice.word(functions));
        let literal = |cql_type: &CqlType| value(dice, cql_type, 70).literal;
        match (cql_type, dice.below(6)) {
            (User { definition, .. }, _) => format!("{name}.{}", dice.pick(&definition.fields).0),
            (Map { key, .. } | Set { element: key, .. }, 0 | 1) => {
                format!("{name}[{}]", self.put(value(dice, key, 85)))
            }
            (Map { key, .. } | Set { element: key, .. }, 2 | 3) => {
                let (from, to) = (self.put(value(dice, key, 85)), self.put(value(dice, key, 45)));
                dice.pick(&[
                    format!("{name}[{from} .. {to}]"),
                    format!("{name}[{from} ..]"),
                    format!("{name}[.. {to}]"),
                ])
            }
            (Map { .. }, _) => call("map_keys|map_values|collection_count"),
            (List { element, .. } | Set { element, .. }, _) if element.is_number() && dice.percent(60) => {
                call("collection_sum|collection_avg")
            }
            (List { .. } | Set { .. }, _) => call("collection_count|collection_min|collection_max"),
            (Vector { .. }, _) => format!(
                "{}({name}, {})",
                dice.word("similarity_cosine|similarity_euclidean|similarity_dot_product"),
                literal(cql_type)
            ),
            (Tuple(_), _) => call("to_json"),
            (Blob, _) => format!("blob_as_{}({name})", native(dice, false)),
            (native, 0) => format!("{native}{}({name})", dice.word("_as_blob|AsBlob")),
            (_, 1) => self.cast(column, dice.word("text|ascii")),
            (number, choice) if number.is_number() => {
                let operand = match self.column_where(|column| column.cql_type.is_number()) {
                    Some(other) if dice.percent(50) => {
                        // Beside a decimal, Cassandra rounds a bigint to a double.
                        let is_rounded = matches!(
                            (number, &other.cql_type),
                            (Decimal, BigInt | Counter) | (BigInt | Counter, Decimal)
                        );
                        self.name(if is_rounded { column } else { other })
                    }
                    _ => literal(&dice.pick(&[Int, Int, Double, number.clone()])),
                };
                match choice {
                    2 => self.cast(column, dice.word("tinyint|smallint|int|bigint|float|double|decimal|varint")),
                    3 if dice.percent(70) => call("abs|round|log|log10"),
                    3 => format!("-{name}"),
                    _ => format!("{name} {} {operand}", dice.word("+|-|*|/|%")),
                }
            }
            (Timestamp | Date, 2 | 3) => format!("{name} {} {}", dice.word("+|-"), dice.word("2d|1mo|1y|1h|P2W")),
            (Timestamp | Date | TimeUuid, 4) => format!("floor({name}, {})", dice.word("1d|1mo|2h|7d")),
            (Timestamp | Date | TimeUuid, _) if dice.percent(25) => self.cast(column, dice.word("date|timestamp")),
            (Timestamp | Date | TimeUuid, _) => call("toDate|to_timestamp|toUnixTimestamp|min_timeuuid|maxTimeuuid"),
            (Time, _) => format!("floor({name}, {})", dice.word("1h|10m|1d")),
            (Text | Ascii, 2 | 3) => format!("{name} + {}", dice.pick(&[name.clone(), literal(cql_type)])),
            _ => call("to_json"),
        }
    }
}
