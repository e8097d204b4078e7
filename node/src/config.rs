//! `cluster.toml`: the nodes of a ring, and the settings that they share.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
pub use gyre_model::schema::IndexScope;
use serde::{Deserialize, Serialize};

const MEMTABLE_MIB: RangeInclusive<usize> = 1..=1 << 16;
const CACHE_MIB: RangeInclusive<usize> = 0..=1 << 20;
const AUTO_SNAPSHOT_HOURS: RangeInclusive<usize> = 0..=100_000;
const SLOW_QUERY_MS: RangeInclusive<usize> = 1..=3_600_000;
const MAX_NAME_LEN: usize = 64;
const DEFAULT_THRIFT_PORT: u16 = 9090;
const DEFAULT_HTTP_PORT: u16 = 9180;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    pub name: String,
    /// Holds a folder for each node. [`Cluster::parse`] has already resolved it against the file's folder.
    pub data_dir: PathBuf,
    pub settings: Settings,
    /// With it the ring has logins and TLS, and without it only loopback addresses.
    pub security: Option<Security>,
    #[serde(rename = "node")]
    pub nodes: Vec<NodeConfig>,
}

/// These apply to each node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub memtable_mib: usize,
    pub cache_mib: usize,
    /// For how long DROP and TRUNCATE leave a snapshot. With zero they leave none.
    pub auto_snapshot_hours: usize,
    /// For an index whose statement and keyspace name no scope.
    pub default_index_scope: IndexScope,
    pub hinted_handoff: bool,
    pub auto_repair: bool,
    /// A query that takes this long is listed in `system_views.queries`.
    pub slow_query_ms: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Security {
    /// Holds a folder for each node, and is resolved like `data_dir`.
    pub keys_dir: PathBuf,
    /// Only nodes on loopback addresses can do without.
    pub client_tls: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeConfig {
    pub name: String,
    /// Every listener of the node binds this address only.
    pub address: IpAddr,
    #[serde(default = "default_cql_port")]
    pub cql_port: u16,
    #[serde(default = "default_peer_port")]
    pub peer_port: u16,
    /// Zero for none. See [`Cluster::thrift_address`] for the default.
    pub thrift_port: Option<u16>,
    /// Likewise.
    pub http_port: Option<u16>,
    #[serde(default = "default_datacenter")]
    pub datacenter: String,
    #[serde(default = "default_rack")]
    pub rack: String,
}

impl Cluster {
    pub fn load(path: &Path) -> Result<Self> {
        let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = String::from_utf8(text).map_err(|_| anyhow!("{} is not UTF-8: save it as UTF-8", path.display()))?;
        Self::parse(&text, path.parent().unwrap_or(path)).with_context(|| path.display().to_string())
    }

    /// Reads the text of a file that lies in `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let mut cluster: Self = toml::from_str(text).map_err(|error| explain(text, &error))?;
        cluster.check()?;
        cluster.data_dir = folder.join(&cluster.data_dir);
        if let Some(security) = &mut cluster.security {
            security.keys_dir = folder.join(&security.keys_dir);
        }
        Ok(cluster)
    }

    pub fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(self)?)
    }

    pub fn node(&self, name: &str) -> Result<&NodeConfig> {
        self.nodes.iter().find(|node| node.name == name).with_context(|| {
            let names: Vec<&str> = self.nodes.iter().map(|node| node.name.as_str()).collect();
            format!("the configuration has no node `{name}`: choose one of {}", names.join(", "))
        })
    }

    /// Where a node serves HBase's clients, if it does. Nodes that share an address and name no port take the next
    /// from the default on, in the order of the file.
    pub fn thrift_address(&self, node: &NodeConfig) -> Option<SocketAddr> {
        self.optional_address(node, |node| node.thrift_port, DEFAULT_THRIFT_PORT)
    }

    /// Likewise for its page, metrics and probes.
    pub fn http_address(&self, node: &NodeConfig) -> Option<SocketAddr> {
        self.optional_address(node, |node| node.http_port, DEFAULT_HTTP_PORT)
    }

    fn optional_address(
        &self,
        node: &NodeConfig,
        given: fn(&NodeConfig) -> Option<u16>,
        default: u16,
    ) -> Option<SocketAddr> {
        let neighbours = || self.nodes.iter().filter(|other| other.address == node.address);
        let earlier = neighbours().take_while(|other| other.name != node.name).filter(|other| given(other).is_none());
        let is_free = |&port: &u16| {
            neighbours().all(|it| ![Some(it.cql_port), it.thrift_port, it.http_port].contains(&Some(port)))
        };
        let port = given(node).or_else(|| (default..=u16::MAX).filter(is_free).nth(earlier.count()));
        port.filter(|&port| port != 0).map(|port| SocketAddr::new(node.address, port))
    }

    /// The folder in which a node keeps everything.
    pub fn node_dir(&self, node: &NodeConfig) -> PathBuf {
        self.data_dir.join(&node.name)
    }

    /// Refuses a ring that strangers could reach without TLS and a login.
    pub(crate) fn check_guarded(&self) -> Result<()> {
        let Some(NodeConfig { name, address, .. }) = self.nodes.iter().find(|node| !node.address.is_loopback()) else {
            return Ok(());
        };
        let cure = match &self.security {
            Some(Security { client_tls: true, .. }) => return Ok(()),
            Some(_) => "take `client_tls = false` out of the cluster file",
            None => "run `gyre init` beside the cluster file, to make certificates and a first administrator",
        };
        bail!("node `{name}` is at {address}, which other machines can reach, so it needs TLS and logins: {cure}")
    }

    fn check(&self) -> Result<()> {
        ensure!(!self.name.trim().is_empty(), "`name` is empty: name the cluster, as in name = \"local\"");
        ensure!(!self.nodes.is_empty(), "there are no nodes: add a [[node]] section with a name and an address");
        check_range("memtable_mib", self.settings.memtable_mib, MEMTABLE_MIB)?;
        check_range("cache_mib", self.settings.cache_mib, CACHE_MIB)?;
        check_range("auto_snapshot_hours", self.settings.auto_snapshot_hours, AUTO_SNAPSHOT_HOURS)?;
        check_range("slow_query_ms", self.settings.slow_query_ms, SLOW_QUERY_MS)?;
        let mut taken: BTreeSet<_> = self.nodes.iter().map(NodeConfig::cql_address).collect();
        for (position, node) in self.nodes.iter().enumerate() {
            node.check().with_context(|| format!("node `{}`", node.name))?;
            self.nodes[..position].iter().try_for_each(|earlier| node.check_apart_from(earlier))?;
            for (key, address) in [("thrift_port", self.thrift_address(node)), ("http_port", self.http_address(node))] {
                let Some(address) = address else { continue };
                ensure!(
                    taken.insert(address),
                    "node `{}`: {address} is used twice: give it another `{key}`",
                    node.name
                );
            }
        }
        Ok(())
    }
}

