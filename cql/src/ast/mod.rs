//! Statements as they were written.
//!
//! Names have lost their quotes, and those that had none are in lower case. Nothing has been checked against a
//! schema. No tree is deeper than [`MAX_DEPTH`], so it is safe to walk one by recursion.

mod access;
mod code;
mod definition;
mod expression;
mod manipulation;

use std::fmt;

pub use access::*;
pub use code::*;
pub use definition::*;
pub use expression::*;
use gyre_model::schema::quoted;
pub use manipulation::*;

/// How deep expressions, conditions and types may nest. Each operator of an arithmetic chain is a level.
pub const MAX_DEPTH: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub statement: Statement,
    /// The bind markers in the order of the text, with the name of each `:name`. [`Expression::Marker`] indexes it.
    pub markers: Vec<Option<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Select(Box<Select>),
    Explain(Box<Select>),
    Modify(Modification),
    Batch(Batch),
    Use(String),
    /// All DDL, and TRUNCATE.
    Define(Definition),
    Describe(Describe),
    Admin(Admin),
    ChangeRoles(RoleChange),
    List(Listing),
}

/// The name of a table, type, index or function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QualifiedName {
    pub keyspace: Option<String>,
    pub name: String,
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(keyspace) = &self.keyspace {
            write!(f, "{}.", quoted(keyspace))?;
        }
        f.write_str(&quoted(&self.name))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Describe {
    pub subject: Subject,
    pub with_internals: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Cluster,
    /// `FULL` takes in the system keyspaces.
    Schema {
        full: bool,
    },
    Keyspaces,
    /// With no name, the one in use. `ONLY` leaves out what it holds.
    Keyspace {
        name: Option<String>,
        only: bool,
    },
    Tables,
    Table(QualifiedName),
    Index(QualifiedName),
    MaterializedView(QualifiedName),
    Types,
    Type(QualifiedName),
    Functions,
    Function(QualifiedName),
    Aggregates,
    Aggregate(QualifiedName),
    Observers,
    Observer(QualifiedName),
    /// A keyspace, table or index: whichever has the name.
    Any(QualifiedName),
}

/// `ADMIN [LOCAL] word...`. The verb is among the words: `ADMIN REBUILD INDEX ks.t ix` has four.
#[derive(Clone, Debug, PartialEq)]
pub struct Admin {
    pub local: bool,
    /// At least one. Reserved words are allowed, and a `'string'` or a number is a word too.
    pub words: Vec<QualifiedName>,
}
