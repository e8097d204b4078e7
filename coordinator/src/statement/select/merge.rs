//! The orders that no read gives: a page is the first rows, past the previous page, of several reads.
//!
//! For clustering columns across the partitions of an `IN`, each partition gives its next page. Rows that tie come in
//! the order of their partitions, as in Cassandra. For groups by another column, whose value is that of a group's
//! first row, every page reads all the groups.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use gyre_cql::Error;
use gyre_cql::message::Rows;
use gyre_model::{Span, key};

use super::page::{Origin, Page};
use super::paging::{self, Bookmark};
use super::{Grouping, Limits, Select};
use crate::Context;
use crate::expression::Inputs;
use crate::read::{Order, Query, Target};

const PARTITIONS_AT_ONCE: usize = 8;
const GROUPS_AT_ONCE: usize = 16_384;

/// Where a row of the result stands. In a reverse read `ordered` and `rest` are inverted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    /// The start of its suffix, up to the last column that is ordered by, or else its rank.
    ordered: Vec<u8>,
    /// Which of the partitions it is in.
    partition: u32,
    rest: Vec<u8>,
}

/// Rows by their places.
#[derive(Default)]
struct Leaders {
    rows: BTreeMap<Place, Vec<u8>>,
    bytes: usize,
    /// The place past which rows have been left out, if any have.
    horizon: Option<Place>,
}

struct Merge<'a> {
    select: &'a Select,
    depth: usize,
    limits: Limits,
    /// The last row of the previous page.
    after: Option<Place>,
    inputs: &'a Inputs<'a>,
    context: &'a Context,
}

impl Select {
    pub(super) async fn merge(
        &self,
        query: Query<'_>,
        depth: usize,
        limits: Limits,
        bookmark: &mut Bookmark,
        inputs: &Inputs<'_>,
        context: &Context,
    ) -> Result<Rows, Error> {
        let after =
            bookmark.position.take().map(|bytes| Place::decode(&bytes).ok_or_else(paging::foreign)).transpose()?;
        let merge = Merge { select: self, depth, limits, after, inputs, context };
        let mut leaders = Leaders::default();
        if let (Target::Partitions { partitions, slices }, Order::Forward | Order::Reverse) =
            (&query.target, self.order)
        {
            let reads = (0..partitions.len()).map(|at| merge.read(&query, &partitions[at], slices, at as u32));
            let mut reads = stream::iter(reads).buffered(PARTITIONS_AT_ONCE);
            while let Some(next) = reads.next().await {
                leaders.absorb(next?, limits);
            }
        } else {
            let (mut query, mut scanned) = (Query { order: Order::Forward, ..query }, Bookmark::default());
            let batch = Limits { rows: GROUPS_AT_ONCE, is_paged: true, ..limits };
            loop {
                leaders.absorb(merge.page(&mut query, &mut scanned, batch, 0).await?, limits);
                if scanned.position.is_none() {
                    break;
                }
            }
        }
        bookmark.position = leaders.horizon.map(Place::encode);
        let (count, values) = (leaders.rows.len(), leaders.rows.into_values().flatten().collect());
        Ok(Rows { count, values, ..Rows::new(self.columns().clone()) })
    }
}

