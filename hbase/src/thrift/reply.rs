//! What a call returns, and how that is written.

use thrift::protocol::{TMessageIdentifier, TMessageType, TOutputProtocol, TType};

use super::value::{Fields, Value, write_field, write_list, write_map, write_struct};
use crate::{Error, RowResult};

/// Of a `TApplicationException`.
const UNKNOWN_METHOD: i32 = 1;

pub(super) enum Reply {
    Void,
    Value(Value),
    Rows(Vec<RowResult>),
    Failed(Error),
    UnknownMethod,
}

impl Reply {
    pub fn write(&self, call: &TMessageIdentifier, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        let kind = if matches!(self, Self::UnknownMethod) { TMessageType::Exception } else { TMessageType::Reply };
        out.write_message_begin(&TMessageIdentifier::new(&call.name, kind, call.sequence_number))?;
        match self {
            Self::Void => Fields::default().write(out),
            Self::Value(value) => write_struct(out, |out| write_field(out, 0, value.kind(), |out| value.write(out))),
            Self::Rows(rows) => write_struct(out, |out| {
                write_field(out, 0, TType::List, |out| write_list(out, TType::Struct, rows.iter(), write_row))
            }),
            Self::Failed(error) => {
                let exception = Value::Struct([(1, Value::of(error.to_string()))].into());
                Fields::from([(exception_field(&call.name, error), exception)]).write(out)
            }
            Self::UnknownMethod => {
                let message = format!("Gyre does not serve the call {}", crate::shown(call.name.as_bytes()));
                Fields::from([(1, Value::of(message)), (2, Value::I32(UNKNOWN_METHOD))]).write(out)
            }
        }?;
        out.write_message_end()
    }
}

/// A client takes an exception that the method does not declare for success. Every method declares `IOError`.
fn exception_field(method: &str, error: &Error) -> i16 {
    let declares_illegal_argument = method.starts_with("mutateRow")
        || method.starts_with("scannerGet")
        || matches!(method, "createTable" | "atomicIncrement" | "scannerClose" | "checkAndPut");
    match error {
        Error::IllegalArgument(_) if declares_illegal_argument => 2,
        Error::AlreadyExists(_) if method == "createTable" => 3,
        _ => 1,
    }
}

fn write_row(out: &mut dyn TOutputProtocol, result: &RowResult) -> thrift::Result<()> {
    write_struct(out, |out| {
        write_field(out, 1, TType::String, |out| out.write_bytes(&result.row))?;
        if !result.sorts_columns {
            return write_field(out, 2, TType::Map, |out| {
                write_map(out, result.cells(), |out, (column, value, version)| {
                    out.write_bytes(column)?;
                    write_cell(out, value, version)
                })
            });
        }
        write_field(out, 3, TType::List, |out| {
            write_list(out, TType::Struct, result.cells(), |out, (column, value, version)| {
                write_struct(out, |out| {
                    write_field(out, 1, TType::String, |out| out.write_bytes(column))?;
                    write_field(out, 2, TType::Struct, |out| write_cell(out, value, version))
                })
            })
        })
    })
}

fn write_cell(out: &mut dyn TOutputProtocol, value: &[u8], version: i64) -> thrift::Result<()> {
    write_struct(out, |out| {
        write_field(out, 1, TType::String, |out| out.write_bytes(value))?;
        write_field(out, 2, TType::I64, |out| out.write_i64(version))
    })
}
