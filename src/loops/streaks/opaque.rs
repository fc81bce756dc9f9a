//! Follows updates whose content is not known, as in an audit log at level Metadata.
//!
//! Only the pace and the writers can be judged. A storm is a fight if its writers take turns.

use super::detection::{Detection, Sighting};
use super::pace::Pace;
use crate::loops::thresholds::Run;
use crate::loops::writer::LastWriters;
use crate::model::Pattern;
use crate::util::{BoundedMap, digest};

const MAX_STREAKS: usize = 3_500;

#[derive(Default)]
struct OpaqueStreak {
    pace: Pace,
    writers: LastWriters,
    /// How often the writer has changed, since one of them last went on alone.
    turns: u32,
}

#[derive(Default)]
pub struct OpaqueStreaks(BoundedMap<OpaqueStreak, MAX_STREAKS>);

impl OpaqueStreaks {
    pub fn add(&mut self, update: Sighting, is_status: bool) -> Option<Detection> {
        // It follows pods as they come and go.
        if is_status && update.writer.is_control_plane() {
            return None;
        }
        let now = update.now;
        let config = &update.config.loops;
        // A controller that answers each new spec in `status` is no rival of the spec's writer.
        let key = digest((update.object, is_status));
        let streak =
            (self.0).entry_or_default(key, |one| one.pace.streak.priority(config.max_gap, now));
        let is_new_turn = streak.writers.latest != update.writer;
        streak.pace.add(now);
        streak.writers.add(update.writer);
        streak.turns = match streak.writers.other {
            Some(_) => streak.turns.saturating_add(is_new_turn.into()),
            None => 0,
        };

        let storm = (Run::Storm.threshold(config)).for_people(streak.writers.are_people());
        if !streak.pace.meets(&storm, now) {
            return None;
        }
        let mut detection = Detection::by(update.writer, Pattern::HotWriter, streak.pace.streak);
        if streak.turns >= config.fight_cycles.saturating_mul(2) {
            detection.pattern = Pattern::Fight;
            detection.writers = streak.writers;
        } else if streak.turns > 0 {
            return None;
        }
        Some(detection)
    }
}
