//! Giving expressions their types, and bind markers their names.

use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::ast::{self, Literal, LiteralKind};
use gyre_cql::message::ColumnSpec;
use gyre_model::schema::{Keyspace, quoted};
use gyre_model::types::number::Number;
use gyre_model::types::{UserType, text};
use gyre_model::{CqlType, Invalid, Table};

use super::function::Function;
use super::{Calls, Expression, Operation};
use crate::Context;

/// The name of a marker among the selectors.
const SELECTION: &str = "[selection]";

/// The table that a statement's expressions are about, and the markers that have been met in them.
pub struct Scope<'a> {
    keyspace: &'a Keyspace,
    pub table: &'a Arc<Table>,
    pub(super) context: &'a Context,
    markers: &'a mut [Option<ColumnSpec>],
    pub(super) calls: &'a mut Calls,
    /// Whether there is a row to look at.
    pub(super) selecting: bool,
}

impl<'a> Scope<'a> {
    pub fn new(
        keyspace: &'a Keyspace,
        table: &'a Arc<Table>,
        context: &'a Context,
        markers: &'a mut [Option<ColumnSpec>],
        calls: &'a mut Calls,
    ) -> Self {
        Self { keyspace, table, context, markers, calls, selecting: false }
    }

    /// A value for `receiver`, which names it in errors and is what a marker here is called.
    pub fn term(&mut self, term: &ast::Expression, receiver: &str, wanted: &CqlType) -> Result<Expression, Error> {
        let expression = self.check(term, receiver, Some(wanted))?;
        match &expression.cql_type {
            given if given.clone().frozen() == wanted.clone().frozen() => Ok(expression),
            given if is_readable_as(given, wanted) => Ok(Function::REINTERPRET.of(vec![expression], wanted.clone())),
            given => Err(Error::Invalid(format!(
                "{} has type {given}, and {} needs type {wanted}: convert it, as with CAST",
                text::excerpt(&self.title(term)),
                in_words(receiver)
            ))),
        }
    }

    /// An expression that may look at a row.
    pub fn selector(&mut self, selector: &ast::Expression) -> Result<Expression, Error> {
        if is_untyped(selector) {
            return Err(no_type(&self.title(selector)));
        }
        self.selecting = true;
        let expression = self.check(selector, SELECTION, None);
        self.selecting = false;
        expression
    }

    /// The position of a column in the table.
    pub fn column(&self, name: &str) -> Result<usize, Error> {
        self.table.position_of(name).ok_or_else(|| {
            let advice = advice(name, self.table.columns().iter().map(|column| column.name.as_str()));
            Error::Invalid(format!("Undefined column name {} in table {}{advice}", quoted(name), self.table))
        })
    }

    /// The position and type of a field.
    pub fn field<'t>(definition: &'t UserType, name: &str) -> Result<(usize, &'t CqlType), Error> {
        let position = definition.fields.iter().position(|(field, _)| field == name).ok_or_else(|| {
            let advice = advice(name, definition.fields.iter().map(|(field, _)| field.as_str()));
            Error::Invalid(format!("Type {} has no field {}{advice}", quoted(&definition.name), quoted(name)))
        })?;
        Ok((position, &definition.fields[position].1))
    }

    /// Types an expression. What has no type of its own takes the `wanted` one, and the rest keeps its own.
    pub(super) fn check(
        &mut self,
        expression: &ast::Expression,
        receiver: &str,
        wanted: Option<&CqlType>,
    ) -> Result<Expression, Error> {
        use ast::Expression::*;
        let needed = |what| wanted.cloned().ok_or_else(|| no_type(what));
        match expression {
            Null => Ok(Expression::constant(needed("null")?, None)),
            Literal(literal) => constant(literal, receiver, wanted.cloned().unwrap_or_else(|| natural_type(literal))),
            Marker(marker) => {
                let (table, cql_type) = ((self.table.keyspace.clone(), self.table.name.clone()).into(), needed("?")?);
                self.markers[*marker] =
                    Some(ColumnSpec { table, name: receiver.to_owned(), cql_type: cql_type.clone() });
                Ok(Expression::new(cql_type, Operation::Marker(*marker), Vec::new()))
            }
            Column(name) if self.selecting => {
                let position = self.column(name)?;
                let cql_type = self.table.columns()[position].cql_type.clone();
                Ok(Expression::new(cql_type, Operation::Column(position), Vec::new()))
            }
            Column(_) | Field(..) | Element(..) | Slice(..) | CountRows if !self.selecting => {
                let title = text::excerpt(&self.title(expression));
                Err(Error::Syntax(format!(
                    "{receiver} needs a value, and {title} is none: put text in 'single quotes'"
                )))
            }
            Tuple(inner) if inner.len() == 1 && !matches!(wanted, Some(CqlType::Tuple(_))) => {
                self.check(&inner[0], receiver, wanted)
            }
            Hint(name, inner) => self.term(inner, receiver, &self.resolve(name)?),
            Call(name, arguments) => self.call(name, arguments, wanted),
            CountRows => Ok(Self::count_rows()),
            Cast(inner, target) => self.cast(inner, target),
            Negate(inner) => self.negate(inner, wanted),
            Arithmetic(left, operator, right) => self.arithmetic(left, *operator, right, wanted),
            Field(inner, name) => {
                let inner = self.check(inner, receiver, None)?;
                let CqlType::User { definition, .. } = &inner.cql_type else {
                    return Err(Error::Invalid(format!("Only a user type has fields, and not {}", inner.cql_type)));
                };
                let (position, cql_type) = Self::field(definition, name)?;
                Ok(Expression::new(cql_type.clone(), Operation::Field(position), vec![inner]))
            }
            Element(inner, key) => self.select_keys(inner, &[Some(key)]),
            Slice(inner, first, last) => self.select_keys(inner, &[first.as_deref(), last.as_deref()]),
            _ => self.container(expression, receiver, wanted),
        }
    }

    pub(super) fn resolve(&self, name: &ast::TypeName) -> Result<CqlType, Error> {
        crate::resolve_type(name, self.keyspace)
    }

    /// What a marker is called that is an argument of `function`.
    pub(super) fn argument_name(&self, function: &str, position: usize) -> String {
        if self.selecting { SELECTION.to_owned() } else { format!("arg{position}(system.{function})") }
    }
}

