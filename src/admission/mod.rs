//! Answers one review: finds the mode, gathers facts, runs the guards and reports what they did.

mod observe;
pub mod pipeline;
mod record;
#[cfg(test)]
mod tests;
pub mod verdict;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::time::Instant;

use crate::cluster::{self, Cluster};
use crate::config::{Config, Glob, Kind, Mode, RolloutAction};
use crate::guards::{Action, Finding, Phase, Rule, Uncertainty};
use crate::replica::Replica;
use crate::review::{Operation, Response, Write};
use crate::util::Time;
use pipeline::{Pipeline, Plan};

pub struct Admission {
    pub replica: Arc<Replica>,
    pub cluster: Option<Arc<Cluster>>,
    /// `/mutate` is not registered, so dry-run mode describes what `/validate` alone would do.
    pub is_validating_only: bool,
}

impl Admission {
    /// Always answers, and by the deadline.
    pub async fn review(&self, write: &Write<'_>, phase: Phase, deadline: Instant) -> Response {
        self.contain_panic(write, self.judge(write, phase, deadline)).await
    }

    async fn contain_panic(&self, write: &Write<'_>, judging: impl Future<Output = Response>) -> Response {
        AssertUnwindSafe(judging).catch_unwind().await.unwrap_or_else(|_| {
            let finding = Finding::undecided(
                Rule::NotChecked,
                Uncertainty::Panic,
                "a guard failed, which is a bug in churnguard",
            );
            let verdict = verdict::decide(write, Phase::Validate, Mode::Enforce, vec![finding], Vec::new());
            record::actions(&self.replica, write, None, Mode::Enforce, &verdict.reported, Time::now());
            verdict.response
        })
    }

    async fn judge(&self, write: &Write<'_>, phase: Phase, deadline: Instant) -> Response {
        let config = self.replica.config();
        if write.operation == Operation::Other || self.replica.exempts_namespace(&config, &write.namespace) {
            return Response::default();
        }
        let label = match &self.cluster {
            Some(cluster) => cluster.mode_label(&write.namespace, deadline).await,
            None => Ok(None),
        };
        // The namespace may have opted out, so nothing is enforced until its label is known.
        let mode = label.as_ref().map_or(Mode::DryRun, |label| label.unwrap_or(config.mode));
        if mode == Mode::Off {
            return Response::default();
        }

        let now = Time::now();
        let is_guarded = write.subresource.is_empty() && !write.new.is_deleting() && !write.old.is_deleting();
        let kind = config.kind(&write.group, &write.kind).filter(|_| is_guarded);
        let (mut findings, patch) = match kind {
            Some(kind) => self.run_guards(write, &config, kind, (phase, mode), deadline).await,
            None => Default::default(),
        };
        if let Err(error) = label
            && let Some(first) = findings.first()
        {
            findings.push(error.undecided(first.rule, "its namespace's mode"));
        }
        let verdict = verdict::decide(write, phase, mode, findings, patch);
        record::actions(&self.replica, write, kind, mode, &verdict.reported, now);
        if phase == Phase::Validate && verdict.response.denial.is_none() && !write.is_dry_run {
            self.observe(write, &config, now);
        }
        verdict.response
    }

    async fn run_guards(
        &self,
        write: &Write<'_>,
        config: &Config,
        kind: &Kind,
        (phase, mode): (Phase, Mode),
        deadline: Instant,
    ) -> (Vec<Finding>, Vec<String>) {
        let is_exempt = Glob::any(&config.exempt.users, &write.user);
        let cluster = self.cluster.as_deref();
        let (mut findings, mut patch) = (Vec::new(), Vec::new());
        if !kind.is_observed_only() {
            let schema = match cluster {
                Some(cluster) => cluster.schema(write, kind, deadline).await,
                None => None,
            };
            let pipeline = Pipeline {
                config,
                kind,
                schema: schema.as_deref(),
                memory: &self.replica.memory,
                can_release: !self.is_validating_only && cluster.is_some_and(|cluster| cluster.can_release(kind)),
                is_exempt,
                now: Time::now(),
            };
            let judged = pipeline.run(write, self.plan(phase, mode));
            (findings, patch) = (judged.findings, judged.patch);
            // Dry-run mode keeps no state on objects, so `/validate` stands in for `/mutate`.
            if mode == Mode::DryRun && pipeline.can_release && config.rollouts.action == RolloutAction::Hold {
                let is_too_soon =
                    |finding: &&mut Finding| finding.rule == Rule::RestartTrigger && finding.action.refuses();
                findings.iter_mut().filter(is_too_soon).for_each(|finding| finding.action = Action::Hold);
            }
        }
        let is_refused = mode == Mode::Enforce && findings.iter().any(|finding| finding.action.refuses());
        if let Some(cluster) = cluster
            && phase == Phase::Validate
            && !is_exempt
            && !is_refused
            && cluster::has_rules_for(write, kind)
        {
            // Boxed, so that the many writes that need no lookup do not carry its state.
            findings.extend(Box::pin(cluster.judge(write, config, kind, deadline)).await);
        }
        (findings, patch)
    }

    fn plan(&self, phase: Phase, mode: Mode) -> Plan {
        match (mode, phase) {
            (Mode::DryRun, Phase::Mutate) => Plan { stateless: Phase::Mutate, rollouts: None, learns: false },
            (Mode::DryRun, Phase::Validate) if !self.is_validating_only => {
                Plan { stateless: Phase::Mutate, rollouts: Some(Phase::Validate), learns: true }
            }
            _ => Plan::of(phase),
        }
    }
}
