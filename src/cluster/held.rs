//! The workloads that have a held change, as the watches show them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::Notify;

use crate::config::Rollouts;
use crate::guards::rollouts::RolloutState;
use crate::model::{GroupKind, Object, ObjectRef};
use crate::util::{Span, Time};

/// What must be done about a held change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pending {
    /// It must land when it is due.
    Release,
    /// A newer value has got past it, so it must only be cleared.
    Clear,
    /// A write that `/mutate` did not patch has dropped its annotation, which must be put back.
    Restore,
}

#[derive(Clone)]
pub struct HeldWorkload {
    pub object: ObjectRef,
    pub state: RolloutState,
    pub since: Time,
    pub pending: Pending,
}

impl HeldWorkload {
    pub fn due(&self, config: &Rollouts, now: Time) -> Time {
        match self.state.backoff.wait(config, now) {
            _ if self.pending != Pending::Release => now,
            Span::ZERO => (self.since + self.state.backoff.wait(config, self.since)).min(now),
            wait => now + wait,
        }
    }
}

#[derive(Default)]
pub struct HeldWorkloads {
    by_key: RwLock<HashMap<u64, Arc<HeldWorkload>>>,
    pub changed: Notify,
}

impl HeldWorkloads {
    pub fn kinds(&self) -> BTreeSet<GroupKind> {
        let all = self.by_key.read();
        all.values().map(|held| held.object.group_kind()).collect()
    }

    /// `reference` is that of `object`.
    pub fn put(&self, reference: ObjectRef, object: &Object) {
        let key = reference.key();
        let mut all = self.by_key.write();
        let former = all.remove(&key);
        if object.is_deleting() {
            return;
        }
        let held = match (RolloutState::of(object), former) {
            (Some(state), _) => {
                let Some(since) = state.held.as_ref().map(|held| held.since) else {
                    return;
                };
                let pending = if state.is_overtaken(object) {
                    Pending::Clear
                } else {
                    Pending::Release
                };
                HeldWorkload {
                    object: reference,
                    state,
                    since,
                    pending,
                }
            }
            (None, Some(former))
                if former.state.belongs_to(object) && former.state.still_held(object).is_some() =>
            {
                HeldWorkload {
                    pending: Pending::Restore,
                    ..HeldWorkload::clone(&former)
                }
            }
            (None, _) => return,
        };
        all.insert(key, Arc::new(held));
        self.changed.notify_one();
    }

    pub fn remove(&self, object: &ObjectRef) {
        self.by_key.write().remove(&object.key());
    }

    pub fn remove_kind(&self, kind: &GroupKind) {
        self.by_key
            .write()
            .retain(|_, held| held.object.group_kind() != *kind);
    }

    /// Drops an entry ahead of the watch, unless the watch has replaced it.
    pub fn remove_released(&self, released: &Arc<HeldWorkload>) {
        let key = released.object.key();
        let mut all = self.by_key.write();
        if all
            .get(&key)
            .is_some_and(|held| Arc::ptr_eq(held, released))
        {
            all.remove(&key);
        }
    }

    pub fn count(&self) -> usize {
        self.by_key.read().len()
    }

    pub fn oldest_since(&self) -> Option<Time> {
        self.by_key.read().values().map(|held| held.since).min()
    }

    pub fn oldest_first(&self) -> Vec<Arc<HeldWorkload>> {
        let mut held: Vec<_> = self.by_key.read().values().cloned().collect();
        held.sort_by_key(|held| held.since);
        held
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{Rig, document, hash, merged};

    fn pending_after(change: Value) -> Option<Pending> {
        let holding = Rig::holding().stored;
        let held = HeldWorkloads::default();
        for version in [&holding, &merged(&holding, change)] {
            held.put(ObjectRef::default(), &Object::new(document(version).root()));
        }
        held.oldest_first().first().map(|held| held.pending)
    }

    #[test]
    fn knows_what_each_later_version_leaves_to_do() {
        let metadata = |fields: Value| json!({"metadata": fields});
        assert_eq!(pending_after(json!({})), Some(Pending::Release));
        assert_eq!(pending_after(hash(9)), Some(Pending::Clear));
        assert_eq!(
            pending_after(metadata(json!({"annotations": null}))),
            Some(Pending::Restore)
        );
        assert_eq!(pending_after(metadata(json!({"uid": "u2"}))), None);
        assert_eq!(
            pending_after(metadata(
                json!({"deletionTimestamp": "2027-01-01T00:00:00Z"})
            )),
            None
        );
    }
}
