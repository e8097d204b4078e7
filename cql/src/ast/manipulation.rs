//! Statements that read and write rows.

use super::{Condition, Expression, Operand, QualifiedName, Relation};

#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    pub json: bool,
    pub distinct: bool,
    /// Empty for `*`.
    pub selectors: Vec<Selector>,
    pub table: QualifiedName,
    /// The parts of WHERE that are joined by AND at the top. None of them is an `And`.
    pub conditions: Vec<Condition>,
    pub group_by: Vec<Expression>,
    pub order_by: Vec<Ordering>,
    /// An integer or a marker, as is `limit`.
    pub per_partition_limit: Option<Expression>,
    pub limit: Option<Expression>,
    pub allow_filtering: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    pub expression: Expression,
    pub alias: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ordering {
    pub column: String,
    pub descending: bool,
}

/// An INSERT, UPDATE or DELETE.
#[derive(Clone, Debug, PartialEq)]
pub struct Modification {
    pub table: QualifiedName,
    pub action: Action,
    pub using: Using,
    /// As in [`Select::conditions`]. Empty for an INSERT.
    pub conditions: Vec<Condition>,
    pub guard: Option<Guard>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Each column with its value.
    Insert(Vec<(String, Expression)>),
    /// `json` is a string or a marker.
    InsertJson {
        json: Expression,
        default_unset: bool,
    },
    Update(Vec<Assignment>),
    /// Empty for whole rows.
    Delete(Vec<Operand>),
}

/// `target = value`. `c += v` and `c -= v` are read as `c = c + v` and `c = c - v`. In `c = c + a - b` the value is
/// `c + (a - b)`, as in Cassandra, so that the column is always an operand of the topmost operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub target: Operand,
    pub value: Expression,
}

/// Each is an integer or a marker.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Using {
    pub ttl: Option<Expression>,
    pub timestamp: Option<Expression>,
}

/// The IF clause of a conditional write.
#[derive(Clone, Debug, PartialEq)]
pub enum Guard {
    Exists,
    NotExists,
    All(Vec<Relation>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub kind: BatchKind,
    pub using: Using,
    pub modifications: Vec<Modification>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchKind {
    Logged,
    Unlogged,
    Counter,
}
