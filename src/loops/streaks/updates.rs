//! The updates of one object: each changed field, and the pace of the object as a whole.

use super::detection::{Detection, Found, Sighting};
use super::field::{FieldStreak, FieldWrite, Novelty, Recorded};
use super::pace::Pace;
use super::streak::Streak;
use super::takeover::taken_back_from;
use crate::config::{Glob, LoopSettings};
use crate::json::{Path, Step};
use crate::loops::classify::{Changes, Explanation, FieldChange, Label};
use crate::loops::thresholds::Run;
use crate::loops::writer::{LastWriters, WriterId};
use crate::model::{Evidence, Object, Pattern, managed_fields};
use crate::util::{BoundedMap, Time, digest};

const MAX_FIELDS: usize = 20_000;
const MAX_OBJECTS: usize = 3_500;

#[derive(Default)]
pub struct UpdateStreaks {
    fields: BoundedMap<FieldStreak, MAX_FIELDS>,
    objects: BoundedMap<ObjectStreak, MAX_OBJECTS>,
}

#[derive(Default)]
struct ObjectStreak {
    /// The writes that bring a value which its field has not had.
    new_values: Pace,
    new_value_writers: LastWriters,
    /// Those of them that move a timestamp beside something else.
    stamped_progress: Streak,
    /// The versions in which no field moves, counted toward each of two thresholds.
    quick_nothing: Pace,
    steady_nothing: Streak,
    last: Time,
}

impl ObjectStreak {
    fn priority(&self, config: &LoopSettings, now: Time) -> (u32, Time) {
        let is_live = now - self.last <= config.max_gap;
        let count = self.new_values.streak.count + self.steady_nothing.count;
        (if is_live { count } else { 0 }, self.last)
    }
}

/// One update, and what holds for all of its fields.
struct UpdateFacts<'a, 'w> {
    sighting: Sighting<'a>,
    old: &'a Object<'a>,
    changes: &'a Changes<'a>,
    explanation: Option<Explanation>,
    /// A pod template that keeps changing names this Secret or ConfigMap.
    may_cause_restarts: bool,
    /// Makes the id of a field manager, and remembers its name.
    id_of_manager: &'w mut dyn FnMut(&str) -> WriterId,
}

/// A field with a value that it has not had.
struct NewValue<'a> {
    path: &'a [Step<'a>],
    label: Label,
    novelty: Novelty,
    evidence: Option<Evidence>,
}

impl UpdateStreaks {
    pub fn add<'a>(
        &mut self,
        sighting: Sighting<'a>,
        old: &'a Object<'a>,
        changes: &'a Changes<'a>,
        may_cause_restarts: bool,
        id_of_manager: &mut dyn FnMut(&str) -> WriterId,
    ) -> Vec<Found<'a>> {
        let mut update = UpdateFacts {
            sighting,
            old,
            changes,
            explanation: sighting.explanation(),
            may_cause_restarts,
            id_of_manager,
        };
        let mut found = Vec::new();
        let mut new_values = Vec::new();
        let mut lists: Vec<&[Step]> = Vec::new();
        for change in &changes.fields {
            let of_list = self.as_change_of_list(change, &mut update);
            let (path, change) = match (&of_list, change.list_path()) {
                (Some(_), Some(list)) if lists.contains(&list) => continue,
                (Some(of_list), Some(list)) => {
                    lists.push(list);
                    (list, of_list)
                }
                _ => (&change.path[..], change),
            };
            let Recorded {
                label,
                novelty,
                detection,
            } = self.record(change, &mut update);
            found.extend(detection.map(|detection| detection.on(vec![(path, label)])));
            if novelty != Novelty::None {
                let evidence = change
                    .evidence
                    .filter(|_| update.idle_run(change).is_some());
                new_values.push(NewValue {
                    path,
                    label,
                    novelty,
                    evidence,
                });
            }
        }
        if changes.is_nothing || !new_values.is_empty() {
            found.extend(self.judge_object(&new_values, &update));
        }
        found
    }

    /// An item that has never been seen, or that replaces another, says more about its list.
    fn as_change_of_list(
        &mut self,
        item: &FieldChange,
        update: &mut UpdateFacts,
    ) -> Option<FieldChange<'static>> {
        let list = item.list_path()?;
        let [old, new] = item.list?;
        let mut siblings =
            (update.changes.fields.iter()).filter(|other| other.list_path() == Some(list));
        let is_replacement =
            siblings.clone().any(FieldChange::is_removal) && siblings.any(FieldChange::is_addition);
        let evidence = if is_replacement {
            Evidence::Renames
        } else if item.is_addition() && self.streak_of(&item.path, update.sighting).is_new() {
            // It may be taken out again, which is a fight over this very item.
            self.record(item, update);
            Evidence::Grows
        } else {
            return None;
        };
        Some(FieldChange {
            path: Path::owned(list),
            old,
            new,
            list: None,
            evidence: Some(evidence),
            ..*item
        })
    }

    fn streak_of(&mut self, path: &Path, sighting: Sighting) -> &mut FieldStreak {
        // An object that is made anew starts afresh.
        let key = digest((sighting.object, sighting.observation.object.uid, path));
        self.fields.entry_or_default(key, |streak| {
            streak.priority(&sighting.config.loops, sighting.now)
        })
    }

    fn record(&mut self, change: &FieldChange, update: &mut UpdateFacts) -> Recorded {
        let sighting = update.sighting;
        let streak = self.streak_of(&change.path, sighting);
        let write = FieldWrite {
            change,
            changes: update.changes,
            writer: sighting.writer,
            is_by_deploy_tool: update.is_by_deploy_tool(),
            rival: streak.is_new().then(|| update.rival_for(change)).flatten(),
            generation: update.old.generation(),
            explanation: update.explanation_of(change),
            idle_run: update.idle_run(change),
        };
        streak.record(&write, &sighting.config.loops, sighting.now)
    }

    fn judge_object<'a>(
        &mut self,
        new_values: &[NewValue<'a>],
        update: &UpdateFacts,
    ) -> Option<Found<'a>> {
        let Sighting { writer, now, .. } = update.sighting;
        let config = &update.sighting.config.loops;
        let object = self
            .objects
            .entry_or_default(update.sighting.object, |object| {
                object.priority(config, now)
            });
        object.last = now;
        if update.changes.is_nothing {
            let streak = object.add_nothing(update, config, now)?;
            let detection = Detection::by(writer, Pattern::HotWriter, streak);
            return Some(
                detection
                    .with_evidence(Some(Evidence::ManagedFields))
                    .on(Vec::new()),
            );
        }

        // A first change by someone else only happens to fall into the storm.
        let is_regular_writer = object
            .new_value_writers
            .all()
            .any(|regular| regular == writer);
        let hot: Vec<&NewValue> = (new_values.iter())
            .filter(|value| value.novelty == Novelty::Again || is_regular_writer)
            .collect();
        let detection = object.add_new_values(update, config, now)?;
        let evidence = hot.first()?.evidence.filter(|_| !detection.is_suspect);
        let fields = hot.iter().map(|value| (value.path, value.label));
        Some(detection.with_evidence(evidence).on(fields.collect()))
    }
}

