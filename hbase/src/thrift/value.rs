//! Thrift values of any shape, read and written through the library's codecs.

use thrift::protocol::TStructIdentifier;
use thrift::protocol::{TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TType};
use thrift::{ProtocolErrorKind, new_protocol_error};

/// With the size of a message, this bounds the memory that it takes once read.
const MAX_VALUES: usize = 8 << 20;
const MAX_NESTING: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Bool(bool),
    I8(i8),
    I32(i32),
    I64(i64),
    Bytes(Vec<u8>),
    /// The type of its elements is needed even if there are none.
    List(TType, Vec<Value>),
    /// From strings to structs. Other entries are left out when it is read.
    Map(Vec<(Vec<u8>, Fields)>),
    Struct(Fields),
    /// Of a type that HBase's calls have no use for.
    Unused,
}

/// A struct's fields, by their ids.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(pub Vec<(i16, Value)>);

impl Fields {
    pub fn read(input: &mut impl TInputProtocol) -> thrift::Result<Self> {
        Reader { input, values: 0 }.fields(0)
    }

    pub fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        write_struct(out, |out| {
            self.0.iter().try_for_each(|(id, value)| write_field(out, *id, value.kind(), |out| value.write(out)))
        })
    }

    /// A field that is absent, or has another type, is taken as not set. So Thrift's own code does.
    pub fn get(&self, id: i16) -> &Value {
        self.0.iter().find(|(own, _)| *own == id).map_or(&Value::Unused, |(_, value)| value)
    }
}

impl<const N: usize> From<[(i16, Value); N]> for Fields {
    fn from(fields: [(i16, Value); N]) -> Self {
        Self(fields.into())
    }
}

impl Value {
    pub fn of(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Bytes(bytes.into())
    }

    pub fn flag(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub fn int(&self) -> Option<i32> {
        if let Self::I32(number) = self { Some(*number) } else { None }
    }

    pub fn long(&self) -> Option<i64> {
        if let Self::I64(number) = self { Some(*number) } else { None }
    }

    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    pub fn list(&self) -> &[Self] {
        if let Self::List(_, elements) = self { elements } else { &[] }
    }

    pub fn get(&self, id: i16) -> &Self {
        if let Self::Struct(fields) = self { fields.get(id) } else { &Self::Unused }
    }

    pub(super) fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Bytes(_) => TType::String,
            Self::List(..) => TType::List,
            Self::Map(_) => TType::Map,
            Self::Struct(_) | Self::Unused => TType::Struct,
        }
    }

    pub(super) fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(flag) => out.write_bool(*flag),
            Self::I8(number) => out.write_i8(*number),
            Self::I32(number) => out.write_i32(*number),
            Self::I64(number) => out.write_i64(*number),
            Self::Bytes(bytes) => out.write_bytes(bytes),
            Self::List(kind, elements) => write_list(out, *kind, elements.iter(), |out, element| element.write(out)),
            Self::Map(entries) => write_map(out, entries.iter(), |out, (key, fields)| {
                out.write_bytes(key)?;
                fields.write(out)
            }),
            Self::Struct(fields) => fields.write(out),
            Self::Unused => Fields::default().write(out),
        }
    }
}

struct Reader<'a, P> {
    input: &'a mut P,
    values: usize,
}

impl<P: TInputProtocol> Reader<'_, P> {
    fn fields(&mut self, depth: usize) -> thrift::Result<Fields> {
        let mut fields = Vec::new();
        self.input.read_struct_begin()?;
        while let TFieldIdentifier { field_type, id: Some(id), .. } = self.input.read_field_begin()?
            && field_type != TType::Stop
        {
            fields.push((id, self.value(field_type, depth + 1)?));
            self.input.read_field_end()?;
        }
        self.input.read_struct_end().map(|()| Fields(fields))
    }

    fn value(&mut self, kind: TType, depth: usize) -> thrift::Result<Value> {
        self.values += 1;
        if self.values > MAX_VALUES || depth > MAX_NESTING {
            let limits = format!("a message may have {MAX_VALUES} values, nested {MAX_NESTING} deep");
            return Err(new_protocol_error(ProtocolErrorKind::SizeLimit, limits));
        }
        Ok(match kind {
            TType::Bool => Value::Bool(self.input.read_bool()?),
            TType::I08 => Value::I8(self.input.read_i8()?),
            TType::I32 => Value::I32(self.input.read_i32()?),
            TType::I64 => Value::I64(self.input.read_i64()?),
            TType::String => Value::Bytes(self.input.read_bytes()?),
            TType::Struct => Value::Struct(self.fields(depth)?),
            TType::List => {
                let TListIdentifier { element_type, size } = self.input.read_list_begin()?;
                let mut elements = Vec::with_capacity(size.clamp(0, 64) as usize);
                for _ in 0..size {
                    elements.push(self.value(element_type, depth + 1)?);
                }
                self.input.read_list_end().map(|()| Value::List(element_type, elements))?
            }
            TType::Map => {
                let (TMapIdentifier { key_type, value_type, size }, mut entries) =
                    (self.input.read_map_begin()?, vec![]);
                let (key_type, value_type) = (key_type.unwrap_or(TType::Stop), value_type.unwrap_or(TType::Stop));
                for _ in 0..size {
                    if let (Value::Bytes(key), Value::Struct(fields)) =
                        (self.value(key_type, depth + 1)?, self.value(value_type, depth + 1)?)
                    {
                        entries.push((key, fields));
                    }
                }
                self.input.read_map_end().map(|()| Value::Map(entries))?
            }
            _ => self.input.skip(kind).map(|()| Value::Unused)?,
        })
    }
}

pub(super) fn write_struct(
    out: &mut dyn TOutputProtocol,
    fields: impl FnOnce(&mut dyn TOutputProtocol) -> thrift::Result<()>,
) -> thrift::Result<()> {
    out.write_struct_begin(&TStructIdentifier { name: String::new() })?;
    fields(out)?;
    out.write_field_stop()?;
    out.write_struct_end()
}

pub(super) fn write_field(
    out: &mut dyn TOutputProtocol,
    id: i16,
    field_type: TType,
    value: impl FnOnce(&mut dyn TOutputProtocol) -> thrift::Result<()>,
) -> thrift::Result<()> {
    out.write_field_begin(&TFieldIdentifier { name: None, field_type, id: Some(id) })?;
    value(out)?;
    out.write_field_end()
}

pub(super) fn write_list<T>(
    out: &mut dyn TOutputProtocol,
    kind: TType,
    mut elements: impl ExactSizeIterator<Item = T>,
    write: impl Fn(&mut dyn TOutputProtocol, T) -> thrift::Result<()>,
) -> thrift::Result<()> {
    out.write_list_begin(&TListIdentifier::new(kind, elements.len() as i32))?;
    elements.try_for_each(|element| write(out, element))?;
    out.write_list_end()
}

/// From strings to structs.
pub(super) fn write_map<T>(
    out: &mut dyn TOutputProtocol,
    mut entries: impl ExactSizeIterator<Item = T>,
    write: impl Fn(&mut dyn TOutputProtocol, T) -> thrift::Result<()>,
) -> thrift::Result<()> {
    out.write_map_begin(&TMapIdentifier::new(TType::String, TType::Struct, entries.len() as i32))?;
    entries.try_for_each(|entry| write(out, entry))?;
    out.write_map_end()
}
