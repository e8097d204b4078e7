//! The ways in which indexes can serve a filter, and what each would cost.
//!
//! A row's cells may lie in several sources, so one source's postings cannot rule a row out of an AND if another
//! source holds it too. There are three sound ways: follow one member alone; intersect the members' keys over all
//! sources; or intersect row numbers in the largest SSTable, and take whatever any member finds in the other sources.

use std::borrow::Cow;

use gyre_model::filter::{self, Analyzer, Pattern, Predicate, Test};
use gyre_model::schema::{Index, IndexKind};
use gyre_model::{ColumnKind, Filter, Span};
use gyre_storage::{Access, Error, Result};
use smallvec::SmallVec;

use super::sources::{Part, Place};
use super::{NO_WAIT_COST, Planner};
use crate::extract::holds_nulls;
use crate::search::Count;
use crate::term::{self, Wanted};

const SEEK_COST: f64 = 2.0;
/// Of reading a block for one row's sake.
const BLOCK_COST: f64 = 8.0;
/// Of passing over an entry of an index.
const ENTRY_COST: f64 = 0.3;
/// Of putting a row number in a set.
const POSTING_COST: f64 = 0.15;

pub(super) enum Choice<'a> {
    One(Lookup<'a>),
    Any(Vec<Choice<'a>>, Estimate),
    /// The rarest comes first. Row numbers are intersected in the source at `by_number`, if it is given.
    All {
        lookups: Vec<Lookup<'a>>,
        by_number: Option<usize>,
        estimate: Estimate,
    },
}

/// One index, asked for some terms.
pub(super) struct Lookup<'a> {
    pub index: &'a Index,
    pub wanted: Wanted,
    pub estimate: Estimate,
    /// The candidates expected from each source.
    by_source: SmallVec<[f64; 8]>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    /// The share of the rows in the spans that match, as far as indexes can tell.
    pub selectivity: f64,
    pub candidates: f64,
    /// The cost before the first candidate.
    pub setup: f64,
    /// The cost of passing over what an intersection rejects.
    pub steps: f64,
}

impl Estimate {
    /// Of fetching this `share` of the candidates among `rows` rows. Candidates that lie close share blocks.
    pub fn cost(self, rows: f64, share: f64) -> f64 {
        self.setup + share * (self.steps + self.candidates * SEEK_COST + rows.min(self.candidates * BLOCK_COST))
    }
}

impl<'a> Choice<'a> {
    pub fn estimate(&self) -> Estimate {
        match self {
            Self::One(Lookup { estimate, .. }) | Self::Any(_, estimate) | Self::All { estimate, .. } => *estimate,
        }
    }

    pub fn lookups(&self, visit: &mut dyn FnMut(&Lookup<'a>)) {
        match self {
            Self::One(lookup) => visit(lookup),
            Self::Any(members, _) => members.iter().for_each(|member| member.lookups(visit)),
            Self::All { lookups, .. } => lookups.iter().for_each(visit),
        }
    }

    fn estimate_mut(&mut self) -> &mut Estimate {
        match self {
            Self::One(Lookup { estimate, .. }) | Self::Any(_, estimate) | Self::All { estimate, .. } => estimate,
        }
    }
}

impl<'a> Planner<'a> {
    /// The cheapest way by which indexes propose every row that matches, if there is any.
    pub(super) fn choose(&self, filter: &Filter) -> Result<Option<Choice<'a>>> {
        match filter {
            Filter::Predicate(predicate) => self.choose_index(predicate),
            Filter::And(_) => self.choose_among(&conjuncts(filter)),
            Filter::Or(branches) => {
                let members: Result<Option<Vec<_>>> = branches.iter().map(|branch| self.choose(branch)).collect();
                Ok(members?.map(|members| {
                    let sum = members.iter().map(Choice::estimate).fold(Estimate::default(), |a, b| Estimate {
                        selectivity: a.selectivity + b.selectivity - a.selectivity * b.selectivity,
                        candidates: (a.candidates + b.candidates).min(self.rows),
                        setup: a.setup + b.setup,
                        steps: a.steps + b.steps,
                    });
                    Choice::Any(members, sum)
                }))
            }
        }
    }

