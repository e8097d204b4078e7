//! A client that speaks CQL to a simulated node.

use std::sync::Arc;

use gyre_coordinator::{Coordinator, Session};
use gyre_cql::Error;
use gyre_cql::message::{Parameters, Request, Response, Values};
use gyre_model::Consistency;
use gyre_model::access::Caller;
use gyre_model::types::text;

use super::process::Process;

/// Rows, each as its values in CQL's notation with `, ` between them.
pub type Lines = Vec<String>;

#[derive(Clone)]
pub struct Client {
    pub coordinator: Arc<Coordinator>,
    pub parameters: Parameters,
    pub session: Session,
    process: Arc<Process>,
}

impl Client {
    pub(super) fn new(process: Arc<Process>, coordinator: Arc<Coordinator>, consistency: Consistency) -> Self {
        let session =
            Session { keyspace: Some("ks".into()), ..Session::new(([127, 0, 0, 1], 1).into(), Caller::Unchecked) };
        Self { coordinator, parameters: Parameters::at(consistency), session, process }
    }

    /// Runs a statement that must succeed.
    pub async fn run(&self, statement: &str) -> Lines {
        self.try_run(statement).await.unwrap_or_else(|error| panic!("{statement}: {error}"))
    }

    pub async fn try_run(&self, statement: &str) -> Result<Lines, Error> {
        Ok(self.page(statement, None, None).await?.0)
    }

    /// Reads all pages, each through the next of `clients`.
    pub async fn paged(clients: &[Self], statement: &str, page_size: u32) -> Result<Lines, Error> {
        let (mut lines, mut state) = (Lines::new(), None);
        for client in clients.iter().cycle().take(100_000) {
            let page;
            (page, state) = client.page(statement, Some(page_size), state).await?;
            assert!(page.len() <= page_size as usize, "{statement}: a page of {} rows", page.len());
            lines.extend(page);
            if state.is_none() {
                return Ok(lines);
            }
        }
        panic!("{statement}: paging never ends");
    }

    /// One page, and the state that the next one starts from.
    pub async fn page(
        &self,
        text: &str,
        page_size: Option<u32>,
        state: Option<Vec<u8>>,
    ) -> Result<(Lines, Option<Vec<u8>>), Error> {
        let parameters = Parameters { page_size, paging_state: state.map(Into::into), ..self.parameters.clone() };
        let request = Request::Query { text: text.to_owned(), values: Values::default(), parameters };
        let reply = self.process.run(self.coordinator.handle(&self.session, request, false)).await;
        let Response::Rows(rows) = reply.ok_or_else(|| Error::Overloaded("The node lost power".into()))?.result? else {
            return Ok((Lines::new(), None));
        };
        let line = |row: Vec<Option<&[u8]>>| {
            let values = rows.columns.specs().iter().zip(row).map(|(spec, value)| text::literal(&spec.cql_type, value));
            values.collect::<Vec<_>>().join(", ")
        };
        Ok((rows.iter().map(line).collect(), rows.paging_state.clone()))
    }
}
