//! Values as Lua sees them, and their conversion from and to CQL's types.

mod exact;
mod lua;

use std::borrow::Cow;

pub(crate) use exact::Exact;
use gyre_model::types::number::{self, Number};
use gyre_model::types::{assemble, text, validate, wire};
use gyre_model::{CqlType, Invalid, varint};

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Nil,
    Boolean(bool),
    Number(f64),
    Exact(Box<Exact>),
    Bytes(Cow<'a, [u8]>),
    /// Keys and values, none of them nil. A sequence has the keys 1, 2, 3 and so on.
    Table(Vec<(Value<'a>, Value<'a>)>),
}

impl<'a> Value<'a> {
    /// The empty value that most types allow is nil, like null.
    pub fn from_wire(cql_type: &CqlType, value: Option<Cow<'a, [u8]>>) -> Self {
        use CqlType::*;
        let Some(value) = value else { return Self::Nil };
        match cql_type {
            Ascii | Text | Blob => Self::Bytes(value),
            _ if value.is_empty() => Self::Nil,
            Boolean => Self::Boolean(value[0] != 0),
            TinyInt | SmallInt | Int | BigInt | Counter | Timestamp | Time => number::integer(&value).into(),
            Float | Double | VarInt | Decimal => match Number::from_wire(cql_type, &value).expect("a valid number") {
                Number::Big(number) => Exact::new(number, *cql_type == Decimal).into(),
                number => Self::Number(number.to_f64()),
            },
            Date | Duration | Inet | Uuid | TimeUuid => text::format(cql_type, &value).into(),
            List { .. } | Set { .. } | Map { .. } | Tuple(_) | User { .. } | Vector { .. } => {
                let mut elements = wire::elements(cql_type, &value)
                    .map(|(cql_type, element)| Self::from_wire(cql_type, element.map(|it| it.to_vec().into())));
                match cql_type {
                    Map { .. } => Self::table(std::iter::from_fn(|| elements.next().zip(elements.next()))),
                    User { definition, .. } => {
                        Self::table(definition.fields.iter().map(|(name, _)| name.clone()).zip(elements))
                    }
                    _ => Self::sequence(elements),
                }
            }
        }
    }

    /// A valid value of the type, or null. Nothing is rounded, cut off or wrapped, but for a `float`.
    pub fn to_wire(&self, cql_type: &CqlType) -> Result<Option<Vec<u8>>, Invalid> {
        use CqlType::*;
        let mismatch = || Invalid(format!("{} is no {cql_type}", self.describe()));
        let value = match (self, cql_type) {
            (Self::Nil, _) => return Ok(None),
            (Self::Boolean(truth), Boolean) => vec![u8::from(*truth)],
            (Self::Bytes(bytes), Ascii | Text | Blob) => validate(cql_type, bytes)?.into_owned(),
            (Self::Bytes(bytes), Date | Time | Timestamp | Duration | Inet | Uuid | TimeUuid | VarInt | Decimal) => {
                text::parse(cql_type, str::from_utf8(bytes).map_err(|_| mismatch())?)?
            }
            (Self::Number(number), Float | Double) => Number::Double(*number).to_wire(cql_type)?,
            (Self::Exact(exact), Float | Double | Decimal) => Number::Big(exact.number.clone()).to_wire(cql_type)?,
            (Self::Number(number), Decimal) => Number::Big(Exact::of_number(*number)?.number).to_wire(cql_type)?,
            (Self::Number(_) | Self::Exact(_), VarInt) => {
                let exact = self.exact()?;
                exact
                    .number
                    .is_integer()
                    .then(|| Number::Big(exact.number).to_wire(cql_type))
                    .ok_or_else(mismatch)??
            }
            (Self::Number(_) | Self::Exact(_), TinyInt | SmallInt | Int | BigInt | Counter | Timestamp | Time) => {
                let whole = self.whole()?.ok_or_else(mismatch)?;
                let bytes = Number::Integer(whole).to_wire(if cql_type.is_number() { cql_type } else { &BigInt })?;
                Some(bytes).filter(|bytes| number::integer(bytes) == whole).ok_or_else(mismatch)?
            }
            (Self::Table(entries), _) if cql_type.inner_types().next().is_some() => {
                let typed = |(at, element): (usize, &Self)| match cql_type.element_type(at) {
                    Some(element_type) => element.to_wire(element_type),
                    None => Err(Invalid(format!("this table has too many elements for a {cql_type}"))),
                };
                let elements = Self::elements(entries, cql_type)?.into_iter().enumerate().map(typed);
                let value = assemble(cql_type, &elements.collect::<Result<Vec<_>, _>>()?)?;
                if matches!(cql_type, Map { .. }) && wire::elements(cql_type, &value).count() < 2 * entries.len() {
                    return Err(Invalid(format!("two keys of this table are one key of a {cql_type}")));
                }
                value
            }
            _ => return Err(mismatch()),
        };
        Ok(Some(value))
    }

