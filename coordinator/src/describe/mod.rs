//! DESCRIBE, with Cassandra's result columns. Run in order, the statements that it gives recreate the schema.

mod code;
mod element;

use std::sync::Arc;

pub(crate) use element::Element;
use gyre_cql::Error;
use gyre_cql::ast::{Describe, QualifiedName, Subject};
use gyre_cql::message::{Columns, Parameters, Response, Rows};
use gyre_model::CqlType::{self, Text};
use gyre_model::schema::{Keyspace, quoted};
use gyre_model::types::wire;
use gyre_ring::Metadata;
use md5::{Digest, Md5};

use crate::ddl::keyspace_of;
use crate::{Context, Coordinator, VIRTUAL_KEYSPACES};

impl Coordinator {
    pub fn describe(
        &self,
        statement: &Describe,
        keyspace_in_use: Option<&str>,
        parameters: &Parameters,
        context: &Context,
    ) -> Result<Response, Error> {
        let metadata = &context.metadata;
        if statement.subject == Subject::Cluster {
            return Ok(Response::Rows(cluster(metadata, keyspace_in_use)));
        }
        let elements = Catalog { coordinator: self, metadata, keyspace_in_use }.elements(&statement.subject)?;
        let names_only = {
            use Subject::*;
            matches!(statement.subject, Keyspaces | Tables | Types | Functions | Aggregates)
        };
        let columns = &["keyspace_name", "type", "name", "create_statement"][..if names_only { 3 } else { 4 }];
        let mut rows = result(columns.iter().map(|&name| (name, Text)));

        let mut listing = Md5::new();
        elements.iter().for_each(|element| {
            listing.update(format!("{:?}", (&element.keyspace().name, element.kind(), element.title())))
        });
        let listing = listing.finalize();
        let start = parameters.paging_state.as_deref().map_or(Ok(0), |state| resume(state, &listing))?;
        let page_size = parameters.page_size.map_or(usize::MAX, |size| size as usize);
        for element in elements.iter().skip(start).take(page_size) {
            let text =
                (!names_only).then(|| element.statement(statement.with_internals, self.services.default_index_scope));
            let names = [quoted(&element.keyspace().name).into(), element.kind().into(), element.title()];
            rows.push(names.into_iter().chain(text).map(Some::<String>));
        }
        let end = start + rows.count;
        rows.paging_state = (end < elements.len()).then(|| [&listing[..], &(end as u32).to_be_bytes()].concat());
        Ok(Response::Rows(rows))
    }
}

/// A paging state is a digest of the names of all rows, and how many were given. So other DDL does not disturb it.
fn resume(state: &[u8], listing: &[u8]) -> Result<usize, Error> {
    match state.split_last_chunk() {
        Some((paged, offset)) if paged == listing => Ok(u32::from_be_bytes(*offset) as usize),
        Some((paged, _)) if paged.len() == listing.len() => {
            Err(Error::invalid("The schema has changed since the previous page: run DESCRIBE again"))
        }
        _ => Err(Error::Protocol("Invalid value for the paging state: it does not come from a DESCRIBE".into())),
    }
}

fn result<'a>(columns: impl IntoIterator<Item = (&'a str, CqlType)>) -> Rows {
    Rows::new(Arc::new(Columns::of("system", "describe", columns)))
}

/// With a user's keyspace in use, it also gives the replicas of the range that ends at each token.
fn cluster(metadata: &Metadata, keyspace_in_use: Option<&str>) -> Rows {
    let mut columns = vec![("cluster", Text), ("partitioner", Text), ("snitch", Text)];
    let mut values =
        Vec::from([&metadata.cluster_name, "Murmur3Partitioner", "GossipingPropertyFileSnitch"].map(Vec::from));
    if let Some(placement) = keyspace_in_use.and_then(|keyspace| metadata.placement(keyspace)) {
        let tokens = metadata.members.iter().flat_map(|member| &member.tokens);
        let mut ranges: Vec<_> = tokens.map(|&token| (token.0.to_string(), placement.replicas(token))).collect();
        ranges.sort();
        let mut ownership = Vec::new();
        wire::put_collection(&mut ownership, ranges, |out, (token, replicas)| {
            let addresses =
                replicas.iter().filter_map(|&node| metadata.member(node)).map(|member| member.peer_address());
            wire::put(out, Some(token.as_bytes()));
            wire::put_with(out, |out| {
                wire::put_collection(out, addresses, |out, address| {
                    wire::put(out, Some(format!("/{address}").as_bytes()))
                });
            });
        });
        columns.push(("range_ownership", CqlType::map(Text, CqlType::list(Text))));
        values.push(ownership);
    }
    let mut rows = result(columns);
    rows.push(values.into_iter().map(Some));
    rows
}

