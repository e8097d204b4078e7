//! The comparisons of a WHERE clause, and the filter that they become once values are bound.

use std::borrow::Cow;
use std::ops::Range;

use gyre_cql::Error;
use gyre_cql::ast::{self, Operand, Operator, Right};
use gyre_model::types::wire;
use gyre_model::{Column, ColumnKind, CqlType, Filter, Table};
use smallvec::SmallVec;

use crate::expression::{Expression, Inputs, Operation, Scope};

pub type Operands<'a> = SmallVec<[Cow<'a, [u8]>; 4]>;

/// How many values a filter may compare with, and how long those may be together.
const MAX_VALUES: usize = 65_536;
const MAX_VALUES_BYTES: usize = 16 << 20;

pub enum Clause {
    Comparison(Comparison),
    And(Vec<Clause>),
    Or(Vec<Clause>),
}

pub struct Comparison {
    /// Positions in the table. There are none for the token, and several only if `is_tuple`.
    pub columns: Range<usize>,
    /// Whether each operand is a tuple with a value for each column.
    pub is_tuple: bool,
    pub operator: Operator,
    pub operands: Vec<Expression>,
    /// Whether the only operand is the list of an `IN ?`.
    is_list: bool,
}

/// How much of a filter has been bound so far.
#[derive(Default)]
pub struct FilterSize {
    predicates: usize,
    values: usize,
    bytes: usize,
}

impl FilterSize {
    fn add_values(&mut self, values: &Operands<'_>) -> Result<(), Error> {
        self.values += values.len();
        self.bytes += values.iter().map(|value| value.len()).sum::<usize>();
        if self.values > MAX_VALUES || self.bytes > MAX_VALUES_BYTES {
            return Err(Error::Invalid(format!(
                "WHERE may compare with {MAX_VALUES} values of {MAX_VALUES_BYTES} bytes together, and this has more: \
                 split the query"
            )));
        }
        Ok(())
    }
}

impl Clause {
    /// A condition below the top of WHERE, where the token cannot be compared.
    pub fn plan(condition: &ast::Condition, scope: &mut Scope<'_>) -> Result<Self, Error> {
        let mut all = |parts: &[_]| parts.iter().map(|part| Self::plan(part, scope)).collect::<Result<_, _>>();
        match condition {
            ast::Condition::And(parts) => all(parts).map(Self::And),
            ast::Condition::Or(parts) => all(parts).map(Self::Or),
            ast::Condition::Relation(ast::Relation { left: Operand::Token(_), .. }) => {
                Err(Error::invalid("token() cannot be compared under OR: run a query for each range of tokens"))
            }
            ast::Condition::Relation(relation) => Comparison::plan(relation, scope).map(Self::Comparison),
        }
    }

    pub fn comparisons(&self) -> Vec<&Comparison> {
        match self {
            Self::Comparison(comparison) => vec![comparison],
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::comparisons).collect(),
        }
    }

    pub fn bind(&self, table: &Table, inputs: &Inputs<'_>, size: &mut FilterSize) -> Result<Filter, Error> {
        match self {
            Self::Comparison(comparison) => {
                let values = comparison.values(table, inputs)?;
                size.add_values(&values)?;
                let filter = comparison.filter(table, &values)?;
                size.predicates += filter.size();
                Filter::check_size(size.predicates)?;
                Ok(filter)
            }
            Self::And(parts) => Self::bind_each(parts, table, inputs, size).map(Filter::And),
            Self::Or(parts) => Self::bind_each(parts, table, inputs, size).map(Filter::Or),
        }
    }

    pub fn bind_each(
        parts: &[Self],
        table: &Table,
        inputs: &Inputs<'_>,
        size: &mut FilterSize,
    ) -> Result<Vec<Filter>, Error> {
        parts.iter().map(|part| part.bind(table, inputs, size)).collect()
    }
}

impl Comparison {
    pub fn equal(position: usize, value: Expression) -> Self {
        let columns = position..position + 1;
        Self { columns, is_tuple: false, operator: Operator::Eq, operands: vec![value], is_list: false }
    }

