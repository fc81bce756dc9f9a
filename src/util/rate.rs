//! Rates, as reports give them.

use super::time::Span;

pub fn hundredths(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}

/// A period of under a second says too little, and counts as a second.
pub fn per_minute(count: f64, period: Span) -> f64 {
    hundredths(count * 60.0 / period.max(Span::secs(1)).as_secs_f64())
}
