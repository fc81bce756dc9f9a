//! Gathers what the VPA guard must know about one write. The index says where to look, and a live
//! read confirms it, so that nothing is denied because of an object that has just gone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all};
use tokio::time::Instant;

use super::api::{Collection, Whole, is_path_segment};
use super::error::{ApiError, by};
use super::index::MAX_NEIGHBOURS;
use super::{ABSENT_LASTS, Cluster};
use crate::config::{Config, GroupKind};
use crate::guards::vpa::{self, Detail, HPA, Known, Neighbours, Reference, SCALED_OBJECT, Target, VPA};
use crate::guards::{Finding, Notice, Rule};
use crate::review::{Object, Write, group_of};
use crate::util::Time;

/// The autoscalers of one target, and the first reason why some may be missing.
#[derive(Default)]
struct Autoscalers {
    found: Vec<Known>,
    doubt: Option<Finding>,
}

pub(super) fn known_in(collection: &Collection, object: &Object, config: &Config) -> Known {
    Known::read(&collection.resource.group, &collection.resource.kind, &object.namespace.text(), object, config)
}

impl Cluster {
    pub(super) async fn judge_autoscaling(
        &self,
        write: &Write<'_>,
        config: &Config,
        deadline: Instant,
    ) -> Vec<Finding> {
        let read = |object| Known::read(&write.group, &write.kind, &write.namespace, object, config);
        let (subject, former) = (read(&write.new), write.old.exists().then(|| read(&write.old)));
        if former.as_ref().is_some_and(|former| former.detail == subject.detail) {
            return Vec::new();
        }
        if matches!(subject.detail, Detail::Budget(_)) {
            return self.judge_budget(&subject, config, deadline).await;
        }

        // A slow lookup must leave time for the claim.
        let halfway = deadline - deadline.saturating_duration_since(Instant::now()) / 2;
        let own_target = async {
            match subject.vpa() {
                Some(_) => Some(by(halfway, self.target_of(&subject, config)).await),
                None => None,
            }
        };
        let (autoscalers, mut target) = join(self.autoscalers(&subject, config, halfway), own_target).await;
        if let Some(vpa) = autoscalers.found.iter().find(|other| other.vpa().is_some()).filter(|_| target.is_none()) {
            target = Some(by(deadline, self.target_of(vpa, config)).await);
        }
        let judge = |rival: Option<&Known>| {
            let target = match &target {
                Some(Ok(found)) => found.as_deref().map_or(Target::Missing, Target::Found),
                _ => Target::Unknown,
            };
            let autoscalers = autoscalers
                .found
                .iter()
                .filter(|other| rival.is_none_or(|rival| rival.id != other.id))
                .chain(rival)
                .collect();
            vpa::judge(
                &subject,
                former.as_ref(),
                &Neighbours { autoscalers, target, selected: Vec::new() },
                &config.vpa,
            )
        };
        let is_refused = |findings: &[Finding]| findings.iter().any(|finding| finding.action.refuses());

        let mut findings = judge(None);
        let held_before = former
            .as_ref()
            .is_some_and(|former| former.target() == subject.target() && vpa::holds_target(former, &config.vpa));
        if !is_refused(&findings) && vpa::holds_target(&subject, &config.vpa) && !held_before {
            let blocks = |rival: &Known| is_refused(&judge(Some(rival)));
            match self.claim(write, &subject, config, &blocks, deadline).await {
                Ok(None) => {}
                Ok(Some(rival)) => findings = judge(Some(&rival)),
                Err(error) => findings.push(error.undecided(Rule::VpaDuplicateTarget, "the claim on its target")),
            }
        }
        if !write.is_dry_run && !is_refused(&findings) {
            self.index.write().expect(&subject, Time::now());
        }
        findings.extend(autoscalers.doubt.clone());
        if let Some(Err(error)) = &target {
            // A custom target is often beyond churnguard's RBAC, and its rules only warn.
            findings.push(error.undecided(Rule::VpaMissingTarget, "its target").with_notice(Notice::Never));
        }
        findings
    }

    async fn autoscalers(&self, subject: &Known, config: &Config, deadline: Instant) -> Autoscalers {
        let mut all = Autoscalers::default();
        let Some(target) = subject.target() else { return all };
        let kinds = if subject.vpa().is_some() { &[VPA, HPA, SCALED_OBJECT][..] } else { &[VPA] };
        let kinds: Vec<_> = kinds.iter().filter(|(group, kind)| config.kind(group, kind).is_some()).collect();
        let lookups = kinds.iter().map(|kind| by(deadline, self.autoscalers_of_kind(**kind, subject, target, config)));
        for (kind, lookup) in kinds.iter().zip(join_all(lookups).await) {
            match lookup {
                Ok(found) => all.found.extend(found),
                Err(error) => {
                    let rule = if kind.1 == &*subject.id.kind { Rule::VpaDuplicateTarget } else { Rule::VpaHpaOverlap };
                    all.doubt.get_or_insert_with(|| error.undecided(rule, &format!("the {}s of its target", kind.1)));
                }
            }
        }
        all
    }