    pub fn plan(relation: &ast::Relation, scope: &mut Scope<'_>) -> Result<Self, Error> {
        let (mut operator, mut operands) = (relation.operator, Vec::new());
        let (columns, receiver, cql_type) = match &relation.left {
            Operand::Column(name) => {
                let position = scope.column(name)?;
                let (receiver, cql_type) = receiver(&scope.table.columns()[position], operator)?;
                (position..position + 1, receiver, cql_type)
            }
            Operand::Element(name, key) => {
                let position = scope.column(name)?;
                let (CqlType::Map { key: key_type, value, .. }, Operator::Eq | Operator::NotEq) =
                    (&scope.table.columns()[position].cql_type, operator)
                else {
                    return Err(Error::Invalid(format!("{name}[key] can be compared only in a map, and by = or !=")));
                };
                operator = if operator == Operator::Eq { Operator::Entry } else { Operator::NotEntry };
                operands.push(scope.term(key, &format!("key({name})"), key_type)?);
                (position..position + 1, format!("value({name})"), (**value).clone())
            }
            Operand::Columns(names) => {
                let columns = clustering_run(names, operator, scope)?;
                let types = scope.table.columns()[columns.clone()].iter().map(|column| column.cql_type.clone());
                (columns, format!("({})", names.join(",")), CqlType::Tuple(types.collect()))
            }
            Operand::Token(names) => {
                let key: Vec<_> = scope.table.partition_key().iter().map(|column| column.name.as_str()).collect();
                if *names != key || (operator != Operator::Eq && !is_range(operator)) {
                    let key = key.join(", ");
                    return Err(Error::Invalid(format!("Write token({key}), and compare it by =, <, <=, > or >=")));
                }
                (0..0, "partition key token".to_owned(), CqlType::BigInt)
            }
            Operand::Field(name, field) => {
                return Err(Error::Invalid(format!(
                    "The field {name}.{field} cannot be compared: only a whole column can"
                )));
            }
        };
        let is_tuple = matches!(relation.left, Operand::Columns(_));
        match &relation.right {
            Right::ListMarker(marker) => {
                let receiver = if is_tuple { format!("in{receiver}") } else { format!("in({receiver})") };
                operands.push(scope.term(&ast::Expression::Marker(*marker), &receiver, &CqlType::list(cql_type))?);
            }
            Right::Values(terms) => {
                for term in terms {
                    operands.push(match term {
                        ast::Expression::Tuple(items) if is_tuple => row_of(items, &columns, &cql_type, scope)?,
                        _ => scope.term(term, &receiver, &cql_type)?,
                    });
                }
            }
        }
        Ok(Self { columns, is_tuple, operator, operands, is_list: matches!(relation.right, Right::ListMarker(_)) })
    }

    /// Whether it picks its columns' values from a list.
    pub fn is_choice(&self) -> bool {
        matches!(self.operator, Operator::Eq | Operator::In)
    }

    /// Whether it leaves its columns one value.
    pub fn is_equality(&self) -> bool {
        self.is_choice() && !self.is_list && self.operands.len() == 1
    }

    /// The last marker that is a whole value of its columns.
    pub fn last_marker(&self) -> Option<usize> {
        let is_whole = !self.is_list && (self.is_choice() || is_range(self.operator));
        self.operands.iter().rev().filter(|_| is_whole).find_map(|operand| match operand.operation {
            Operation::Marker(marker) => Some(marker),
            _ => None,
        })
    }

    /// The type of what [`Self::values`] gives for a choice.
    pub fn choice_type(&self) -> Option<&CqlType> {
        let operand = &self.operands.first()?.cql_type;
        if self.is_list { operand.value_type() } else { Some(operand) }
    }

    /// Its operands, none of which may be null.
    #[inline]
    pub fn values<'a>(&'a self, table: &Table, inputs: &Inputs<'a>) -> Result<Operands<'a>, Error> {
        let mut values = Operands::new();
        self.add_values(table, inputs, &mut values).map(|()| values)
    }

    /// Appends them to `values`.
    #[inline]
    pub fn add_values<'a>(
        &'a self,
        table: &Table,
        inputs: &Inputs<'a>,
        values: &mut Operands<'a>,
    ) -> Result<(), Error> {
        for operand in &self.operands {
            match operand.evaluate(inputs)? {
                Some(list) if self.is_list => {
                    let items = wire::elements(&operand.cql_type, &list).filter_map(|(_, item)| item);
                    values.extend(items.map(|item| Cow::Owned(item.to_vec())));
                }
                Some(value) => values.push(value),
                None if self.operator == Operator::In
                    && !self.is_list
                    && !table.columns()[self.columns.start].is_primary_key() => {}
                None => return Err(self.null(table)),
            }
        }
        Ok(())
    }

    /// The value for each column in one of its [`Self::values`].
    #[inline]
    pub fn split<'v>(&self, table: &Table, value: &'v [u8], out: &mut SmallVec<[&'v [u8]; 4]>) -> Result<(), Error> {
        let Some(tuple) = self.choice_type().filter(|_| self.is_tuple) else {
            out.push(value);
            return Ok(());
        };
        let start = out.len();
        out.extend(wire::elements(tuple, value).filter_map(|(_, element)| element));
        if out.len() - start == self.columns.len() { Ok(()) } else { Err(self.null(table)) }
    }

    fn filter(&self, table: &Table, values: &Operands<'_>) -> Result<Filter, Error> {
        use Operator::*;
        let columns = &table.columns()[self.columns.clone()];
        if !self.is_tuple {
            return Ok(Filter::compare(table, &columns[0], self.operator, values)?);
        }
        Filter::check_size(values.len() * columns.len())?;
        // Tuples compare by the first column that differs. `last` is the operator for the last column.
        let compare = |value: &[u8], differs: Option<Operator>, last: Operator| -> Result<Filter, Error> {
            let mut parts = SmallVec::new();
            self.split(table, value, &mut parts)?;
            let one = |at: usize, operator| Filter::compare(table, &columns[at], operator, &[parts[at]]);
            (0..columns.len() - 1).rev().try_fold(one(columns.len() - 1, last)?, |rest, at| {
                let tie = Filter::And(vec![one(at, Eq)?, rest]);
                Ok(match differs {
                    Some(operator) => Filter::Or(vec![one(at, operator)?, tie]),
                    None => tie,
                })
            })
        };
        let each = |differs, last| values.iter().map(|value| compare(value, differs, last)).collect::<Result<_, _>>();
        match self.operator {
            Lt | Le => compare(&values[0], Some(Lt), self.operator),
            Gt | Ge => compare(&values[0], Some(Gt), self.operator),
            Between => Ok(Filter::And(vec![compare(&values[0], Some(Gt), Ge)?, compare(&values[1], Some(Lt), Le)?])),
            NotEq | NotIn => each(Some(NotEq), NotEq).map(Filter::And),
            _ => each(None, Eq).map(Filter::Or),
        }
    }

    #[cold]
    fn null(&self, table: &Table) -> Error {
        let columns = &table.columns()[self.columns.clone()];
        let cure = match columns.first() {
            Some(column) if !column.is_primary_key() => "use IS NULL to find rows that have no value",
            _ => "the primary key is never null",
        };
        let subject = if columns.is_empty() { "the token".to_owned() } else { format!("column {}", names(columns)) };
        Error::Invalid(format!("Invalid null value for {subject}: {cure}"))
    }
}