    /// Entries whose values are nil are left out.
    pub fn table<K: Into<Self>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        let entries = entries.into_iter();
        let mut present = Vec::with_capacity(entries.size_hint().0);
        present
            .extend(entries.filter(|(_, value)| !matches!(value, Self::Nil)).map(|(key, value)| (key.into(), value)));
        Self::Table(present)
    }

    pub fn sequence(elements: impl IntoIterator<Item = Self>) -> Self {
        Self::table((1i64..).zip(elements))
    }

    /// The entries of a table, each with its key if that is text.
    pub fn fields(&self) -> impl Iterator<Item = (Option<&str>, &Self)> {
        self.entries().iter().map(|(key, value)| (key.bytes().and_then(|key| str::from_utf8(key).ok()), value))
    }

    pub fn get(&self, name: &str) -> &Self {
        let entry = self.entries().iter().find(|(key, _)| key.bytes() == Some(name.as_bytes()));
        entry.map_or(&Self::Nil, |(_, value)| value)
    }

    /// The bytes of the strings in it.
    pub fn size(&self) -> usize {
        self.bytes().map_or(0, <[u8]>::len) + self.entries().iter().map(|(k, v)| k.size() + v.size()).sum::<usize>()
    }

    /// Appends bytes that no other value gives.
    pub fn identify(&self, out: &mut Vec<u8>) {
        let mut put = |tag: u8, bytes: &[u8]| {
            out.push(tag);
            varint::put_bytes(out, bytes);
        };
        match self {
            Self::Nil => put(0, &[]),
            Self::Boolean(truth) => put(1, &[u8::from(*truth)]),
            Self::Number(number) => put(2, &number.to_be_bytes()),
            Self::Exact(exact) => put(3, exact.to_string().as_bytes()),
            Self::Bytes(bytes) => put(4, bytes),
            Self::Table(entries) => put(5, &entries.len().to_be_bytes()),
        }
        self.entries().iter().flat_map(|(key, value)| [key, value]).for_each(|part| part.identify(out));
    }

    pub(crate) fn entries(&self) -> &[(Self, Self)] {
        if let Self::Table(entries) = self { entries } else { &[] }
    }

    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    /// For a message.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Nil => "nil".into(),
            Self::Boolean(truth) => truth.to_string(),
            Self::Number(number) => text::excerpt(&number.to_string()),
            Self::Exact(exact) => text::excerpt(&exact.to_string()),
            Self::Bytes(bytes) => format!("'{}'", text::excerpt(&String::from_utf8_lossy(bytes))),
            Self::Table(_) => "a table".into(),
        }
    }

    /// In the order that [`assemble`] takes.
    fn elements<'v>(entries: &'v [(Self, Self)], container: &CqlType) -> Result<Vec<&'v Self>, Invalid> {
        let len = match container {
            CqlType::Map { .. } => return Ok(entries.iter().flat_map(|(key, value)| [key, value]).collect()),
            CqlType::User { .. } | CqlType::Tuple(_) => container.inner_types().count(),
            _ => entries.len(),
        };
        let mut elements = vec![&Self::Nil; len];
        for (key, value) in entries {
            let (at, keys) = match (container, key) {
                (CqlType::User { definition, .. }, _) => {
                    let is_named = |(name, _): &(String, _)| key.bytes() == Some(name.as_bytes());
                    (definition.fields.iter().position(is_named), "its fields")
                }
                (_, Self::Number(at)) if at.fract() == 0.0 => ((*at as usize).checked_sub(1), "its positions"),
                _ => (None, "its positions"),
            };
            let stray = || Invalid(format!("the keys of a {container} are {keys}, and not {}", key.describe()));
            *at.and_then(|at| elements.get_mut(at)).ok_or_else(stray)? = value;
        }
        Ok(elements)
    }

    fn exact(&self) -> Result<Exact, Invalid> {
        match self {
            Self::Exact(exact) => Ok((**exact).clone()),
            Self::Number(number) => Exact::of_number(*number),
            Self::Bytes(bytes) => Exact::parse(&String::from_utf8_lossy(bytes)),
            _ => Err(Invalid(format!("{} is no number", self.describe()))),
        }
    }

    /// The number, if it is whole and has 64 bits.
    fn whole(&self) -> Result<Option<i64>, Invalid> {
        match self {
            Self::Number(number) if number.abs() < exact::ROUNDED => {
                Ok((number.fract() == 0.0).then_some(*number as i64))
            }
            _ => Ok(self.exact()?.whole()),
        }
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        match number.unsigned_abs() {
            ..exact::BOXED => Self::Number(number as f64),
            _ => Self::Exact(Box::new(Exact::new(number.into(), false))),
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Bytes(text.as_bytes().into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Bytes(text.into_bytes().into())
    }
}
