//! A SELECT of users' aggregates that nodes can compute, each over its share of the rows.

use gyre_cql::Error;
use gyre_cql::message::Rows;
use gyre_model::TableId;
use gyre_ring::message::{Aggregates, Operand};

use super::Select;
use crate::Context;
use crate::expression::{Expression, Gathering, Inputs, Operation};
use crate::observe::Reading;
use crate::read::Query;

impl Select {
    /// The one row of a query without GROUP BY, unless the rows must come here. The trace then says why.
    pub(super) async fn reduce(
        &self,
        query: &Query<'_>,
        inputs: &Inputs<'_>,
        context: &Context,
    ) -> Result<Option<Rows>, Error> {
        let gatherings = &self.selection.gatherings;
        let here = |reason: &str| context.trace(|| format!("Aggregating on the coordinator, because {reason}"));
        if let Some(reason) = self.obstacle(query) {
            here(reason);
            return Ok(None);
        }
        let mut aggregates = Aggregates { built_in: self.selection.folds(&self.table), user: Vec::new() };
        for (aggregate, operands) in gatherings.iter().filter_map(Gathering::user_aggregate) {
            let operand = |operand: &Expression| match operand.column() {
                Some(position) => Ok(Operand::Column(self.table.columns()[position].id)),
                None => operand.evaluate(inputs).map(|value| Operand::Constant(value.map(Into::into))),
            };
            aggregates.user.push((aggregate.clone(), operands.iter().map(operand).collect::<Result<_, _>>()?));
        }
        let Some(reduction) = inputs.coordinator.reduce(query, &aggregates, context).await? else {
            here("the consistency level compares several replicas");
            return Ok(None);
        };
        let (built_in, user) = reduction.into_parts();
        let (mut built_in, mut user) = (built_in.into_iter(), user.into_iter());
        let finish = |gathering: &Gathering| match gathering.user_aggregate() {
            Some(_) => inputs.finish(gathering, user.next().expect("each has one")),
            None => Ok(built_in.next().expect("each has one").finish()?),
        };
        let gathered = gatherings.iter().map(finish).collect::<Result<Vec<_>, _>>()?;
        let mut rows = Rows::new(self.columns().clone());
        self.selection.push(&Inputs { gathered: &gathered, ..*inputs }, &mut rows)?;
        Ok(Some(rows))
    }

    fn obstacle(&self, query: &Query<'_>) -> Option<&'static str> {
        let is_plain = |operand: &Expression| {
            matches!(operand.operation, Operation::Column(_) | Operation::Constant(_) | Operation::Marker(_))
        };
        let of_gathering = |gathering: &Gathering| match gathering.user_aggregate() {
            Some((aggregate, _)) if aggregate.merge_function.is_none() => Some("an aggregate has no MERGEFUNC"),
            Some((_, operands)) if !operands.iter().all(is_plain) => Some("an argument is no column or constant"),
            None if !gathering.can_fold() => Some("another selector depends on the order of the rows"),
            _ => None,
        };
        match self.selection.gatherings.iter().find_map(of_gathering) {
            None if Reading::of(&query.target).is_reviewed_in(&self.table) => Some("an observer may hide rows"),
            None if self.distinct || self.table.id < TableId::FIRST_FOR_USERS => Some("of the kind of query"),
            obstacle => obstacle,
        }
    }
}
