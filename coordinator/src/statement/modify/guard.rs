//! The IF clause of a write. Unlike in WHERE, null is a value here: it equals null, and differs from all others.

use std::borrow::Cow;
use std::cmp::Ordering;

use gyre_cql::Error;
use gyre_cql::ast::{self, Operand, Operator, Right};
use gyre_model::schema::quoted;
use gyre_model::types::{number, ordered, wire};
use gyre_model::{ColumnKind, CqlType, Row};

use crate::expression::{Datum, Expression, Inputs, Scope};
use crate::statement::comparison::is_range;

pub enum Guard {
    /// Whether the row must exist, or must not.
    Exists(bool),
    /// Those on regular columns come first.
    All(Vec<Condition>),
}

pub struct Condition {
    /// The position in the table.
    pub column: usize,
    pub is_static: bool,
    name: String,
    part: Part,
    /// Of that part.
    cql_type: CqlType,
    operator: Operator,
    operands: Vec<Expression>,
    /// Whether the only operand is the list of an `IN ?`.
    is_list: bool,
}

enum Part {
    Whole,
    /// Of a map, by its key.
    Value(Expression),
    /// Of a list, by its index.
    Item(Expression),
    Field(usize),
}

/// A condition with its values.
pub struct Test<'a> {
    condition: &'a Condition,
    /// The key or index of its part.
    key: Cow<'a, [u8]>,
    values: Vec<Datum<'a>>,
}

impl Guard {
    pub fn plan(guard: &ast::Guard, scope: &mut Scope<'_>) -> Result<Self, Error> {
        if scope.table.is_counter() {
            return Err(Error::Invalid(format!("{} holds counters, which take no conditions: remove IF", scope.table)));
        }
        let ast::Guard::All(relations) = guard else { return Ok(Self::Exists(*guard == ast::Guard::Exists)) };
        let mut conditions: Vec<_> =
            relations.iter().map(|relation| Condition::plan(relation, scope)).collect::<Result<_, _>>()?;
        conditions.sort_by_key(|condition| condition.is_static);
        Ok(Self::All(conditions))
    }

    pub fn conditions(&self) -> &[Condition] {
        if let Self::All(conditions) = self { conditions } else { &[] }
    }
}

impl Condition {
    fn plan(relation: &ast::Relation, scope: &mut Scope<'_>) -> Result<Self, Error> {
        use CqlType::{List, Map, Set, User};
        use Operator::*;
        let (Operand::Column(name) | Operand::Element(name, _) | Operand::Field(name, _)) = &relation.left else {
            return Err(Error::Syntax("IF can compare only a column, or an element or field of one".into()));
        };
        let (position, operator) = (scope.column(name)?, relation.operator);
        let (column, value) = (&scope.table.columns()[position], format!("value({name})"));
        let (part, receiver, cql_type) = match (&relation.left, &column.cql_type) {
            _ if column.is_primary_key() => return Err(refuse(name, "it is part of the primary key; put it in WHERE")),
            (Operand::Column(_), cql_type) => (Part::Whole, name.clone(), cql_type),
            (Operand::Element(_, index), List { element, .. }) => {
                (Part::Item(scope.term(index, &format!("idx({name})"), &CqlType::Int)?), value.clone(), &**element)
            }
            (Operand::Element(_, key), Map { key: key_type, value: value_type, .. }) => {
                (Part::Value(scope.term(key, &format!("key({name})"), key_type)?), value.clone(), &**value_type)
            }
            (Operand::Field(_, field), User { definition, .. }) => {
                let (at, field_type) = Scope::field(definition, field)?;
                (Part::Field(at), format!("{name}.{field}"), field_type)
            }
            _ => return Err(refuse(name, "only a list or map has [elements], and only a user type has fields")),
        };
        let (receiver, operand_type) = match (operator, cql_type) {
            (Contains | NotContains, List { element, .. } | Set { element, .. } | Map { value: element, .. }) => {
                (value, &**element)
            }
            (ContainsKey | NotContainsKey, Map { key, .. }) => (format!("key({name})"), &**key),
            (Contains | NotContains, _) => return Err(refuse(name, "CONTAINS needs a collection")),
            (ContainsKey | NotContainsKey, _) => return Err(refuse(name, "CONTAINS KEY needs a map")),
            (Like, _) => return Err(refuse(name, "LIKE can be used only in WHERE")),
            _ if is_range(operator) && !cql_type.has_order() => {
                return Err(refuse(name, "durations have no order"));
            }
            _ => (receiver, cql_type),
        };
        let operands = match &relation.right {
            Right::ListMarker(marker) => {
                let list = CqlType::list(operand_type.clone());
                vec![scope.term(&ast::Expression::Marker(*marker), &format!("in({receiver})"), &list)?]
            }
            Right::Values(terms) => {
                terms.iter().map(|term| scope.term(term, &receiver, operand_type)).collect::<Result<_, _>>()?
            }
        };
        Ok(Self {
            column: position,
            is_static: column.kind == ColumnKind::Static,
            name: name.clone(),
            part,
            cql_type: cql_type.clone(),
            operator,
            operands,
            is_list: matches!(relation.right, Right::ListMarker(_)),
        })
    }

