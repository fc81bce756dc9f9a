//! The record of one loop: the same writers changing the same fields of a kind, on any number of objects.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::timeline::Timeline;
use crate::config::LoopFacts;
use crate::json::Step;
use crate::load::KnownLoops;
use crate::loops::classify::{FieldPath, Label};
use crate::loops::thresholds::{SHORTEST_PAUSE, STORM_PER_SECOND};
use crate::loops::writer::Writer;
use crate::model::{Evidence, GroupKind, ObjectRef, Pattern, Workload};
use crate::util::{Span, Time};

const MAX_FIELDS: usize = 6;
/// So many items of one list are named by the list.
const ITEMS_OF_A_LIST: usize = 3;
const MAX_ACTIONS: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// It may be a loop, and is none yet or cannot be told from work.
    Suspected,
    #[default]
    Active,
    /// A breaker is acting on it.
    Slowed,
    Ended,
}

/// What has found the loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    #[default]
    #[serde(alias = "all-pods")]
    Admission,
    Watch,
    AuditLog,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub path: FieldPath,
    pub label: Label,
}

impl Field {
    pub fn new(path: FieldPath, label: Label) -> Self {
        Field { path, label }
    }
}

/// One of a loop's objects. A flood's name is a prefix and `*`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub writes: u64,
    /// Of the objects that a flood has made.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Option<Box<ObjectRef>>,
    /// How many objects a flood has made.
    #[serde(skip_serializing_if = "is_default")]
    pub created: Option<u32>,
    /// Why the kubelet has failed its Pods.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    /// It has the label that keeps breakers away.
    #[serde(skip_serializing_if = "is_default")]
    pub is_opted_out: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_deleting: bool,
}

impl Member {
    pub fn of(object: &ObjectRef) -> Self {
        Member {
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            ..Member::default()
        }
    }

    pub fn is(&self, namespace: &str, name: &str) -> bool {
        self.name == name && self.namespace == namespace
    }
}

/// `churnguard block` has had the API server refuse a loop's writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocked {
    pub at: Time,
    pub by: String,
}

