//! The other objects that a looping object names.

use super::finding::Finding;
use crate::json::Node;
use crate::loops::streaks::Detection;
use crate::model::{Evidence, ObjectId, ObjectRef, Pattern};
use crate::util::digest;

const MAX_POSSIBLE_CAUSES: usize = 64;
const MAX_DEPTH: usize = 12;

/// The keys of the objects whose loops would explain this one.
pub fn possible_causes(finding: &Finding) -> Vec<u64> {
    let Finding {
        detection, content, ..
    } = *finding;
    let namespace = finding.object.namespace;
    let mut keys = Vec::new();
    if is_restart(detection) {
        add_config_names(content.spec, namespace, 0, &mut keys);
    }
    // The content of a `pod-churn` is a Pod, and not its workload.
    if detection.pattern != Pattern::PodChurn {
        for owner in content.owners.items() {
            // An owner reference does not say whether the owner has a namespace.
            keys.extend(
                [namespace, ""].map(|namespace| ObjectRef::of_owner(owner, namespace).key()),
            );
        }
    }
    keys.truncate(MAX_POSSIBLE_CAUSES);
    keys
}

/// Two writers that fight over a template, or one that shuffles it, need no cause.
fn is_restart(detection: &Detection) -> bool {
    let mut fields = detection.fields.iter();
    let is_in_template = detection.evidence == Some(Evidence::Rollout)
        || fields.any(|field| field.path.is_under(&["spec", "template"]));
    is_in_template
        && detection.writers.other.is_none()
        && detection.evidence != Some(Evidence::Order)
}

/// In volumes, in `env` and in `envFrom`, wherever the kind keeps its pod template.
fn add_config_names(value: Node, namespace: &str, depth: usize, keys: &mut Vec<u64>) {
    if depth > MAX_DEPTH {
        return;
    }
    for item in value.items() {
        add_config_names(item, namespace, depth + 1, keys);
    }
    for (key, inner) in value.entries() {
        let kind = match &*key {
            "secret" | "secretRef" | "secretKeyRef" => "Secret",
            "configMap" | "configMapRef" | "configMapKeyRef" => "ConfigMap",
            _ => {
                add_config_names(inner, namespace, depth + 1, keys);
                continue;
            }
        };
        let names = inner
            .pick(["name", "secretName"])
            .into_iter()
            .filter_map(Node::as_str);
        for name in names {
            let key = ObjectId {
                kind,
                namespace,
                name: &name,
                ..ObjectId::default()
            }
            .key();
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
    }
}

/// An Application outside Argo CD's own namespace goes by `NAMESPACE_NAME`.
pub fn application_key(name: &str) -> u64 {
    digest(name.rsplit('_').next())
}
