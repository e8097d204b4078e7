//! Calls of built-in functions: how one is checked against its [`Signature`], and how it is made.

use std::borrow::Cow;
use std::sync::LazyLock;

use gyre_cql::{Error, ast};
use gyre_model::aggregate::Aggregate;
use gyre_model::types::{check_size, validate};
use gyre_model::{CqlType, Invalid, Table, TableId};

use super::built_in::{Parameter, Returns, Signature};
use super::scope::is_untyped;
use super::stamps::Stamps;
use super::{Datum, Expression, Operation, Scope, time};
use crate::Coordinator;

pub(super) type Outcome = Result<Option<Vec<u8>>, Invalid>;

pub struct Function {
    /// For errors.
    name: Cow<'static, str>,
    pub(super) apply: fn(&Arguments<'_>) -> Outcome,
    /// How many leading arguments make the result null by being null.
    strict: usize,
}

pub(super) struct Arguments<'a> {
    operands: &'a [Expression],
    pub values: &'a [Datum<'a>],
    pub result: &'a CqlType,
    pub coordinator: &'a Coordinator,
}

impl Scope<'_> {
    pub(super) fn call(
        &mut self,
        qualified: &ast::QualifiedName,
        arguments: &[ast::Expression],
        wanted: Option<&CqlType>,
    ) -> Result<Expression, Error> {
        if is_users(qualified) {
            return self.user_call(qualified, arguments);
        }
        let unknown = || Error::Invalid(format!("Unknown function {qualified}: none of that name is built in"));
        let name = qualified.name.as_str();
        if name == "mask_hash" {
            return Err(Error::invalid("Gyre does not support mask_hash: use another mask function"));
        }
        if let Some(stamps) = Stamps::named(name) {
            return self.stamps(stamps, name, arguments);
        }
        if let Some(aggregate) = aggregate_named(name) {
            return self.aggregate(aggregate, name, arguments);
        }
        let successor = successor_of(name);
        if let Some(successor) = successor {
            self.context.warn(format!("The function {name} was dropped in Cassandra 5.0: use {successor}"));
        }
        let signature = Signature::of(successor.unwrap_or(name), self.table).ok_or_else(unknown)?;
        let operands = self.arguments(name, &signature, arguments, wanted)?;
        let result = match signature.returns {
            Returns::Exactly(cql_type) => Some(cql_type),
            Returns::Same => Some(operands[0].cql_type.clone()),
            Returns::Derived(derive) => derive(&operands[0].cql_type),
            Returns::Wanted => wanted.filter(|_| !self.selecting).cloned(),
        };
        let result = result.ok_or_else(|| Error::Invalid(format!("{name}() can only give the value of a column")))?;
        Ok(Function { name: name.to_owned().into(), ..signature.function }.of(operands, result))
    }

    pub(super) fn count_rows() -> Expression {
        let anything = Expression::constant(CqlType::Blob, Some(Vec::new()));
        Expression::new(CqlType::BigInt, Operation::Aggregate(Aggregate::Count), vec![anything])
    }

    fn arguments(
        &mut self,
        name: &str,
        signature: &Signature,
        arguments: &[ast::Expression],
        wanted: Option<&CqlType>,
    ) -> Result<Vec<Expression>, Error> {
        let most = signature.parameters.len();
        if !(most - signature.optional..=most).contains(&arguments.len()) {
            let count = if signature.optional > 0 { format!("{} or {most}", most - 1) } else { most.to_string() };
            return Err(Error::Invalid(format!("{name}() takes {count} arguments, not {}", arguments.len())));
        }
        let mut operands: Vec<Expression> = Vec::new();
        if matches!(signature.parameters[..], [_, Parameter::Alike]) && !is_untyped(&arguments[1]) {
            operands = self.alike(&[&arguments[0], &arguments[1]], &self.argument_name(name, 0))?;
        }
        for (position, (parameter, argument)) in signature.parameters.iter().zip(arguments).enumerate() {
            let receiver = self.argument_name(name, position);
            let result = wanted.filter(|_| matches!(signature.returns, Returns::Same) && !self.selecting);
            if position == operands.len() {
                operands.push(match parameter {
                    Parameter::Exactly(cql_type) => self.term(argument, &receiver, cql_type)?,
                    Parameter::Alike => self.term(argument, &receiver, &operands[0].cql_type)?,
                    Parameter::Moment => self.check(argument, &receiver, Some(&CqlType::Timestamp))?,
                    Parameter::Such(_, test) => self.check(argument, &receiver, result.filter(|t| test(t)))?,
                });
            }
            let given = &operands[position].cql_type;
            let needed = match parameter {
                Parameter::Such(words, test) if !test(given) => words,
                Parameter::Moment if !time::is_moment(given) => "a timestamp, date or timeuuid",
                _ => continue,
            };
            return Err(Error::Invalid(format!("{name}() takes {needed}, and was given a value of type {given}")));
        }
        Ok(operands)
    }

    fn aggregate(&mut self, aggregate: Aggregate, name: &str, of: &[ast::Expression]) -> Result<Expression, Error> {
        let refuse = |cause: &str| Err(Error::Invalid(format!("The aggregate {name}() {cause}")));
        let argument = match of {
            _ if !self.selecting => return refuse("can only be selected"),
            [ast::Expression::Null] if aggregate == Aggregate::Count => Expression::constant(CqlType::Blob, None),
            [argument] => self.check(argument, &self.argument_name(name, 0), None)?,
            _ => return refuse("takes one argument"),
        };
        let result = match aggregate {
            _ if argument.has_aggregate() => return refuse("cannot take another aggregate"),
            Aggregate::Sum | Aggregate::Avg if !argument.cql_type.is_number() => {
                return refuse(&format!("takes a number, and was given a value of type {}", argument.cql_type));
            }
            Aggregate::Count => CqlType::BigInt,
            _ => argument.cql_type.clone(),
        };
        Ok(Expression::new(result, Operation::Aggregate(aggregate), vec![argument]))
    }
}

