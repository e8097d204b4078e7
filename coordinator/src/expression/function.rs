//! The built-in functions: what each takes and gives, and how a call is checked against that.

use std::borrow::Cow;
use std::sync::LazyLock;

use gyre_cql::{Error, ast};
use gyre_model::aggregate::Aggregate;
use gyre_model::types::{check_size, json, validate};
use gyre_model::{CqlType, Invalid, Table, TableId, Token, key};

use super::collection::{self, Similarity};
use super::scope::is_untyped;
use super::stamps::Stamps;
use super::{Datum, Expression, Operation, Scope, mask, math, time};
use crate::Coordinator;

pub(super) type Outcome = Result<Option<Vec<u8>>, Invalid>;

pub struct Function {
    /// For errors.
    name: Cow<'static, str>,
    apply: fn(&Arguments<'_>) -> Outcome,
    /// How many leading arguments make the result null by being null.
    strict: usize,
}

pub(super) struct Arguments<'a> {
    operands: &'a [Expression],
    pub values: &'a [Datum<'a>],
    pub result: &'a CqlType,
    pub coordinator: &'a Coordinator,
}

struct Signature {
    parameters: Vec<Parameter>,
    /// How many of the last parameters may be left out.
    optional: usize,
    returns: Returns,
    function: Function,
}

