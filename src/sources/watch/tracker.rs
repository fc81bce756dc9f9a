//! Turns watch events into observations. It does no I/O, and is told the time.

use std::sync::Arc;

use foldhash::HashMap;

use super::hot_objects::HotObjects;
use super::resource::WatchedResource;
use crate::config::Config;
use crate::detect::{
    Detector, Effect, FieldChanges, Loop, Observation, Source, Update, Versions, changes_between,
};
use crate::guards::breakers::{self, StoredSteps};
use crate::json::{Change, Node};
use crate::k8s::{EventType, WatchEvent};
use crate::model::{Object, ObjectId, managed_fields};
use crate::report::Busy;
use crate::util::{Rate, Time};

/// Objects that were asked for by name keep their versions outside the turns. One name may be in
/// every namespace.
const MAX_KEPT_VERSIONS: usize = 200;

/// One write of an object that is seen whole.
pub struct ObjectWrite<'a> {
    pub object: ObjectId<'a>,
    pub time: Time,
    pub event_type: EventType,
    /// Empty if the write left no trace of it.
    pub manager: &'a str,
    pub subresource: &'a str,
    pub changes: &'a [Change<'a>],
    /// `old` does not exist unless the write is an update.
    pub old: &'a Object<'a>,
    pub new: &'a Object<'a>,
    /// The object was asked for by name.
    pub is_asked_for: bool,
}

/// An object that needs a full watch.
pub struct WantedWatch {
    pub key: u64,
    pub resource: Arc<WatchedResource>,
    pub namespace: String,
    pub name: String,
}

struct KeptVersion {
    event: WatchEvent,
    is_asked_for: bool,
}

pub struct Tracker {
    detector: Detector,
    hot: HotObjects,
    /// The last version of each object with a full watch.
    versions: HashMap<u64, KeptVersion>,
    rates: HashMap<String, (Arc<WatchedResource>, Rate)>,
    started: Time,
}

impl ObjectWrite<'_> {
    /// Lets the breakers know of an update.
    pub fn add_to(&self, steps: &mut StoredSteps, config: &Config) {
        let update = breakers::Update {
            object: self.object,
            old: self.old,
            new: self.new,
            subresource: self.subresource,
            is_stored: &|_| true,
            time: self.time,
        };
        steps.record(&update, self.changes, self.manager, config);
    }
}

impl Tracker {
    pub fn new(started: Time) -> Self {
        Tracker {
            detector: Detector::new(Source::Watch),
            hot: HotObjects::default(),
            versions: HashMap::default(),
            rates: HashMap::default(),
            started,
        }
    }

    /// From a metadata watch, which shows that an object was written but not how.
    pub fn count(
        &mut self,
        resource: &Arc<WatchedResource>,
        event: &WatchEvent,
        config: &Config,
        now: Time,
    ) {
        if let Some((_, rate)) = self.rates.get_mut(&resource.name) {
            rate.add(1.0, now);
        } else {
            let first = (resource.clone(), Rate::new(self.started, 1.0));
            self.rates.insert(resource.name.clone(), first);
        }
        let content = &event.object();
        let [namespace, name, uid] = [content.namespace, content.name, content.uid].map(Node::text);
        let object = resource.id_of(&namespace, &name, &uid);
        if event.event_type == EventType::Deleted {
            self.hot.remove(object.key());
        } else if self.hot.add_version(resource, object, &config.loops, now) {
            self.detector.carry_on(object.key(), config, now);
        }

        let (effect, creator) = match event.event_type {
            _ if resource.is_events() => return,
            EventType::Added => (Effect::Create, content.managers().next()),
            EventType::Deleted => (Effect::Delete, None),
            EventType::Modified | EventType::Bookmark => return,
        };
        let observation = Observation {
            object,
            content,
            time: now,
            user: "",
            manager: creator.as_deref().unwrap_or(""),
            pod: "",
            effect,
        };
        self.detector.observe(&observation, config);
    }

