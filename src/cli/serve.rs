//! `churnguard serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use crate::admission::Admission;
use crate::certs::{Material, Wanted};
use crate::cluster::install::Install;
use crate::cluster::{self, Cluster};
use crate::config::{Config, Mode};
use crate::names;
use crate::replica::Replica;
use crate::server::admin::{self, Admin};
use crate::server::tls::{Files, Tls};
use crate::server::{self, Shutdown};
use crate::telemetry::logs;
use crate::util::{Changes, Span, Time};

const POD_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
const POLL_FILES: Duration = Duration::from_millis(500);
/// More threads would only hold more memory.
const MAX_THREADS: usize = 4;

/// Run the webhook
#[derive(Args)]
#[command(after_help = "Examples:
  churnguard serve --config /etc/churnguard/config.yaml
  churnguard serve --mode dry-run --kubeconfig staging.yaml --register-url https://guard.example.com:8443")]
pub struct Serve {
    /// Where to serve /mutate and /validate, over TLS
    #[arg(long, value_name = "ADDR", default_value = ":8443", value_parser = address)]
    listen: SocketAddr,
    /// Where to serve /healthz, /readyz, /metrics and /loops, over plain HTTP
    #[arg(long, value_name = "ADDR", default_value = ":8080", value_parser = address)]
    admin_listen: SocketAddr,
    /// The config file, reloaded on change [default: the built-in defaults]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Overrides the config file's mode
    #[arg(long)]
    mode: Option<Mode>,
    /// The cluster [default: the pod's account; never $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where to keep the Leases and the Secret [default: the pod's namespace, else churnguard]
    #[arg(long, value_name = "NS", value_parser = super::namespace_name)]
    namespace: Option<String>,
    /// Register with the cluster at this base URL
    #[arg(long, value_name = "URL", value_parser = base_url)]
    register_url: Option<http::Uri>,
    /// Only /validate is registered, so deny what would be patched
    #[arg(long)]
    validating_only: bool,
    /// The serving certificate in PEM, reloaded on change [default: one of its own]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The caBundle for --register-url [default: the certificates in --tls-cert]
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
    /// Accept only callers with a certificate from this CA
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// How long a certificate of its own lasts; its CA lasts four times that
    #[arg(long, value_name = "DURATION", default_value = "2160h", conflicts_with = "tls_cert")]
    cert_lifetime: Span,
    /// How long to serve on after SIGTERM, while endpoints move
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    shutdown_delay: Span,
    /// The form of log lines
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    log_format: logs::Format,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

/// Also takes `localhost:8443`, and `:8443` for every address of both IP families.
fn address(text: &str) -> Result<SocketAddr, String> {
    let any = || if std::net::UdpSocket::bind("[::]:0").is_ok() { "[::]" } else { "0.0.0.0" };
    let whole = if text.starts_with(':') { format!("{}{text}", any()) } else { text.to_owned() };
    let mut found: Vec<_> =
        whole.to_socket_addrs().map_err(|error| format!("{error}; write it as 0.0.0.0:8443"))?.collect();
    found.sort_by_key(SocketAddr::is_ipv6);
    found.first().copied().ok_or_else(|| "the host has no address".to_owned())
}

fn base_url(text: &str) -> Result<http::Uri, &'static str> {
    let url = text
        .parse::<http::Uri>()
        .ok()
        .filter(|url| url.scheme_str() == Some("https") && url.host().is_some() && url.query().is_none());
    url.ok_or("it must be an https URL with no query, such as https://guard.example.com:8443")
}

fn bind(address: SocketAddr) -> anyhow::Result<std::net::TcpListener> {
    let socket = if address.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    let listener = socket.bind(address).and_then(|()| socket.listen(1024)?.into_std());
    listener.with_context(|| format!("cannot listen on {address}"))
}

impl Serve {
    pub fn run(self, router: impl FnOnce(Admission) -> Router) -> anyhow::Result<u8> {
        let logs = logs::init(self.log_format, self.log_level)?;
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .max_blocking_threads(8)
            .enable_all()
            .build()?;
        let outcome = runtime.block_on(self.serve(router));
        runtime.shutdown_background();
        logs.flush();
        outcome.map(|()| 0)
    }

