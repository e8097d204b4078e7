//! A CQL client that sends every request to one node, and gives values in their wire form.

mod answer;
mod contact;
mod trace;

use std::net::{IpAddr, SocketAddr};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::{DbError, ExecutionError, PrepareError, RequestAttemptError};
use scylla::policies::host_filter::AllowListHostFilter;
use scylla::policies::load_balancing::{NodeIdentifier, SingleTargetLoadBalancingPolicy};
use scylla::policies::retry::FallthroughRetryPolicy;
use scylla::response::PagingState;
use scylla::serialize::row::SerializeRow;
use scylla::statement::prepared::PreparedStatement;
use scylla::statement::{Consistency, Statement};
use tokio::net::{TcpStream, lookup_host};

pub use answer::{Answer, Column, Row};
pub use contact::Contact;
use contact::Credentials;
pub(crate) use contact::{ask_password, read_password};
pub use trace::{Event, Trace};

pub const DEFAULT_HOST: &str = "127.0.0.1:9042";
const DEFAULT_PORT: u16 = 9042;
const DEFAULT_PAGE_ROWS: i32 = 5000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// It never retries and sets no time limit of its own, so an outcome is the node's.
pub struct Client {
    session: Session,
    credentials: Credentials,
    pub consistency: Consistency,
    pub page_rows: i32,
    pub tracing: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The node answered with an error.
    #[error("{}: {}", kind_name(.0), .1)]
    Refused(DbError, String),
    /// No usable answer came.
    #[error("{0}")]
    Failed(String),
}

impl Client {
    /// To a ring with no logins. `host` is a name or an address, with or without a port.
    pub async fn connect(host: &str) -> anyhow::Result<Self> {
        Self::connect_as(host, Credentials::default()).await
    }

    /// A client of another node of the ring, with the same login.
    pub async fn at(&self, address: SocketAddr) -> anyhow::Result<Self> {
        Self::connect_as(&address.to_string(), self.credentials.clone()).await
    }

    async fn connect_as(host: &str, credentials: Credentials) -> anyhow::Result<Self> {
        let address = tokio::time::timeout(CONNECT_TIMEOUT, reach(host))
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .map_err(|error| {
                anyhow!("cannot reach {host}: {error}. Start a ring with `gyre up`, or name a node with --host")
            })?;
        let profile = ExecutionProfile::builder()
            .load_balancing_policy(SingleTargetLoadBalancingPolicy::new(NodeIdentifier::NodeAddress(address), None))
            .retry_policy(Arc::new(FallthroughRetryPolicy::new()))
            .request_timeout(None);
        let mut builder = SessionBuilder::new()
            .known_node_addr(address)
            .host_filter(Arc::new(AllowListHostFilter::new([address])?))
            .default_execution_profile_handle(profile.build().into_handle())
            .tls_context(credentials.tls.clone())
            .fetch_schema_metadata(false)
            .auto_await_schema_agreement(false);
        if let Some((user, password)) = &credentials.login {
            let is_private = credentials.tls.is_some() || address.ip().is_loopback();
            ensure!(is_private, "the password would cross the network in plain text: add --ca");
            builder = builder.user(user, password);
        }
        // The driver can lose a request that one thread sends while another finds the connection closed, as it is after
        // a refused certificate. So this runs on the client's one worker thread, beside the driver's tasks.
        let connecting = tokio::spawn(async move { tokio::time::timeout(CONNECT_TIMEOUT, builder.build()).await });
        let session =
            async { anyhow::Ok(connecting.await???) }.await.map_err(|error| explain(address, &error, &credentials))?;
        Ok(Self { session, credentials, consistency: Consistency::One, page_rows: DEFAULT_PAGE_ROWS, tracing: false })
    }

    /// Runs a statement, and gathers all of its pages.
    pub async fn query(&self, text: &str) -> Result<Answer, Error> {
        let mut pages = self.pages(text);
        let mut whole = Answer::default();
        while let Some(page) = pages.next().await? {
            whole.append(page);
        }
        Ok(whole)
    }

