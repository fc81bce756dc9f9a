//! Answers one review: finds the mode, runs the guards, and reports what they did.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::attempts::Attempts;
use super::observer::{Answered, Observer};
use super::pipeline::{Judged, stage_of};
use super::record::record_findings;
use super::response::Response;
use super::verdict::Verdict;
use crate::config::{Config, Glob, Kind, LiveConfig};
use crate::guards::{ClusterFacts, Context, Guards, LazyAuthor, RuleSet};
use crate::model::{
    Finding, Mode, NOT_CHECKED, Operation, Phase, RESPELL_MANAGER, Uncertainty, Write, any_refusal,
};
use crate::status::Recorder;
use crate::util::{Time, printable};
use crate::webhook::lookups::{Found, Lookups, needs_related};

pub struct Admission {
    pub config: LiveConfig,
    pub guards: Guards,
    /// With a memory and a budget of their own, so that dry-run mode changes nothing for anyone.
    pub dry_run_guards: Guards,
    /// `None` with no cluster.
    pub lookups: Option<Lookups>,
    pub observer: Observer,
    pub recorder: Recorder,
    pub attempts: Attempts,
    /// `/mutate` is not registered.
    pub is_validating_only: bool,
    /// From then on no write waits.
    pub leaving: CancellationToken,
}

/// One call, and what is known of it before the guards run.
#[derive(Clone, Copy)]
struct Review<'a> {
    write: &'a Write<'a>,
    config: &'a Config,
    phase: Phase,
    mode: Mode,
    rules: RuleSet,
    /// A guard must judge it, though the config may not say so.
    is_asked_for: bool,
    deadline: Instant,
}

impl Admission {
    /// Always answers, and by the deadline.
    pub async fn review(&self, write: &Write<'_>, phase: Phase, deadline: Instant) -> Response {
        let span = tracing::debug_span!(
            "review",
            path = phase.name(),
            object = printable(&write.describe(), 400),
            subresource = printable(&write.subresource, 20),
            user = printable(&write.user, 200),
        );
        self.contain_panic(write, self.answer(write, phase, deadline))
            .instrument(span)
            .await
    }

    pub(super) async fn contain_panic(
        &self,
        write: &Write<'_>,
        answering: impl Future<Output = Response>,
    ) -> Response {
        AssertUnwindSafe(answering)
            .catch_unwind()
            .await
            .unwrap_or_else(|_| {
                let mut judged = Judged::default();
                judged.findings.push(Finding::undecided(
                    NOT_CHECKED,
                    Uncertainty::Panic,
                    "a guard failed, which is a bug in churnguard",
                ));
                let config = self.config.borrow().clone();
                let verdict = Verdict::of(write, Phase::Validate, Mode::Enforce, judged, &config);
                record_findings(
                    &self.recorder,
                    write,
                    Mode::Enforce,
                    &verdict.reported,
                    &config,
                );
                verdict.response
            })
    }

    async fn answer(&self, write: &Write<'_>, phase: Phase, deadline: Instant) -> Response {
        let config = self.config.borrow().clone();
        if write.operation == Operation::Other || config.exempts_namespace(&write.namespace) {
            tracing::debug!("not judged: it is no create or update, or its namespace is exempt");
            return Response::default();
        }
        let label = match &self.lookups {
            Some(lookups) => {
                lookups
                    .namespaces
                    .mode_label(&write.namespace, deadline)
                    .await
            }
            None => Ok(None),
        };
        // The namespace may have opted out, so nothing is enforced until its label is known.
        let mode = label
            .as_ref()
            .map_or(Mode::DryRun, |label| label.unwrap_or(config.mode));
        if mode == Mode::Off {
            tracing::debug!("not judged: its namespace is labelled off");
            return Response::default();
        }

        let has_rules_in_dry_run =
            mode == Mode::Enforce && config.rules.in_dry_run().next().is_some();
        let review = Review {
            write,
            config: &config,
            phase,
            mode,
            rules: if has_rules_in_dry_run {
                RuleSet::Enforced
            } else {
                RuleSet::All
            },
            is_asked_for: self.guards.iter().any(|guard| guard.asks_for(write)),
            deadline,
        };
        let mut judged = self.judge(&review).await;
        let is_refused = mode == Mode::Enforce && any_refusal(&judged.findings);
        let mut related_in_dry_run = Vec::new();
        if !is_refused {
            for finding in self.judge_related(&review).await {
                if review.rules.has(finding.rule, &config) {
                    judged.findings.push(finding);
                } else {
                    related_in_dry_run.push(finding);
                }
            }
        }
        if let Err(error) = label
            && let Some(first) = judged.findings.first()
        {
            judged
                .findings
                .push(error.undecided(first.rule, "its namespace's mode"));
        }
        let Verdict {
            mut response,
            reported,
        } = Verdict::of(write, phase, mode, judged, &config);
        if has_rules_in_dry_run && response.denial.is_none() {
            let mut would = Box::pin(self.answer_in_dry_run(review, related_in_dry_run)).await;
            response.warnings.append(&mut would.warnings);
            response.audit.append(&mut would.audit);
        }
        tracing::debug!(
            mode = mode.name(),
            result = response.result(),
            findings = reported.len(),
            "answered"
        );
        self.record(&review, &reported);
        let answered = Answered {
            write,
            phase,
            mode,
            is_asked_for: review.is_asked_for,
            findings: &reported,
            response: &response,
        };
        self.observer.observe(&answered, &config, Time::now());
        response
    }

