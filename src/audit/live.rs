//! `scan`: the guards over what a cluster holds. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Context;
use foldhash::HashSet;

use super::report::{Entry, Report, Severity};
use crate::cluster::api::Collection;
use crate::cluster::catalog::Catalog;
use crate::cluster::error::ApiError;
use crate::cluster::orphans::{Parents, survey};
use crate::cluster::schemas::Schemas;
use crate::cluster::{is_autoscaling, peers};
use crate::config::{Config, GroupKind, Kind};
use crate::guards::orphans::{self, Presence};
use crate::guards::vpa::{self, Known, VPA};
use crate::quantity::Fields;
use crate::review::{Object, group_of};

pub struct Scan<'a> {
    client: kube::Client,
    catalog: Catalog,
    config: &'a Config,
    /// Empty for all.
    namespace: &'a str,
    progress: &'a dyn Fn(&str, usize),
    /// The quantity fields of each CRD that has any, by version.
    schemas: BTreeMap<GroupKind, Vec<(String, Fields)>>,
    known: Vec<Known>,
    /// The kinds that were listed whole, or that the cluster does not serve.
    complete: HashSet<String>,
    report: Report,
}

impl<'a> Scan<'a> {
    /// `progress` is given the kind that is being read, and the count of objects so far.
    pub fn new(
        client: kube::Client,
        config: &'a Config,
        namespace: &'a str,
        progress: &'a dyn Fn(&str, usize),
    ) -> Self {
        let (schemas, known, complete, report) = Default::default();
        Scan {
            catalog: Catalog::new(client.clone()),
            client,
            config,
            namespace,
            progress,
            schemas,
            known,
            complete,
            report,
        }
    }

    pub async fn run(mut self, config_file: &str) -> anyhow::Result<Report> {
        let config = self.config;
        self.catalog.group("apps").await.context("cannot read the cluster")?;
        self.read_crds().await;
        let is_judged = |kind: &&Kind| {
            kind.template().is_some()
                || is_autoscaling(kind)
                || super::may_have_quantities(config, &kind.group, &kind.kind)
        };
        let mut listed: BTreeSet<GroupKind> = config.resources.iter().filter(is_judged).map(Kind::id).collect();
        for kind in &listed {
            self.read(kind, Severity::Error).await;
        }
        let targets = self
            .known
            .iter()
            .filter_map(Known::vpa)
            .map(|vpa| GroupKind::new(group_of(&vpa.target_api_version), &vpa.target.kind));
        let unconfigured = targets.filter(|target| listed.iter().all(|kind| kind.kind != target.kind));
        let others: BTreeSet<GroupKind> = unconfigured.chain(self.schemas.keys().cloned()).collect();
        for kind in others.into_iter().filter(|kind| listed.insert(kind.clone())) {
            self.read(&kind, Severity::Warning).await;
        }

        let judged: Vec<&Known> = self.known.iter().collect();
        let mut vpa_config = config.vpa.clone();
        vpa_config.contract.require_coverage &= self.complete.contains(VPA.1);
        let audit = vpa::audit(
            &judged,
            &vpa_config,
            |kind| self.complete.contains(kind),
            |position, finding| {
                let entry = judged
                    .get(position)
                    .map(|known| Entry::new(finding, &known.id.kind, &known.namespace, &known.id.name));
                self.report.findings.extend(entry);
            },
        );
        (self.report.vpas, self.report.unique_targets) = (audit.vpas, audit.unique_targets);
        if !self.report.is_incomplete() {
            self.report.findings.extend(super::stale_exemptions(config, config_file, &audit, self.namespace));
        }
        self.find_orphans().await;
        self.report.findings.sort_by(|a, b| (&a.namespace, &a.kind, &a.name).cmp(&(&b.namespace, &b.kind, &b.name)));
        Ok(self.report)
    }

    fn not_checked(&mut self, severity: Severity, kind: &str, what: &str, error: &ApiError) {
        self.report.not_checked.push(Entry::not_checked(severity, kind, format!("{what} not checked: {error}")));
    }

    async fn read_crds(&mut self) {
        let crds = Schemas::new(&self.client).crds;
        (self.progress)(&crds.name(), 0);
        let keep = |crd: &Object| {
            let versions: Vec<_> = Fields::of_crd(crd).filter(|(_, fields)| !fields.is_empty()).collect();
            if !versions.is_empty() {
                self.schemas.insert(
                    GroupKind::new(&crd.spec.get("group").text(), &crd.spec.get("names").get("kind").text()),
                    versions,
                );
            }
        };
        if let Err(error) = crds.list::<false>("", keep).await {
            self.not_checked(
                Severity::Warning,
                &crds.resource.kind,
                "quantities that only a CustomResourceDefinition marks were",
                &error,
            );
        }
    }

