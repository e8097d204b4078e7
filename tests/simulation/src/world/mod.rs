//! A simulated ring.

mod client;
mod log;
mod network;
mod process;
mod recovery;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

pub use client::{Client, Lines};
use futures::FutureExt;
use futures::future::BoxFuture;
use gyre_coordinator::{Context, Coordinator, Services, SystemTables, internal_tables};
use gyre_model::access::Secret;
use gyre_model::schema::Keyspace;
use gyre_model::{Clock, Consistency, Mutation, Table, Timestamp, Token};
use gyre_replica::{Budgets, Environment, MemoryDisk, Replica};
use gyre_ring::{Change, Member, Metadata, MetadataLog, NodeId};
use log::{Log, LogView};
pub use network::Network;
use process::{Jobs, Process, Status};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
pub use recovery::{recovered, recoveries};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

/// The wall clock when a simulation starts.
pub const START: Timestamp = Timestamp(1_800_000_000_000_000);
/// The datacenter and rack of a ring that has one of each.
pub const RACK: (&str, &str) = ("datacenter1", "rack1");

/// Runs `test` once for each seed, in a runtime of its own, and then names the seeds that failed.
pub fn for_seeds<T>(default: Range<u64>, test: impl AsyncFn(u64) -> T) -> Vec<T> {
    let chosen = std::env::var("GYRE_SEEDS").ok().map(|text| {
        let (from, to) = text.split_once("..").expect("GYRE_SEEDS is from..to");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let (mut outcomes, mut failed) = (Vec::new(), Vec::new());
    for seed in chosen.unwrap_or(default) {
        match catch_unwind(AssertUnwindSafe(|| simulate(test(seed)))) {
            Ok(outcome) => outcomes.push(outcome),
            Err(_) => {
                eprintln!("replay with GYRE_SEEDS={seed}..{}", seed + 1);
                failed.push(seed);
            }
        }
    }
    assert!(failed.is_empty(), "{} seeds failed: {failed:?}", failed.len());
    outcomes
}

/// A panic in any task fails the simulation.
pub fn simulate<T>(run: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        recovery::start_counting();
        let panics = process::panics();
        let outcome = run.await;
        assert_eq!(process::panics(), panics, "a task panicked");
        outcome
    })
}

/// Nodes are named by their number, from zero.
pub struct World {
    pub network: Arc<Network>,
    /// A node reads them when it starts.
    pub settings: Settings,
    log: Arc<Log>,
    nodes: Vec<Node>,
    random: StdRng,
    started: Instant,
}

#[derive(Clone)]
pub struct Settings {
    pub memtable_bytes: usize,
    /// How long a background job, such as a sync of the commit log, may wait for its turn.
    pub longest_job_wait_millis: u64,
    pub hinted_handoff: bool,
    pub auto_repair: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { memtable_bytes: 4 << 20, longest_job_wait_millis: 0, hinted_handoff: true, auto_repair: true }
    }
}

struct Node {
    /// With no tokens.
    member: Member,
    disk: MemoryDisk,
    clock: Arc<SimulatedClock>,
    view: Arc<LogView>,
    running: Option<(Arc<Process>, Arc<Coordinator>)>,
}

impl World {
    /// A ring in one rack, with default settings.
    pub fn new(seed: u64, nodes: usize) -> Self {
        Self::with(seed, &vec![RACK; nodes], Settings::default())
    }

    /// A ring whose replicas stay as different as a test makes them.
    pub fn unattended(seed: u64, nodes: usize) -> Self {
        Self::with(
            seed,
            &vec![RACK; nodes],
            Settings { hinted_handoff: false, auto_repair: false, ..Settings::default() },
        )
    }

