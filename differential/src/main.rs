//! The differential test: seeded random statements, valid and not, go to Gyre and to Cassandra, and their answers
//! are compared.
//!
//! [`generate`] makes the statements, [`trial`] runs them, and [`verdict`] judges each pair of answers. It reaches
//! both servers as a driver does, and works only in keyspaces whose names begin with `differential_`.

mod case;
mod deliberate;
mod faults;
mod generate;
mod report;
mod server;
mod trial;
mod verdict;

use std::cell::OnceCell;
use std::process::ExitCode;

use clap::Parser;
use futures::{StreamExt, stream};

use generate::Workload;
use report::Report;
use server::Server;
use trial::Trial;

/// Sends the same random statements to Gyre and Cassandra 5.0, and reports where their answers differ.
#[derive(Parser)]
struct Arguments {
    /// A node of Gyre, as HOST:PORT.
    #[arg(long, default_value = "127.0.0.1:9042")]
    gyre: String,
    /// A node of Cassandra, as HOST:PORT.
    #[arg(long)]
    cassandra: String,
    /// Decides every schema and statement.
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// How many statements to compare, at least.
    #[arg(long, default_value_t = 100_000)]
    statements: usize,
    /// Run only the workload with this number, as a report gives it.
    #[arg(long)]
    only: Option<u32>,
    /// How many workloads run at a time.
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<ExitCode> {
    let arguments = Arguments::parse();
    let (gyre, cassandra) = (Server::connect(&arguments.gyre).await?, Server::connect(&arguments.cassandra).await?);
    let report = Report::default();
    let failure = OnceCell::new();
    let numbers = arguments.only.map_or(0..=u32::MAX, |only| only..=only);
    let wanted = numbers.take_while(|_| failure.get().is_none() && report.statements() < arguments.statements);
    let run = async |number| {
        let workload = Workload::new(arguments.seed, number);
        if let Err(error) = (Trial { gyre: &gyre, cassandra: &cassandra, report: &report, workload }).run().await {
            failure.get_or_init(|| error);
        }
    };
    stream::iter(wanted).map(run).buffer_unordered(arguments.jobs.into()).count().await;
    print!("{report}");
    failure.into_inner().map_or(Ok(()), Err)?;
    Ok(if report.unexplained() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
