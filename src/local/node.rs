//! `gyre node`: one node in the foreground.
//!
//! A *supervised* node belongs to the process that started it. It reports on standard output, with [`READY`] or with
//! why it cannot start, and stops when its standard input closes. The system closes that pipe however the supervisor
//! ends, so the node never outlives it.

use std::io::{IsTerminal, Write};
use std::path::Path;

use anyhow::Result;
use gyre_node::Node;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};

use super::{StopSignals, load_cluster};

pub(super) const READY: &str = "ready";
/// Opens the report of a node that the ring goes on without.
pub(super) const SHUT_OUT: &str = "shut out: ";
pub(super) const LOG_VARIABLE: &str = "GYRE_LOG";
/// Raft logs each message that it cannot send to a dead node. Gyre says once that the node is down.
pub(super) const LOG_WARNINGS: &str = "warn,openraft=off";

pub async fn run(name: &str, config: Option<&Path>, supervised: bool) -> Result<()> {
    start_log(name);
    let mut stop = StopSignals::listen(supervised)?;
    let start = async {
        let cluster = load_cluster(config)?;
        let address = cluster.node(name)?.cql_address();
        anyhow::Ok((Node::start(&cluster, name).await?, address))
    };
    let started = tokio::select! {
        started = start => started,
        () = stop.next() => return Ok(()),
    };
    if supervised && let Err(error) = &started {
        report(&format!("{}{error:#}", if Node::is_shut_out(error) { SHUT_OUT } else { "" }));
        std::process::exit(1);
    }
    let (node, address) = started?;
    let greeting = format!("Node {name} is ready. Connect with `gyre cql --host {address}`.");
    report(if supervised { READY } else { &greeting });
    tokio::select! {
        () = stop.next() => {}
        words = node.departure() => report(&format!("{}{words}", if supervised { SHUT_OUT } else { "" })),
    }
    node.stop().await;
    Ok(())
}

/// A node serves on even if nobody reads its output.
fn report(line: &str) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

fn start_log(name: &str) {
    let filter = std::env::var(LOG_VARIABLE).unwrap_or_else(|_| format!("{LOG_WARNINGS},gyre=info"));
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_timer(TimeAndNode(name.to_owned()))
        .with_target(false)
        .with_ansi(std::io::stderr().is_terminal())
        .log_internal_errors(false)
        .with_writer(std::io::stderr)
        .init();
}

/// Opens each log line, since the nodes of `gyre up` share one terminal.
struct TimeAndNode(String);

impl FormatTime for TimeAndNode {
    fn format_time(&self, out: &mut Writer<'_>) -> std::fmt::Result {
        SystemTime.format_time(out)?;
        write!(out, " {}", self.0)
    }
}
