//! `gyre demo`: shows, on a throw-away ring, how many nodes an index query touches.

use std::collections::BTreeSet;
use std::io::{Write, stdout};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use console::style;
use futures::future::try_join_all;
use scylla::errors::DbError;

use crate::client::{Client, Error, Trace};
use crate::local::{NodeProcess, Scratch, StopSignals};
use crate::table::counted;

const NODES: u8 = 4;
const TABLE: &str = "CREATE TABLE test (partition text, sort bigint, status text, post_id text,
                   PRIMARY KEY (partition, sort)) WITH CLUSTERING ORDER BY (sort DESC)";
const OTHER_PARTITIONS: usize = 20;
const INDEXES: [(&str, &str); 3] = [
    ("Classic index", "CREATE INDEX ON test (status)"),
    ("SASI index", "CREATE INDEX ON test (status) USING 'sasi'"),
    ("SAI index", "CREATE INDEX ON test (status) USING 'sai'"),
];
const CONDITIONS: [&str; 6] = [
    "partition='aaa' AND sort=8",
    "partition='aaa' AND sort<8",
    "partition='aaa' AND sort=8 AND status='ACTIVE'",
    "partition='aaa' AND sort<8 AND status='ACTIVE'",
    "partition='aaa' AND status='ACTIVE'",
    "status='ACTIVE'",
];
const CONDITION_WIDTH: usize = 48;
const ROWS_WIDTH: usize = 9;

pub async fn run() -> Result<()> {
    let mut signals = StopSignals::listen(false)?;
    let scratch = Scratch::new(NODES, |_| {})?;
    tokio::select! {
        outcome = experiment(&scratch) => outcome,
        () = signals.next() => bail!("interrupted"),
    }
}

async fn experiment(scratch: &Scratch) -> Result<()> {
    let (started, program, nodes) = (Instant::now(), std::env::current_exe()?, &scratch.cluster.nodes);
    writeln!(stdout(), "{}\n", style("How many nodes does an index query touch?").bold())?;
    let mut processes = (0..nodes.len()).map(|node| scratch.spawn(&program, node)).collect::<Result<Vec<_>>>()?;
    try_join_all(processes.iter_mut().map(NodeProcess::ready)).await?;
    let seconds = started.elapsed().as_secs_f64();
    writeln!(stdout(), "Started a ring of {NODES} processes in {seconds:.1} s. It keeps one replica of each row.\n")?;

    let mut client = Client::connect(&nodes[0].cql_address().to_string()).await?;
    fill(&client).await?;
    writeln!(stdout(), "{}\n", style(TABLE).cyan())?;
    writeln!(
        stdout(),
        "Partition 'aaa' has sort 7 and 8 ACTIVE and 9 DELETE. {OTHER_PARTITIONS} others have one of each."
    )?;
    writeln!(stdout(), "In each query's trace, {} is a node that read data.", style("●").green())?;

    let names: Vec<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
    writeln!(stdout(), "\n{}", style("No index").bold())?;
    show_queries(&mut client, &names).await?;
    for (title, create) in INDEXES {
        writeln!(stdout(), "\n{}: {}", style(title).bold(), style(create).cyan())?;
        client.query(create).await?;
        show_queries(&mut client, &names).await?;
        client.query("DROP INDEX test_status_idx").await?;
    }
    writeln!(stdout(), "\nWith the partition key, an index query reads one node. Without it, it asks them all.")?;
    writeln!(stdout(), "Try your own: run `gyre up`, then `gyre cql` and TRACING ON.")?;
    Ok(())
}

async fn fill(client: &Client) -> Result<()> {
    client
        .query("CREATE KEYSPACE demo WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
        .await?;
    client.query("USE demo").await?;
    client.query(TABLE).await?;
    let insert = client.prepare("INSERT INTO test (partition, sort, status, post_id) VALUES (?, ?, ?, ?)").await?;
    let first = [(7, "ACTIVE"), (8, "ACTIVE"), (9, "DELETE")].map(|row| ("aaa".to_owned(), row));
    let others =
        (0..OTHER_PARTITIONS).flat_map(|other| [(1, "ACTIVE"), (2, "DELETE")].map(|row| (format!("p{other}"), row)));
    let writes = first.into_iter().chain(others).map(|(partition, (sort, status)): (String, (i64, &str))| {
        client.execute(&insert, (partition, sort, status, sort.to_string()))
    });
    try_join_all(writes).await?;
    Ok(())
}

async fn show_queries(client: &mut Client, nodes: &[&str]) -> Result<()> {
    let heading = format!(
        "{:CONDITION_WIDTH$}{:ROWS_WIDTH$}{}  touched",
        "SELECT sort FROM test WHERE",
        "result",
        nodes.join(" ")
    );
    writeln!(stdout(), "  {}", style(heading).dim())?;
    client.tracing = true;
    for condition in CONDITIONS {
        writeln!(stdout(), "  {condition:CONDITION_WIDTH$}{}", outcome(client, condition, nodes).await?)?;
    }
    client.tracing = false;
    Ok(())
}

async fn outcome(client: &Client, condition: &str, nodes: &[&str]) -> Result<String> {
    let answer = match client.query(&format!("SELECT sort FROM test WHERE {condition}")).await {
        Err(Error::Refused(DbError::Invalid, message)) if message.contains("ALLOW FILTERING") => {
            return Ok(style("refused: it needs an index").dim().to_string());
        }
        answer => answer?,
    };
    let sorts: Vec<String> = answer.text_rows().flatten().collect();
    let rows = if sorts.len() <= 3 { sorts.join(", ") } else { counted(sorts.len(), "row") };
    let trace = client.trace(*answer.trace_ids.first().context("the query was not traced")?).await?;
    let readers = readers(&trace, nodes[0])?;
    let marks: String = nodes.iter().map(|node| if readers.contains(node) { "●  " } else { "·  " }).collect();
    let touched = style(format!("{marks} {}", counted(readers.len(), "node")));
    Ok(format!("{rows:ROWS_WIDTH$}{}", if readers.len() == 1 { touched.green() } else { touched.yellow() }))
}

/// The coordinator has events in any case. It read data too if the others do not make up `nodes_touched`.
fn readers<'a>(trace: &'a Trace, coordinator: &str) -> Result<BTreeSet<&'a str>> {
    let touched = trace.nodes_touched.context("the trace has no nodes_touched")?;
    let mut nodes: BTreeSet<&str> = trace.events.iter().map(|event| event.node.as_str()).collect();
    if nodes.len() > touched {
        nodes.remove(coordinator);
    }
    ensure!(nodes.len() == touched, "the trace has nodes_touched = {touched}, but events from {nodes:?}");
    Ok(nodes)
}
