//! The rollouts guard in `/mutate`: holds trigger changes, and keeps the state on the object.

use super::state::{Held, Pace, State};
use super::triggers::{TemplateChange, TriggerChange};
use super::{Context, Memory, Wait};
use crate::guards::{Action, Finding, Notice, Outcome, Rule};
use crate::json::Edit;
use crate::names::ROLLOUT_STATE;
use crate::review::Write;
use crate::util::{Span, Time};

/// Two passes over one write are never further apart than the API server's longest webhook timeout.
const BETWEEN_PASSES: Span = Span::secs(30);
/// Larger values are no hashes, and would crowd the object's annotations.
const MAX_STATE_BYTES: usize = 16 << 10;

pub fn judge(write: &Write, change: &TemplateChange, context: &Context, memory: &mut Memory) -> Outcome {
    let stored = State::of(&write.old);
    let earlier = State::advanced_by(write).filter(|state| {
        let pace = stored.as_ref().map(|stored| stored.pace).unwrap_or_default();
        could_follow(state.pace, pace, context)
    });
    let latest = earlier.as_ref().filter(|state| state.held.is_some()).or(stored.as_ref());
    let held = latest.and_then(|state| state.still_held(&write.old));
    let is_release = State::is_released_by(write, change);

    let mut pass = Pass { write, context, stored, earlier, held, outcome: Outcome::default() };
    match change {
        TemplateChange::None => pass.keep_state(),
        _ if is_release => pass.restart(pass.stored_pace()),
        TemplateChange::Triggers(_) if write.is_dry_run => pass.keep_state(),
        TemplateChange::Triggers(changes) if !context.exempts(write) => pass.triggers(changes, memory),
        _ => pass.other_change(),
    }
    pass.outcome
}

/// Whether an earlier pass could have got from the stored pace to this one.
fn could_follow(pace: Pace, stored: Pace, context: &Context) -> bool {
    let is_recent = |at: Time| (context.now - at).max(at - context.now) <= BETWEEN_PASSES;
    match pace.restarted.filter(|_| pace.restarted != stored.restarted) {
        Some(at) => is_recent(at),
        None => {
            pace == stored || (is_recent(pace.changed) && pace == stored.after_new_value(context.config, pace.changed))
        }
    }
}

struct Pass<'a> {
    write: &'a Write<'a>,
    context: &'a Context<'a>,
    stored: Option<State>,
    /// What an earlier pass over this write made of it.
    earlier: Option<State>,
    held: Option<Held>,
    outcome: Outcome,
}

impl Pass<'_> {
    fn stored_pace(&self) -> Pace {
        self.stored.as_ref().map(|state| state.pace).unwrap_or_default()
    }

    fn earlier_restart(&self) -> Option<Pace> {
        self.earlier.as_ref().map(|state| state.pace).filter(|pace| pace.restarted != self.stored_pace().restarted)
    }

    fn write_state(&mut self, pace: Pace, held: Option<Held>) {
        self.outcome.edits.push(Edit::set_text(State::path(), &State::over(&self.write.old, pace, held).text()));
    }

    /// A writer can neither strip the state, forge it nor roll it back.
    fn keep_state(&mut self) {
        let (old, new) = (&self.write.old, &self.write.new);
        let stored_text = old.annotations.get(ROLLOUT_STATE);
        let is_held_earlier =
            self.earlier.as_ref().is_some_and(|state| state.held.is_some()) && self.earlier_restart().is_none();
        if is_held_earlier || stored_text.same(new.annotations.get(ROLLOUT_STATE)) {
            return;
        }
        match &self.stored {
            Some(stored) if stored.held.is_some() && self.held.is_none() => self.write_state(stored.pace, None),
            // A copy from another object means nothing here, and whoever syncs it may keep it.
            None if State::read(new, old).is_none() => {}
            _ => self.outcome.edits.push(Edit::copy(State::path(), stored_text)),
        }
    }

    /// The rollout happens anyway, so it carries the held values that the write does not overrule.
    fn take_along(&mut self) {
        let new = self.write.new.root;
        if !new.at(self.context.template).exists() {
            return;
        }
        for change in self.held.iter().flat_map(|held| &held.changes).filter(|change| change.applies_to(new)) {
            self.outcome.edits.push(change.apply());
            let problem = format!("this rollout carries the held {}", change.name());
            let finding = Finding::new(Rule::RestartTrigger, Action::Release, change.field.clone(), problem, "");
            self.outcome.findings.push(finding.with_notice(Notice::Never));
        }
    }

    fn restart(&mut self, pace: Pace) {
        let Context { config, now, .. } = *self.context;
        self.take_along();
        self.write_state(self.earlier_restart().unwrap_or_else(|| pace.after_restart(config, now)), None);
    }

    fn other_change(&mut self) {
        self.take_along();
        match (&self.earlier, &self.stored) {
            (Some(state), _) | (_, Some(state @ State { held: Some(_), .. })) => self.write_state(state.pace, None),
            _ => self.keep_state(),
        }
    }

    fn triggers(&mut self, changes: &[TriggerChange], memory: &mut Memory) {
        let (write, context) = (self.write, self.context);
        let Context { config, now, .. } = *context;
        let is_resent =
            self.held.as_ref().is_some_and(|held| changes.iter().all(|change| held.changes.contains(change)));
        if is_resent && context.holds() && self.earlier_restart().is_none() {
            let pace = self.earlier.as_ref().map_or(self.stored_pace(), |state| state.pace);
            let wait = pace.wait(config, now);
            self.keep_state();
            return self.hold(changes, if wait > Span::ZERO { Wait::Interval(wait) } else { Wait::Budget(wait) });
        }

        let mut pace = self.stored_pace();
        // A refusal stores nothing, yet the workload was not quiet.
        pace.changed =
            pace.changed.max(memory.limits.last_refused(write).filter(|_| !context.holds()).unwrap_or_default());
        let pace = pace.after_new_value(config, now);
        let wait = match pace.wait(config, now) {
            _ if self.earlier_restart().is_some() || write.is_stale() => None,
            Span::ZERO => memory.budget.admit(write, config, context.holds(), now).err().map(Wait::Budget),
            wait => Some(Wait::Interval(wait)),
        };
        let Some(wait) = wait else { return self.restart(pace) };

        let mut held = self.held.clone().unwrap_or(Held { since: now, changes: Vec::new() });
        held.changes.retain(|older| changes.iter().all(|newer| newer.field != older.field));
        held.changes.extend_from_slice(changes);
        let state = State::over(&write.old, pace, Some(held)).text();
        if context.holds() && state.len() <= MAX_STATE_BYTES {
            self.outcome.edits.push(Edit::set_text(State::path(), &state));
            self.hold(changes, wait);
        } else {
            memory.limits.note_refused(write, changes, now);
            self.keep_state();
            self.outcome.findings.push(wait.finding(write, changes, false));
        }
    }

    fn hold(&mut self, changes: &[TriggerChange], wait: Wait) {
        let write = self.write;
        self.outcome.edits.extend(changes.iter().map(|change| change.revert(write.old.root, write.new.root)));
        self.outcome.findings.push(wait.finding(write, changes, true));
    }
}
