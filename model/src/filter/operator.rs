//! CQL's comparisons, as predicates on terms.

use std::collections::BTreeSet;

use super::{Analyzer, Filter, Part, Pattern, Predicate, Terms, Test};
use crate::schema::Index;
use crate::types::ordered;
use crate::{Column, Invalid, Span, Table};

/// Operands are given after each variant where there is not exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Eq,
    NotEq,
    Lt,
    Le,
    Gt,
    Ge,
    /// The lower bound, then the upper.
    Between,
    /// Any number.
    In,
    /// Any number.
    NotIn,
    Like,
    Contains,
    NotContains,
    ContainsKey,
    NotContainsKey,
    /// `map[key] = value`: the key, then the value.
    Entry,
    /// `map[key] != value`: the key, then the value.
    NotEntry,
    /// None.
    IsNull,
    /// None.
    IsNotNull,
}

impl Operator {
    /// The part of `column` that it looks at.
    pub fn part(self, column: &Column) -> Part {
        match self {
            Self::Contains | Self::NotContains => Part::Values,
            Self::ContainsKey | Self::NotContainsKey => Part::Keys,
            Self::Entry | Self::NotEntry => Part::Entries,
            Self::IsNull | Self::IsNotNull if column.cql_type.is_collection() => Part::Values,
            _ => Part::Whole,
        }
    }
}

impl Filter {
    /// The filter for `column operator operands`. The operator suits the column's type, and the operands are valid
    /// values in wire form. Text is compared through the analyzer of [`Index::deciding`], if it has one.
    pub fn compare(
        table: &Table,
        column: &Column,
        operator: Operator,
        operands: &[impl AsRef<[u8]>],
    ) -> Result<Self, Invalid> {
        use Operator::*;
        let terms = match Index::deciding(table, column, operator) {
            Some(index) => index.terms.clone(),
            None => Terms::plain(column.id, operator.part(column)),
        };
        if operator == Like {
            return like(column, terms, operands[0].as_ref());
        }
        let (mut prefix, mut operands) = (Vec::new(), operands);
        if let (Entry | NotEntry, Some(key_type)) = (operator, column.cql_type.key_type()) {
            ordered::encode(key_type, operands[0].as_ref(), &mut prefix);
            operands = &operands[1..];
        }
        let all = Span::under(prefix.clone());
        let mut equal = Vec::with_capacity(operands.len());
        for operand in operands {
            prefix.truncate(all.start.len());
            terms.finish(terms.part.of(&column.cql_type), operand.as_ref(), &mut prefix, &mut |term| {
                equal.push(Span::only(term.to_vec()));
            });
        }
        // An empty frozen collection has a term, which the tests for null and for inequality must take as a null.
        let is_frozen_whole = terms.part == Part::Whole && column.cql_type.is_collection();
        if is_frozen_whole && matches!(operator, NotEq | NotIn | IsNull | IsNotNull) {
            terms.finish(&column.cql_type, &[0; 4], &mut Vec::new(), &mut |term| equal.push(Span::only(term.to_vec())));
        }
        let within = |start: &Vec<u8>, end: &Vec<u8>| vec![Span { start: start.clone(), end: end.clone() }];
        let mut spans = match operator {
            Lt => within(&all.start, &equal[0].start),
            Le => within(&all.start, &equal[0].end),
            Gt => within(&equal[0].end, &all.end),
            Ge => within(&equal[0].start, &all.end),
            Between => within(&equal[0].start, &equal[1].end),
            _ => equal,
        };
        Span::normalize(&mut spans);
        let predicate = |terms, test| Self::Predicate(Predicate { terms, test });
        let test = match operator {
            IsNull if is_frozen_whole => {
                let empty = predicate(terms.clone(), Test::Any(Pattern::Within(spans)));
                return Ok(Self::Or(vec![predicate(terms, Test::Null), empty]));
            }
            IsNull => Test::Null,
            NotEq | NotIn | NotEntry | IsNotNull => Test::Any(Pattern::Within(all.without(&spans))),
            NotContains | NotContainsKey => Test::None(Pattern::Within(spans)),
            _ => Test::Any(Pattern::Within(spans)),
        };
        Ok(predicate(terms, test))
    }
}

/// A `%` is special only at either end. If an analyzer makes several words of the rest, a row needs them all, each
/// with the same wildcards. If it makes none, no row matches.
fn like(column: &Column, terms: Terms, pattern: &[u8]) -> Result<Filter, Invalid> {
    if !column.cql_type.is_text() {
        return Err(Invalid(format!("LIKE needs a text column, and {} is {}", column.name, column.cql_type)));
    }
    let (any_start, text) = pattern.strip_prefix(b"%").map_or((false, pattern), |rest| (true, rest));
    let (any_end, text) = text.strip_suffix(b"%").map_or((false, text), |rest| (true, rest));
    if text.is_empty() {
        return Err(Invalid("LIKE value can't be empty: give it some text besides %".into()));
    }
    let (text, analyzer) = (String::from_utf8_lossy(text), terms.analyzer.clone().unwrap_or_default());
    let mut words = BTreeSet::new();
    analyzer.words(&text, &mut |word| _ = words.insert(word.to_owned()));
    if words.is_empty() && (any_start || any_end) {
        // `the%` asks for "theatre", not for a stop word.
        Analyzer { skip_stop_words: false, ..analyzer }.words(&text, &mut |word| _ = words.insert(word.to_owned()));
    }
    Filter::check_size(words.len())?;
    let predicate = |word: String| {
        let mut term = ordered::string_prefix(word.as_bytes());
        if !any_end {
            term.extend_from_slice(&[0, 0]);
        }
        let pattern = match (any_start, any_end) {
            (true, _) => Pattern::Containing(term.split_off(1)),
            (false, true) => Pattern::Within(vec![Span::under(term)]),
            (false, false) => Pattern::Within(vec![Span::only(term)]),
        };
        Filter::Predicate(Predicate { terms: terms.clone(), test: Test::Any(pattern) })
    };
    let mut members: Vec<_> = words.into_iter().map(predicate).collect();
    Ok(match members.len() {
        0 => Filter::Predicate(Predicate { terms, test: Test::Any(Pattern::Within(Vec::new())) }),
        1 => members.remove(0),
        _ => Filter::And(members),
    })
}
