//! Numbers of every CQL type, converted and printed by Java's rules, which are Cassandra's.

use bigdecimal::{BigDecimal, ToPrimitive};
use num_bigint::BigInt;

use super::CqlType;
use crate::Invalid;

/// The most digits of a `varint` or `decimal`, and the furthest that a decimal's point may lie from its last digit.
/// It bounds the cost of comparing, printing and computing with one.
pub const MAX_DIGITS: usize = 10_000;
/// What [`MAX_DIGITS`] digits take in wire form.
const MAX_BYTES: usize = 4153;

#[derive(Clone, Debug, PartialEq)]
pub enum Number {
    Integer(i64),
    Float(f32),
    Double(f64),
    /// A `decimal` or a `varint`.
    Big(BigDecimal),
}

impl Number {
    /// The number in a valid value, unless that is empty or of a type that is no number.
    pub fn from_wire(cql_type: &CqlType, value: &[u8]) -> Option<Self> {
        use CqlType::*;
        Some(match cql_type {
            _ if value.is_empty() => return None,
            TinyInt | SmallInt | Int | BigInt | Counter => Self::Integer(integer(value)),
            Float => Self::Float(f32::from_be_bytes(*value.first_chunk()?)),
            Double => Self::Double(f64::from_be_bytes(*value.first_chunk()?)),
            VarInt => Self::Big(num_bigint::BigInt::from_signed_bytes_be(value).into()),
            Decimal => {
                let (scale, digits) = value.split_first_chunk()?;
                let digits = num_bigint::BigInt::from_signed_bytes_be(digits);
                Self::Big(BigDecimal::new(digits, i32::from_be_bytes(*scale).into()))
            }
            _ => return None,
        })
    }

    /// Converts it as a cast does: integers wrap, and fractions are cut off. A NaN or an infinity has no `decimal`.
    pub fn to_wire(&self, cql_type: &CqlType) -> Result<Vec<u8>, Invalid> {
        use CqlType::*;
        let value = match cql_type {
            TinyInt => self.to_i32().to_be_bytes()[3..].to_vec(),
            SmallInt => self.to_i32().to_be_bytes()[2..].to_vec(),
            Int => self.to_i32().to_be_bytes().to_vec(),
            BigInt | Counter => self.to_i64().to_be_bytes().to_vec(),
            Float => self.to_f32().to_be_bytes().to_vec(),
            Double => self.to_f64().to_be_bytes().to_vec(),
            VarInt => self.to_varint().to_signed_bytes_be(),
            Decimal => decimal_to_wire(&self.to_decimal()?),
            _ => unreachable!("{cql_type} is not a number"),
        };
        if matches!(cql_type, VarInt | Decimal) {
            check_big(cql_type, &value)?;
        }
        Ok(value)
    }

    pub fn to_i64(&self) -> i64 {
        match self {
            Self::Integer(number) => *number,
            Self::Float(_) | Self::Double(_) => self.to_f64() as i64,
            Self::Big(_) => integer(&self.to_varint().to_signed_bytes_be()),
        }
    }

    pub fn to_f32(&self) -> f32 {
        match self {
            Self::Integer(number) => *number as f32,
            _ => self.to_f64() as f32,
        }
    }

    pub fn to_f64(&self) -> f64 {
        match self {
            Self::Integer(number) => *number as f64,
            Self::Float(number) => (*number).into(),
            Self::Double(number) => *number,
            Self::Big(number) => number.to_f64().unwrap_or(f64::NAN),
        }
    }

    pub fn to_varint(&self) -> BigInt {
        match self {
            Self::Big(number) => number.with_scale(0).into_bigint_and_scale().0,
            _ => self.to_i64().into(),
        }
    }

    pub fn to_decimal(&self) -> Result<BigDecimal, Invalid> {
        match self {
            Self::Integer(number) => Ok((*number).into()),
            Self::Big(number) => Ok(number.clone()),
            _ => self.to_string().parse().map_err(|_| Invalid(format!("{self} has no value as a decimal"))),
        }
    }

    fn to_i32(&self) -> i32 {
        match self {
            Self::Float(_) | Self::Double(_) => self.to_f64() as i32,
            _ => self.to_i64() as i32,
        }
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (plain, scientific) = match self {
            Self::Integer(number) => return number.fmt(f),
            Self::Big(number) => return f.write_str(&format_decimal(number)),
            Self::Float(number) => (format!("{number:?}"), format!("{number:E}")),
            Self::Double(number) => (format!("{number:?}"), format!("{number:E}")),
        };
        let size = self.to_f64().abs();
        match scientific.split_once('E') {
            None => f.write_str(&plain.replace("inf", "Infinity")),
            Some(_) if size == 0.0 || (1e-3..1e7).contains(&size) => f.write_str(&plain),
            Some((digits, exponent)) if digits.contains('.') => write!(f, "{digits}E{exponent}"),
            Some((digit, exponent)) => write!(f, "{digit}.0E{exponent}"),
        }
    }
}

/// The value of a big-endian integer in two's complement, or its low 64 bits. An empty one is zero.
#[inline]
pub fn integer(value: &[u8]) -> i64 {
    let sign = value.first().map_or(0, |&first| i64::from(first as i8) >> 7);
    value.iter().fold(sign, |number, &byte| number << 8 | i64::from(byte))
}

/// The sum, with the decimal places of whichever has more, even if one of them is zero.
pub fn add(left: &BigDecimal, right: &BigDecimal) -> BigDecimal {
    (left + right).with_scale(left.fractional_digit_count().max(right.fractional_digit_count()))
}

pub(crate) fn decimal_to_wire(number: &BigDecimal) -> Vec<u8> {
    let (digits, scale) = number.as_bigint_and_scale();
    let scale = scale.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    [&scale.to_be_bytes()[..], &digits.to_signed_bytes_be()].concat()
}

/// Checks the wire form of a `varint` or `decimal`.
pub(super) fn check_big(cql_type: &CqlType, value: &[u8]) -> Result<(), Invalid> {
    let (scale, digits) = match value.split_first_chunk() {
        _ if value.is_empty() || *cql_type == CqlType::VarInt => (0, value),
        Some((scale, digits)) if !digits.is_empty() => (i32::from_be_bytes(*scale), digits),
        _ => return Err(Invalid(format!("a decimal has at least 5 bytes, not {}", value.len()))),
    };
    if digits.len() > MAX_BYTES || scale.unsigned_abs() as usize > MAX_DIGITS {
        return Err(too_big());
    }
    Ok(())
}

pub fn too_big() -> Invalid {
    Invalid(format!("a varint or decimal may have {MAX_DIGITS} digits, and an exponent of that size"))
}

fn format_decimal(number: &BigDecimal) -> String {
    let (digits, scale) = number.as_bigint_and_scale();
    let sign = if digits.sign() == num_bigint::Sign::Minus { "-" } else { "" };
    let digits = digits.magnitude().to_string();
    let exponent = digits.len() as i64 - 1 - scale;
    if scale >= 0 && exponent >= -6 {
        return number.to_plain_string();
    }
    let (first, rest) = digits.split_at(1);
    format!("{sign}{first}{}{rest}E{exponent:+}", if rest.is_empty() { "" } else { "." })
}
