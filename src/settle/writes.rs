//! The writes that `settle` has seen. It does no I/O, and is told the time.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::nudge::{NUDGE, NUDGE_MANAGER, only_follows_a_nudge};
use super::outcome::{Unsettled, Written};
use crate::config::{Config, LoopFacts};
use crate::json::Change;
use crate::k8s::EventType;
use crate::loops::watch::ObjectWrite;
use crate::loops::{Field, FieldPath, Label, Loop, Source, Writer, WriterKind, fix_for};
use crate::model::{Evidence, Object, ObjectId, ObjectRef, Pattern, managed_fields, writer_name};
use crate::util::{BoundedMap, Time, printable};

const MAX_OBJECTS: usize = 3_500;
const MAX_NUDGED: usize = 1_000;
const MAX_TOTALS: usize = 1_000;
/// Of one object's fields, and of its writers.
const MAX_NAMES: usize = 32;
const CREATED: &str = "(created)";
const DELETED: &str = "(deleted)";
const MANAGED_FIELDS: &str = "metadata.managedFields";

#[derive(Default)]
struct WrittenObject {
    object: ObjectRef,
    writes: u64,
    last: Time,
    /// Each with the time of its last write.
    fields: BTreeMap<String, Time>,
    writers: BTreeMap<String, Time>,
    evidence: Option<Evidence>,
    is_by_a_controller: bool,
    changes: Vec<String>,
}

pub struct Writes {
    pub last: Time,
    /// From then on, only the changes that are failures are kept.
    is_at_rest: bool,
    objects: BoundedMap<WrittenObject, MAX_OBJECTS>,
    /// By kind and writer.
    totals: BTreeMap<(String, String), u64>,
    /// A controller has written something.
    pub has_answer: bool,
    pub is_command_running: bool,
    /// What people's tools have written while the command ran.
    pub by_people: IndexMap<u64, ObjectRef>,
    /// What may have the annotation. The deployment controller copies it, for one, and never removes it.
    pub nudged: IndexMap<u64, ObjectRef>,
}

fn is_a_controller(manager: &str, config: &Config) -> bool {
    !["", NUDGE_MANAGER].contains(&manager)
        && WriterKind::of("", manager, config) == WriterKind::Controller
}

/// A delete or a removal names no writer, so whoever else has written the object is suspected.
fn is_by_a_controller(write: &ObjectWrite, config: &Config) -> bool {
    // Network plugins write to each new Pod and make objects for it, as when an operator restarts.
    let mut owners = write
        .content
        .owners
        .items()
        .map(|owner| owner.get("kind").text());
    let follows_a_pod = owners.any(|kind| {
        kind == "Pod"
            || (write.object.is_core("Pod")
                && ["ReplicaSet", "StatefulSet", "DaemonSet"].contains(&&*kind))
    });
    !follows_a_pod
        && match write.manager {
            "" => write
                .content
                .managers()
                .any(|manager| is_a_controller(&manager, config)),
            manager => is_a_controller(manager, config),
        }
}

fn is_a_heartbeat(write: &ObjectWrite, config: &Config) -> bool {
    let is_of_a_node = write.object.is_core("Node")
        && write.event_type == EventType::Modified
        && write.differences.iter().all(|change| {
            change
                .path
                .last()
                .is_some_and(|key| key.is("lastHeartbeatTime"))
        });
    is_of_a_node
        || config
            .loops
            .heartbeat_kinds
            .iter()
            .any(|kind| kind == write.object.kind)
}

fn is_ignored(write: &ObjectWrite, change: Option<&Change>, config: &Config) -> bool {
    let ObjectId {
        group,
        kind,
        namespace,
        name,
        ..
    } = write.object;
    let mut facts = LoopFacts {
        group,
        kind,
        namespace,
        name,
        fields: Vec::from_iter(change.map(|change| format!("{:#}", change.path))),
        writers: vec![writer_name("", write.manager)],
        pattern: Pattern::HotWriter,
        evidence: None,
    };
    Pattern::ALL.into_iter().any(|pattern| {
        facts.pattern = pattern;
        config.loops.ignore.iter().any(|rule| rule.matches(&facts))
    })
}