impl NodeConfig {
    /// A node with the default ports, datacenter and rack.
    pub fn new(name: impl Into<String>, address: IpAddr) -> Self {
        Self {
            name: name.into(),
            address,
            cql_port: default_cql_port(),
            peer_port: default_peer_port(),
            thrift_port: None,
            http_port: None,
            datacenter: default_datacenter(),
            rack: default_rack(),
        }
    }

    pub fn cql_address(&self) -> SocketAddr {
        SocketAddr::new(self.address, self.cql_port)
    }

    pub fn peer_address(&self) -> SocketAddr {
        SocketAddr::new(self.address, self.peer_port)
    }

    fn check(&self) -> Result<()> {
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        ensure!(
            (1..=MAX_NAME_LEN).contains(&self.name.len()) && self.name.chars().all(plain),
            "the name is also its folder's: use 1 to {MAX_NAME_LEN} ASCII letters, digits, `-` or `_`"
        );
        ensure!(
            !self.address.is_unspecified() && !self.address.is_multicast(),
            "{} is no address at which peers and clients could find it: give one that its machine has",
            self.address
        );
        for (key, port) in [("cql_port", self.cql_port), ("peer_port", self.peer_port)] {
            check_range(key, port.into(), 1..=u16::MAX.into())?;
        }
        for (key, value) in [("datacenter", &self.datacenter), ("rack", &self.rack)] {
            ensure!(!value.trim().is_empty(), "`{key}` is empty: name it, or leave it out");
        }
        Ok(())
    }

