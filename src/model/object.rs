//! A Kubernetes object, with the metadata that guards ask for found once.

use std::borrow::Cow;

use super::mode::Mode;
use super::names::MODE_LABEL;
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
    pub self_link: Node<'a>,
    generation: Node<'a>,
    deletion: Node<'a>,
}

impl<'a> Object<'a> {
    #[inline(never)]
    pub fn new(root: Node<'a>) -> Self {
        let [metadata, spec] = root.pick(["metadata", "spec"]);
        #[rustfmt::skip]
        let [
            name, namespace, uid, resource_version, generation, labels, annotations, managed_fields,
            finalizers, owners, deletion, self_link,
        ] = metadata.pick([
            "name", "namespace", "uid", "resourceVersion", "generation", "labels", "annotations",
            "managedFields", "finalizers", "ownerReferences", "deletionTimestamp", "selfLink",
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
            self_link,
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

    pub fn version_number(&self) -> Option<u64> {
        self.resource_version.text().parse().ok()
    }

    /// Versions that are no numbers are taken to come in their order.
    pub fn is_older_than(&self, other: &Object) -> bool {
        match self.version_number().zip(other.version_number()) {
            Some((own, others)) => own < others,
            None => self.resource_version.raw() != other.resource_version.raw(),
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion.exists()
    }

    /// The owner reference that has `controller: true`.
    pub fn controller(&self) -> Option<Node<'a>> {
        self.owners
            .items()
            .find(|owner| owner.get("controller").is_true())
    }

    /// Whether its label keeps breakers away.
    pub fn is_opted_out(&self) -> bool {
        self.labels.get(MODE_LABEL).text() == Mode::Off.name()
    }

    pub fn managers(&self) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
        self.managed_fields
            .items()
            .map(|entry| entry.get("manager").text())
    }

    /// What a write to the main resource changes. Its `status` is left out, since the API server
    /// resets that only after the mutating webhooks.
    pub fn changes_from(&self, old: &Object<'a>) -> Diff<'a> {
        Diff::between(old.root, self.root, |path| {
            is_bookkeeping(path) || matches!(path, [top] if top.is("status"))
        })
    }
}

/// Fields that the API server keeps, and that a writer's copy may lack.
pub fn is_bookkeeping(path: &[Step]) -> bool {
    match path {
        [top] => top.is("apiVersion") || top.is("kind"),
        [top, field] if top.is("metadata") => matches!(
            field.key(),
            Some(
                "managedFields"
                    | "resourceVersion"
                    | "generation"
                    | "uid"
                    | "creationTimestamp"
                    | "selfLink"
            )
        ),
        _ => false,
    }
}
