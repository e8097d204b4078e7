//! Candidates in the order of a column: one search for each of its index's terms in turn.

use gyre_model::schema::Index;
use gyre_model::{Ranking, Span};
use gyre_storage::{Direction, Result};

use crate::dictionary::Dictionary;
use crate::term::{self, KEPT_BYTES, Wanted};
use crate::{Planner, Search};

/// Gives every band of rows that have a value, in the order of their ranks.
pub struct Bands<'p, 'a> {
    planner: &'p Planner<'a>,
    index: &'a Index,
    direction: Direction,
    dictionaries: Vec<Dictionary<'a>>,
    /// The terms that the filter allows.
    allowed: Vec<Span>,
    /// The next band's term, or as much of it as is kept.
    next: Option<Vec<u8>>,
}

/// Candidates for the rows whose ranks begin alike. A candidate may have another rank by now.
pub struct Band<'a> {
    pub rank: Vec<u8>,
    /// Whether `rank` is whole, so that the rows' keys alone order them. Only very long values share a band.
    pub is_one_rank: bool,
    pub search: Search<'a>,
}

impl<'p, 'a> Bands<'p, 'a> {
    /// Starts with the band that may hold the position `from`.
    pub(crate) fn new(
        planner: &'p Planner<'a>,
        index: &'a Index,
        ranking: Ranking,
        allowed: Vec<Span>,
        from: &[u8],
    ) -> Result<Self> {
        let direction = if ranking.descending { Direction::Reverse } else { Direction::Forward };
        let dictionaries = planner.dictionaries(index)?;
        let mut bands = Self { planner, index, direction, dictionaries, allowed, next: None };
        if from < Ranking::NULL {
            let start = bands.flip(&from[..from.len().min(KEPT_BYTES)]);
            let bound = bands.widen(if ranking.descending { term::past(&start) } else { start })?;
            bands.settle(bound)?;
        }
        Ok(bands)
    }

    pub fn index(&self) -> &'a Index {
        self.index
    }

    pub fn next_band(&mut self) -> Result<Option<Band<'a>>> {
        let Some(term) = self.next.take() else { return Ok(None) };
        let (rank, is_one_rank, past) = (self.flip(&term), term.len() < KEPT_BYTES, term::past(&term));
        self.settle(if self.direction == Direction::Forward { past.clone() } else { term.clone() })?;
        let span = if is_one_rank { Span::only(term) } else { Span { start: term, end: past } };
        Ok(Some(Band { rank, is_one_rank, search: self.planner.open_terms(self.index, &Wanted::Terms(vec![span]))? }))
    }

    /// Finds the first allowed term that has entries beyond `bound`.
    fn settle(&mut self, mut bound: Vec<u8>) -> Result<()> {
        while let Some(term) = self.nearest(&bound, self.direction)? {
            let band =
                if term.len() < KEPT_BYTES { Span::only(term) } else { Span { end: term::past(&term), start: term } };
            let ahead = match self.direction {
                Direction::Forward => self.allowed.iter().find(|span| span.end > band.start),
                Direction::Reverse => self.allowed.iter().rfind(|span| span.start < band.end),
            };
            let Some(ahead) = ahead.cloned() else { break };
            if ahead.intersection(&band).is_some() {
                self.next = Some(band.start);
                break;
            }
            bound = match self.direction {
                Direction::Forward => term::past(&band.start).max(ahead.start),
                Direction::Reverse => self.widen(ahead.end)?.min(band.start),
            };
        }
        Ok(())
    }

    /// Moves `bound` back over the entries of the term that it begins with, which may lie on either side of it.
    fn widen(&mut self, bound: Vec<u8>) -> Result<Vec<u8>> {
        let forward = self.direction == Direction::Forward;
        let behind = self.nearest(&bound, if forward { Direction::Reverse } else { Direction::Forward })?;
        let own = behind.filter(|term| bound.starts_with(term));
        Ok(own.map_or(bound, |term| if forward { term } else { term::past(&term) }))
    }

    /// The term of the nearest entry of any source, cut to what is kept of it.
    fn nearest(&mut self, bound: &[u8], direction: Direction) -> Result<Option<Vec<u8>>> {
        self.dictionaries.iter_mut().try_for_each(|dictionary| dictionary.seek(bound, direction))?;
        let terms = self.dictionaries.iter().filter_map(Dictionary::entry).map(|(term, _)| term);
        let nearest = if direction == Direction::Forward { terms.min() } else { terms.max() };
        Ok(nearest.map(|term| term[..term.len().min(KEPT_BYTES)].to_vec()))
    }

    /// Turns a term into its rank, or back.
    fn flip(&self, bytes: &[u8]) -> Vec<u8> {
        bytes.iter().map(|&byte| if self.direction == Direction::Forward { byte } else { !byte }).collect()
    }
}
