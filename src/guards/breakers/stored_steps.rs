//! The latest steps that the leader's watches have seen stored, for each object that is written often.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::step::{Step, Update};
use crate::config::Config;
use crate::detect::{Loop, Writer};
use crate::json::Change;
use crate::util::{BoundedMap, digest};

const MAX_OBJECTS: usize = 440;
/// Of one object. A step takes about as much memory as one of its fields.
const MAX_STEPS_AND_FIELDS: usize = 256;

#[derive(Default)]
struct Steps {
    latest: VecDeque<Step>,
    size: usize,
}

pub struct StoredSteps(BoundedMap<Steps>);

impl Default for StoredSteps {
    fn default() -> Self {
        StoredSteps(BoundedMap::new(MAX_OBJECTS))
    }
}

impl StoredSteps {
    /// `changes` are the update's, and `manager` is empty if the write left no trace of it.
    pub fn record(&mut self, update: &Update, changes: &[Change], manager: &str, config: &Config) {
        let Some(step) = update.step(changes, Writer::new("", manager, config), config) else {
            return;
        };
        let last_written = |steps: &Steps| steps.latest.back().map(|step| step.time);
        let steps = self
            .0
            .entry(update.object.key(), last_written, Steps::default);
        steps.size += 1 + step.fields.len();
        steps.latest.push_back(step);
        while steps.size > MAX_STEPS_AND_FIELDS
            && let Some(oldest) = steps.latest.pop_front()
        {
            steps.size -= 1 + oldest.fields.len();
        }
    }

    /// Those that change one of the loop's fields, oldest first.
    pub(super) fn of_loop(&self, found: &Loop) -> Vec<&Step> {
        let Some(steps) = self.0.get(found.object.key()) else {
            return Vec::new();
        };
        let fields = found.fields.iter().map(String::as_str);
        let lists = fields.clone().filter(|field| field.ends_with(']'));
        let lists = lists.filter_map(|item| Some(item.rsplit_once('[')?.0));
        let reported: HashSet<u64> = fields.chain(lists).map(digest).collect();
        (steps.latest.iter())
            .filter(|step| {
                step.fields
                    .iter()
                    .any(|field| reported.contains(&field.reported_as))
            })
            .collect()
    }
}
