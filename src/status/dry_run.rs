//! What dry-run mode would have done, to which objects, and what their owners would have seen.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::model::ObjectRef;
use crate::util::{Span, Time};

const OBJECTS_PER_ENTRY: usize = 10;
const WRITERS_PER_OBJECT: usize = 3;
/// An object that has been quiet for this long gives its place to a new one.
const STALE: Span = Span::secs(60 * 60);

/// Worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Impact {
    Deletion,
    Denial,
    Throttling,
    Drift,
    Hold,
    Repair,
    #[default]
    #[serde(other)]
    Warning,
}

impl Impact {
    pub fn of(action: &str, causes_drift: bool) -> Self {
        match action {
            "delete" => Impact::Deletion,
            "deny" => Impact::Denial,
            "throttle" | "slow" => Impact::Throttling,
            _ if causes_drift => Impact::Drift,
            "hold" => Impact::Hold,
            "restore" | "respell" | "absorb" | "learn" => Impact::Repair,
            _ => Impact::Warning,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Impact::Deletion => "Deleted",
            Impact::Denial => "Denied",
            Impact::Throttling => "Refused for a while, or slowed",
            Impact::Drift => "Drift in Argo CD",
            Impact::Hold => "Held",
            Impact::Repair => "Repaired quietly",
            Impact::Warning => "Only warned of",
        }
    }
}

/// What the object's owner would see in enforce mode.
pub fn effect_of(action: &str, causes_drift: bool) -> &'static str {
    match action {
        "delete" => "The object is deleted, since its parent is gone.",
        "deny" => {
            "The write fails with 403, and so does the apply, sync or Helm upgrade that made it."
        }
        "throttle" => {
            "The write fails with 429 until its time is up. Most clients retry by themselves."
        }
        "slow" => "The loop's writes wait for up to 2 s, and are then stored as sent.",
        "hold" if causes_drift => {
            "Argo CD shows the object as OutOfSync until the held restart lands."
        }
        _ if causes_drift => {
            "Argo CD shows the object as OutOfSync until the quantity is respelled in Git."
        }
        "hold" => "The write succeeds, and the pods restart later, with the newest value.",
        "restore" => "The write succeeds, and the key that it dropped stays.",
        "respell" => {
            "The write succeeds, and the same quantity is stored in its usual spelling, as 2Gi for 2048Mi."
        }
        "absorb" => {
            "The loop's writes succeed, and most store nothing. A timestamp lags a little, or a list keeps its order."
        }
        "learn" => {
            "The object gets a marker annotation, and the contested key is kept for an hour."
        }
        _ => "The write succeeds with a warning, as it does now.",
    }
}

/// Under one rule in one namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WouldHave {
    pub rule: String,
    pub action: String,
    pub count: u64,
    pub last: Time,
    /// The object that it last concerned.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// The worst that it means for any of its objects.
    #[serde(default)]
    pub impact: Impact,
    /// In words. Only for display, and never stored.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub effect: String,
    /// Some of them. Their counts add up to `count` if it is all.
    #[serde(default)]
    pub objects: Vec<AffectedObject>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AffectedObject {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub writers: Vec<String>,
    pub count: u64,
    pub last: Time,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub causes_drift: bool,
}

impl WouldHave {
    pub fn of(rule: &str, action: &str, affected: AffectedObject) -> Self {
        WouldHave {
            rule: rule.to_owned(),
            action: action.to_owned(),
            count: affected.count,
            last: affected.last,
            object: affected.object.clone(),
            impact: Impact::of(action, affected.causes_drift),
            effect: String::new(),
            objects: vec![affected],
        }
    }

    fn is_like(&self, other: &WouldHave) -> bool {
        self.rule == other.rule
            && self.action == other.action
            && self.object.namespace == other.object.namespace
    }

    pub fn add(&mut self, other: WouldHave) {
        self.count = self.count.saturating_add(other.count);
        self.impact = self.impact.min(other.impact);
        if other.last >= self.last {
            self.last = other.last;
            self.object = other.object;
        }
        other
            .objects
            .into_iter()
            .for_each(|affected| self.add_object(affected));
    }

    fn add_object(&mut self, new: AffectedObject) {
        let mut known = self.objects.iter_mut();
        if let Some(known) = known.find(|known| known.object.is(&new.object)) {
            known.count = known.count.saturating_add(new.count);
            known.last = known.last.max(new.last);
            known.causes_drift |= new.causes_drift;
            for writer in new.writers {
                if known.writers.len() < WRITERS_PER_OBJECT && !known.writers.contains(&writer) {
                    known.writers.push(writer);
                }
            }
            return;
        }
        if self.objects.len() < OBJECTS_PER_ENTRY {
            return self.objects.push(new);
        }
        let priority =
            |affected: &AffectedObject, bonus| (affected.causes_drift, affected.last + bonus);
        let least = self
            .objects
            .iter_mut()
            .min_by_key(|known| priority(known, STALE));
        if let Some(least) = least
            && priority(least, STALE) < priority(&new, Span::ZERO)
        {
            *least = new;
        }
    }
}

pub fn add_entries(entries: &mut Vec<WouldHave>, more: Vec<WouldHave>) {
    for theirs in more {
        match entries.iter_mut().find(|ours| ours.is_like(&theirs)) {
            Some(ours) => ours.add(theirs),
            None => entries.push(theirs),
        }
    }
}

pub fn sort_worst_first(entries: &mut [WouldHave]) {
    for entry in entries.iter_mut() {
        // A pod of the first release does not say.
        entry.impact = entry.impact.min(Impact::of(&entry.action, false));
        let objects = &mut entry.objects;
        objects.sort_by_key(|affected| (!affected.causes_drift, Reverse(affected.count)));
    }
    entries.sort_by_cached_key(|entry| {
        let place = (entry.rule.clone(), entry.object.namespace.clone());
        (entry.impact, Reverse(entry.count), place)
    });
}

/// Keeps the worst entries, and about half as many objects. Returns whether an entry has gone.
pub fn cut_entries(entries: &mut Vec<WouldHave>, most: usize) -> bool {
    sort_worst_first(entries);
    let is_cut = entries.len() > most;
    entries.truncate(most);
    let mut room = most / 2;
    for entry in entries {
        entry.objects.truncate(room);
        room -= entry.objects.len();
    }
    is_cut
}