    async fn serve(self, router: impl FnOnce(Admission) -> Router) -> anyhow::Result<()> {
        let mut config_file = Changes::of(self.config.iter().cloned().collect());
        let config = self.read_config(config_file.poll().transpose()?.unwrap_or_default())?;
        let namespace = (self.namespace.clone())
            .or_else(|| self.kubeconfig.is_none().then(|| std::fs::read_to_string(POD_NAMESPACE).ok())?)
            .map_or(names::DEFAULT_NAMESPACE.to_owned(), |name| name.trim().to_owned());
        let replica = Arc::new(Replica::new(config, namespace));
        let tls = Arc::new(Tls::new(replica.clone()));
        let mut files = Files::new(
            [&self.tls_cert, &self.tls_key, &self.tls_ca].into_iter().flatten().cloned().collect(),
            self.client_ca.clone(),
        );
        files.reload(&tls)?;
        let client = cluster::client::for_serve(self.kubeconfig.as_deref()).await?;
        ensure!(client.is_some() || self.register_url.is_none(), "--register-url needs a cluster; pass --kubeconfig");
        ensure!(self.cert_lifetime >= Span::secs(5), "--cert-lifetime must be at least 5s");
        let (webhook_listener, admin_listener) = (bind(self.listen)?, bind(self.admin_listen)?);
        let (listen, admin_listen) = (webhook_listener.local_addr()?, admin_listener.local_addr()?);
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

        let cluster = client.map(|client| Cluster::start(client, replica.clone()));
        let certificate_changed = Arc::new(Notify::new());
        self.keep_certificate(cluster.clone(), &replica, tls.clone(), certificate_changed.clone())?;
        let shutdown = Shutdown::default();
        let admin =
            Admin { replica: replica.clone(), cluster: cluster.clone(), tls: tls.clone(), shutdown: shutdown.clone() };
        serve_admin(admin_listener, admin)?;
        let admission =
            Admission { replica: replica.clone(), cluster: cluster.clone(), is_validating_only: self.validating_only };
        let listener = tokio::net::TcpListener::from_std(webhook_listener)?;
        let server = tokio::spawn(server::serve(
            listener,
            Some(tls.clone()),
            router(admission),
            replica.clone(),
            shutdown.clone(),
        ));
        let (version, mode) = (env!("CARGO_PKG_VERSION"), replica.config().mode.name());
        tracing::info!(version, mode, %listen, %admin_listen, "serving");

        let delay = loop {
            tokio::select! {
                _ = terminate.recv() => break self.shutdown_delay,
                _ = interrupt.recv() => break Span::ZERO,
                () = tokio::time::sleep(POLL_FILES) => {}
            }
            self.reload_config(&mut config_file, &replica);
            let before = tls.identity();
            if let Err(error) = files.reload(&tls) {
                replica.metrics.certificate_failures.inc();
                tracing::error!(
                    cause = format!("{error:#}"),
                    "the certificate files are bad; keeping the last good ones"
                );
            }
            if tls.identity() != before {
                certificate_changed.notify_one();
            }
        };

        tracing::info!(%delay, "shutting down");
        shutdown.leaving.cancel();
        let leave = futures::future::OptionFuture::from(cluster.as_ref().map(|cluster| cluster.leave()));
        let _ = tokio::join!(leave, tokio::time::timeout(delay.into(), interrupt.recv()));
        shutdown.draining.cancel();
        Ok(server.await?)
    }

    fn read_config(&self, contents: Vec<Vec<u8>>) -> anyhow::Result<Config> {
        let name = self.config.as_ref().map(|file| file.display().to_string()).unwrap_or_default();
        let mut config = Config::read(&name, contents.concat().as_slice())?;
        config.mode = self.mode.unwrap_or(config.mode);
        Ok(config)
    }

    fn reload_config(&self, file: &mut Changes, replica: &Replica) {
        let Some(contents) = file.poll() else { return };
        let read = contents.and_then(|contents| self.read_config(contents));
        replica.metrics.config_valid.set(read.is_ok().into());
        replica
            .metrics
            .config_reloads
            .get_or_create(&[("result", if read.is_ok() { "success" } else { "failure" })])
            .inc();
        match read {
            Ok(config) => {
                let mode = config.mode.name();
                replica.config.send_replace(Arc::new(config));
                tracing::info!(mode, "reloaded the config");
            }
            Err(error) => tracing::error!(cause = format!("{error:#}"), "the config is bad; keeping the last good one"),
        }
    }

    fn keep_certificate(
        &self,
        cluster: Option<Arc<Cluster>>,
        replica: &Replica,
        tls: Arc<Tls>,
        changed: Arc<Notify>,
    ) -> anyhow::Result<()> {
        let host = self
            .register_url
            .as_ref()
            .and_then(http::Uri::host)
            .map(|host| host.trim_matches(['[', ']']).to_lowercase());
        let own =
            [format!("{}.{}.svc", names::INSTALL, replica.namespace), "localhost".to_owned(), "127.0.0.1".to_owned()];
        let wanted = self
            .tls_cert
            .is_none()
            .then(|| Wanted { names: own.into_iter().chain(host).collect(), lifetime: self.cert_lifetime });
        if let Some(cluster) = cluster {
            let url = self.register_url.as_ref().map(|url| url.to_string().trim_end_matches('/').to_owned());
            tokio::spawn(
                Install { tls, own_certificate: wanted, url, is_validating_only: self.validating_only, changed }
                    .keep(cluster),
            );
            return Ok(());
        }
        let off = "held rollouts (429 instead), VPA rules, orphans, namespace labels, CRD schemas, Events";
        tracing::warn!(off, "there is no cluster, so some features are off; pass --kubeconfig to have them");
        let Some(wanted) = wanted else { return Ok(()) };
        let mut material = Material::default().renewed(&wanted, true, Time::now())?;
        tls.set_identity(material.identity())?;
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(wanted.lifetime.times(0.05).min(Span::secs(3600)).into()).await;
                material = material.renewed(&wanted, true, Time::now()).unwrap_or(material);
                let _ = tls.set_identity(material.identity());
            }
        });
        Ok(())
    }
}

/// On a thread of its own, so that probes answer however busy the webhook is.
fn serve_admin(listener: std::net::TcpListener, admin: Admin) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = {
        let _context = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    let serving = server::serve(listener, None, admin::router(admin.clone()), admin.replica, Shutdown::default());
    std::thread::Builder::new().name("admin".to_owned()).spawn(move || runtime.block_on(serving))?;
    Ok(())
}
