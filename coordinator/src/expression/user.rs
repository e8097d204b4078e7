//! Calls of users' functions and aggregates.

use std::sync::Arc;

use gyre_coprocessor::Accumulator;
use gyre_cql::{Error, ast};
use gyre_model::schema::{Function, Keyspace, Signature, UserAggregate, quoted};
use gyre_model::{CqlType, Table, TableId};

use super::scope::advice;
use super::{Datum, Expression, Gathering, Inputs, Operation, Scope};
use crate::observe::function_error;
use crate::{Context, Coordinator};

/// Of one statement. Each overload that is tried counts, so this also bounds the work of choosing among nested ones.
const MAX_CALLS: usize = 4096;

/// The functions and aggregates of users that a statement calls.
#[derive(Default)]
pub struct Calls {
    pub signatures: Vec<Signature>,
    tried: usize,
}

#[derive(Clone, Copy)]
enum Routine<'a> {
    Function(&'a Arc<Function>),
    Aggregate(&'a Arc<UserAggregate>),
}

impl<'a> Scope<'a> {
    pub(super) fn user_call(
        &mut self,
        name: &ast::QualifiedName,
        arguments: &[ast::Expression],
    ) -> Result<Expression, Error> {
        let (context, home) = (self.context, name.keyspace.as_ref().unwrap_or(&self.table.keyspace));
        let all = || context.metadata.schema.keyspaces.get(home).into_iter().flat_map(Routine::all_of);
        let named: Vec<_> = all().filter(|routine| routine.signature().name == name.name).collect();
        let routine = match named[..] {
            [] => {
                let advice = advice(&name.name, all().map(|routine| routine.signature().name.as_str()));
                let cause = format!("it is not built in, and keyspace {} has none of that name", quoted(home));
                return Err(Error::Invalid(format!("Unknown function {name}: {cause}{advice}")));
            }
            [only] => only,
            _ => self.choose(&named, arguments)?,
        };
        let (signature, operands) = (routine.signature(), self.operands(routine.signature(), arguments)?);
        if !self.calls.signatures.contains(signature) {
            self.calls.signatures.push(signature.clone());
        }
        match routine {
            Routine::Function(it) => Ok(Expression::new(it.returns.clone(), Operation::UserCall(it.clone()), operands)),
            Routine::Aggregate(_) if !self.selecting || operands.iter().any(Expression::has_aggregate) => {
                Err(Error::Invalid(format!("The aggregate {signature} can only be selected, and not within another")))
            }
            Routine::Aggregate(it) => {
                Ok(Expression::new(it.returns().clone(), Operation::UserAggregate(it.clone()), operands))
            }
        }
    }

    pub fn calls_users_code(&self) -> bool {
        !self.calls.signatures.is_empty()
    }

    /// Of the overloads that can take the arguments, the one for which the most already have their type.
    fn choose(&mut self, overloads: &[Routine<'a>], arguments: &[ast::Expression]) -> Result<Routine<'a>, Error> {
        let own_type = |argument| self.check(argument, "an argument", None).ok().map(|it| it.cql_type.frozen());
        let own_types: Vec<_> = arguments.iter().map(own_type).collect();
        let closeness = |signature: &Signature| {
            let of_argument = |(own, wanted): (&Option<CqlType>, &CqlType)| match (own, wanted) {
                (Some(own), wanted) if *own == wanted.clone().frozen() => 2,
                (Some(CqlType::Ascii), CqlType::Text) => 1,
                _ => 0,
            };
            own_types.iter().zip(&signature.arguments).map(of_argument).sum::<u32>()
        };
        let mut fitting = overloads.to_vec();
        fitting.retain(|routine| self.operands(routine.signature(), arguments).is_ok());
        self.count_call()?;
        let closest = fitting.iter().map(|routine| closeness(routine.signature())).max();
        fitting.retain(|routine| Some(closeness(routine.signature())) == closest);
        let list = |routines: &[Routine<'_>]| routines.iter().map(|it| it.signature().to_string()).collect::<Vec<_>>();
        match fitting[..] {
            [only] => Ok(only),
            [] => Err(Error::Invalid(format!("The arguments fit none of {}", list(overloads).join(", ")))),
            _ => Err(Error::Invalid(format!(
                "The call is ambiguous, as it fits {}: name a type, as in (int) ?",
                list(&fitting).join(" and ")
            ))),
        }
    }

    fn operands(&mut self, signature: &Signature, arguments: &[ast::Expression]) -> Result<Vec<Expression>, Error> {
        self.count_call()?;
        let (wanted, given) = (signature.arguments.len(), arguments.len());
        if wanted != given {
            return Err(Error::Invalid(format!("{signature} takes {wanted} arguments, not {given}")));
        }
        let operand = |(at, (argument, cql_type))| {
            self.term(argument, &format!("arg{at}({}.{})", signature.keyspace, signature.name), cql_type)
        };
        arguments.iter().zip(&signature.arguments).enumerate().map(operand).collect()
    }

    fn count_call(&mut self) -> Result<(), Error> {
        self.calls.tried += 1;
        if self.calls.tried > MAX_CALLS {
            return Err(Error::Invalid(format!("A statement may call users' functions {MAX_CALLS} times: split it")));
        }
        Ok(())
    }
}

impl<'a> Routine<'a> {
    fn all_of(keyspace: &'a Keyspace) -> impl Iterator<Item = Self> {
        keyspace.functions.iter().map(Self::Function).chain(keyspace.aggregates.iter().map(Self::Aggregate))
    }

    fn signature(self) -> &'a Signature {
        match self {
            Self::Function(function) => &function.signature,
            Self::Aggregate(aggregate) => &aggregate.signature,
        }
    }
}

impl Gathering {
    /// With its arguments.
    pub fn user_aggregate(&self) -> Option<(&Arc<UserAggregate>, &[Expression])> {
        let Operation::UserAggregate(aggregate) = &self.argument.operation else { return None };
        Some((aggregate, &self.argument.operands))
    }
}

impl Inputs<'_> {
    pub(super) fn call(&self, function: &Function, values: &[Datum<'_>]) -> Result<Option<Vec<u8>>, Error> {
        let values: Vec<_> = values.iter().map(Option::as_deref).collect();
        let result = self.context.with_tracer(|trace| self.coordinator.services.lua.call(function, &values, trace));
        result.map_err(|failure| function_error(&function.signature, failure))
    }

    /// Adds the row to the state of a gathering that is a user's aggregate.
    pub fn advance(&self, gathering: &Gathering, state: &mut Accumulator) -> Result<(), Error> {
        let (aggregate, _) = gathering.user_aggregate().expect("it has a state");
        let (values, lua) = (gathering.argument.operand_values(self)?, &self.coordinator.services.lua);
        let outcome = self.context.with_tracer(|trace| state.add(lua, &values, trace));
        outcome.map_err(|failure| function_error(&aggregate.signature, failure))
    }

    pub fn finish(&self, gathering: &Gathering, state: Accumulator) -> Result<Option<Vec<u8>>, Error> {
        let (aggregate, _) = gathering.user_aggregate().expect("it has a state");
        let result = self.context.with_tracer(|trace| state.finish(&self.coordinator.services.lua, trace));
        result.map_err(|failure| function_error(&aggregate.signature, failure))
    }
}

impl Coordinator {
    /// The value of a term that belongs to no table and has no markers.
    pub(crate) fn evaluate_constant(
        &self,
        term: &ast::Expression,
        (receiver, cql_type): (&str, &CqlType),
        keyspace: &Keyspace,
        context: &Context,
    ) -> Result<Option<Vec<u8>>, Error> {
        let (table, mut calls) = (Arc::new(Table::new(TableId(0), &keyspace.name, "", Vec::new())), Calls::default());
        let expression = Scope::new(keyspace, &table, context, &mut [], &mut calls).term(term, receiver, cql_type)?;
        context.authorize_calls(&calls.signatures)?;
        Ok(expression.evaluate(&Inputs::new(self, context, &Default::default(), &[]))?.map(Into::into))
    }
}
