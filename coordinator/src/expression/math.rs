//! Functions of one number. The result has the argument's type, so `exp` of an integer is an integer.

use std::f64::consts::LN_10;
use std::num::NonZero;

use bigdecimal::{BigDecimal, FromPrimitive, RoundingMode, Signed, ToPrimitive};
use gyre_model::Invalid;
use gyre_model::types::number::{self, Number};

use super::function::{Arguments, Outcome};

/// The significant digits of a decimal result, and of the steps on the way to it.
const DIGITS: NonZero<u64> = NonZero::new(32).unwrap();
const WORKING_DIGITS: u64 = 50;

pub(super) fn map(arguments: &Arguments<'_>, apply: impl FnOnce(Number) -> Result<Number, Invalid>) -> Outcome {
    let number = Number::from_wire(arguments.cql_type(0), arguments.value(0));
    number.map(|number| apply(number)?.to_wire(arguments.result)).transpose()
}

pub(super) fn negate(arguments: &Arguments<'_>) -> Outcome {
    map(arguments, |number| match number {
        Number::Integer(number) => Ok(Number::Integer(number.wrapping_neg())),
        Number::Big(number) => Ok(Number::Big(-number)),
        _ => Ok(Number::Double(-number.to_f64())),
    })
}

pub(super) fn abs(arguments: &Arguments<'_>) -> Outcome {
    map(arguments, |number| match number {
        Number::Integer(number) => Ok(Number::Integer(number.wrapping_abs())),
        Number::Big(number) => Ok(Number::Big(number.abs())),
        _ => Ok(Number::Double(number.to_f64().abs())),
    })
}

/// As in Java, a half goes up in floating point and away from zero in a decimal, and the result passes through an
/// integer of the same size.
pub(super) fn round(arguments: &Arguments<'_>) -> Outcome {
    let half_up = |number: f64| number.floor() + f64::from(number - number.floor() >= 0.5);
    map(arguments, |number| match number {
        Number::Integer(_) => Ok(number),
        Number::Float(number) => Ok(Number::Integer((half_up(number.into()) as i32).into())),
        Number::Double(number) => Ok(Number::Integer(half_up(number) as i64)),
        Number::Big(number) => Ok(Number::Big(number.with_scale_round(0, RoundingMode::HalfUp))),
    })
}

pub(super) fn exp(arguments: &Arguments<'_>) -> Outcome {
    transcendental(arguments, f64::exp, big_exp)
}

pub(super) fn log(arguments: &Arguments<'_>) -> Outcome {
    transcendental(arguments, f64::ln, big_log)
}

pub(super) fn log10(arguments: &Arguments<'_>) -> Outcome {
    transcendental(arguments, f64::log10, |number| Ok(big_log(number)? / ln_10()))
}

fn transcendental(
    arguments: &Arguments<'_>,
    small: fn(f64) -> f64,
    big: fn(&BigDecimal) -> Result<BigDecimal, Invalid>,
) -> Outcome {
    map(arguments, |number| match &number {
        Number::Big(number) => {
            Ok(Number::Big(big(number)?.with_precision_round(DIGITS, RoundingMode::HalfEven).normalized()))
        }
        _ => Ok(Number::Double(small(number.to_f64()))),
    })
}

/// Takes out whole powers of ten, and sums the Taylor series of the rest.
fn big_exp(exponent: &BigDecimal) -> Result<BigDecimal, Invalid> {
    let tens = exponent.to_f64().map(|exponent| exponent / LN_10).filter(|tens| tens.abs() < number::MAX_DIGITS as f64);
    let tens = tens.ok_or_else(number::too_big)? as i64;
    let rest = (exponent - ln_10() * BigDecimal::from(tens)).with_scale(WORKING_DIGITS as i64);
    let (mut sum, mut term) = (BigDecimal::from(1), BigDecimal::from(1));
    for n in 1..60 {
        let (digits, scale) = (term * &rest).with_scale(WORKING_DIGITS as i64).into_bigint_and_scale();
        term = BigDecimal::new(digits / n, scale);
        sum += &term;
    }
    Ok(sum * BigDecimal::new(1.into(), -tens))
}

/// Refines the floating-point logarithm of the leading digits by one step of Halley's method, which triples its digits.
fn big_log(number: &BigDecimal) -> Result<BigDecimal, Invalid> {
    let tens = number.order_of_magnitude();
    let leading = (number * BigDecimal::new(1.into(), tens)).with_prec(WORKING_DIGITS);
    let guess =
        leading.to_f64().and_then(|leading| BigDecimal::from_f64(leading.ln())).filter(|_| number.is_positive());
    let guess = guess.ok_or_else(|| Invalid("only a positive number has a logarithm".into()))?;
    let power = big_exp(&guess)?;
    Ok(guess + (&leading - &power).double() / (leading + power) + ln_10() * BigDecimal::from(tens))
}

fn ln_10() -> BigDecimal {
    "2.302585092994045684017991454684364207601101488628772976033328".parse().expect("a decimal")
}
