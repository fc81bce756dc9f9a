//! Tells whether writes come at a storm's pace: two or more a second.

use super::streak::Streak;
use crate::loops::thresholds::{LONGEST_LEAD, STORM_PER_SECOND, Threshold, is_storm};
use crate::util::{Span, Time};

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// The writes since the pace was last lost.
    pub(super) streak: Streak,
    lead: f64,
    /// How long the streak was when it was last at full pace.
    kept_up_for: Span,
}

impl Pace {
    pub fn add(&mut self, now: Time) {
        self.lead = self.lead_at(now);
        if self.lead < 0.0 || !self.streak.is_running() {
            *self = Pace {
                lead: LONGEST_LEAD,
                ..Pace::default()
            };
        }
        self.streak.add(Span::secs(u32::MAX), now);
        self.lead = (self.lead + 1.0).min(LONGEST_LEAD);
        // A burst with a trickle after it has a high average too.
        let is_at_full_pace = self.lead >= LONGEST_LEAD - 0.5 && is_storm(self.streak.mean_gap());
        if is_at_full_pace {
            self.kept_up_for = self.streak.duration();
        }
    }

    /// Whether enough writes have kept the pace for long enough, and still do.
    pub fn meets(&self, threshold: &Threshold, now: Time) -> bool {
        self.streak.count >= threshold.writes
            && self.kept_up_for >= threshold.lasting.max(Span::millis(1))
            && self.lead_at(now) >= 0.0
    }

    fn lead_at(&self, now: Time) -> f64 {
        self.lead - (now - self.streak.last).as_secs_f64() * STORM_PER_SECOND
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loops::thresholds::Run;
    use crate::testing::{START, config};

    fn is_ever_a_storm(gaps: impl IntoIterator<Item = u32>) -> bool {
        let storm = Run::Storm.threshold(&config("").loops);
        let mut pace = Pace::default();
        let mut now = START;
        gaps.into_iter().any(|gap| {
            now = now + Span::millis(gap);
            pace.add(now);
            pace.meets(&storm, now)
        })
    }

    #[test]
    fn a_storm_keeps_two_a_second_for_long_enough() {
        let bursts = [2000, 10, 10, 10, 10, 10, 10, 10].repeat(4);
        let cases = [
            ("two a second", vec![520; 12], true),
            ("in bursts", bursts, true),
            (
                "after a slow start",
                [&[1000; 600][..], &[200; 40]].concat(),
                true,
            ),
            ("three in two seconds", vec![667; 600], false),
            (
                "a burst and a trickle",
                [&[30; 100][..], &[1000; 60]].concat(),
                false,
            ),
        ];
        for (name, gaps, expected) in cases {
            assert_eq!(is_ever_a_storm(gaps), expected, "{name}");
        }
    }
}
