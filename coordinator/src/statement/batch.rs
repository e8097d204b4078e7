//! Batches, and the mutations that any write request gathers before they are sent.

use std::sync::Arc;

use gyre_cql::ast::{self, BatchKind};
use gyre_cql::message::{Columns, Parameters, Response, Values};
use gyre_cql::{Error, WriteKind};
use gyre_model::mutation::MutationBuilder;
use gyre_model::{CqlType, Mutation, Table, Timestamp};

use super::conditional::Conditional;
use super::modify::{self, Modification};
use super::{Planner, Statement};
use crate::expression::{Expression, Inputs};
use crate::prepared::Prepared;
use crate::{Context, Coordinator, WRITE_HOOKS};

/// The most that one statement or batch may write, in the bytes of its mutations.
const MAX_WRITE_BYTES: usize = 32 << 20;

/// `BEGIN BATCH ... APPLY BATCH`.
pub struct Batch {
    kind: BatchKind,
    timestamp: Option<Expression>,
    pub modifications: Vec<Modification>,
}

/// What one request writes.
pub struct Writes<'a> {
    coordinator: &'a Coordinator,
    /// For statements that give none.
    timestamp: Timestamp,
    mutations: Vec<Mutation>,
    /// Of those.
    bytes: usize,
    /// The one after them, which the next statement may add to.
    last: Option<MutationBuilder>,
    /// Whether the statements so far are on counter tables, if there have been any.
    counts: Option<bool>,
    is_observed: bool,
}

impl Batch {
    pub(super) fn plan(batch: &ast::Batch, planner: &mut Planner<'_>) -> Result<Self, Error> {
        let (mut modifications, mut timestamp) = (Vec::new(), None);
        for statement in &batch.modifications {
            let mut scope = planner.scope(&statement.table)?;
            if modifications.is_empty() {
                timestamp = modify::plan_using(&batch.using, &mut scope)?.0;
            }
            modifications.push(Modification::plan(statement, scope)?);
        }
        // As in Cassandra, a mistake within a statement is reported before one in how they are put together.
        if batch.using.ttl.is_some() {
            return Err(Error::invalid("A batch takes no TTL: give USING TTL to each of its statements"));
        }
        if timestamp.is_some() && batch.modifications.iter().any(|statement| statement.using.timestamp.is_some()) {
            return Err(Error::invalid("Give USING TIMESTAMP either to the batch or to its statements"));
        }
        modifications.iter().try_for_each(|statement| check_kind(batch.kind, statement.table.is_counter()))?;
        if let (Some(ast::Expression::Marker(marker)), []) = (&batch.using.timestamp, &modifications[..]) {
            planner.markers[*marker] = Columns::of("", "", [("[timestamp]", CqlType::BigInt)]).specs().first().cloned();
        }
        if timestamp.is_some() && modifications.iter().any(|statement| statement.guard.is_some()) {
            return Err(modify::timestamp_with_conditions());
        }
        Ok(Self { kind: batch.kind, timestamp, modifications })
    }

    pub async fn run(
        &self,
        inputs: &Inputs<'_>,
        parameters: &Parameters,
        context: &Context,
    ) -> Result<Response, Error> {
        let timestamp = modify::bind_timestamp(self.timestamp.as_ref(), inputs)?;
        let statements: Vec<_> = self.modifications.iter().map(|statement| (statement, *inputs)).collect();
        inputs.coordinator.run_together(self.kind, &statements, timestamp, parameters, context).await
    }
}

impl Coordinator {
    /// Runs the entries of a BATCH message.
    pub(crate) async fn run_entries(
        &self,
        kind: BatchKind,
        entries: &[(Arc<Prepared>, &Values)],
        parameters: &Parameters,
        context: &Context,
    ) -> Result<Response, Error> {
        let (mut values, mut statements) = (Vec::new(), Vec::new());
        for (prepared, given) in entries {
            values.push(given.bind(prepared.plan.marker_names())?);
        }
        for ((prepared, _), values) in entries.iter().zip(&values) {
            let Statement::Modify(statement) = &prepared.plan.statement else {
                return Err(Error::invalid(
                    "A batch can hold only INSERT, UPDATE and DELETE: run other statements alone",
                ));
            };
            self.authorize(&prepared.plan, context)?;
            statements.push((statement, Inputs::new(self, context, &prepared.plan.markers, values)));
        }
        self.run_together(kind, &statements, None, parameters, context).await
    }