    fn check_apart_from(&self, other: &Self) -> Result<()> {
        // On some file systems, names that differ only in case would share a folder.
        if self.name.eq_ignore_ascii_case(&other.name) {
            bail!("two nodes are named `{}`: give each its own name", self.name);
        }
        ensure!(
            self.address.is_loopback() == other.address.is_loopback(),
            "nodes `{}` and `{}` cannot reach each other, as only one has a loopback address: give both the same kind",
            other.name,
            self.name
        );
        let clashes = [
            ("cql_port", self.cql_address(), other.cql_address()),
            ("peer_port", self.peer_address(), other.peer_address()),
        ];
        for (key, mine, theirs) in clashes {
            ensure!(
                mine != theirs,
                "nodes `{}` and `{}` both listen on {mine}: give each its own `address`, or its own `{key}`",
                other.name,
                self.name
            );
        }
        Ok(())
    }
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            name: "local".into(),
            data_dir: "data".into(),
            settings: Settings::default(),
            security: None,
            nodes: Vec::new(),
        }
    }
}

impl Default for Security {
    fn default() -> Self {
        Self { keys_dir: "keys".into(), client_tls: true }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            memtable_mib: 128,
            cache_mib: 256,
            auto_snapshot_hours: 24,
            default_index_scope: IndexScope::Cluster,
            hinted_handoff: true,
            auto_repair: true,
            slow_query_ms: 200,
        }
    }
}

fn default_cql_port() -> u16 {
    9042
}

fn default_peer_port() -> u16 {
    7000
}

fn default_datacenter() -> String {
    "datacenter1".into()
}

fn default_rack() -> String {
    "rack1".into()
}

fn check_range(key: &str, value: usize, range: RangeInclusive<usize>) -> Result<()> {
    ensure!(range.contains(&value), "`{key}` is {value}: use a number from {} to {}", range.start(), range.end());
    Ok(())
}

