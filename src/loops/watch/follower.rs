//! Keeps one watch open, and hands its events to the tracker.

use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use tokio::sync::SemaphorePermit;

use super::resource::WatchedResource;
use super::shared::Shared;
use super::states::State;
use super::tracker::Next;
use crate::k8s::{
    ApiError, Collection, Detail, EventStream, EventType, Reconnects, Selection, WatchEvent,
};
use crate::model::is_custom_group;
use crate::util::Time;

/// The API server may be struggling already.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const MAX_LISTED: usize = 2_500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Every object in the scope.
    Resource,
    /// One object that the user has named.
    NamedObject,
    /// CRDs outside the scope, only to learn of new kinds.
    FollowDiscovery,
}

pub struct Follower {
    pub shared: Arc<Shared>,
    pub collection: Arc<Collection>,
    pub resource: WatchedResource,
    pub purpose: Purpose,
}

impl Follower {
    pub async fn run(self) {
        let mut namespace = self.shared.scope.namespace.clone();
        let mut stream = self.stream_in(&namespace);
        let mut reconnects = Reconnects::up_to(LONGEST_PAUSE);
        let mut has_worked = false;
        let mut turn = self.wait_for_turn().await;
        loop {
            let opened = self.open(&mut stream).await;
            drop(turn.take());
            has_worked |= opened.is_ok();
            let outcome = match opened {
                Ok(()) => self.read(&mut stream, &namespace).await,
                failure => failure,
            };
            // An API server that is starting refuses everyone for a moment.
            let is_refused = !has_worked && matches!(outcome, Err(ApiError::Forbidden(_)));
            if is_refused && let Some(fallback) = self.fallback_for(&namespace) {
                stream = self.stream_in(&fallback);
                namespace = fallback;
                continue;
            }
            match &outcome {
                Ok(()) | Err(ApiError::Expired) => {}
                Err(error) => self.note_failure(error),
            }
            if is_refused {
                reconnects.pause_after_refusal().await;
            } else {
                reconnects.pause_after(&outcome).await;
            }
        }
    }

    /// The API server builds a cache for a custom resource when it is first asked about it. A thousand
    /// of those at once would keep the one that loops waiting.
    async fn wait_for_turn(&self) -> Option<SemaphorePermit<'_>> {
        if !is_custom_group(&self.resource.group) || self.resource.group.ends_with(".k8s.io") {
            return None;
        }
        let mut busy = self.shared.busy_resources.subscribe();
        tokio::select! {
            turn = self.shared.turns_to_open.acquire() => turn.ok(),
            _ = busy.wait_for(|busy| busy.contains(&self.resource.name)) => None,
        }
    }

    fn stream_in(&self, namespace: &str) -> EventStream {
        match &self.resource.only {
            Some(name) => {
                EventStream::with_objects(&self.collection, Selection::named(namespace, name))
            }
            None => EventStream::from_now(&self.collection, Selection::within(namespace))
                .sharing_a_connection(),
        }
    }

    fn fallback_for(&self, namespace: &str) -> Option<String> {
        let may_narrow = namespace.is_empty() && self.collection.is_namespaced && self.is_listed();
        may_narrow.then(|| self.shared.scope.fallback_namespace.clone())?
    }

    /// Whether it stands for a resource in the list of what is watched.
    fn is_listed(&self) -> bool {
        matches!(self.purpose, Purpose::Resource | Purpose::NamedObject)
    }

    fn set_state(&self, state: State) {
        if self.is_listed() {
            let mut states = self.shared.states.lock();
            states.set(&self.resource.label(), state, Time::now());
        }
    }

    fn note_failure(&self, error: &ApiError) {
        tracing::debug!(resource = self.resource.name, cause = %error, "a watch failed");
        self.set_state(State::failed(error));
        if *error == ApiError::NotFound {
            self.shared.changed_groups.add(&self.resource.group);
        }
    }

    async fn open(&self, stream: &mut EventStream) -> Result<(), ApiError> {
        if stream.is_at_its_start() && self.purpose == Purpose::Resource {
            let mut tracker = self.shared.tracker.lock();
            tracker.forget_versions(&self.resource);
            stream.set_detail(tracker.detail_of(&self.resource));
        }
        let starts_from_now = stream.is_at_its_start();
        stream.open().await?;
        // No event will tell of a CRD that came between the last discovery and now.
        if starts_from_now && self.resource.defines_apis() {
            self.shared.changed_groups.add_all();
        }
        Ok(())
    }

    /// Returns when the API server ends the watch.
    async fn read(&self, stream: &mut EventStream, namespace: &str) -> Result<(), ApiError> {
        let is_narrowed = namespace != self.shared.scope.namespace;
        let mut watching = State::Watching;
        if is_narrowed && self.purpose == Purpose::Resource {
            watching = State::WatchingOnly(namespace.to_owned());
        }
        let mut is_absent = self.purpose == Purpose::NamedObject && stream.is_at_its_start();
        self.set_state(if is_absent {
            State::Absent
        } else {
            watching.clone()
        });
        while let Some(event) = stream.next().await? {
            if event.event_type == EventType::Bookmark {
                continue;
            }
            if std::mem::take(&mut is_absent) {
                self.set_state(watching.clone());
            }
            match self.hand_over(event) {
                Next::GoOn => continue,
                Next::List(count) => {
                    self.list(namespace, count).await;
                    continue;
                }
                Next::RepeatWhole => {
                    stream.step_back();
                    stream.set_detail(Detail::Whole);
                }
                Next::OnlyMetadata => stream.set_detail(Detail::Metadata),
            }
            stream.open().await?;
        }
        Ok(())
    }

    async fn list(&self, namespace: &str, count: usize) {
        let params = ListParams::default().limit(count.min(MAX_LISTED) as u32);
        let stored = self.collection.as_stored();
        let listed = stored.page::<false>(namespace, params, |object| {
            (self.shared.tracker.lock()).add_listed(&self.resource, object, Time::now());
        });
        if let Err(error) = listed.await {
            tracing::debug!(resource = self.resource.name, cause = %error, "cannot list a sample");
        }
    }

    fn hand_over(&self, event: WatchEvent) -> Next {
        let Shared { listeners, .. } = &*self.shared;
        let object = event.object();
        // A CRD is named `plural.group`, and an APIService `version.group`.
        if self.resource.defines_apis()
            && let Some((_, group)) = object.name.text().split_once('.')
        {
            self.shared.changed_groups.add(group);
        }
        if !self.is_listed() || (listeners.is_left_out)(&object.namespace.text()) {
            return Next::GoOn;
        }
        let config = self.shared.config.borrow().clone();
        let mut tracker = self.shared.tracker.lock();
        let detector = &mut listeners.detector.lock();
        tracker.take(
            &self.resource,
            event,
            detector,
            &config,
            Time::now(),
            &listeners.show,
        )
    }
}
