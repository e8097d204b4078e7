//! Faults that are made around the nodes, which need no way in: a firewall between them, and wrong wall clocks.

use std::fs;
use std::io::Write;
use std::net::IpAddr;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::setting;

/// Silently drops the packets of links, which are UDP, from the first address of each pair to the second. Clients use
/// TCP and still reach every node.
pub fn cut_links(pairs: impl Iterator<Item = (IpAddr, IpAddr)>) {
    let network = fs::read_link("/proc/self/ns/net").unwrap();
    assert_ne!(network, Path::new(&setting("GYRE_OUTER_NETWORK")), "this is not the test's own network");

    let rules: String =
        pairs.map(|(from, to)| format!("ip saddr {from} ip daddr {to} ip protocol udp drop; ")).collect();
    let table = format!("table gyre {{ chain input {{ type filter hook input priority 0; {rules}}}; }}");
    let mut nft = Command::new("nft").args(["--file", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    writeln!(nft.stdin.take().unwrap(), "add table gyre; delete table gyre; {table}").unwrap();
    assert!(nft.wait().unwrap().success(), "nft refused {table}");
}

/// Has libfaketime shift the process's wall clock by what `file` says, within a second of each change.
pub fn follow_clock(command: &mut tokio::process::Command, file: &Path) {
    command.env("LD_PRELOAD", setting("GYRE_LIBFAKETIME")).env("FAKETIME_TIMESTAMP_FILE", file);
    command.env("FAKETIME_CACHE_DURATION", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
}

pub fn set_clock(file: &Path, skew_seconds: i64) {
    let draft = file.with_extension("draft");
    fs::write(&draft, format!("{skew_seconds:+}\n")).and_then(|()| fs::rename(&draft, file)).unwrap();
}
