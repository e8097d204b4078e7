//! Runs the same workloads against Gyre and Cassandra through one driver, and prints what each cost the server.
//!
//! It is a client like any other: it knows the servers only by CQL or Thrift, their process ids and their files. It reads their
//! CPU time and memory from `/proc`, so it needs Linux, and both servers on this machine.

mod data;
mod disturb;
mod hbase;
mod load;
mod measure;
mod report;
mod server;
mod usage;
mod workload;

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;

use data::Data;
use hbase::Thrift;
use measure::Bench;
use server::Server;
use usage::Processes;
use workload::{WORKLOADS, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures Gyre, and Cassandra beside it if one is given
#[derive(Parser)]
struct Options {
    /// Run only the workloads that have one of these in their name, such as `keyed`, `sai` or `insert-sai`
    filters: Vec<String>,
    /// Instead, measure how broadcasts and index builds change the p99 of Gyre's keyed queries
    #[arg(long, conflicts_with_all = ["filters", "cassandra"])]
    disturb: bool,
    /// Instead, measure HBase's workloads through Thrift
    #[arg(long, conflicts_with_all = ["filters", "cassandra", "disturb"])]
    thrift: bool,
    /// The Thrift1 server of a running HBase 2.6, buffered and binary
    #[arg(long, value_name = "ADDRESS:PORT", requires_all = ["thrift", "hbase_pids"])]
    hbase: Option<SocketAddr>,
    /// The process ids of HBase and of its Thrift server
    #[arg(long, value_name = "PID,..", value_delimiter = ',', requires = "hbase")]
    hbase_pids: Vec<u32>,
    /// Rows in each table
    #[arg(long, default_value_t = 1_000_000)]
    rows: u64,
    /// Requests in flight
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    in_flight: u16,
    /// Length of a warm-up round. A query is measured for two rounds
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u64).range(100..))]
    round_ms: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The keyspace to work in, or with --thrift the table. It must not exist, and is dropped afterwards
    #[arg(long, default_value = "gyre_bench")]
    keyspace: String,
    /// The `gyre` binary to measure [default: a release build of this workspace]
    #[arg(long, value_name = "FILE")]
    gyre: Option<PathBuf>,
    /// The loopback address for Gyre's node
    #[arg(long, default_value = "127.0.0.1")]
    gyre_address: IpAddr,
    /// A running Cassandra 5.0 node, with SASI enabled
    #[arg(long, value_name = "ADDRESS:PORT", requires_all = ["cassandra_pids", "nodetool"])]
    cassandra: Option<SocketAddr>,
    /// Cassandra's process ids
    #[arg(long, value_name = "PID,..", value_delimiter = ',', requires = "cassandra")]
    cassandra_pids: Vec<u32>,
    /// The shell command that runs Cassandra's nodetool
    #[arg(long, value_name = "COMMAND", requires = "cassandra")]
    nodetool: Option<String>,
}

/// One thread, so that the client takes at most one core from the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let data = Data::new(options.rows, options.seed)?;
    if options.thrift {
        return measure_thrift(options).await;
    }
    let workloads = chosen(&options.filters)?;
    let cassandra = match (options.cassandra, &options.nodetool) {
        (Some(address), Some(nodetool)) => Some(Server::cassandra(address, &options.cassandra_pids, nodetool).await?),
        _ => None,
    };
    let gyre = Server::start_gyre(options.gyre.as_deref(), options.gyre_address, 0).await?;

    let mut results = Vec::new();
    for server in [Some(gyre), cassandra].into_iter().flatten() {
        let bench = Bench {
            server: &server,
            data: &data,
            keyspace: &options.keyspace,
            in_flight: options.in_flight.into(),
            round: Duration::from_millis(options.round_ms),
        };
        if options.disturb {
            bench.in_keyspace(bench.disturb()).await?;
            return server.stop().await;
        }
        results.push(bench.in_keyspace(bench.run(&workloads)).await?);
        server.stop().await?;
    }
    println!("{} rows a table, {} requests in flight.\n", options.rows, options.in_flight);
    report::print(&workloads, &results[0], results.get(1).map(Vec::as_slice))
}

async fn measure_thrift(options: Options) -> Result<()> {
    let address = TcpListener::bind((options.gyre_address, 0))?.local_addr()?;
    let gyre = Server::start_gyre(options.gyre.as_deref(), address.ip(), address.port()).await?;
    let mut servers = vec![Thrift { name: "Gyre", address, processes: Processes(gyre.processes.0.clone()) }];
    servers.extend(options.hbase.map(|address| Thrift {
        name: "HBase",
        address,
        processes: Processes(options.hbase_pids),
    }));
    let (table, rows, round) = (options.keyspace, options.rows, Duration::from_millis(options.round_ms));
    let outcome = tokio::task::spawn_blocking(move || hbase::compare(&servers, &table, rows, round)).await?;
    outcome.and(gyre.stop().await)
}

fn chosen(filters: &[String]) -> Result<Vec<&'static Workload>> {
    let names: Vec<&str> = WORKLOADS.iter().map(|workload| workload.name).collect();
    for filter in filters {
        let known = names.iter().any(|name| has_words(name, filter));
        ensure!(known, "no workload has `{filter}` in its name. The workloads are:\n  {}", names.join("\n  "));
    }
    let wanted = |workload: &&Workload| filters.is_empty() || filters.iter().any(|part| has_words(workload.name, part));
    Ok(WORKLOADS.iter().filter(wanted).collect())
}

/// Whole words only, so that `keyed` leaves `unkeyed` out.
fn has_words(name: &str, words: &str) -> bool {
    format!("-{name}-").contains(&format!("-{words}-"))
}
