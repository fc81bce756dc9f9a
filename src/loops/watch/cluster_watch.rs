//! Watches every resource that discovery shows, and follows discovery as it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::api::ListParams;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::follower::{Follower, Purpose};
use super::resource::{CRDS, WatchedResource};
use super::scope::{CONCURRENT_GROUPS, Scope, Target};
use super::shared::{Listeners, Shared};
use super::states::State;
use super::tracker::Tracker;
use crate::config::LiveConfig;
use crate::k8s::{ApiError, Collection, DUMP_PATH, Discovery, by_deadline};
use crate::loops::coverage::{NotWatched, Watching};
use crate::model::{GroupKind, Object, ObjectId};
use crate::telemetry::Liveness;
use crate::util::Time;

/// An aggregated API that hangs must not keep new kinds waiting.
const DISCOVERY_TIME: Duration = Duration::from_secs(5);
/// Discovery lags a moment behind a CRD, and changes come in batches.
const AFTER_A_CHANGE: Duration = Duration::from_secs(1);
/// On a busy API server it lags for longer, so a changed group is read twice.
const BEFORE_SECOND_READING: Duration = Duration::from_secs(5);
const AFTER_A_FAILURE: Duration = Duration::from_secs(3);
/// For a group that does not answer.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_max_delay(OFTEN)
    .with_jitter()
    .without_max_times();
/// Between full discoveries: where CRDs are not known to be watched, and otherwise.
const OFTEN: Duration = Duration::from_secs(30);
const RARELY: Duration = Duration::from_secs(300);
const OPENED_AT_ONCE: usize = 4;
const ALL_GROUPS: &str = "every API group";

/// One resource, or one named object, that is followed or left out.
struct Followed {
    collection: Arc<Collection>,
    _task: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
struct Groups {
    /// By API group, and then by label.
    followed: BTreeMap<String, BTreeMap<String, Followed>>,
    failing: BTreeSet<String>,
    is_discovered: bool,
}

pub struct ClusterWatch {
    pub(super) client: kube::Client,
    discovery: Discovery,
    pub(super) shared: Arc<Shared>,
    groups: Mutex<Groups>,
    liveness: Liveness,
    pub(super) started: Time,
}

fn label_of_group(group: &str) -> String {
    format!("*.{}", if group.is_empty() { "core" } else { group })
}

impl ClusterWatch {
    pub fn new(
        client: kube::Client,
        scope: Scope,
        config: LiveConfig,
        liveness: Liveness,
        listeners: Listeners,
    ) -> Self {
        let started = Time::now();
        let mut tracker = Tracker::new(started, scope.measures);
        tracker.sees_all_whole = scope.sees_all_whole;
        let shared = Shared {
            tracker: Mutex::new(tracker),
            scope,
            config,
            readings: Mutex::default(),
            busy_resources: tokio::sync::watch::Sender::default(),
            turns_to_open: tokio::sync::Semaphore::new(OPENED_AT_ONCE),
            sampling_failure: Mutex::default(),
            states: Mutex::default(),
            changed_groups: Default::default(),
            listeners,
        };
        shared
            .states
            .lock()
            .set(ALL_GROUPS, State::Starting, started);
        ClusterWatch {
            discovery: Discovery::new(client.clone()),
            client,
            shared: Arc::new(shared),
            groups: Mutex::default(),
            liveness,
            started,
        }
    }

    /// The kind of a resource such as `widgets.example.com`, if it is watched.
    pub fn kind_of(&self, resource: &str) -> Option<GroupKind> {
        let groups = self.groups.lock();
        let mut followed = groups.followed.values();
        let found = followed.find_map(|group| group.get(resource))?;
        self.shared
            .states
            .lock()
            .is_watching(resource)
            .then(|| found.collection.id())
    }

    /// Those that are watched now.
    pub fn collections(&self) -> Vec<Arc<Collection>> {
        let groups = self.groups.lock();
        let states = self.shared.states.lock();
        let followed = groups
            .followed
            .values()
            .flatten()
            .filter(|(label, _)| states.is_watching(label));
        followed
            .map(|(_, followed)| followed.collection.clone())
            .collect()
    }

    /// Lists one page of the resource, so that the next version of each object can be compared.
    pub async fn remember_objects(
        &self,
        collection: &Collection,
        mut visit: impl FnMut(ObjectId, &Object),
    ) -> Result<(), ApiError> {
        let resource = WatchedResource::of(collection, None);
        let stored = collection.as_stored();
        let listed = stored.page::<false>(
            &self.shared.scope.namespace,
            ListParams::default(),
            |object| {
                self.shared
                    .tracker
                    .lock()
                    .add_listed(&resource, object, Time::now());
                visit(
                    resource.id_of(&object.namespace.text(), &object.name.text(), ""),
                    object,
                );
            },
        );
        listed.await.map(drop)
    }

