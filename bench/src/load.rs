//! Sending one operation's requests: with a fixed number in flight, or at a fixed rate.

use std::cell::{Cell, RefCell};
use std::hash::Hash;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;
use scylla::client::session::Session;
use scylla::deserialize::row::ColumnIterator;
use scylla::response::PagingState;
use scylla::response::query_result::QueryRowsResult;
use scylla::statement::prepared::PreparedStatement;
use scylla::statement::{Consistency, Statement};
use scylla::value::CqlValue;

use crate::data::Data;
use crate::operation::{FIRST_PAGE_ROWS, Form, Operation, SCAN_PARTS, TOP_ROWS};
use crate::server::Side;

const PAGE_ROWS: usize = 1000;
/// Enough for a digest to cover a full scan.
const DIGEST_REQUESTS: u64 = SCAN_PARTS;
const DIGEST_IN_FLIGHT: usize = 8;
/// At a fixed rate, requests fall due at multiples of this, so that the client need not wake for each.
const TICK_US: u64 = 250;
/// Beyond this, a request that is due waits in the client, and that counts towards its latency.
const MAX_OFFERED_IN_FLIGHT: usize = 2048;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Load {
    client: Client,
    data: Data,
    operation: &'static Operation,
    statements: Vec<PreparedStatement>,
    /// Runs on from one round to the next, so that a round does not repeat what an earlier one left in a cache.
    next_request: Cell<u64>,
}

#[derive(Clone)]
pub struct Client {
    pub side: Side,
    pub session: Arc<Session>,
    pub consistency: Consistency,
}

#[derive(Clone, Copy)]
pub enum Limit {
    Requests(u64),
    Time(Duration),
}

pub struct Round {
    start: Instant,
    /// In microseconds, one for each request.
    pub latencies: Histogram<u64>,
    /// How many were answered in each second.
    pub seconds: Vec<u64>,
}

#[derive(Debug, thiserror::Error)]
#[error("the wrong number of rows: {0}")]
pub struct WrongRows(String);

/// A row as a digest needs it. The bytes of a positive `{number}` are in its order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Returned {
    number: Vec<u8>,
    checksum: u32,
}

impl Load {
    /// `expand` makes CQL of a statement.
    pub async fn prepare(
        client: Client,
        data: Data,
        operation: &'static Operation,
        expand: impl Fn(&str) -> String,
    ) -> Result<Self> {
        let templates = match (operation.form, client.side) {
            (Form::AlternatingWith(other), _) => vec![operation.statement, other.statement],
            (Form::Union(parts), Side::Cassandra) => parts.to_vec(),
            (Form::Top(unsorted), Side::Cassandra) => vec![unsorted],
            _ => vec![operation.statement],
        };
        let mut statements = Vec::new();
        for text in templates.into_iter().map(expand) {
            let mut statement = client.session.prepare(&*text).await.context(text)?;
            // As the Java, Python and Go drivers do. A condition's result has columns that depend on its outcome.
            statement.set_use_cached_result_metadata(statement.get_statement().starts_with("SELECT"));
            statement.set_consistency(client.consistency);
            let page_rows = if let Form::FirstPage = operation.form { FIRST_PAGE_ROWS } else { PAGE_ROWS };
            statement.set_page_size(page_rows as i32);
            statements.push(statement);
        }
        Ok(Self { client, data, operation, statements, next_request: Cell::new(0) })
    }

    /// Sends each request when an earlier one has been answered.
    pub async fn run(&self, limit: Limit, in_flight: usize) -> Result<Round> {
        let (start, first) = (Instant::now(), self.next_request.get());
        let round = RefCell::new(Round::new(start)?);
        let goes_on = |now: Instant| match limit {
            Limit::Requests(count) => self.next_request.get() - first < count,
            Limit::Time(time) => now - start < time,
        };
        let sender = async |_| {
            let mut now = Instant::now();
            while goes_on(now) {
                self.send_next().await?;
                now = round.borrow_mut().record(now)?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..in_flight).map(&sender)).await?;
        Ok(round.into_inner())
    }

    /// Sends requests on a schedule, whether or not earlier ones have been answered. Latency counts from when each was
    /// due, so a pause of the server shows in all the requests that it held up.
    pub async fn offer(&self, per_second: f64, time: Duration) -> Result<Round> {
        let (start, (schedule, due_times)) = (Instant::now(), futures::channel::mpsc::unbounded());
        // A thread, because tokio's timers are late by up to a millisecond, which is more than many requests take.
        std::thread::spawn(move || {
            (0..(per_second * time.as_secs_f64()).ceil() as u64).try_for_each(|request| {
                let due = start + Duration::from_micros((request as f64 * 1e6 / per_second) as u64 / TICK_US * TICK_US);
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                schedule.unbounded_send(due)
            })
        });
        let round = RefCell::new(Round::new(start)?);
        let send = async |due| {
            self.send_next().await?;
            round.borrow_mut().record(due).map(drop)
        };
        due_times.map(Ok).try_for_each_concurrent(MAX_OFFERED_IN_FLIGHT, &send).await?;
        Ok(round.into_inner())
    }

    /// Like [`Self::run`], but the server may refuse requests. Returns how many it served and how many it did not.
    pub async fn flood(&self, time: Duration, in_flight: usize) -> Result<(u64, u64)> {
        let (served, refused) = (Cell::new(0), Cell::new(0));
        let sender = async |_| -> Result<()> {
            loop {
                match self.send_next().await {
                    Ok(()) => served.update(|count| count + 1),
                    Err(error) if error.is::<WrongRows>() => return Err(error),
                    Err(_) => {
                        refused.update(|count| count + 1);
                        tokio::time::sleep(RETRY_PAUSE).await;
                    }
                }
            }
        };
        tokio::time::timeout(time, try_join_all((0..in_flight).map(&sender))).await.ok().transpose()?;
        Ok((served.get(), refused.get()))
    }

