//! Turns watch events into observations. It does no I/O, and is told the time.

use std::borrow::Cow;

use foldhash::HashMap;

use super::detail::DetailChoice;
use super::measurement::Measurement;
use super::recent::RecentObjects;
use super::resource::WatchedResource;
use crate::config::Config;
use crate::json::{Change, Node};
use crate::k8s::{Detail, EventType, WatchEvent};
use crate::load::StoredWrite;
use crate::loops::classify::{Changes, Update, changes_between};
use crate::loops::detector::Detector;
use crate::loops::observation::{Effect, Observation};
use crate::loops::streaks::Streak;
use crate::loops::versions::LastVersions;
use crate::loops::writer::Writer;
use crate::model::{Object, ObjectId, held_values, managed_fields};
use crate::util::{Span, Time, digest};

const VERSIONS_BYTES: usize = 12 << 20;
const VERSIONS_OF_ORDINARY_WORK: u32 = 4;
const BETWEEN_SWEEPS: Span = Span::secs(60);

/// One stored write.
pub struct ObjectWrite<'a> {
    /// Only its metadata, unless the object is seen whole.
    pub content: &'a Object<'a>,
    pub object: ObjectId<'a>,
    pub time: Time,
    pub event_type: EventType,
    /// Empty if the write left no trace of it.
    pub manager: &'a str,
    pub differences: &'a [Change<'a>],
    /// Only of an update whose earlier version is known.
    pub changes: Option<&'a Changes<'a>>,
    /// The object is in a loop, or the write could be one of the first of a loop.
    pub may_be_looping: bool,
    /// The object was asked for by name.
    pub is_asked_for: bool,
}

/// What a resource's watch is to do after an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    GoOn,
    /// Send this very event again, and all later ones, with whole objects.
    RepeatWhole,
    OnlyMetadata,
    /// List so many objects, and give them to [`Tracker::add_listed`].
    List(usize),
}

pub struct Tracker {
    /// By resource.
    choices: HashMap<String, DetailChoice>,
    pub(super) measurement: Option<Measurement>,
    /// Every object is seen whole, whatever that costs.
    pub(super) sees_all_whole: bool,
    recent: RecentObjects,
    versions: LastVersions,
    started: Time,
    last_sweep: Time,
}

/// One event, and what it is looked at with.
struct Arrival<'a> {
    resource: &'a WatchedResource,
    event_type: EventType,
    new: &'a Object<'a>,
    object: ObjectId<'a>,
    config: &'a Config,
    now: Time,
}

impl Tracker {
    /// With `measures`, it also measures the load, and pairs writes with sampled users.
    pub fn new(started: Time, measures: bool) -> Self {
        Tracker {
            choices: HashMap::default(),
            measurement: measures.then(|| Measurement::new(started)),
            sees_all_whole: false,
            recent: RecentObjects::default(),
            versions: LastVersions::new(VERSIONS_BYTES),
            started,
            last_sweep: started,
        }
    }

    fn is_always_whole(&self, resource: &WatchedResource) -> bool {
        self.sees_all_whole || resource.only.is_some()
    }

    /// What the resource's watch must show now.
    pub fn detail_of(&self, resource: &WatchedResource) -> Detail {
        match self.choices.get(&resource.name) {
            _ if self.is_always_whole(resource) => Detail::Whole,
            Some(choice) => choice.detail(),
            None => Detail::Metadata,
        }
    }

    /// `show` is told of each write, except those of Events.
    pub fn take(
        &mut self,
        resource: &WatchedResource,
        event: WatchEvent,
        detector: &mut Detector,
        config: &Config,
        now: Time,
        show: impl FnOnce(&ObjectWrite),
    ) -> Next {
        self.sweep(config, now);
        let new = &event.object();
        let (namespace, name, uid) = (new.namespace.text(), new.name.text(), new.uid.text());
        let arrival = Arrival {
            resource,
            event_type: event.event_type,
            new,
            object: resource.id_of(&namespace, &name, &uid),
            config,
            now,
        };
        let key = arrival.object.key();
        let is_whole = self.detail_of(resource) == Detail::Whole;
        let is_of_interest = self.is_of_interest(&arrival, detector);
        let is_updated = is_of_interest && event.event_type == EventType::Modified;
        if (is_updated || self.is_one_of_many_additions(&arrival, is_of_interest))
            && !self.is_always_whole(resource)
            && self.choice_of(resource).note_interest(now)
        {
            return Next::RepeatWhole;
        }

        let mut next = Next::GoOn;
        let was_compared =
            self.is_write(&arrival) && self.observe(&arrival, is_whole, detector, show);
        if is_updated && is_whole {
            let choice = self.choice_of(resource);
            let listed = choice.add_update(was_compared, VERSIONS_BYTES / 2, now);
            next = listed.map_or(next, Next::List);
        }
        if !self.is_always_whole(resource)
            && is_whole
            && self
                .choice_of(resource)
                .add_whole(event.bytes(), &config.loops, now)
        {
            next = Next::OnlyMetadata;
        }
        let kept = self
            .versions
            .get(key)
            .map(|kept| WatchEvent::object_in(kept));
        let is_behind_list = kept.as_ref().is_some_and(|kept| !kept.is_older_than(new));
        if event.event_type == EventType::Deleted || !is_whole {
            self.versions.take(key);
        } else if (is_of_interest || kept.is_some()) && !is_behind_list {
            let version = self.versions.put(key, event.into_document(), now);
            version.group = digest(&resource.name);
            version.is_wanted = resource.only.is_some() || detector.ledger.has_object(key);
        }
        next
    }

