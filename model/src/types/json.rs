//! Values as JSON, as `SELECT JSON`, `INSERT JSON`, `to_json` and `from_json` have them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::number::Number;
use super::{CqlType, assemble, text, validate, wire};
use crate::Invalid;
use crate::schema::quoted;

/// Appends a valid value. An empty one of a native type is `""`, and a NaN and an infinity are `null`.
pub fn write(cql_type: &CqlType, value: Option<&[u8]>, out: &mut String) {
    use CqlType::*;
    let Some(value) = value else { return out.push_str("null") };
    match cql_type {
        _ if value.is_empty() && cql_type.element_type(0).is_none() => {
            write_string(&text::format(cql_type, value), out)
        }
        Float | Double if !Number::from_wire(cql_type, value).is_some_and(|number| number.to_f64().is_finite()) => {
            out.push_str("null");
        }
        List { .. } | Set { .. } | Map { .. } | Tuple(_) | User { .. } | Vector { .. } => {
            write_container(cql_type, value, out);
        }
        _ if cql_type.is_number() || *cql_type == Boolean => out.push_str(&text::format(cql_type, value)),
        _ => write_string(&text::format(cql_type, value), out),
    }
}

/// Appends the name of a column or field, and a colon. One that CQL would quote keeps its quotes inside the string.
pub fn write_name(name: &str, out: &mut String) {
    let is_plain = name.to_lowercase() == name;
    write_string(&if is_plain { name.to_owned() } else { format!("\"{name}\"") }, out);
    out.push_str(": ");
}

/// The wire form of the value that `json` spells, or `None` for `null`. A string may stand for any type.
pub fn parse(cql_type: &CqlType, json: &str) -> Result<Option<Vec<u8>>, Invalid> {
    use CqlType::*;
    let json = decode::<&RawValue>(json)?.get();
    match json.as_bytes()[0] {
        b'n' => Ok(None),
        b'"' => parse_string(cql_type, &decode::<String>(json)?).map(Some),
        b'[' | b'{' => parse_container(cql_type, json).map(Some),
        b't' | b'f' if *cql_type == Boolean => text::parse(cql_type, json).map(Some),
        b'-' | b'0'..=b'9' if cql_type.is_number() || *cql_type == Timestamp => text::parse(cql_type, json).map(Some),
        _ => Err(mismatch(cql_type, json)),
    }
}

/// The members of an object as JSON, by the names of the columns or fields that its keys stand for: in lower case
/// unless the key has double quotes of its own.
pub fn parse_object(json: &str) -> Result<BTreeMap<String, &str>, Invalid> {
    let name = |key: String| match key.strip_prefix('"').and_then(|key| key.strip_suffix('"')) {
        Some(exact) => exact.to_owned(),
        None => key.to_lowercase(),
    };
    let members = decode::<BTreeMap<String, &RawValue>>(json)?;
    Ok(members.into_iter().map(|(key, value)| (name(key), value.get())).collect())
}

fn write_container(container: &CqlType, value: &[u8], out: &mut String) {
    let is_object = matches!(container, CqlType::Map { .. } | CqlType::User { .. });
    out.push(if is_object { '{' } else { '[' });
    let mut elements = wire::elements(container, value);
    for position in 0.. {
        let missing = || container.element_type(position).filter(|_| !container.is_collection()).map(|t| (t, None));
        let Some((element_type, element)) = elements.next().or_else(missing) else { break };
        let is_map = matches!(container, CqlType::Map { .. });
        if position > 0 {
            out.push_str(if is_map && position % 2 == 1 { ": " } else { ", " });
        }
        if let CqlType::User { definition, .. } = container {
            write_name(&definition.fields[position].0, out);
        }
        let start = out.len();
        write(element_type, element, out);
        if is_map && position % 2 == 0 && !out[start..].starts_with('"') {
            write_string(&out.split_off(start), out);
        }
    }
    out.push(if is_object { '}' } else { ']' });
}

fn write_string(text: &str, out: &mut String) {
    out.push_str(&serde_json::to_string(text).expect("a string is valid JSON"));
}

