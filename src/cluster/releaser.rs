//! Lands held changes when they are due, oldest first, within the cluster's budget.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;

use super::Cluster;
use super::index::Waiting;
use super::release::{Released, When, release};
use crate::config::{Config, Mode};
use crate::guards::rollouts::{Queue, Share};
use crate::guards::{Action, Rule};
use crate::loops::Subject;
use crate::util::{Span, Time, digest};

const TICK: Span = Span::millis(200);
/// A change that is due is landed within this time, unless it waits for the budget.
const OVERDUE: Span = Span::secs(2);
const LONGEST_BACKOFF: Span = Span::secs(60);

/// For each workload whose release fails, when to try again and how long the last pause was.
type Backoffs = HashMap<u64, (Time, Span)>;

fn identity(waiting: &Waiting) -> u64 {
    digest((&waiting.subject, waiting.since))
}

impl Cluster {
    pub(super) async fn release_when_due(self: Arc<Self>) {
        let (mut backoffs, mut queue) = (Backoffs::default(), Queue::default());
        loop {
            let is_ready =
                self.is_synced.load(Relaxed) || (self.why_unsynced().is_none() && self.peers.has_announced());
            let mut pause = Span::millis(20);
            if is_ready {
                let (config, held) = (self.replica.config(), self.index.read().held());
                self.share_budget(&held, &mut queue, &config, Time::now());
                if !self.is_synced.swap(true, Relaxed) {
                    self.peers.wake();
                }
                if !backoffs.is_empty() {
                    let waiting: foldhash::HashSet<u64> = held.iter().map(|waiting| identity(waiting)).collect();
                    backoffs.retain(|key, _| waiting.contains(key));
                }
                pause = self.release_batch(&held, &config, &mut backoffs).await;
            }
            // A burst of holds is taken in one round rather than in one each.
            let least = pause.min(Span::millis(20));
            tokio::time::sleep(least.into()).await;
            let _ =
                tokio::time::timeout(Duration::from(pause) - Duration::from(least), self.held_changed.notified()).await;
        }
    }

    fn share_budget(&self, held: &[Arc<Waiting>], queue: &mut Queue, config: &Config, now: Time) {
        let waits_for_budget = |waiting: &&Arc<Waiting>| {
            let due = waiting.due(&config.rollouts, now);
            due <= waiting.since || now - due > OVERDUE
        };
        let waiting: Vec<u64> = held.iter().filter(waits_for_budget).map(|waiting| identity(waiting)).collect();
        let share = Share {
            replicas: self.peers.count(now),
            is_leader: self.peers.may_release(),
            has_backlog: queue.has_backlog(&waiting, &config.rollouts, now),
        };
        self.replica.memory.rollouts.lock().budget.set_share(share, &config.rollouts, now);
        let metrics = &self.replica.metrics;
        metrics.held_rollouts.set(held.len() as i64);
        metrics.oldest_held_age.set(held.first().map_or(0.0, |oldest| (now - oldest.since).as_secs_f64()));
    }

    /// Works for about one tick, and returns how long to pause.
    async fn release_batch(&self, held: &[Arc<Waiting>], config: &Config, backoffs: &mut Backoffs) -> Span {
        let started = Time::now();
        for waiting in held.iter().take_while(|_| self.peers.may_release()) {
            let (key, now) = (identity(waiting), Time::now());
            if now - started > TICK {
                return Span::ZERO;
            }
            if waiting.due(&config.rollouts, now) > now || backoffs.get(&key).is_some_and(|(retry, _)| now < *retry) {
                continue;
            }
            if let Err(wait) = self.replica.memory.rollouts.lock().budget.release(key, &config.rollouts, now) {
                return wait.min(TICK);
            }
            let Subject { kind, namespace, name, .. } = &waiting.subject;
            match release(&waiting.collection, namespace, name, &config.rollouts, When::Due).await {
                Ok(outcome) => {
                    self.index.write().released(waiting);
                    let (rule, action) = (Rule::RestartTrigger, Action::Release.name());
                    if outcome == Released::Applied {
                        self.replica.metrics.action(rule, action, kind, namespace, Mode::Enforce);
                        let waited = (now - waiting.since).rounded().to_string();
                        let (guard, rule, mode) = (rule.guard(), rule.name(), Mode::Enforce.name());
                        tracing::info!(guard, rule, action, mode, kind, namespace, name, waited, "action");
                    }
                }
                Err(error) => {
                    self.replica.memory.rollouts.lock().budget.refund(key);
                    self.trouble.report("patch", &waiting.collection.name(), &error);
                    let pause =
                        backoffs.get(&key).map_or(Span::millis(500), |(_, last)| last.times(2.0).min(LONGEST_BACKOFF));
                    if backoffs.insert(key, (now + pause, pause)).is_none() {
                        tracing::warn!(kind, namespace, name, cause = %error, "a held change could not be released, and will be tried again");
                    }
                }
            }
        }
        TICK
    }
}
