//! What all nodes agree on: the members and the schema, at one point of the metadata log.

use std::collections::BTreeMap;
use std::sync::Arc;

use gyre_model::schema::{Replication, SchemaEdit};
use gyre_model::{Schema, Table, TableId};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Member, NodeId, Placement};

/// Counts the changes that have been applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// One entry of the metadata log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// Makes the ring. Only the first has any effect.
    Found { cluster_name: String, cluster_id: Uuid, members: Vec<Member> },
    /// Applies only to the schema that its author checked it against, so concurrent DDL is put in one order.
    Schema { based_on: Uuid, version: Uuid, edits: Vec<SchemaEdit> },
}

/// A change was made for metadata that has changed since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("another change came first")]
pub struct Conflict;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Metadata {
    pub epoch: Epoch,
    pub cluster_name: String,
    pub cluster_id: Uuid,
    pub members: Vec<Member>,
    pub schema: Schema,
    /// Derived from the rest.
    #[serde(skip)]
    tables: BTreeMap<TableId, Placed>,
    #[serde(skip)]
    placements: BTreeMap<Replication, Arc<Placement>>,
}

/// A user's table and where its partitions are.
#[derive(Clone, Debug)]
pub struct Placed {
    pub table: Arc<Table>,
    pub placement: Arc<Placement>,
}

impl Metadata {
    /// The metadata at the next epoch. It depends on nothing but `self` and `change`.
    pub fn apply(&self, change: Change) -> Result<Self, Conflict> {
        let mut next = self.clone();
        match change {
            Change::Found { cluster_name, cluster_id, members } if self.members.is_empty() => {
                (next.cluster_name, next.cluster_id, next.members) = (cluster_name, cluster_id, members);
                next.schema.version = cluster_id;
                next.placements.clear();
            }
            Change::Schema { based_on, version, edits } if based_on == self.schema.version => {
                next.schema.version = version;
                edits.into_iter().for_each(|edit| next.schema.apply(edit));
            }
            _ => return Err(Conflict),
        }
        next.epoch.0 += 1;
        Ok(next.derived())
    }

    pub fn nodes(&self) -> Vec<NodeId> {
        self.members.iter().map(|member| member.id).collect()
    }

    pub fn member(&self, id: NodeId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn table(&self, id: TableId) -> Option<&Placed> {
        self.tables.get(&id)
    }

    pub fn placement(&self, keyspace: &str) -> Option<&Arc<Placement>> {
        self.placements.get(&self.schema.keyspaces.get(keyspace)?.settings.replication)
    }

    fn derived(mut self) -> Self {
        let known = std::mem::take(&mut self.placements);
        self.tables.clear();
        for keyspace in self.schema.keyspaces.values() {
            let replication = &keyspace.settings.replication;
            let placement = self.placements.entry(replication.clone()).or_insert_with(|| {
                known.get(replication).cloned().unwrap_or_else(|| Arc::new(Placement::new(&self.members, replication)))
            });
            let placed = |table: &Arc<Table>| (table.id, Placed { table: table.clone(), placement: placement.clone() });
            self.tables.extend(keyspace.tables.values().map(placed));
        }
        self
    }
}

impl Serialize for Metadata {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer).map(Self::derived)
    }
}
