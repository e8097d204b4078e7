//! Terms: the byte strings by which a column is compared and indexed.

use serde::{Deserialize, Serialize};

use super::Analyzer;
use crate::mutation::split_element_cell;
use crate::record::Cell;
use crate::types::{ordered, wire};
use crate::{ColumnId, CqlType, Row, key};

/// A recipe for terms. Each is in ordered form, and a null has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub column: ColumnId,
    pub part: Part,
    /// For text only.
    pub analyzer: Option<Analyzer>,
    /// If given, only rows whose suffixes begin with this have terms.
    pub within: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    /// The value, a frozen collection's too.
    Whole,
    /// Each element of a list or set, or each value of a map.
    Values,
    /// Each key of a map.
    Keys,
    /// Each key of a map followed by its value.
    Entries,
}

impl Part {
    /// The type of this part of a column of `cql_type`. For entries, that of their values.
    pub fn of(self, cql_type: &CqlType) -> &CqlType {
        match self {
            Self::Whole => None,
            Self::Keys => cql_type.key_type(),
            Self::Values | Self::Entries => cql_type.value_type(),
        }
        .unwrap_or(cql_type)
    }
}

impl Terms {
    /// With no analyzer, and for every row.
    pub fn plain(column: ColumnId, part: Part) -> Self {
        Self { column, part, analyzer: None, within: None }
    }

    /// Whether the row with this key can have terms.
    #[inline]
    pub fn covers(&self, key: &[u8]) -> bool {
        self.within.as_ref().is_none_or(|prefix| key::split(key).1.starts_with(prefix))
    }

    /// Emits the terms of the live cells of `row`. `scratch` is working space.
    #[inline]
    pub fn of_row(&self, row: &Row<'_>, scratch: &mut Vec<u8>, emit: &mut dyn FnMut(&[u8])) {
        let Some(position) = row.table().position(self.column).filter(|_| self.covers(row.key())) else { return };
        let cql_type = &row.table().columns()[position].cql_type;
        if cql_type.is_multi_cell() && self.part != Part::Whole {
            row.cells(position).for_each(|cell| self.of_cell(cql_type, &cell, scratch, emit));
        } else if let Some(value) = row.value(position) {
            self.of_value(cql_type, &value, scratch, emit);
        }
    }

    /// Emits the terms of one cell that holds a value, in a column of `cql_type`.
    pub fn of_cell(&self, cql_type: &CqlType, cell: &Cell<'_>, scratch: &mut Vec<u8>, emit: &mut dyn FnMut(&[u8])) {
        if cell.path.is_empty() {
            return self.of_value(cql_type, cell.value, scratch, emit);
        }
        let Some(key_type) = cql_type.key_type() else {
            return self.of_element(cql_type, &[], cell.value, scratch, emit);
        };
        let mut key = Vec::new();
        ordered::decode(key_type, cell.path, false, &mut key);
        let value =
            if matches!(cql_type, CqlType::Set { .. }) { &key } else { split_element_cell(key_type, cell.value).1 };
        self.of_element(cql_type, &key, value, scratch, emit);
    }

    /// Emits the terms of a whole value in wire form.
    #[inline]
    pub fn of_value(&self, cql_type: &CqlType, value: &[u8], scratch: &mut Vec<u8>, emit: &mut dyn FnMut(&[u8])) {
        if self.part == Part::Whole {
            scratch.clear();
            return self.finish(cql_type, value, scratch, emit);
        }
        let mut elements = wire::elements(cql_type, value).map(|(_, element)| element.unwrap_or_default());
        while let Some(first) = elements.next() {
            let value =
                if matches!(cql_type, CqlType::Map { .. }) { elements.next().unwrap_or_default() } else { first };
            self.of_element(cql_type, first, value, scratch, emit);
        }
    }

    fn of_element(
        &self,
        collection: &CqlType,
        key: &[u8],
        value: &[u8],
        scratch: &mut Vec<u8>,
        emit: &mut dyn FnMut(&[u8]),
    ) {
        scratch.clear();
        match (self.part, collection.key_type()) {
            (Part::Keys, Some(key_type)) => return self.finish(key_type, key, scratch, emit),
            (Part::Entries, Some(key_type)) => ordered::encode(key_type, key, scratch),
            _ => {}
        }
        self.finish(collection.value_type().expect("only a collection has parts"), value, scratch, emit);
    }

    /// Emits `prefix` followed by each word of `value`.
    #[inline]
    pub(super) fn finish(&self, cql_type: &CqlType, value: &[u8], prefix: &mut Vec<u8>, emit: &mut dyn FnMut(&[u8])) {
        let prefix_len = prefix.len();
        let mut emit_word = |word: &[u8]| {
            prefix.truncate(prefix_len);
            ordered::encode(cql_type, word, prefix);
            emit(prefix);
        };
        match &self.analyzer {
            Some(analyzer) => analyzer.words(&String::from_utf8_lossy(value), &mut |word| emit_word(word.as_bytes())),
            None => emit_word(value),
        }
    }
}
