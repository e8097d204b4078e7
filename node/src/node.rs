//! Puts a node's parts together, and takes them apart again.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use gyre_coordinator::{Coordinator, Services};
use gyre_model::{Clock, Timestamp};
use gyre_peering::{Peering, Roster, Trust};
use gyre_replica::{Budgets, Environment, LocalDisk, Replica, Threads};
use gyre_ring::{Member, NodeId};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use crate::config::{Cluster, NodeConfig, Settings};
use crate::folder::DataFolder;
use crate::gate::Gate;
use crate::http::{Http, Stage};
use crate::keys::{Administrator, NodeKeys};
use crate::server::{STOP_GRACE, Server};
use crate::system::System;
use crate::thrift::Thrift;

/// Beside the nodes' folders, whose names have no dot.
const AUTHORITY_KEY: &str = "authority.key";

/// A running node. Dropping it is a crash, which loses nothing; [`Node::stop`] is the orderly way.
pub struct Node {
    /// Dropped to stop serving clients.
    serving: oneshot::Sender<()>,
    server: JoinSet<()>,
    upkeep: JoinSet<()>,
    coordinator: Arc<Coordinator>,
    http: Http,
    peering: Peering,
    replica: Arc<Replica>,
    folder: DataFolder,
}

impl Node {
    /// Returns when the node serves CQL. In a new ring, that is once all its nodes have been started, and for
    /// a node that joins, once it has its data.
    pub async fn start(cluster: &Cluster, name: &str) -> Result<Self> {
        let config = cluster.node(name)?;
        let (gate, trust, administrator) = secure(cluster, config)?;
        crate::process::prepare();
        let folder = DataFolder::lock(cluster.node_dir(config))?;
        let listener = Server::bind(config.cql_address(), gate.clone()).await?;
        let thrift = Thrift::bind(cluster.thrift_address(config), gate.clone()).await?;
        let http = Http::start(cluster.http_address(config), gate.clone()).await?;
        let peering = Peering::open(gyre_peering::Options {
            roster: Roster::new(cluster.name.clone(), cluster.nodes.iter().map(listed).collect()),
            name: name.to_owned(),
            folder: folder.metadata(),
            trust,
        })
        .await?;
        ensure!(
            gate.requires_login() || peering.log().current().roles.is_empty(),
            "the ring has roles, and would let everybody in: put its [security] section back in the cluster file"
        );
        let replica = open_replica(&folder, &cluster.settings, &peering).await?;
        replica.keep_dropped_tables(cluster.settings.auto_snapshot_hours as u32 * 60 * 60);
        replica.screen_with(gyre_hbase::screen_maker(replica.lua()));
        let transport = peering.start(replica.clone(), vec![Arc::downgrade(&replica) as _]).await?;
        let coordinator = Coordinator::new(Services {
            node: peering.id(),
            transport: transport.clone(),
            log: peering.log(),
            clock: Arc::new(SystemClock),
            seed: rand::random(),
            lua: replica.lua(),
            system: Arc::new(System::default()),
            default_index_scope: cluster.settings.default_index_scope,
            hinted_handoff: cluster.settings.hinted_handoff,
            auto_repair: cluster.settings.auto_repair,
            slow_query: Duration::from_millis(cluster.settings.slow_query_ms as u64),
            passwords: gate.passwords(),
        });
        replica.pass_errands_to(Arc::downgrade(&coordinator) as _);

        let upkeep = JoinSet::from_iter([coordinator.clone().run_upkeep()]);
        let (id, log, departure) = (peering.id(), peering.log(), peering.departure());
        tokio::select! {
            error = peering.departure() => return Err(error.into()),
            () = log.until(|metadata| metadata.is_owner(id)) => {}
        }
        if gate.requires_login() {
            appoint(&coordinator, administrator).await;
        }
        let (serving, stopped) = oneshot::channel();
        let end = async move {
            tokio::select! {
                _ = stopped => {}
                _ = departure => {}
                () = log.until(|metadata| !metadata.is_owner(id)) => {}
            }
        };
        let (end, mut server) = (end.boxed().shared(), JoinSet::new());
        server.spawn(thrift.serve(coordinator.clone(), end.clone()));
        server.spawn(listener.serve(coordinator.clone(), peering.log(), transport, end));
        http.enter(Stage::Serving(coordinator.clone(), replica.clone()));
        Ok(Self { serving, server, upkeep, coordinator, http, peering, replica, folder })
    }

    /// Returns once the node is a member no longer, with words for its operator. It serves no client by then.
    pub async fn departure(&self) -> String {
        self.peering.departure().await.to_string()
    }

    /// Whether a start failed because the ring goes on without the node, rather than for a fault of the machine or file.
    pub fn is_shut_out(error: &anyhow::Error) -> bool {
        matches!(error.downcast_ref(), Some(gyre_peering::Error::Denied { .. } | gyre_peering::Error::Departed { .. }))
    }

