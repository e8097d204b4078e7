//! The faults. Several overlap, and all end by themselves. The ring changes meanwhile, one node at a time.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::{Duration, Instant};

use futures::future::join_all;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use tokio::time::sleep;

use crate::ring::{Ring, address, eventually};
use crate::surroundings::cut_links;
use crate::workload::{Database, INDEXES, Partition};

const FAULTS_AT_ONCE: usize = 4;
/// No fault begins in the last part of each period. Ranges move and tombstones are settled only while nodes stay up.
const PERIOD_SECONDS: u64 = 30;
const LULL_SECONDS: u64 = 9;
/// Some outages end before they are noticed and some after. One in twenty is long.
const OUTAGE_MILLIS: u64 = 3500;
const LONG_OUTAGE_MILLIS: u64 = 25_000;
const LARGEST_SKEW_SECONDS: u64 = 120;

pub struct Storm<'a> {
    ring: &'a Ring,
    random: RefCell<SmallRng>,
    faults_left: Cell<u64>,
    started: Instant,
    /// The nodes that some fault has stopped.
    held: RefCell<BTreeSet<usize>>,
    /// Senders and receivers, once for each fault that parts them.
    cuts: RefCell<Vec<(usize, usize)>>,
    counts: RefCell<BTreeMap<String, u64>>,
}

impl<'a> Storm<'a> {
    pub fn new(ring: &'a Ring, seed: u64, faults: u64) -> Self {
        let (random, faults_left) = (RefCell::new(SmallRng::seed_from_u64(!seed)), Cell::new(faults));
        Self {
            ring,
            random,
            faults_left,
            started: Instant::now(),
            held: RefCell::default(),
            cuts: RefCell::default(),
            counts: RefCell::default(),
        }
    }

    /// Returns once the ring is whole again.
    pub async fn rage(&self) {
        let faults = join_all((0..FAULTS_AT_ONCE).map(|_| self.repeat(400, async || self.strike().await)));
        let changes = self.repeat(15_000, async || self.change_ring().await);
        tokio::join!(faults, changes, self.repeat(1000, async || self.tend().await));
    }

    pub fn is_over(&self) -> bool {
        self.faults_left.get() == 0
    }

    pub fn into_counts(self) -> BTreeMap<String, u64> {
        self.counts.into_inner()
    }

    async fn repeat(&self, longest_gap_millis: u64, action: impl AsyncFn()) {
        while !self.is_over() {
            self.wait(longest_gap_millis).await;
            if !self.is_over() {
                action().await;
            }
        }
    }

    async fn strike(&self) {
        if self.started.elapsed().as_secs() % PERIOD_SECONDS >= PERIOD_SECONDS - LULL_SECONDS {
            return;
        }
        let Some(node) = self.any(&self.ring.running()) else { return };
        let outage = if self.draw(20) == 0 { LONG_OUTAGE_MILLIS } else { OUTAGE_MILLIS };
        match self.draw(20) {
            0..5 => self.kill("kill -9", &[node], outage).await,
            5 => self.kill("kill -9 of all nodes", &self.ring.running(), 500).await,
            6..10 => self.pause(node).await,
            10..16 => self.partition(node, outage).await,
            _ => self.skew_clock(node).await,
        }
    }

    async fn kill(&self, name: &str, nodes: &[usize], outage: u64) {
        let nodes = Vec::from_iter(nodes.iter().copied().filter(|&node| self.hold(node)));
        if nodes.is_empty() {
            return;
        }
        self.note(name, &nodes);
        join_all(nodes.iter().map(|&node| self.ring.kill(node))).await;
        self.wait(outage).await;
        for node in nodes {
            self.ring.spawn(node);
            self.release(node);
        }
    }

    async fn pause(&self, node: usize) {
        if self.hold(node) {
            self.note("pause", node);
            self.ring.signal(node, Signal::STOP);
            self.wait(OUTAGE_MILLIS).await;
            self.ring.signal(node, Signal::CONT);
            self.release(node);
        }
    }

    async fn partition(&self, node: usize, outage: u64) {
        let Partition { name, cuts } = Partition::choose(node, self.ring.running(), |choices| self.draw(choices));
        if cuts.is_empty() {
            return;
        }
        self.note(name, &cuts);
        self.edit_cuts(|all| all.extend(&cuts));
        self.wait(outage).await;
        self.edit_cuts(|all| cuts.iter().for_each(|cut| _ = all.remove(all.iter().position(|it| it == cut).unwrap())));
    }

