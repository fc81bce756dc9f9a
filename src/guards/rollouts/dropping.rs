//! Which held values are not stored.
//!
//! A held value is stored by the very write that sends it, in the state annotation, since churnguard
//! writes no value from a review by its own account. Each is therefore a new version, which wakes the
//! writer. In two cases a value is dropped instead. An earlier one is held by then, so the workload
//! still restarts after the last change.
//!
//! - Many values come in a row. A writer that wakes itself stops at the first that is dropped. Any
//!   other comes back, and its values are stored again.
//! - The trigger lands with a suffix, so its value does not matter, and it has been held for long.
//!
//! An annotation that is no trigger may mean something. Unless it is a time, it is never dropped.

use serde::{Deserialize, Serialize};

use super::backoff::BETWEEN_VALUES;
use super::state::RolloutState;
use super::triggers::TriggerChange;
use crate::config::Rollouts;
use crate::guards::note::Note;
use crate::model::Write;
use crate::util::{Span, Time, digest};

/// A writer that wakes itself may have one more wake-up in its queue.
const DROPS_ON_ONE_VERSION: u8 = 2;
const LONG_HOLD: Span = Span::secs(30);
/// During a long hold, this keeps the time of the last change fresh enough for the backoff.
const BETWEEN_STORED_VALUES: Span = Span::secs(10);

/// `/mutate` has taken trigger changes out of the write, and stores nothing in their place.
#[derive(Serialize, Deserialize)]
pub struct HeldBack {}

impl Note for HeldBack {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Store,
    /// The same, and the writer has shown that it does not wake itself.
    StoreSinceWriterCameBack,
    Drop,
    /// Too many have come in a row to store each, and this one must not be lost in silence.
    Refuse,
}

/// What one pod has last dropped of one workload's values.
#[derive(Default)]
pub struct Drops {
    version: u64,
    values: u64,
    count: u8,
    at: Time,
}

impl Drops {
    /// `changes` are all that the write changes, and are to be held.
    pub fn choose(
        &mut self,
        write: &Write,
        changes: &[TriggerChange],
        stored: &RolloutState,
        config: &Rollouts,
        now: Time,
    ) -> Choice {
        let Some(held) = stored.still_held(&write.old) else {
            return Choice::Store;
        };
        if !changes.iter().all(|change| change.only_restarts(config)) {
            return if stored.backoff.is_busy(now) {
                Choice::Refuse
            } else {
                Choice::Store
            };
        }
        let can_stand_in = changes.iter().all(|change| {
            held.change_of(&change.field).is_some_and(|stand_in| {
                !stand_in.lands_with_suffix(config) || stand_in.landing(config) != *stand_in
            })
        });
        if !can_stand_in {
            return Choice::Store;
        }
        if changes
            .iter()
            .all(|change| change.lands_with_suffix(config))
            && now - held.since >= LONG_HOLD
            && now - stored.backoff.changed < BETWEEN_STORED_VALUES
        {
            return Choice::Drop;
        }
        // A dropped value is not stored, so the backoff does not know that values still come in a row.
        let is_being_tested = self.count <= DROPS_ON_ONE_VERSION
            && self.at > stored.backoff.changed
            && now - self.at < BETWEEN_VALUES;
        if is_being_tested || stored.backoff.may_be_waking_itself(now) {
            let version = digest(write.old.resource_version.raw());
            self.test_writer(version, digest(changes), now)
        } else {
            Choice::Store
        }
    }

    fn test_writer(&mut self, version: u64, values: u64, now: Time) -> Choice {
        let count = match (version == self.version, values == self.values) {
            // A second call about one write.
            (true, true) => self.count,
            (true, false) => self.count.saturating_add(1),
            // It insists on the value that was dropped, as Wave does.
            (false, true) => return Choice::Store,
            (false, false) => 1,
        };
        *self = Drops {
            version,
            values,
            count,
            at: now,
        };
        if count <= DROPS_ON_ONE_VERSION {
            Choice::Drop
        } else {
            Choice::StoreSinceWriterCameBack
        }
    }
}
