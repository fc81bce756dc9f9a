//! What churnguard has lately done and found, beyond the loops themselves.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::dry_run::{AffectedObject, WouldHave, sort_worst_first};
use super::pod_status::{OrphanSince, RecentAction, Status};
use crate::model::{GroupKind, Mode, ObjectRef, Rule};
use crate::util::printable;
use crate::util::{BoundedMap, Span, Time, digest};

const RECENT: Span = Span::secs(20 * 60);
const MAX_ENTRIES: usize = 400;

/// Something that churnguard has done to an object, or would have done in dry-run mode.
#[derive(Clone, Copy)]
pub struct Taken<'a> {
    pub object: &'a ObjectRef,
    pub rule: Rule,
    pub action: &'static str,
    pub mode: Mode,
    pub times: u64,
    /// Empty if no write was involved.
    pub writers: &'a [String],
    /// It leaves the object OutOfSync in Argo CD.
    pub causes_drift: bool,
}

#[derive(Default)]
pub struct Activity {
    recent: BoundedMap<RecentAction, MAX_ENTRIES>,
    would_have: BoundedMap<WouldHave, MAX_ENTRIES>,
    pub orphans: HashMap<GroupKind, Vec<OrphanSince>>,
    /// The registration has been looked for, and is not there.
    pub is_unregistered: bool,
    /// Why some breakers cannot act.
    pub breaker_warning: Option<String>,
    /// Why the latest config was refused.
    pub config_error: Option<String>,
}

impl Activity {
    pub fn note(&mut self, taken: &Taken, now: Time) {
        let Taken {
            object,
            action,
            mode,
            ..
        } = *taken;
        let would = if mode == Mode::DryRun && action != "warn" {
            "would "
        } else {
            ""
        };
        let new = || RecentAction {
            object: object.clone(),
            action: format!("{would}{action}"),
            last: now,
        };
        self.recent
            .entry(digest((object, would, action)), |recent| recent.last, new)
            .last = now;
        if mode == Mode::DryRun {
            self.note_would_have(taken, now);
        }
    }

    fn note_would_have(&mut self, taken: &Taken, now: Time) {
        let affected = AffectedObject {
            object: ObjectRef {
                uid: String::new(),
                ..taken.object.clone()
            },
            writers: taken.writers.to_vec(),
            count: taken.times,
            last: now,
            causes_drift: taken.causes_drift,
        };
        let new = WouldHave::of(taken.rule.name, taken.action, affected);
        let key = digest((taken.rule.name, taken.action, &taken.object.namespace));
        match self.would_have.get_mut(key) {
            Some(known) => known.add(new),
            None => {
                let priority = |entry: &WouldHave| (Reverse(entry.impact), entry.last);
                self.would_have.entry(key, priority, || new);
            }
        }
    }

    /// Newest first.
    pub fn recent_actions(&self, now: Time) -> Vec<RecentAction> {
        let recent = self
            .recent
            .values()
            .filter(|recent| now - recent.last < RECENT);
        let mut actions: Vec<RecentAction> = recent.cloned().collect();
        actions.sort_by_key(|recent| Reverse(recent.last));
        actions
    }

    pub fn add_to(&self, status: &mut Status, now: Time) {
        status.recent_actions = self.recent_actions(now);
        status.dry_run = self.would_have.values().cloned().collect();
        sort_worst_first(&mut status.dry_run);
        status.warnings.extend(self.breaker_warning.clone());
        status.warnings.extend(self.config_error.iter().map(|cause| {
            format!("the config is bad, so the last good one is in force, and no new pod will start: {}", printable(cause, 500))
        }));
        status.orphans = self.orphans.values().flatten().cloned().collect();
    }
}