/// The figures are those of all of its objects together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loop {
    /// Tells it from the ledger's other loops, in this process only.
    #[serde(skip)]
    pub id: u64,
    pub state: State,
    pub pattern: Pattern,
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Option<Evidence>,
    pub source: Source,
    /// Only of an audit log's export that names it.
    #[serde(skip)]
    pub cluster: String,
    /// The first of its objects.
    pub object: ObjectRef,
    /// Its objects, or some of them.
    pub members: Vec<Member>,
    pub object_count: usize,
    /// If some objects are not listed: the namespaces of all, unless those are many too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaces: BTreeSet<String>,
    /// Some of its writes were not seen one by one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_estimate: bool,
    /// Its writes are seen only while a probe runs.
    #[serde(skip)]
    pub is_probed: bool,
    pub fields: Vec<Field>,
    /// Those that its writes regularly change too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_fields: Vec<Field>,
    pub writers: Vec<Writer>,
    /// Of its users. A command looks them up, with the rights of whoever runs it.
    #[serde(skip)]
    pub workloads: Vec<Workload>,
    /// The writers' pods, where their requests name them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pods: Vec<String>,
    pub since: Time,
    pub last_write: Time,
    /// What the writers send.
    pub writes_per_minute: f64,
    /// What is stored, if churnguard holds, throttles, skips or paces the writes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stored_per_minute: Option<f64>,
    pub peak_per_minute: f64,
    /// The usual size of one version, as JSON. Zero if that is not known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object_bytes: u64,
    pub writes: u64,
    /// Those that churnguard kept from being stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped_writes: u64,
    #[serde(default, skip_serializing_if = "Timeline::is_empty")]
    pub timeline: Timeline,
    /// When churnguard first did something about it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub acted_at: Option<Time>,
    /// What churnguard does about it, such as `restore` or `would hold`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub actions: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_slowed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocked: Option<Blocked>,
    /// The object whose loop this one only follows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub caused_by: Option<Box<ObjectRef>>,
    pub fix: String,
    /// Why it is only reported, or what else there is to know about its breaker.
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: Option<String>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Loop {
    pub fn new(pattern: Pattern, object: ObjectRef, since: Time, source: Source) -> Self {
        Loop {
            id: 0,
            state: State::Active,
            pattern,
            evidence: None,
            source,
            members: vec![Member::of(&object)],
            object,
            object_count: 1,
            namespaces: BTreeSet::new(),
            is_estimate: false,
            is_probed: false,
            fields: Vec::new(),
            other_fields: Vec::new(),
            writers: Vec::new(),
            workloads: Vec::new(),
            cluster: String::new(),
            object_bytes: 0,
            blocked: None,
            caused_by: None,
            pods: Vec::new(),
            since,
            last_write: since,
            writes_per_minute: 0.0,
            stored_per_minute: None,
            peak_per_minute: 0.0,
            writes: 0,
            stopped_writes: 0,
            timeline: Timeline::default(),
            acted_at: None,
            actions: Vec::new(),
            was_slowed: false,
            fix: String::new(),
            note: None,
        }
    }

    pub fn until(&self) -> Option<Time> {
        (self.state == State::Ended).then_some(self.last_write)
    }

    pub fn drop_timeline(&mut self) {
        self.timeline = Timeline::default();
    }

    /// Whether the two overlap, or there is only a short pause between them.
    pub fn is_at_the_time_of(&self, other: &Loop) -> bool {
        (self.since - other.last_write).max(other.since - self.last_write) <= SHORTEST_PAUSE
    }

    pub fn is_over_fields(&self) -> bool {
        Pattern::OVER_FIELDS.contains(&self.pattern)
    }

    /// Whether it stores two or more versions a second.
    pub fn is_storm(&self) -> bool {
        let versions_per_write = match self.pattern {
            Pattern::NoOp | Pattern::Conflict => 0.0,
            Pattern::Recreate | Pattern::PodChurn => 2.0,
            Pattern::Fight | Pattern::HotWriter | Pattern::Flood => 1.0,
        };
        let stored = self.stored_per_minute.unwrap_or(self.writes_per_minute);
        stored * versions_per_write >= STORM_PER_SECOND * 60.0
    }

    /// What it costs etcd.
    pub fn bytes_per_minute(&self) -> u64 {
        let stored = self.stored_per_minute.unwrap_or(self.writes_per_minute);
        (stored * self.object_bytes as f64) as u64
    }

    pub fn users(&self) -> Vec<String> {
        let users = self.writers.iter().map(|writer| writer.user.clone());
        let known: BTreeSet<String> = users.filter(|user| !user.is_empty()).collect();
        known.into_iter().collect()
    }

    /// The control plane creates its objects, because something else makes it.
    pub fn is_flood_by_control_plane(&self) -> bool {
        matches!(
            self.evidence,
            Some(Evidence::Collisions | Evidence::OwnerChanges)
        )
    }

    pub fn has_evicted_pods(&self) -> bool {
        self.pattern == Pattern::PodChurn && self.evidence == Some(Evidence::Evicted)
    }

    /// Whether its own writes would tell a user that is not known yet.
    pub fn lacks_a_user(&self) -> bool {
        !self.is_flood_by_control_plane()
            && self.pattern != Pattern::PodChurn
            && self.writers.iter().any(|writer| writer.user.is_empty())
    }

    /// A fight under one field manager may be between two users.
    pub fn may_gain_a_user(&self) -> bool {
        let has_one_side = self.pattern == Pattern::Fight && self.writers.len() < 2;
        self.state != State::Ended && (self.lacks_a_user() || has_one_side)
    }

    /// Between two writes of one of its objects.
    pub fn object_gap(&self) -> Span {
        Span::from_secs_f64(60.0 * self.object_count as f64 / self.writes_per_minute.max(0.01))
    }

    /// Whether one writer goes round many objects. Any write of its fields on its kind then tells
    /// who that is, long before the same object has its next turn.
    pub fn goes_round_a_kind(&self) -> bool {
        self.pattern == Pattern::HotWriter && self.is_many()
    }

    pub fn is_between_writers(&self) -> bool {
        self.pattern == Pattern::Fight && self.writers.len() > 1
    }

    /// The object that its Events go on. A flood's name is that of no object.
    pub fn event_subject(&self) -> Option<&ObjectRef> {
        match self.pattern {
            Pattern::Flood => self.owner(),
            _ => Some(&self.object),
        }
    }

    /// The one of its fields that `path` is.
    pub fn field_at(&self, path: &[Step]) -> Option<&FieldPath> {
        let mut paths = self.fields.iter().map(|field| &field.path);
        paths.find(|field| field.covers(path))
    }

    pub fn has_field_under(&self, keys: &[&'static str]) -> bool {
        self.fields.iter().any(|field| field.path.is_under(keys))
    }

    /// A write to `status` can change the annotations of Kubernetes' own kinds too.
    pub fn may_write_status(&self) -> bool {
        self.fields.is_empty()
            || self.has_field_under(&["status"])
            || self.has_field_under(&["metadata"])
    }

    /// Whether the two have a field in common, or neither has any.
    pub fn shares_a_field(&self, fields: &[Field]) -> bool {
        let mut theirs = fields.iter();
        (self.fields.is_empty() && fields.is_empty())
            || theirs.any(|theirs| self.fields.iter().any(|ours| ours.path == theirs.path))
    }

    pub fn add_fields(&mut self, fields: &[Field]) {
        for field in fields {
            self.add_field(field.clone());
        }
    }

    /// Of too many fields the shallow ones stay, since they say more than a copy of the spec does.
    pub fn add_field(&mut self, mut field: Field) {
        // The side of a fight that writes a fresh value each time may have been reported first.
        if let Some(known) = self
            .fields
            .iter_mut()
            .find(|known| known.path == field.path)
            && (known.label, field.label) == (Label::New, Label::Undo)
        {
            known.label = Label::Undo;
        }
        let list = field.path.list();
        if self
            .fields
            .iter()
            .any(|known| known.path == field.path || Some(&known.path) == list.as_ref())
        {
            return;
        }
        let siblings = self.fields.iter().filter(|known| known.path.list() == list);
        if siblings.count() + 1 >= ITEMS_OF_A_LIST
            && let Some(list) = list
        {
            field.path = list;
        }
        self.fields
            .retain(|known| known.path.list().as_ref() != Some(&field.path));
        self.fields.push(field);
        if self.fields.len() > MAX_FIELDS {
            self.fields.sort_by_key(|field| field.path.steps().len());
            self.fields.truncate(MAX_FIELDS);
        }
    }

    /// What has been done replaces what would have been.
    pub fn add_action(&mut self, action: &str) {
        self.actions
            .retain(|known| known.strip_prefix("would ") != Some(action));
        if self.actions.len() < MAX_ACTIONS && !self.actions.iter().any(|known| known == action) {
            self.actions.push(action.to_owned());
        }
    }

    /// For a loop that no entry of `loops.fixes` fits.
    pub fn general_fix(&self) -> &'static str {
        self.pattern.likely_fix(self.is_between_writers())
    }

    pub fn facts(&self) -> LoopFacts<'_> {
        LoopFacts {
            group: self.object.group(),
            kind: &self.object.kind,
            namespace: &self.object.namespace,
            name: &self.object.name,
            fields: self.field_names(),
            writers: self.writer_names(),
            pattern: self.pattern,
            evidence: self.evidence,
        }
    }

    pub fn field_names(&self) -> Vec<String> {
        self.fields
            .iter()
            .map(|field| field.path.to_string())
            .collect()
    }

    pub fn writer_names(&self) -> Vec<String> {
        self.writers.iter().map(Writer::to_string).collect()
    }
}

impl KnownLoops for &[Loop] {
    fn have_object(&self, object: &ObjectRef) -> bool {
        self.iter().any(|found| found.lists(object))
    }

    fn have_writer(&self, kind: &GroupKind, manager: &str) -> bool {
        let mut of_kind = self
            .iter()
            .filter(|found| found.object.group_kind() == *kind);
        let writer = Writer::new("", manager);
        of_kind.any(|found| found.writers.iter().any(|party| party.may_be(&writer)))
    }
}
