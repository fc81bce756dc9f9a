//! The rules that concern two autoscalers of one target.

use super::Violation;
use super::facts::{Goal, Known, Vpa, Workload};
use crate::config;
use crate::guards::{Action, Finding, Rule};
use crate::json::Path;
use crate::names::REPLACES;

/// Whether the VPA keeps others off its target.
pub fn holds_target(known: &Known, config: &config::Vpa) -> bool {
    !known.is_deleting && known.vpa().is_some_and(|vpa| vpa.is_active() || !config.allow_off_duplicates)
}

fn are_duplicates(one: &Known, other: &Known, config: &config::Vpa) -> bool {
    one.id != other.id && one.target() == other.target() && holds_target(one, config) && holds_target(other, config)
}

pub fn duplicate(subject: &Known, holder: &Known, config: &config::Vpa) -> Option<Violation> {
    let (vpa, held) = subject.vpa().zip(holder.vpa()).filter(|_| are_duplicates(subject, holder, config))?;
    let (target, name) = (&vpa.target, &holder.id.name);
    let problem = format!(
        "spec.targetRef is {target}, which VPA {name} already targets, and only the oldest VPA of a pod takes effect"
    );
    let mut advice = format!("Edit or delete VPA {name}; to rename it, annotate the new VPA with {REPLACES}={name}.");
    if !vpa.is_active() || !held.is_active() {
        advice.push_str(" To let \"Off\" VPAs share a target, set vpa.allowOffDuplicates.");
    }
    let finding =
        Finding::new(Rule::VpaDuplicateTarget, Action::Deny, Path::of(&["spec", "targetRef"]), problem, advice);
    Some(Violation { finding, others: vec![holder.id.clone(), target.clone()] })
}

fn controls(vpa: &Vpa, goal: &Goal, workload: Option<&Workload>) -> bool {
    let is_controlled =
        |container: &str| vpa.policy_for(container).is_none_or(|(_, policy)| policy.controls(goal.resource));
    match (&goal.container, workload) {
        (Some(container), _) => is_controlled(container),
        (None, Some(workload)) => workload.containers.iter().any(|container| is_controlled(container)),
        (None, None) => is_controlled("*") || vpa.policies.iter().any(|policy| policy.controls(goal.resource)),
    }
}

/// The overlaps between `subject` and `other`, one of which is a VPA and the other a scaler.
pub fn overlaps(subject: &Known, other: &Known, workload: Option<&Workload>) -> Vec<Violation> {
    let (vertical, horizontal) = if subject.vpa().is_some() { (subject, other) } else { (other, subject) };
    let Some((vpa, scaler)) = vertical.vpa().zip(horizontal.scaler()) else { return Vec::new() };
    if !vpa.is_active() || vertical.is_deleting || horizontal.is_deleting {
        return Vec::new();
    }
    let violation = |goal: &Goal| {
        let (resource, name) = (goal.resource.name(), &vertical.id.name);
        let container = goal.container.as_ref().map(|name| format!("container {name} of ")).unwrap_or_default();
        let problem = format!(
            "VPA {name} sets the {resource} request of {container}{}, and {} scales on utilization of that request, so each undoes the other",
            vpa.target, horizontal.id
        );
        let advice = format!(
            "Change the VPA first: leave {resource} out of its controlledResources, under \"*\" too. Or scale on an AverageValue."
        );
        let field = if subject.vpa().is_some() { Path::of(&["spec", "resourcePolicy"]) } else { goal.field.clone() };
        let finding = Finding::new(Rule::VpaHpaOverlap, Action::Deny, field, problem, advice);
        Violation { finding, others: vec![other.id.clone(), vpa.target.clone()] }
    };
    scaler.goals.iter().filter(|goal| controls(vpa, goal, workload)).map(violation).collect()
}
