//! Observers' hooks in the life of a request. They run here, on its coordinator, and so once however many replicas
//! there are. Hints, repair, moves and restores never come this way.
//!
//! An [`Observation`] calls hooks, answers their queries and has their writes [`join`] the request. [`read`], [`write`]
//! and [`schema`] say which hooks are called, and with what.

mod join;
mod read;
mod schema;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::future::BoxFuture;
use gyre_coprocessor::{Answers, Call, Failure, Progress, Statement, Tracer, Value};
use gyre_cql::{Error, FunctionFailure};
use gyre_model::schema::{Hook, Observer, Signature};
use gyre_model::types::text::excerpt;
use gyre_model::{Consistency, Mutation, Timestamp};
use parking_lot::Mutex;
pub use read::Reading;
use uuid::Uuid;
pub use write::WRITE_HOOKS;

use crate::{Context, Coordinator};

/// How many observers may lie between a client and a hook, each having sent a statement to the next one's table.
const MAX_DEPTH: usize = 4;
/// For one call of a hook.
const MAX_QUERIES: usize = 32;
const CONDITIONAL: &str = "conditional";

/// The hooks of one request, or of one statement that a hook has sent.
pub struct Observation<'a> {
    coordinator: &'a Coordinator,
    context: &'a Context,
    /// What the request is, if it is one that no other write can join.
    solitary: Option<&'static str>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The latest, by the id of the code that asked. A rule that is applied to many rows then reads its data once.
    answers: Vec<(Uuid, Answers)>,
    joined: Vec<Joined>,
    joined_bytes: usize,
    /// For [`Sender::has_gone_too_deep`], once a hook has sent a statement.
    has_gone_too_deep: Option<Arc<AtomicBool>>,
    /// In a transaction, which Paxos may decide several times, the calls that need not be made again.
    verdicts: BTreeMap<Vec<u8>, Option<Value<'static>>>,
}

/// A write that a hook has made.
struct Joined {
    context: Context,
    mutations: Vec<Mutation>,
}

/// The observer on whose behalf a statement runs.
pub(crate) struct Sender {
    name: String,
    depth: usize,
    /// Shared by all that one hook has set off, and stops it all. A failure after a write is only a warning, so hooks
    /// that each make several writes would otherwise follow every branch to the limit.
    has_gone_too_deep: Arc<AtomicBool>,
}

impl<'a> Observation<'a> {
    pub fn new(coordinator: &'a Coordinator, context: &'a Context) -> Self {
        Self { coordinator, context, solitary: None, state: Mutex::default() }
    }

    /// For a transaction. Its hooks may not write.
    pub fn of_conditional(coordinator: &'a Coordinator, context: &'a Context) -> Self {
        Self { solitary: Some(CONDITIONAL), ..Self::new(coordinator, context) }
    }

    /// Returns the row as the hook has left it, unless it hid it. The hook's writes get `timestamp`, or else the time now.
    async fn call(
        &self,
        observer: &Observer,
        hook: Hook,
        arguments: [&Value<'_>; 2],
        timestamp: Option<Timestamp>,
    ) -> Result<Option<Value<'static>>, Error> {
        let occasion = (self.solitary == Some(CONDITIONAL)).then(|| {
            let mut occasion = [observer.code.id.as_bytes(), &[hook as u8][..]].concat();
            arguments.iter().for_each(|argument| argument.identify(&mut occasion));
            occasion
        });
        if let Some(row) = occasion.as_ref().and_then(|occasion| self.state.lock().verdicts.get(occasion).cloned()) {
            return Ok(row);
        }
        let (mut answers, mut queries) = (self.state.lock().take_answers(observer), 0);
        let verdict = loop {
            match self.attempt(observer, hook, arguments, &answers)? {
                Progress::Done(verdict) => break verdict,
                Progress::Needs(_) if queries == MAX_QUERIES => {
                    return Err(self.blame(observer, &format!("a call may make {MAX_QUERIES} queries")));
                }
                Progress::Needs(statement) => answers.push(self.query(observer, statement).await?),
            }
            queries += 1;
        };
        if !answers.is_empty() {
            answers.drain(..answers.len().saturating_sub(MAX_QUERIES));
            self.state.lock().answers.push((observer.code.id, answers));
        }
        if let Some(kind) = self.solitary.filter(|_| !verdict.writes.is_empty()) {
            let cause = format!("its writes cannot join a {kind} write, which is no logged batch: nothing was written");
            return Err(self.blame(observer, &cause));
        }
        if !verdict.writes.is_empty() {
            let timestamp = timestamp.unwrap_or_else(|| self.coordinator.unique_timestamp());
            self.join(observer, &verdict.writes, timestamp).await?;
        }
        if let Some(occasion) = occasion {
            self.state.lock().verdicts.insert(occasion, verdict.row.clone());
        }
        tokio::task::coop::consume_budget().await;
        Ok(verdict.row)
    }