#[derive(Clone)]
enum Parameter {
    Exactly(CqlType),
    /// What it must be in words, and the test for that.
    Such(&'static str, fn(&CqlType) -> bool),
    /// A timestamp, date or timeuuid.
    Moment,
    /// Of the same type as the first.
    Alike,
}

enum Returns {
    Exactly(CqlType),
    /// The type of the first argument.
    Same,
    /// A type made from that of the first argument.
    Derived(fn(&CqlType) -> Option<CqlType>),
    /// Whatever its place needs.
    Wanted,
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
        let signature = Signature::of(&successor.unwrap_or(name).replace('_', ""), self.table).ok_or_else(unknown)?;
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

impl Signature {
    /// By a name with no underscores, so that `to_date` and `toDate` are one.
    fn of(name: &str, table: &Table) -> Option<Self> {
        use CqlType::*;
        use Parameter::{Alike, Exactly, Moment, Such};
        use Returns::{Derived, Exactly as Gives, Same, Wanted};
        let function = |parameters: &[Parameter], returns, apply| Self {
            parameters: parameters.to_vec(),
            optional: 0,
            returns,
            function: Function::new("", apply),
        };
        let anything = Such("a value", |_| true);
        let number = Such("a number", CqlType::is_number);
        let map = Such("a map", |given| matches!(given, Map { .. }));
        let sequence = Such("a list or set", |given| matches!(given, List { .. } | Set { .. }));
        let numbers = Such(
            "a list or set of numbers",
            |given| matches!(given, List { element, .. } | Set { element, .. } if element.is_number()),
        );
        let vectors =
            [Such("a vector of floats", |v| matches!(v, Vector { element, .. } if **element == Float)), Alike];
        let element = Derived(|collection| collection.value_type().cloned());
        let masked = [Such("text", CqlType::is_text), Exactly(Int), Exactly(Int), Exactly(Text)];
        Some(match name {
            "token" => {
                let key: Vec<_> = table.partition_key().iter().map(|column| Exactly(column.cql_type.clone())).collect();
                function(&key, Gives(BigInt), token)
            }
            "uuid" => function(&[], Gives(Uuid), |call| Ok(Some(call.coordinator.random_uuid().into()))),
            "now" | "currenttimeuuid" => function(&[], Gives(TimeUuid), time::now),
            "currenttimestamp" => function(&[], Gives(Timestamp), time::now),
            "currentdate" => function(&[], Gives(Date), time::now),
            "currenttime" => function(&[], Gives(Time), time::now),
            "mintimeuuid" => function(&[Exactly(Timestamp)], Gives(TimeUuid), |call| time::uuid_bound(call, false)),
            "maxtimeuuid" => function(&[Exactly(Timestamp)], Gives(TimeUuid), |call| time::uuid_bound(call, true)),
            "todate" => function(&[Moment], Gives(Date), time::convert),
            "totimestamp" => function(&[Moment], Gives(Timestamp), time::convert),
            "tounixtimestamp" => function(&[Moment], Gives(BigInt), time::convert),
            "floor" => {
                let time = Such("a timestamp, date, time or timeuuid", |t| time::is_moment(t) || *t == Time);
                let result = Derived(|time| Some(if *time == TimeUuid { Timestamp } else { time.clone() }));
                function(&[time, Exactly(Duration), Moment], result, time::floor).with_optional()
            }
            "abs" => function(&[number], Same, math::abs),
            "exp" => function(&[number], Same, math::exp),
            "log" => function(&[number], Same, math::log),
            "log10" => function(&[number], Same, math::log10),
            "round" => function(&[number], Same, math::round),
            "mapkeys" => {
                function(&[map], Derived(|m| m.key_type().cloned().map(CqlType::set)), collection::half_of_map)
            }
            "mapvalues" => {
                function(&[map], Derived(|m| m.value_type().cloned().map(CqlType::list)), collection::half_of_map)
            }
            "collectioncount" => {
                function(&[Such("a collection", CqlType::is_collection)], Gives(Int), collection::count)
            }
            "collectionmin" => function(&[sequence], element, |call| collection::fold(Aggregate::Min, call)),
            "collectionmax" => function(&[sequence], element, |call| collection::fold(Aggregate::Max, call)),
            "collectionsum" => function(&[numbers], element, |call| collection::fold(Aggregate::Sum, call)),
            "collectionavg" => function(&[numbers], element, |call| collection::fold(Aggregate::Avg, call)),
            "similaritycosine" => function(&vectors, Gives(Float), |c| collection::similarity(Similarity::Cosine, c)),
            "similarityeuclidean" => {
                function(&vectors, Gives(Float), |call| collection::similarity(Similarity::Euclidean, call))
            }
            "similaritydotproduct" => {
                function(&vectors, Gives(Float), |call| collection::similarity(Similarity::DotProduct, call))
            }
            "tojson" => function(&[anything], Gives(Text), to_json).strict(0),
            "fromjson" => function(&[Exactly(Text)], Wanted, |call| json::parse(call.result, &call.text(0))),
            "masknull" => function(&[anything], Same, |_| Ok(None)),
            "maskdefault" => function(&[anything], Same, |call| mask::default(call.result).map(Some)).strict(0),
            "maskreplace" => function(&[anything, Alike], Same, |call| Ok(call.get(1).map(Vec::from))).strict(0),
            "maskinner" => function(&masked, Same, |call| mask::partly(call, true)).with_optional().strict(1),
            "maskouter" => function(&masked, Same, |call| mask::partly(call, false)).with_optional().strict(1),
            _ => {
                let native = |name: Option<&str>| CqlType::native(name?).filter(|native| *native != Blob);
                let (from, to) = match native(name.strip_suffix("asblob")) {
                    Some(from) => (from, Blob),
                    None => (Blob, native(name.strip_prefix("blobas"))?),
                };
                function(&[Exactly(from)], Gives(to), Function::REINTERPRET.apply)
            }
        })
    }

    fn with_optional(self) -> Self {
        Self { optional: 1, ..self }
    }

    fn strict(self, arguments: usize) -> Self {
        Self { function: self.function.strict(arguments), ..self }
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
        || Signature::of(&successor_of(name).unwrap_or(name).replace('_', ""), &ANY_TABLE).is_some()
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

fn token(arguments: &Arguments<'_>) -> Outcome {
    let token = match &arguments.values.iter().flatten().collect::<Vec<_>>()[..] {
        [only] if only.is_empty() => Token::MIN,
        [only] => Token::of(only),
        values => Token::of(&key::compose(values)),
    };
    Ok(Some(token.0.to_be_bytes().into()))
}

fn to_json(arguments: &Arguments<'_>) -> Outcome {
    let mut out = String::new();
    // Unlike SELECT JSON, it takes an empty value for null, unless it is a string, tuple or user type.
    let cql_type = arguments.cql_type(0);
    let is_kept = cql_type.is_text() || matches!(cql_type, CqlType::Blob | CqlType::Tuple(_) | CqlType::User { .. });
    json::write(cql_type, arguments.get(0).filter(|value| is_kept || !value.is_empty()), &mut out);
    Ok(Some(out.into()))
}