    fn choose_index(&self, predicate: &Predicate) -> Result<Option<Choice<'a>>> {
        let (table, wanted) = (self.snapshot.table(), Wanted::new(&predicate.test));
        let can_find = |index: &Index| match (&predicate.test, &wanted) {
            (Test::Null, _) => holds_nulls(table, index),
            (_, Wanted::Containing(_)) => index.substrings,
            _ => index.kind != IndexKind::Classic || wanted.is_points(),
        };
        let serves = |index: &&Index| index.terms == predicate.terms && can_find(index) && self.is_usable(index);
        let index = table.indexes.iter().filter(serves).min_by_key(|index| index.kind == IndexKind::Classic);
        index.map(|index| self.look_up(index, wanted).map(Choice::One)).transpose()
    }

    fn choose_among(&self, conjuncts: &[Cow<'_, Filter>]) -> Result<Option<Choice<'a>>> {
        let cost = |estimate: Estimate| estimate.cost(self.rows, 1.0);
        let (mut lookups, mut others, mut selectivity) = (Vec::new(), Vec::new(), 1.0);
        for member in conjuncts {
            let Some(choice) = self.choose(member)? else { continue };
            selectivity *= choice.estimate().selectivity;
            match choice {
                // A static row's key stands for other keys, so it cannot be intersected with them.
                Choice::One(lookup) if !self.is_static(lookup.index) => lookups.push(lookup),
                other => others.push(other),
            }
        }
        lookups.sort_by(|a, b| cost(a.estimate).total_cmp(&cost(b.estimate)));
        let mut best = lookups.first().map(|first| (1, None, first.estimate));
        for count in 2..=lookups.len() {
            let (by_number, estimate) = self.intersect(&lookups[..count]);
            if self.is_small || best.is_some_and(|(_, _, best)| cost(estimate) < cost(best)) {
                best = Some((count, by_number, estimate));
            }
        }
        others.extend(best.map(|(count, by_number, estimate)| {
            lookups.truncate(count);
            if count == 1 { Choice::One(lookups.remove(0)) } else { Choice::All { lookups, by_number, estimate } }
        }));
        let mut best = others.into_iter().min_by(|a, b| cost(a.estimate()).total_cmp(&cost(b.estimate())));
        best.iter_mut().for_each(|best| best.estimate_mut().selectivity = selectivity);
        Ok(best)
    }

    /// The cheaper of the two ways to intersect.
    fn intersect(&self, lookups: &[Lookup<'a>]) -> (Option<usize>, Estimate) {
        let selectivity: f64 = lookups.iter().map(|lookup| lookup.estimate.selectivity).product();
        let setup = lookups.iter().map(|lookup| lookup.estimate.setup).sum();
        let steps = lookups[0].estimate.candidates * lookups.len() as f64;
        let is_attached = |lookup: &Lookup<'_>| lookup.index.kind != IndexKind::Classic;
        let sstables = self.sources.iter().enumerate().filter(|(_, it)| matches!(it.place, Place::SsTable { .. }));
        let largest = sstables.max_by(|(_, a), (_, b)| a.rows.total_cmp(&b.rows));

        let step_cost = if largest.is_some() && lookups.iter().any(is_attached) { BLOCK_COST } else { SEEK_COST };
        let by_key = Estimate { selectivity, candidates: self.rows * selectivity, setup, steps: steps * step_cost };
        let Some((at, largest)) = largest.filter(|_| lookups.iter().all(is_attached)) else { return (None, by_key) };
        let elsewhere: f64 = lookups.iter().map(|lookup| lookup.estimate.candidates - lookup.by_source[at]).sum();
        let by_number =
            Estimate { candidates: largest.rows * selectivity + elsewhere, steps: steps * ENTRY_COST, ..by_key };
        if by_number.cost(self.rows, 1.0) < by_key.cost(self.rows, 1.0) {
            (Some(at), by_number)
        } else {
            (None, by_key)
        }
    }

    /// Values are taken to be spread evenly over each source's keys.
    pub(super) fn look_up(&self, index: &'a Index, wanted: Wanted) -> Result<Lookup<'a>> {
        let (mut by_source, mut setup) = (SmallVec::<[f64; 8]>::new(), 0.0);
        let spans = match &wanted {
            Wanted::Terms(spans) => Cow::Borrowed(spans),
            Wanted::Containing(needle) => Cow::Owned(term::gram_spans(needle)),
        };
        let seeks = SEEK_COST * spans.len() as f64;
        if self.access == Access::NoWait && seeks * self.sources.len() as f64 > NO_WAIT_COST {
            return Err(Error::WouldBlock);
        }
        for source in &self.sources {
            let (mut found, mut share) = (0.0, source.rows / source.all_rows);
            setup += seeks;
            match self.part(source, index)? {
                Part::Memtable(memtable) => {
                    let (entries, walked) = memtable.estimate(&wanted);
                    found = entries as f64;
                    setup += walked as f64 * ENTRY_COST + if wanted.is_points() { 0.0 } else { found * share };
                }
                Part::Hidden(file) => {
                    for span in spans.iter() {
                        found += Count::of_hidden(file, span, self.access)?.rows as f64;
                    }
                }
                Part::Postings { file, sstable, .. } => {
                    for (at, span) in spans.iter().enumerate() {
                        let Count { entries, rows } = Count::of_postings(file, span, self.access)?;
                        let is_gram = matches!(wanted, Wanted::Containing(_));
                        found = if is_gram && at > 0 { found.min(rows as f64) } else { found + rows as f64 };
                        if term::point(span).is_none() {
                            // Each term costs an entry, but a common one's other entries only if they are in the spans.
                            let terms = (entries as f64).min(file.distinct_terms as f64 * SEEK_COST / ENTRY_COST);
                            setup += terms * ENTRY_COST + rows as f64 * share * POSTING_COST;
                        }
                    }
                    if self.is_static(index) {
                        share = source.rows / sstable.partitions() as f64;
                    }
                }
            }
            by_source.push((found * share).min(source.rows));
        }
        let candidates = by_source.iter().sum();
        let estimate = Estimate { selectivity: candidates / self.rows.max(1.0), candidates, setup, steps: 0.0 };
        Ok(Lookup { index, wanted, estimate, by_source })
    }

    fn is_static(&self, index: &Index) -> bool {
        self.snapshot.table().column(index.terms.column).is_some_and(|column| column.kind == ColumnKind::Static)
    }
}

/// What must all hold for `filter` to, with the bounds on a column that has one term joined into one predicate.
pub(super) fn conjuncts(filter: &Filter) -> Vec<Cow<'_, Filter>> {
    fn bounds(filter: &Filter) -> Option<(&filter::Terms, &[Span])> {
        let Filter::Predicate(Predicate { terms, test: Test::Any(Pattern::Within(spans)) }) = filter else {
            return None;
        };
        let has_one_term =
            terms.part == filter::Part::Whole && !terms.analyzer.as_ref().is_some_and(Analyzer::tokenizes);
        has_one_term.then_some((terms, spans))
    }
    let Filter::And(members) = filter else { return vec![Cow::Borrowed(filter)] };
    let mut groups: Vec<Vec<Cow<'_, Filter>>> = Vec::new();
    for member in members.iter().flat_map(conjuncts) {
        let same = bounds(&member).and_then(|(terms, _)| {
            groups.iter().position(|group| bounds(&group[0]).is_some_and(|(earlier, _)| earlier == terms))
        });
        match same {
            Some(at) => groups[at].push(member),
            None => groups.push(vec![member]),
        }
    }
    let joined = |group: &[Cow<'_, Filter>]| {
        let (terms, lists): (Vec<_>, Vec<_>) = group.iter().filter_map(|member| bounds(member)).unzip();
        Filter::Predicate(Predicate { terms: terms[0].clone(), test: Test::Any(Pattern::Within(common(&lists))) })
    };
    (groups.into_iter())
        .map(|mut group| if group.len() == 1 { group.remove(0) } else { Cow::Owned(joined(&group)) })
        .collect()
}

/// What one or more lists of spans share. Going by halves keeps a long list from being copied for each short one.
fn common(lists: &[&[Span]]) -> Vec<Span> {
    match lists.split_at(lists.len() / 2) {
        ([], only) => only[0].to_vec(),
        ([left], [right]) => Span::intersect_all(left, right),
        (left, right) => Span::intersect_all(&common(left), &common(right)),
    }
}
