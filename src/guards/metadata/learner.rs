//! Notices a key that keeps being stripped and put straight back.

use parking_lot::Mutex;

use super::marker::LEARNED_FOR;
use super::rules::LEARNED_KEY;
use crate::config::KeyMap;
use crate::guards::author::Author;
use crate::guards::guard::{Context, Stage};
use crate::json::{Node, differing_children};
use crate::model::{REVISION_KEY, Write, is_state_key};
use crate::util::{BoundedMap, Span, Time, digest};

const STRAIGHT_BACK: Span = Span::secs(10);
const ROUNDS_TO_LEARN: usize = 3;
const MAX_KEYS: usize = 7_000;
/// So that one write cannot flush the memory.
const MAX_KEYS_PER_WRITE: usize = 32;

#[derive(Default)]
struct KeyHistory {
    stripped: Option<Time>,
    /// When the key was put straight back, newest first.
    rounds: [Option<Time>; ROUNDS_TO_LEARN],
}

impl KeyHistory {
    fn rounds_within(&self, span: Span, now: Time) -> usize {
        self.rounds
            .iter()
            .flatten()
            .filter(|at| now - **at < span)
            .count()
    }

    fn was_just_put_back(&self, now: Time) -> bool {
        self.rounds_within(STRAIGHT_BACK, now) > 0
    }

    /// Returns whether the key should be guarded from now on.
    fn put_back(&mut self, now: Time) -> bool {
        if self
            .stripped
            .take()
            .is_some_and(|at| now - at <= STRAIGHT_BACK)
        {
            self.rounds.rotate_right(1);
            self.rounds[0] = Some(now);
        }
        self.rounds_within(LEARNED_FOR, now) == ROUNDS_TO_LEARN && self.was_just_put_back(now)
    }
}

/// The keys of one write that writers are fighting over.
#[derive(Default)]
pub struct FoughtKeys {
    /// It puts these back for the third time.
    pub learned: Vec<(KeyMap, String)>,
    /// It strips these, though they were put straight back a moment ago.
    pub stripped_again: Vec<(KeyMap, String)>,
}

/// It is fed by `/mutate`, which may never reach the same process as `/validate`.
#[derive(Default)]
pub struct Learner(Mutex<BoundedMap<KeyHistory, MAX_KEYS>>);

impl Learner {
    /// A retry gets the same answer, and is not counted, since no strip comes between.
    pub fn observe(&self, write: &Write, context: &Context) -> FoughtKeys {
        let mut fought = FoughtKeys::default();
        if matches!(context.stage, Stage::Mutate | Stage::Simulate) && write.old.exists() {
            self.observe_map(KeyMap::Annotations, write, context, &mut fought);
            self.observe_map(KeyMap::Labels, write, context, &mut fought);
        }
        fought
    }

    fn observe_map(&self, map: KeyMap, write: &Write, context: &Context, fought: &mut FoughtKeys) {
        let (old, new) = match map {
            KeyMap::Labels => (write.old.labels, write.new.labels),
            _ => (write.old.annotations, write.new.annotations),
        };
        if old.raw() == new.raw() {
            return;
        }
        let mut stripped = 0;
        differing_children(old, new, &mut |step, before, after| {
            let key = step.key().unwrap_or_default();
            if !comes_or_goes(before, after)
                || !is_ordinary_key(key)
                || !is_worth_learning_from(write, context)
            {
                return;
            }
            let id = digest((write.old.uid.raw(), map, key));
            if after.exists() {
                if self.put_back(id, context.now) {
                    fought.learned.push((map, key.to_owned()));
                }
            } else if stripped < MAX_KEYS_PER_WRITE {
                stripped += 1;
                if self.strip(id, context.now) {
                    fought.stripped_again.push((map, key.to_owned()));
                }
            }
        });
    }

    /// Returns whether the key was put straight back a moment ago.
    fn strip(&self, id: u64, now: Time) -> bool {
        let priority =
            |history: &KeyHistory| (history.rounds_within(LEARNED_FOR, now), history.stripped);
        let mut histories = self.0.lock();
        let history = histories.entry_or_default(id, priority);
        history.stripped = Some(now);
        history.was_just_put_back(now)
    }

    /// Returns whether the key should be guarded from now on.
    fn put_back(&self, id: u64, now: Time) -> bool {
        let mut histories = self.0.lock();
        histories
            .get_mut(id)
            .is_some_and(|history| history.put_back(now))
    }
}

fn comes_or_goes(before: Node, after: Node) -> bool {
    before.exists() != after.exists()
}

fn is_worth_learning_from(write: &Write, context: &Context) -> bool {
    context.applies(LEARNED_KEY)
        && !write.is_dry_run
        && !write.is_stale()
        && matches!(
            context.author.get(),
            Author::Controller | Author::PossiblyTerraform
        )
}

/// Keys with rules of their own are neither matched by a glob nor learned.
pub fn is_ordinary_key(key: &str) -> bool {
    !is_state_key(key)
        && key != REVISION_KEY
        && key != "kubectl.kubernetes.io/last-applied-configuration"
}
