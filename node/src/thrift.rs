//! The listener for HBase's clients. Each connection is one task.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gyre_coordinator::Coordinator;
use gyre_hbase::Hbase;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::server::{ACCEPT_PAUSE, MAX_CONNECTIONS, STOP_GRACE};

pub struct Thrift(Option<(TcpListener, SocketAddr)>);

impl Thrift {
    /// Takes the port, if one is given. Clients that connect wait until [`Self::serve`].
    pub async fn bind(address: Option<SocketAddr>) -> Result<Self> {
        let Some(address) = address else { return Ok(Self(None)) };
        ensure!(address.ip().is_loopback(), "cannot serve Thrift on {address}: there are no logins, so use 127.x.x.x");
        let listener = TcpListener::bind(address).await.with_context(|| {
            format!("cannot serve Thrift on {address} (give the node another thrift_port, or 0 for none)")
        })?;
        Ok(Self(Some((listener, address))))
    }

    /// Serves until `stop`. Then it takes no more calls, and returns once those under way are answered.
    pub async fn serve(self, coordinator: Arc<Coordinator>, stop: impl Future<Output = ()>) {
        let Some((listener, address)) = self.0 else { return };
        let (hbase, mut stop) = (Arc::new(Hbase::new(coordinator)), std::pin::pin!(stop));
        let (serving, mut connections) = (watch::Sender::new(()), JoinSet::new());
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                socket = accept(&listener), if connections.len() < MAX_CONNECTIONS => {
                    let (hbase, mut stopped) = (hbase.clone(), serving.subscribe());
                    connections.spawn(async move {
                        socket.set_nodelay(true)?;
                        gyre_hbase::thrift::serve(&hbase, socket, address, async { _ = stopped.changed().await }).await
                    });
                }
            }
        }
        drop((listener, serving));
        _ = tokio::time::timeout(STOP_GRACE, async { while connections.join_next().await.is_some() {} }).await;
        connections.shutdown().await;
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(error) => tracing::warn!("cannot accept a Thrift connection: {error}"),
        }
        tokio::time::sleep(ACCEPT_PAUSE).await;
    }
}
