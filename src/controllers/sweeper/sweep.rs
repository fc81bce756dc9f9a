//! The job itself: lists each kind's orphans, and deletes those whose grace period is over.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kube::api::{DeleteParams, Preconditions};

use super::blocks::Blocks;
use super::grace::{Absence, Absences, absence_key};
use super::reporter::OrphanReporter;
use crate::cluster::{MissingParent, OrphanList, ParentList, Parents};
use crate::config::{Config, Kind, LiveConfig, OrphanAction};
use crate::controllers::job::Job;
use crate::controllers::leadership::Leadership;
use crate::controllers::registration::registrations_of;
use crate::guards::ORPHAN;
use crate::guards::{is_marked_to_keep, parent_name};
use crate::k8s::{ApiError, ApiServer, Collection, Discovery, Namespaces, with_timeout};
use crate::model::{GroupKind, INSTALL, Mode, ObjectRef, Phase, Presence};
use crate::status::Recorder;
use crate::util::digest;

const TICK: Duration = Duration::from_millis(250);

pub struct Sweeper {
    pub api: ApiServer,
    pub config: LiveConfig,
    pub discovery: Arc<Discovery>,
    pub parents: Arc<Parents>,
    pub namespaces: Arc<Namespaces>,
    pub leadership: Arc<Leadership>,
    pub recorder: Recorder,
}

/// What the sweeps of one kind remember.
#[derive(Default)]
struct Sweeps {
    last: Option<Instant>,
    /// A fingerprint of the rules that `absences` were found under.
    rules: u64,
    absences: Absences,
}

/// One sweep over one kind.
struct Sweep<'a> {
    config: &'a Arc<Config>,
    kind: &'a Kind,
    reporter: OrphanReporter<'a>,
}

impl Sweep<'_> {
    fn mode(&self, namespace_label: Option<Mode>) -> Mode {
        let in_namespace = namespace_label.unwrap_or(self.config.mode);
        self.config.rules.mode_of(ORPHAN, in_namespace)
    }
}

impl Job for Sweeper {
    const NAME: &'static str = "sweeper";

    async fn run(&mut self) {
        let mut by_kind: HashMap<GroupKind, Sweeps> = HashMap::default();
        let mut scope = None;
        loop {
            let config = self.config.borrow().clone();
            let is_leader = self.leadership.is_leader();
            let kinds: Vec<&Kind> = config
                .resources
                .iter()
                .filter(|kind| !kind.orphans.parents.is_empty())
                .collect();
            let reporter = || OrphanReporter {
                recorder: &self.recorder,
                config: &config,
            };
            let current = Some((
                is_leader,
                kinds
                    .iter()
                    .map(|kind| config.label_of(kind))
                    .collect::<Vec<_>>(),
            ));
            if scope != current {
                scope = current;
                by_kind.clear();
                reporter().reset(&kinds);
            }
            for kind in kinds {
                let sweeps = by_kind.entry(kind.id()).or_default();
                let is_due = sweeps.last.is_none_or(|last| {
                    last.elapsed() >= Duration::from(kind.orphans.sweep_interval)
                });
                if is_leader && is_due {
                    self.sweep(
                        &Sweep {
                            config: &config,
                            kind,
                            reporter: reporter(),
                        },
                        sweeps,
                    )
                    .await;
                    sweeps.last = Some(Instant::now());
                    self.recorder
                        .metrics
                        .orphan_sweeps
                        .get_or_create(&[("kind", config.label_of(kind))])
                        .inc();
                }
            }
            tokio::time::sleep(TICK).await;
        }
    }
}

impl Sweeper {
    async fn sweep(&self, sweep: &Sweep<'_>, sweeps: &mut Sweeps) {
        let Sweep { kind, reporter, .. } = sweep;
        let rules = digest(format!("{:?}", kind.orphans.parents));
        if std::mem::replace(&mut sweeps.rules, rules) != rules {
            sweeps.absences.clear();
        }
        let (list, copies) = match self.list(sweep).await {
            Ok(listed) => listed,
            Err(error) => {
                self.api.report("list", &kind.id().to_string(), &error);
                reporter.blocks(
                    kind,
                    Blocks {
                        is_unreadable: true,
                        ..Blocks::default()
                    },
                );
                sweeps.absences.values_mut().for_each(Absence::restart);
                return;
            }
        };
        for (rule, error) in list.unreadable(&kind.orphans.parents) {
            self.api.report("list", &rule.kind, error);
        }
        let is_registered = list.orphans.is_empty() || self.is_registered().await;
        let blocks = Blocks::of(&list, &kind.orphans, is_registered);
        reporter.blocks(kind, blocks);
        let absences = self.absences(sweep, &list, blocks, &sweeps.absences);
        reporter.orphans(kind, &list, &absences, &sweeps.absences);
        sweeps.absences = absences;

        // Parents that cannot be seen, or that all seem to be gone, put the whole picture in doubt.
        let is_sound = |parents: &ParentList| {
            matches!(
                parents,
                ParentList::Listed | ParentList::Empty { is_local: true }
            )
        };
        if let Some(copies) = copies
            && list.parents.iter().all(is_sound)
        {
            self.delete_what_is_due(sweep, &copies, &list, &mut sweeps.absences)
                .await;
        }
    }