fn parse_string(cql_type: &CqlType, string: &str) -> Result<Vec<u8>, Invalid> {
    use CqlType::*;
    match (cql_type, string) {
        _ if cql_type.element_type(0).is_some() => parse_container(cql_type, string.trim_start()),
        // As in Cassandra, the empty string is the empty value of most types that have one.
        (Boolean, "") => Ok(vec![false.into()]),
        (_, "") if !matches!(cql_type, Blob | VarInt) && validate(cql_type, &[]).is_ok() => Ok(Vec::new()),
        _ => text::parse(cql_type, string),
    }
}

fn parse_container(container: &CqlType, json: &str) -> Result<Vec<u8>, Invalid> {
    use CqlType::*;
    let mut elements = Vec::new();
    match container {
        List { .. } | Set { .. } | Vector { .. } | Tuple(_) if json.starts_with('[') => {
            let items = decode::<Vec<&RawValue>>(json)?;
            if matches!(container, Tuple(types) if types.len() != items.len()) {
                return Err(mismatch(container, json));
            }
            for (position, item) in items.into_iter().enumerate() {
                let element_type = container.element_type(position).ok_or_else(|| mismatch(container, json))?;
                elements.push(parse(element_type, item.get())?);
            }
        }
        Map { key: key_type, value: value_type, .. } if json.starts_with('{') => {
            for (key, value) in decode::<BTreeMap<String, &RawValue>>(json)? {
                elements.extend([Some(parse_string(key_type, &key)?), parse(value_type, value.get())?]);
            }
        }
        User { definition, .. } if json.starts_with('{') => {
            let mut members = parse_object(json)?;
            for (name, field_type) in &definition.fields {
                elements.push(parse(field_type, members.remove(name).unwrap_or("null"))?);
            }
            if let Some(unknown) = members.keys().next() {
                return Err(Invalid(format!("type {} has no field {}", quoted(&definition.name), quoted(unknown))));
            }
        }
        _ => return Err(mismatch(container, json)),
    }
    assemble(container, &elements)
}

fn decode<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Invalid> {
    serde_json::from_str(json).map_err(|error| Invalid(format!("cannot read the JSON: {error}")))
}

fn mismatch(cql_type: &CqlType, json: &str) -> Invalid {
    Invalid(format!("the JSON {} is not a value of type {cql_type}", text::excerpt(json)))
}

#[cfg(test)]
mod tests {
    use super::CqlType::*;
    use super::*;
    use crate::types::UserType;

    #[test]
    fn json_is_read_and_written_as_in_cassandra() {
        let fields = vec![("Big".to_owned(), VarInt), ("at".to_owned(), Timestamp)];
        let user =
            User { definition: UserType { keyspace: "k".into(), name: "u".into(), fields }.into(), frozen: true };
        for (cql_type, given, shown) in [
            (CqlType::set(Int), r#" [3, "1", 3]"#, "[1, 3]"),
            (CqlType::map(CqlType::list(Text), Blob), r#"{"[\"é\"]": "0xAB"}"#, r#"{"[\"é\"]": "0xab"}"#),
            (CqlType::map(Int, Double), r#"{"10": 1e-5, "9": "NaN"}"#, r#"{"9": null, "10": 1.0E-5}"#),
            (Tuple([Boolean, Text].into()), "[true, null]", "[true, null]"),
            (
                user,
                r#"{"AT": 0, "\"Big\"": 123456789012345678901234567890}"#,
                r#"{"\"Big\"": 123456789012345678901234567890, "at": "1970-01-01 00:00:00.000Z"}"#,
            ),
        ] {
            let mut out = String::new();
            write(&cql_type, parse(&cql_type, given).unwrap().as_deref(), &mut out);
            assert_eq!(out, shown);
        }
        assert_eq!(parse(&Uuid, r#""""#), Ok(Some(Vec::new())));
        let mut out = String::new();
        write(&Tuple([Int, Int].into()), Some(&[]), &mut out);
        assert_eq!(out, "[null, null]");
        for (cql_type, bad) in [(Text, "1"), (Int, "1.5"), (Int, "[1]"), (CqlType::list(Int), "[null]"), (Int, "")] {
            assert!(parse(&cql_type, bad).is_err(), "{cql_type} {bad}");
        }
    }
}
