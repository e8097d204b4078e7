//! The folder `secrets` beside a cluster file, which stays with the operator, and the certificates made from it.
//!
//! Nodes and clients have an authority each, so that neither kind of certificate can pass for the other.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, Permissions};
use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use gyre_model::access::Secret;
use rand::distr::{Alphanumeric, SampleString};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::KeyUsagePurpose::{CrlSign, DigitalSignature, KeyCertSign};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use x509_parser::extensions::GeneralName;

use super::{
    ADMINISTRATOR, Administrator, CLIENT_AUTHORITY, NODE_AUTHORITY, NODE_IDENTITY, parse_certificates, read_private,
    read_text,
};
use crate::config::NodeConfig;
use crate::gate::passwords;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Of a certificate, unless another is asked for. An authority does not expire.
pub const LIFETIME: Duration = DAY.saturating_mul(3650);
const FOLDER: &str = "secrets";
const NODE_AUTHORITY_KEY: &str = "node-authority.key";
const CLIENT_AUTHORITY_KEY: &str = "client-authority.key";
const PASSWORD: &str = "admin.password";
/// About 140 bits.
const PASSWORD_CHARS: usize = 24;
const PRIVATE: u32 = 0o600;
const PUBLIC: u32 = 0o644;

type Authority = CertifiedIssuer<'static, KeyPair>;

pub struct Secrets {
    folder: PathBuf,
    nodes: Authority,
    clients: Authority,
}

impl Secrets {
    /// Makes new authorities beside `cluster_file`.
    pub fn create(cluster_file: &Path) -> Result<Self> {
        let folder = cluster_file.with_file_name(FOLDER);
        ensure!(
            !folder.exists(),
            "{} exists, and may hold a ring's only authority. To add to that ring use `gyre issue`, and otherwise move \
             the folder away",
            folder.display()
        );
        for name in [NODE_AUTHORITY_KEY, CLIENT_AUTHORITY_KEY] {
            write(&folder.join(name), &KeyPair::generate()?.serialize_pem(), PRIVATE)?;
        }
        Self::open(cluster_file)
    }

    pub fn open(cluster_file: &Path) -> Result<Self> {
        let folder = cluster_file.with_file_name(FOLDER);
        ensure!(folder.exists(), "there is no folder {}: run this where `gyre init` was run", folder.display());
        let nodes = authority(&folder.join(NODE_AUTHORITY_KEY), "Gyre node authority")?;
        let clients = authority(&folder.join(CLIENT_AUTHORITY_KEY), "Gyre client authority")?;
        Ok(Self { folder, nodes, clients })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Writes the node's folder in `keys`, with a certificate for its address and `host_names`. It keeps the names of
    /// an earlier one for that address, by which clients may know the node.
    pub fn issue_node(&self, keys: &Path, node: &NodeConfig, host_names: &[String], lifetime: Duration) -> Result<()> {
        let (folder, address) = (keys.join(&node.name), node.address.to_string());
        let mut names =
            names_in(&folder.join(NODE_IDENTITY)).filter(|names| names.contains(&address)).unwrap_or_default();
        names.extend(host_names.iter().cloned().chain([address]));
        if node.address.is_loopback() {
            // On a machine with no other loopback address, the node moves there.
            names.extend([Ipv4Addr::LOCALHOST.to_string(), "localhost".into()]);
        }
        let mut params = CertificateParams::new(Vec::from_iter(names)).context("a host name must be ASCII")?;
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        write(&folder.join(NODE_IDENTITY), &certify(params, &node.name, lifetime, &self.nodes)?, PRIVATE)?;
        write(&folder.join(CLIENT_AUTHORITY), &self.clients.pem(), PUBLIC)?;
        [keys, &folder].iter().try_for_each(|folder| write(&folder.join(NODE_AUTHORITY), &self.nodes.pem(), PUBLIC))
    }

    /// A private key and a certificate, as PEM, with which a client acts as `role`.
    pub fn certify_client(&self, role: &str, lifetime: Duration) -> Result<String> {
        let mut params = CertificateParams::default();
        params.extended_key_usages = vec![ClientAuth];
        certify(params, role, lifetime, &self.clients)
    }

    pub fn issue_client(&self, file: &Path, role: &str, lifetime: Duration) -> Result<()> {
        ensure!(!file.exists(), "{} exists: move it away, or name another file with --out", file.display());
        write(file, &self.certify_client(role, lifetime)?, PRIVATE)
    }

    /// Draws a password for the ring's first role, and gives `nodes` its hash. Returns the file with the password.
    pub fn appoint(&self, name: &str, keys: &Path, nodes: &[NodeConfig]) -> Result<PathBuf> {
        let (password, file) =
            (Alphanumeric.sample_string(&mut rand::rng(), PASSWORD_CHARS), self.folder.join(PASSWORD));
        write(&file, &format!("{password}\n"), PRIVATE)?;
        let password_hash = passwords::hash(&Secret(password))?;
        let text = toml::to_string(&Administrator { name: name.to_owned(), password_hash })?;
        nodes.iter().try_for_each(|node| write(&keys.join(&node.name).join(ADMINISTRATOR), &text, PRIVATE))?;
        Ok(file)
    }
}

/// Trust is in an authority's name and key, so its certificate can be made afresh.
fn authority(key_file: &Path, name: &str) -> Result<Authority> {
    let key =
        KeyPair::from_pem(&read_private(key_file)?).with_context(|| format!("{} is damaged", key_file.display()))?;
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyCertSign, CrlSign];
    Ok(CertifiedIssuer::self_signed(params, key)?)
}

