//! Reads of versioned tables, partition by partition.
//!
//! A partition is *proposed* if its key passes and some stored version gives evidence that it may match. Then the
//! versions that exist in it are sent. Evidence is taken from every stored version, hidden or surplus, so that whichever
//! replica holds the one that counts proposes the partition.

mod reader;
mod suspects;

use gyre_index::{Hit, Planner, Search};
use gyre_model::record::{self, Record};
use gyre_model::versions::{
    Address, Admission, Fate, MARKERS, Screen, ScreenMaker, Selection, Trim, Window, value_column, written_at,
};
use gyre_model::{ColumnId, Invalid, Row, Span, key};
use gyre_ring::message::{Batch, EntriesBuilder, Read, Refusal, Versions};
use gyre_storage::{Direction, Result, Snapshot};
use reader::{Next, PAST, Reader};
use suspects::Suspects;

use super::attempt::Outcome;
use super::reply::MAX_REPLY_BYTES;
use super::usage::Tally;
use super::work::Work;

pub(super) fn attempt(
    snapshot: &Snapshot,
    read: &Read,
    versions: &Versions,
    maker: Option<&ScreenMaker>,
    work: Work<'_>,
) -> Result<Result<Outcome, Refusal>> {
    let make =
        |program| maker.ok_or_else(|| Invalid("it runs no HBase filters".into()))?(program, versions.is_compared);
    let screen = match versions.program.as_deref().map(make).transpose() {
        Ok(screen) => screen,
        Err(Invalid(cause)) => return Ok(Err(Refusal::Failed(cause))),
    };
    let mut tally = Tally::default();
    Ok(Ok(Outcome { batch: sift(snapshot, read, versions, screen, work, &mut tally)?, tally }))
}

fn sift(
    snapshot: &Snapshot,
    read: &Read,
    versions: &Versions,
    screen: Option<Box<dyn Screen>>,
    work: Work<'_>,
    tally: &mut Tally,
) -> Result<Batch> {
    let direction = if versions.is_descending { Direction::Reverse } else { Direction::Forward };
    let mut search = None;
    if read.broadcast && !read.filter.is_all() && !snapshot.table().indexes.is_empty() {
        let planner = Planner::new(snapshot, &read.spans, false, work.access)?;
        let plan = planner.plan(&read.filter, read.max_rows.max(1))?;
        tally.note_plan(&plan);
        search = planner.search(&plan, direction)?;
    }
    let evidence = match &screen {
        _ if !read.filter.is_all() => Some(vec![Span::under(key::ROWS.to_vec())]),
        screen => screen.as_ref().and_then(|screen| screen.evidence()),
    };
    let mut sifter = Sifter {
        snapshot,
        read,
        versions,
        value: value_column(snapshot.table()).1,
        window: Window::new(&versions.slices, &[]),
        trim: Trim::new(snapshot.table(), versions.now).limited_to(versions.newest),
        side: None,
        entries: EntriesBuilder::default(),
        rows: 0,
        screen,
        evidence,
        work,
        tally,
    };

    let (access, mut reached) = (sifter.work.access, None);
    let needs_witness = read.filter.is_all() && sifter.screen.as_ref().is_some_and(|screen| screen.needs_witness());
    let mut finder = match (search, &sifter.evidence) {
        (Some(search), _) => Finder::Index(search),
        (None, Some(evidence)) if needs_witness => {
            Finder::Suspects(Suspects::new(snapshot.cursor(direction, access), evidence, sifter.value))
        }
        (None, _) => Finder::All(Reader::new(snapshot, direction, access)),
    };
    for at in 0..read.spans.len() {
        let span = &read.spans[if versions.is_descending { read.spans.len() - 1 - at } else { at }];
        reached = match &mut finder {
            Finder::All(reader) if !versions.is_descending => sifter.scan(span, reader)?,
            finder => sifter.hop(span, finder)?,
        };
        if reached.is_some() {
            break;
        }
    }
    sifter.tally.rows = sifter.rows.into();
    let readers = sifter.side.iter().chain(if let Finder::All(reader) = &finder { Some(reader) } else { None });
    sifter.tally.sstables = readers.map(Reader::sstables_read).max().unwrap_or(0);
    Ok(Batch { entries: sifter.entries.finish(), reached, ..Batch::default() })
}

