//! A WHERE clause sorted into what picks keys and what is left to a filter.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;

use gyre_cql::Error;
use gyre_cql::ast::{self, Operator};
use gyre_model::types::{number, ordered};
use gyre_model::{Filter, Span, Table, Token, TokenRange, key};
use smallvec::SmallVec;

use super::comparison::{Clause, Comparison, FilterSize, Operands, is_range};
use crate::expression::{Inputs, Scope};
use crate::read::Target;

/// How many keys the `IN`s of one statement may multiply to, and how long those may be together.
const MAX_KEYS: usize = 65_536;
const MAX_KEYS_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Restrictions {
    /// `=` or `IN` for each column of the partition key, or nothing.
    pub partition: Vec<Comparison>,
    /// `=` or `IN` for the first clustering columns.
    pub prefix: Vec<Comparison>,
    /// At most a lower and an upper bound, which start at the next clustering column.
    pub bounds: Vec<Comparison>,
    pub tokens: Vec<Comparison>,
    /// All the rest, which must hold too.
    pub filter: Vec<Clause>,
}

impl Restrictions {
    pub fn plan(conditions: &[ast::Condition], scope: &mut Scope<'_>) -> Result<Self, Error> {
        let (mut comparisons, mut nested) = (Vec::new(), Vec::new());
        for condition in conditions {
            match condition {
                ast::Condition::Relation(relation) => comparisons.push(Comparison::plan(relation, scope)?),
                _ => nested.push(Clause::plan(condition, scope)?),
            }
        }
        let mut restrictions = Self::sort(comparisons, scope.table);
        restrictions.filter.append(&mut nested);
        let count = |side: fn(Operator) -> bool| restrictions.tokens.iter().filter(|c| side(c.operator)).count();
        if count(bounds_below) > 1 || count(bounds_above) > 1 {
            return Err(Error::invalid("The token can have one lower and one upper bound: keep the tighter of each"));
        }
        Ok(restrictions)
    }

    /// Clustering columns pick keys only within known partitions.
    pub fn sort(mut comparisons: Vec<Comparison>, table: &Table) -> Self {
        let tokens = comparisons.extract_if(.., |comparison| comparison.columns.is_empty()).collect();
        let mut sorted = Self { tokens, ..Self::default() };
        let picks = |position| move |c: &Comparison| c.columns.start == position && c.is_choice();
        let mut next = table.partition_key().len();
        if (0..next).all(|position| comparisons.iter().any(picks(position))) {
            let mut take = |test: &dyn Fn(&Comparison) -> bool| {
                comparisons.iter().position(test).map(|position| comparisons.remove(position))
            };
            sorted.partition = (0..next).filter_map(|position| take(&picks(position))).collect();
            let end = next + table.clustering().len();
            while next < end
                && let Some(choice) = take(&picks(next))
            {
                next = choice.columns.end;
                sorted.prefix.push(choice);
            }
            let bounds = |c: &Comparison| next < end && c.columns.start == next && is_range(c.operator);
            sorted.bounds.extend(take(&|c| bounds(c) && bounds_below(c.operator)));
            if !sorted.bounds.iter().any(|bound| bounds_above(bound.operator)) {
                sorted.bounds.extend(take(&|c| bounds(c) && !bounds_below(c.operator)));
            }
        }
        sorted.filter = comparisons.into_iter().map(Clause::Comparison).collect();
        sorted
    }

    pub fn is_keyed(&self) -> bool {
        !self.partition.is_empty()
    }

    /// How many clustering columns [`Self::prefix`] covers.
    pub fn depth(&self) -> usize {
        self.prefix.iter().map(|choice| choice.columns.len()).sum()
    }

    pub fn filtered(&self) -> impl Iterator<Item = &Comparison> {
        self.filter.iter().flat_map(Clause::comparisons)
    }

    pub fn all(&self) -> impl Iterator<Item = &Comparison> {
        self.partition.iter().chain(&self.prefix).chain(&self.bounds).chain(self.filtered())
    }

