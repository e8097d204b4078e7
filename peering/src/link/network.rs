//! The node's one UDP socket, on which it accepts and dials links.

use std::collections::BTreeMap;
use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Weak};
use std::time::Duration;

use gyre_model::codec;
use parking_lot::Mutex;
use quinn::{
    AsyncUdpSocket, Connection, ConnectionError, Endpoint, EndpointConfig, MtuDiscoveryConfig, Runtime, TokioRuntime,
    TransportConfig,
};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::{Hello, Link, Links, Tls, read_whole, serve, write_whole};
use crate::Error;
use crate::service::Service;
use crate::tasks::Tasks;

/// QUIC counts silence from the first unanswered heartbeat, so a dead peer is noticed within the sum of these two.
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(400);
const SILENCE_LIMIT: Duration = Duration::from_millis(2400);

/// Assumed until one is measured. It sets how soon a lost handshake is repeated.
const INITIAL_ROUND_TRIP: Duration = Duration::from_millis(20);

/// A node that starts dials its peers itself, so this pause does not delay its return.
const REDIAL_PAUSE: Duration = Duration::from_millis(250);

const CLOSING_LIMIT: Duration = Duration::from_secs(1);
const SOCKET_BUFFER_BYTES: usize = 4 << 20;

/// Packets grow to this where the path carries them, as one with jumbo frames does. quinn hands the system ten packets
/// at once, and those must fit in 64 KiB.
const MAX_PACKET_BYTES: u16 = 6500;

/// The code with which a link is closed to a node of another cluster. The reason is this cluster's name.
const OTHER_CLUSTER: u32 = 1;

#[derive(Clone)]
pub struct Network(Arc<Shared>);

struct Shared {
    endpoint: Endpoint,
    socket: Weak<dyn AsyncUdpSocket>,
    server: quinn::ServerConfig,
    hello: Hello,
    links: Arc<Links>,
    service: Arc<Service>,
    tasks: Arc<Tasks>,
    /// `None` until the node lets peers in.
    diallers: Mutex<Option<BTreeMap<SocketAddr, AbortHandle>>>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum Failure {
    #[error("it does not answer")]
    Silent,
    #[error("{0}: give all nodes IPv4 addresses, or all IPv6")]
    Address(quinn::ConnectError),
    #[error("it belongs to the cluster `{0}`")]
    OtherCluster(String),
    #[error("{0}. Nodes must have their keys from one authority, and run releases of Gyre that can talk to each other")]
    Handshake(String),
}

pub fn bind(address: SocketAddr) -> Result<UdpSocket, Error> {
    let bound = UdpSocket::bind(address).and_then(|socket| {
        // The system may grant less, which only means that a burst loses packets sooner.
        _ = quinn::udp::UdpSocketState::new((&socket).into())?
            .set_recv_buffer_size((&socket).into(), SOCKET_BUFFER_BYTES);
        Ok(socket)
    });
    bound.map_err(|cause| Error::Bind { address, cause })
}

impl Network {
    /// Peers get no answer before the first [`Self::connect`], so they do not count on a node that is still opening.
    pub fn new(
        socket: UdpSocket,
        tls: Tls,
        hello: Hello,
        service: Arc<Service>,
        tasks: Arc<Tasks>,
    ) -> Result<Self, Error> {
        let mut discovery = MtuDiscoveryConfig::default();
        discovery.upper_bound(MAX_PACKET_BYTES);
        let mut transport = TransportConfig::default();
        transport
            .mtu_discovery_config(Some(discovery))
            .keep_alive_interval(Some(HEARTBEAT_INTERVAL))
            .max_idle_timeout(SILENCE_LIMIT.try_into().ok())
            .initial_rtt(INITIAL_ROUND_TRIP)
            .datagram_receive_buffer_size(None);
        let transport = Arc::new(transport);
        let mut server = quinn::ServerConfig::with_crypto(tls.server);
        server.transport_config(transport.clone()).migration(false);
        let mut client = quinn::ClientConfig::new(tls.client);
        client.transport_config(transport);

        let failed = |cause| Error::Bind { address: hello.address, cause };
        let socket = TokioRuntime.wrap_udp_socket(socket).map_err(failed)?;
        let mut config = EndpointConfig::default();
        config.max_udp_payload_size(MAX_PACKET_BYTES).expect("it is within QUIC's bounds");
        let mut endpoint =
            Endpoint::new_with_abstract_socket(config, None, socket.clone(), Arc::new(TokioRuntime)).map_err(failed)?;
        endpoint.set_default_client_config(client);
        let (socket, links, diallers) = (Arc::downgrade(&socket), Arc::default(), Mutex::default());
        Ok(Self(Arc::new(Shared { endpoint, socket, server, hello, links, service, tasks, diallers })))
    }

    pub fn links(&self) -> &Arc<Links> {
        &self.0.links
    }

    pub fn service(&self) -> &Service {
        &self.0.service
    }

