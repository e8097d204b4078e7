//! From types as statements write them to [`CqlType`]s.

use std::sync::Arc;

use gyre_cql::Error;
use gyre_cql::ast::{QualifiedName, TypeName};
use gyre_model::CqlType;
use gyre_model::schema::{Keyspace, quoted};
use gyre_model::types::UserType;

use super::draft::refuse;
use super::options::short_class;

/// How deep types may nest, counting those inside user types.
const MAX_TYPE_DEPTH: usize = 64;
/// How many types a table or a user type may consist of, counting those inside a user type each time it is used.
const MAX_TYPE_PARTS: usize = 32_768;

/// The type that `name` stands for in a statement on `keyspace`.
pub fn resolve_type(name: &TypeName, keyspace: &Keyspace) -> Result<CqlType, Error> {
    Resolver::new(keyspace).resolve(name)
}

/// Resolves the types of one table or user type, which share one limit on their size.
pub(super) struct Resolver<'a> {
    keyspace: &'a Keyspace,
    parts: usize,
}

impl<'a> Resolver<'a> {
    pub fn new(keyspace: &'a Keyspace) -> Self {
        Self { keyspace, parts: 0 }
    }

    pub fn resolve(&mut self, name: &TypeName) -> Result<CqlType, Error> {
        self.nested(name, false, 0)
    }

    /// Counts types that are resolved already against the limits.
    pub fn count<'t>(&mut self, types: impl IntoIterator<Item = &'t CqlType>) -> Result<(), Error> {
        types.into_iter().try_for_each(|cql_type| self.count_at(cql_type, 0))
    }

    /// The type of a column.
    pub fn column(&mut self, name: &TypeName) -> Result<CqlType, Error> {
        let resolved = self.resolve(name)?;
        if let CqlType::User { definition, frozen: false } = &resolved
            && self.keyspace.types[&definition.name].fields.iter().any(|(_, field)| field.is_multi_cell())
        {
            refuse!("Type {resolved} has a collection that is not frozen, so a column needs frozen<{resolved}>");
        }
        Ok(resolved)
    }

    /// The type of a field of a user type, as it is declared.
    pub fn field(&mut self, name: &TypeName) -> Result<CqlType, Error> {
        match self.resolve(name)? {
            CqlType::Counter => refuse!("A user type cannot contain a counter: use bigint"),
            inner @ CqlType::User { frozen: false, .. } => refuse!("Inside a user type, write frozen<{inner}>"),
            resolved => Ok(resolved),
        }
    }

    fn nested(&mut self, name: &TypeName, frozen: bool, depth: usize) -> Result<CqlType, Error> {
        self.add_part(depth)?;
        let resolved = match name {
            TypeName::Native(native) => native.clone(),
            TypeName::Class(class) => class_type(class)?,
            TypeName::Frozen(inner) => match self.nested(inner, true, depth)? {
                native if CqlType::NATIVE.iter().any(|(_, known)| *known == native) => {
                    return Err(Error::Syntax(format!(
                        "Only collections, tuples and user types can be frozen, not {native}"
                    )));
                }
                container => container,
            },
            TypeName::List(element) => CqlType::list(self.element(element, frozen, depth)?),
            TypeName::Set(element) => CqlType::set(self.ordered_element(element, frozen, depth)?),
            TypeName::Map(key, value) => {
                CqlType::map(self.ordered_element(key, frozen, depth)?, self.element(value, frozen, depth)?)
            }
            TypeName::Tuple(elements) => {
                let elements = elements.iter().map(|element| self.element(element, true, depth));
                CqlType::Tuple(elements.collect::<Result<_, _>>()?)
            }
            TypeName::Vector(_, 0) => refuse!("A vector needs at least one dimension"),
            TypeName::Vector(element, dimension) => {
                CqlType::Vector { element: Arc::new(self.element(element, true, depth)?), dimension: *dimension }
            }
            TypeName::User(name) => {
                let declared = self.user_type(name)?;
                declared.fields.iter().try_for_each(|(_, field)| self.count_at(field, depth + 1))?;
                CqlType::User { definition: in_use(declared), frozen: false }
            }
        };
        Ok(if frozen { resolved.frozen() } else { resolved })
    }

    fn element(&mut self, name: &TypeName, frozen: bool, depth: usize) -> Result<CqlType, Error> {
        match self.nested(name, frozen, depth + 1)? {
            CqlType::Counter => refuse!("A counter cannot be inside another type: use bigint"),
            element if element.is_multi_cell() => refuse!("Inside a collection, write frozen<{element}>"),
            element => Ok(element),
        }
    }

    fn ordered_element(&mut self, name: &TypeName, frozen: bool, depth: usize) -> Result<CqlType, Error> {
        match self.element(name, frozen, depth)? {
            CqlType::Duration => refuse!("Durations have no order, so they cannot be in a set or be a map's keys"),
            element => Ok(element),
        }
    }

    fn user_type(&self, name: &QualifiedName) -> Result<&'a UserType, Error> {
        let home = quoted(&self.keyspace.name);
        if name.keyspace.as_ref().is_some_and(|other| *other != self.keyspace.name) {
            refuse!("Type {name} cannot be used in keyspace {home}: create it there");
        }
        match self.keyspace.types.get(&name.name) {
            Some(declared) => Ok(declared),
            None => refuse!("Unknown type {home}.{}: check its spelling, or CREATE TYPE first", quoted(&name.name)),
        }
    }

    fn count_at(&mut self, cql_type: &CqlType, depth: usize) -> Result<(), Error> {
        self.add_part(depth)?;
        cql_type.inner_types().try_for_each(|inner| self.count_at(inner, depth + 1))
    }

    fn add_part(&mut self, depth: usize) -> Result<(), Error> {
        self.parts += 1;
        if depth > MAX_TYPE_DEPTH {
            refuse!("Types may nest at most {MAX_TYPE_DEPTH} deep, counting those inside user types");
        }
        if self.parts > MAX_TYPE_PARTS {
            refuse!(
                "A table or type may have at most {MAX_TYPE_PARTS} columns, fields and elements, counting those inside user types"
            );
        }
        Ok(())
    }
}

