//! Judges every cluster of a repository, and then each finding by what the rest of it shows.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::cluster::{Cluster, Located};
use super::discover::{Unit, discover};
use super::exclude::Excluded;
use super::inputs::shown_path;
use super::programs::Renderer;
use super::report::{Entry, Severity};
use crate::config::Config;
use crate::guards::quantities::QUANTITY_INVALID;
use crate::guards::vpa::{COVERAGE, MISSING_TARGET, REPLICAS_AUTOSCALED};
use crate::model::autoscaling::{Reference, Summary};

/// Each renderer may take hundreds of MiB.
const MAX_RENDERERS: usize = 8;

#[derive(Clone, Copy)]
pub struct CheckOptions<'a> {
    pub paths: &'a [PathBuf],
    pub excluded: &'a Excluded,
    pub renderer: Renderer<'a>,
    pub config: &'a Config,
    pub config_file: &'a str,
    /// A Git revision.
    pub base: Option<&'a str>,
    pub fix: bool,
}

pub struct Repository {
    /// The canonical working directory, or its copy at another commit.
    pub root: PathBuf,
    pub clusters: Vec<Cluster>,
    pub not_checked: Vec<Entry>,
}

impl Repository {
    /// `root` is empty for the working directory.
    pub fn judge(root: &Path, former: Option<&Repository>, options: &CheckOptions) -> Self {
        let (units, not_checked) = discover(root, options.paths, options.excluded);
        Repository {
            not_checked,
            ..Repository::judge_units(root, &units, former, options)
        }
    }

    pub fn judge_units(
        root: &Path,
        units: &[Unit],
        former: Option<&Repository>,
        options: &CheckOptions,
    ) -> Self {
        let mut repository = Repository {
            root: root
                .join(".")
                .canonicalize()
                .unwrap_or_else(|_| root.to_owned()),
            clusters: Vec::new(),
            not_checked: Vec::new(),
        };
        let judge = |unit: &Unit| {
            let name = repository.name_of(unit.folder());
            let former = former.and_then(|former| former.cluster_named(name));
            let former = former.map_or(&[][..], |cluster| &cluster.summaries);
            Cluster::judge(unit, former, &options.renderer, options.config)
        };
        repository.clusters = on_all_cores(units, judge);
        repository.review_findings();
        repository
    }

    /// The same at every commit. `None` for the plain files.
    pub fn name_of<'a>(&self, folder: Option<&'a Path>) -> Option<&'a Path> {
        folder.map(|folder| folder.strip_prefix(&self.root).unwrap_or(folder))
    }

    pub fn cluster_named(&self, name: Option<&Path>) -> Option<&Cluster> {
        let mut clusters = self.clusters.iter();
        clusters.find(|cluster| self.name_of(cluster.folder.as_deref()) == name)
    }

    fn review_findings(&mut self) {
        let take = |cluster: &mut Cluster| std::mem::take(&mut cluster.findings);
        let mut all: Vec<Vec<Located>> = self.clusters.iter_mut().map(take).collect();
        let whole = Whole::of(&self.clusters);
        for (cluster, findings) in self.clusters.iter().zip(&mut all) {
            findings.retain_mut(|found| whole.review(cluster, found));
        }
        for (cluster, findings) in self.clusters.iter_mut().zip(all) {
            cluster.findings = findings;
        }
    }
}

fn on_all_cores(units: &[Unit], judge: impl Fn(&Unit) -> Cluster + Sync) -> Vec<Cluster> {
    let next = AtomicUsize::new(0);
    let judged = Mutex::new(Vec::new());
    let work = || {
        loop {
            let position = next.fetch_add(1, Relaxed);
            let Some(unit) = units.get(position) else {
                return;
            };
            let cluster = judge(unit);
            judged.lock().push((position, cluster));
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 1..cores.min(MAX_RENDERERS).min(units.len()) {
            scope.spawn(work);
        }
        work();
    });
    let mut judged = judged.into_inner();
    judged.sort_by_key(|(position, _)| *position);
    judged.into_iter().map(|(_, cluster)| cluster).collect()
}

/// Objects by their own name, or VPAs by their target's.
type ByName<'a> = HashMap<&'a Reference, Vec<(&'a Cluster, &'a Summary)>>;

