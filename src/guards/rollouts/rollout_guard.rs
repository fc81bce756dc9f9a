//! The guard itself. It holds where it can edit, and limits where it cannot.

use parking_lot::Mutex;

use super::budget::SharedBudget;
use super::hold::hold_or_pass;
use super::limits::Limits;
use super::own_write::{is_own_write, own_write_owners};
use super::situation::{RESTART_TRIGGER, RolloutContext, TEMPLATE_CHURN};
use super::state::RolloutState;
use super::triggers::{TemplateChange, Templates, TriggerChange};
use crate::config::Glob;
use crate::guards::author::Author;
use crate::guards::guard::{Context, Guard, Outcome, Stage};
use crate::json::{Edit, same};
use crate::model::{Action, ROLLOUT_STATE, Rule, Write};

pub struct RolloutGuard {
    budget: SharedBudget,
    limits: Mutex<Limits>,
}

impl RolloutGuard {
    pub fn new(budget: SharedBudget) -> Self {
        RolloutGuard {
            budget,
            limits: Mutex::default(),
        }
    }
}

impl Guard for RolloutGuard {
    fn rules(&self) -> &'static [Rule] {
        &[RESTART_TRIGGER, TEMPLATE_CHURN]
    }

    fn sees_every_write(&self) -> bool {
        true
    }

    fn has_sent(&self, write: &Write, context: &Context) -> bool {
        let template = context.kind.template();
        template.is_some_and(|template| is_own_write(write, template))
    }

    fn judge(&self, write: &Write, context: &Context) -> Outcome {
        let mut outcome = self.hold_or_limit(write, context);
        if context.stage == Stage::Mutate && self.has_sent(write, context) {
            outcome.owners = Some(own_write_owners(write));
        }
        outcome
    }
}

impl RolloutGuard {
    fn hold_or_limit(&self, write: &Write, context: &Context) -> Outcome {
        let Some(template) = context.kind.template() else {
            return Outcome::default();
        };
        match (&*write.subresource, context.stage) {
            _ if write.is_deleting() => return Outcome::default(),
            ("", _) => {}
            ("status", Stage::Mutate) => return keep_state_through_status(write),
            _ => return Outcome::default(),
        }
        if context.stage == Stage::Preview || !write.old.exists() {
            return Outcome::default();
        }
        let templates = Templates::of(write, template);
        if templates.old.raw() == templates.new.raw() && !may_change_state(write) {
            return Outcome::default();
        }
        let mut change = TemplateChange::of(&templates, &context.config.rollouts);
        if change == TemplateChange::Other && context.stage == Stage::Mutate && !has_state(write) {
            // Nothing is held that the rollout could carry, and `/validate` limits it.
            return Outcome::default();
        }
        if !context.author.get().may_be_patched() {
            tracing::debug!("Terraform's writes are never held or limited");
            return Outcome::default();
        }

        let mut rollout = RolloutContext::new(write, context, templates, &change, &self.budget);
        rollout.is_exempt |= match change {
            TemplateChange::Triggers(_) => !context.applies(RESTART_TRIGGER),
            _ => !context.applies(TEMPLATE_CHURN),
        };
        let mut limits = self.limits.lock();
        let is_never_refused = !rollout.refuses && is_held_if_too_soon(&change, context, &rollout);
        if is_never_refused && context.stage == Stage::Validate {
            return Outcome::default();
        }
        if is_never_refused
            && let Some(restart) = restart_past_limit(write, &change, &rollout, &mut limits)
        {
            rollout.rule = TEMPLATE_CHURN;
            change = TemplateChange::Triggers(restart);
        }
        if context.stage == Stage::Mutate {
            return hold_or_pass(write, &change, &rollout, &mut limits);
        }
        if is_never_refused && !matches!(change, TemplateChange::Triggers(_)) {
            return Outcome::default();
        }
        let wait = limits.judge(write, &change, &rollout);
        drop(limits);
        let mut finding = wait.and_then(|wait| match &change {
            TemplateChange::Triggers(changes) => Some(wait.refuse(write, changes, rollout.rule)),
            _ => wait.refuse_churn(write, &rollout),
        });
        // A simulation keeps no state on the object, so the limit stands in for the hold.
        if is_never_refused && let Some(finding) = &mut finding {
            finding.action = if rollout.holds {
                Action::Hold
            } else {
                Action::NotHeld
            };
        }
        Outcome {
            findings: finding.into_iter().collect(),
            ..Outcome::default()
        }
    }
}

/// Some controllers never retry a restart. A deploy tool does, and would show a hold as drift.
fn is_held_if_too_soon(
    change: &TemplateChange,
    context: &Context,
    rollout: &RolloutContext,
) -> bool {
    match change {
        TemplateChange::Triggers(_) => true,
        TemplateChange::Annotations(_) if rollout.author == Author::Controller => {
            !Glob::any(&context.config.loops.deploy_tools, &rollout.manager)
        }
        _ => false,
    }
}

/// The annotations that the write changes, if they are to be treated as triggers.
fn restart_past_limit(
    write: &Write,
    change: &TemplateChange,
    rollout: &RolloutContext,
    limits: &mut Limits,
) -> Option<Vec<TriggerChange>> {
    let TemplateChange::Annotations(restart) = change else {
        return None;
    };
    let is_own = RolloutState::sent_by_churnguard(write).is_some();
    if is_own || rollout.is_exempt || write.is_dry_run || write.is_stale() {
        return None;
    }
    let reaches_limit = limits.reaches_limit(write, rollout);
    // Another pod may have done the counting.
    let held = RolloutState::of(&write.old).and_then(|state| state.held);
    let is_held = held.is_some_and(|held| {
        let mut fields = restart.iter().map(|change| &change.field);
        fields.all(|field| held.change_of(field).is_some())
    });
    (reaches_limit || is_held).then(|| restart.clone())
}

fn has_state(write: &Write) -> bool {
    write.old.annotations.get(ROLLOUT_STATE).exists()
        || write.new.annotations.get(ROLLOUT_STATE).exists()
}

/// The write changes the state, or is an apply that may take a held change back.
fn may_change_state(write: &Write) -> bool {
    let Write { old, new, .. } = write;
    let changes_state = old.annotations.raw() != new.annotations.raw()
        && old.annotations.get(ROLLOUT_STATE).raw() != new.annotations.get(ROLLOUT_STATE).raw();
    changes_state || (write.field_manager.is_some() && old.annotations.get(ROLLOUT_STATE).exists())
}

/// Kubernetes' own kinds take annotations from a write to `status` too.
fn keep_state_through_status(write: &Write) -> Outcome {
    let stored = write.old.annotations.get(ROLLOUT_STATE);
    let mut outcome = Outcome::default();
    if !same(stored, write.new.annotations.get(ROLLOUT_STATE)) {
        outcome.edits.push(Edit::copy(RolloutState::path(), stored));
    }
    outcome
}
