//! The simulated network. Messages are encoded as on the wire, take a random time, and are lost on a cut link.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use gyre_model::codec;
use gyre_replica::Replica;
use gyre_ring::message::{Answer, Request, Response, Verb};
use gyre_ring::{Call, Handler, NodeId, Transport, Unreachable};
use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep, timeout};

use super::number_of;
use super::process::{Process, Status};

/// How long a link is broken before the nodes at its ends notice.
const DETECTION: Duration = Duration::from_secs(2);
/// How often a caller that has had no reply looks at its link.
const LINK_CHECK: Duration = Duration::from_millis(250);
/// A delayed message may arrive after its sender has given up.
const LONGEST_DELAY_MILLIS: u64 = 7000;

pub struct Network(Mutex<State>);

struct State {
    random: SmallRng,
    /// The nodes that are running or paused.
    hosts: BTreeMap<usize, Host>,
    /// Pairs of sender and receiver.
    cut: BTreeSet<(usize, usize)>,
    /// The pairs that have ever held a conversation, and since when they cannot.
    broken_since: BTreeMap<(NodeId, NodeId), Option<Instant>>,
    deaf: BTreeSet<usize>,
    lags: BTreeMap<usize, Duration>,
    lost_share: f64,
    delayed_share: f64,
    started: Instant,
    history: DefaultHasher,
    messages: u64,
}