    pub fn pages(&self, text: &str) -> Pages<'_> {
        let mut statement = Statement::new(text).with_page_size(self.page_rows);
        statement.set_consistency(self.consistency);
        statement.set_tracing(self.tracing);
        Pages { session: &self.session, statement, position: Some(PagingState::start()) }
    }

    pub async fn prepare(&self, text: &str) -> Result<PreparedStatement, Error> {
        let mut prepared = self.session.prepare(text).await.map_err(ExecutionError::from)?;
        prepared.set_consistency(self.consistency);
        Ok(prepared)
    }

    /// Runs a prepared statement whose answer is small.
    pub async fn execute(&self, statement: &PreparedStatement, values: impl SerializeRow) -> Result<Answer, Error> {
        Answer::new(self.session.execute_unpaged(statement, values).await?)
    }

    /// The keyspace of the last `USE`.
    pub fn current_keyspace(&self) -> Option<Arc<String>> {
        self.session.get_keyspace()
    }
}

/// A statement's answer, a page at a time.
pub struct Pages<'a> {
    session: &'a Session,
    statement: Statement,
    position: Option<PagingState>,
}

impl Pages<'_> {
    /// The first call runs the statement. A page may be empty and still be followed by others.
    pub async fn next(&mut self) -> Result<Option<Answer>, Error> {
        let Some(position) = self.position.take() else { return Ok(None) };
        let (result, next) = self.session.query_single_page(self.statement.clone(), (), position).await?;
        if let ControlFlow::Continue(position) = next.into_paging_control_flow() {
            self.position = Some(position);
        }
        Answer::new(result).map(Some)
    }

    /// Turns tracing off, and sets the size of a page.
    pub fn in_bulk(mut self, page_rows: i32) -> Self {
        self.statement.set_tracing(false);
        self.statement.set_page_size(page_rows);
        self
    }

    pub fn has_more(&self) -> bool {
        self.position.is_some()
    }
}

/// The first of the host's addresses that accepts a connection.
async fn reach(host: &str) -> std::io::Result<SocketAddr> {
    let addresses: Vec<SocketAddr> = match host.parse::<IpAddr>() {
        Err(_) if host.contains(':') => lookup_host(host).await?.collect(),
        _ => lookup_host((host, DEFAULT_PORT)).await?.collect(),
    };
    TcpStream::connect(&addresses[..]).await?.peer_addr()
}

/// Says why a node that can be reached cannot be used. The driver has the cause only as text, deep in its own.
fn explain(address: SocketAddr, error: &anyhow::Error, credentials: &Credentials) -> anyhow::Error {
    const CAUSES: [(&str, &str); 6] = [
        ("takes only TLS", "it takes only TLS: add --ca with the ring's ca.crt"),
        ("Authentication is required", "it needs a login: add --user"),
        ("password are incorrect", "the user or the password is wrong"),
        ("The certificate is for", "the certificate's role does not exist, or may not log in"),
        ("invalid peer certificate", "its certificate is not from the authority at --ca, or not for this address"),
        ("received corrupt message", "it does not speak TLS: leave --ca out"),
    ];
    let text = error.to_string();
    let has_certificate = credentials.tls.as_ref().is_some_and(|tls| tls.client_auth_cert_resolver.has_certs());
    match CAUSES.iter().find(|(sign, _)| text.contains(sign)) {
        Some((_, cause)) => anyhow!("cannot use {address}: {cause}"),
        None if has_certificate && text.contains("Connection broken") => {
            anyhow!("{address} refuses the certificate: it has expired, or is not one for a client of this ring")
        }
        None => anyhow!("{address} does not answer as a CQL node: {text}"),
    }
}

impl From<ExecutionError> for Error {
    fn from(error: ExecutionError) -> Self {
        match error {
            ExecutionError::LastAttemptError(RequestAttemptError::DbError(kind, message))
            | ExecutionError::PrepareError(PrepareError::AllAttemptsFailed {
                first_attempt: RequestAttemptError::DbError(kind, message),
            }) => Self::Refused(kind, message),
            ExecutionError::ConnectionPoolError(_)
            | ExecutionError::LastAttemptError(RequestAttemptError::BrokenConnectionError(_)) => {
                Self::Failed("the connection to the node is lost: check that it is running".into())
            }
            other => Self::Failed(other.to_string()),
        }
    }
}

/// The protocol's name for an error, such as `Unavailable`, without its fields.
fn kind_name(kind: &DbError) -> String {
    format!("{kind:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}
