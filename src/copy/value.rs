//! A value as a CSV cell: bare text for a native type, and a CQL literal for a collection, tuple or user type.

use std::ops::Range;

use anyhow::{Context, Result, bail};
use gyre_model::CqlType::{self, *};
use gyre_model::types::{UserType, assemble, text};
use jiff::fmt::strtime;
use jiff::tz::Offset;

use super::csv::Cell;
use crate::words::Words;

/// As milliseconds these end in 1973. They are more likely seconds, a spreadsheet's days, or yyyymmdd.
const AMBIGUOUS_TIMESTAMPS: Range<i64> = 1..100_000_000_000;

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
            // CQL would take these for days, nanoseconds or milliseconds, but a spreadsheet means something else.
            (Date | Time, _) if text.parse::<i64>().is_ok() => {
                bail!("'{text}' is a bare number: write a {cql_type} as yyyy-mm-dd or hh:mm:ss")
            }
            (Timestamp, _) if text.parse().is_ok_and(|number: i64| AMBIGUOUS_TIMESTAMPS.contains(&number)) => {
                bail!(
                    "'{text}' is too small for milliseconds: write it as a date, or set DATETIMEFORMAT = '%s' for seconds"
                )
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

#[cfg(test)]
mod tests {
    use super::*;

    fn read(style: &Style, cql_type: &CqlType, text: &str) -> Result<String> {
        let value = style.parse(cql_type, &Cell { text: text.into(), ..Cell::default() })?;
        Ok(text::literal(cql_type, value.as_deref()))
    }

    #[test]
    fn a_number_is_a_time_only_where_its_unit_is_clear() {
        let plain = Style::default();
        for (cql_type, text) in [(Date, "45293"), (Time, "1230"), (Timestamp, "20240102"), (Timestamp, "1704153600")] {
            assert!(read(&plain, &cql_type, text).is_err(), "{cql_type} {text}");
        }
        let with = |format: &str| Style { timestamp_format: Some(format.into()), ..Style::default() };
        for (style, text) in [(plain, "1704153600000"), (with("%s"), "1704153600"), (with("%d/%m/%Y"), "02/01/2024")] {
            assert_eq!(read(&style, &Timestamp, text).unwrap(), "'2024-01-02 00:00:00.000Z'");
        }
    }

    #[test]
    fn a_broken_literal_is_refused() {
        for text in ["{'a': 1", "{'a' 1}", "{'a': 1 'b': 2}", "{'a': 1,}", "{'a': null}", "{'a': x}", "[1]", "{} {}"] {
            assert!(read(&Style::default(), &CqlType::map(Text, Int), text).is_err(), "{text}");
        }
    }
}
