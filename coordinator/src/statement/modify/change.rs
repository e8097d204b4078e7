//! What a statement does to one column.

use std::collections::BTreeSet;

use gyre_cql::Error;
use gyre_cql::ast::{self, Arithmetic, Operand};
use gyre_model::mutation::{RowBuilder, path};
use gyre_model::schema::quoted;
use gyre_model::types::{number, wire};
use gyre_model::{Column, CqlType, Table};

use super::lists::Item;
use crate::expression::{Expression, Inputs, Scope};

/// With an unset value it does nothing.
pub struct Change {
    /// The position in the table.
    pub column: usize,
    pub edit: Edit,
    pub value: Expression,
}

pub enum Edit {
    Assign,
    /// Deletes the column, with elements that the same timestamp wrote.
    Clear,
    /// Adds to a set or map, or to the end of a list.
    Add,
    Prepend,
    /// Adds to a number or text by this sum, unless the column is null. Only a conditional write can.
    Increase(Expression),
    /// Takes a set of elements or keys out of a set or map.
    RemoveKeys,
    /// Takes every item that has one of the values out of a list.
    RemoveItems,
    /// For this and the next two, a null value deletes.
    SetElement(Expression),
    SetItem(Expression),
    SetField(usize),
    Count {
        negated: bool,
    },
}

impl Change {
    pub fn plan_update(
        assignments: &[ast::Assignment],
        is_guarded: bool,
        scope: &mut Scope<'_>,
    ) -> Result<Vec<Self>, Error> {
        let (mut changes, mut replaced) = (Vec::new(), vec![None; scope.table.columns().len()]);
        let mut fields = BTreeSet::new();
        for assignment in assignments {
            let change = Self::plan_assignment(assignment, is_guarded, scope)?;
            let replaces = matches!(change.edit, Edit::Assign);
            let repeats_field = matches!(change.edit, Edit::SetField(field) if !fields.insert((change.column, field)));
            if repeats_field || replaced[change.column].replace(replaces).is_some_and(|earlier| earlier || replaces) {
                let name = quoted(&scope.table.columns()[change.column].name);
                return Err(Error::Syntax(format!("Column {name} is given a new value and changed again: keep one")));
            }
            changes.push(change);
        }
        Ok(changes)
    }

    pub fn plan_delete(target: &Operand, scope: &mut Scope<'_>) -> Result<Self, Error> {
        let (column, edit, _, cql_type) = plan_target(target, scope)?;
        let edit = if matches!(edit, Edit::Assign) { Edit::Clear } else { edit };
        Ok(Self { column, edit, value: Expression::constant(cql_type, None) })
    }

    /// Whether it needs the column as it stands.
    pub fn reads_first(&self) -> bool {
        matches!(self.edit, Edit::RemoveItems | Edit::SetItem(_) | Edit::Increase(_))
    }

