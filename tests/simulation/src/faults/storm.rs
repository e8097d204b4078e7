//! The faults of one seed. Several overlap, each strikes while statements are under way, and all end by themselves.
//!
//! At most one copy of any data is destroyed at a time, since a write at QUORUM may have only two. So a seed either
//! damages the disk of one node, or loses whole nodes, each once the last has been made up for.

use std::cell::RefCell;
use std::time::Duration;

use futures::future::join_all;
use gyre_model::Consistency::One;
use gyre_replica::Disk;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep, timeout};

use super::Counts;
use crate::workload::{Beat, Database, INDEXES, Partition};
use crate::world::{World, eventually};

/// How long new faults keep coming.
const LENGTH: Duration = Duration::from_secs(45);
const FAULTS_AT_ONCE: usize = 2;
const LONGEST_OUTAGE_MILLIS: u64 = 25_000;
const LARGEST_SKEW_MILLIS: u64 = 120_000;
/// Including those that have left.
const MAX_NODES: usize = 6;

pub struct Storm<'a> {
    world: &'a RefCell<World>,
    beat: Beat,
    ends: Instant,
    random: RefCell<SmallRng>,
    /// Held by the fault that stops or starts a node.
    nodes: [Mutex<()>; MAX_NODES],
    /// The node whose files may be damaged. Without one, whole nodes may be lost.
    frail: Option<usize>,
    counts: RefCell<Counts>,
}

impl<'a> Storm<'a> {
    pub fn new(world: &'a RefCell<World>, beat: Beat, seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let frail = random.random_ratio(1, 3).then(|| random.random_range(0..3));
        let (ends, nodes, counts) = (Instant::now() + LENGTH, Default::default(), RefCell::default());
        Self { world, beat, ends, random: RefCell::new(random), nodes, frail, counts }
    }

    /// Returns once the ring is whole again.
    pub async fn rage(&self) {
        let faults = join_all((0..FAULTS_AT_ONCE).map(|_| self.repeat(4000, async || self.strike().await)));
        let changes = self.repeat(40_000, async || self.change_ring().await);
        tokio::join!(biased; faults, changes, self.repeat(3000, async || self.tend()));
    }

    pub fn is_over(&self) -> bool {
        Instant::now() >= self.ends
    }

    pub fn into_counts(self) -> Counts {
        self.counts.into_inner()
    }

    async fn repeat(&self, longest_gap_millis: u64, action: impl AsyncFn()) {
        loop {
            let gap = Duration::from_millis(self.draw(longest_gap_millis));
            if Instant::now() + gap >= self.ends {
                return;
            }
            sleep(gap).await;
            self.beat.next().await;
            self.wait(20).await;
            action().await;
        }
    }

    async fn strike(&self) {
        let Some(node) = self.any_node() else { return };
        match self.draw(12) {
            0..3 => self.cut_power("power cut", &[node]).await,
            3 => self.cut_power("power cut of all nodes", &self.world.nodes()).await,
            4 => self.pause(node).await,
            5 | 6 => self.partition(node).await,
            7 => self.spoil_network(node).await,
            8 => self.skew_clock(node).await,
            9 => self.fill_disk(node).await,
            _ => self.damage_file().await,
        }
    }

    async fn cut_power(&self, name: &str, nodes: &[usize]) {
        let held = Vec::from_iter(nodes.iter().filter_map(|&node| Some((node, self.hold(node)?))));
        if held.is_empty() {
            return;
        }
        self.note(name, nodes);
        // A job is over in no time, so a cut in the middle of one is a disk that dies first.
        if self.draw(2) == 0 {
            held.iter().for_each(|&(node, _)| self.world.borrow().disk(node).die_after(self.draw(8)));
            self.wait(20).await;
        }
        held.iter().for_each(|&(node, _)| self.world.borrow_mut().cut_power(node));
        self.wait(if held.len() == 1 { LONGEST_OUTAGE_MILLIS } else { 1000 }).await;
        held.iter().for_each(|&(node, _)| self.world.borrow_mut().start(node));
    }

    async fn pause(&self, node: usize) {
        let Some(_held) = self.hold(node) else { return };
        self.note("pause", node);
        self.world.borrow().pause(node);
        self.wait(LONGEST_OUTAGE_MILLIS).await;
        self.world.borrow().resume(node);
    }

    async fn partition(&self, node: usize) {
        let network = self.world.borrow().network.clone();
        let Partition { name, cuts } = Partition::choose(node, 0..MAX_NODES, |choices| self.draw(choices));
        self.note(name, &cuts);
        cuts.iter().for_each(|&(from, to)| network.cut(from, to));
        self.wait(LONGEST_OUTAGE_MILLIS).await;
        cuts.iter().for_each(|&(from, to)| network.mend(from, to));
    }

    async fn spoil_network(&self, node: usize) {
        let (network, kind) = (self.world.borrow().network.clone(), self.draw(3) as usize);
        self.note(["lost messages", "delayed messages", "slow node"][kind], node);
        let set = |share: f64| match kind {
            0 => network.lose(share),
            1 => network.delay(share),
            _ => network.lag(node, Duration::from_secs_f64(5.0 * share)),
        };
        set(0.1);
        self.wait(10_000).await;
        set(0.0);
    }

    async fn skew_clock(&self, node: usize) {
        let millis = self.draw(2 * LARGEST_SKEW_MILLIS) as i64 - LARGEST_SKEW_MILLIS as i64;
        self.note("clock skew", (node, millis));
        self.world.borrow().skew_clock(node, millis * 1000);
        self.wait(10_000).await;
        self.world.borrow().skew_clock(node, 0);
    }

