//! Counts the VPA errors that the cluster holds. A webhook that fails open can let one in.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::Cluster;
use crate::guards::vpa::{self, Known};
use crate::guards::{Action, Rule};

const EVERY: Duration = Duration::from_secs(2);
/// The rules whose findings are errors.
const COUNTED: [Rule; 7] = [
    Rule::VpaDuplicateTarget,
    Rule::VpaHpaOverlap,
    Rule::VpaMissingTarget,
    Rule::VpaUpdateMode,
    Rule::VpaMinReplicas,
    Rule::VpaControlledValues,
    Rule::VpaMaxAllowed,
];

impl Cluster {
    pub(super) async fn count_violations(self: Arc<Self>) {
        let mut config = self.replica.config.subscribe();
        let mut counted = None;
        loop {
            let synced: Vec<String> = self
                .watches
                .read()
                .iter()
                .filter(|(_, watch)| watch.is_synced())
                .map(|(id, _)| id.kind.clone())
                .collect();
            let state = Some((self.index.read().revision, synced.len()));
            let started = std::time::Instant::now();
            if counted != state || config.has_changed().unwrap_or(false) {
                counted = state;
                let (cluster, config) = (self.clone(), config.borrow_and_update().clone());
                // Tens of thousands of objects take longer than a review should wait for a thread.
                let _ = tokio::task::spawn_blocking(move || cluster.count(&config, &synced)).await;
            }
            tokio::time::sleep(EVERY.max(started.elapsed() * 100)).await;
        }
    }

    fn count(&self, config: &crate::config::Config, synced: &[String]) {
        let all = self.index.read().all();
        let judged: Vec<&Known> = all
            .iter()
            .map(|known| &**known)
            .filter(|known| !self.replica.exempts_namespace(config, &known.namespace))
            .collect();
        let mut counts: HashMap<Rule, i64> = HashMap::default();
        let is_complete = |kind: &str| synced.iter().any(|known| known == kind);
        vpa::audit(&judged, &config.vpa, is_complete, |_, finding| {
            *counts.entry(finding.rule).or_default() += i64::from(finding.action == Action::Deny);
        });
        for rule in COUNTED {
            self.replica
                .metrics
                .vpa_violations
                .get_or_create(&[("rule", rule.name())])
                .set(counts.get(&rule).copied().unwrap_or(0));
        }
    }
}
