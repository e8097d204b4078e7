//! Which node to talk to, and as whom. A password never stands on the command line.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use gyre_node::keys::{self, Identity};
use rustls::ClientConfig;

use super::{Client, DEFAULT_HOST};

#[derive(Args, Default)]
pub struct Contact {
    /// The node to connect to
    #[arg(long, global = true, value_name = "HOST[:PORT]", default_value = DEFAULT_HOST)]
    pub host: String,
    /// Use TLS, and trust this authority: keys/ca.crt from `gyre init`
    #[arg(long, global = true, value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// Log in as this role. Its password is asked for
    #[arg(short, long, global = true, value_name = "ROLE")]
    pub user: Option<String>,
    /// Take the password from this file
    #[arg(long, global = true, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
    /// Log in with a certificate from `gyre issue client`
    #[arg(long, global = true, value_name = "FILE")]
    pub cert: Option<PathBuf>,
}

/// What a client shows to any node of a ring.
#[derive(Clone, Default)]
pub(super) struct Credentials {
    pub tls: Option<Arc<ClientConfig>>,
    /// A user and a password.
    pub login: Option<(String, String)>,
}

impl Contact {
    pub async fn connect(&self) -> Result<Client> {
        self.connect_with(self.cert.as_deref().map(keys::read_identity).transpose()?).await
    }

    pub(crate) async fn connect_with(&self, identity: Option<Identity>) -> Result<Client> {
        ensure!(identity.is_none() || self.ca.is_some(), "a certificate needs TLS: add --ca");
        ensure!(identity.is_none() || self.user.is_none(), "a certificate names its own role: leave --user out");
        ensure!(self.password_file.is_none() || self.user.is_some(), "--password-file needs --user");
        let tls = self.ca.as_deref().map(|authority| tls(authority, identity)).transpose()?;
        let login = match &self.user {
            Some(user) => Some((user.clone(), self.password(user)?)),
            None => None,
        };
        Client::connect_as(&self.host, Credentials { tls, login }).await
    }

    fn password(&self, user: &str) -> Result<String> {
        match &self.password_file {
            Some(file) => read_password(file),
            None => ask_password(&format!("Password for {user}: "), "--password-file"),
        }
    }
}

/// The one line of a file that is not blank.
pub(crate) fn read_password(file: &Path) -> Result<String> {
    let (text, file) = (keys::read_text(file)?, file.display());
    let lines: Vec<_> = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty()).collect();
    let [password] = lines[..] else { bail!("{file} must hold a password on one line, and nothing else") };
    ensure!(
        password == password.trim(),
        "the password in {file} begins or ends with a space: take that out or, if it belongs there, type the password"
    );
    Ok(password.to_owned())
}

/// `option` is how to do without a terminal.
pub(crate) fn ask_password(prompt: &str, option: &str) -> Result<String> {
    ensure!(std::io::stderr().is_terminal(), "there is no terminal at which to ask for a password: use {option}");
    let terminal = console::Term::stderr();
    terminal.write_str(prompt).and_then(|()| terminal.read_secure_line()).context("cannot read the password")
}

fn tls(authority: &Path, identity: Option<Identity>) -> Result<Arc<ClientConfig>> {
    let builder = ClientConfig::builder_with_provider(keys::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(keys::read_roots(authority)?);
    Ok(Arc::new(match identity {
        Some(Identity { chain, key }) => builder.with_client_auth_cert(chain, key).context("unusable certificate")?,
        None => builder.with_no_client_auth(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_file_is_read_however_it_was_saved_unless_that_is_ambiguous() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text| std::fs::write(&file, text).ok().and_then(|()| read_password(file.path()).ok());
        for text in ["a b", "a b\n", "\u{feff}a b\r\n", "\n \na b\r\r"] {
            assert_eq!(read(text).as_deref(), Some("a b"), "{text:?}");
        }
        for text in ["", "a\nb", "a \n"] {
            assert_eq!(read(text), None, "{text:?}");
        }
    }
}