/// The users' keyspaces and Gyre's own, as one connection sees them.
struct Catalog<'a> {
    coordinator: &'a Coordinator,
    metadata: &'a Metadata,
    keyspace_in_use: Option<&'a str>,
}

impl<'a> Catalog<'a> {
    fn elements(&self, subject: &Subject) -> Result<Vec<Element<'a>>, Error> {
        let of_kind = |kind| {
            let keyspaces =
                self.keyspace_in_use.map_or(Ok(self.all()), |name| self.keyspace(name).map(|one| vec![one]))?;
            let mut listed: Vec<_> =
                keyspaces.into_iter().flat_map(Element::all_of).filter(|element| element.kind() == kind).collect();
            listed.sort_by_key(|element| (&element.keyspace().name, element.name().to_lowercase()));
            Ok(listed)
        };
        match subject {
            Subject::Cluster => Ok(Vec::new()),
            Subject::Functions => of_kind("function"),
            Subject::Aggregates => of_kind("aggregate"),
            Subject::Observers => of_kind("observer"),
            Subject::Keyspaces => Ok(self.all().into_iter().map(Element::Keyspace).collect()),
            Subject::Tables => of_kind("table"),
            Subject::Types => of_kind("type"),
            Subject::Schema { full: false } => {
                Ok(self.metadata.schema.keyspaces.values().flat_map(Element::all_of).collect())
            }
            Subject::Schema { full: true } => {
                let stored =
                    self.all().into_iter().filter(|keyspace| !VIRTUAL_KEYSPACES.contains(&keyspace.name.as_str()));
                Ok(stored.flat_map(Element::all_of).collect())
            }
            Subject::Keyspace { name, only } => {
                let none = || Error::invalid("No keyspace has been specified: name one, or USE one");
                let keyspace = self.keyspace(name.as_deref().or(self.keyspace_in_use).ok_or_else(none)?)?;
                Ok(if *only { vec![Element::Keyspace(keyspace)] } else { Element::all_of(keyspace) })
            }
            Subject::Table(name) => self.named("Table", name, &["table"]),
            Subject::Index(name) => self.named("Index", name, &["index"]),
            Subject::Type(name) => self.named("Type", name, &["type"]),
            Subject::MaterializedView(name) => self.named("Materialized view", name, &[]),
            Subject::Function(name) => self.named("Function", name, &["function"]),
            Subject::Aggregate(name) => self.named("Aggregate", name, &["aggregate"]),
            Subject::Observer(name) => self.named("Observer", name, &["observer"]),
            Subject::Any(name) => match self.keyspace(&name.name) {
                Ok(keyspace) if name.keyspace.is_none() => Ok(Element::all_of(keyspace)),
                Err(missing) if name.keyspace.is_none() && self.keyspace_in_use.is_none() => Err(missing),
                _ => self.named("Table or index", name, &["table", "index"]),
            },
        }
    }

    /// The element of that name and of the first of `kinds` that has one. A table comes with its indexes and
    /// observers, and a function with its overloads.
    fn named(&self, what: &str, name: &QualifiedName, kinds: &[&str]) -> Result<Vec<Element<'a>>, Error> {
        let keyspace = self.keyspace(keyspace_of(name, self.keyspace_in_use)?)?;
        let all = Element::all_of(keyspace);
        match kinds
            .iter()
            .find_map(|&kind| all.iter().find(|element| element.kind() == kind && element.name() == name.name))
        {
            Some(Element::Table(_, table)) => Ok(Element::of_table(keyspace, table)),
            Some(first) => {
                Ok(all.iter().filter(|it| (it.kind(), it.name()) == (first.kind(), first.name())).copied().collect())
            }
            None => Err(Error::Invalid(format!(
                "{what} {} not found in keyspace {}",
                quoted(&name.name),
                quoted(&keyspace.name)
            ))),
        }
    }

    fn keyspace(&self, name: &str) -> Result<&'a Keyspace, Error> {
        let missing = || Error::Invalid(format!("Keyspace {} does not exist", quoted(name)));
        self.coordinator.keyspace(self.metadata, name).ok_or_else(missing)
    }

    fn all(&self) -> Vec<&'a Keyspace> {
        let own = self.coordinator.services.system.keyspaces().values();
        let mut all: Vec<_> = self.metadata.schema.keyspaces.values().chain(own).collect();
        all.sort_by_key(|keyspace| &keyspace.name);
        all
    }
}
