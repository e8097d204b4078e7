//! Predicates, and the one evaluator that decides whether a row matches.
//!
//! A column's value is turned into [`Terms`], and a predicate tests those. An index holds the very same terms, so it
//! can propose every row that matches, and [`Filter::matches`] has the last word on the merged row.

mod analyzer;
mod operator;
mod terms;
#[cfg(test)]
mod tests;

pub use analyzer::{Analyzer, Split};
pub use operator::Operator;
use serde::{Deserialize, Serialize};
pub use terms::{Part, Terms};

use crate::{Invalid, Row, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Filter {
    /// With no members it matches every row.
    And(Vec<Filter>),
    /// With no members it matches none.
    Or(Vec<Filter>),
    Predicate(Predicate),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Predicate {
    pub terms: Terms,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test {
    /// Some term matches.
    Any(Pattern),
    /// There are terms, and none matches.
    None(Pattern),
    /// There are no terms.
    Null,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pattern {
    /// The terms in these normalized spans.
    Within(Vec<Span>),
    /// The terms of text that holds these bytes, escaped as in a term. A suffix includes the term's closing bytes.
    /// The escape is `FF`, which is in no UTF-8 text, so a match cannot begin or end inside one.
    Containing(Vec<u8>),
}

impl Filter {
    pub const ALL: Self = Self::And(Vec::new());
    /// Each row is tested against all of a filter's predicates, so they are limited.
    const MAX_PREDICATES: usize = 4096;

    /// Refuses a filter that would have this many predicates, if that is too many.
    pub fn check_size(predicates: usize) -> Result<(), Invalid> {
        if predicates > Self::MAX_PREDICATES {
            return Err(Invalid(format!(
                "WHERE has more than {} comparisons, counting each word of a LIKE and each value in a tuple: use IN \
                 for many values of one column, or split the query",
                Self::MAX_PREDICATES
            )));
        }
        Ok(())
    }

    /// How many predicates it has.
    pub fn size(&self) -> usize {
        match self {
            Self::And(members) | Self::Or(members) => members.iter().map(Self::size).sum(),
            Self::Predicate(_) => 1,
        }
    }

    pub fn is_all(&self) -> bool {
        matches!(self, Self::And(members) if members.is_empty())
    }

    /// `scratch` is working space, which a caller keeps between rows.
    pub fn matches(&self, row: &Row<'_>, scratch: &mut Vec<u8>) -> bool {
        match self {
            Self::And(members) => members.iter().all(|member| member.matches(row, scratch)),
            Self::Or(members) => members.iter().any(|member| member.matches(row, scratch)),
            Self::Predicate(predicate) => predicate.matches(row, scratch),
        }
    }

    /// Whether `test` holds for any predicate in it.
    pub fn any_predicate(&self, test: &mut impl FnMut(&Predicate) -> bool) -> bool {
        match self {
            Self::And(members) | Self::Or(members) => members.iter().any(|member| member.any_predicate(test)),
            Self::Predicate(predicate) => test(predicate),
        }
    }
}

impl Predicate {
    fn matches(&self, row: &Row<'_>, scratch: &mut Vec<u8>) -> bool {
        let (mut has_terms, mut found) = (false, false);
        self.terms.of_row(row, scratch, &mut |term| {
            has_terms = true;
            found = found || matches!(&self.test, Test::Any(pattern) | Test::None(pattern) if pattern.matches(term));
        });
        match self.test {
            Test::Any(_) => found,
            Test::None(_) => has_terms && !found,
            Test::Null => !has_terms,
        }
    }
}

impl Pattern {
    #[inline]
    pub fn matches(&self, term: &[u8]) -> bool {
        match self {
            Self::Within(spans) => Span::any_contains(spans, term),
            Self::Containing(needle) => memchr::memmem::find(&term[1..], needle).is_some(),
        }
    }
}
