//! How long a watch waits before it is opened again.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::error::ApiError;

/// For whatever background work tries again. The jitter can double each pause.
pub const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(3))
    .with_jitter()
    .without_max_times();
const AFTER_A_REFUSAL: ExponentialBuilder = RETRIES
    .with_min_delay(Duration::from_secs(30))
    .with_max_delay(Duration::from_secs(150));
/// A watch that has lasted this long starts its backoff again.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

pub struct Reconnects {
    builder: ExponentialBuilder,
    pauses: ExponentialBackoff,
    pauses_after_refusal: ExponentialBackoff,
    opened: Instant,
}

impl Reconnects {
    pub fn up_to(longest_pause: Duration) -> Self {
        let builder = RETRIES.with_max_delay(longest_pause);
        Reconnects {
            builder,
            pauses: builder.build(),
            pauses_after_refusal: AFTER_A_REFUSAL.build(),
            opened: Instant::now(),
        }
    }

    /// Returns at once if the API server has ended a watch that had lasted.
    pub async fn pause_after(&mut self, outcome: &Result<(), ApiError>) {
        let has_lasted = self.opened.elapsed() > HEALTHY_AFTER;
        if has_lasted {
            self.pauses = self.builder.build();
        }
        if outcome.is_err() || !has_lasted {
            tokio::time::sleep(self.pauses.next().unwrap_or(HEALTHY_AFTER)).await;
        }
        self.opened = Instant::now();
    }

    pub async fn pause_after_refusal(&mut self) {
        tokio::time::sleep(self.pauses_after_refusal.next().unwrap_or(HEALTHY_AFTER)).await;
        self.opened = Instant::now();
    }
}
