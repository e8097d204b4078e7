//! The nodes of a ring.

use std::net::{IpAddr, SocketAddr};

use gyre_model::Token;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Drawn when a node creates its data folder, so a wiped node is told from the old one. Drivers call it the host id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub Uuid);

impl std::fmt::Display for NodeId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: NodeId,
    pub name: String,
    pub address: IpAddr,
    pub cql_port: u16,
    pub peer_port: u16,
    pub datacenter: String,
    pub rack: String,
    /// None before a joining node has its data, or once a leaving one has handed it over.
    pub tokens: Vec<Token>,
}

impl Member {
    pub fn is_owner(&self) -> bool {
        !self.tokens.is_empty()
    }

    pub fn cql_address(&self) -> SocketAddr {
        SocketAddr::new(self.address, self.cql_port)
    }

    pub fn peer_address(&self) -> SocketAddr {
        SocketAddr::new(self.address, self.peer_port)
    }
}

#[cfg(test)]
impl Member {
    pub(crate) fn example(number: usize, datacenter: &str, rack: &str, tokens: &[i64]) -> Self {
        Self {
            id: NodeId(Uuid::from_u128(number as u128)),
            name: format!("n{number}"),
            address: [127, 0, 0, number as u8].into(),
            cql_port: 9042,
            peer_port: 7000,
            datacenter: datacenter.into(),
            rack: rack.into(),
            tokens: tokens.iter().copied().map(Token).collect(),
        }
    }
}
