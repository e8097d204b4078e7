//! The aggregates `count`, `min`, `max`, `sum` and `avg`, for the coordinator and for replicas alike.

use bigdecimal::{BigDecimal, RoundingMode};
use serde::{Deserialize, Serialize};

use crate::types::number::{self, Number};
use crate::types::ordered;
use crate::{ColumnId, CqlType, Invalid, Row};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Aggregate {
    Count,
    Min,
    Max,
    /// Integers wrap round in their own type, as in Cassandra.
    Sum,
    /// It has the type of its input, so that of integers is cut to an integer.
    Avg,
}

impl Aggregate {
    /// Whether the order of the values cannot show in the result, so that replicas may each take some of them.
    /// Rounding depends on that order, and so does which spelling of two equal decimals is seen first.
    pub fn ignores_order(self, input: &CqlType) -> bool {
        match self {
            Self::Count => true,
            Self::Min | Self::Max => !ordered::is_lossy(input),
            Self::Sum => !matches!(input, CqlType::Float | CqlType::Double),
            Self::Avg => !matches!(input, CqlType::Float | CqlType::Double | CqlType::Decimal),
        }
    }
}

/// An aggregate with what it has seen so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fold {
    aggregate: Aggregate,
    /// What [`Self::add_row`] takes from a row. With none, the row itself is counted.
    pub column: Option<ColumnId>,
    input: CqlType,
    count: i64,
    /// The sum of integers of fixed size.
    integers: i128,
    /// The sum of floating-point numbers, and the error that rounding has put into it.
    floats: (f64, f64),
    /// In wire form: the least or greatest value, or as a decimal the sum of big numbers or the mean of decimals.
    value: Vec<u8>,
}

impl Fold {
    /// `count(*)`.
    pub fn count_rows() -> Self {
        Self::new(Aggregate::Count, CqlType::Blob)
    }

    /// The input of a sum or an average is a number.
    pub fn new(aggregate: Aggregate, input: CqlType) -> Self {
        Self { aggregate, column: None, input, count: 0, integers: 0, floats: (0.0, 0.0), value: Vec::new() }
    }

    #[inline]
    pub fn add_row(&mut self, row: &Row<'_>) {
        let Some(column) = self.column else { return self.count += 1 };
        if let Some(value) = row.table().position(column).and_then(|position| row.value(position)) {
            self.add(&value);
        }
    }

    /// Takes in a value that is not null. A sum or average passes over an empty one.
    pub fn add(&mut self, value: &[u8]) {
        match self.aggregate {
            Aggregate::Count => {}
            Aggregate::Min | Aggregate::Max => self.keep_extreme(value),
            Aggregate::Sum | Aggregate::Avg => match Number::from_wire(&self.input, value) {
                None => return,
                Some(Number::Integer(number)) => self.integers += i128::from(number),
                Some(Number::Big(number)) if self.is_running_mean() => {
                    let step = divide_in_scale(&number::add(&number, &-self.big()), self.count + 1);
                    self.add_big(step);
                }
                Some(Number::Big(number)) => self.add_big(number),
                Some(number) => self.add_float(number.to_f64()),
            },
        }
        self.count += 1;
    }

    /// Takes in what the same aggregate has seen of other rows. It must be one that [`Aggregate::ignores_order`].
    pub fn merge(&mut self, other: &Self) {
        match self.aggregate {
            _ if other.count == 0 => {}
            Aggregate::Min | Aggregate::Max => self.keep_extreme(&other.value),
            _ => self.add_big(other.big()),
        }
        self.integers += other.integers;
        self.count += other.count;
    }

