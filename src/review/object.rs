//! A Kubernetes object, with the metadata that guards ask for found once.

use std::borrow::Cow;

use crate::json::{Diff, Node, Step};

/// Every field is a missing node if there is no object, as with the old one of a create.
#[derive(Clone, Copy, Debug, Default)]
pub struct Object<'a> {
    pub root: Node<'a>,
    pub spec: Node<'a>,
    pub name: Node<'a>,
    pub namespace: Node<'a>,
    pub uid: Node<'a>,
    pub resource_version: Node<'a>,
    pub labels: Node<'a>,
    pub annotations: Node<'a>,
    pub managed_fields: Node<'a>,
    pub finalizers: Node<'a>,
    pub owners: Node<'a>,
    generation: Node<'a>,
    deletion: Node<'a>,
}

impl<'a> Object<'a> {
    pub fn new(root: Node<'a>) -> Self {
        let [metadata, spec] = root.pick(["metadata", "spec"]);
        let [
            name,
            namespace,
            uid,
            resource_version,
            generation,
            labels,
            annotations,
            managed_fields,
            finalizers,
            owners,
            deletion,
        ] = metadata.pick([
            "name",
            "namespace",
            "uid",
            "resourceVersion",
            "generation",
            "labels",
            "annotations",
            "managedFields",
            "finalizers",
            "ownerReferences",
            "deletionTimestamp",
        ]);
        Object {
            root,
            spec,
            name,
            namespace,
            uid,
            resource_version,
            labels,
            annotations,
            managed_fields,
            finalizers,
            owners,
            generation,
            deletion,
        }
    }

    pub fn exists(&self) -> bool {
        self.root.exists()
    }

    pub fn generation(&self) -> i64 {
        self.generation.as_i64().unwrap_or(0)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion.exists()
    }

    /// Velero neither shows nor retries a denial.
    pub fn is_from_backup(&self) -> bool {
        self.labels.get("velero.io/restore-name").exists()
    }

    pub fn managers(&self) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
        self.managed_fields.items().map(|entry| entry.get("manager").text())
    }

    /// What a write to the main resource changes. Its `status` is left out, since the API server
    /// resets that only after the mutating webhooks.
    pub fn changes_from(&self, old: &Object<'a>) -> Diff<'a> {
        Diff::between(old.root, self.root, |path| is_bookkeeping(path) || matches!(path, [top] if top.is("status")))
    }
}

/// Fields that the API server keeps, and that a writer's copy may lack.
pub fn is_bookkeeping(path: &[Step]) -> bool {
    match path {
        [top] => top.is("apiVersion") || top.is("kind"),
        [top, field] if top.is("metadata") => matches!(
            field.key(),
            Some("managedFields" | "resourceVersion" | "generation" | "uid" | "creationTimestamp" | "selfLink")
        ),
        _ => false,
    }
}

/// `apps` for `apps/v1`, and `""` for `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}
