//! The planner: which indexes serve a read, if any.
//!
//! It estimates from the indexes themselves, and counts cost in the time that a scan spends on one row. On a small
//! table nothing is slow, so every index that can help is used. On a large one the cheapest way is taken, and that is
//! a scan only if an index would cost twice as much.

mod choice;
mod open;
mod sources;

use choice::{Choice, conjuncts};
use gyre_model::filter::Test;
use gyre_model::schema::Index;
use gyre_model::{Filter, Ranking, Span};
use gyre_storage::{Access, Direction, Error, Result, Snapshot};
use sources::Source;

use crate::term::{self, Wanted};
use crate::{Bands, Hit, Search};

/// A table or a read with at most this many rows is small.
const SMALL_ROWS: f64 = 10_000.0;
/// The most that a read which may not wait spends on finding its candidates.
const NO_WAIT_COST: f64 = 1000.0;
/// Of looking one term up in one source and fetching its row.
const BAND_COST: f64 = 12.0;

/// Plans reads of some spans of one snapshot.
pub struct Planner<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) access: Access,
    spans: &'a [Span],
    /// From the first span, or the static row before it, to the last.
    hull: Span,
    /// Those that may hold something in the spans.
    sources: Vec<Source<'a>>,
    /// An estimate of the rows in the spans.
    rows: f64,
    /// Whether that includes a guess at a memtable's part of some partitions.
    is_guess: bool,
    is_small: bool,
}

pub struct Plan<'a> {
    /// `None` for a scan.
    choice: Option<Choice<'a>>,
    /// The share of rows that the indexes expect to match.
    selectivity: f64,
    /// An estimate of the rows to examine.
    pub candidates: f64,
    /// An estimate of those that match.
    pub rows: f64,
}

impl<'a> Plan<'a> {
    /// The indexes used, each with whether it is asked for a range of values. There are none for a scan.
    pub fn indexes(&self, visit: &mut impl FnMut(&'a Index, bool)) {
        if let Some(choice) = &self.choice {
            choice.lookups(&mut |lookup| visit(lookup.index, !lookup.wanted.is_points()));
        }
    }

    pub fn is_scan(&self) -> bool {
        self.choice.is_none()
    }
}

impl<'a> Planner<'a> {
    /// The cheapest way to the first `max_rows` rows that match `filter`.
    pub fn plan(&self, filter: &Filter, max_rows: u32) -> Result<Plan<'a>> {
        let Some(choice) = self.choose(filter)? else { return Ok(self.scan(1.0)) };
        let estimate = choice.estimate();
        let rows_to_scan = f64::from(max_rows) / estimate.selectivity;
        let cost = estimate.cost(self.rows, (rows_to_scan / self.rows).min(1.0));
        if !self.is_small && (rows_to_scan < cost / 2.0 || self.has_fewer_rows_than(cost / 2.0)?) {
            return Ok(self.scan(estimate.selectivity));
        }
        let Plan { selectivity, rows, .. } = self.scan(estimate.selectivity);
        Ok(Plan { choice: Some(choice), selectivity, candidates: estimate.candidates, rows })
    }

    /// The plan that uses no index.
    pub fn scan(&self, selectivity: f64) -> Plan<'a> {
        Plan { choice: None, selectivity, candidates: self.rows, rows: self.rows * selectivity }
    }

    /// `None` if the spans are to be scanned. In reverse, a table with static columns has them in one partition.
    pub fn search(&self, plan: &Plan<'a>, direction: Direction) -> Result<Option<Search<'a>>> {
        let Some(choice) = &plan.choice else { return Ok(None) };
        if self.access == Access::NoWait && choice.estimate().setup + choice.estimate().steps > NO_WAIT_COST {
            return Err(Error::WouldBlock);
        }
        if direction == Direction::Reverse && self.snapshot.table().has_statics() {
            let mut forward = self.open(choice, Direction::Forward)?;
            if matches!(forward.seek(&self.hull.start)?, Some(Hit::Partition(hit)) if self.hull.start.starts_with(hit))
            {
                return Ok(None);
            }
        }
        self.open(choice, direction).map(Some)
    }

    /// The bands of `ranking` from the position `from` on. `None` if it has no index, or if the first `max_rows` rows
    /// are found sooner by following `plan`, which is for `filter`, to its end.
    pub fn bands<'p>(
        &'p self,
        ranking: Ranking,
        from: &[u8],
        filter: &Filter,
        plan: &Plan<'a>,
        max_rows: u32,
    ) -> Result<Option<Bands<'p, 'a>>> {
        let table = self.snapshot.table();
        let orders = |index: &&Index| table.column(ranking.column).is_some_and(|column| index.orders(column));
        let Some(index) = table.indexes.iter().filter(orders).find(|index| self.is_usable(index)) else {
            return Ok(None);
        };
        let (mut terms, mut selectivity) = (vec![term::values()], plan.selectivity);
        for member in conjuncts(filter) {
            if let Filter::Predicate(predicate) = &*member
                && predicate.terms == index.terms
                && matches!(predicate.test, Test::Any(_))
                && let Wanted::Terms(spans) = Wanted::new(&predicate.test)
            {
                terms.clone_from(&spans);
                selectivity /= self.look_up(index, Wanted::Terms(spans))?.estimate.selectivity.max(f64::MIN_POSITIVE);
            }
        }
        // Of the rows that the index gives in order, this share is in the spans and matches.
        let all_rows: f64 = self.sources.iter().map(|source| source.all_rows).sum();
        let useful = (selectivity * self.rows / all_rows).min(1.0);
        let cost = (f64::from(max_rows) / useful).min(all_rows) * BAND_COST * self.sources.len() as f64;
        let is_costly = match &plan.choice {
            _ if self.is_small && cost < SMALL_ROWS => false,
            Some(choice) => choice.estimate().cost(self.rows, 1.0) < cost,
            None => self.has_fewer_rows_than(cost)?,
        };
        if is_costly { Ok(None) } else { Bands::new(self, index, ranking, terms, from).map(Some) }
    }

    /// An index on `filter` or `ranking` that is not yet built, and its percentage, if the spans are too many rows to
    /// scan in its place. One that was damaged does not count: queries that worked go on working.
    pub fn unbuilt(&self, filter: &Filter, ranking: Option<Ranking>) -> Result<Option<(&'a Index, u8)>> {
        let is_built = |index: &Index| self.sources.iter().all(|source| source.is_indexed(self.snapshot, index));
        let indexes = &self.snapshot.table().indexes;
        let is_awaited = |index: &&Index| {
            let is_asked = ranking.is_some_and(|ranking| ranking.column == index.terms.column)
                || filter.any_predicate(&mut |predicate| predicate.terms == index.terms);
            is_asked && !indexes.iter().any(|other| other.terms == index.terms && is_built(other))
        };
        match indexes.iter().find(is_awaited) {
            Some(index) if !self.has_fewer_rows_than(SMALL_ROWS)? => {
                Ok(self.snapshot.index_progress(index.id).map(|progress| (index, progress.percent)))
            }
            _ => Ok(None),
        }
    }

    fn is_usable(&self, index: &Index) -> bool {
        self.snapshot.index_progress(index.id).is_some_and(|progress| progress.usable)
    }
}
