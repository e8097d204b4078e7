//! The node's side of TLS with clients. The protocols differ only in whether a client shows a certificate.

use std::sync::Arc;

use anyhow::Result;
use gyre_peering::provider;
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use tokio_rustls::TlsAcceptor;

use super::Protocol;
use crate::keys::NodeKeys;

pub(super) struct Acceptors {
    cql: Option<TlsAcceptor>,
    thrift: TlsAcceptor,
    http: Option<TlsAcceptor>,
}

impl Acceptors {
    pub fn new(keys: &NodeKeys, client_tls: bool) -> Result<Self> {
        let acceptor = |verifier| {
            let config = ServerConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()?
                .with_client_cert_verifier(verifier)
                .with_single_cert(keys.identity.chain.clone(), keys.identity.key.clone_key())?;
            anyhow::Ok(TlsAcceptor::from(Arc::new(config)))
        };
        let verifier = || WebPkiClientVerifier::builder_with_provider(keys.client_roots.clone(), provider());
        Ok(Self {
            cql: client_tls.then_some(acceptor(verifier().allow_unauthenticated().build()?)?),
            thrift: acceptor(verifier().build()?)?,
            // A browser would ask its user to pick a certificate.
            http: client_tls.then_some(acceptor(WebPkiClientVerifier::no_client_auth())?),
        })
    }

    pub fn of(&self, protocol: Protocol) -> Option<TlsAcceptor> {
        match protocol {
            Protocol::Cql => self.cql.clone(),
            Protocol::Thrift => Some(self.thrift.clone()),
            Protocol::Http => self.http.clone(),
        }
    }
}