    async fn fill_disk(&self, node: usize) {
        let disk = self.world.borrow().disk(node).clone();
        self.note("full disk", node);
        disk.set_capacity(Some(disk.used_bytes() + self.draw(2000) as usize));
        self.wait(10_000).await;
        disk.set_capacity(None);
    }

    /// Flips a bit of an SSTable or an index.
    async fn damage_file(&self) {
        let Some((node, _held)) = self.frail.and_then(|node| Some((node, self.hold(node)?))) else { return };
        let (disk, client) = (self.world.borrow().disk(node).clone(), self.world.borrow().client(node, One));
        _ = timeout(Duration::from_secs(1), client.try_run("ADMIN LOCAL FLUSH")).await;
        let mut names = disk.list().unwrap();
        names.retain(|name| name.ends_with(".rows") || name.ends_with(".index"));
        let Some(name) = names.choose(&mut self.random.borrow_mut()) else { return };
        let file = disk.open(name).unwrap();
        let (at, mut byte) = (self.draw(file.size().unwrap().max(1)), [0]);
        if file.read(at, &mut byte).is_ok() {
            self.note("damaged file", (node, name, at));
            file.write(at, &[byte[0] ^ 1]).and_then(|()| file.sync()).unwrap();
        }
    }

    /// Flushes, repairs and compactions are no faults, but they are where tombstones are dropped.
    fn tend(&self) {
        let Some(node) = self.any_node() else { return };
        let statement = match self.draw(10) {
            0 => format!("ADMIN LOCAL REBUILD INDEX ks.item {}", INDEXES[self.draw(3) as usize]),
            1 => "ADMIN LOCAL FLUSH".to_owned(),
            2 => "ADMIN LOCAL COMPACT".to_owned(),
            3 | 4 => "ADMIN LOCAL FLUSH ks.item".to_owned(),
            5 | 6 => "ADMIN REPAIR ks.item".to_owned(),
            _ => "ADMIN LOCAL COMPACT ks.item".to_owned(),
        };
        tracing::debug!(target: "fault", "{statement} on {node}");
        let client = self.world.borrow().client(node, One);
        tokio::spawn(async move { client.try_run(&statement).await });
    }

    /// Makes one change and sees it through, while the other faults go on.
    async fn change_ring(&self) {
        let Some(node) = self.any_node() else { return };
        let (owners, id) = (self.world.borrow().metadata().owners().count(), self.world.borrow().id(node));
        let has_left = || self.world.borrow().metadata().departed.contains(&id);
        match (self.draw(4), self.frail) {
            (0, _) if owners > 3 => {
                self.note("decommission", node);
                self.insist(&format!("ADMIN DECOMMISSION n{node}"), has_left).await;
                let _held = self.nodes[node].lock().await;
                self.world.borrow_mut().cut_power(node);
            }
            (1, None) if owners > 3 => {
                let _held = self.nodes[node].lock().await;
                self.note("removal", node);
                self.world.borrow_mut().cut_power(node);
                self.insist(&format!("ADMIN REMOVE n{node}"), has_left).await;
            }
            (2, None) => {
                let _held = self.nodes[node].lock().await;
                self.note("replacement", node);
                self.world.borrow_mut().wipe(node);
                self.world.borrow_mut().start(node);
            }
            _ if self.world.borrow().len() < MAX_NODES => {
                let world = &mut *self.world.borrow_mut();
                let spare = world.add_spare(("east", ["a", "b"][self.draw(2) as usize]));
                self.note("join", spare);
                world.start(spare);
            }
            _ => return,
        }
        eventually("a change of the ring to end", async || {
            let world = self.world.borrow();
            let (metadata, mut ids) = (world.metadata(), (0..world.len()).map(|node| world.id(node)));
            metadata.goals().next().is_none() && ids.all(|id| metadata.is_owner(id) || metadata.departed.contains(&id))
        })
        .await;
    }

    /// Repeats an operator's command, which other faults may get in the way of.
    async fn insist(&self, statement: &str, is_done: impl Fn() -> bool) {
        eventually(statement, async || {
            if let Some(node) = self.any_node() {
                let client = self.world.borrow().client(node, One);
                _ = client.try_run(statement).await;
            }
            sleep(Duration::from_secs(1)).await;
            is_done()
        })
        .await;
    }

    fn hold(&self, node: usize) -> Option<MutexGuard<'_, ()>> {
        self.nodes[node].try_lock().ok().filter(|_| self.world.borrow().is_running(node))
    }

    /// Of those that are running, whether they have joined yet or not.
    fn any_node(&self) -> Option<usize> {
        let world = self.world.borrow();
        let running = Vec::from_iter((0..world.len()).filter(|&node| world.is_running(node)));
        running.choose(&mut self.random.borrow_mut()).copied()
    }

    fn note(&self, fault: &str, details: impl std::fmt::Debug) {
        tracing::debug!(target: "fault", "{fault}: {details:?}");
        *self.counts.borrow_mut().entry(fault.into()).or_default() += 1;
    }

    async fn wait(&self, longest_millis: u64) {
        sleep(Duration::from_millis(self.draw(longest_millis))).await;
    }

    fn draw(&self, choices: u64) -> u64 {
        self.random.borrow_mut().random_range(0..choices)
    }
}
