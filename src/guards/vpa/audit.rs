//! The VPA rules over a whole set of objects, in time that is linear in their number.

use foldhash::{HashMap, HashSet};

use super::{Detail, Known, Neighbours, Reference, Target, Violation, conflicts, least_size, violations};
use crate::config;
use crate::guards::{Action, Finding, Rule};
use crate::json::Path;

/// More VPAs or scalers than this on one target say nothing new.
const MAX_NEIGHBOURS: usize = 16;

pub struct Audit {
    pub vpas: usize,
    pub unique_targets: usize,
    /// For each exemption, whether it matched anything.
    pub used_exemptions: Vec<bool>,
}

/// Looks objects up by namespace. An object with none, as in rendered manifests, fits any.
struct Index<'a, K> {
    exact: HashMap<(&'a str, K), Vec<&'a Known>>,
    anywhere: HashMap<K, Vec<&'a Known>>,
}

impl<'a, K: Copy + Eq + std::hash::Hash> Index<'a, K> {
    fn new(entries: impl Iterator<Item = (K, &'a Known)>, has_floating: bool) -> Self {
        let mut index = Index { exact: HashMap::default(), anywhere: HashMap::default() };
        for (key, known) in entries {
            index.exact.entry((&known.namespace, key)).or_insert_with(|| Vec::with_capacity(1)).push(known);
            if has_floating {
                index.anywhere.entry(key).or_default().push(known);
            }
        }
        index
    }

    fn within(&self, namespace: &'a str, key: K) -> &[&'a Known] {
        self.exact.get(&(namespace, key)).map_or(&[], Vec::as_slice)
    }

    fn near(&self, namespace: &'a str, key: K) -> [&[&'a Known]; 2] {
        match namespace {
            "" => [
                self.within("", key),
                self.anywhere.get(&key).filter(|_| self.within("", key).is_empty()).map_or(&[], Vec::as_slice),
            ],
            _ => [self.within(namespace, key), self.within("", key)],
        }
    }

    fn find(&self, namespace: &'a str, key: K) -> impl Iterator<Item = &'a Known> {
        self.near(namespace, key).into_iter().flatten().copied()
    }
}

/// Calls `report` with the position in `objects` of each finding's subject. Of two duplicates the
/// younger is reported, and of an overlap the VPA. `is_complete` says whether `objects` holds
/// everything of a kind, so that a target which is not among them is missing.
pub fn audit(
    objects: &[&Known],
    config: &config::Vpa,
    is_complete: impl Fn(&str) -> bool,
    mut report: impl FnMut(usize, Finding),
) -> Audit {
    let floats = objects.iter().any(|known| known.namespace.is_empty());
    let live = || objects.iter().copied().filter(|known| !known.is_deleting);
    let by_target = |is: fn(&Known) -> bool| {
        live().filter(move |known| is(known)).filter_map(|known| Some((known.target()?, known)))
    };
    let workloads =
        Index::new(objects.iter().filter(|known| known.workload().is_some()).map(|known| (&known.id, *known)), floats);
    let scalers = Index::new(by_target(|known| known.scaler().is_some()), floats);
    let mut oldest_first: Vec<_> = by_target(|known| known.vpa().is_some()).collect();
    oldest_first.sort_by_key(|(_, known)| &known.created);
    let vpas = Index::new(oldest_first.iter().copied(), floats);
    let holders =
        Index::new(oldest_first.into_iter().filter(|(_, known)| conflicts::holds_target(known, config)), false);
    let has_budgets = objects.iter().any(|known| matches!(known.detail, Detail::Budget(_)));
    let by_label = Index::new(live().filter(|_| has_budgets).flat_map(pod_labels), floats);

    let mut used_exemptions = vec![false; config.exemptions.len()];
    for (position, subject) in objects.iter().copied().enumerate().filter(|(_, known)| !known.is_deleting) {
        let namespace = &*subject.namespace;
        let mut neighbours = Neighbours::default();
        let mut is_reported = true;
        let found = match &subject.detail {
            Detail::Scaler(_) => continue,
            Detail::Vpa(vpa) => {
                let target = &vpa.target;
                let older = holders.within(namespace, target).iter().take_while(|holder| holder.id != subject.id);
                neighbours.autoscalers.extend(older.take(MAX_NEIGHBOURS));
                neighbours.autoscalers.extend(scalers.find(namespace, target).take(MAX_NEIGHBOURS));
                let absent = if is_complete(&target.kind) { Target::Missing } else { Target::Unknown };
                neighbours.target = workloads.find(namespace, target).next().map_or(absent, Target::Found);
                violations(subject, &neighbours, config)
            }
            Detail::Budget(budget) => {
                let size = |label: &Option<(&str, &str)>| {
                    by_label.near(namespace, *label).iter().map(|part| part.len()).sum::<usize>()
                };
                let rarest = budget.required_labels().map(Some).min_by_key(size).flatten();
                let selected = by_label.find(namespace, rarest).filter(|known| budget.selects(known));
                neighbours.selected =
                    selected.map(|known| (known, least_size(scalers.find(namespace, &known.id)))).collect();
                violations(subject, &neighbours, config)
            }
            Detail::Workload(workload) => {
                let has_vpa = |id: &Reference| vpas.find(namespace, id).next().is_some();
                if !workload.runs_pods || has_vpa(&subject.id) || subject.controller.as_deref().is_some_and(has_vpa) {
                    continue;
                }
                // An exemption for a workload that is scaled to zero is not stale.
                is_reported = config.contract.require_coverage && workload.replicas != Some(0);
                vec![uncovered()]
            }
        };
        let mut is_duplicate = false;
        for violation in found {
            let mut is_exempted = false;
            for (exemption, used) in config.exemptions.iter().zip(&mut used_exemptions) {
                let matches = violation.is_exempted_by(subject, exemption);
                (*used, is_exempted) = (*used || matches, is_exempted || matches);
            }
            let is_repeat = !is_exempted
                && violation.finding.rule == Rule::VpaDuplicateTarget
                && std::mem::replace(&mut is_duplicate, true);
            if is_reported && !is_exempted && !is_repeat {
                report(position, violation.finding);
            }
        }
    }
    let names: HashSet<_> =
        live().filter(|known| known.vpa().is_some()).map(|known| (&known.namespace, &known.id)).collect();
    Audit { vpas: names.len(), unique_targets: vpas.exact.len(), used_exemptions }
}

/// A workload under each of its pod labels, and under `None` for selectors that require no label.
fn pod_labels(known: &Known) -> impl Iterator<Item = (Option<(&str, &str)>, &Known)> {
    let workload = known.workload().filter(|workload| workload.runs_pods);
    let labels = workload
        .into_iter()
        .flat_map(|workload| workload.pod_labels.iter().map(|(key, value)| Some((&**key, &**value))).chain([None]));
    labels.map(move |label| (label, known))
}

fn uncovered() -> Violation {
    let advice = "Add a VPA, or an exemption with a reason.";
    let finding = Finding::new(
        Rule::VpaCoverage,
        Action::Warn,
        Path::of(&["metadata", "name"]),
        "no VPA targets this workload",
        advice,
    );
    Violation { finding, others: Vec::new() }
}
