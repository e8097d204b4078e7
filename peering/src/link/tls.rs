//! The certificates that nodes show each other. Both ends of a link must have one from the ring's authority.

use std::io::{ErrorKind, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::rustls::crypto::{CryptoProvider, aws_lc_rs};
use quinn::rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use quinn::rustls::server::WebPkiClientVerifier;
use quinn::rustls::{ClientConfig, RootCertStore, ServerConfig};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::Error;

/// Names the version of everything that is said on a link. Nodes that share no version do not link.
const PROTOCOL: &[u8] = b"gyre/1";

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

pub struct Tls {
    pub client: Arc<QuicClientConfig>,
    pub server: Arc<QuicServerConfig>,
}

/// How a node proves that it belongs to the ring.
pub enum Trust {
    /// The authority's key, in a file that the nodes of one machine share. It is created if it is missing. At each
    /// start a node makes a key of its own and signs a certificate for its address; neither is written down.
    SharedKey(PathBuf),
    Issued {
        identity: Identity,
        roots: Arc<RootCertStore>,
    },
}

/// A private key, and the certificates for it.
pub struct Identity {
    pub chain: Vec<CertificateDer<'static>>,
    pub key: PrivateKeyDer<'static>,
}

impl Tls {
    /// Blocks.
    pub fn new(trust: Trust, address: IpAddr) -> Result<Self, Error> {
        match trust {
            Trust::SharedKey(path) => {
                let tls = authority(&path).and_then(|authority| Self::signed_by(&authority, address));
                tls.map_err(|cause| Error::Authority { path, cause: cause.to_string() })
            }
            Trust::Issued { identity, roots } => {
                Self::of(identity, roots).map_err(|it| Error::Certificate(it.to_string()))
            }
        }
    }

    fn signed_by(authority: &CertifiedIssuer<'_, KeyPair>, address: IpAddr) -> Fallible<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(authority.der().clone())?;
        Self::of(certify(authority, address)?, roots.into())
    }

    fn of(Identity { chain, key }: Identity, roots: Arc<RootCertStore>) -> Fallible<Self> {
        let provider = provider();

        let mut client = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(chain.clone(), key.clone_key())?;
        client.alpn_protocols = vec![PROTOCOL.to_vec()];
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots, provider).build()?)
            .with_single_cert(chain, key)?;
        server.alpn_protocols = vec![PROTOCOL.to_vec()];
        Ok(Self { client: Arc::new(client.try_into()?), server: Arc::new(server.try_into()?) })
    }
}

/// The cryptography for all of Gyre's TLS.
#[allow(deprecated, reason = "the other provider adds post-quantum key exchange at the price of a long C build")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn certify(authority: &CertifiedIssuer<'_, KeyPair>, address: IpAddr) -> Fallible<Identity> {
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new([address.to_string()])?.signed_by(&key, authority)?;
    Ok(Identity { chain: vec![certificate.der().clone()], key: PrivatePkcs8KeyDer::from(key.serialize_der()).into() })
}

/// Peers trust the authority's name and key, so its certificate need not be kept.
fn authority(key_file: &Path) -> Fallible<CertifiedIssuer<'static, KeyPair>> {
    if !key_file.try_exists()? {
        create_key(key_file)?;
    }
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Gyre ring authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    Ok(CertifiedIssuer::self_signed(params, KeyPair::from_pem(&std::fs::read_to_string(key_file)?)?)?)
}

/// The file appears whole, and only its owner can read it. Of nodes that start together, the first to finish wins.
fn create_key(path: &Path) -> Fallible<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(KeyPair::generate()?.serialize_pem().as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error.into()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use quinn::Endpoint;

    use super::*;
    use crate::tests::listed;

    #[test]
    fn nodes_that_start_together_share_one_private_key() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        let barrier = std::sync::Barrier::new(8);
        let start = || {
            barrier.wait();
            authority(&path).unwrap().key().serialize_pem()
        };
        let keys = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(start)).map(|node| node.join().unwrap()));
        assert!(keys.iter().all(|key| *key == keys[0]));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_damaged_key_is_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let error = Tls::new(Trust::SharedKey(file.path().into()), listed(1, 0).address).err().unwrap().to_string();
        assert!(error.contains(file.path().to_str().unwrap()), "{error}");
    }

    #[tokio::test]
    async fn only_a_certificate_of_the_same_ring_is_accepted() {
        let (folder, address) = (tempfile::tempdir().unwrap(), listed(1, 0).peer_address());
        let [ours, theirs] = ["ours", "theirs"].map(|name| authority(&folder.path().join(name)).unwrap());
        let tls = Tls::signed_by(&ours, address.ip()).unwrap();
        let server = Endpoint::server(quinn::ServerConfig::with_crypto(tls.server), address).unwrap();
        let accepts = async |config: Arc<QuicClientConfig>| {
            let (client, config) = (Endpoint::client(address).unwrap(), quinn::ClientConfig::new(config));
            let dial = client.connect_with(config, server.local_addr().unwrap(), &address.ip().to_string()).unwrap();
            tokio::join!(async { server.accept().await.unwrap().await }, dial).0.is_ok()
        };
        // These callers trust the server, so only the server can refuse.
        let caller = |signer: Option<&CertifiedIssuer<'_, KeyPair>>| {
            let mut roots = RootCertStore::empty();
            roots.add(ours.der().clone()).unwrap();
            let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
            let config = config.with_root_certificates(roots);
            let mut config = match signer.map(|signer| certify(signer, address.ip()).unwrap()) {
                Some(Identity { chain, key }) => config.with_client_auth_cert(chain, key).unwrap(),
                None => config.with_no_client_auth(),
            };
            config.alpn_protocols = vec![PROTOCOL.to_vec()];
            Arc::new(config.try_into().unwrap())
        };
        assert!(accepts(caller(Some(&ours))).await);
        assert!(!accepts(caller(Some(&theirs))).await);
        assert!(!accepts(caller(None)).await);
    }
}