    async fn run_together(
        &self,
        kind: BatchKind,
        statements: &[(&Modification, Inputs<'_>)],
        timestamp: Option<Timestamp>,
        parameters: &Parameters,
        context: &Context,
    ) -> Result<Response, Error> {
        if statements.iter().any(|(statement, _)| statement.guard.is_some()) {
            check_kind(kind, false)?;
            return Box::pin(Conditional::bind(statements, true)?.run(parameters, context)).await;
        }
        let mut writes = timestamp.map_or_else(|| Writes::new(self, parameters), |given| Writes::at(self, given));
        for (statement, inputs) in statements {
            writes.add(statement, inputs, context).await?;
        }
        writes.apply(Some(kind), context).await
    }
}

impl<'a> Writes<'a> {
    pub fn new(coordinator: &'a Coordinator, parameters: &Parameters) -> Self {
        Self::at(coordinator, parameters.timestamp.unwrap_or_else(|| coordinator.unique_timestamp()))
    }

    pub fn at(coordinator: &'a Coordinator, timestamp: Timestamp) -> Self {
        Self { coordinator, timestamp, mutations: Vec::new(), bytes: 0, last: None, counts: None, is_observed: false }
    }

    pub fn into_mutations(mut self) -> Vec<Mutation> {
        self.finish_last();
        self.mutations
    }

    pub(super) async fn add(
        &mut self,
        statement: &Modification,
        inputs: &Inputs<'_>,
        context: &Context,
    ) -> Result<(), Error> {
        let counts = statement.table.is_counter();
        if self.counts.replace(counts) == Some(!counts) {
            return Err(Error::invalid("A batch cannot mix counter tables with others: make it two batches"));
        }
        self.is_observed |= statement.table.has_hook(WRITE_HOOKS);
        statement.write(inputs, self.timestamp, self, context).await
    }

    /// Checks that there is room for a mutation of this size.
    #[inline]
    pub(super) fn check_room(&self, bytes: usize) -> Result<(), Error> {
        check_write_size(self.bytes + bytes)
    }

    /// The mutation for a statement's changes to a partition, which it gives back to [`Self::close`]. Statements in a
    /// row share one, unless counters or hooks need to see each by itself.
    #[inline]
    pub(super) fn open(&mut self, table: &Table, partition: &[u8]) -> MutationBuilder {
        let may_share = table.observers.is_empty() && !table.is_counter();
        self.last.take_if(|last| may_share && last.is_for(table.id, partition)).unwrap_or_else(|| {
            self.finish_last();
            MutationBuilder::new(table.id, partition)
        })
    }

    #[inline]
    pub(super) fn close(&mut self, mutation: MutationBuilder) -> Result<(), Error> {
        self.check_room(mutation.bytes())?;
        self.last = Some(mutation);
        Ok(())
    }

    fn finish_last(&mut self) {
        if let Some(mutation) = self.last.take().map(MutationBuilder::finish).filter(|it| it.edits().next().is_some()) {
            self.bytes += mutation.as_bytes().len();
            self.mutations.push(mutation);
        }
    }

    pub async fn apply(mut self, batch: Option<BatchKind>, context: &Context) -> Result<Response, Error> {
        self.finish_last();
        if let Some((kind, counts)) = batch.zip(self.counts) {
            check_kind(kind, counts)?;
        }
        let kind = match batch {
            _ if self.counts == Some(true) => WriteKind::Counter,
            None => WriteKind::Simple,
            Some(BatchKind::Logged) => WriteKind::Batch,
            Some(_) => WriteKind::UnloggedBatch,
        };
        if self.is_observed {
            Box::pin(self.coordinator.write_observed(self.mutations, kind, context)).await?;
        } else if !self.mutations.is_empty() {
            self.coordinator.write(self.mutations, kind, context).await?;
        }
        Ok(Response::Void)
    }
}

#[inline]
pub fn check_write_size(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_WRITE_BYTES {
        return Err(Error::Invalid(format!(
            "Batch too large: one statement or batch may write {MAX_WRITE_BYTES} bytes, so split this one"
        )));
    }
    Ok(())
}

fn check_kind(kind: BatchKind, counts: bool) -> Result<(), Error> {
    match (kind, counts) {
        (BatchKind::Logged, true) => Err(Error::invalid("A logged batch cannot change counters: use a COUNTER batch")),
        (BatchKind::Counter, false) => Err(Error::invalid("A COUNTER batch can change only counter tables")),
        _ => Ok(()),
    }
}