    /// An object as a list has it, which its next version is compared with.
    pub fn add_listed(&mut self, resource: &WatchedResource, object: &Object, now: Time) {
        let key = resource
            .id_of(&object.namespace.text(), &object.name.text(), "")
            .key();
        if self.versions.get(key).is_none()
            && let Ok(document) = WatchEvent::document_of(object)
        {
            self.versions.put(key, document, now).group = digest(&resource.name);
        }
    }

    /// The watch has lost its place, so what it has shown may be out of date.
    pub fn forget_versions(&mut self, resource: &WatchedResource) {
        self.versions.forget_group(digest(&resource.name));
    }

    /// The resource is no longer served.
    pub fn forget(&mut self, resource: &str) {
        self.choices.remove(resource);
    }

    /// The resources of which too much is written to see it all whole.
    pub fn sampled(&self, now: Time) -> impl Iterator<Item = &str> {
        let sampled = self
            .choices
            .iter()
            .filter(move |(_, choice)| choice.is_sampled(now));
        sampled.map(|(name, _)| name.as_str())
    }

    fn sweep(&mut self, config: &Config, now: Time) {
        if now - self.last_sweep >= BETWEEN_SWEEPS {
            self.last_sweep = now;
            let oldest = now.before(config.loops.window);
            self.versions.forget_written_before(oldest);
            self.recent.forget_written_before(oldest);
        }
    }

    fn choice_of(&mut self, resource: &WatchedResource) -> &mut DetailChoice {
        self.choices.entry(resource.name.clone()).or_default()
    }

    /// Metadata shows neither the size of a created object nor the reason of an Event.
    fn is_one_of_many_additions(&mut self, arrival: &Arrival, is_of_interest: bool) -> bool {
        let is_addition = match arrival.event_type {
            EventType::Added => is_of_interest || arrival.resource.is_events(),
            EventType::Modified => arrival.resource.is_events(),
            EventType::Deleted | EventType::Bookmark => false,
        };
        is_addition
            && self.measurement.is_some()
            && (self.choice_of(arrival.resource)).are_additions_many(arrival.now)
    }

    /// What only the control plane writes is no loop, and is not worth comparing.
    fn is_of_interest(&self, arrival: &Arrival, detector: &Detector) -> bool {
        let Arrival {
            resource,
            new,
            object,
            config,
            now,
            ..
        } = *arrival;
        let mut newest = managed_fields::newest_entries(new).peekable();
        let is_only_control_plane = newest.peek().is_some()
            && newest.all(|entry| {
                let [manager, subresource] = entry.pick(["manager", "subresource"]).map(Node::text);
                subresource != "scale" && config.is_control_plane("", &manager)
            });
        !resource.is_events()
            && (!is_only_control_plane
                || self.is_always_whole(resource)
                // A removal, a held value and a new order leave no trace in `managedFields`.
                || self.recent.has_shrunk(object.key(), new)
                || !held_values(new).is_empty()
                || (self.recent.has_new_generation(object.key(), new)
                    && new.managers().any(|manager| !config.is_control_plane("", &manager)))
                || detector.wants_to_see(object, new, config, now))
    }

    /// The watch of a named object starts with that as it is, which is no write.
    fn is_write(&self, arrival: &Arrival) -> bool {
        if arrival.event_type != EventType::Added || arrival.resource.only.is_none() {
            return true;
        }
        let created = arrival.new.root.get("metadata").get("creationTimestamp");
        let kept = self
            .versions
            .get(arrival.object.key())
            .map(WatchEvent::object_in);
        serde_json::from_str::<Time>(created.raw()).is_ok_and(|created| created >= self.started)
            && kept.is_none_or(|kept| kept.uid.text() != arrival.object.uid)
    }

    /// Returns whether it had an earlier version to compare with.
    fn observe(
        &mut self,
        arrival: &Arrival,
        is_whole: bool,
        detector: &mut Detector,
        show: impl FnOnce(&ObjectWrite),
    ) -> bool {
        let Arrival {
            resource,
            event_type,
            new,
            object,
            config,
            now,
        } = *arrival;
        if resource.is_events() {
            let manager = likely_manager(new, config);
            if event_type == EventType::Added {
                detector.observe_event(object, &manager, config, now);
            }
            self.measure(arrival, &manager, is_whole, None);
            return false;
        }
        let versions = self.recent.add(object.key(), new, is_whole, now);
        let old = self
            .versions
            .get(object.key())
            .filter(|_| is_whole && event_type == EventType::Modified)
            .map(WatchEvent::object_in);
        let (manager, achieves_nothing) = match old {
            Some(old) if old.is_older_than(new) => {
                let (manager, achieves_nothing) = compare(arrival, &old, versions, detector, show);
                (manager, Some(achieves_nothing))
            }
            _ => (observe_alone(arrival, versions, detector, show), None),
        };
        if let Some(user) = self.measure(arrival, &manager, is_whole, achieves_nothing) {
            let writer = Writer::new(&user, &manager);
            detector.ledger.add_sampled_writer(object, &writer, now);
        }
        if event_type == EventType::Deleted {
            self.recent.remove(object.key());
        }
        achieves_nothing.is_some()
    }

