//! Every guard, in the order in which they run.

use std::sync::Arc;

use super::guard::{Guard, Inspected};
use super::orphans::OrphanGuard;
use crate::config::Config;
use crate::guards::breakers::{BreakerGuard, BreakerTable};
use crate::guards::metadata::MetadataGuard;
use crate::guards::quantities::QuantityGuard;
use crate::guards::rollouts::{RolloutGuard, SharedBudget};
use crate::guards::vpa::VpaGuard;
use crate::model::{Finding, NOT_CHECKED, Rule};

pub struct Guards(Vec<Box<dyn Guard>>);

impl Guards {
    /// Each set has a memory of its own.
    pub fn new(budget: SharedBudget, breakers: Arc<BreakerTable>) -> Self {
        Guards(vec![
            Box::new(MetadataGuard::default()),
            Box::new(QuantityGuard),
            // After a restore, which may leave nothing to slow, and before a rollout is counted.
            Box::new(BreakerGuard::new(breakers)),
            Box::new(RolloutGuard::new(budget)),
            Box::new(VpaGuard),
            Box::new(OrphanGuard),
        ])
    }

    pub fn iter(&self) -> impl Iterator<Item = &dyn Guard> {
        self.0.iter().map(Box::as_ref)
    }

    pub fn rules(&self) -> Vec<Rule> {
        let rules = self.iter().flat_map(|guard| guard.rules());
        rules.copied().chain([NOT_CHECKED]).collect()
    }

    pub fn inspect(&self, object: &Inspected, config: &Config) -> Vec<Finding> {
        self.iter()
            .flat_map(|guard| guard.inspect(object, config))
            .collect()
    }
}

impl Default for Guards {
    fn default() -> Self {
        Guards::new(SharedBudget::default(), Arc::default())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::config::EXEMPTIBLE_RULES;
    use crate::config::rule_names;
    use crate::guards::vpa::STALE_EXEMPTION;

    #[test]
    fn the_config_can_exempt_every_vpa_rule_that_is_about_an_object() {
        let rules = Guards::default().rules().into_iter();
        let of_vpas = rules.filter(|rule| rule.guard == "vpa" && *rule != STALE_EXEMPTION);
        assert_eq!(
            of_vpas.map(|rule| rule.name).collect::<Vec<_>>(),
            EXEMPTIBLE_RULES
        );
    }

    #[test]
    fn the_config_and_the_chart_know_every_rule() {
        let guards = Guards::default();
        let rules = guards.iter().flat_map(|guard| guard.rules());
        let names: BTreeSet<&str> = rules.map(|rule| rule.name).collect();
        assert_eq!(BTreeSet::from_iter(rule_names()), names);
        let schema = include_str!("../../manifests/chart/values.schema.json");
        for name in names {
            assert!(schema.contains(&format!("\"{name}\"")), "{name}");
        }
    }
}
