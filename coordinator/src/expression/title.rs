//! The names of result columns, which applications look values up by, so they are Cassandra's to the letter.

use gyre_cql::ast::{Expression, Literal, LiteralKind};

use super::Scope;
use super::stamps::Stamps;

impl Scope<'_> {
    /// What the column is called that `expression` selects.
    pub fn title(&self, expression: &Expression) -> String {
        use Expression::*;
        let list = |items: &[Expression]| items.iter().map(|item| self.title(item)).collect::<Vec<_>>().join(", ");
        let bound = |bound: &Option<Box<Expression>>| bound.as_ref().map(|key| self.title(key)).unwrap_or_default();
        let type_of = |name| self.table.position_of(name).map(|position| &self.table.columns()[position].cql_type);
        match expression {
            Null => "NULL".into(),
            Literal(literal) => of_literal(literal),
            Marker(_) => "?".into(),
            Column(name) => name.clone(),
            List(items) => format!("[{}]", list(items)),
            Set(items) => format!("{{{}}}", list(items)),
            Tuple(items) => format!("({})", list(items)),
            Map(entries) => {
                let entries = entries.iter().map(|(key, value)| format!("{}: {}", self.title(key), self.title(value)));
                format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
            }
            CountRows => "count".into(),
            Call(name, arguments) if super::function::is_users(name) => {
                format!("{}.{}({})", name.keyspace.as_ref().unwrap_or(&self.table.keyspace), name.name, list(arguments))
            }
            Call(name, arguments) => match (name.name.as_str(), &arguments[..]) {
                ("count", [Literal(_)]) => "count".into(),
                (name, _) if Stamps::named(name).is_some() => format!("{name}({})", list(arguments)),
                (name, _) => format!("system.{name}({})", list(arguments)),
            },
            Cast(inner, target) => match &**inner {
                Column(name) if type_of(name) == Some(target) => name.clone(),
                inner => format!("cast({} as {target})", self.title(inner)),
            },
            Hint(name, inner) => {
                format!(
                    "({}){}",
                    self.resolve(name).map(|hint| hint.to_string()).unwrap_or_default(),
                    self.title(inner)
                )
            }
            Negate(inner) => format!("-{}", self.title(inner)),
            Arithmetic(left, operator, right) => {
                format!("{} {} {}", self.title(left), operator.symbol(), self.title(right))
            }
            Field(inner, name) => format!("{}.{name}", self.title(inner)),
            Element(inner, key) => format!("{}[{}]", self.title(inner), self.title(key)),
            Slice(inner, first, last) => format!("{}[{}..{}]", self.title(inner), bound(first), bound(last)),
        }
    }
}

pub(super) fn of_literal(Literal { kind, text }: &Literal) -> String {
    match kind {
        LiteralKind::String => format!("'{text}'"),
        LiteralKind::Hex => format!("0x{text}"),
        _ => text.clone(),
    }
}
