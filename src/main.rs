//! What `gyre` accepts on its command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use gyre::local;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Cassandra-compatible ring database with secondary indexes that are safe in production
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Start every node of a ring, each as its own process
    Up(Serve),
    /// Run one node in the foreground
    Node {
        /// Its name in the configuration
        name: String,
        #[command(flatten)]
        serve: Serve,
    },
}

#[derive(Args)]
struct Serve {
    /// The ring's configuration [default: ./cluster.toml, or else four nodes with their data in ./data]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Stop when standard input closes
    #[arg(long, hide = true)]
    supervised: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Up(serve) => local::up::run(serve.config.as_deref(), serve.supervised).await,
        Command::Node { name, serve } => local::node::run(&name, serve.config.as_deref(), serve.supervised).await,
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
