//! Reads in the order of a column's values.
//!
//! With an index on the column, its bands are walked in turn, and then the nulls. Otherwise, or if few rows match, all
//! the matches are walked in key order and the best are kept.

use std::collections::BTreeMap;

use gyre_index::{Band, Plan, Planner, Search};
use gyre_model::filter::{Part, Predicate, Terms, Test};
use gyre_model::{ColumnKind, Filter, Ranking, Row, Span, key};
use gyre_ring::message::Purpose;
use gyre_storage::{Direction, Result};

use super::attempt::max_rows;
use super::reply::{MAX_REPLY_BYTES, Reply};
use super::walk::{Match, Sink, Walk};
use super::work::SEEK;

/// Fills `reply` with the positions from `from` on, and returns how far it got.
pub(super) fn read<'a>(
    walk: Walk<'_>,
    planner: &Planner<'a>,
    plan: &Plan<'a>,
    ranking: Ranking,
    from: &[u8],
    reply: &mut Reply<'_>,
) -> Result<Option<Vec<u8>>> {
    let (table, read) = (walk.judge.table, walk.judge.read);
    let all_are_null = matches!(read.purpose, Purpose::Candidates);
    let mut ranked = Ranked { walk, order: Order { ranking, from, all_are_null }, reply };
    let Some(mut bands) = planner.bands(ranking, from, &read.filter, plan, max_rows(read))? else {
        ranked.walk.judge.work.expect(plan.candidates as usize)?;
        ranked.walk.judge.tally.note_plan(plan);
        return ranked.keep_best(&[], planner.search(plan, Direction::Forward)?);
    };
    ranked.walk.judge.tally.note_index(bands.index(), true);
    while let Some(Band { rank, is_one_rank, search }) = bands.next_band()? {
        if ranked.should_end_at(&rank) {
            return Ok(Some(rank));
        }
        ranked.walk.judge.work.spend(4 * SEEK)?;
        let reached =
            if is_one_rank { ranked.one_rank(&rank, Some(search)) } else { ranked.keep_best(&rank, Some(search)) }?;
        if reached.is_some() {
            return Ok(reached);
        }
    }

    let can_be_null = match table.column(ranking.column).map(|column| column.kind) {
        Some(ColumnKind::PartitionKey) => false,
        Some(ColumnKind::Clustering) => table.has_statics(),
        _ => true,
    };
    if !can_be_null && !all_are_null {
        return Ok(None);
    } else if ranked.should_end_at(Ranking::NULL) {
        return Ok(Some(Ranking::NULL.to_vec()));
    }
    let terms = Terms::plain(ranking.column, Part::Whole);
    let is_null = (!all_are_null).then_some(Filter::Predicate(Predicate { terms, test: Test::Null }));
    let plan =
        planner.plan(&Filter::And([read.filter.clone()].into_iter().chain(is_null).collect()), max_rows(read))?;
    ranked.one_rank(Ranking::NULL, planner.search(&plan, Direction::Forward)?)
}

struct Ranked<'r, 'w, 'p> {
    walk: Walk<'w>,
    order: Order<'r>,
    reply: &'r mut Reply<'p>,
}

#[derive(Clone, Copy)]
struct Order<'a> {
    ranking: Ranking,
    from: &'a [u8],
    /// Whether every row has the null rank besides its own.
    all_are_null: bool,
}

