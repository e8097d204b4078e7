//! The processes of a ring that the benchmark starts itself, on consecutive loopback addresses.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::{POLL_INTERVAL, Side};
use crate::usage::Processes;

const CQL_PORT: u16 = 9042;
/// A tenth of the defaults.
const STARVED: &str = "memtable_mib = 13\ncache_mib = 26";

pub struct Ring {
    plan: Plan,
    nodes: Vec<Child>,
    /// What the last of the first nodes spent on starting with no data.
    pub start_cpu: Duration,
    folder: PathBuf,
    _temporary: Option<TempDir>,
}

pub struct Plan {
    pub side: Side,
    /// The `gyre` binary, or a command like `bench/cassandra/run`.
    pub program: PathBuf,
    pub first_address: Ipv4Addr,
    pub nodes: usize,
    /// Whether Cassandra syncs each write, as Gyre always does.
    pub synced: bool,
    /// Whether Gyre has [`STARVED`] budgets.
    pub starved: bool,
    /// The data is in a folder in this one, which stays only if it is `kept`.
    pub parent: PathBuf,
    pub kept: bool,
}

impl Ring {
    pub async fn start(plan: Plan) -> Result<Self> {
        std::fs::create_dir_all(&plan.parent).with_context(|| format!("cannot create {}", plan.parent.display()))?;
        let temporary = (!plan.kept).then(|| TempDir::with_prefix_in("bench-", &plan.parent)).transpose()?;
        let folder = temporary.as_ref().map_or_else(|| plan.parent.join(plan.side.to_string()), |it| it.path().into());
        std::fs::create_dir_all(&folder)?;
        let folder = folder.canonicalize()?;
        let mut ring = Self { plan, nodes: Vec::new(), start_cpu: Duration::ZERO, folder, _temporary: temporary };
        ring.found(if ring.plan.starved { STARVED } else { "" }).await?;
        ring.start_cpu = Processes(ring.pids().split_off(ring.plan.nodes - 1)).sample()?.0;
        Ok(ring)
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        (0..self.plan.nodes).map(|node| self.address(node)).collect()
    }

    pub fn pids(&self) -> Vec<u32> {
        self.nodes.iter().filter_map(Child::id).collect()
    }

    pub fn is_synced(&self) -> bool {
        self.plan.synced
    }

    pub fn is_starved(&self) -> bool {
        self.plan.starved
    }

    /// Returns when the new node has its share of the data.
    pub async fn grow(&mut self) -> Result<()> {
        self.plan.nodes += 1;
        self.write_config("")?;
        self.nodes.push(self.spawn(self.plan.nodes - 1, true)?);
        self.await_ready(self.plan.nodes - 1).await
    }

    pub async fn stop(&mut self, node: usize, signal: Signal) -> Result<()> {
        if let Some(pid) = self.nodes[node].id().and_then(|pid| Pid::from_raw(pid as i32)) {
            kill_process(pid, signal)?;
        }
        self.nodes[node].wait().await?;
        Ok(())
    }

    pub async fn stop_all(&mut self, signal: Signal) -> Result<()> {
        for node in 0..self.nodes.len() {
            self.stop(node, signal).await?;
        }
        self.nodes.clear();
        Ok(())
    }

    /// Stops it for good. Gyre always exits by itself, as a build that counts what it does writes that down only then.
    pub async fn close(&mut self) -> Result<()> {
        let is_clean = self.plan.kept || self.plan.side == Side::Gyre;
        self.stop_all(if is_clean { Signal::TERM } else { Signal::KILL }).await
    }

    pub async fn revive(&mut self, node: usize) -> Result<()> {
        self.nodes[node] = self.spawn(node, false)?;
        self.await_ready(node).await
    }

    /// Starts every node, Gyre's with these lines of `[settings]`.
    pub async fn found(&mut self, settings: &str) -> Result<()> {
        self.write_config(settings)?;
        for node in 0..self.plan.nodes {
            self.nodes.push(self.spawn(node, false)?);
            // Cassandra's nodes must start one by one, and Gyre's wait for each other.
            if self.plan.side == Side::Cassandra {
                self.await_ready(node).await?;
            }
        }
        if self.plan.side == Side::Gyre {
            for node in 0..self.plan.nodes {
                self.await_ready(node).await?;
            }
        }
        Ok(())
    }

    pub fn nodetool(&self, node: usize) -> Command {
        let mut command = Command::new(&self.plan.program);
        command.arg("nodetool").arg(self.address(node).ip().to_string());
        command
    }

    fn address(&self, node: usize) -> SocketAddr {
        (Ipv4Addr::from_bits(self.plan.first_address.to_bits() + node as u32), CQL_PORT).into()
    }

    fn write_config(&self, settings: &str) -> Result<()> {
        let node = |node| format!("[[node]]\nname = 'n{node}'\naddress = '{}'\n", self.address(node).ip());
        let nodes: String = (0..self.plan.nodes).map(node).collect();
        Ok(std::fs::write(self.folder.join("cluster.toml"), format!("[settings]\n{settings}\n{nodes}"))?)
    }

    fn spawn(&self, node: usize, joins: bool) -> Result<Child> {
        let (address, name) = (self.address(node), format!("n{node}"));
        TcpListener::bind(address).with_context(|| format!("cannot use {address}; give another --address"))?;
        let mut command = Command::new(&self.plan.program);
        match self.plan.side {
            Side::Gyre => {
                command.args(["node", &name, "--supervised", "--config"]).arg(self.folder.join("cluster.toml"));
                command.env("RUST_LOG", "warn,openraft=off").stdout(Stdio::piped());
            }
            Side::Cassandra => {
                let log = File::create(self.log(node))?;
                command.arg("node").arg(self.folder.join(name));
                command.args([address, self.address(0)].map(|address| address.ip().to_string()));
                command.env("SYNC", if self.plan.synced { "batch" } else { "periodic" }).env("JOIN", joins.to_string());
                command.stdout(log.try_clone()?).stderr(log);
            }
        }
        command.stdin(Stdio::piped()).process_group(0).kill_on_drop(true);
        let child = command.spawn().with_context(|| format!("cannot run {}", self.plan.program.display()))?;
        eprintln!("{}: process {} at {address}", self.plan.side, child.id().expect("a running process"));
        Ok(child)
    }

    async fn await_ready(&mut self, node: usize) -> Result<()> {
        if let Some(output) = &mut self.nodes[node].stdout {
            let mut report = String::new();
            BufReader::new(output).read_line(&mut report).await?;
            ensure!(report == "ready\n", "Gyre did not start: {report}");
            return Ok(());
        }
        while TcpStream::connect(self.address(node)).await.is_err() {
            if let Some(status) = self.nodes[node].try_wait()? {
                bail!("Cassandra did not start ({status}):\n{}", last_lines(&self.log(node))?);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    fn log(&self, node: usize) -> PathBuf {
        self.folder.join(format!("n{node}.log"))
    }
}

fn last_lines(log: &Path) -> Result<String> {
    let text = std::fs::read_to_string(log)?;
    let lines: Vec<&str> = text.lines().collect();
    Ok(lines[lines.len().saturating_sub(30)..].join("\n"))
}
