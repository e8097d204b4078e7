//! Rings of real `gyre node` processes, for tests.
//!
//! Each ring has its own addresses and folder, so tests and whole test runs go side by side. Nodes are named by
//! position: node 0 is `n1`. They end with their [`Ring`], or with the test process if that is killed. A failed test
//! prints their logs, and a panic in a node fails the test.

mod command;
mod cql;
mod http;

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use gyre::client::Client;
use gyre::local::{NodeProcess, Scratch};
use gyre_node::config::Cluster;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::serialize::row::SerializeRow;

pub use command::{Running, gyre, gyre_with};
pub use cql::Cql;

const PROGRAM: &str = env!("CARGO_BIN_EXE_gyre");
/// How long anything may take before it counts as hanging. It is long because a test machine may be busy.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub struct Ring {
    /// Declared first, so that the nodes end before their folder is deleted.
    processes: Vec<Option<NodeProcess>>,
    scratch: Scratch,
}

impl Ring {
    /// A ring whose nodes all serve CQL.
    pub async fn start(nodes: u8) -> Self {
        Self::start_with(nodes, |_| {}).await
    }

    pub async fn start_with(nodes: u8, adjust: impl FnOnce(&mut Cluster)) -> Self {
        let mut ring = Self::configure(nodes, adjust);
        ring.restart(0..nodes.into()).await;
        ring
    }

    /// A ring with no node running yet.
    pub fn configure(nodes: u8, adjust: impl FnOnce(&mut Cluster)) -> Self {
        Self { processes: (0..nodes).map(|_| None).collect(), scratch: Scratch::new(nodes, adjust).unwrap() }
    }

    /// Starts nodes that are not running, on whatever data they have, and waits until they serve CQL.
    pub async fn restart(&mut self, nodes: impl IntoIterator<Item = usize> + Clone) {
        nodes.clone().into_iter().for_each(|node| self.spawn(node));
        self.ready(nodes).await;
    }

    /// Starts a node without waiting for it.
    pub fn spawn(&mut self, node: usize) {
        assert!(self.processes[node].is_none(), "node {node} is running");
        self.processes[node] = Some(self.scratch.spawn(Path::new(PROGRAM), node).unwrap());
    }

    /// Waits for nodes after [`Ring::spawn`].
    pub async fn ready(&mut self, nodes: impl IntoIterator<Item = usize>) {
        let nodes: Vec<usize> = nodes.into_iter().collect();
        let chosen = self.processes.iter_mut().enumerate().filter(|(node, _)| nodes.contains(node));
        let starts = chosen.map(|(_, process)| process.as_mut().expect("a spawned node").ready());
        patiently("nodes to start", try_join_all(starts)).await.unwrap();
    }

    /// `kill -9`. The process is gone when this returns.
    pub fn kill(&mut self, node: usize) {
        self.processes[node].take().expect("a running node");
    }

    /// Stops a node cleanly.
    pub async fn stop(&mut self, node: usize) {
        let mut process = self.processes[node].take().expect("a running node");
        patiently("a node to stop", process.stop()).await.unwrap();
    }

    /// Sends SIGTERM. [`Ring::stop`] then waits for the end.
    pub fn terminate(&self, node: usize) {
        kill_process(self.pid(node), Signal::TERM).unwrap();
    }

    pub fn pause(&self, node: usize) {
        kill_process(self.pid(node), Signal::STOP).unwrap();
        // The signal takes a moment to reach every thread.
        waitid(WaitId::Pid(self.pid(node)), WaitIdOptions::STOPPED).unwrap();
    }

    pub fn resume(&self, node: usize) {
        kill_process(self.pid(node), Signal::CONT).unwrap();
    }

    /// A client whose every request has this node as its coordinator. Make a new one after the node restarts.
    pub async fn client(&self, node: usize) -> Client {
        Client::connect(&self.address(node).to_string()).await.unwrap()
    }

    /// The Rust driver with its default settings, which route by token.
    pub async fn driver(&self) -> Session {
        let running = self.processes.iter().position(Option::is_some).expect("a running node");
        SessionBuilder::new().known_node_addr(self.address(running)).build().await.unwrap()
    }

    /// Runs `gyre cql` or `gyre admin` against node 0, in the ring's folder.
    pub fn command(&self, name: &str, arguments: &[&str]) -> Running {
        gyre(self.scratch.folder(), &[&[name, "--host", &self.address(0).to_string()], arguments].concat())
    }

    /// The node that the driver holds to be the first replica of a partition.
    pub fn owner(&self, driver: &Session, keyspace: &str, table: &str, key: impl SerializeRow) -> usize {
        let replicas = driver.get_cluster_state().get_endpoints(keyspace, table, &key).unwrap();
        self.scratch.cluster.nodes.iter().position(|node| node.address == replicas[0].0.address.ip()).unwrap()
    }

    pub fn address(&self, node: usize) -> SocketAddr {
        self.scratch.cluster.nodes[node].cql_address()
    }

    pub fn pid(&self, node: usize) -> Pid {
        self.processes[node].as_ref().and_then(NodeProcess::pid).expect("a running node")
    }

    /// The configuration, and the folder that holds it as `cluster.toml`. Tests may keep their own files there.
    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    /// All that a node has logged, over its restarts.
    pub fn log(&self, node: usize) -> String {
        String::from_utf8_lossy(&std::fs::read(self.scratch.log_file(node)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        let logs: String = (0..self.processes.len()).map(|node| self.log(node)).collect();
        if std::thread::panicking() {
            eprintln!("The nodes' logs:\n{logs}");
        } else {
            assert!(!logs.contains("panicked at"), "a node panicked:\n{logs}");
        }
    }
}

/// Repeats `attempt` until it gives a value.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = patiently(what, attempt()).await {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Fails the test if `future` hangs.
pub async fn patiently<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