    /// Whether all rows have the same value in the column at `position`.
    pub fn fixes(&self, position: usize) -> bool {
        let top =
            self.filter.iter().filter_map(|clause| if let Clause::Comparison(c) = clause { Some(c) } else { None });
        self.partition.iter().chain(&self.prefix).chain(top).any(|c| c.columns.contains(&position) && c.is_equality())
    }

    /// The last marker that is a value of the column at `position`.
    pub fn marker_of(&self, position: usize) -> Option<usize> {
        self.all().filter(|comparison| comparison.columns.contains(&position)).filter_map(Comparison::last_marker).max()
    }

    pub fn target(&self, table: &Table, inputs: &Inputs<'_>) -> Result<Target, Error> {
        let tokens = self.token_range(table, inputs)?;
        if !self.is_keyed() {
            return Ok(Target::Tokens(tokens));
        }
        let (mut partitions, slices) = (self.partitions(table, inputs)?.into_vec(), self.slices(table, inputs)?);
        partitions.retain(|partition| tokens.contains(key::token(partition)));
        if partitions.len() > 1 && slices.len() > 1 {
            let longest = partitions.iter().map(Vec::len).max().unwrap_or(0)
                + slices.iter().map(|slice| slice.start.len().max(slice.end.len())).max().unwrap_or(0);
            check_product(partitions.len() * slices.len(), longest)?;
        }
        Ok(Target::Partitions { partitions, slices })
    }

    pub fn bind_filter(&self, table: &Table, inputs: &Inputs<'_>) -> Result<Filter, Error> {
        match &self.filter[..] {
            [] => Ok(Filter::ALL),
            [only] => only.bind(table, inputs, &mut FilterSize::default()),
            all => Clause::bind_each(all, table, inputs, &mut FilterSize::default()).map(Filter::And),
        }
    }

    /// In the order of their values, as in Cassandra.
    #[inline]
    pub fn partitions(&self, table: &Table, inputs: &Inputs<'_>) -> Result<SmallVec<[Vec<u8>; 1]>, Error> {
        let mut partitions = SmallVec::new();
        combine(&self.partition, table, inputs, |values| {
            partitions.push(key::partition_in(table, values)?);
            Ok(())
        })?;
        Ok(partitions)
    }

    /// The suffixes that are wanted in each partition, normalized.
    pub fn slices(&self, table: &Table, inputs: &Inputs<'_>) -> Result<Vec<Span>, Error> {
        if self.prefix.is_empty() && self.bounds.is_empty() {
            return Ok(vec![Span::under(Vec::new())]);
        }
        let mut bounds = SmallVec::<[_; 2]>::new();
        for bound in &self.bounds {
            bounds.push((bound, bound.values(table, inputs)?));
        }
        let bound_bytes: usize = bounds.iter().flat_map(|(_, values)| values).map(|value| value.len()).sum();
        let mut slices = Vec::new();
        combine(&self.prefix, table, inputs, |values| {
            let prefix = key::suffix(table, values)?;
            let mut within: Option<Vec<Span>> = None;
            for (bound, values) in &bounds {
                let sides = if bound.operator == Operator::Between {
                    &[Operator::Ge, Operator::Le][..]
                } else {
                    &[bound.operator]
                };
                for (&operator, value) in sides.iter().zip(values) {
                    let side = one_side(table, &prefix, bound, operator, value)?;
                    within = Some(within.map(|within| Span::intersect_all(&within, &side)).unwrap_or(side));
                }
            }
            match within {
                Some(within) => slices.extend(within),
                None if values.len() == table.clustering().len() => slices.push(Span::only(prefix)),
                None => slices.push(Span::under(prefix)),
            }
            check_product(slices.len(), bound_bytes)
        })?;
        Span::normalize(&mut slices);
        Ok(slices)
    }

