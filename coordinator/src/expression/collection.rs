//! Collections, tuples, user types and vectors: their literals, selecting from them, and functions of them.

use gyre_cql::{Error, ast};
use gyre_model::aggregate::{Aggregate, Fold};
use gyre_model::mutation::path;
use gyre_model::types::{assemble, text, wire};
use gyre_model::{CqlType, Invalid, Span};

use super::function::{Arguments, Function, Outcome};
use super::scope::{in_words, is_untyped, no_type};
use super::{Expression, Inputs, Operation, Scope};

impl Scope<'_> {
    pub(super) fn container(
        &mut self,
        literal: &ast::Expression,
        receiver: &str,
        wanted: Option<&CqlType>,
    ) -> Result<Expression, Error> {
        use ast::Expression as Syntax;
        let Some(cql_type) = wanted else { return self.infer_container(literal, receiver) };
        let (key, value) = (format!("key({receiver})"), format!("value({receiver})"));
        let mut elements = Vec::new();
        match (literal, cql_type) {
            (Syntax::List(items), CqlType::Vector { dimension, .. }) if items.len() != *dimension as usize => {
                return Err(Error::Invalid(format!("a {cql_type} has {dimension} elements, not {}", items.len())));
            }
            (Syntax::List(items), CqlType::List { element, .. } | CqlType::Vector { element, .. })
            | (Syntax::Set(items), CqlType::Set { element, .. }) => {
                for item in items {
                    elements.push(self.term(item, &value, element)?);
                }
            }
            (Syntax::Set(items), CqlType::Map { .. }) if items.is_empty() => {}
            (Syntax::Map(entries), CqlType::Map { key: key_type, value: value_type, .. })
                if self.selecting || !matches!(entries[0].0, Syntax::Column(_)) =>
            {
                for entry in entries {
                    elements.extend([self.term(&entry.0, &key, key_type)?, self.term(&entry.1, &value, value_type)?]);
                }
            }
            (Syntax::Tuple(items), CqlType::Tuple(types)) if items.len() <= types.len() => {
                for (position, (item, item_type)) in items.iter().zip(types.iter()).enumerate() {
                    elements.push(self.term(item, &format!("{receiver}[{position}]"), item_type)?);
                }
            }
            (Syntax::Map(entries), CqlType::User { definition, .. }) => {
                let mut given: Vec<_> = definition.fields.iter().map(|_| None).collect();
                for (field, item) in entries {
                    let Syntax::Column(field) = field else { return Err(self.mismatch(literal, receiver, cql_type)) };
                    let (position, field_type) = Self::field(definition, field)?;
                    given[position] = Some(self.term(item, &format!("{receiver}.{field}"), field_type)?);
                }
                let nulls = definition.fields.iter().map(|(_, field)| Expression::constant(field.clone(), None));
                elements.extend(given.into_iter().zip(nulls).map(|(item, null)| item.unwrap_or(null)));
            }
            _ => return Err(self.mismatch(literal, receiver, cql_type)),
        }
        // As in Cassandra constants are put together now, so a bad value is refused even if it is never written.
        match elements.iter().map(Expression::as_constant).collect::<Option<Vec<_>>>() {
            Some(values) if !self.selecting => {
                Ok(Expression::constant(cql_type.clone(), Some(assemble(cql_type, &values)?)))
            }
            _ => Ok(self.assembled(cql_type.clone(), elements)),
        }
    }

    /// `collection[key]` given one key, and `collection[first..last]` given two.
    pub(super) fn select_keys(
        &mut self,
        collection: &ast::Expression,
        keys: &[Option<&ast::Expression>],
    ) -> Result<Expression, Error> {
        let title = self.title(collection);
        let mut operands = vec![self.check(collection, &title, None)?];
        let cql_type = operands[0].cql_type.clone();
        let (Some(key_type), Some(value_type)) = (cql_type.key_type(), cql_type.value_type()) else {
            let title = text::excerpt(&title);
            return Err(Error::Invalid(format!(
                "Only sets and maps can be selected from, and {title} is a {cql_type}"
            )));
        };
        let receiver = format!("{}({title})", if matches!(cql_type, CqlType::Map { .. }) { "key" } else { "value" });
        let was_selecting = std::mem::replace(&mut self.selecting, false);
        for key in keys {
            operands.push(match key {
                Some(ast::Expression::Null) => return Err(null_key()),
                Some(key) => self.term(key, &receiver, key_type)?,
                None => Expression::constant(key_type.clone(), None),
            });
        }
        self.selecting = was_selecting;
        Ok(match keys {
            [_] => Expression::new(value_type.clone(), Operation::Element, operands),
            _ => Expression::new(cql_type, Operation::Slice, operands),
        })
    }

    fn infer_container(&mut self, literal: &ast::Expression, receiver: &str) -> Result<Expression, Error> {
        let (cql_type, elements) = match literal {
            ast::Expression::List(items) | ast::Expression::Set(items) if !items.is_empty() => {
                let elements = self.alike(&items.iter().collect::<Vec<_>>(), receiver)?;
                let collection = if matches!(literal, ast::Expression::List(_)) { CqlType::list } else { CqlType::set };
                (collection(elements[0].cql_type.clone()), elements)
            }
            ast::Expression::Map(entries) => {
                let (keys, values): (Vec<_>, Vec<_>) = entries.iter().map(|(key, value)| (key, value)).unzip();
                let (keys, values) = (self.alike(&keys, receiver)?, self.alike(&values, receiver)?);
                let cql_type = CqlType::map(keys[0].cql_type.clone(), values[0].cql_type.clone());
                (cql_type, keys.into_iter().zip(values).flat_map(<[_; 2]>::from).collect())
            }
            ast::Expression::Tuple(items) if !items.is_empty() => {
                let elements: Vec<_> =
                    items.iter().map(|item| self.check(item, receiver, None)).collect::<Result<_, _>>()?;
                (CqlType::Tuple(elements.iter().map(|element| element.cql_type.clone().frozen()).collect()), elements)
            }
            _ => return Err(no_type(&self.title(literal))),
        };
        Ok(self.assembled(cql_type, elements))
    }

    /// Gives at least one item the type of the first that has one.
    pub(super) fn alike(&mut self, items: &[&ast::Expression], receiver: &str) -> Result<Vec<Expression>, Error> {
        let leader = items.iter().position(|item| !is_untyped(item)).unwrap_or(0);
        let mut first = self.check(items[leader], receiver, None)?;
        if first.cql_type == CqlType::Ascii && is_untyped(items[leader]) {
            first.cql_type = CqlType::Text;
        }
        let others = items[..leader].iter().chain(&items[leader + 1..]);
        let mut all: Vec<_> =
            others.map(|item| self.term(item, receiver, &first.cql_type)).collect::<Result<_, _>>()?;
        all.insert(leader, first);
        Ok(all)
    }

    fn assembled(&self, cql_type: CqlType, elements: Vec<Expression>) -> Expression {
        match cql_type {
            CqlType::List { .. } if self.selecting => Function::new("list", list_of).strict(0).of(elements, cql_type),
            _ => Expression::new(cql_type, Operation::Container, elements),
        }
    }

    fn mismatch(&self, literal: &ast::Expression, receiver: &str, wanted: &CqlType) -> Error {
        let title = text::excerpt(&self.title(literal));
        Error::Invalid(format!(
            "Invalid value for {}: {title} does not have the form of a {wanted}",
            in_words(receiver)
        ))
    }
}

