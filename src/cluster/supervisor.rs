//! Starts and stops watches as CRDs come and go and as the config changes.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Cluster;
use super::api::Collection;
use super::error::ApiError;
use super::watch::{Selection, Update, Watch};
use crate::config::{Config, GroupKind, Kind};
use crate::guards::vpa::PDB;
use crate::quantity;

const REFRESH: Duration = Duration::from_secs(30);
/// Discovery follows a CRD's change a moment later.
const SOON: Duration = Duration::from_secs(1);

/// The `resourceVersion` of each CRD, by name.
type CrdVersions = Mutex<HashMap<String, String>>;

fn is_indexed(kind: &Kind) -> bool {
    kind.template().is_some() || (super::is_autoscaling(kind) && !kind.is(PDB.0, PDB.1))
}

impl Cluster {
    pub(super) async fn supervise(self: Arc<Self>) {
        let (versions, crd_changed) = (Arc::<CrdVersions>::default(), Arc::new(Notify::new()));
        let crds = self.watch_crds(versions.clone(), crd_changed.clone());
        let mut config = self.replica.config.subscribe();
        let (mut is_unsettled, mut retry) = (true, SOON / 2);
        loop {
            let current = config.borrow_and_update().clone();
            let outcome = self.reconcile(&current, &versions).await;
            if let Err(error) = &outcome {
                self.trouble.report("get", "discovery", error);
            }
            retry = if outcome.is_ok() { SOON / 2 } else { (retry * 2).min(REFRESH / 2) };
            let pause = match outcome {
                Err(_) => retry,
                Ok(()) if !is_unsettled && crds.is_synced() => REFRESH,
                Ok(()) if !is_unsettled => 5 * SOON,
                _ => SOON,
            };
            is_unsettled = tokio::select! {
                () = crd_changed.notified() => true,
                _ = config.changed() => false,
                () = tokio::time::sleep(pause) => false,
            };
        }
    }

    fn watch_crds(self: &Arc<Self>, versions: Arc<CrdVersions>, changed: Arc<Notify>) -> Watch {
        let cluster = self.clone();
        let update = move |update: Update| {
            let name = match update {
                Update::Put(crd) => {
                    versions.lock().insert(crd.name.text().into_owned(), crd.resource_version.text().into_owned());
                    crd.name.text()
                }
                Update::Remove { name, .. } => {
                    versions.lock().remove(name);
                    name.into()
                }
            };
            let group = name.split_once('.').unwrap_or_default().1;
            cluster.catalog.forget(group);
            if cluster.replica.config().resources.iter().any(|kind| kind.group == group) {
                changed.notify_one();
            }
        };
        Watch::start::<true>(self.schemas.crds.clone(), Selection::default(), self.trouble.clone(), update)
    }

    /// A group that cannot be read keeps what was known of it, and does not hold up the others.
    async fn reconcile(&self, config: &Config, versions: &CrdVersions) -> Result<(), ApiError> {
        let mut names: Vec<&str> = config.resources.iter().map(|kind| kind.group.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        let mut groups = HashMap::default();
        for name in names {
            groups.insert(name, self.catalog.group(name).await);
        }
        let failure = groups.values().find_map(|group| group.as_ref().err().cloned());
        if let Some(error) = failure.clone().filter(|_| groups.values().all(Result::is_err)) {
            return Err(error);
        }

        let former = self.served.borrow().clone();
        let mut served = Vec::new();
        for kind in &config.resources {
            let read = groups.get(kind.group.as_str()).and_then(|group| group.as_deref().ok());
            let is_it = |collection: &&Arc<Collection>| kind.is(&collection.resource.group, &collection.resource.kind);
            let Some(collection) = read.or(former.as_deref()).unwrap_or_default().iter().find(is_it) else {
                continue;
            };
            served.push(collection.clone());
            let watched = versions.lock().get(&collection.name()).cloned();
            if quantity::is_custom(&kind.group)
                && !self.schemas.is_current(&kind.group, &kind.kind, watched.as_deref())
                && let Err(error) = self.schemas.load(&self.catalog, &kind.group, &kind.kind).await
            {
                self.trouble.report("get", &self.schemas.crds.name(), &error);
            }
        }
        self.adjust_watches(config, &served);

        let describe = |served: &[Arc<Collection>]| {
            served.iter().map(|kind| (kind.resource.clone(), kind.subresources.clone())).collect::<Vec<_>>()
        };
        if former.as_deref().map(describe) != Some(describe(&served)) {
            let is_served =
                |kind: &&Kind| served.iter().any(|known| kind.is(&known.resource.group, &known.resource.kind));
            let (present, absent): (Vec<_>, Vec<_>) = config.resources.iter().partition(is_served);
            let [served_kinds, absent_kinds] =
                [present, absent].map(|kinds| crate::util::text::list(kinds.iter().map(|kind| kind.id()), 100));
            tracing::info!(served_kinds, absent_kinds, "looked up the configured kinds");
            self.served.send_replace(Some(served));
        }
        failure.map_or(Ok(()), Err)
    }

    fn adjust_watches(&self, config: &Config, served: &[Arc<Collection>]) {
        let is_wanted = |collection: &&Arc<Collection>| {
            config.kind(&collection.resource.group, &collection.resource.kind).is_some_and(is_indexed)
        };
        let wanted: Vec<_> = served.iter().filter(is_wanted).collect();
        let held = self.index.read().held();
        let mut watches = self.watches.write();
        watches.retain(|id, watch| {
            // A kind that has left the config stays until its held changes have landed.
            let is_draining = config.kind(&id.group, &id.kind).is_none_or(|kind| !is_indexed(kind))
                && held.iter().any(|waiting| waiting.is_of(id));
            let stays = is_draining || wanted.iter().any(|collection| collection.resource == watch.collection.resource);
            if !stays {
                self.index.write().forget_kind(id);
            }
            stays
        });
        for collection in wanted {
            watches.entry(GroupKind::new(&collection.resource.group, &collection.resource.kind)).or_insert_with(|| {
                let (kind, index, replica, held_changed) =
                    (collection.clone(), self.index.clone(), self.replica.clone(), self.held_changed.clone());
                Watch::start::<false>(collection.clone(), Selection::default(), self.trouble.clone(), move |update| {
                    if index.write().update(&kind, update, &replica.config()) {
                        held_changed.notify_one();
                    }
                })
            });
        }
    }
}
