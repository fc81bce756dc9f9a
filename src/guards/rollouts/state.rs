//! The `churnguard.dev/rollout` annotation. It is written in the same write as the change that it
//! describes, so it is exact across replicas and restarts.

use serde::{Deserialize, Serialize};

use super::triggers::{TemplateChange, TriggerChange};
use crate::config::Rollouts;
use crate::json::{Edit, Path};
use crate::names::ROLLOUT_STATE;
use crate::review::{Object, Write};
use crate::util::{Span, Time};

const FORMAT: u32 = 1;
/// Replicas' clocks may differ by this much before a time counts as future-dated.
const CLOCK_SKEW: Span = Span::secs(2);

/// How fast a workload has been restarting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restarted: Option<Time>,
    /// The wait after that restart. Zero after a quiet spell.
    pub interval: Span,
    /// When a trigger last got a new value.
    pub changed: Time,
}

impl Pace {
    /// How long the next restart must wait.
    pub fn wait(&self, config: &Rollouts, now: Time) -> Span {
        let restarted = self.restarted.filter(|at| *at <= now + CLOCK_SKEW);
        restarted.map_or(Span::ZERO, |at| (at + Pace::bounded(self.interval, config)) - now)
    }

    pub fn after_new_value(self, config: &Rollouts, now: Time) -> Self {
        let was_quiet = now - self.changed >= config.max_interval;
        Pace { changed: now, interval: if was_quiet { Span::ZERO } else { self.interval }, ..self }
    }

    pub fn after_restart(self, config: &Rollouts, now: Time) -> Self {
        Pace { restarted: Some(now), interval: Pace::bounded(self.interval.times(2.0), config), ..self }
    }

    fn bounded(interval: Span, config: &Rollouts) -> Span {
        interval.max(config.min_interval).min(config.max_interval)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub since: Time,
    pub changes: Vec<TriggerChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    v: u32,
    uid: String,
    /// The `resourceVersion` that it was written over, which tells our own earlier pass from a copy.
    basis: String,
    #[serde(flatten)]
    pub pace: Pace,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Held>,
}

impl State {
    pub fn path() -> Path<'static> {
        Path::of(&["metadata", "annotations", ROLLOUT_STATE])
    }

    pub fn over(stored: &Object, pace: Pace, held: Option<Held>) -> Self {
        let (uid, basis) = (stored.uid.text().into_owned(), stored.resource_version.text().into_owned());
        State { v: FORMAT, uid, basis, pace, held }
    }

    /// A stored object's state. A damaged one, or one copied from another object, is none.
    pub fn of(stored: &Object) -> Option<Self> {
        State::read(stored, stored)
    }

    /// The state on `carrier`, if it belongs to the object `stored`.
    pub(super) fn read(carrier: &Object, stored: &Object) -> Option<Self> {
        let state: State = serde_json::from_str(&carrier.annotations.get(ROLLOUT_STATE).as_str()?).ok()?;
        let is_sound = state.held.iter().flat_map(|held| &held.changes).all(TriggerChange::is_well_formed);
        (state.v == FORMAT && state.uid == stored.uid.text() && is_sound).then_some(state)
    }

    /// The state that `/mutate` put into this very write. One that the writer sent has an owner.
    pub(super) fn advanced_by(write: &Write) -> Option<Self> {
        if write.new.annotations.get(ROLLOUT_STATE).same(write.old.annotations.get(ROLLOUT_STATE)) {
            return None;
        }
        let state = State::read(&write.new, &write.old)?;
        let is_ours = state.basis == write.old.resource_version.text()
            && !crate::review::ownership::is_owned(&write.new, &State::path());
        is_ours.then_some(state)
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// What is held, less the triggers for which something newer has got past.
    pub fn still_held(&self, object: &Object) -> Option<Held> {
        let mut held = self.held.clone()?;
        held.changes.retain(|change| change.applies_to(object.root));
        (!held.changes.is_empty()).then_some(held)
    }

    /// The edits that apply what is held, or that only clear it if it has been overtaken.
    pub fn release(&self, stored: &Object, config: &Rollouts, now: Time) -> Vec<Edit> {
        let held = self.still_held(stored);
        let pace = if held.is_some() { self.pace.after_restart(config, now) } else { self.pace };
        let state = Edit::set_text(State::path(), &State::over(stored, pace, None).text());
        held.iter().flat_map(|held| &held.changes).map(TriggerChange::apply).chain([state]).collect()
    }

    /// Whether the write sets exactly the held values in the template. Other webhooks may have added
    /// to the rest of it.
    pub(super) fn is_released_by(write: &Write, change: &TemplateChange) -> bool {
        let TemplateChange::Triggers(changes) = change else { return false };
        let held = || State::of(&write.old)?.still_held(&write.old);
        write.field_manager.as_deref() == Some(crate::names::RELEASE_MANAGER)
            && held().is_some_and(|held| {
                held.changes.len() == changes.len() && changes.iter().all(|one| held.changes.contains(one))
            })
    }

    /// Each held value that the write replaces: its field, the former value and the new one.
    pub fn held_moves(write: &Write) -> Vec<TriggerChange> {
        let changes =
            |state: Option<State>| state.and_then(|state| state.held).map(|held| held.changes).unwrap_or_default();
        let (before, mut moves) = (changes(State::of(&write.old)), changes(State::read(&write.new, &write.old)));
        for change in &mut moves {
            if let Some(former) = before.iter().find(|former| former.field == change.field) {
                change.from.clone_from(&former.to);
            }
        }
        moves.retain(|change| change.from != change.to);
        moves
    }
}
