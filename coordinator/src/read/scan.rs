//! The rounds of one read.
//!
//! Each node gets one request a round, for all its spans, and says how far it got. The lowest of those positions is
//! the *frontier*. Rows before it are emitted, rows beyond it wait, and nodes with no rows waiting are asked again.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, try_join_all};
use gyre_cql::{Acknowledged, Error};
use gyre_model::difference::DeletedRange;
use gyre_model::{Filter, Seconds, Span, key};
use gyre_ring::NodeId;
use gyre_ring::message::{self, Entries, Entry, Purpose, Read};
use smallvec::SmallVec;
use tokio::time::Instant;

use super::output::{Output, Step};
use super::relax::relax;
use super::route::Route;
use super::sources::{Sources, Trouble};
use super::versioned::left_descending;
use super::{Extent, Order, Query};
use crate::repair::Era;
use crate::{Context, Coordinator};

/// The most rows that one request asks for.
const MAX_BATCH_ROWS: usize = 8192;
/// A page that may end early does so after this long if it has rows, well within drivers' timeouts.
pub(super) const PAGE_TIME: Duration = Duration::from_secs(1);
/// And after this long if it has none. It is longer because some applications take an empty page for the end.
const EMPTY_PAGE_TIME: Duration = Duration::from_secs(4);
/// A read that cannot end early, such as an aggregate, gives up after this long.
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Scan<'a> {
    pub(super) sources: Sources<'a>,
    pub(super) order: Order,
    /// Where the page starts, if not at the beginning.
    pub(super) from: Option<Vec<u8>>,
    /// How far rows have been emitted, once that is past `from`.
    emitted: Option<Vec<u8>>,
    /// Set when this scan reads one partition whole for another: the rank of its rows there.
    pub(super) outer_rank: Option<&'a [u8]>,
    rounds: Option<Rounds>,
    exhausted: bool,
}

pub(super) struct Rounds {
    pub route: Arc<Route>,
    /// What replicas filter by if their answers are compared.
    pub relaxed: Option<Filter>,
    pub feeds: SmallVec<[Feed; 2]>,
    count: u32,
    /// Held while rows that were read may still be written to another replica.
    _era: Option<Arc<Era>>,
}

/// One node's part.
pub(super) struct Feed {
    pub node: NodeId,
    waiting: Entries,
    /// Those that have not been compared yet.
    pub deleted: Vec<DeletedRange>,
    pub repaired_before: Seconds,
    /// Where its last reply ended, if it has had one and has more.
    reached: Option<Vec<u8>>,
    exhausted: bool,
}

/// Why a round could not be finished.
pub(super) enum Halt {
    Trouble(Option<Trouble>),
    Error(Error),
}

/// How many rows to ask of each of several nodes or partitions at first: enough that a rare value takes one round,
/// and few enough that a common one wastes little.
pub(super) fn first_batch_rows(wanted: usize, sources: usize) -> usize {
    (wanted / sources).clamp(wanted.min(16), 256)
}

impl<'a> Scan<'a> {
    pub fn new(
        coordinator: &'a Coordinator,
        query: &'a Query<'a>,
        extent: Extent<'a>,
        from: Option<&[u8]>,
        context: &'a Context,
    ) -> Self {
        Self {
            sources: Sources::new(coordinator, query, extent, context),
            order: query.order,
            from: from.map(<[u8]>::to_vec),
            emitted: None,
            outer_rank: None,
            rounds: None,
            exhausted: false,
        }
    }

    /// Asks for the first rows ahead of [`Self::run`], which meets any trouble again and deals with it.
    pub async fn prefetch(&mut self, rows: usize) {
        if let Ok(mut rounds) = self.start()
            && self.fetch(&mut rounds, rows).await.is_ok()
        {
            self.rounds = Some(rounds);
        }
    }

    /// Emits rows to the end, or returns the position at which the page ended.
    pub async fn run(&mut self, output: &mut Output<'_>) -> Result<Option<Vec<u8>>, Error> {
        let mut first_round_ended = None;
        loop {
            let mut rounds = self.rounds.take().map_or_else(|| self.start(), Ok)?;
            match self.round(&mut rounds, output).await {
                Ok(Break(position)) => return Ok(Some(position)),
                Ok(Continue(())) if self.exhausted => return Ok(None),
                Ok(Continue(())) => self.rounds = Some(rounds),
                Err(Halt::Error(error)) => return Err(error),
                Err(Halt::Trouble(trouble)) => Box::pin(self.sources.learn(trouble)).await?,
            }
            let elapsed = first_round_ended.get_or_insert_with(Instant::now).elapsed();
            if self.sources.query.may_end_early
                && self.outer_rank.is_none()
                && elapsed > if output.rows > 0 { PAGE_TIME } else { EMPTY_PAGE_TIME }
                && let Some(position) = self.emitted.take_if(|position| !output.is_undecided_at(position))
            {
                self.sources.context.trace(|| "Ending the page early, as it has taken long".into());
                return Ok(Some(position));
            }
            if elapsed > READ_TIMEOUT {
                return Err(timed_out(self.sources.context));
            }
            tokio::task::yield_now().await;
        }
    }