    async fn skew_clock(&self, node: usize) {
        let seconds = (1 + self.draw(LARGEST_SKEW_SECONDS) as i64) * [-1, 1][self.draw(2) as usize];
        self.note("clock skew", (node, seconds));
        self.ring.skew_clock(node, seconds);
        // A node takes a second to see it.
        sleep(Duration::from_secs(1)).await;
        self.wait(OUTAGE_MILLIS).await;
        self.ring.skew_clock(node, 0);
    }

    /// Flushes, repairs and compactions are no faults, but they are where tombstones are dropped.
    async fn tend(&self) {
        let statement = match self.draw(8) {
            0 => format!("ADMIN LOCAL REBUILD INDEX ks.item {}", INDEXES[self.draw(3) as usize]),
            1 | 2 => "ADMIN LOCAL FLUSH".to_owned(),
            3 | 4 => "ADMIN REPAIR ks.item".to_owned(),
            _ => "ADMIN LOCAL COMPACT".to_owned(),
        };
        if let Some(node) = self.any(&self.ring.nodes()) {
            self.ring.attempt(node, &statement).await;
        }
    }

    /// Makes one change and sees it through, while the other faults go on.
    async fn change_ring(&self) {
        let ring = self.ring;
        let Some(node) = self.any(&ring.running()) else { return };
        let members = ring.members().len();
        match self.draw(4) {
            0 if members > 4 => {
                self.note("decommission", node);
                ring.expect_to_leave(node);
                self.insist(&format!("ADMIN DECOMMISSION n{node}"), node).await;
                self.seize(node).await;
            }
            1 | 2 if members > 4 => {
                self.seize(node).await;
                self.note("removal", node);
                ring.expect_to_leave(node);
                self.insist(&format!("ADMIN REMOVE n{node}"), node).await;
            }
            3 => {
                self.seize(node).await;
                self.note("replacement", node);
                ring.wipe(node);
                self.bring_in(node).await;
            }
            _ => {
                let newcomer = ring.add_node();
                self.note("join", newcomer);
                self.bring_in(newcomer).await;
            }
        }
    }

    async fn bring_in(&self, node: usize) {
        self.ring.spawn(node);
        self.release(node);
        eventually("a node to join", async || self.is_settled(node).await).await;
    }

    /// Repeats an operator's command until `leaver` has left, and its data has other replicas.
    async fn insist(&self, statement: &str, leaver: usize) {
        eventually(statement, async || {
            let Some(node) = self.any(&self.ring.nodes()).filter(|&node| node != leaver) else { return false };
            let Some(names) = self.ring.attempt(node, "SELECT name FROM system_views.nodes").await else {
                return false;
            };
            if !names.contains(&vec![format!("n{leaver}")]) {
                return self.is_settled(node).await;
            }
            self.ring.attempt(node, statement).await;
            false
        })
        .await;
    }

    async fn is_settled(&self, node: usize) -> bool {
        self.ring.nodes().contains(&node)
            && self.ring.attempt(node, "SELECT * FROM system_views.moves").await.is_some_and(|moves| moves.is_empty())
    }

    /// Kills a node once no other fault has it.
    async fn seize(&self, node: usize) {
        eventually("a fault to end", async || self.hold(node)).await;
        self.ring.kill(node).await;
    }

    fn hold(&self, node: usize) -> bool {
        self.held.borrow_mut().insert(node)
    }

    fn release(&self, node: usize) {
        self.held.borrow_mut().remove(&node);
    }

    fn edit_cuts(&self, edit: impl FnOnce(&mut Vec<(usize, usize)>)) {
        edit(&mut self.cuts.borrow_mut());
        cut_links(self.cuts.borrow().iter().map(|&(from, to)| (address(from), address(to))));
    }

    fn note(&self, fault: &str, details: impl Debug) {
        println!("{:.3} {fault}: {details:?}", jiff::Timestamp::now());
        self.faults_left.update(|left| left.saturating_sub(1));
        *self.counts.borrow_mut().entry(fault.into()).or_default() += 1;
    }

    fn any(&self, nodes: &[usize]) -> Option<usize> {
        nodes.choose(&mut self.random.borrow_mut()).copied()
    }

    async fn wait(&self, longest_millis: u64) {
        sleep(Duration::from_millis(self.draw(longest_millis))).await;
    }

    fn draw(&self, choices: u64) -> u64 {
        self.random.borrow_mut().random_range(0..choices)
    }
}
