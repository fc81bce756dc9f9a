//! Counts each of a live loop's writes once, whichever source has shown it.

use super::live::LiveLoop;
use super::record::{Member, Source};
use crate::config::LoopSettings;
use crate::loops::classify::Changes;
use crate::loops::observation::{Attempts, Effect, Observation, Outcome};
use crate::loops::streaks::Streak;
use crate::loops::thresholds::SHORTEST_SILENCE;
use crate::loops::writer::Writer;
use crate::model::{Action, ObjectId, Pattern};
use crate::util::{Span, Time, printable};

const MAX_PODS: usize = 4;
/// Unsampled writes keep a loop alive for this long after a sampled one has shown it.
const UNSAMPLED_FOR: Span = Span::secs(60);
/// Time for the next sampled writes to show the loop again.
const AFTER_UNSAMPLED: Span = Span::secs(15);

impl LiveLoop {
    /// Returns whether the object still takes part.
    fn count_for_member(&mut self, key: u64, writes: u32, now: Time) -> bool {
        let is_slowed = now < self.slowed_until;
        let is_suspect = self.is_suspect();
        let Some(live) = self
            .members
            .get_mut(&key)
            .filter(|live| now < live.ends || is_slowed || is_suspect)
        else {
            return false;
        };
        live.member.writes += u64::from(writes);
        live.last_write = now;
        true
    }

    /// Creates, no-ops or conflicts.
    pub fn count(&mut self, key: u64, observation: &Observation) {
        let now = observation.time;
        let (writes, since) = match &observation.effect {
            Effect::Attempts(attempts) => {
                self.record.is_probed = attempts.is_probed;
                (attempts.writes, attempts.since)
            }
            _ => (1, now),
        };
        self.is_just_confirmed = false;
        if !self.count_for_member(key, writes, now) {
            return;
        }
        let is_from_pods = self.record.source == Source::Admission;
        let last_write = self.tally.last_write;
        if is_from_pods && last_write > self.record.since && since - last_write > SHORTEST_SILENCE {
            // It was kept between two probes.
            self.record.is_estimate = true;
            self.tally.fill_gap(self.parties.found(), since);
        }
        self.note_size(observation);
        let writer = self.writer_of(observation);
        self.tally.add_many(&writer, writes, since, now);
        if is_from_pods {
            self.keep_until(key, now + SHORTEST_SILENCE);
        }
    }

    /// Of several objects, each takes part only for as long as it is written.
    fn keep_until(&mut self, key: u64, time: Time) {
        self.ends = self.ends.max(time);
        if let Some(live) = self.members.get_mut(&key) {
            live.ends = live.ends.max(time);
        }
    }

    pub fn keep_all_until(&mut self, time: Time) {
        self.ends = self.ends.max(time);
        self.members
            .values_mut()
            .for_each(|live| live.ends = live.ends.max(time));
    }

    fn note_size(&mut self, observation: &Observation) {
        let bytes = observation.content.root.raw().len() as u64;
        let usual = &mut self.record.object_bytes;
        // A log with no bodies has a stand-in at most.
        if observation.content.name.exists() {
            *usual = if *usual == 0 {
                bytes
            } else {
                (*usual * 7 + bytes) / 8
            };
        }
    }

    /// Whether the write of this object that has just been observed was one of its own.
    pub fn has_just_counted(&self, object: ObjectId, now: Time) -> bool {
        let is_member = match self.record.pattern {
            Pattern::Flood => self.members.values().any(|live| {
                let prefix = live.member.name.trim_end_matches('*');
                live.member.namespace == object.namespace && object.name.starts_with(prefix)
            }),
            _ => self.members.contains_key(&object.key()),
        };
        self.tally.last_write == now && self.record.is_of_kind(object) && is_member
    }

    fn writer_of(&mut self, observation: &Observation) -> Writer {
        let pods = &mut self.record.pods;
        if !observation.pod.is_empty() && pods.len() < MAX_PODS {
            let pod = printable(observation.pod, 253);
            if !pods.contains(&pod) {
                pods.push(pod);
            }
        }
        observation.writer()
    }

