//! Wall-clock time in milliseconds. Logic takes the time as an argument, so tests own the clock.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Time(i64);

impl Time {
    pub const EPOCH: Time = Time(0);

    pub fn now() -> Self {
        Timestamp::now().into()
    }

    pub const fn from_secs(secs: i64) -> Self {
        Time(secs.saturating_mul(1000))
    }

    pub const fn from_millis(millis: i64) -> Self {
        Time(millis)
    }

    pub fn before(self, span: Span) -> Self {
        Time(self.0.saturating_sub(span.0))
    }

    pub fn distance_to(self, other: Time) -> Span {
        self.max(other) - self.min(other)
    }

    pub fn as_secs(self) -> i64 {
        self.0 / 1000
    }
}

impl From<Timestamp> for Time {
    fn from(stamp: Timestamp) -> Self {
        Time(stamp.as_millisecond())
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        Timestamp::from_millisecond(time.0).unwrap_or(Timestamp::MAX)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.0}", Timestamp::from(*self))
    }
}

impl Add<Span> for Time {
    type Output = Time;

    fn add(self, span: Span) -> Time {
        Time(self.0.saturating_add(span.0))
    }
}

/// The time since `earlier`, or zero if that is later.
impl Sub for Time {
    type Output = Span;

    fn sub(self, earlier: Time) -> Span {
        Span(self.0.saturating_sub(earlier.0).max(0))
    }
}

/// A length of time that is never negative, written as `90s` or `1m30s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(i64);

impl Span {
    pub const ZERO: Span = Span(0);

    pub const fn millis(millis: u32) -> Self {
        Span(millis as i64)
    }

    pub const fn secs(secs: u32) -> Self {
        Span(secs as i64 * 1000)
    }

    pub fn from_secs_f64(secs: f64) -> Self {
        Span((secs * 1000.0).ceil().max(0.0) as i64)
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    pub fn times(self, factor: f64) -> Self {
        Span((self.0 as f64 * factor).max(0.0) as i64)
    }

    /// Rounded up to whole seconds, for people.
    pub fn rounded(self) -> Self {
        Span(self.0.saturating_add(999) / 1000 * 1000)
    }
}

impl Add for Span {
    type Output = Span;

    fn add(self, other: Span) -> Span {
        Span(self.0.saturating_add(other.0))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Duration::from_millis(span.0.unsigned_abs())
    }
}

/// Never less than zero.
impl Sub for Span {
    type Output = Span;

    fn sub(self, other: Span) -> Span {
        Span(self.0.saturating_sub(other.0).max(0))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&format!("{:#}", SignedDuration::from_millis(self.0)).replace(' ', ""))
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl std::str::FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let millis = text
            .parse::<SignedDuration>()
            .ok()
            .and_then(|span| i64::try_from(span.as_millis()).ok());
        (millis.filter(|millis| *millis >= 0).map(Span))
            .ok_or_else(|| format!("`{text}` is not a duration such as 500ms, 10s, 5m or 1h"))
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