    /// Sums up every value that a query's first requests return, in order.
    pub async fn digest(&self) -> Result<u32> {
        let rows_of = async |request| {
            let rows = RefCell::new(Vec::new());
            let count = self.send(request, Some(&rows)).await?;
            let mut rows = rows.into_inner();
            if let (Form::Union(_), _) | (Form::Top(_), Side::Cassandra) = (self.operation.form, self.client.side) {
                rows.sort_by(|one: &Returned, other| other.cmp(one));
            }
            anyhow::Ok(rows[..count].iter().map(|row| row.checksum).collect::<Vec<_>>())
        };
        let answers = stream::iter(0..DIGEST_REQUESTS).map(&rows_of).buffered(DIGEST_IN_FLIGHT);
        Ok(checksum(answers.try_collect::<Vec<_>>().await?))
    }

    pub async fn send_next(&self) -> Result<()> {
        self.send(self.next_request.replace(self.next_request.get() + 1), None).await.map(drop)
    }

    /// Returns how many rows the client keeps, which is checked.
    async fn send(&self, request: u64, returned: Option<&RefCell<Vec<Returned>>>) -> Result<usize> {
        let (operation, statements) = match self.operation.form {
            Form::AlternatingWith(other) if request % 2 == 1 => (other, &self.statements[1..]),
            Form::AlternatingWith(_) => (self.operation, &self.statements[..1]),
            _ => (self.operation, &self.statements[..]),
        };
        let values = (operation.values)(&self.data, request);
        let rows = if let [statement] = statements {
            self.fetch(statement, &values, returned).await?
        } else {
            let parts = statements.iter().zip(values.chunks(values.len() / statements.len()));
            try_join_all(parts.map(|(statement, values)| self.fetch(statement, values, returned))).await?.iter().sum()
        };
        let rows = match (operation.form, self.client.side) {
            (Form::FirstPage, _) => rows.min(FIRST_PAGE_ROWS),
            (Form::Top(_), Side::Cassandra) => rows.min(TOP_ROWS),
            _ => rows,
        };
        let (text, expected) = (statements[0].get_statement(), &operation.rows);
        ensure!(expected.contains(&rows), WrongRows(format!("{text} with {values:?} gave {rows}, not {expected:?}")));
        Ok(rows)
    }

    /// Returns how many rows were in its pages.
    async fn fetch(
        &self,
        statement: &PreparedStatement,
        values: &[CqlValue],
        returned: Option<&RefCell<Vec<Returned>>>,
    ) -> Result<usize> {
        let (session, form) = (&self.client.session, self.operation.form);
        let (mut rows, mut position) = (0, ControlFlow::Continue(PagingState::start()));
        while let ControlFlow::Continue(from) = position {
            let (page, next) = match form {
                Form::Unprepared => Box::pin(session.query_single_page(self.written_out(values), (), from)).await?,
                _ => session.execute_single_page(statement, values, from).await?,
            };
            position = next.into_paging_control_flow();
            if page.is_rows() {
                let page = page.into_rows_result()?;
                rows += page.rows_num();
                returned.map(|returned| self.note(&page, &mut returned.borrow_mut())).transpose()?;
            }
            if matches!(form, Form::FirstPage) && rows >= FIRST_PAGE_ROWS {
                break;
            }
        }
        Ok(rows)
    }

    fn written_out(&self, values: &[CqlValue]) -> Statement {
        let text = self.statements[0].get_statement().to_owned();
        let mut statement = Statement::new(values.iter().fold(text, |text, value| match value {
            CqlValue::Timestamp(time) => text.replacen('?', &time.0.to_string(), 1),
            value => text.replacen('?', &value.to_string(), 1),
        }));
        statement.set_consistency(self.client.consistency);
        statement
    }

    fn note(&self, page: &QueryRowsResult, returned: &mut Vec<Returned>) -> Result<()> {
        let number_at = page.column_specs().get_by_name(&self.data.expand("{number}")).map(|(at, _)| at);
        for row in page.rows::<ColumnIterator>()? {
            let values =
                row?.map(|value| Ok(value?.slice.map(|slice| slice.as_slice()))).collect::<Result<Vec<_>>>()?;
            let number = number_at.and_then(|at| values[at]).unwrap_or_default().to_vec();
            returned.push(Returned { number, checksum: checksum(values) });
        }
        Ok(())
    }
}

impl Round {
    fn new(start: Instant) -> Result<Self> {
        Ok(Self { start, latencies: Histogram::new(3)?, seconds: Vec::new() })
    }

    pub fn p99_ms(&self) -> f64 {
        self.latencies.value_at_quantile(0.99) as f64 / 1e3
    }

    /// Notes an answer, and returns the time.
    fn record(&mut self, since: Instant) -> Result<Instant> {
        let now = Instant::now();
        self.latencies.record((now - since).as_micros() as u64)?;
        let second = (now - self.start).as_secs() as usize;
        self.seconds.resize(second + 1, 0);
        self.seconds[second] += 1;
        Ok(now)
    }
}

/// The same from one run to the next, so that the two servers can be measured in different runs.
pub fn checksum(value: impl Hash) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    value.hash(&mut hasher);
    hasher.finalize()
}
