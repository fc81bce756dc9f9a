//! The two webhook configurations, as `--register-url` writes them. The chart renders the same.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use serde_json::{Value, json};

use crate::config::{Config, FailurePolicy, Glob, Kind};
use crate::json::{Node, to_json};
use crate::k8s::Collection;
use crate::model::{
    HOME_ANNOTATION, INSTALL, MODE_LABEL, Object, Phase, ROLLOUT_STATE, TIMEOUT_SECONDS,
    is_custom_group,
};

pub const OPENSHIFT_NAMESPACES: &str = "openshift-*";

pub fn registrations_of(client: &kube::Client, phase: Phase) -> Collection {
    match phase {
        Phase::Mutate => Collection::of::<MutatingWebhookConfiguration>(client, false),
        Phase::Validate => Collection::of::<ValidatingWebhookConfiguration>(client, false),
    }
}

const NOT_EXEMPT: &str = "namespace-is-not-exempt";

/// How the API server reaches churnguard, as the stored registration says.
#[derive(Clone)]
pub struct Endpoint {
    validate: Value,
    mutate: Option<Value>,
    pub namespace_selector: Value,
    /// The match condition that leaves out the namespaces that are exempt by a glob.
    pub exemption: Option<Value>,
    /// References to the webhook configurations.
    pub owners: Vec<Value>,
}

impl Endpoint {
    pub fn of(validating: &Object, mutating: Option<&Object>) -> Option<Self> {
        let mut owners = vec![owner_reference(Phase::Validate, validating)];
        owners.extend(mutating.map(|stored| owner_reference(Phase::Mutate, stored)));
        let conditions = of_first_webhook(validating, "matchConditions").unwrap_or_default();
        let mut conditions = conditions.as_array().into_iter().flatten();
        Some(Endpoint {
            exemption: conditions.find(|one| one["name"] == NOT_EXEMPT).cloned(),
            validate: of_first_webhook(validating, "clientConfig")?,
            mutate: mutating.and_then(|stored| of_first_webhook(stored, "clientConfig")),
            namespace_selector: of_first_webhook(validating, "namespaceSelector")?,
            owners,
        })
    }

    pub fn client_config(&self, phase: Phase) -> Option<&Value> {
        match phase {
            Phase::Mutate => self.mutate.as_ref(),
            Phase::Validate => Some(&self.validate),
        }
    }
}

fn of_first_webhook(configuration: &Object, key: &str) -> Option<Value> {
    let webhook = configuration.root.get("webhooks").items().next()?;
    serde_json::from_str(webhook.get(key).raw()).ok()
}

fn owner_reference(phase: Phase, stored: &Object) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": phase.configuration_kind(),
        "name": INSTALL,
        "uid": stored.uid.text(),
    })
}

pub struct Registration<'a> {
    pub url: &'a str,
    /// Base64.
    pub ca_bundle: &'a str,
    pub own_namespace: &'a str,
    pub config: &'a Config,
    pub served: &'a [Arc<Collection>],
    /// Some namespace has a name that OpenShift keeps for itself.
    pub is_openshift: bool,
    /// Breakers and probes add the rules that they need for `status` and `scale`.
    pub adds_rules_on_demand: bool,
}

