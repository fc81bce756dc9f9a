//! The rate of a loop's writes over about the last minute.

use std::collections::VecDeque;

use crate::util::{Span, Time, per_minute};

const WINDOW: Span = Span::secs(60);
/// A slow rhythm needs a few writes to show, however long ago they were.
const FEWEST_WRITES: f64 = 8.0;

#[derive(Clone, Debug, Default)]
pub struct Meter {
    since: Time,
    /// The writes of each second, with the time of the last.
    seconds: VecDeque<(Time, f64)>,
    writes: f64,
}

impl Meter {
    pub fn new(since: Time) -> Self {
        Meter {
            since,
            ..Meter::default()
        }
    }

    pub fn add(&mut self, writes: f64, now: Time) {
        self.writes += writes;
        match self.seconds.back_mut() {
            Some((last, sum)) if last.as_secs() >= now.as_secs() => {
                *last = now.max(*last);
                *sum += writes;
            }
            _ => self.seconds.push_back((now, writes)),
        }
        while let Some(&(oldest, sum)) = self.seconds.front()
            && now - oldest > WINDOW
            && self.writes - sum >= FEWEST_WRITES
        {
            self.seconds.pop_front();
            self.writes -= sum;
            self.since = oldest;
        }
    }

    /// Adds the part of these writes that falls into its time.
    pub fn add_spread(&mut self, writes: f64, from: Time, to: Time) {
        let within = if from < self.since {
            (to - self.since).as_secs_f64() / (to - from).as_secs_f64().max(0.001)
        } else {
            1.0
        };
        self.add(writes * within, to);
    }

    /// Takes in another object's writes.
    pub fn absorb(&mut self, other: &Meter) {
        if self.seconds.is_empty() {
            self.since = other.since;
        }
        self.add_spread(other.writes, other.since, other.last());
    }

    pub fn last(&self) -> Time {
        self.seconds.back().map_or(self.since, |(last, _)| *last)
    }

    pub fn measured_for(&self, until: Time) -> Span {
        until - self.since
    }

    /// To two decimals.
    pub fn per_minute(&self, until: Time) -> f64 {
        per_minute(self.writes, self.measured_for(until))
    }
}
