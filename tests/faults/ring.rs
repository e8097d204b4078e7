//! A ring of processes whose members come and go. Node 3 is `n3`, at 127.0.25.103, and numbers are not used again.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gyre::client::{Client, Error};
use gyre::local::{NodeProcess, node_command};
use gyre_model::Consistency;
use gyre_node::config::{Cluster, NodeConfig};
use rustix::process::{Pid, Signal, kill_process};
use scylla::errors::DbError;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::workload::{Database, Failure, Row};
use crate::{setting, surroundings};

/// The protocol's code for a conditional write of unknown outcome, which the driver has no name for.
const CAS_WRITE_UNKNOWN: i32 = 0x1700;

pub struct Ring {
    /// It stays after a failure, with the nodes' logs and data.
    folder: PathBuf,
    hinted_handoff: bool,
    nodes: RefCell<Vec<Node>>,
}

#[derive(Default)]
struct Node {
    /// It may end by itself, and is not listed in `cluster.toml`.
    is_leaving: bool,
    process: Option<Process>,
}

struct Process {
    pid: Pid,
    serves: Arc<OnceLock<()>>,
    /// Owns the process, and tells why that ended.
    watch: JoinHandle<String>,
    /// By the code of their consistency level.
    clients: BTreeMap<u16, Rc<Client>>,
}

pub fn address(node: usize) -> IpAddr {
    [127, 0, 25, 100 + u8::try_from(node).unwrap()].into()
}

impl Ring {
    pub async fn start(name: &str, nodes: usize, hinted_handoff: bool) -> Self {
        let ring = Self {
            folder: Path::new(env!("CARGO_TARGET_TMPDIR")).join(name),
            hinted_handoff,
            nodes: RefCell::default(),
        };
        _ = fs::remove_dir_all(&ring.folder);
        fs::create_dir_all(&ring.folder).unwrap();
        println!("The ring is in {}", ring.folder.display());
        let founders = Vec::from_iter((0..nodes).map(|_| ring.add_node()));
        founders.into_iter().for_each(|node| ring.spawn(node));
        ring.await_all().await;
        ring
    }

    /// Adds a node to `cluster.toml`.
    pub fn add_node(&self) -> usize {
        let number = self.nodes.borrow().len();
        self.nodes.borrow_mut().push(Node::default());
        self.skew_clock(number, 0);
        let nodes = self.members().into_iter().map(|node| NodeConfig::new(format!("n{node}"), address(node)));
        let mut cluster = Cluster { nodes: nodes.collect(), ..Cluster::default() };
        (cluster.settings.memtable_mib, cluster.settings.hinted_handoff) = (1, self.hinted_handoff);
        let draft = self.folder.join("draft.toml");
        fs::write(&draft, cluster.to_toml().unwrap()).unwrap();
        fs::rename(draft, self.folder.join("cluster.toml")).unwrap();
        number
    }

    /// Starts a node without waiting for it.
    pub fn spawn(&self, node: usize) {
        let (name, serves) = (format!("n{node}"), Arc::new(OnceLock::new()));
        let mut command =
            node_command(Path::new(&setting("GYRE_PROGRAM")), &name, Some(&self.folder.join("cluster.toml")), &[]);
        command.stderr(File::options().create(true).append(true).open(self.file(node, "log")).unwrap());
        command.env("RUST_LOG", "warn,openraft=off,gyre=info,recovery=debug");
        surroundings::follow_clock(&mut command, &self.file(node, "clock"));
        let mut process = NodeProcess::spawn(&name, &mut command).unwrap();
        let (pid, ready) = (process.pid().unwrap(), serves.clone());
        let watch = tokio::spawn(async move {
            match process.ready().await {
                Ok(()) => _ = ready.set(()),
                Err(error) => return error.to_string(),
            }
            format!("{:?}", process.ended().await)
        });
        self.nodes.borrow_mut()[node].process = Some(Process { pid, serves, watch, clients: BTreeMap::new() });
    }

    /// `kill -9`.
    pub async fn kill(&self, node: usize) {
        let Process { watch, .. } = self.nodes.borrow_mut()[node].process.take().expect("a running node");
        watch.abort();
        if let Ok(reason) = watch.await {
            assert!(self.nodes.borrow()[node].is_leaving, "n{node} ended by itself: {reason}");
        }
    }

