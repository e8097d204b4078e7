//! Goes through spans in key order, by scan or by a search's candidates, and judges each merged row.

use gyre_index::{Hit, Search};
use gyre_model::difference::Lens;
use gyre_model::record::Record;
use gyre_model::{Row, Seconds, Span, Table, key, record};
use gyre_ring::message::{Order, Purpose, Read};
use gyre_storage::{Access, Cursor, Direction, Result, Snapshot};

use super::usage::Tally;
use super::work::{self, SEEK, Work};

/// Follows a partition in a bound after all its keys.
const PARTITION_END: &[u8] = &[0xff];

/// A row that passes the filter, and is live or has a deletion to tell of. It may be a static row by itself.
#[derive(Clone, Copy)]
pub(super) struct Match<'a> {
    pub row: &'a Row<'a>,
    pub record: &'a [u8],
    pub statics: &'a [u8],
}

pub(super) trait Sink {
    fn take(&mut self, found: Match<'_>);

    /// Asked after each record. `is_spent` tells that the reply has taken enough work.
    fn ends_walk(&self, is_spent: bool) -> bool;
}

pub(super) struct Walk<'a> {
    cursor: Cursor<'a>,
    pub judge: Judge<'a>,
}

pub(super) struct Judge<'a> {
    pub table: &'a Table,
    pub read: &'a Read,
    pub work: Work<'a>,
    pub tally: &'a mut Tally,
    snapshot: &'a Snapshot,
    /// The work of judging a row, for each KiB of it.
    row_work: usize,
    /// Whether the filter and the folds look at few columns of a row.
    looks_at_few: bool,
    is_reverse: bool,
    /// Dead rows are proposed if anything of them shows through it.
    dead_rows: Option<Lens>,
    per_partition: u32,
    /// The current one. It is followed only if there are static columns or a limit for each.
    partition: Vec<u8>,
    statics: Vec<u8>,
    partition_rows: u32,
    /// For looking at a partition without moving the walk.
    side: Option<Box<Cursor<'a>>>,
    scratch: Vec<u8>,
}

/// Why the walk does not simply go on to the next key.
struct Break {
    /// What is left begins here or, in reverse, ends here.
    bound: Vec<u8>,
    ends_walk: bool,
}

impl<'a> Walk<'a> {
    /// `direction` and `access` are for the cursor that reads rows. One that looks up candidates goes forward.
    #[inline]
    pub fn new(
        snapshot: &'a Snapshot,
        read: &'a Read,
        direction: Direction,
        access: Access,
        work: Work<'a>,
        tally: &'a mut Tally,
    ) -> Self {
        let per_partition = match (&read.purpose, &read.order) {
            (Purpose::Answer { per_partition, .. }, Order::Forward | Order::Reverse) => *per_partition,
            _ => u32::MAX,
        };
        let folds = if let Purpose::Fold(folds) = &read.purpose { folds.len() } else { 0 };
        let judge = Judge {
            table: snapshot.table(),
            read,
            work,
            tally,
            snapshot,
            row_work: work::of_judging(&read.filter),
            looks_at_few: read.filter.size() + folds <= 2,
            is_reverse: read.order == Order::Reverse,
            dead_rows: unrepaired(snapshot, read),
            per_partition,
            partition: Vec::new(),
            statics: Vec::new(),
            partition_rows: 0,
            side: None,
            scratch: Vec::new(),
        };
        Self { cursor: snapshot.cursor(direction, access), judge }
    }