    fn attempt(
        &self,
        observer: &Observer,
        hook: Hook,
        arguments: [&Value<'_>; 2],
        answers: &Answers,
    ) -> Result<Progress, Error> {
        let Self { coordinator, context, .. } = self;
        let sender = context.sender.as_deref();
        if let Some(Sender { depth, has_gone_too_deep, .. }) = sender
            && (*depth > MAX_DEPTH || has_gone_too_deep.load(Relaxed))
        {
            has_gone_too_deep.store(true, Relaxed);
            let cause = format!("observers may set each other off {MAX_DEPTH} deep: let a hook check request.observer");
            return Err(self.blame(observer, &cause));
        }
        let (sender, answers) = (sender.map(|sender| sender.name.as_str()), Some(answers));
        let call =
            Call { observer, hook, arguments, role: context.role_name(), sender, now: context.started_at, answers };
        context.with_tracer(|trace| coordinator.services.lua.observe(call, trace)).map_err(|failure| match failure {
            Failure::Code(message) => Error::Invalid(message),
            Failure::Busy => Error::Overloaded(failure.to_string()),
        })
    }

    fn query<'f>(
        &'f self,
        observer: &'f Observer,
        statement: Statement,
    ) -> BoxFuture<'f, Result<Arc<(Statement, Value<'static>)>, Error>> {
        Box::pin(async move {
            let level = self.context.consistency;
            let mut context =
                self.context_for(observer, if level == Consistency::Any { Consistency::One } else { level });
            let rows = self.coordinator.run_hooks_query(&statement, &observer.keyspace, &context).await;
            context.take_warnings().into_iter().for_each(|warning| self.context.warn(warning));
            let rows = rows.map_err(|error| self.blame_for(observer, &statement, error))?;
            Ok(Arc::new((statement, rows)))
        })
    }

    fn context_for(&self, observer: &Observer, level: Consistency) -> Context {
        let mut context = self.context.at(level);
        let (depth, has_gone_too_deep) = match &context.sender {
            Some(sender) => (sender.depth + 1, sender.has_gone_too_deep.clone()),
            None => (1, self.state.lock().has_gone_too_deep.get_or_insert_default().clone()),
        };
        context.sender = Some(Arc::new(Sender { name: observer.to_string(), depth, has_gone_too_deep }));
        context
    }

    /// What is wrong with the ring keeps its kind, so that drivers know whether to try again.
    fn blame_for(&self, observer: &Observer, statement: &Statement, error: Error) -> Error {
        match error {
            Error::Invalid(_) | Error::Syntax(_) | Error::Unauthorized(_) | Error::FunctionFailure(_) => {
                self.blame(observer, &format!("in \"{}\": {error}", excerpt(&statement.text)))
            }
            other => other,
        }
    }

    fn blame(&self, observer: &Observer, cause: &str) -> Error {
        Error::Invalid(self.context.with_tracer(|trace| self.coordinator.services.lua.blame(observer, cause, trace)))
    }
}

impl State {
    fn take_answers(&mut self, observer: &Observer) -> Answers {
        let at = self.answers.iter().position(|(id, _)| *id == observer.code.id);
        at.map(|at| self.answers.swap_remove(at).1).unwrap_or_default()
    }
}

impl Context {
    /// For what users' code logs.
    #[inline]
    pub(crate) fn with_tracer<T>(&self, run: impl FnOnce(Tracer<'_>) -> T) -> T {
        match &self.trace {
            Some(trace) => run(Some(&|line| trace.note(line))),
            None => run(None),
        }
    }
}

/// The error of a function or aggregate.
pub(crate) fn function_error(signature: &Signature, failure: Failure) -> Error {
    let Failure::Code(message) = failure else { return Error::Overloaded(failure.to_string()) };
    let Signature { keyspace, name: function, .. } = signature.clone();
    Error::FunctionFailure(
        FunctionFailure { keyspace, function, argument_types: signature.argument_types(), message }.into(),
    )
}
