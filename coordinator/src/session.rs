//! The entry for clients' requests.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use futures::future::BoxFuture;
use gyre_cql::Error;
use gyre_cql::ast::BatchKind;
use gyre_cql::message::{BatchEntry, Parameters, Reply, Request, Response, Values};
use gyre_model::Consistency;
use gyre_model::access::Caller;
use tokio::task::JoinSet;

use crate::activity::{Kind, Subject};
use crate::prepared::Prepared;
use crate::{Context, Coordinator, TracedRequest};

/// How much of a statement a trace keeps.
const MAX_TRACED_CHARS: usize = 4096;

/// What a connection adds to each of its requests.
#[derive(Clone, Debug)]
pub struct Session {
    pub client: SocketAddr,
    pub caller: Caller,
    /// From the last USE.
    pub keyspace: Option<String>,
}

impl Coordinator {
    pub async fn handle(&self, session: &Session, request: Request, traced: bool) -> Reply {
        let parameters = parameters_of(&request);
        let consistency = parameters.map_or(Consistency::One, |given| given.consistency);
        let mut context = self.begin_as(session.caller, consistency, traced);
        context.now = parameters.and_then(|given| given.now).unwrap_or(context.now);
        let result = self.answer(session, &request, &context).await;
        if let Err(error) = &result {
            self.activity.count_error(error);
        }
        let trace_id = match traced {
            true => Box::pin(self.store_trace(&context, self.summarize(session, &request, &context))).await,
            false => None,
        };
        Reply { result, trace_id, warnings: context.take_warnings() }
    }

    /// [`Self::handle`], for requests that share a task. Users' code holds up its task while it runs, so as long as
    /// some has lately run long, each request gets a task of its own.
    pub fn handle_among_others(&self, session: Arc<Session>, request: Request, traced: bool) -> BoxFuture<'_, Reply> {
        let Some(this) = self.services.lua.has_long_calls().then(|| self.this.upgrade()).flatten() else {
            return Box::pin(async move { self.handle(&session, request, traced).await });
        };
        let task = JoinSet::from_iter([async move { this.handle(&session, request, traced).await }]);
        Box::pin(async { task.join_all().await.remove(0) })
    }

    pub(crate) async fn answer(
        &self,
        session: &Session,
        request: &Request,
        context: &Context,
    ) -> Result<Response, Error> {
        context.require_login()?;
        let (prepared, planned);
        let (plan, text, values, parameters) = match request {
            Request::Execute { id, values, parameters } => {
                prepared = self.find_prepared(id, context)?;
                (&prepared.plan, &prepared.text, values, parameters)
            }
            Request::Query { text, values, parameters } => {
                planned = Box::new(self.plan_statement(text, session.keyspace_or(&parameters.keyspace), context)?);
                (&*planned, text, values, parameters)
            }
            Request::Prepare { text, keyspace } => {
                return Ok(Response::Prepared(Box::new(self.prepare(text, session.keyspace_or(keyspace), context)?)));
            }
            Request::Batch { kind, entries, parameters } => {
                return Box::pin(self.run_batch(session, *kind, entries, parameters, context)).await;
            }
        };
        let result = self.run(plan, values, parameters, context).await;
        self.count_statement(plan.subject(text), &result, session, context);
        result
    }

    async fn run_batch(
        &self,
        session: &Session,
        kind: BatchKind,
        entries: &[(BatchEntry, Values)],
        parameters: &Parameters,
        context: &Context,
    ) -> Result<Response, Error> {
        let plan = |entry: &BatchEntry| match entry {
            BatchEntry::Prepared(id) => self.find_prepared(id, context),
            BatchEntry::Text(text) => {
                let plan = self.plan_statement(text, session.keyspace_or(&parameters.keyspace), context)?;
                Ok(Arc::new(Prepared { text: text.clone(), plan }))
            }
        };
        let mut planned = Vec::with_capacity(entries.len());
        for (entry, values) in entries {
            planned.push((plan(entry)?, values));
        }
        let result = self.run_entries(kind, &planned, parameters, context).await;
        // A batch goes by its first statement, unless that is one which no batch may hold.
        let first = planned.first().map(|(first, _)| first.plan.subject(&first.text));
        if let Some(first) = first.filter(|first| first.kind != Kind::Other) {
            self.count_statement(Subject { kind: Kind::Batch, ..first }, &result, session, context);
        }
        result
    }

    /// What a trace says of a request, in the words that Cassandra's tools show.
    fn summarize(&self, session: &Session, request: &Request, context: &Context) -> TracedRequest {
        let (title, text) = match request {
            Request::Query { text, .. } => ("Execute CQL3 query", Some(text.clone())),
            Request::Prepare { text, .. } => ("Preparing CQL3 query", Some(text.clone())),
            Request::Execute { id, .. } => {
                ("Execute CQL3 prepared query", self.find_prepared(id, context).ok().map(|found| found.text.clone()))
            }
            Request::Batch { .. } => ("Execute batch of CQL3 queries", None),
        };
        let given = parameters_of(request);
        let parameters = [
            ("query", text.map(|text| gyre_cql::conceal(&text).chars().take(MAX_TRACED_CHARS).collect())),
            ("role", context.role_name().map(str::to_owned)),
            ("consistency_level", given.map(|given| given.consistency.to_string())),
            ("serial_consistency_level", given.map(|given| given.serial_consistency.to_string())),
            ("page_size", given.and_then(|given| given.page_size).map(|rows| rows.to_string())),
        ];
        let parameters: BTreeMap<_, _> =
            parameters.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        TracedRequest { client: session.client.ip(), request: title.to_owned(), parameters }
    }
}

impl Session {
    pub fn new(client: SocketAddr, caller: Caller) -> Self {
        Self { client, caller, keyspace: None }
    }

    fn keyspace_or<'a>(&'a self, of_request: &'a Option<String>) -> Option<&'a str> {
        of_request.as_deref().or(self.keyspace.as_deref())
    }
}

fn parameters_of(request: &Request) -> Option<&Parameters> {
    match request {
        Request::Query { parameters, .. } | Request::Execute { parameters, .. } | Request::Batch { parameters, .. } => {
            Some(parameters)
        }
        Request::Prepare { .. } => None,
    }
}
