//! The parts of a schema, and the statement that creates each, laid out as Cassandra does it.

use std::collections::BTreeSet;

use gyre_model::schema::{
    Function, Index, IndexKind, IndexScope, Keyspace, Observer, OptionValue, UserAggregate, quoted,
};
use gyre_model::types::UserType;
use gyre_model::types::text::{map_literal, string_literal};
use gyre_model::{Column, ColumnKind, CqlType, Table};

use super::code;
use crate::VIRTUAL_KEYSPACES;

#[derive(Clone, Copy)]
pub(crate) enum Element<'a> {
    Keyspace(&'a Keyspace),
    Type(&'a Keyspace, &'a UserType),
    Table(&'a Keyspace, &'a Table),
    Index(&'a Keyspace, &'a Table, &'a Index),
    Function(&'a Keyspace, &'a Function),
    Aggregate(&'a Keyspace, &'a UserAggregate),
    Observer(&'a Keyspace, Option<&'a Table>, &'a Observer),
}

impl<'a> Element<'a> {
    /// A keyspace and all that it holds, each after what it needs.
    pub fn all_of(keyspace: &'a Keyspace) -> Vec<Self> {
        let (mut elements, mut seen) = (vec![Self::Keyspace(keyspace)], BTreeSet::new());
        keyspace.types.keys().for_each(|name| push_type(keyspace, name, &mut seen, &mut elements));
        elements.extend(keyspace.functions.iter().map(|function| Self::Function(keyspace, function)));
        elements.extend(keyspace.aggregates.iter().map(|aggregate| Self::Aggregate(keyspace, aggregate)));
        let mut tables: Vec<_> = keyspace.tables.values().collect();
        tables.sort_by_key(|table| table.name.to_lowercase());
        elements.extend(tables.into_iter().flat_map(|table| Self::of_table(keyspace, table)));
        elements.extend(keyspace.observers.values().map(|observer| Self::Observer(keyspace, None, observer)));
        elements
    }

    pub fn of_table(keyspace: &'a Keyspace, table: &'a Table) -> Vec<Self> {
        let mut elements = vec![Self::Table(keyspace, table)];
        elements.extend(table.indexes.iter().map(|index| Self::Index(keyspace, table, index)));
        // Where analyzers compete for a column the oldest index decides, so those must be recreated in their order.
        let competing = |a: &Index, b: &Index| a.terms.column == b.terms.column && a.id != b.id;
        let analyzed = || table.indexes.iter().filter(|index| index.terms.analyzer.is_some());
        if !analyzed().any(|a| analyzed().any(|b| competing(a, b))) {
            elements[1..].sort_by_key(|index| index.name().to_lowercase());
        }
        elements.extend(table.observers.iter().map(|observer| Self::Observer(keyspace, Some(table), observer)));
        elements
    }

    pub fn keyspace(&self) -> &'a Keyspace {
        let (Self::Keyspace(keyspace)
        | Self::Type(keyspace, _)
        | Self::Table(keyspace, _)
        | Self::Index(keyspace, ..)
        | Self::Function(keyspace, _)
        | Self::Aggregate(keyspace, _)
        | Self::Observer(keyspace, ..)) = self;
        keyspace
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Keyspace(_) => "keyspace",
            Self::Type(..) => "type",
            Self::Table(..) => "table",
            Self::Index(..) => "index",
            Self::Function(..) => "function",
            Self::Aggregate(..) => "aggregate",
            Self::Observer(..) => "observer",
        }
    }

    pub fn name(&self) -> &'a str {
        match self {
            Self::Keyspace(keyspace) => &keyspace.name,
            Self::Type(_, user_type) => &user_type.name,
            Self::Table(_, table) => &table.name,
            Self::Index(.., index) => &index.name,
            Self::Function(_, Function { signature, .. }) | Self::Aggregate(_, UserAggregate { signature, .. }) => {
                &signature.name
            }
            Self::Observer(.., observer) => &observer.name,
        }
    }

    /// Its name as CQL writes it, with the types of any arguments.
    pub fn title(&self) -> String {
        match self {
            Self::Function(_, Function { signature, .. }) | Self::Aggregate(_, UserAggregate { signature, .. }) => {
                format!("{}({})", quoted(&signature.name), signature.argument_types().join(", "))
            }
            _ => quoted(self.name()).into(),
        }
    }

    /// The internals of a table are its id and its dropped columns.
    pub fn statement(&self, with_internals: bool, cluster_scope: IndexScope) -> String {
        let is_virtual = VIRTUAL_KEYSPACES.contains(&self.keyspace().name.as_str());
        match *self {
            Self::Keyspace(keyspace) if is_virtual => for_reference("Keyspace", &keyspace.name, ""),
            Self::Table(_, table) if is_virtual => {
                let comment = options(table).filter(|option| option.starts_with("comment")).collect::<String>();
                for_reference("Table", &table.to_string(), &format!(" {} WITH {comment}", columns(table, &[])))
            }
            Self::Keyspace(keyspace) => create_keyspace(keyspace),
            Self::Type(_, user_type) => create_type(user_type),
            Self::Table(_, table) => create_table(table, with_internals),
            Self::Function(_, function) => code::create_function(function),
            Self::Aggregate(_, aggregate) => code::create_aggregate(aggregate),
            Self::Observer(_, table, observer) => code::create_observer(table, observer),
            Self::Index(keyspace, table, index) => {
                create_index(table, index, keyspace.settings.default_index_scope.unwrap_or(cluster_scope))
            }
        }
    }
}

