//! CQL's comparisons, as predicates on terms.

use super::{Filter, Part, Pattern, Predicate, Terms, Test};
use crate::types::ordered;
use crate::{Column, CqlType, Invalid, Span, Table};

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
    /// values in wire form. The table's indexes decide whether text is compared through an analyzer.
    pub fn compare(
        _table: &Table,
        column: &Column,
        operator: Operator,
        operands: &[impl AsRef<[u8]>],
    ) -> Result<Self, Invalid> {
        use Operator::*;
        let terms = Terms { column: column.id, part: operator.part(column), analyzer: None };
        let (mut prefix, mut operands) = (Vec::new(), operands);
        let operand_type: &CqlType = match (terms.part, column.cql_type.key_type(), column.cql_type.value_type()) {
            (Part::Keys, Some(key_type), _) => key_type,
            (Part::Values, _, Some(value_type)) => value_type,
            (Part::Entries, Some(key_type), Some(value_type)) => {
                ordered::encode(key_type, operands[0].as_ref(), &mut prefix);
                operands = &operands[1..];
                value_type
            }
            _ => &column.cql_type,
        };
        let mut equal = Vec::new();
        for operand in operands {
            terms.finish(operand_type, operand.as_ref(), &mut prefix.clone(), &mut |term| {
                equal.push(Span::only(term.to_vec()));
            });
        }
        let all = Span::under(prefix);
        let within = |start: &Vec<u8>, end: &Vec<u8>| vec![Span { start: start.clone(), end: end.clone() }];
        let mut spans = match operator {
            Lt => within(&all.start, &equal[0].start),
            Le => within(&all.start, &equal[0].end),
            Gt => within(&equal[0].end, &all.end),
            Ge => within(&equal[0].start, &all.end),
            Between => within(&equal[0].start, &equal[1].end),
            IsNotNull => vec![all.clone()],
            IsNull => return Ok(Self::Predicate(Predicate { terms, test: Test::Null })),
            Like => return Ok(Self::Predicate(Predicate { terms, test: Test::Any(like(operands[0].as_ref())?) })),
            _ => equal,
        };
        Span::normalize(&mut spans);
        let test = match operator {
            NotEq | NotIn | NotEntry => Test::Any(Pattern::Within(all.without(&spans))),
            NotContains | NotContainsKey => Test::None(Pattern::Within(spans)),
            _ => Test::Any(Pattern::Within(spans)),
        };
        Ok(Self::Predicate(Predicate { terms, test }))
    }
}

/// A `%` is special only at either end.
fn like(pattern: &[u8]) -> Result<Pattern, Invalid> {
    let (any_start, text) = pattern.strip_prefix(b"%").map_or((false, pattern), |rest| (true, rest));
    let (any_end, text) = text.strip_suffix(b"%").map_or((false, text), |rest| (true, rest));
    if text.is_empty() {
        return Err(Invalid("LIKE value can't be empty: give it some text besides %".into()));
    }
    let mut term = ordered::string_prefix(text);
    if !any_end {
        term.extend_from_slice(&[0, 0]);
    }
    Ok(if any_start { Pattern::Containing(term.split_off(1)) } else { Pattern::Within(vec![Span::under(term)]) })
}