    /// Gives `sink` the matches in `spans`. If it ends the walk, returns the bound that was reached.
    pub fn run(
        &mut self,
        spans: &[Span],
        mut search: Option<Search<'_>>,
        sink: &mut impl Sink,
    ) -> Result<Option<Vec<u8>>> {
        let is_reverse = self.judge.is_reverse;
        self.judge.partition.clear();
        let mut last_break: Option<Break> = None;
        'spans: for at in 0..spans.len() {
            let span = &spans[if is_reverse { spans.len() - 1 - at } else { at }];
            loop {
                let (start, end) = match &last_break {
                    Some(Break { ends_walk: true, .. }) => break 'spans,
                    Some(Break { bound, .. }) if is_reverse => (&span.start, bound.min(&span.end)),
                    Some(Break { bound, .. }) => (bound.max(&span.start), &span.end),
                    None => (&span.start, &span.end),
                };
                if start >= end {
                    break;
                }
                let next_break = match self.judge.touch(start, spans, sink)? {
                    Some(skip) => Some(skip),
                    None if let Some(search) = &mut search => self.follow(search, start, end, spans, sink)?,
                    None => self.scan(start, end, spans, sink)?,
                };
                if next_break.is_none() {
                    break;
                }
                last_break = next_break;
            }
        }
        self.judge.tally.sstables = self.cursor.sstables_read();
        Ok(last_break.filter(|it| it.ends_walk).map(|it| it.bound))
    }

    #[inline]
    fn scan(&mut self, start: &[u8], end: &[u8], spans: &[Span], sink: &mut impl Sink) -> Result<Option<Break>> {
        self.judge.work.spend(SEEK)?;
        self.cursor.seek(start, end)?;
        self.judge.tally.met_deleted_range |= self.judge.dead_rows.is_some() && !self.cursor.deletion_ahead().is_none();
        while let Some((key, record)) = self.cursor.next()? {
            if let Some(stop) = self.judge.visit(key, record, spans, sink)? {
                return Ok(Some(stop));
            }
        }
        Ok(None)
    }

    fn follow(
        &mut self,
        search: &mut Search<'_>,
        start: &[u8],
        end: &[u8],
        spans: &[Span],
        sink: &mut impl Sink,
    ) -> Result<Option<Break>> {
        let is_reverse = self.judge.is_reverse;
        let mut bound = if is_reverse { end } else { start }.to_vec();
        loop {
            let stop = match search.seek(&bound)? {
                Some(Hit::Row(key, place)) if if is_reverse { start <= key } else { key < end } => {
                    self.judge.work.spend(SEEK)?;
                    key.clone_into(&mut bound);
                    bound.extend((!is_reverse).then_some(0));
                    self.judge.visit(key, self.cursor.get_at(key, place)?, spans, sink)?
                }
                Some(Hit::Partition(partition)) if partition < end => {
                    let from = std::mem::replace(&mut bound, [partition, PARTITION_END].concat());
                    self.scan(partition.max(&from), end.min(&bound), spans, sink)?
                }
                _ => return Ok(None),
            };
            if stop.is_some() || !is_reverse && *bound >= *end {
                return Ok(stop);
            }
        }
    }
}

