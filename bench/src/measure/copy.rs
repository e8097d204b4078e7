//! What `cqlsh`'s `COPY` costs the server, for each row.

use std::path::Path;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use tokio::process::Command;

use super::Bench;
use crate::load::checksum;
use crate::operation::SCAN;
use crate::results::Figures;
use crate::server;
use crate::workload::SCRATCH;

const FILE: &str = "rows.csv";

impl Bench<'_> {
    pub(super) async fn copy_to(&mut self) -> Result<Figures> {
        let (table, folder) = (self.shared_table().await?, TempDir::new()?);
        let figures = self.rounds(async |bench| bench.cost(bench.copy(&table, "TO", folder.path())).await).await?;
        let text = std::fs::read_to_string(folder.path().join(FILE))?;
        let mut lines: Vec<&str> = text.lines().collect();
        ensure!(lines.len() as u64 == self.data.rows, "COPY TO wrote {} rows, not {}", lines.len(), self.data.rows);
        lines.sort_unstable();
        Ok(Figures { digest: Some(checksum(lines)), ..figures })
    }

    pub(super) async fn copy_from(&mut self) -> Result<Figures> {
        let folder = TempDir::new()?;
        self.copy(&self.shared_table().await?, "TO", folder.path()).await?;
        let import = async |bench: &mut Self| {
            bench.create_table(SCRATCH).await?;
            bench.await_idle().await?;
            bench.settled_cost(bench.copy(SCRATCH, "FROM", folder.path())).await
        };
        let figures = self.rounds(import).await?;
        let digest = self.load(&SCAN, SCRATCH).await?.digest().await?;
        let exported = self.load(&SCAN, &self.table_name()).await?.digest().await?;
        ensure!(digest == exported, "the rows that COPY imported differ from those that it exported");
        self.drop_table(SCRATCH).await?;
        Ok(Figures { digest: Some(digest), ..figures })
    }

    async fn copy(&self, table: &str, direction: &str, folder: &Path) -> Result<u64> {
        let (address, file) = (self.server.address(), folder.join(FILE));
        let file = file.to_string_lossy().replace('\'', "''");
        let mut cqlsh = Command::new(&self.options.cqlsh);
        cqlsh.args([address.ip().to_string(), address.port().to_string()]);
        cqlsh.args(["-e", &format!("COPY {}.{table} {direction} '{file}'", self.server.keyspace)]);
        server::run(&mut cqlsh).await.map(|()| self.data.rows)
    }
}