    /// `items` are those of the list, if it was read first. They are kept up to date for the statement's next change.
    #[inline]
    pub fn apply<'a>(
        &'a self,
        table: &Table,
        inputs: &Inputs<'a>,
        items: Option<&mut Vec<Item>>,
        row: &mut RowBuilder<'a>,
    ) -> Result<(), Error> {
        if self.value.is_unset(inputs) {
            return Ok(());
        }
        let (column, value) = (&table.columns()[self.column], self.value.evaluate(inputs)?);
        let given = value.as_deref().unwrap_or_default();
        let elements = || wire::elements(&self.value.cql_type, given).filter_map(|(_, element)| element);
        let refuse = |cause: &str| Error::Invalid(format!("Cannot change column {}: {cause}", quoted(&column.name)));
        match &self.edit {
            Edit::Assign => row.assign(column, value),
            Edit::Clear => row.set(column, Vec::new(), None),
            Edit::Add | Edit::Prepend => {
                let sign = if matches!(self.edit, Edit::Add) { 1 } else { -1 };
                let time = sign * inputs.coordinator.unique_timestamp().0;
                // Conditional writes are in the order of their ballots, whatever the coordinators' clocks say.
                let (order, writer) = match inputs.ballot {
                    Some(ballot) => (sign * ballot.0, time as u64),
                    None => (time, inputs.coordinator.writer()),
                };
                row.add(column, given, |position| path::item(order, writer, position));
                if let Some(items) = items {
                    let item =
                        |(value, at): (&[u8], _)| Item { path: path::item(order, writer, at), value: value.into() };
                    items.extend(elements().zip(0..).map(item));
                    items.sort_by(|a, b| a.path.cmp(&b.path));
                }
            }
            Edit::Increase(sum) => {
                if let Some(cell) = items.expect("it was read").first_mut() {
                    let added = value.ok_or_else(|| refuse("null cannot be added"))?;
                    let gathered = [Some(cell.value.clone()), Some(added.into_owned())];
                    if let Some(total) = sum.evaluate(&Inputs { gathered: &gathered, ..*inputs })? {
                        cell.value = total.into_owned();
                        row.assign(column, Some(cell.value.clone().into()));
                    }
                }
            }
            Edit::RemoveKeys => elements().for_each(|key| row.set_element(column, key, None)),
            Edit::RemoveItems => {
                let item_type = column.cql_type.value_type().expect("a list");
                let mut unwanted: Vec<_> = elements().map(|value| path::element(item_type, value)).collect();
                unwanted.sort_unstable();
                let is_unwanted =
                    |item: &mut Item| unwanted.binary_search(&path::element(item_type, &item.value)).is_ok();
                items
                    .expect("it was read")
                    .extract_if(.., is_unwanted)
                    .for_each(|item| row.set(column, item.path, None));
            }
            Edit::SetElement(key) => {
                let key = key.evaluate(inputs)?.ok_or_else(|| refuse("a key or element cannot be null"))?;
                row.set_element(column, &key, value.as_deref());
            }
            Edit::SetItem(index) if value.is_none() && index.is_unset(inputs) => {}
            Edit::SetItem(index) => {
                let index = index.evaluate(inputs)?.filter(|index| !index.is_empty());
                let index = number::integer(&index.ok_or_else(|| refuse("an index cannot be null or empty"))?);
                let items = items.expect("it was read");
                let at = usize::try_from(index).ok().filter(|&at| at < items.len());
                let at = at.ok_or_else(|| refuse(&format!("a list of {} has no index {index}", items.len())))?;
                let path = items[at].path.clone();
                match &value {
                    Some(value) => items[at].value = value.to_vec(),
                    None => drop(items.remove(at)),
                }
                row.set(column, path, value);
            }
            Edit::SetField(field) => row.set(column, path::field(*field), value),
            Edit::Count { .. } if given.is_empty() => return Err(refuse("a counter changes by a number, not by null")),
            Edit::Count { negated } => {
                let delta = wire::counter(given);
                let delta = if *negated { delta.checked_neg() } else { Some(delta) };
                row.increment(column, delta.ok_or_else(|| refuse("the least bigint cannot be subtracted"))?);
            }
        }
        Ok(())
    }

    fn plan_assignment(assignment: &ast::Assignment, is_guarded: bool, scope: &mut Scope<'_>) -> Result<Self, Error> {
        use CqlType::{Counter, List, Map, Set};
        let (position, edit, receiver, cql_type) = plan_target(&assignment.target, scope)?;
        let column = &scope.table.columns()[position];
        let is_itself = |side: &ast::Expression| matches!(side, ast::Expression::Column(name) if *name == column.name);
        let (edit, value, cql_type) = match &assignment.value {
            ast::Expression::Arithmetic(left, operator, right) if is_itself(left) || is_itself(right) => {
                let (edit, cql_type) = match (is_itself(left), operator, &cql_type) {
                    (true, Arithmetic::Add, Counter) => (Edit::Count { negated: false }, cql_type),
                    (true, Arithmetic::Subtract, Counter) => (Edit::Count { negated: true }, cql_type),
                    (true, Arithmetic::Add, _) if cql_type.is_collection() && cql_type.is_multi_cell() => {
                        (Edit::Add, cql_type)
                    }
                    (true, Arithmetic::Add, _)
                        if is_guarded && (column.cql_type.is_number() || column.cql_type.is_text()) =>
                    {
                        (Edit::Increase(Scope::sum_of_gathered(&cql_type)), cql_type)
                    }
                    (false, Arithmetic::Add, List { frozen: false, .. }) => (Edit::Prepend, cql_type),
                    (true, Arithmetic::Subtract, List { frozen: false, .. }) => (Edit::RemoveItems, cql_type),
                    (
                        true,
                        Arithmetic::Subtract,
                        Set { element: key, frozen: false } | Map { key, frozen: false, .. },
                    ) => (Edit::RemoveKeys, CqlType::set((**key).clone())),
                    _ => {
                        let cause = "only counters and collections that are not frozen can be added to or taken from, \
                                     only lists at the front, and numbers and text only by + with an IF";
                        return Err(cannot_change(column, cause));
                    }
                };
                (edit, if is_itself(left) { &**right } else { &**left }, cql_type)
            }
            _ if cql_type == Counter => return Err(cannot_change(column, "a counter cannot be set, only added to")),
            _ if matches!((&edit, &column.cql_type), (Edit::SetElement(_), Set { .. })) => {
                return Err(cannot_change(column, "add an element to a set with + {element}"));
            }
            value => (edit, value, cql_type),
        };
        Ok(Self { column: position, edit, value: scope.term(value, &receiver, &cql_type)? })
    }
}

/// The column, how a value is put at the target, and that value's name and type.
fn plan_target(target: &Operand, scope: &mut Scope<'_>) -> Result<(usize, Edit, String, CqlType), Error> {
    use CqlType::{List, Map, Set, User};
    let (Operand::Column(name) | Operand::Element(name, _) | Operand::Field(name, _)) = target else {
        return Err(Error::Syntax("Only a column, or an element or field of one, can be changed".into()));
    };
    let position = scope.column(name)?;
    let column = &scope.table.columns()[position];
    let value = format!("value({name})");
    let (edit, receiver, cql_type) = match (target, &column.cql_type) {
        _ if column.is_primary_key() => {
            return Err(cannot_change(column, "it is part of the primary key; delete the row and insert another"));
        }
        (Operand::Column(_), cql_type) => (Edit::Assign, name.clone(), cql_type),
        (Operand::Element(_, index), List { element, frozen: false }) => {
            (Edit::SetItem(scope.term(index, &format!("idx({name})"), &CqlType::Int)?), value, &**element)
        }
        (Operand::Element(_, key), Set { element, frozen: false }) => {
            (Edit::SetElement(scope.term(key, &value, element)?), value, &**element)
        }
        (Operand::Element(_, key), Map { key: key_type, value: value_type, frozen: false }) => {
            (Edit::SetElement(scope.term(key, &format!("key({name})"), key_type)?), value, &**value_type)
        }
        (Operand::Field(_, field), User { definition, frozen: false }) => {
            let (at, field_type) = Scope::field(definition, field)?;
            (Edit::SetField(at), format!("{name}.{field}"), field_type)
        }
        _ => return Err(cannot_change(column, "it has no such part that can be changed alone; set it as a whole")),
    };
    Ok((position, edit, receiver, cql_type.clone()))
}

fn cannot_change(column: &Column, cause: &str) -> Error {
    Error::Invalid(format!(
        "Cannot change column {} of type {} this way: {cause}",
        quoted(&column.name),
        column.cql_type
    ))
}