impl Merge<'_> {
    /// The next rows of one partition: at least one, unless it has no more.
    async fn read(&self, whole: &Query<'_>, partition: &[u8], slices: &[Span], number: u32) -> Result<Leaders, Error> {
        let Query { table, order, needs_index, per_partition, columns, runs_code, .. } = *whole;
        let target = Target::Partitions { partitions: vec![partition.to_vec()], slices: slices.to_vec() };
        let filter = whole.filter.clone();
        let mut query =
            Query { order, filter, needs_index, per_partition, columns, runs_code, ..Query::new(table, target) };
        let mut bookmark = Bookmark { position: self.start(partition, number), ..Bookmark::default() };
        // Going backwards, the row of a partition that has only static data is last, but only a read from the start finds it.
        let may_hide_statics = bookmark.position.is_some() && order == Order::Reverse && table.has_statics();
        let mut leaders = self.page(&mut query, &mut bookmark, self.limits, number).await?;
        while leaders.rows.is_empty() && bookmark.position.is_some() {
            leaders = self.page(&mut query, &mut bookmark, self.limits, number).await?;
        }
        if leaders.rows.is_empty() && may_hide_statics {
            return self.page(&mut query, &mut bookmark, Limits { rows: 1, ..self.limits }, number).await;
        }
        leaders.horizon = bookmark.position.and(leaders.rows.keys().next_back().cloned());
        Ok(leaders)
    }

    /// Where in a partition the rows after the previous page start. Groups and limits must be counted from the top.
    fn start(&self, partition: &[u8], number: u32) -> Option<Vec<u8>> {
        let is_plain = matches!(self.select.grouping, Grouping::None) && self.limits.per_partition.is_none();
        let after = self.after.as_ref().filter(|_| is_plain)?;
        let rest = if number == after.partition { &after.rest[..] } else { &[] };
        let shared = [partition, &self.directed(&after.ordered), &self.directed(rest)].concat();
        let (ties_are_shown, ties) = (number <= after.partition, Span::under(shared));
        Some(if ties_are_shown == (self.select.order == Order::Forward) { ties.end } else { ties.start })
    }

    async fn page(
        &self,
        query: &mut Query<'_>,
        bookmark: &mut Bookmark,
        limits: Limits,
        number: u32,
    ) -> Result<Leaders, Error> {
        let mut page = Page::new(self.select, self.inputs, limits);
        page.origins = Some(Vec::new());
        page.fill(query, bookmark, self.context).await?;
        let (origins, values) = (page.origins.take().unwrap_or_default(), page.finish()?.values);
        let (mut leaders, mut start) = (Leaders::default(), 0);
        for Origin { key, rank, end } in origins {
            let (partition, suffix) = key::split(&key);
            let (ordered, rest) = match suffix {
                _ if !rank.is_empty() => (&rank[..], &key[..]),
                key::STATIC => (suffix, &[][..]),
                _ => suffix.split_at(key::prefix(query.table, &key, self.depth).len() - partition.len()),
            };
            let place = Place { ordered: self.directed(ordered), partition: number, rest: self.directed(rest) };
            if self.after.as_ref().is_none_or(|after| *after < place) {
                leaders.rows.insert(place, values[start..end].to_vec());
                leaders.bytes += end - start;
            }
            start = end;
        }
        Ok(leaders)
    }

    fn directed(&self, bytes: &[u8]) -> Vec<u8> {
        bytes.iter().map(|&byte| if self.select.order == Order::Reverse { !byte } else { byte }).collect()
    }
}

impl Leaders {
    /// Takes in the rows of another partition, and keeps what fits a page and is known to come first.
    fn absorb(&mut self, other: Self, limits: Limits) {
        self.rows.extend(other.rows);
        self.bytes += other.bytes;
        self.horizon = self.horizon.take().into_iter().chain(other.horizon).min();
        while let Some((last, values)) = self.rows.last_key_value()
            && (self.rows.len() > limits.rows
                || self.bytes - values.len() >= limits.bytes()
                || self.horizon.as_ref().is_some_and(|horizon| last > horizon))
        {
            self.bytes -= values.len();
            self.rows.pop_last();
            let last = self.rows.keys().next_back();
            if last.is_some_and(|last| self.horizon.as_ref().is_none_or(|horizon| last < horizon)) {
                self.horizon = last.cloned();
            }
        }
    }
}

impl Place {
    fn encode(self) -> Vec<u8> {
        [&self.partition.to_be_bytes()[..], &(self.ordered.len() as u32).to_be_bytes(), &self.ordered, &self.rest]
            .concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (partition, bytes) = bytes.split_first_chunk()?;
        let (len, bytes) = bytes.split_first_chunk()?;
        let (ordered, rest) = bytes.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        Some(Self { ordered: ordered.to_vec(), partition: u32::from_be_bytes(*partition), rest: rest.to_vec() })
    }
}
