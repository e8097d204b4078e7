//! Reading a request's trace from `system_traces`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use scylla::response::query_result::QueryRowsResult;
use scylla::statement::{Consistency, Statement};
use uuid::Uuid;

use super::{Client, Error};

#[derive(Debug)]
pub struct Trace {
    pub duration: Duration,
    /// How many nodes read data for the request, if it was a query.
    pub nodes_touched: Option<usize>,
    pub events: Vec<Event>,
}

#[derive(Debug)]
pub struct Event {
    /// The node's name, which Gyre keeps in the `thread` column.
    pub node: String,
    /// Since the request reached that node.
    pub elapsed: Duration,
    pub activity: String,
}

impl Client {
    /// Asks once: a trace is whole by the time that its request is answered.
    pub async fn trace(&self, id: Uuid) -> Result<Trace> {
        let session = self.trace_rows("duration, parameters", "sessions", id).await?;
        let (duration, parameters) = session
            .maybe_first_row::<(Option<i32>, Option<HashMap<String, String>>)>()?
            .with_context(|| format!("the node has no trace {id}"))?;
        let nodes_touched = parameters.and_then(|parameters| parameters.get("nodes_touched")?.parse().ok());

        let rows = self.trace_rows("thread, source_elapsed, activity", "events", id).await?;
        let events = rows.rows::<(String, Option<i32>, String)>()?.map(|row| {
            let (node, elapsed, activity) = row?;
            Ok(Event { node, elapsed: microseconds(elapsed), activity })
        });
        Ok(Trace { duration: microseconds(duration), nodes_touched, events: events.collect::<Result<_>>()? })
    }

    async fn trace_rows(&self, columns: &str, table: &str, id: Uuid) -> Result<QueryRowsResult> {
        let mut query = Statement::new(format!("SELECT {columns} FROM system_traces.{table} WHERE session_id = {id}"));
        query.set_consistency(Consistency::One);
        Ok(self.session.query_unpaged(query, ()).await.map_err(Error::from)?.into_rows_result()?)
    }
}

fn microseconds(count: Option<i32>) -> Duration {
    Duration::from_micros(count.and_then(|count| count.try_into().ok()).unwrap_or_default())
}
