//! Keeps the certificate Secret, the `caBundle` and, with `--register-url`, the registration.
//!
//! The manifests carry no `caBundle` and this writes nothing else into them, so a GitOps sync and
//! churnguard never own the same field.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use backon::BackoffBuilder;
use base64::Engine;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::certificate_secret::CertificateSecret;
use super::job::Job;
use super::registration::{
    Endpoint, OPENSHIFT_NAMESPACES, Registration, registrations_of, sends_writes_of,
};
use crate::cluster::WatchedKinds;
use crate::config::LiveConfig;
use crate::json::Node;
use crate::k8s::{
    ApiError, Collection, Leases, Namespaces, RETRIES, Selection, Watch, Whole, with_timeout,
};
use crate::model::{FIELD_MANAGER, INSTALL, Object, Phase, SECRET};
use crate::status::Recorder;
use crate::tls::{CertificateSpec, Tls};

/// The least time between two rounds, so that no fight over these objects can be a hot one.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(100);

pub struct Installer {
    pub leases: Leases,
    pub config: LiveConfig,
    pub kinds: Arc<WatchedKinds>,
    pub namespaces: Arc<Namespaces>,
    pub recorder: Recorder,
    pub tls: Arc<Tls>,
    /// `None` if the certificate comes from files.
    pub own_certificate: Option<CertificateSpec>,
    pub url: Option<String>,
    pub is_validating_only: bool,
    pub adds_rules_on_demand: bool,
    /// Notified when the certificate files change.
    pub changed: Arc<Notify>,
    pub is_installed: Arc<AtomicBool>,
    /// `None` while a registration is missing.
    pub endpoint: Arc<Mutex<Option<Endpoint>>>,
}

/// One of the two webhook configurations.
struct Registered {
    phase: Phase,
    collection: Arc<Collection>,
    stored: Result<Option<Whole>, ApiError>,
    /// What this process last applied.
    applied: Option<Value>,
}

/// What one round leaves for the next.
struct Rounds {
    registrations: [Registered; 2],
    /// The bundle that every registration has had, and since when.
    published: Option<(String, Instant)>,
    unregistered: Option<Vec<String>>,
}

impl Job for Installer {
    const NAME: &'static str = "installer";

    async fn run(&mut self) {
        let client = &self.leases.server.client;
        let registrations = [Phase::Validate, Phase::Mutate].map(|phase| Registered {
            phase,
            collection: Arc::new(registrations_of(client, phase)),
            stored: Ok(None),
            applied: None,
        });
        let mut watches: Vec<Watch> = registrations
            .iter()
            .map(|registered| self.watch(registered.collection.clone(), INSTALL))
            .collect();
        if self.own_certificate.is_some() {
            watches.push(self.watch(Arc::new(Collection::of::<Secret>(client, true)), SECRET));
        }
        let mut rounds = Rounds {
            registrations,
            published: None,
            unregistered: None,
        };
        let mut served = self.kinds.served.subscribe();
        let mut retries = RETRIES.build();
        loop {
            let mut pause = self.interval();
            if self.round(&mut rounds).await {
                retries = RETRIES.build();
            } else {
                pause = retries.next().unwrap_or(pause);
            }
            tokio::time::sleep(BETWEEN_ROUNDS).await;
            tokio::select! {
                () = self.changed.notified() => {}
                Ok(()) = self.config.changed() => {}
                Ok(()) = served.changed() => {}
                () = tokio::time::sleep(pause) => {}
            }
        }
    }
}

impl Installer {
    fn watch(&self, collection: Arc<Collection>, name: &str) -> Watch {
        let changed = self.changed.clone();
        let fields = Some(format!("metadata.name={name}"));
        let selection = Selection {
            namespace: self.leases.namespace.clone(),
            fields,
            labels: None,
        };
        Watch::start::<true>(&self.leases.server, collection, selection, move |_| {
            changed.notify_one()
        })
    }

    /// Between rounds, and so also how long the API server gets to learn of a new CA.
    fn interval(&self) -> Duration {
        let lifetime = self
            .own_certificate
            .as_ref()
            .map_or(Duration::MAX, |spec| spec.lifetime.into());
        (lifetime / 20).min(Duration::from_secs(60))
    }

    fn report(&self, verb: &str, resource: &str, error: &ApiError) {
        if *error != ApiError::Conflict {
            self.leases.server.report(verb, resource, error);
        }
    }

    /// Returns whether all is as it should be.
    async fn round(&self, rounds: &mut Rounds) -> bool {
        // Read before the Secret, and written with a precondition, so an older bundle never wins.
        for registered in &mut rounds.registrations {
            registered.stored = registered.collection.get("", INSTALL).await;
            if let Err(error) = &registered.stored {
                self.report("get", &registered.collection.name(), error);
            }
        }
        if let Err(error) = self.renew_certificate(rounds).await {
            match error {
                ApiError::NotFound => self.leases.create_namespace().await,
                _ => self.report("update", "secrets", &error),
            }
            return false;
        }
        let Some(identity) = self.tls.identity() else {
            return false;
        };
        let bundle = base64::prelude::BASE64_STANDARD.encode(&identity.bundle);

        let mut is_done = true;
        for registered in &mut rounds.registrations {
            if let Err(error) = self.keep(registered, &bundle).await {
                self.report("patch", &registered.collection.name(), &error);
                is_done = false;
            }
        }
        let former = rounds
            .published
            .take()
            .filter(|(published, _)| *published == identity.bundle);
        rounds.published = is_done.then(|| former.unwrap_or((identity.bundle, Instant::now())));
        self.note_unregistered(rounds);
        self.note_endpoint(rounds);
        // Only a registration that this process must make is worth being unready for.
        if is_done || self.url.is_none() {
            self.is_installed.store(true, Relaxed);
        }
        is_done
    }

