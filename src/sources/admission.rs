//! Observations from admission, which knows users and no-ops, and only the registered kinds.

use std::borrow::Cow;

use crate::config::Config;
use crate::detect::{
    Effect, FieldChange, FieldChanges, Observation, Update, Versions, changes_between, is_own_key,
};
use crate::guards::rollouts::{RolloutState, TriggerChange, is_dropped};
use crate::json::Change;
use crate::model::{ObjectId, Operation, ROLLOUT_STATE, Write, managed_fields};
use crate::util::Time;

/// What becomes of a write, as far as a webhook can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// `/validate` has let it through.
    Admitted,
    /// The API server is about to answer 409. Only `/mutate` sees such a write.
    Stale,
    /// churnguard has answered 429.
    Throttled,
}

pub struct ReviewedWrite<'a> {
    pub write: &'a Write<'a>,
    /// The write's own, except for `scale`, where it is the workload's.
    pub object: ObjectId<'a>,
    pub fate: Fate,
    pub time: Time,
}

impl<'a> ReviewedWrite<'a> {
    /// An observation borrows from the work of making it, so it is handed to `receive`.
    pub fn observe<T>(&self, config: &Config, receive: impl FnOnce(&Observation) -> T) -> T {
        let write = self.write;
        let deliver = |manager: &str, effect: Effect| {
            receive(&Observation {
                object: self.object,
                content: &write.new,
                time: self.time,
                user: &write.user,
                manager,
                pod: &write.pod,
                effect,
            })
        };
        let named = write.field_manager.as_deref();
        if write.operation == Operation::Create {
            let first = write.new.managers().next();
            return deliver(named.or(first.as_deref()).unwrap_or(""), Effect::Create);
        }
        if self.fate == Fate::Stale {
            return deliver(named.unwrap_or(""), Effect::Conflict);
        }

        let mut differences = changes_between(&write.old, &write.new);
        if differences.is_empty() && is_dropped(write) {
            return deliver(named.unwrap_or(""), Effect::Stopped { is_status: false });
        }
        if differences.is_empty() {
            return deliver(named.unwrap_or(""), Effect::NoOp);
        }
        let held = held_in_state(write, &differences);
        differences.retain(|change| !is_own_key(&change.path));
        let manager = self.manager(&differences);
        let mut changes = FieldChanges::new(differences, &write.old, &write.new, &config.loops);
        changes.add(
            held.iter()
                .map(|held| FieldChange::held(held.field.clone(), &held.from, &held.to)),
        );
        let is_past_limit = held
            .iter()
            .any(|held| !held.is_configured(&config.rollouts));
        if self.fate == Fate::Throttled || is_past_limit {
            return deliver(&manager, Effect::Throttled(changes));
        }

        let update = Update {
            subresource: &write.subresource,
            versions: Versions::of(&write.old),
            changes,
            previous_manager: &|field| {
                managed_fields::latest_owner(&write.old, field).map(Into::into)
            },
        };
        deliver(&manager, Effect::Update(update))
    }

    fn manager(&self, changes: &[Change]) -> Cow<'a, str> {
        let Write { old, new, .. } = self.write;
        if let Some(named) = &self.write.field_manager {
            return named.clone();
        }
        managed_fields::writers_entry(old, new, changes)
            .map_or(Cow::Borrowed(""), |entry| entry.get("manager").text())
    }
}

/// A held value keeps changing in the state annotation, and not in its own field.
fn held_in_state(write: &Write, changes: &[Change]) -> Vec<TriggerChange> {
    let is_state = |change: &Change| change.path.last().is_some_and(|key| key.is(ROLLOUT_STATE));
    if changes.iter().any(is_state) {
        RolloutState::held_moves(write)
    } else {
        Vec::new()
    }
}
