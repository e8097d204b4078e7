//! Reads: from a [`Query`] to rows in order, however many replicas hold them.
//!
//! [`route`] picks the replicas. [`scan`] asks each once a round and emits rows up to the lowest position that all
//! have reached. Where several replicas are read they are sent a [`relax`]ed filter, their answers are [`compare`]d,
//! and the whole filter is applied to the merged row. [`output`] attaches static rows and feeds the [`Sink`].
//!
//! A [`versioned`] table is read partition by partition instead of row by row.
//!
//! A page ends at a position, never at a plan or a cursor, so any node can go on from it.

mod compare;
mod explain;
mod fold;
mod gather;
mod listed;
mod mend;
mod output;
mod reduce;
mod relax;
mod route;
mod scan;
mod sources;
mod staged;
mod versioned;

use std::time::Duration;

pub use explain::Explanation;
use futures::future::join_all;
use gyre_cql::Error;
use gyre_model::{ColumnId, Consistency, Filter, Ranking, Row, Span, Table, TokenRange, key};
use output::Output;
pub(crate) use route::Routes;
use scan::Scan;
use tokio::sync::SemaphorePermit;
use tokio::time::timeout;
pub use versioned::Screening;

use crate::{Context, Coordinator, internal};

/// How many partitions of an `IN` are asked for at once.
const PARTITIONS_AT_ONCE: usize = 32;
/// How long a broadcast waits for its turn. By then drivers have given up, though their connections stay open.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

pub struct Query<'a> {
    pub table: &'a Table,
    pub target: Target,
    pub order: Order,
    pub filter: Filter,
    /// Whether the query is allowed only thanks to an index, so that it may not scan while that is being built.
    pub needs_index: bool,
    /// The sink will take at most this many rows of a partition, so replicas need send no more.
    pub per_partition: Option<u32>,
    /// If given, the sink looks at no other static or regular column.
    pub columns: Option<&'a [ColumnId]>,
    /// What [`Coordinator::read`] returned for the previous page. It may be any bytes.
    pub from: Option<Vec<u8>>,
    /// Whether a page that takes long may end before the sink is full.
    pub may_end_early: bool,
    /// Whether the sink calls users' code, so that [`Coordinator::read_observed`] should pause between rows.
    pub runs_code: bool,
    /// For a versioned table. With it, [`Sink::wanted`] counts partitions.
    pub screening: Option<&'a Screening>,
}

#[derive(Clone)]
pub enum Target {
    /// Distinct partitions from [`key::partition`], in the order in which they are wanted, and the normalized spans of
    /// suffixes to read in each. Only spans that hold [`key::STATIC`] show a partition that has only static data.
    Partitions {
        partitions: Vec<Vec<u8>>,
        slices: Vec<Span>,
    },
    Tokens(TokenRange),
    /// Normalized spans of whole partitions of a versioned table, and the suffixes to read in each.
    Keys {
        spans: Vec<Span>,
        slices: Vec<Span>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Partition by partition, in clustering order.
    Forward,
    /// Partition by partition, against clustering order. It needs [`Target::Partitions`].
    Reverse,
    /// By one column across all partitions, then by key.
    Ranked(Ranking),
    /// Partitions in descending order, each in clustering order. It needs [`Target::Keys`].
    Descending,
}

impl Order {
    /// The position at which a read in key order comes to a partition.
    pub fn position_of(self, partition: &[u8]) -> Vec<u8> {
        let rank = if self == Self::Descending { key::descending_rank(partition) } else { Vec::new() };
        [&rank, partition].concat()
    }
}

/// Takes the rows of a read.
pub trait Sink: Send {
    /// About how many more rows it would take. At zero the read ends.
    fn wanted(&self) -> usize;

    /// Rows of about this many bytes in all are about to come.
    fn expect(&mut self, _bytes: usize) {}

    fn accept(&mut self, row: &Row<'_>) -> Flow;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// The rest of this row's partition is not wanted. A ranked read cannot skip it, and takes this for `Next`.
    NextPartition,
    /// The row was not taken: the page ends, and the next begins with it.
    Refused,
}

impl<'a> Query<'a> {
    /// Every row of `target`.
    pub fn new(table: &'a Table, target: Target) -> Self {
        Self {
            table,
            target,
            order: Order::Forward,
            filter: Filter::ALL,
            needs_index: false,
            per_partition: None,
            columns: None,
            from: None,
            may_end_early: false,
            runs_code: false,
            screening: None,
        }
    }

