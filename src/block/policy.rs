//! The ValidatingAdmissionPolicy of one block, and its binding.

use anyhow::ensure;
use serde_json::{Value, json};

use super::condition::Condition;
use super::observer::Observed;
use super::refusal::Refusal;
use crate::json::to_json;
use crate::k8s::{BLOCK_ROLE, Collection};
use crate::model::{BLOCK, Block, FORMAT, ROLE_LABEL, without_recreate_phrases};
use crate::util::{Time, list, printable, stable_digest};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
/// The API server compiles an expression of up to 100,000 characters.
const MAX_EXPRESSION_BYTES: usize = 90_000;

pub struct Policy {
    pub block: Block,
    pub policy: Value,
    pub binding: Value,
}

impl Policy {
    pub fn new(
        observed: &Observed,
        refusal: &Refusal,
        by: &str,
        now: Time,
    ) -> anyhow::Result<Self> {
        let Observed {
            found, collection, ..
        } = observed;
        let Condition {
            variables,
            expression,
        } = Condition::of(refusal, &observed.recording);
        ensure!(
            (variables.iter()).all(|variable| variable.expression.len() <= MAX_EXPRESSION_BYTES),
            "the contested values are too large for a policy. Stop one of the writers"
        );
        let variables: Vec<Value> = (variables.iter())
            .map(|variable| json!({"name": variable.name, "expression": variable.expression}))
            .collect();
        let mut spec = json!({
            "failurePolicy": "Ignore",
            "matchConstraints": constraints(observed, refusal),
            "matchConditions": [
                {"name": "is-no-dry-run", "expression": "!has(request.dryRun) || !request.dryRun"},
            ],
        });
        let block = Block {
            policy: policy_name(
                &found.object.name,
                &to_json(&(&spec, &variables, &expression)),
            ),
            object: found.object.clone(),
            resource: collection.name(),
            pattern: found.pattern,
            fields: match refusal {
                Refusal::Updates { fields, .. } => fields.names(),
                _ => Vec::new(),
            },
            owner: found.owner().cloned(),
            by: printable(by, 200),
            since: now,
        };
        let validation = json!({
            "expression": format!("!({expression})"),
            "message": denial(&block),
            // With the default, 422, Flux and `kubectl apply --force` delete the object.
            "reason": "Forbidden",
        });
        json_patch::merge(
            &mut spec,
            &json!({"variables": variables, "validations": [validation]}),
        );

        let metadata = json!({
            "name": block.policy,
            "labels": {ROLE_LABEL: BLOCK_ROLE},
            "annotations": {FORMAT: "1", BLOCK: to_json(&block)},
        });
        let object = |kind: &str, spec: Value| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec});
        Ok(Policy {
            policy: object("ValidatingAdmissionPolicy", spec),
            binding: object(
                "ValidatingAdmissionPolicyBinding",
                json!({"policyName": block.policy, "validationActions": ["Deny"]}),
            ),
            block,
        })
    }

    pub fn to_yaml(&self) -> anyhow::Result<String> {
        Ok(serde_saphyr::to_string_multiple(&[
            &self.policy,
            &self.binding,
        ])?)
    }
}

/// The same refusal gets the same name, so that Git shows no change and none is made twice.
fn policy_name(object: &str, refusal: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let parts = object.split(|letter| !is_plain(letter));
    let plain: Vec<&str> = parts.filter(|part| !part.is_empty()).collect();
    format!(
        "churnguard-block-{:.30}-{:.8}",
        plain.join("-"),
        stable_digest(refusal)
    )
}

fn constraints(observed: &Observed, refusal: &Refusal) -> Value {
    let object = &observed.found.object;
    // Writes in any other version are converted to the one that was watched.
    let Collection {
        resource,
        subresources,
        is_namespaced,
        ..
    } = observed.collection.as_stored();
    let mut resources = vec![resource.plural.clone()];
    let mut operation = "CREATE";
    if let Refusal::Updates { fields, .. } = refusal {
        operation = "UPDATE";
        let written = (subresources.iter())
            .filter(|name| **name == "status" || fields.replicas.is_some())
            .map(|name| format!("{}/{name}", resource.plural));
        resources.extend(written);
    }
    let mut rule = json!({
        "apiGroups": [resource.group],
        "apiVersions": [resource.version],
        "resources": resources,
        "operations": [operation],
    });
    if !matches!(refusal, Refusal::Siblings { .. }) {
        json_patch::merge(&mut rule, &json!({"resourceNames": [object.name]}));
    }
    let mut constraints = json!({"matchPolicy": "Equivalent", "resourceRules": [rule]});
    if is_namespaced {
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": object.namespace}});
        json_patch::merge(&mut constraints, &json!({"namespaceSelector": selector}));
    }
    constraints
}

fn denial(block: &Block) -> String {
    let over = if block.fields.is_empty() {
        String::new()
    } else {
        format!(", over {}", list(&block.fields, 3))
    };
    let message = format!(
        "churnguard: this write is part of a loop on {}{over}. {} blocked it at {}. To undo that: {}",
        block.object.describe(),
        block.by,
        block.since,
        block.undo_command().join(" ")
    );
    without_recreate_phrases(&printable(&message, 2000))
}
