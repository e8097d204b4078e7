//! The CQL listener.
//!
//! Each connection is one task, which reads frames, runs their requests and writes the replies. Connections share
//! only a budget of memory, and a request that is small never touches even that. This file accepts connections, hands
//! them the events of the ring, and ends them.

mod budget;
mod connection;
mod events;
mod farewell;
mod in_flight;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::future::BoxFuture;
use futures::{Stream, StreamExt};
use gyre_coordinator::{Coordinator, Session};
use gyre_cql::message::{Event, Reply, Request};
use gyre_ring::{MetadataLog, Transport};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::budget::Budget;

/// Further clients wait until a connection ends.
pub(crate) const MAX_CONNECTIONS: usize = 4096;
/// A connection that falls this far behind is closed, and its driver then reads the ring's state afresh.
const MAX_UNSENT_EVENTS: usize = 4096;
/// How long a stopping server waits for the requests in flight.
pub(crate) const STOP_GRACE: Duration = Duration::from_secs(5);
/// The pause after a failure to accept, which would otherwise repeat at once.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Server {
    listener: TcpListener,
    budget: Budget,
}

/// What runs requests.
trait Service: Send + Sync + 'static {
    fn run(&self, session: Arc<Session>, request: Request, traced: bool) -> BoxFuture<'_, Reply>;
}

impl Service for Coordinator {
    fn run(&self, session: Arc<Session>, request: Request, traced: bool) -> BoxFuture<'_, Reply> {
        Box::pin(async move { self.handle(&session, request, traced).await })
    }
}

impl Server {
    /// Takes the port. Clients that connect wait until [`Self::serve`].
    pub async fn bind(address: SocketAddr) -> anyhow::Result<Self> {
        if !address.ip().is_loopback() {
            bail!(
                "cannot serve CQL on {address}: there are no logins, so give the node a loopback address (127.x.x.x)"
            );
        }
        let listener = match TcpListener::bind(address).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => bail!(
                "cannot serve CQL on {address}: the port is in use, perhaps by Gyre or Cassandra. Stop that program, or \
                 give the node another cql_port"
            ),
            Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => bail!(
                "cannot serve CQL on {address}: this machine has no such address. Use 127.0.0.1, and give each node its \
                 own ports"
            ),
            other => other.with_context(|| format!("cannot serve CQL on {address}"))?,
        };
        Ok(Self { listener, budget: Budget::new(budget::NODE_BYTES) })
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

    async fn run(self, service: Arc<dyn Service>, events: impl Stream<Item = Event>, stop: impl Future<Output = ()>) {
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
                (socket, client) = self.accept(), if connections.len() < MAX_CONNECTIONS => {
                    let (listener, events) = mpsc::channel(MAX_UNSENT_EVENTS);
                    listeners.push(listener);
                    connections.spawn(connection::serve(socket, client, service.clone(), events, self.budget.account()));
                }
            }
        }
        drop((self, listeners));
        _ = tokio::time::timeout(STOP_GRACE, async { while connections.join_next().await.is_some() {} }).await;
        connections.shutdown().await;
    }

    async fn accept(&self) -> (TcpStream, SocketAddr) {
        loop {
            match self.listener.accept().await {
                Ok(accepted) => return accepted,
                Err(error) => tracing::warn!("cannot accept a CQL connection: {error}"),
            }
            tokio::time::sleep(ACCEPT_PAUSE).await;
        }
    }
}