    /// `None` if the cluster does not serve the kind, or has none of it within the namespace.
    async fn collection(&self, kind: &GroupKind) -> Result<Option<std::sync::Arc<Collection>>, ApiError> {
        let found = self.catalog.find(&kind.group, &kind.kind, Duration::MAX).await?;
        Ok(found.filter(|collection| collection.is_namespaced || self.namespace.is_empty()))
    }

    async fn read(&mut self, id: &GroupKind, if_unreadable: Severity) {
        let config = self.config;
        let read = async {
            let Some(collection) = self.collection(id).await? else { return Ok(()) };
            let versions = self.schemas.get(id).into_iter().flatten();
            let schema = versions
                .filter(|(version, _)| *version == collection.resource.version)
                .map(|(_, fields)| fields)
                .next();
            let name = collection.name();
            let judge = |object: &Object| {
                self.report.objects += 1;
                (self.progress)(&name, self.report.objects);
                let known = Known::read(&id.group, &id.kind, &object.namespace.text(), object, config);
                if !config.exempts_namespace(&known.namespace) {
                    let misspelled = super::misspellings(config, (&id.group, &id.kind), object, schema).into_iter();
                    self.report.findings.extend(
                        misspelled.map(|(_, finding)| Entry::new(finding, &id.kind, &known.namespace, &known.id.name)),
                    );
                    self.known.push(known);
                }
            };
            collection.list::<false>(self.namespace, judge).await
        };
        match read.await {
            Ok(()) => self.complete.extend([id.kind.clone()]),
            Err(error) => self.not_checked(if_unreadable, &id.kind, &format!("{id} was"), &error),
        }
    }

    async fn find_orphans(&mut self) {
        let (config, parents) = (self.config, Parents::new(self.client.clone()));
        let mut first_seen = None;
        for kind in config.resources.iter().filter(|kind| !kind.orphans.parents.is_empty()) {
            (self.progress)(&format!("parents of {}", kind.kind), self.report.objects);
            let read = async {
                let Some(copies) = self.collection(&kind.id()).await? else { return Ok(None) };
                survey(&parents, &copies, &kind.orphans, self.namespace, |namespace| {
                    config.exempts_namespace(namespace)
                })
                .await
                .map(Some)
            };
            let survey = match read.await {
                Ok(Some(survey)) => survey,
                Ok(None) => continue,
                Err(error) => {
                    self.not_checked(Severity::Error, &kind.kind, &format!("orphans of {} were", kind.id()), &error);
                    continue;
                }
            };
            for (rule, error) in survey.unknowns() {
                let parent = kind.orphans.parents.get(rule).map_or("", |rule| &rule.kind);
                self.not_checked(Severity::Error, parent, &format!("the {parent} of each {} was", kind.kind), error);
            }
            if first_seen.is_none() && !survey.orphans.is_empty() {
                // Only a running leader knows since when.
                first_seen = Some(peers::statuses(&self.client, None).await.unwrap_or_default());
            }
            for orphan in survey.orphans {
                let Some((rule, parent)) =
                    orphan.missing.first().and_then(|(rule, parent)| Some((kind.orphans.parents.get(*rule)?, parent)))
                else {
                    continue;
                };
                let advice = match (orphan.is_kept, orphan.is_deleting) {
                    (true, _) => "It is marked to keep, so it is never deleted.",
                    (_, true) => "It is being deleted, and waits for a finalizer.",
                    _ => "Delete it, or set `orphans.action: delete`.",
                };
                let Some(mut finding) = orphans::finding(rule, parent, Presence::Gone, advice) else {
                    continue;
                };
                let subject = &orphan.subject;
                if let Some(seen) =
                    first_seen.iter().flatten().flat_map(|status| &status.orphans).find(|seen| seen.subject.is(subject))
                {
                    finding.problem.push_str(&format!(", and has been missing since {} at the latest", seen.since));
                }
                if orphan.is_kept {
                    finding.soften();
                }
                self.report.findings.push(Entry::new(finding, &subject.kind, &subject.namespace, &subject.name));
            }
        }
    }
}
