//! The servers under test, and the few things that must be asked of each in its own way.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::response::query_result::{QueryResult, QueryRowsResult};
use scylla::statement::Consistency;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::usage::Processes;

/// A server is idle when it has no task and uses at most [`IDLE_CPU`] in this time.
pub const IDLE_WINDOW: Duration = Duration::from_millis(500);
pub const IDLE_CPU: Duration = Duration::from_millis(25);
const WINDOWS_PER_NOTICE: u32 = 120;

pub struct Server {
    pub session: Session,
    pub address: SocketAddr,
    pub processes: Processes,
    product: Product,
}

enum Product {
    Gyre { node: Child, _folder: TempDir },
    Cassandra { nodetool: String },
}

impl Server {
    /// Starts one node with its default settings. With a `thrift_port` of zero it serves only CQL.
    pub async fn start_gyre(program: Option<&Path>, address: IpAddr, thrift_port: u16) -> Result<Self> {
        let target = std::env::current_exe()?.ancestors().nth(2).context("no target folder")?.to_owned();
        let program = match program {
            Some(program) => program.to_owned(),
            None => build_gyre(&target).await?,
        };
        // The system's temporary folder may be in memory, where a sync costs nothing.
        let folder = tempfile::Builder::new().prefix("bench-").tempdir_in(target)?;
        let port = TcpListener::bind((address, 0))?.local_addr()?.port();
        let config = folder.path().join("cluster.toml");
        let ports = format!("cql_port = {port}\npeer_port = {port}\nthrift_port = {thrift_port}");
        std::fs::write(&config, format!("[[node]]\nname = 'n1'\naddress = '{address}'\n{ports}\n"))?;

        let mut command = Command::new(&program);
        command.args(["node", "n1", "--supervised", "--config"]).arg(config).env("GYRE_LOG", "warn,openraft=off");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).kill_on_drop(true);
        let mut node = command.spawn().with_context(|| format!("cannot run {}", program.display()))?;
        let mut report = String::new();
        BufReader::new(node.stdout.as_mut().expect("a pipe")).read_line(&mut report).await?;
        ensure!(report == "ready\n", "Gyre did not start: {report}");
        let pid = node.id().expect("a running process");
        eprintln!("Gyre: process {pid}");
        Self::connect(SocketAddr::new(address, port), vec![pid], Product::Gyre { node, _folder: folder }).await
    }

    pub async fn cassandra(address: SocketAddr, pids: &[u32], nodetool: &str) -> Result<Self> {
        Self::connect(address, pids.to_vec(), Product::Cassandra { nodetool: nodetool.to_owned() }).await
    }

    async fn connect(address: SocketAddr, pids: Vec<u32>, product: Product) -> Result<Self> {
        let processes = Processes(pids);
        processes.sample()?;
        Ok(Self { session: connect(address).await?, address, processes, product })
    }

    /// Stops a server that was started here.
    pub async fn stop(mut self) -> Result<()> {
        if let Product::Gyre { node, .. } = &mut self.product {
            node.kill().await?;
        }
        Ok(())
    }

    pub fn name(&self) -> &'static str {
        match self.product {
            Product::Gyre { .. } => "Gyre",
            Product::Cassandra { .. } => "Cassandra",
        }
    }

    pub async fn cql(&self, statement: &str) -> Result<QueryResult> {
        self.session.query_unpaged(statement, ()).await.with_context(|| format!("{}: {statement}", self.name()))
    }

    /// Flushes a keyspace, and waits until the compactions that follow are done.
    pub async fn settle(&self, keyspace: &str) -> Result<()> {
        match &self.product {
            Product::Gyre { .. } => drop(self.cql(&format!("ADMIN FLUSH {keyspace}")).await?),
            Product::Cassandra { nodetool } => {
                let flush = format!("{nodetool} flush \"$0\"");
                let status =
                    Command::new("sh").args(["-c", &flush, keyspace]).stdout(std::io::stderr()).status().await?;
                ensure!(status.success(), "`{nodetool} flush {keyspace}` failed: {status}");
            }
        }
        for window in 1.. {
            let (before, _) = self.processes.sample()?;
            sleep(IDLE_WINDOW).await;
            if self.processes.sample()?.0 - before <= IDLE_CPU && !self.has_tasks(keyspace).await? {
                break;
            }
            if window % WINDOWS_PER_NOTICE == 0 {
                eprintln!("{}: still busy; other clients would spoil the figures", self.name());
            }
        }
        Ok(())
    }

    /// A table's files, with those of its indexes.
    pub async fn disk_bytes(&self, keyspace: &str, table: &str) -> Result<u64> {
        let key = format!("WHERE keyspace_name = '{keyspace}' AND table_name = '{table}'");
        if let Product::Gyre { .. } = self.product {
            let sizes = self.rows(&format!("SELECT disk_bytes FROM system_views.tables {key}")).await?;
            return Ok(sizes.single_row::<(i64,)>()?.0.try_into()?);
        }
        // Cassandra's own figures leave some kinds of index out.
        let setting = self.rows("SELECT value FROM system_views.settings WHERE name = 'data_file_directories'").await?;
        let mut bytes = 0;
        for folder in setting.single_row::<(&str,)>()?.0.trim_matches(['[', ']']).split(',') {
            for entry in Path::new(folder.trim_matches([' ', '"'])).join(keyspace).read_dir()? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().starts_with(&format!("{table}-")) {
                    bytes += size_of_tree(&entry.path())?;
                }
            }
        }
        Ok(bytes)
    }

    pub async fn has_tasks(&self, keyspace: &str) -> Result<bool> {
        let key = format!("WHERE keyspace_name = '{keyspace}'");
        Ok(match self.product {
            Product::Gyre { .. } => {
                let tasks = self.rows(&format!("SELECT sum(pending_tasks) FROM system_views.tables {key}")).await?;
                tasks.single_row::<(i32,)>()?.0 > 0
            }
            Product::Cassandra { .. } => {
                self.rows(&format!("SELECT * FROM system_views.sstable_tasks {key}")).await?.rows_num() > 0
            }
        })
    }

    async fn rows(&self, query: &str) -> Result<QueryRowsResult> {
        Ok(self.cql(query).await?.into_rows_result()?)
    }
}

pub async fn connect(address: SocketAddr) -> Result<Session> {
    let profile = ExecutionProfile::builder().consistency(Consistency::LocalOne).request_timeout(None).build();
    let builder =
        SessionBuilder::new().known_node_addr(address).default_execution_profile_handle(profile.into_handle());
    builder.build().await.with_context(|| format!("cannot connect to {address}"))
}

pub async fn await_index(session: &Session, keyspace: &str, index: &str) -> Result<()> {
    // This table's `table_name` holds the keyspace.
    let built =
        format!("SELECT * FROM system.\"IndexInfo\" WHERE table_name = '{keyspace}' AND index_name = '{index}'");
    while session.query_unpaged(&*built, ()).await?.into_rows_result()?.rows_num() == 0 {
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

async fn build_gyre(target: &Path) -> Result<PathBuf> {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--release", "--package", "gyre", "--target-dir"]).arg(target);
    let status = build.current_dir(env!("CARGO_MANIFEST_DIR")).status().await.context("cannot run cargo")?;
    ensure!(status.success(), "cannot build gyre: {status}");
    Ok(target.join("release/gyre"))
}

fn size_of_tree(path: &Path) -> Result<u64> {
    if path.is_dir() {
        path.read_dir()?.map(|entry| size_of_tree(&entry?.path())).sum()
    } else {
        Ok(path.metadata()?.len())
    }
}
