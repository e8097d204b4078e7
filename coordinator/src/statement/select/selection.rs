//! What a SELECT shows of each row or group.

use std::sync::Arc;

use gyre_cql::message::{Columns, Rows};
use gyre_cql::{Error, ast};
use gyre_model::aggregate::{Aggregate, Fold};
use gyre_model::types::{json, wire};
use gyre_model::{CqlType, Table};

use super::page::{MAX_RESULT_BYTES, too_large};
use crate::expression::{Expression, Gathering, Inputs, Operation, Scope};

/// How many aggregates are left to replicas at most. Each may send back a whole value.
const MAX_FOLDS: usize = 16;

pub struct Selection {
    pub columns: Arc<Columns>,
    selectors: Vec<Expression>,
    has_markers: bool,
    /// For `SELECT JSON`, the selectors' names.
    json_names: Option<Vec<String>>,
    /// What the selectors need of a group, if rows are grouped.
    pub gatherings: Vec<Gathering>,
}

impl Selection {
    pub fn plan(statement: &ast::Select, scope: &mut Scope<'_>) -> Result<Self, Error> {
        let (table, mut names, mut selectors) = (scope.table, Vec::new(), Vec::new());
        for ast::Selector { expression, alias } in &statement.selectors {
            selectors.push(scope.selector(expression)?);
            names.push(alias.clone().unwrap_or_else(|| scope.title(expression)));
        }
        if statement.selectors.is_empty() {
            for (position, column) in table.columns().iter().enumerate() {
                selectors.push(Expression::new(column.cql_type.clone(), Operation::Column(position), Vec::new()));
                names.push(column.name.clone());
            }
        }
        if names.iter().any(|name| name.len() > usize::from(u16::MAX)) {
            return Err(Error::invalid("A selector is too long to be the name of a column: name it with AS"));
        }
        let (columns, json_names) = if statement.json {
            (Columns::of(&table.keyspace, &table.name, [("[json]", CqlType::Text)]), Some(names))
        } else {
            let types = selectors.iter().map(|selector| selector.cql_type.clone());
            (Columns::of(&table.keyspace, &table.name, names.into_iter().zip(types)), None)
        };
        let mut has_markers = false;
        for selector in &selectors {
            selector.walk(&mut |part| has_markers |= matches!(part.operation, Operation::Marker(_)));
        }
        Ok(Self { columns: Arc::new(columns), selectors, has_markers, json_names, gatherings: Vec::new() })
    }

    /// The columns that it looks at, in order. Ask before [`Self::gather`].
    pub fn positions(&self, table: &Table) -> Vec<usize> {
        let mut is_used = vec![false; table.columns().len()];
        for selector in &self.selectors {
            selector.walk(&mut |part| part.column().into_iter().for_each(|position| is_used[position] = true));
        }
        (0..is_used.len()).filter(|&position| is_used[position]).collect()
    }

    /// Refuses a bad value even if no row is found.
    #[inline]
    pub fn check_markers(&self, inputs: &Inputs<'_>) -> Result<(), Error> {
        if !self.has_markers {
            return Ok(());
        }
        let arguments = self.gatherings.iter().map(|gathering| &gathering.argument);
        self.selectors.iter().chain(arguments).try_for_each(|selector| selector.check_markers(inputs))
    }

    pub fn has_aggregate(&self) -> bool {
        self.selectors.iter().any(Expression::has_aggregate)
    }

    /// Makes it a selection of groups.
    pub fn gather(&mut self) {
        self.selectors.iter_mut().for_each(|selector| selector.extract_aggregates(&mut self.gatherings));
    }

    /// Whether replicas can compute all that it gathers, each over a share of the rows.
    pub fn can_fold(&self) -> bool {
        self.gatherings.len() <= MAX_FOLDS && self.gatherings.iter().all(Gathering::can_fold)
    }

    /// One for each gathering that is a built-in aggregate, all of which [`Gathering::can_fold`].
    pub fn folds(&self, table: &Table) -> Vec<Fold> {
        let fold = |Gathering { aggregate, argument }: &Gathering| {
            let mut fold = Fold::new((*aggregate)?, argument.cql_type.clone());
            fold.column = argument.column().map(|position| table.columns()[position].id);
            Some(fold)
        };
        self.gatherings.iter().filter_map(fold).collect()
    }

    /// Adds the row or group of `inputs` to a result.
    #[inline]
    pub fn push(&self, inputs: &Inputs<'_>, rows: &mut Rows) -> Result<(), Error> {
        rows.count += 1;
        let out = &mut rows.values;
        if let Some(names) = &self.json_names {
            wire::put(out, Some(self.to_json(names, inputs)?.as_bytes()));
            return Ok(());
        }
        for selector in &self.selectors {
            if let (Operation::Column(position), Some(row)) = (&selector.operation, inputs.row) {
                let start = out.len();
                wire::put(out, None);
                if row.write_value(*position, out) {
                    let len = (out.len() - start - 4) as i32;
                    out[start..start + 4].copy_from_slice(&len.to_be_bytes());
                }
            } else {
                wire::put(out, selector.evaluate(inputs)?.as_deref());
            }
            if out.len() > 2 * MAX_RESULT_BYTES {
                return Err(too_large());
            }
        }
        Ok(())
    }

    fn to_json(&self, names: &[String], inputs: &Inputs<'_>) -> Result<String, Error> {
        let mut object = String::from("{");
        for (position, (name, selector)) in names.iter().zip(&self.selectors).enumerate() {
            object.push_str(if position > 0 { ", " } else { "" });
            json::write_name(name, &mut object);
            json::write(&selector.cql_type, selector.evaluate(inputs)?.as_deref(), &mut object);
            if object.len() > MAX_RESULT_BYTES {
                return Err(too_large());
            }
        }
        Ok(object + "}")
    }
}

impl Gathering {
    pub fn can_fold(&self) -> bool {
        match (self.aggregate, &self.argument.operation) {
            (Some(Aggregate::Count), Operation::Constant(Some(_))) => true,
            (Some(aggregate), Operation::Column(_)) => aggregate.ignores_order(&self.argument.cql_type),
            _ => false,
        }
    }
}
