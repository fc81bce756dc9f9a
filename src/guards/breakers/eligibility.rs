//! Which loops and objects may have a breaker.

use super::breaker_guard::BREAKER;
use super::notes::{MAY_BE_WORK, PERSON_TAKES_PART};
use super::plan::{Pacing, Plan, Skipping, is_only_order, measured_time};
use super::step::Step;
use super::stored_steps::StoredSteps;
use crate::config::{BreakerAction, Config, Glob};
use crate::loops::{Label, Loop, Member, Source, Writer, WriterKind};
use crate::model::{Evidence, Mode, ObjectRef, Pattern};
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

/// Whether the breakers' own webhook must leave this kind alone.
pub fn is_never_added(group: &str, kind: &str) -> bool {
    group == "admissionregistration.k8s.io" || NEVER_ADDED.contains(&(group, kind))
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
    /// Each pod minds the mode of each write's own namespace.
    pub fn mode_for(&self, found: &Loop) -> Result<Mode, &'static str> {
        let mut ignored = self.config.loops.ignore.iter();
        if ignored.any(|rule| rule.matches(&found.facts())) {
            return Err("the loop is ignored");
        }
        let mut best = Err("it has no objects");
        for member in &found.members {
            match self.mode_of(member, &found.object) {
                Ok(Mode::Enforce) => return Ok(Mode::Enforce),
                mode => best = best.or(mode),
            }
        }
        best
    }

    /// A breaker may name only the first few objects, and takes its mode from those.
    pub fn enforced_first(&self, found: &Loop) -> Loop {
        let mut sorted = found.clone();
        sorted.members.sort_by_cached_key(|member| {
            let mode = self.mode_of(member, &found.object);
            (mode != Ok(Mode::Enforce), mode.is_err())
        });
        sorted
    }

    /// `object` stands for the kind.
    fn mode_of(&self, member: &Member, object: &ObjectRef) -> Result<Mode, &'static str> {
        let config = self.config;
        let namespace = match (object.group(), object.kind.as_str()) {
            ("", "Namespace") => &member.name,
            _ => &member.namespace,
        };
        let mode = (self.namespace_label)(namespace).unwrap_or(config.mode);
        if !self.is_registered {
            Err("churnguard's registration is gone")
        } else if mode == Mode::Off || config.exempts_namespace(namespace) {
            Err("its namespace is exempt or labelled off")
        } else if member.is_opted_out {
            Err("the object is labelled off")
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
            None => self.can_add_rules && !is_never_added(object.group(), &object.kind),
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
        if !found
            .writers
            .iter()
            .any(|writer| self.may_be_slowed(writer))
        {
            return Err("its writers are never slowed");
        }
        let mut by_object = stored.of_loop(found);
        if found.source != Source::Watch {
            // The limit on template changes lets too few orders through for a watch to call them a loop.
            by_object = keeping(&by_object, is_only_order);
        }
        if by_object.is_empty() {
            return Err("no watch has seen its writes");
        }
        let by_people = by_object
            .iter()
            .flatten()
            .filter(|step| step.writer.is_person());
        if found.pattern == Pattern::Fight && by_people.count() >= STEPS_OF_A_PARTY {
            return Err(PERSON_TAKES_PART);
        }

        let can_skip = self.can_skip(found);
        let noise = keeping(&by_object, |step| can_skip && step.noise.is_some());
        let others = keeping(&by_object, |step| {
            !(can_skip && step.noise.is_some()) && step.time > paced_until
        });
        // A loop's rate is that of a minute, and lags when a slow one turns into a storm.
        let is_storm = found.source == Source::Watch
            && (found.is_storm()
                || others
                    .iter()
                    .any(|steps| measured_time(steps) >= self.config.loops.min_duration));
        let mut plan = Plan {
            skipping: Skipping::of(&noise),
            pacing: Pacing::of(&others, found.pattern == Pattern::Fight, found.object_count)
                .filter(|_| is_storm),
        };
        if let Some(skipping) = plan
            .skipping
            .as_mut()
            .filter(|_| found.is_many() && !found.was_slowed)
        {
            skipping.gap = found.object_gap();
        }
        match (plan.is_empty(), found.is_storm()) {
            (false, _) => Ok(plan),
            (true, false) => Err("it stores fewer than two versions a second"),
            (true, true) if found.fields.iter().all(|field| field.label == Label::Noise) => Err(
                "each timestamp is over 5 s old when it is renewed, and someone may depend on it",
            ),
            (true, true) => Err(MAY_BE_WORK),
        }
    }

    /// Whether the loop's writes can be brought to `/mutate`.
    fn can_skip(&self, found: &Loop) -> bool {
        let object = &found.object;
        let is_registered = self.config.kind(object.group(), &object.kind).is_some()
            && !found.has_field_under(&["status"]);
        !self.is_validating_only
            && (is_registered
                || (self.can_add_rules && !is_never_added(object.group(), &object.kind)))
    }

    fn is_for_rollouts_guard(&self, found: &Loop) -> bool {
        let kind = self.config.kind(found.object.group(), &found.object.kind);
        let Some(template) = kind.and_then(|kind| kind.template()) else {
            return false;
        };
        let mut fields = found.fields.iter();
        found.evidence != Some(Evidence::Order)
            && !found.fields.is_empty()
            && fields.all(|field| field.path.steps().starts_with(template))
    }

    /// As far as a name tells. The guard decides for each write.
    fn may_be_slowed(&self, writer: &Writer) -> bool {
        let config = self.config;
        let is_spared_user = !writer.user.is_empty()
            && (Glob::any(&config.breakers.never_slow, &writer.user)
                || Glob::any(&config.exempt.users, &writer.user));
        !is_spared_user
            && WriterKind::of(&writer.user, &writer.manager, config) == WriterKind::Controller
    }
}

/// Objects that have no such step are left out.
fn keeping<'a>(by_object: &[Vec<&'a Step>], is_kept: impl Fn(&Step) -> bool) -> Vec<Vec<&'a Step>> {
    let kept = by_object
        .iter()
        .map(|steps| Vec::from_iter(steps.iter().copied().filter(|step| is_kept(step))));
    kept.filter(|steps| !steps.is_empty()).collect()
}
