//! Keeps a cache in step with one collection. After an error it goes on from where it was, and it
//! lists again only when the API server has forgotten that place.
//!
//! kube's own watcher holds a whole page in memory, and never says that it has caught up again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use kube::api::ListParams;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::api_server::ApiServer;
use super::collection::Collection;
use super::error::ApiError;
use super::event_stream::{Detail, EventStream, EventType, Selection, WatchEvent};
use super::reconnects::Reconnects;
use super::watch_health::WatchHealth;
use crate::json::Node;
use crate::model::Object;

/// Guards wait for these caches.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

pub enum CacheUpdate<'a> {
    Put(&'a Object<'a>),
    Remove {
        namespace: &'a str,
        name: &'a str,
        /// Known only if the deletion itself was seen.
        uid: Option<&'a str>,
    },
}

/// Ends when it is dropped.
pub struct Watch {
    pub collection: Arc<Collection>,
    health: Arc<Mutex<WatchHealth>>,
    _task: AbortOnDropHandle<()>,
}

impl Watch {
    pub fn start<const METADATA_ONLY: bool>(
        api: &ApiServer,
        collection: Arc<Collection>,
        selection: Selection,
        update: impl FnMut(CacheUpdate) + Send + 'static,
    ) -> Self {
        let health = Arc::new(Mutex::new(WatchHealth::new(Instant::now())));
        let mut stream = EventStream::from_now(&collection, selection);
        if !METADATA_ONLY {
            stream.set_detail(Detail::Whole);
        }
        let follower = Follower {
            stream,
            health: health.clone(),
            keys: HashSet::default(),
            update: Box::new(update),
        };
        let name = format!("watch of {}", collection.name());
        let task = tokio::spawn(
            api.liveness
                .supervise(&name, follower.run::<METADATA_ONLY>(api.clone())),
        );
        Watch {
            collection,
            health,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub fn health(&self) -> WatchHealth {
        self.health.lock().clone()
    }

    /// What is still being waited for, if this watch is.
    pub fn why_unsettled(&self) -> Option<String> {
        let is_settled = self.health.lock().is_settled(Instant::now());
        (!is_settled).then(|| format!("waiting for the cache of {}", self.collection.name()))
    }
}

struct Follower {
    stream: EventStream,
    health: Arc<Mutex<WatchHealth>>,
    /// `namespace/name` of each object, to learn from a new list which went while no watch ran.
    keys: HashSet<Box<str>>,
    update: Box<dyn FnMut(CacheUpdate) + Send>,
}

fn key_of(object: &Object) -> Box<str> {
    format!("{}/{}", object.namespace.text(), object.name.text()).into()
}

impl Follower {
    async fn run<const METADATA_ONLY: bool>(mut self, api: ApiServer) {
        let mut reconnects = Reconnects::up_to(LONGEST_PAUSE);
        loop {
            let outcome = self.follow::<METADATA_ONLY>().await;
            match &outcome {
                Ok(()) => {}
                Err(ApiError::Expired) => self.health.lock().expired(),
                Err(error) => {
                    self.health.lock().failed(error.clone(), Instant::now());
                    // The API server answers 429 while it fills its own cache, as it does for a new CRD.
                    if *error != ApiError::Busy || self.health.lock().lasting_failure().is_some() {
                        api.report("watch", &self.stream.collection.name(), error);
                    }
                }
            }
            reconnects.pause_after(&outcome).await;
        }
    }

    /// Returns when the API server ends the watch.
    async fn follow<const METADATA_ONLY: bool>(&mut self) -> Result<(), ApiError> {
        if self.stream.is_at_its_start() {
            let version = self.list::<METADATA_ONLY>().await?;
            self.stream.start_after(version);
        }
        self.stream.open().await?;
        self.health.lock().synced(Instant::now());
        while let Some(event) = self.stream.next().await? {
            self.apply(&event);
        }
        Ok(())
    }

    async fn list<const METADATA_ONLY: bool>(&mut self) -> Result<String, ApiError> {
        let params = ListParams {
            field_selector: self.stream.selection.fields.clone(),
            label_selector: self.stream.selection.labels.clone(),
            ..ListParams::default()
        };
        let mut unlisted = self.keys.clone();
        let put = |object: &Object| {
            let key = key_of(object);
            unlisted.remove(&key);
            self.keys.insert(key);
            (self.update)(CacheUpdate::Put(object));
        };
        let version = self
            .stream
            .collection
            .list_matching::<METADATA_ONLY>(&self.stream.selection.namespace, params, put)
            .await?;
        for gone in unlisted {
            self.keys.remove(&gone);
            if let Some((namespace, name)) = gone.split_once('/') {
                (self.update)(CacheUpdate::Remove {
                    namespace,
                    name,
                    uid: None,
                });
            }
        }
        Ok(version)
    }

    fn apply(&mut self, event: &WatchEvent) {
        let object = event.object();
        match event.event_type {
            EventType::Added | EventType::Modified => {
                self.keys.insert(key_of(&object));
                (self.update)(CacheUpdate::Put(&object));
            }
            EventType::Deleted => {
                self.keys.remove(&key_of(&object));
                let [namespace, name, uid] =
                    [object.namespace, object.name, object.uid].map(Node::text);
                (self.update)(CacheUpdate::Remove {
                    namespace: &namespace,
                    name: &name,
                    uid: Some(&uid),
                });
            }
            EventType::Bookmark => {}
        }
    }
}
