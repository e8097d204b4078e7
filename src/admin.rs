//! `gyre admin`: each verb is an `ADMIN` statement or a query of `system_views`, which any CQL client could send.

mod disks;
mod report;
mod views;

use std::io::Write;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use gyre_model::schema::quoted;
use report::Report;
use views::read;

use crate::client::{Client, Contact};
use crate::progress::{self, POLL_INTERVAL};
use crate::{moves, repair};

#[derive(Subcommand)]
pub enum Verb {
    /// Show each node: whether it is up, its share of its datacenter and its data; and how the ring is changing
    Status {
        /// First wait for the changes of the ring, showing their progress
        #[arg(long)]
        wait: bool,
    },
    /// Have a running node hand over its data and leave the ring
    Decommission { name: String },
    /// Take a dead node out of the ring, and copy its ranges from their other replicas
    Remove {
        name: String,
        /// Even if it has the only copy of some data, which is then lost, or fewer nodes are left than a keyspace has replicas
        #[arg(long)]
        force: bool,
    },
    /// Show each index: its state, size and use, with advice
    Indexes {
        /// First wait for the indexes that are being built, showing their progress
        #[arg(long)]
        wait: bool,
    },
    /// Write memtables to SSTables
    Flush(Tables),
    /// Merge each table's SSTables
    Compact(Tables),
    /// Compare replicas and mend their differences now
    Repair(Tables),
    #[command(flatten)]
    Disk(disks::Verb),
    /// Build an index again, while the old one serves
    RebuildIndex {
        keyspace: String,
        table: String,
        index: String,
        #[command(flatten)]
        nodes: Nodes,
    },
}

#[derive(Args)]
pub struct Tables {
    /// [default: all]
    keyspace: Option<String>,
    /// [default: all]
    table: Option<String>,
    #[command(flatten)]
    nodes: Nodes,
}

#[derive(Args)]
pub struct Nodes {
    /// Act on the node at --host only, not on the whole ring
    #[arg(long)]
    local: bool,
}

pub async fn run(node: &Contact, verb: Verb, as_json: bool) -> Result<()> {
    let client = node.connect().await?;
    let report = perform(&client, verb).await?;
    let output = if as_json { format!("{:#}\n", report.json(&client).await?) } else { report.text(&client).await? };
    Ok(write!(std::io::stdout(), "{output}")?)
}

async fn perform(client: &Client, verb: Verb) -> Result<Report> {
    Ok(match verb {
        Verb::Status { wait } => {
            if wait {
                moves::follow(client, None).await?;
            }
            Report::Status
        }
        Verb::Disk(verb) => disks::run(client, verb).await?,
        Verb::Decommission { name } => Report::Done(moves::decommission(client, &name).await?),
        Verb::Remove { name, force } => Report::Done(moves::remove(client, &name, force).await?),
        Verb::Indexes { wait } => {
            if wait {
                for index in read(client, "indexes", "keyspace_name, table_name, index_name").await? {
                    await_build(client, [&index[0], &index[1], &index[2]]).await?;
                }
            }
            Report::Indexes
        }
        Verb::Flush(tables) => Report::Done(format!("Flushed {}.", tables.send(client, "FLUSH").await?)),
        Verb::Repair(tables) => {
            let answer = repair::run(client, &tables.name(), tables.nodes.local).await?;
            Report::Repaired(format!("Repaired {}.", tables.in_words()), answer)
        }
        Verb::Compact(tables) => Report::Done(format!("Compacted {}.", tables.send(client, "COMPACT").await?)),
        Verb::RebuildIndex { keyspace, table, index, nodes } => {
            let names = format!("{}.{} {}", quoted(&keyspace), quoted(&table), quoted(&index));
            nodes.send(client, &format!("REBUILD INDEX {names}")).await?;
            await_build(client, [&keyspace, &table, &index])
                .await
                .context("the rebuild has begun, but cannot be followed")?;
            Report::Done(format!("Rebuilt {index}."))
        }
    })
}

impl Tables {
    /// As CQL. It is empty for all tables.
    fn name(&self) -> String {
        dotted([&self.keyspace, &self.table].into_iter().flatten())
    }

    fn in_words(&self) -> String {
        if self.keyspace.is_some() { self.name() } else { "all tables".into() }
    }

    /// Returns what it acted on, in words.
    async fn send(&self, client: &Client, verb: &str) -> Result<String> {
        self.nodes.send(client, &format!("{verb} {}", self.name())).await?;
        Ok(format!("{} on {}", self.in_words(), if self.nodes.local { "one node" } else { "every node" }))
    }
}

impl Nodes {
    async fn send(&self, client: &Client, order: &str) -> Result<()> {
        let mut answer = client.query(&format!("ADMIN {}{order}", if self.local { "LOCAL " } else { "" })).await?;
        answer.print_warnings();
        Ok(())
    }
}

/// `index` is a keyspace, a table and an index's name.
async fn await_build(client: &Client, index: [&str; 3]) -> Result<()> {
    let query = "SELECT state, progress FROM system_views.indexes WHERE keyspace_name = ? AND table_name = ? AND index_name = ?";
    let query = client.prepare(query).await?;
    let bar = progress::bar(index[2]);
    loop {
        let row = client.execute(&query, &index[..]).await?.text_rows().next();
        let row = row.with_context(|| format!("the index {} has been dropped", index[2]))?;
        if row[0] == "ready" {
            return Ok(());
        }
        bar.set_position(row[1].parse()?);
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// A qualified name as CQL writes it.
fn dotted(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| quoted(name.as_ref()).into_owned()).collect::<Vec<_>>().join(".")
}