/// A user type as values have it: whatever it was declared with, each field is one frozen value.
pub(super) fn in_use(declared: &UserType) -> Arc<UserType> {
    let mut definition = declared.clone();
    definition.fields.iter_mut().for_each(|(_, field)| *field = field.clone().frozen());
    Arc::new(definition)
}

/// `cql_type` with each user type in it replaced by what `replace` makes of it, innermost first.
pub(super) fn map_user_types(cql_type: &CqlType, replace: &impl Fn(Arc<UserType>, bool) -> CqlType) -> CqlType {
    let inner = |inner: &CqlType| map_user_types(inner, replace);
    let mut mapped = cql_type.clone();
    match &mut mapped {
        CqlType::List { element, .. } | CqlType::Set { element, .. } | CqlType::Vector { element, .. } => {
            *element = Arc::new(inner(element));
        }
        CqlType::Map { key, value, .. } => (*key, *value) = (Arc::new(inner(key)), Arc::new(inner(value))),
        CqlType::Tuple(elements) => *elements = elements.iter().map(inner).collect(),
        CqlType::User { definition, frozen } => {
            Arc::make_mut(definition).fields.iter_mut().for_each(|(_, field)| *field = inner(field));
            return replace(definition.clone(), *frozen);
        }
        _ => {}
    }
    mapped
}

/// Old schemas name some native types by Cassandra's classes.
fn class_type(class: &str) -> Result<CqlType, Error> {
    let name = match short_class(class, "org.apache.cassandra.db.marshal.").strip_suffix("Type").unwrap_or_default() {
        "UTF8" => "text",
        "Bytes" => "blob",
        "Byte" => "tinyint",
        "Short" => "smallint",
        "Int32" => "int",
        "Long" => "bigint",
        "Integer" => "varint",
        "CounterColumn" => "counter",
        "InetAddress" => "inet",
        "SimpleDate" => "date",
        "Date" => "timestamp",
        same => same,
    };
    CqlType::native(name)
        .ok_or_else(|| Error::Syntax(format!("Custom type '{class}' is not supported: use a CQL type")))
}
