//! What all nodes agree on: the members, the schema and the roles, at one point of the metadata log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gyre_model::access::{Caller, RoleEdit, Roles};
use gyre_model::schema::{Replication, SchemaEdit};
use gyre_model::{Schema, Table, TableId};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Goal, Member, Move, NodeId, Placement, Stage, Step};

/// Counts the changes that have been applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// One entry of the metadata log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    /// Makes the ring. Only the first has any effect.
    Found {
        cluster_name: String,
        cluster_id: Uuid,
        members: Vec<Member>,
    },
    /// Applies only to the schema that its author checked it against, so concurrent DDL is put in one order.
    Schema {
        based_on: Uuid,
        version: Uuid,
        edits: Vec<SchemaEdit>,
        /// Is given every permission on what the edits create.
        author: Caller,
    },
    Ring(Step),
    /// Applies only to the version of the roles that its author checked it against.
    Roles {
        based_on: u64,
        edit: RoleEdit,
        author: Caller,
    },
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
    /// The last epoch at which replicas changed. They refuse a request that was planned before it.
    pub placed_at: Epoch,
    pub members: Vec<Member>,
    /// Former members whose ranges have no other replica in their place yet. No placement names them.
    pub lost: Vec<Member>,
    /// Every former member. None comes back.
    pub departed: BTreeSet<NodeId>,
    pub moving: Option<Move>,
    pub waiting: Vec<Goal>,
    pub schema: Schema,
    pub roles: Arc<Roles>,
    /// Derived from the rest.
    #[serde(skip)]
    tables: BTreeMap<TableId, Placed>,
    #[serde(skip)]
    placements: BTreeMap<String, Arc<Placement>>,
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
        next.epoch.0 += 1;
        match change {
            Change::Found { cluster_name, cluster_id, members } if self.members.is_empty() => {
                (next.cluster_name, next.cluster_id, next.members) = (cluster_name, cluster_id, members);
                next.schema.version = cluster_id;
            }
            Change::Schema { based_on, version, edits, author } if based_on == self.schema.version => {
                next.schema.version = version;
                edits.into_iter().for_each(|edit| next.edit_schema(edit));
                if let Some(roles) = self.roles.following(&self.schema, &next.schema, author) {
                    next.roles = roles.into();
                }
            }
            Change::Roles { based_on, edit, author } if based_on == self.roles.version => {
                next.roles = self.roles.edited(edit, author).into();
            }
            Change::Ring(step) => next.take_step(step)?,
            _ => return Err(Conflict),
        }
        Ok(next.derived())
    }

    pub fn nodes(&self) -> Vec<NodeId> {
        self.members.iter().map(|member| member.id).collect()
    }

    pub fn member(&self, id: NodeId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn named(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }

    /// The members that have tokens.
    pub fn owners(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_owner())
    }

    pub fn is_owner(&self, id: NodeId) -> bool {
        self.member(id).is_some_and(Member::is_owner)
    }

    pub fn table(&self, id: TableId) -> Option<&Placed> {
        self.tables.get(&id)
    }

    pub fn placement(&self, keyspace: &str) -> Option<&Arc<Placement>> {
        self.placements.get(keyspace)
    }

    /// All that have tokens, lost or not.
    pub(crate) fn holders(&self) -> Vec<Member> {
        self.owners().chain(&self.lost).cloned().collect()
    }

    pub(crate) fn place(&self, holders: &[Member], replication: &Replication) -> Placement {
        Placement::new(holders, replication).retaining(|node| !self.departed.contains(node))
    }

    fn derived(mut self) -> Self {
        let (holders, known) = (self.holders(), std::mem::take(&mut self.placements));
        let side = self.moving.as_ref().filter(|moving| moving.stage > Stage::Preparing).map(|moving| &moving.other);
        let (mut shared, mut placements, mut tables) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (name, keyspace) in &self.schema.keyspaces {
            let read = &keyspace.settings.replication;
            let other = side.map(|side| side.replication(name, read));
            let make = || {
                let placement = self.place(&holders, read);
                match side.zip(other).map(|(side, other)| self.place(&side.holders, other)) {
                    Some(other) if other != placement => Arc::new(placement.moving_with(other)),
                    _ => Arc::new(placement),
                }
            };
            let unchanged = known.get(name).filter(|known| self.placed_at < self.epoch && known.replication() == read);
            let placement = unchanged.unwrap_or_else(|| shared.entry((read, other)).or_insert_with(make));
            let placed = |table: &Arc<Table>| (table.id, Placed { table: table.clone(), placement: placement.clone() });
            tables.extend(keyspace.tables.values().map(placed));
            placements.insert(name.clone(), placement.clone());
        }
        Self { tables, placements, ..self }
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
