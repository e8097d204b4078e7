//! The CQL listener.
//!
//! Each connection is one task, which reads frames, runs their requests and writes the replies. Connections share
//! only a budget of memory, and a request that is small never touches even that. This file accepts connections, hands
//! them the events of the ring, and ends them.

mod budget;
mod connection;
mod events;
mod farewell;
mod greeting;
mod in_flight;
mod slices;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{Stream, StreamExt};
use gyre_coordinator::{Coordinator, Session};
use gyre_cql::message::{Event, Reply, Request};
use gyre_model::access::Roles;
use gyre_ring::{MetadataLog, Transport};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::budget::Budget;
use crate::gate::{Gate, Listener, Protocol};

/// A connection that falls this far behind is closed, and its driver then reads the ring's state afresh.
const MAX_UNSENT_EVENTS: usize = 4096;
/// How long a stopping server waits for the requests in flight.
pub(crate) const STOP_GRACE: Duration = Duration::from_secs(5);

pub struct Server {
    listener: Listener,
    gate: Arc<Gate>,
    budget: Budget,
}

/// What runs requests.
trait Service: Send + Sync + 'static {
    fn run(&self, session: Arc<Session>, request: Request, traced: bool) -> BoxFuture<'_, Reply>;

    fn roles(&self) -> Arc<Roles>;
}

impl Service for Coordinator {
    fn run(&self, session: Arc<Session>, request: Request, traced: bool) -> BoxFuture<'_, Reply> {
        self.handle_among_others(session, request, traced)
    }

    fn roles(&self) -> Arc<Roles> {
        self.services().log.current().roles.clone()
    }
}

impl Server {
    /// Takes the port. Clients that connect wait until [`Self::serve`].
    pub async fn bind(address: SocketAddr, gate: Arc<Gate>) -> anyhow::Result<Self> {
        let listener = Listener::bind(Protocol::Cql, address, &gate).await?;
        Ok(Self { listener, gate, budget: Budget::new(budget::NODE_BYTES) })
    }

    /// Serves until `stop`. Then it sends new requests elsewhere, and returns once those in flight are answered.
    pub async fn serve(
        self,
        coordinator: Arc<Coordinator>,
        log: Arc<dyn MetadataLog>,
        transport: Arc<dyn Transport>,
        stop: impl Future<Output = ()>,
    ) {
        self.run(coordinator, events::follow(log, transport), stop).await;
    }

    async fn run(
        mut self,
        service: Arc<dyn Service>,
        events: impl Stream<Item = Event>,
        stop: impl Future<Output = ()>,
    ) {
        let (mut events, mut stop) = (pin!(events), pin!(stop));
        let mut connections = JoinSet::new();
        // One for each connection. Dropping it tells the connection to finish.
        let mut listeners: Vec<mpsc::Sender<Event>> = Vec::new();
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(event) = events.next() => listeners.retain(|listener| listener.try_send(event.clone()).is_ok()),
                Some(_) = connections.join_next() => listeners.retain(|listener| !listener.is_closed()),
                socket = self.listener.accept() => {
                    let (listener, events) = mpsc::channel(MAX_UNSENT_EVENTS);
                    listeners.push(listener);
                    let (gate, account) = (self.gate.clone(), self.budget.account());
                    connections.spawn(connection::serve(socket, gate, service.clone(), events, account));
                }
            }
        }
        drop((self, listeners));
        drain(connections).await;
    }
}

/// Waits for connections that have been told to finish, and ends those that outlast [`STOP_GRACE`].
pub(crate) async fn drain<T: 'static>(mut connections: JoinSet<T>) {
    _ = tokio::time::timeout(STOP_GRACE, async { while connections.join_next().await.is_some() {} }).await;
    connections.shutdown().await;
}
