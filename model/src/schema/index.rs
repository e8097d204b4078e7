//! Index definitions, and which comparisons each kind serves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Column;
use crate::Invalid;
use crate::filter::{Operator, Part, Terms};

/// Names an index's files. It comes from the same sequence as table ids, and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct IndexId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexKind {
    Classic,
    Sasi,
    Sai,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub id: IndexId,
    pub name: String,
    pub kind: IndexKind,
    /// What it holds for a row.
    pub terms: Terms,
    /// What followed `USING`, as typed.
    pub class_name: Option<String>,
    /// `WITH OPTIONS`, as typed.
    pub options: BTreeMap<String, String>,
}

impl Index {
    /// Checks that the class exists and can index this part of this column with these options.
    pub fn define(
        id: IndexId,
        name: String,
        column: &Column,
        part: Part,
        class_name: Option<String>,
        options: BTreeMap<String, String>,
    ) -> Result<Self, Invalid> {
        let kind = match class_name.as_deref().map(str::to_ascii_lowercase).as_deref() {
            None | Some("legacy_local_table") => IndexKind::Classic,
            Some("sasi" | "org.apache.cassandra.index.sasi.sasiindex") => IndexKind::Sasi,
            Some("sai" | "storageattachedindex" | "org.apache.cassandra.index.sai.storageattachedindex") => {
                IndexKind::Sai
            }
            Some(other) => {
                return Err(Invalid(format!(
                    "Unknown index class '{other}': use 'sai', 'sasi' or 'legacy_local_table'"
                )));
            }
        };
        if let Some(option) = options.keys().next() {
            return Err(Invalid(format!("Unknown index option '{option}'")));
        }
        Ok(Self { id, name, kind, terms: Terms { column: column.id, part, analyzer: None }, class_name, options })
    }

    /// Whether a query may use `operator` on `column` without ALLOW FILTERING, thanks to this index.
    pub fn serves(&self, column: &Column, operator: Operator) -> bool {
        use Operator::*;
        self.terms.column == column.id
            && self.terms.part == operator.part(column)
            && match self.kind {
                IndexKind::Classic => matches!(operator, Eq | In | Contains | ContainsKey | Entry),
                IndexKind::Sasi => matches!(operator, Eq | In | Lt | Le | Gt | Ge | Between | Like),
                IndexKind::Sai => true,
            }
    }
}
