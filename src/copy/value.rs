//! A value as a CSV cell: bare text for a native type, and a CQL literal for a collection, tuple or user type.

use anyhow::{Context, Result, bail};
use gyre_model::CqlType::{self, *};
use gyre_model::types::{UserType, assemble, text};
use jiff::fmt::strtime;
use jiff::tz::Offset;

use super::csv::Cell;
use crate::words::Words;

/// How whole cells are spelled. It does not reach inside a literal.
#[derive(Clone)]
pub struct Style {
    pub null: String,
    /// For false and for true.
    pub booleans: [String; 2],
    pub decimal_comma: bool,
    /// As for `strftime`.
    pub timestamp_format: Option<String>,
}

impl Style {
    /// The wire form, or `None` for null.
    pub fn parse(&self, cql_type: &CqlType, cell: &Cell) -> Result<Option<Vec<u8>>> {
        // Quotes and spaces mean something only in text.
        let (text, is_null) = match cql_type {
            Ascii | Text => (&*cell.text, !cell.quoted && cell.text == self.null),
            _ => (cell.text.trim(), cell.text.trim().is_empty() || (!cell.quoted && cell.text.trim() == self.null)),
        };
        if is_null {
            return Ok(None);
        }
        Ok(Some(match (cql_type, &self.timestamp_format) {
            (Boolean, _) => {
                let [no, yes] = &self.booleans;
                let truth = [no, yes].iter().position(|word| word.eq_ignore_ascii_case(text));
                let cure =
                    || format!("'{}' is not a boolean: write {yes} or {no}, or set BOOLSTYLE", text::excerpt(text));
                vec![truth.with_context(cure)? as u8]
            }
            (Float | Double | Decimal, _) if self.decimal_comma && text.contains('.') => {
                bail!("'{}' has a point, but DECIMALSEP is a comma", text::excerpt(text))
            }
            (Float | Double | Decimal, _) if self.decimal_comma => text::parse(cql_type, &text.replace(',', "."))?,
            (Timestamp, Some(format)) => {
                let time = parse_timestamp(format, text);
                time.with_context(|| format!("'{}' does not fit DATETIMEFORMAT", text::excerpt(text)))?
                    .to_be_bytes()
                    .into()
            }
            _ if brackets(cql_type).is_none() => text::parse(cql_type, text)?,
            _ => {
                let mut words = Words::new(text);
                let value = literal(cql_type, &mut words).and_then(|value| words.end().map(|()| value));
                return value.with_context(|| format!("'{}' is not a valid {cql_type}", text::excerpt(text)));
            }
        }))
    }

    pub fn format(&self, cql_type: &CqlType, value: &[u8]) -> Result<String> {
        Ok(match (cql_type, &self.timestamp_format) {
            (Boolean, _) if !value.is_empty() => self.booleans[usize::from(value[0] != 0)].clone(),
            (Float | Double | Decimal, _) if self.decimal_comma => text::format(cql_type, value).replace('.', ","),
            (Timestamp, Some(format)) if !value.is_empty() => {
                let time = jiff::Timestamp::from_millisecond(i64::from_be_bytes(value.try_into()?))?;
                strtime::format(format, time).context("DATETIMEFORMAT")?
            }
            _ => text::format(cql_type, value),
        })
    }
}

impl Default for Style {
    fn default() -> Self {
        Self {
            null: String::new(),
            booleans: ["False".into(), "True".into()],
            decimal_comma: false,
            timestamp_format: None,
        }
    }
}

/// In milliseconds. With no offset it is UTC, and with no time of day it is midnight.
fn parse_timestamp(format: &str, text: &str) -> Result<i64> {
    let parts = strtime::parse(format, text)?;
    let time = match parts.timestamp() {
        Some(time) => time,
        None => parts.offset().unwrap_or(Offset::UTC).to_timestamp(parts.to_datetime()?)?,
    };
    Ok(time.as_millisecond())
}

/// It nests only as deep as its type does.
fn literal(cql_type: &CqlType, words: &mut Words) -> Result<Option<Vec<u8>>> {
    if words.accept("null") {
        return Ok(None);
    }
    let Some((open, close)) = brackets(cql_type) else { return Ok(Some(text::parse(cql_type, &words.scalar()?)?)) };
    words.expect(open)?;
    let mut elements = Vec::new();
    while !words.accept(close) {
        if !elements.is_empty() && !words.accept(",") {
            return Err(words.unexpected(&format!("`,` or `{close}`")));
        }
        let position = match cql_type {
            User { definition, .. } => field_position(definition, words)?,
            _ => elements.len(),
        };
        let element = literal(cql_type.element_type(position).context("it has too many elements")?, words)?;
        elements.resize(elements.len().max(position + 1), None);
        elements[position] = element;
        if let Map { value, .. } = cql_type {
            words.expect(":")?;
            elements.push(literal(value, words)?);
        }
    }
    Ok(Some(assemble(cql_type, &elements)?))
}

/// Reads `name:`. cqlsh writes the name in its own case with no quotes.
fn field_position(definition: &UserType, words: &mut Words) -> Result<usize> {
    let name = words.scalar()?;
    words.expect(":")?;
    let position = |name: &str| definition.fields.iter().position(|(field, _)| field == name);
    position(&name)
        .or_else(|| position(&name.to_ascii_lowercase()))
        .with_context(|| format!("it has no field `{name}`"))
}

fn brackets(cql_type: &CqlType) -> Option<(&'static str, &'static str)> {
    match cql_type {
        List { .. } | Vector { .. } => Some(("[", "]")),
        Set { .. } | Map { .. } | User { .. } => Some(("{", "}")),
        Tuple(_) => Some(("(", ")")),
        _ => None,
    }
}
