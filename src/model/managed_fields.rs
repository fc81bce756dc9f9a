//! Reads `managedFields`.

use std::borrow::Cow;

use super::object::Object;
use crate::json::{Change, Document, Node, Path, Step, quote};
use crate::util::Time;

const MAX_ENTRIES: usize = 256;

pub fn path() -> Path<'static> {
    Path::of(&["metadata", "managedFields"])
}

pub(super) fn is_leaf(fields: Node) -> bool {
    fields.is_object() && fields.is_empty()
}

/// Whether the entry owns `path`, or owns something in the first list on the way to it.
pub(super) fn owns(entry: Node, path: &[Step]) -> bool {
    let mut fields = entry.get("fieldsV1");
    let keys = path.iter().take_while(|step| step.key().is_some());
    for (depth, step) in keys.enumerate() {
        // An atomic map is owned whole. Annotations and labels never are.
        if depth > 0 && is_leaf(fields) {
            return !path.iter().take(depth).any(|step| step.is("metadata"));
        }
        fields = set_below(fields, step).unwrap_or_default();
    }
    fields.exists()
}

pub fn is_owned(object: &Object, path: &[Step]) -> bool {
    object.managed_fields.items().any(|entry| owns(entry, path))
}

/// The entries that own the field.
pub fn owners<'a>(object: &Object<'a>, path: &[Step]) -> impl Iterator<Item = Node<'a>> {
    object
        .managed_fields
        .items()
        .filter(|entry| owns(*entry, path))
}

pub fn latest_owner<'a>(object: &Object<'a>, path: &[Step]) -> Option<Cow<'a, str>> {
    owners(object, path)
        .max_by_key(|entry| entry.get("time").raw())?
        .get("manager")
        .as_str()
}

pub fn time_of(entry: Node) -> Option<Time> {
    serde_json::from_str(entry.get("time").raw()).ok()
}

pub fn last_write_by(object: &Object, manager: &str) -> Option<Time> {
    let entries = object.managed_fields.items();
    let own = entries.filter(|entry| entry.get("manager").text() == manager);
    own.filter_map(time_of).max()
}

/// Times have whole seconds, so there may be several. An entry for `scale` has no time, so it may be one.
pub fn newest_entries<'a>(object: &Object<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    let entries = object.managed_fields;
    let newest = entries.items().map(|entry| entry.get("time").raw()).max();
    entries
        .items()
        .filter(move |entry| [Some(""), newest].contains(&Some(entry.get("time").raw())))
}

/// The manager whose entry is new or has a new time. Only the writer's can be.
pub fn renewed_manager<'a>(old: &Object<'a>, new: &Object<'a>) -> Option<Cow<'a, str>> {
    renewed_entry(old, new)?.get("manager").as_str()
}

fn renewed_entry<'a>(old: &Object<'a>, new: &Object<'a>) -> Option<Node<'a>> {
    if old.managed_fields.raw() == new.managed_fields.raw() {
        return None;
    }
    let mut before = old.managed_fields.items();
    let mut after = new.managed_fields.items();
    // Most entries keep their place and their text.
    let (former, changed) = loop {
        let (former, entry) = (before.next(), after.next()?);
        if former.is_none_or(|former| former.raw() != entry.raw()) {
            break (former, entry);
        }
    };
    let time = changed.get("time").raw();
    let mut earlier = old.managed_fields.items();
    if earlier.all(|entry| entry.get("time").raw() != time) {
        return Some(changed);
    }
    // An object has a few managers. The bound is for a forged one.
    let mut stamps = Vec::new();
    for entry in former.into_iter().chain(before).take(MAX_ENTRIES) {
        stamps.push(stamp_of(entry));
    }
    let mut candidates = std::iter::once(changed).chain(after).take(MAX_ENTRIES);
    candidates.find(|entry| !stamps.contains(&stamp_of(*entry)))
}

/// Who wrote, how and when.
#[inline(never)]
fn stamp_of(entry: Node<'_>) -> [&str; 4] {
    let parts = entry.pick(["manager", "operation", "subresource", "time"]);
    parts.map(Node::raw)
}

