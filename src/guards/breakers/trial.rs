//! Before it skips a slow write on many objects, a pod tries that on a few.
//!
//! If their writer runs on a timer, only those few lose a beat.

use super::plan::Skipping;
use super::sightings::{Rhythm, Sighting, Sightings};
use super::skipper::FASTEST_HEARTBEAT;
use crate::config::LoopSettings;
use crate::util::{Span, Time};

const OBJECTS: usize = 4;
/// An object has gone quiet if it is not written for so many of its gaps.
const GAPS_OF_QUIET: f64 = 1.5;
/// For an API server or a writer that stalls for a moment.
const SLACK: Span = Span::secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Verdict {
    #[default]
    Open,
    WakesItself,
    RunsOnATimer,
}

struct Tried {
    object: u64,
    skipped: Time,
    has_come_back: bool,
}

#[derive(Default)]
pub struct Trial {
    writers: Sightings,
    tried: Vec<Tried>,
    verdict: Verdict,
}

impl Trial {
    /// Whether the writer has made the loop's write three times in a row, on any of its objects.
    pub fn knows_writer(
        &mut self,
        sighting: Sighting,
        plan: &Skipping,
        config: &LoopSettings,
    ) -> bool {
        let rhythm = Rhythm {
            gap: plan.gap,
            longest_gap: config.max_gap,
            learns_pauses: false,
        };
        self.writers.add(sighting, rhythm)
    }

    /// Whether a write of this object may be skipped.
    pub fn allows(&mut self, object: u64, plan: &Skipping, now: Time) -> bool {
        if let Some(tried) = self.tried.iter_mut().find(|tried| tried.object == object) {
            tried.has_come_back |= now - tried.skipped > FASTEST_HEARTBEAT;
        }
        let time_to_tell = plan.gap.times(GAPS_OF_QUIET) + SLACK;
        let has_waited = self
            .tried
            .last()
            .is_some_and(|last| now - last.skipped > time_to_tell);
        if self.verdict == Verdict::Open && has_waited {
            let came_back = self
                .tried
                .iter()
                .filter(|tried| tried.has_come_back)
                .count();
            self.verdict = if 2 * came_back < self.tried.len() {
                Verdict::WakesItself
            } else {
                Verdict::RunsOnATimer
            };
        }
        match self.verdict {
            _ if plan.is_urgent() => true,
            Verdict::Open => {
                self.tried.len() < OBJECTS || self.tried.iter().any(|tried| tried.object == object)
            }
            Verdict::WakesItself => true,
            Verdict::RunsOnATimer => false,
        }
    }

    pub fn note_skipped(&mut self, object: u64, now: Time) {
        if self.tried.len() < OBJECTS && self.tried.iter().all(|tried| tried.object != object) {
            self.tried.push(Tried {
                object,
                skipped: now,
                has_come_back: false,
            });
        }
    }

    pub fn has_found_heartbeat(&self) -> bool {
        self.verdict == Verdict::RunsOnATimer
    }
}
