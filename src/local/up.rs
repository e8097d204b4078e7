//! `gyre up`: every node of a ring, each as its own process.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::ValueEnum;
use futures::future::{join_all, select_all, try_join_all};
use gyre_node::config::{Cluster, NodeConfig};

use super::process::ShutOut;
use super::{LogFormat, NodeProcess, StopSignals, load_cluster, log, node_command, shell_command};

/// A start that takes longer is explained.
const QUIET_TIME: Duration = Duration::from_secs(5);

pub async fn run(config: Option<&Path>, supervised: bool, log_format: LogFormat) -> Result<()> {
    let cluster = load_cluster(config)?;
    let mut signals = StopSignals::listen(supervised)?;
    let program = std::env::current_exe()?;
    let log_filter = std::env::var_os(log::VARIABLE).unwrap_or("warn".into());
    let log_format = log_format.to_possible_value().expect("none is hidden");
    let spawn = |name| {
        let mut command = node_command(&program, name, config, &["--log-format", log_format.get_name()]);
        NodeProcess::spawn(name, command.env(log::VARIABLE, &log_filter))
    };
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
    let mut serves = try_join_all(nodes.iter_mut().map(await_start)).await?.into_iter();
    nodes.retain(|_| serves.next() == Some(true));
    announce(cluster, nodes, started);
    while !nodes.is_empty() {
        let (status, position, _) = select_all(nodes.iter_mut().map(|node| Box::pin(node.ended()))).await;
        let mut node = nodes.remove(position);
        match node.shut_out().await {
            Some(cause) => eprintln!("{cause}."),
            None => eprintln!("Node {0} has ended ({1}). `gyre node {0}` starts it again.", node.name(), status?),
        }
    }
    bail!("no node is left running")
}

/// Returns whether the node serves. The ring does without one that has left it or is not let in.
async fn await_start(node: &mut NodeProcess) -> Result<bool> {
    let name = node.name().to_owned();
    let explain = async {
        tokio::time::sleep(QUIET_TIME).await;
        eprintln!("Waiting for {name}. If it is joining the ring, `gyre admin status` shows how far it is.");
        std::future::pending().await
    };
    let outcome = tokio::select! {
        outcome = node.ready() => outcome,
        never = explain => never,
    };
    match outcome {
        Err(error) if error.is::<ShutOut>() => {
            eprintln!("Going on without {name}: {error}.");
            Ok(false)
        }
        outcome => outcome.map(|()| true),
    }
}

fn announce(cluster: &Cluster, processes: &[NodeProcess], started: Instant) {
    let running = |node: &NodeConfig| processes.iter().find(|process| process.name() == node.name)?.pid();
    let nodes: Vec<_> = cluster.nodes.iter().filter_map(|node| Some((node, running(node)?))).collect();
    let Some((first, _)) = nodes.first() else { return };
    let (seconds, data_dir) = (started.elapsed().as_secs_f64(), cluster.data_dir.display());
    println!("Ring \"{}\" is ready after {seconds:.1} s, with its data in {data_dir}\n", cluster.name);
    for (node, pid) in &nodes {
        println!("  {}  {}  process {}", node.name, node.cql_address(), pid.as_raw_nonzero());
    }
    if let Some(address) = nodes.iter().find_map(|(node, _)| cluster.http_address(node)) {
        let scheme = if cluster.security.as_ref().is_some_and(|it| it.client_tls) { "https" } else { "http" };
        println!("\nSee it at {scheme}://{address}/");
    }
    let shell = shell_command(cluster, first);
    println!("\nConnect with `{shell}`, cqlsh or any Cassandra driver. Ctrl-C stops the ring.");
}