    /// From now on, accepts links and keeps dialling these addresses and no others.
    pub fn connect(&self, addresses: impl Iterator<Item = SocketAddr>) {
        let Shared { endpoint, server, hello, tasks, diallers, .. } = &*self.0;
        let mut diallers = diallers.lock();
        let mut former = diallers.take().unwrap_or_else(|| {
            endpoint.set_server_config(Some(server.clone()));
            tasks.spawn(self.0.clone().accept());
            BTreeMap::new()
        });
        let dialler = |address| {
            Some((address, former.remove(&address).or_else(|| tasks.spawn(self.0.clone().keep_linked(address)))?))
        };
        *diallers = Some(addresses.filter(|&address| address != hello.address).filter_map(dialler).collect());
        former.values().for_each(AbortHandle::abort);
    }

    /// Stops the node's tasks, and returns once the port is free.
    pub async fn close(self) {
        self.0.endpoint.close(0u32.into(), b"the node is stopping");
        self.0.tasks.stop().await;
        let socket = self.0.socket.clone();
        drop(self);
        // quinn lets go of the socket some round trips after the last link has closed, and does not say when.
        let released = async {
            while socket.strong_count() > 0 {
                sleep(Duration::from_millis(5)).await;
            }
        };
        _ = timeout(CLOSING_LIMIT, released).await;
    }
}

impl Shared {
    async fn accept(self: Arc<Self>) {
        while let Some(incoming) = self.endpoint.accept().await {
            let network = self.clone();
            self.tasks.spawn(async move {
                let from = incoming.remote_address();
                if let Err(failure) = network.admit(incoming).await {
                    tracing::debug!("refused a link from {from}: {failure}");
                }
            });
        }
    }

    async fn admit(&self, incoming: quinn::Incoming) -> Result<(), Failure> {
        let connection = incoming.await?;
        let (send, receive) = connection.accept_bi().await?;
        let peer = read_whole(receive).await.map_err(|_| Failure::of(&connection))?;
        // Linked before the answer leaves, so a node that sees its peer as up is seen as up in turn.
        self.link(peer, connection.clone())?;
        write_whole(send, codec::encode(&self.hello)).await.map_err(|_| Failure::of(&connection))
    }

    async fn keep_linked(self: Arc<Self>, address: SocketAddr) {
        let mut last_failure = Failure::Silent;
        loop {
            while let Some(link) = self.links.at(address).filter(|link| link.is_open()) {
                link.connection.closed().await;
            }
            let failure = self.dial(address).await.err().unwrap_or(Failure::Silent);
            if failure != last_failure && failure != Failure::Silent {
                tracing::warn!("cannot link to {address}: {failure}");
            }
            last_failure = failure;
            sleep(REDIAL_PAUSE).await;
        }
    }

    async fn dial(&self, address: SocketAddr) -> Result<(), Failure> {
        let connecting = self.endpoint.connect(address, &address.ip().to_string());
        let connection = match connecting {
            Ok(connecting) => connecting.await?,
            Err(quinn::ConnectError::EndpointStopping) => return Ok(()),
            Err(cause) => return Err(Failure::Address(cause)),
        };
        if self.links.at(address).is_some_and(|link| link.is_open()) {
            // The peer has dialled meanwhile.
            return Ok(());
        }
        let (send, receive) = connection.open_bi().await?;
        write_whole(send, codec::encode(&self.hello)).await.map_err(|_| Failure::of(&connection))?;
        let peer = read_whole(receive).await.map_err(|_| Failure::of(&connection))?;
        self.link(peer, connection)
    }

    fn link(&self, peer: Hello, connection: Connection) -> Result<(), Failure> {
        if peer.cluster_name != self.hello.cluster_name {
            connection.close(OTHER_CLUSTER.into(), self.hello.cluster_name.as_bytes());
            return Err(Failure::OtherCluster(peer.cluster_name));
        }
        serve::spawn(Link::new(peer, connection), &self.links, &self.service, &self.tasks);
        Ok(())
    }
}

impl Failure {
    fn of(connection: &Connection) -> Self {
        connection.close_reason().map_or_else(|| Self::Handshake("its greeting is garbled".into()), Self::from)
    }
}

impl From<ConnectionError> for Failure {
    fn from(error: ConnectionError) -> Self {
        let is_tls = |code: quinn::TransportErrorCode| (0x100..0x200).contains(&u64::from(code));
        match &error {
            ConnectionError::ApplicationClosed(close) if close.error_code == OTHER_CLUSTER.into() => {
                Self::OtherCluster(String::from_utf8_lossy(&close.reason).into_owned())
            }
            ConnectionError::TransportError(cause) if is_tls(cause.code) => Self::Handshake(error.to_string()),
            ConnectionError::ConnectionClosed(close) if is_tls(close.error_code) => Self::Handshake(error.to_string()),
            _ => Self::Silent,
        }
    }
}
