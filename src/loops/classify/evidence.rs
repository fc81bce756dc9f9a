//! What one change would say about a loop, if it kept coming.

use super::timestamp::time_in;
use super::update::Update;
use crate::config::{Config, LoopSettings};
use crate::json::{Change, Node, Step};
use crate::model::Evidence;
use crate::model::quantity::are_one_quantity;

const TIME_NAME_ENDINGS: [&str; 6] = ["Time", "Timestamp", "At", "Seen", "Heartbeat", "timestamp"];

pub fn evidence_of(change: &Change, update: &Update, config: &Config) -> Option<Evidence> {
    if change.reordered {
        return Some(Evidence::Order);
    }
    if is_respelling(change) {
        return Some(Evidence::Quantity);
    }
    if is_in_pod_template(change, update, config) {
        return Some(Evidence::Rollout);
    }
    if is_regenerated(change, update) {
        return Some(Evidence::Regenerates);
    }
    let (last, parent) = change.path.split_last()?;
    let name = last.key()?;
    let condition = condition_of(change);
    if condition.is_some() && name == "message" {
        return Some(Evidence::Message);
    }
    if condition.is_some() && name == "lastTransitionTime" && change.old.exists() {
        // Many controllers take a new reason for a transition.
        let before = update.old.root.at(parent).pick(["status", "reason"]);
        let after = update.new.root.at(parent).pick(["status", "reason"]);
        if before.map(Node::raw) == after.map(Node::raw) {
            return Some(Evidence::TransitionTime);
        }
    }
    if is_timestamp(name, change.new) {
        return Some(Evidence::Timestamp);
    }
    let is_in_status = parent.first().is_some_and(|top| top.is("status"));
    (is_in_status && is_settled(change, change.old, &config.loops)).then_some(Evidence::NeverRests)
}

pub fn is_a_state(change: &Change, config: &LoopSettings) -> bool {
    condition_of(change).is_some()
        || [change.old, change.new]
            .into_iter()
            .any(|value| value.is_true() || is_settled(change, value, config))
}

/// The type of the condition that the field belongs to.
fn condition_of<'a>(change: &'a Change) -> Option<&'a str> {
    match &change.path[..] {
        [.., list, Step::Keyed(item), _] if list.is("conditions") => item.strip_prefix("type="),
        _ => None,
    }
}

fn is_respelling(change: &Change) -> bool {
    let old = change.old.scalar_text();
    old.starts_with(|first: char| first.is_ascii_digit())
        && are_one_quantity(&old, &change.new.scalar_text())
}

fn is_in_pod_template(change: &Change, update: &Update, config: &Config) -> bool {
    let kind = config.kind(update.object.group, update.object.kind);
    match kind.and_then(|kind| kind.template()) {
        Some(template) => change.path.starts_with(template),
        None => {
            matches!(&change.path[..], [spec, template, _, ..] if spec.is("spec") && template.is("template"))
        }
    }
}

/// A fresh salt, key or password has the length of the last one.
fn is_regenerated(change: &Change, update: &Update) -> bool {
    (update.object.group, update.object.kind) == ("", "Secret")
        && matches!(&change.path[..], [data, _] if data.is("data"))
        && change.old.raw().len() == change.new.raw().len()
}

fn is_timestamp(name: &str, value: Node) -> bool {
    let starts_with_a_date = matches!(
        value.raw().as_bytes(),
        [b'"', b'2', _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', ..]
    );
    starts_with_a_date
        || TIME_NAME_ENDINGS.iter().any(|end| name.ends_with(end))
        || (name.starts_with("last") && time_in(value).is_some())
}

/// `phase: Completed`, `ready: true`, or a condition Ready that is True.
fn is_settled(change: &Change, value: Node, config: &LoopSettings) -> bool {
    let Some(name) = change.path.last().and_then(Step::key) else {
        return false;
    };
    let text = value.text();
    let state = match condition_of(change) {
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
pub fn is_pod_count(change: &Change, update: &Update) -> bool {
    let Some((last, parent)) = change.path.split_last() else {
        return false;
    };
    let is_count = last
        .key()
        .is_some_and(|name| name == "replicas" || name.ends_with("Replicas"));
    is_count
        && parent.first().is_some_and(|top| top.is("status"))
        && (change.old.is_number() || change.new.is_number())
        && (parent.len() == 1
            || (update.old.root.at(parent).exists() && update.new.root.at(parent).exists()))
}
