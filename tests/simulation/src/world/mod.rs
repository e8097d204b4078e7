//! A simulated ring.

mod client;
mod log;
mod network;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

pub use client::{Client, Lines};
use futures::FutureExt;
use futures::future::BoxFuture;
use gyre_coordinator::{Context, Coordinator, Services, SystemTables, internal_tables};
use gyre_model::schema::Keyspace;
use gyre_model::{Clock, Consistency, Mutation, Table, Timestamp, Token};
use gyre_replica::{Budgets, Environment, MemoryDisk, Replica, Tasks};
use gyre_ring::{Change, Member, Metadata, NodeId};
use log::{Log, LogView};
pub use network::Network;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use uuid::Uuid;

/// The wall clock when a simulation starts.
pub const START: Timestamp = Timestamp(1_800_000_000_000_000);

/// Runs `test` once for each seed, in a runtime of its own, and names the seed of a run that fails.
pub fn for_seeds<T>(default: Range<u64>, test: impl AsyncFn(u64) -> T) -> Vec<T> {
    struct Blame(u64);
    impl Drop for Blame {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("replay with GYRE_SEEDS={}..{}", self.0, self.0 + 1);
            }
        }
    }
    let chosen = std::env::var("GYRE_SEEDS").ok().map(|text| {
        let (from, to) = text.split_once("..").expect("GYRE_SEEDS is from..to");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let run = |seed| {
        let _blame = Blame(seed);
        simulate(test(seed))
    };
    chosen.unwrap_or(default).map(run).collect()
}

pub fn simulate<T>(run: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(run)
}

/// Nodes are named by their number, from zero.
pub struct World {
    pub network: Arc<Network>,
    log: Arc<Log>,
    nodes: Vec<Node>,
    random: StdRng,
}

struct Node {
    disk: MemoryDisk,
    clock: Arc<SimulatedClock>,
    view: Arc<LogView>,
    running: Option<Running>,
}

struct Running {
    coordinator: Arc<Coordinator>,
    upkeep: JoinHandle<()>,
}

impl World {
    pub fn new(seed: u64, nodes: usize) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let members = (0..nodes).map(|number| member(number, &mut random)).collect();
        let found = Change::Found { cluster_name: "simulation".into(), cluster_id: Uuid::max(), members };
        let network = Arc::new(Network::new(nodes, random.random()));
        let log = Log::new(Metadata::default().apply(found).unwrap(), network.clone());
        let node = |number| Node {
            disk: MemoryDisk::new(),
            clock: Arc::new(SimulatedClock { started: Instant::now(), skew_micros: AtomicI64::new(0) }),
            view: log.view(number),
            running: None,
        };
        let mut world = Self { nodes: (0..nodes).map(node).collect(), network, log, random };
        (0..nodes).for_each(|number| world.start(number));
        world
    }

    pub fn start(&mut self, number: usize) {
        let node = &mut self.nodes[number];
        let environment = Environment {
            disk: Arc::new(node.disk.clone()),
            clock: node.clock.clone(),
            background: Arc::new(Tasks),
            budgets: Budgets::new(4 << 20, 1 << 20),
        };
        let replica = Replica::open(environment, node_id(number), internal_tables(), node.view.clone()).unwrap();
        let coordinator = Coordinator::new(Services {
            node: node_id(number),
            transport: self.network.transport(number),
            log: node.view.clone(),
            clock: node.clock.clone(),
            seed: self.random.random(),
            default_index_scope: Default::default(),
            system: Arc::new(NoSystemTables(BTreeMap::new())),
        });
        self.network.attach(number, Some(replica));
        let follow = self.log.clone().follow(node.view.clone());
        let upkeep = tokio::spawn(futures::future::join(follow, coordinator.clone().run_upkeep()).map(drop));
        node.running = Some(Running { coordinator, upkeep });
    }

    /// Stops a node at once. What it had not synced may be lost or torn.
    pub fn cut_power(&mut self, number: usize) {
        let node = &mut self.nodes[number];
        node.running.take().expect("the node is running").upkeep.abort();
        self.network.attach(number, None);
        node.disk = node.disk.power_cut(self.random.random());
    }

    pub fn restart(&mut self, number: usize) {
        self.cut_power(number);
        self.start(number);
    }

    pub fn skew_clock(&self, number: usize, micros: i64) {
        self.nodes[number].clock.skew_micros.store(micros, Ordering::Relaxed);
    }

    /// The wall clock of a node with no skew.
    pub fn now(&self) -> Timestamp {
        Timestamp(START.0 + self.nodes[0].clock.started.elapsed().as_micros() as i64)
    }

    /// A client of a node that is running, in the keyspace `ks`.
    pub fn client(&self, number: usize, consistency: Consistency) -> Client {
        let running = self.nodes[number].running.as_ref().expect("the node is running");
        Client::new(running.coordinator.clone(), consistency)
    }

    pub async fn create_keyspace(&self, replicas: usize) {
        let replication = format!("{{'class': 'SimpleStrategy', 'replication_factor': {replicas}}}");
        self.client(0, Consistency::All).run(&format!("CREATE KEYSPACE ks WITH replication = {replication}")).await;
    }
}

impl Drop for World {
    fn drop(&mut self) {
        (0..self.nodes.len()).for_each(|number| self.network.attach(number, None));
    }
}

fn node_id(number: usize) -> NodeId {
    NodeId(Uuid::from_u128(number as u128))
}

fn number_of(node: NodeId) -> usize {
    node.0.as_u128() as usize
}

fn member(number: usize, random: &mut StdRng) -> Member {
    Member {
        id: node_id(number),
        name: format!("n{number}"),
        address: Ipv4Addr::new(127, 0, 0, number as u8 + 1).into(),
        cql_port: 9042,
        peer_port: 7000,
        datacenter: "datacenter1".into(),
        rack: "rack1".into(),
        tokens: (0..4).map(|_| Token(random.random())).collect(),
    }
}

struct SimulatedClock {
    started: Instant,
    skew_micros: AtomicI64,
}

impl Clock for SimulatedClock {
    fn now(&self) -> Timestamp {
        Timestamp(START.0 + self.started.elapsed().as_micros() as i64 + self.skew_micros.load(Ordering::Relaxed))
    }
}

struct NoSystemTables(BTreeMap<String, Keyspace>);

impl SystemTables for NoSystemTables {
    fn keyspaces(&self) -> &BTreeMap<String, Keyspace> {
        &self.0
    }

    fn rows<'a>(
        &'a self,
        _: &'a Table,
        _: &'a Coordinator,
        _: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Mutation>, gyre_cql::Error>> {
        unreachable!("no keyspace has a virtual table")
    }
}
