//! Which noise one pod keeps from being stored on one object.
//!
//! A skipped write wakes nobody, so a loop that its own writes drive ends at the first one.

use super::plan::{Skipping, is_only_order};
use super::sightings::{Rhythm, Sighting, Sightings};
use super::step::Step;
use crate::config::LoopSettings;
use crate::util::{Span, Time, digest};

/// Times and ids are skipped for this long from the first skipped write. The next one is stored.
const SKIPPED_FOR: Span = Span::secs(1);
/// A timer that is slower than this is a heartbeat.
pub const FASTEST_HEARTBEAT: Span = Span::millis(500);
/// Someone else's write may have woken the writer. If it comes back so often, that does not matter.
const BEATS_BESIDE_OTHER_WRITES: u8 = 3;
pub const HEARTBEAT_LEFT_FOR: Span = Span::secs(24 * 60 * 60);
/// An order that is sent so many times in a row is meant.
const SENDS_OF_A_MEANT_ORDER: u32 = 3;
/// A shuffle can look like that too, so each further order takes so many times as many sends.
const DOUBT_PER_ORDER: u32 = 4;

/// The time from a first skipped write on.
struct Window {
    opened: Time,
    version: u64,
    /// The pause before that write.
    gap: Span,
}

#[derive(Default)]
pub struct Skipper {
    sightings: Sightings,
    last_write: Time,
    window: Option<Window>,
    /// The version that the last write to be let through found. Further calls about it pass too.
    passed_version: Option<u64>,
    beats: u8,
    found_heartbeat: Option<Time>,
    last_order: u64,
    sends_of_last_order: u32,
    meant_order: Option<u64>,
    meant_orders: u32,
}

impl Skipper {
    /// `step` is noise that the plan covers. `is_known_writer` if its writer keeps making the loop's
    /// write on other objects. The error is why it is stored.
    pub fn judge(
        &mut self,
        step: &Step,
        sighting: Sighting,
        plan: &Skipping,
        is_known_writer: bool,
        config: &LoopSettings,
    ) -> Result<(), &'static str> {
        let is_order = is_only_order(step);
        let rhythm = Rhythm {
            gap: plan.gap,
            longest_gap: if is_order {
                config.window
            } else {
                config.max_gap
            },
            learns_pauses: is_order,
        };
        let pause = step.time - std::mem::replace(&mut self.last_write, step.time);
        let is_second_in_a_row =
            is_known_writer && !is_order && pause <= config.max_gap.max(plan.gap.times(2.0));
        if !self.sightings.add(sighting, rhythm) && !is_second_in_a_row {
            self.window = None;
            Err("its writer has not made the loop's write three times in a row")
        } else if is_order {
            self.judge_order(step)
        } else {
            self.judge_times(sighting, pause, plan)
        }
    }

    /// For a write that is not skipped, whatever it is.
    pub fn note_write(&mut self, time: Time) {
        self.last_write = time;
    }

    pub fn has_found_heartbeat(&self, now: Time) -> bool {
        self.found_heartbeat
            .is_some_and(|found| now - found < HEARTBEAT_LEFT_FOR)
    }

    fn judge_order(&mut self, step: &Step) -> Result<(), &'static str> {
        let order = digest(Vec::from_iter(step.fields.iter().map(|field| field.new)));
        if std::mem::replace(&mut self.last_order, order) != order {
            self.sends_of_last_order = 0;
        }
        self.sends_of_last_order = self.sends_of_last_order.saturating_add(1);
        let doubt = DOUBT_PER_ORDER.saturating_pow(self.meant_orders);
        let is_meant = self.sends_of_last_order >= SENDS_OF_A_MEANT_ORDER.saturating_mul(doubt);
        if is_meant && self.meant_order.replace(order) != Some(order) {
            self.meant_orders += 1;
        }
        if self.meant_order == Some(order) {
            return Err("its writer keeps sending this very order");
        }
        Ok(())
    }

    fn judge_times(
        &mut self,
        sighting: Sighting,
        pause: Span,
        plan: &Skipping,
    ) -> Result<(), &'static str> {
        let Sighting { version, time, .. } = sighting;
        if self.has_found_heartbeat(time) && plan.gap.max(pause) > FASTEST_HEARTBEAT {
            return Err("it is a heartbeat");
        }
        self.found_heartbeat = None;
        if self.passed_version == Some(version) {
            return Err("it was let through in an earlier call");
        }
        let window = self.window.get_or_insert(Window {
            opened: time,
            version,
            gap: pause,
        });
        let is_beat = window.opened < time
            && window.gap.min(pause) > FASTEST_HEARTBEAT
            && pause <= window.gap.times(3.0);
        if !is_beat && time - window.opened < SKIPPED_FOR {
            return Ok(());
        }
        self.beats = if is_beat {
            self.beats.saturating_add(1)
        } else {
            0
        };
        if is_beat && (window.version == version || self.beats >= BEATS_BESIDE_OTHER_WRITES) {
            self.found_heartbeat = Some(time);
        }
        self.window = None;
        self.passed_version = Some(version);
        Err("its writer has come back after a skipped write")
    }
}