pub fn is_range(operator: Operator) -> bool {
    matches!(operator, Operator::Lt | Operator::Le | Operator::Gt | Operator::Ge | Operator::Between)
}

/// The names of columns, for a message.
pub fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    columns.into_iter().map(|column| gyre_model::schema::quoted(&column.name)).collect::<Vec<_>>().join(", ")
}

/// The name and type of what `column` is compared with.
fn receiver(column: &Column, operator: Operator) -> Result<(String, CqlType), Error> {
    use Operator::*;
    let Column { name, cql_type, .. } = column;
    let cause = match (operator, cql_type) {
        (Contains | NotContains, CqlType::List { element, .. } | CqlType::Set { element, .. })
        | (Contains | NotContains, CqlType::Map { value: element, .. }) => {
            return Ok((format!("value({name})"), (**element).clone()));
        }
        (ContainsKey | NotContainsKey, CqlType::Map { key, .. }) => {
            return Ok((format!("key({name})"), (**key).clone()));
        }
        (Contains | NotContains, _) => "CONTAINS needs a collection",
        (ContainsKey | NotContainsKey, _) => "CONTAINS KEY needs a map",
        (Like, _) if !cql_type.is_text() => "LIKE needs text",
        _ if cql_type.is_multi_cell() && !matches!(operator, IsNull | IsNotNull) => {
            "only a frozen value compares as a whole; use CONTAINS for a collection"
        }
        _ if is_range(operator) && !cql_type.has_order() => "durations have no order",
        _ => return Ok((name.clone(), cql_type.clone())),
    };
    Err(Error::Invalid(format!("Column {} of type {cql_type} cannot be compared this way: {cause}", names([column]))))
}

/// The positions of the columns in `(a, b)`.
fn clustering_run(names: &[String], operator: Operator, scope: &Scope<'_>) -> Result<Range<usize>, Error> {
    use Operator::*;
    let first = scope.column(&names[0])?;
    for (name, expected) in names.iter().zip(first..) {
        if scope.column(name)? != expected || scope.table.columns()[expected].kind != ColumnKind::Clustering {
            let (names, key) = (names.join(", "), self::names(scope.table.clustering()));
            return Err(Error::Invalid(format!(
                "({names}) must be clustering columns that follow one another: ({key})"
            )));
        }
    }
    if !is_range(operator) && !matches!(operator, Eq | NotEq | In | NotIn) {
        return Err(Error::invalid("Columns in parentheses can be compared only by =, !=, IN and ranges"));
    }
    Ok(first..first + names.len())
}

/// The `(1, 2)` in `(a, b) = (1, 2)`.
fn row_of(
    items: &[ast::Expression],
    columns: &Range<usize>,
    tuple: &CqlType,
    scope: &mut Scope<'_>,
) -> Result<Expression, Error> {
    let columns = &scope.table.columns()[columns.clone()];
    if items.len() != columns.len() {
        return Err(Error::Invalid(format!(
            "({}) needs {} values, not {}",
            names(columns),
            columns.len(),
            items.len()
        )));
    }
    let items = items.iter().zip(columns).map(|(item, column)| scope.term(item, &column.name, &column.cql_type));
    Ok(Expression::new(tuple.clone(), Operation::Container, items.collect::<Result<_, _>>()?))
}