/// Where the partitions that are looked at come from.
#[expect(clippy::large_enum_variant, reason = "a read has one, on its stack")]
enum Finder<'a> {
    All(Reader<'a>),
    Suspects(Suspects<'a>),
    Index(Search<'a>),
}

struct Sifter<'a, 'w> {
    snapshot: &'a Snapshot,
    read: &'a Read,
    versions: &'a Versions,
    value: ColumnId,
    screen: Option<Box<dyn Screen>>,
    /// The suffixes that decide whether a partition is proposed, unless all are.
    evidence: Option<Vec<Span>>,
    window: Window,
    trim: Trim<'a>,
    /// For reading a partition without moving the scan.
    side: Option<Reader<'a>>,
    entries: EntriesBuilder,
    /// What counts against the read's limit.
    rows: u32,
    work: Work<'w>,
    tally: &'a mut Tally,
}

/// The position at which the reply ends, if it does.
type Reached = Result<Option<Vec<u8>>>;

impl<'a> Sifter<'a, '_> {
    /// Goes forward through `span` with one cursor.
    fn scan(&mut self, span: &Span, reader: &mut Reader<'a>) -> Reached {
        let mut partition = Vec::new();
        // A span within one partition is read from that partition's markers on, which saves a seek.
        let own = key::try_split(&span.start).map(|(own, _)| own).filter(|own| span.end.starts_with(own));
        reader.seek(own.unwrap_or(&span.start), &span.end, &mut self.work)?;
        let mut is_first = true;
        while let Some(key) = reader.key() {
            key::split(key).0.clone_into(&mut partition);
            let from = if std::mem::take(&mut is_first) { resumed(span, &partition) } else { &[] };
            match self.admit(&partition) {
                Admission::RejectUntil(bound) if bound > partition => reader.leap(&bound, &mut self.work)?,
                Admission::Reject | Admission::RejectUntil(_) => {}
                Admission::Admit => {
                    let is_at_start = own.is_some() || from.is_empty();
                    let reached = match self.evidence.is_some() && from.is_empty() {
                        true if !self.proposes(&partition, reader)? => None,
                        false if is_at_start => self.send(&partition, from, reader)?,
                        _ => self.aside(&partition, |this, side| this.send(&partition, from, side))?,
                    };
                    if reached.is_some() {
                        return Ok(reached);
                    }
                }
            }
            reader.skip(&partition, PAST, &mut self.work)?;
            if self.is_over() && (own.is_none() || self.read.broadcast) {
                return Ok(Some([&partition, PAST].concat()));
            }
        }
        Ok(None)
    }

    /// Goes through `span` with a seek for each partition that `finder` comes to.
    fn hop(&mut self, span: &Span, finder: &mut Finder<'a>) -> Reached {
        let is_indexed = matches!(finder, Finder::Index(_));
        if let Finder::Suspects(suspects) = finder {
            suspects.begin_span();
        }
        let (mut left, is_descending) = (span.clone(), self.versions.is_descending);
        while !left.is_empty() {
            // A partition that is resumed was proposed, perhaps by a version that is now behind.
            let first = key::try_split(&left.start).filter(|(own, from)| {
                !from.is_empty() && *from < PAST && (!is_descending || left.end.starts_with(own))
            });
            let key = match finder {
                _ if first.is_some() => Some(&left.start[..]),
                Finder::Index(search) => match search.seek(if is_descending { &left.end } else { &left.start })? {
                    Some(Hit::Row(key, _) | Hit::Partition(key)) => Some(key).filter(|key| left.contains(key)),
                    None => None,
                },
                Finder::Suspects(suspects) => {
                    let screen = self.screen.as_deref().expect("it needs a witness");
                    suspects.next(&left, screen, &mut self.work, &mut self.tally.examined)?
                }
                Finder::All(reader) => reader.seek(&left.start, &left.end, &mut self.work).map(|()| reader.key())?,
            };
            let Some(partition) = key.map(|key| key::split(key).0.to_vec()) else { break };
            let (from, admission) = (resumed(span, &partition), self.admit(&partition));
            if admission == Admission::Admit {
                let needs_evidence = self.evidence.is_some() && !is_indexed && from.is_empty();
                if (!needs_evidence || self.aside(&partition, |this, side| this.proposes(&partition, side))?)
                    && let Some(reached) = self.aside(&partition, |this, side| this.send(&partition, from, side))?
                {
                    return Ok(Some(reached));
                }
            }
            let past = [&partition, PAST].concat();
            if self.is_over() {
                return Ok(Some([self.rank(&partition), past].concat()));
            }
            match (admission, is_descending) {
                (Admission::RejectUntil(bound), true) => left.end = bound.min(partition),
                (Admission::RejectUntil(bound), false) => left.start = bound.max(past),
                (_, true) => left.end = partition,
                (_, false) => left.start = past,
            }
        }
        Ok(None)
    }

    #[inline]
    fn admit(&mut self, partition: &[u8]) -> Admission {
        self.tally.examined += 1;
        match self.screen.as_mut().map_or(Admission::Admit, |screen| screen.enter(partition)) {
            Admission::Admit if self.versions.tokens.as_ref().is_some_and(|it| !key::is_placed_in(partition, it)) => {
                Admission::Reject
            }
            admission => admission,
        }
    }

    fn aside<T>(&mut self, partition: &[u8], go: impl FnOnce(&mut Self, &mut Reader<'a>) -> Result<T>) -> Result<T> {
        let mut side =
            self.side.take().unwrap_or_else(|| Reader::new(self.snapshot, Direction::Forward, self.work.access));
        side.seek_partition(partition, &mut self.work)?;
        let outcome = go(self, &mut side);
        self.side = Some(side);
        outcome
    }

    #[inline]
    fn proposes(&mut self, partition: &[u8], reader: &mut Reader<'a>) -> Result<bool> {
        let (read, table, value) = (self.read, self.snapshot.table(), self.value);
        let mut screen = self.screen.as_deref_mut().filter(|_| read.filter.is_all());
        let (mut is_proposed, mut has_deletions, mut scratch) = (false, false, Vec::new());
        let evidence = self.evidence.as_deref().unwrap_or_default();
        reader.visit(partition, evidence, &mut self.work, |key, record| {
            let suffix = &key[partition.len()..];
            let is_live = !suffix.starts_with(MARKERS) && written_at(record, read.now).is_some();
            has_deletions |= !is_live || record::touches_range(record);
            if let Some(address) = Address::parse(suffix).filter(|_| is_live) {
                is_proposed = match &mut screen {
                    Some(screen) => {
                        let cell = Record::new(record).cells().find(|it| it.column == value && it.is_live(read.now));
                        screen.witness(&address, cell.map_or(&[], |cell| cell.value))
                    }
                    None => read.filter.matches(&Row::new(table, key, record, record::EMPTY, read.now), &mut scratch),
                };
            }
            if is_proposed { Next::Stop } else { Next::Record }
        })?;
        Ok(is_proposed || screen.is_some_and(|screen| screen.proposes(has_deletions)))
    }

    /// Sends the versions of `partition` from the suffix `from` on. Only one that is wider than a reply is cut.
    fn send(&mut self, partition: &[u8], from: &[u8], reader: &mut Reader<'a>) -> Reached {
        let rank = self.rank(partition);
        let Self { read, versions, screen, window, trim, entries, rows, work, .. } = self;
        let is_cut = !from.is_empty() && versions.slices.first().is_some_and(|first| *from > *first.start);
        let rest = is_cut.then(|| Window::new(&versions.slices, from));
        let window = rest.as_ref().unwrap_or(window);
        if versions.is_compared && self.evidence.is_some() && from.is_empty() {
            entries.push(&rank, partition, record::EMPTY);
        }
        let (start, mut sent, mut reached) = (entries.bytes(), 0, None);
        let room = if versions.counts_partitions { u32::MAX } else { read.max_rows.saturating_sub(*rows).max(1) };
        trim.begin_partition();
        reader.visit(partition, &window.read, work, |key, record| {
            let suffix = &key[partition.len()..];
            let Some((address, written)) = Address::parse(suffix).zip(written_at(record, read.now)) else {
                return Next::Record;
            };
            let next_column = Next::Past(partition.len() + address.column.len());
            match trim.judge(&address, written) {
                Fate::Shown | Fate::Marker if Span::any_contains(&window.wanted, suffix) => {}
                Fate::Shown | Fate::Marker | Fate::Hidden => return Next::Record,
                Fate::Expired | Fate::Surplus { .. } => return next_column,
            }
            match screen.as_mut().map_or(Selection::Send, |screen| screen.select(&address)) {
                Selection::SkipColumn => return next_column,
                Selection::SkipPartition => return Next::Stop,
                Selection::Send if sent == room || entries.bytes() - start >= MAX_REPLY_BYTES => {
                    reached = Some([&rank, key].concat());
                    return Next::Stop;
                }
                Selection::Send => entries.push(&rank, key, record),
            }
            sent += 1;
            Next::Record
        })?;
        *rows += if versions.counts_partitions { sent.min(1) } else { sent };
        Ok(reached)
    }

    fn rank(&self, partition: &[u8]) -> Vec<u8> {
        if self.versions.is_descending { key::descending_rank(partition) } else { Vec::new() }
    }

    #[inline]
    fn is_over(&self) -> bool {
        self.rows >= self.read.max_rows.max(1) || self.entries.bytes() >= MAX_REPLY_BYTES || self.work.is_spent()
    }
}

/// The suffix at which `span` begins, if it begins inside `partition`.
fn resumed<'s>(span: &'s Span, partition: &[u8]) -> &'s [u8] {
    span.start.strip_prefix(partition).unwrap_or_default()
}
