//! Reads `managedFields`.

mod repair;

use std::borrow::Cow;

pub use repair::{after_edits, after_release};

use super::{Object, Write};
use crate::json::{Node, Step};
use crate::util::{Span, Time};

/// An entry's time has whole seconds, and comes from another machine's clock.
const SAME_MOMENT: Span = Span::secs(3);

fn is_leaf(fields: Node) -> bool {
    fields.is_object() && fields.entries().next().is_none()
}

/// Whether the entry owns `path`, or owns something in the first list on the way to it.
fn owns(entry: Node, path: &[Step]) -> bool {
    let mut fields = entry.get("fieldsV1");
    for (depth, key) in path.iter().map_while(Step::key).enumerate() {
        // An atomic map is owned whole. Annotations and labels never are.
        if depth > 0 && is_leaf(fields) {
            return !path.iter().take(depth).any(|step| step.is("metadata"));
        }
        let child = fields.entries().find(|(name, _)| name.strip_prefix("f:") == Some(key));
        fields = child.map(|(_, child)| child).unwrap_or_default();
    }
    fields.exists()
}

pub fn is_owned(object: &Object, path: &[Step]) -> bool {
    object.managed_fields.items().any(|entry| owns(entry, path))
}

pub fn latest_owner<'a>(object: &Object<'a>, path: &[Step]) -> Option<Cow<'a, str>> {
    let owners = object.managed_fields.items().filter(|entry| owns(*entry, path));
    owners.max_by_key(|entry| entry.get("time").raw())?.get("manager").as_str()
}

/// The server-side apply entry of a write's own field manager. A review does not say whether its
/// write is an apply, so that must be read from here.
pub struct Applier<'a> {
    before: Node<'a>,
    after: Node<'a>,
}

impl<'a> Applier<'a> {
    pub fn of(write: &Write<'a>) -> Option<Self> {
        let is_it = |entry: &Node| {
            let [manager, operation, subresource] = entry.pick(["manager", "operation", "subresource"]);
            manager.as_str() == write.field_manager && operation.text() == "Apply" && !subresource.exists()
        };
        let [before, after] = [write.old, write.new].map(|object| object.managed_fields.items().find(is_it));
        Some(Applier { before: before?, after: after.unwrap_or_default() })
    }

    pub fn owned(&self, path: &[Step]) -> bool {
        owns(self.before, path)
    }

    /// An apply renews the entry's time. `None` if the entry has gone, or was renewed just now anyway.
    pub fn has_applied(&self, now: Time) -> Option<bool> {
        let time = |entry: Node| entry.get("time").text().parse::<jiff::Timestamp>().ok().map(Time::from);
        let (before, after) = time(self.before).zip(time(self.after))?;
        (before != after || now - after > SAME_MOMENT).then_some(before != after)
    }
}