impl Function {
    /// Gives its argument's bytes another type.
    pub(super) const REINTERPRET: Self =
        Self::new("conversion", |call| validate(call.result, call.value(0)).map(|value| Some(value.into_owned())));

    pub(super) const fn new(name: &'static str, apply: fn(&Arguments<'_>) -> Outcome) -> Self {
        Self { name: Cow::Borrowed(name), apply, strict: usize::MAX }
    }

    pub(super) fn strict(self, arguments: usize) -> Self {
        Self { strict: arguments, ..self }
    }

    pub(super) fn of(self, operands: Vec<Expression>, result: CqlType) -> Expression {
        Expression::new(result, Operation::Call(self), operands)
    }

    pub(super) fn call(
        &self,
        call: &Expression,
        values: &[Datum<'_>],
        coordinator: &Coordinator,
    ) -> Result<Option<Vec<u8>>, Error> {
        if values.iter().take(self.strict).any(Option::is_none) {
            return Ok(None);
        }
        let arguments = Arguments { operands: &call.operands, values, result: &call.cql_type, coordinator };
        let result = (self.apply)(&arguments).map_err(|Invalid(cause)| {
            let types: Vec<_> = call.operands.iter().map(|operand| operand.cql_type.to_string()).collect();
            let what = if self.name.starts_with('_') { "An operation" } else { &self.name };
            let message = format!("{what} on ({}) failed: {cause}", types.join(", "));
            // Cassandra has an error of its own for operators, casts and JSON, but not for the rest.
            if self.name.starts_with('_') || self.name.ends_with("json") {
                Error::function_failure(&self.name, types, message)
            } else {
                Error::Invalid(message)
            }
        })?;
        check_size(result.as_ref().map_or(0, Vec::len))?;
        Ok(result)
    }
}

impl Arguments<'_> {
    pub fn cql_type(&self, position: usize) -> &CqlType {
        &self.operands[position].cql_type
    }

    /// An argument that is not null.
    pub fn value(&self, position: usize) -> &[u8] {
        self.get(position).unwrap_or_default()
    }

    /// An argument that may be null or left out.
    pub fn get(&self, position: usize) -> Option<&[u8]> {
        self.values.get(position)?.as_deref()
    }

    pub fn text(&self, position: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(self.value(position))
    }
}

/// A name with no keyspace is a built-in function's if there is one.
pub(super) fn is_users(name: &ast::QualifiedName) -> bool {
    name.keyspace.as_ref().map_or_else(|| !is_built_in(&name.name), |keyspace| keyspace != "system")
}

pub fn is_built_in(name: &str) -> bool {
    static ANY_TABLE: LazyLock<Table> = LazyLock::new(|| Table::new(TableId(0), "", "", Vec::new()));
    matches!(name, "mask_hash" | "cast")
        || Stamps::named(name).is_some()
        || aggregate_named(name).is_some()
        || Signature::of(successor_of(name).unwrap_or(name), &ANY_TABLE).is_some()
}

fn successor_of(name: &str) -> Option<&'static str> {
    match name {
        "dateof" => Some("to_timestamp"),
        "unixtimestampof" => Some("to_unix_timestamp"),
        _ => None,
    }
}

fn aggregate_named(name: &str) -> Option<Aggregate> {
    match name {
        "count" => Some(Aggregate::Count),
        "min" => Some(Aggregate::Min),
        "max" => Some(Aggregate::Max),
        "sum" => Some(Aggregate::Sum),
        "avg" => Some(Aggregate::Avg),
        _ => None,
    }
}