impl Registration<'_> {
    /// Each kind has an entry of its own, so that it can fail closed alone.
    pub fn build(&self, phase: Phase) -> Value {
        let mut webhooks = Vec::new();
        let mut subresource_rules = Vec::new();
        let mut status_rules = Vec::new();
        for kind in self
            .config
            .resources
            .iter()
            .filter(|kind| phase == Phase::Validate || !kind.is_observed_only())
        {
            // A kind whose CRD is yet to come is registered too, so that its first object is seen.
            let served = self
                .served
                .iter()
                .find(|served| kind.is(&served.resource.group, &served.resource.kind));
            let plural = served.map_or_else(
                || kind.guessed_plural(),
                |served| served.resource.plural.clone(),
            );
            let name = format!(
                "{plural}.{}",
                if kind.group.is_empty() {
                    "core"
                } else {
                    &kind.group
                }
            );
            let policy = kind.failure_policy.unwrap_or(FailurePolicy::Ignore);
            webhooks.push(self.webhook(
                phase,
                &name,
                policy,
                vec![rule(kind, &["CREATE", "UPDATE"], &[&plural])],
            ));
            let status = format!("{plural}/status");
            subresource_rules.push(rule(
                kind,
                &["UPDATE"],
                &[&status, &format!("{plural}/scale")],
            ));
            // A write to the status of a custom resource cannot change its annotations.
            if kind.template().is_some() && !is_custom_group(&kind.group) {
                status_rules.push(rule(kind, &["UPDATE"], &[&status]));
            }
        }
        if phase == Phase::Validate && !self.adds_rules_on_demand {
            webhooks.push(self.webhook(
                phase,
                "subresources",
                FailurePolicy::Ignore,
                subresource_rules,
            ));
        } else if phase == Phase::Mutate && !status_rules.is_empty() {
            let mut webhook = self.webhook(phase, "status", FailurePolicy::Ignore, status_rules);
            let state_of =
                |object| format!("{object}.metadata.?annotations[?'{ROLLOUT_STATE}'].orValue('')");
            let expression = format!("{} != {}", state_of("object"), state_of("oldObject"));
            add_condition(&mut webhook, "changes-rollout-state", &expression);
            webhooks.push(webhook);
        }
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": phase.configuration_kind(),
            "metadata": {"name": INSTALL, "annotations": {HOME_ANNOTATION: self.own_namespace}},
            "webhooks": webhooks,
        })
    }

    fn webhook(&self, phase: Phase, name: &str, policy: FailurePolicy, rules: Vec<Value>) -> Value {
        let exempt = self
            .config
            .exempt
            .namespaces
            .iter()
            .filter(|glob| glob.is_exact())
            .map(|glob| glob.as_str());
        let left_out: std::collections::BTreeSet<&str> =
            exempt.chain(["kube-system", self.own_namespace]).collect();
        let path = phase.name();
        let mut webhook = json!({
            "name": format!("{name}.churnguard.dev"),
            "clientConfig": {"url": format!("{}/{path}", self.url), "caBundle": self.ca_bundle},
            "rules": rules,
            "namespaceSelector": {"matchExpressions": [
                {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": left_out},
                {"key": MODE_LABEL, "operator": "NotIn", "values": ["off"]},
            ]},
            "failurePolicy": format!("{policy:?}"),
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": TIMEOUT_SECONDS,
            "admissionReviewVersions": ["v1"],
        });
        if phase == Phase::Mutate {
            json_patch::merge(&mut webhook, &json!({"reinvocationPolicy": "IfNeeded"}));
        }
        if let Some(pattern) = self.exempt_pattern(policy) {
            let expression = format!(
                "!has(request.namespace) || !request.namespace.matches({})",
                to_json(&pattern)
            );
            add_condition(&mut webhook, NOT_EXEMPT, &expression);
        }
        webhook
    }

    /// A selector takes no globs, so those need CEL. That costs the API server about half a call on
    /// each write, so the default glob is left out where it has nothing to spare.
    fn exempt_pattern(&self, policy: FailurePolicy) -> Option<String> {
        let globs = &self.config.exempt.namespaces;
        let is_default = globs.iter().map(Glob::as_str).eq([
            "kube-system",
            OPENSHIFT_NAMESPACES,
            self.own_namespace,
        ]);
        if is_default && !self.is_openshift && policy != FailurePolicy::Fail {
            return None;
        }
        let patterns: Vec<String> = globs
            .iter()
            .filter(|glob| !glob.is_exact())
            .map(|glob| {
                regex::escape(glob.as_str())
                    .replace(r"\*", ".*")
                    .replace(r"\?", ".")
                    .replace(r"\-", "-")
            })
            .collect();
        (!patterns.is_empty()).then(|| format!("^({})$", patterns.join("|")))
    }
}

fn add_condition(webhook: &mut Value, name: &str, expression: &str) {
    let mut conditions = (webhook
        .get("matchConditions")
        .and_then(Value::as_array)
        .cloned())
    .unwrap_or_default();
    conditions.push(json!({"name": name, "expression": expression}));
    json_patch::merge(webhook, &json!({"matchConditions": conditions}));
}

fn rule(kind: &Kind, operations: &[&str], resources: &[&str]) -> Value {
    json!({
        "apiGroups": [kind.group],
        "apiVersions": ["*"],
        "operations": operations,
        "resources": resources,
        "scope": "*",
    })
}

/// Whether a stored configuration sends writes of this kind anywhere.
pub fn sends_writes_of(configuration: Node, kind: &Collection) -> bool {
    let lists = |list: Node, name: &str| {
        list.items()
            .any(|item| item.text() == name || item.text().starts_with('*'))
    };
    let mut rules = configuration
        .get("webhooks")
        .items()
        .flat_map(|webhook| webhook.get("rules").items());
    rules.any(|rule| {
        lists(rule.get("apiGroups"), &kind.resource.group)
            && lists(rule.get("resources"), &kind.resource.plural)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::config;

    #[test]
    fn mutates_no_pod_and_of_status_only_what_can_carry_an_annotation() {
        let config = config("resources: [{kind: Pod}]");
        let registration = Registration {
            url: "https://a",
            ca_bundle: "",
            own_namespace: "guard",
            config: &config,
            served: &[],
            is_openshift: false,
            adds_rules_on_demand: true,
        };
        let [mutating, validating] =
            [Phase::Mutate, Phase::Validate].map(|phase| registration.build(phase).to_string());
        assert!(validating.contains("pods.core") && !mutating.contains("pods.core"));
        assert!(
            mutating.contains("\"deployments/status")
                && !mutating.contains("workloaddeployments/status")
        );
    }
}
