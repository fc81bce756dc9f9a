//! The rollouts guard in `/mutate`: holds trigger changes, and keeps the state on the object.

use super::backoff::{BETWEEN_VALUES, Backoff};
use super::dropping::{Choice, HeldBack};
use super::limits::Limits;
use super::own_write::own_write_edits;
use super::situation::{
    KIND_IS_NOT_WATCHED, RESTART_TRIGGER, RolloutContext, TEMPLATE_CHURN, Wait, not_held,
};
use super::state::{Held, RolloutState};
use super::triggers::{TemplateChange, TriggerChange};
use crate::guards::guard::Outcome;
use crate::guards::note::Note;
use crate::json::{Edit, same};
use crate::model::{Action, Finding, Notice, OnLoop, ROLLOUT_STATE, Write, applies_field};
use crate::util::{Span, Time};

/// Two passes over one write are never further apart than the API server's longest webhook timeout.
const BETWEEN_PASSES: Span = Span::secs(30);
/// Larger values are no hashes, and would crowd the object's annotations.
const MAX_STATE_BYTES: usize = 16 << 10;

pub fn hold_or_pass(
    write: &Write,
    change: &TemplateChange,
    context: &RolloutContext,
    limits: &mut Limits,
) -> Outcome {
    if let Some(sent) = RolloutState::sent_by_churnguard(write) {
        return Outcome {
            edits: own_write_edits(write, change, sent, context.now),
            ..Outcome::default()
        };
    }
    let mut pass = Pass::new(write, context);
    match change {
        TemplateChange::None => pass.keep_state(),
        TemplateChange::Triggers(_) if write.is_dry_run => pass.keep_state(),
        TemplateChange::Triggers(changes) if !context.is_exempt => pass.triggers(changes, limits),
        _ => pass.other_change(),
    }
    pass.outcome
}

/// Whether an earlier pass could have got from the stored backoff to this one.
fn could_follow(backoff: Backoff, stored: Backoff, context: &RolloutContext) -> bool {
    let is_recent = |at: Time| at.distance_to(context.now) <= BETWEEN_PASSES;
    match backoff.restarted {
        Some(at) if backoff.restarted != stored.restarted => is_recent(at),
        _ => {
            let expected = Backoff {
                came_back: backoff.came_back,
                ..stored.after_new_value(context.config, backoff.changed)
            };
            backoff == stored || (is_recent(backoff.changed) && backoff == expected)
        }
    }
}

/// One call of `/mutate`. The API server may make a second about the same write.
struct Pass<'a> {
    write: &'a Write<'a>,
    context: &'a RolloutContext<'a>,
    stored: Option<RolloutState>,
    /// What an earlier pass over this write made of it.
    earlier: Option<RolloutState>,
    held: Option<Held>,
    /// The write takes back a change that was held.
    takes_back: bool,
    outcome: Outcome,
}

impl<'a> Pass<'a> {
    fn new(write: &'a Write<'a>, context: &'a RolloutContext<'a>) -> Self {
        let stored = RolloutState::of(&write.old);
        let stored_backoff = stored
            .as_ref()
            .map_or(Backoff::NEVER_RESTARTED, |stored| stored.backoff);
        let earlier = RolloutState::advanced_by(write)
            .filter(|state| could_follow(state.backoff, stored_backoff, context));
        let held = earlier
            .as_ref()
            .or(stored.as_ref())
            .and_then(|state| state.still_held(&write.old));
        let mut pass = Pass {
            write,
            context,
            stored,
            earlier,
            held,
            takes_back: false,
            outcome: Outcome::default(),
        };
        // After a first pass, the live value in the write is that pass's doing.
        if pass.earlier.is_none() && pass.held.is_some() && HeldBack::of(write).is_none() {
            pass.drop_what_is_taken_back();
        }
        pass
    }

