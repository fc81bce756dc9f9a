//! Tells of orphans: in gauges, the log, Events and the pod's status.

use super::blocks::Blocks;
use super::grace::{Absences, absence_key};
use crate::cluster::{Orphan, OrphanList};
use crate::config::{Config, Kind};
use crate::guards::ORPHAN;
use crate::model::{Mode, ObjectRef, ParentRef};
use crate::status::{OrphanSince, Recorder, Taken};
use crate::telemetry::Reason;
use crate::util::Time;

/// How many of a kind's orphans the status lists. The gauge counts them all.
const MAX_LISTED: usize = 250;

pub struct OrphanReporter<'a> {
    pub recorder: &'a Recorder,
    pub config: &'a Config,
}

impl OrphanReporter<'_> {
    /// The gauge is always there, so that an alert on it never loses its series.
    pub fn reset(&self, kinds: &[&Kind]) {
        self.recorder.activity.lock().orphans.clear();
        self.recorder.metrics.orphans.clear();
        self.recorder.metrics.orphan_sweep_blocked.clear();
        for kind in kinds {
            self.blocks(kind, Blocks::default());
            self.set_counts(self.config.label_of(kind), &[]);
        }
        if kinds.is_empty() {
            self.set_counts(String::new(), &[]);
        }
    }

    pub fn blocks(&self, kind: &Kind, blocks: Blocks) {
        for (reason, holds) in blocks.by_reason() {
            let labels = [
                ("kind", self.config.label_of(kind)),
                ("reason", reason.to_owned()),
            ];
            let was = self
                .recorder
                .metrics
                .orphan_sweep_blocked
                .get_or_create(&labels)
                .set(holds.into());
            if holds && was == 0 {
                tracing::warn!(
                    group = kind.group,
                    kind = kind.kind,
                    reason,
                    "the sweep for orphans is blocked"
                );
            }
        }
    }

    /// `former` has what the sweep before this one found.
    pub fn orphans(&self, kind: &Kind, list: &OrphanList, absences: &Absences, former: &Absences) {
        let mut listed = Vec::new();
        for orphan in &list.orphans {
            let Some(missing) = orphan.missing.first() else {
                continue;
            };
            let key = absence_key(orphan, missing);
            let Some(since) = absences.get(&key).map(|absence| absence.first_seen) else {
                continue;
            };
            let parent = missing.parent.describe();
            if !former.contains_key(&key) {
                let ObjectRef {
                    namespace, name, ..
                } = &orphan.object;
                tracing::warn!(
                    rule = ORPHAN.name,
                    group = kind.group,
                    kind = kind.kind,
                    namespace,
                    name,
                    parent,
                    "found an orphan"
                );
            }
            let note = || {
                format!("Its parent {parent} is missing, and has been since {since} at the latest.")
            };
            self.recorder.events.publish(
                &orphan.object,
                Reason::Orphaned,
                "report",
                note,
                Time::now(),
            );
            if listed.len() < MAX_LISTED {
                listed.push(OrphanSince {
                    object: orphan.object.clone(),
                    parent,
                    since,
                });
            }
        }
        // Not being able to look is no sign that the orphans have gone.
        if list.unreadable(&kind.orphans.parents).next().is_none() {
            self.set_counts(self.config.label_of(kind), &list.orphans);
            self.recorder
                .activity
                .lock()
                .orphans
                .insert(kind.id(), listed);
        }
    }

    pub fn deletion(&self, object: &ObjectRef, parent: &ParentRef, since: Time, mode: Mode) {
        let taken = Taken {
            times: 1,
            object,
            rule: ORPHAN,
            action: "delete",
            mode,
            writers: &[],
            causes_drift: false,
        };
        self.recorder.action(&taken, self.config);
        let ObjectRef {
            kind,
            namespace,
            name,
            ..
        } = object;
        let parent = parent.describe();
        let message = if mode == Mode::Enforce {
            "deleted an orphan"
        } else {
            "would delete an orphan"
        };
        tracing::info!(
            guard = ORPHAN.guard,
            rule = ORPHAN.name,
            action = "delete",
            mode = mode.name(),
            group = object.group(),
            kind,
            namespace,
            name,
            parent,
            "{message}"
        );
        if mode == Mode::Enforce {
            let note =
                || format!("Deleted, since its parent {parent} has been missing since {since}.");
            self.recorder.events.publish(
                object,
                Reason::OrphanDeleted,
                "delete",
                note,
                Time::now(),
            );
        }
    }

    fn set_counts(&self, kind: String, orphans: &[Orphan]) {
        for is_kept in [false, true] {
            let count = orphans
                .iter()
                .filter(|orphan| orphan.is_kept == is_kept)
                .count();
            let labels = [("kind", kind.clone()), ("kept", is_kept.to_string())];
            self.recorder
                .metrics
                .orphans
                .get_or_create(&labels)
                .set(count as i64);
        }
    }
}
