//! One breaker, as every pod knows it and as its Lease stores it.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::skipper::FASTEST_HEARTBEAT;
use crate::loops::{Loop, Member, State, Timeline};
use crate::model::{Action, Evidence, Pattern};
use crate::util::{Span, Time};

/// A controller's resync would start its storm again if the breaker were gone by then.
const ARMED_FOR: Span = Span::secs(60 * 60);
/// One that has not acted within this time, or within five of its loop's gaps, is not going to.
const TIME_TO_ACT: Span = Span::secs(15);
/// With more objects it covers their whole kind, in their namespaces.
const MAX_NAMED_OBJECTS: usize = 256;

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
    #[serde(default, skip_serializing_if = "Plan::is_empty")]
    pub plan: Plan,
    /// The loop has turned out to be a heartbeat, and is left alone until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heartbeat_until: Option<Time>,
}

impl Breaker {
    pub fn new(found: Loop, plan: Plan, state: BreakerState, now: Time) -> Self {
        let mut breaker = Breaker {
            report: Loop {
                state: State::Active,
                actions: Vec::new(),
                note: None,
                was_slowed: false,
                stored_per_minute: None,
                timeline: Timeline::default(),
                ..found
            },
            state,
            last_active: now,
            has_rule: false,
            has_status_subresource: false,
            resource: String::new(),
            plan,
            heartbeat_until: None,
        };
        breaker.keep_only_names();
        breaker
    }

    pub(super) fn keep_only_names(&mut self) {
        self.report.cut_to(MAX_NAMED_OBJECTS);
        self.report
            .members
            .iter_mut()
            .for_each(|member| member.writes = 0);
    }

    /// Whether the loop is the one that it was made for.
    pub fn is_for(&self, found: &Loop) -> bool {
        let report = &self.report;
        if !report.is_many() && !found.is_many() {
            return report.object.is(&found.object);
        }
        let mut writers = found.writers.iter();
        report.is_of_kind(found.object.id())
            && report.shares_a_field(&found.fields)
            && writers.any(|writer| {
                report
                    .writers
                    .iter()
                    .any(|known| known.manager == writer.manager)
            })
            && (report.is_many() || found.lists(&report.object))
    }

    /// From now on it covers the loop's objects too.
    pub(super) fn cover(&mut self, found: &Loop) {
        let namespaces = (self.report.known_namespaces().zip(found.known_namespaces()))
            .map(|(ours, theirs)| &ours | &theirs);
        if found.members.len() > MAX_NAMED_OBJECTS && self.report.is_cut() {
            self.report.object_count = self.report.object_count.max(found.object_count);
        } else {
            self.add_members_of(found);
        }
        self.report.set_namespaces(namespaces);
    }

    fn add_members_of(&mut self, found: &Loop) {
        let report = &mut self.report;
        let known: HashSet<(&str, &str)> = report
            .members
            .iter()
            .map(|one| (&*one.namespace, &*one.name))
            .collect();
        let more =
            (found.members.iter()).filter(|one| !known.contains(&(&*one.namespace, &*one.name)));
        let more: Vec<Member> = more.cloned().collect();
        report.members.extend(more);
        let was_too_many = report.object_count > MAX_NAMED_OBJECTS;
        if !was_too_many {
            report.object_count = found.object_count;
        }
        report.object_count = report.object_count.max(report.members.len());
        self.keep_only_names();
    }

    pub fn covers(&self, namespace: &str, name: &str) -> bool {
        self.report.may_have_more_in(namespace) || self.report.has_member(namespace, name)
    }

    pub fn closes(&self) -> Time {
        self.last_active + ARMED_FOR
    }

    /// Its loop has been quiet for a while. The other pods hear of its activity only once a minute.
    pub(super) fn is_only_armed(&self, now: Time) -> bool {
        now - self.last_active > Span::secs(90)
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
            && found.object_gap() > FASTEST_HEARTBEAT
            && found.evidence != Some(Evidence::TransitionTime)
            && found
                .fields
                .iter()
                .all(|field| self.report.field_at(field.path.steps()).is_some())
    }

    /// Whether `/mutate` may skip a write of its loop, or restore a key that it strips. Each call costs
    /// the API server about half a write, so a loop that is only paced makes none.
    pub fn needs_mutate(&self) -> bool {
        self.plan.pacing.is_none()
            || self.plan.skipping.is_some()
            || self.report.has_field_under(&["metadata", "annotations"])
            || self.report.has_field_under(&["metadata", "labels"])
    }

    pub fn needs_validate(&self) -> bool {
        self.plan.pacing.is_some()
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