    /// An apply that sets a trigger to its live value is newer than the held value. Reloader would not
    /// send its value again, so that one stays held.
    fn drop_what_is_taken_back(&mut self) {
        let Some(held) = &mut self.held else { return };
        let before = held.changes.len();
        held.changes.retain(|change| {
            let is_set_to_live_value = change.from.is_some()
                && change.applies_to(self.write.new.root)
                && applies_field(self.write, &change.field);
            !is_set_to_live_value || change.lands_with_suffix(self.context.config)
        });
        self.takes_back = held.changes.len() < before;
        self.held.take_if(|held| held.changes.is_empty());
    }

    fn stored_backoff(&self) -> Backoff {
        self.stored
            .as_ref()
            .map_or(Backoff::NEVER_RESTARTED, |state| state.backoff)
    }

    fn earlier_restart(&self) -> Option<Backoff> {
        self.earlier
            .as_ref()
            .map(|state| state.backoff)
            .filter(|backoff| backoff.restarted != self.stored_backoff().restarted)
    }

    fn write_state(&mut self, backoff: Backoff, held: Option<Held>) {
        self.outcome
            .edits
            .push(RolloutState::edit(&self.write.old, backoff, held));
    }

    /// A writer can neither strip the state, forge it nor roll it back.
    fn keep_state(&mut self) {
        if self.takes_back {
            tracing::debug!(
                "the apply sets a trigger back to its live value, so its held value is dropped"
            );
            return self.write_state(self.stored_backoff(), self.held.clone());
        }
        let Write { old, new, .. } = self.write;
        let stored_text = old.annotations.get(ROLLOUT_STATE);
        let is_held_earlier = self
            .earlier
            .as_ref()
            .is_some_and(|state| state.held.is_some())
            && self.earlier_restart().is_none();
        if is_held_earlier || same(stored_text, new.annotations.get(ROLLOUT_STATE)) {
            return;
        }
        match &self.stored {
            Some(stored) if stored.held.is_some() && self.held.is_none() => {
                self.write_state(stored.backoff, None)
            }
            // A copy from another object means nothing here, and whoever syncs it may keep it.
            None if RolloutState::read(new, old).is_none() => {}
            _ => self
                .outcome
                .edits
                .push(Edit::copy(RolloutState::path(), stored_text)),
        }
    }

    /// The rollout happens anyway, so it carries the held values that the write does not overrule.
    fn take_along(&mut self) {
        let new = self.write.new.root;
        if !self.context.templates.new.exists() {
            return;
        }
        for change in self
            .held
            .iter()
            .flat_map(|held| &held.changes)
            .filter(|change| change.applies_to(new))
        {
            self.outcome
                .edits
                .push(change.landing(self.context.config).apply());
            let problem = format!("this rollout carries the held {}", change.name());
            let finding = Finding::new(
                RESTART_TRIGGER,
                Action::Release,
                change.field.clone(),
                problem,
                "",
            );
            self.outcome
                .findings
                .push(finding.with_notice(Notice::Never));
        }
    }

    fn restart(&mut self, backoff: Backoff) {
        let RolloutContext { config, now, .. } = *self.context;
        self.take_along();
        self.write_state(
            self.earlier_restart()
                .unwrap_or_else(|| backoff.after_restart(config, now)),
            None,
        );
    }

    fn other_change(&mut self) {
        self.take_along();
        match (&self.earlier, &self.stored) {
            (Some(state), _) | (_, Some(state @ RolloutState { held: Some(_), .. })) => {
                self.write_state(state.backoff, None)
            }
            _ => self.keep_state(),
        }
    }

