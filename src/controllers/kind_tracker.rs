//! Starts and stops watches as CRDs come and go and as the config changes.

use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::job::Job;
use crate::cluster::WatchedKinds;
use crate::config::{Config, Kind, LiveConfig};
use crate::k8s::{
    ABSENT_LASTS, ApiError, ApiServer, CacheUpdate, Collection, Discovery, RETRIES, Schemas,
    Selection, Watch,
};
use crate::model::autoscaling::{PDB, is_autoscaling_kind};
use crate::model::{GroupKind, is_custom_group};
use crate::status::Peers;
use crate::util::list;

const REFRESH: Duration = Duration::from_secs(30);
/// Discovery follows a CRD's change a moment later.
const SOON: Duration = Duration::from_secs(1);

/// The `resourceVersion` of each CRD, by name.
type CrdVersions = Mutex<HashMap<String, String>>;

pub struct KindTracker {
    pub api: ApiServer,
    pub config: LiveConfig,
    pub discovery: Arc<Discovery>,
    pub schemas: Arc<Schemas>,
    pub kinds: Arc<WatchedKinds>,
    pub peers: Arc<Peers>,
}

/// Workloads and autoscalers are. A disruption budget is only judged when it is written.
fn is_watched(config: &Config, id: &GroupKind) -> bool {
    config.kind(&id.group, &id.kind).is_some_and(|kind| {
        kind.template().is_some()
            || (is_autoscaling_kind(&kind.group, &kind.kind) && !kind.is(PDB.0, PDB.1))
    })
}

impl Job for KindTracker {
    const NAME: &'static str = "kind tracker";

    async fn run(&mut self) {
        let versions = Arc::<CrdVersions>::default();
        let crd_changed = Arc::new(Notify::new());
        let crds = self.watch_crds(versions.clone(), crd_changed.clone());
        let mut has_just_changed = true;
        let mut retries = RETRIES.build();
        loop {
            let config = self.config.borrow_and_update().clone();
            let pause = match self.reconcile(&config, &versions).await {
                Err(error) => {
                    self.api.report("get", "discovery", &error);
                    retries.next().unwrap_or(REFRESH)
                }
                Ok(()) => {
                    retries = RETRIES.build();
                    if has_just_changed || self.peers.watch.why_unsettled().is_some() {
                        SOON
                    } else if crds.health().is_synced() {
                        REFRESH
                    } else {
                        5 * SOON
                    }
                }
            };
            has_just_changed = tokio::select! {
                () = crd_changed.notified() => true,
                Ok(()) = self.config.changed() => false,
                () = tokio::time::sleep(pause) => false,
            };
        }
    }
}

impl KindTracker {
    fn watch_crds(&self, versions: Arc<CrdVersions>, changed: Arc<Notify>) -> Watch {
        let discovery = self.discovery.clone();
        let config = self.config.clone();
        let update = move |update: CacheUpdate| {
            let name = match update {
                CacheUpdate::Put(crd) => {
                    versions.lock().insert(
                        crd.name.text().into_owned(),
                        crd.resource_version.text().into_owned(),
                    );
                    crd.name.text()
                }
                CacheUpdate::Remove { name, .. } => {
                    versions.lock().remove(name);
                    name.into()
                }
            };
            let Some((_, group)) = name.split_once('.') else {
                return;
            };
            discovery.forget(group);
            if config
                .borrow()
                .resources
                .iter()
                .any(|kind| kind.group == group)
            {
                changed.notify_one();
            }
        };
        Watch::start::<true>(
            &self.api,
            self.schemas.crds.clone(),
            Selection::default(),
            update,
        )
    }

    /// A group that cannot be read keeps what was known of it, and does not hold up the others.
    async fn reconcile(&self, config: &Config, versions: &CrdVersions) -> Result<(), ApiError> {
        let mut groups = HashMap::default();
        for kind in &config.resources {
            if !groups.contains_key(&kind.group) {
                groups.insert(&kind.group, self.discovery.group(&kind.group).await);
            }
        }
        let outcome = groups
            .values()
            .find_map(|group| group.as_ref().err().cloned())
            .map_or(Ok(()), Err);
        if !groups.is_empty() && groups.values().all(Result::is_err) {
            return outcome;
        }

        let former = self.kinds.served.borrow().clone();
        let mut served = Vec::new();
        for kind in &config.resources {
            let read = groups
                .get(&kind.group)
                .and_then(|group| group.as_deref().ok());
            let mut candidates = read.or(former.as_deref()).into_iter().flatten();
            served.extend(
                candidates
                    .find(|collection| collection.id() == kind.id())
                    .cloned(),
            );
        }
        for collection in &served {
            self.refresh_schema(collection, versions).await;
        }
        let mut wanted: Vec<_> = served
            .iter()
            .filter(|collection| is_watched(config, &collection.id()))
            .cloned()
            .collect();
        // A kind that has left the config stays until its held changes have landed.
        wanted.extend(self.former_workload_kinds(config).await);
        let held = self.kinds.held.kinds();
        let may_stop = |id: &GroupKind| is_watched(config, id) || !held.contains(id);
        self.kinds.watch(&self.api, &self.config, &wanted, may_stop);
        self.announce(config, former.as_deref(), served);
        outcome
    }

    /// Those that may still have held changes.
    async fn former_workload_kinds(&self, config: &Config) -> Vec<Arc<Collection>> {
        let noted = self.peers.leases.read().held_kinds.clone();
        let mut served = Vec::new();
        for kind in noted {
            if !is_watched(config, &GroupKind::new(&kind.group, &kind.kind)) {
                let found = self.discovery.find(&kind.group, &kind.kind, ABSENT_LASTS);
                served.extend(found.await.ok().flatten());
            }
        }
        served
    }

    async fn refresh_schema(&self, collection: &Collection, versions: &CrdVersions) {
        let GroupKind { group, kind } = collection.id();
        let watched = versions.lock().get(&collection.name()).cloned();
        if is_custom_group(&group)
            && !self.schemas.is_current(&group, &kind, watched.as_deref())
            && let Err(error) = self.schemas.load(&self.discovery, &group, &kind).await
        {
            self.api.report("get", &self.schemas.crds.name(), &error);
        }
    }

    fn announce(
        &self,
        config: &Config,
        former: Option<&[Arc<Collection>]>,
        served: Vec<Arc<Collection>>,
    ) {
        let outline = |served: &[Arc<Collection>]| {
            served
                .iter()
                .map(|kind| (kind.resource.clone(), kind.subresources.clone()))
                .collect::<Vec<_>>()
        };
        if former.map(outline) == Some(outline(&served)) {
            return;
        }
        let is_served = |id: &GroupKind| served.iter().any(|collection| collection.id() == *id);
        let (present, absent): (Vec<_>, Vec<_>) =
            config.resources.iter().map(Kind::id).partition(is_served);
        tracing::info!(
            served_kinds = list(present, 100),
            absent_kinds = list(absent, 100),
            "looked up the configured kinds"
        );
        self.kinds.served.send_replace(Some(served));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::config;

    #[test]
    fn watches_only_workloads_and_autoscalers() {
        let config = config(
            "resources: [{group: a.io, kind: A}, {group: a.io, kind: B, podTemplate: spec.template}]",
        );
        let watched = config
            .resources
            .iter()
            .filter(|kind| is_watched(&config, &kind.id()));
        let expected = "Deployment StatefulSet DaemonSet WorkloadDeployment VerticalPodAutoscaler HorizontalPodAutoscaler ScaledObject B";
        assert_eq!(
            watched
                .map(|kind| kind.kind.as_str())
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
    }
}