impl Judge<'_> {
    /// Enters the partition that a span begins in, if the walk would not meet its static row first.
    #[inline]
    fn touch(&mut self, start: &[u8], spans: &[Span], sink: &mut impl Sink) -> Result<Option<Break>> {
        if self.table.has_statics()
            && let Some((partition, suffix)) = key::try_split(start)
            && (self.is_reverse || key::STATIC < suffix && suffix < PARTITION_END)
            && partition != self.partition
            && self.enter(partition, None, spans, sink)?
        {
            return Ok(Some(self.leave_partition(sink)));
        }
        Ok(None)
    }

    #[inline]
    fn visit(&mut self, key: &[u8], record: &[u8], spans: &[Span], sink: &mut impl Sink) -> Result<Option<Break>> {
        self.work.spend(self.row_work * (1 + record.len() / 1024))?;
        self.tally.met_deleted_range |= record::touches_range(record);
        let mut is_row = true;
        if self.table.has_statics() || self.per_partition != u32::MAX {
            let (partition, suffix) = key::split(key);
            is_row = suffix.starts_with(key::ROWS);
            let own = (suffix == key::STATIC).then_some(record);
            if (is_row || own.is_some()) && partition != self.partition && self.enter(partition, own, spans, sink)? {
                return Ok(Some(self.leave_partition(sink)));
            }
        }
        if is_row {
            let statics = if self.statics.is_empty() { record::EMPTY } else { &self.statics };
            let row = match self.looks_at_few {
                true => Row::glimpse(self.table, key, record, statics, self.read.now),
                false => Row::new(self.table, key, record, statics, self.read.now),
            };
            self.tally.examined += 1;
            if (row.is_live() || is_proposed_dead(self.dead_rows, record))
                && self.read.filter.matches(&row, &mut self.scratch)
            {
                sink.take(Match { row: &row, record, statics });
                self.partition_rows += u32::from(self.per_partition != u32::MAX);
                if self.partition_rows >= self.per_partition {
                    drop(row);
                    return Ok(Some(self.leave_partition(sink)));
                }
            }
        }
        Ok(sink.ends_walk(self.work.is_spent()).then(|| Break {
            bound: if self.is_reverse { key.to_vec() } else { [key, &[0]].concat() },
            ends_walk: true,
        }))
    }

    /// Reads the static row, unless it is given, and passes it on if it is wanted by itself. Returns whether that
    /// is because the partition has no other row.
    fn enter(&mut self, partition: &[u8], own: Option<&[u8]>, spans: &[Span], sink: &mut impl Sink) -> Result<bool> {
        partition.clone_into(&mut self.partition);
        self.partition_rows = 0;
        if !self.table.has_statics() {
            return Ok(false);
        }
        let key = [partition, key::STATIC].concat();
        let side = self.side.get_or_insert_with(|| self.snapshot.cursor(Direction::Forward, self.work.access).into());
        self.work.spend(SEEK)?;
        own.map_or_else(|| side.get(&key), Ok)?.clone_into(&mut self.statics);

        let is_answer = !matches!(self.read.purpose, Purpose::Candidates);
        let row = Row::new(self.table, &key, &self.statics, &self.statics, self.read.now);
        let is_asked = !is_answer || Span::any_contains(spans, &key);
        let is_proposed = row.is_live() || is_proposed_dead(self.dead_rows, &self.statics);
        if !(is_asked && is_proposed && self.read.filter.matches(&row, &mut self.scratch)) {
            return Ok(false);
        }
        if is_answer {
            let (rows, after) =
                (Span::under([partition, key::ROWS].concat()), spans.partition_point(|it| it.end <= key));
            for span in
                spans[after..].iter().take_while(|it| it.start < rows.end).filter_map(|it| it.intersection(&rows))
            {
                side.seek(&span.start, &span.end)?;
                while let Some((key, record)) = side.next()? {
                    self.work.spend(1)?;
                    if Row::glimpse(self.table, key, record, record::EMPTY, self.read.now).is_live() {
                        return Ok(false);
                    }
                }
            }
        }
        self.tally.examined += 1;
        sink.take(Match { row: &row, record: &self.statics, statics: &self.statics });
        Ok(is_answer)
    }

    fn leave_partition(&self, sink: &impl Sink) -> Break {
        let bound = [&self.partition[..], if self.is_reverse { &[][..] } else { PARTITION_END }].concat();
        Break { bound, ends_walk: !self.is_reverse && sink.ends_walk(self.work.is_spent()) }
    }
}

/// What shows the tombstones that other replicas may lack, if there are any and the read compares replicas in key order.
#[inline]
pub(super) fn unrepaired(snapshot: &Snapshot, read: &Read) -> Option<Lens> {
    let compares = matches!((&read.purpose, &read.order), (Purpose::Candidates, Order::Forward | Order::Reverse));
    let lens = compares.then(|| Lens { now: read.now, repaired_before: snapshot.repaired_before() });
    lens.filter(|lens| lens.repaired_before < Seconds::MAX)
}

#[inline]
fn is_proposed_dead(lens: Option<Lens>, record: &[u8]) -> bool {
    lens.is_some_and(|lens| Record::new(record).has_row() && lens.row(&[Record::new(record)]) != record::EMPTY)
}
