//! Numbers that Lua's doubles cannot hold: decimals and large integers. Arithmetic on them does not round.

use std::cmp::Ordering;
use std::fmt;

use bigdecimal::{BigDecimal, One, Signed, ToPrimitive, Zero};
use gyre_model::types::number::{self, MAX_DIGITS, Number};
use gyre_model::types::text;
use gyre_model::{CqlType, Invalid};
use mlua::{FromLua, IntoLua, Lua, MetaMethod, Table, UserData, UserDataMethods};

use super::Value;
use crate::sandbox::spend_steps;

/// Smaller integers are plain numbers. The sum of two of those is still exact.
pub(super) const BOXED: u64 = 1 << 52;
/// A plain number of this size may have been rounded.
pub(super) const ROUNDED: f64 = (1u64 << 53) as f64;
/// Names a weak table, in a machine's registry, of the exact numbers that it holds.
const INTERNED: &str = "exact";

#[derive(Clone, Debug, PartialEq)]
pub struct Exact {
    pub(super) number: BigDecimal,
    /// A decimal stays exact even if it is small and whole.
    is_decimal: bool,
}

impl Exact {
    pub(super) fn new(number: BigDecimal, is_decimal: bool) -> Self {
        Self { number, is_decimal }
    }

    pub(super) fn of_number(number: f64) -> Result<Self, Invalid> {
        match number {
            _ if number.is_finite() && number.abs() >= ROUNDED => Err(Invalid(format!(
                "{number:e} is too large for a plain number to keep every bit: compute with exact(x), or exact('digits')"
            ))),
            _ if number.fract() == 0.0 => Ok(Self::new((number as i64).into(), false)),
            _ => Ok(Self::new(Number::Double(number).to_decimal()?, true)),
        }
    }

    pub(super) fn parse(digits: &str) -> Result<Self, Invalid> {
        let number = Number::from_wire(&CqlType::Decimal, &text::parse(&CqlType::Decimal, digits)?);
        Ok(Self::new(number.expect("it was checked").to_decimal()?, digits.contains('.')))
    }

    pub(super) fn whole(&self) -> Option<i64> {
        self.number.is_integer().then(|| self.number.to_i64())?
    }

    /// About how much memory it holds.
    pub(super) fn bytes(&self) -> usize {
        let (digits, scale) = self.number.as_bigint_and_scale();
        size_of::<Self>() + (digits.bits() / 8 + scale.unsigned_abs() / 2) as usize
    }

    /// For Lua to hold. Its heap does not include the digits, so they are paid for in steps.
    pub(crate) fn boxed(self) -> mlua::Result<Self> {
        let is_long = self.bytes() > MAX_DIGITS / 4;
        if is_long && self.number.digits().max(self.number.fractional_digit_count().unsigned_abs()) > MAX_DIGITS as u64
        {
            return Err(mlua::Error::runtime(number::too_big()));
        }
        spend_steps(self.bytes() as u64 / 16).map(|()| self)
    }

    /// Readies a new machine for [`Self::interned`].
    pub(crate) fn install(lua: &Lua) -> mlua::Result<()> {
        let interned = lua.create_table()?;
        interned.set_metatable(Some(lua.create_table_from([("__mode", "v")])?))?;
        lua.set_named_registry_value(INTERNED, interned)
    }

    /// The machine's one object for these digits. Tables find keys by identity, so `counts[id]` would miss a copy.
    pub(crate) fn interned(&self, lua: &Lua) -> mlua::Result<mlua::Value> {
        let (digits, scale) = self.number.as_bigint_and_scale();
        let key = [&digits.to_signed_bytes_le()[..], &scale.to_le_bytes(), &[self.is_decimal.into()]].concat();
        let (key, interned) = (lua.create_string(key)?, lua.named_registry_value::<Table>(INTERNED)?);
        let mut object: mlua::Value = interned.raw_get(&key)?;
        if object.is_nil() {
            object = self.clone().into_lua(lua)?;
            interned.raw_set(key, &object)?;
        }
        Ok(object)
    }

