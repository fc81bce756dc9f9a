//! The `churnguard.dev/rollout` annotation. It is written in the same write as the change that it
//! describes, so it is exact across pods and restarts.

use serde::{Deserialize, Serialize};

use super::backoff::Backoff;
use super::triggers::TriggerChange;
use crate::config::Rollouts;
use crate::json::{Edit, Path, same, to_json};
use crate::model::{Object, RELEASE_MANAGER, ROLLOUT_STATE, Write, managed_fields};
use crate::util::Time;

const STATE_FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub since: Time,
    pub changes: Vec<TriggerChange>,
}

impl Held {
    pub fn change_of(&self, field: &Path) -> Option<&TriggerChange> {
        self.changes.iter().find(|change| change.field == *field)
    }

    /// What was held, if anything, with `newer` in place of the changes of the same fields.
    pub fn with(former: Option<Held>, newer: &[TriggerChange], now: Time) -> Self {
        let mut held = former.unwrap_or(Held {
            since: now,
            changes: Vec::new(),
        });
        held.changes
            .retain(|older| newer.iter().all(|change| change.field != older.field));
        held.changes.extend_from_slice(newer);
        held
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RolloutState {
    v: u32,
    uid: String,
    /// The `resourceVersion` that it was written over, which tells our own earlier pass from a copy.
    basis: String,
    #[serde(flatten)]
    pub backoff: Backoff,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Held>,
}

impl RolloutState {
    pub fn path() -> Path<'static> {
        Path::of(&["metadata", "annotations", ROLLOUT_STATE])
    }

    pub fn over(stored: &Object, backoff: Backoff, held: Option<Held>) -> Self {
        let uid = stored.uid.text().into_owned();
        let basis = stored.resource_version.text().into_owned();
        RolloutState {
            v: STATE_FORMAT,
            uid,
            basis,
            backoff,
            held,
        }
    }

    /// A stored object's state. A damaged one, or one copied from another object, is none.
    pub fn of(stored: &Object) -> Option<Self> {
        RolloutState::read(stored, stored)
    }

    /// The state on `carrier`, if it belongs to the object `stored`.
    pub(super) fn read(carrier: &Object, stored: &Object) -> Option<Self> {
        let state: RolloutState =
            serde_json::from_str(&carrier.annotations.get(ROLLOUT_STATE).as_str()?).ok()?;
        let is_sound = state
            .held
            .iter()
            .flat_map(|held| &held.changes)
            .all(TriggerChange::is_well_formed);
        (state.v == STATE_FORMAT && state.uid == stored.uid.text() && is_sound).then_some(state)
    }

    /// The state that `/mutate` put into this very write. One that the writer sent has an owner.
    pub(super) fn advanced_by(write: &Write) -> Option<Self> {
        let state = RolloutState::new_in(write)?;
        (!managed_fields::is_owned(&write.new, &RolloutState::path())).then_some(state)
    }

    /// The state in a write of churnguard's own: a release, or putting the state back.
    pub(super) fn sent_by_churnguard(write: &Write) -> Option<Self> {
        if write.field_manager.as_deref() != Some(RELEASE_MANAGER) {
            return None;
        }
        RolloutState::new_in(write)
    }

    /// A state that was made for the very version that the write replaces.
    fn new_in(write: &Write) -> Option<Self> {
        if same(
            write.new.annotations.get(ROLLOUT_STATE),
            write.old.annotations.get(ROLLOUT_STATE),
        ) {
            return None;
        }
        RolloutState::read(&write.new, &write.old)
            .filter(|state| state.basis == write.old.resource_version.text())
    }

    pub fn belongs_to(&self, object: &Object) -> bool {
        self.uid == object.uid.text()
    }

    /// The edit that stores a state on this version of the object.
    pub fn edit(stored: &Object, backoff: Backoff, held: Option<Held>) -> Edit {
        Edit::set_text(
            RolloutState::path(),
            &RolloutState::over(stored, backoff, held).text(),
        )
    }

    pub fn text(&self) -> String {
        to_json(self)
    }

    /// What is held, less the triggers for which something newer has got past.
    pub fn still_held(&self, object: &Object) -> Option<Held> {
        let mut held = self.held.clone()?;
        held.changes.retain(|change| change.applies_to(object.root));
        (!held.changes.is_empty()).then_some(held)
    }

    /// Whether the pod template is where the held changes expect it. In another version of a custom
    /// resource it may not be.
    pub fn fits_shape_of(&self, object: &Object) -> bool {
        let has_place = |change: &TriggerChange| {
            let place = change.field.get(..change.field.len().saturating_sub(3));
            place.is_some_and(|place| object.root.at(place).exists())
        };
        self.held
            .iter()
            .flat_map(|held| &held.changes)
            .all(has_place)
    }

    /// Whether newer values have got past everything that is held.
    pub fn is_overtaken(&self, object: &Object) -> bool {
        self.fits_shape_of(object) && self.still_held(object).is_none()
    }

    /// The edits that apply what is held, or that only clear it if it has been overtaken.
    pub fn release(&self, stored: &Object, config: &Rollouts, now: Time) -> Vec<Edit> {
        let held = self.still_held(stored);
        let backoff = if held.is_some() {
            self.backoff.after_restart(config, now)
        } else {
            self.backoff
        };
        let changes = held.iter().flat_map(|held| &held.changes);
        changes
            .map(|change| change.landing(config).apply())
            .chain([RolloutState::edit(stored, backoff, None)])
            .collect()
    }
}
