//! Keeps the certificate Secret, the `caBundle` and, with `--register-url`, the registration.
//!
//! The manifests carry no `caBundle` and this writes nothing else into them, so a GitOps sync and
//! churnguard never own the same field.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use base64::Engine;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::Cluster;
use super::api::{Collection, Whole};
use super::error::{ApiError, timely};
use super::registration::{self, Registration};
use super::watch::{Selection, Watch};
use crate::certs::{Material, Wanted};
use crate::guards::Phase;
use crate::names::{FIELD_MANAGER, FORMAT, INSTALL, SECRET};
use crate::server::tls::Tls;
use crate::util::Time;

/// The least time between two rounds, so that no fight over these objects can be a hot one.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(100);

pub struct Install {
    pub tls: Arc<Tls>,
    /// `None` if the certificate comes from files.
    pub own_certificate: Option<Wanted>,
    pub url: Option<String>,
    pub is_validating_only: bool,
    /// Notified when the certificate files change.
    pub changed: Arc<Notify>,
}

struct Registered {
    phase: Phase,
    collection: Arc<Collection>,
    stored: Result<Option<Whole>, ApiError>,
    applied: Option<Value>,
}

struct Installer {
    cluster: Arc<Cluster>,
    install: Install,
    registrations: [Registered; 2],
    /// The bundle that every registration has had, and since when.
    published: Option<(String, Instant)>,
    was_registered: bool,
    unregistered: Option<Vec<String>>,
}

impl Install {
    pub async fn keep(self, cluster: Arc<Cluster>) {
        let watch = |collection: Arc<Collection>, name| {
            let (changed, namespace) = (self.changed.clone(), cluster.replica.namespace.as_str());
            let selection = Selection { namespace, name: Some(name), labels: None };
            Watch::start::<true>(collection, selection, cluster.trouble.clone(), move |_| changed.notify_one())
        };
        let registrations = [Phase::Validate, Phase::Mutate].map(|phase| Registered {
            phase,
            collection: Arc::new(registration::collection(&cluster.client, phase)),
            stored: Ok(None),
            applied: None,
        });
        let mut watches: Vec<Watch> =
            registrations.iter().map(|registered| watch(registered.collection.clone(), INSTALL)).collect();
        watches.extend(
            self.own_certificate
                .as_ref()
                .map(|_| watch(Arc::new(Collection::of::<Secret>(&cluster.client, true)), SECRET)),
        );
        let lifetime = self.own_certificate.as_ref().map_or(Duration::MAX, |wanted| wanted.lifetime.into());
        let every = (lifetime / 20).min(Duration::from_secs(60));

        let (mut config, mut served, changed) =
            (cluster.replica.config.subscribe(), cluster.served.subscribe(), self.changed.clone());
        let mut installer = Installer {
            cluster,
            install: self,
            registrations,
            published: None,
            was_registered: false,
            unregistered: None,
        };
        let mut retry = BETWEEN_ROUNDS;
        loop {
            let is_done = installer.round(every).await;
            retry = if is_done { BETWEEN_ROUNDS } else { (retry * 2).min(Duration::from_secs(5)) };
            tokio::time::sleep(BETWEEN_ROUNDS).await;
            tokio::select! {
                () = changed.notified() => {}
                _ = config.changed() => {}
                _ = served.changed() => {}
                () = tokio::time::sleep(if is_done { every } else { retry }) => {}
            }
        }
    }
}

impl Installer {
    /// Returns whether all is as it should be.
    async fn round(&mut self, settle: Duration) -> bool {
        let cluster = self.cluster.clone();
        let failed = |verb, resource: &str, error: &ApiError| {
            if *error != ApiError::Conflict {
                cluster.trouble.report(verb, resource, error);
            }
        };
        // Read before the Secret, and written with a precondition, so an older bundle never wins.
        for registered in &mut self.registrations {
            registered.stored = registered.collection.get("", INSTALL).await;
            registered.stored.as_ref().err().inspect(|error| failed("get", &registered.collection.name(), error));
        }
        if let Err(error) = self.renew_certificate(settle).await {
            match error {
                ApiError::NotFound => cluster.create_namespace().await,
                _ => failed("update", "secrets", &error),
            }
            return false;
        }
        let Some(identity) = self.install.tls.identity() else { return false };
        let bundle = base64::prelude::BASE64_STANDARD.encode(&identity.bundle);

        let mut is_done = true;
        for registered in &mut self.registrations {
            if let Err(error) = registered.keep(&cluster, &self.install, &bundle).await {
                failed("patch", &registered.collection.name(), &error);
                is_done = false;
            }
        }
        let former = self.published.take().filter(|(published, _)| *published == identity.bundle);
        self.published = is_done.then(|| former.unwrap_or((identity.bundle, Instant::now())));
        self.note_switch();
        self.note_unregistered();
        // Only a registration that this replica must make is worth being unready for.
        if is_done || self.install.url.is_none() {
            cluster.is_installed.store(true, Relaxed);
        }
        is_done
    }

