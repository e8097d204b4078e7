//! The listener for HBase's clients. Each connection is one task. Thrift has no login, so on a secured ring it is the
//! client's certificate that names its role.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use gyre_coordinator::Coordinator;
use gyre_hbase::Hbase;
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::gate::{Gate, Listener, Protocol, Stream};
use crate::server::drain;

/// How much is read from a client that is turned away, to find the call that the refusal answers.
const MAX_REFUSED_BYTES: u64 = 64 << 10;

pub struct Thrift(Option<(Listener, Arc<Gate>)>);

impl Thrift {
    /// Takes the port, if one is given. Clients that connect wait until [`Self::serve`].
    pub async fn bind(address: Option<SocketAddr>, gate: Arc<Gate>) -> Result<Self> {
        let Some(address) = address else { return Ok(Self(None)) };
        Ok(Self(Some((Listener::bind(Protocol::Thrift, address, &gate).await?, gate))))
    }

    /// Serves until `stop`. Then it takes no more calls, and returns once those under way are answered.
    pub async fn serve(self, coordinator: Arc<Coordinator>, stop: impl Future<Output = ()>) {
        let Some((mut listener, gate)) = self.0 else { return };
        let (hbase, address, mut stop) = (Hbase::new(coordinator.clone()), listener.address(), std::pin::pin!(stop));
        let (serving, mut connections) = (watch::Sender::new(()), JoinSet::new());
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                socket = listener.accept() => match gate.recognize(&coordinator.services().log.current().roles, &socket) {
                    Ok(Some(session)) => {
                        socket.seat().admit(&session);
                        let (hbase, mut stopped) = (hbase.serving(session), serving.subscribe());
                        connections.spawn(async move {
                            gyre_hbase::thrift::serve(&hbase, socket, address, async { _ = stopped.changed().await }).await
                        });
                    }
                    Ok(None) => _ = connections.spawn(turn_away(socket, "The certificate has no common name".into())),
                    Err(error) => _ = connections.spawn(turn_away(socket, error.to_string())),
                },
            }
        }
        drop((listener, serving));
        drain(connections).await;
    }
}

async fn turn_away(socket: Stream, cause: String) -> std::io::Result<()> {
    let (input, output) = tokio::io::split(socket);
    gyre_hbase::thrift::turn_away(tokio::io::join(input.take(MAX_REFUSED_BYTES), output), &cause).await
}
