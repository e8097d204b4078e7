//! Creating, disabling, compacting and deleting tables. Each is a CQL statement, so CQL can do the same.

use std::collections::{BTreeMap, BTreeSet};

use gyre_cql::message::{Parameters, Request, Values};
use gyre_model::Consistency;
use gyre_model::schema::{Family, quoted};
use gyre_model::types::text::map_literal;

use crate::table::unqualified;
use crate::{Error, Hbase, KEYSPACE, Result, shown};

/// In each datacenter that has as many nodes.
const REPLICAS: usize = 3;

impl Hbase {
    pub fn table_names(&self) -> Vec<String> {
        let metadata = self.coordinator.services().log.current();
        let tables = metadata.schema.keyspaces.get(KEYSPACE).into_iter().flat_map(|it| it.tables.values());
        tables.filter(|table| table.is_versioned()).map(|table| table.name.clone()).collect()
    }

    pub fn families(&self, table: &[u8]) -> Result<BTreeMap<String, Family>> {
        Ok(self.find(table)?.table.options.families.clone())
    }

    pub fn is_enabled(&self, table: &[u8]) -> Result<bool> {
        Ok(self.find(table)?.table.options.enabled)
    }

    pub async fn create_table(&self, name: &[u8], families: &[(String, Family)]) -> Result<()> {
        let names: BTreeSet<_> = families.iter().map(|(name, _)| name).collect();
        if names.is_empty() || names.len() < families.len() {
            return Err(Error::IllegalArgument("A table needs at least one family, and each only once".into()));
        }
        let name = unqualified(name);
        if name.is_empty() {
            return Err(Error::IllegalArgument("A table needs a name".into()));
        }
        self.create_keyspace().await?;
        let families = map_literal(families.iter().map(|(name, family)| (name.as_str(), family.to_string())));
        let table = quoted(&String::from_utf8_lossy(name)).into_owned();
        let create = format!("CREATE TABLE {KEYSPACE}.{table} {} AND families = {families}", Family::COLUMNS);
        self.execute(create).await.map_err(|error| match error {
            gyre_cql::Error::AlreadyExists { .. } => Error::AlreadyExists(format!("Table {} exists", shown(name))),
            gyre_cql::Error::Config(cause) | gyre_cql::Error::Invalid(cause) => Error::IllegalArgument(cause),
            other => other.into(),
        })
    }

    pub async fn set_enabled(&self, name: &[u8], enabled: bool) -> Result<()> {
        let table = self.find(name)?.table;
        if table.options.enabled == enabled {
            let (exception, state) = if enabled { ("Disabled", "enabled") } else { ("Enabled", "disabled") };
            return Err(Error::Io(format!("TableNot{exception}Exception: table {} is already {state}", shown(name))));
        }
        Ok(self.execute(format!("ALTER TABLE {table} WITH enabled = {enabled}")).await?)
    }

    pub async fn delete_table(&self, name: &[u8]) -> Result<()> {
        let table = self.find(name)?.table;
        if table.options.enabled {
            return Err(Error::Io(format!("TableNotDisabledException: disable table {} first", shown(name))));
        }
        Ok(self.execute(format!("DROP TABLE {table}")).await?)
    }

    /// Returns when every node has done it. A minor one is a flush, after which compaction runs as it is needed.
    pub async fn compact(&self, name: &[u8], is_major: bool) -> Result<()> {
        let (table, verb) = (self.find(name)?.table, if is_major { "COMPACT" } else { "FLUSH" });
        Ok(self.execute(format!("ADMIN {verb} {table}")).await?)
    }

    async fn create_keyspace(&self) -> Result<()> {
        let metadata = self.coordinator.services().log.current();
        if metadata.schema.keyspaces.contains_key(KEYSPACE) {
            return Ok(());
        }
        let mut nodes = BTreeMap::<&str, usize>::new();
        metadata.owners().for_each(|member| *nodes.entry(&member.datacenter).or_default() += 1);
        let factors = nodes.into_iter().map(|(datacenter, nodes)| (datacenter, nodes.min(REPLICAS).to_string()));
        let replication = map_literal([("class", "NetworkTopologyStrategy".to_owned())].into_iter().chain(factors));
        Ok(self.execute(format!("CREATE KEYSPACE IF NOT EXISTS {KEYSPACE} WITH replication = {replication}")).await?)
    }

    async fn execute(&self, text: String) -> std::result::Result<(), gyre_cql::Error> {
        let parameters = Parameters::at(Consistency::LocalQuorum);
        let request = Request::Query { text, values: Values::default(), parameters };
        Box::pin(self.coordinator.handle(&self.session, request, false)).await.result.map(drop)
    }
}