    /// The result in wire form: a `bigint` for a count, and otherwise of the input's type.
    pub fn finish(&self) -> Result<Option<Vec<u8>>, Invalid> {
        let divisor = match self.aggregate {
            Aggregate::Count => return Ok(Some(self.count.to_be_bytes().to_vec())),
            Aggregate::Min | Aggregate::Max => return Ok((self.count > 0).then(|| self.value.clone())),
            Aggregate::Sum => 1,
            Aggregate::Avg => self.count.max(1),
        };
        let result = match self.input {
            CqlType::Float | CqlType::Double => Number::Double((self.floats.0 - self.floats.1) / divisor as f64),
            CqlType::Decimal => Number::Big(self.big()),
            CqlType::VarInt => Number::Big((Number::Big(self.big()).to_varint() / divisor).into()),
            _ => Number::Integer((self.integers / i128::from(divisor)) as i64),
        };
        result.to_wire(&self.input).map(Some)
    }

    fn is_running_mean(&self) -> bool {
        self.aggregate == Aggregate::Avg && self.input == CqlType::Decimal
    }

    fn keep_extreme(&mut self, value: &[u8]) {
        let order = || ordered::compare(&self.input, value, &self.value);
        if self.count == 0 || if self.aggregate == Aggregate::Min { order().is_lt() } else { order().is_gt() } {
            value.clone_into(&mut self.value);
        }
    }

    /// Kahan's summation.
    fn add_float(&mut self, number: f64) {
        let (sum, error) = self.floats;
        let corrected = number - error;
        let next = sum + corrected;
        self.floats = (next, if next.is_finite() { (next - sum) - corrected } else { 0.0 });
    }

    fn big(&self) -> BigDecimal {
        match Number::from_wire(&CqlType::Decimal, &self.value) {
            Some(Number::Big(number)) => number,
            _ => BigDecimal::default(),
        }
    }

    fn add_big(&mut self, number: BigDecimal) {
        self.value = number::decimal_to_wire(&number::add(&self.big(), &number));
    }
}

/// The quotient with as many decimal places as `dividend`, rounded half to even.
fn divide_in_scale(dividend: &BigDecimal, divisor: i64) -> BigDecimal {
    // Twenty more places tell a half from whatever else a division by 63 bits can leave.
    let scale = dividend.fractional_digit_count();
    let (digits, finer) = dividend.with_scale(scale + 20).into_bigint_and_scale();
    BigDecimal::new(digits / divisor, finer).with_scale_round(scale, RoundingMode::HalfEven)
}

#[cfg(test)]
mod tests {
    use super::Aggregate::*;
    use super::*;
    use crate::types::text;

    fn fold(aggregate: Aggregate, input: &CqlType, values: &[&str]) -> Fold {
        let mut fold = Fold::new(aggregate, input.clone());
        values.iter().for_each(|value| fold.add(&text::parse(input, value).unwrap()));
        fold
    }

    #[test]
    fn results_are_cassandras_however_the_values_are_shared_out() {
        for (aggregate, input, values, expected) in [
            (Sum, CqlType::TinyInt, &["127", "1", "2"][..], "-126"),
            (Avg, CqlType::BigInt, &["9223372036854775807", "9223372036854775805"], "9223372036854775806"),
            (Avg, CqlType::VarInt, &["-1", "-2"], "-1"),
            (Avg, CqlType::Int, &[], "0"),
            (Sum, CqlType::Decimal, &["1.50", "-1.5", "0.0"], "0.00"),
            (Avg, CqlType::Decimal, &["1.0", "2", "4.00"], "2.33"),
            (Sum, CqlType::Double, &["0.1"; 10], "1.0"),
            (Sum, CqlType::Float, &["Infinity", "1"], "Infinity"),
            (Min, CqlType::Int, &["3", "-1", "2"], "-1"),
            (Max, CqlType::Text, &["", "b", "ab"], "b"),
        ] {
            let whole = fold(aggregate, &input, values).finish().unwrap().unwrap();
            assert_eq!(text::format(&input, &whole), expected);
            for cut in (0..values.len()).filter(|_| aggregate.ignores_order(&input)) {
                let mut merged = fold(aggregate, &input, &values[cut..]);
                merged.merge(&fold(aggregate, &input, &values[..cut]));
                assert_eq!(merged.finish().unwrap().unwrap(), whole, "{aggregate:?} of {values:?}");
            }
        }
        assert_eq!(fold(Max, &CqlType::Int, &[]).finish(), Ok(None));
    }
}
