//! The request of an AdmissionReview, borrowed from its body.

use std::borrow::Cow;

use foldhash::HashSet;

use super::identity::{ObjectId, describe};
use super::managed_fields;
use super::object::Object;
use crate::json::{Change, Node, Step};

const API_VERSION: &str = "admission.k8s.io/v1";
const POD_NAME: &str = "authentication.kubernetes.io/pod-name";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotAReview {
    #[error("`kind` must be AdmissionReview")]
    Kind,
    #[error("`apiVersion` must be {API_VERSION}")]
    Version,
    #[error("`request` is missing")]
    Request,
    #[error("`request.uid` is missing")]
    Uid,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    /// DELETE and CONNECT, which always pass.
    #[default]
    Other,
}

/// One call about one write. The API server may call many times for the same write.
#[derive(Clone, Debug, Default)]
pub struct Write<'a> {
    pub request_uid: Cow<'a, str>,
    pub operation: Operation,
    pub group: Cow<'a, str>,
    pub version: Cow<'a, str>,
    pub kind: Cow<'a, str>,
    /// The `group`, `version` and `resource` that was addressed. For `scale` it is the parent's.
    pub resource: Node<'a>,
    pub subresource: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub user: Cow<'a, str>,
    /// The user's pod, if its token names one.
    pub pod: Cow<'a, str>,
    /// Present only if the client named one.
    pub field_manager: Option<Cow<'a, str>>,
    pub is_dry_run: bool,
    pub new: Object<'a>,
    pub old: Object<'a>,
}

/// The pod that a user's token names, or `""`.
pub fn pod_of(user: Node<'_>) -> Cow<'_, str> {
    let pod = user.get("extra").get(POD_NAME).items().next();
    pod.map_or(Cow::Borrowed(""), Node::text)
}

impl<'a> Write<'a> {
    pub fn from_review(review: Node<'a>) -> Result<Self, NotAReview> {
        let [kind, api_version, request] = review.pick(["kind", "apiVersion", "request"]);
        if kind.text() != "AdmissionReview" {
            return Err(NotAReview::Kind);
        }
        if api_version.text() != API_VERSION {
            return Err(NotAReview::Version);
        }
        if !request.is_object() {
            return Err(NotAReview::Request);
        }
        #[rustfmt::skip]
        let [uid, kind, resource, subresource, name, namespace, operation, user, new, old, dry_run, options] =
            request.pick([
                "uid", "kind", "resource", "subResource", "name", "namespace", "operation", "userInfo",
                "object", "oldObject", "dryRun", "options",
            ]);
        let [group, version, kind] = kind.pick(["group", "version", "kind"]).map(Node::text);
        let (new, old) = (Object::new(new), Object::new(old));
        let operation = match &*operation.text() {
            "CREATE" if new.root.is_object() => Operation::Create,
            "UPDATE" if new.root.is_object() && old.root.is_object() => Operation::Update,
            _ => Operation::Other,
        };
        Ok(Write {
            request_uid: uid
                .as_str()
                .filter(|uid| !uid.is_empty())
                .ok_or(NotAReview::Uid)?,
            operation,
            group,
            version,
            kind,
            resource,
            subresource: subresource.text(),
            namespace: namespace.text(),
            // With `generateName` the request has no name, though the object may by now.
            name: new.name.as_str().unwrap_or_else(|| name.text()),
            user: user.get("username").text(),
            pod: pod_of(user),
            field_manager: options
                .get("fieldManager")
                .as_str()
                .filter(|name| !name.is_empty()),
            is_dry_run: dry_run.is_true(),
            new,
            old: if operation == Operation::Update {
                old
            } else {
                Object::default()
            },
        })
    }

    /// The same write, as an earlier guard has left it.
    pub fn with_object(&self, root: Node<'a>) -> Self {
        Write {
            new: Object::new(root),
            ..self.clone()
        }
    }

    pub fn describe(&self) -> String {
        describe(&self.kind, &self.namespace, &self.name)
    }

    pub fn id(&self) -> ObjectId<'_> {
        let object = if self.old.exists() {
            &self.old
        } else {
            &self.new
        };
        ObjectId {
            group: &self.group,
            version: &self.version,
            kind: &self.kind,
            namespace: &self.namespace,
            name: &self.name,
            uid: object.uid.raw().trim_matches('"'),
        }
    }

    /// The API server stores no new version of such an update.
    pub fn changes_nothing(&self) -> bool {
        self.old.root.raw() == self.new.root.raw()
    }

    pub fn is_deleting(&self) -> bool {
        self.new.is_deleting() || self.old.is_deleting()
    }

    /// The field manager behind these changes. A write that names none, and only removes fields or
    /// changes none, leaves no trace in `managedFields`. Its manager is `""`.
    pub fn manager(&self, changes: &[Change]) -> Cow<'a, str> {
        let set = changes.iter().find(|change| change.new.exists());
        self.manager_of(set.map(|change| &*change.path))
    }

    /// The field manager behind a write that sets this field.
    pub fn manager_of(&self, field: Option<&[Step]>) -> Cow<'a, str> {
        match (&self.field_manager, field) {
            (Some(named), _) => named.clone(),
            // In a create every entry is new, and some may be copies.
            (None, Some(field)) if !self.old.exists() => {
                managed_fields::latest_owner(&self.new, field).unwrap_or_default()
            }
            (None, Some(field)) => self
                .evident_manager()
                .or_else(|| managed_fields::latest_owner(&self.new, field))
                .unwrap_or_default(),
            (None, None) => Cow::Borrowed(""),
        }
    }

    /// The field manager that a watch would name for these changes, unless the client named one.
    pub fn manager_as_watched(&self, changes: &[Change]) -> Cow<'a, str> {
        if let Some(named) = &self.field_manager {
            return named.clone();
        }
        let entry = match self.operation {
            Operation::Create => self.new.managed_fields.items().next(),
            _ if changes.is_empty() && self.is_stale() => None,
            _ => managed_fields::writers_entry(&self.old, &self.new, changes),
        };
        entry.unwrap_or_default().get("manager").text()
    }

    /// The manager that the client named, or else the one whose entry the write has renewed.
    pub fn evident_manager(&self) -> Option<Cow<'a, str>> {
        let named = self.field_manager.clone();
        named.or_else(|| managed_fields::renewed_manager(&self.old, &self.new))
    }

    /// The API server is about to answer 409, which tells the client to read again.
    pub fn is_stale(&self) -> bool {
        let (sent, stored) = (self.new.resource_version, self.old.resource_version);
        sent.exists() && stored.exists() && sent.raw() != stored.raw()
    }

    /// Unlike [`Self::is_stale`], not where it is the API server's own cache that is behind.
    pub fn is_behind(&self) -> bool {
        self.is_stale() && self.new.is_older_than(&self.old)
    }

    pub fn removes_finalizer(&self) -> bool {
        let kept: HashSet<&str> = self.new.finalizers.items().map(Node::raw).collect();
        self.old
            .finalizers
            .items()
            .any(|finalizer| !kept.contains(finalizer.raw()))
    }
}

