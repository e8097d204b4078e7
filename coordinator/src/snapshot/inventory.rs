//! What the parts that nodes hold add up to.

use std::collections::{BTreeMap, BTreeSet};

use gyre_model::{Seconds, Span, Timestamp, TokenRange, key};
use gyre_ring::NodeId;
use gyre_ring::message::{PartDescription, SnapshotPart};

use crate::Context;

pub(super) struct Inventory<'a> {
    pub parts: Vec<(NodeId, SnapshotPart)>,
    /// A sentence for each node that did not answer.
    pub absences: String,
    pub context: &'a Context,
}

/// One table of one snapshot.
#[derive(Clone)]
pub(super) struct Saved<'a> {
    pub snapshot: &'a str,
    /// At least one. The same part may be on several nodes.
    pub parts: Vec<Part<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub node: NodeId,
    pub name: &'a str,
    pub disk_bytes: u64,
    pub description: &'a PartDescription,
}

/// One table of one snapshot, for an operator.
#[derive(Clone, Debug)]
pub struct SnapshotSummary {
    pub name: String,
    pub keyspace: String,
    pub table: String,
    pub taken_at: Timestamp,
    pub expires_at: Option<Seconds>,
    pub parts: usize,
    /// Files that the table still uses count too.
    pub disk_bytes: u64,
    /// Whether every token is in some part.
    pub complete: bool,
}

impl Inventory<'_> {
    /// In the order of their names.
    pub fn tables(&self) -> Vec<Saved<'_>> {
        let mut tables = BTreeMap::<_, Vec<Part<'_>>>::new();
        for (node, SnapshotPart { snapshot, name, disk_bytes, description }) in &self.parts {
            if let Ok(description) = description {
                let key = (snapshot, &description.table.keyspace, &description.table.name);
                tables.entry(key).or_default().push(Part { node: *node, name, disk_bytes: *disk_bytes, description });
            }
        }
        tables.into_iter().map(|((snapshot, ..), parts)| Saved { snapshot, parts }).collect()
    }

    /// A sentence for each part that cannot be read, or could not be written.
    pub fn unusable(&self) -> impl Iterator<Item = String> {
        self.parts.iter().filter_map(|(node, part)| {
            let (cause, node) = (part.description.as_ref().err()?, self.context.name_of(*node));
            Some(format!("Snapshot {} lacks a part on node {node}: {cause}.", part.snapshot))
        })
    }
}

impl<'a> Saved<'a> {
    /// That of the node which knew the latest schema.
    pub fn description(&self) -> &'a PartDescription {
        self.parts.iter().map(|part| part.description).max_by_key(|it| it.epoch).expect("it has a part")
    }

    /// Whether its parts are of different tables or times, and only share names.
    pub fn is_mixed(&self) -> bool {
        let identity =
            |it: &PartDescription| (it.table.uuid, it.table.id, it.expires_at.is_none().then_some(it.taken_at));
        self.parts.iter().any(|part| identity(part.description) != identity(self.parts[0].description))
    }

    /// The tokens that no part answers for.
    pub fn missing(&self) -> Vec<TokenRange> {
        let mut covered: Vec<Span> = self.parts.iter().flat_map(|part| part.description.spans.clone()).collect();
        Span::normalize(&mut covered);
        let range = |span: Span| TokenRange { start: key::token(&span.start), end: key::token(&span.end) };
        key::token_span(TokenRange::ALL).without(&covered).into_iter().map(range).collect()
    }

    /// Whether some token has so few of its replicas here that they may all lack a write which a quorum had.
    pub fn is_thin(&self) -> bool {
        let parts: BTreeMap<_, _> = self.parts.iter().map(|part| (part.name, &part.description.spans)).collect();
        let all = key::token_span(TokenRange::ALL);
        let ends: BTreeSet<_> = parts.values().copied().flatten().map(|span| &span.end).chain([&all.start]).collect();
        let copies = |bound: &[u8]| parts.values().filter(|spans| Span::any_contains(spans, bound)).count() as u32;
        let enough = self.description().replicas.div_ceil(2);
        ends.into_iter().any(|end| *end != all.end && (1..enough).contains(&copies(end)))
    }

    /// Whether it was left by dropping a table that, as far as is known, was empty.
    pub fn is_needless(&self) -> bool {
        self.parts.iter().all(|part| part.disk_bytes == 0 && part.description.expires_at.is_some())
    }

    pub fn summary(&self) -> SnapshotSummary {
        let descriptions = || self.parts.iter().map(|part| part.description);
        let PartDescription { table, taken_at, .. } = self.description();
        SnapshotSummary {
            name: self.snapshot.into(),
            keyspace: table.keyspace.clone(),
            table: table.name.clone(),
            taken_at: descriptions().map(|it| it.taken_at).fold(*taken_at, Ord::min),
            expires_at: descriptions().filter_map(|it| it.expires_at).min(),
            parts: self.parts.len(),
            disk_bytes: self.parts.iter().map(|part| part.disk_bytes).sum(),
            complete: !self.is_mixed() && self.missing().is_empty(),
        }
    }
}