#[derive(Clone)]
struct Host {
    process: Arc<Process>,
    replica: Arc<Replica>,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(State {
            random: SmallRng::seed_from_u64(seed),
            hosts: BTreeMap::new(),
            cut: BTreeSet::new(),
            broken_since: BTreeMap::new(),
            deaf: BTreeSet::new(),
            lags: BTreeMap::new(),
            lost_share: 0.0,
            delayed_share: 0.0,
            started: Instant::now(),
            history: DefaultHasher::new(),
            messages: 0,
        }))
    }

    /// Loses all messages in one direction.
    pub fn cut(&self, from: usize, to: usize) {
        self.change(|state| _ = state.cut.insert((from, to)));
    }

    pub fn mend(&self, from: usize, to: usize) {
        self.change(|state| _ = state.cut.remove(&(from, to)));
    }

    /// Mends every cut.
    pub fn heal(&self) {
        self.change(|state| state.cut.clear());
    }

    /// Loses this share of all messages.
    pub fn lose(&self, share: f64) {
        self.0.lock().lost_share = share;
    }

    /// Holds up this share of all messages for seconds.
    pub fn delay(&self, share: f64) {
        self.0.lock().delayed_share = share;
    }

    /// Makes a node slow to take up requests from others, while it still counts as up.
    pub fn lag(&self, node: usize, lag: Duration) {
        self.0.lock().lags.insert(node, lag);
    }

    /// Makes these nodes acknowledge writes and discard them, which is how a test makes replicas diverge at will.
    pub fn deafen(&self, nodes: impl IntoIterator<Item = usize>) {
        self.0.lock().deaf = nodes.into_iter().collect();
    }

    /// How many messages have passed between nodes, and a digest of their bytes, order and times.
    pub fn history(&self) -> (u64, u64) {
        let state = self.0.lock();
        (state.messages, state.history.finish())
    }

    /// Connects a process that has started, and gives it its transport.
    pub(super) fn attach(self: &Arc<Self>, process: &Arc<Process>, replica: Arc<Replica>) -> Arc<dyn Transport> {
        let host = Host { process: process.clone(), replica };
        self.change(|state| _ = state.hosts.insert(number_of(process.id), host.clone()));
        Arc::new(Link { network: self.clone(), host })
    }

    pub(super) fn set_status(&self, process: &Process, status: Status) {
        process.set_status(status);
        self.change(|state| state.hosts.retain(|_, host| host.process.status() != Status::Dead));
    }

    pub(super) fn can_talk(&self, from: NodeId, to: NodeId) -> bool {
        self.0.lock().broken_since.get(&(from, to)) == Some(&None)
    }

    pub(super) fn latency(&self) -> Duration {
        let State { random, delayed_share, .. } = &mut *self.0.lock();
        let longest = match random.random_bool(*delayed_share) {
            true => LONGEST_DELAY_MILLIS,
            false if random.random_ratio(1, 50) => 40,
            false => 3,
        };
        Duration::from_millis(random.random_range(0..longest))
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *self.0.lock();
        change(state);
        let running = || state.hosts.iter().filter(|(_, host)| host.process.status() == Status::Running);
        let pairs = running().flat_map(|a| running().map(move |b| (a, b)));
        let whole = pairs.filter(|&((&a, _), (&b, _))| !state.cut.contains(&(a, b)) && !state.cut.contains(&(b, a)));
        let whole: BTreeSet<_> = whole.map(|((_, a), (_, b))| (a.process.id, b.process.id)).collect();
        state.broken_since.values_mut().for_each(|since| _ = since.get_or_insert_with(Instant::now));
        state.broken_since.extend(whole.into_iter().map(|pair| (pair, None)));
    }

    fn is_up(&self, from: NodeId, to: NodeId) -> bool {
        let is_unnoticed = |since: &Option<Instant>| since.is_none_or(|since| since.elapsed() < DETECTION);
        from == to || self.0.lock().broken_since.get(&(from, to)).is_some_and(is_unnoticed)
    }

    /// `None` if the message is lost.
    async fn carry(&self, from: &Process, to: &Process, bytes: Vec<u8>) -> Option<Vec<u8>> {
        from.run(async {}).await?;
        sleep(self.latency()).await;
        let state = &mut *self.0.lock();
        if state.cut.contains(&(number_of(from.id), number_of(to.id))) || state.random.random_bool(state.lost_share) {
            return None;
        }
        (state.started.elapsed(), from.id, to.id, &bytes).hash(&mut state.history);
        state.messages += 1;
        Some(bytes)
    }

    async fn exchange(&self, from: &Process, to: NodeId, request: Request) -> Option<Response> {
        let host = self.0.lock().hosts.get(&number_of(to)).filter(|host| host.process.id == to)?.clone();
        let request = codec::decode(&self.carry(from, &host.process, codec::encode(&request)).await?).unwrap();
        let lag = self.0.lock().lags.get(&number_of(to)).copied();
        if let Some(lag) = lag {
            sleep(lag).await;
        }
        let response = host.process.run(self.serve(&host, request)).await?;
        Some(codec::decode(&self.carry(&host.process, from, codec::encode(&response)).await?).unwrap())
    }

    async fn serve(&self, host: &Host, request: Request) -> Response {
        if matches!(request.verb, Verb::Write(_)) && self.0.lock().deaf.contains(&number_of(host.process.id)) {
            return Response { events: Vec::new(), outcome: Ok(Answer::Done) };
        }
        host.replica.handle(request).await
    }
}

struct Link {
    network: Arc<Network>,
    host: Host,
}

impl Transport for Link {
    fn call(&self, to: NodeId, request: Request) -> Call<'_> {
        let (network, from) = (self.network.clone(), self.host.process.clone());
        if from.status() == Status::Dead || !self.is_up(to) {
            return Call::Remote(Box::pin(async { Err(Unreachable) }));
        }
        if to == from.id {
            return Call::Local(Box::pin(self.network.serve(&self.host, request)));
        }
        let mut exchange = tokio::spawn(async move {
            let response = network.exchange(&from, to, request).await;
            if response.is_none() {
                sleep(DETECTION).await;
            }
            response.ok_or(Unreachable)
        });
        Call::Remote(Box::pin(async move {
            while self.is_up(to) {
                if let Ok(outcome) = timeout(LINK_CHECK, &mut exchange).await {
                    return outcome.expect("a replica does not panic");
                }
            }
            Err(Unreachable)
        }))
    }

    fn is_up(&self, node: NodeId) -> bool {
        self.network.is_up(self.host.process.id, node)
    }
}
