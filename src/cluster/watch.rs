//! Keeps an index in step with one collection, through expired watches, restarts and missing RBAC.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::api::{Collection, PAGE_SIZE};
use super::error::ApiError;
use super::trouble::Trouble;
use crate::review::Object;

const GIVE_UP_WAITING: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

pub enum Update<'a> {
    Put(&'a Object<'a>),
    /// With the UID, if the deletion itself was seen.
    Remove {
        namespace: &'a str,
        name: &'a str,
        uid: Option<&'a str>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Listing,
    Synced,
    Failing(ApiError),
}

/// Ends when it is dropped.
pub struct Watch {
    pub collection: Arc<Collection>,
    health: watch::Receiver<Health>,
    started: std::time::Instant,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Selection<'a> {
    pub namespace: &'a str,
    pub name: Option<&'a str>,
    pub labels: Option<String>,
}

impl Watch {
    pub fn start<const METADATA_ONLY: bool>(
        collection: Arc<Collection>,
        selection: Selection,
        trouble: Arc<Trouble>,
        mut update: impl FnMut(Update) + Send + 'static,
    ) -> Self {
        let api = collection.api::<METADATA_ONLY>(selection.namespace);
        let config = watcher::Config {
            field_selector: selection.name.map(|name| format!("metadata.name={name}")),
            label_selector: selection.labels,
            page_size: Some(PAGE_SIZE),
            ..watcher::Config::default()
        };
        let (sender, health) = watch::channel(Health::Listing);
        let resource = collection.name();
        let task = tokio::spawn(async move {
            let mut known = Keys::default();
            let mut retry = FIRST_RETRY;
            loop {
                let started = std::time::Instant::now();
                // The watcher could resume by itself, but would never say that it has caught up.
                let error = known.follow(watcher::watcher(api.clone(), config.clone()), &sender, &mut update).await;
                if let Some(error) = &error {
                    trouble.report("watch", &resource, error);
                }
                sender.send_replace(error.map_or(Health::Listing, Health::Failing));
                retry = if started.elapsed() > LONGEST_RETRY { FIRST_RETRY } else { (retry * 2).min(LONGEST_RETRY) };
                tokio::time::sleep(retry).await;
            }
        });
        Watch { collection, health, started: std::time::Instant::now(), _task: AbortOnDropHandle::new(task) }
    }

    pub fn health(&self) -> Health {
        self.health.borrow().clone()
    }

    pub fn is_synced(&self) -> bool {
        *self.health.borrow() == Health::Synced
    }

    /// Waiting does not help a watch that is forbidden or keeps failing, as it does while a CRD's
    /// conversion webhook is down. The other guards can work without it.
    pub fn is_settled(&self) -> bool {
        match *self.health.borrow() {
            Health::Synced | Health::Failing(ApiError::Forbidden(_)) => true,
            Health::Failing(_) => self.started.elapsed() > GIVE_UP_WAITING,
            Health::Listing => false,
        }
    }
}

/// `namespace/name` of each object, to learn from a new list which went while no watch ran.
#[derive(Default)]
struct Keys(HashSet<Box<str>>);

fn key(object: &Object) -> Box<str> {
    format!("{}/{}", object.namespace.text(), object.name.text()).into()
}

impl Keys {
    /// Returns when the stream fails, with `None` if it only has to start again.
    async fn follow<const METADATA_ONLY: bool>(
        &mut self,
        events: impl futures::Stream<Item = watcher::Result<Event<super::api::Raw<METADATA_ONLY>>>>,
        health: &watch::Sender<Health>,
        update: &mut impl FnMut(Update),
    ) -> Option<ApiError> {
        let mut events = pin!(events);
        let mut unlisted = HashSet::default();
        loop {
            match events.next().await? {
                Ok(Event::Init) => unlisted = self.0.clone(),
                Ok(Event::InitApply(raw) | Event::Apply(raw)) => {
                    let object = raw.object();
                    let key = key(&object);
                    unlisted.remove(&key);
                    self.0.insert(key);
                    update(Update::Put(&object));
                }
                Ok(Event::InitDone) => {
                    for gone in std::mem::take(&mut unlisted) {
                        self.0.remove(&gone);
                        let (namespace, name) = gone.split_once('/').unwrap_or_default();
                        update(Update::Remove { namespace, name, uid: None });
                    }
                    health.send_replace(Health::Synced);
                }
                Ok(Event::Delete(raw)) => {
                    let object = raw.object();
                    self.0.remove(&key(&object));
                    update(Update::Remove {
                        namespace: &object.namespace.text(),
                        name: &object.name.text(),
                        uid: Some(&object.uid.text()),
                    });
                }
                Err(watcher::Error::WatchError(status)) => {
                    return (![410, 429].contains(&status.code)).then(|| ApiError::of_status(&status));
                }
                // The API server is still filling its cache, as it is for a new CRD.
                Err(watcher::Error::WatchStartFailed(kube::Error::Api(status))) if status.code == 429 => return None,
                Err(
                    watcher::Error::InitialListFailed(error)
                    | watcher::Error::WatchStartFailed(error)
                    | watcher::Error::WatchFailed(error),
                ) => {
                    return Some(error.into());
                }
                Err(error @ watcher::Error::NoResourceVersion) => {
                    return Some(ApiError::Other(error.to_string()));
                }
            }
        }
    }
}