/// Whether an expression takes its type from its place.
pub(super) fn is_untyped(expression: &ast::Expression) -> bool {
    use ast::Expression::*;
    match expression {
        Null | Literal(_) | Marker(_) => true,
        List(elements) | Set(elements) => elements.iter().all(is_untyped),
        Tuple(elements) => elements.iter().any(is_untyped),
        Map(entries) => entries.iter().all(|(key, _)| is_untyped(key)) || entries.iter().all(|(_, v)| is_untyped(v)),
        _ => false,
    }
}

/// A receiver for a message, where the names that only a marker should have are no help.
pub(super) fn in_words(receiver: &str) -> &str {
    if receiver == SELECTION || receiver.contains("(system.") { "an argument" } else { receiver }
}

pub(super) fn no_type(title: &str) -> Error {
    let title = text::excerpt(title);
    Error::Invalid(format!("Cannot infer the type of {title}: name it in parentheses, as in (int) {title}"))
}

/// Whether the bytes of one type mean something as another.
fn is_readable_as(given: &CqlType, wanted: &CqlType) -> bool {
    use CqlType::*;
    match (given, wanted) {
        (_, Blob) | (Ascii, Text) | (TimeUuid, Uuid) | (Int | BigInt, VarInt) | (Int, Date) => true,
        (BigInt, Timestamp | Time | Counter) | (Timestamp | Counter, BigInt) => true,
        (List { element: given, .. }, List { element: wanted, .. })
        | (Set { element: given, .. }, Set { element: wanted, .. }) => is_readable_as(given, wanted),
        _ => false,
    }
}

fn constant(literal: &Literal, receiver: &str, cql_type: CqlType) -> Result<Expression, Error> {
    use CqlType::*;
    let fits = match literal.kind {
        LiteralKind::String => matches!(cql_type, Ascii | Text | Inet | Timestamp | Date | Time),
        LiteralKind::Integer => cql_type.is_number() || matches!(cql_type, Timestamp | Date | Time),
        LiteralKind::Float => matches!(cql_type, Float | Double | Decimal),
        LiteralKind::Uuid => matches!(cql_type, Uuid | TimeUuid),
        LiteralKind::Boolean | LiteralKind::Hex | LiteralKind::Duration => cql_type == natural_type(literal),
    };
    let value = match literal.kind {
        _ if !fits => {
            let kind = match literal.kind {
                LiteralKind::String => "a string".into(),
                LiteralKind::Integer => "a whole number".into(),
                LiteralKind::Float => "a floating-point number".into(),
                _ => format!("a {}", natural_type(literal)),
            };
            Err(Invalid(format!("{} is {kind}", text::excerpt(&super::title::of_literal(literal)))))
        }
        LiteralKind::Hex => text::parse(&cql_type, &format!("0x{}", literal.text)),
        _ => text::parse(&cql_type, &literal.text),
    };
    match value {
        Ok(value) => Ok(Expression::constant(cql_type, Some(value))),
        Err(cause) => {
            Err(Error::Invalid(format!("Invalid value for {} of type {cql_type}: {cause}", in_words(receiver))))
        }
    }
}

/// The type of a literal that nothing else gives one.
fn natural_type(Literal { kind, text }: &Literal) -> CqlType {
    match kind {
        LiteralKind::String if text.is_ascii() => CqlType::Ascii,
        LiteralKind::String => CqlType::Text,
        LiteralKind::Integer if text.parse::<i32>().is_ok() => CqlType::Int,
        LiteralKind::Integer if text.parse::<i64>().is_ok() => CqlType::BigInt,
        LiteralKind::Integer => CqlType::VarInt,
        LiteralKind::Float if is_rounded_as_double(text) => CqlType::Decimal,
        LiteralKind::Float => CqlType::Double,
        LiteralKind::Boolean => CqlType::Boolean,
        LiteralKind::Uuid => CqlType::Uuid,
        LiteralKind::Hex => CqlType::Blob,
        LiteralKind::Duration => CqlType::Duration,
    }
}

fn is_rounded_as_double(number: &str) -> bool {
    let (Ok(exact), Ok(double)) = (text::parse(&CqlType::Decimal, number), number.parse()) else { return false };
    Number::from_wire(&CqlType::Decimal, &exact) != Number::Double(double).to_decimal().ok().map(Number::Big)
}

/// The end of a message about an unknown name: the known one that it was probably meant to be, if there is one.
pub fn advice<'n>(unknown: &str, known: impl Iterator<Item = &'n str>) -> String {
    let unknown = text::excerpt(unknown).to_lowercase();
    let distances = known.map(|name| (strsim::damerau_levenshtein(&unknown, &name.to_lowercase()), name));
    let nearest = distances.min().filter(|(distance, _)| *distance <= unknown.len() / 3);
    nearest.map(|(_, name)| format!(": did you mean {}?", quoted(name))).unwrap_or_default()
}
