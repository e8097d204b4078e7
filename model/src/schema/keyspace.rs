//! Keyspaces and their settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Function, Index, Observer, Signature, Table, UserAggregate};
use crate::types::UserType;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Keyspace {
    pub name: String,
    pub settings: KeyspaceSettings,
    pub tables: BTreeMap<String, Arc<Table>>,
    /// As they were declared, so a field may be a collection that is not frozen. In a column's type it always is.
    pub types: BTreeMap<String, Arc<UserType>>,
    /// By name, and then by the types of their arguments.
    pub functions: Vec<Arc<Function>>,
    pub aggregates: Vec<Arc<UserAggregate>>,
    /// Those of the schema and of nodes. They see all keyspaces.
    pub observers: BTreeMap<String, Arc<Observer>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyspaceSettings {
    pub replication: Replication,
    /// Kept for the schema tables. Every write is synced whatever it says.
    pub durable_writes: bool,
    /// For new indexes that give no `scope`. With none, the cluster's setting decides.
    pub default_index_scope: Option<IndexScope>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Replication {
    /// Each node answers from what it holds itself. Only Gyre's own keyspaces use it.
    Local,
    Simple {
        factor: u32,
    },
    /// A factor for each datacenter.
    NetworkTopology(BTreeMap<String, u32>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IndexScope {
    /// The index also serves queries without a partition key, which go to every node.
    #[default]
    Cluster,
    /// The index refuses them.
    Partition,
}

impl Keyspace {
    pub fn new(name: String, settings: KeyspaceSettings) -> Self {
        let (tables, types, functions, aggregates, observers) = Default::default();
        Self { name, settings, tables, types, functions, aggregates, observers }
    }

    /// Those of its functions and aggregates.
    pub fn signatures(&self) -> impl Iterator<Item = &Signature> {
        let of_functions = self.functions.iter().map(|function| &function.signature);
        of_functions.chain(self.aggregates.iter().map(|aggregate| &aggregate.signature))
    }

    /// Every observer, with its table if it has one.
    pub fn all_observers(&self) -> impl Iterator<Item = (Option<&Table>, &Arc<Observer>)> {
        let of_tables = self.tables.values().flat_map(|table| table.observers.iter().map(|it| (Some(&**table), it)));
        of_tables.chain(self.observers.values().map(|observer| (None, observer)))
    }

    /// An index's name is unique in its keyspace.
    pub fn index(&self, name: &str) -> Option<(&Table, &Index)> {
        let mut tables = self.tables.values().map(Arc::as_ref);
        tables.find_map(|table| Some((table, table.indexes.iter().find(|index| index.name == name)?)))
    }
}

impl KeyspaceSettings {
    pub fn new(replication: Replication) -> Self {
        Self { replication, durable_writes: true, default_index_scope: None }
    }
}

impl Replication {
    /// Cassandra's name for the strategy, without its package.
    pub fn class(&self) -> &'static str {
        match self {
            Self::Local => "LocalStrategy",
            Self::Simple { .. } => "SimpleStrategy",
            Self::NetworkTopology(_) => "NetworkTopologyStrategy",
        }
    }

    /// The entries of the `replication` option besides the class.
    pub fn factors(&self) -> BTreeMap<String, String> {
        match self {
            Self::Local => BTreeMap::new(),
            Self::Simple { factor } => [("replication_factor".into(), factor.to_string())].into(),
            Self::NetworkTopology(factors) => {
                factors.iter().map(|(name, factor)| (name.clone(), factor.to_string())).collect()
            }
        }
    }
}

impl IndexScope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::Partition => "partition",
        }
    }
}
