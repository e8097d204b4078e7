//! The servers under test, and the few things that must be asked of each in its own way.

mod ring;
mod upkeep;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::policies::host_filter::AllowListHostFilter;
use scylla::response::query_result::{QueryResult, QueryRowsResult};
use scylla::statement::{Consistency, Statement};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::usage::Processes;
pub use ring::{Plan, Ring};
pub use upkeep::run;

/// A node is idle when it has no task and uses at most [`IDLE_CPU`] in this time.
pub const IDLE_WINDOW: Duration = Duration::from_millis(500);
pub const IDLE_CPU: Duration = Duration::from_millis(25);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MEETING_TIMEOUT: Duration = Duration::from_secs(120);
/// An empty table. Reading all of it at `ALL` takes every node.
pub const PROBE: &str = "probe";

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize, clap::ValueEnum)]
pub enum Side {
    Gyre,
    Cassandra,
}

pub struct Server {
    pub side: Side,
    pub keyspace: String,
    pub session: Arc<Session>,
    /// For each node, a session that uses no other.
    pub members: Vec<Arc<Session>>,
    host: Host,
    /// Of the keyspace, once it has been created.
    replicas: Option<usize>,
}

pub enum Host {
    Started(Ring),
    /// One node of Cassandra that somebody else started.
    Running {
        address: SocketAddr,
        pids: Vec<u32>,
        nodetool: String,
    },
}

impl Server {
    pub async fn connect(side: Side, host: Host, keyspace: &str) -> Result<Self> {
        let (session, members) = sessions(&host.addresses(), keyspace).await?;
        let server = Self { side, keyspace: keyspace.to_owned(), session, members, host, replicas: None };
        server.processes().sample()?;
        Ok(server)
    }

    /// After nodes have started, waits until each can reach all the others.
    pub async fn reconnect(&mut self) -> Result<()> {
        (self.session, self.members) = sessions(&self.host.addresses(), &self.keyspace).await?;
        self.await_meeting().await
    }

    /// Creates the keyspace, or replaces one that was created here with other `replicas`.
    pub async fn replicate(&mut self, replicas: usize, may_exist: bool) -> Result<()> {
        if self.replicas == Some(replicas) {
            return Ok(());
        }
        self.drop_keyspace().await?;
        let (keyspace, unless) = (&self.keyspace, if may_exist { "IF NOT EXISTS" } else { "" });
        let replication = format!("{{'class': 'SimpleStrategy', 'replication_factor': {replicas}}}");
        self.cql(&format!("CREATE KEYSPACE {unless} {keyspace} WITH replication = {replication}")).await?;
        self.replicas = Some(replicas);
        self.cql(&format!("CREATE TABLE IF NOT EXISTS {keyspace}.{PROBE} (id int PRIMARY KEY)")).await?;
        self.await_meeting().await
    }

    /// Stops a ring that was started here. Unless the data is `kept`, none stays behind.
    pub async fn close(mut self, kept: bool) -> Result<()> {
        match &mut self.host {
            Host::Started(ring) => ring.close().await,
            Host::Running { .. } if kept => Ok(()),
            Host::Running { .. } => self.drop_keyspace().await,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.host.addresses()[0]
    }

    pub fn processes(&self) -> Processes {
        Processes(match &self.host {
            Host::Started(ring) => ring.pids(),
            Host::Running { pids, .. } => pids.clone(),
        })
    }

    pub fn ring(&mut self) -> Result<&mut Ring> {
        match &mut self.host {
            Host::Started(ring) => Ok(ring),
            Host::Running { .. } => bail!("this needs a ring that the benchmark starts"),
        }
    }

    pub fn syncs_writes(&self) -> bool {
        self.side == Side::Gyre || matches!(&self.host, Host::Started(ring) if ring.is_synced())
    }

    pub fn is_starved(&self) -> bool {
        matches!(&self.host, Host::Started(ring) if ring.is_starved())
    }

    /// After a change of the schema, the driver waits until all nodes have it.
    pub async fn cql(&self, statement: &str) -> Result<QueryResult> {
        self.session.query_unpaged(statement, ()).await.with_context(|| statement.to_owned())
    }

    /// As the first node gives them.
    pub async fn rows(&self, query: &str) -> Result<QueryRowsResult> {
        Ok(self.members[0].query_unpaged(query, ()).await.with_context(|| query.to_owned())?.into_rows_result()?)
    }

    pub async fn is_whole(&self) -> bool {
        let mut probe = Statement::new(format!("SELECT * FROM {}.{PROBE}", self.keyspace));
        probe.set_consistency(Consistency::All);
        probe.set_request_timeout(Some(MEETING_TIMEOUT));
        try_join_all(self.members.iter().map(|member| member.query_unpaged(probe.clone(), ()))).await.is_ok()
    }

    async fn await_meeting(&self) -> Result<()> {
        let start = Instant::now();
        while !self.is_whole().await {
            anyhow::ensure!(start.elapsed() < MEETING_TIMEOUT, "the nodes do not all reach each other");
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }

    async fn drop_keyspace(&mut self) -> Result<()> {
        if self.replicas.take().is_some() {
            self.cql(&format!("DROP KEYSPACE {}", self.keyspace)).await?;
        }
        Ok(())
    }
}

impl Host {
    fn addresses(&self) -> Vec<SocketAddr> {
        match self {
            Self::Started(ring) => ring.addresses(),
            Self::Running { address, .. } => vec![*address],
        }
    }
}

impl std::fmt::Display for Side {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{self:?}")
    }
}

pub fn session_builder(address: SocketAddr, keyspace: &str) -> SessionBuilder {
    let profile = ExecutionProfile::builder().consistency(Consistency::One).request_timeout(None).build();
    let builder = SessionBuilder::new().known_node_addr(address).keyspaces_to_fetch([keyspace]);
    builder.default_execution_profile_handle(profile.into_handle())
}

pub async fn await_index(member: &Session, keyspace: &str, index: &str) -> Result<()> {
    // This table's `table_name` holds the keyspace.
    let built =
        format!("SELECT * FROM system.\"IndexInfo\" WHERE table_name = '{keyspace}' AND index_name = '{index}'");
    while member.query_unpaged(&*built, ()).await?.into_rows_result()?.rows_num() == 0 {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// One for the whole ring, and one for each node.
async fn sessions(addresses: &[SocketAddr], keyspace: &str) -> Result<(Arc<Session>, Vec<Arc<Session>>)> {
    let connect = async |allowed: &[SocketAddr]| {
        let filter = Arc::new(AllowListHostFilter::new(allowed)?);
        let session = session_builder(allowed[0], keyspace).host_filter(filter).build().await;
        session.map(Arc::new).with_context(|| format!("cannot connect to {}", allowed[0]))
    };
    let members = try_join_all(addresses.chunks(1).map(&connect)).await?;
    Ok((if let [only] = &members[..] { only.clone() } else { connect(addresses).await? }, members))
}
