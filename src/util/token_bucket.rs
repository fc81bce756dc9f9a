//! A token bucket.

use super::time::{Span, Time};

/// The rate and capacity are arguments rather than fields, since a reload can change them.
#[derive(Clone, Copy, Debug)]
pub struct TokenBucket {
    tokens: f64,
    filled: Time,
}

impl Default for TokenBucket {
    fn default() -> Self {
        TokenBucket::full(Time::EPOCH)
    }
}

impl TokenBucket {
    pub fn full(now: Time) -> Self {
        TokenBucket {
            tokens: f64::INFINITY,
            filled: now,
        }
    }

    pub fn empty(now: Time) -> Self {
        TokenBucket {
            tokens: 0.0,
            filled: now,
        }
    }

    pub fn refill(&mut self, per_second: f64, capacity: f64, now: Time) {
        self.tokens = (self.tokens + (now - self.filled).as_secs_f64() * per_second).min(capacity);
        self.filled = now;
    }

    pub fn give_back(&mut self) {
        self.tokens += 1.0;
    }

    /// Takes a token, or says how long it is until there is one.
    pub fn take(&mut self, per_second: f64, capacity: f64, now: Time) -> Result<(), Span> {
        self.refill(per_second, capacity, now);
        // Refills are sums of floats, and may fall short of a whole token by a rounding error.
        if self.tokens < 1.0 - 1e-9 {
            return Err(Span::from_secs_f64((1.0 - self.tokens) / per_second));
        }
        self.tokens -= 1.0;
        Ok(())
    }
}
