//! The objects of a loop, and the share that each has of its figures.

use std::collections::BTreeSet;

use super::record::{Loop, Member};
use super::timeline::Timeline;
use crate::model::{ObjectId, ObjectRef};
use crate::util::hundredths;

/// Of a loop whose objects are too many to list.
const FEW_MEMBERS: usize = 10;
const MAX_NAMESPACES: usize = 20;

fn weight_of(members: &[Member]) -> f64 {
    members
        .iter()
        .map(|member| member.writes.max(1) as f64)
        .sum()
}

impl Loop {
    pub fn is_many(&self) -> bool {
        self.object_count > 1
    }

    /// Whether it has objects that are not among its `members`.
    pub fn is_cut(&self) -> bool {
        self.members.len() < self.object_count
    }

    pub fn object_of(&self, member: &Member) -> ObjectRef {
        let is_first = member.is(&self.object.namespace, &self.object.name);
        ObjectRef {
            api_version: self.object.api_version.clone(),
            kind: self.object.kind.clone(),
            namespace: member.namespace.clone(),
            name: member.name.clone(),
            uid: if is_first {
                self.object.uid.clone()
            } else {
                String::new()
            },
        }
    }

    /// Of the objects that a flood makes.
    pub fn owner(&self) -> Option<&ObjectRef> {
        self.members.first()?.owner.as_deref()
    }

    /// How many objects a flood has made.
    pub fn created(&self) -> Option<u32> {
        let counts = self.members.iter().filter_map(|member| member.created);
        counts.reduce(u32::saturating_add)
    }

    pub fn is_of_kind(&self, object: ObjectId) -> bool {
        self.object.kind == object.kind && self.object.group() == object.group
    }

    pub fn has_member(&self, namespace: &str, name: &str) -> bool {
        self.members.iter().any(|member| member.is(namespace, name))
    }

    pub fn lists(&self, object: &ObjectRef) -> bool {
        self.is_of_kind(object.id()) && self.has_member(&object.namespace, &object.name)
    }

    /// Whether it may have an object in this namespace that is not listed.
    pub fn may_have_more_in(&self, namespace: &str) -> bool {
        self.is_cut() && (self.namespaces.is_empty() || self.namespaces.contains(namespace))
    }

    /// Lists only a few of its objects, if it has more than `most`.
    pub fn cut_to(&mut self, most: usize) {
        if self.members.len() <= most {
            return;
        }
        let namespaces = self.known_namespaces();
        self.members.truncate(most.min(FEW_MEMBERS));
        self.set_namespaces(namespaces);
    }

    /// Those of all its objects. `None` if they are too many to keep.
    pub fn known_namespaces(&self) -> Option<BTreeSet<String>> {
        let listed = self.members.iter().map(|member| &member.namespace);
        let all = self.namespaces.iter().chain(listed).cloned();
        (!self.is_cut() || !self.namespaces.is_empty()).then(|| all.collect())
    }

    /// They are kept only while some of its objects are not listed.
    pub fn set_namespaces(&mut self, namespaces: Option<BTreeSet<String>>) {
        let kept = namespaces.filter(|all| self.is_cut() && all.len() <= MAX_NAMESPACES);
        self.namespaces = kept.unwrap_or_default();
    }

    /// Leaves only its objects in this namespace, with their share of its figures. Returns whether
    /// it may have any. One whose objects are not all listed stays whole.
    pub fn narrow_to(&mut self, namespace: &str) -> bool {
        if self.is_cut() {
            return self.may_have_more_in(namespace);
        }
        let (inside, outside): (Vec<Member>, Vec<Member>) =
            (self.members.iter().cloned()).partition(|member| member.namespace == namespace);
        let Some(first) = inside.first() else {
            return false;
        };
        if !outside.is_empty() {
            *self = Loop {
                object: self.object_of(first),
                ..self.share_of(inside)
            };
        }
        true
    }

    /// Its share on each object that it lists.
    pub fn on_each_object(&self) -> impl Iterator<Item = Loop> {
        let share_per_write = self.share_per_write();
        let common = self.without_objects();
        self.members.iter().map(move |member| Loop {
            object: self.object_of(member),
            ..common.with_objects(vec![member.clone()], share_per_write)
        })
    }

    /// The loop on only these of its members. Each has the share of the figures that it has of the writes.
    pub fn share_of(&self, members: Vec<Member>) -> Loop {
        self.without_objects()
            .with_objects(members, self.share_per_write())
    }

    fn share_per_write(&self) -> f64 {
        let listed = self.members.len() as f64 / self.object_count.max(1) as f64;
        listed / weight_of(&self.members)
    }

    fn without_objects(&self) -> Loop {
        Loop {
            members: Vec::new(),
            namespaces: BTreeSet::new(),
            timeline: Timeline::default(),
            ..self.clone()
        }
    }

    fn with_objects(&self, members: Vec<Member>, share_per_write: f64) -> Loop {
        let share = share_per_write * weight_of(&members);
        Loop {
            object_count: members.len(),
            members,
            writes_per_minute: hundredths(self.writes_per_minute * share),
            stored_per_minute: self.stored_per_minute.map(|rate| hundredths(rate * share)),
            peak_per_minute: hundredths(self.peak_per_minute * share),
            writes: (self.writes as f64 * share).round() as u64,
            stopped_writes: (self.stopped_writes as f64 * share).round() as u64,
            ..self.clone()
        }
    }
}
