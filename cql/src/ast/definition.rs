//! Statements that change the schema.

pub use gyre_model::schema::OptionValue;

use super::{CodeDefinition, Ordering, QualifiedName, TypeName};

#[derive(Clone, Debug, PartialEq)]
pub enum Definition {
    CreateKeyspace { name: String, if_not_exists: bool, options: Options },
    AlterKeyspace { name: String, if_exists: bool, options: Options },
    DropKeyspace { name: String, if_exists: bool },
    CreateTable(CreateTable),
    AlterTable { name: QualifiedName, if_exists: bool, change: TableChange },
    DropTable { name: QualifiedName, if_exists: bool },
    Truncate { name: QualifiedName },
    CreateType { name: QualifiedName, if_not_exists: bool, fields: Vec<(String, TypeName)> },
    AlterType { name: QualifiedName, if_exists: bool, change: TypeChange },
    DropType { name: QualifiedName, if_exists: bool },
    CreateIndex(CreateIndex),
    DropIndex { name: QualifiedName, if_exists: bool },
    Code(Box<CodeDefinition>),
}

/// `WITH a = 1 AND b = {..}`. A name, or a key within one map, that is given twice is a syntax error.
pub type Options = std::collections::BTreeMap<String, OptionValue>;

#[derive(Clone, Debug, PartialEq)]
pub struct CreateTable {
    pub name: QualifiedName,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    /// Every `PRIMARY KEY`, after a column or on its own. A valid table has one.
    pub primary_keys: Vec<PrimaryKey>,
    pub clustering_order: Vec<Ordering>,
    pub compact_storage: bool,
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnDefinition {
    pub name: String,
    pub type_name: TypeName,
    pub is_static: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PrimaryKey {
    pub partition: Vec<String>,
    pub clustering: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableChange {
    Add {
        if_not_exists: bool,
        columns: Vec<ColumnDefinition>,
    },
    Drop {
        if_exists: bool,
        columns: Vec<String>,
        timestamp: Option<i64>,
    },
    /// Each old name with its new one.
    Rename {
        if_exists: bool,
        names: Vec<(String, String)>,
    },
    AlterColumnType {
        column: String,
        type_name: TypeName,
    },
    DropCompactStorage,
    Options(Options),
}

#[derive(Clone, Debug, PartialEq)]
pub enum TypeChange {
    Add {
        if_not_exists: bool,
        field: String,
        type_name: TypeName,
    },
    /// Each old name with its new one.
    Rename {
        if_exists: bool,
        names: Vec<(String, String)>,
    },
    AlterFieldType {
        field: String,
        type_name: TypeName,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct CreateIndex {
    pub name: Option<String>,
    pub if_not_exists: bool,
    pub custom: bool,
    pub table: QualifiedName,
    /// The grammar allows none or several.
    pub targets: Vec<IndexTarget>,
    /// What followed `USING`.
    pub class_name: Option<String>,
    /// What followed `WITH`. An index's own options are the map named `options`.
    pub options: Options,
}

#[derive(Clone, Debug, PartialEq)]
pub struct IndexTarget {
    pub column: String,
    /// `None` for a bare column.
    pub part: Option<TargetPart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetPart {
    Values,
    Keys,
    Entries,
    Full,
}
