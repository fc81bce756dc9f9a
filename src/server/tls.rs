//! The serving certificate, which can be swapped while connections are open.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::certs::Certificate;
use crate::replica::Replica;
use crate::util::{Changes, Time};

/// PEM text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub chain: String,
    pub key: String,
    /// What a caller must trust.
    pub bundle: String,
}

#[derive(Default)]
struct Loaded {
    identity: Option<Identity>,
    client_ca: Option<String>,
    acceptor: Option<TlsAcceptor>,
}

pub struct Tls {
    replica: Arc<Replica>,
    loaded: RwLock<Loaded>,
}

impl Tls {
    pub fn new(replica: Arc<Replica>) -> Self {
        Tls { replica, loaded: RwLock::default() }
    }

    pub fn identity(&self) -> Option<Identity> {
        self.loaded.read().identity.clone()
    }

    pub async fn accept(&self, stream: TcpStream) -> std::io::Result<TlsStream<TcpStream>> {
        let acceptor = self.loaded.read().acceptor.clone();
        acceptor.ok_or_else(|| std::io::Error::other("there is no certificate yet"))?.accept(stream).await
    }

    /// On an error the last good certificate stays.
    pub fn set_identity(&self, identity: Identity) -> anyhow::Result<()> {
        let mut loaded = self.loaded.write();
        if loaded.identity.as_ref() == Some(&identity) {
            return Ok(());
        }
        let expires = Certificate::read(&identity.chain)?.expires;
        ensure!(loaded.identity.is_none() || expires > Time::now(), "the certificate expired at {expires}");
        loaded.acceptor = Some(acceptor(&identity, loaded.client_ca.as_deref())?);
        loaded.identity = Some(identity);
        self.replica.metrics.certificate_expiry.set(expires.as_secs());
        tracing::info!(%expires, "loaded the serving certificate");
        Ok(())
    }

    fn set_client_ca(&self, pem: String) -> anyhow::Result<()> {
        roots(&pem)?;
        let mut loaded = self.loaded.write();
        loaded.acceptor = loaded.identity.as_ref().map(|identity| acceptor(identity, Some(&pem))).transpose()?;
        loaded.client_ca = Some(pem);
        Ok(())
    }
}

#[allow(deprecated, reason = "kube and rcgen use ring too, and a second provider would be dead weight")]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(pem: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> =
        CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().context("the PEM text is damaged")?;
    ensure!(!found.is_empty(), "there is no PEM certificate in it");
    Ok(found)
}

fn roots(pem: &str) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(roots)
}

fn acceptor(identity: &Identity, client_ca: Option<&str>) -> anyhow::Result<TlsAcceptor> {
    let provider = provider();
    let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = match client_ca {
        Some(pem) => builder.with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(roots(pem)?.into(), provider).build()?,
        ),
        None => builder.with_no_client_auth(),
    };
    // The parser's error may quote a line of the key.
    let Ok(key) = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()) else { bail!("there is no PEM private key") };
    let mut config = builder
        .with_single_cert(certificates(&identity.chain)?, key)
        .context("the key does not fit the certificate")?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// The files that the flags name.
pub struct Files {
    /// The certificate, its key, and the CA if one is named.
    identity: Changes,
    client_ca: Changes,
}

impl Files {
    pub fn new(identity: Vec<PathBuf>, client_ca: Option<PathBuf>) -> Self {
        Files { identity: Changes::of(identity), client_ca: Changes::of(client_ca.into_iter().collect()) }
    }

    /// Loads whatever has changed since the last call.
    pub fn reload(&mut self, tls: &Tls) -> anyhow::Result<()> {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        if let Some(read) = self.client_ca.poll() {
            tls.set_client_ca(read?.into_iter().map(text).collect()).with_context(|| self.client_ca.to_string())?;
        }
        if let Some(read) = self.identity.poll() {
            let mut parts = read?.into_iter().map(text);
            let (chain, key) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            // The file may hold the key too, which must not end up in a registration.
            let bundle = crate::certs::only_certificates(&parts.next().unwrap_or_else(|| chain.clone()));
            tls.set_identity(Identity { chain, key, bundle }).with_context(|| self.identity.to_string())?;
        }
        Ok(())
    }
}
