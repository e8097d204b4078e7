//! `gyre issue`: certificates for a ring that `gyre init` has secured.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use gyre_node::config::Cluster;
use gyre_node::keys::{LIFETIME, Secrets};

use super::ClusterFile;

const SECONDS_A_DAY: u64 = 24 * 60 * 60;

#[derive(Subcommand)]
pub enum Issue {
    /// Write the keys of a node that has been added to the cluster file, or renew them
    Node {
        name: String,
        /// A name by which clients know its host. Its address is always in the certificate
        #[arg(long, value_name = "NAME")]
        host_name: Vec<String>,
        #[command(flatten)]
        terms: Terms,
    },
    /// Write a private key and a certificate with which a client acts as a role
    Client {
        role: String,
        /// [default: ROLE.pem]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        terms: Terms,
    },
}

#[derive(Args)]
pub struct Terms {
    /// For how long the certificate holds
    #[arg(long, default_value_t = LIFETIME.as_secs() / SECONDS_A_DAY, value_parser = clap::value_parser!(u64).range(1..=36_500))]
    days: u64,
    #[command(flatten)]
    file: ClusterFile,
}

impl Issue {
    pub fn run(self) -> Result<()> {
        let (Self::Node { terms, .. } | Self::Client { terms, .. }) = &self;
        let (file, lifetime) = (&terms.file.path, Duration::from_secs(terms.days * SECONDS_A_DAY));
        let secrets = Secrets::open(file)?;
        match &self {
            Self::Node { name, host_name, .. } => {
                let cluster = Cluster::load(file)?;
                let keys = &cluster.security.as_ref().context("the cluster file has no [security] section")?.keys_dir;
                secrets.issue_node(keys, cluster.node(name)?, host_name, lifetime)?;
                let (folder, file) = (keys.join(name), file.display());
                println!("Copy {file} and {} to the node's host, and run `gyre node {name}` there.", folder.display());
            }
            Self::Client { role, out, .. } => {
                ensure!(!role.is_empty(), "the role's name is empty");
                ensure!(out.is_some() || !role.contains('/'), "the role's name is no file name: add --out");
                let out = out.clone().unwrap_or_else(|| format!("{role}.pem").into());
                secrets.issue_client(&out, role, lifetime)?;
                println!("Wrote {}. Its holder acts as {role}, while a role of that name may log in.", out.display());
            }
        }
        Ok(())
    }
}
