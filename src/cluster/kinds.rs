//! The watches of workloads and autoscalers, and the two caches that they fill.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::watch;

use super::held::HeldWorkloads;
use crate::config::{Kind, LiveConfig};
use crate::k8s::{ApiError, ApiServer, CacheUpdate, Collection, Index, Selection, Watch};
use crate::model::{GroupKind, Object, ObjectRef};

#[derive(Default)]
pub struct WatchedKinds {
    watches: RwLock<HashMap<GroupKind, Watch>>,
    pub index: Arc<RwLock<Index>>,
    pub held: Arc<HeldWorkloads>,
    /// The configured kinds that the cluster serves. `None` until discovery has answered.
    pub served: watch::Sender<Option<Vec<Arc<Collection>>>>,
}

impl WatchedKinds {
    /// Watches these collections, and stops watching any other for which `may_stop` is true.
    pub fn watch(
        &self,
        api: &ApiServer,
        config: &LiveConfig,
        wanted: &[Arc<Collection>],
        may_stop: impl Fn(&GroupKind) -> bool,
    ) {
        let mut watches = self.watches.write();
        let is_unwanted = |id: &GroupKind| wanted.iter().all(|collection| collection.id() != *id);
        for (id, _) in watches.extract_if(|id, _| is_unwanted(id) && may_stop(id)) {
            self.index.write().remove_kind(&id);
            self.held.remove_kind(&id);
        }
        for collection in wanted {
            let is_current = |watch: &Watch| {
                watch.collection.as_stored().resource == collection.as_stored().resource
            };
            if watches.get(&collection.id()).is_some_and(is_current) {
                continue;
            }
            // A watch of another version may have left objects behind that have gone since.
            self.index.write().remove_kind(&collection.id());
            watches.insert(
                collection.id(),
                self.start_watch(api, config.clone(), collection.clone()),
            );
        }
    }

    fn start_watch(
        &self,
        api: &ApiServer,
        config: LiveConfig,
        collection: Arc<Collection>,
    ) -> Watch {
        let index = self.index.clone();
        let held = self.held.clone();
        let kind = collection.clone();
        let update = move |update: CacheUpdate| match update {
            CacheUpdate::Put(object) => {
                let summary = kind.summarize(object, &config.borrow());
                index.write().put(summary);
                held.put(kind.reference_to(object), object);
            }
            CacheUpdate::Remove {
                namespace,
                name,
                uid,
            } => {
                index.write().remove(&kind.id(), namespace, name, uid);
                let unnamed = kind.reference_to(&Object::default());
                held.remove(&ObjectRef {
                    namespace: namespace.to_owned(),
                    name: name.to_owned(),
                    ..unnamed
                });
            }
        };
        Watch::start::<false>(api, collection, Selection::default(), update)
    }

    /// A change can be held only if it will be found again.
    pub fn can_release(&self, kind: &Kind) -> bool {
        let watches = self.watches.read();
        let mut of_kind = watches
            .iter()
            .filter(|(id, _)| kind.is(&id.group, &id.kind));
        of_kind.all(|(_, watch)| watch.health().lasting_failure().is_none())
    }

    /// The collection, if the index has all of it.
    pub fn synced(&self, kind: &GroupKind) -> Option<Arc<Collection>> {
        let watches = self.watches.read();
        watches
            .get(kind)
            .filter(|watch| watch.health().is_synced())
            .map(|watch| watch.collection.clone())
    }

    pub fn synced_kinds(&self) -> Vec<GroupKind> {
        let watches = self.watches.read();
        watches
            .iter()
            .filter(|(_, watch)| watch.health().is_synced())
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Each resource whose watch keeps failing, and why.
    pub fn unwatched(&self) -> Vec<(String, ApiError)> {
        let failure = |watch: &Watch| {
            Some((
                watch.collection.name(),
                watch.health().lasting_failure()?.clone(),
            ))
        };
        self.watches.read().values().filter_map(failure).collect()
    }

    pub fn why_unsettled(&self) -> Option<String> {
        if self.served.borrow().is_none() {
            return Some("waiting for discovery".to_owned());
        }
        self.watches.read().values().find_map(Watch::why_unsettled)
    }
}
