//! Writes the names and types of columns.

use bytes::BufMut;
use gyre_model::CqlType;

use super::notation::Writer;
use crate::message::{ColumnSpec, Version};

#[derive(Clone, Debug)]
pub(crate) struct Encoded {
    /// Whether the keyspace and table come once, at the start, and not before each column.
    pub one_table: bool,
    pub bytes: Vec<u8>,
}

pub(crate) fn encode(specs: &[ColumnSpec], version: Version) -> Encoded {
    let same_table = |pair: &[ColumnSpec]| pair[0].table == pair[1].table;
    let one_table = !specs.is_empty() && specs.windows(2).all(same_table);
    let mut bytes = Vec::with_capacity(specs.len() * 32);
    for spec in specs {
        if !one_table || bytes.is_empty() {
            let (keyspace, table) = &*spec.table;
            bytes.put_string(keyspace);
            bytes.put_string(table);
        }
        bytes.put_string(&spec.name);
        put_type(&mut bytes, &spec.cql_type, version);
    }
    Encoded { one_table, bytes }
}

/// A type that has no code in this version goes by the name of Cassandra's class for it, which drivers know.
fn put_type(out: &mut Vec<u8>, cql_type: &CqlType, version: Version) {
    let (code, _) = identify(cql_type);
    let has_code = match cql_type {
        CqlType::Date | CqlType::Time | CqlType::SmallInt | CqlType::TinyInt => version >= Version::V4,
        CqlType::Duration => version >= Version::V5,
        _ => code != BY_CLASS,
    };
    if !has_code {
        out.put_u16(BY_CLASS);
        return out.put_string(&class_name(cql_type));
    }
    out.put_u16(code);
    match cql_type {
        CqlType::List { element, .. } | CqlType::Set { element, .. } => put_type(out, element, version),
        CqlType::Map { key, value, .. } => [key, value].into_iter().for_each(|part| put_type(out, part, version)),
        CqlType::Tuple(elements) => {
            out.put_u16(elements.len() as u16);
            elements.iter().for_each(|element| put_type(out, element, version));
        }
        CqlType::User { definition, .. } => {
            out.put_string(&definition.keyspace);
            out.put_string(&definition.name);
            out.put_u16(definition.fields.len() as u16);
            for (name, field) in &definition.fields {
                out.put_string(name);
                put_type(out, field, version);
            }
        }
        _ => {}
    }
}

fn class_name(cql_type: &CqlType) -> String {
    let parameters = match cql_type {
        CqlType::List { element, .. } | CqlType::Set { element, .. } => vec![class_name(element)],
        CqlType::Map { key, value, .. } => vec![class_name(key), class_name(value)],
        CqlType::Tuple(elements) => elements.iter().map(class_name).collect(),
        CqlType::Vector { element, dimension } => vec![format!("{} , {dimension}", class_name(element))],
        CqlType::User { definition, .. } => {
            let field = |(name, field): &(String, CqlType)| format!("{}:{}", hex::encode(name), class_name(field));
            let names = [definition.keyspace.clone(), hex::encode(&definition.name)];
            names.into_iter().chain(definition.fields.iter().map(field)).collect()
        }
        _ => Vec::new(),
    };
    let class = format!("org.apache.cassandra.db.marshal.{}Type", identify(cql_type).1);
    if parameters.is_empty() { class } else { format!("{class}({})", parameters.join(",")) }
}

const BY_CLASS: u16 = 0;

/// A type's code, and the stem of its class's name.
fn identify(cql_type: &CqlType) -> (u16, &'static str) {
    match cql_type {
        CqlType::Ascii => (0x01, "Ascii"),
        CqlType::BigInt => (0x02, "Long"),
        CqlType::Blob => (0x03, "Bytes"),
        CqlType::Boolean => (0x04, "Boolean"),
        CqlType::Counter => (0x05, "CounterColumn"),
        CqlType::Decimal => (0x06, "Decimal"),
        CqlType::Double => (0x07, "Double"),
        CqlType::Float => (0x08, "Float"),
        CqlType::Int => (0x09, "Int32"),
        CqlType::Timestamp => (0x0b, "Timestamp"),
        CqlType::Uuid => (0x0c, "UUID"),
        CqlType::Text => (0x0d, "UTF8"),
        CqlType::VarInt => (0x0e, "Integer"),
        CqlType::TimeUuid => (0x0f, "TimeUUID"),
        CqlType::Inet => (0x10, "InetAddress"),
        CqlType::Date => (0x11, "SimpleDate"),
        CqlType::Time => (0x12, "Time"),
        CqlType::SmallInt => (0x13, "Short"),
        CqlType::TinyInt => (0x14, "Byte"),
        CqlType::Duration => (0x15, "Duration"),
        CqlType::List { .. } => (0x20, "List"),
        CqlType::Map { .. } => (0x21, "Map"),
        CqlType::Set { .. } => (0x22, "Set"),
        CqlType::User { .. } => (0x30, "User"),
        CqlType::Tuple(_) => (0x31, "Tuple"),
        CqlType::Vector { .. } => (BY_CLASS, "Vector"),
    }
}
