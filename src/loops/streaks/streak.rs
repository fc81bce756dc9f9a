//! A run of events with no long pause in it.

use crate::config::LoopSettings;
use crate::loops::thresholds::{GAPS_OF_SILENCE, SHORTEST_SILENCE, Threshold};
use crate::util::{Span, Time};

#[derive(Clone, Copy, Debug, Default)]
pub struct Streak {
    pub started: Time,
    pub last: Time,
    pub count: u32,
    /// The last two, in milliseconds. In a fight one side often answers at once.
    gaps: [u32; 2],
}

impl Streak {
    /// A gap that is longer than `longest_gap` starts the run again.
    pub fn add(&mut self, longest_gap: Span, now: Time) {
        self.add_many(1, now, longest_gap, now);
    }

    /// The first of the events came at `since`.
    pub fn add_many(&mut self, events: u32, since: Time, longest_gap: Span, now: Time) {
        if self.count == 0 || since - self.last > longest_gap {
            *self = Streak {
                started: since,
                last: since,
                ..Streak::default()
            };
        }
        let gap = (now - self.last).as_secs_f64() * 1000.0 / f64::from(events.max(1));
        self.gaps = [gap as u32, self.gaps[0]];
        self.last = self.last.max(now);
        self.count = self.count.saturating_add(events);
    }

    /// Adds an event, and returns whether the run meets the threshold.
    pub fn add_toward(&mut self, threshold: &Threshold, config: &LoopSettings, now: Time) -> bool {
        // Once it is a loop, it ends as a loop does.
        let longest_gap = if self.meets(threshold) {
            threshold.longest_gap.min(self.silence(config))
        } else {
            threshold.longest_gap
        };
        self.add(longest_gap, now);
        self.meets(threshold)
    }

    pub fn end(&mut self) {
        self.count = 0;
    }

    pub fn is_running(&self) -> bool {
        self.count > 0
    }

    pub fn duration(&self) -> Span {
        self.last - self.started
    }

    pub fn mean_gap(&self) -> Span {
        self.duration()
            .times(1.0 / f64::from(self.count.max(2) - 1))
    }

    pub fn meets(&self, threshold: &Threshold) -> bool {
        self.count >= threshold.writes
            && self.duration() >= threshold.lasting
            && self.mean_gap() <= threshold.longest_mean_gap
    }

    /// The silence after which a loop with this rhythm is over.
    pub fn silence(&self, config: &LoopSettings) -> Span {
        Span::millis(self.gaps[0].max(self.gaps[1]))
            .times(GAPS_OF_SILENCE)
            .min(config.window)
            .max(SHORTEST_SILENCE)
    }
}
