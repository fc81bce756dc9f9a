//! The leader lands held changes when they are due, oldest first, within the cluster's budget.

use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;

use super::job::Job;
use super::leadership::Leadership;
use super::release_attempts::ReleaseAttempts;
use super::workload_writer::{Released, When, WorkloadWriter};
use crate::cluster::{HeldWorkload, HeldWorkloads, Pending};
use crate::config::{LiveConfig, Rollouts};
use crate::guards::rollouts::{RESTART_TRIGGER, RolloutState, SharedBudget};
use crate::k8s::{ABSENT_LASTS, ApiError, ApiServer, Discovery};
use crate::model::{Action, Mode, Object, ObjectRef};
use crate::telemetry::{CountedAction, Metrics};
use crate::util::{Span, Time, digest};

const TICK: Span = Span::millis(200);
/// A burst of holds is taken in one round rather than in one each.
const BETWEEN_ROUNDS: Span = Span::millis(20);

pub struct Releaser {
    pub api: ApiServer,
    pub discovery: Arc<Discovery>,
    pub config: LiveConfig,
    pub held: Arc<HeldWorkloads>,
    pub budget: SharedBudget,
    pub leadership: Arc<Leadership>,
    pub metrics: Arc<Metrics>,
}

struct Finished {
    workload: Arc<HeldWorkload>,
    outcome: Result<Released, ApiError>,
}

type UnderWay = FuturesUnordered<BoxFuture<'static, Finished>>;

fn key_of(workload: &HeldWorkload) -> u64 {
    digest((&workload.object, workload.since))
}

/// What the releaser starts at one moment.
#[derive(Default)]
struct Round {
    starting: Vec<Arc<HeldWorkload>>,
    budget_wait: Option<Span>,
}

impl Round {
    fn plan(
        held: Vec<Arc<HeldWorkload>>,
        attempts: &mut ReleaseAttempts,
        budget: &SharedBudget,
        config: &Rollouts,
        now: Time,
    ) -> Self {
        attempts.keep_only(held.iter().map(|workload| key_of(workload)));
        let mut round = Round::default();
        for workload in held {
            let key = key_of(&workload);
            if workload.due(config, now) > now || !attempts.may_start(key, now) {
                continue;
            }
            if !attempts.has_room(now) {
                break;
            }
            // Clearing or restoring a hold restarts nothing, so it needs no budget.
            if workload.pending == Pending::Release {
                if round.budget_wait.is_none() {
                    round.budget_wait = budget.lock().spend(key, config, now).err();
                }
                if round.budget_wait.is_some() {
                    continue;
                }
            }
            attempts.start(key, now);
            round.starting.push(workload);
        }
        round
    }
}

impl Job for Releaser {
    const NAME: &'static str = "releaser";

    async fn run(&mut self) {
        let mut attempts = ReleaseAttempts::default();
        let mut under_way = UnderWay::new();
        loop {
            let mut pause = TICK;
            if self.leadership.may_release() {
                let budget_wait = self.start_what_is_due(&mut attempts, &under_way);
                self.leadership.set_backlog(Some(budget_wait.is_some()));
                pause = budget_wait.map_or(TICK, |wait| wait.min(TICK));
            } else {
                self.leadership.set_backlog(None);
            }
            let next_round = async {
                tokio::time::sleep(BETWEEN_ROUNDS.into()).await;
                let _ = tokio::time::timeout(pause.into(), self.held.changed.notified()).await;
            };
            tokio::select! {
                Some(finished) = under_way.next() => self.finish(finished, &mut attempts),
                () = next_round => {}
            }
        }
    }
}

impl Releaser {
    /// Returns how long it is until the budget allows another, if any waits for that.
    fn start_what_is_due(
        &self,
        attempts: &mut ReleaseAttempts,
        under_way: &UnderWay,
    ) -> Option<Span> {
        let config = self.config.borrow().clone();
        let round = Round::plan(
            self.held.oldest_first(),
            attempts,
            &self.budget,
            &config.rollouts,
            Time::now(),
        );
        for workload in round.starting {
            let discovery = self.discovery.clone();
            let config = config.clone();
            under_way.push(Box::pin(async move {
                let outcome = attempt(&discovery, &workload, &config.rollouts).await;
                Finished { workload, outcome }
            }));
        }
        round.budget_wait
    }

