//! Which loops and objects may have a breaker.

use super::breaker::is_status;
use super::breaker_guard::BREAKER;
use super::notes::PERSON_TAKES_PART;
use super::plan::{Pacing, Plan, Skipping, is_only_order, measured_time};
use super::stored_steps::StoredSteps;
use crate::config::{BreakerAction, Config, Glob};
use crate::detect::{Loop, Source};
use crate::model::{Evidence, Mode, ObjectRef, Pattern, UNKNOWN_WRITER, writer_parts};
use crate::util::Time;

/// Fewer of a loop's steps may only have fallen into it.
const STEPS_OF_A_PARTY: usize = 3;

/// The cluster depends on these too much, or they are too private, to be sent to a webhook unasked.
const NEVER_ADDED: [(&str, &str); 8] = [
    ("coordination.k8s.io", "Lease"),
    ("", "Event"),
    ("events.k8s.io", "Event"),
    ("", "Node"),
    ("", "Pod"),
    ("apps", "ReplicaSet"),
    ("", "Secret"),
    ("certificates.k8s.io", "CertificateSigningRequest"),
];

/// Whether the breakers' own webhook must leave the object's kind alone.
pub fn is_never_added(object: &ObjectRef) -> bool {
    let group = object.group();
    group == "admissionregistration.k8s.io" || NEVER_ADDED.contains(&(group, &object.kind))
}

pub struct Eligibility<'a> {
    pub config: &'a Config,
    /// The mode that a namespace's label asks for.
    pub namespace_label: &'a dyn Fn(&str) -> Option<Mode>,
    pub is_registered: bool,
    /// The breakers have a webhook of their own.
    pub can_add_rules: bool,
    /// `/mutate` is not registered.
    pub is_validating_only: bool,
}

impl Eligibility<'_> {
    /// Whether a breaker on this loop acts, or only reports. The error is why it can have none.
    pub fn mode_for(&self, found: &Loop) -> Result<Mode, &'static str> {
        let config = self.config;
        let object = &found.object;
        let namespace = match (object.group(), object.kind.as_str()) {
            ("", "Namespace") => &object.name,
            _ => &object.namespace,
        };
        let mode = (self.namespace_label)(namespace).unwrap_or(config.mode);
        let mut ignored = config.loops.ignore.iter();
        if !self.is_registered {
            Err("churnguard's registration is gone")
        } else if mode == Mode::Off || config.exempts_namespace(namespace) {
            Err("its namespace is exempt or labelled off")
        } else if found.is_opted_out {
            Err("the object is labelled off")
        } else if ignored.any(|rule| rule.matches(&found.facts())) {
            Err("the loop is ignored")
        } else if !self.can_reach(object) {
            Err("its kind is not sent to churnguard")
        } else if config.breaker_action(object.group(), &object.kind) == BreakerAction::Report {
            Ok(Mode::DryRun)
        } else {
            Ok(config.rules.mode_of(BREAKER, mode))
        }
    }

    fn can_reach(&self, object: &ObjectRef) -> bool {
        match self.config.kind(object.group(), &object.kind) {
            Some(kind) => kind.can_reach_a_webhook() && !kind.is_observed_only(),
            None => self.can_add_rules && !is_never_added(object),
        }
    }

    /// What a breaker would do about the loop. The error is why it is only reported.
    /// Writes may have waited until `paced_until`, so only later ones show the loop's own pace.
    pub fn plan_for(
        &self,
        found: &Loop,
        stored: &StoredSteps,
        paced_until: Time,
    ) -> Result<Plan, &'static str> {
        self.mode_for(found)?;
        if self.is_for_rollouts_guard(found) {
            return Err("changes of a pod template are left to the rollouts guard");
        }
        if !found.writers.iter().any(|name| self.may_be_slowed(name)) {
            return Err("its writers are never slowed");
        }
        let mut steps = stored.of_loop(found);
        if found.source != Source::Watch {
            // The limit on template changes lets too few orders through for a watch to call them a loop.
            steps.retain(|step| is_only_order(step));
        }
        if steps.is_empty() {
            return Err("no watch has seen its writes");
        }
        let by_people = steps.iter().filter(|step| step.writer.is_person());
        if found.pattern == Pattern::Fight && by_people.count() >= STEPS_OF_A_PARTY {
            return Err(PERSON_TAKES_PART);
        }

        let can_skip = self.can_skip(found);
        let (noise, mut others): (Vec<_>, Vec<_>) =
            (steps.into_iter()).partition(|step| can_skip && step.noise.is_some());
        others.retain(|step| step.time > paced_until);
        // A loop's rate is that of a minute, and lags when a slow one turns into a storm.
        let is_storm = found.source == Source::Watch
            && (found.is_storm() || measured_time(&others) >= self.config.loops.min_duration);
        let plan = Plan {
            skipping: Skipping::of(&noise),
            pacing: Pacing::of(&others, found.pattern == Pattern::Fight).filter(|_| is_storm),
        };
        if plan.is_empty() {
            return Err("it stores fewer than two versions a second");
        }
        Ok(plan)
    }

    /// Whether the loop's writes can be brought to `/mutate`.
    fn can_skip(&self, found: &Loop) -> bool {
        let object = &found.object;
        let is_registered = self.config.kind(object.group(), &object.kind).is_some()
            && !found.fields.iter().any(|field| is_status(field));
        !self.is_validating_only
            && (is_registered || (self.can_add_rules && !is_never_added(object)))
    }

    fn is_for_rollouts_guard(&self, found: &Loop) -> bool {
        let kind = self.config.kind(found.object.group(), &found.object.kind);
        let Some(template) = kind.and_then(|kind| kind.template()) else {
            return false;
        };
        let template = template.to_string();
        let mut fields = found.fields.iter();
        found.evidence != Some(Evidence::Order) && fields.all(|field| field.starts_with(&template))
    }

    /// As far as a name tells. The guard decides for each write.
    fn may_be_slowed(&self, writer: &str) -> bool {
        let config = self.config;
        let [user, manager] = writer_parts(writer);
        let is_spared = Glob::any(&config.field_managers.people, manager)
            || Glob::any(&config.field_managers.terraform, manager)
            || Glob::any(&config.breakers.never_slow, user)
            || Glob::any(&config.exempt.users, user)
            || config.is_control_plane(user, manager);
        writer == UNKNOWN_WRITER || !is_spared
    }
}