    pub fn watching(&self) -> Watching {
        Watching {
            since: self.started,
            resources: self.shared.states.lock().watched().count(),
            namespace: self.shared.scope.namespace.clone(),
        }
    }

    pub fn is_watching(&self, resource: &str) -> bool {
        let states = self.shared.states.lock();
        let mut labels = states.watched();
        labels.any(|label| label.split('/').next() == Some(resource))
    }

    pub fn not_watched(&self) -> Vec<NotWatched> {
        let mut all = self.shared.states.lock().not_watched();
        for resource in self.shared.tracker.lock().sampled(Time::now()) {
            let fields = format!("the fields of {resource}");
            all.push(NotWatched::new(&fields, NotWatched::SAMPLED.to_owned()));
        }
        if let Some(error) = &self.shared.readings.lock().failure {
            let cause = match error {
                ApiError::Forbidden(_) => "no permission".to_owned(),
                other => other.to_string(),
            };
            let cause = format!("{cause}, so sizes, lists, no-ops and conflicts cannot be seen");
            all.push(NotWatched::new(NotWatched::METRICS, cause));
        }
        if let Some(error) = &*self.shared.sampling_failure.lock() {
            let cause = match error {
                ApiError::Forbidden(_) => format!("no permission to get {DUMP_PATH}"),
                ApiError::NotFound => "the API server does not serve that page".to_owned(),
                other => other.to_string(),
            };
            let cause = format!("{cause}, so users cannot be sampled");
            all.push(NotWatched::new(NotWatched::IN_FLIGHT, cause));
        }
        all
    }

    /// Something that was asked for, and is not watched at all.
    pub fn missed_target(&self) -> Option<NotWatched> {
        if self.shared.scope.targets.is_empty() {
            return None;
        }
        let states = self.shared.states.lock();
        let mut missed = states.not_watched().into_iter();
        missed
            .find(|entry| !entry.resource.starts_with('*') && !states.is_watching(&entry.resource))
    }

    pub fn outages(&self) -> Vec<NotWatched> {
        self.shared.states.lock().outages()
    }

    /// Whether each watch has been opened, or has failed.
    pub fn has_started(&self) -> bool {
        self.shared.states.lock().have_started()
    }

    pub fn is_hopeless(&self) -> bool {
        self.shared.states.lock().is_hopeless()
    }

    /// A type that was asked for, and that discovery has not shown.
    pub fn unknown_target(&self) -> Option<&Target> {
        let groups = self.groups.lock();
        let served = groups.followed.values().flat_map(BTreeMap::values);
        let mut targets = self.shared.scope.targets.iter();
        targets.find(|target| !served.clone().any(|one| target.is_of(&one.collection)))
    }

    /// Whether every API group has answered.
    pub fn knows_every_kind(&self) -> bool {
        let groups = self.groups.lock();
        groups.is_discovered && groups.failing.is_empty()
    }

    /// Never returns.
    pub async fn run(&self) {
        let changed = &self.shared.changed_groups;
        let mut next_full = Instant::now();
        let mut retries = RETRIES.build();
        let mut read_once = BTreeSet::new();
        loop {
            let mut groups = std::mem::replace(&mut read_once, changed.take());
            if changed.take_all() || Instant::now() >= next_full {
                next_full = Instant::now() + self.discover_all().await;
            } else {
                groups.extend(read_once.iter().cloned());
                groups.extend(self.groups.lock().failing.iter().cloned());
                self.discover(groups).await;
            }
            let mut wake = next_full;
            if !read_once.is_empty() {
                wake = wake.min(Instant::now() + BEFORE_SECOND_READING);
            }
            if self.knows_every_kind() {
                retries = RETRIES.build();
            } else {
                wake = wake.min(Instant::now() + retries.next().unwrap_or(OFTEN));
            }
            if tokio::time::timeout_at(wake, changed.added.notified())
                .await
                .is_ok()
            {
                tokio::time::sleep(AFTER_A_CHANGE).await;
            }
        }
    }

