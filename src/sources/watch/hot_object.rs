//! An object that is written often, and its turns at a full watch.

use std::sync::Arc;

use super::resource::WatchedResource;
use crate::config::LoopSettings;
use crate::detect::{Pace, Streak};
use crate::model::ObjectId;
use crate::util::{Rate, Span, Time};

/// While others wait, a turn ends after this long or this many versions.
const STORM_TURN: Span = Span::secs(8);
const OTHER_TURN: Span = Span::secs(120);
const VERSIONS_PER_TURN: u32 = 40;
const OPENING: Span = Span::secs(2);
/// A loop is watched for this long after it is found, to see all of its writers and fields.
const AFTER_FINDING: Span = Span::secs(2);
/// A storm that has been named is only counted for this long, which spares the API server.
const STORM_REST: Span = Span::secs(20);

#[derive(Clone, Copy)]
struct Turn {
    started: Time,
    versions: u32,
    /// When the detector first found a loop in this turn.
    found: Option<Time>,
    versions_since_confirmed: u32,
    bytes: usize,
}

/// What the last turn found.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    NoLoop,
    SlowLoop,
    Storm,
}

pub struct HotObject {
    pub key: u64,
    pub resource: Arc<WatchedResource>,
    pub namespace: String,
    pub name: String,
    pub rate: Rate,
    pace: Pace,
    versions: Streak,
    /// Since it turned hot, or since its last turn.
    pub versions_waited: u32,
    /// It is renewed all the time, so only a storm is worth a look.
    is_heartbeat: bool,
    turn: Option<Turn>,
    last_turn_ended: Time,
    verdict: Verdict,
}

impl HotObject {
    /// `earlier` versions, from `first` on, have led up to the last of `pace`.
    pub fn new(
        resource: &Arc<WatchedResource>,
        id: ObjectId,
        first: Time,
        earlier: u8,
        pace: Pace,
        config: &LoopSettings,
    ) -> Self {
        let mut versions = Streak::default();
        versions.add(1, config.window, first);
        versions.add(1, config.window, pace.last());
        HotObject {
            key: id.key(),
            resource: resource.clone(),
            namespace: id.namespace.to_owned(),
            name: id.name.to_owned(),
            rate: Rate::new(first, earlier.into()),
            versions,
            versions_waited: 0,
            pace,
            is_heartbeat: config.heartbeat_kinds.contains(&resource.kind),
            turn: None,
            last_turn_ended: Time::EPOCH,
            verdict: Verdict::NoLoop,
        }
    }

    /// Returns whether the version is to be taken for one more of the object's loop.
    pub fn add_version(&mut self, config: &LoopSettings, now: Time) -> bool {
        self.pace.add(now);
        self.rate.add(1.0, now);
        self.versions.add(1, config.window, now);
        self.versions_waited = self.versions_waited.saturating_add(1);
        self.is_still_looping(config, now)
    }

    /// Its full watch has shown a version, which the detector may have found to be part of a loop.
    pub fn add_whole_version(&mut self, bytes: usize, is_in_loop: bool, now: Time) {
        let Some(turn) = &mut self.turn else {
            return;
        };
        turn.bytes = bytes;
        turn.versions = turn.versions.saturating_add(1);
        turn.versions_since_confirmed = turn.versions_since_confirmed.saturating_add(1);
        if is_in_loop {
            turn.found.get_or_insert(now);
            turn.versions_since_confirmed = 0;
        }
    }

    pub fn has_turn(&self) -> bool {
        self.turn.is_some()
    }

    /// Of the version that its full watch keeps.
    pub fn bytes(&self) -> usize {
        self.turn.map_or(0, |turn| turn.bytes)
    }

    /// Its full watch is new, and has not shown yet how large the object is.
    pub fn is_opening(&self, now: Time) -> bool {
        self.turn
            .is_some_and(|turn| turn.versions == 0 && now - turn.started < OPENING)
    }

    /// It has fallen out of its own rhythm, as a Pod does once it has started.
    fn has_gone_quiet(&self, config: &LoopSettings, now: Time) -> bool {
        now - self.versions.last > self.versions.silence(config)
    }

    /// When room is needed, those with a turn or a loop stay, and then storms.
    pub fn worth(&self, now: Time) -> (bool, bool, Time) {
        let is_looping = self.verdict != Verdict::NoLoop && now - self.pace.last() <= OTHER_TURN;
        (
            self.has_turn() || is_looping,
            self.is_storm(now),
            self.pace.last(),
        )
    }

    pub fn start_turn(&mut self, now: Time) {
        self.turn = Some(Turn {
            started: now,
            versions: 0,
            found: None,
            versions_since_confirmed: 0,
            bytes: 0,
        });
    }

    pub fn is_storm(&self, now: Time) -> bool {
        self.pace.is_storm(4, Span::secs(1), now)
    }

    pub fn wants_turn(&self, config: &LoopSettings, now: Time) -> bool {
        if self.turn.is_some() || self.resource.only.is_some() || self.resource.is_events() {
            return false;
        }
        if self.is_storm(now) {
            return self.verdict != Verdict::Storm || now - self.last_turn_ended >= STORM_REST;
        }
        !self.is_heartbeat
            && self.versions.last > self.last_turn_ended
            && !self.has_gone_quiet(config, now)
    }

    pub fn is_done(&self, waiting: Waiting, config: &LoopSettings, now: Time) -> bool {
        let Some(turn) = self.turn else {
            return false;
        };
        let lasted = now - turn.started;
        let is_named = turn.found.is_some_and(|found| now - found >= AFTER_FINDING);
        if self.is_storm(now) {
            let has_had_its_time = lasted >= STORM_TURN.max(config.min_duration.times(1.5));
            // A slow loop that has turned into a storm is watched until its new pace is known.
            let is_measured = self.pace.is_storm(4, config.min_duration, now);
            return (is_named && is_measured) || (waiting.storms > 0 && has_had_its_time);
        }
        let has_had_its_share = is_named
            || lasted >= OTHER_TURN
            || turn.versions >= VERSIONS_PER_TURN
            || self.has_gone_quiet(config, now);
        now - self.pace.last() > config.window || (waiting.others > 0 && has_had_its_share)
    }

    pub fn end_turn(&mut self, now: Time) {
        let Some(turn) = self.turn.take() else {
            return;
        };
        self.last_turn_ended = now;
        self.versions_waited = 0;
        let is_looping = turn.found.is_some() && turn.versions_since_confirmed <= 8;
        if is_looping && self.is_storm(now) {
            self.verdict = Verdict::Storm;
        } else if is_looping {
            self.verdict = Verdict::SlowLoop;
        } else if turn.versions >= 8 {
            self.verdict = Verdict::NoLoop;
        }
    }

    /// Whether a version that is not seen whole can be taken for one more of its loop.
    fn is_still_looping(&self, config: &LoopSettings, now: Time) -> bool {
        if let Some(turn) = self.turn {
            let has_had_time = now - turn.started > config.min_duration_for_people().times(1.2)
                && turn.versions >= VERSIONS_PER_TURN;
            if turn.found.is_some() || has_had_time {
                return false;
            }
        }
        match self.verdict {
            Verdict::NoLoop => false,
            Verdict::SlowLoop => true,
            Verdict::Storm => self.is_storm(now),
        }
    }
}

/// How many objects want a turn that there is no room for.
#[derive(Clone, Copy, Default)]
pub struct Waiting {
    pub storms: usize,
    pub others: usize,
}
