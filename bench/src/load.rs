//! Sending one operation's requests, with a fixed number in flight.

use std::cell::{Cell, RefCell};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use hdrhistogram::Histogram;
use scylla::client::session::Session;
use scylla::deserialize::row::ColumnIterator;
use scylla::response::PagingState;
use scylla::response::query_result::QueryRowsResult;
use scylla::statement::prepared::PreparedStatement;

use crate::data::Data;
use crate::workload::Operation;

/// How many requests' rows go into a digest.
const DIGEST_REQUESTS: u64 = 1000;

pub struct Load<'a> {
    session: &'a Session,
    data: &'a Data,
    operation: &'a Operation,
    statement: PreparedStatement,
    /// Runs on from one round to the next, so that a round does not repeat what an earlier one left in a cache.
    next_request: Cell<u64>,
}

#[derive(Clone, Copy)]
pub enum Limit {
    Requests(u64),
    Time(Duration),
}

pub struct Round {
    pub elapsed: Duration,
    /// In microseconds, one for each request.
    pub latencies: Histogram<u64>,
}

impl<'a> Load<'a> {
    pub async fn prepare(session: &'a Session, data: &'a Data, operation: &'a Operation, table: &str) -> Result<Self> {
        let mut statement = session.prepare(operation.statement.replace("{table}", table)).await?;
        // As the Java, Python and Go drivers do.
        statement.set_use_cached_result_metadata(true);
        Ok(Self { session, data, operation, statement, next_request: Cell::new(0) })
    }

    pub fn is_query(&self) -> bool {
        self.operation.rows.is_some()
    }

    pub async fn run(&self, limit: Limit, in_flight: usize) -> Result<Round> {
        let (start, first) = (Instant::now(), self.next_request.get());
        let latencies = RefCell::new(Histogram::new(3)?);
        let goes_on = || match limit {
            Limit::Requests(count) => self.next_request.get() - first < count,
            Limit::Time(time) => start.elapsed() < time,
        };
        let sender = async |_| {
            while goes_on() {
                let sent = Instant::now();
                self.request(self.next_request.replace(self.next_request.get() + 1), |_| Ok(())).await?;
                latencies.borrow_mut().record(sent.elapsed().as_micros() as u64)?;
            }
            anyhow::Ok(())
        };
        try_join_all((0..in_flight).map(&sender)).await?;
        Ok(Round { elapsed: start.elapsed(), latencies: latencies.into_inner() })
    }

    /// Sums up every value that a query's first requests return, in order.
    pub async fn digest(&self) -> Result<u64> {
        let mut hasher = DefaultHasher::new();
        for request in 0..DIGEST_REQUESTS {
            self.request(request, |page| {
                for row in page.rows::<ColumnIterator>()? {
                    for value in row? {
                        value?.slice.map(|slice| slice.as_slice()).hash(&mut hasher);
                    }
                }
                Ok(())
            })
            .await?;
        }
        Ok(hasher.finish())
    }

    async fn request(&self, number: u64, mut inspect: impl FnMut(&QueryRowsResult) -> Result<()>) -> Result<()> {
        let values = (self.operation.values)(self.data, number);
        let (mut rows, mut position) = (0, ControlFlow::Continue(PagingState::start()));
        while let ControlFlow::Continue(from) = position {
            let (page, next) = self.session.execute_single_page(&self.statement, &values, from).await?;
            position = next.into_paging_control_flow();
            if page.is_rows() {
                let page = page.into_rows_result()?;
                rows += page.rows_num();
                inspect(&page)?;
            }
        }
        let expected = self.operation.rows.unwrap_or(0);
        ensure!(
            rows == expected,
            "{} with {values:?} gave {rows} rows, not {expected}",
            self.statement.get_statement()
        );
        Ok(())
    }
}
