//! Counts the VPA errors that the cluster holds. A webhook that fails open can let one in.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::Job;
use crate::cluster::WatchedKinds;
use crate::config::{Config, LiveConfig};
use crate::guards::vpa::{
    Audit, CONTROLLED_VALUES, DUPLICATE_TARGET, HPA_OVERLAP, MAX_ALLOWED, MIN_REPLICAS,
    MISSING_TARGET, UPDATE_MODE,
};
use crate::model::autoscaling::Summary;
use crate::model::{Action, GroupKind, Rule};
use crate::telemetry::Metrics;

const EVERY: Duration = Duration::from_secs(2);
/// The rules whose findings are errors.
const COUNTED: [Rule; 7] = [
    DUPLICATE_TARGET,
    HPA_OVERLAP,
    MISSING_TARGET,
    UPDATE_MODE,
    MIN_REPLICAS,
    CONTROLLED_VALUES,
    MAX_ALLOWED,
];

pub struct ViolationCounter {
    pub config: LiveConfig,
    pub kinds: Arc<WatchedKinds>,
    pub metrics: Arc<Metrics>,
}

impl Job for ViolationCounter {
    const NAME: &'static str = "violation counter";

    async fn run(&mut self) {
        let mut counted = None;
        loop {
            let started = Instant::now();
            let synced = self.kinds.synced_kinds();
            let current = Some((self.kinds.index.read().revision, synced.len()));
            if counted != current || self.config.has_changed().unwrap_or(false) {
                counted = current;
                let config = self.config.borrow_and_update().clone();
                let objects = self.kinds.index.read().all();
                // Tens of thousands of objects take longer than a review should wait for a thread.
                let Ok(counts) =
                    tokio::task::spawn_blocking(move || count_errors(&objects, &config, &synced))
                        .await
                else {
                    return;
                };
                for (rule, count) in COUNTED.iter().zip(counts) {
                    self.metrics
                        .vpa_violations
                        .get_or_create(&[("rule", rule.name)])
                        .set(count as i64);
                }
            }
            tokio::time::sleep(EVERY.max(started.elapsed() * 100)).await;
        }
    }
}

/// For each of [`COUNTED`]. Only a target of a `synced` kind can be missing.
fn count_errors(objects: &[Arc<Summary>], config: &Config, synced: &[GroupKind]) -> [usize; 7] {
    let all = objects.iter().map(Arc::as_ref);
    let judged: Vec<&Summary> = all
        .filter(|summary| !config.exempts_namespace(&summary.namespace))
        .collect();
    let findings = Audit::of(&judged, &config.vpa, |kind| {
        synced.iter().any(|id| id.kind == kind)
    })
    .findings;
    COUNTED.map(|rule| {
        findings
            .iter()
            .filter(|(_, finding)| finding.rule == rule && finding.action == Action::Deny)
            .count()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Object;
    use crate::model::autoscaling::VPA;
    use crate::testing::{config, document};

    #[test]
    fn counts_outside_exempt_namespaces_and_misses_only_targets_that_it_would_see() {
        let vpa = |(namespace, name)| {
            let vpa = json!({"metadata": {"name": name}, "spec": {"targetRef": {"kind": "Deployment", "name": "web"}}});
            Arc::new(Summary::read(
                VPA.0,
                VPA.1,
                namespace,
                &Object::new(document(&vpa).root()),
                None,
            ))
        };
        let objects = [
            ("shop", "a"),
            ("shop", "b"),
            ("kube-system", "a"),
            ("kube-system", "b"),
        ]
        .map(vpa);
        assert_eq!(
            count_errors(&objects, &config(""), &[]),
            [1, 0, 0, 0, 0, 0, 0]
        );
        assert_eq!(
            count_errors(
                &objects,
                &config(""),
                &[GroupKind::new("apps", "Deployment")]
            )[2],
            2
        );
    }
}