impl Ranked<'_, '_, '_> {
    fn should_end_at(&self, position: &[u8]) -> bool {
        position > self.order.from && self.reply.ends_walk(self.walk.judge.work.is_spent())
    }

    /// The rows of one rank are in key order, so they go straight to the reply.
    fn one_rank(&mut self, rank: &[u8], search: Option<Search<'_>>) -> Result<Option<Vec<u8>>> {
        let (read, resumed) = (self.walk.judge.read, self.order.from.strip_prefix(rank));
        let left = resumed.map(|key| Span::intersect_all(&read.spans, &[Span { start: key.to_vec(), ..Span::all() }]));
        let mut sink = OneRank { order: self.order, rank, reply: self.reply, scratch: Vec::new() };
        Ok(self.walk.run(left.as_ref().unwrap_or(&read.spans), search, &mut sink)?.map(|key| [rank, &key].concat()))
    }

    /// Sorts the rows whose ranks begin with `prefix`, holding no more of them than the reply has room for.
    fn keep_best(&mut self, prefix: &[u8], search: Option<Search<'_>>) -> Result<Option<Vec<u8>>> {
        let (table, read, room) = (self.walk.judge.table, self.walk.judge.read, self.reply.rows_left());
        let (rows, position) = (BTreeMap::new(), Vec::new());
        let mut best = Best { order: self.order, prefix, room, rows, bytes: 0, cutoff: None, position };
        self.walk.run(&read.spans, search, &mut best)?;
        for (position, Kept { rank_len, record, statics }) in best.rows {
            if *position > *self.order.from && self.reply.is_full() {
                return Ok(Some(position));
            }
            let (rank, key) = position.split_at(rank_len);
            self.reply.push(rank, &Row::new(table, key, &record, &statics, read.now), &record, &statics);
        }
        Ok(best.cutoff)
    }
}

struct OneRank<'r, 'p> {
    order: Order<'r>,
    rank: &'r [u8],
    reply: &'r mut Reply<'p>,
    scratch: Vec<u8>,
}

impl Sink for OneRank<'_, '_> {
    fn take(&mut self, found: Match<'_>) {
        self.scratch.clear();
        self.order.ranking.rank(found.row, &mut self.scratch);
        if self.scratch == self.rank || self.order.all_are_null && self.rank == Ranking::NULL {
            self.reply.push(self.rank, found.row, found.record, found.statics);
        }
    }

    fn ends_walk(&self, is_spent: bool) -> bool {
        self.reply.ends_walk(is_spent)
    }
}

struct Best<'a> {
    order: Order<'a>,
    prefix: &'a [u8],
    room: usize,
    /// By position.
    rows: BTreeMap<Vec<u8>, Kept>,
    bytes: usize,
    /// The first position that there was no room for.
    cutoff: Option<Vec<u8>>,
    position: Vec<u8>,
}

struct Kept {
    rank_len: usize,
    record: Vec<u8>,
    statics: Vec<u8>,
}

impl Best<'_> {
    /// Takes the row at the rank that is in `self.position`.
    fn offer(&mut self, found: Match<'_>) {
        let (rank_len, from) = (self.position.len(), self.order.from);
        self.position.extend_from_slice(found.row.key());
        // A candidate static row is wanted by a read that resumes among its rows.
        let is_resumed = || {
            self.order.all_are_null
                && key::is_static(found.row.key())
                && from.starts_with(&self.position[..self.position.len() - key::STATIC.len()])
        };
        if !self.position.starts_with(self.prefix)
            || self.cutoff.as_ref().is_some_and(|cutoff| self.position >= *cutoff)
            || *self.position < *from && !is_resumed()
        {
            return;
        }
        let size = |position: &[u8], kept: &Kept| position.len() + kept.record.len() + kept.statics.len();
        let kept = Kept { rank_len, record: found.record.to_vec(), statics: found.statics.to_vec() };
        self.bytes += size(&self.position, &kept);
        self.rows.insert(self.position.clone(), kept);
        // Two always stay, so that the reply advances even if the first is such a static row.
        while self.rows.len() > 2 && (self.rows.len() > self.room || self.bytes > MAX_REPLY_BYTES) {
            let (position, kept) = self.rows.pop_last().expect("there are rows");
            self.bytes -= size(&position, &kept);
            self.cutoff = Some(position);
        }
    }
}

impl Sink for Best<'_> {
    fn take(&mut self, found: Match<'_>) {
        self.position.clear();
        self.order.ranking.rank(found.row, &mut self.position);
        let is_null_too = self.order.all_are_null && self.position != Ranking::NULL;
        self.offer(found);
        if is_null_too {
            Ranking::NULL.clone_into(&mut self.position);
            self.offer(found);
        }
    }

    /// The best row may be the last.
    fn ends_walk(&self, _: bool) -> bool {
        false
    }
}
