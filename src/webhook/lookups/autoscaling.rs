//! Gathers what the VPA guard must know about one write. The index says where to look, and a live
//! read confirms it, so that nothing is denied because of an object that has just gone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join, join_all};
use kube::api::ListParams;
use tokio::time::Instant;

use crate::cluster::{Bid, Claims, WatchedKinds};
use crate::config::{Config, Kind};
use crate::guards::vpa::{
    DUPLICATE_TARGET, HPA_DUPLICATE_TARGET, HPA_OVERLAP, MAX_NEIGHBOURS, MISSING_TARGET,
    PDB_BLOCKS_DRAIN, holds_target, judge_autoscaling, least_size,
};
use crate::guards::{Autoscaling, RuleSet, TargetLookup};
use crate::k8s::{ABSENT_LASTS, ApiError, Collection, Discovery, by_deadline, is_path_segment};
use crate::model::autoscaling::{
    Detail, DisruptionBudget, HPA, Reference, SCALED_OBJECT, Summary, VPA,
};
use crate::model::{Finding, GroupKind, Notice, Object, Write, any_refusal, group_of};
use crate::util::Time;

pub struct AutoscalingLookup<'a> {
    pub discovery: &'a Discovery,
    pub kinds: &'a WatchedKinds,
    pub claims: &'a Claims,
    pub config: &'a Config,
    pub deadline: Instant,
}

