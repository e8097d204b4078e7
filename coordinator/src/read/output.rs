//! The last step of a read: joins each row to its partition's static row, feeds the sink, and knows where to resume.

use std::ops::ControlFlow::{self, Break, Continue};

use gyre_model::{Row, Seconds, Table, key, record};
use gyre_ring::message::Entry;

use super::versioned::Dispute;
use super::{Flow, Order, Query, Sink};

/// On `Break` the page is over, and the next starts at this position.
pub(super) type Step = ControlFlow<Vec<u8>>;

/// A *group* is the rows of one partition that share a rank. Their positions start with the same bytes.
pub(super) struct Output<'a> {
    query: &'a Query<'a>,
    sink: &'a mut dyn Sink,
    now: Seconds,
    /// The static row that came last, until the next.
    statics: Option<Statics>,
    /// The start of the positions of a group whose other rows are not wanted.
    skipped: Option<Vec<u8>>,
    /// While a disputed partition of a versioned table is read.
    pub dispute: Option<Box<Dispute<'a>>>,
    pub rows: usize,
    scratch: Vec<u8>,
}

struct Statics {
    position: Vec<u8>,
    rank_len: usize,
    record: Vec<u8>,
    /// Whether it is itself a row of the result, unless a live row of its partition turns up.
    stands_alone: bool,
}

impl Statics {
    fn group(&self) -> &[u8] {
        &self.position[..self.position.len() - key::STATIC.len()]
    }
}

impl<'a> Output<'a> {
    pub fn new(query: &'a Query<'a>, sink: &'a mut dyn Sink, now: Seconds) -> Self {
        Self { query, sink, now, statics: None, skipped: None, dispute: None, rows: 0, scratch: Vec::new() }
    }

    pub fn table(&self) -> &'a Table {
        self.query.table
    }

    pub fn wanted(&self) -> usize {
        self.sink.wanted()
    }

    pub fn expect(&mut self, bytes: usize) {
        self.sink.expect(bytes);
    }

    /// Whether the entry at `position` adds nothing: its group is skipped, or it is the static row that came last.
    pub fn ignores(&self, position: &[u8]) -> bool {
        self.skipped.as_ref().is_some_and(|group| position.starts_with(group))
            || self.statics.as_ref().is_some_and(|statics| statics.position == position)
    }

    /// Begins a group with its static row.
    pub fn enter(&mut self, entry: Entry<'_>, stands_alone: bool) -> Step {
        self.leave()?;
        let Entry { position, rank_len, record } = entry;
        self.statics = Some(Statics { position: position.to_vec(), rank_len, record: record.to_vec(), stands_alone });
        Continue(())
    }

    /// Takes a row. With `unjudged`, it may be dead, fail the filter or have another rank.
    pub fn row(&mut self, entry: Entry<'_>, unjudged: bool) -> Step {
        if self.dispute.as_mut().is_some_and(|dispute| !dispute.shows(entry, self.now)) {
            return Continue(());
        }
        if !self.statics.as_ref().is_none_or(|statics| entry.position.starts_with(statics.group())) {
            self.leave()?;
            self.statics = None;
        }
        let statics = self.statics.as_ref().map_or(record::EMPTY, |statics| &statics.record);
        let row = Row::new(self.query.table, entry.key(), entry.record, statics, self.now);
        if unjudged && !row.is_live() {
            return Continue(());
        }
        let is_result = !unjudged || belongs(self.query, &row, entry.rank(), &mut self.scratch);
        let flow = is_result.then(|| self.sink.accept(&row));
        drop(row);
        if let Some(statics) = &mut self.statics {
            statics.stands_alone = false;
        }
        flow.map_or(Continue(()), |flow| self.follow(flow, entry))
    }

    /// Whether the static row of `entry` would be a row of the result in a partition with no other.
    pub fn could_stand_alone(&mut self, entry: Entry<'_>) -> bool {
        let row = Row::new(self.query.table, entry.key(), entry.record, entry.record, self.now);
        row.is_live() && belongs(self.query, &row, entry.rank(), &mut self.scratch)
    }

    /// Whether the current group's static row still waits to learn if it stands alone, at `bound`.
    pub fn is_undecided_at(&self, bound: &[u8]) -> bool {
        self.statics.as_ref().is_some_and(|statics| {
            statics.stands_alone && bound.strip_prefix(statics.group()).is_some_and(|suffix| suffix < &[0xff][..])
        })
    }

    /// Ends the current group.
    pub fn leave(&mut self) -> Step {
        let Some(mut statics) = self.statics.take_if(|statics| statics.stands_alone) else { return Continue(()) };
        let entry = Entry { position: &statics.position, rank_len: statics.rank_len, record: &statics.record };
        let flow = self.sink.accept(&Row::new(self.query.table, entry.key(), entry.record, entry.record, self.now));
        let step = self.follow(flow, entry);
        statics.stands_alone = false;
        self.statics = Some(statics);
        step
    }

    /// Ignores what is left of the group of `entry`.
    pub fn skip_group(&mut self, entry: Entry<'_>) {
        self.skipped = Some(group_of(entry).to_vec());
    }

    /// `bound`, or the end of the skipped group if it lies in that.
    pub fn past_skipped(&self, bound: Vec<u8>) -> Vec<u8> {
        match &self.skipped {
            Some(group) if bound.starts_with(group) && self.query.order == Order::Reverse => group.clone(),
            Some(group) if bound.starts_with(group) => [group, &[0xff][..]].concat(),
            _ => bound,
        }
    }

    fn follow(&mut self, flow: Flow, entry: Entry<'_>) -> Step {
        let reverse = self.query.order == Order::Reverse;
        let just_after = || [entry.position, &[0]].concat();
        match flow {
            Flow::Refused if reverse && key::is_static(entry.key()) => {
                return Break([group_of(entry), &[0xff]].concat());
            }
            Flow::Refused => return Break(if reverse { just_after() } else { entry.position.to_vec() }),
            Flow::NextPartition if !matches!(self.query.order, Order::Ranked(_)) => self.skip_group(entry),
            Flow::Next | Flow::NextPartition => {}
        }
        self.rows += 1;
        if self.sink.wanted() > 0 {
            return Continue(());
        }
        Break(self.past_skipped(if reverse { entry.position.to_vec() } else { just_after() }))
    }
}

fn group_of(entry: Entry<'_>) -> &[u8] {
    &entry.position[..entry.rank_len + key::split(entry.key()).0.len()]
}

/// Whether a live, merged row is in the result, at the rank where it was proposed.
fn belongs(query: &Query<'_>, row: &Row<'_>, rank: &[u8], scratch: &mut Vec<u8>) -> bool {
    query.filter.matches(row, scratch) && has_rank(query.order, row, rank, scratch)
}

pub(super) fn has_rank(order: Order, row: &Row<'_>, rank: &[u8], scratch: &mut Vec<u8>) -> bool {
    let Order::Ranked(ranking) = order else { return true };
    scratch.clear();
    ranking.rank(row, scratch);
    scratch == rank
}
