//! The serving certificate, which can be swapped while connections are open.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use parking_lot::RwLock;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::certificate::{Certificate, Identity, read_certificates};
use crate::telemetry::Metrics;
use crate::util::Time;

#[derive(Default)]
struct Loaded {
    identity: Option<Identity>,
    client_ca: Option<String>,
    acceptor: Option<TlsAcceptor>,
}

pub struct Tls {
    metrics: Arc<Metrics>,
    on_new_key: fn(&str),
    loaded: RwLock<Loaded>,
}

impl Tls {
    /// `on_new_key` is given each private key that is served, in PEM.
    pub fn new(metrics: Arc<Metrics>, on_new_key: fn(&str)) -> Self {
        Tls {
            metrics,
            on_new_key,
            loaded: RwLock::default(),
        }
    }

    pub fn identity(&self) -> Option<Identity> {
        self.loaded.read().identity.clone()
    }

    pub async fn accept(&self, stream: TcpStream) -> std::io::Result<TlsStream<TcpStream>> {
        let acceptor = self.loaded.read().acceptor.clone();
        acceptor
            .ok_or_else(|| std::io::Error::other("there is no certificate yet"))?
            .accept(stream)
            .await
    }

    /// On an error the last good certificate stays.
    pub fn set_identity(&self, identity: Identity) -> anyhow::Result<()> {
        let mut loaded = self.loaded.write();
        if loaded.identity.as_ref() == Some(&identity) {
            return Ok(());
        }
        let expires = Certificate::read(&identity.chain)?.expires;
        ensure!(
            loaded.identity.is_none() || expires > Time::now(),
            "the certificate expired at {expires}"
        );
        loaded.acceptor = Some(acceptor(&identity, loaded.client_ca.as_deref())?);
        (self.on_new_key)(&identity.key);
        loaded.identity = Some(identity);
        self.metrics.certificate_expiry.set(expires.as_secs());
        tracing::info!(%expires, "loaded the serving certificate");
        Ok(())
    }

    pub fn set_client_ca(&self, pem: String) -> anyhow::Result<()> {
        roots(&pem)?;
        let mut loaded = self.loaded.write();
        loaded.acceptor = loaded
            .identity
            .as_ref()
            .map(|identity| acceptor(identity, Some(&pem)))
            .transpose()?;
        loaded.client_ca = Some(pem);
        Ok(())
    }
}

#[allow(
    deprecated,
    reason = "kube and rcgen use ring too, and a second provider would be dead weight"
)]
pub fn tls_provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn roots(pem: &str) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    read_certificates(pem)?
        .into_iter()
        .try_for_each(|certificate| roots.add(certificate))?;
    Ok(roots)
}

fn acceptor(identity: &Identity, client_ca: Option<&str>) -> anyhow::Result<TlsAcceptor> {
    let provider = tls_provider();
    let builder = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let builder = match client_ca {
        Some(pem) => builder.with_client_cert_verifier(
            WebPkiClientVerifier::builder_with_provider(roots(pem)?.into(), provider).build()?,
        ),
        None => builder.with_no_client_auth(),
    };
    // The parser's error may quote a line of the key.
    let Ok(key) = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()) else {
        bail!("there is no PEM private key")
    };
    let mut config = builder
        .with_single_cert(read_certificates(&identity.chain)?, key)
        .context("the key does not fit the certificate")?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