fn certify(mut params: CertificateParams, name: &str, lifetime: Duration, authority: &Authority) -> Result<String> {
    let (key, now) = (KeyPair::generate()?, rcgen::date_time_ymd(1970, 1, 1) + UNIX_EPOCH.elapsed()?);
    // Another host's clock may be behind.
    (params.not_before, params.not_after) = (now - DAY, now + lifetime);
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages = vec![DigitalSignature];
    params.use_authority_key_identifier_extension = true;
    Ok(key.serialize_pem() + &params.signed_by(&key, authority)?.pem())
}

/// The host names and addresses of the certificate in a file, if it has one.
fn names_in(file: &Path) -> Option<BTreeSet<String>> {
    let chain = parse_certificates(&read_text(file).ok()?).ok()?;
    let (_, certificate) = x509_parser::parse_x509_certificate(&chain[0]).ok()?;
    let text = |name: &GeneralName<'_>| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(&[a, b, c, d]) => Some(Ipv4Addr::new(a, b, c, d).to_string()),
        GeneralName::IPAddress(bytes) => Some(Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?).to_string()),
        _ => None,
    };
    let names = certificate.subject_alternative_name().ok()??.value;
    Some(names.general_names.iter().filter_map(text).collect())
}

/// The file appears whole, and is never open to more users than `mode` says.
fn write(path: &Path, text: &str, mode: u32) -> Result<()> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let attempt = || {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist(path).map(drop)?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustls::RootCertStore;
    use rustls::pki_types::UnixTime;
    use rustls::server::WebPkiClientVerifier;

    use super::*;
    use crate::keys::{Identity, NodeKeys, parse_identity, provider};

    #[test]
    fn a_renewed_certificate_keeps_its_names_unless_it_is_for_another_host() {
        let root = tempfile::tempdir().unwrap();
        let secrets = Secrets::create(&root.path().join("cluster.toml")).unwrap();
        let issue = |host, names: &[String]| {
            secrets.issue_node(root.path(), &NodeConfig::new("n1", [10, 0, 0, host].into()), names, LIFETIME).unwrap();
            Vec::from_iter(names_in(&root.path().join("n1").join(NODE_IDENTITY)).unwrap())
        };
        issue(1, &["db.test".into()]);
        assert_eq!(issue(1, &["fd00::1".into()]), ["10.0.0.1", "db.test", "fd00::1"]);
        assert_eq!(issue(1, &[]), ["10.0.0.1", "db.test", "fd00::1"]);
        assert_eq!(issue(2, &[]), ["10.0.0.2"]);
    }

    #[test]
    fn a_node_takes_only_a_private_certificate_of_its_own() {
        let root = tempfile::tempdir().unwrap();
        let (file, keys) = (root.path().join("cluster.toml"), root.path().join("keys"));
        let (node, folder) = (NodeConfig::new("n1", [127, 0, 0, 7].into()), keys.join("n1"));
        Secrets::create(&file).unwrap().issue_node(&keys, &node, &[], LIFETIME).unwrap();
        assert!(Secrets::create(&file).is_err());
        let refusal = |host| format!("{:#}", NodeKeys::load(&folder, [127, 0, 0, host].into()).err().unwrap());
        assert!(refusal(8).contains("does not hold for 127.0.0.8"));

        // An authority that is opened again is the one that the node trusts.
        let (secrets, trusted) = (Secrets::open(&file).unwrap(), std::fs::read(folder.join(NODE_AUTHORITY)).unwrap());
        secrets.issue_node(&keys, &node, &[], LIFETIME).unwrap();
        std::fs::write(folder.join(NODE_AUTHORITY), trusted).unwrap();
        let loaded = NodeKeys::load(&folder, node.address).unwrap();

        let client = parse_identity(&secrets.certify_client("n1", LIFETIME).unwrap()).unwrap();
        let accepts = |roots: &Arc<RootCertStore>, identity: &Identity| {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider());
            verifier.build().unwrap().verify_client_cert(&identity.chain[0], &[], UnixTime::now()).is_ok()
        };
        assert!(accepts(&loaded.client_roots, &client) && !accepts(&loaded.node_roots, &client));
        assert!(accepts(&loaded.node_roots, &loaded.identity) && !accepts(&loaded.client_roots, &loaded.identity));

        std::fs::set_permissions(folder.join(NODE_IDENTITY), Permissions::from_mode(PUBLIC)).unwrap();
        assert!(refusal(7).contains("chmod 600"));
    }
}
