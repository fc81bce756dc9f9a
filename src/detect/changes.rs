//! The fields that one write changes, and what sort of change each is.

use super::fingerprint::Fingerprint;
use super::item_keys::item_key;
use crate::config::LoopSettings;
use crate::json::{Change, Diff, Node, Path, Step};
use crate::model::{Evidence, Object, is_bookkeeping, is_state_key};
use crate::util::printable;

/// So that one large write cannot flush the detector's memory.
const FIELDS_PER_WRITE: usize = 24;
const TIME_NAME_ENDINGS: [&str; 6] = ["Time", "Timestamp", "At", "Seen", "Heartbeat", "timestamp"];

/// With the paths that reports show.
pub fn changes_between<'a>(old: &Object<'a>, new: &Object<'a>) -> Vec<Change<'a>> {
    let key = |path: &[Step], before: Node, after: Node| item_key(new, path, before, after);
    Diff::with_item_keys(old.root, new.root, is_bookkeeping, key).changes
}

pub struct FieldChange<'a> {
    pub path: Path<'a>,
    pub old: Fingerprint,
    pub new: Fingerprint,
    /// What the change would say about a loop, if it kept coming.
    pub evidence: Option<Evidence>,
    /// It was sent, and churnguard kept it from the object.
    pub is_held: bool,
}

impl<'a> FieldChange<'a> {
    pub fn held(path: Path<'a>, from: &Option<String>, to: &Option<String>) -> Self {
        FieldChange {
            path,
            old: Fingerprint::of(from),
            new: Fingerprint::of(to),
            evidence: Some(Evidence::Rollout),
            is_held: true,
        }
    }
}

pub struct FieldChanges<'a> {
    pub fields: Vec<FieldChange<'a>>,
    /// The write moves a count of pods, so the rest of its `status` follows the load too.
    pub moves_a_pod_count: bool,
}

impl<'a> FieldChanges<'a> {
    /// `changes` are those from `old` to `new`. churnguard's own keys are left out.
    pub fn new(
        mut changes: Vec<Change<'a>>,
        old: &Object,
        new: &Object,
        config: &LoopSettings,
    ) -> Self {
        changes.retain(|change| !is_own_key(&change.path));
        let moves_a_pod_count = changes.iter().any(|change| is_pod_count(change, old, new));
        if changes.len() > FIELDS_PER_WRITE {
            // `status.phase` says more about a loop than a field deep in a copy of the spec.
            changes.sort_by_key(|change| change.path.len());
            changes.truncate(FIELDS_PER_WRITE);
        }
        let describe = |change: Change<'a>| FieldChange {
            old: Fingerprint::of_value(change.old),
            new: Fingerprint::of_value(change.new),
            evidence: evidence_of(&change, old, new, config),
            is_held: false,
            path: change.path,
        };
        FieldChanges {
            fields: changes.into_iter().map(describe).collect(),
            moves_a_pod_count,
        }
    }

    pub fn add(&mut self, more: impl Iterator<Item = FieldChange<'a>>) {
        self.fields.extend(more.take(FIELDS_PER_WRITE));
    }

    /// Whether nothing but timestamps and conditions' messages move.
    pub fn only_tell_the_time(&self) -> bool {
        self.fields.iter().all(|change| {
            matches!(
                change.evidence,
                Some(Evidence::Timestamp | Evidence::TransitionTime | Evidence::Message)
            )
        })
    }
}

pub fn is_own_key(path: &Path) -> bool {
    path.last().and_then(Step::key).is_some_and(is_state_key)
}

/// A field as a loop's report names it. Breakers and `block` find a loop's fields by this very text.
pub fn reported_path(path: &Path) -> String {
    printable(&path.to_string(), 250)
}

fn evidence_of(
    change: &Change,
    old: &Object,
    new: &Object,
    config: &LoopSettings,
) -> Option<Evidence> {
    if change.reordered {
        return Some(Evidence::Order);
    }
    let (last, parent) = change.path.split_last()?;
    let name = last.key()?;
    let condition = match parent {
        [.., list, Step::Keyed(item)] if list.is("conditions") => item.strip_prefix("type="),
        _ => None,
    };
    if condition.is_some() && name == "message" {
        return Some(Evidence::Message);
    }
    if condition.is_some() && name == "lastTransitionTime" && change.old.exists() {
        // Many controllers take a new reason for a transition.
        let [before, after] = [old, new].map(|object| {
            let state = object.root.at(parent).pick(["status", "reason"]);
            state.map(Node::raw)
        });
        if before == after {
            return Some(Evidence::TransitionTime);
        }
    }
    if is_timestamp(name, change.new) {
        return Some(Evidence::Timestamp);
    }
    let is_in_status = parent.first().is_some_and(|top| top.is("status"));
    if is_in_status && was_settled(name, condition, change.old, config) {
        return Some(Evidence::NeverRests);
    }
    None
}

fn is_timestamp(name: &str, value: Node) -> bool {
    let starts_with_a_date = matches!(
        value.raw().as_bytes(),
        [b'"', b'2', _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', ..]
    );
    starts_with_a_date || TIME_NAME_ENDINGS.iter().any(|end| name.ends_with(end))
}

/// `phase: Completed`, `ready: true`, or a condition Ready that is True.
fn was_settled(name: &str, condition: Option<&str>, value: Node, config: &LoopSettings) -> bool {
    let text = value.text();
    let state = match condition {
        Some(condition) if name == "status" && text == "True" => condition,
        Some(_) => return false,
        None if value.is_true() => name,
        None => &text,
    };
    let mut settled = config.settled_states.iter();
    settled.any(|settled| settled.eq_ignore_ascii_case(state))
}

/// Whether the change is to a count of pods in `status`, such as `readyReplicas`. A count that comes
/// or goes with the map around it is only part of a copy.
fn is_pod_count(change: &Change, old: &Object, new: &Object) -> bool {
    let Some((last, parent)) = change.path.split_last() else {
        return false;
    };
    let is_count = last
        .key()
        .is_some_and(|name| name == "replicas" || name.ends_with("Replicas"));
    is_count
        && parent.first().is_some_and(|top| top.is("status"))
        && (change.old.is_number() || change.new.is_number())
        && (parent.len() == 1 || (old.root.at(parent).exists() && new.root.at(parent).exists()))
}