/// Evaluates an [`Operation::Element`] or [`Operation::Slice`].
pub(super) fn select(selection: &Expression, inputs: &Inputs<'_>) -> Result<Option<Vec<u8>>, Error> {
    let (paths, collection) = (selected_paths(selection, inputs)?, &selection.operands[0]);
    let Some(value) = collection.evaluate(inputs)? else { return Ok(None) };
    let elements: Vec<_> = wire::elements(&collection.cql_type, &value).collect();
    let mut entries = elements
        .chunks(width(&collection.cql_type))
        .filter(|entry| paths.contains(&path::element(entry[0].0, entry[0].1.unwrap_or_default())))
        .peekable();
    if matches!(selection.operation, Operation::Element) {
        return Ok(entries.next().and_then(|entry| entry.last()?.1).map(<[u8]>::to_vec));
    }
    // A collection that is not frozen is never empty, but null.
    let exists = entries.peek().is_some() || !collection.cql_type.is_multi_cell();
    let mut slice = Vec::new();
    wire::put_collection(&mut slice, entries, |out, entry| entry.iter().for_each(|(_, part)| wire::put(out, *part)));
    Ok(exists.then_some(slice))
}

/// The keys that an [`Operation::Element`] or [`Operation::Slice`] selects, in ordered form.
pub(super) fn selected_paths(selection: &Expression, inputs: &Inputs<'_>) -> Result<Span, Error> {
    let only = |key: &Expression| -> Result<_, Error> {
        if key.is_unset(inputs) || matches!(key.operation, Operation::Constant(None)) {
            return Ok(None);
        }
        Ok(Some(Span::only(path::element(&key.cql_type, &key.evaluate(inputs)?.ok_or_else(null_key)?))))
    };
    match &selection.operands[1..] {
        [first, last] => Ok(Span {
            start: only(first)?.unwrap_or_else(Span::all).start,
            end: only(last)?.unwrap_or_else(Span::all).end,
        }),
        keys => only(&keys[0])?.ok_or_else(null_key),
    }
}

