//! A statement's life on the node that a client asked: bind, plan, route, reconcile, page and trace.
//!
//! CQL statements come down to one typed entry for each kind of work: [`Coordinator::read`], [`Coordinator::fold`],
//! [`Coordinator::write`] and [`Coordinator::transact`]. The coordinator reaches every replica, its own node's too, through a [`Transport`],
//! and knows nothing of sockets or files.

mod access;
pub mod activity;
mod admin;
mod context;
mod damage;
mod ddl;
mod describe;
mod entropy;
mod explore;
mod expression;
mod internal;
mod moves;
mod observe;
pub mod paxos;
mod peers;
mod plan;
mod prepared;
mod quota;
pub mod read;
mod repair;
mod session;
mod snapshot;
mod statement;
mod stored;
mod trace;
mod write;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use access::Passwords;
pub use context::Context;
pub use ddl::{declare_table, resolve_type};
use entropy::Entropy;
pub use explore::Exploration;
use futures::future::BoxFuture;
use gyre_coprocessor::Runtime;
use gyre_cql::Error;
use gyre_model::schema::{IndexScope, Keyspace};
use gyre_model::{Clock, Mutation, Table};
use gyre_ring::{MetadataLog, NodeId, Transport};
pub use internal::{FIRST_VIRTUAL_TABLE, VIRTUAL_KEYSPACES, internal_tables};
pub use observe::{Observation, Reading, WRITE_HOOKS};
pub use paxos::{Decision, Seen, Transaction};
pub use peers::Setback;
use peers::Suspects;
use prepared::PreparedStatements;
pub use repair::Reconciled;
pub use session::Session;
use snapshot::Restores;
pub use snapshot::{RestoreProgress, SnapshotSummary};
use tokio::sync::{Mutex, Semaphore};
pub use trace::{Step, Timeline, TracedRequest};

/// How many pages of queries without a partition key one node gathers at a time. Others wait their turn.
const MAX_BROADCASTS: usize = 64;

pub struct Services {
    pub node: NodeId,
    pub transport: Arc<dyn Transport>,
    pub log: Arc<dyn MetadataLog>,
    pub clock: Arc<dyn Clock>,
    /// Decides every random choice.
    pub seed: u64,
    pub system: Arc<dyn SystemTables>,
    pub lua: Arc<Runtime>,
    /// For new indexes, unless they or their keyspace say otherwise.
    pub default_index_scope: IndexScope,
    /// Whether to keep the writes that a replica misses, and deliver them later.
    pub hinted_handoff: bool,
    /// Whether to compare and mend replicas in the background.
    pub auto_repair: bool,
    /// A query that takes this long is kept for the operator to see.
    pub slow_query: Duration,
    /// `None` if the ring has no logins.
    pub passwords: Option<Arc<dyn Passwords>>,
}

/// The keyspaces that Gyre itself defines.
pub trait SystemTables: Send + Sync {
    /// All of them, with the [`internal_tables`] in their places. Every other table here is virtual: it has an id
    /// from [`FIRST_VIRTUAL_TABLE`] up to `TableId::FIRST_FOR_USERS`, and no static columns.
    fn keyspaces(&self) -> &BTreeMap<String, Keyspace>;

    /// What a virtual table holds now, in any order.
    fn rows<'a>(
        &'a self,
        table: &'a Table,
        coordinator: &'a Coordinator,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Mutation>, Error>>;
}

pub struct Coordinator {
    services: Services,
    /// For work that outlives its request.
    this: Weak<Self>,
    entropy: Entropy,
    activity: activity::Activity,
    prepared: PreparedStatements,
    suspects: Suspects,
    routes: read::Routes,
    turns: paxos::Turns,
    finished: paxos::Finished,
    restores: Restores,
    broadcasts: Semaphore,
    schema_turn: Mutex<()>,
    /// Held while stored batches are replayed.
    batch_replay: tokio::sync::Mutex<()>,
    hints: write::Hints,
    eras: repair::Eras,
    repairs: repair::Reports,
}

impl Coordinator {
    pub fn new(services: Services) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            entropy: Entropy::new(services.seed),
            services,
            this: this.clone(),
            prepared: PreparedStatements::default(),
            activity: Default::default(),
            suspects: Suspects::default(),
            routes: Default::default(),
            turns: Default::default(),
            finished: Default::default(),
            restores: Restores::default(),
            batch_replay: Default::default(),
            hints: write::Hints::default(),
            eras: repair::Eras::default(),
            repairs: repair::Reports::default(),
            broadcasts: Semaphore::new(MAX_BROADCASTS),
            schema_turn: Mutex::default(),
        })
    }

    pub fn services(&self) -> &Services {
        &self.services
    }

    /// Does the node's background duties until it is dropped.
    pub async fn run_upkeep(self: Arc<Self>) {
        futures::join!(
            self.replay_in_background(),
            self.repair_in_background(),
            self.follow_moves(),
            self.forget_rounds(),
            self.mend_damage(),
        );
    }
}