    pub fn bind<'a>(&'a self, inputs: &Inputs<'a>) -> Result<Test<'a>, Error> {
        use Operator::*;
        let key = match &self.part {
            Part::Value(key) | Part::Item(key) => key.evaluate(inputs)?,
            Part::Whole | Part::Field(_) => Some(Cow::default()),
        };
        let key = key.ok_or_else(|| refuse(&self.name, "a key or index cannot be null"))?;
        if matches!(self.part, Part::Item(_)) && (key.is_empty() || number::integer(&key) < 0) {
            return Err(refuse(&self.name, "an index counts from 0"));
        }

        let mut values = Vec::new();
        for operand in &self.operands {
            if self.is_list {
                let list = operand.evaluate(inputs)?.ok_or_else(|| refuse(&self.name, "IN needs a list, not null"))?;
                let items = wire::elements(&operand.cql_type, &list);
                values.extend(items.map(|(_, item)| item.map(|item| Cow::Owned(item.to_vec()))));
            } else if !(matches!(self.operator, In | NotIn) && operand.is_unset(inputs)) {
                values.push(operand.evaluate(inputs)?);
            }
        }
        // A collection that is not frozen is never empty, but null.
        let compares_whole = !matches!(self.operator, Contains | NotContains | ContainsKey | NotContainsKey);
        if compares_whole && self.cql_type.is_collection() && self.cql_type.is_multi_cell() {
            for value in &mut values {
                value.take_if(|value| wire::elements(&self.cql_type, value).next().is_none());
            }
        }
        if values.contains(&None) && !matches!(self.operator, Eq | NotEq | In | NotIn) {
            return Err(refuse(&self.name, "null and empty collections compare only by =, != and IN"));
        }
        Ok(Test { condition: self, key, values })
    }
}

impl Test<'_> {
    pub fn holds(&self, row: &Row<'_>) -> bool {
        use Operator::*;
        let Condition { column, cql_type, operator, .. } = self.condition;
        let whole = row.value(*column);
        let actual = whole.as_deref().and_then(|whole| self.part_of(&row.table().columns()[*column].cql_type, whole));
        let order = |at: usize| Some(ordered::compare(cql_type, actual?, self.values[at].as_deref()?));
        let is_listed = || self.values.iter().any(|value| are_equal(cql_type, actual, value.as_deref()));
        let contains = |is_key: bool| {
            let is_map = matches!(cql_type, CqlType::Map { .. });
            let elements = wire::elements(cql_type, actual.unwrap_or_default());
            (elements.skip(usize::from(is_map && !is_key)).step_by(1 + usize::from(is_map)))
                .any(|(element_type, element)| are_equal(element_type, element, self.values[0].as_deref()))
        };
        match operator {
            Eq | In => is_listed(),
            NotEq | NotIn => !is_listed(),
            Lt => order(0).is_some_and(Ordering::is_lt),
            Le => order(0).is_some_and(Ordering::is_le),
            Gt => order(0).is_some_and(Ordering::is_gt),
            Ge => order(0).is_some_and(Ordering::is_ge),
            Between => order(0).is_some_and(Ordering::is_ge) && order(1).is_some_and(Ordering::is_le),
            Contains | ContainsKey => contains(*operator == ContainsKey),
            NotContains | NotContainsKey => !contains(*operator == NotContainsKey),
            IsNull => actual.is_none(),
            IsNotNull => actual.is_some(),
            Like | Entry | NotEntry => unreachable!("no condition is planned with it"),
        }
    }

    fn part_of<'v>(&self, column_type: &CqlType, whole: &'v [u8]) -> Option<&'v [u8]> {
        let mut elements = wire::elements(column_type, whole);
        match self.condition.part {
            Part::Whole => Some(whole),
            Part::Field(at) => elements.nth(at)?.1,
            Part::Item(_) => elements.nth(number::integer(&self.key) as usize)?.1,
            Part::Value(_) => loop {
                let ((key_type, key), (_, value)) = (elements.next()?, elements.next()?);
                if are_equal(key_type, key, Some(&self.key)) {
                    return value;
                }
            },
        }
    }
}

fn are_equal(cql_type: &CqlType, left: Option<&[u8]>, right: Option<&[u8]>) -> bool {
    left == right || left.zip(right).is_some_and(|(left, right)| ordered::compare(cql_type, left, right).is_eq())
}

fn refuse(column: &str, cause: &str) -> Error {
    Error::Invalid(format!("Invalid condition on column {}: {cause}", quoted(column)))
}
