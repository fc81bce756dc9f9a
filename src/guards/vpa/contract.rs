//! The rules that concern one VPA and its target's containers.

use super::facts::{Policy, Resource, Vpa, Workload};
use crate::config::Contract;
use crate::guards::{Action, Finding, Rule};
use crate::json::Path;
use crate::quantity;
use crate::util::text::list;

/// `workload` is `None` where the target's containers are not known.
pub fn judge(vpa: &Vpa, workload: Option<&Workload>, contract: &Contract) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut deny = |rule, field, problem: String, advice: String| {
        findings.push(Finding::new(rule, Action::Deny, field, problem, advice))
    };

    if let Some(field) = &vpa.bare_off {
        let problem = format!("{field} is a bare Off, which kubectl reads as false and the API server refuses");
        deny(Rule::VpaUpdateMode, (**field).clone(), problem, "Write \"Off\" in quotes.".into());
    }
    if let Some(modes) = contract.update_modes.as_ref().filter(|modes| modes.iter().all(|mode| mode.0 != vpa.mode())) {
        let default = if vpa.mode.is_none() { " by default" } else { "" };
        let problem =
            format!("spec.updatePolicy.updateMode is {}{default}, which the contract does not allow", vpa.mode());
        let advice = format!("Use one of {}.", list(modes.iter().map(|mode| format!("\"{}\"", mode.0)), 6));
        deny(Rule::VpaUpdateMode, Path::of(&["spec", "updatePolicy", "updateMode"]), problem, advice);
    }
    if vpa.mode() != "Off" {
        if let Some(required) = contract.min_replicas.filter(|required| vpa.min_replicas != Some(i64::from(*required)))
        {
            let found = vpa.min_replicas.map_or("not set".to_owned(), |count| count.to_string());
            let problem = format!("spec.updatePolicy.minReplicas is {found}, and the contract requires {required}");
            deny(
                Rule::VpaMinReplicas,
                Path::of(&["spec", "updatePolicy", "minReplicas"]),
                problem,
                format!("Set `minReplicas: {required}`."),
            );
        }
        let default = Policy::default();
        let declared = vpa.policies.iter().enumerate().map(|(index, policy)| {
            (policy, Policy::path(index), format!("the policy for container {}", policy.container), "there")
        });
        let implied = uncovered(vpa, workload).map(|who| {
            (
                &default,
                Path::of(&["spec", "resourcePolicy"]),
                format!("the default policy, which {who} gets,"),
                "in a policy for it, or for \"*\"",
            )
        });
        for (policy, path, which, place) in
            declared.chain(implied).filter(|(policy, ..)| policy.controlled().next().is_some())
        {
            let values = policy.controlled_values.as_deref().unwrap_or("RequestsAndLimits");
            if let Some(required) =
                contract.controlled_values.map(|values| values.name()).filter(|required| *required != values)
            {
                let problem = format!("{which} has controlledValues {values}, and the contract requires {required}");
                deny(
                    Rule::VpaControlledValues,
                    path.clone().key("controlledValues"),
                    problem,
                    format!("Set `controlledValues: {required}` {place}."),
                );
            }
            let unbounded: Vec<_> = policy
                .controlled()
                .filter(|resource| policy.ceiling(*resource).is_none())
                .map(|resource| resource.name())
                .collect();
            if contract.require_max_allowed && !unbounded.is_empty() {
                let problem = format!("{which} controls {} with no maxAllowed", unbounded.join(" and "));
                deny(Rule::VpaMaxAllowed, path.key("maxAllowed"), problem, format!("Set `maxAllowed` {place}."));
            }
        }
    }
    if let Some(workload) = workload {
        findings.extend(wildcard_ceiling(vpa, workload));
        findings.extend(unknown_containers(vpa, workload));
    }
    findings
}

/// Whether whatever breaks `rule` now broke it before. `None` for a rule that has no degrees.
pub fn is_no_worse(rule: Rule, former: &Vpa, vpa: &Vpa, contract: &Contract) -> Option<bool> {
    let default = Policy::default();
    let breaks = |vpa: &Vpa, container: &str, resource| {
        let policy = vpa.policy_for(container).map_or(&default, |(_, policy)| policy);
        let values = policy.controlled_values.as_deref().unwrap_or("RequestsAndLimits");
        policy.controls(resource)
            && match rule {
                Rule::VpaMaxAllowed => policy.ceiling(resource).is_none(),
                _ => contract.controlled_values.is_some_and(|required| required.name() != values),
            }
    };
    let mut containers = former.policies.iter().chain(&vpa.policies).map(|policy| &*policy.container).chain(["*"]);
    match rule {
        Rule::VpaUpdateMode => Some(former.mode() == vpa.mode()),
        Rule::VpaMaxAllowed | Rule::VpaControlledValues => Some(containers.all(|container| {
            Resource::BOTH
                .into_iter()
                .all(|resource| !breaks(vpa, container, resource) || breaks(former, container, resource))
        })),
        _ => None,
    }
}

/// The containers that no policy matches, in words.
fn uncovered(vpa: &Vpa, workload: Option<&Workload>) -> Option<String> {
    if vpa.policies.is_empty() {
        return Some("every container".to_owned());
    }
    let names: Vec<_> = workload?.containers.iter().filter(|name| vpa.policy_for(name).is_none()).collect();
    (!names.is_empty()).then(|| format!("container {}", list(names, 3)))
}

fn wildcard_ceiling(vpa: &Vpa, workload: &Workload) -> Option<Finding> {
    let (index, wildcard) = vpa.policy_for("*").filter(|_| vpa.mode() != "Off")?;
    let covered =
        workload.containers.iter().filter(|name| vpa.policy_for(name).is_some_and(|(at, _)| at == index)).count();
    let total = |resource| {
        let total = quantity::multiply(wildcard.ceiling(resource)?, covered as u64)?;
        Some(format!("{total} of {}", Resource::name(resource)))
    };
    let totals: Vec<String> = wildcard.controlled().filter_map(total).collect();
    if covered < 2 || totals.is_empty() {
        return None;
    }
    let problem = format!(
        "the * ceiling holds for each of {covered} containers, so together they may get {}",
        totals.join(" and ")
    );
    let advice = "Give each container a policy of its own, or lower the ceiling.";
    Some(Finding::new(Rule::VpaWildcardCeiling, Action::Warn, Policy::path(index).key("maxAllowed"), problem, advice))
}

fn unknown_containers(vpa: &Vpa, workload: &Workload) -> impl Iterator<Item = Finding> {
    let is_known = |name: &str| {
        name == "*" || workload.containers.iter().chain(&workload.init_containers).any(|known| &**known == name)
    };
    vpa.policies.iter().enumerate().filter(move |(_, policy)| !is_known(&policy.container)).map(|(index, policy)| {
        let problem = format!("a policy names container {}, which {} lacks", policy.container, vpa.target);
        let advice = format!(
            "Its containers are {}. Correct the name, unless that one is injected.",
            list(&workload.containers, 5)
        );
        Finding::new(Rule::VpaUnknownContainer, Action::Warn, Policy::path(index).key("containerName"), problem, advice)
    })
}
