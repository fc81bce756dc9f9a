//! Notices a key that keeps being stripped and put straight back.

use super::canary::LEARNED_FOR;
use crate::config::KeyMap;
use crate::json::{Node, differing_children};
use crate::review::Write;
use crate::util::{Span, Table, Time, digest};

const STRAIGHT_BACK: Span = Span::secs(10);
const CYCLES: usize = 3;
const CAPACITY: usize = 7_000;
/// So that one write cannot flush the table.
const MAX_KEYS_PER_WRITE: usize = 32;

#[derive(Default)]
struct History {
    stripped: Option<Time>,
    /// When the key was put back, newest first.
    cycles: [Option<Time>; CYCLES],
}

impl History {
    fn cycles_within(&self, span: Span, now: Time) -> usize {
        self.cycles.iter().flatten().filter(|at| now - **at < span).count()
    }
}

/// What one write means, given those before it.
#[derive(Default)]
pub struct Lessons {
    /// Keys that it puts back for the third time.
    pub learned: Vec<(KeyMap, String)>,
    /// Keys that it strips, though they were put straight back a moment ago.
    pub stripped_again: Vec<(KeyMap, String)>,
}

/// It is fed by `/mutate`, which may never reach the replica that `/validate` does.
pub struct Learner(Table<History>);

impl Default for Learner {
    fn default() -> Self {
        Learner(Table::new(CAPACITY))
    }
}

impl Learner {
    /// A retry gets the same answer, and is not counted, since no strip comes between.
    pub fn observe(&mut self, write: &Write, now: Time) -> Lessons {
        let (old, new) = (&write.old, &write.new);
        let mut lessons = Lessons::default();
        for (map, old_map, new_map) in
            [(KeyMap::Annotations, old.annotations, new.annotations), (KeyMap::Labels, old.labels, new.labels)]
        {
            if !old.exists() || old_map.raw() == new_map.raw() {
                continue;
            }
            let mut stripped = 0;
            differing_children(old_map, new_map, |step, before: Node, after: Node| {
                let Some(key) = step.key().filter(|key| super::keys::is_ordinary(key)) else {
                    return;
                };
                let id = digest((old.uid.raw(), map, key));
                if !after.exists() && stripped < MAX_KEYS_PER_WRITE {
                    stripped += 1;
                    let worth = |history: &History| (history.cycles_within(LEARNED_FOR, now), history.stripped);
                    let history = self.0.entry(id, worth, History::default);
                    history.stripped = Some(now);
                    if history.cycles_within(STRAIGHT_BACK, now) > 0 {
                        lessons.stripped_again.push((map, key.to_owned()));
                    }
                } else if !before.exists()
                    && let Some(history) = self.0.get_mut(id)
                {
                    if history.stripped.take().is_some_and(|at| now - at <= STRAIGHT_BACK) {
                        history.cycles.rotate_right(1);
                        history.cycles[0] = Some(now);
                    }
                    if history.cycles_within(LEARNED_FOR, now) == CYCLES
                        && history.cycles_within(STRAIGHT_BACK, now) > 0
                    {
                        lessons.learned.push((map, key.to_owned()));
                    }
                }
            });
        }
        lessons
    }
}
