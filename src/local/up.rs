//! `gyre up`: every node of a ring, each as its own process.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail};
use futures::future::{join_all, select_all, try_join_all};
use gyre_node::config::Cluster;

use super::node::{LOG_VARIABLE, LOG_WARNINGS};
use super::{NodeProcess, StopSignals, load_cluster, node_command};
use crate::client::DEFAULT_HOST;

pub async fn run(config: Option<&Path>, supervised: bool) -> Result<()> {
    let cluster = load_cluster(config)?;
    let mut signals = StopSignals::listen(supervised)?;
    let program = std::env::current_exe()?;
    let log_filter = std::env::var_os(LOG_VARIABLE).unwrap_or(LOG_WARNINGS.into());
    let spawn = |name| NodeProcess::spawn(name, node_command(&program, name, config).env(LOG_VARIABLE, &log_filter));
    let mut nodes = cluster.nodes.iter().map(|node| spawn(&node.name)).collect::<Result<Vec<_>>>()?;

    let outcome = tokio::select! {
        outcome = supervise(&cluster, &mut nodes) => outcome,
        () = signals.next() => Ok(()),
    };
    let stops = tokio::select! {
        stops = join_all(nodes.iter_mut().map(NodeProcess::stop)) => stops,
        () = signals.next() => bail!("killed the nodes; they will recover from their commit logs at the next start"),
    };
    outcome?;
    stops.into_iter().collect::<Result<()>>()?;
    println!("All nodes have stopped.");
    Ok(())
}

/// Returns only on failure. The ring outlives any one node, so that one can be killed to see what happens.
async fn supervise(cluster: &Cluster, nodes: &mut Vec<NodeProcess>) -> Result<()> {
    let started = Instant::now();
    try_join_all(nodes.iter_mut().map(NodeProcess::ready)).await?;
    announce(cluster, nodes, started);
    while !nodes.is_empty() {
        let (status, position, _) = select_all(nodes.iter_mut().map(|node| Box::pin(node.ended()))).await;
        let node = nodes.remove(position);
        eprintln!("Node {0} has ended ({1}). `gyre node {0}` starts it again.", node.name(), status?);
    }
    bail!("no node is left running")
}

fn announce(cluster: &Cluster, processes: &[NodeProcess], started: Instant) {
    let (seconds, data_dir) = (started.elapsed().as_secs_f64(), cluster.data_dir.display());
    println!("Ring \"{}\" is ready after {seconds:.1} s, with its data in {data_dir}\n", cluster.name);
    for (node, pid) in cluster.nodes.iter().zip(processes.iter().filter_map(NodeProcess::pid)) {
        println!("  {}  {}  process {}", node.name, node.cql_address(), pid.as_raw_nonzero());
    }
    let first = cluster.nodes[0].cql_address().to_string();
    let option = if first == DEFAULT_HOST { String::new() } else { format!(" --host {first}") };
    println!("\nConnect with `gyre cql{option}`, cqlsh or any Cassandra driver. Ctrl-C stops the ring.");
}
