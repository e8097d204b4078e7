//! A read whose rows pass through users' code, which may take long, wait for a read of its own, or hide them.
//!
//! Rows are gathered a batch at a time, and only then shown to hooks and given to the sink, with pauses for other
//! tasks. A hook sees the whole row whatever the query selects, and no limit is left to replicas. A page ends only at a
//! row that is shown, so that no paging state holds the key of a hidden one.

use gyre_coprocessor::event::Held;
use gyre_cql::Error;
use gyre_model::versions::MARKERS;
use gyre_model::{Filter, Row, Span, key};
use tokio::time::Instant;

use super::relax::relax;
use super::scan::{PAGE_TIME, READ_TIMEOUT, timed_out};
use super::{Flow, Order, Query, Screening, Sink, Target};
use crate::observe::{Observation, Reading};
use crate::{Context, Coordinator};

const MAX_BATCH_ROWS: usize = 4096;
const MAX_BATCH_BYTES: usize = 4 << 20;
/// Of a partition that a hook must see whole.
const MAX_PARTITION_BYTES: usize = 32 << 20;
const ROWS_PER_PAUSE: usize = 32;
/// After every suffix.
const PAST: u8 = 0xff;

/// Gathers *units*: what one call of a hook is about.
struct Batch {
    units: Vec<Vec<Held>>,
    wanted: usize,
    bytes: usize,
    /// Whether a unit is a partition rather than a row.
    by_partition: bool,
    /// A partition whose other rows the sink does not want.
    skipped: Option<Vec<u8>>,
    /// The partition at which it ended, if units are partitions.
    refused: Option<Vec<u8>>,
}

impl Coordinator {
    /// Like [`Self::read`]. A row must match the filter both as it is stored and as `review` shows it.
    pub(crate) async fn read_in_stages(
        &self,
        query: &Query<'_>,
        review: Option<(&Observation<'_>, Reading)>,
        sink: &mut dyn Sink,
        context: &Context,
    ) -> Result<Option<Vec<u8>>, Error> {
        let (table, started) = (query.table, Instant::now());
        let whole = (review.is_some() && table.is_versioned()).then(|| whole_partitions(query));
        let mut stored = stored_rows(query, review.is_some(), whole.as_ref());
        let (mut skipped, mut count, mut scratch) = (None, 0, Vec::new());
        loop {
            // If rows keep being hidden, ask for more each time.
            let wanted = sink.wanted().max(count).clamp(1, MAX_BATCH_ROWS);
            let by_partition = whole.is_some();
            let mut batch = Batch { units: Vec::new(), wanted, bytes: 0, by_partition, skipped, refused: None };
            let next = self.read(&stored, &mut batch, context).await?;
            if by_partition && batch.bytes > MAX_PARTITION_BYTES {
                return Err(Error::Invalid(format!(
                    "A row of {table} is too wide for its observers, which can be shown {MAX_PARTITION_BYTES} bytes"
                )));
            }
            stored.from = batch.refused.map(|partition| query.order.position_of(&partition)).or(next);
            skipped = batch.skipped;
            let mut units = batch.units.into_iter();
            while let Some(mut unit) = units.next() {
                if is_in(&skipped, &unit[0].key) {
                    continue;
                }
                count += 1;
                if count % ROWS_PER_PAUSE == 0 {
                    tokio::task::yield_now().await;
                    if started.elapsed() > READ_TIMEOUT {
                        return Err(timed_out(context));
                    }
                }
                if let Some((observation, reading)) = review {
                    let before = rank(query, &unit[0].row(table, context.now));
                    observation.review(table, reading, &mut unit).await?;
                    if matches!(query.order, Order::Ranked(_))
                        && unit.first().is_some_and(|held| rank(query, &held.row(table, context.now)) != before)
                    {
                        return Err(Error::invalid("An observer changes the column of ORDER BY: order by another"));
                    }
                }
                let mut last = None;
                for (at, held) in unit.iter().enumerate() {
                    let row = held.row(table, context.now);
                    let position = || [rank(query, &row), held.key.clone()].concat();
                    if is_in(&skipped, &held.key)
                        || review.is_some() && !query.filter.matches(&row, &mut scratch)
                        || by_partition && !is_asked(query, &held.key, &position())
                    {
                        continue;
                    }
                    match sink.accept(&row) {
                        Flow::Refused => return Ok(Some(resume_at(query.order, position(), &held.key))),
                        Flow::NextPartition if !matches!(query.order, Order::Ranked(_)) => {
                            skipped = Some(key::split(&held.key).0.to_vec());
                        }
                        Flow::Next | Flow::NextPartition => {}
                    }
                    last = Some(at);
                    if sink.wanted() == 0 {
                        break;
                    }
                }
                let is_over = || sink.wanted() == 0 || query.may_end_early && started.elapsed() > PAGE_TIME;
                if let Some(at) = last.filter(|_| is_over()) {
                    let ends_unit = at + 1 == unit.len() || sink.wanted() > 0;
                    let ends_partition = is_in(&skipped, &unit[at].key) || by_partition && ends_unit;
                    let has_more = !ends_unit || units.len() > 0 || stored.from.is_some();
                    return Ok(has_more.then(|| resume_after(query, &unit[at].row(table, context.now), ends_partition)));
                }
            }
            if stored.from.is_none() {
                return Ok(None);
            }
        }
    }
}

/// The query for what hooks must see.
fn stored_rows<'a>(query: &'a Query<'_>, is_reviewed: bool, whole: Option<&'a Screening>) -> Query<'a> {
    let mut stored = Query {
        order: query.order,
        filter: query.filter.clone(),
        needs_index: query.needs_index,
        per_partition: query.per_partition.filter(|_| !is_reviewed),
        columns: query.columns.filter(|_| !is_reviewed),
        from: query.from.clone(),
        screening: whole.or(query.screening),
        ..Query::new(query.table, query.target.clone())
    };
    if whole.is_some() {
        stored.filter = Filter::ALL;
        if let Target::Partitions { slices, .. } | Target::Keys { slices, .. } = &mut stored.target {
            *slices = vec![Span::under(Vec::new())];
        }
        stored.from = stored.from.map(|from| start_of_partition(query.order, &from).unwrap_or(from));
    }
    stored
}