    /// From a full watch. `show` is told of each write.
    pub fn compare(
        &mut self,
        resource: &Arc<WatchedResource>,
        event: WatchEvent,
        config: &Config,
        now: Time,
        show: impl FnOnce(&ObjectWrite),
    ) {
        let new = &event.object();
        let [namespace, name, uid] = [new.namespace, new.name, new.uid].map(Node::text);
        let object = resource.id_of(&namespace, &name, &uid);
        let key = object.key();
        let is_asked_for = resource.only.is_some();
        let previous = self.versions.remove(&key);
        // A full watch starts with the object as it is, which is no write.
        let is_known = |kept: &KeptVersion| kept.event.object().uid.text() == uid;
        let is_write = event.event_type != EventType::Added
            || (self.is_new(new) && !previous.as_ref().is_some_and(is_known));
        if is_asked_for && is_write {
            self.count(resource, &event, config, now);
        }
        let write = ObjectWrite {
            object,
            time: now,
            event_type: event.event_type,
            manager: &new.managers().next().unwrap_or_default(),
            subresource: "",
            changes: &[],
            old: &Object::default(),
            new,
            is_asked_for,
        };
        match (event.event_type, &previous) {
            (EventType::Modified, Some(previous)) => {
                self.observe_update(&write, &previous.event.object(), new, config, show);
            }
            (EventType::Added, _) if is_write => show(&write),
            (EventType::Deleted, _) => show(&ObjectWrite {
                manager: "",
                ..write
            }),
            _ => {}
        }

        let is_in_loop = self.detector.last_confirmed(key) == Some(now);
        if let Some(hot) = self.hot.get_mut(key) {
            hot.add_whole_version(event.bytes(), is_in_loop, now);
        }
        if event.event_type != EventType::Deleted && self.versions.len() < MAX_KEPT_VERSIONS {
            let kept = KeptVersion {
                event,
                is_asked_for,
            };
            self.versions.insert(key, kept);
        }
    }

    fn is_new(&self, object: &Object) -> bool {
        let created = object.root.get("metadata").get("creationTimestamp");
        serde_json::from_str::<Time>(created.raw()).is_ok_and(|created| created >= self.started)
    }

    fn observe_update(
        &self,
        write: &ObjectWrite,
        old: &Object,
        new: &Object,
        config: &Config,
        show: impl FnOnce(&ObjectWrite),
    ) {
        let changes = changes_between(old, new);
        let entry = managed_fields::writers_entry(old, new, &changes);
        let [manager, mut subresource] = entry
            .unwrap_or_default()
            .pick(["manager", "subresource"])
            .map(Node::text);
        let is_status = |change: &Change| change.path.first().is_some_and(|top| top.is("status"));
        if entry.is_none() && old.generation() == new.generation() && changes.iter().all(is_status)
        {
            subresource = "status".into();
        }
        show(&ObjectWrite {
            manager: &manager,
            subresource: &subresource,
            changes: &changes,
            old,
            ..*write
        });
        let update = Update {
            subresource: &subresource,
            versions: Versions::of(old),
            changes: FieldChanges::new(changes, old, new, &config.loops),
            previous_manager: &|field| managed_fields::latest_owner(old, field).map(Into::into),
        };
        let observation = Observation {
            object: write.object,
            content: new,
            time: write.time,
            user: "",
            manager: &manager,
            pod: "",
            effect: Effect::Update(update),
        };
        self.detector.observe(&observation, config);
    }

    /// The objects that need a full watch from now on.
    pub fn take_turns(&mut self, config: &Config, now: Time) -> Vec<WantedWatch> {
        self.hot.take_turns(&config.loops, now);
        self.versions
            .retain(|key, kept| kept.is_asked_for || self.hot.has_turn(*key));
        let wanted = self.hot.with_turns().map(|object| WantedWatch {
            key: object.key,
            resource: object.resource.clone(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
        });
        wanted.collect()
    }

    /// The resource is no longer served.
    pub fn forget(&mut self, resource: &str) {
        self.rates.remove(resource);
    }

    pub fn loops(&self, config: &Config, now: Time) -> Vec<Loop> {
        self.detector.active(config, now)
    }

    pub fn waiting(&self) -> usize {
        self.hot.waiting()
    }

    /// Up to `most` resources, and then as many objects.
    pub fn busiest(&self, most: usize, now: Time) -> Vec<Busy> {
        let busy = |resource: &WatchedResource, namespace: &str, name: &str, rate: &Rate| Busy {
            resource: resource.name.clone(),
            object: resource.id_of(namespace, name, "").to_ref(),
            writes_per_minute: rate.per_minute(now),
        };
        let by_rate = |one: &Rate, two: &Rate| two.per_minute(now).total_cmp(&one.per_minute(now));
        let mut resources: Vec<_> = self.rates.values().collect();
        resources.sort_by(|one, two| by_rate(&one.1, &two.1));
        let mut objects: Vec<_> = self.hot.all().collect();
        objects.sort_by(|one, two| by_rate(&one.rate, &two.rate));

        let resources = resources.into_iter().take(most);
        let objects = objects.into_iter().take(most);
        resources
            .map(|(resource, rate)| busy(resource, "", "", rate))
            .chain(objects.map(|hot| busy(&hot.resource, &hot.namespace, &hot.name, &hot.rate)))
            .collect()
    }
}
