//! `gyre password`: sets a role's password without it showing on a screen or a command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use gyre_model::types::text::string_literal;
use gyre_node::keys::{self, Secrets};

use super::ClusterFile;
use crate::client::{Contact, ask_password, read_password};

/// Of the certificate for a recovery, which is never written down. It allows for clocks that differ.
const RECOVERY_LIFETIME: Duration = Duration::from_secs(60 * 60);

#[derive(Args)]
pub struct Password {
    role: String,
    /// Take the new password from this file, and do not ask for it
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,
    /// For a lost password: get in by the authority in the folder `secrets`
    #[arg(long, conflicts_with_all = ["user", "cert"])]
    recover: bool,
    #[command(flatten)]
    node: Contact,
    #[command(flatten)]
    file: ClusterFile,
}

impl Password {
    pub async fn run(self) -> Result<()> {
        let client = if self.recover {
            let pem = Secrets::open(&self.file.path)?.certify_client(&self.role, RECOVERY_LIFETIME)?;
            self.node.connect_with(Some(keys::parse_identity(&pem)?)).await?
        } else {
            self.node.connect().await?
        };
        let password = match &self.new_password_file {
            Some(file) => read_password(file)?,
            None => {
                let password = ask_password(&format!("New password for {}: ", self.role), "--new-password-file")?;
                ensure!(password == ask_password("Again: ", "--new-password-file")?, "the two passwords differ");
                password
            }
        };
        let statement =
            format!("ALTER ROLE {} WITH PASSWORD = {}", string_literal(&self.role), string_literal(&password));
        client.query(&statement).await?.print_warnings();
        println!("Set the password of {}.", self.role);
        Ok(())
    }
}
