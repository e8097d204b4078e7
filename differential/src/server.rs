//! Running a case on one server, through the driver.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::deserialize::row::ColumnIterator;
use scylla::errors::{DbError, ExecutionError, PrepareError, RequestAttemptError, SerializationError};
use scylla::frame::response::result::{ColumnSpec, ColumnType};
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::response::PagingState;
use scylla::response::query_result::QueryResult;
use scylla::serialize::row::{RowSerializationContext, SerializeRow};
use scylla::serialize::writers::RowWriter;
use scylla::statement::batch::{Batch, BatchStatement};
use scylla::statement::{Consistency, Statement};

use crate::case::{Bound, Case, Text};

/// No table here has so many rows, so a query with more pages never ends.
const MAX_PAGES: usize = 5000;
const MAX_ATTEMPTS: usize = 10;

pub struct Server {
    address: String,
    session: Session,
}

pub type Outcome = Result<Answer, Refusal>;

#[derive(Default)]
pub struct Answer {
    /// What PREPARE said of the markers, and which of them are the partition key.
    pub markers: Vec<Column>,
    pub key_markers: Vec<u16>,
    pub columns: Vec<Column>,
    /// Of all pages.
    pub rows: Vec<Vec<Option<Bytes>>>,
}

pub type Column = (String, ColumnType<'static>);

pub struct Refusal {
    /// The protocol's name for the error, or `Driver` if the driver itself gave up.
    pub code: String,
    pub message: String,
}

impl Server {
    pub async fn connect(address: &str) -> anyhow::Result<Self> {
        let profile = ExecutionProfile::builder()
            .consistency(Consistency::Quorum)
            .retry_policy(Arc::new(FallthroughRetryPolicy::new()))
            .request_timeout(Some(Duration::from_secs(300)));
        let session = SessionBuilder::new()
            .known_node(address)
            .default_execution_profile_handle(profile.build().into_handle())
            .fetch_schema_metadata(false)
            .refresh_metadata_on_auto_schema_agreement(false);
        Ok(Self {
            address: address.to_owned(),
            session: session.build().await.with_context(|| format!("cannot connect to {address}"))?,
        })
    }

    /// Fails only if the server has stopped answering.
    pub async fn run(&self, case: &Case) -> anyhow::Result<Outcome> {
        let mut outcome = self.attempt(case).await?;
        // So many statements overflow Cassandra's cache, and the driver prepares one again only once.
        for _ in 1..MAX_ATTEMPTS {
            if outcome.as_ref().is_err_and(|refusal| refusal.code == "Unprepared") {
                outcome = self.attempt(case).await?;
            }
        }
        Ok(outcome)
    }

    async fn attempt(&self, case: &Case) -> anyhow::Result<Outcome> {
        let mut answer = Answer::default();
        let Err(error) = self.gather(case, &mut answer).await else { return Ok(Ok(answer)) };
        let (code, message) = match error.downcast_ref() {
            Some(
                ExecutionError::LastAttemptError(RequestAttemptError::DbError(code, message))
                | ExecutionError::PrepareError(PrepareError::AllAttemptsFailed {
                    first_attempt: RequestAttemptError::DbError(code, message),
                }),
            ) => (name_of(code), message.clone()),
            Some(ExecutionError::RequestTimeout(_)) => bail!("{} gave no answer to {case}", self.address),
            _ => ("Driver".to_owned(), error.to_string()),
        };
        Ok(Err(Refusal { code, message }))
    }

    /// Runs a statement that the test itself depends on.
    pub async fn require(&self, cql: &str) -> anyhow::Result<()> {
        self.session
            .query_unpaged(cql, ())
            .await
            .map(drop)
            .with_context(|| format!("{} cannot run {cql}", self.address))
    }

    async fn gather(&self, case: &Case, answer: &mut Answer) -> anyhow::Result<()> {
        let mut statements = Vec::new();
        for text in &case.statements {
            let mut statement = Statement::new(&text.cql).with_page_size(case.page_size.unwrap_or(1));
            statement.set_timestamp(Some(case.timestamp));
            statements.push(if case.prepared {
                let prepared = self.session.prepare(statement).await.map_err(ExecutionError::from)?;
                answer.markers.extend(prepared.get_variable_col_specs().iter().map(column));
                answer.key_markers.extend(prepared.get_variable_pk_indexes().iter().map(|key| key.index));
                BatchStatement::PreparedStatement(prepared)
            } else {
                BatchStatement::Query(statement)
            });
        }
        if let Some(kind) = case.batch {
            let mut batch = Batch::new_with_statements(kind, statements);
            batch.set_timestamp(Some(case.timestamp));
            return answer.add(self.session.batch(&batch, &case.statements).await?);
        }

        let (session, values, mut position) = (&self.session, &case.statements[0], PagingState::start());
        for _ in 0..MAX_PAGES {
            let (page, next) = match (&statements[0], case.page_size) {
                (BatchStatement::PreparedStatement(prepared), None) => {
                    return answer.add(session.execute_unpaged(prepared, values).await?);
                }
                (BatchStatement::PreparedStatement(prepared), _) => {
                    session.execute_single_page(prepared, values, position).await?
                }
                (BatchStatement::Query(query), None) => {
                    return answer.add(session.query_unpaged(query.clone(), ()).await?);
                }
                (BatchStatement::Query(query), _) => session.query_single_page(query.clone(), (), position).await?,
                _ => unreachable!("made above"),
            };
            answer.add(page)?;
            let ControlFlow::Continue(next) = next.into_paging_control_flow() else { return Ok(()) };
            position = next;
        }
        bail!("the pages never end")
    }
}

impl Answer {
    /// Of a write: false only if its condition failed.
    pub fn is_applied(&self) -> bool {
        self.rows.first().is_none_or(|row| row[0].as_deref() != Some(&[0]))
    }

    fn add(&mut self, page: QueryResult) -> anyhow::Result<()> {
        if page.is_rows() {
            let page = page.into_rows_result()?;
            self.columns = page.column_specs().iter().map(column).collect();
            for row in page.rows::<ColumnIterator>()? {
                let values = row?.map(|value| value.map(|value| value.slice.map(|slice| slice.to_bytes())));
                self.rows.push(values.collect::<Result<_, _>>()?);
            }
        }
        Ok(())
    }
}

/// Values go as they are, whatever their markers' types, so that it is the server that judges them.
impl SerializeRow for Text {
    fn serialize(&self, _: &RowSerializationContext<'_>, writer: &mut RowWriter) -> Result<(), SerializationError> {
        for value in &self.values {
            let cell = writer.make_cell_writer();
            match &value.bound {
                Bound::Bytes(bytes) => cell.set_value(bytes).map_err(SerializationError::new)?,
                Bound::Null => cell.set_null(),
                Bound::Unset => cell.set_unset(),
            };
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.values.is_empty()
    }
}

fn column(spec: &ColumnSpec<'_>) -> Column {
    (spec.name().to_owned(), spec.typ().clone().into_owned())
}

fn name_of(code: &DbError) -> String {
    format!("{code:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}