fn null_key() -> Error {
    Error::invalid("The key of an element cannot be null or unset, nor the end of a slice null: leave an open end out")
}

/// A selected list, which may hold nulls where one that is stored may not.
fn list_of(arguments: &Arguments<'_>) -> Outcome {
    let mut list = Vec::new();
    wire::put_collection(&mut list, arguments.values, |out, item| wire::put(out, item.as_deref()));
    Ok(Some(list))
}

/// `map_keys` and `map_values`.
pub(super) fn half_of_map(arguments: &Arguments<'_>) -> Outcome {
    let skipped = usize::from(matches!(arguments.result, CqlType::List { .. }));
    let half = wire::elements(arguments.cql_type(0), arguments.value(0)).skip(skipped).step_by(2);
    let mut out = Vec::new();
    wire::put_collection(&mut out, half, |out, (_, element)| wire::put(out, element));
    Ok(Some(out))
}

pub(super) fn count(arguments: &Arguments<'_>) -> Outcome {
    Ok(arguments.value(0).first_chunk::<4>().map(Vec::from))
}

pub(super) fn fold(aggregate: Aggregate, arguments: &Arguments<'_>) -> Outcome {
    let mut fold = Fold::new(aggregate, arguments.result.clone());
    wire::elements(arguments.cql_type(0), arguments.value(0))
        .filter_map(|(_, item)| item)
        .for_each(|item| fold.add(item));
    fold.finish()
}

#[derive(Clone, Copy)]
pub(super) enum Similarity {
    Cosine,
    Euclidean,
    DotProduct,
}

/// Each is scaled so that more alike is greater, and unit vectors score between 0 and 1.
pub(super) fn similarity(kind: Similarity, arguments: &Arguments<'_>) -> Outcome {
    let floats = |at| arguments.value(at).as_chunks().0.iter().map(|bytes| f32::from_be_bytes(*bytes));
    let sum = |term: fn(f32, f32) -> f32| floats(0).zip(floats(1)).map(|(a, b)| term(a, b)).sum::<f32>();
    let score = match kind {
        Similarity::Cosine if floats(0).all(|a| a == 0.0) || floats(1).all(|b| b == 0.0) => {
            return Err(Invalid("a vector of all zeros has no direction".into()));
        }
        Similarity::Cosine => {
            let lengths = (f64::from(sum(|a, _| a * a)) * f64::from(sum(|_, b| b * b))).sqrt();
            (1.0 + (f64::from(sum(|a, b| a * b)) / lengths) as f32) / 2.0
        }
        Similarity::Euclidean => 1.0 / (1.0 + sum(|a, b| (a - b) * (a - b))),
        Similarity::DotProduct => (1.0 + sum(|a, b| a * b)) / 2.0,
    };
    Ok(Some(score.to_be_bytes().into()))
}

/// How many elements make one entry.
fn width(collection: &CqlType) -> usize {
    if matches!(collection, CqlType::Map { .. }) { 2 } else { 1 }
}
