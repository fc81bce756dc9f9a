//! The creates and deletes of one name, which find a `recreate`.

use super::detection::{Detection, Sighting};
use super::streak::Streak;
use crate::config::Glob;
use crate::loops::thresholds::Run;
use crate::loops::writer::{LastWriters, WriterKind};
use crate::model::Pattern;
use crate::util::Time;

#[derive(Clone, Copy, Debug, Default)]
pub struct NameStreak {
    pub creates: Streak,
    last_delete: Time,
    writers: LastWriters,
}

/// Whether its writer could well have deleted it, as a deploy tool does with a hook.
fn may_be_a_replacement(create: Sighting) -> bool {
    let config = &create.config.loops;
    let mut disposable = config.disposable_kinds.iter();
    create.writer.kind != WriterKind::Controller
        || Glob::any(&config.deploy_tools, create.observation.manager)
        || disposable.any(|kind| kind == create.observation.object.kind)
}

impl NameStreak {
    pub fn add_delete(&mut self, now: Time) {
        self.last_delete = now;
    }

    pub fn add_create(&mut self, create: Sighting) -> Option<Detection> {
        let config = &create.config.loops;
        let now = create.now;
        self.writers.add(create.writer);
        let mut threshold =
            (Run::Recreations.threshold(config)).for_people(self.writers.are_people());
        let follows_a_delete_at_once = now - self.last_delete <= config.max_gap;
        // No source sees who deletes. But a controller that at once puts an object back did not
        // want it gone.
        let undoes_a_delete = follows_a_delete_at_once && !may_be_a_replacement(create);
        let has_not_paused =
            follows_a_delete_at_once && self.last_delete - self.creates.last <= config.max_gap;
        if !undoes_a_delete && !has_not_paused {
            threshold.longest_gap = config.max_gap;
        }
        let is_loop = self.creates.add_toward(&threshold, config, now);
        is_loop.then(|| Detection {
            writers: self.writers,
            ..Detection::by(create.writer, Pattern::Recreate, self.creates)
        })
    }
}