#[cfg(test)]
mod tests {
    use kube::api::DynamicObject;
    use kube::core::admission::AdmissionReview;
    use serde_json::json;

    use super::*;
    use crate::json::Document;
    use crate::testing::{object, review};

    const RECORDED: &str = include_str!("../../tests/data/review-deployment-update.json");

    #[test]
    fn reads_what_kube_reads() {
        let theirs: AdmissionReview<DynamicObject> = serde_json::from_str(RECORDED).unwrap();
        let theirs = theirs.request.unwrap();
        let document = Document::parse(RECORDED).unwrap();
        let ours = Write::from_review(document.root()).unwrap();
        assert_eq!(ours.request_uid, theirs.uid);
        assert_eq!(
            (&*ours.group, &*ours.kind, &*ours.name),
            (&*theirs.kind.group, &*theirs.kind.kind, &*theirs.name)
        );
        assert_eq!(Some(&*ours.user), theirs.user_info.username.as_deref());
        assert_eq!(
            Some(ours.old.generation()),
            theirs.old_object.unwrap().metadata.generation
        );
        assert_eq!(ours.operation, Operation::Update);
    }

    #[test]
    fn finds_the_manager_that_the_client_did_not_name() {
        let document =
            Document::parse(RECORDED.replace(r#""fieldManager":"shop-operator","#, "")).unwrap();
        let write = Write::from_review(document.root()).unwrap();
        assert_eq!(write.field_manager, None);
        assert_eq!(
            write.manager(&write.new.changes_from(&write.old).changes),
            "shop-operator"
        );
    }

    #[test]
    fn prefers_the_renewed_entry_to_a_later_owner_of_the_field() {
        let entry = |manager, time| json!({"manager": manager, "operation": "Apply", "time": time, "fieldsV1": {"f:spec": {"f:a": {}}}});
        let version = |time, value| {
            let entries = [entry("writer", time), entry("bystander", "3")];
            object(
                "a.io/v1",
                "A",
                json!({"metadata": {"managedFields": entries}, "spec": {"a": value}}),
            )
        };
        let review = review(&version("1", 1), &version("2", 2), &json!({}));
        let write = Write::from_review(review.root()).unwrap();
        assert_eq!(
            write.manager(&write.new.changes_from(&write.old).changes),
            "writer"
        );
    }
}
