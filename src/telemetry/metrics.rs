//! Every metric. Dashboards and alerts rely on these names.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use super::namespace_series::{CountedAction, NamespaceSeries};
use crate::model::{Phase, Rule, Uncertainty};
use crate::util::Time;

pub type LoopSeries = Family<Vec<(&'static str, String)>, Gauge>;

const LATENCY_BUCKETS: [f64; 12] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 3.0,
];

type Fixed<const N: usize> = [(&'static str, &'static str); N];
type Labels<const N: usize> = [(&'static str, String); N];

struct ReviewSeries {
    phase: Phase,
    result: &'static str,
    count: Counter,
    latency: Histogram,
}

impl ReviewSeries {
    fn register(registry: &mut Registry) -> Vec<Self> {
        let counts: Family<Fixed<2>, Counter> =
            add(registry, "reviews", "Reviews answered, by path and result");
        let latency: Family<Fixed<1>, Histogram, fn() -> Histogram> =
            Family::new_with_constructor(|| Histogram::new(LATENCY_BUCKETS));
        let help = "Time from a review's headers to its answer";
        registry.register("review_duration_seconds", help, latency.clone());
        let mut all = Vec::new();
        for phase in [Phase::Mutate, Phase::Validate] {
            let path = ("path", phase.name());
            for result in ["allowed", "patched", "denied", "throttled"] {
                if phase == Phase::Mutate || result != "patched" {
                    all.push(ReviewSeries {
                        phase,
                        result,
                        count: counts.get_or_create_owned(&[path, ("result", result)]),
                        latency: latency.get_or_create_owned(&[path]),
                    });
                }
            }
        }
        all
    }
}

pub struct Metrics {
    registry: Registry,
    by_namespace: Mutex<NamespaceSeries>,
    /// One for each path and result, so that a review need not look its series up by labels.
    reviews: Vec<ReviewSeries>,
    undecided: Family<Fixed<2>, Counter>,
    refused_requests: Family<Fixed<1>, Counter>,
    pub active_loops: LoopSeries,
    pub breakers: Family<Fixed<1>, Gauge>,
    pub blocks: Gauge,
    pub oldest_block_age: Gauge,
    pub watched_resources: Gauge,
    pub unwatched_resources: Gauge,
    pub held_rollouts: Gauge,
    pub oldest_held_age: Gauge<f64, AtomicU64>,
    pub vpa_violations: Family<Fixed<1>, Gauge>,
    pub orphans: Family<Labels<2>, Gauge>,
    pub orphan_sweeps: Family<Labels<1>, Counter>,
    pub orphan_sweep_blocked: Family<Labels<2>, Gauge>,
    pub config_valid: Gauge,
    pub config_reloads: Family<Fixed<1>, Counter>,
    pub certificate_expiry: Gauge,
    pub certificate_failures: Counter,
    pub unregistered_kinds: Gauge,
    pub unwatched_kinds: Gauge,
    pub api_errors: Family<Labels<2>, Counter>,
    pub leader: Gauge,
    pub ready: Gauge,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new(rules: &[Rule]) -> Self {
        let mut registry = Registry::with_prefix("churnguard");
        let all = &mut registry;
        let by_namespace = NamespaceSeries::default();
        all.register(
            "actions",
            "What guards did, or in dry-run mode would have done",
            by_namespace.actions.clone(),
        );
        all.register(
            "noop_writes",
            "Writes that changed nothing",
            by_namespace.no_op_writes.clone(),
        );
        let metrics = Metrics {
            by_namespace: Mutex::new(by_namespace),
            reviews: ReviewSeries::register(all),
            undecided: add(
                all,
                "undecided",
                "Writes allowed because a guard could not decide",
            ),
            refused_requests: add(
                all,
                "refused_requests",
                "Requests that were no review, or were past a limit",
            ),
            active_loops: add(all, "active_loops", "Loops under way that this pod sees"),
            breakers: add(all, "breakers", "Breakers in the cluster, by state"),
            blocks: add(
                all,
                "blocks",
                "Policies of `churnguard block` in the cluster",
            ),
            oldest_block_age: add(
                all,
                "oldest_block_age_seconds",
                "How long the oldest block has stood",
            ),
            watched_resources: add(
                all,
                "watched_resources",
                "Resources that the leader watches for loops",
            ),
            unwatched_resources: add(
                all,
                "unwatched_resources",
                "Resources that the leader should watch for loops, and cannot",
            ),
            held_rollouts: add(
                all,
                "held_rollouts",
                "Workloads in the cluster with a held change",
            ),
            oldest_held_age: add(
                all,
                "oldest_held_rollout_age_seconds",
                "How long the oldest held change has waited",
            ),
            vpa_violations: add(
                all,
                "vpa_violations",
                "Errors of the VPA rules that the cluster holds",
            ),
            orphans: add(
                all,
                "orphans",
                "Copies whose parent is gone, as the leader sees them",
            ),
            orphan_sweeps: add(all, "orphan_sweeps", "Sweeps for orphans that have ended"),
            orphan_sweep_blocked: add(
                all,
                "orphan_sweep_blocked",
                "1 while orphans of a kind cannot be judged or deleted",
            ),
            config_valid: add(
                all,
                "config_valid",
                "0 while the config file is bad and the last good one is in use",
            ),
            config_reloads: add(
                all,
                "config_reloads",
                "Reloads of the config file, by result",
            ),
            certificate_expiry: add(
                all,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
            ),
            certificate_failures: add(
                all,
                "certificate_reload_failures",
                "Changed certificate files that could not be used",
            ),
            unregistered_kinds: add(
                all,
                "unregistered_kinds",
                "Configured kinds that the cluster serves and does not send here",
            ),
            unwatched_kinds: add(all, "unwatched_kinds", "Kinds whose watch keeps failing"),
            api_errors: add(all, "api_errors", "Failed requests to the API server"),
            leader: add(all, "leader", "1 on the pod that releases and sweeps"),
            ready: add(all, "ready", "1 while the pod is ready"),
            registry,
        };
        metrics.config_valid.set(1);
        // A counter that first appears at 1 shows no increase.
        for guard in rules.iter().map(|rule| rule.guard) {
            for why in Uncertainty::ALL {
                metrics
                    .undecided
                    .get_or_create_owned(&[("guard", guard), ("reason", why.name())]);
            }
        }
        for result in ["success", "failure"] {
            metrics
                .config_reloads
                .get_or_create_owned(&[("result", result)]);
        }
        metrics
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        let _ = prometheus_client::encoding::prometheus_text::encode(&mut text, &self.registry);
        text
    }

    pub fn review(&self, phase: Phase, result: &'static str, took: Duration) {
        let mut all = self.reviews.iter();
        if let Some(series) = all.find(|series| series.phase == phase && series.result == result) {
            series.count.inc();
            series.latency.observe(took.as_secs_f64());
        }
    }

    pub fn action(&self, action: &CountedAction, now: Time) {
        self.by_namespace.lock().count_action(action, now);
    }

    pub fn no_op_write(&self, namespace: &str, now: Time) {
        self.by_namespace.lock().count_no_op(namespace, now);
    }

    pub fn undecided(&self, rule: Rule, why: Uncertainty) {
        self.undecided
            .get_or_create(&[("guard", rule.guard), ("reason", why.name())])
            .inc();
    }

    pub fn refused_request(&self, reason: &'static str) {
        self.refused_requests
            .get_or_create(&[("reason", reason)])
            .inc();
    }
}
