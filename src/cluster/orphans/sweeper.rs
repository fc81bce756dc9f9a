//! The leader's sweep: reports orphans, and deletes those that it may.
//!
//! The grace period is measured on this process's monotonic clock, and is stored nowhere. A restart,
//! a change of leader, a changed config or a sweep that cannot see the parents starts it again, so
//! nothing can shorten it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kube::api::{DeleteParams, Preconditions};

use super::survey::{Evidence, Orphan, Survey, survey};
use crate::cluster::Cluster;
use crate::cluster::api::{Collection, Metadata};
use crate::cluster::error::{ApiError, REQUEST_TIME, timely};
use crate::config::{Config, GroupKind, Kind, Mode, OrphanAction};
use crate::guards::Rule;
use crate::guards::orphans::{self, ParentRef, Presence};
use crate::loops::{OrphanSince, Subject};
use crate::telemetry::Reason;
use crate::util::{Time, digest};

const TICK: Duration = Duration::from_millis(250);
/// How many of a kind's orphans the status lists. The gauge counts them all.
const MAX_LISTED: usize = 250;

#[derive(Clone, Copy)]
struct Missing {
    since: Time,
    /// When the grace period began. `None` until a sweep can vouch that the parent is gone.
    unbroken_since: Option<Instant>,
    is_foretold: bool,
}

#[derive(Default)]
struct Sweeps {
    last: Option<Instant>,
    /// A fingerprint of the rules that `missing` was found under.
    rules: u64,
    /// By copy and parent.
    missing: HashMap<u64, Missing>,
}

fn key(orphan: &Orphan, parent: &ParentRef) -> u64 {
    digest((&orphan.subject, parent))
}

