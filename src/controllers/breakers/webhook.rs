//! The two webhook configurations that send what breakers and probes need to `/mutate` and `/validate`.
//!
//! Each exists only while one of them needs it. No manifest has them, so a GitOps tool sees no drift.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kube::api::{DeleteParams, Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::rules::{Collections, Rules};
use crate::config::Config;
use crate::controllers::registration::{Endpoint, registrations_of};
use crate::guards::breakers::Breaker;
use crate::k8s::{ABSENT_LASTS, ApiError, ApiServer, Discovery, with_timeout};
use crate::loops::Probe;
use crate::model::{BREAKERS, FIELD_MANAGER, FORMAT, Phase};

/// In case someone has edited or deleted it.
const REAPPLIED_AFTER: Duration = Duration::from_secs(30);
const RETRIED_AFTER: Duration = Duration::from_secs(3);
/// `/mutate` answers at once. In `/validate` a write may wait for 2 s.
const MUTATE_TIMEOUT_SECONDS: u32 = 1;
const VALIDATE_TIMEOUT_SECONDS: u32 = 3;

pub struct BreakerWebhook {
    api: ApiServer,
    discovery: Arc<Discovery>,
    endpoint: Arc<Mutex<Option<Endpoint>>>,
    pub(super) is_enabled: bool,
    last_tries: HashMap<Phase, Try>,
}

struct Try {
    /// `None` to delete it.
    wanted: Option<Value>,
    at: Instant,
    error: Option<ApiError>,
}

impl BreakerWebhook {
    pub fn new(
        api: ApiServer,
        discovery: Arc<Discovery>,
        endpoint: Arc<Mutex<Option<Endpoint>>>,
        is_enabled: bool,
    ) -> Self {
        BreakerWebhook {
            api,
            discovery,
            endpoint,
            is_enabled,
            last_tries: HashMap::default(),
        }
    }

    pub(super) fn forget_what_was_applied(&mut self) {
        self.last_tries.clear();
    }

    /// Returns a warning if the rules cannot be stored.
    pub(super) async fn keep(
        &mut self,
        breakers: &mut [Breaker],
        probes: &[Probe],
        config: &Config,
    ) -> Option<String> {
        let collections = self.discover(breakers, probes).await;
        let endpoint = self.endpoint.lock().clone();
        // A new leader may not have read the registration yet.
        if endpoint.is_none() && !breakers.is_empty() && self.last_tries.is_empty() {
            return None;
        }
        let endpoint = endpoint.filter(|_| self.is_enabled);
        let mut warning = None;
        breakers
            .iter_mut()
            .for_each(|breaker| breaker.has_rule = false);
        for phase in [Phase::Validate, Phase::Mutate] {
            let rules = Rules::of(phase, breakers, probes, &collections, config);
            let wanted =
                (endpoint.as_ref()).and_then(|endpoint| configuration(phase, &rules, endpoint));
            let has_rules = wanted.is_some();
            match self.keep_one(phase, wanted).await {
                _ if !has_rules => {}
                Some(error) => {
                    warning = Some(format!(
                        "cannot write the {} {BREAKERS}, so some breakers cannot act and some users stay unknown: {error}. \
                         Apply the manifests of this release.",
                        phase.configuration_kind()
                    ));
                }
                None => {
                    for position in &rules.breakers {
                        breakers.get_mut(*position)?.has_rule = true;
                    }
                }
            }
        }
        warning
    }

    /// Returns the error of the last try.
    async fn keep_one(&mut self, phase: Phase, wanted: Option<Value>) -> Option<ApiError> {
        let is_due = match self.last_tries.get(&phase) {
            None => true,
            Some(last) if last.error.is_some() => last.at.elapsed() >= RETRIED_AFTER,
            Some(last) if last.wanted != wanted => true,
            Some(last) => wanted.is_some() && last.at.elapsed() >= REAPPLIED_AFTER,
        };
        if is_due {
            let error = self.store(phase, wanted.as_ref()).await.err();
            let at = Instant::now();
            self.last_tries.insert(phase, Try { wanted, at, error });
        }
        self.last_tries.get(&phase)?.error.clone()
    }

    /// Also notes on each breaker what the pods must know of its kind.
    async fn discover(&self, breakers: &mut [Breaker], probes: &[Probe]) -> Collections {
        // A kind that is gone keeps its breakers for a while, and is asked for once a round.
        let mut collections = Collections::new();
        let of_breakers = breakers
            .iter()
            .map(|breaker| breaker.report.object.group_kind());
        let kinds: BTreeSet<_> = of_breakers
            .chain(probes.iter().map(|probe| probe.kind.clone()))
            .collect();
        for kind in kinds {
            if let Ok(Some(found)) = self
                .discovery
                .find(&kind.group, &kind.kind, ABSENT_LASTS)
                .await
            {
                collections.insert(kind, found);
            }
        }
        for breaker in breakers {
            if let Some(collection) = collections.get(&breaker.report.object.group_kind()) {
                breaker.has_status_subresource = collection.subresources.contains(&"status");
                breaker.resource.clone_from(&collection.resource.plural);
            }
        }
        collections
    }

    async fn store(&self, phase: Phase, wanted: Option<&Value>) -> Result<(), ApiError> {
        let collection = registrations_of(&self.api.client, phase);
        let api = collection.api::<true>("");
        let Some(wanted) = wanted else {
            return match with_timeout(api.delete(BREAKERS, &DeleteParams::default())).await {
                // Without the right to delete it, churnguard has not made it either.
                Ok(_) | Err(ApiError::NotFound | ApiError::Forbidden(_)) => Ok(()),
                Err(error) => Err(error),
            };
        };
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let applied = with_timeout(api.patch(BREAKERS, &params, &Patch::Apply(wanted))).await;
        applied
            .map(drop)
            .inspect_err(|error| self.api.report("patch", &collection.name(), error))
    }
}

/// `None` if there is nothing to send, or the registration does not have this path.
fn configuration(phase: Phase, rules: &Rules, endpoint: &Endpoint) -> Option<Value> {
    let client_config = endpoint
        .client_config(phase)
        .filter(|_| !rules.by_name.is_empty())?;
    let mut shared = json!({
        "clientConfig": client_config,
        "namespaceSelector": endpoint.namespace_selector,
        "failurePolicy": "Ignore",
        "timeoutSeconds": VALIDATE_TIMEOUT_SECONDS,
        "sideEffects": "NoneOnDryRun",
        "admissionReviewVersions": ["v1"],
    });
    if phase == Phase::Mutate {
        let own =
            json!({"timeoutSeconds": MUTATE_TIMEOUT_SECONDS, "reinvocationPolicy": "IfNeeded"});
        json_patch::merge(&mut shared, &own);
    }
    let webhooks = rules.by_name.iter().map(|(name, rule)| {
        let mut webhook = rule.to_webhook(name, endpoint.exemption.as_ref());
        json_patch::merge(&mut webhook, &shared);
        webhook
    });
    Some(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": phase.configuration_kind(),
        "metadata": {
            "name": BREAKERS,
            // AKS would edit the selector, which is a copy of one that it has had its say on.
            "annotations": {FORMAT: "1", "admissions.enforcer/disabled": "true"},
            "ownerReferences": endpoint.owners,
        },
        "webhooks": Vec::from_iter(webhooks),
    }))
}
