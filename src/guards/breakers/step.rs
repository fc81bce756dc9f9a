//! One write, with fingerprints in place of its values. A watch and a review give the same ones.

use crate::config::Config;
use crate::detect::{
    Noise, NoiseRules, Writer, changes_between, is_current_time, is_own_key, reported_path,
};
use crate::json::{self, Change, Node, Path};
use crate::model::{Object, ObjectId};
use crate::util::{Time, digest};

/// A write that changes more is no loop's.
const MAX_FIELDS: usize = 64;

/// An update that a watch has shown, or that a review asks about.
pub struct Update<'a> {
    pub object: ObjectId<'a>,
    pub old: &'a Object<'a>,
    pub new: &'a Object<'a>,
    pub subresource: &'a str,
    /// Whether the API server stores this top-level key of the write.
    pub is_stored: &'a dyn Fn(&str) -> bool,
    pub time: Time,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub fields: Vec<FieldStep>,
    pub writer: Writer,
    /// `None` if the write changes anything real.
    pub noise: Option<Noise>,
    pub time: Time,
}

#[derive(Clone, Copy, Debug)]
pub struct FieldStep {
    /// The path of its `place`, as a loop's report has it.
    pub reported_as: u64,
    /// The path, except that a write through `scale` always has `spec.replicas`.
    pub field: u64,
    /// The field, or the list if a whole item comes or goes. Such items may have ever-new names.
    pub place: u64,
    pub old: u64,
    pub new: u64,
    /// What the write finds at that place, and what it leaves there.
    pub found: u64,
    pub left: u64,
    pub is_order: bool,
    pub is_removal: bool,
    pub is_in_status: bool,
    pub is_current_time: bool,
}

impl Update<'_> {
    /// What the update would store, without churnguard's own keys.
    pub fn changes(&self) -> Vec<Change<'_>> {
        let mut changes = changes_between(self.old, self.new);
        changes.retain(|change| {
            let top = change.path.first().and_then(json::Step::key);
            top.is_some_and(self.is_stored) && !is_own_key(&change.path)
        });
        changes
    }

    /// `None` if it changes nothing, or too much.
    pub fn step(&self, changes: &[Change], writer: Writer, config: &Config) -> Option<Step> {
        let changes = changes.iter().filter(|change| !is_own_key(&change.path));
        if !(1..=MAX_FIELDS).contains(&changes.clone().count()) {
            return None;
        }
        let kind = config.kind(self.object.group, self.object.kind);
        let rules = NoiseRules {
            template: kind.and_then(|kind| kind.template()),
            unordered_lists: &config.breakers.unordered_lists,
            is_stored: self.is_stored,
            now: self.time,
        };
        Some(Step {
            fields: changes.map(|change| self.field_step(change)).collect(),
            writer,
            noise: Noise::between(self.old, self.new, &rules),
            time: self.time,
        })
    }

    fn field_step(&self, change: &Change) -> FieldStep {
        let replicas = Path::of(&["spec", "replicas"]);
        let path = match self.subresource {
            "scale" => &replicas,
            _ => &change.path,
        };
        // A Scale leaves out a count of zero.
        let absent = if *path == replicas { "0" } else { "" };
        let old = fingerprint(change.old, absent);
        let new = fingerprint(change.new, absent);
        let list = (path.split_last())
            .filter(|(last, _)| last.key().is_none() && !change.reordered)
            .map(|(_, list)| list);
        let (place, [found, left]) = match list {
            Some(list) => (
                digest((list, "item")),
                [self.old, self.new].map(|object| digest(object.root.at(list).raw())),
            ),
            None => (digest(&**path), [old, new]),
        };
        let reported_as = match list {
            Some(list) => reported_path(&Path::owned(list)),
            None => reported_path(&change.path),
        };
        FieldStep {
            reported_as: digest(reported_as),
            field: digest(&**path),
            place,
            old,
            new,
            found,
            left,
            is_order: change.reordered,
            is_removal: !change.new.exists(),
            is_in_status: path.first().is_some_and(|top| top.is("status")),
            is_current_time: is_current_time(change.new, self.time),
        }
    }
}

fn fingerprint(value: Node, absent: &str) -> u64 {
    digest(if value.exists() { value.raw() } else { absent })
}

impl Step {
    /// Whether it changes a value that `earlier` has set.
    pub fn replaces(&self, earlier: &FieldStep) -> bool {
        let mut fields = self.fields.iter();
        fields.any(|field| field.field == earlier.field && field.old == earlier.new)
    }

    /// Whether it shows that `earlier` was stored.
    pub fn builds_on(&self, earlier: &FieldStep) -> bool {
        let mut fields = self.fields.iter();
        self.replaces(earlier)
            || fields.any(|field| field.place == earlier.place && field.found == earlier.left)
    }

    pub fn is_removal(&self) -> bool {
        self.fields.iter().all(|field| field.is_removal)
    }
}

impl FieldStep {
    /// The field with the value that it gets. A new order is no new value.
    pub fn new_value(&self) -> u64 {
        digest((self.field, (!self.is_order).then_some(self.new)))
    }

    pub fn old_value(&self) -> u64 {
        digest((self.field, (!self.is_order).then_some(self.old)))
    }
}