    async fn renew_certificate(&self, settle: Duration) -> Result<(), ApiError> {
        let Some(wanted) = &self.install.own_certificate else { return Ok(()) };
        let secrets = Api::<Secret>::namespaced(self.cluster.client.clone(), &self.cluster.replica.namespace);
        let stored = timely(secrets.get_opt(SECRET)).await?;
        let mut secret = stored.clone().unwrap_or_else(|| Secret {
            metadata: ObjectMeta { name: Some(SECRET.to_owned()), ..ObjectMeta::default() },
            type_: Some("kubernetes.io/tls".to_owned()),
            ..Secret::default()
        });
        let entry = |key: &str| {
            secret
                .data
                .as_ref()
                .and_then(|data| data.get(key))
                .map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned())
        };
        let mut material = Material::from_entries(|key| entry(key).unwrap_or_default());
        let unusable = |error: anyhow::Error| ApiError::Other(format!("the Secret {SECRET} cannot be used: {error:#}"));

        // A Secret that someone else filled, or that a later release wrote, is used and left alone.
        let is_ours =
            secret.annotations().get(FORMAT).map_or(material.identity().chain.is_empty(), |format| format == "1");
        if is_ours {
            let bundle = material.identity().bundle;
            let is_trusted = self
                .published
                .as_ref()
                .is_some_and(|(published, since)| *published == bundle && since.elapsed() >= settle);
            let renewed = material.renewed(wanted, is_trusted, Time::now()).map_err(unusable)?;
            if renewed != material {
                secret.annotations_mut().insert(FORMAT.to_owned(), "1".to_owned());
                secret.data =
                    Some(renewed.entries().into_iter().map(|(key, pem)| (key, ByteString(pem.into_bytes()))).collect());
                let params = PostParams::default();
                let written = match stored {
                    Some(_) => timely(secrets.replace(SECRET, &params, &secret)).await,
                    None => timely(secrets.create(&params, &secret)).await,
                };
                match written {
                    Ok(_) => material = renewed,
                    // A renewal that is refused is no reason to go without the stored certificate.
                    Err(error) if error != ApiError::Conflict && material.is_usable(Time::now()) => {
                        self.cluster.trouble.report("update", "secrets", &error);
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        self.install.tls.set_identity(material.identity()).map_err(unusable)
    }

    /// Deleting the registration is the emergency switch, and must stop deletes too.
    fn note_switch(&mut self) {
        let [Registered { stored: Ok(validating), .. }, _] = &self.registrations else { return };
        self.was_registered |= validating.is_some();
        self.cluster.is_switched_off.store(self.was_registered && validating.is_none(), Relaxed);
    }

    fn note_unregistered(&mut self) {
        let [Registered { stored: Ok(validating), .. }, _] = &self.registrations else { return };
        let Some(served) = self.cluster.served.borrow().clone() else { return };
        let configuration = validating.as_ref().map(|stored| stored.object().root).unwrap_or_default();
        let kinds: Vec<String> =
            served.iter().filter(|kind| !registration::covers(configuration, kind)).map(|kind| kind.name()).collect();
        self.cluster.replica.metrics.unregistered_kinds.set(kinds.len() as i64);
        if !kinds.is_empty() && self.unregistered.as_ref() != Some(&kinds) {
            let (kinds, registration) = (kinds.join(", "), INSTALL);
            tracing::warn!(
                kinds,
                registration,
                "configured kinds are not registered; if the chart guessed a plural wrongly, set `resource`"
            );
        }
        self.unregistered = Some(kinds);
    }
}

impl Registered {
    async fn keep(&mut self, cluster: &Cluster, install: &Install, ca_bundle: &str) -> Result<(), ApiError> {
        let api = self.collection.api::<false>("");
        let stored = self.stored.as_ref().map_err(Clone::clone)?;
        if let Some(url) = &install.url {
            if self.phase == Phase::Mutate && install.is_validating_only {
                return if stored.is_some() {
                    timely(api.delete(INSTALL, &Default::default())).await.map(drop)
                } else {
                    Ok(())
                };
            }
            let (config, served) =
                (cluster.replica.config(), cluster.served.borrow().clone().ok_or(ApiError::Conflict)?);
            let wanted = Registration {
                url,
                ca_bundle,
                own_namespace: &cluster.replica.namespace,
                config: &config,
                served: &served,
            }
            .build(self.phase);
            // Deleting the registration is how people turn churnguard off, so it is not made again.
            if self.applied.as_ref().is_none_or(|applied| *applied != wanted && stored.is_some()) {
                let applied =
                    timely(api.patch(INSTALL, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(&wanted)))
                        .await?;
                (self.applied, self.stored) = (Some(wanted), Ok(Some(applied)));
                return Ok(());
            }
        }
        // With certificate files, whoever provides them provides the bundle too.
        let Some(stored) = stored.as_ref().map(Whole::object).filter(|_| install.own_certificate.is_some()) else {
            return Ok(());
        };
        let stale = stored
            .root
            .get("webhooks")
            .items()
            .filter(|webhook| webhook.get("clientConfig").get("caBundle").text() != ca_bundle);
        let webhooks: Vec<Value> = stale
            .map(|webhook| json!({"name": webhook.get("name").text(), "clientConfig": {"caBundle": ca_bundle}}))
            .collect();
        if !webhooks.is_empty() {
            let patch = json!({"metadata": {"resourceVersion": stored.resource_version.text()}, "webhooks": webhooks});
            let params = PatchParams { field_manager: Some("churnguard-ca".to_owned()), ..PatchParams::default() };
            timely(api.patch(INSTALL, &params, &Patch::Strategic(patch))).await?;
            tracing::info!(resource = self.collection.name(), "injected the caBundle");
        }
        Ok(())
    }
}
