//! `gyre node`: one node in the foreground.
//!
//! A *supervised* node belongs to the process that started it. It reports on standard output, with [`READY`] or with
//! why it cannot start, and stops when its standard input closes. The system closes that pipe however the supervisor
//! ends, so the node never outlives it.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use gyre_node::Node;
use sd_notify::NotifyState;

use super::{LogFormat, StopSignals, load_cluster, log, shell_command};

pub(super) const READY: &str = "ready";
/// Opens the report of a node that the ring goes on without.
pub(super) const SHUT_OUT: &str = "shut out: ";

pub async fn run(name: &str, config: Option<&Path>, supervised: bool, log_format: LogFormat) -> Result<()> {
    log::start(name, log_format);
    let mut stop = StopSignals::listen(supervised)?;
    let start = async {
        let cluster = load_cluster(config)?;
        let node = cluster.node(name)?;
        anyhow::Ok((Node::start(&cluster, name).await?, node.cql_address(), shell_command(&cluster, node)))
    };
    let started = tokio::select! {
        started = start => started,
        () = stop.next() => return Ok(()),
    };
    if supervised && let Err(error) = &started {
        report(&format!("{}{error:#}", if Node::is_shut_out(error) { SHUT_OUT } else { "" }));
        std::process::exit(1);
    }
    let (node, address, shell) = started?;
    tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "serving");
    notify_systemd(NotifyState::Ready);
    let greeting = format!("Node {name} is ready. Connect with `{shell}`.");
    report(if supervised { READY } else { &greeting });
    tokio::select! {
        () = stop.next() => {}
        words = node.departure() => report(&format!("{}{words}", if supervised { SHUT_OUT } else { "" })),
    }
    tracing::info!("draining");
    notify_systemd(NotifyState::Stopping);
    node.stop().await;
    tracing::info!("stopped");
    Ok(())
}

/// It does nothing unless systemd has started the node and waits to hear from it.
fn notify_systemd(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

/// A node serves on even if nobody reads its output.
fn report(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