    /// The quotient rounded down, and what is left, which has the sign of the divisor.
    fn divide(&self, divisor: &Self) -> Option<(BigDecimal, BigDecimal)> {
        let scale = self.number.fractional_digit_count().max(divisor.number.fractional_digit_count()).max(0);
        let [a, b] = [self, divisor].map(|it| it.number.with_scale(scale).into_bigint_and_scale().0);
        let (quotient, rest) = (a.checked_div(&b)?, &a % &b);
        let (quotient, rest) = match !rest.is_zero() && rest.is_negative() != b.is_negative() {
            true => (BigDecimal::from(quotient) - BigDecimal::one(), rest + b),
            false => (quotient.into(), rest),
        };
        Some((quotient, BigDecimal::new(rest, scale)))
    }
}

impl UserData for Exact {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        type Operation = fn(&Exact, &Exact) -> Option<BigDecimal>;
        let arithmetic: [(MetaMethod, Operation); 6] = [
            (MetaMethod::Add, |a, b| Some(number::add(&a.number, &b.number))),
            (MetaMethod::Sub, |a, b| Some(number::add(&a.number, &-&b.number))),
            (MetaMethod::Mul, |a, b| Some(&a.number * &b.number)),
            (MetaMethod::Div, |a, b| (!b.number.is_zero()).then(|| &a.number / &b.number)),
            (MetaMethod::IDiv, |a, b| Some(a.divide(b)?.0)),
            (MetaMethod::Mod, |a, b| Some(a.divide(b)?.1)),
        ];
        for (method, operation) in arithmetic {
            methods.add_meta_function(method, move |lua, (a, b): (Self, Self)| {
                let number = operation(&a, &b).ok_or_else(|| mlua::Error::runtime("division by zero"))?;
                let is_decimal = a.is_decimal || b.is_decimal || !number.is_integer();
                lua.pack(&Value::from(Self::new(number, is_decimal).boxed()?))
            });
        }
        methods.add_meta_method(MetaMethod::Unm, |lua, this, ()| {
            lua.pack(&Value::from(Self::new(-&this.number, this.is_decimal).boxed()?))
        });
        type Test = fn(Ordering) -> bool;
        let comparisons: [(_, Test); 3] =
            [(MetaMethod::Eq, Ordering::is_eq), (MetaMethod::Lt, Ordering::is_lt), (MetaMethod::Le, Ordering::is_le)];
        for (method, holds) in comparisons {
            methods.add_meta_function(method, move |_, (a, b): (Self, Self)| Ok(holds(a.number.cmp(&b.number))));
        }
        methods.add_meta_method(MetaMethod::ToString, |_, this, ()| Ok(this.to_string()));
        methods.add_meta_function(MetaMethod::Concat, |lua, (a, b): (mlua::Value, mlua::Value)| {
            let bytes = |side: mlua::Value| match side {
                mlua::Value::UserData(_) => Ok(side.to_string()?.into_bytes()),
                _ => lua.unpack::<mlua::BString>(side).map(Vec::from),
            };
            lua.create_string([bytes(a)?, bytes(b)?].concat())
        });
    }
}

/// A plain number, or its digits as a string, may stand for an exact one.
impl FromLua for Exact {
    fn from_lua(value: mlua::Value, lua: &Lua) -> mlua::Result<Self> {
        match value {
            mlua::Value::UserData(exact) => Ok(exact.borrow::<Self>()?.clone()),
            other => Value::from_lua(other, lua)?.exact().map_err(mlua::Error::runtime),
        }
    }
}

/// A small integer becomes a plain number, so that `id % 2 == 0` means what it says.
impl From<Exact> for Value<'_> {
    fn from(exact: Exact) -> Self {
        match exact.whole() {
            Some(whole) if !exact.is_decimal => whole.into(),
            _ => Self::Exact(Box::new(exact)),
        }
    }
}

impl fmt::Display for Exact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.number.to_plain_string())
    }
}
