//! `gyre init`: a cluster file, the keys of its nodes, and a first administrator.

use std::net::{IpAddr, ToSocketAddrs};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::Args;
use gyre_node::config::{Cluster, NodeConfig};
use gyre_node::keys::{self, LIFETIME, NODE_AUTHORITY, Secrets};

use super::ClusterFile;
use crate::local::BUILT_IN;

const ADMINISTRATOR: &str = "admin";
const SECURITY: &str = "
# Clients need TLS and a login. A host needs this file, and the folder of its node's name in keys_dir.
[security]
keys_dir = \"keys\"
";

#[derive(Args)]
pub struct Init {
    /// A node on each of these addresses or host names [default: the nodes of the existing file]
    #[arg(value_name = "[NODE=]HOST")]
    hosts: Vec<String>,
    /// The name of a new cluster
    #[arg(long, default_value = "gyre", requires = "hosts")]
    name: String,
    #[command(flatten)]
    file: ClusterFile,
}

struct Host {
    node: NodeConfig,
    /// The name that it was given by, if any, for its certificate.
    name: Option<String>,
}

impl Init {
    /// The cluster file is written last, so a failure leaves it as it was.
    pub fn run(self) -> Result<()> {
        let (path, shown) = (&self.file.path, self.file.path.display());
        let hosts = self.hosts.iter().zip(1..).map(|(host, number)| Host::parse(host, number));
        let hosts = hosts.collect::<Result<Vec<_>>>()?;
        let mut text = match (path.exists(), &hosts[..]) {
            (true, []) => keys::read_text(path)?,
            (false, []) => BUILT_IN.to_owned(),
            (exists, hosts) => {
                ensure!(!exists, "{shown} exists. To secure the nodes that it lists, run `gyre init` with no hosts");
                cluster_file(&self.name, hosts)
            }
        };
        let parse =
            |text: &str| Cluster::parse(text, path.parent().unwrap_or(Path::new(""))).context(shown.to_string());
        let was_open = parse(&text)?.security.is_none();
        if was_open {
            text += SECURITY;
        }
        let cluster = parse(&text)?;
        let keys_dir = &cluster.security.as_ref().expect("it has been added").keys_dir;

        let secrets = Secrets::create(path)?;
        for (position, node) in cluster.nodes.iter().enumerate() {
            let host_names = hosts.get(position).map_or(&[][..], |host| host.name.as_slice());
            secrets.issue_node(keys_dir, node, host_names, LIFETIME)?;
        }
        let password = secrets.appoint(ADMINISTRATOR, keys_dir, &cluster.nodes)?;
        std::fs::write(path, text).with_context(|| format!("cannot write {shown}"))?;

        let (keys, first) = (keys_dir.display(), &cluster.nodes[0]);
        println!("Wrote {shown}, {keys} and {}.\n", secrets.folder().display());
        if first.address.is_loopback() {
            println!("Start the ring with `gyre up`.");
        } else {
            println!("Copy {shown} and {keys}/NAME to the host of each node, and run `gyre node NAME` there:\n");
            cluster.nodes.iter().for_each(|node| println!("  {}  {}", node.name, node.address));
            println!("\nKeep {} off the hosts: it lets its holder in as anybody.", secrets.folder().display());
        }
        let (authority, host) = (keys_dir.join(NODE_AUTHORITY), first.cql_address());
        let (authority, password) = (authority.display(), password.display());
        println!(
            "Then log in:\n\n  gyre cql --host {host} --ca {authority} --user {ADMINISTRATOR} --password-file {password}"
        );
        if !was_open {
            println!("\nIf the ring has roles already, they keep their passwords, and that file's is not used.");
        }
        Ok(())
    }
}

impl Host {
    fn parse(argument: &str, number: usize) -> Result<Self> {
        let (node, host) = argument.split_once('=').map_or((format!("n{number}"), argument), |(a, b)| (a.into(), b));
        if let Ok(address) = host.parse() {
            return Ok(Self { node: NodeConfig::new(node, address), name: None });
        }
        let is_name = host.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '-' | '.' | '_'));
        ensure!(is_name, "`{host}` is no host: give addresses or names with no port, and with spaces between them");
        let found = (host, 0).to_socket_addrs().with_context(|| format!("cannot find the address of `{host}`"))?;
        let address = found.map(|it| it.ip()).min_by_key(IpAddr::is_ipv6).context("the host has no address")?;
        Ok(Self { node: NodeConfig::new(node, address), name: Some(host.to_owned()) })
    }
}

fn cluster_file(name: &str, hosts: &[Host]) -> String {
    let string = |text: &str| toml::Value::from(text).to_string();
    let section = |Host { node, .. }: &Host| {
        format!("\n[[node]]\nname = {}\naddress = \"{}\"\n", string(&node.name), node.address)
    };
    format!("name = {}\ndata_dir = \"data\"\n{}", string(name), hosts.iter().map(section).collect::<String>())
}
