//! What the watches know: a few facts about each workload and autoscaler, and never a whole object.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::api::Collection;
use super::watch::Update;
use crate::config::{Config, GroupKind, Rollouts};
use crate::guards::rollouts::State;
use crate::guards::vpa::{Known, Reference};
use crate::loops::{HeldRollout, Subject};
use crate::util::{Span, Table, Time, digest};

/// Longer than any watch lags behind the write that a review announced.
const EXPECTED_FOR: Span = Span::secs(10);
/// Each is confirmed by a request.
pub const MAX_NEIGHBOURS: usize = 16;

/// A workload with a held change.
pub struct Waiting {
    pub collection: Arc<Collection>,
    pub subject: Subject,
    pub state: State,
    pub since: Time,
}

impl Waiting {
    pub fn is_of(&self, kind: &GroupKind) -> bool {
        self.collection.resource.kind == kind.kind && self.collection.resource.group == kind.group
    }

    pub fn due(&self, config: &Rollouts, now: Time) -> Time {
        match self.state.pace.wait(config, now) {
            Span::ZERO => (self.since + self.state.pace.wait(config, self.since)).min(now),
            wait => now + wait,
        }
    }

    pub fn describe(&self, config: &Rollouts, now: Time) -> HeldRollout {
        let triggers = self.state.held.iter().flat_map(|held| &held.changes).take(4);
        let triggers = triggers.map(|change| crate::util::text::printable(change.name(), 100)).collect();
        HeldRollout { subject: self.subject.clone(), triggers, since: self.since, due: self.due(config, now) }
    }
}

fn key(namespace: &str, kind: &str, name: &str) -> u64 {
    digest((namespace, kind, name))
}

fn key_of(namespace: &str, reference: &Reference) -> u64 {
    key(namespace, &reference.kind, &reference.name)
}

/// Objects are keyed by fingerprint. Nothing is denied on the index's word alone.
pub struct Index {
    objects: HashMap<GroupKind, HashMap<u64, Arc<Known>>>,
    /// Target, then autoscaler.
    by_target: BTreeSet<(u64, u64)>,
    workloads: HashMap<Box<str>, HashSet<u64>>,
    held: BTreeMap<u64, Arc<Waiting>>,
    /// Autoscalers that were admitted here a moment ago, by target.
    expected: Table<Vec<(Reference, Time)>>,
    deleted_vpas: Table<Time>,
    /// Rises whenever a fact changes.
    pub revision: u64,
}

impl Default for Index {
    fn default() -> Self {
        Index {
            objects: HashMap::default(),
            by_target: BTreeSet::new(),
            workloads: HashMap::default(),
            held: BTreeMap::new(),
            expected: Table::new(800),
            deleted_vpas: Table::new(3_500),
            revision: 0,
        }
    }
}

impl Index {
    /// Returns whether a rollout is held on the object.
    pub fn update(&mut self, collection: &Arc<Collection>, update: Update, config: &Config) -> bool {
        let resource = &collection.resource;
        let kind = GroupKind::new(&resource.group, &resource.kind);
        let (key, known, waiting) = match update {
            Update::Put(object) => {
                let known = Known::read(&kind.group, &kind.kind, &object.namespace.text(), object, config);
                let waiting = State::of(object).filter(|_| !object.is_deleting()).and_then(|state| {
                    let subject = Subject::stored(resource, object);
                    Some(Waiting { collection: collection.clone(), subject, since: state.held.as_ref()?.since, state })
                });
                (key_of(&known.namespace, &known.id), Some(known), waiting)
            }
            Update::Remove { namespace, name, uid } => {
                if let Some(uid) = uid.filter(|_| kind.kind == crate::guards::vpa::VPA.1) {
                    self.deleted_vpas.entry(digest(uid), |deleted| *deleted, Time::now);
                }
                (key(namespace, &kind.kind, name), None, None)
            }
        };
        let held_key = digest((&kind.group, key));
        self.replace(kind, key, known);
        match waiting {
            Some(waiting) => self.held.insert(held_key, Arc::new(waiting)),
            None => self.held.remove(&held_key),
        };
        self.held.contains_key(&held_key)
    }