    /// [`Self::run`], for a scan that another runs.
    pub(super) fn run_boxed<'b>(
        &'b mut self,
        output: &'b mut Output<'_>,
    ) -> BoxFuture<'b, Result<Option<Vec<u8>>, Error>> {
        Box::pin(self.run(output))
    }

    /// Whether there may be rows past the `position` that [`Self::run`] returned.
    pub fn has_more_after(&self, position: &[u8]) -> bool {
        !self.exhausted && !self.spans_from(Some(position)).is_empty()
    }

    pub(super) fn start(&self) -> Result<Rounds, Error> {
        let (route, query) = (self.sources.route()?, self.sources.query);
        let relaxed = (route.required > 1).then(|| match (self.outer_rank, self.order) {
            (Some(_), _) => Filter::ALL,
            (None, Order::Ranked(ranking)) => relax(&query.filter, query.table, Some(ranking)),
            (None, _) => relax(&query.filter, query.table, None),
        });
        let feed = |node| Feed {
            node,
            waiting: Entries::default(),
            deleted: Vec::new(),
            repaired_before: Seconds::MAX,
            reached: None,
            exhausted: false,
        };
        let (feeds, _era) =
            (route.nodes().map(feed).collect(), relaxed.as_ref().map(|_| self.sources.coordinator.eras.enter()));
        Ok(Rounds { feeds, route, relaxed, count: 0, _era })
    }

    async fn round(&mut self, rounds: &mut Rounds, output: &mut Output<'_>) -> Result<Step, Halt> {
        let rows = match rounds.count {
            // A disputed partition is read at one instant if it can be.
            _ if output.dispute.is_some() => MAX_BATCH_ROWS,
            0 if rounds.feeds.len() > rounds.route.required => first_batch_rows(output.wanted(), rounds.feeds.len()),
            // If rows keep being rejected, ask for more each time.
            count => output.wanted().max(1 << (2 * count).min(12)),
        };
        self.fetch(rounds, rows).await?;

        let ends = rounds.feeds.iter().filter(|feed| !feed.exhausted).map(|feed| &feed.reached);
        let frontier = if self.order == Order::Reverse { ends.max() } else { ends.min() }.cloned().flatten();
        if rounds.feeds.iter().any(|feed| !feed.deleted.is_empty()) {
            Box::pin(self.mend_ranges(rounds, frontier.as_deref())).await.map_err(Halt::Trouble)?;
        }
        let take_due = |feed: &mut Feed| match &frontier {
            Some(frontier) if feed.reached.as_ref() != Some(frontier) => {
                (feed.node, feed.waiting.take_while(|entry| self.is_before(entry, frontier)))
            }
            _ => (feed.node, std::mem::take(&mut feed.waiting)),
        };
        let due: SmallVec<[_; 2]> = rounds.feeds.iter_mut().map(take_due).collect();
        output.expect(due.iter().map(|(_, entries)| entries.bytes()).sum::<usize>() / rounds.route.required);

        let step = match &*due {
            [(_, only)] => only.iter().try_for_each(|entry| self.emit(entry, output)),
            several => {
                let mut entries: Vec<_> =
                    several.iter().flat_map(|(node, entries)| entries.iter().map(|entry| (entry, *node))).collect();
                entries.sort_by(|(a, _), (b, _)| match self.order {
                    Order::Reverse => (is_static(b), b.position).cmp(&(is_static(a), a.position)),
                    _ => a.position.cmp(b.position),
                });
                match rounds.relaxed {
                    Some(_) if self.is_versioned() => Box::pin(self.agree(&entries, &rounds.route, output)).await?,
                    Some(_) => Box::pin(self.compare(&entries, rounds, output)).await?,
                    None => entries.iter().try_for_each(|&(entry, _)| self.emit(entry, output)),
                }
            }
        };
        if let Break(position) = step {
            let mut entries = due.iter().flat_map(|(_, entries)| entries.iter());
            self.exhausted =
                frontier.is_none() && entries.all(|entry| self.is_before(&entry, &position) && !is_static(&entry));
            return Ok(Break(position));
        }

        let Some(frontier) = frontier.map(|frontier| output.past_skipped(frontier)) else {
            let step = output.leave();
            self.exhausted = step.is_continue();
            return Ok(step);
        };
        let is_open = self.outer_rank.is_some() || output.is_undecided_at(&frontier);
        let step = if is_open { Continue(()) } else { output.leave() };
        self.emitted = Some(frontier);
        Ok(step)
    }

    /// Asks each node that has more and has no rows waiting.
    async fn fetch(&self, rounds: &mut Rounds, rows: usize) -> Result<(), Halt> {
        let Rounds { route, relaxed, feeds, count, .. } = rounds;
        *count += 1;
        let refill = async |feed: &mut Feed| {
            let own = feed
                .reached
                .as_deref()
                .filter(|reached| self.emitted.as_ref().is_none_or(|emitted| self.is_past(reached, emitted)));
            let from = own.or(self.progress());
            let read = self.request(feed.node, route, relaxed.as_ref(), from, rows);
            if read.spans.is_empty() {
                (feed.exhausted, feed.reached) = (true, None);
                return Ok(());
            }
            let batch = self.sources.ask(feed.node, read).await?;
            feed.deleted.extend(batch.deleted);
            feed.repaired_before = feed.repaired_before.min(batch.repaired_before);
            (feed.waiting, feed.exhausted, feed.reached) = (batch.entries, batch.reached.is_none(), batch.reached);
            Ok(())
        };
        let mut empty: SmallVec<[_; 2]> =
            feeds.iter_mut().filter(|feed| !feed.exhausted && feed.waiting.is_empty()).collect();
        match empty.len() {
            1 => refill(empty.remove(0)).await,
            _ => Box::pin(try_join_all(empty.into_iter().map(refill))).await.map(drop),
        }
        .map_err(Halt::Trouble)
    }

    pub(super) fn request(
        &self,
        node: NodeId,
        route: &Route,
        relaxed: Option<&Filter>,
        from: Option<&[u8]>,
        rows: usize,
    ) -> Read {
        let Sources { query, context, coordinator, extent, .. } = self.sources;
        let (order, per_partition) = match self.order {
            Order::Forward | Order::Descending => (message::Order::Forward, query.per_partition),
            Order::Reverse => (message::Order::Reverse, query.per_partition),
            Order::Ranked(ranking) => {
                (message::Order::Ranked { ranking, from: from.unwrap_or_default().to_vec() }, None)
            }
        };
        let purpose = match relaxed {
            Some(_) => Purpose::Candidates,
            None => Purpose::Answer {
                per_partition: per_partition.unwrap_or(u32::MAX),
                // Leaving cells out costs a copy, which only saves time if they would cross the network.
                columns: query.columns.filter(|_| node != coordinator.services.node).map(<[_]>::to_vec),
            },
        };
        let read = Read {
            table: route.table,
            spans: route.share_of(node, self.spans_from(from)),
            order,
            filter: relaxed.unwrap_or(&query.filter).clone(),
            purpose,
            now: context.now,
            max_rows: rows.min(MAX_BATCH_ROWS) as u32,
            needs_index: query.needs_index,
            broadcast: extent.is_broadcast(),
        };
        if self.is_versioned() { self.of_versions(read, node, route) } else { read }
    }

    /// Passes on an entry that its replica alone has judged.
    pub(super) fn emit(&self, entry: Entry<'_>, output: &mut Output<'_>) -> Step {
        match is_static(&entry) {
            _ if output.ignores(entry.position) => Continue(()),
            true => output.enter(entry, true),
            false => output.row(entry, self.is_versioned()),
        }
    }

    /// The position up to which rows have been emitted, by this page or earlier ones.
    pub(super) fn progress(&self) -> Option<&[u8]> {
        self.emitted.as_deref().or(self.from.as_deref())
    }

    /// The keys that are left at a position.
    pub(super) fn spans_from(&self, position: Option<&[u8]>) -> Vec<Span> {
        let spans = self.sources.extent.spans(self.sources.query.table);
        let left = match (position, self.order) {
            (None, _) | (_, Order::Ranked(_)) => return spans,
            (Some(position), Order::Forward) => Span { start: position.to_vec(), ..Span::all() },
            (Some(position), Order::Descending) => return Span::intersect_all(&spans, &left_descending(position)),
            (Some(position), Order::Reverse) => match key::split(position) {
                (_, [0xff, ..]) => return spans,
                // The static row came first.
                (partition, _) => Span { start: [partition, key::ROWS].concat(), end: position.to_vec() },
            },
        };
        Span::intersect_all(&spans, &[left])
    }

    fn is_before(&self, entry: &Entry<'_>, bound: &[u8]) -> bool {
        if self.order == Order::Reverse { entry.position >= bound || is_static(entry) } else { entry.position < bound }
    }

    fn is_past(&self, bound: &[u8], other: &[u8]) -> bool {
        if self.order == Order::Reverse { bound < other } else { bound > other }
    }
}

pub(super) fn is_static(entry: &Entry<'_>) -> bool {
    entry.position.ends_with(key::STATIC) && key::is_static(entry.key())
}

pub(super) fn timed_out(context: &Context) -> Error {
    let acknowledged = Acknowledged { consistency: context.consistency, received: 0, required: 1 };
    Error::ReadTimeout { acknowledged, data_present: false }
}