    /// Returns the write's user, if that was sampled.
    fn measure(
        &mut self,
        arrival: &Arrival,
        manager: &str,
        is_whole: bool,
        achieves_nothing: Option<bool>,
    ) -> Option<String> {
        let measurement = self.measurement.as_mut()?;
        let resource = &arrival.resource.name;
        let is_delete = arrival.event_type == EventType::Deleted;
        let seen = arrival.new.root.raw().len();
        let bytes = if is_delete {
            0
        } else if is_whole {
            seen
        } else {
            let mean = measurement.mean_object_bytes.get(resource).copied();
            let likely = self.recent.whole_bytes(arrival.object.key()).or(mean);
            likely.unwrap_or(0).max(seen)
        };
        let write = StoredWrite {
            resource,
            object: arrival.object,
            user: "",
            manager: if is_delete { "" } else { manager },
            bytes,
            achieves_nothing,
            event: (is_whole && !is_delete && arrival.object.is_event())
                .then_some(arrival.new.root),
        };
        measurement.add_write(write, arrival.event_type, arrival.now)
    }
}

impl<'a> Arrival<'a> {
    fn write(&self, manager: &'a str) -> ObjectWrite<'a> {
        ObjectWrite {
            content: self.new,
            object: self.object,
            time: self.now,
            event_type: self.event_type,
            manager,
            differences: &[],
            changes: None,
            may_be_looping: false,
            is_asked_for: self.resource.only.is_some(),
        }
    }

    fn observation(&self, manager: &'a str, effect: Effect<'a>) -> Observation<'a> {
        Observation {
            object: self.object,
            content: self.new,
            time: self.now,
            user: "",
            manager,
            pod: "",
            effect,
        }
    }
}

/// Times have whole seconds, so several entries may be the newest. A controller's is the likeliest.
fn likely_manager<'a>(object: &Object<'a>, config: &Config) -> Cow<'a, str> {
    let managers = managed_fields::newest_entries(object).map(|entry| entry.get("manager").text());
    managers
        .min_by_key(|manager| config.is_control_plane("", manager))
        .unwrap_or_default()
}

/// A write with no earlier version to compare with. Returns its field manager.
fn observe_alone(
    arrival: &Arrival,
    versions: Streak,
    detector: &mut Detector,
    show: impl FnOnce(&ObjectWrite),
) -> String {
    let Arrival { new, config, .. } = *arrival;
    let (effect, manager) = match arrival.event_type {
        EventType::Added => (Effect::Create, new.managers().next().unwrap_or_default()),
        EventType::Deleted => (Effect::Delete, Cow::Borrowed("")),
        _ => (Effect::Unsampled { versions }, likely_manager(new, config)),
    };
    show(&arrival.write(&manager));
    detector.observe(&arrival.observation(&manager, effect), config);
    manager.into_owned()
}

/// Returns the write's field manager, and whether it achieves nothing.
fn compare(
    arrival: &Arrival,
    old: &Object,
    versions: Streak,
    detector: &mut Detector,
    show: impl FnOnce(&ObjectWrite),
) -> (String, bool) {
    let new = arrival.new;
    let differences = changes_between(old, new);
    let entry = managed_fields::writers_entry(old, new, &differences);
    let [mut manager, mut subresource] = entry
        .unwrap_or_default()
        .pick(["manager", "subresource"])
        .map(Node::text);
    let is_only_status = differences
        .iter()
        .all(|change| change.path.first().is_some_and(|top| top.is("status")));
    if entry.is_none() && old.generation() == new.generation() && is_only_status {
        subresource = "status".into();
    }
    let update = Update {
        object: arrival.object,
        old,
        new,
        subresource: &subresource,
        is_stored: &|_| true,
        time: arrival.now,
    };
    let changes = update.classify(&differences, arrival.config);
    // A held write leaves `managedFields` as it was, where its field still has its owner.
    if let Some(held) = changes
        .fields
        .iter()
        .find(|field| field.is_held && entry.is_none())
    {
        manager = managed_fields::latest_owner(old, &held.path).unwrap_or_default();
    }
    let effect = Effect::Update {
        old,
        changes: &changes,
    };
    detector.observe(&arrival.observation(&manager, effect), arrival.config);
    show(&ObjectWrite {
        differences: &differences,
        changes: Some(&changes),
        may_be_looping: detector.ledger.has_object(arrival.object.key())
            || changes.noise.is_some()
            || versions.count > VERSIONS_OF_ORDINARY_WORK,
        ..arrival.write(&manager)
    });
    (manager.into_owned(), changes.achieves_nothing())
}
