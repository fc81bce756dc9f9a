//! How long a workload waits between restarts, and how fast its triggers change.

use serde::{Deserialize, Serialize};

use crate::config::Rollouts;
use crate::util::{Span, Time};

/// The clocks of churnguard's pods may differ by this much before a time counts as future-dated.
const CLOCK_SKEW: Span = Span::secs(2);
/// Only changes that come closer together than this make the interval grow.
pub const QUIET_SPELL: Span = Span::secs(45);
/// Held values that come faster than this, so many in a row, may be their writer's answers to itself.
pub const BETWEEN_VALUES: Span = Span::millis(750);
const VALUES_IN_A_ROW: f64 = 12.0;
/// A writer that went on though nothing was stored is not suspected again for this long.
const CLEARED_FOR: Span = Span::secs(60);

/// How fast a workload has been restarting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backoff {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarted: Option<Time>,
    /// The wait after that restart. Zero after a quiet spell.
    pub interval: Span,
    /// When a trigger last got a new value.
    pub changed: Time,
    /// Each new value that is stored moves this on by [`BETWEEN_VALUES`].
    #[serde(default)]
    pub busy_until: Time,
    /// When the writer last sent new values though nothing had been stored to wake it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub came_back: Option<Time>,
}

impl Backoff {
    pub const NEVER_RESTARTED: Backoff = Backoff {
        restarted: None,
        interval: Span::ZERO,
        changed: Time::EPOCH,
        busy_until: Time::EPOCH,
        came_back: None,
    };

    /// How long the next restart must wait.
    pub fn wait(&self, config: &Rollouts, now: Time) -> Span {
        let restarted = self.restarted.filter(|at| *at <= now + CLOCK_SKEW);
        restarted.map_or(Span::ZERO, |at| {
            (at + Backoff::bounded(self.interval, config)) - now
        })
    }

    pub fn after_new_value(self, config: &Rollouts, now: Time) -> Self {
        let was_quiet = now - self.changed >= QUIET_SPELL.min(config.max_interval);
        Backoff {
            changed: now,
            interval: if was_quiet { Span::ZERO } else { self.interval },
            busy_until: (self.busy_until.max(now) + BETWEEN_VALUES)
                .min(now + BETWEEN_VALUES.times(VALUES_IN_A_ROW)),
            ..self
        }
    }

    /// Whether many values have come in a row.
    pub fn is_busy(&self, now: Time) -> bool {
        self.busy_until > now + BETWEEN_VALUES.times(VALUES_IN_A_ROW - 1.0)
    }

    /// Whether each held value may be the writer's answer to the version that stored the last one.
    pub fn may_be_waking_itself(&self, now: Time) -> bool {
        self.is_busy(now) && self.came_back.is_none_or(|at| now - at >= CLEARED_FOR)
    }

    pub fn after_restart(self, config: &Rollouts, now: Time) -> Self {
        Backoff {
            restarted: Some(now),
            interval: Backoff::bounded(self.interval.times(2.0), config),
            ..self
        }
    }

    pub fn bounded(interval: Span, config: &Rollouts) -> Span {
        interval.max(config.min_interval).min(config.max_interval)
    }
}
