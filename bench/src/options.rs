//! The command line.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};

use crate::data::{ROWS_MULTIPLE, SCHEMAS, Schema};
use crate::server::Side;

/// Measures Gyre, and Cassandra beside it if one is given
#[derive(Parser)]
pub struct Options {
    /// The cases to run [default: all]. Each is a case's name, or words that a case must all have, such as `keyed`,
    /// `quorum` or `write-basic`
    pub cases: Vec<String>,
    /// Cases to leave out, in the same form
    #[arg(long, value_name = "CASE,..", value_delimiter = ',')]
    pub skip: Vec<String>,
    /// Measure only this server. The other's figures may be in the results already
    #[arg(long, value_name = "SERVER")]
    pub only: Option<Side>,
    /// Leave out what the results already have
    #[arg(long)]
    pub resume: bool,
    /// The file to which each result is added [default: bench.jsonl in the target folder]
    #[arg(long, value_name = "FILE")]
    pub results: Option<PathBuf>,
    /// Also draw the ratios in this SVG file
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,

    /// Instead, print the names of the cases
    #[arg(long, group = "instead")]
    pub list: bool,
    /// Instead, print the report from the results that there are
    #[arg(long, group = "instead")]
    pub report: bool,
    /// Instead, measure how broadcasts and index builds change the p99 of Gyre's keyed queries
    #[arg(long, group = "instead", conflicts_with_all = ["cases", "peer"])]
    pub disturb: bool,
    /// Instead, measure HBase's workloads through Thrift
    #[arg(long, group = "instead", conflicts_with_all = ["cases", "peer"])]
    pub thrift: bool,

    /// The schema and its rows: `orders` or `readings`
    #[arg(long, default_value = "orders", value_parser = schema, help_heading = "Load")]
    pub data: &'static Schema,
    /// Rows in a table
    #[arg(long, default_value_t = 1_000_000, value_parser = rows, help_heading = "Load")]
    pub rows: u64,
    #[arg(long, default_value_t = 1, help_heading = "Load")]
    pub seed: u64,
    /// Requests in flight
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u16).range(1..), help_heading = "Load")]
    pub in_flight: u16,

    /// The length of a round
    #[arg(long, default_value_t = 25_000, value_parser = value_parser!(u64).range(100..), help_heading = "Time")]
    pub round_ms: u64,
    /// Gyre's rounds are no longer than this, as it compiles no code while it runs
    #[arg(long, default_value_t = 2000, value_parser = value_parser!(u64).range(100..), help_heading = "Time")]
    pub gyre_round_ms: u64,
    /// A case begins no round after this long. With 0, a query has one round and a write no warm-up
    #[arg(long, default_value_t = 300, help_heading = "Time")]
    pub max_warm_s: u64,
    /// For how long latency is measured. With 0 it is not
    #[arg(long, default_value_t = 10_000, help_heading = "Time")]
    pub latency_ms: u64,
    /// For how long writes are sustained. An overload lasts a tenth of it
    #[arg(long, default_value_t = 600, value_parser = value_parser!(u64).range(1..), help_heading = "Time")]
    pub sustain_s: u64,

    /// The `gyre` binary to measure [default: a release build of this workspace]
    #[arg(long, value_name = "FILE", help_heading = "Servers")]
    pub gyre: Option<PathBuf>,
    /// The command that runs Cassandra's nodes and its nodetool, such as bench/cassandra/run
    #[arg(long, value_name = "FILE", group = "peer", help_heading = "Servers")]
    pub cassandra: Option<PathBuf>,
    /// Instead, a running Cassandra 5.0 node with SASI enabled, for the cases that need no other ring
    #[arg(long, value_name = "ADDRESS:PORT", group = "peer", help_heading = "Servers")]
    #[arg(requires_all = ["cassandra_pids", "nodetool"])]
    pub cassandra_at: Option<SocketAddr>,
    /// That node's process ids
    #[arg(long, value_name = "PID,..", value_delimiter = ',', requires = "cassandra_at", help_heading = "Servers")]
    pub cassandra_pids: Vec<u32>,
    /// The shell command that runs that node's nodetool
    #[arg(long, value_name = "COMMAND", requires = "cassandra_at", help_heading = "Servers")]
    pub nodetool: Option<String>,
    /// The Thrift1 server of a running HBase 2.6, buffered and binary
    #[arg(long, value_name = "ADDRESS:PORT", requires_all = ["thrift", "hbase_pids"], help_heading = "Servers")]
    pub hbase: Option<SocketAddr>,
    /// The process ids of HBase and of its Thrift server
    #[arg(long, value_name = "PID,..", value_delimiter = ',', requires = "hbase", help_heading = "Servers")]
    pub hbase_pids: Vec<u32>,
    /// The loopback address of a ring's first node. Up to three more follow it
    #[arg(long, default_value = "127.0.9.1", value_parser = loopback, help_heading = "Servers")]
    pub address: Ipv4Addr,
    /// Keep a lone node's data in this folder, so that the next run need not load it. A running node keeps its keyspace
    #[arg(long, value_name = "FOLDER", help_heading = "Servers")]
    pub keep: Option<PathBuf>,
    /// The keyspace to work in, or with --thrift the table. It must not exist, and is dropped afterwards
    #[arg(long, default_value = "gyre_bench", help_heading = "Servers")]
    pub keyspace: String,
    /// The `cqlsh` that runs COPY
    #[arg(long, value_name = "FILE", default_value = "cqlsh", help_heading = "Servers")]
    pub cqlsh: PathBuf,
}

/// Data goes here too: the system's temporary folder may be in memory, where a sync costs nothing.
pub fn target_folder() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).context("no target folder")?.to_owned())
}

fn schema(name: &str) -> Result<&'static Schema> {
    let names = SCHEMAS.map(|schema| schema.name).join(" or ");
    SCHEMAS.into_iter().find(|schema| schema.name == name).with_context(|| format!("use {names}"))
}

fn rows(text: &str) -> Result<u64> {
    let rows: u64 = text.parse()?;
    ensure!(rows > 0 && rows.is_multiple_of(ROWS_MULTIPLE), "use a multiple of {ROWS_MULTIPLE}");
    Ok(rows)
}

fn loopback(text: &str) -> Result<Ipv4Addr> {
    let address: Ipv4Addr = text.parse()?;
    ensure!(address.is_loopback(), "the nodes have no logins, so use an address that begins with 127");
    Ok(address)
}
