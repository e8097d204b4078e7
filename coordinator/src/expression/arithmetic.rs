//! Operators and casts. Integers wrap round, and mixed types widen as in Cassandra.

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use gyre_cql::Error;
use gyre_cql::ast::{self, Arithmetic};
use gyre_model::types::number::{self, Number};
use gyre_model::types::{calendar, text};
use gyre_model::{CqlType, Invalid};

use super::function::{Arguments, Function, Outcome};
use super::scope::{is_untyped, no_type};
use super::{Expression, Operation, Scope, math, time};

/// A quotient of decimals has this many significant digits and places at least, and this many places at most.
const QUOTIENT_PLACES: (i64, i64) = (32, 1000);

impl Scope<'_> {
    pub(super) fn arithmetic(
        &mut self,
        left: &ast::Expression,
        operator: Arithmetic,
        right: &ast::Expression,
        wanted: Option<&CqlType>,
    ) -> Result<Expression, Error> {
        use CqlType::*;
        let (name, on_numbers): (_, fn(&Arguments<'_>) -> Outcome) = match operator {
            Arithmetic::Add => ("_add", |call| compute(Arithmetic::Add, call)),
            Arithmetic::Subtract => ("_substract", |call| compute(Arithmetic::Subtract, call)),
            Arithmetic::Multiply => ("_multiply", |call| compute(Arithmetic::Multiply, call)),
            Arithmetic::Divide => ("_divide", |call| compute(Arithmetic::Divide, call)),
            Arithmetic::Remainder => ("_modulo", |call| compute(Arithmetic::Remainder, call)),
        };
        let wanted = wanted.filter(|_| !self.selecting);
        let left = self.check(left, &self.argument_name(name, 0), wanted)?;
        let wanted = if matches!(left.cql_type, Timestamp | Date) { Some(&Duration) } else { wanted };
        let right = self.check(right, &self.argument_name(name, 1), wanted)?;
        let (result, apply): (_, fn(&Arguments<'_>) -> Outcome) = match (&left.cql_type, operator, &right.cql_type) {
            (a, _, b) if a.is_number() && b.is_number() => (widest(a, b), on_numbers),
            (moment @ (Timestamp | Date), Arithmetic::Add, Duration) => (moment.clone(), |call| time::shift(call, 1)),
            (moment @ (Timestamp | Date), Arithmetic::Subtract, Duration) => (moment.clone(), |c| time::shift(c, -1)),
            (a @ (Ascii | Text), Arithmetic::Add, b @ (Ascii | Text)) => {
                (if a == b { a.clone() } else { Text }, concatenate)
            }
            (a, _, b) => return Err(Error::Invalid(format!("There is no operation {a} {} {b}", operator.symbol()))),
        };
        Ok(Function::new(name, apply).of(vec![left, right], result))
    }

    /// The sum of the first two of [`super::Inputs::gathered`], which are numbers or text of this type.
    pub fn sum_of_gathered(cql_type: &CqlType) -> Expression {
        let apply =
            if cql_type.is_text() { concatenate } else { |call: &Arguments<'_>| compute(Arithmetic::Add, call) };
        let operand = |position| Expression::new(cql_type.clone(), Operation::Gathered(position), Vec::new());
        Function::new("_add", apply).of(vec![operand(0), operand(1)], cql_type.clone())
    }

    pub(super) fn negate(&mut self, inner: &ast::Expression, wanted: Option<&CqlType>) -> Result<Expression, Error> {
        let inner = self.check(inner, &self.argument_name("_negate", 0), wanted)?;
        let result = inner.cql_type.clone();
        if !result.is_number() {
            return Err(Error::Invalid(format!("Only a number can be negated, and not a value of type {result}")));
        }
        Ok(Function::new("_negate", math::negate).of(vec![inner], result))
    }

    pub(super) fn cast(&mut self, inner: &ast::Expression, target: &CqlType) -> Result<Expression, Error> {
        use CqlType::*;
        if self.selecting && is_untyped(inner) {
            return Err(no_type(&self.title(inner)));
        }
        let inner = self.check(inner, &self.argument_name(&format!("cast_as_{target}"), 0), None)?;
        let apply: fn(&Arguments<'_>) -> Outcome = match (&inner.cql_type, target) {
            (given, _) if given == target => return Ok(inner),
            (given, _) if given.is_number() && target.is_number() && *target != Counter => |call| math::map(call, Ok),
            (Timestamp, BigInt) | (Timestamp | TimeUuid, Date) | (Date | TimeUuid, Timestamp) => time::convert,
            (Ascii | Boolean | Inet | Uuid | TimeUuid | Timestamp | Date | Time, Ascii | Text) => to_text,
            (given, Ascii | Text) if given.is_number() => to_text,
            (given, _) => return Err(Error::Invalid(format!("A value of type {given} cannot be cast to {target}"))),
        };
        Ok(Function::new("_cast", apply).of(vec![inner], target.clone()))
    }
}

fn concatenate(arguments: &Arguments<'_>) -> Outcome {
    Ok(Some([arguments.value(0), arguments.value(1)].concat()))
}

/// The type that holds both kinds of number.
fn widest(left: &CqlType, right: &CqlType) -> CqlType {
    use CqlType::*;
    let size = |number: &CqlType| match number {
        TinyInt => 0,
        SmallInt => 1,
        Int | Float => 2,
        BigInt | Counter | Double => 3,
        _ => 4,
    };
    let fractional = [left, right].iter().any(|number| matches!(number, Float | Double | Decimal));
    let sizes =
        if fractional { [Float, Float, Float, Double, Decimal] } else { [TinyInt, SmallInt, Int, BigInt, VarInt] };
    sizes[usize::max(size(left), size(right))].clone()
}

fn compute(operator: Arithmetic, arguments: &Arguments<'_>) -> Outcome {
    let number = |position| Number::from_wire(arguments.cql_type(position), arguments.value(position));
    let (Some(left), Some(right)) = (number(0), number(1)) else { return Ok(None) };
    let divides = matches!(operator, Arithmetic::Divide | Arithmetic::Remainder);
    let result = match arguments.result {
        CqlType::Float => Number::Float(operate(operator, left.to_f32(), right.to_f32())),
        CqlType::Double => Number::Double(operate(operator, left.to_f64(), right.to_f64())),
        _ if divides && right.to_decimal()?.is_zero() => return Err(Invalid("division by zero".into())),
        CqlType::Decimal => Number::Big(operate_on_decimals(operator, as_decimal(&left)?, as_decimal(&right)?)),
        CqlType::VarInt => Number::Big(operate(operator, left.to_varint(), right.to_varint()).into()),
        _ => Number::Integer(operate(operator, i128::from(left.to_i64()), right.to_i64().into()) as i64),
    };
    result.to_wire(arguments.result).map(Some)
}

/// As in Cassandra a small number passes through a double, so `1` counts as `1.0`, but not if that would change it.
fn as_decimal(number: &Number) -> Result<BigDecimal, Invalid> {
    match number {
        Number::Big(_) => number.to_decimal(),
        Number::Integer(integer) if integer.unsigned_abs() > 1 << f64::MANTISSA_DIGITS => number.to_decimal(),
        _ => Number::Double(number.to_f64()).to_decimal(),
    }
}

fn operate<N: bigdecimal::num_traits::NumOps>(operator: Arithmetic, left: N, right: N) -> N {
    match operator {
        Arithmetic::Add => left + right,
        Arithmetic::Subtract => left - right,
        Arithmetic::Multiply => left * right,
        Arithmetic::Divide => left / right,
        Arithmetic::Remainder => left % right,
    }
}

fn operate_on_decimals(operator: Arithmetic, left: BigDecimal, right: BigDecimal) -> BigDecimal {
    let scales = (left.fractional_digit_count(), right.fractional_digit_count());
    let digits = |number: &BigDecimal, scale| number.with_scale(scale).into_bigint_and_scale().0;
    match operator {
        Arithmetic::Multiply => {
            BigDecimal::new(digits(&left, scales.0) * digits(&right, scales.1), scales.0 + scales.1)
        }
        Arithmetic::Divide => {
            let magnitude = (left.digits() as i64 - scales.0) - (right.digits() as i64 - scales.1);
            let (least, most) = QUOTIENT_PLACES;
            let places = (least - magnitude).max(scales.0).max(scales.1).clamp(least, most);
            let quotient = digits(&left, scales.1 + places + 1) / digits(&right, scales.1);
            BigDecimal::new(quotient, places + 1).with_scale_round(places, RoundingMode::HalfUp).normalized()
        }
        _ => {
            let scale = scales.0.max(scales.1);
            BigDecimal::new(operate(operator, digits(&left, scale), digits(&right, scale)), scale)
        }
    }
}

fn to_text(arguments: &Arguments<'_>) -> Outcome {
    let (cql_type, value) = (arguments.cql_type(0), arguments.value(0));
    Ok(match cql_type {
        _ if value.is_empty() && !cql_type.is_text() => None,
        CqlType::Timestamp => Some(calendar::format_timestamp(number::integer(value), 'T').into()),
        _ => Some(text::format(cql_type, value).into()),
    })
}
