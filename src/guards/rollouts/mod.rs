//! Spaces out the rollouts that restart triggers cause, and limits other template churn.

mod budget;
mod hold;
mod limit;
mod state;
#[cfg(test)]
mod tests;
mod triggers;

pub use budget::{Budget, Queue, Share};
pub use state::State;
pub use triggers::TemplateChange;

use parking_lot::Mutex;

use super::{Action, Finding, Outcome, Phase, Rule};
use crate::config::{RolloutAction, Rollouts};
use crate::json::{Change, Path};
use crate::names::{RELEASE_MANAGER, ROLLOUT_STATE};
use crate::review::Write;
use crate::util::text::list;
use crate::util::{Span, Time};
use triggers::TriggerChange;

pub struct Context<'a> {
    pub config: &'a Rollouts,
    pub template: &'a Path<'static>,
    /// There is a cluster through which a held change can be applied later.
    pub can_release: bool,
    /// The writer is never held or limited, though it cannot lose a held change either.
    pub is_exempt: bool,
    pub now: Time,
}

impl Context<'_> {
    pub fn holds(&self) -> bool {
        self.can_release && self.config.action == RolloutAction::Hold
    }

    fn exempts(&self, write: &Write) -> bool {
        let is_paused = || [write.old.spec, write.new.spec].iter().any(|spec| spec.get("paused").is_true());
        self.is_exempt || (write.group == "apps" && write.kind == "Deployment" && is_paused())
    }
}

/// What one replica remembers.
pub struct Memory {
    pub budget: Budget,
    limits: limit::Limits,
}

impl Memory {
    pub fn new(now: Time) -> Self {
        Memory { budget: Budget::new(now), limits: limit::Limits::default() }
    }
}

/// Whether [`judge`] can have anything to say. Most writes end here.
pub fn is_concerned(write: &Write, template: &Path) -> bool {
    let (old, new) = (&write.old, &write.new);
    let is_state_changed = || old.annotations.get(ROLLOUT_STATE).raw() != new.annotations.get(ROLLOUT_STATE).raw();
    old.exists()
        && (old.root.at(template).raw() != new.root.at(template).raw()
            || (old.annotations.raw() != new.annotations.raw() && is_state_changed()))
}

pub fn judge(write: &Write, context: &Context, phase: Phase, memory: &Mutex<Memory>) -> Outcome {
    let change = TemplateChange::of(write, context.template, context.config);
    let memory = &mut *memory.lock();
    match phase {
        Phase::Mutate => hold::judge(write, &change, context, memory),
        Phase::Validate => {
            Outcome { findings: limit::judge(write, &change, context, memory).into_iter().collect(), edits: Vec::new() }
        }
    }
}

/// Whether the write applies a held change and does nothing else.
pub fn is_release(write: &Write, template: &Path<'static>, config: &Rollouts) -> bool {
    let is_part = |change: &Change| change.path.starts_with(template) || change.path == State::path();
    write.field_manager.as_deref() == Some(RELEASE_MANAGER)
        && State::is_released_by(write, &TemplateChange::of(write, template, config))
        && write.new.changes_from(&write.old).changes.iter().all(is_part)
}

/// Why a restart must wait.
#[derive(Clone, Copy)]
enum Wait {
    Interval(Span),
    Budget(Span),
}

impl Wait {
    fn finding(self, write: &Write, changes: &[TriggerChange], is_held: bool) -> Finding {
        let names = list(changes.iter().map(TriggerChange::name), 2);
        let (wait, cause) = match self {
            Wait::Interval(wait) => (wait, "so soon after the last restart"),
            Wait::Budget(wait) => (wait, "while the cluster's restart budget is spent"),
        };
        let problem = format!("{} changes {names} {cause}", write.user);
        let advice = match (is_held, self) {
            (true, Wait::Interval(_)) => {
                format!("The newest value lands in {}, or now with `churnguard release`.", wait.rounded())
            }
            (true, Wait::Budget(_)) => {
                "The newest value lands in its turn, or now with `churnguard release`.".to_owned()
            }
            (false, _) => format!("Retry in {}, and find what keeps changing the config behind it.", wait.rounded()),
        };
        let action = if is_held { Action::Hold } else { Action::Throttle(wait) };
        let field = changes.first().map(|change| change.field.clone()).unwrap_or_default();
        Finding::new(Rule::RestartTrigger, action, field, problem, advice)
    }
}
