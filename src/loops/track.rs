//! The history of one field, one writer's no-ops or one name's creates, in a fixed size. Values and
//! writers are kept as fingerprints only.

use super::Pattern;
use crate::config::Loops;
use crate::util::{Span, Time};

/// Returns that come closer together than this are one burst, and count once.
const BETWEEN_RETURNS: Span = Span::secs(1);
/// The API server's own retries of a write are over well within this time.
const RETRIES_LAST: Span = Span::secs(2);
const SHORTEST_SILENCE: Span = Span::secs(10);

/// A run of events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Streak {
    pub started: Time,
    pub last: Time,
    pub count: u32,
}

impl Streak {
    fn add(&mut self, events: u32, longest_gap: Span, now: Time) {
        if self.count == 0 || now - self.last > longest_gap {
            (self.started, self.count) = (now, 0);
        }
        (self.last, self.count) = (now, self.count.saturating_add(events));
    }

    fn reaches(&self, count: u32, config: &Loops) -> bool {
        self.count >= count && self.last - self.started >= config.min_duration
    }
}

/// How much a field is expected to move by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Steady,
    /// `spec.replicas`, which one autoscaler takes up and down.
    Scaled,
    /// Status that follows pods as they come and go.
    Echoed,
}

/// One call's change of one field.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub old: u32,
    pub new: u32,
    pub writer: u32,
    /// Whoever owned the field before, if that was another manager.
    pub rival: Option<u32>,
    /// Of the stored object: its `resourceVersion`, its generation and its status.
    pub versions: Versions,
    pub place: Place,
    pub motion: Motion,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Versions {
    pub resource: u32,
    pub generation: u32,
    pub status: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Place {
    Spec,
    Scale,
    /// In the status subresource, where it describes one generation.
    Status,
    #[default]
    Elsewhere,
}

impl Step {
    /// Whether this field could have been stored since `last`. A status write does not show that.
    fn may_follow_a_store(&self, last: Versions) -> bool {
        let Versions { resource, generation, status } = self.versions;
        let has_moved = resource != last.resource;
        match self.place {
            Place::Spec if generation > 0 => generation != last.generation,
            Place::Status | Place::Scale => has_moved,
            _ => generation != last.generation || (has_moved && status == last.status),
        }
    }
}

/// A loop, as one track sees it.
pub struct Sighting {
    pub pattern: Pattern,
    pub streak: Streak,
    /// It is over if nothing more is seen for this long.
    pub silence: Span,
    pub writers: [u32; 2],
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Track {
    changes: Streak,
    /// Changes to values not seen before.
    novelties: Streak,
    last_return: Time,
    /// The longest recent pause, in milliseconds.
    pause: u32,
    returns: u32,
    /// Values that were really stored, newest first. A call's new value may never be.
    stored: [u32; 4],
    sent: u32,
    versions: Versions,
    place: Place,
    /// The last writer, and the last one before it that differed.
    writers: [u32; 2],
    novel_run: u8,
}

impl Track {
    /// When room is needed, what looks most like a loop stays.
    pub fn worth(&self, config: &Loops, now: Time) -> (u32, Time) {
        let is_live = now - self.changes.last <= config.window;
        let run = if now - self.novelties.last <= config.max_gap { self.novelties.count / 2 } else { 0 };
        (if is_live { self.returns.min(1000).saturating_mul(2).max(run) } else { 0 }, self.changes.last)
    }

    /// Whether this step is like the last, so that the other side of a fight may be unseen.
    pub fn is_repeat(&self, old: u32) -> bool {
        self.changes.count > 0 && self.stored[0] == old
    }

    pub fn change(&mut self, step: Step, config: &Loops, now: Time) -> Option<Sighting> {
        let gap = now - self.changes.last;
        let is_fast = gap <= config.max_gap;
        let is_repeat = self.is_repeat(step.old);
        // KEDA and its HPA hand a workload to each other through `scale`, at the pace of its load.
        let is_handover = step.place == Place::Scale && self.place == Place::Scale && !is_fast;
        let is_contested = self.changes.count > 0 && self.writers[0] != step.writer && !is_handover;
        let is_return;
        if is_repeat {
            // The field is where the last call found it. Either that call was not stored, or it was
            // and another replica saw it undone.
            let was_undone = step.new == self.sent && step.may_follow_a_store(self.versions) && gap >= RETRIES_LAST;
            let is_telling =
                step.motion == Motion::Steady || step.rival.is_some() || (step.motion == Motion::Scaled && is_fast);
            self.sent = step.new;
            if !was_undone || !is_telling {
                return None;
            }
            is_return = true;
        } else {
            let is_known = self.changes.count > 0 && gap <= config.window && self.stored.contains(&step.new);
            is_return = is_known
                && match step.motion {
                    Motion::Steady => true,
                    Motion::Scaled => is_contested || (is_fast && self.stored[0] == step.new),
                    Motion::Echoed => is_contested,
                };
            self.stored.rotate_right(1);
            self.stored[0] = step.old;
        }

        self.novel_run = if is_return { 0 } else { self.novel_run.saturating_add(1) };
        // One side of a fight may write a new value each time, so it takes two in a row to end it.
        let is_following_load = step.motion != Motion::Steady && !is_return && self.writers[1] == 0;
        let has_moved_on = self.novel_run >= 2
            || is_following_load
            || (step.place == Place::Status && step.versions.generation != self.versions.generation);
        if has_moved_on || gap > self.patience(self.is_fight(config), config) {
            (self.changes.count, self.returns, self.pause) = (0, 0, 0);
        }
        self.count(if is_repeat { 2 } else { 1 }, config, now);
        (self.sent, self.versions, self.place) = (step.new, step.versions, step.place);
        self.note_writer(step.rival.filter(|_| self.writers[1] == 0).unwrap_or(step.writer));
        self.note_writer(step.writer);

        if is_return {
            self.novelties.count = 0;
            if self.returns == 0 || now - self.last_return >= BETWEEN_RETURNS {
                (self.returns, self.last_return) = (self.returns.saturating_add(1), now);
            }
        } else if step.motion == Motion::Steady {
            self.novelties.add(1, config.max_gap, now);
        }
        if self.is_fight(config) {
            return Some(self.sighting(Pattern::Fight, self.changes, config));
        }
        self.novelties
            .reaches(config.hot_writes, config)
            .then(|| self.sighting(Pattern::HotWriter, self.novelties, config))
    }

    pub fn no_op(&mut self, writer: u32, config: &Loops, now: Time) -> Option<Sighting> {
        self.novelties.add(1, config.max_gap, now);
        (self.changes, self.writers) = (self.novelties, [writer, 0]);
        self.changes.reaches(config.no_op_writes, config).then(|| self.sighting(Pattern::NoOp, self.changes, config))
    }

    /// Also returns whether to look up what is stored: a create of a name that exists is admitted
    /// like any other, and fails only later.
    pub fn create(&mut self, uid: u32, writer: u32, config: &Loops, now: Time) -> (Option<Sighting>, bool) {
        if self.sent == uid && self.changes.count > 0 {
            return (None, false);
        }
        if now - self.changes.last > self.patience(self.changes.reaches(config.recreations, config), config) {
            (self.changes.count, self.pause) = (0, 0);
        }
        self.count(1, config, now);
        (self.sent, self.returns) = (uid, self.changes.count - 1);
        self.note_writer(writer);
        let should_ask = self.changes.count > 1 && now - self.last_return >= BETWEEN_RETURNS;
        if should_ask {
            self.last_return = now;
        }
        let is_loop = self.changes.reaches(config.recreations, config);
        (is_loop.then(|| self.sighting(Pattern::Recreate, self.changes, config)), should_ask)
    }

    /// If one object has outlived two creates of its name, they failed.
    pub fn found_stored(&mut self, uid: u32) {
        if self.stored[0] == uid {
            (self.changes.count, self.returns) = (0, 0);
        }
        self.stored[0] = uid;
    }

    fn count(&mut self, events: u32, config: &Loops, now: Time) {
        if self.changes.count > 0 {
            let gap = ((now - self.changes.last).as_secs_f64() * 1000.0) as u32;
            self.pause = gap.max(self.pause / 4 * 3);
        }
        self.changes.add(events, config.window, now);
    }

    fn note_writer(&mut self, writer: u32) {
        if self.writers[0] != writer {
            self.writers = [writer, self.writers[0]];
        }
    }

    /// A cycle is there and back, and the first change only starts one.
    fn is_fight(&self, config: &Loops) -> bool {
        self.returns >= config.fight_cycles
            && self.changes.reaches(config.fight_cycles.saturating_mul(2).saturating_add(1), config)
    }

    /// How long a streak survives with no event. Once it is a loop, its own rhythm says.
    fn patience(&self, is_loop: bool, config: &Loops) -> Span {
        if is_loop {
            Span::millis(self.pause).times(2.5).min(config.window).max(SHORTEST_SILENCE)
        } else {
            config.window
        }
    }

    fn sighting(&self, pattern: Pattern, streak: Streak, config: &Loops) -> Sighting {
        let silence = match pattern {
            Pattern::Fight | Pattern::Recreate => self.patience(true, config),
            Pattern::NoOp | Pattern::HotWriter => config.max_gap.max(SHORTEST_SILENCE),
        };
        Sighting { pattern, streak, silence, writers: self.writers }
    }
}
