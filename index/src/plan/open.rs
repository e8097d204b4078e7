//! Turns a choice of indexes into a stream of keys.

use std::ops::Range;

use gyre_model::filter::Pattern;
use gyre_model::schema::Index;
use gyre_storage::{Direction, Result};

use super::Planner;
use super::choice::Choice;
use super::sources::{Part, Source};
use crate::Search;
use crate::file::IndexFile;
use crate::search::{Keys, Rows};
use crate::term::{self, Wanted};

impl<'a> Planner<'a> {
    pub(super) fn open(&self, choice: &Choice<'a>, direction: Direction) -> Result<Search<'a>> {
        let mut streams = Vec::new();
        self.open_choice(choice, direction, &mut streams)?;
        Ok(self.search_of(Keys::any(streams, direction), direction))
    }

    pub(crate) fn open_terms(&self, index: &Index, wanted: &Wanted) -> Result<Search<'a>> {
        Ok(self.search_of(self.keys(index, wanted, Direction::Forward)?, Direction::Forward))
    }

    fn search_of(&self, keys: Keys<'a>, direction: Direction) -> Search<'a> {
        Search { keys, direction, has_statics: self.snapshot.table().has_statics() }
    }

    /// Adds streams whose union is the candidates of `choice`.
    fn open_choice(&self, choice: &Choice<'a>, direction: Direction, streams: &mut Vec<Keys<'a>>) -> Result<()> {
        match choice {
            Choice::One(lookup) => (self.sources.iter())
                .try_for_each(|source| self.open_source(source, lookup.index, &lookup.wanted, direction, streams)),
            Choice::Any(members, _) => members.iter().try_for_each(|it| self.open_choice(it, direction, streams)),
            Choice::All { lookups, by_number: None, .. } => {
                let members = lookups.iter().map(|lookup| self.keys(lookup.index, &lookup.wanted, direction));
                streams.push(Keys::all(members.collect::<Result<_>>()?, direction)?);
                Ok(())
            }
            Choice::All { lookups, by_number: Some(largest), .. } => {
                let (mut members, mut place) = (Vec::new(), None);
                for lookup in lookups {
                    for (at, source) in self.sources.iter().enumerate() {
                        match self.part(source, lookup.index)? {
                            Part::Postings { file, sstable, window } if at == *largest => {
                                members.push(self.rows(file, &lookup.wanted, window)?);
                                place = Some((sstable, window.clone()));
                            }
                            _ => self.open_source(source, lookup.index, &lookup.wanted, direction, streams)?,
                        }
                    }
                }
                let (sstable, window) = place.expect("the largest source has postings");
                streams.push(Keys::numbered(Rows::All(members), sstable.cursor(self.access), window, direction)?);
                Ok(())
            }
        }
    }

    /// The keys that one index has in any source.
    fn keys(&self, index: &Index, wanted: &Wanted, direction: Direction) -> Result<Keys<'a>> {
        let mut streams = Vec::new();
        self.sources.iter().try_for_each(|source| self.open_source(source, index, wanted, direction, &mut streams))?;
        Ok(Keys::any(streams, direction))
    }

    fn open_source(
        &self,
        source: &Source<'a>,
        index: &Index,
        wanted: &Wanted,
        direction: Direction,
        streams: &mut Vec<Keys<'a>>,
    ) -> Result<()> {
        let (part, mut listed) = (self.part(source, index)?, Vec::new());
        let bound = if direction == Direction::Forward { &self.hull.start } else { &self.hull.end };
        match (&part, wanted) {
            (Part::Postings { file, sstable, window }, _) => {
                let rows = self.rows(file, wanted, window)?;
                streams.push(Keys::numbered(rows, sstable.cursor(self.access), Range::clone(window), direction)?);
            }
            (Part::Memtable(memtable), Wanted::Containing(needle)) => {
                memtable.keys(&term::values(), Some(&Pattern::Containing(needle.clone())), &self.hull, &mut listed);
            }
            (_, Wanted::Terms(spans)) => {
                for span in spans {
                    match (term::point(span), &part) {
                        (Some(term), _) => {
                            streams.push(Keys::term(part.dictionary(self.access), term, bound, direction)?)
                        }
                        (None, Part::Memtable(memtable)) => memtable.keys(span, None, &self.hull, &mut listed),
                        (None, _) => unreachable!("a hidden table is asked for single terms"),
                    }
                }
            }
            (Part::Hidden(_), _) => unreachable!("a hidden table is asked for single terms"),
        }
        if !listed.is_empty() {
            streams.push(Keys::listed(listed, direction));
        }
        Ok(())
    }

    fn rows(&self, file: &'a IndexFile, wanted: &Wanted, window: &Range<u32>) -> Result<Rows<'a>> {
        match wanted {
            Wanted::Terms(spans) => Rows::within(file, spans, window, self.access),
            Wanted::Containing(needle) => Rows::containing(file, needle, window, self.access),
        }
    }
}