    /// As an upper bound the least token stands for the end of the ring, which is how tools close their last range.
    fn token_range(&self, table: &Table, inputs: &Inputs<'_>) -> Result<TokenRange, Error> {
        let mut range = TokenRange::ALL;
        for comparison in &self.tokens {
            let (operator, values) = (comparison.operator, comparison.values(table, inputs)?);
            let (first, last) = (number::integer(&values[0]), number::integer(&values[values.len() - 1]));
            if bounds_below(operator) {
                range.start = Token(first.saturating_sub((operator != Operator::Gt).into()));
            }
            if bounds_above(operator) && (Token(last) != Token::MIN || self.is_keyed()) {
                range.end = Token(last.saturating_sub((operator == Operator::Lt).into()));
            }
        }
        Ok(range)
    }
}

/// Calls `visit` with each combination of the values that `choices` allow their columns, in order and once each.
#[inline]
pub fn combine(
    choices: &[Comparison],
    table: &Table,
    inputs: &Inputs<'_>,
    mut visit: impl FnMut(&[&[u8]]) -> Result<(), Error>,
) -> Result<(), Error> {
    // All the values, and for each choice where its own are and which of them is picked.
    let (mut values, mut picks) = (Operands::new(), SmallVec::<[(Range<usize>, usize); 4]>::new());
    let (mut count, mut longest) = (1usize, 0);
    for choice in choices {
        let start = values.len();
        choice.add_values(table, inputs, &mut values)?;
        if values.len() > start + 1
            && let Some(cql_type) = choice.choice_type()
        {
            let mut own: Vec<_> = values.drain(start..).collect();
            own.sort_by_cached_key(|value| gyre_model::mutation::path::element(cql_type, value));
            own.dedup_by(|a, b| ordered::compare(cql_type, a, b).is_eq());
            values.extend(own);
        }
        count = count.saturating_mul(values.len() - start);
        longest += values[start..].iter().map(|value| value.len()).max().unwrap_or(0);
        picks.push((start..values.len(), start));
    }
    check_product(count, longest)?;
    for _ in 0..count {
        let mut combination = SmallVec::new();
        for (choice, &(_, picked)) in choices.iter().zip(&picks) {
            choice.split(table, &values[picked], &mut combination)?;
        }
        visit(&combination)?;
        for (own, picked) in picks.iter_mut().rev() {
            *picked = if *picked + 1 < own.end { *picked + 1 } else { own.start };
            if *picked > own.start {
                break;
            }
        }
    }
    Ok(())
}

#[inline]
pub fn check_product(keys: usize, bytes_each: usize) -> Result<(), Error> {
    if keys > MAX_KEYS || (keys > 1 && keys * bytes_each > MAX_KEYS_BYTES) {
        return Err(Error::Invalid(format!(
            "The IN lists multiply to {keys} keys of up to {bytes_each} bytes, and the limit is {MAX_KEYS} keys and \
             {MAX_KEYS_BYTES} bytes: split the statement"
        )));
    }
    Ok(())
}

/// The rows under `prefix` that lie on one side of `value`, normalized. Columns may differ in direction, so a bound on
/// several is a span for each: the rows that first differ from it there.
fn one_side(
    table: &Table,
    prefix: &[u8],
    bound: &Comparison,
    operator: Operator,
    value: &[u8],
) -> Result<Vec<Span>, Error> {
    let (mut prefix, mut values, mut spans) = (prefix.to_vec(), SmallVec::new(), Vec::new());
    bound.split(table, value, &mut values)?;
    for (position, value) in bound.columns.clone().zip(values) {
        let is_inclusive = position + 1 == bound.columns.end && matches!(operator, Operator::Ge | Operator::Le);
        let edge = if is_inclusive { Included(value) } else { Excluded(value) };
        let (lower, upper) = if bounds_below(operator) { (edge, Unbounded) } else { (Unbounded, edge) };
        spans.push(key::slice(&prefix, &table.columns()[position], lower, upper)?);
        key::push_clustering(&mut prefix, &table.columns()[position], value)?;
    }
    Span::normalize(&mut spans);
    Ok(spans)
}

fn bounds_below(operator: Operator) -> bool {
    !matches!(operator, Operator::Lt | Operator::Le)
}

fn bounds_above(operator: Operator) -> bool {
    !matches!(operator, Operator::Gt | Operator::Ge)
}
