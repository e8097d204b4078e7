//! Index definitions, and which comparisons each kind serves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::index_options::Options;
use super::{Column, Table, quoted};
use crate::filter::{Operator, Part, Terms};
use crate::{CqlType, Invalid};

/// Names an index's files. It comes from the same sequence as table ids, and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct IndexId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexKind {
    Classic,
    Sasi,
    Sai,
}

impl std::fmt::Display for IndexKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Classic => "classic",
            Self::Sasi => "SASI",
            Self::Sai => "SAI",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub id: IndexId,
    pub name: String,
    pub kind: IndexKind,
    /// What it holds for a row.
    pub terms: Terms,
    /// Whether it finds text by any part of it, as SASI's CONTAINS mode does.
    pub substrings: bool,
    /// Whether a query on it must name its partitions: `'scope': 'partition'`.
    pub partition_scoped: bool,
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
        check_target(kind, column, part).map_err(|cause| {
            Invalid(format!("Cannot index column {} of type {}: {cause}", column.name, column.cql_type))
        })?;
        let Options { analyzer, within, substrings, partition_scoped, .. } =
            Options::parse(kind, part.of(&column.cql_type), &options)?;
        let terms = Terms { column: column.id, part, analyzer, within };
        Ok(Self { id, name, kind, terms, substrings, partition_scoped, class_name, options })
    }

    /// The names of its options that are for another analyzer than its own, and so do nothing.
    pub fn idle_options(&self, table: &Table) -> Vec<String> {
        let column = table.column(self.terms.column).expect("an indexed column cannot be dropped");
        let options = Options::parse(self.kind, self.terms.part.of(&column.cql_type), &self.options);
        options.expect("they were checked when it was defined").idle
    }

    /// What it covers, as CREATE INDEX writes it: `status` or `keys(tags)`.
    pub fn target(&self, table: &Table) -> String {
        let column = table.column(self.terms.column).expect("an indexed column cannot be dropped");
        let name = quoted(&column.name);
        match self.terms.part {
            Part::Whole if column.cql_type.is_collection() => format!("full({name})"),
            Part::Whole => name.into_owned(),
            Part::Values => format!("values({name})"),
            Part::Keys => format!("keys({name})"),
            Part::Entries => format!("entries({name})"),
        }
    }

    /// Whether a query may use `operator` on `column` without ALLOW FILTERING, thanks to this index. For `LIKE`,
    /// [`Self::serves_like`] must hold too, once the pattern is known.
    pub fn serves(&self, column: &Column, operator: Operator) -> bool {
        use Operator::*;
        let tokenizes = self.terms.analyzer.as_ref().is_some_and(|analyzer| analyzer.tokenizes());
        self.terms.column == column.id
            && self.terms.within.is_none()
            && (self.terms.part == operator.part(column) || matches!(operator, IsNull | IsNotNull))
            && (operator != Like || column.cql_type.is_text())
            && match self.kind {
                IndexKind::Classic => matches!(operator, Eq | In | Contains | ContainsKey | Entry),
                IndexKind::Sasi if tokenizes => operator == Like,
                IndexKind::Sasi => matches!(operator, Eq | In | Lt | Le | Gt | Ge | Between | Like),
                IndexKind::Sai => true,
            }
    }

    /// Whether an index that serves `LIKE` serves this pattern.
    pub fn serves_like(&self, pattern: &[u8]) -> bool {
        self.substrings || !pattern.starts_with(b"%")
    }

    /// Whether it can give rows in the order of `column`.
    pub fn orders(&self, column: &Column) -> bool {
        self.kind == IndexKind::Sai && self.terms == Terms::plain(column.id, Part::Whole)
    }

    /// Among the indexes that serve a comparison, the one whose terms say what it means. An exact index comes
    /// before one with an analyzer, except for `LIKE`, where it is the other way round. Then one that finds substrings
    /// comes first, and then the oldest.
    pub fn deciding<'t>(table: &'t Table, column: &Column, operator: Operator) -> Option<&'t Self> {
        let is_like = operator == Operator::Like;
        let serving = table.indexes.iter().filter(|index| index.serves(column, operator));
        serving.min_by_key(|index| (index.terms.analyzer.is_some() != is_like, is_like && !index.substrings, index.id))
    }
}

fn check_target(kind: IndexKind, column: &Column, part: Part) -> Result<(), &'static str> {
    let cql_type = &column.cql_type;
    let (is_collection, is_multi_cell) = (cql_type.is_collection(), cql_type.is_multi_cell());
    Err(match (cql_type, part) {
        (CqlType::Counter, _) => "a counter's value is not known when it is written",
        (CqlType::Vector { .. }, _) if kind == IndexKind::Sai => "vector search is not supported",
        (CqlType::User { frozen: false, .. }, _) => "a user type must be frozen to be indexed",
        _ if !cql_type.has_order() => "durations have no order",
        _ if is_collection && kind == IndexKind::Sasi => "SASI does not index collections; use 'sai'",
        (_, Part::Whole) if is_multi_cell => "full() needs a frozen collection; index its values, keys or entries",
        (_, Part::Whole) | (CqlType::Map { frozen: false, .. }, _) => return Ok(()),
        _ if !is_collection => "only a collection has values, keys and entries",
        _ if !is_multi_cell => "a frozen collection is indexed as a whole, with full()",
        (_, Part::Values) => return Ok(()),
        _ => "only a map has keys and entries",
    })
}
