//! The files that secure a ring. [`Secrets`] makes them, and a node reads only those in the folder of its name.
//!
//! ```text
//! keys/ca.crt                      the authority of the nodes, for clients to trust
//! keys/NAME/node.pem               the node's private key and its certificate
//! keys/NAME/ca.crt                 the authority of its peers
//! keys/NAME/client-ca.crt          the authority of the clients that show a certificate
//! keys/NAME/administrator.toml     a name and a password's hash, used only if the ring has no role yet
//! ```

mod secrets;

use std::net::IpAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use gyre_model::access::Secret;
pub use gyre_peering::{Identity, provider};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
pub use secrets::{LIFETIME, Secrets};
use serde::{Deserialize, Serialize};

pub const NODE_AUTHORITY: &str = "ca.crt";
const CLIENT_AUTHORITY: &str = "client-ca.crt";
const NODE_IDENTITY: &str = "node.pem";
const ADMINISTRATOR: &str = "administrator.toml";

pub(crate) struct NodeKeys {
    pub identity: Identity,
    pub node_roots: Arc<RootCertStore>,
    pub client_roots: Arc<RootCertStore>,
    pub administrator: Option<Administrator>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Administrator {
    pub name: String,
    pub password_hash: Secret,
}

impl NodeKeys {
    /// Refuses a certificate that the node's peers and clients would refuse.
    pub fn load(folder: &Path, address: IpAddr) -> Result<Self> {
        let (identity, node_roots) =
            (read_identity(&folder.join(NODE_IDENTITY))?, read_roots(&folder.join(NODE_AUTHORITY))?);
        let verifier = WebPkiServerVerifier::builder_with_provider(node_roots.clone(), provider()).build()?;
        verifier
            .verify_server_cert(&identity.chain[0], &identity.chain[1..], &address.into(), &[], UnixTime::now())
            .with_context(|| format!("{NODE_IDENTITY} does not hold for {address} under {NODE_AUTHORITY}"))?;
        let path = folder.join(ADMINISTRATOR);
        let administrator = path.exists().then(|| read_administrator(&path)).transpose()?;
        Ok(Self { identity, node_roots, client_roots: read_roots(&folder.join(CLIENT_AUTHORITY))?, administrator })
    }
}

/// Reads a PEM file that holds a private key and its certificates.
pub fn read_identity(path: &Path) -> Result<Identity> {
    parse_identity(&read_private(path)?).with_context(|| path.display().to_string())
}

pub fn parse_identity(pem: &str) -> Result<Identity> {
    let key =
        PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| anyhow!("it has no private key in PEM form"))?;
    Ok(Identity { chain: parse_certificates(pem)?, key })
}

/// Reads a PEM file of authorities.
pub fn read_roots(path: &Path) -> Result<Arc<RootCertStore>> {
    let (pem, mut roots) = (read_text(path)?, RootCertStore::empty());
    let added = parse_certificates(&pem).and_then(|all| all.into_iter().try_for_each(|each| Ok(roots.add(each)?)));
    added.with_context(|| path.display().to_string())?;
    Ok(roots.into())
}

/// Its group may read it, since that is how systemd and Kubernetes hand secrets to a service.
fn read_private(path: &Path) -> Result<String> {
    let (text, shown) = (read_text(path)?, path.display());
    ensure!(
        path.metadata()?.permissions().mode() & 0o027 == 0,
        "{shown} is open to other users: run `chmod 600 {shown}`"
    );
    Ok(text)
}

/// Without its byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {} as text", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn parse_certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    certificates.ok().filter(|all| !all.is_empty()).context("it has no certificate in PEM form, or a damaged one")
}

fn read_administrator(path: &Path) -> Result<Administrator> {
    // The TOML reader's error would quote the hash.
    let parsed = toml::from_str::<Administrator>(&read_private(path)?).ok();
    let sound = parsed.filter(|it| crate::gate::passwords::check_hash(&it.password_hash).is_ok());
    sound.with_context(|| format!("{} is damaged", path.display()))
}