    fn replace(&mut self, kind: GroupKind, key: u64, known: Option<Known>) {
        let objects = self.objects.entry(kind).or_default();
        if objects.get(&key).map(|former| &**former) == known.as_ref() {
            return;
        }
        self.revision += 1;
        if let Some(former) = objects.remove(&key) {
            if let Some(target) = former.target() {
                self.by_target.remove(&(key_of(&former.namespace, target), key));
            }
            if self.workloads.get_mut(&former.namespace).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                self.workloads.remove(&former.namespace);
            }
        }
        let Some(known) = known else { return };
        if let Some(target) = known.target() {
            self.by_target.insert((key_of(&known.namespace, target), key));
        } else if known.workload().is_some() {
            self.workloads.entry(known.namespace.clone()).or_default().insert(key);
        }
        objects.insert(key, Arc::new(known));
    }

    pub fn forget_kind(&mut self, kind: &GroupKind) {
        let keys: Vec<u64> = self.objects.get(kind).into_iter().flat_map(|objects| objects.keys().copied()).collect();
        keys.into_iter().for_each(|key| self.replace(kind.clone(), key, None));
        self.objects.remove(kind);
        self.held.retain(|_, waiting| !waiting.is_of(kind));
    }

    fn get(&self, key: u64) -> Option<&Arc<Known>> {
        self.objects.values().find_map(|objects| objects.get(&key))
    }

    pub fn find(&self, namespace: &str, reference: &Reference) -> Option<Arc<Known>> {
        self.get(key_of(namespace, reference)).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Known>> {
        self.objects.values().flat_map(|objects| objects.values().cloned()).collect()
    }

    pub fn workloads_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<Known>> {
        self.workloads.get(namespace).into_iter().flatten().filter_map(|key| self.get(*key))
    }

    pub fn autoscalers_of(&self, namespace: &str, target: &Reference) -> impl Iterator<Item = &Arc<Known>> {
        let target = key_of(namespace, target);
        self.by_target.range((target, 0)..=(target, u64::MAX)).filter_map(|(_, key)| self.get(*key))
    }

    pub fn expected_of(&self, namespace: &str, target: &Reference, now: Time) -> impl Iterator<Item = &Reference> {
        let expected = self.expected.get(key_of(namespace, target)).into_iter().flatten();
        expected.filter(move |(_, admitted)| now - *admitted < EXPECTED_FOR).map(|(id, _)| id)
    }

    /// Notes an autoscaler that is about to be stored, so that the very next review can meet it.
    pub fn expect(&mut self, known: &Known, now: Time) {
        let Some(target) = known.target().filter(|_| known.id.name.len() <= 253) else { return };
        let expected =
            self.expected.entry(key_of(&known.namespace, target), |ids| ids.first().map(|(_, at)| *at), Vec::new);
        expected.retain(|(id, _)| *id != known.id);
        expected.insert(0, (known.id.clone(), now));
        expected.truncate(4);
    }

    pub fn was_deleted(&self, vpa_uid: &str) -> bool {
        self.deleted_vpas.get(digest(vpa_uid)).is_some()
    }

    /// Oldest first.
    pub fn held(&self) -> Vec<Arc<Waiting>> {
        let mut held: Vec<_> = self.held.values().cloned().collect();
        held.sort_by_key(|waiting| waiting.since);
        held
    }

    /// Drops an entry ahead of the watch, unless the watch has replaced it.
    pub fn released(&mut self, done: &Arc<Waiting>) {
        let Subject { namespace, kind, name, .. } = &done.subject;
        let held_key = digest((&done.collection.resource.group, key(namespace, kind, name)));
        if self.held.get(&held_key).is_some_and(|waiting| Arc::ptr_eq(waiting, done)) {
            self.held.remove(&held_key);
        }
    }
}
