//! Room for a throw-away ring: a temporary folder, and addresses that no other ring has.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gyre_node::config::{Cluster, NodeConfig};
use tempfile::TempDir;

use super::{NodeProcess, is_missing, move_to_localhost, node_command};

/// Slot `s` has the addresses 127.99.s.x and a block of ports. All blocks lie below the ports that systems give to
/// outgoing connections.
const SLOTS: u8 = 170;
const FIRST_PORT: u16 = 20_000;
/// A block has a run of this many for each of CQL, Thrift and HTTP, as the nodes may have to share an address.
const PORTS_PER_RUN: u8 = 24;
const PORTS_PER_SLOT: u8 = 3 * PORTS_PER_RUN;

/// Dropping it deletes the folder, so drop the ring's processes first.
pub struct Scratch {
    pub cluster: Cluster,
    folder: TempDir,
    /// Listening on the slot's first port claims it, until this process ends at the latest.
    _claim: TcpListener,
}

impl Scratch {
    /// Configures nodes `n1`, `n2` and so on, lets `adjust` change that, and writes the file.
    pub fn new(nodes: u8, adjust: impl FnOnce(&mut Cluster)) -> Result<Self> {
        ensure!(nodes < PORTS_PER_RUN, "a throw-away ring has fewer than {PORTS_PER_RUN} nodes");
        let (slot, claim) = claim_slot()?;
        let port = claim.local_addr()?.port() + 1;
        let node = |number| NodeConfig {
            cql_port: port,
            peer_port: port,
            thrift_port: Some(port + u16::from(PORTS_PER_RUN + number - 2)),
            http_port: Some(port + u16::from(2 * PORTS_PER_RUN + number - 2)),
            ..NodeConfig::new(format!("n{number}"), address(slot, number))
        };
        let folder = tempfile::Builder::new().prefix("gyre-").tempdir().context("cannot make a temporary folder")?;
        let data_dir = folder.path().join("data");
        let mut cluster = Cluster { data_dir, nodes: (1..=nodes).map(node).collect(), ..Cluster::default() };
        adjust(&mut cluster);
        move_to_localhost(&mut cluster.nodes, is_missing)?;
        let scratch = Self { cluster, folder, _claim: claim };
        std::fs::write(scratch.config_file(), scratch.cluster.to_toml()?)?;
        Ok(scratch)
    }

    /// Starts the node at `position` from the `gyre` binary at `program`.
    pub fn spawn(&self, program: &Path, position: usize) -> Result<NodeProcess> {
        let name = &self.cluster.nodes[position].name;
        let log = File::options().create(true).append(true).open(self.log_file(position))?;
        NodeProcess::spawn(name, node_command(program, name, Some(&self.config_file()), &[]).stderr(log))
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config_file(&self) -> PathBuf {
        self.folder().join("cluster.toml")
    }

    pub fn log_file(&self, position: usize) -> PathBuf {
        self.folder().join(format!("{}.log", self.cluster.nodes[position].name))
    }
}

/// Begins anywhere, so that a new ring seldom meets the clients of one that has just ended.
fn claim_slot() -> Result<(u8, TcpListener)> {
    let first = (RandomState::new().hash_one(()) % u64::from(SLOTS)) as u8;
    let claim = |slot| {
        let host = Some(address(slot, 254)).filter(|&host| !is_missing(host)).unwrap_or(Ipv4Addr::LOCALHOST.into());
        Some((slot, TcpListener::bind((host, FIRST_PORT + u16::from(slot) * u16::from(PORTS_PER_SLOT))).ok()?))
    };
    (first..SLOTS).chain(0..first).find_map(claim).context("no loopback port is free for a throw-away ring")
}

fn address(slot: u8, host: u8) -> IpAddr {
    Ipv4Addr::new(127, 99, slot, host).into()
}
