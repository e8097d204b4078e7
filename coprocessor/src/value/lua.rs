//! Values into and out of a machine. Those that come out count against the call's memory, as a table that appears
//! many times is copied each time.

use mlua::{FromLua, IntoLua, Lua};

use super::{Exact, Value};
use crate::sandbox::hold_bytes;

/// Deeper than any type.
const MAX_DEPTH: usize = 80;

impl IntoLua for &Value<'_> {
    fn into_lua(self, lua: &Lua) -> mlua::Result<mlua::Value> {
        Ok(match self {
            Value::Nil => mlua::Nil,
            Value::Boolean(truth) => mlua::Value::Boolean(*truth),
            Value::Number(number) => mlua::Value::Number(*number),
            Value::Exact(exact) => exact.interned(lua)?,
            Value::Bytes(bytes) => mlua::Value::String(lua.create_string(bytes)?),
            Value::Table(entries) => {
                let table = match entries.first() {
                    Some((Value::Number(1.0), _)) => lua.create_table_with_capacity(entries.len(), 0)?,
                    _ => lua.create_table_with_capacity(0, entries.len())?,
                };
                entries.iter().try_for_each(|(key, value)| table.raw_set(key, value))?;
                mlua::Value::Table(table)
            }
        })
    }
}

impl FromLua for Value<'static> {
    fn from_lua(value: mlua::Value, _: &Lua) -> mlua::Result<Self> {
        take(value, 0)
    }
}

fn take(value: mlua::Value, depth: usize) -> mlua::Result<Value<'static>> {
    Ok(match value {
        mlua::Nil => Value::Nil,
        mlua::Value::Boolean(truth) => Value::Boolean(truth),
        mlua::Value::Integer(number) => Value::Number(number as f64),
        mlua::Value::Number(number) => Value::Number(number),
        mlua::Value::String(text) => {
            let bytes = text.as_bytes();
            hold_bytes(bytes.len())?;
            Value::Bytes(bytes.to_vec().into())
        }
        mlua::Value::UserData(exact) => {
            let exact = exact.borrow::<Exact>()?;
            hold_bytes(exact.bytes())?;
            Value::Exact(Box::new(exact.clone()))
        }
        mlua::Value::Table(_) if depth == MAX_DEPTH => {
            return Err(mlua::Error::runtime(format!("a table contains itself, or is nested {MAX_DEPTH} deep")));
        }
        mlua::Value::Table(table) => {
            let mut entries = Vec::new();
            table.for_each(|key, value| {
                hold_bytes(2 * size_of::<Value<'_>>())?;
                entries.push((take(key, depth + 1)?, take(value, depth + 1)?));
                Ok(())
            })?;
            Value::Table(entries)
        }
        other => return Err(mlua::Error::runtime(format!("a {} is no value of CQL", other.type_name()))),
    })
}