struct Whole<'a> {
    clusters: &'a [Cluster],
    objects: ByName<'a>,
    vpas: ByName<'a>,
}

fn clusters_with<'a>(index: &ByName<'a>, name: &Reference, namespace: &str) -> Vec<&'a Cluster> {
    let fits = |other: &str| other == namespace || other.is_empty() || namespace.is_empty();
    let named = index.get(name).into_iter().flatten();
    named
        .filter(|(_, object)| fits(&object.namespace))
        .map(|(cluster, _)| *cluster)
        .collect()
}

impl<'a> Whole<'a> {
    fn of(clusters: &'a [Cluster]) -> Self {
        let mut whole = Whole {
            clusters,
            objects: ByName::default(),
            vpas: ByName::default(),
        };
        // A single cluster has been searched already.
        if clusters.len() == 1 {
            return whole;
        }
        for cluster in clusters {
            for object in &cluster.summaries {
                whole
                    .objects
                    .entry(&object.id)
                    .or_default()
                    .push((cluster, object));
                if let Some(vpa) = object.vpa() {
                    whole
                        .vpas
                        .entry(&vpa.target)
                        .or_default()
                        .push((cluster, object));
                }
            }
        }
        whole
    }

    /// Returns whether the finding stands.
    fn review(&self, cluster: &Cluster, Located { entry, target, .. }: &mut Located) -> bool {
        let mut deployers = self.clusters.iter().flat_map(|cluster| &cluster.deployers);
        match (entry.rule, target) {
            // Flux fills such a variable in.
            (MISSING_TARGET | QUANTITY_INVALID, _)
                if cluster.folder.is_some() && entry.message.contains("${") =>
            {
                false
            }
            (REPLICAS_AUTOSCALED, _) => !deployers.any(|deployer| {
                let is_for_another = || {
                    !cluster.is_deployed_by(deployer)
                        && self
                            .clusters
                            .iter()
                            .any(|other| other.is_deployed_by(deployer))
                };
                deployer.ignores_replicas_of(entry) && !is_for_another()
            }),
            // Plain files do not say which cluster they are for, so they may go with any render.
            (COVERAGE, _) => {
                let workload = Reference {
                    kind: entry.kind.as_str().into(),
                    name: entry.name.as_str().into(),
                };
                let covering = clusters_with(&self.vpas, &workload, &entry.namespace);
                !covering
                    .iter()
                    .any(|other| cluster.folder.is_none() || other.folder.is_none())
            }
            (MISSING_TARGET, Some(target)) => {
                let having = clusters_with(&self.objects, target, &entry.namespace);
                if let Some(maker) = self.possible_maker(cluster, &entry.namespace, &having) {
                    entry.severity = Severity::Warning;
                    entry.fix = format!(
                        "{maker} may make it. If not, correct the kind and name, which are case-sensitive."
                    );
                }
                cluster.folder.is_some() || having.iter().all(|other| other.folder.is_none())
            }
            _ => true,
        }
    }

    /// What may put a missing target into the cluster. `having` are the clusters that have one like it.
    fn possible_maker(
        &self,
        cluster: &Cluster,
        namespace: &str,
        having: &[&Cluster],
    ) -> Option<String> {
        let mut deployers = self.clusters.iter().flat_map(|cluster| &cluster.deployers);
        let deployer = deployers.find(|deployer| {
            let deploys = |other: &Cluster| other.is_deployed_by(deployer);
            // It renders a chart under a release name of its own.
            let is_known =
                |other: &Cluster| deploys(other) && !other.is_chart && !other.is_unrendered();
            deployer.may_deploy_to(namespace)
                && (deployer.renders_differently
                    || !self.clusters.iter().any(is_known)
                    || (!deploys(cluster) && having.iter().any(|other| deploys(other))))
        });
        if let Some(deployer) = deployer {
            return Some(format!("The {}", deployer.name));
        }
        let mut unrendered = self.clusters.iter().filter(|other| other.is_unrendered());
        let other = unrendered.find(|other| other.is_chart || cluster.folder.is_none())?;
        Some(format!("What is in {}", shown_path(other.folder.as_ref()?)))
    }
}