impl Cluster {
    pub(in crate::cluster) async fn sweep_when_due(self: Arc<Self>) {
        let mut all: HashMap<GroupKind, Sweeps> = HashMap::default();
        let mut exported = None;
        loop {
            let (config, is_leader) = (self.replica.config(), self.peers.is_leader());
            let kinds: Vec<&Kind> = config.resources.iter().filter(|kind| !kind.orphans.parents.is_empty()).collect();
            let state = Some((is_leader, kinds.iter().map(|kind| kind.id()).collect::<Vec<_>>()));
            if exported != state {
                exported = state;
                all.clear();
                self.reset_gauges(&kinds);
            }
            for kind in kinds.into_iter().filter(|_| is_leader) {
                let sweeps = all.entry(kind.id()).or_default();
                if sweeps.last.is_none_or(|last| last.elapsed() >= Duration::from(kind.orphans.sweep_interval)) {
                    self.sweep(kind, &config, sweeps).await;
                    sweeps.last = Some(Instant::now());
                    self.replica.metrics.orphan_sweeps.get_or_create(&[("kind", kind.kind.clone())]).inc();
                }
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// The gauge is always there, so that an alert on it never loses its series.
    fn reset_gauges(&self, kinds: &[&Kind]) {
        self.orphans.lock().clear();
        self.replica.metrics.orphans.clear();
        self.replica.metrics.orphan_sweep_blocked.clear();
        for kind in kinds {
            self.set_blocked(&kind.kind, false, false);
        }
        for kind in kinds.iter().map(|kind| kind.kind.as_str()).chain(kinds.is_empty().then_some("")) {
            self.set_orphans(kind, &[]);
        }
    }

    fn set_orphans(&self, kind: &str, orphans: &[Orphan]) {
        for is_kept in [false, true] {
            let count = orphans.iter().filter(|orphan| orphan.is_kept == is_kept).count();
            self.replica
                .metrics
                .orphans
                .get_or_create(&[("kind", kind.to_owned()), ("kept", is_kept.to_string())])
                .set(count as i64);
        }
    }

    fn set_blocked(&self, kind: &str, is_unreadable: bool, has_no_parents: bool) {
        for (reason, holds) in [("unreadable", is_unreadable), ("no-parents", has_no_parents)] {
            self.replica
                .metrics
                .orphan_sweep_blocked
                .get_or_create(&[("kind", kind.to_owned()), ("reason", reason.to_owned())])
                .set(holds.into());
        }
    }

    async fn sweep(&self, kind: &Kind, config: &Arc<Config>, sweeps: &mut Sweeps) {
        let rules = digest(format!("{:?}", kind.orphans.parents));
        if std::mem::replace(&mut sweeps.rules, rules) != rules {
            sweeps.missing.clear();
        }
        let is_exempt =
            |namespace: &str| self.replica.exempts_namespace(config, namespace) || self.namespaces.is_off(namespace);
        let read = async {
            let Some(copies) = self.catalog.find(&kind.group, &kind.kind, Duration::ZERO).await? else {
                return Ok(None);
            };
            Ok(Some((survey(&self.parents, &copies, &kind.orphans, "", is_exempt).await?, copies)))
        };
        let (survey, copies) = match read.await {
            Ok(Some((survey, copies))) => (survey, Some(copies)),
            Ok(None) => (Survey { orphans: Vec::new(), evidence: Vec::new() }, None),
            Err(error) => {
                self.trouble.report("list", &kind.id().to_string(), &error);
                self.set_blocked(&kind.kind, true, false);
                return sweeps.missing.values_mut().for_each(|missing| missing.unbroken_since = None);
            }
        };
        for (rule, error) in survey.unknowns() {
            self.trouble.report("list", kind.orphans.parents.get(rule).map_or("", |rule| &rule.kind), error);
        }
        self.report(kind, &survey, sweeps);

        // Parents that cannot be seen, or that all seem to be gone, put the whole picture in doubt.
        let is_sound = survey
            .evidence
            .iter()
            .all(|evidence| matches!(evidence, Evidence::Sound | Evidence::Empty { is_local_peer: true }));
        let Some(copies) = copies.filter(|_| is_sound && kind.orphans.action == OrphanAction::Delete) else {
            return;
        };
        let mut deletes = 0;
        for orphan in
            survey.orphans.iter().filter(|orphan| !orphan.is_kept && !orphan.is_deleting && !orphan.is_doubtful)
        {
            let is_ripe = |(rule, parent): &&(usize, ParentRef)| {
                let missing = sweeps.missing.get(&key(orphan, parent));
                survey.evidence.get(*rule) == Some(&Evidence::Sound)
                    && missing
                        .and_then(|missing| missing.unbroken_since)
                        .is_some_and(|since| since.elapsed() >= Duration::from(kind.orphans.grace_period))
            };
            let Some((rule, parent)) = orphan.missing.iter().find(is_ripe) else { continue };
            if deletes >= kind.orphans.max_deletes_per_sweep {
                break;
            }
            let Some(missing) = sweeps.missing.get_mut(&key(orphan, parent)) else { continue };
            match self.reclaim(kind, config, &copies, &orphan.subject, (*rule, parent), missing).await {
                Ok(was_deleted) => deletes += usize::from(was_deleted),
                Err(ApiError::Conflict | ApiError::NotFound) => {}
                Err(error) => {
                    self.trouble.report("delete", &copies.name(), &error);
                    // An object that some policy protects is tried once a grace period.
                    missing.unbroken_since = None;
                    deletes += 1;
                    if matches!(error, ApiError::Forbidden(_) | ApiError::Timeout) {
                        break;
                    }
                }
            }
        }
    }

    fn report(&self, kind: &Kind, survey: &Survey, sweeps: &mut Sweeps) {
        let (now, instant) = (Time::now(), Instant::now());
        let is_unreadable = survey.unknowns().next().is_some();
        let is_empty = |rule: usize| matches!(survey.evidence.get(rule), Some(Evidence::Empty { .. }));
        let has_no_parents = survey.orphans.iter().flat_map(|orphan| &orphan.missing).any(|(rule, _)| is_empty(*rule));
        self.set_blocked(&kind.kind, is_unreadable, has_no_parents);

        let former = std::mem::take(&mut sweeps.missing);
        let mut listed = Vec::new();
        for orphan in &survey.orphans {
            for (position, (rule, parent)) in orphan.missing.iter().enumerate() {
                let known = former.get(&key(orphan, parent)).copied();
                let mut missing = known.unwrap_or(Missing { since: now, unbroken_since: None, is_foretold: false });
                missing.unbroken_since = missing.unbroken_since.or(Some(instant)).filter(|_| !is_empty(*rule));
                sweeps.missing.insert(key(orphan, parent), missing);
                if position > 0 {
                    continue;
                }
                let (Subject { kind, namespace, name, .. }, parent, since) =
                    (&orphan.subject, parent.describe(), missing.since);
                if known.is_none() {
                    tracing::warn!(rule = Rule::Orphan.name(), kind, namespace, name, parent, "found an orphan");
                }
                let note = format!("Its parent {parent} is missing, and has been since {since} at the latest.");
                self.replica.events.publish(&orphan.subject, Reason::Orphaned, "report", || note, now);
                listed.extend((listed.len() < MAX_LISTED).then(|| OrphanSince {
                    subject: orphan.subject.clone(),
                    parent,
                    since,
                }));
            }
        }
        // Not being able to look is no sign that the orphans have gone.
        if !is_unreadable {
            self.set_orphans(&kind.kind, &survey.orphans);
            self.orphans.lock().insert(kind.id(), listed);
        }
    }

    /// Checks everything again, live, and deletes only the very version that it checked.
    async fn reclaim(
        &self,
        kind: &Kind,
        config: &Arc<Config>,
        copies: &Collection,
        subject: &Subject,
        (rule, parent): (usize, &ParentRef),
        missing: &mut Missing,
    ) -> Result<bool, ApiError> {
        let Subject { namespace, name, uid, .. } = subject;
        let Some(rule) = kind.orphans.parents.get(rule) else { return Ok(false) };
        let mode = self.mode_label(namespace, tokio::time::Instant::now() + REQUEST_TIME).await?.unwrap_or(config.mode);
        let record = |message| {
            self.replica.metrics.action(Rule::Orphan, "delete", &kind.kind, namespace, mode);
            self.replica.activity.lock().note(subject, Rule::Orphan, "delete", mode, Time::now());
            let (guard, rule, kind, parent) =
                (Rule::Orphan.guard(), Rule::Orphan.name(), &kind.kind, parent.describe());
            tracing::info!(
                guard,
                rule,
                action = "delete",
                mode = mode.name(),
                kind,
                namespace,
                name,
                parent,
                "{message}"
            );
        };
        if mode != Mode::Enforce {
            if mode == Mode::DryRun && !std::mem::replace(&mut missing.is_foretold, true) {
                record("would delete an orphan");
            }
            return Ok(false);
        }

        let Some(stored): Option<Metadata> = copies.get(namespace, name).await? else {
            return Ok(false);
        };
        let copy = stored.object();
        let is_same = copy.uid.text() == *uid && orphans::parent_name(&copy, rule).as_ref() == Some(&parent.name);
        if !is_same || orphans::is_kept(&copy) || copy.is_deleting() {
            return Ok(false);
        }
        let (_, presence) = self.parents.look_up(rule, namespace, parent.name.clone()).await?;
        if presence != Presence::Gone {
            missing.unbroken_since = None;
            return Ok(false);
        }
        let still_enforces = self.namespaces.read_live(namespace).await?.unwrap_or(config.mode) == Mode::Enforce;
        let is_in_charge = self.peers.is_leader() && !self.is_switched_off.load(Relaxed);
        if !still_enforces || !is_in_charge || !Arc::ptr_eq(config, &self.replica.config()) {
            return Ok(false);
        }
        let unchanged =
            Preconditions { uid: Some(uid.clone()), resource_version: Some(copy.resource_version.text().into_owned()) };
        timely(copies.api::<false>(namespace).delete(name, &DeleteParams::background().preconditions(unchanged)))
            .await?;
        record("deleted an orphan");
        let note = format!("Deleted, since its parent {} has been missing since {}.", parent.describe(), missing.since);
        self.replica.events.publish(subject, Reason::OrphanDeleted, "delete", || note, Time::now());
        Ok(true)
    }
}
