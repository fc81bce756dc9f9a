//! The two webhook configurations, as `--register-url` writes them. The chart renders the same.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use serde_json::{Value, json};

use super::api::Collection;
use crate::config::{Config, FailurePolicy};
use crate::guards::Phase;
use crate::json::Node;
use crate::names::{INSTALL, MODE_LABEL};
use crate::server::webhook::TIMEOUT_SECONDS;

pub fn collection(client: &kube::Client, phase: Phase) -> Collection {
    match phase {
        Phase::Mutate => Collection::of::<MutatingWebhookConfiguration>(client, false),
        Phase::Validate => Collection::of::<ValidatingWebhookConfiguration>(client, false),
    }
}

pub struct Registration<'a> {
    pub url: &'a str,
    /// Base64.
    pub ca_bundle: &'a str,
    pub own_namespace: &'a str,
    pub config: &'a Config,
    pub served: &'a [Arc<Collection>],
}

impl Registration<'_> {
    /// Each kind has an entry of its own, so that it can fail closed alone.
    pub fn build(&self, phase: Phase) -> Value {
        let mut webhooks = Vec::new();
        let mut subresource_rules = Vec::new();
        for kind in self.config.resources.iter().filter(|kind| phase == Phase::Validate || !kind.is_observed_only()) {
            // A kind whose CRD is yet to come is registered too, so that its first object is seen.
            let served = self.served.iter().find(|served| kind.is(&served.resource.group, &served.resource.kind));
            let plural = served.map_or_else(|| kind.guessed_plural(), |served| served.resource.plural.clone());
            let name = format!("{plural}.{}", if kind.group.is_empty() { "core" } else { &kind.group });
            let rule = json!({"apiGroups": [kind.group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [plural], "scope": "*"});
            webhooks.push(self.webhook(phase, &name, kind.failure_policy.unwrap_or_default(), vec![rule]));
            let resources = [format!("{plural}/status"), format!("{plural}/scale")];
            subresource_rules.push(json!({"apiGroups": [kind.group], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": resources, "scope": "*"}));
        }
        if phase == Phase::Validate {
            webhooks.push(self.webhook(phase, "subresources", FailurePolicy::Ignore, subresource_rules));
        }
        let kind =
            if phase == Phase::Mutate { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" };
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": INSTALL}, "webhooks": webhooks})
    }

    fn webhook(&self, phase: Phase, name: &str, policy: FailurePolicy, rules: Vec<Value>) -> Value {
        let exempt = self.config.exempt.namespaces.iter().filter(|glob| glob.is_exact()).map(|glob| glob.as_str());
        let left_out: std::collections::BTreeSet<&str> = exempt.chain(["kube-system", self.own_namespace]).collect();
        let path = if phase == Phase::Mutate { "mutate" } else { "validate" };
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
        if let Some(fields) = webhook.as_object_mut().filter(|_| phase == Phase::Mutate) {
            fields.insert("reinvocationPolicy".to_owned(), "IfNeeded".into());
        }
        webhook
    }
}

/// Whether a stored configuration sends writes of this kind anywhere.
pub fn covers(configuration: Node, kind: &Collection) -> bool {
    let lists = |list: Node, name: &str| list.items().any(|item| item.text() == name || item.text().starts_with('*'));
    let mut rules = configuration.get("webhooks").items().flat_map(|webhook| webhook.get("rules").items());
    rules.any(|rule| {
        lists(rule.get("apiGroups"), &kind.resource.group) && lists(rule.get("resources"), &kind.resource.plural)
    })
}
