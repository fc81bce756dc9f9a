//! One write, as far as its source knows it.

use serde::{Deserialize, Serialize};

use super::classify::Changes;
use super::ledger::Field;
use super::streaks::Streak;
use super::writer::Writer;
use crate::model::{Object, ObjectId};
use crate::util::Time;

pub struct Observation<'a> {
    pub object: ObjectId<'a>,
    /// The object as it was written, if that is known. Only its metadata is read.
    pub content: &'a Object<'a>,
    pub time: Time,
    /// Empty where the source cannot know it, as are `manager` and `pod`.
    pub user: &'a str,
    pub manager: &'a str,
    pub pod: &'a str,
    pub effect: Effect<'a>,
}

impl Observation<'_> {
    pub fn writer(&self) -> Writer {
        Writer::new(self.user, self.manager)
    }
}

pub enum Effect<'a> {
    Create,
    Delete,
    /// A request to evict a Pod, in an audit log.
    Evict,
    Update {
        /// The version that it replaced.
        old: &'a Object<'a>,
        changes: &'a Changes<'a>,
    },
    /// An update of an object that is not in the sample whose last versions are kept.
    Unsampled {
        /// The object's latest versions, this one included.
        versions: Streak,
    },
    /// An update in an audit log that has no bodies.
    Opaque {
        is_status: bool,
    },
    Attempts(Attempts<'a>),
}

/// Writes of which a watch shows nothing, or too little.
#[derive(Clone, Copy)]
pub struct Attempts<'a> {
    pub outcome: Outcome,
    pub writes: u32,
    /// Of limited rollouts, those that were no retries.
    pub different_writes: u32,
    /// They came between this time and that of the observation.
    pub since: Time,
    /// Of limited rollouts.
    pub fields: &'a [Field],
    /// They were seen only because a probe ran.
    pub is_probed: bool,
}

/// What became of an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// It was stored, so a watch counts it. The review only tells its user.
    Stored,
    NoOp,
    /// It was of a stale copy, and got 409.
    Conflict,
    /// A breaker made it wait, and then it was stored.
    Paced,
    Skipped,
    /// A key that it stripped was put back, on an object that has a breaker.
    Restored,
    /// Its trigger was not stored, since a value is held already.
    Dropped,
    /// The rollouts guard answered 429.
    Throttled,
    /// It was past the limit on template changes, and its value was stored as a held one.
    HeldPastLimit,
}

impl Outcome {
    /// Whether churnguard kept the write from being stored.
    pub fn is_stopped(self) -> bool {
        use Outcome::*;
        matches!(self, Skipped | Restored | Dropped | Throttled)
    }

    pub fn is_by_breaker(self) -> bool {
        matches!(self, Outcome::Paced | Outcome::Skipped | Outcome::Restored)
    }
}

impl Attempts<'_> {
    pub fn one(outcome: Outcome, time: Time) -> Self {
        Attempts {
            outcome,
            writes: 1,
            different_writes: 0,
            since: time,
            fields: &[],
            is_probed: false,
        }
    }
}
