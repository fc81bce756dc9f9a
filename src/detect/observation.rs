//! One write, as far as its source knows it.

use super::changes::FieldChanges;
use super::fingerprint::Fingerprint;
use super::writer::Writer;
use crate::json::Path;
use crate::model::{Object, ObjectId};
use crate::util::Time;

pub struct Observation<'a> {
    pub object: ObjectId<'a>,
    /// The object as it was written. Only its metadata is read.
    pub content: &'a Object<'a>,
    pub time: Time,
    /// Empty where the source cannot know it, as are `manager` and `pod`.
    pub user: &'a str,
    pub manager: &'a str,
    pub pod: &'a str,
    pub effect: Effect<'a>,
}

/// An observation, with the keys that the detector has made for it.
#[derive(Clone, Copy)]
pub struct ObservedWrite<'a> {
    pub observation: &'a Observation<'a>,
    /// What the write's loops are filed under, and its name.
    pub object: u64,
    pub name: &'a str,
    pub writer: Writer,
    /// One write may change several fields of a loop, and counts once.
    pub number: u64,
}

pub enum Effect<'a> {
    Create,
    Delete,
    /// An update that changes nothing.
    NoOp,
    /// An update of a stale copy, which ends in 409.
    Conflict,
    Update(Update<'a>),
    /// An update past the limit on template changes, which churnguard has held or answered with 429.
    Throttled(FieldChanges<'a>),
    /// An update whose content is not known.
    Opaque {
        is_status: bool,
    },
    /// An update that churnguard has kept from being stored, and whose content is not known.
    Stopped {
        is_status: bool,
    },
}

pub struct Update<'a> {
    pub subresource: &'a str,
    /// Of the object as the write found it.
    pub versions: Versions,
    pub changes: FieldChanges<'a>,
    /// Finds the field manager that owned a field before the write. It is asked only on suspicion.
    pub previous_manager: &'a dyn Fn(&Path) -> Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Versions {
    pub resource_version: Fingerprint,
    pub generation: u32,
    pub status: Fingerprint,
}

impl Versions {
    pub fn of(object: &Object) -> Self {
        Versions {
            resource_version: Fingerprint::of(object.resource_version.raw()),
            generation: object.generation() as u32,
            status: Fingerprint::of(object.root.get("status").raw()),
        }
    }
}
