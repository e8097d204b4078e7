//! Runs the same workloads against Gyre and Cassandra through one driver, and prints what each cost the server.
//!
//! It is a client like any other: it knows the servers only by CQL or Thrift, their process ids and their files. It
//! reads their CPU time and memory from `/proc`, so it needs Linux, and both servers on this machine.

mod data;
mod hbase;
mod load;
mod measure;
mod operation;
mod options;
mod report;
mod results;
mod run;
mod server;
mod usage;
mod workload;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;

use hbase::Thrift;
use options::Options;
use results::{Results, Trial};
use server::Side;
use usage::Processes;
use workload::BASIC;

const THRIFT_PORT: u16 = 9090;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One thread, so that the client takes at most one core from the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let cases = workload::choose(&options.cases, &options.skip)?;
    if options.list {
        cases.iter().for_each(|case| println!("{}", case.name()));
        return Ok(());
    } else if options.thrift {
        return measure_thrift(options).await;
    } else if options.disturb {
        return run::disturb(&options).await;
    }
    let file = match &options.results {
        Some(file) => file.clone(),
        None => options::target_folder()?.join("bench.jsonl"),
    };
    let Options { rows, seed, in_flight, .. } = options;
    let mut results = Results::read(file, Trial { data: options.data.name.to_owned(), rows, seed, in_flight })?;
    if !options.report {
        run::measure(&options, &cases, &mut results).await?;
    }
    report::print(&cases, &results, options.chart.as_deref())
}

async fn measure_thrift(options: Options) -> Result<()> {
    let mut gyre = run::start_ring(&options, Side::Gyre, BASIC).await?;
    let address = SocketAddr::from((options.address, THRIFT_PORT));
    let round = Duration::from_millis(options.round_ms.min(options.gyre_round_ms));
    let mut servers = vec![Thrift { name: "Gyre", address, processes: Processes(gyre.pids()), round }];
    servers.extend(options.hbase.map(|address| Thrift {
        name: "HBase",
        address,
        processes: Processes(options.hbase_pids),
        round: Duration::from_millis(options.round_ms),
    }));
    let (table, rows) = (options.keyspace, options.rows);
    let outcome = tokio::task::spawn_blocking(move || hbase::compare(&servers, &table, rows)).await?;
    outcome.and(gyre.close().await)
}
