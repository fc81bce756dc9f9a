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
        self.add(self.longest_gap(threshold, config), now);
        self.meets(threshold)
    }

    /// Once it is a loop, it ends as a loop does.
    pub fn longest_gap(&self, threshold: &Threshold, config: &LoopSettings) -> Span {
        if self.meets(threshold) {
            threshold.longest_gap.min(self.silence(config))
        } else {
            threshold.longest_gap
        }
    }

    /// When a table needs room, the runs that go on stay, and then the longest. The time of the last
    /// event is left out, so that of more runs than fit the same ones stay each time.
    pub fn priority(&self, longest_gap: Span, now: Time) -> (bool, u32) {
        (now - self.last <= longest_gap, self.count)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::START;
    use crate::util::BoundedMap;

    #[test]
    fn some_runs_keep_counting_where_more_take_turns_than_fit() {
        let longest_gap = Span::secs(3);
        let mut table = BoundedMap::<Streak, 64>::default();
        for write in 0..700 {
            let now = START + Span::millis(10 * write);
            let key = u64::from(write % 70);
            let streak = table.entry_or_default(key, |streak| streak.priority(longest_gap, now));
            streak.add(longest_gap, now);
        }
        assert_eq!(table.values().map(|streak| streak.count).max(), Some(10));
    }
}