    async fn renew_certificate(&self, rounds: &Rounds) -> Result<(), ApiError> {
        let Some(spec) = &self.own_certificate else {
            return Ok(());
        };
        let trusted = rounds
            .published
            .as_ref()
            .filter(|(_, since)| since.elapsed() >= self.interval());
        let secret = CertificateSecret {
            api: &self.leases.server,
            namespace: &self.leases.namespace,
            spec,
        };
        secret
            .renew(&self.tls, trusted.map(|(bundle, _)| bundle.as_str()))
            .await
    }

    async fn keep(&self, registered: &mut Registered, ca_bundle: &str) -> Result<(), ApiError> {
        let api = registered.collection.api::<false>("");
        let stored = registered.stored.as_ref().map_err(Clone::clone)?;
        if let Some(url) = &self.url {
            if registered.phase == Phase::Mutate && self.is_validating_only {
                if stored.is_some() {
                    with_timeout(api.delete(INSTALL, &DeleteParams::default())).await?;
                }
                return Ok(());
            }
            let config = self.config.borrow().clone();
            let served = self
                .kinds
                .served
                .borrow()
                .clone()
                .ok_or(ApiError::Conflict)?;
            let own_namespace = &self.leases.namespace;
            let wanted = Registration {
                adds_rules_on_demand: self.adds_rules_on_demand,
                url,
                ca_bundle,
                own_namespace,
                config: &config,
                served: &served,
                is_openshift: self
                    .namespaces
                    .has_any(&OPENSHIFT_NAMESPACES.to_owned().into()),
            }
            .build(registered.phase);
            // Deleting the registration is how people turn churnguard off, so it is not made again.
            if registered
                .applied
                .as_ref()
                .is_none_or(|applied| *applied != wanted && stored.is_some())
            {
                let params = PatchParams::apply(FIELD_MANAGER).force();
                registered.stored = Ok(Some(
                    with_timeout(api.patch(INSTALL, &params, &Patch::Apply(&wanted))).await?,
                ));
                registered.applied = Some(wanted);
                return Ok(());
            }
        }
        // With certificate files, whoever provides them provides the bundle too.
        if self.own_certificate.is_some()
            && let Some(patch) = stored
                .as_ref()
                .and_then(|stored| bundle_patch(&stored.object(), ca_bundle))
        {
            let params = PatchParams {
                field_manager: Some("churnguard-ca".to_owned()),
                ..PatchParams::default()
            };
            with_timeout(api.patch(INSTALL, &params, &Patch::Strategic(patch))).await?;
            tracing::info!(
                resource = registered.collection.name(),
                "injected the caBundle"
            );
        }
        Ok(())
    }

    fn note_endpoint(&self, rounds: &Rounds) {
        let [validating, mutating] = &rounds.registrations;
        *self.endpoint.lock() = match (&validating.stored, &mutating.stored) {
            (Ok(Some(validating)), Ok(mutating))
                if mutating.is_some() || self.is_validating_only =>
            {
                let mutating = mutating.as_ref().filter(|_| !self.is_validating_only);
                Endpoint::of(&validating.object(), mutating.map(Whole::object).as_ref())
            }
            (Ok(None), _) | (_, Ok(None)) => None,
            _ => return,
        };
    }

    fn note_unregistered(&self, rounds: &mut Rounds) {
        let [
            Registered {
                stored: Ok(validating),
                ..
            },
            _,
        ] = &rounds.registrations
        else {
            return;
        };
        self.recorder.activity.lock().is_unregistered = validating.is_none();
        let Some(served) = self.kinds.served.borrow().clone() else {
            return;
        };
        let is_registered = |kind: &Collection| {
            validating
                .as_ref()
                .is_some_and(|stored| sends_writes_of(stored.object().root, kind))
        };
        let kinds: Vec<String> = served
            .iter()
            .filter(|kind| !is_registered(kind))
            .map(|kind| kind.name())
            .collect();
        self.recorder
            .metrics
            .unregistered_kinds
            .set(kinds.len() as i64);
        if !kinds.is_empty() && rounds.unregistered.as_ref() != Some(&kinds) {
            tracing::warn!(
                kinds = kinds.join(", "),
                registration = INSTALL,
                "configured kinds are not registered; if the chart guessed a plural wrongly, set `resource`"
            );
        }
        rounds.unregistered = Some(kinds);
    }
}

/// `None` if every webhook has the bundle.
fn bundle_patch(stored: &Object, ca_bundle: &str) -> Option<Value> {
    let webhooks = stored.root.get("webhooks").items();
    let stale =
        webhooks.filter(|webhook| webhook.get("clientConfig").get("caBundle").text() != ca_bundle);
    let with_bundle = |webhook: Node| json!({"name": webhook.get("name").text(), "clientConfig": {"caBundle": ca_bundle}});
    let webhooks: Vec<Value> = stale.map(with_bundle).collect();
    (!webhooks.is_empty()).then(|| json!({"metadata": {"resourceVersion": stored.resource_version.text()}, "webhooks": webhooks}))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::document;

    #[test]
    fn patches_only_stale_bundles_and_only_the_version_that_it_read() {
        let webhook = |name, bundle| json!({"name": name, "clientConfig": {"caBundle": bundle}});
        let stored =
            |webhooks: Value| json!({"metadata": {"resourceVersion": "7"}, "webhooks": webhooks});
        let patch =
            |webhooks| bundle_patch(&Object::new(document(&stored(webhooks)).root()), "new");
        assert_eq!(patch(json!([webhook("a", "new")])), None);
        assert_eq!(
            patch(json!([webhook("a", "new"), webhook("b", "old")])),
            Some(stored(json!([webhook("b", "new")])))
        );
    }
}
