//! The two webhook configurations that send only the looping objects to `/mutate` and `/validate`.
//!
//! Each exists only while a breaker needs it. No manifest has them, so a GitOps tool sees no drift.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kube::api::{DeleteParams, Patch, PatchParams};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::config::Config;
use crate::controllers::registration::{Endpoint, registrations_of};
use crate::guards::breakers::{Breaker, BreakerState, is_never_added};
use crate::json::to_json;
use crate::k8s::{ABSENT_LASTS, ApiError, ApiServer, Collection, Discovery, with_timeout};
use crate::model::{BREAKERS, FIELD_MANAGER, FORMAT, GroupKind, Phase};
use crate::util::stable_digest;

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

/// The looping objects of one resource.
struct Rule {
    collection: Arc<Collection>,
    resources: Vec<String>,
    /// The position of each one's breaker, by `namespace/name` or by the name alone.
    objects: BTreeMap<String, usize>,
}

type Collections = BTreeMap<GroupKind, Option<Arc<Collection>>>;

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
        config: &Config,
    ) -> Option<String> {
        let collections = self.discover(breakers).await;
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
            let rules = rules_for(phase, breakers, &collections, config);
            let wanted =
                (endpoint.as_ref()).and_then(|endpoint| configuration(phase, &rules, endpoint));
            let has_rules = wanted.is_some();
            match self.keep_one(phase, wanted).await {
                _ if !has_rules => {}
                Some(error) => {
                    warning = Some(format!(
                        "cannot write the {} {BREAKERS}, so some breakers cannot act: {error}. \
                         Apply the manifests of this release.",
                        phase.configuration_kind()
                    ));
                }
                None => {
                    let covered = rules.values().flat_map(|rule| rule.objects.values());
                    for position in covered {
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
    async fn discover(&self, breakers: &mut [Breaker]) -> Collections {
        // A kind that is gone keeps its breakers for a while, and is asked for once a round.
        let mut collections = Collections::new();
        for breaker in breakers {
            let kind = breaker.report.object.group_kind();
            if !collections.contains_key(&kind) {
                let found = self.discovery.find(&kind.group, &kind.kind, ABSENT_LASTS);
                collections.insert(kind.clone(), found.await.ok().flatten());
            }
            if let Some(Some(collection)) = collections.get(&kind) {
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

/// By resource.
fn rules_for(
    phase: Phase,
    breakers: &[Breaker],
    collections: &Collections,
    config: &Config,
) -> BTreeMap<String, Rule> {
    let mut rules = BTreeMap::new();
    for (position, breaker) in breakers.iter().enumerate() {
        let object = &breaker.report.object;
        let Some(Some(collection)) = collections.get(&object.group_kind()) else {
            continue;
        };
        let resources = unregistered_resources(phase, breaker, collection, config);
        if resources.is_empty() {
            continue;
        }
        let rule = rules.entry(collection.name()).or_insert_with(|| Rule {
            collection: collection.clone(),
            resources,
            objects: BTreeMap::new(),
        });
        let name = if collection.is_namespaced {
            format!("{}/{}", object.namespace, object.name)
        } else {
            object.name.clone()
        };
        rule.objects.insert(name, position);
    }
    rules
}

/// What the breaker needs to see, and the registration does not send.
fn unregistered_resources(
    phase: Phase,
    breaker: &Breaker,
    collection: &Collection,
    config: &Config,
) -> Vec<String> {
    let object = &breaker.report.object;
    if breaker.state == BreakerState::WouldOpen
        || breaker.only_remembers_heartbeat()
        || is_never_added(object)
        || (phase == Phase::Mutate && !breaker.needs_mutate())
    {
        return Vec::new();
    }
    let is_configured = config.kind(object.group(), &object.kind).is_some();
    let is_needed = |subresource: &str| match (phase, subresource) {
        // A write to `scale` cannot be skipped.
        (Phase::Mutate, "scale") => false,
        (Phase::Mutate, _) => !is_configured || breaker.is_over_status(),
        (Phase::Validate, _) => !is_configured,
    };
    let plural = &collection.resource.plural;
    let subresources = collection
        .subresources
        .iter()
        .filter(|name| is_needed(name));
    let whole = (!is_configured).then(|| plural.clone());
    (whole.into_iter())
        .chain(subresources.map(|name| format!("{plural}/{name}")))
        .collect()
}

/// `None` if there is nothing to send, or the registration does not have this path.
fn configuration(
    phase: Phase,
    rules: &BTreeMap<String, Rule>,
    endpoint: &Endpoint,
) -> Option<Value> {
    let client_config = endpoint
        .client_config(phase)
        .filter(|_| !rules.is_empty())?;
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
    let webhooks = rules.iter().map(|(resource, rule)| {
        let mut webhook = webhook_for(resource, rule);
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

fn webhook_for(resource: &str, rule: &Rule) -> Value {
    let requested = if rule.collection.is_namespaced {
        "request.namespace + '/' + request.name"
    } else {
        "request.name"
    };
    // A JSON list of strings is a CEL list of the same strings.
    let objects = to_json(&Vec::from_iter(rule.objects.keys()));
    json!({
        // A resource's own name could be too long for this.
        "name": format!("{:.8}.breakers.churnguard.dev", stable_digest(resource)),
        "rules": [{
            "apiGroups": [rule.collection.resource.group],
            "apiVersions": ["*"],
            "operations": ["UPDATE"],
            "resources": rule.resources,
        }],
        "matchConditions": [{"name": "has-a-breaker", "expression": format!("{requested} in {objects}")}],
    })
}
