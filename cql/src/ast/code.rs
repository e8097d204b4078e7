//! Statements that create and drop users' code.

use super::{Expression, QualifiedName, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub enum CodeDefinition {
    CreateFunction(CreateFunction),
    CreateAggregate(CreateAggregate),
    CreateObserver(CreateObserver),
    DropFunction(DropRoutine),
    DropAggregate(DropRoutine),
    DropObserver { name: QualifiedName, if_exists: bool, on: Option<Observed> },
}

/// What a CREATE does if its name is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfTaken {
    Refuse,
    /// `IF NOT EXISTS`.
    Keep,
    /// `OR REPLACE`.
    Replace,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateFunction {
    pub name: QualifiedName,
    pub if_taken: IfTaken,
    pub arguments: Vec<(String, TypeName)>,
    pub is_called_on_null: bool,
    pub returns: TypeName,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateAggregate {
    pub name: QualifiedName,
    pub if_taken: IfTaken,
    pub arguments: Vec<TypeName>,
    pub state_function: String,
    pub state_type: TypeName,
    pub merge_function: Option<String>,
    pub final_function: Option<String>,
    pub initial_state: Option<Expression>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateObserver {
    pub name: QualifiedName,
    pub if_taken: IfTaken,
    pub on: Observed,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Observed {
    Table(QualifiedName),
    Schema,
    Node,
}

impl Observed {
    /// The keyspace that a statement gives for `observer`, by its table's name or its own.
    pub fn home_of<'a>(&'a self, observer: &'a QualifiedName) -> Option<&'a str> {
        let of_table = if let Self::Table(table) = self { table.keyspace.as_deref() } else { None };
        of_table.or(observer.keyspace.as_deref())
    }
}

/// Of a function or an aggregate.
#[derive(Clone, Debug, PartialEq)]
pub struct DropRoutine {
    pub name: QualifiedName,
    pub if_exists: bool,
    /// They may be left out if only one has the name.
    pub arguments: Option<Vec<TypeName>>,
}
