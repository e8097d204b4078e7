//! The tables that cases work on. One that is loaded stays for later cases, and with `--keep` for later runs.

use anyhow::Result;

use super::Bench;
use crate::data::Data;
use crate::load::{Limit, Load};
use crate::operation::{BATCH_ROWS, INSERT};
use crate::server::{PROBE, await_index};
use crate::workload::{Index, IndexKind, Method};

/// It is kept in the table's comment, with the seed.
#[derive(Clone, Copy, Debug)]
pub enum State {
    /// It has its rows.
    Written,
    /// It has them in as few files as the server will make.
    Compacted,
    /// It is of no use to later cases.
    Changed,
}

impl Bench<'_> {
    /// Gives the case's table, loaded, compacted, and with just the case's indexes.
    pub(super) async fn shared_table(&self) -> Result<String> {
        self.shared_table_with(self.case.workload.indexes).await
    }

    pub(super) async fn shared_table_with(&self, indexes: &[Index]) -> Result<String> {
        let table = self.table_name();
        let comment = self.schema_texts("comment", "tables", Some(&table)).await?.pop();
        let has = |state| comment == Some(self.comment(state));
        if !has(State::Written) && !has(State::Compacted) {
            self.create_bare_table(&table).await?;
            let even = Data { skewed: false, ..self.data };
            let load = Load::prepare(self.client(), even, &INSERT, |text| self.expand(text, &table)).await?;
            load.run(Limit::Requests(even.rows), self.options.in_flight.into()).await?;
        }
        let existing = self.schema_texts("index_name", "indexes", Some(&table)).await?;
        for name in existing.iter().filter(|&name| !indexes.iter().any(|&index| index_name(&table, index) == *name)) {
            self.server.cql(&format!("DROP INDEX {}.{name}", self.server.keyspace)).await?;
        }
        if !has(State::Compacted) {
            self.server.flush().await?;
            self.server.compact(&table).await?;
            self.mark(&table, State::Compacted).await?;
        }
        self.equip(&table, indexes).await?;
        self.await_idle().await?;
        Ok(table)
    }

    pub(super) fn table_name(&self) -> String {
        format!("{}_{}_{}", self.case.workload.table, self.data.schema.name, self.data.rows)
    }

    /// An empty one, with the case's indexes.
    pub(super) async fn create_table(&self, table: &str) -> Result<()> {
        self.create_bare_table(table).await?;
        self.equip(table, self.case.workload.indexes).await
    }

    pub(super) async fn drop_table(&self, table: &str) -> Result<()> {
        self.cql("DROP TABLE IF EXISTS {table}", table).await
    }

    pub(super) async fn drop_other_tables(&self, kept: &str) -> Result<()> {
        for table in self.schema_texts("table_name", "tables", None).await? {
            if table != kept && table != PROBE {
                self.drop_table(&table).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn mark(&self, table: &str, state: State) -> Result<()> {
        self.cql(&format!("ALTER TABLE {{table}} WITH comment = '{}'", self.comment(state)), table).await
    }

    /// Adds these indexes and the case's coprocessors, and waits until they serve.
    pub(super) async fn equip(&self, table: &str, indexes: &[Index]) -> Result<()> {
        for &index in indexes {
            self.cql(&create_index(table, index), table).await?;
            for member in &self.server.members {
                await_index(member, &self.server.keyspace, &index_name(table, index)).await?;
            }
        }
        for statement in self.case.workload.lua {
            self.cql(statement, table).await?;
        }
        Ok(())
    }

    /// Makes CQL of a statement with names in braces.
    pub(super) fn expand(&self, template: &str, table: &str) -> String {
        let text = template.replace("{batch}", &format!("{}; ", INSERT.statement).repeat(BATCH_ROWS as usize));
        let text = text.replace("{table}", &format!("{{keyspace}}.{table}"));
        self.data.expand(&text.replace("{keyspace}", &self.server.keyspace))
    }

    async fn create_bare_table(&self, table: &str) -> Result<()> {
        self.drop_table(table).await?;
        let definition = match self.case.workload.method {
            Method::Count => "(total counter, {keys}) WITH",
            _ => "({columns}, {keys}) WITH default_time_to_live = {ttl} AND",
        };
        let options = "CLUSTERING ORDER BY ({order} {direction}) AND allow_auto_snapshot = false";
        self.cql(&format!("CREATE TABLE {{table}} {definition} {options}"), table).await?;
        // The driver must know the table to send each request to a replica.
        Ok(self.server.session.refresh_metadata().await?)
    }

    async fn cql(&self, template: &str, table: &str) -> Result<()> {
        self.server.cql(&self.expand(template, table)).await.map(drop)
    }

    fn comment(&self, state: State) -> String {
        format!("{state:?} from seed {}", self.data.seed)
    }

    /// A column of one of the tables in `system_schema`.
    async fn schema_texts(&self, column: &str, from: &str, table: Option<&str>) -> Result<Vec<String>> {
        let table = table.map(|table| format!("AND table_name = '{table}'")).unwrap_or_default();
        let key = format!("keyspace_name = '{}' {table}", self.server.keyspace);
        let rows = self.server.rows(&format!("SELECT {column} FROM system_schema.{from} WHERE {key}")).await?;
        rows.rows::<(String,)>()?.map(|row| Ok(row?.0)).collect()
    }
}

pub fn create_index(table: &str, index @ (kind, role): Index) -> String {
    const SASI: &str = "'org.apache.cassandra.index.sasi.SASIIndex'";
    let (custom, class, options) = match kind {
        IndexKind::Classic => ("", "'legacy_local_table'", ""),
        IndexKind::Sai => ("", "'sai'", ""),
        IndexKind::Sasi => ("CUSTOM", SASI, ""),
        IndexKind::SasiContains => ("CUSTOM", SASI, "WITH OPTIONS = {'mode': 'CONTAINS'}"),
    };
    let name = index_name(table, index);
    format!("CREATE {custom} INDEX IF NOT EXISTS {name} ON {{table}} ({{{role}}}) USING {class} {options}")
}

pub fn index_name(table: &str, (kind, role): Index) -> String {
    format!("{table}_{kind:?}_{role}").to_lowercase()
}