    /// For the rules that are in dry-run mode where the others are enforced.
    async fn answer_in_dry_run(&self, review: Review<'_>, mut related: Vec<Finding>) -> Response {
        let Review {
            write,
            config,
            phase,
            ..
        } = review;
        let review = Review {
            mode: Mode::DryRun,
            rules: RuleSet::InDryRun,
            ..review
        };
        let mut judged = self.judge(&review).await;
        judged.findings.append(&mut related);
        let verdict = Verdict::of(write, phase, Mode::DryRun, judged, config);
        self.record(&review, &verdict.reported);
        verdict.response
    }

    fn record(&self, review: &Review, findings: &[Finding]) {
        let Review { write, mode, .. } = *review;
        let is_surplus = mode == Mode::DryRun
            && review.phase == Phase::Validate
            && self.attempts.is_surplus(write, Time::now());
        if !is_surplus {
            record_findings(&self.recorder, write, mode, findings, review.config);
        }
    }

    async fn judge(&self, review: &Review<'_>) -> Judged {
        let Review {
            write,
            config,
            phase,
            mode,
            deadline,
            ..
        } = *review;
        let Some(kind) = guarded_kind(review) else {
            return Judged::default();
        };
        if kind.is_observed_only() {
            return Judged::default();
        }
        let guards = if mode == Mode::Enforce {
            &self.guards
        } else {
            &self.dry_run_guards
        };
        let lookups = self.lookups.as_ref();
        let schema = match lookups {
            Some(lookups) => lookups.schema(write, kind, deadline).await,
            None => None,
        };
        let context = Context {
            config,
            kind,
            stage: stage_of(mode, phase, self.is_validating_only),
            author: &LazyAuthor::of(write, &config.field_managers),
            is_exempt: is_exempt(write, config),
            cluster: ClusterFacts {
                schema: schema.as_deref(),
                has_releaser: lookups.is_some() && !self.is_validating_only,
                is_kind_watched: &|| lookups.is_some_and(|lookups| lookups.kinds.can_release(kind)),
                was_seen_looping: &|| {
                    lookups.is_some_and(|lookups| was_seen_looping(write, lookups))
                },
            },
            rules: review.rules,
            now: Time::now(),
        };
        tracing::debug!(stage = ?context.stage, author = ?context.author.get(), is_exempt = context.is_exempt, "running the guards");
        Judged::by(guards, write, &context)
    }

    /// What all rules make of the write beside other objects.
    async fn judge_related(&self, review: &Review<'_>) -> Vec<Finding> {
        let Review { write, config, .. } = *review;
        if let Some(lookups) = &self.lookups
            && review.phase == Phase::Validate
            && write.subresource.is_empty()
            && !write.is_deleting()
            && let Some(kind) = config.kind(&write.group, &write.kind)
            && needs_related(write, kind)
            && !is_exempt(write, config)
        {
            // Boxed, so that the many writes that need no lookup do not carry its state.
            let Found { related, undecided } =
                Box::pin(lookups.related(write, kind, config, review.deadline)).await;
            let guards = self.guards.iter();
            let findings = guards.flat_map(|guard| guard.judge_related(write, &related, config));
            return findings.chain(undecided).collect();
        }
        Vec::new()
    }
}

fn is_respelling(write: &Write) -> bool {
    write.field_manager.as_deref() == Some(RESPELL_MANAGER)
}

fn was_seen_looping(write: &Write, lookups: &Lookups) -> bool {
    is_respelling(write) || lookups.peers.leases.read().stays_respelled(&write.old)
}

fn is_exempt(write: &Write, config: &Config) -> bool {
    !is_respelling(write) && Glob::any(&config.exempt.users, &write.user)
}

/// `None` if no guard has a say in this write.
fn guarded_kind<'a>(review: &Review<'a>) -> Option<&'a Kind> {
    let write = review.write;
    let is_guarded_part = match &*write.subresource {
        "" => true,
        "status" => review.is_asked_for || review.phase == Phase::Mutate,
        "scale" => review.is_asked_for,
        _ => false,
    };
    if !is_guarded_part || (write.is_deleting() && !review.is_asked_for) {
        tracing::debug!("only observed: it writes a subresource, or the object is being deleted");
        return None;
    }
    let kind = review.config.kind(&write.group, &write.kind);
    if kind.is_none() && review.is_asked_for {
        return Some(Kind::unlisted());
    }
    if kind.is_none() {
        tracing::debug!("only observed: its kind is not under `resources`");
    }
    kind
}
