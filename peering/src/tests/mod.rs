//! Rings of several nodes in this process, on real loopback sockets.

mod founding;
mod links;
mod log;

use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use gyre_ring::message::{Answer, Request, Response, Verb};
use gyre_ring::{Epoch, Handler, Member, Metadata, MetadataLog, MetadataObserver, NodeId, Transport};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{SetOnce, watch};

use crate::{Error, Options, Peering, Roster};

/// Only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

/// The stand-in replica keeps a request of this epoch until it is released.
const HELD: Epoch = Epoch(u64::MAX);

async fn eventually<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it never happened")
}

pub fn listed(number: u8, peer_port: u16) -> Member {
    Member {
        id: NodeId::default(),
        name: format!("n{number}"),
        address: if cfg!(target_os = "linux") { [127, 0, 14, 200] } else { [127, 0, 0, 1] }.into(),
        cql_port: 9042 + u16::from(number),
        peer_port,
        datacenter: "east".into(),
        rack: "a".into(),
        tokens: Vec::new(),
    }
}

/// A cluster file and its data folder.
struct Ring {
    name: String,
    nodes: Vec<Member>,
    folder: TempDir,
}

impl Ring {
    fn new(size: u8) -> Self {
        let sockets: Vec<_> = (0..size).map(|_| UdpSocket::bind(listed(0, 0).peer_address()).unwrap()).collect();
        let nodes = (1..).zip(&sockets).map(|(number, socket)| listed(number, socket.local_addr().unwrap().port()));
        Self { name: "test".into(), nodes: nodes.collect(), folder: TempDir::new().unwrap() }
    }

    fn options(&self, node: usize) -> Options {
        let name = self.nodes[node].name.clone();
        Options {
            roster: Roster::new(self.name.clone(), self.nodes.clone()),
            folder: self.folder.path().join(&name),
            trust: crate::Trust::SharedKey(self.folder.path().join("authority.key")),
            name,
        }
    }

    async fn start(&self, node: usize) -> Node {
        Node::start(self.options(node)).await.unwrap()
    }

    async fn start_all(&self) -> Vec<Node> {
        let nodes = join_all((0..self.nodes.len()).map(|node| self.start(node))).await;
        for node in &nodes {
            node.sees(nodes.len() - 1).await;
        }
        nodes
    }

    async fn refusal(&self, node: usize) -> String {
        Node::start(self.options(node)).await.err().expect("the node must not start").to_string()
    }
}

struct Node {
    peering: Peering,
    id: NodeId,
    log: Arc<dyn MetadataLog>,
    transport: Arc<dyn Transport>,
    replica: Arc<Replica>,
    process: Process,
}

impl Node {
    async fn start(options: Options) -> Result<Self, Error> {
        let process = Process(Some(Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()));
        let handle = process.handle().clone();
        let start = handle.spawn(async {
            let peering = Peering::open(options).await?;
            let replica = Arc::new(Replica::new(peering.log()));
            let transport = peering.start(replica.clone(), vec![Arc::downgrade(&replica) as _]).await?;
            Ok::<_, Error>((peering, transport, replica))
        });
        let (peering, transport, replica) = eventually(start).await.unwrap()?;
        Ok(Self { id: peering.id(), log: peering.log(), peering, transport, replica, process })
    }

    async fn stop(self) {
        eventually(self.peering.stop()).await;
        drop(self.transport);
        assert_eq!(Arc::strong_count(&self.replica), 1, "a stopped node still holds its replica");
    }

    /// Freezes the node until the result is dropped.
    async fn pause(&self) -> impl Sized + use<> {
        let (resume, resumed) = std::sync::mpsc::channel::<()>();
        let (frozen, is_frozen) = tokio::sync::oneshot::channel();
        self.process.handle().spawn(async move { (frozen.send(()), resumed.recv()) });
        is_frozen.await.unwrap();
        resume
    }

    async fn sees(&self, peers: usize) {
        eventually(self.peering.peers_up().wait_for(|up| up.len() == peers)).await.unwrap();
    }
}

/// A runtime with one thread, so that a node can be frozen.
struct Process(Option<Runtime>);

impl Process {
    fn handle(&self) -> &Handle {
        self.0.as_ref().unwrap().handle()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.take().unwrap().shutdown_background();
    }
}

/// Sends a counter mutation back, and keeps track of what it is given.
struct Replica {
    log: Arc<dyn MetadataLog>,
    /// Each epoch that it observed, with the one that was current at the time.
    observed: Mutex<Vec<(Epoch, Epoch)>>,
    held: watch::Sender<Held>,
    released: SetOnce<()>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Held {
    running: usize,
    finished: usize,
}

struct Running<'a>(&'a Replica);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.held.send_modify(|held| held.running -= 1);
    }
}

impl Replica {
    fn new(log: Arc<dyn MetadataLog>) -> Self {
        Self { log, observed: Mutex::default(), held: watch::Sender::default(), released: SetOnce::new() }
    }

    async fn until(&self, test: impl FnMut(&Held) -> bool) -> Held {
        *eventually(self.held.subscribe().wait_for(test)).await.unwrap()
    }

    fn release(&self) {
        self.released.set(()).unwrap();
    }
}

impl Handler for Replica {
    fn handle(&self, request: Request) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            if request.epoch == HELD {
                self.held.send_modify(|held| held.running += 1);
                let _running = Running(self);
                self.released.wait().await;
                self.held.send_modify(|held| held.finished += 1);
            }
            let answer =
                if let Verb::Count(mutation) = request.verb { Answer::Counted(mutation) } else { Answer::Done };
            Response { events: Vec::new(), outcome: Ok(answer) }
        })
    }
}

impl MetadataObserver for Replica {
    fn observe(&self, metadata: &Arc<Metadata>) {
        self.observed.lock().push((metadata.epoch, self.log.current().epoch));
    }
}
