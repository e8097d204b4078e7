//! The tables of `system_views`, as text for people.

use anyhow::Result;
use indicatif::HumanBytes;

use crate::client::Client;
use crate::moves;
use crate::table::Align::{self, Left, Right};
use crate::table::Table;

/// A column to show: its heading, its name in the view, and how its text is dressed.
type Shown = (&'static str, &'static str, Align, fn(&str) -> Option<String>);

const NODES: &[Shown] = &[
    ("node", "name", Left, plain),
    ("state", "up", Left, |up| Some(if up == "true" { "up" } else { "DOWN" }.into())),
    ("address", "address", Left, plain),
    ("port", "port", Right, plain),
    ("datacenter", "datacenter", Left, plain),
    ("rack", "rack", Left, plain),
    ("owns", "ownership", Right, percent),
    ("disk", "disk_bytes", Right, bytes),
    ("unflushed", "memtable_bytes", Right, bytes),
];

const INDEXES: &[Shown] = &[
    ("keyspace", "keyspace_name", Left, plain),
    ("table", "table_name", Left, plain),
    ("index", "index_name", Left, plain),
    ("kind", "kind", Left, plain),
    ("target", "target", Left, plain),
    ("state", "state", Left, plain),
    ("built", "progress", Right, |progress| Some(format!("{progress}%"))),
    ("disk", "disk_bytes", Right, bytes),
    ("distinct", "distinct_values", Right, plain),
    ("stale", "stale_share", Right, percent),
    ("keyed", "keyed_queries", Right, plain),
    ("broadcast", "broadcast_queries", Right, plain),
    ("candidates/row", "candidates_per_row", Right, |ratio| Some(format!("{:.1}", ratio.parse::<f64>().ok()?))),
];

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

pub async fn status(client: &Client) -> Result<String> {
    Ok(show(client, "nodes", NODES).await? + &moves::report(client).await? + &damage(client).await?)
}

pub async fn indexes(client: &Client) -> Result<String> {
    let mut report = show(client, "indexes", INDEXES).await?;
    for index in read(client, "indexes", "keyspace_name, index_name, advice").await?.iter().filter(|it| it[2] != "null")
    {
        report += &format!("\n{}.{}: {}\n", index[0], index[1], index[2]);
    }
    Ok(report)
}

pub async fn snapshots(client: &Client) -> Result<String> {
    // Only the warnings tell of nodes that are down and parts that cannot be read.
    client.query("SELECT name FROM system_views.snapshots").await?.print_warnings();
    show(client, "snapshots", SNAPSHOTS).await
}

/// What `status` adds about damaged files.
async fn damage(client: &Client) -> Result<String> {
    let rows = read(client, "damage", "node, keyspace_name, table_name, cause").await?;
    let lines: String =
        rows.iter().map(|it| format!("DAMAGE on {} to {}.{}: {}\n", it[0], it[1], it[2], it[3])).collect();
    let cure = "Other replicas mend this. With none, restore a snapshot or run `gyre admin accept-loss`.";
    Ok(if lines.is_empty() { lines } else { format!("\n{lines}{cure}\n") })
}

async fn show(client: &Client, view: &str, columns: &[Shown]) -> Result<String> {
    let mut table = Table::new(columns.iter().map(|&(heading, _, align, _)| (heading, align)));
    for row in read(client, view, &columns.iter().map(|column| column.1).collect::<Vec<_>>().join(", ")).await? {
        table.push(columns.iter().zip(&row).map(|((.., dress), text)| dress(text).unwrap_or("-".into())));
    }
    Ok(table.to_string())
}

/// A view's rows as text, sorted.
pub async fn read(client: &Client, view: &str, columns: &str) -> Result<Vec<Vec<String>>> {
    let mut rows: Vec<_> =
        client.query(&format!("SELECT {columns} FROM system_views.{view}")).await?.text_rows().collect();
    rows.sort();
    Ok(rows)
}

fn plain(text: &str) -> Option<String> {
    Some(text.to_owned())
}

fn percent(share: &str) -> Option<String> {
    Some(format!("{:.1}%", share.parse::<f64>().ok()? * 100.0))
}

fn bytes(count: &str) -> Option<String> {
    Some(HumanBytes(count.parse().ok()?).to_string())
}

fn minute(time: &str) -> Option<String> {
    Some(format!("{} UTC", time.get(.."2000-01-01 00:00".len())?))
}
