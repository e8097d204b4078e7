//! What a permission is held on. Resources form three trees, and a permission on one holds for all below it.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Permission, Permissions};
use crate::Table;
use crate::schema::{Keyspace, Signature};

/// Its names can be borrowed, so that checking a permission allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Resource<'a> {
    Keyspaces,
    Keyspace(Cow<'a, str>),
    TablesIn(Cow<'a, str>),
    Table {
        keyspace: Cow<'a, str>,
        name: Cow<'a, str>,
    },
    Functions,
    FunctionsIn(Cow<'a, str>),
    /// Also an aggregate. Each argument is a type as CQL writes it.
    Function {
        keyspace: Cow<'a, str>,
        name: Cow<'a, str>,
        arguments: Vec<String>,
    },
    Roles,
    Role(Cow<'a, str>),
}

impl<'a> Resource<'a> {
    #[inline]
    pub fn table(table: &'a Table) -> Self {
        Self::Table { keyspace: table.keyspace.as_str().into(), name: table.name.as_str().into() }
    }

    pub fn function(signature: &'a Signature) -> Self {
        let Signature { keyspace, name, .. } = signature;
        Self::Function { keyspace: keyspace.into(), name: name.into(), arguments: signature.argument_types() }
    }

    /// A keyspace, and everything in it.
    pub fn all_of(keyspace: &'a Keyspace) -> impl Iterator<Item = Self> {
        let whole = [Self::Keyspace, Self::TablesIn, Self::FunctionsIn].map(|kind| kind(keyspace.name.as_str().into()));
        let tables = keyspace.tables.values().map(|table| Self::table(table));
        whole.into_iter().chain(tables).chain(keyspace.signatures().map(Self::function))
    }

    /// Itself, and then each resource above it.
    #[inline]
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<'a> {
        std::iter::successors(Some(self.clone()), |resource| match resource {
            Self::Keyspaces | Self::Functions | Self::Roles => None,
            Self::Keyspace(_) => Some(Self::Keyspaces),
            Self::TablesIn(keyspace) => Some(Self::Keyspace(keyspace.clone())),
            Self::Table { keyspace, .. } => Some(Self::TablesIn(keyspace.clone())),
            Self::FunctionsIn(_) => Some(Self::Functions),
            Self::Function { keyspace, .. } => Some(Self::FunctionsIn(keyspace.clone())),
            Self::Role(_) => Some(Self::Roles),
        })
    }

    pub fn keyspace(&self) -> Option<&str> {
        match self {
            Self::Keyspace(keyspace) | Self::TablesIn(keyspace) | Self::FunctionsIn(keyspace) => Some(keyspace),
            Self::Table { keyspace, .. } | Self::Function { keyspace, .. } => Some(keyspace),
            Self::Keyspaces | Self::Functions | Self::Roles | Self::Role(_) => None,
        }
    }

    /// The permissions that mean something for it.
    pub fn permissions(&self) -> Permissions {
        use Permission::*;
        let of_kind: &[_] = match self {
            Self::Functions | Self::FunctionsIn(_) | Self::Function { .. } => &[Execute],
            Self::Roles | Self::Role(_) => &[Describe],
            _ => &[Select, Modify, Unmask, SelectMasked],
        };
        let holds_others = !matches!(self, Self::Table { .. } | Self::Function { .. } | Self::Role(_));
        [Alter, Drop, Authorize].iter().chain(of_kind).copied().chain(holds_others.then_some(Create)).collect()
    }

    /// Its name in the tables of `system_auth`.
    pub fn path(&self) -> String {
        match self {
            Self::Keyspaces => "data".into(),
            Self::Keyspace(keyspace) => format!("data/{keyspace}"),
            Self::TablesIn(keyspace) => format!("data/{keyspace}/*"),
            Self::Table { keyspace, name } => format!("data/{keyspace}/{name}"),
            Self::Functions => "functions".into(),
            Self::FunctionsIn(keyspace) => format!("functions/{keyspace}"),
            Self::Function { keyspace, name, arguments } => {
                format!("functions/{keyspace}/{name}[{}]", arguments.join("^"))
            }
            Self::Roles => "roles".into(),
            Self::Role(name) => format!("roles/{name}"),
        }
    }

    pub fn into_owned(self) -> Resource<'static> {
        let own = |name: Cow<'_, str>| Cow::Owned(name.into_owned());
        match self {
            Self::Keyspaces => Resource::Keyspaces,
            Self::Keyspace(keyspace) => Resource::Keyspace(own(keyspace)),
            Self::TablesIn(keyspace) => Resource::TablesIn(own(keyspace)),
            Self::Table { keyspace, name } => Resource::Table { keyspace: own(keyspace), name: own(name) },
            Self::Functions => Resource::Functions,
            Self::FunctionsIn(keyspace) => Resource::FunctionsIn(own(keyspace)),
            Self::Function { keyspace, name, arguments } => {
                Resource::Function { keyspace: own(keyspace), name: own(name), arguments }
            }
            Self::Roles => Resource::Roles,
            Self::Role(name) => Resource::Role(own(name)),
        }
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keyspaces => write!(f, "<all keyspaces>"),
            Self::Keyspace(keyspace) => write!(f, "<keyspace {keyspace}>"),
            Self::TablesIn(keyspace) => write!(f, "<all tables in {keyspace}>"),
            Self::Table { keyspace, name } => write!(f, "<table {keyspace}.{name}>"),
            Self::Functions => write!(f, "<all functions>"),
            Self::FunctionsIn(keyspace) => write!(f, "<all functions in {keyspace}>"),
            Self::Function { keyspace, name, arguments } => {
                write!(f, "<function {keyspace}.{name}({})>", arguments.join(", "))
            }
            Self::Roles => write!(f, "<all roles>"),
            Self::Role(name) => write!(f, "<role {name}>"),
        }
    }
}