    /// Parts from its clients, ends its writes, leaves its peers, and flushes. Its ports and its folder are then free.
    pub async fn stop(self) {
        let Self { serving, server, mut upkeep, coordinator, http, peering, replica, folder } = self;
        http.enter(Stage::Stopping);
        drop(serving);
        server.join_all().await;
        upkeep.shutdown().await;
        _ = tokio::time::timeout(STOP_GRACE, coordinator.finish_writes()).await;
        drop(coordinator);
        peering.stop().await;
        if let Err(error) = replica.close().await {
            tracing::warn!("could not flush the tables, so the next start replays the commit log: {error}");
        }
        http.stop().await;
        drop(folder);
    }
}

/// Reads the node's keys, if the ring has any.
fn secure(cluster: &Cluster, node: &NodeConfig) -> Result<(Arc<Gate>, Trust, Option<Administrator>)> {
    cluster.check_guarded()?;
    let Some(security) = &cluster.security else {
        return Ok((Arc::default(), Trust::SharedKey(cluster.data_dir.join(AUTHORITY_KEY)), None));
    };
    let (name, folder) = (&node.name, security.keys_dir.join(&node.name));
    let unusable = || {
        let folder = folder.display();
        format!("cannot use the keys in {folder} (`gyre init` makes them, and `gyre issue node {name}` makes new ones)")
    };
    let keys = NodeKeys::load(&folder, node.address).with_context(unusable)?;
    let gate = Gate::secured(&keys, security.client_tls).with_context(unusable)?;
    Ok((gate.into(), Trust::Issued { identity: keys.identity, roots: keys.node_roots }, keys.administrator))
}

/// Returns once the ring has a role, so that somebody can log in to a node that is ready.
async fn appoint(coordinator: &Coordinator, administrator: Option<Administrator>) {
    let log = &coordinator.services().log;
    while log.current().roles.is_empty() {
        let Some(Administrator { name, password_hash }) = &administrator else {
            tracing::warn!("the ring has no roles yet: waiting for a node whose keys have an administrator.toml");
            log.until(|metadata| !metadata.roles.is_empty()).await;
            break;
        };
        if let Err(cause) = coordinator.appoint_administrator(name, password_hash).await {
            tracing::warn!("cannot create the first role yet: {cause}");
        }
    }
}

async fn open_replica(folder: &DataFolder, settings: &Settings, peering: &Peering) -> Result<Arc<Replica>> {
    let background = Arc::new(Threads::start().context("cannot start the background threads")?);
    let budgets = Budgets::new(settings.memtable_mib << 20, settings.cache_mib << 20);
    let (tables, node, log) = (folder.tables(), peering.id(), peering.log());
    let open = move || {
        let disk = Arc::new(LocalDisk::open(&tables)?);
        let environment = Environment { disk, clock: Arc::new(SystemClock), background, budgets };
        Replica::open(environment, node, gyre_coordinator::internal_tables(), log)
    };
    let opened = tokio::task::spawn_blocking(open).await?;
    opened.with_context(|| format!("cannot open the tables in {}", folder.tables().display()))
}

fn listed(node: &NodeConfig) -> Member {
    let NodeConfig { name, address, cql_port, peer_port, datacenter, rack, .. } = node.clone();
    Member { id: NodeId::default(), name, address, cql_port, peer_port, datacenter, rack, tokens: Vec::new() }
}

struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64)
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, UdpSocket};

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_node_names_what_is_taken_and_frees_all_when_it_stops() {
        let data = tempfile::tempdir().unwrap();
        let (cql, peer) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let (cql_port, peer_port) = (cql.local_addr().unwrap().port(), peer.local_addr().unwrap().port());
        let http = TcpListener::bind("127.0.0.1:0").unwrap();
        let (http_port, thrift_port) = (Some(http.local_addr().unwrap().port()), Some(0));
        let nodes = vec![NodeConfig {
            cql_port,
            peer_port,
            http_port,
            thrift_port,
            ..NodeConfig::new("n1", [127, 0, 0, 1].into())
        }];
        let cluster = Cluster { data_dir: data.path().into(), nodes, ..Cluster::default() };
        let refusal = async || Node::start(&cluster, "n1").await.err().expect("it must not start").to_string();

        assert!(refusal().await.contains("cql_port"));
        drop(cql);
        assert!(refusal().await.contains("http_port"));
        drop(http);
        assert!(refusal().await.contains("peer_port"));
        drop(peer);
        // A start that has failed only tells its HTTP task to end.
        while TcpListener::bind(cluster.http_address(&cluster.nodes[0]).unwrap()).is_err() {
            tokio::task::yield_now().await;
        }

        let node = Node::start(&cluster, "n1").await.unwrap();
        assert!(refusal().await.contains("in use by another process"));
        let (id, replica) = (node.peering.id(), Arc::downgrade(&node.replica));
        node.stop().await;
        assert_eq!(replica.strong_count(), 0);

        let node = Node::start(&cluster, "n1").await.unwrap();
        assert_eq!(node.peering.id(), id);
        node.stop().await;
    }
}
