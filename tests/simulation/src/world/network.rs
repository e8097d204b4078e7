//! The simulated network. Messages are encoded as on the wire, take a random time, and are lost on a cut link.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use gyre_model::codec;
use gyre_replica::Replica;
use gyre_ring::message::{Answer, Request, Response, Verb};
use gyre_ring::{Call, Handler, NodeId, Transport, Unreachable};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};

use super::number_of;

/// How long a link is broken before the nodes at its ends notice.
const DETECTION: Duration = Duration::from_secs(2);

pub struct Network(Mutex<State>);

struct State {
    random: StdRng,
    replicas: Vec<Option<Arc<Replica>>>,
    /// Counts each node's starts and stops, so that a message does not outlive the process that it belongs to.
    lives: Vec<u32>,
    /// Pairs of sender and receiver.
    cut: BTreeSet<(usize, usize)>,
    /// Since when each pair of nodes has been unable to hold a conversation.
    broken_since: Vec<Vec<Option<Instant>>>,
    deaf: BTreeSet<usize>,
    started: Instant,
    history: DefaultHasher,
    messages: u64,
}

impl Network {
    pub fn new(nodes: usize, seed: u64) -> Self {
        Self(Mutex::new(State {
            random: StdRng::seed_from_u64(seed),
            replicas: vec![None; nodes],
            lives: vec![0; nodes],
            cut: BTreeSet::new(),
            broken_since: vec![vec![None; nodes]; nodes],
            deaf: BTreeSet::new(),
            started: Instant::now(),
            history: DefaultHasher::new(),
            messages: 0,
        }))
    }

    /// Loses all messages in one direction.
    pub fn cut(&self, from: usize, to: usize) {
        self.change(|state| _ = state.cut.insert((from, to)));
    }

    pub fn heal(&self) {
        self.change(|state| state.cut.clear());
    }

    /// Makes these nodes acknowledge writes and discard them, which is how a test makes replicas diverge at will.
    pub fn deafen(&self, nodes: impl IntoIterator<Item = usize>) {
        self.0.lock().deaf = nodes.into_iter().collect();
    }

    /// How many messages have been delivered, and a digest of their bytes, order and times.
    pub fn history(&self) -> (u64, u64) {
        let state = self.0.lock();
        (state.messages, state.history.finish())
    }

    pub(super) fn attach(&self, node: usize, replica: Option<Arc<Replica>>) {
        self.change(|state| {
            state.replicas[node] = replica;
            state.lives[node] += 1;
        });
    }

    pub(super) fn replica(&self, node: usize) -> Option<Arc<Replica>> {
        self.0.lock().replicas[node].clone()
    }

    /// The transport of the node's next life.
    pub(super) fn transport(self: &Arc<Self>, node: usize) -> Arc<dyn Transport> {
        Arc::new(Link { network: self.clone(), node, life: self.0.lock().lives[node] + 1 })
    }

    pub(super) fn has_majority(&self, node: usize) -> bool {
        let state = self.0.lock();
        state.broken_since[node].iter().filter(|since| since.is_none()).count() > state.replicas.len() / 2
    }

    pub(super) fn latency(&self) -> Duration {
        let random = &mut self.0.lock().random;
        Duration::from_millis(if random.random_ratio(1, 50) {
            random.random_range(0..40)
        } else {
            random.random_range(0..3)
        })
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *self.0.lock();
        change(state);
        for (a, row) in state.broken_since.iter_mut().enumerate() {
            for (b, since) in row.iter_mut().enumerate() {
                let works =
                    [(a, b), (b, a)].iter().all(|pair| state.replicas[pair.0].is_some() && !state.cut.contains(pair));
                *since = (!works).then(|| since.unwrap_or_else(Instant::now));
            }
        }
    }

    /// Carries a message between two processes, each given as its node and life. `None` if it is lost.
    async fn carry(&self, from: (usize, u32), to: (usize, u32), bytes: Vec<u8>) -> Option<Vec<u8>> {
        if self.0.lock().lives[from.0] != from.1 {
            return None;
        }
        if from != to {
            sleep(self.latency()).await;
        }
        let state = &mut *self.0.lock();
        if state.lives[to.0] != to.1 || state.cut.contains(&(from.0, to.0)) {
            return None;
        }
        (state.started.elapsed(), from, to, &bytes).hash(&mut state.history);
        state.messages += 1;
        Some(bytes)
    }

    async fn exchange(&self, from: (usize, u32), to: usize, request: Request) -> Option<Response> {
        let (replica, to, is_deaf) = {
            let state = self.0.lock();
            (state.replicas[to].clone()?, (to, state.lives[to]), state.deaf.contains(&to))
        };
        let request: Request = codec::decode(&self.carry(from, to, codec::encode(&request)).await?).unwrap();
        let response = match request.verb {
            Verb::Write(_) if is_deaf => Response { events: Vec::new(), outcome: Ok(Answer::Done) },
            _ => replica.handle(request).await,
        };
        Some(codec::decode(&self.carry(to, from, codec::encode(&response)).await?).unwrap())
    }
}

struct Link {
    network: Arc<Network>,
    node: usize,
    life: u32,
}

impl Transport for Link {
    fn call(&self, to: NodeId, request: Request) -> Call<'_> {
        let (network, from, is_up) = (self.network.clone(), (self.node, self.life), self.is_up(to));
        let exchange = tokio::spawn(async move {
            if !is_up {
                return Err(Unreachable);
            }
            let response = network.exchange(from, number_of(to), request).await;
            if response.is_none() {
                sleep(DETECTION).await;
            }
            response.ok_or(Unreachable)
        });
        Call::Remote(Box::pin(async { exchange.await.expect("a replica does not panic") }))
    }

    fn is_up(&self, node: NodeId) -> bool {
        let broken_since = self.network.0.lock().broken_since[self.node][number_of(node)];
        number_of(node) == self.node || broken_since.is_none_or(|since| since.elapsed() < DETECTION)
    }
}
