//! The verbs of `gyre admin` that change the ring, and following such changes.

use std::net::SocketAddr;

use anyhow::Result;
use gyre_model::schema::quoted;

use crate::client::Client;
use crate::progress::{self, POLL_INTERVAL};

/// A row of `system_views.moves`.
struct Move {
    subject: String,
    /// As in "decommission n3: copying".
    title: String,
    percent: u64,
    /// Nodes without which it cannot go on, or nothing.
    down: String,
}

pub async fn decommission(client: &Client, name: &str) -> Result<String> {
    // The node that leaves stops serving before its move ends.
    let nodes = client.query("SELECT name, up, state, address, port FROM system_views.nodes").await?;
    let other = nodes.text_rows().find(|row| row[0] != name && row[1] == "true" && row[2] == "normal");
    let client = match other {
        Some(row) => &client.at(SocketAddr::new(row[3].parse()?, row[4].parse()?)).await?,
        None => client,
    };
    client.query(&format!("ADMIN DECOMMISSION {}", quoted(name))).await?;
    follow(client, Some(name)).await?;
    Ok(format!("{name} has left the ring. Take it out of the cluster file, and delete its data folder."))
}

pub async fn remove(client: &Client, name: &str, force: bool) -> Result<String> {
    client.query(&format!("ADMIN REMOVE {}{}", quoted(name), if force { " FORCE" } else { "" })).await?;
    follow(client, Some(name)).await?;
    Ok(format!("{name} is removed, and its ranges have new replicas. Take it out of the cluster file."))
}

/// Shows a bar until no change is left, or none of `subject`.
pub async fn follow(client: &Client, subject: Option<&str>) -> Result<()> {
    let bar = progress::bar("");
    let mut down = String::new();
    loop {
        let moves = read(client).await?;
        if !moves.iter().any(|change| subject.is_none_or(|subject| change.subject == subject)) {
            return Ok(());
        }
        bar.set_message(moves[0].title.clone());
        bar.set_position(moves[0].percent);
        if std::mem::replace(&mut down, moves[0].down.clone()) != down && !down.is_empty() {
            bar.suspend(|| eprintln!("{}", moves[0].line()));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// A line for each change that is under way or waiting, after a blank one.
pub async fn report(client: &Client) -> Result<String> {
    let lines: String = read(client).await?.iter().map(|change| change.line() + "\n").collect();
    Ok(if lines.is_empty() { lines } else { format!("\n{lines}") })
}

async fn read(client: &Client) -> Result<Vec<Move>> {
    let answer =
        client.query("SELECT position, subject, change, stage, progress, down FROM system_views.moves").await?;
    let mut rows: Vec<_> = answer.text_rows().collect();
    rows.sort_by_key(|row| row[0].parse::<u32>().ok());
    let change = |row: Vec<String>| {
        let title = format!("{}: {}", row[2], row[3]);
        Ok(Move { subject: row[1].clone(), title, percent: row[4].parse()?, down: row[5].clone() })
    };
    rows.into_iter().map(change).collect()
}

impl Move {
    fn line(&self) -> String {
        let Self { title, percent, down, .. } = self;
        match down.as_str() {
            "" => format!("{title}, {percent}%"),
            _ => format!(
                "{title}, {percent}%. It needs {down}: start what is down, or `gyre admin remove` what is dead."
            ),
        }
    }
}