    async fn autoscalers_of_kind(
        &self,
        (group, kind): (&str, &str),
        subject: &Known,
        target: &Reference,
        config: &Config,
    ) -> Result<Vec<Known>, ApiError> {
        let namespace = &*subject.namespace;
        let is_neighbour = |other: &Known| other.target() == Some(target) && other.id != subject.id;
        let synced = self
            .watches
            .read()
            .get(&GroupKind::new(group, kind))
            .filter(|watch| watch.is_synced())
            .map(|watch| watch.collection.clone());
        let Some(collection) = synced else {
            // The CRD has only just come, or the watch is down: the slow way is still right.
            let absent_lasts = if kind == &*subject.id.kind { Duration::ZERO } else { 6 * ABSENT_LASTS };
            let Some(collection) = self.catalog.find(group, kind, absent_lasts).await? else {
                return Ok(Vec::new());
            };
            let mut found = Vec::new();
            let keep = |object: &Object| found.extend(Some(known_in(&collection, object, config)).filter(is_neighbour));
            collection.list::<false>(namespace, keep).await?;
            return Ok(found);
        };

        let names: BTreeSet<Box<str>> = {
            let index = self.index.read();
            let matters = |other: &&Arc<Known>| other.vpa().is_none() || vpa::holds_target(other, &config.vpa);
            let cached = index.autoscalers_of(namespace, target).filter(matters).map(|other| &other.id);
            let ids = index.expected_of(namespace, target, Time::now()).chain(cached);
            ids.filter(|id| &*id.kind == kind && **id != subject.id && is_path_segment(&id.name))
                .take(MAX_NEIGHBOURS)
                .map(|id| id.name.clone())
                .collect()
        };
        let mut found = Vec::new();
        for read in join_all(names.iter().map(|name| collection.get::<false>(namespace, name))).await {
            found.extend(read?.map(|raw| known_in(&collection, &raw.object(), config)).filter(is_neighbour));
        }
        found.sort_by(|a, b| a.created.cmp(&b.created));
        Ok(found)
    }

    /// `None` if it does not exist.
    async fn target_of(&self, vpa: &Known, config: &Config) -> Result<Option<Arc<Known>>, ApiError> {
        let Some((facts, target)) = vpa.vpa().zip(vpa.target()).filter(|(_, target)| is_path_segment(&target.name))
        else {
            return Ok(None);
        };
        // `apiVersion` plays no part, so a kind that the config knows is looked for in its own group.
        let named = group_of(&facts.target_api_version);
        let configured = config
            .kind(named, &target.kind)
            .or_else(|| config.resources.iter().find(|kind| *kind.kind == *target.kind));
        let mut collection = None;
        for group in [named].into_iter().chain(configured.map(|kind| kind.group.as_str())) {
            if collection.is_none() {
                collection = self.catalog.find(group, &target.kind, ABSENT_LASTS).await?;
            }
        }
        let Some(collection) = collection else { return Ok(None) };
        let read: Result<Option<Whole>, _> = collection.get(&vpa.namespace, &target.name).await;
        match read {
            Ok(found) => Ok(found.map(|raw| Arc::new(known_in(&collection, &raw.object(), config)))),
            Err(error) => self.index.read().find(&vpa.namespace, target).map(Some).ok_or(error),
        }
    }

    async fn judge_budget(&self, subject: &Known, config: &Config, deadline: Instant) -> Vec<Finding> {
        let Detail::Budget(budget) = &subject.detail else { return Vec::new() };
        let namespace = &*subject.namespace;
        let mut workloads: Vec<Arc<Known>> =
            self.index.read().workloads_in(namespace).filter(|known| budget.selects(known)).cloned().collect();
        if workloads.is_empty() {
            // The workload may have come a moment ago, in the same apply.
            for kind in ["Deployment", "StatefulSet"] {
                let look = async {
                    let Some(collection) = self.catalog.find("apps", kind, ABSENT_LASTS).await? else {
                        return Ok(None);
                    };
                    let keep = |object: &Object| {
                        workloads.extend(
                            Some(known_in(&collection, object, config))
                                .filter(|known| budget.selects(known))
                                .map(Arc::new),
                        )
                    };
                    collection.page::<false>(namespace, None, keep).await
                };
                if let Err(error) = by(deadline, look).await {
                    return vec![error.undecided(Rule::PdbBlocksDrain, "the workloads that it selects")];
                }
            }
        }
        workloads.sort_by(|a, b| a.id.cmp(&b.id));
        let index = self.index.read();
        let floor = |known: &Known| vpa::least_size(index.autoscalers_of(namespace, &known.id).map(|scaler| &**scaler));
        let selected = workloads.iter().map(|known| (&**known, floor(known))).collect();
        vpa::judge(subject, None, &Neighbours { selected, ..Neighbours::default() }, &config.vpa)
    }
}
