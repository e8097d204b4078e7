//! The verbs for snapshots and for damaged files.

use std::convert::Infallible;

use anyhow::Result;
use clap::Subcommand;
use gyre_model::schema::quoted;

use super::views::read;
use super::{Nodes, Report, Tables, dotted};
use crate::client::Client;
use crate::progress::{self, POLL_INTERVAL};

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
            let subject = dotted([&keyspace, &table].into_iter().flatten());
            let target = target.map_or(String::new(), |target| format!("AS {}", dotted(target.splitn(2, '.'))));
            let partial = if partial { "PARTIAL" } else { "" };
            let order = format!("ADMIN RESTORE {partial} SNAPSHOT {} {subject} {target}", quoted(&name));
            let mut answer = tokio::select! {
                answer = client.query(&order) => answer?,
                Ok(never) = follow_restore(client, &name) => match never {},
            };
            answer.print_warnings();
            Report::Done(format!("Restored {name}."))
        }
        Verb::AcceptLoss { keyspace, table, nodes } => {
            let name = dotted([&keyspace, &table]);
            nodes.send(client, &format!("ACCEPT LOSS {name}")).await?;
            Report::Done(format!("Any rows of {name} that were lost are given up."))
        }
    })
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
