//! The Nodes that are cordoned or gone. Their Pods are meant to be replaced.

use crate::loops::observation::{Effect, Observation};
use crate::util::{BoundedMap, Span, Time, digest};

const MAX_NODES: usize = 1_700;
/// A kubelet stores its Node's status every five minutes.
const RECENT: Span = Span::secs(6 * 60);

#[derive(Default)]
pub struct LeavingNodes {
    /// By a digest of the name.
    nodes: BoundedMap<Time, MAX_NODES>,
    last_leaving: Time,
    last_seen: Time,
}

impl LeavingNodes {
    /// Returns the Node's key, if it has just begun to leave.
    pub fn add(&mut self, write: &Observation) -> Option<u64> {
        let node = write.content;
        let key = digest(write.object.name);
        self.last_seen = write.time;
        let mut entries = node.managed_fields.items();
        let is_leaving = matches!(write.effect, Effect::Delete)
            || node.is_deleting()
            || node.spec.get("unschedulable").is_true()
            || entries.any(|entry| {
                entry
                    .get("fieldsV1")
                    .get("f:spec")
                    .get("f:unschedulable")
                    .exists()
            });
        if !is_leaving {
            if node.exists() {
                self.nodes.remove(key);
            }
            return None;
        }
        if self.nodes.get(key).is_some() {
            return None;
        }
        self.nodes.insert(key, |since| *since, write.time);
        self.last_leaving = write.time;
        Some(key)
    }

    /// If the Node is not known, it may be any that has lately begun to leave.
    pub fn may_include(&self, node: Option<u64>, now: Time) -> bool {
        match node {
            Some(key) => self.nodes.get(key).is_some(),
            None => now - self.last_leaving <= RECENT,
        }
    }

    /// They are not by a watch of one namespace.
    pub fn are_seen(&self, now: Time) -> bool {
        now - self.last_seen <= RECENT
    }
}
