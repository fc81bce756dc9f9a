//! Keeps one watch open, and hands its events to the tracker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

use super::resource::WatchedResource;
use super::shared::Shared;
use super::states::{State, fields_label};
use crate::k8s::{ApiError, Collection, Detail, EventStream, EventType, WatchEvent};
use crate::util::Time;

/// The API server may be struggling already. The jitter can double each pause.
const RECONNECTS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_delay(Duration::from_secs(15))
    .with_jitter()
    .without_max_times();
const AFTER_A_REFUSAL: ExponentialBuilder = RECONNECTS
    .with_min_delay(Duration::from_secs(30))
    .with_max_delay(Duration::from_secs(150));
/// A watch that has lasted this long starts its backoff again.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The metadata of every object in the scope.
    CountWrites,
    /// One object, for as long as it has its turn.
    HotObject { namespace: String, name: String },
    /// One object that the user has named.
    NamedObject,
    /// CRDs outside the scope, only to learn of new kinds.
    FollowDiscovery,
}

pub struct Follower {
    pub shared: Arc<Shared>,
    pub collection: Arc<Collection>,
    pub resource: Arc<WatchedResource>,
    pub purpose: Purpose,
}

impl Follower {
    pub async fn run(self) {
        let mut namespace = self.shared.scope.namespace.clone();
        let mut stream = self.stream_in(&namespace);
        let mut pauses = RECONNECTS.build();
        let mut pauses_after_refusal = AFTER_A_REFUSAL.build();
        let mut has_worked = false;
        loop {
            let started = Instant::now();
            let mut outcome = stream.open().await;
            if outcome.is_ok() {
                has_worked = true;
                outcome = self.read(&mut stream, &namespace).await;
            }
            if started.elapsed() > HEALTHY_AFTER {
                pauses = RECONNECTS.build();
            }
            // An API server that is starting refuses everyone for a moment.
            let is_refused = !has_worked && matches!(outcome, Err(ApiError::Forbidden(_)));
            if is_refused && let Some(fallback) = self.fallback_for(&namespace) {
                stream = self.stream_in(&fallback);
                namespace = fallback;
                continue;
            }
            match &outcome {
                Ok(()) if started.elapsed() > HEALTHY_AFTER => continue,
                Ok(()) | Err(ApiError::Expired) => {}
                Err(error) => self.note_failure(error),
            }
            let pause = if is_refused {
                pauses_after_refusal.next()
            } else {
                pauses.next()
            };
            tokio::time::sleep(pause.unwrap_or(HEALTHY_AFTER)).await;
        }
    }

    fn stream_in(&self, namespace: &str) -> EventStream {
        let (namespace, name, detail) = match &self.purpose {
            Purpose::CountWrites | Purpose::FollowDiscovery => (namespace, None, Detail::Metadata),
            Purpose::HotObject { namespace, name } => {
                (namespace.as_str(), Some(name.as_str()), Detail::Whole)
            }
            Purpose::NamedObject => (namespace, self.resource.only.as_deref(), Detail::Whole),
        };
        EventStream::new(&self.collection, namespace, name, detail)
    }

    fn fallback_for(&self, namespace: &str) -> Option<String> {
        let may_narrow = namespace.is_empty() && self.collection.is_namespaced && self.is_listed();
        may_narrow.then(|| self.shared.scope.fallback_namespace.clone())?
    }

    /// Whether it stands for a resource in the list of what is watched.
    fn is_listed(&self) -> bool {
        matches!(self.purpose, Purpose::CountWrites | Purpose::NamedObject)
    }

    fn set_state(&self, state: State) {
        let mut states = self.shared.states.lock();
        let now = Time::now();
        match (&self.purpose, state) {
            (Purpose::FollowDiscovery, _) => {}
            (Purpose::HotObject { .. }, failed @ State::Failed(_)) => {
                states.set(&fields_label(&self.resource.name), failed, now);
            }
            (Purpose::HotObject { .. }, _) => states.remove(&fields_label(&self.resource.name)),
            (_, state) => states.set(&self.resource.label(), state, now),
        }
    }

    fn note_failure(&self, error: &ApiError) {
        tracing::debug!(resource = self.resource.name, cause = %error, "a watch failed");
        self.set_state(State::failed(error));
        if *error == ApiError::NotFound {
            self.shared.changed_groups.add(&self.resource.group);
        }
    }

    /// Returns when the API server ends the watch.
    async fn read(&self, stream: &mut EventStream, namespace: &str) -> Result<(), ApiError> {
        let is_narrowed = namespace != self.shared.scope.namespace;
        let mut watching = State::Watching;
        if is_narrowed && self.purpose == Purpose::CountWrites {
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
            self.hand_over(event);
        }
        Ok(())
    }

    fn hand_over(&self, event: WatchEvent) {
        let shared = &*self.shared;
        // A CRD is named `plural.group`, and an APIService `version.group`.
        if self.resource.defines_apis()
            && let Some((_, group)) = event.object().name.text().split_once('.')
        {
            shared.changed_groups.add(group);
        }
        let config = shared.config.borrow().clone();
        let resource = &self.resource;
        let now = Time::now();
        let mut tracker = shared.tracker.lock();
        match self.purpose {
            Purpose::CountWrites => tracker.count(resource, &event, &config, now),
            Purpose::HotObject { .. } | Purpose::NamedObject => {
                tracker.compare(resource, event, &config, now, &shared.show)
            }
            Purpose::FollowDiscovery => {}
        }
    }
}
