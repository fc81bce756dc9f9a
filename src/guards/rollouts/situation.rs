//! What both halves of the rollouts guard work from, and the finding that both make.

use std::borrow::Cow;

use super::backoff::Backoff;
use super::budget::SharedBudget;
use super::triggers::{TemplateChange, Templates, TriggerChange};
use crate::config::{RolloutAction, Rollouts};
use crate::guards::author::Author;
use crate::guards::guard::Context;
use crate::json::Path;
use crate::model::{Action, Finding, Rule, Write};
use crate::util::{Span, Time, list};

pub const RESTART_TRIGGER: Rule = Rule::new(
    "rollouts",
    "restart-trigger",
    "A restart trigger changes too soon",
);
pub const TEMPLATE_CHURN: Rule = Rule::new(
    "rollouts",
    "template-churn",
    "One writer keeps changing a pod template",
);

pub const KIND_IS_NOT_WATCHED: &str =
    "churnguard cannot watch this kind, and would not find the change again";

pub struct RolloutContext<'a> {
    pub config: &'a Rollouts,
    pub templates: Templates<'a>,
    /// The rule under which a change is held or refused.
    pub rule: Rule,
    /// A trigger that comes too soon is held.
    pub holds: bool,
    /// It gets 429, as the config or the install asks. With neither of the two, it passes.
    pub refuses: bool,
    /// The write is never held or limited, though it cannot lose a held change either.
    pub is_exempt: bool,
    pub author: Author,
    /// The field manager, where the limit on a writer's template changes needs it.
    pub manager: Cow<'a, str>,
    pub budget: &'a SharedBudget,
    pub now: Time,
}

impl<'a> RolloutContext<'a> {
    pub fn new(
        write: &Write<'a>,
        context: &Context<'a>,
        templates: Templates<'a>,
        change: &TemplateChange,
        budget: &'a SharedBudget,
    ) -> Self {
        let config = &context.config.rollouts;
        let is_paused = context.kind.is("apps", "Deployment")
            && [write.old.spec, write.new.spec]
                .iter()
                .any(|spec| spec.get("paused").is_true());
        let refuses = config.action == RolloutAction::Reject || !context.cluster.has_releaser;
        let may_be_a_restart = *change != TemplateChange::Other;
        RolloutContext {
            config,
            templates,
            rule: RESTART_TRIGGER,
            holds: !refuses && may_be_a_restart && (context.cluster.is_kind_watched)(),
            refuses,
            is_exempt: context.is_exempt || is_paused,
            author: context.author.get(),
            manager: match change {
                TemplateChange::None | TemplateChange::Triggers(_) => Cow::default(),
                _ => manager_behind(write, context, &templates),
            },
            budget,
            now: context.now,
        }
    }

    /// Why a restart must wait, if it must. If not, it has been charged to the budget.
    pub fn admit(&self, write: &Write, backoff: Backoff, can_queue: bool) -> Option<Wait> {
        let wait = backoff.wait(self.config, self.now);
        if wait > Span::ZERO {
            return Some(Wait::Interval(wait));
        }
        let admitted = self
            .budget
            .lock()
            .admit(write, self.config, can_queue, self.now);
        tracing::debug!(
            is_within_budget = admitted.is_ok(),
            "the workload's interval since its last restart is over"
        );
        admitted.err().map(Wait::Budget)
    }
}

fn manager_behind<'a>(
    write: &Write<'a>,
    context: &Context<'a>,
    templates: &Templates,
) -> Cow<'a, str> {
    if let Some(manager) = context.author.evident_manager() {
        return manager.into();
    }
    let changes = templates.diff().changes;
    let first_set = changes.iter().find(|change| change.new.exists());
    let field = first_set.map(|change| templates.path_of(&change.path));
    write.manager_of(field.as_deref())
}

/// Why a restart must wait, and for how long.
#[derive(Clone, Copy)]
pub enum Wait {
    Interval(Span),
    Budget(Span),
}

impl Wait {
    pub fn hold(self, write: &Write, changes: &[TriggerChange], rule: Rule) -> Finding {
        let advice = match self {
            Wait::Interval(wait) => format!(
                "The newest value lands in {}, or now with `churnguard release`.",
                wait.rounded()
            ),
            Wait::Budget(_) => {
                "The newest value lands in its turn, or now with `churnguard release`.".to_owned()
            }
        };
        self.finding(write, changes, rule, Action::Hold, advice)
    }

    pub fn refuse(self, write: &Write, changes: &[TriggerChange], rule: Rule) -> Finding {
        let (Wait::Interval(wait) | Wait::Budget(wait)) = self;
        let advice = format!(
            "Retry in {}, and find what keeps changing the config behind it.",
            wait.rounded()
        );
        self.finding(write, changes, rule, Action::Throttle(wait), advice)
    }

    /// For any change of the template other than a restart.
    pub fn refuse_churn(self, write: &Write, context: &RolloutContext) -> Option<Finding> {
        let (Wait::Interval(wait) | Wait::Budget(wait)) = self;
        let templates = context.templates;
        let changes = templates.diff().changes;
        let fields = list(
            changes.iter().map(|change| templates.path_of(&change.path)),
            2,
        );
        let manager = &context.manager;
        let who = if manager.is_empty() {
            write.user.to_string()
        } else {
            format!("{} ({manager})", write.user)
        };
        let is_reordered = changes.iter().all(|change| change.reordered);
        let what = if is_reordered {
            format!("only the order of {fields} changed")
        } else {
            format!("it changed {fields}")
        };
        let fix = if is_reordered {
            "have it sort that list"
        } else {
            "find why its desired state is unstable"
        };
        let problem = format!(
            "{who} keeps changing the pod template, and each change is a rollout; this time {what}"
        );
        let advice = format!(
            "Retry in {}, and {fix}. Other writers are not limited.",
            wait.rounded()
        );
        Some(Finding::new(
            TEMPLATE_CHURN,
            Action::Throttle(wait),
            templates.path_of(&changes.first()?.path),
            problem,
            advice,
        ))
    }

    fn finding(
        self,
        write: &Write,
        changes: &[TriggerChange],
        rule: Rule,
        action: Action,
        advice: String,
    ) -> Finding {
        let names = list(changes.iter().map(TriggerChange::name), 2);
        let cause = match self {
            Wait::Interval(_) => "so soon after the last restart",
            Wait::Budget(_) => "while the cluster's restart budget is spent",
        };
        let problem = format!("{} changes {names} {cause}", write.user);
        Finding::new(rule, action, first_field(changes), problem, advice)
    }
}

/// For a restart that comes too soon, and passes all the same.
pub fn not_held(write: &Write, changes: &[TriggerChange], rule: Rule, cause: &str) -> Finding {
    let names = list(changes.iter().map(TriggerChange::name), 2);
    let problem = format!(
        "{} changes {names} too soon, and that cannot be held, since {cause}",
        write.user
    );
    let advice = "The workload restarts now. Find what keeps changing the config behind it.";
    Finding::new(rule, Action::NotHeld, first_field(changes), problem, advice)
}

fn first_field(changes: &[TriggerChange]) -> Path<'static> {
    let first = changes.first();
    first.map_or_else(Path::default, |change| change.field.clone())
}