    /// A stored version of one of its objects. Its `changes` are not known from a log with no bodies.
    pub fn count_update(&mut self, key: u64, observation: &Observation, changes: Option<&Changes>) {
        let now = observation.time;
        let fields = changes.map_or(&[][..], |changes| &changes.fields);
        let of_loop = fields
            .iter()
            .find_map(|change| Some((change, self.record.field_at(&change.path)?.clone())));
        let is_alike = of_loop.is_some() || (self.record.fields.is_empty() && fields.is_empty());
        let is_party = self.parties.may_include(&observation.writer());
        let is_own = std::mem::take(&mut self.is_just_confirmed) || (is_alike && is_party);
        self.share_of_versions += (f64::from(u8::from(is_own)) - self.share_of_versions) / 16.0;
        let is_held = of_loop.as_ref().is_some_and(|(change, _)| change.is_held);
        self.has_held_values |= is_held;
        if self.has_held_values && (is_held || !is_own) {
            self.tally.add_other_version(now);
        }
        if !is_own || !self.count_for_member(key, 1, now) {
            return;
        }
        self.note_size(observation);
        if let Some(changes) = changes {
            self.other_fields.add(changes, &self.record);
        }
        let writer = self.writer_of(observation);
        if is_held {
            self.tally.add_stopped(&writer, 1, now, now);
            self.note_action(Action::Hold.name(), now);
        } else {
            self.tally
                .add_one(&writer, of_loop.as_ref().map(|(_, field)| field), now);
        }
    }

    /// A version that is taken for one of its own as often as the sampled ones were.
    pub fn count_unsampled(&mut self, key: u64, now: Time) {
        let is_confirmed = std::mem::take(&mut self.is_just_confirmed);
        self.uncounted_share += if is_confirmed {
            1.0
        } else {
            self.share_of_versions
        };
        if self.uncounted_share < 1.0 {
            return;
        }
        self.uncounted_share -= 1.0;
        if !self.count_for_member(key, 1, now) {
            return;
        }
        self.record.is_estimate = true;
        self.tally.add_by_anyone(now);
        if now - self.confirmed <= UNSAMPLED_FOR
            && let Some(live) = self.members.get(&key)
        {
            self.keep_until(key, live.ends.max(now + AFTER_UNSAMPLED));
        }
    }

    /// An object that is written as often as the loop's own, by one of its writers, and never sampled.
    pub fn add_unsampled_member(&mut self, key: u64, observation: &Observation, versions: Streak) {
        let now = observation.time;
        let earlier = versions.count.saturating_sub(1);
        self.tally
            .add_earlier(self.parties.found(), earlier, versions.started, now);
        let live = self.add_member(key, Member::of(&observation.object.to_ref()), now);
        live.member.writes += u64::from(earlier);
        live.ends = now + AFTER_UNSAMPLED;
    }

    pub fn count_attempts(
        &mut self,
        key: u64,
        observation: &Observation,
        attempts: &Attempts,
        config: &LoopSettings,
    ) {
        let Attempts {
            outcome,
            writes,
            since,
            ..
        } = *attempts;
        let now = observation.time;
        self.is_just_confirmed = false;
        let writer = self.writer_of(observation);
        self.parties.add_reviewed(&writer, writes.into());
        let action = match outcome {
            Outcome::Paced => Action::Slow(Span::ZERO),
            Outcome::Skipped => Action::Absorb,
            Outcome::Restored => Action::Restore,
            Outcome::Dropped | Outcome::HeldPastLimit => Action::Hold,
            Outcome::Throttled => Action::Throttle(Span::ZERO),
            Outcome::Stored | Outcome::NoOp | Outcome::Conflict => return,
        };
        self.note_action(action.name(), since);
        self.stopped_or_paced
            .add_many(writes, since, config.window, now);
        let until = now + self.stopped_or_paced.silence(config);
        self.keep_until(key, until);
        if outcome.is_by_breaker() {
            self.slowed_until = until;
            self.record.was_slowed = true;
        }
        if outcome.is_stopped() {
            // A breaker's writes are all counted for its first object.
            self.count_for_member(key, if self.is_group { 0 } else { writes }, now);
            self.tally.add_stopped(&writer, writes, since, now);
        } else {
            self.tally.note_action(now);
        }
    }

    pub fn note_action(&mut self, action: &str, time: Time) {
        self.record.add_action(action);
        if !action.starts_with("would ") && action != Action::Warn.name() {
            self.record
                .acted_at
                .get_or_insert(time.max(self.record.since));
        }
    }
}
