//! A PodDisruptionBudget that blocks every drain.

use super::Violation;
use super::facts::{Known, Workload};
use crate::guards::{Action, Finding, Rule};
use crate::json::{Node, Path};
use crate::util::text::{count, list};

#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    /// `None` selects no pods, and an empty list selects all.
    selector: Option<Vec<Requirement>>,
    min_available: Option<Amount>,
    max_unavailable: Option<Amount>,
}

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    /// `None` for `Exists` and `DoesNotExist`.
    values: Option<Vec<String>>,
    is_negated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Amount {
    Pods(i64),
    Percent(i64),
}

impl Amount {
    fn read(node: Node) -> Option<Self> {
        node.as_i64().map(Amount::Pods).or_else(|| node.text().strip_suffix('%')?.parse().ok().map(Amount::Percent))
    }

    /// Kubernetes rounds a percentage up, for either field.
    fn of(self, pods: i64) -> i64 {
        match self {
            Amount::Pods(count) => count,
            Amount::Percent(percent) => percent.saturating_mul(pods).saturating_add(99) / 100,
        }
    }
}

impl DisruptionBudget {
    pub(super) fn read(spec: Node) -> Self {
        let [selector, min, max] = spec.pick(["selector", "minAvailable", "maxUnavailable"]);
        let labels = selector.get("matchLabels").entries().map(|(key, value)| Requirement {
            key: key.into_owned(),
            values: Some(vec![value.text().into_owned()]),
            is_negated: false,
        });
        let expressions = selector.get("matchExpressions").items().map(|expression| {
            let [key, operator, values] = expression.pick(["key", "operator", "values"]);
            let has_values = matches!(&*operator.text(), "In" | "NotIn");
            Requirement {
                key: key.text().into_owned(),
                values: has_values.then(|| values.items().map(|value| value.text().into_owned()).collect()),
                is_negated: matches!(&*operator.text(), "NotIn" | "DoesNotExist"),
            }
        });
        DisruptionBudget {
            selector: selector.exists().then(|| labels.chain(expressions).collect()),
            min_available: Amount::read(min),
            max_unavailable: Amount::read(max),
        }
    }

    /// Labels that every selected pod has, for looking workloads up.
    pub(super) fn required_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.selector.iter().flatten().filter(|requirement| !requirement.is_negated).filter_map(|requirement| {
            let [value] = requirement.values.as_deref()? else { return None };
            Some((requirement.key.as_str(), value.as_str()))
        })
    }

    /// A drain does not evict a DaemonSet's pods.
    pub fn selects(&self, known: &Known) -> bool {
        let meets = |workload: &Workload, requirement: &Requirement| {
            let label = workload.pod_labels.iter().find(|(key, _)| **key == requirement.key);
            let is_listed = |value: &str| {
                requirement.values.as_ref().is_none_or(|values| values.iter().any(|known| known == value))
            };
            label.is_some_and(|(_, value)| is_listed(value)) != requirement.is_negated
        };
        let workload = known.workload().filter(|workload| workload.runs_pods && &*known.id.kind != "DaemonSet");
        (workload.zip(self.selector.as_ref()))
            .is_some_and(|(workload, selector)| selector.iter().all(|requirement| meets(workload, requirement)))
    }

    /// `selected` pairs each workload with the least size that its autoscalers keep it at.
    pub fn judge(&self, selected: &[(&Known, i64)]) -> Option<Violation> {
        let size = |(known, floor): &(&Known, i64)| match known.workload()?.replicas {
            Some(0) => None,
            replicas => Some(replicas.unwrap_or(1).max(*floor)),
        };
        let pods = selected.iter().filter_map(size).fold(0i64, i64::saturating_add);
        let key = match (self.min_available, self.max_unavailable) {
            _ if pods <= 0 => return None,
            (_, Some(most)) if most.of(pods) <= 0 => "maxUnavailable",
            (Some(least), None) if least.of(pods) >= pods => "minAvailable",
            _ => return None,
        };
        let names = list(selected.iter().map(|(known, _)| &known.id), 3);
        let problem = format!(
            "spec.{key} allows no disruption of the {} of {names}, so it blocks every node drain",
            count(pods as usize, "replica")
        );
        let advice = "Use `maxUnavailable: 1`, or run more replicas.";
        let finding = Finding::new(Rule::PdbBlocksDrain, Action::Warn, Path::of(&["spec", key]), problem, advice);
        Some(Violation { finding, others: selected.iter().map(|(known, _)| known.id.clone()).collect() })
    }
}