    fn finish(&self, Finished { workload, outcome }: Finished, attempts: &mut ReleaseAttempts) {
        let key = key_of(&workload);
        let now = Time::now();
        if outcome != Ok(Released::Applied) {
            self.budget.lock().refund(key);
        }
        let ObjectRef {
            kind,
            namespace,
            name,
            ..
        } = &workload.object;
        match outcome {
            // The watch is about to show why.
            Ok(Released::Nothing) => _ = attempts.retry_later(key, now),
            Ok(released) => {
                attempts.succeed(key);
                self.held.remove_released(&workload);
                tracing::debug!(kind, namespace, name, outcome = ?released, "ended a hold");
                if released == Released::Applied {
                    self.record(&workload, now);
                }
            }
            Err(error) => {
                self.api
                    .report("patch", &self.resource_name(&workload.object), &error);
                if attempts.retry_later(key, now) {
                    tracing::warn!(kind, namespace, name, cause = %error, "a held change could not be released, and will be tried again");
                }
            }
        }
    }

    fn resource_name(&self, object: &ObjectRef) -> String {
        let cached = self.discovery.cached(object.group(), &object.kind);
        cached.map_or_else(
            || object.group_kind().to_string(),
            |collection| collection.name(),
        )
    }

    fn record(&self, workload: &HeldWorkload, now: Time) {
        let ObjectRef {
            kind,
            namespace,
            name,
            ..
        } = &workload.object;
        let group = workload.object.group();
        let config = self.config.borrow().clone();
        let label = config
            .kind(group, kind)
            .map_or_else(|| kind.clone(), |kind| config.label_of(kind));
        let action = Action::Release.name();
        let counted = CountedAction {
            rule: RESTART_TRIGGER,
            action,
            kind: &label,
            namespace,
            mode: Mode::Enforce,
            times: 1,
        };
        self.metrics.action(&counted, now);
        tracing::info!(
            guard = RESTART_TRIGGER.guard,
            rule = RESTART_TRIGGER.name,
            action,
            mode = Mode::Enforce.name(),
            group,
            kind,
            namespace,
            name,
            waited = (now - workload.since).rounded().to_string(),
            "action"
        );
    }
}

async fn attempt(
    discovery: &Discovery,
    workload: &HeldWorkload,
    config: &Rollouts,
) -> Result<Released, ApiError> {
    let HeldWorkload { object, state, .. } = workload;
    let collection = discovery
        .find(object.group(), &object.kind, ABSENT_LASTS)
        .await?
        .ok_or(ApiError::NotFound)?;
    let writer = WorkloadWriter {
        collection: &collection,
        namespace: &object.namespace,
        name: &object.name,
    };
    if workload.pending != Pending::Restore {
        return writer.release(config, When::Due).await;
    }
    let restore = |stored: &Object| {
        let is_still_missing = state.belongs_to(stored) && RolloutState::of(stored).is_none();
        is_still_missing.then(|| {
            vec![RolloutState::edit(
                stored,
                state.backoff,
                state.still_held(stored),
            )]
        })
    };
    writer.edit(restore).await.map(|_| Released::Nothing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Rig, START, config};

    fn held(name: &str, pending: Pending) -> Arc<HeldWorkload> {
        Arc::new(HeldWorkload {
            object: ObjectRef {
                name: name.to_owned(),
                ..ObjectRef::default()
            },
            state: Rig::holding().state().unwrap(),
            since: START,
            pending,
        })
    }

    #[test]
    fn starts_what_is_due_once_in_order_and_within_the_budget() {
        let config = config("rollouts: {minInterval: 10s, burst: 2, rate: 0.001}").rollouts;
        let all = vec![
            held("first", Pending::Release),
            held("second", Pending::Release),
            held("third", Pending::Release),
            held("overtaken", Pending::Clear),
        ];
        let mut attempts = ReleaseAttempts::default();
        let budget = SharedBudget::default();
        let rounds = [
            (1, vec!["overtaken"], false),
            (60, vec!["first", "second"], true),
            (61, vec![], true),
            (2000, vec!["third"], false),
        ];
        for (seconds, expected, has_backlog) in rounds {
            let now = START + Span::secs(seconds);
            let round = Round::plan(all.clone(), &mut attempts, &budget, &config, now);
            let names: Vec<_> = round
                .starting
                .iter()
                .map(|held| &held.object.name)
                .collect();
            assert_eq!(names, expected, "after {seconds} s");
            assert_eq!(
                round.budget_wait.is_some(),
                has_backlog,
                "after {seconds} s"
            );
        }
    }
}
