//! Who may autoscale a workload, and on what terms.
//!
//! Admission judges one object against its [`Neighbours`]. [`audit`] judges a whole set of objects
//! by the same functions, for `check`, `scan` and the violations gauge.

mod audit;
mod budget;
mod conflicts;
mod contract;
mod facts;
#[cfg(test)]
mod tests;

pub use audit::{Audit, audit};
pub use conflicts::holds_target;
pub use facts::{Detail, HPA, Known, PDB, Reference, SCALED_OBJECT, VPA};

use super::{Action, Finding, Rule};
use crate::config::{self, Exemption, Glob};
use crate::json::Path;

/// A finding, and the other objects by which an exemption may name it.
#[derive(Debug)]
pub struct Violation {
    pub finding: Finding,
    others: Vec<Reference>,
}

impl Violation {
    fn is_exempted_by(&self, subject: &Known, exemption: &Exemption) -> bool {
        let fits = |glob: &Option<Glob>, text: &str| glob.as_ref().is_none_or(|glob| glob.matches(text));
        exemption.rule == self.finding.rule
            && (subject.namespace.is_empty() || fits(&exemption.namespace, &subject.namespace))
            && self
                .others
                .iter()
                .chain([&subject.id])
                .any(|id| fits(&exemption.kind, &id.kind) && fits(&exemption.name, &id.name))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Target<'a> {
    Found(&'a Known),
    Missing,
    #[default]
    Unknown,
}

#[derive(Debug, Default)]
pub struct Neighbours<'a> {
    /// The other VPAs and scalers of the same target.
    pub autoscalers: Vec<&'a Known>,
    pub target: Target<'a>,
    /// For a disruption budget: each workload that it selects, and its autoscalers' least size.
    pub selected: Vec<(&'a Known, i64)>,
}

/// The least size that these autoscalers keep their target at.
pub fn least_size<'a>(autoscalers: impl IntoIterator<Item = &'a Known>) -> i64 {
    autoscalers.into_iter().filter_map(Known::scaler).map(|scaler| scaler.min_replicas).max().unwrap_or(0)
}

fn violations(subject: &Known, neighbours: &Neighbours, config: &config::Vpa) -> Vec<Violation> {
    if let Detail::Budget(budget) = &subject.detail {
        return budget.judge(&neighbours.selected).into_iter().collect();
    }
    let workload = match neighbours.target {
        Target::Found(target) => target.workload().filter(|workload| !workload.containers.is_empty()),
        _ => None,
    };
    // KEDA makes an HPA from its ScaledObject, and the two are one party.
    let is_echo =
        |known: &Known| neighbours.autoscalers.iter().any(|other| known.controller.as_deref() == Some(&other.id));
    let mut found = Vec::new();
    for other in neighbours.autoscalers.iter().filter(|other| other.target() == subject.target()) {
        found.extend(conflicts::duplicate(subject, other, config));
        if !is_echo(other) {
            found.extend(conflicts::overlaps(subject, other, workload));
        }
    }
    if let Some(vpa) = subject.vpa() {
        let mut findings = contract::judge(vpa, workload, &config.contract);
        let problem = match (subject.target(), neighbours.target) {
            (None, _) => Some("spec.targetRef lacks a kind or a name".to_owned()),
            (Some(target), Target::Missing) => Some(format!("spec.targetRef is {target}, which does not exist")),
            _ => None,
        };
        let advice =
            "Correct the kind and name, which are case-sensitive, or exempt a target that is made at run time.";
        let field = Path::of(&["spec", "targetRef"]);
        findings
            .extend(problem.map(|problem| Finding::new(Rule::VpaMissingTarget, Action::Deny, field, problem, advice)));
        found.extend(findings.into_iter().map(|finding| Violation { finding, others: vec![vpa.target.clone()] }));
    }
    found
}

/// Judges a create, or an update from `former`.
pub fn judge(subject: &Known, former: Option<&Known>, neighbours: &Neighbours, config: &config::Vpa) -> Vec<Finding> {
    let existing = former.map(|former| violations(former, neighbours, config)).unwrap_or_default();
    let replaces = subject.vpa().and_then(|vpa| vpa.replaces.as_deref());
    let verdict = |violation: Violation| {
        let Violation { mut finding, others } = violation;
        let is_no_worse = |old: &Violation| {
            let by_contract = former
                .and_then(Known::vpa)
                .zip(subject.vpa())
                .and_then(|(former, vpa)| contract::is_no_worse(finding.rule, former, vpa, &config.contract));
            by_contract.unwrap_or(old.finding.problem == finding.problem)
        };
        let is_as_it_was = existing.iter().any(|old| old.finding.rule == finding.rule && is_no_worse(old));
        let replaced = replaces.filter(|name| {
            finding.rule == Rule::VpaDuplicateTarget && others.first().is_some_and(|holder| &*holder.name == *name)
        });
        if let Some(name) = replaced {
            finding.advice = format!("It replaces {name}, so delete that one now.");
        }
        // Nobody would see or retry the denial of an HPA that a controller writes.
        let is_unattended = &*subject.id.kind == HPA.1 && subject.controller.is_some();
        // The target may be next in the same apply.
        if is_as_it_was || replaced.is_some() || is_unattended || finding.rule == Rule::VpaMissingTarget {
            finding.soften();
        }
        finding
    };
    let is_exempted =
        |violation: &Violation| config.exemptions.iter().any(|exemption| violation.is_exempted_by(subject, exemption));
    violations(subject, neighbours, config)
        .into_iter()
        .filter(|violation| !is_exempted(violation))
        .map(verdict)
        .collect()
}