    /// A ring with a node in each of these datacenters and racks.
    pub fn with(seed: u64, places: &[(&str, &str)], settings: Settings) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let founder = |(number, &place)| Member {
            tokens: (0..4).map(|_| Token(random.random())).collect(),
            ..member(number, place)
        };
        let members = places.iter().enumerate().map(founder).collect();
        let found = Change::Found { cluster_name: "simulation".into(), cluster_id: Uuid::max(), members };
        let network = Arc::new(Network::new(random.random()));
        let log = Log::new(Metadata::default().apply(found).unwrap(), network.clone());
        let mut world = Self { nodes: Vec::new(), network, settings, log, random, started: Instant::now() };
        for &place in places {
            let number = world.add_spare(place);
            world.start(number);
        }
        world
    }

    /// Adds an empty node that is not running, and returns its number.
    pub fn add_spare(&mut self, place: (&str, &str)) -> usize {
        let member = member(self.nodes.len(), place);
        let clock = Arc::new(SimulatedClock { started: self.started, skew_micros: AtomicI64::new(0) });
        self.nodes.push(Node { view: self.log.view(member.id), member, disk: MemoryDisk::new(), clock, running: None });
        self.nodes.len() - 1
    }

    /// Starts a node on whatever its disk holds. An empty one asks to join, in the place of any member of its name.
    pub fn start(&mut self, number: usize) {
        let node = &mut self.nodes[number];
        assert!(node.running.is_none(), "node {number} is running");
        let (id, settings) = (node.member.id, &self.settings);
        let process = Process::new(id);
        let environment = Environment {
            disk: Arc::new(node.disk.clone()),
            clock: node.clock.clone(),
            background: Arc::new(Jobs::new(process.clone(), settings.longest_job_wait_millis, self.random.random())),
            budgets: Budgets::new(settings.memtable_bytes, settings.memtable_bytes / 4),
        };
        let replica = Replica::open(environment, id, internal_tables(), node.view.clone()).unwrap();
        replica.screen_with(gyre_hbase::screen_maker(replica.lua()));
        let coordinator = Coordinator::new(Services {
            node: id,
            transport: self.network.attach(&process, replica.clone()),
            log: node.view.clone(),
            clock: node.clock.clone(),
            seed: self.random.random(),
            default_index_scope: Default::default(),
            lua: replica.lua(),
            system: Arc::new(NoSystemTables(BTreeMap::new())),
            hinted_handoff: settings.hinted_handoff,
            auto_repair: settings.auto_repair,
            slow_query: Duration::from_millis(500),
            passwords: Some(Arc::new(Unhashed)),
        });
        replica.pass_errands_to(Arc::downgrade(&coordinator) as _);
        process.spawn(self.log.clone().follow(node.view.clone(), replica));
        let (admission, upkeep) =
            (node.view.clone().ask_to_join(node.member.clone()), coordinator.clone().run_upkeep());
        process.spawn(admission.then(|()| upkeep));
        node.running = Some((process, coordinator));
    }

    /// Starts a spare or wiped node, and waits until it owns ranges.
    pub async fn join(&mut self, number: usize) {
        self.start(number);
        let (id, view) = (self.id(number), self.nodes[number].view.clone());
        eventually("a node to join", async || view.current().is_owner(id)).await;
    }

    /// Waits until no change of the ring is under way, and every member that is running knows.
    pub async fn settle(&self) {
        eventually("the ring to settle", async || {
            let latest = self.metadata();
            let mut running = self.nodes.iter().filter(|node| node.running.is_some());
            latest.goals().next().is_none()
                && running
                    .all(|node| latest.member(node.member.id).is_none() || node.view.current().epoch == latest.epoch)
        })
        .await;
    }

    /// Stops a node at once. What it had not synced may be lost or torn.
    pub fn cut_power(&mut self, number: usize) {
        self.set_status(number, Status::Dead);
        let node = &mut self.nodes[number];
        (node.running, node.disk) = (None, node.disk.power_cut(self.random.random()));
    }

    /// Stops a node if it is running, and gives it an empty disk, and so a new id.
    pub fn wipe(&mut self, number: usize) {
        if self.is_running(number) {
            self.cut_power(number);
        }
        let node = &mut self.nodes[number];
        let (wipes, _) = node.member.id.0.as_u64_pair();
        node.member.id = NodeId(Uuid::from_u64_pair(wipes + 1, number as u64));
        (node.disk, node.view) = (MemoryDisk::new(), self.log.view(node.member.id));
    }

    /// Freezes a node. Requests to it wait, and the others soon take it for down.
    pub fn pause(&self, number: usize) {
        self.set_status(number, Status::Paused);
    }

    pub fn resume(&self, number: usize) {
        self.set_status(number, Status::Running);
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
        Timestamp(START.0 + self.started.elapsed().as_micros() as i64)
    }

    /// A client of a node that is running, in the keyspace `ks`.
    pub fn client(&self, number: usize, consistency: Consistency) -> Client {
        let (process, coordinator) = self.nodes[number].running.clone().expect("the node is running");
        Client::new(process, coordinator, consistency)
    }

    /// The latest that has been agreed, which some nodes may not have applied yet.
    pub fn metadata(&self) -> Arc<Metadata> {
        self.log.latest()
    }

    pub fn id(&self, number: usize) -> NodeId {
        self.nodes[number].member.id
    }

    /// A power cut replaces it.
    pub fn disk(&self, number: usize) -> &MemoryDisk {
        &self.nodes[number].disk
    }

    /// How many nodes there are, in any state.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Whether a node takes clients, which it does once it knows that it has joined.
    pub fn is_serving(&self, number: usize) -> bool {
        self.is_running(number) && self.nodes[number].view.current().is_owner(self.id(number))
    }

    pub fn is_running(&self, number: usize) -> bool {
        self.nodes[number].running.is_some()
    }

    pub async fn create_keyspace(&self, replicas: usize) {
        let replication = format!("{{'class': 'SimpleStrategy', 'replication_factor': {replicas}}}");
        self.client(0, Consistency::All).run(&format!("CREATE KEYSPACE ks WITH replication = {replication}")).await;
    }

    fn set_status(&self, number: usize, status: Status) {
        let (process, _) = self.nodes[number].running.as_ref().expect("the node is running");
        self.network.set_status(process, status);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let running = (0..self.nodes.len()).filter(|&number| self.is_running(number));
        running.for_each(|number| self.set_status(number, Status::Dead));
    }
}

/// Waits until `condition` holds, for at most ten simulated minutes.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(600);
    while !condition().await {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(100)).await;
    }
}

pub fn number_of(node: NodeId) -> usize {
    node.0.as_u64_pair().1 as usize
}

fn member(number: usize, (datacenter, rack): (&str, &str)) -> Member {
    Member {
        id: NodeId(Uuid::from_u64_pair(0, number as u64)),
        name: format!("n{number}"),
        address: Ipv4Addr::new(127, 0, 0, number as u8 + 1).into(),
        cql_port: 9042,
        peer_port: 7000,
        datacenter: datacenter.into(),
        rack: rack.into(),
        tokens: Vec::new(),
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

/// Nobody logs in to a simulated node: a test gives its client a role.
struct Unhashed;

impl gyre_coordinator::Passwords for Unhashed {
    fn hash(&self, password: Secret) -> BoxFuture<'_, Result<Secret, gyre_cql::Error>> {
        Box::pin(async { Ok(password) })
    }

    fn check_hash(&self, _: &Secret) -> Result<(), gyre_cql::Error> {
        Ok(())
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
