//! Expressions with their types worked out: the terms of a statement and the selectors of a SELECT alike.
//!
//! A [`Scope`] turns syntax into an [`Expression`] once, when the statement is planned. Evaluating one gives a valid
//! value of its type in wire form, borrowed from the request or the row where that is possible.

mod arithmetic;
mod built_in;
mod collection;
mod function;
mod mask;
mod math;
mod scope;
mod stamps;
mod time;
mod title;
mod user;

use std::borrow::Cow;
use std::sync::Arc;

use function::Function;
pub use function::is_built_in;
use gyre_cql::Error;
use gyre_cql::message::{Columns, Value};
use gyre_model::aggregate::Aggregate;
use gyre_model::schema;
use gyre_model::types::{assemble, check_size, validate, wire};
use gyre_model::{CqlType, Invalid, Row, Timestamp};
pub use scope::{Scope, advice};
use stamps::Stamps;
pub use user::Calls;

use crate::{Context, Coordinator};

/// A value in wire form, or null.
pub type Datum<'a> = Option<Cow<'a, [u8]>>;

pub struct Expression {
    pub cql_type: CqlType,
    pub operation: Operation,
    pub operands: Vec<Expression>,
}

pub enum Operation {
    Constant(Option<Vec<u8>>),
    Marker(usize),
    /// By its position in the table.
    Column(usize),
    /// The operands are its elements, and a map's keys and values in turn.
    Container,
    Call(Function),
    UserCall(Arc<schema::Function>),
    /// Of a user type, by position.
    Field(usize),
    /// The operands are a set or map, and a key.
    Element,
    /// The operands are a set or map, and the first and last keys. A null is no bound.
    Slice,
    /// The operand is a column or a part of one.
    Stamps(Stamps),
    /// It is not evaluated, but taken out by [`Expression::extract_aggregates`].
    Aggregate(Aggregate),
    /// Likewise.
    UserAggregate(Arc<schema::UserAggregate>),
    /// The position in [`Inputs::gathered`].
    Gathered(usize),
}

/// What is gathered over the rows of a group: an aggregate of `argument` or, with none, its value in the first row.
/// For a user's aggregate, `argument` is the whole call.
pub struct Gathering {
    pub aggregate: Option<Aggregate>,
    pub argument: Expression,
}

/// What expressions are evaluated against.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub coordinator: &'a Coordinator,
    pub context: &'a Context,
    pub markers: &'a Columns,
    /// One for each marker, as the client sent it.
    pub values: &'a [Value<'a>],
    pub row: Option<&'a Row<'a>>,
    pub gathered: &'a [Option<Vec<u8>>],
    /// Of a conditional write.
    pub ballot: Option<Timestamp>,
}

impl Expression {
    pub fn new(cql_type: CqlType, operation: Operation, operands: Vec<Self>) -> Self {
        Self { cql_type, operation, operands }
    }

    pub fn constant(cql_type: CqlType, value: Option<Vec<u8>>) -> Self {
        Self::new(cql_type, Operation::Constant(value), Vec::new())
    }

    /// An unset value is an error: where it has a meaning, ask [`Self::is_unset`] first.
    #[inline]
    pub fn evaluate<'a>(&'a self, inputs: &Inputs<'a>) -> Result<Datum<'a>, Error> {
        match &self.operation {
            Operation::Constant(value) => Ok(value.as_deref().map(Cow::Borrowed)),
            Operation::Marker(marker) => match inputs.values[*marker] {
                Value::Set(value) => match validate(&self.cql_type, value) {
                    Ok(value) => Ok(Some(value)),
                    Err(Invalid(cause)) => Err(inputs.bad_value(*marker, &cause)),
                },
                Value::Null => Ok(None),
                Value::Unset => Err(inputs.bad_value(*marker, "it is unset, and a value is needed here")),
            },
            _ => self.compute(inputs),
        }
    }

    #[inline]
    pub fn is_unset(&self, inputs: &Inputs<'_>) -> bool {
        matches!(self.operation, Operation::Marker(marker) if matches!(inputs.values[marker], Value::Unset))
    }