    /// Returns how long that holds.
    async fn discover_all(&self) -> Duration {
        let mut names = match self.discovery.group_names().await {
            Ok(names) => names,
            Err(error) => {
                self.set_state(ALL_GROUPS, State::failed(&error));
                let is_first = !self.groups.lock().is_discovered;
                return if is_first { AFTER_A_FAILURE } else { OFTEN };
            }
        };
        // A group that has gone is found to be empty.
        names.extend(self.groups.lock().followed.keys().cloned());
        names.extend(self.groups.lock().failing.iter().cloned());
        self.discover(names).await;
        self.groups.lock().is_discovered = true;

        let mut states = self.shared.states.lock();
        states.remove(ALL_GROUPS);
        if states.is_watching(CRDS) {
            RARELY
        } else {
            OFTEN
        }
    }

    async fn discover(&self, mut names: BTreeSet<String>) {
        let wanted_since = if self.groups.lock().is_discovered {
            Time::now()
        } else {
            self.started
        };
        let read = async |group: String| {
            let deadline = Instant::now() + DISCOVERY_TIME;
            let found = by_deadline(deadline, self.discovery.group(&group)).await;
            self.follow_group(&group, found, wanted_since);
        };
        // `/metrics` may be read while the others wait.
        let busy_first = std::iter::from_fn(|| {
            let busy = self.shared.busy_resources.borrow();
            let mut groups = busy.iter().filter_map(|name| name.split_once('.'));
            let busy_group = groups.find_map(|(_, group)| names.take(group));
            busy_group.or_else(|| names.pop_first())
        });
        let reads = futures::stream::iter(busy_first).map(read);
        reads.buffer_unordered(CONCURRENT_GROUPS).count().await;
    }

    fn follow_group(
        &self,
        group: &str,
        found: Result<Arc<[Arc<Collection>]>, ApiError>,
        wanted_since: Time,
    ) {
        let mut groups = self.groups.lock();
        let collections = match found {
            Ok(collections) => collections,
            Err(error) => {
                groups.failing.insert(group.to_owned());
                return self.set_state(&label_of_group(group), State::failed(&error));
            }
        };
        groups.failing.remove(group);
        self.shared.states.lock().remove(&label_of_group(group));

        let mut former = groups.followed.remove(group).unwrap_or_default();
        let mut followed = BTreeMap::new();
        for collection in collections.iter().filter(|served| served.is_watchable) {
            for (resource, purpose) in self.purposes_for(collection) {
                let is_same = |known: &Followed| {
                    known.collection.as_stored().resource == collection.as_stored().resource
                };
                let label = resource.label();
                let kept = former.remove(&label).filter(is_same);
                let start = || self.start(collection, resource, purpose, wanted_since);
                followed.insert(label, kept.unwrap_or_else(start));
            }
        }
        for (label, gone) in former {
            drop(gone);
            self.shared.states.lock().remove(&label);
            self.shared.tracker.lock().forget(&label);
        }
        if !followed.is_empty() {
            groups.followed.insert(group.to_owned(), followed);
        }
    }

    /// No purpose means that it is excluded.
    fn purposes_for(&self, collection: &Collection) -> Vec<(WatchedResource, Option<Purpose>)> {
        let scope = &self.shared.scope;
        let whole = WatchedResource::of(collection, None);
        if scope.excludes(collection) {
            return vec![(whole, None)];
        }
        let watches = scope.watches_of(collection);
        if watches.is_empty() && scope.targets.is_empty() && whole.defines_apis() {
            return vec![(whole, Some(Purpose::FollowDiscovery))];
        }
        let watches = watches.into_iter().map(|only| match only {
            Some(_) => (
                WatchedResource::of(collection, only),
                Some(Purpose::NamedObject),
            ),
            None => (whole.clone(), Some(Purpose::Resource)),
        });
        watches.collect()
    }

    fn start(
        &self,
        collection: &Arc<Collection>,
        resource: WatchedResource,
        purpose: Option<Purpose>,
        wanted_since: Time,
    ) -> Followed {
        match purpose {
            None => self.set_state(&resource.label(), State::Excluded),
            Some(Purpose::FollowDiscovery) => {}
            Some(_) => {
                (self.shared.states.lock()).set(&resource.label(), State::Starting, wanted_since)
            }
        }
        let task = purpose.map(|purpose| {
            let name = format!("watch for loops on {}", resource.name);
            let follower = Follower {
                shared: self.shared.clone(),
                collection: collection.clone(),
                resource,
                purpose,
            };
            AbortOnDropHandle::new(tokio::spawn(self.liveness.supervise(&name, follower.run())))
        });
        Followed {
            collection: collection.clone(),
            _task: task,
        }
    }

    fn set_state(&self, label: &str, state: State) {
        self.shared.states.lock().set(label, state, Time::now());
    }
}
