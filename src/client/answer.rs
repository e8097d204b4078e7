//! What a statement returned, in the model's types.

use std::sync::Arc;

use bytes::Bytes;
use gyre_model::CqlType;
use gyre_model::types::UserType;
use scylla::deserialize::row::ColumnIterator;
use scylla::frame::response::result::{CollectionType, ColumnSpec, ColumnType};
use scylla::response::query_result::QueryResult;
use uuid::Uuid;

use super::Error;

#[derive(Debug, Default)]
pub struct Answer {
    /// Empty for a statement that is not a query.
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    pub warnings: Vec<String>,
    /// One for each page, if the statement was traced.
    pub trace_ids: Vec<Uuid>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub cql_type: CqlType,
}

/// Each column's value in wire form, or `None` for null.
pub type Row = Vec<Option<Bytes>>;

impl Answer {
    pub(super) fn new(result: QueryResult) -> Result<Self, Error> {
        let warnings = result.warnings().map(str::to_owned).collect();
        let mut answer = Self { warnings, trace_ids: result.tracing_id().into_iter().collect(), ..Self::default() };
        if result.is_rows() {
            answer.read_rows(result).map_err(|error| Error::Failed(format!("cannot read the answer: {error}")))?;
        }
        Ok(answer)
    }

    /// Prints the warnings to standard error, and forgets them.
    pub(crate) fn print_warnings(&mut self) {
        self.warnings.drain(..).for_each(|warning| eprintln!("warning: {warning}"));
    }

    /// Each value as the shell shows it.
    pub fn text_rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.rows
            .iter()
            .map(|row| self.columns.iter().zip(row).map(|(column, value)| column.show(value.as_deref())).collect())
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|known| known.name == column)
    }

    pub(crate) fn append(&mut self, page: Self) {
        self.columns = page.columns;
        self.rows.extend(page.rows);
        self.warnings.extend(page.warnings);
        self.trace_ids.extend(page.trace_ids);
    }

    fn read_rows(&mut self, result: QueryResult) -> anyhow::Result<()> {
        let result = result.into_rows_result()?;
        self.columns = result.column_specs().iter().map(Column::new).collect::<anyhow::Result<_>>()?;
        for row in result.rows::<ColumnIterator>()? {
            let values = row?.map(|value| value.map(|value| value.slice.map(|slice| slice.to_bytes())));
            self.rows.push(values.collect::<Result<_, _>>()?);
        }
        Ok(())
    }
}

impl Column {
    pub(crate) fn new(spec: &ColumnSpec) -> anyhow::Result<Self> {
        let cql_type = model_type(spec.typ()).ok_or_else(|| anyhow::anyhow!("{} has an unknown type", spec.name()))?;
        Ok(Self { name: spec.name().to_owned(), cql_type })
    }

    pub fn show(&self, value: Option<&[u8]>) -> String {
        value.map_or_else(|| "null".to_owned(), |value| gyre_model::types::text::format(&self.cql_type, value))
    }
}

fn model_type(driver_type: &ColumnType) -> Option<CqlType> {
    Some(match driver_type {
        ColumnType::Native(native) => CqlType::native(&format!("{native:?}"))?,
        ColumnType::Collection { typ: CollectionType::List(element), .. } => CqlType::list(model_type(element)?),
        ColumnType::Collection { typ: CollectionType::Set(element), .. } => CqlType::set(model_type(element)?),
        ColumnType::Collection { typ: CollectionType::Map(key, value), .. } => {
            CqlType::map(model_type(key)?, model_type(value)?)
        }
        ColumnType::Tuple(elements) => CqlType::Tuple(elements.iter().map(model_type).collect::<Option<_>>()?),
        ColumnType::Vector { typ, dimensions } => {
            CqlType::Vector { element: Arc::new(model_type(typ)?), dimension: (*dimensions).into() }
        }
        ColumnType::UserDefinedType { definition, frozen } => {
            let fields =
                definition.field_types.iter().map(|(name, field)| Some((name.to_string(), model_type(field)?)));
            let (keyspace, name) = (definition.keyspace.to_string(), definition.name.to_string());
            let definition = Arc::new(UserType { keyspace, name, fields: fields.collect::<Option<_>>()? });
            CqlType::User { definition, frozen: *frozen }
        }
        _ => return None,
    })
}