impl ObjectStreak {
    fn add_nothing(
        &mut self,
        update: &UpdateFacts,
        config: &LoopSettings,
        now: Time,
    ) -> Option<Streak> {
        self.quick_nothing.add(now);
        let is_steady =
            (self.steady_nothing).add_toward(&Run::NoProgress.threshold(config), config, now);
        let storm = (Run::Storm.threshold(config)).for_people(update.sighting.writer.is_person());
        if self.quick_nothing.meets(&storm, now) {
            return Some(self.quick_nothing.streak);
        }
        (is_steady && update.explanation.is_none()).then_some(self.steady_nothing)
    }

    fn add_new_values(
        &mut self,
        update: &UpdateFacts,
        config: &LoopSettings,
        now: Time,
    ) -> Option<Detection> {
        let writer = update.sighting.writer;
        self.new_values.add(now);
        self.new_value_writers.add(writer);
        let storm = (Run::Storm.threshold(config)).for_people(self.new_value_writers.are_people());
        if self.new_values.meets(&storm, now) {
            return Some(Detection::by(
                writer,
                Pattern::HotWriter,
                self.new_values.streak,
            ));
        }
        let changes = update.changes;
        let is_stamped_progress = update.explanation.is_none()
            && !changes.only_tell_the_time()
            && changes.fields.iter().any(FieldChange::tells_the_time);
        let is_steady = is_stamped_progress
            && (self.stamped_progress).add_toward(&Run::NoProgress.threshold(config), config, now);
        is_steady.then(|| Detection {
            is_suspect: true,
            ..Detection::by(writer, Pattern::HotWriter, self.stamped_progress)
        })
    }
}

impl UpdateFacts<'_, '_> {
    fn explanation_of(&self, change: &FieldChange) -> Option<Explanation> {
        let Sighting { writer, config, .. } = self.sighting;
        let object = self.sighting.observation.object;
        let of_field = Explanation::of_field(change, self.changes, object, config);
        // A removal names no manager. If the field was the control plane's, so may the write be.
        let may_be_control_plane = !writer.has_manager()
            && managed_fields::latest_owner(self.old, &change.path)
                .is_some_and(|manager| config.is_control_plane("", &manager));
        if self.changes.subresource == "scale" {
            of_field
        } else if writer.is_control_plane() || may_be_control_plane {
            Some(Explanation::ControlPlane)
        } else {
            of_field.or(self.explanation)
        }
    }

    fn is_by_deploy_tool(&self) -> bool {
        Glob::any(
            &self.sighting.config.loops.deploy_tools,
            self.sighting.observation.manager,
        )
    }

    fn idle_run(&self, change: &FieldChange) -> Option<Run> {
        if self.explanation.is_some() {
            return None;
        }
        if self.may_cause_restarts && !change.is_in("metadata") {
            return Some(Run::Restarts);
        }
        match change.evidence? {
            Evidence::Rollout if !self.is_by_deploy_tool() && !self.changes.has_new_image() => {
                Some(Run::Restarts)
            }
            Evidence::TransitionTime => Some(Run::FalseTransitions),
            Evidence::Regenerates => Some(Run::Regenerations),
            Evidence::Rollout | Evidence::Grows | Evidence::Renames => Some(Run::NoProgress),
            _ => self.changes.only_tell_the_time().then_some(Run::NoProgress),
        }
    }

    fn rival_for(&mut self, change: &FieldChange) -> Option<WriterId> {
        // Autoscalers hand a workload to each other.
        if self.changes.subresource == "scale" || change.is_removal() || change.is_held {
            return None;
        }
        let rival = taken_back_from(&change.path, self.old, self.sighting)?;
        Some((self.id_of_manager)(&rival))
    }
}