    /// Checks what is bound to its markers, without a row.
    pub fn check_markers(&self, inputs: &Inputs<'_>) -> Result<(), Error> {
        match self.operation {
            Operation::Marker(_) => self.evaluate(inputs).map(drop),
            Operation::Element | Operation::Slice => {
                collection::selected_paths(self, inputs)?;
                self.operands[0].check_markers(inputs)
            }
            _ => self.operands.iter().try_for_each(|operand| operand.check_markers(inputs)),
        }
    }

    /// The position of the column that it is, if it is nothing more.
    pub fn column(&self) -> Option<usize> {
        if let Operation::Column(position) = self.operation { Some(position) } else { None }
    }

    fn as_constant(&self) -> Option<Option<&[u8]>> {
        if let Operation::Constant(value) = &self.operation { Some(value.as_deref()) } else { None }
    }

    /// Calls `visit` with this expression and all inside it.
    pub fn walk(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        self.operands.iter().for_each(|operand| operand.walk(visit));
    }

    pub fn has_aggregate(&self) -> bool {
        matches!(self.operation, Operation::Aggregate(_) | Operation::UserAggregate(_))
            || self.operands.iter().any(Self::has_aggregate)
    }

    /// Moves all that looks at rows into `gatherings`, and leaves what is computed once for a whole group.
    pub fn extract_aggregates(&mut self, gatherings: &mut Vec<Gathering>) {
        use Operation::{Aggregate, Column, Stamps, UserAggregate};
        if !matches!(self.operation, Aggregate(_) | UserAggregate(_) | Column(_) | Stamps(_)) {
            return self.operands.iter_mut().for_each(|operand| operand.extract_aggregates(gatherings));
        }
        let result = Self::new(self.cql_type.clone(), Operation::Gathered(gatherings.len()), Vec::new());
        let mut taken = std::mem::replace(self, result);
        gatherings.push(match taken.operation {
            Operation::Aggregate(aggregate) => {
                Gathering { aggregate: Some(aggregate), argument: taken.operands.remove(0) }
            }
            _ => Gathering { aggregate: None, argument: taken },
        });
    }

    fn compute<'a>(&'a self, inputs: &Inputs<'a>) -> Result<Datum<'a>, Error> {
        let value = match &self.operation {
            Operation::Column(position) => return Ok(inputs.row.and_then(|row| row.value(*position))),
            Operation::Gathered(position) => return Ok(inputs.gathered[*position].as_deref().map(Cow::Borrowed)),
            Operation::Container => Some(assemble(&self.cql_type, &self.operand_values(inputs)?)?),
            Operation::Call(function) => function.call(self, &self.operand_values(inputs)?, inputs.coordinator)?,
            Operation::UserCall(function) => inputs.call(function, &self.operand_values(inputs)?)?,
            Operation::Field(position) => self.operands[0].evaluate(inputs)?.and_then(|value| {
                wire::elements(&self.operands[0].cql_type, &value).nth(*position)?.1.map(<[u8]>::to_vec)
            }),
            Operation::Element | Operation::Slice => collection::select(self, inputs)?,
            Operation::Stamps(stamps) => stamps.evaluate(self, inputs)?,
            Operation::Constant(_) | Operation::Marker(_) | Operation::Aggregate(_) | Operation::UserAggregate(_) => {
                unreachable!("it is not computed")
            }
        };
        Ok(value.map(Cow::Owned))
    }

    /// Together they may be no longer than one value.
    fn operand_values<'a>(&'a self, inputs: &Inputs<'a>) -> Result<Vec<Datum<'a>>, Error> {
        let (mut values, mut bytes) = (Vec::with_capacity(self.operands.len()), 0);
        for operand in &self.operands {
            let value = operand.evaluate(inputs)?;
            bytes += value.as_deref().map_or(0, <[u8]>::len);
            check_size(bytes)?;
            values.push(value);
        }
        Ok(values)
    }
}

impl<'a> Inputs<'a> {
    pub fn new(
        coordinator: &'a Coordinator,
        context: &'a Context,
        markers: &'a Columns,
        values: &'a [Value<'a>],
    ) -> Self {
        Self { coordinator, context, markers, values, row: None, gathered: &[], ballot: None }
    }

    #[cold]
    fn bad_value(&self, marker: usize, cause: &str) -> Error {
        let spec = &self.markers.specs()[marker];
        Error::Invalid(format!("Invalid value bound to {} of type {}: {cause}", spec.name, spec.cql_type))
    }
}