fn note_name(names: &mut BTreeMap<String, Time>, name: String, now: Time) {
    if names.len() >= MAX_NAMES {
        let oldest = names.values().min().copied();
        names.retain(|_, time| Some(*time) != oldest);
    }
    names.insert(name, now);
}

impl Writes {
    pub fn new(now: Time) -> Self {
        Writes {
            last: now,
            is_at_rest: false,
            objects: BoundedMap::default(),
            totals: BTreeMap::new(),
            has_answer: false,
            is_command_running: false,
            by_people: IndexMap::new(),
            nudged: IndexMap::new(),
        }
    }

    /// `values` are the lines that show the change.
    pub fn add(&mut self, write: &ObjectWrite, values: Vec<String>, config: &Config) {
        if write.content.annotations.get(NUDGE).exists()
            && write.event_type != EventType::Deleted
            && self.nudged.len() < 4 * MAX_NUDGED
        {
            self.nudged
                .insert(write.object.key(), write.object.to_ref());
        }
        let mut changes: Vec<&Change> = write
            .differences
            .iter()
            .filter(|change| !is_ignored(write, Some(change), config))
            .collect();
        let is_all_ignored = changes.is_empty()
            && (!write.differences.is_empty() || is_ignored(write, None, config));
        if is_all_ignored || is_a_heartbeat(write, config) {
            return;
        }
        self.last = write.time;

        let is_by_a_controller = is_by_a_controller(write, config);
        if self.is_at_rest {
            changes.retain(|change| !only_follows_a_nudge(change));
            if !is_by_a_controller || (changes.is_empty() && !write.differences.is_empty()) {
                return;
            }
        } else {
            self.count(write, config);
        }

        let written = self
            .objects
            .entry_or_default(write.object.key(), |known| known.last);
        written.object = write.object.to_ref();
        written.is_by_a_controller |= is_by_a_controller;
        written.changes = values;
        written.add(write, &changes);
    }

    fn count(&mut self, write: &ObjectWrite, config: &Config) {
        self.note_writer(write.object, write.manager, self.is_command_running, config);
        let key = (
            printable(write.object.kind, 63),
            printable(&writer_name("", write.manager), 60),
        );
        if self.totals.len() < MAX_TOTALS || self.totals.contains_key(&key) {
            *self.totals.entry(key).or_default() += 1;
        }
    }

    /// An object whose kind was not watched yet when it was written.
    pub fn add_listed(&mut self, object: ObjectId, content: &Object, since: Time, config: &Config) {
        let is_recent = |entry: &_| {
            managed_fields::time_of(*entry).is_some_and(|time| time.as_secs() >= since.as_secs())
        };
        for entry in content.managed_fields.items().filter(is_recent) {
            self.note_writer(object, &entry.get("manager").text(), true, config);
        }
    }

    fn note_writer(
        &mut self,
        object: ObjectId,
        manager: &str,
        is_by_command: bool,
        config: &Config,
    ) {
        match WriterKind::of("", manager, config) {
            WriterKind::Person if is_by_command && self.by_people.len() < MAX_NUDGED => {
                self.by_people.insert(object.key(), object.to_ref());
            }
            WriterKind::Person => {}
            // The API server answers a new CRD by itself.
            _ => self.has_answer |= !["", "kube-apiserver"].contains(&manager),
        }
    }

    pub fn come_to_rest(&mut self) {
        self.is_at_rest = true;
        self.objects.retain(|_| false);
    }

    pub fn has_failure(&self) -> bool {
        self.is_at_rest && !self.objects.is_empty()
    }

