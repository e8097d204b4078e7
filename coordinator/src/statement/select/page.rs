//! One page of a result: rows are counted against the limits, grouped, and written to the reply as they arrive.

use std::borrow::Cow;
use std::collections::BTreeMap;

use gyre_coprocessor::Accumulator;
use gyre_cql::Error;
use gyre_cql::message::Rows;
use gyre_model::aggregate::Fold;
use gyre_model::{Ranking, Row, key};

use super::paging::Bookmark;
use super::{Grouping, Limits, Select};
use crate::expression::Inputs;
use crate::read::{Flow, Order, Query, Sink};
use crate::{Context, Reading};

/// A page ends once it is this long, however few rows it has.
pub const PAGE_BYTES: usize = 4 << 20;
/// The longest result for a client that does not page.
pub const MAX_RESULT_BYTES: usize = 64 << 20;

pub struct Page<'a> {
    select: &'a Select,
    inputs: &'a Inputs<'a>,
    limits: Limits,
    rows: Rows,
    /// One for each row of the result, if wanted.
    pub origins: Option<Vec<Origin>>,
    /// Under a limit for each partition: the last one seen, and how many rows of the result it has given.
    partition: (Vec<u8>, u32),
    /// The group that is being gathered. A page never ends inside one.
    group: Option<Group>,
    error: Option<Error>,
}

/// The first row behind a row of the result.
pub struct Origin {
    pub key: Vec<u8>,
    /// Empty unless groups are ranked.
    pub rank: Vec<u8>,
    /// Where the values of the result's row end.
    pub end: usize,
}

struct Group {
    first_key: Vec<u8>,
    rank: Vec<u8>,
    /// How much of that key its rows share.
    shared_len: usize,
    bucket: Option<Vec<u8>>,
    gathered: Vec<Gathered>,
}

enum Gathered {
    /// The value in the group's first row.
    First(Option<Vec<u8>>),
    Fold(Fold),
    User(Accumulator),
}

impl<'a> Page<'a> {
    pub(super) fn new(select: &'a Select, inputs: &'a Inputs<'a>, limits: Limits) -> Self {
        let rows = Rows::new(select.columns().clone());
        Self { select, inputs, limits, rows, origins: None, partition: (Vec::new(), 0), group: None, error: None }
    }

    /// Reads from `bookmark` until the page is full, and moves it past the page.
    pub async fn fill(
        &mut self,
        query: &mut Query<'_>,
        bookmark: &mut Bookmark,
        context: &Context,
    ) -> Result<(), Error> {
        query.from = bookmark.position.take();
        self.partition = std::mem::take(&mut bookmark.partition);
        bookmark.position =
            self.inputs.coordinator.read_observed(query, Reading::of(&query.target), self, context).await?;
        bookmark.partition = std::mem::take(&mut self.partition);
        self.error.take().map_or_else(|| self.close_group(), Err)
    }

    pub fn finish(mut self) -> Result<Rows, Error> {
        if self.rows.count == 0 && matches!(self.select.grouping, Grouping::All) {
            self.group = Some(self.open_group(None, None));
            self.close_group()?;
        }
        Ok(self.rows)
    }

    #[inline]
    fn take(&mut self, row: &Row<'_>) -> Result<Flow, Error> {
        let inputs = Inputs { row: Some(row), ..*self.inputs };
        let bucket = match &self.select.grouping {
            Grouping::By { bucket: Some(bucket), .. } => bucket.evaluate(&inputs)?.map(Cow::into_owned),
            _ => None,
        };
        let continues =
            |group: &Group| row.key().starts_with(&group.first_key[..group.shared_len]) && group.bucket == bucket;
        let is_first = !self.group.as_ref().is_some_and(continues);
        if is_first {
            self.close_group()?;
            if self.wanted() == 0 {
                return Ok(Flow::Refused);
            }
            if !self.count_in_partition(row) {
                return Ok(Flow::NextPartition);
            }
            if !matches!(self.select.grouping, Grouping::None) {
                self.group = Some(self.open_group(Some(row), bucket));
            }
        }
        let Some(group) = &mut self.group else {
            self.emit(&inputs, row.key(), &[])?;
            let is_last = self.limits.per_partition == Some(self.partition.1);
            return Ok(if is_last { Flow::NextPartition } else { Flow::Next });
        };
        let mut bytes = 0;
        for (gathered, gathering) in group.gathered.iter_mut().zip(&self.select.selection.gatherings) {
            if let Gathered::User(state) = gathered {
                inputs.advance(gathering, state)?;
                bytes += state.bytes();
                if bytes > MAX_RESULT_BYTES {
                    return Err(too_large());
                }
            } else if (is_first || matches!(gathered, Gathered::Fold(_)))
                && let Some(value) = gathering.argument.evaluate(&inputs)?
            {
                bytes += value.len();
                match gathered {
                    _ if bytes > MAX_RESULT_BYTES => return Err(too_large()),
                    Gathered::First(first) => *first = Some(value.into_owned()),
                    Gathered::Fold(fold) => fold.add(&value),
                    Gathered::User(_) => unreachable!("it has been given its arguments"),
                }
            }
        }
        Ok(if self.select.distinct { Flow::NextPartition } else { Flow::Next })
    }

    /// Counts a row of the result that begins with `row`, unless its partition has given enough.
    #[inline]
    fn count_in_partition(&mut self, row: &Row<'_>) -> bool {
        let Some(limit) = self.limits.per_partition else { return true };
        let partition = key::split(row.key()).0;
        if self.partition.0 != partition {
            self.partition = (partition.to_vec(), 0);
        }
        let has_room = self.partition.1 < limit;
        self.partition.1 += u32::from(has_room);
        has_room
    }

