//! The way in for clients of every protocol: listening, TLS, logins, and bounds on connections.
//!
//! It finds out who a client is. What that role may do is the coordinator's business.

mod listener;
mod logins;
pub mod passwords;
mod seats;
mod stream;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use gyre_coordinator::{Passwords, Session};
use gyre_cql::Error;
use gyre_model::access::{Caller, Roles, Secret};
pub use listener::Listener;
use logins::Logins;
pub use seats::Seat;
#[cfg(test)]
pub use seats::{LOGIN_TIME, MAX_GUESTS};
pub use stream::Stream;
use tls::Acceptors;

use crate::keys::NodeKeys;

/// By default it is open: no TLS, and no logins.
#[derive(Default)]
pub struct Gate(Option<(Acceptors, Logins)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Cql,
    Thrift,
    Http,
}

impl Gate {
    /// Without `client_tls` only Thrift has TLS, which is its one way to name a role.
    pub fn secured(keys: &NodeKeys, client_tls: bool) -> Result<Self> {
        Ok(Self(Some((Acceptors::new(keys, client_tls)?, Logins::new()))))
    }

    pub fn requires_login(&self) -> bool {
        self.0.is_some()
    }

    pub fn uses_tls(&self, protocol: Protocol) -> bool {
        self.0.as_ref().is_some_and(|(acceptors, _)| acceptors.of(protocol).is_some())
    }

    pub fn passwords(&self) -> Option<Arc<dyn Passwords>> {
        self.0.as_ref().map(|(_, logins)| logins.hasher() as _)
    }

    /// Checks a password. After the first success that costs one HMAC, until the password changes.
    pub async fn log_in(
        &self,
        roles: &Roles,
        client: SocketAddr,
        user: &str,
        password: Secret,
    ) -> Result<Session, Error> {
        let Some((_, logins)) = &self.0 else { return Ok(Session::new(client, Caller::Unchecked)) };
        Ok(Session::new(client, Caller::Role(logins.check(roles, client.ip(), user, password).await?)))
    }

    /// The session of a client that needs no password, as the gate is open or its certificate names a role.
    pub fn recognize(&self, roles: &Roles, stream: &Stream) -> Result<Option<Session>, Error> {
        let caller = match stream.certified_role() {
            _ if !self.requires_login() => Caller::Unchecked,
            None => return Ok(None),
            Some(name) => {
                let refusal = format!("The certificate is for the role {name}, which does not exist or may not log in");
                let role = roles.named(&name).filter(|role| role.can_log_in);
                Caller::Role(role.ok_or(Error::BadCredentials(refusal))?.id)
            }
        };
        Ok(Some(Session::new(stream.client(), caller)))
    }
}

#[cfg(test)]
impl Gate {
    /// It has no TLS.
    pub fn with_logins() -> Self {
        use crate::config::NodeConfig;
        use crate::keys::{LIFETIME, Secrets};

        let (folder, node) = (tempfile::tempdir().unwrap(), NodeConfig::new("n1", [127, 0, 0, 1].into()));
        let secrets = Secrets::create(&folder.path().join("cluster.toml")).unwrap();
        secrets.issue_node(folder.path(), &node, &[], LIFETIME).unwrap();
        Self::secured(&NodeKeys::load(&folder.path().join("n1"), node.address).unwrap(), false).unwrap()
    }
}
