//! Flushing, compacting, repairing and sizing tables: `ADMIN` statements for Gyre, and `nodetool` for Cassandra.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use rustix::process::Signal;
use tokio::process::Command;
use tokio::time::sleep;

use super::{Host, IDLE_CPU, IDLE_WINDOW, Server, Side};

const REPAIR_PREVIEWS: usize = 2;

impl Server {
    pub async fn flush(&self) -> Result<()> {
        match self.side {
            Side::Gyre => self.cql(&format!("ADMIN FLUSH {}", self.keyspace)).await.map(drop),
            Side::Cassandra => self.nodetool_on_all(&["flush", &self.keyspace]).await,
        }
    }

    pub async fn compact(&self, table: &str) -> Result<()> {
        match self.side {
            Side::Gyre => self.cql(&format!("ADMIN COMPACT {}.{table}", self.keyspace)).await.map(drop),
            Side::Cassandra => self.nodetool_on_all(&["compact", &self.keyspace, table]).await,
        }
    }

    /// Of a table that every node has all of.
    pub async fn repair(&self, table: &str) -> Result<()> {
        match self.side {
            Side::Gyre => self.cql(&format!("ADMIN REPAIR {}.{table}", self.keyspace)).await.map(drop),
            Side::Cassandra => self.nodetool(0, &["repair", "--full", &self.keyspace, table]).await,
        }
    }

    /// Waits until no task is left, and then for up to `patience` until the nodes use no CPU.
    pub async fn await_idle(&self, patience: Duration) -> Result<()> {
        let (processes, mut last_task) = (self.processes(), Instant::now());
        loop {
            let (before, _) = processes.sample()?;
            sleep(IDLE_WINDOW).await;
            let is_quiet = processes.sample()?.0 - before <= IDLE_CPU * self.members.len() as u32;
            if self.has_tasks().await? {
                last_task = Instant::now();
            } else if is_quiet {
                return Ok(());
            } else if last_task.elapsed() > patience {
                eprintln!("{}: busy with no task to show for it; other clients would spoil the figures", self.side);
                return Ok(());
            }
        }
    }

    /// Whether replicas catch up without being told to. Cassandra's never do: it runs without hints.
    pub async fn set_mending(&mut self, mends: bool) -> Result<()> {
        if self.side == Side::Gyre {
            self.ring()?.stop_all(Signal::TERM).await?;
            self.ring()?.found(&format!("hinted_handoff = {mends}\nauto_repair = {mends}")).await?;
            self.reconnect().await?;
        }
        Ok(())
    }

    /// Has Cassandra compare replicas without mending them, so that a node that has just started compiles that code.
    pub async fn warm_for_repair(&self, table: &str) -> Result<()> {
        if self.side == Side::Cassandra {
            for _ in 0..REPAIR_PREVIEWS {
                self.nodetool(0, &["repair", "--full", "--preview", &self.keyspace, table]).await?;
            }
        }
        Ok(())
    }

    /// A table's files on the first node, with those of its indexes.
    pub async fn disk_bytes(&self, table: &str) -> Result<u64> {
        if self.side == Side::Gyre {
            return self.gyre_table_size(table, "disk_bytes").await;
        }
        // Cassandra's own figures leave some kinds of index out.
        let setting = self.rows("SELECT value FROM system_views.settings WHERE name = 'data_file_directories'").await?;
        let mut bytes = 0;
        for folder in setting.single_row::<(&str,)>()?.0.trim_matches(['[', ']']).split(',') {
            for entry in Path::new(folder.trim_matches([' ', '"'])).join(&self.keyspace).read_dir()? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().starts_with(&format!("{table}-")) {
                    bytes += size_of_tree(&entry.path())?;
                }
            }
        }
        Ok(bytes)
    }

    /// Known only for Gyre.
    pub async fn index_bytes(&self, table: &str) -> Result<Option<u64>> {
        match self.side {
            Side::Gyre => self.gyre_table_size(table, "index_bytes").await.map(Some),
            Side::Cassandra => Ok(None),
        }
    }

    async fn gyre_table_size(&self, table: &str, column: &str) -> Result<u64> {
        let key = format!("keyspace_name = '{}' AND table_name = '{table}'", self.keyspace);
        let sizes = self.rows(&format!("SELECT {column} FROM system_views.tables WHERE {key}")).await?;
        Ok(sizes.first_row::<(i64,)>()?.0.try_into()?)
    }

    async fn has_tasks(&self) -> Result<bool> {
        let key = format!("WHERE keyspace_name = '{}'", self.keyspace);
        if self.side == Side::Gyre {
            let tasks = self.rows(&format!("SELECT sum(pending_tasks) FROM system_views.tables {key}")).await?;
            return Ok(tasks.single_row::<(i32,)>()?.0 > 0);
        }
        for member in &self.members {
            let tasks = member.query_unpaged(format!("SELECT * FROM system_views.sstable_tasks {key}"), ()).await?;
            if tasks.into_rows_result()?.rows_num() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn nodetool_on_all(&self, arguments: &[&str]) -> Result<()> {
        try_join_all((0..self.members.len()).map(|node| self.nodetool(node, arguments))).await.map(drop)
    }

    async fn nodetool(&self, node: usize, arguments: &[&str]) -> Result<()> {
        let mut command = match &self.host {
            Host::Started(ring) => ring.nodetool(node),
            Host::Running { nodetool, .. } => {
                let mut shell = Command::new("sh");
                shell.args(["-c", &format!("{nodetool} \"$@\""), "sh"]);
                shell
            }
        };
        run(command.args(arguments)).await
    }
}

/// Its output is shown only if it fails.
pub async fn run(command: &mut Command) -> Result<()> {
    let text = format!("{:?}", command.as_std());
    let output = command.kill_on_drop(true).output().await.with_context(|| format!("cannot run {text}"))?;
    let said = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{text} failed: {}", String::from_utf8_lossy(&said));
    Ok(())
}

fn size_of_tree(path: &Path) -> Result<u64> {
    if path.is_dir() {
        path.read_dir()?.map(|entry| size_of_tree(&entry?.path())).sum()
    } else {
        Ok(path.metadata()?.len())
    }
}
