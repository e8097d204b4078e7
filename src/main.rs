//! What `gyre` accepts on its command line.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser};
use clap_complete::Shell;
use gyre::client::Contact;
use gyre::local::LogFormat;
use gyre::shell::Input;
use gyre::{admin, demo, local, secure, shell};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Cassandra-compatible ring database with secondary indexes that are safe in production
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Show, on a throw-away ring, how many nodes an index query touches
    Demo,
    /// Write a cluster file, certificates and a first administrator for a ring with TLS and logins
    Init(secure::Init),
    /// Write a certificate for a node or a client
    #[command(subcommand)]
    Issue(secure::Issue),
    /// Set a role's password, or recover a lost one
    Password(secure::Password),
    /// Start every node of a ring, each as its own process
    Up(Serve),
    /// Run one node in the foreground
    Node {
        /// Its name in the configuration
        name: String,
        #[command(flatten)]
        serve: Serve,
    },
    /// Run CQL from a prompt, an argument, a file or a pipe
    Cql {
        #[command(flatten)]
        node: Contact,
        /// Run these statements
        #[arg(short, long, value_name = "TEXT", conflicts_with = "file", allow_hyphen_values = true)]
        execute: Option<String>,
        /// Run the statements in this file
        #[arg(short, long)]
        file: Option<PathBuf>,
    },
    /// Look after a running ring
    Admin {
        #[command(flatten)]
        node: Contact,
        /// Answer with one JSON object
        #[arg(long, global = true)]
        json: bool,
        #[command(subcommand)]
        verb: admin::Verb,
    },
    /// Print the script with which a shell completes these commands
    Completions { shell: Shell },
}

#[derive(Args)]
struct Serve {
    /// The ring's configuration [default: ./cluster.toml, or else four nodes with their data in ./data]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How to write the log. RUST_LOG chooses what is in it
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// Stop when standard input closes
    #[arg(long, hide = true)]
    supervised: bool,
}

fn main() -> ExitCode {
    let command = Command::parse();
    // A node leaves one core to the threads of its commit log and its upkeep. `Client` relies on having one worker.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = if let Command::Node { .. } = command { (cores - 1).max(1) } else { 1 };
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build();
    match runtime.map_err(anyhow::Error::from).and_then(|runtime| runtime.block_on(run(command))) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of the output has left, as `head` does.
        Err(error) if error.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo => demo::run().await,
        Command::Init(init) => init.run(),
        Command::Issue(issue) => issue.run(),
        Command::Password(password) => password.run().await,
        Command::Up(serve) => local::up::run(serve.config.as_deref(), serve.supervised, serve.log_format).await,
        Command::Node { name, serve } => {
            local::node::run(&name, serve.config.as_deref(), serve.supervised, serve.log_format).await
        }
        Command::Cql { node, execute, file } => {
            shell::run(&node, execute.map(Input::Text).or(file.map(Input::File)).unwrap_or(Input::Standard)).await
        }
        Command::Admin { node, json, verb } => admin::run(&node, verb, json).await,
        Command::Completions { shell } => print_completions(shell),
    }
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "gyre", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