    /// Most first.
    pub fn totals(&self) -> Vec<Written> {
        let all = self.totals.iter().map(|((kind, writer), writes)| Written {
            kind: kind.clone(),
            writer: writer.clone(),
            writes: *writes,
        });
        let mut all: Vec<Written> = all.collect();
        all.sort_by_key(|written| std::cmp::Reverse(written.writes));
        all
    }

    /// Controllers' objects come first, since Kubernetes only answers those.
    pub fn written_since(&self, since: Time, config: &Config) -> Vec<Unsettled> {
        let mut recent: Vec<&WrittenObject> = self
            .objects
            .values()
            .filter(|written| written.last >= since)
            .collect();
        recent.sort_by_key(|written| {
            (
                !written.is_by_a_controller,
                std::cmp::Reverse(written.writes),
                &written.object,
            )
        });
        recent
            .into_iter()
            .map(|written| written.unsettled(since, self.is_at_rest, config))
            .collect()
    }
}

impl WrittenObject {
    fn add(&mut self, write: &ObjectWrite, changes: &[&Change]) {
        self.writes += 1;
        self.last = write.time;
        note_name(&mut self.writers, printable(write.manager, 60), write.time);
        let mut fields = Vec::from_iter(
            changes
                .iter()
                .take(MAX_NAMES)
                .map(|change| FieldPath::of(&change.path).to_string()),
        );
        match (write.event_type, write.changes) {
            (EventType::Added, _) => fields.push(CREATED.to_owned()),
            (EventType::Deleted, _) => fields.push(DELETED.to_owned()),
            (_, Some(classified)) if classified.is_nothing => {
                fields.push(MANAGED_FIELDS.to_owned());
            }
            (_, Some(classified)) => {
                self.evidence = classified.fields.iter().find_map(|field| field.evidence)
            }
            (_, None) => {}
        }
        fields
            .into_iter()
            .for_each(|field| note_name(&mut self.fields, field, write.time));
    }

    fn unsettled(&self, since: Time, was_at_rest: bool, config: &Config) -> Unsettled {
        let recent = |names: &BTreeMap<String, Time>| {
            Vec::from_iter(
                names
                    .iter()
                    .filter(|(_, time)| **time >= since)
                    .map(|(name, _)| name.clone()),
            )
        };
        let mut fields = recent(&self.fields);
        let mut evidence = self.evidence;
        if fields == [MANAGED_FIELDS] {
            evidence = Some(Evidence::ManagedFields);
        } else {
            // An apply that repeats its value now and then is not what keeps the object moving.
            fields.retain(|field| field != MANAGED_FIELDS);
        }
        let managers = recent(&self.writers);
        let controllers = Vec::from_iter(
            managers
                .iter()
                .filter(|manager| is_a_controller(manager, config)),
        );
        let has = |name: &str| fields.iter().any(|field| field == name);
        let pattern = match (has(CREATED), has(DELETED)) {
            (true, true) => Pattern::Recreate,
            (true, false) => Pattern::Flood,
            _ if controllers.len() > 1 && !was_at_rest => Pattern::Fight,
            _ => Pattern::HotWriter,
        };
        let as_a_loop = Loop {
            evidence: evidence.filter(|_| pattern == Pattern::HotWriter),
            fields: fields
                .iter()
                .map(|path| Field::new(FieldPath::from(path.clone()), Label::New))
                .collect(),
            writers: controllers
                .iter()
                .map(|manager| Writer::new("", manager))
                .collect(),
            ..Loop::new(pattern, self.object.clone(), since, Source::Watch)
        };
        Unsettled {
            object: self.object.clone(),
            fields,
            writers: managers
                .iter()
                .map(|manager| writer_name("", manager))
                .collect(),
            writes: self.writes,
            fix: if self.is_by_a_controller {
                fix_for(&as_a_loop, None, &config.loops)
            } else {
                String::new()
            },
            changes: self.changes.clone(),
        }
    }
}
