//! Nodes on this machine: finding their configuration, and running each as a process.

mod log;
pub mod node;
mod process;
mod scratch;
mod signals;
pub mod up;

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::path::Path;

use anyhow::{Context, Result};
use gyre_node::config::{Cluster, NodeConfig};
use gyre_node::keys::NODE_AUTHORITY;

pub use log::LogFormat;
pub use process::{NodeProcess, node_command};
pub use scratch::Scratch;
pub(crate) use signals::StopSignals;

use crate::client::DEFAULT_HOST;

pub(crate) const DEFAULT_FILE: &str = "cluster.toml";
pub(crate) const BUILT_IN: &str = include_str!("../../cluster.toml");

/// Reads `config`, else `./cluster.toml`, else the built-in copy. Every process of a ring comes to the same result.
fn load_cluster(config: Option<&Path>) -> Result<Cluster> {
    let mut cluster = match config.or(Some(Path::new(DEFAULT_FILE)).filter(|file| file.exists())) {
        Some(file) => Cluster::load(file)?,
        None => Cluster::parse(BUILT_IN, Path::new(""))?,
    };
    move_to_localhost(&mut cluster.nodes, is_missing)?;
    Ok(cluster)
}

/// The command that opens a shell at a node.
fn shell_command(cluster: &Cluster, node: &NodeConfig) -> String {
    let host = Some(node.cql_address().to_string()).filter(|host| host != DEFAULT_HOST);
    let mut command = host.map_or("gyre cql".into(), |host| format!("gyre cql --host {host}"));
    if let Some(security) = &cluster.security {
        if security.client_tls {
            command += &format!(" --ca {}", security.keys_dir.join(&node.name).join(NODE_AUTHORITY).display());
        }
        command += " --user ROLE";
    }
    command
}

/// Whether this machine lacks a loopback address. macOS has only 127.0.0.1.
fn is_missing(address: IpAddr) -> bool {
    address.is_loopback()
        && UdpSocket::bind((address, 0)).is_err_and(|error| error.kind() == ErrorKind::AddrNotAvailable)
}

/// Puts each node whose address is missing on 127.0.0.1, at the next ports that no other node has there.
fn move_to_localhost(nodes: &mut [NodeConfig], is_missing: impl Fn(IpAddr) -> bool) -> Result<()> {
    let localhost = IpAddr::V4(Ipv4Addr::LOCALHOST);
    for position in 0..nodes.len() {
        if is_missing(nodes[position].address) {
            let next_free = |listener: fn(&NodeConfig) -> SocketAddr| {
                (listener(&nodes[position]).port()..=u16::MAX)
                    .find(|&port| nodes.iter().all(|node| listener(node) != SocketAddr::new(localhost, port)))
                    .context("this machine has only 127.0.0.1, and the nodes' ports leave no room there: lower them")
            };
            let ports = (next_free(NodeConfig::cql_address)?, next_free(NodeConfig::peer_address)?);
            let node = &mut nodes[position];
            (node.address, (node.cql_port, node.peer_port)) = (localhost, ports);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_only_localhost_exists_the_nodes_differ_in_ports() {
        let mut nodes = Cluster::parse(BUILT_IN, Path::new("")).unwrap().nodes;
        nodes.swap(0, 1);
        move_to_localhost(&mut nodes, |address| address != Ipv4Addr::LOCALHOST).unwrap();
        let listeners: Vec<_> = nodes.iter().map(|node| format!("{} {}", node.cql_address(), node.peer_port)).collect();
        assert_eq!(
            listeners,
            ["127.0.0.1:9043 7001", "127.0.0.1:9042 7000", "127.0.0.1:9044 7002", "127.0.0.1:9045 7003"]
        );
    }
}