    fn triggers(&mut self, changes: &[TriggerChange], limits: &mut Limits) {
        let Pass { write, context, .. } = *self;
        let RolloutContext { config, now, .. } = *context;
        let is_resent = self
            .held
            .as_ref()
            .is_some_and(|held| changes.iter().all(|change| held.changes.contains(change)));
        if is_resent && context.holds && self.earlier_restart().is_none() {
            let backoff = self
                .earlier
                .as_ref()
                .map_or(self.stored_backoff(), |state| state.backoff);
            let wait = backoff.wait(config, now);
            let wait = if wait > Span::ZERO {
                Wait::Interval(wait)
            } else {
                Wait::Budget(wait)
            };
            return self.hold_without_storing(changes, wait);
        }

        let mut backoff = self.stored_backoff();
        if context.refuses
            && let Some(refused) = limits.last_refused(write)
        {
            // A refusal stores nothing, yet the workload was not quiet.
            backoff.changed = backoff.changed.max(refused);
        }
        let mut backoff = backoff.after_new_value(config, now);
        if self.earlier_restart().is_some() || write.is_stale() {
            return self.restart(backoff);
        }
        let Some(wait) = context.admit(write, backoff, context.holds) else {
            return self.restart(backoff);
        };
        if context.refuses {
            limits.note_refused(write, changes, now);
            self.keep_state();
            let refusal = wait.refuse(write, changes, context.rule);
            return self.outcome.findings.push(refusal);
        }
        if !context.holds {
            return self.restart_too_soon(backoff, changes, KIND_IS_NOT_WATCHED);
        }
        match self.store_or_drop(changes, limits) {
            Choice::Store => {}
            Choice::StoreSinceWriterCameBack => backoff.came_back = Some(now),
            Choice::Refuse => {
                self.keep_state();
                let refusal = Wait::Interval(BETWEEN_VALUES).refuse(write, changes, context.rule);
                return self.outcome.findings.push(refusal);
            }
            Choice::Drop => {
                tracing::debug!("the value is dropped, and the one that is held stands in for it");
                return self.hold_without_storing(changes, wait);
            }
        }

        let held = Held::with(self.held.clone(), changes, now);
        let state = RolloutState::over(&write.old, backoff, Some(held)).text();
        if state.len() > MAX_STATE_BYTES {
            return self.restart_too_soon(backoff, changes, "the values exceed 16 KiB");
        }
        self.outcome
            .edits
            .push(Edit::set_text(RolloutState::path(), &state));
        self.hold(
            changes,
            wait,
            (context.rule == TEMPLATE_CHURN).then_some(OnLoop::PastLimit),
        );
    }

    /// A refusal would lose the restart, since Reloader and others never send it again.
    fn restart_too_soon(&mut self, backoff: Backoff, changes: &[TriggerChange], cause: &str) {
        self.restart(backoff);
        let finding = not_held(self.write, changes, self.context.rule, cause);
        self.outcome.findings.push(finding);
    }

    fn store_or_drop(&self, changes: &[TriggerChange], limits: &mut Limits) -> Choice {
        let Pass { write, context, .. } = *self;
        let Some(stored) = &self.stored else {
            return Choice::Store;
        };
        let all_changes = write.new.changes_from(&write.old).changes;
        let is_stored_anyway = all_changes.iter().any(|change| {
            !change.path.starts_with(context.templates.path) && change.path != RolloutState::path()
        });
        if is_stored_anyway || self.takes_back || self.earlier.is_some() {
            return Choice::Store;
        }
        let drops = limits.drops_of(write);
        drops.choose(write, changes, stored, context.config, context.now)
    }

    fn hold_without_storing(&mut self, changes: &[TriggerChange], wait: Wait) {
        self.keep_state();
        self.outcome.edits.push(HeldBack {}.attach());
        self.hold(changes, wait, Some(OnLoop::Dropped));
    }

    fn hold(&mut self, changes: &[TriggerChange], wait: Wait, on_loop: Option<OnLoop>) {
        let write = self.write;
        self.outcome.edits.extend(
            changes
                .iter()
                .map(|change| change.revert(write.old.root, write.new.root)),
        );
        let finding = wait.hold(write, changes, self.context.rule);
        self.outcome.findings.push(Finding { on_loop, ..finding });
    }
}