/// Indexes may still choose the partitions, but replicas leave out no column of them.
fn whole_partitions(query: &Query<'_>) -> Screening {
    match query.screening {
        Some(screening) => Screening { program: None, ..screening.clone() },
        None => Screening { program: None, evidence: relax(&query.filter, query.table, None), newest: u32::MAX },
    }
}

/// Of the partition that `position` lies within, if it does.
fn start_of_partition(order: Order, position: &[u8]) -> Option<Vec<u8>> {
    let key = if order == Order::Descending { key::descending_rank(position) } else { position.to_vec() };
    let start = order.position_of(key::try_split(&key)?.0);
    (*position.get(start.len())? != PAST).then_some(start)
}

/// Whether a version of a partition that was read whole is one that the query is about.
fn is_asked(query: &Query<'_>, key: &[u8], position: &[u8]) -> bool {
    let suffix = key::split(key).1;
    let start = &position[..position.len() - suffix.len()];
    query.from.as_deref().is_none_or(|from| !from.starts_with(start) || position >= from)
        && match &query.target {
            Target::Partitions { slices, .. } | Target::Keys { slices, .. } => Span::any_contains(slices, suffix),
            Target::Tokens(_) => true,
        }
}

fn is_in(partition: &Option<Vec<u8>>, key: &[u8]) -> bool {
    partition.as_ref().is_some_and(|partition| key.starts_with(partition))
}

fn rank(query: &Query<'_>, row: &Row<'_>) -> Vec<u8> {
    let mut rank = Vec::new();
    match query.order {
        Order::Ranked(ranking) => ranking.rank(row, &mut rank),
        Order::Descending => rank = key::descending_rank(key::split(row.key()).0),
        Order::Forward | Order::Reverse => {}
    }
    rank
}

/// Where a page starts that begins with the row at `position`.
fn resume_at(order: Order, position: Vec<u8>, key: &[u8]) -> Vec<u8> {
    match order {
        Order::Reverse if key::is_static(key) => [key::split(key).0, &[PAST]].concat(),
        Order::Reverse => [position, vec![0]].concat(),
        _ => position,
    }
}

/// Where the page starts that follows `row` or, with `ends_partition`, its partition.
fn resume_after(query: &Query<'_>, row: &Row<'_>, ends_partition: bool) -> Vec<u8> {
    let key = if ends_partition { key::split(row.key()).0 } else { row.key() };
    match query.order {
        Order::Reverse => key.to_vec(),
        _ => [&rank(query, row), key, &[if ends_partition { PAST } else { 0 }]].concat(),
    }
}

impl Sink for Batch {
    /// A partition is known to be whole when the next begins.
    fn wanted(&self) -> usize {
        let left = if self.bytes < MAX_BATCH_BYTES { self.wanted - self.units.len() } else { 0 };
        left + usize::from(self.by_partition && self.bytes <= MAX_PARTITION_BYTES)
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        let (partition, suffix) = key::split(row.key());
        if is_in(&self.skipped, row.key()) {
            return Flow::NextPartition;
        } else if self.by_partition && suffix.starts_with(MARKERS) {
            return Flow::Next;
        }
        if !self.by_partition || self.units.last().is_none_or(|unit| !unit[0].key.starts_with(partition)) {
            if self.by_partition && self.wanted() == 1 {
                self.refused = Some(partition.to_vec());
                return Flow::Refused;
            }
            self.units.push(Vec::new());
        }
        let held = Held::of(row);
        self.bytes += held.bytes();
        self.units.last_mut().expect("one has begun").push(held);
        Flow::Next
    }
}