impl AutoscalingLookup<'_> {
    /// `None` if there is nothing to judge. Each lookup that fails adds to `undecided`.
    pub async fn run(
        &self,
        write: &Write<'_>,
        undecided: &mut Vec<Finding>,
    ) -> Option<Autoscaling> {
        let summarize = |object| {
            self.config
                .summarize(&write.group, &write.kind, &write.namespace, object)
        };
        let subject = summarize(&write.new);
        let former = write.old.exists().then(|| summarize(&write.old));
        if former
            .as_ref()
            .is_some_and(|former| former.detail == subject.detail)
        {
            return None;
        }
        let mut found = Autoscaling::of(subject, former);
        if let Detail::Budget(budget) = &found.subject.detail {
            match by_deadline(self.deadline, self.selected_by(budget, &write.namespace)).await {
                Ok(selected) => found.selected = selected,
                Err(error) => undecided
                    .push(error.undecided(PDB_BLOCKS_DRAIN, "the workloads that it selects")),
            }
            return Some(Autoscaling {
                former: None,
                ..found
            });
        }

        self.add_neighbours(&mut found, undecided).await;
        let found = self.claim_target(write, found, undecided).await;
        if !write.is_dry_run && !self.is_refused(&found) {
            self.kinds.index.write().expect(&found.subject, Time::now());
        }
        Some(found)
    }

    fn is_refused(&self, write: &Autoscaling) -> bool {
        let mut findings = judge_autoscaling(write, &self.config.vpa);
        // A write that breaks only a rule in dry-run mode is stored, so it needs its claim.
        findings.retain(|finding| RuleSet::Enforced.has(finding.rule, self.config));
        any_refusal(&findings)
    }

    async fn add_neighbours(&self, found: &mut Autoscaling, undecided: &mut Vec<Finding>) {
        // A slow lookup must leave time for the claim.
        let halfway = self.deadline - self.deadline.saturating_duration_since(Instant::now()) / 2;
        let subject = &found.subject;
        let own_target = OptionFuture::from(
            subject
                .vpa()
                .is_some()
                .then(|| by_deadline(halfway, self.target_of(subject))),
        );
        let (autoscalers, mut target) =
            join(self.autoscalers(subject, halfway, undecided), own_target).await;
        // A scaler's target matters only through a VPA of it.
        if target.is_none()
            && let Some(vpa) = autoscalers.iter().find(|other| other.vpa().is_some())
        {
            target = Some(by_deadline(self.deadline, self.target_of(vpa)).await);
        }
        found.autoscalers = autoscalers;
        match target {
            Some(Ok(target)) => {
                found.target = target.map_or(TargetLookup::Missing, TargetLookup::Found)
            }
            // A custom target is often beyond churnguard's RBAC, and its rules only warn.
            Some(Err(error)) => undecided.push(
                error
                    .undecided(MISSING_TARGET, "its target")
                    .with_notice(Notice::Never),
            ),
            None => {}
        }
    }

    /// If another VPA holds the claim, it joins the autoscalers, and the guard refuses the write.
    async fn claim_target(
        &self,
        write: &Write<'_>,
        found: Autoscaling,
        undecided: &mut Vec<Finding>,
    ) -> Autoscaling {
        let holds = |vpa: &Summary| {
            vpa.target() == found.subject.target() && holds_target(vpa, &self.config.vpa)
        };
        if !holds(&found.subject)
            || found.former.as_ref().is_some_and(holds)
            || self.is_refused(&found)
        {
            return found;
        }
        let is_blocked_by = |rival: &Summary| {
            let beside_rival = found.clone().with_rival(rival.clone());
            any_refusal(&judge_autoscaling(&beside_rival, &self.config.vpa))
        };
        let bid = Bid {
            write,
            vpa: &found.subject,
            config: self.config,
            is_blocked_by: &is_blocked_by,
        };
        match self.claims.claim(&bid, self.deadline).await {
            Ok(Some(rival)) => return found.with_rival(rival),
            Ok(None) => {}
            Err(error) => {
                undecided.push(error.undecided(DUPLICATE_TARGET, "the claim on its target"))
            }
        }
        found
    }

    async fn autoscalers(
        &self,
        subject: &Summary,
        deadline: Instant,
        undecided: &mut Vec<Finding>,
    ) -> Vec<Summary> {
        let Some(target) = subject.target() else {
            return Vec::new();
        };
        let kinds: Vec<GroupKind> = [VPA, HPA, SCALED_OBJECT]
            .iter()
            .filter_map(|(group, kind)| self.config.kind(group, kind))
            .map(Kind::id)
            .collect();
        let lookups: Vec<_> = kinds
            .iter()
            .map(|kind| by_deadline(deadline, self.autoscalers_of_kind(kind, subject, target)))
            .collect();
        let mut all = Vec::new();
        let mut first_failure = None;
        for (GroupKind { kind, .. }, lookup) in kinds.iter().zip(join_all(lookups).await) {
            match lookup {
                Ok(found) => all.extend(found),
                Err(error) => {
                    let rule = match (subject.vpa().is_some(), kind == VPA.1) {
                        (true, true) => DUPLICATE_TARGET,
                        (false, false) => HPA_DUPLICATE_TARGET,
                        _ => HPA_OVERLAP,
                    };
                    first_failure.get_or_insert_with(|| {
                        error.undecided(rule, &format!("the {kind}s of its target"))
                    });
                }
            }
        }
        undecided.extend(first_failure);
        all
    }

    async fn autoscalers_of_kind(
        &self,
        kind: &GroupKind,
        subject: &Summary,
        target: &Reference,
    ) -> Result<Vec<Summary>, ApiError> {
        let mut found = Vec::new();
        let mut keep = |collection: &Collection, object: &Object| {
            let other = collection.summarize(object, self.config);
            if other.target() == Some(target) && other.id != subject.id {
                found.push(other);
            }
        };
        if let Some(collection) = self.kinds.synced(kind) {
            let names = self.indexed_names(kind, subject, target);
            let reads: Vec<_> = names
                .iter()
                .map(|name| collection.get::<false>(&subject.namespace, name))
                .collect();
            for read in join_all(reads).await {
                read?.inspect(|raw| keep(&collection, &raw.object()));
            }
        } else {
            // The CRD has only just come, or the watch is down: the slow way is still right.
            let absent_lasts = if *kind.kind == *subject.id.kind {
                Duration::ZERO
            } else {
                6 * ABSENT_LASTS
            };
            if let Some(collection) = self
                .discovery
                .find(&kind.group, &kind.kind, absent_lasts)
                .await?
            {
                collection
                    .list::<false>(&subject.namespace, |object| keep(&collection, object))
                    .await?;
            }
        }
        found.sort_by(|a, b| a.created.cmp(&b.created));
        Ok(found)
    }

    fn indexed_names(
        &self,
        kind: &GroupKind,
        subject: &Summary,
        target: &Reference,
    ) -> BTreeSet<Box<str>> {
        let index = self.kinds.index.read();
        let matters =
            |other: &&Arc<Summary>| other.vpa().is_none() || holds_target(other, &self.config.vpa);
        let cached = index
            .autoscalers_of(&subject.namespace, target)
            .filter(matters)
            .map(|other| &other.id);
        let ids = index
            .expected_of(&subject.namespace, target, Time::now())
            .chain(cached);
        let others = ids
            .filter(|id| *id.kind == *kind.kind && **id != subject.id && is_path_segment(&id.name));
        others
            .take(MAX_NEIGHBOURS)
            .map(|id| id.name.clone())
            .collect()
    }

    /// `None` if it does not exist.
    async fn target_of(&self, vpa: &Summary) -> Result<Option<Arc<Summary>>, ApiError> {
        let Some((spec, target)) = vpa.vpa().zip(vpa.target()) else {
            return Ok(None);
        };
        if !is_path_segment(&target.name) {
            return Ok(None);
        }
        // `apiVersion` plays no part, so a kind that the config knows is looked for in its own group.
        let mut collection = self
            .discovery
            .find(
                group_of(&spec.target_api_version),
                &target.kind,
                ABSENT_LASTS,
            )
            .await?;
        if collection.is_none()
            && let Some(configured) = self
                .config
                .resources
                .iter()
                .find(|kind| *kind.kind == *target.kind)
        {
            collection = self
                .discovery
                .find(&configured.group, &target.kind, ABSENT_LASTS)
                .await?;
        }
        let Some(collection) = collection else {
            return Ok(None);
        };
        match collection.get::<false>(&vpa.namespace, &target.name).await {
            Ok(found) => {
                Ok(found.map(|raw| Arc::new(collection.summarize(&raw.object(), self.config))))
            }
            Err(error) => self
                .kinds
                .index
                .read()
                .find(&vpa.namespace, target)
                .map(Some)
                .ok_or(error),
        }
    }

    /// Each workload with the least size that its autoscalers keep it at.
    async fn selected_by(
        &self,
        budget: &DisruptionBudget,
        namespace: &str,
    ) -> Result<Vec<(Arc<Summary>, i64)>, ApiError> {
        let is_selected = |workload: &&Arc<Summary>| workload.is_selected_by(budget);
        let mut workloads: Vec<_> = self
            .kinds
            .index
            .read()
            .workloads_in(namespace)
            .filter(is_selected)
            .cloned()
            .collect();
        if workloads.is_empty() {
            // The workload may have come a moment ago, in the same apply.
            for kind in ["Deployment", "StatefulSet"] {
                let Some(collection) = self.discovery.find("apps", kind, ABSENT_LASTS).await?
                else {
                    continue;
                };
                let keep = |object: &Object| {
                    let workload = collection.summarize(object, self.config);
                    if workload.is_selected_by(budget) {
                        workloads.push(Arc::new(workload));
                    }
                };
                collection
                    .page::<false>(namespace, ListParams::default(), keep)
                    .await?;
            }
        }
        workloads.sort_by(|a, b| a.id.cmp(&b.id));
        let index = self.kinds.index.read();
        let with_size = |workload: Arc<Summary>| {
            let least = least_size(
                index
                    .autoscalers_of(namespace, &workload.id)
                    .map(Arc::as_ref),
            );
            (workload, least)
        };
        Ok(workloads.into_iter().map(with_size).collect())
    }
}
