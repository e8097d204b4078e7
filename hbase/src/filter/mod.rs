//! The filter language.
//!
//! A filter is a function from a row's cells to those that it keeps. `AND` is composition, so each term sees only what
//! those before it in the [`order`] kept, and `OR` is a union. [`parse`] reads the text, and [`run`] has the last word on
//! every cell, on the node that the client asked. [`pushdown`] works out what replicas need not read, and [`screen`] is
//! what they run.

mod comparison;
mod custom;
mod fuzzy;
mod order;
mod parse;
mod pushdown;
pub(crate) mod ranges;
mod run;
mod screen;
mod terms;
#[cfg(test)]
mod tests;

use comparison::Comparison;
pub(crate) use custom::{Custom, Host};
use fuzzy::Fuzzy;
use gyre_model::versions::Address;
use gyre_model::{Span, Token, key};
pub(crate) use pushdown::Pushdown;
pub(crate) use run::{Form, Run};
pub use screen::screen_maker;
use serde::{Deserialize, Serialize};

/// Columns are named by the prefix of their suffixes.
#[derive(Clone, Debug)]
pub(crate) enum Filter {
    Row(RowTest),
    Column(ColumnTest),
    Cell(CellTest),
    /// The first cell.
    First,
    /// The cells up to and including the first whose qualifier is in these ranges.
    Through(Vec<Span>),
    Columns {
        offset: u64,
        limit: u64,
        newest_only: bool,
    },
    Dependent {
        reference: CellTest,
        drops: bool,
    },
    SingleColumn {
        test: CellTest,
        if_missing: bool,
        latest_only: bool,
    },
    /// All columns but this one.
    Without(Vec<u8>),
    KeyOnly(Form),
    Page(u64),
    Skip(Box<Filter>),
    While(Box<Filter>),
    /// With no terms it keeps everything.
    And(Vec<Filter>),
    Or(Vec<Filter>),
}

#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub partition: &'a [u8],
    pub address: Address<'a>,
    pub value: &'a [u8],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum RowTest {
    Compare(Comparison),
    Within(Vec<Span>),
    Fuzzy(Vec<Fuzzy>),
    Random { chance: f64, seed: i64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ColumnTest {
    Family(Comparison),
    Qualifier(Comparison),
    /// Of qualifiers.
    Within(Vec<Span>),
    Any(Vec<ColumnTest>),
}

/// A test that needs only the cell itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CellTest {
    pub column: Option<Vec<u8>>,
    pub value: Option<Comparison>,
    /// Half-open, ascending and disjoint.
    pub versions: Option<Vec<(i64, i64)>>,
    pub custom: Option<Custom>,
}

impl Filter {
    /// Whether what it keeps of a row depends on earlier rows.
    fn remembers(&self) -> bool {
        match self {
            Self::Page(_) | Self::While(_) => true,
            Self::Skip(term) => term.remembers(),
            Self::And(terms) | Self::Or(terms) => terms.iter().any(Self::remembers),
            _ => false,
        }
    }
}

impl RowTest {
    fn passes(&self, partition: &[u8]) -> bool {
        match self {
            Self::Compare(comparison) => comparison.passes(&key::wire(partition)),
            Self::Within(ranges) => Span::any_contains(ranges, key::ordered_form(partition)),
            Self::Fuzzy(patterns) => {
                let row = key::wire(partition);
                patterns.iter().any(|pattern| pattern.matches(&row))
            }
            Self::Random { chance, seed } => {
                let hash = Token::of(&[&seed.to_le_bytes(), partition].concat()).0 as u64;
                ((hash >> 11) as f64) < chance * (1u64 << 53) as f64
            }
        }
    }
}

impl ColumnTest {
    fn passes(&self, address: &Address<'_>) -> bool {
        match self {
            Self::Family(comparison) => comparison.passes(&address.family()),
            Self::Qualifier(comparison) => comparison.passes(&address.qualifier()),
            Self::Within(ranges) => Span::any_contains(ranges, address.ordered_qualifier()),
            Self::Any(tests) => tests.iter().any(|test| test.passes(address)),
        }
    }
}

impl CellTest {
    #[inline]
    fn is_about(&self, cell: &Cell<'_>) -> bool {
        self.column.as_ref().is_none_or(|column| column == cell.address.column)
    }

    #[inline]
    fn passes(&self, cell: &Cell<'_>) -> bool {
        let version = cell.address.version;
        let holds = |ranges: &Vec<(i64, i64)>| {
            ranges.get(ranges.partition_point(|&(_, end)| end <= version)).is_some_and(|&(start, _)| start <= version)
        };
        self.is_about(cell)
            && self.versions.as_ref().is_none_or(holds)
            && self.value.as_ref().is_none_or(|comparison| comparison.passes(cell.value))
            && self.custom.as_ref().is_none_or(|custom| custom.passes(cell))
    }
}