    fn open_group(&self, first: Option<&Row<'_>>, bucket: Option<Vec<u8>>) -> Group {
        let (first_key, mut rank) = (first.map(Row::key).unwrap_or_default(), Vec::new());
        if let (Order::Ranked(ranking), Some(row)) = (self.select.order, first) {
            ranking.rank(row, &mut rank);
        }
        let shared_len = match self.select.grouping {
            Grouping::By { depth, .. } => key::prefix(&self.select.table, first_key, depth).len(),
            _ => 0,
        };
        let gathered = self.select.selection.gatherings.iter().map(|gathering| match gathering.aggregate {
            Some(aggregate) => Gathered::Fold(Fold::new(aggregate, gathering.argument.cql_type.clone())),
            None => match gathering.user_aggregate() {
                Some((aggregate, _)) => Gathered::User(Accumulator::new(aggregate.clone())),
                None => Gathered::First(None),
            },
        });
        Group { first_key: first_key.to_vec(), rank, shared_len, bucket, gathered: gathered.collect() }
    }

    #[inline]
    fn close_group(&mut self) -> Result<(), Error> {
        let Some(group) = self.group.take() else { return Ok(()) };
        let finish = |(gathered, gathering)| match gathered {
            Gathered::First(value) => Ok(value),
            Gathered::Fold(fold) => Ok(fold.finish()?),
            Gathered::User(state) => self.inputs.finish(gathering, state),
        };
        let gathered = group.gathered.into_iter().zip(&self.select.selection.gatherings);
        let gathered = gathered.map(finish).collect::<Result<Vec<_>, _>>()?;
        self.emit(&Inputs { gathered: &gathered, ..*self.inputs }, &group.first_key, &group.rank)
    }

    #[inline]
    fn emit(&mut self, inputs: &Inputs<'_>, key: &[u8], rank: &[u8]) -> Result<(), Error> {
        self.select.selection.push(inputs, &mut self.rows)?;
        if let Some(origins) = &mut self.origins {
            origins.push(Origin { key: key.to_vec(), rank: rank.to_vec(), end: self.rows.values.len() });
        }
        Ok(())
    }
}

impl Sink for Page<'_> {
    fn wanted(&self) -> usize {
        /// How many rows to ask for when there is no telling how many make a group.
        const GROUPED_ROWS: usize = 4096;
        match (self.limits.rows - self.rows.count, &self.select.grouping) {
            _ if self.error.is_some() || self.rows.values.len() >= self.limits.bytes() => 0,
            (left, Grouping::None) | (left @ 0, _) => left,
            (left, _) => left.max(GROUPED_ROWS),
        }
    }

    fn expect(&mut self, bytes: usize) {
        if matches!(self.select.grouping, Grouping::None) {
            self.rows.values.reserve(bytes + bytes / 4);
        }
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        self.take(row).unwrap_or_else(|error| {
            self.error = Some(error);
            Flow::Refused
        })
    }
}

impl Limits {
    pub fn bytes(self) -> usize {
        if self.is_paged { PAGE_BYTES } else { MAX_RESULT_BYTES }
    }
}

/// A limit for each partition on rows that come in the order of a column. No position can say how many each partition
/// has given, so every page counts again from the first row.
pub struct BestOfEach<'a> {
    page: Page<'a>,
    ranking: Ranking,
    limit: u32,
    counts: BTreeMap<Vec<u8>, u32>,
    /// The rank and key of the last row that has been shown.
    shown: Vec<u8>,
}

impl<'a> BestOfEach<'a> {
    pub(super) async fn read(
        select: &'a Select,
        query: &Query<'_>,
        ranking: Ranking,
        limits: Limits,
        bookmark: &mut Bookmark,
        inputs: &'a Inputs<'a>,
        context: &Context,
    ) -> Result<Rows, Error> {
        let mut best = Self {
            page: Page::new(select, inputs, Limits { per_partition: None, ..limits }),
            ranking,
            limit: limits.per_partition.unwrap_or(u32::MAX),
            counts: BTreeMap::new(),
            shown: bookmark.position.take().unwrap_or_default(),
        };
        let more = inputs.coordinator.read_observed(query, Reading::of(&query.target), &mut best, context).await?;
        bookmark.position = more.map(|_| best.shown);
        best.page.error.take().map_or_else(|| best.page.close_group(), Err)?;
        best.page.finish()
    }
}

impl Sink for BestOfEach<'_> {
    fn wanted(&self) -> usize {
        self.page.wanted()
    }

    fn accept(&mut self, row: &Row<'_>) -> Flow {
        /// Bounds the memory of the counts.
        const MAX_PARTITIONS: usize = 100_000;
        if self.counts.len() > MAX_PARTITIONS {
            self.page.error = Some(Error::Invalid(format!(
                "ORDER BY with a limit for each partition can show {MAX_PARTITIONS} partitions: add a LIMIT"
            )));
            return Flow::Refused;
        }
        let count = self.counts.entry(key::split(row.key()).0.to_vec()).or_default();
        *count = count.saturating_add(1);
        let mut position = Vec::new();
        self.ranking.rank(row, &mut position);
        position.extend_from_slice(row.key());
        if *count > self.limit || position <= self.shown {
            return Flow::Next;
        }
        self.shown = position;
        self.page.accept(row)
    }
}

#[cold]
pub fn too_large() -> Error {
    Error::Invalid(format!(
        "The result is longer than {MAX_RESULT_BYTES} bytes: turn paging on, or select fewer rows or columns"
    ))
}
