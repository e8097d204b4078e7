//! `writetime`, `maxwritetime` and `ttl`, which look at cells where other selectors look at values.

use gyre_cql::{Error, ast};
use gyre_model::mutation::path;
use gyre_model::record::Cell;
use gyre_model::types::wire;
use gyre_model::{CqlType, Seconds, Span};

use super::{Expression, Inputs, Operation, Scope, collection};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stamps {
    WriteTime,
    MaxWriteTime,
    Ttl,
}

impl Scope<'_> {
    pub(super) fn stamps(&mut self, stamps: Stamps, name: &str, of: &[ast::Expression]) -> Result<Expression, Error> {
        let misplaced =
            || Error::Syntax(format!("{name}() is a selector of one column, or of a field or element of it"));
        let subject = match of {
            [subject] if self.selecting => self.check(subject, name, None)?,
            _ => return Err(misplaced()),
        };
        let column = &self.table.columns()[locate(&subject).ok_or_else(misplaced)?.0];
        if column.is_primary_key() {
            let key = &column.name;
            return Err(Error::Invalid(format!(
                "{key} is part of the primary key, which has no {name}: choose another column"
            )));
        }
        let one = if stamps == Stamps::Ttl { CqlType::Int } else { CqlType::BigInt };
        let many = subject.cql_type.is_multi_cell() && stamps != Stamps::MaxWriteTime;
        Ok(Expression::new(if many { CqlType::list(one) } else { one }, Operation::Stamps(stamps), vec![subject]))
    }
}

impl Stamps {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "writetime" => Some(Self::WriteTime),
            "maxwritetime" => Some(Self::MaxWriteTime),
            "ttl" => Some(Self::Ttl),
            _ => None,
        }
    }

    pub(super) fn evaluate(self, call: &Expression, inputs: &Inputs<'_>) -> Result<Option<Vec<u8>>, Error> {
        let subject = &call.operands[0];
        let (Some(row), Some((position, part)), Some(_)) = (inputs.row, locate(subject), subject.evaluate(inputs)?)
        else {
            return Ok(None);
        };
        let paths = match part.operation {
            _ if !row.table().columns()[position].cql_type.is_multi_cell() => None,
            Operation::Field(field) => Some(Span::only(path::field(field))),
            Operation::Element | Operation::Slice => Some(collection::selected_paths(part, inputs)?),
            _ => None,
        };
        let cells = row.cells(position).filter(|cell| paths.as_ref().is_none_or(|paths| paths.contains(cell.path)));
        if !call.cql_type.is_collection() {
            return Ok(cells.max_by_key(|cell| cell.stamp.timestamp).and_then(|cell| self.of_cell(cell, row.now())));
        }
        let mut cells = cells.peekable();
        let cells: Vec<_> = match &subject.cql_type {
            CqlType::User { definition, .. } => (0..definition.fields.len())
                .map(|field| cells.next_if(|cell| cell.path == path::field(field)))
                .collect(),
            _ => cells.map(Some).collect(),
        };
        let mut list = Vec::new();
        wire::put_collection(&mut list, cells, |out, cell| {
            wire::put(out, cell.and_then(|cell| self.of_cell(cell, row.now())).as_deref());
        });
        Ok(Some(list))
    }

    fn of_cell(self, cell: Cell<'_>, now: Seconds) -> Option<Vec<u8>> {
        match self {
            Self::Ttl => cell.stamp.ends_at.map(|end| (end.0 - now.0).to_be_bytes().into()),
            _ => Some(cell.stamp.timestamp.0.to_be_bytes().into()),
        }
    }
}

/// The column that `subject` is or lies in, and the selection that is made from the column itself.
fn locate(subject: &Expression) -> Option<(usize, &Expression)> {
    match subject.operation {
        Operation::Column(position) => Some((position, subject)),
        Operation::Field(_) | Operation::Element | Operation::Slice => match subject.operands[0].operation {
            Operation::Column(position) => Some((position, subject)),
            _ => locate(&subject.operands[0]),
        },
        _ => None,
    }
}
