//! How often something has happened lately.

use super::time::{Span, Time};

/// The rate is that of about this much time.
const WINDOW: Span = Span::secs(60);

#[derive(Clone, Copy, Debug, Default)]
pub struct Rate {
    since: Time,
    events: f64,
}

impl Rate {
    /// `events` have happened after `since`.
    pub fn new(since: Time, events: f64) -> Self {
        Rate { since, events }
    }

    pub fn add(&mut self, events: f64, now: Time) {
        self.events += events;
        let elapsed = now - self.since;
        // A slow rhythm needs a few events to show.
        if elapsed > WINDOW && self.events > 8.0 {
            self.since = self.since + elapsed.times(0.5);
            self.events /= 2.0;
        }
    }

    /// To two decimals.
    pub fn per_minute(&self, now: Time) -> f64 {
        let elapsed = (now - self.since).max(Span::millis(1));
        (self.events * 6000.0 / elapsed.as_secs_f64()).round() / 100.0
    }
}