/// The entry of whoever made these changes. A write that only removes, or reorders a list with keys,
/// leaves none.
pub fn writers_entry<'a>(
    old: &Object<'a>,
    new: &Object<'a>,
    changes: &[Change],
) -> Option<Node<'a>> {
    if let Some(renewed) = renewed_entry(old, new) {
        return Some(renewed);
    }
    // Times have whole seconds, so a second write within one renews no entry. Its entry is among
    // the newest, and owns what it has set.
    let set = changes.iter().find(|change| {
        change.new.exists() && (!change.reordered || is_atomic_list(new, &change.path))
    })?;
    let mut owners: Vec<(usize, Node)> = newest_entries(new)
        .filter_map(|entry| Some((depth_owned(entry, &set.path)?, entry)))
        .collect();
    // Whoever made a map keeps an entry for it, so the deepest claim is the writer's.
    owners.sort_by_key(|(depth, _)| std::cmp::Reverse(*depth));
    match owners.as_slice() {
        [(deepest, _), (next, _), ..] if deepest == next => None,
        [(_, entry), ..] => Some(*entry),
        [] => None,
    }
}

/// Such a list is one value, so whoever reorders it becomes its owner. Whoever created a list with keys
/// while it was empty has the same entry, but then others own its items.
fn is_atomic_list(object: &Object, path: &[Step]) -> bool {
    let claims = object.managed_fields.items().filter_map(|entry| {
        let mut steps = path
            .iter()
            .take_while(|step| !matches!(step, Step::Index(_)));
        steps.try_fold(entry.get("fieldsV1"), set_below)
    });
    let mut claims = claims.peekable();
    claims.peek().is_some() && claims.all(is_leaf)
}

/// How many steps of `path` the entry spells out, if it may own the field.
fn depth_owned(entry: Node, path: &[Step]) -> Option<usize> {
    let mut fields = entry.get("fieldsV1");
    for (depth, step) in path.iter().enumerate() {
        if (depth > 0 && is_leaf(fields)) || matches!(step, Step::Index(_)) {
            return Some(depth);
        }
        fields = set_below(fields, step)?;
    }
    Some(path.len())
}

/// The part of a set of fields that is about one child.
fn set_below<'a>(fields: Node<'a>, step: &Step) -> Option<Node<'a>> {
    let (_, below) = fields.entries().find(|(name, _)| spells(name, step))?;
    Some(below)
}

fn spells(name: &str, step: &Step) -> bool {
    let has_key = |key: &str, value: &str| {
        let item = name
            .strip_prefix("k:")
            .and_then(|item| Document::parse(item).ok());
        item.is_some_and(|item| item.root().get(key).scalar_text() == value)
    };
    match step {
        Step::Key(key) => name.strip_prefix("f:") == Some(key),
        Step::Named { name } => has_key("name", name),
        Step::Keyed(item) => item
            .split_once('=')
            .is_some_and(|(key, value)| has_key(key, value)),
        Step::Index(_) => false,
    }
}

/// The managers that have written the object by other means than server-side apply.
pub fn updaters<'a>(object: &Object<'a>) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
    let updates = object
        .managed_fields
        .items()
        .filter(|entry| entry.get("operation").text() == "Update");
    updates.map(|entry| entry.get("manager").text())
}

/// Unlike [`owns`], it follows the path into lists.
pub fn owns_exactly(entry: Node, path: &[Step]) -> bool {
    let mut fields = entry.get("fieldsV1");
    for (depth, step) in path.iter().enumerate() {
        let is_metadata = path.iter().take(depth).any(|step| step.is("metadata"));
        if depth > 0 && is_leaf(fields) && !is_metadata {
            return true;
        }
        let Some(key) = fields_key(step) else {
            return false;
        };
        fields = fields.get(&key);
    }
    fields.exists()
}

/// How `fieldsV1` spells one step of a path.
pub(super) fn fields_key(step: &Step) -> Option<String> {
    match step {
        Step::Key(key) => Some(["f:", key].concat()),
        Step::Named { name } => Some(format!("k:{{\"name\":{}}}", quote(name))),
        Step::Index(_) | Step::Keyed(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::document;

    #[test]
    fn a_list_is_atomic_if_it_has_an_owner_and_its_items_have_none() {
        let whole = json!({"fieldsV1": {"f:peers": {}}});
        let item = json!({"fieldsV1": {"f:peers": {r#"k:{"name":"a"}"#: {}}}});
        let cases = [
            (json!([whole]), true),
            (json!([item]), false),
            (json!([whole, item]), false),
            (json!([]), false),
        ];
        for (entries, expected) in cases {
            let stored = document(&json!({"metadata": {"managedFields": entries}}));
            let is_atomic = is_atomic_list(&Object::new(stored.root()), &Path::of(&["peers"]));
            assert_eq!(is_atomic, expected, "{entries}");
        }
    }
}
