//! Finds the orphans of one kind with paged, metadata-only lists, and no request per object.

use std::sync::Arc;

use foldhash::HashSet;

use super::parents::{Parents, parent_in};
use crate::config::ParentRule;
use crate::guards::{is_marked_to_keep, parent_name};
use crate::k8s::{ApiError, Collection};
use crate::model::{Object, ObjectRef, ParentRef};

pub struct Orphan {
    pub object: ObjectRef,
    /// Never empty.
    pub missing: Vec<MissingParent>,
    pub is_kept: bool,
    pub is_deleting: bool,
    /// One of its parent labels gives no valid name.
    pub is_doubtful: bool,
}

#[derive(Hash)]
pub struct MissingParent {
    /// The position of its rule in the config.
    pub rule: usize,
    pub parent: ParentRef,
}

/// How the list of the parents that one rule names turned out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParentList {
    Listed,
    /// There are none at all, as with a wrong kubeconfig.
    Empty {
        /// They would be in the copies' own cluster and namespaces, where that is nothing strange.
        is_local: bool,
    },
    Unreadable(ApiError),
}

#[derive(Default)]
pub struct OrphanList {
    pub orphans: Vec<Orphan>,
    /// How many copies name a parent, and are neither kept nor being deleted.
    pub deletable_copies: usize,
    /// One for each rule.
    pub parents: Vec<ParentList>,
}

impl OrphanList {
    /// `namespace` narrows it if it is not empty, and `is_exempt` leaves namespaces out.
    pub async fn read(
        parents: &Parents,
        copies: &Collection,
        rules: &[ParentRule],
        namespace: &str,
        is_exempt: impl Fn(&str) -> bool,
    ) -> Result<Self, ApiError> {
        // Copies are listed first. A parent is then missing only if it was so after its copy existed.
        let mut listed = Vec::new();
        let keep = |copy: &Object| {
            if !is_exempt(&copy.namespace.text()) {
                listed.extend(FederatedCopy::read(copy, rules));
            }
        };
        copies.list::<true>(namespace, keep).await?;

        let mut existing = Vec::new();
        for rule in rules {
            existing.push(ExistingParents::list(parents, rule, copies, namespace).await);
        }
        let outcome =
            |(rule, existing): (&ParentRule, &Result<ExistingParents, ApiError>)| match existing {
                Ok(existing) if existing.names.is_empty() => ParentList::Empty {
                    is_local: existing.collection.is_namespaced && rule.kubeconfig.is_none(),
                },
                Ok(_) => ParentList::Listed,
                Err(error) => ParentList::Unreadable(error.clone()),
            };
        Ok(OrphanList {
            parents: rules.iter().zip(&existing).map(outcome).collect(),
            deletable_copies: listed
                .iter()
                .filter(|copy| !copy.is_kept && !copy.is_deleting)
                .count(),
            orphans: listed
                .into_iter()
                .filter_map(|copy| copy.into_orphan(copies, &existing))
                .collect(),
        })
    }

    /// Each rule whose parents could not be read, and why.
    pub fn unreadable<'a>(
        &'a self,
        rules: &'a [ParentRule],
    ) -> impl Iterator<Item = (&'a ParentRule, &'a ApiError)> {
        rules
            .iter()
            .zip(&self.parents)
            .filter_map(|(rule, list)| match list {
                ParentList::Unreadable(error) => Some((rule, error)),
                _ => None,
            })
    }
}

struct ExistingParents {
    collection: Arc<Collection>,
    names: HashSet<ParentRef>,
}

impl ExistingParents {
    async fn list(
        parents: &Parents,
        rule: &ParentRule,
        copies: &Collection,
        namespace: &str,
    ) -> Result<Self, ApiError> {
        let collection = parents.collection(rule).await?;
        if collection.is_namespaced && !copies.is_namespaced {
            return Err(ApiError::Other(
                "a cluster-scoped copy cannot name a namespaced parent".to_owned(),
            ));
        }
        let mut names = HashSet::default();
        let keep = |parent: &Object| {
            names.insert(parent_in(
                &collection,
                &parent.namespace.text(),
                &parent.name.text(),
            ));
        };
        collection.list::<true>(namespace, keep).await?;
        Ok(ExistingParents { collection, names })
    }
}

struct FederatedCopy {
    namespace: Box<str>,
    name: Box<str>,
    uid: Box<str>,
    /// For each rule, the name that its label gives.
    parents: Vec<Option<Box<str>>>,
    is_kept: bool,
    is_deleting: bool,
    is_doubtful: bool,
}

impl FederatedCopy {
    /// `None` if it names no parent.
    fn read(copy: &Object, rules: &[ParentRule]) -> Option<Self> {
        let parents: Vec<_> = rules
            .iter()
            .map(|rule| parent_name(copy, rule).map(String::into_boxed_str))
            .collect();
        if parents.iter().all(Option::is_none) {
            return None;
        }
        let has_bad_label = |(rule, name): (&ParentRule, &Option<_>)| {
            name.is_none() && copy.labels.get(&rule.label).exists()
        };
        Some(FederatedCopy {
            namespace: copy.namespace.text().into(),
            name: copy.name.text().into(),
            uid: copy.uid.text().into(),
            is_kept: is_marked_to_keep(copy),
            is_deleting: copy.is_deleting(),
            is_doubtful: rules.iter().zip(&parents).any(has_bad_label),
            parents,
        })
    }

    fn into_orphan(
        self,
        copies: &Collection,
        existing: &[Result<ExistingParents, ApiError>],
    ) -> Option<Orphan> {
        let mut missing = Vec::new();
        for (rule, pair) in self.parents.iter().zip(existing).enumerate() {
            let (Some(name), Ok(existing)) = pair else {
                continue;
            };
            let parent = parent_in(&existing.collection, &self.namespace, name);
            if !existing.names.contains(&parent) {
                missing.push(MissingParent { rule, parent });
            }
        }
        if missing.is_empty() {
            return None;
        }
        let object = ObjectRef {
            api_version: copies.resource.api_version.clone(),
            kind: copies.resource.kind.clone(),
            namespace: self.namespace.into(),
            name: self.name.into(),
            uid: self.uid.into(),
        };
        Some(Orphan {
            object,
            missing,
            is_kept: self.is_kept,
            is_deleting: self.is_deleting,
            is_doubtful: self.is_doubtful,
        })
    }
}