fn push_type<'a>(keyspace: &'a Keyspace, name: &str, seen: &mut BTreeSet<&'a str>, elements: &mut Vec<Element<'a>>) {
    let user_type = &keyspace.types[name];
    if seen.insert(&user_type.name) {
        let mut pending: Vec<&CqlType> = user_type.fields.iter().rev().map(|(_, field)| field).collect();
        while let Some(cql_type) = pending.pop() {
            match cql_type {
                CqlType::User { definition, .. } => push_type(keyspace, &definition.name, seen, elements),
                _ => pending.extend(cql_type.inner_types()),
            }
        }
        elements.push(Element::Type(keyspace, user_type));
    }
}

fn for_reference(kind: &str, name: &str, structure: &str) -> String {
    let (lower, upper) = (kind.to_lowercase(), kind.to_uppercase());
    format!(
        "/*\nWarning: {kind} {name} is a virtual {lower} and cannot be recreated with CQL.\n\
         Structure, for reference:\nVIRTUAL {upper} {name}{structure};\n*/"
    )
}

fn create_keyspace(Keyspace { name, settings, .. }: &Keyspace) -> String {
    let class = ("class".to_owned(), settings.replication.class().to_owned());
    let replication = map_literal([class].into_iter().chain(settings.replication.factors()));
    let scope = settings.default_index_scope.map(|scope| format!(" AND default_index_scope = '{}'", scope.name()));
    format!(
        "CREATE KEYSPACE {} WITH replication = {replication}  AND durable_writes = {}{};",
        quoted(name),
        settings.durable_writes,
        scope.unwrap_or_default()
    )
}

fn create_type(user_type: &UserType) -> String {
    let fields = user_type.fields.iter().map(|(name, field)| format!("    {} {field}", quoted(name)));
    format!("CREATE TYPE {}.{user_type} (\n{}\n);", quoted(&user_type.keyspace), join(fields, ",\n"))
}

fn create_table(table: &Table, with_internals: bool) -> String {
    let dropped = if with_internals { &table.dropped[..] } else { &[] };
    let successor = |dropped: &Column| table.position_of(&dropped.name).map(|position| &table.columns()[position]);
    let gone: Vec<_> = dropped.iter().map(|(column, _)| column).filter(|column| successor(column).is_none()).collect();

    let direction =
        |column: &Column| format!("{} {}", quoted(&column.name), if column.descending { "DESC" } else { "ASC" });
    let order = join(table.clustering().iter().map(direction), ", ");
    let id = with_internals.then(|| format!("ID = {}", table.uuid));
    let order = (!order.is_empty()).then(|| format!("CLUSTERING ORDER BY ({order})"));
    let with = join(id.into_iter().chain(order).chain(options(table)), "\n    AND ");

    let mut text = format!("CREATE TABLE {table} {} WITH {with};", columns(table, &gone));
    for (column, millis) in dropped {
        text += &format!("\nALTER TABLE {table} DROP {} USING TIMESTAMP {};", quoted(&column.name), millis * 1000);
        text.extend(successor(column).map(|column| format!("\nALTER TABLE {table} ADD {};", declaration(column))));
    }
    text
}

/// The part in parentheses.
fn columns(table: &Table, dropped: &[&Column]) -> String {
    let mut columns: Vec<_> = table.columns().iter().collect();
    columns.sort_by_key(|column| (column.kind, column.cql_type.is_multi_cell()));
    let mut lines: Vec<_> = columns.iter().chain(dropped).copied().map(declaration).collect();
    let names = |columns: &[Column]| columns.iter().map(|column| quoted(&column.name).into_owned()).collect::<Vec<_>>();
    let (mut key, clustering) = (names(table.partition_key()), names(table.clustering()));
    if key.len() + clustering.len() == 1 {
        lines[0] += " PRIMARY KEY";
    } else {
        if key.len() > 1 {
            key = vec![format!("({})", key.join(", "))];
        }
        lines.push(format!("PRIMARY KEY ({})", [key, clustering].concat().join(", ")));
    }
    format!("(\n    {}\n)", lines.join(",\n    "))
}

fn declaration(column: &Column) -> String {
    let kind = if column.kind == ColumnKind::Static { " static" } else { "" };
    format!("{} {}{kind}", quoted(&column.name), column.cql_type)
}

fn options(table: &Table) -> impl Iterator<Item = String> {
    table.options.shown().into_iter().chain(table.options.shown_own()).map(|(name, cql_type, value)| match value {
        OptionValue::Map(entries) => format!("{name} = {}", map_literal(entries)),
        OptionValue::Scalar(text) if cql_type.is_text() => format!("{name} = {}", string_literal(&text)),
        OptionValue::Scalar(text) => format!("{name} = {text}"),
    })
}

fn create_index(table: &Table, index: &Index, default_scope: IndexScope) -> String {
    let mut options = index.options.clone();
    if default_scope == IndexScope::Partition {
        options.entry("scope".into()).or_insert_with(|| IndexScope::Cluster.name().into());
    }
    let class = index.class_name.as_deref().filter(|_| index.kind != IndexKind::Classic);
    let (custom, using) =
        class.map_or(("", String::new()), |class| ("CUSTOM ", format!(" USING {}", string_literal(class))));
    let with = if options.is_empty() { String::new() } else { format!(" WITH OPTIONS = {}", map_literal(options)) };
    format!("CREATE {custom}INDEX {} ON {table} ({}){using}{with};", quoted(&index.name), index.target(table))
}

fn join(parts: impl Iterator<Item = String>, separator: &str) -> String {
    parts.collect::<Vec<_>>().join(separator)
}
