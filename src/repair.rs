//! `gyre admin repair`: runs the statement, and follows it meanwhile.

use std::convert::Infallible;

use anyhow::Result;
use indicatif::ProgressBar;

use crate::client::{Answer, Client};
use crate::progress::{self, POLL_INTERVAL};

/// `subject` is a keyspace, a table or nothing, as CQL.
pub async fn run(client: &Client, subject: &str, local: bool) -> Result<Answer> {
    let statement = format!("ADMIN {}REPAIR {subject}", if local { "LOCAL " } else { "" });
    let bar = progress::bar("repair");
    let mut answer = tokio::select! {
        answer = client.query(&statement) => answer?,
        never = follow(client, bar) => match never {},
    };
    answer.print_warnings();
    Ok(answer)
}

async fn follow(client: &Client, bar: ProgressBar) -> Infallible {
    let query = "SELECT keyspace_name, table_name, state, progress FROM system_views.repairs \
                 WHERE requested = true AND state IN ('waiting', 'running') ALLOW FILTERING";
    let mut tables = 1;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        // If the node is in trouble, the statement says so.
        let Ok(answer) = client.query(query).await else { continue };
        let open: Vec<_> = answer.text_rows().collect();
        tables = tables.max(open.len() as u64);
        let left: u64 = open.iter().map(|row| 100 - row[3].parse().unwrap_or(0)).sum();
        bar.set_length(100 * tables);
        bar.set_position(100 * tables - left);
        if let Some(row) = open.iter().find(|row| row[2] == "running") {
            bar.set_message(format!("{}.{}", row[0], row[1]));
        }
    }
}
