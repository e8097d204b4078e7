//! CQL types. Values have no type of their own here: they stay bytes in the native protocol's form, the *wire form*.

pub mod calendar;
pub mod duration;
pub mod json;
pub mod number;
pub mod ordered;
pub mod text;
mod validate;
pub mod wire;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
pub use validate::{MAX_VALUE_BYTES, assemble, check_size, validate};

use crate::schema::quoted;

/// Whatever lies inside another type is frozen, and has its `frozen` set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CqlType {
    Ascii,
    BigInt,
    Blob,
    Boolean,
    Counter,
    Date,
    Decimal,
    Double,
    Duration,
    Float,
    Inet,
    Int,
    SmallInt,
    Text,
    Time,
    Timestamp,
    TimeUuid,
    TinyInt,
    Uuid,
    VarInt,
    List { element: Arc<CqlType>, frozen: bool },
    Set { element: Arc<CqlType>, frozen: bool },
    Map { key: Arc<CqlType>, value: Arc<CqlType>, frozen: bool },
    Tuple(Arc<[CqlType]>),
    User { definition: Arc<UserType>, frozen: bool },
    Vector { element: Arc<CqlType>, dimension: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserType {
    pub keyspace: String,
    pub name: String,
    pub fields: Vec<(String, CqlType)>,
}

impl CqlType {
    /// The types that have no parameters, by name. `varchar` is another name for `text`.
    pub const NATIVE: [(&str, CqlType); 21] = [
        ("ascii", Self::Ascii),
        ("bigint", Self::BigInt),
        ("blob", Self::Blob),
        ("boolean", Self::Boolean),
        ("counter", Self::Counter),
        ("date", Self::Date),
        ("decimal", Self::Decimal),
        ("double", Self::Double),
        ("duration", Self::Duration),
        ("float", Self::Float),
        ("inet", Self::Inet),
        ("int", Self::Int),
        ("smallint", Self::SmallInt),
        ("text", Self::Text),
        ("time", Self::Time),
        ("timestamp", Self::Timestamp),
        ("timeuuid", Self::TimeUuid),
        ("tinyint", Self::TinyInt),
        ("uuid", Self::Uuid),
        ("varchar", Self::Text),
        ("varint", Self::VarInt),
    ];

    pub fn native(name: &str) -> Option<Self> {
        Self::NATIVE.into_iter().find_map(|(known, native)| known.eq_ignore_ascii_case(name).then_some(native))
    }

    pub fn list(element: Self) -> Self {
        Self::List { element: Arc::new(element.frozen()), frozen: false }
    }

    pub fn set(element: Self) -> Self {
        Self::Set { element: Arc::new(element.frozen()), frozen: false }
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map { key: Arc::new(key.frozen()), value: Arc::new(value.frozen()), frozen: false }
    }

    pub fn frozen(self) -> Self {
        self.with_frozen(true)
    }

    /// Not frozen itself, whatever lies inside it.
    pub fn thawed(self) -> Self {
        self.with_frozen(false)
    }

    fn with_frozen(mut self, is_frozen: bool) -> Self {
        if let Self::List { frozen, .. }
        | Self::Set { frozen, .. }
        | Self::Map { frozen, .. }
        | Self::User { frozen, .. } = &mut self
        {
            *frozen = is_frozen;
        }
        self
    }

    /// Whether a column of this type keeps a cell for each element or field.
    pub fn is_multi_cell(&self) -> bool {
        matches!(
            self,
            Self::List { frozen: false, .. }
                | Self::Set { frozen: false, .. }
                | Self::Map { frozen: false, .. }
                | Self::User { frozen: false, .. }
        )
    }

    pub fn is_collection(&self) -> bool {
        matches!(self, Self::List { .. } | Self::Set { .. } | Self::Map { .. })
    }

    pub fn is_number(&self) -> bool {
        use CqlType::*;
        matches!(self, TinyInt | SmallInt | Int | BigInt | Counter | VarInt | Float | Double | Decimal)
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Ascii | Self::Text)
    }

    /// What a set or map is ordered by: its elements or its keys.
    pub fn key_type(&self) -> Option<&Self> {
        match self {
            Self::Set { element: key, .. } | Self::Map { key, .. } => Some(key),
            _ => None,
        }
    }

    /// What `CONTAINS` looks for in a collection: its elements, or a map's values.
    pub fn value_type(&self) -> Option<&Self> {
        match self {
            Self::List { element: value, .. } | Self::Set { element: value, .. } | Self::Map { value, .. } => {
                Some(value)
            }
            _ => None,
        }
    }

    /// The type of a container's element at `position`, counting a map's keys and values in turn.
    pub fn element_type(&self, position: usize) -> Option<&Self> {
        match self {
            Self::Map { key, .. } if position.is_multiple_of(2) => Some(key),
            Self::Tuple(elements) => elements.get(position),
            Self::User { definition, .. } => definition.fields.get(position).map(|(_, field)| field),
            Self::Vector { element, dimension } => (position < *dimension as usize).then_some(element),
            _ => self.value_type(),
        }
    }

    /// The types directly inside it, each once.
    pub fn inner_types(&self) -> impl Iterator<Item = &Self> {
        let count = match self {
            Self::Map { .. } => 2,
            Self::Tuple(_) | Self::User { .. } => usize::MAX,
            _ => 1,
        };
        (0..count).map_while(|position| self.element_type(position))
    }

    /// Whether `test` holds for this type or one inside it.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.inner_types().any(|inner| inner.any(test))
    }

    /// False if it is or holds a duration. As in Cassandra one within a set or a map's key does not count, since those
    /// are sorted already.
    pub fn has_order(&self) -> bool {
        match self {
            Self::Duration => false,
            Self::Set { .. } => true,
            Self::Map { value, .. } => value.has_order(),
            _ => self.inner_types().all(Self::has_order),
        }
    }

    /// Whether it is or holds the user type of this name.
    pub fn uses(&self, name: &str) -> bool {
        self.any(&|inner| matches!(inner, Self::User { definition, .. } if definition.name == name))
    }
}

/// Its name, in quotes if it would otherwise be read as another type.
impl fmt::Display for UserType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_str();
        if CqlType::native(name).is_some() || matches!(name, "frozen" | "list" | "map" | "tuple" | "vector") {
            write!(f, "\"{name}\"")
        } else {
            f.write_str(&quoted(name))
        }
    }
}

/// The type as CQL and the schema tables write it.
impl fmt::Display for CqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, frozen) = match self {
            Self::List { element, frozen } => (format!("list<{element}>"), *frozen),
            Self::Set { element, frozen } => (format!("set<{element}>"), *frozen),
            Self::Map { key, value, frozen } => (format!("map<{key}, {value}>"), *frozen),
            Self::User { definition, frozen } => (definition.to_string(), *frozen),
            Self::Vector { element, dimension } => (format!("vector<{element}, {dimension}>"), false),
            Self::Tuple(elements) => {
                (format!("tuple<{}>", elements.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")), true)
            }
            native => {
                let (name, _) = Self::NATIVE.into_iter().find(|(_, known)| known == native).expect("a native type");
                return f.write_str(name);
            }
        };
        if frozen { write!(f, "frozen<{name}>") } else { f.write_str(&name) }
    }
}
