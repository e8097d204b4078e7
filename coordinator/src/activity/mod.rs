//! What a node has done since it started, for its operator: counts, histograms, and the queries that stood out.
//!
//! Recording decides nothing. Only a slow or broadcast query allocates or takes a lock.

mod histogram;
mod recent;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use gyre_cql::Error;
use gyre_cql::message::Response;
use gyre_model::Table;
use gyre_ring::NodeId;
use gyre_ring::message::QueryReport;
pub use histogram::{Distribution, Histogram};
use recent::Recent;

use crate::{Context, Coordinator, Session};

/// How much of a statement is kept.
const MAX_KEPT_BYTES: usize = 1024;

/// The protocol's code for each error that a request can end in, and its name in metrics.
const ERRORS: [(i32, &str); 17] = [
    (0x0000, "server"),
    (0x000a, "protocol"),
    (0x1000, "unavailable"),
    (0x1001, "overloaded"),
    (0x1003, "truncate"),
    (0x1100, "write_timeout"),
    (0x1200, "read_timeout"),
    (0x1300, "read_failure"),
    (0x1400, "function_failure"),
    (0x1500, "write_failure"),
    (0x1700, "cas_write_unknown"),
    (0x2000, "syntax"),
    (0x2100, "unauthorized"),
    (0x2200, "invalid"),
    (0x2300, "config"),
    (0x2400, "already_exists"),
    (0x2500, "unprepared"),
];

#[derive(Default)]
pub struct Activity {
    /// In microseconds, up to half a minute.
    latency: [Histogram<26>; Kind::ALL.len()],
    pub keyed_fan_out: Histogram<7>,
    pub broadcast_fan_out: Histogram<7>,
    errors: [Count; ERRORS.len()],
    pub thrift_errors: Count,
    pub slow_queries: Count,
    pub hints_stored: Count,
    pub hints_delivered: Count,
    /// For their age, or for lack of room.
    pub hints_dropped: Count,
    pub repair_mended_rows: Count,
    /// Kept apart, so that frequent broadcasts do not push out a rare slow query.
    slow: Recent,
    broadcasts: Recent,
    last_number: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Select,
    Write,
    Conditional,
    Batch,
    Thrift,
    /// DDL, upkeep, and queries of Gyre's own tables. Their text is never kept: it may hold a password.
    Other,
}

/// What a request ran.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub kind: Kind,
    pub table: Option<&'a Table>,
    pub text: &'a str,
}

/// The nodes that have been asked to read for one request.
#[derive(Default)]
pub(crate) struct Reach {
    /// A bit for each, by its position in the metadata. In a larger ring than 64, nodes share bits.
    nodes: AtomicU64,
    is_broadcast: AtomicBool,
}

#[derive(Default)]
pub struct Count(AtomicU64);

impl Coordinator {
    pub fn activity(&self) -> &Activity {
        &self.activity
    }

    /// Counts a statement that has run.
    #[inline]
    pub(crate) fn count_statement(
        &self,
        subject: Subject<'_>,
        result: &Result<Response, Error>,
        session: &Session,
        context: &Context,
    ) {
        let (activity, Subject { kind, table, text }) = (&self.activity, subject);
        let micros = self.services.clock.now().0.saturating_sub(context.started_at.0).max(0) as u64;
        activity.latency(kind).record(micros);
        if kind == Kind::Other {
            return;
        }
        let (nodes_read, is_broadcast) =
            (context.reach.nodes.load(Relaxed).count_ones(), context.reach.is_broadcast.load(Relaxed));
        if nodes_read > 0 {
            if is_broadcast { &activity.broadcast_fan_out } else { &activity.keyed_fan_out }.record(nodes_read.into());
        }
        let is_slow = Duration::from_micros(micros) >= self.services.slow_query;
        if is_slow || is_broadcast {
            activity.keep(QueryReport {
                number: activity.last_number.fetch_add(1, Relaxed) + 1,
                started_at: context.started_at,
                micros,
                client: session.client.ip(),
                caller: session.caller,
                table: table.map(|table| (table.keyspace.clone(), table.name.clone())),
                statement: text[..text.floor_char_boundary(MAX_KEPT_BYTES)].to_owned(),
                consistency: context.consistency.to_string(),
                nodes_read,
                is_broadcast,
                is_slow,
                error: result.as_ref().err().map(|error| ERRORS[position_of(error)].1.into()),
            });
        }
    }
}

impl Activity {
    #[inline]
    pub fn latency(&self, kind: Kind) -> &Histogram<26> {
        &self.latency[kind as usize]
    }

    /// Counts a call that an HBase client has made.
    pub fn count_thrift(&self, time: Duration, has_failed: bool) {
        self.latency(Kind::Thrift).record(time.as_micros() as u64);
        if has_failed {
            self.thrift_errors.add(1);
        }
    }

    pub(crate) fn count_error(&self, error: &Error) {
        self.errors[position_of(error)].add(1);
    }

    /// How often each error was given, by its name.
    pub fn errors(&self) -> impl Iterator<Item = (&'static str, u64)> {
        ERRORS.iter().zip(&self.errors).map(|(&(_, name), count)| (name, count.get()))
    }

    pub(crate) fn recent_queries(&self) -> Vec<QueryReport> {
        self.slow.iter().chain(self.broadcasts.iter()).collect()
    }

    #[cold]
    fn keep(&self, query: QueryReport) {
        self.slow_queries.add(query.is_slow.into());
        if query.is_slow { &self.slow } else { &self.broadcasts }.push(query);
    }
}

impl Kind {
    pub const ALL: [(Self, &str); 6] = [
        (Self::Select, "select"),
        (Self::Write, "write"),
        (Self::Conditional, "conditional"),
        (Self::Batch, "batch"),
        (Self::Thrift, "thrift"),
        (Self::Other, "other"),
    ];
}

impl Context {
    /// Notes that `node` is asked to read.
    #[inline]
    pub(crate) fn note_reader(&self, node: NodeId, is_broadcast: bool) {
        if let Some(position) = self.metadata.members.iter().position(|member| member.id == node) {
            self.reach.nodes.fetch_or(1 << (position % 64), Relaxed);
        }
        if is_broadcast {
            self.reach.is_broadcast.store(true, Relaxed);
        }
    }
}

impl Count {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

fn position_of(error: &Error) -> usize {
    ERRORS.iter().position(|&(code, _)| code == error.code()).unwrap_or(0)
}