    pub fn signal(&self, node: usize, signal: Signal) {
        if let Some(process) = self.nodes.borrow()[node].process.as_ref().filter(|it| !it.watch.is_finished()) {
            kill_process(process.pid, signal).unwrap();
        }
    }

    pub fn skew_clock(&self, node: usize, seconds: i64) {
        surroundings::set_clock(&self.file(node, "clock"), seconds);
    }

    pub fn wipe(&self, node: usize) {
        fs::remove_dir_all(self.folder.join(format!("data/n{node}"))).unwrap();
    }

    pub fn expect_to_leave(&self, node: usize) {
        self.nodes.borrow_mut()[node].is_leaving = true;
    }

    pub fn members(&self) -> Vec<usize> {
        let nodes = self.nodes.borrow();
        (0..nodes.len()).filter(|&node| !nodes[node].is_leaving).collect()
    }

    /// Those that have a process, whether it serves yet or not.
    pub fn running(&self) -> Vec<usize> {
        let nodes = self.nodes.borrow();
        (0..nodes.len()).filter(|&node| nodes[node].process.is_some()).collect()
    }

    pub async fn await_all(&self) {
        eventually("all nodes to serve", async || self.nodes() == self.running()).await;
    }

    /// Runs an operator's statement, which faults may get in the way of.
    pub async fn attempt(&self, node: usize, statement: &str) -> Option<Vec<Row>> {
        let query = async { self.client(node, Consistency::One).await?.query(statement).await.ok() };
        Some(tokio::time::timeout(Duration::from_secs(3), query).await.ok()??.text_rows().collect())
    }

    /// Ends all nodes, and counts in their logs how often each recovery path ran.
    pub async fn stop(&self) -> BTreeMap<String, u64> {
        for node in self.running() {
            self.kill(node).await;
        }
        let mut counts = BTreeMap::new();
        for node in 0..self.nodes.borrow().len() {
            for line in String::from_utf8_lossy(&fs::read(self.file(node, "log")).unwrap()).lines() {
                assert!(!line.contains("panicked at"), "n{node}: {line}");
                if let Some((_, event)) = line.split_once(" DEBUG ") {
                    let text = Vec::from_iter(event.split(' ').take_while(|word| !word.contains('=')));
                    *counts.entry(text.join(" ")).or_default() += 1;
                }
            }
        }
        fs::remove_dir_all(&self.folder).unwrap();
        counts
    }

    async fn client(&self, node: usize, level: Consistency) -> Option<Rc<Client>> {
        if let Some(client) = self.nodes.borrow()[node].process.as_ref()?.clients.get(&(level as u16)) {
            return Some(client.clone());
        }
        let mut client = Client::connect(&address(node).to_string()).await.ok()?;
        client.consistency = (level as u16).try_into().unwrap();
        let mut nodes = self.nodes.borrow_mut();
        Some(nodes[node].process.as_mut()?.clients.entry(level as u16).or_insert(Rc::new(client)).clone())
    }

    fn file(&self, node: usize, extension: &str) -> PathBuf {
        self.folder.join(format!("n{node}.{extension}"))
    }
}

impl Database for Ring {
    fn nodes(&self) -> Vec<usize> {
        let serves = |process: &Process| process.serves.get().is_some() && !process.watch.is_finished();
        self.running()
            .into_iter()
            .filter(|&node| self.nodes.borrow()[node].process.as_ref().is_some_and(serves))
            .collect()
    }

    async fn query(&self, node: usize, level: Consistency, statement: &str) -> Result<Vec<Row>, Failure> {
        match self.client(node, level).await.ok_or(Failure::Unavailable)?.query(statement).await {
            Ok(answer) => Ok(answer.text_rows().collect()),
            Err(Error::Refused(DbError::Unavailable { .. }, _)) => Err(Failure::Unavailable),
            Err(
                error @ (Error::Failed(_)
                | Error::Refused(
                    DbError::ReadTimeout { .. }
                    | DbError::ReadFailure { .. }
                    | DbError::WriteTimeout { .. }
                    | DbError::WriteFailure { .. }
                    | DbError::Other(CAS_WRITE_UNKNOWN)
                    | DbError::Overloaded,
                    _,
                )),
            ) => Err(Failure::Unknown(error.to_string())),
            Err(error) => panic!("{statement}: {error}"),
        }
    }
}

pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !condition().await {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(250)).await;
    }
}