    async fn list(
        &self,
        sweep: &Sweep<'_>,
    ) -> Result<(OrphanList, Option<Arc<Collection>>), ApiError> {
        let Sweep { kind, config, .. } = *sweep;
        let Some(copies) = self
            .discovery
            .find(&kind.group, &kind.kind, Duration::ZERO)
            .await?
        else {
            return Ok((OrphanList::default(), None));
        };
        let is_exempt = |namespace: &str| {
            config.exempts_namespace(namespace)
                || self.namespaces.cached_label(namespace) == Some(Mode::Off)
        };
        let list =
            OrphanList::read(&self.parents, &copies, &kind.orphans.parents, "", is_exempt).await?;
        Ok((list, Some(copies)))
    }

    /// Read live, and false if it cannot be read.
    async fn is_registered(&self) -> bool {
        let registrations = registrations_of(&self.api.client, Phase::Validate);
        let found = registrations.get::<true>("", INSTALL).await;
        found
            .inspect_err(|error| self.api.report("get", &registrations.name(), error))
            .is_ok_and(|found| found.is_some())
    }

    fn absences(
        &self,
        sweep: &Sweep,
        list: &OrphanList,
        blocks: Blocks,
        former: &Absences,
    ) -> Absences {
        let deletes = sweep.kind.orphans.action == OrphanAction::Delete
            && !blocks.has_too_many
            && !blocks.is_unregistered;
        let now = Instant::now();
        let mut absences = Absences::default();
        for orphan in &list.orphans {
            let is_spared = orphan.is_kept || orphan.is_deleting || orphan.is_doubtful;
            let mode = sweep.mode(self.namespaces.cached_label(&orphan.object.namespace));
            for missing in &orphan.missing {
                let could_delete = deletes
                    && !is_spared
                    && list.parents.get(missing.rule) == Some(&ParentList::Listed);
                let key = absence_key(orphan, missing);
                absences.insert(
                    key,
                    Absence::after_sweep(
                        former.get(&key).copied(),
                        could_delete.then_some(mode),
                        now,
                    ),
                );
            }
        }
        absences
    }

    async fn delete_what_is_due(
        &self,
        sweep: &Sweep<'_>,
        copies: &Collection,
        list: &OrphanList,
        absences: &mut Absences,
    ) {
        let settings = &sweep.kind.orphans;
        let mut deletes = 0;
        for orphan in &list.orphans {
            let due = orphan.missing.iter().find_map(|missing| {
                let mode = absences
                    .get(&absence_key(orphan, missing))?
                    .is_over(settings.grace_period, Instant::now())?;
                Some((missing, mode))
            });
            let Some((missing, mode)) = due else { continue };
            let Some(absence) = absences.get_mut(&absence_key(orphan, missing)) else {
                continue;
            };
            if deletes >= settings.max_deletes_per_sweep {
                break;
            }
            if mode != Mode::Enforce {
                if !std::mem::replace(&mut absence.is_foretold, true) {
                    sweep.reporter.deletion(
                        &orphan.object,
                        &missing.parent,
                        absence.first_seen,
                        mode,
                    );
                }
                continue;
            }
            match self.delete(sweep, copies, &orphan.object, missing).await {
                Ok(true) => {
                    deletes += 1;
                    sweep.reporter.deletion(
                        &orphan.object,
                        &missing.parent,
                        absence.first_seen,
                        mode,
                    );
                }
                Ok(false) => absence.restart(),
                Err(ApiError::Conflict | ApiError::NotFound) => {}
                Err(error) => {
                    self.api.report("delete", &copies.name(), &error);
                    // An object that some policy protects is tried once a grace period.
                    absence.restart();
                    deletes += 1;
                    if matches!(error, ApiError::Forbidden(_) | ApiError::Timeout) {
                        break;
                    }
                }
            }
        }
    }

    /// Checks everything again, live, and deletes only the very version that it checked.
    async fn delete(
        &self,
        sweep: &Sweep<'_>,
        copies: &Collection,
        object: &ObjectRef,
        missing: &MissingParent,
    ) -> Result<bool, ApiError> {
        let ObjectRef {
            namespace,
            name,
            uid,
            ..
        } = object;
        let Some(rule) = sweep.kind.orphans.parents.get(missing.rule) else {
            return Ok(false);
        };
        let Some(stored) = copies.get::<true>(namespace, name).await? else {
            return Ok(false);
        };
        let copy = stored.object();
        let is_same = copy.uid.text() == *uid
            && parent_name(&copy, rule).as_ref() == Some(&missing.parent.name);
        if !is_same || is_marked_to_keep(&copy) || copy.is_deleting() {
            return Ok(false);
        }
        let is_still_due = self
            .parents
            .look_up(rule, namespace, &missing.parent.name)
            .await?
            .presence
            == Presence::Gone
            && sweep.mode(self.namespaces.read_live(namespace).await?) == Mode::Enforce
            && self.is_registered().await
            && self.leadership.is_leader()
            && Arc::ptr_eq(sweep.config, &self.config.borrow());
        if !is_still_due {
            return Ok(false);
        }
        let unchanged = Preconditions {
            uid: Some(uid.clone()),
            resource_version: Some(copy.resource_version.text().into_owned()),
        };
        with_timeout(
            copies
                .api::<false>(namespace)
                .delete(name, &DeleteParams::background().preconditions(unchanged)),
        )
        .await?;
        Ok(true)
    }
}
