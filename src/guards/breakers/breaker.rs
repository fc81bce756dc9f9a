//! One breaker, as every pod knows it and as its Lease stores it.

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use crate::detect::Loop;
use crate::model::{Action, Pattern};
use crate::util::{Span, Time};

/// A controller's resync would start its storm again if the breaker were gone by then.
const ARMED_FOR: Span = Span::secs(60 * 60);
/// One that has not acted within this time, or within five of its loop's gaps, is not going to.
const TIME_TO_ACT: Span = Span::secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BreakerState {
    /// The pods are learning which writers make the loop's writes.
    Observing,
    /// It has acted.
    Open,
    /// Dry-run mode or `action: report` keeps it from acting.
    WouldOpen,
}

impl BreakerState {
    pub const ALL: [Self; 3] = [Self::Observing, Self::Open, Self::WouldOpen];

    pub fn name(self) -> &'static str {
        match self {
            BreakerState::Observing => "observing",
            BreakerState::Open => "open",
            BreakerState::WouldOpen => "would-open",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Breaker {
    /// The loop, with the rate that it had before the breaker acted.
    #[serde(flatten)]
    pub report: Loop,
    pub state: BreakerState,
    /// When it last acted, or else when it was made.
    pub last_active: Time,
    /// The breakers' own webhook sends the object's writes to churnguard.
    #[serde(default)]
    pub has_rule: bool,
    /// The API server ignores `status` in a write to the main resource.
    #[serde(default)]
    pub has_status_subresource: bool,
    /// The plural, by which a write to `scale` names the object's kind.
    #[serde(default)]
    pub resource: String,
    /// Format 1 began without it. Such a breaker gets one when its loop is next seen.
    #[serde(default, skip_serializing_if = "Plan::is_empty")]
    pub plan: Plan,
    /// The loop has turned out to be a heartbeat, and is left alone until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heartbeat_until: Option<Time>,
}

impl Breaker {
    pub fn closes(&self) -> Time {
        self.last_active + ARMED_FOR
    }

    /// What people are shown of these: no plans, and no breaker that can never act.
    pub fn listed(mut breakers: Vec<Breaker>, now: Time) -> Vec<Breaker> {
        breakers.retain(|breaker| breaker.is_listed(now));
        for breaker in &mut breakers {
            breaker.report.actions = vec![breaker.likely_action().to_owned()];
            breaker.plan = Plan::default();
        }
        breakers
    }

    pub(super) fn is_listed(&self, now: Time) -> bool {
        let gap = self.plan.skipping.as_ref().map(|skipping| skipping.gap);
        let time_to_act = TIME_TO_ACT.max(gap.unwrap_or_default().times(5.0));
        self.state != BreakerState::Observing
            || (self.plan.can_act() && now - self.last_active < time_to_act)
    }

    /// Whether all that it does is to remember a heartbeat.
    pub fn only_remembers_heartbeat(&self) -> bool {
        self.heartbeat_until.is_some() && self.plan.is_empty()
    }

    /// Whether the loop is the heartbeat that this breaker has found, and so is none.
    pub(super) fn is_heartbeat(&self, found: &Loop) -> bool {
        self.heartbeat_until.is_some()
            && found.pattern == Pattern::HotWriter
            && !found.is_storm()
            && found.fields.iter().all(|field| {
                self.report.fields.contains(field) && !field.ends_with("lastTransitionTime")
            })
    }

    /// Whether `/mutate` may skip a write of its loop, or restore a key that it strips. Each call costs
    /// the API server about half a write, so a loop that is only paced makes none.
    pub fn needs_mutate(&self) -> bool {
        let mut fields = self.report.fields.iter();
        self.plan.pacing.is_none()
            || self.plan.skipping.is_some()
            || fields.any(|field| {
                field.starts_with("metadata.annotations") || field.starts_with("metadata.labels")
            })
    }

    pub fn is_over_status(&self) -> bool {
        self.report.fields.iter().any(|field| is_status(field))
    }

    /// What the plan suggests. Each write is judged by what it changes.
    pub fn likely_action(&self) -> &'static str {
        let is_skipped = match &self.plan.pacing {
            Some(pacing) => self.plan.skipping.is_some() && !pacing.can_act(),
            None => self.plan.skipping.is_some() || self.report.pattern == Pattern::HotWriter,
        };
        if is_skipped {
            Action::Absorb.name()
        } else {
            Action::Slow(Span::ZERO).name()
        }
    }
}

pub fn is_status(field: &str) -> bool {
    matches!(field.split_once(['.', '[']), Some(("status", _)))
}
