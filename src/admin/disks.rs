//! The verbs for snapshots and for damaged files.

use std::convert::Infallible;

use anyhow::Result;
use clap::Subcommand;
use gyre_model::schema::quoted;

use super::{Nodes, Report, Shown, Tables, bytes, plain, read, show};
use crate::client::Client;
use crate::progress::{self, POLL_INTERVAL};
use crate::table::Align::{Left, Right};

#[derive(Subcommand)]
pub enum Verb {
    /// Keep the schema and rows as they are now, in each node's tables/snapshots/NAME
    Snapshot {
        /// [default: the time in UTC]
        name: Option<String>,
        #[command(flatten)]
        tables: Tables,
    },
    /// Show each snapshot, with those that DROP and TRUNCATE have left
    Snapshots,
    /// Delete a snapshot
    DeleteSnapshot {
        name: String,
        #[command(flatten)]
        nodes: Nodes,
    },
    /// Bring back a snapshot's tables, none of which may hold rows now
    Restore {
        name: String,
        /// [default: all]
        keyspace: Option<String>,
        /// [default: all]
        table: Option<String>,
        /// Restore into another keyspace, or under another name
        #[arg(long = "as", value_name = "KEYSPACE[.TABLE]")]
        target: Option<String>,
        /// Even if the snapshot lacks some token ranges
        #[arg(long)]
        partial: bool,
    },
    /// Give up the rows of a table that were lost with a damaged file, and answer for their keys again
    AcceptLoss {
        keyspace: String,
        table: String,
        #[command(flatten)]
        nodes: Nodes,
    },
}

const SNAPSHOTS: &[Shown] = &[
    ("snapshot", "name", Left, plain),
    ("keyspace", "keyspace_name", Left, plain),
    ("table", "table_name", Left, plain),
    ("taken", "taken_at", Left, minute),
    ("expires", "expires_at", Left, minute),
    ("parts", "parts", Right, plain),
    ("size", "disk_bytes", Right, bytes),
    ("state", "complete", Left, |complete| Some(if complete == "true" { "complete" } else { "INCOMPLETE" }.into())),
];

pub async fn run(client: &Client, verb: Verb) -> Result<Report> {
    Ok(match verb {
        Verb::Snapshot { name, tables } => {
            let name = name.unwrap_or_else(|| jiff::Timestamp::now().strftime("%Y-%m-%d-%H%M%S").to_string());
            let subject = tables.send(client, &format!("SNAPSHOT {}", quoted(&name))).await?;
            Report::Taken(format!("Took snapshot {name} of {subject}."), name)
        }
        Verb::Snapshots => Report::Snapshots,
        Verb::DeleteSnapshot { name, nodes } => {
            nodes.send(client, &format!("DELETE SNAPSHOT {}", quoted(&name))).await?;
            Report::Done(format!("Deleted snapshot {name}."))
        }
        Verb::Restore { name, keyspace, table, target, partial } => {
            let subject = dotted([&keyspace, &table].into_iter().flatten().map(String::as_str));
            let target = target.map_or(String::new(), |target| format!("AS {}", dotted(target.splitn(2, '.'))));
            let partial = if partial { "PARTIAL" } else { "" };
            let order = format!("ADMIN RESTORE {partial} SNAPSHOT {} {subject} {target}", quoted(&name));
            let answer = tokio::select! {
                answer = client.query(&order) => answer?,
                Ok(never) = follow_restore(client, &name) => match never {},
            };
            answer.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
            Report::Done(format!("Restored {name}."))
        }
        Verb::AcceptLoss { keyspace, table, nodes } => {
            let name = dotted([keyspace.as_str(), &table].into_iter());
            nodes.send(client, &format!("ACCEPT LOSS {name}")).await?;
            Report::Done(format!("Any rows of {name} that were lost are given up."))
        }
    })
}

pub async fn snapshots(client: &Client) -> Result<String> {
    // Only the warnings tell of nodes that are down and parts that cannot be read.
    let warnings = client.query("SELECT name FROM system_views.snapshots").await?.warnings;
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    show(client, "snapshots", SNAPSHOTS).await
}

/// What `status` adds about damaged files.
pub async fn damage(client: &Client) -> Result<String> {
    let rows = read(client, "damage", "node, keyspace_name, table_name, cause").await?;
    let lines: String =
        rows.iter().map(|it| format!("DAMAGE on {} to {}.{}: {}\n", it[0], it[1], it[2], it[3])).collect();
    let cure = "Other replicas mend this. With none, restore a snapshot or run `gyre admin accept-loss`.";
    Ok(if lines.is_empty() { lines } else { format!("\n{lines}{cure}\n") })
}

/// Shows the progress of the node's restores of a snapshot. It ends only by an error, which the restore outlives.
async fn follow_restore(client: &Client, snapshot: &str) -> Result<Infallible> {
    let bar = progress::bar(snapshot);
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let rows = read(client, "restores", "snapshot, progress").await?;
        let percents: Vec<u64> =
            rows.iter().filter(|row| row[0] == snapshot).filter_map(|row| row[1].parse().ok()).collect();
        if !percents.is_empty() {
            bar.set_length(100 * percents.len() as u64);
            bar.set_position(percents.iter().sum());
        }
    }
}

fn dotted<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(quoted).collect::<Vec<_>>().join(".")
}

fn minute(time: &str) -> Option<String> {
    Some(format!("{} UTC", time.get(.."2000-01-01 00:00".len())?))
}