/// Puts an error of the TOML reader in the user's terms, with the line that it is about.
fn explain(text: &str, error: &toml::de::Error) -> anyhow::Error {
    let message = error.message();
    // serde quotes the unknown word first, then those that it knows.
    let mut quoted = message.split('`').skip(1).step_by(2);
    let reason = match quoted.next() {
        Some(unknown) if message.starts_with("unknown ") => {
            let known: Vec<&str> = quoted.collect();
            let nearest = known.iter().min_by_key(|key| strsim::damerau_levenshtein(&unknown.to_lowercase(), key));
            let what = if message.starts_with("unknown field") { "key" } else { "value" };
            let nearest = nearest.unwrap_or(&"");
            format!("unknown {what} `{unknown}`: did you mean `{nearest}`? This place takes {}", known.join(", "))
        }
        _ => message
            .replace("missing field", "this section needs the key")
            .replace("expected u16", "expected a port from 1 to 65535")
            .replace("expected usize", "expected a whole number, 0 or more")
            .replace("invalid IP address syntax", "expected an IP address with no port, such as \"127.0.0.1\""),
    };
    let Some(before) = error.span().and_then(|span| text.get(..span.start)) else { return anyhow!(reason) };
    let index = before.matches('\n').count();
    let line = text.lines().nth(index).and_then(|line| line.split('\r').next()).unwrap_or_default();
    anyhow!("line {}: {reason}\n    {}", index + 1, line.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_that_share_an_address_take_thrift_and_http_ports_in_turn() {
        let parse = |settings: &[&str]| {
            let node = |(setting, n)| {
                format!("[[node]]\nname = 'n{n}'\naddress = '127.0.0.1'\ncql_port = {n}\npeer_port = {n}\n{setting}\n")
            };
            Cluster::parse(&settings.iter().zip(1..).map(node).collect::<String>(), Path::new(""))
        };
        let cluster = parse(&["", "thrift_port = 0", "", "thrift_port = 9091"]).unwrap();
        let ports: Vec<_> = cluster.nodes.iter().map(|node| Some(cluster.thrift_address(node)?.port())).collect();
        assert_eq!(ports, [Some(9090), None, Some(9092), Some(9091)]);
        assert!(parse(&["thrift_port = 2", ""]).unwrap_err().to_string().contains("another `thrift_port`"));

        let cluster = parse(&["", "http_port = 0", "", "thrift_port = 9181"]).unwrap();
        let ports: Vec<_> = cluster.nodes.iter().map(|node| Some(cluster.http_address(node)?.port())).collect();
        assert_eq!(ports, [Some(9180), None, Some(9182), Some(9183)]);
        assert!(parse(&["thrift_port = 7", "http_port = 7"]).unwrap_err().to_string().contains("another `http_port`"));
    }

    const SHIPPED: &str = include_str!("../../cluster.toml");
    const N1: &str = "[[node]]\nname = 'n1'\naddress = '127.0.0.1'\n";

    fn parse(text: &str) -> Result<Cluster> {
        Cluster::parse(text, Path::new("/ring"))
    }

    #[test]
    fn the_shipped_file_has_four_nodes_and_shows_the_defaults() {
        let cluster = parse(SHIPPED).unwrap();
        assert_eq!(cluster.nodes.len(), 4);
        assert_eq!(cluster.node_dir(cluster.node("n3").unwrap()), Path::new("/ring/data/n3"));
        let uncommented: Vec<&str> = SHIPPED
            .lines()
            .map(|line| line.strip_prefix("# ").filter(|_| line.contains('=')).unwrap_or(line))
            .collect();
        let mut explicit = parse(&uncommented.join("\n")).unwrap();
        assert_eq!(explicit.thrift_address(&explicit.nodes[0]), cluster.thrift_address(&cluster.nodes[0]));
        assert_eq!(explicit.http_address(&explicit.nodes[0]), cluster.http_address(&cluster.nodes[0]));
        (explicit.nodes[0].thrift_port, explicit.nodes[0].http_port) = (None, None);
        assert_eq!(explicit, cluster);
        assert_eq!(parse(&cluster.to_toml().unwrap()).unwrap(), cluster);
    }

    #[test]
    fn a_byte_order_mark_and_crlf_change_nothing() {
        assert_eq!(parse(&format!("\u{feff}{}", SHIPPED.replace('\n', "\r\n"))).unwrap(), parse(SHIPPED).unwrap());
    }

    #[test]
    fn only_loopback_does_without_tls_and_logins() {
        let check = |security: &str, address: &str| {
            let cluster = parse(&format!("{}{security}", N1.replace("127.0.0.1", address))).unwrap();
            cluster.check_guarded().map_err(|error| error.to_string())
        };
        let plain = "[security]\nclient_tls = false";
        assert_eq!(
            [check("", "::1"), check(plain, "127.0.0.1"), check("[security]", "10.0.0.1")],
            [Ok(()), Ok(()), Ok(())]
        );
        assert!(check("", "10.0.0.1").unwrap_err().contains("run `gyre init`"));
        assert!(check(plain, "10.0.0.1").unwrap_err().contains("`client_tls = false`"));
    }

    #[test]
    fn mistakes_name_their_cause_and_cure() {
        let cases = [
            (
                format!("[settings]\nmemtable_mb = 1\n{N1}"),
                "line 2: unknown key `memtable_mb`: did you mean `memtable_mib`?",
            ),
            (N1.replace("node", "nodes"), "line 1: unknown key `nodes`: did you mean `node`?"),
            (N1.replace("address", "Adress"), "line 3: unknown key `Adress`: did you mean `address`?"),
            (format!("[settings]\ndefault_index_scope = 'partitions'\n{N1}"), "did you mean `partition`?"),
            (format!("[settings]\nmemtable_mib = 0\n{N1}"), "`memtable_mib` is 0: use a number from 1 to"),
            (format!("[settings]\ncache_mib = -1\n{N1}"), "expected a whole number, 0 or more"),
            (format!("{N1}cql_port = 70000"), "expected a port from 1 to 65535"),
            (format!("{N1}peer_port = 0"), "node `n1`: `peer_port` is 0"),
            (format!("{N1}{}", N1.replace("0.1", "0.2")), "two nodes are named `n1`"),
            (format!("{N1}{}cql_port = 9043", N1.replace("n1", "n2")), "both listen on 127.0.0.1:7000"),
            (N1.replace("127.0.0.1", "0.0.0.0"), "0.0.0.0 is no address at which"),
            (format!("{N1}{}", N1.replace("n1", "n2").replace("127.", "10.")), "only one has a loopback address"),
            (format!("[security]\nclient_tsl = false\n{N1}"), "did you mean `client_tls`?"),
            (N1.replace("127.0.0.1", "localhost"), "expected an IP address"),
            (N1.replace("n1", "../n1"), "the name is also its folder's"),
            ("[[node]]\nname = 'n1'".into(), "this section needs the key `address`"),
            (String::new(), "there are no nodes"),
        ];
        for (text, expected) in cases {
            let message = format!("{:#}", parse(&text).unwrap_err());
            assert!(message.contains(expected), "{text}\ngave: {message}");
        }
    }
}
