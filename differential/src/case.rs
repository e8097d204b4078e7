//! One request, as both servers get it.

use std::fmt;

use gyre_model::Column;
use scylla::statement::batch::BatchType;

#[derive(Clone)]
pub struct Case {
    pub kind: Kind,
    /// One, unless it is a batch message.
    pub statements: Vec<Text>,
    pub prepared: bool,
    pub batch: Option<BatchType>,
    /// With none, all rows come at once.
    pub page_size: Option<i32>,
    /// Given by the client, so that both servers store the same.
    pub timestamp: i64,
    /// Whether its table has any.
    pub has_indexes: bool,
    /// Those of its table.
    pub columns: Vec<Column>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Define,
    Describe,
    Insert,
    Update,
    Delete,
    Batch,
    Select,
}

#[derive(Clone)]
pub struct Text {
    pub cql: String,
    /// One for each marker.
    pub values: Vec<Value>,
}

#[derive(Clone)]
pub struct Value {
    pub literal: String,
    pub bound: Bound,
}

#[derive(Clone)]
pub enum Bound {
    Bytes(Vec<u8>),
    Null,
    Unset,
}

impl Case {
    pub fn plain(kind: Kind, cql: String) -> Self {
        let statements = vec![Text { cql, values: Vec::new() }];
        Self {
            kind,
            statements,
            prepared: false,
            batch: None,
            page_size: None,
            timestamp: 0,
            has_indexes: false,
            columns: Vec::new(),
        }
    }

    /// The same query with ALLOW FILTERING.
    pub fn filtering(&self) -> Self {
        let mut case = self.clone();
        if !self.has("ALLOW FILTERING") {
            case.statements[0].cql += " ALLOW FILTERING";
        }
        case
    }

    pub fn has(&self, words: &str) -> bool {
        self.statements.iter().any(|text| text.cql.contains(words))
    }

    pub fn has_empty_in(&self) -> bool {
        let binds_one = |text: &Text| {
            text.cql
                .split('?')
                .zip(&text.values)
                .any(|(before, value)| before.ends_with("IN ") && value.literal == "[]")
        };
        self.has("IN ()") || self.statements.iter().any(binds_one)
    }

    pub fn is_read(&self) -> bool {
        matches!(self.kind, Kind::Select | Kind::Describe)
    }
}

impl Value {
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Bound::Bytes(bytes) = &self.bound { Some(bytes) } else { None }
    }
}

/// As CQL, with what the text cannot say in a comment.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut notes = Vec::new();
        for text in &self.statements {
            write!(f, "{}; ", text.cql)?;
            notes.extend(text.values.iter().map(|value| format!("?={}", value.literal)));
        }
        notes.extend(self.batch.map(|kind| match kind {
            BatchType::Logged => "logged batch message".to_owned(),
            BatchType::Unlogged => "unlogged batch message".to_owned(),
            BatchType::Counter => "counter batch message".to_owned(),
        }));
        notes.extend(self.prepared.then(|| "prepared".to_owned()));
        notes.extend(self.page_size.map(|size| format!("pages of {size}")));
        notes.extend((!self.is_read() && self.kind != Kind::Define).then(|| format!("at {}", self.timestamp)));
        if notes.is_empty() { Ok(()) } else { write!(f, "-- {}", notes.join(", ")) }
    }
}
