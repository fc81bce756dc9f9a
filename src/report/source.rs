//! Gathers one pod's status.

use std::sync::Arc;

use parking_lot::Mutex;

use super::activity::Activity;
use super::coverage::{NotWatched, Reviewing, Watching};
use super::history::History;
use super::status::{HeldRollout, Status};
use crate::config::{Config, LiveConfig, Rollouts};
use crate::detect::{Detector, Loop, merge_loops};
use crate::guards::breakers::{Breaker, BreakerTable};
use crate::json::key_or_digest;
use crate::k8s::{Collection, HeldWorkload, StandingBlocks, WatchedKinds};
use crate::util::{Time, printable};

const UNREGISTERED: &str = "the registration is missing, so no write is reviewed and nothing is guarded. \
    Apply churnguard's manifests again.";

/// What only the leader knows.
#[derive(Clone, Default)]
pub struct LeaderView {
    /// From the watches, and from adding up what each pod sees.
    pub loops: Vec<Loop>,
    pub watching: Option<Watching>,
    pub not_watched: Vec<NotWatched>,
}

#[derive(Clone)]
pub struct StatusSource {
    pub config: LiveConfig,
    pub detector: Arc<Detector>,
    pub breakers: Arc<BreakerTable>,
    pub blocks: Arc<StandingBlocks>,
    pub leader_view: Arc<Mutex<LeaderView>>,
    pub activity: Arc<Mutex<Activity>>,
    /// Empty unless this pod leads.
    pub history: Arc<Mutex<History>>,
    /// Empty with no cluster.
    pub kinds: Arc<WatchedKinds>,
    pub started: Time,
}

impl StatusSource {
    pub fn status(&self, now: Time) -> Status {
        let mut status = self.unmerged_status(now);
        status.merge_loops();
        status.ended = self.history.lock().ended().to_vec();
        status
    }

    pub fn loops(&self, now: Time) -> Vec<Loop> {
        merge_loops(self.unmerged_loops(&self.config.borrow().clone(), now))
    }

    /// What a breaker has found to be a heartbeat is no loop, but may turn into one.
    pub fn loops_with_heartbeats(&self, config: &Config, now: Time) -> Vec<Loop> {
        let mut loops = self.detector.active(config, now);
        loops.extend(self.breakers.shares(now));
        loops.extend_from_slice(&self.leader_view.lock().loops);
        loops
    }

    pub fn unmerged_loops(&self, config: &Config, now: Time) -> Vec<Loop> {
        let mut loops = self.loops_with_heartbeats(config, now);
        for found in loops
            .iter_mut()
            .filter(|found| found.stored_per_minute.is_some())
        {
            found.versions_per_minute = self.kinds.held.versions_per_minute(&found.object, now);
        }
        self.breakers.explain(&mut loops, now);
        loops
    }

    /// A loop that two sources see is in it twice.
    pub fn unmerged_status(&self, now: Time) -> Status {
        let config = self.config.borrow().clone();
        let held = self.kinds.held.oldest_first();
        let not_watched = self.leader_view.lock().not_watched.clone();
        let watching = self.leader_view.lock().watching.clone();
        let hiding_held = self
            .kinds
            .unwatched()
            .into_iter()
            .map(|(resource, error)| NotWatched {
                resource,
                cause: error.to_string(),
                hides_held: true,
            });
        let mut status = Status {
            loops: self.unmerged_loops(&config, now),
            held: held
                .iter()
                .map(|held| held_rollout(held, &config.rollouts, now))
                .collect(),
            held_total: held.len(),
            breakers: Breaker::listed(self.breakers.breakers(), now),
            blocks: self.blocks.all(),
            not_watched: hiding_held.chain(not_watched).collect(),
            watching,
            warnings: config.warnings(),
            ..Status::default()
        };
        let mut kinds = self.kinds.held.kinds();
        kinds.retain(|id| config.kind(&id.group, &id.kind).is_none());
        status.warnings.extend(kinds.iter().map(|id| {
            format!("{id} has left the config, and has held restarts. If they do not land when due, run `churnguard release`.")
        }));
        let activity = self.activity.lock();
        if activity.is_unregistered {
            status.warnings.push(UNREGISTERED.to_owned());
        } else {
            status.reviewing = Some(self.reviewing(&config));
        }
        activity.add_to(&mut status, now);
        status
    }

    fn reviewing(&self, config: &Config) -> Reviewing {
        let served = self.kinds.served.borrow();
        let kinds = config.resources.iter().filter(|kind| {
            let is_served =
                |served: &Vec<Arc<Collection>>| served.iter().any(|one| one.id() == kind.id());
            kind.can_reach_a_webhook() && served.as_ref().is_none_or(is_served)
        });
        Reviewing {
            since: self.started,
            kinds: kinds.map(|kind| config.label_of(kind)).collect(),
        }
    }
}

fn held_rollout(workload: &HeldWorkload, config: &Rollouts, now: Time) -> HeldRollout {
    let changes = workload.state.held.iter().flat_map(|held| &held.changes);
    HeldRollout {
        object: workload.object.clone(),
        triggers: changes
            .take(4)
            .map(|change| printable(&key_or_digest(change.name()), 100))
            .collect(),
        since: workload.since,
        due: workload.due(config, now),
    }
}
