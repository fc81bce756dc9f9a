//! The latest steps that the leader's watches have seen stored, for each object that is written often.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::step::Step;
use crate::config::Config;
use crate::k8s::EventType;
use crate::loops::watch::ObjectWrite;
use crate::loops::{Loop, WriterId};
use crate::util::{BoundedMap, Span, Time, digest};

const MAX_OBJECTS: usize = 440;
/// Of one object. A step takes about as much memory as one of its fields.
const MAX_STEPS_AND_FIELDS: usize = 256;

/// A plan for many objects is made from so many of them.
const SAMPLE: usize = 8;
const LATELY: Span = Span::secs(10);
/// A looping object may be made again.
const KEPT_AFTER_DELETE: Span = Span::secs(60);

#[derive(Default)]
struct Steps {
    latest: VecDeque<Step>,
    size: usize,
    key: u64,
    written: Time,
    is_deleted: bool,
}

#[derive(Default)]
pub struct StoredSteps(BoundedMap<Steps, MAX_OBJECTS>);

impl StoredSteps {
    pub fn record(&mut self, write: &ObjectWrite, config: &Config) {
        if write.event_type == EventType::Deleted {
            self.note_delete(write.object.key(), write.time);
        }
        let changes = write.changes.filter(|_| write.may_be_looping);
        let step = changes.and_then(|changes| {
            Step::of(
                changes,
                WriterId::new("", write.manager, config),
                write.time,
            )
        });
        if let Some(step) = step {
            self.add(write.object.key(), step);
        }
    }

    /// Without this, objects that come and go would take hours to fill the table, and look like a leak.
    fn note_delete(&mut self, key: u64, now: Time) {
        if let Some(steps) = self.0.get_mut(key) {
            steps.is_deleted = true;
            steps.written = now;
            (self.0).retain(|steps| !steps.is_deleted || now - steps.written <= KEPT_AFTER_DELETE);
        }
    }

    pub(super) fn add(&mut self, key: u64, step: Step) {
        // Of a loop that goes round more objects than fit, the same ones stay each time.
        let steps = self.0.entry(
            key,
            |steps| {
                (
                    step.time - steps.written <= LATELY,
                    steps.latest.len().min(8),
                    steps.key,
                )
            },
            || Steps {
                key,
                ..Steps::default()
            },
        );
        steps.written = step.time;
        steps.is_deleted = false;
        steps.size += 1 + step.fields.len();
        steps.latest.push_back(step);
        while steps.size > MAX_STEPS_AND_FIELDS
            && let Some(oldest) = steps.latest.pop_front()
        {
            steps.size -= 1 + oldest.fields.len();
        }
    }

    /// For each of a few of the loop's objects, the steps that change one of its fields, oldest first.
    pub(super) fn of_loop(&self, found: &Loop) -> Vec<Vec<&Step>> {
        let paths = found.fields.iter().map(|field| &field.path);
        let recorded: HashSet<u64> = paths
            .map(|path| digest(path.list().as_ref().unwrap_or(path)))
            .collect();
        let is_of_loop = |step: &&Step| {
            let mut fields = step.fields.iter();
            (recorded.is_empty() && step.fields.is_empty())
                || fields.any(|field| recorded.contains(&field.recorded_as))
        };
        let objects =
            (found.members.iter()).filter_map(|member| self.0.get(found.object_of(member).key()));
        let by_object = objects.map(|steps| Vec::from_iter(steps.latest.iter().filter(is_of_loop)));
        by_object
            .filter(|steps| !steps.is_empty())
            .take(SAMPLE)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::cast::*;

    #[test]
    fn objects_that_loop_and_are_deleted_do_not_add_up() {
        let mut cluster = with(&[]);
        for number in 0..20 {
            let object = widget(&number.to_string());
            cluster.create(OPERATOR, &object);
            for size in 0..10 {
                cluster.wait(7_000);
                cluster.patch(OPERATOR, &object, json!({"spec": {"size": size}}));
            }
            cluster.delete(&object);
            assert_eq!(cluster.stored_steps.0.values().count(), 1);
        }
    }
}
