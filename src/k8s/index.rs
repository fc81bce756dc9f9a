//! A summary of each workload and autoscaler, and never a whole object.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::collection::is_path_segment;
use crate::model::GroupKind;
use crate::model::autoscaling::{Reference, Summary, VPA};
use crate::util::{BoundedMap, Span, Time, digest};

/// Longer than any watch lags behind the write that a review announced.
const EXPECTED_FOR: Span = Span::secs(10);

/// Leaves the API group out, as a VPA's target does.
fn name_key(namespace: &str, kind: &str, name: &str) -> u64 {
    digest((namespace, kind, name))
}

fn key_of(namespace: &str, reference: &Reference) -> u64 {
    name_key(namespace, &reference.kind, &reference.name)
}

/// A fingerprint of an object's group, and its [`name_key`].
type IndexKey = (u64, u64);

/// Objects are keyed by fingerprint. Nothing is denied on the index's word alone.
#[derive(Default)]
pub struct Index {
    /// By group, then by name key.
    objects: HashMap<u64, HashMap<u64, Arc<Summary>>>,
    /// The name key of a target, and an autoscaler of it.
    by_target: BTreeSet<(u64, IndexKey)>,
    workloads_by_namespace: HashMap<Box<str>, HashSet<IndexKey>>,
    /// Autoscalers that were admitted here a moment ago, by target.
    expected: BoundedMap<Vec<(Reference, Time)>, 800>,
    deleted_vpas: BoundedMap<Time, 3_500>,
    /// Rises whenever a summary changes.
    pub revision: u64,
}

impl Index {
    pub fn put(&mut self, summary: Summary) {
        let key = (summary.group, key_of(&summary.namespace, &summary.id));
        if self.get(key).is_some_and(|former| **former == summary) {
            return;
        }
        self.forget(key);
        if let Some(target) = summary.target() {
            self.by_target
                .insert((key_of(&summary.namespace, target), key));
        } else if summary.workload().is_some() {
            self.workloads_by_namespace
                .entry(summary.namespace.clone())
                .or_default()
                .insert(key);
        }
        self.objects
            .entry(key.0)
            .or_default()
            .insert(key.1, Arc::new(summary));
    }

    pub fn remove(&mut self, kind: &GroupKind, namespace: &str, name: &str, uid: Option<&str>) {
        if let Some(uid) = uid
            && kind.kind == VPA.1
        {
            self.deleted_vpas
                .entry(digest(uid), |deleted| *deleted, Time::now);
        }
        self.forget((digest(&kind.group), name_key(namespace, &kind.kind, name)));
    }

    pub fn remove_kind(&mut self, kind: &GroupKind) {
        let group = digest(&kind.group);
        let of_kind = self
            .objects
            .get(&group)
            .into_iter()
            .flatten()
            .filter(|(_, summary)| *summary.id.kind == kind.kind);
        for key in of_kind.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.forget((group, key));
        }
    }

    fn forget(&mut self, key: IndexKey) {
        self.revision += 1;
        let Some(former) = self
            .objects
            .get_mut(&key.0)
            .and_then(|group| group.remove(&key.1))
        else {
            return;
        };
        if let Some(target) = former.target() {
            self.by_target
                .remove(&(key_of(&former.namespace, target), key));
        }
        if let Some(workloads) = self.workloads_by_namespace.get_mut(&former.namespace) {
            workloads.remove(&key);
            if workloads.is_empty() {
                self.workloads_by_namespace.remove(&former.namespace);
            }
        }
    }

    fn get(&self, (group, key): IndexKey) -> Option<&Arc<Summary>> {
        self.objects.get(&group)?.get(&key)
    }

    /// In whichever group it is.
    pub fn find(&self, namespace: &str, reference: &Reference) -> Option<Arc<Summary>> {
        let key = key_of(namespace, reference);
        self.objects
            .values()
            .find_map(|group| group.get(&key))
            .cloned()
    }

    pub fn all(&self) -> Vec<Arc<Summary>> {
        self.objects
            .values()
            .flat_map(|group| group.values().cloned())
            .collect()
    }

    pub fn workloads_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Summary>> {
        self.workloads_by_namespace
            .get(namespace)
            .into_iter()
            .flatten()
            .filter_map(|key| self.get(*key))
    }

    pub fn autoscalers_of(
        &self,
        namespace: &str,
        target: &Reference,
    ) -> impl Iterator<Item = &Arc<Summary>> {
        let target = key_of(namespace, target);
        let of_target = self
            .by_target
            .range((target, (0, 0))..=(target, (u64::MAX, u64::MAX)));
        of_target.filter_map(|(_, key)| self.get(*key))
    }

    pub fn expected_of(
        &self,
        namespace: &str,
        target: &Reference,
        now: Time,
    ) -> impl Iterator<Item = &Reference> {
        let expected = self
            .expected
            .get(key_of(namespace, target))
            .into_iter()
            .flatten();
        expected
            .filter(move |(_, admitted)| now - *admitted < EXPECTED_FOR)
            .map(|(id, _)| id)
    }

    /// Notes an autoscaler that is about to be stored, so that the very next review can meet it.
    pub fn expect(&mut self, autoscaler: &Summary, now: Time) {
        let Some(target) = autoscaler.target() else {
            return;
        };
        if !is_path_segment(&autoscaler.id.name) {
            return;
        }
        let newest = |ids: &Vec<(Reference, Time)>| ids.first().map(|(_, admitted)| *admitted);
        let expected = self
            .expected
            .entry(key_of(&autoscaler.namespace, target), newest, Vec::new);
        expected.retain(|(id, _)| *id != autoscaler.id);
        expected.insert(0, (autoscaler.id.clone(), now));
        expected.truncate(4);
    }

    pub fn was_deleted(&self, vpa_uid: &str) -> bool {
        self.deleted_vpas.get(digest(vpa_uid)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Object;
    use crate::testing::document;

    #[test]
    fn keeps_workloads_of_one_name_in_two_groups_apart() {
        let mut index = Index::default();
        let web = document(&json!({"metadata": {"name": "web"}}));
        for group in ["apps", "apps.kruise.io"] {
            index.put(Summary::read(
                group,
                "StatefulSet",
                "shop",
                &Object::new(web.root()),
                None,
            ));
        }
        assert_eq!(index.workloads_in("shop").count(), 2);
        index.remove(&GroupKind::new("apps", "StatefulSet"), "shop", "web", None);
        let left: Vec<_> = index
            .workloads_in("shop")
            .map(|summary| summary.group)
            .collect();
        assert_eq!(left, [digest("apps.kruise.io")]);
    }
}