    pub fn scan(table: &'a Table) -> Self {
        Self::new(table, Target::Tokens(TokenRange::ALL))
    }
}

impl Target {
    /// The part of it that one scan covers when the order of partitions does not matter.
    fn whole(&self) -> Extent<'_> {
        match self {
            Self::Partitions { partitions, slices } => Extent::Partitions { partitions, slices },
            Self::Tokens(range) => Extent::Tokens(*range),
            Self::Keys { spans, slices } => Extent::Keys { spans, slices },
        }
    }
}

/// What one [`Scan`] covers.
#[derive(Clone, Copy)]
enum Extent<'a> {
    Partitions { partitions: &'a [Vec<u8>], slices: &'a [Span] },
    Tokens(TokenRange),
    Keys { spans: &'a [Span], slices: &'a [Span] },
}

impl Extent<'_> {
    fn is_broadcast(self) -> bool {
        !matches!(self, Self::Partitions { .. })
    }

    /// The suffixes that are read in each partition.
    fn slices(self) -> Vec<Span> {
        match self {
            Self::Partitions { slices, .. } | Self::Keys { slices, .. } => slices.to_vec(),
            Self::Tokens(_) => vec![Span::under(Vec::new())],
        }
    }

    fn spans(self, table: &Table) -> Vec<Span> {
        let mut spans = match self {
            Self::Keys { spans, .. } => return spans.to_vec(),
            Self::Tokens(range) if table.is_versioned() && range.start < range.end => vec![key::all_ordered()],
            Self::Tokens(range) => vec![key::token_span(range)],
            Self::Partitions { partitions, slices } => (partitions.iter())
                .flat_map(|partition| {
                    let within = |suffix: &[u8]| [partition, suffix].concat();
                    slices.iter().map(move |slice| Span { start: within(&slice.start), end: within(&slice.end) })
                })
                .collect(),
        };
        Span::normalize(&mut spans);
        spans
    }
}

impl Coordinator {
    /// Gives `sink` the live rows that match, in order, until it wants no more. Returns where the next page starts,
    /// unless it is known that there is none. After an error the sink may hold part of the rows.
    pub async fn read(
        &self,
        query: &Query<'_>,
        sink: &mut dyn Sink,
        context: &Context,
    ) -> Result<Option<Vec<u8>>, Error> {
        check_level(context.consistency)?;
        if internal::is_virtual(query.table.id) {
            return Box::pin(self.read_listed(query, sink, context)).await;
        }
        if query.table.is_versioned() && matches!(query.order, Order::Reverse | Order::Ranked(_)) {
            return Err(Error::invalid("A table with families is read in the order of its key: leave ORDER BY out"));
        }
        let mut output = Output::new(query, sink, context.now);
        let (Target::Partitions { partitions, slices }, Order::Forward | Order::Reverse) = (&query.target, query.order)
        else {
            let _turn = self.admit(query).await?;
            let mut scan = Scan::new(self, query, query.target.whole(), query.from.as_deref(), context);
            return Ok(Box::pin(scan.run(&mut output)).await?.filter(|position| scan.has_more_after(position)));
        };

        let first = query.from.as_ref().map_or(Some(0), |from| partitions.iter().position(|key| from.starts_with(key)));
        let first = first.ok_or_else(foreign_position)?;
        let mut left = partitions.len() - first;
        for chunk in partitions[first..].chunks(PARTITIONS_AT_ONCE) {
            let scan = |partition| {
                let extent = Extent::Partitions { partitions: std::slice::from_ref(partition), slices };
                Scan::new(
                    self,
                    query,
                    extent,
                    query.from.as_deref().filter(|from| from.starts_with(partition)),
                    context,
                )
            };
            let mut scans: Vec<_> = chunk.iter().map(scan).collect();
            if scans.len() > 1 {
                let rows = scan::first_batch_rows(output.wanted(), scans.len());
                join_all(scans.iter_mut().map(|scan| Box::pin(scan.prefetch(rows)))).await;
            }
            for scan in &mut scans {
                left -= 1;
                if let Some(position) = scan.run(&mut output).await? {
                    return Ok((left > 0 || scan.has_more_after(&position)).then_some(position));
                }
            }
        }
        Ok(None)
    }

    /// Waits for a broadcast's turn.
    async fn admit(&self, query: &Query<'_>) -> Result<Option<SemaphorePermit<'_>>, Error> {
        let (Target::Tokens(_) | Target::Keys { .. }) = query.target else { return Ok(None) };
        timeout(LONGEST_WAIT, self.broadcasts.acquire()).await.map(Result::ok).map_err(|_| {
            Error::Overloaded(
                "This node is busy with queries that have no partition key: give the key, or send fewer at once".into(),
            )
        })
    }
}

fn check_level(consistency: Consistency) -> Result<(), Error> {
    match consistency {
        Consistency::Any => Err(Error::Invalid("ANY is only a level to write at: read at ONE or higher".into())),
        level if level.is_serial() => Err(Error::Invalid(format!("Only a SELECT can be run at {level}: use QUORUM"))),
        _ => Ok(()),
    }
}

fn foreign_position() -> Error {
    Error::Protocol("The paging state belongs to another query".into())
}
