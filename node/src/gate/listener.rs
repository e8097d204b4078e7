//! A port for clients. It hands out connections that have a seat and, on a secured ring, have shaken hands.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use gyre_cql::frame::{Decoder, Encoder};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_rustls::TlsAcceptor;

use super::seats::Seats;
use super::stream::{Socket, Stream};
use super::{Gate, Protocol};

/// The pause after a failure to accept, which would otherwise repeat at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 0x16;

pub struct Listener {
    protocol: Protocol,
    socket: TcpListener,
    requires_login: bool,
    tls: Option<TlsAcceptor>,
    seats: Arc<Seats>,
    handshakes: JoinSet<Option<Stream>>,
    next_sweep: Instant,
}

impl Listener {
    /// Takes the port. Clients that connect wait until [`Self::accept`] is called.
    pub async fn bind(protocol: Protocol, address: SocketAddr, gate: &Gate) -> Result<Self> {
        let (name, key) = match protocol {
            Protocol::Cql => ("CQL", "cql_port"),
            Protocol::Thrift => ("Thrift", "thrift_port, or 0 for none"),
            Protocol::Http => ("HTTP", "http_port, or 0 for none"),
        };
        let refuse = |cause: &str| anyhow!("cannot serve {name} on {address}: {cause}");
        let tls = gate.0.as_ref().and_then(|(acceptors, _)| acceptors.of(protocol));
        if tls.is_none() && !address.ip().is_loopback() {
            return Err(refuse("only a loopback address can do without TLS and logins: run `gyre init`"));
        }
        let socket = TcpListener::bind(address).await.map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => refuse(&format!(
                "the port is in use, perhaps by Gyre or Cassandra. Stop that program, or give the node another {key}"
            )),
            ErrorKind::AddrNotAvailable => {
                refuse("this machine has no such address. Run `gyre node NAME` on the host that has it")
            }
            _ => refuse(&error.to_string()),
        })?;
        let (requires_login, seats, handshakes) = (gate.requires_login(), Arc::default(), JoinSet::new());
        Ok(Self { protocol, socket, requires_login, tls, seats, handshakes, next_sweep: Instant::now() })
    }

    pub fn address(&self) -> SocketAddr {
        self.socket.local_addr().expect("it is bound")
    }

    /// It also turns out those who do not log in, so keep calling it. Dropping the future loses no connection.
    pub async fn accept(&mut self) -> Stream {
        loop {
            tokio::select! {
                biased;
                () = sleep_until(self.next_sweep), if self.requires_login => {
                    self.seats.turn_out_late_guests();
                    self.next_sweep = Instant::now() + SWEEP_INTERVAL;
                }
                Some(shaken) = self.handshakes.join_next() => {
                    if let Ok(Some(stream)) = shaken {
                        return stream;
                    }
                }
                (socket, client) = next_client(&self.socket) => {
                    let socket = Socket::new(socket, self.seats.take(client, self.requires_login));
                    let Some(tls) = &self.tls else { return Stream::Plain(socket) };
                    let shaking = shake_hands(socket, tls.clone(), self.protocol);
                    self.handshakes.spawn(async move {
                        shaking.await.inspect_err(|error| tracing::debug!("no TLS with {client}: {error}")).ok()
                    });
                }
            }
        }
    }
}

async fn next_client(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        sleep(ACCEPT_PAUSE).await;
    }
}

async fn shake_hands(mut socket: Socket, tls: TlsAcceptor, protocol: Protocol) -> io::Result<Stream> {
    if socket.peek().await? == TLS_HANDSHAKE {
        return Ok(Stream::Tls(Box::new(tls.accept(socket).await?)));
    }
    let mut request = [0; 1024];
    let len = socket.read(&mut request).await?;
    socket.write_all(&ask_for_tls(protocol, &request[..len])).await?;
    socket.shutdown().await?;
    // Closing a socket with unread input can destroy the reply.
    tokio::io::copy(&mut socket.take(64 << 10), &mut tokio::io::sink()).await?;
    Err(io::Error::other("it spoke in plain text"))
}

/// The answer, in its own protocol, for a client that has left TLS out.
fn ask_for_tls(protocol: Protocol, request: &[u8]) -> Vec<u8> {
    match protocol {
        Protocol::Cql => {
            let (mut decoder, mut encoder) = (Decoder::default(), Encoder::default());
            decoder.input().extend_from_slice(request);
            if let Ok(Some(header)) = decoder.header() {
                let words = "This node takes only TLS: turn it on in the client, and have it trust the ring's ca.crt";
                encoder.answer_in(header.version);
                encoder.error(header.stream, gyre_cql::Error::Protocol(words.into()));
            }
            encoder.output().to_vec()
        }
        Protocol::Http => {
            b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nThis node takes only https.\n".to_vec()
        }
        Protocol::Thrift => Vec::new(),
    }
}
