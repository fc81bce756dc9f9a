//! Repairs `managedFields`.
//!
//! The API server works out ownership before it calls a webhook. When a guard undoes part of a
//! write, the ownership that moved with that part must move back, or the write is still stored and
//! the loop goes on.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::managed_fields::{self, fields_key, is_leaf};
use super::names::{ends_in_state_key, is_state_key};
use super::object::Object;
use crate::json::{Document, Edit, Node, Step, differing_children, quote, same};

/// No guard edits deeper than this, and it bounds the recursion.
const MAX_DEPTH: usize = 64;

/// The edits that fit the `managedFields` of `sent` to `kept`, which is what the guards made of it.
pub fn after_edits(stored: &Object, sent: &Object, kept: &Object) -> Vec<Edit> {
    let pairs = Entry::pairs(stored, sent);
    if pairs
        .values()
        .any(|[before, after]| before.fields.raw() != after.fields.raw())
    {
        return repair(
            stored,
            sent,
            pairs,
            &Touched::between(stored.root, sent.root, kept.root, 0),
        );
    }
    // The writer changed only what it owned already, so at most a time has moved.
    let changes = kept.changes_from(stored).changes;
    if changes.iter().all(|change| ends_in_state_key(&change.path)) {
        back_to_stored(stored, sent)
    } else {
        Vec::new()
    }
}

/// The edits that leave every field of a release with its former owner. `latest` is the
/// released object or a later version of it.
pub fn after_release(stored: &Object, released: &Object, latest: &Object) -> Vec<Edit> {
    let mut touched = Touched::between(stored.root, released.root, stored.root, 0);
    touched.forget_removals();
    repair(stored, latest, Entry::pairs(stored, latest), &touched)
}

/// The fields that the guards touched, keyed as `fieldsV1` keys them.
#[derive(Debug)]
struct Touched {
    /// The field is as it was before the write.
    is_undone: bool,
    was_stored: bool,
    was_sent: bool,
    /// Empty for a field that is judged whole.
    children: HashMap<String, Touched>,
}

impl Touched {
    fn between(stored: Node, sent: Node, kept: Node, depth: usize) -> Self {
        let mut children: HashMap<String, Touched> = HashMap::default();
        let mut is_undone = true;
        if depth < MAX_DEPTH {
            let mut stored_children = None;
            differing_children(sent, kept, &mut |step, sent, kept| {
                if step.is("managedFields") || step.is("selfLink") {
                    return;
                }
                let Some(key) = fields_key(&step) else { return };
                // A few lookups cost less than a table, and many would be quadratic.
                let stored = match children.len() {
                    ..4 => Some(stored.child(&step)),
                    _ => stored_children
                        .get_or_insert_with(|| children_of(stored))
                        .get(&step)
                        .copied(),
                };
                let child = if step.key().is_some_and(is_state_key) {
                    Touched {
                        is_undone: true,
                        was_stored: false,
                        was_sent: true,
                        children: HashMap::default(),
                    }
                } else {
                    Touched::between(stored.unwrap_or_default(), sent, kept, depth + 1)
                };
                is_undone &= child.is_undone;
                children.insert(key, child);
            });
        }
        // Taking a key out again may leave the map that was made for it.
        let is_as_stored = same(kept, stored) || (kept.is_empty() && !stored.exists());
        let is_undone = is_undone && depth > 0 && is_as_stored;
        Touched {
            is_undone,
            was_stored: stored.exists(),
            was_sent: sent.exists(),
            children,
        }
    }

    fn undoes(&self, path: &[Step]) -> bool {
        let mut keys = path.iter().map_while(fields_key);
        keys.try_fold(self, |touched, key| touched.children.get(&key))
            .is_some_and(|touched| touched.is_undone)
    }

    fn forget_removals(&mut self) {
        self.children.retain(|_, child| child.was_sent);
        self.children
            .values_mut()
            .for_each(Touched::forget_removals);
    }

    /// One manager's fields at this level, given what it owned `before` and `after` the write.
    fn merge<'a>(&self, before: Node<'a>, after: Node<'a>) -> Option<Cow<'a, str>> {
        let whole = |fields: Node<'a>| fields.exists().then_some(Cow::Borrowed(fields.raw()));
        if before.raw() == after.raw() {
            return whole(after);
        }
        if self.is_undone && !self.was_stored {
            return None;
        }
        if self.children.is_empty() || !(before.exists() || after.exists()) {
            return whole(if self.is_undone { before } else { after });
        }
        let is_member = |fields: Node| is_leaf(fields) || fields.get(".").exists();
        let is_member = if self.is_undone {
            is_member(before) || (self.was_sent && after.get(".").exists())
        } else {
            is_member(after) || (is_member(before) && !self.was_sent)
        };
        let mut pairs: BTreeMap<Cow<str>, [Node; 2]> = BTreeMap::new();
        for (key, fields) in before
            .entries()
            .filter(|(key, _)| self.children.contains_key(&**key))
        {
            pairs.entry(key).or_default()[0] = fields;
        }
        for (key, fields) in after.entries().filter(|(key, _)| key != ".") {
            pairs.entry(key).or_default()[1] = fields;
        }
        let mut members = String::new();
        for (key, [before, after]) in pairs {
            let merged = self
                .children
                .get(&*key)
                .map_or_else(|| whole(after), |child| child.merge(before, after));
            if let Some(merged) = merged {
                members.extend([",", &quote(&key), ":", &merged]);
            }
        }
        match (members.strip_prefix(','), is_member) {
            (None, false) => None,
            (None, true) => Some("{}".into()),
            (Some(members), false) => Some(format!("{{{members}}}").into()),
            (Some(members), true) => Some(format!("{{\".\":{{}},{members}}}").into()),
        }
    }
}

fn children_of(node: Node<'_>) -> HashMap<Step<'_>, Node<'_>> {
    let items = node.items().filter_map(|item| {
        Some((
            Step::Named {
                name: item.get("name").as_str()?,
            },
            item,
        ))
    });
    node.entries()
        .map(|(key, value)| (Step::Key(key), value))
        .chain(items)
        .collect()
}

/// Each manager's entry before and after the write.
type Pairs<'a> = BTreeMap<[&'a str; 4], [Entry<'a>; 2]>;

#[derive(Clone, Copy, Default)]
struct Entry<'a> {
    node: Node<'a>,
    fields: Node<'a>,
    /// Operation, time, manager, API version and subresource: the API server's sort order.
    order: [&'a str; 5],
}

impl<'a> Entry<'a> {
    fn of(node: Node<'a>) -> Self {
        let [fields, order @ ..] = node.pick([
            "fieldsV1",
            "operation",
            "time",
            "manager",
            "apiVersion",
            "subresource",
        ]);
        Entry {
            node,
            fields,
            order: order.map(|part| part.raw().trim_matches('"')),
        }
    }

    fn pairs(stored: &Object<'a>, sent: &Object<'a>) -> Pairs<'a> {
        let mut pairs = Pairs::new();
        let entries = |object: &Object<'a>| object.managed_fields.items().map(Entry::of);
        entries(stored).for_each(|entry| pairs.entry(entry.identity()).or_default()[0] = entry);
        entries(sent).for_each(|entry| pairs.entry(entry.identity()).or_default()[1] = entry);
        pairs
    }

    fn identity(&self) -> [&'a str; 4] {
        let [operation, _, manager, api_version, subresource] = self.order;
        [
            operation,
            manager,
            if operation == "Apply" {
                ""
            } else {
                api_version
            },
            subresource,
        ]
    }

    fn has_fields(&self, text: &str) -> bool {
        self.fields.raw() == text
            || (self.fields.raw().len() == text.len()
                && Document::parse(text).is_ok_and(|other| same(self.fields, other.root())))
    }

    fn with_fields(&self, text: &str) -> Cow<'a, str> {
        if self.fields.raw() == text {
            return self.node.raw().into();
        }
        let others = self.node.entries().filter(|(key, _)| key != "fieldsV1");
        let others: String = others
            .map(|(key, value)| format!("{}:{},", quote(&key), value.raw()))
            .collect();
        format!("{{{others}\"fieldsV1\":{text}}}").into()
    }
}

fn repair(stored: &Object, sent: &Object, pairs: Pairs, touched: &Touched) -> Vec<Edit> {
    if touched.children.is_empty() {
        return Vec::new();
    }
    let mut entries = Vec::new();
    let mut is_as_sent = true;
    let mut is_as_stored = true;
    for [before, after] in pairs.into_values() {
        let Some(fields) = touched
            .merge(before.fields, after.fields)
            .filter(|fields| fields != "{}")
        else {
            is_as_sent &= !after.node.exists();
            is_as_stored &= !before.node.exists();
            continue;
        };
        let same_as_stored = before.has_fields(&fields);
        let same_as_sent = after.has_fields(&fields);
        is_as_sent &= same_as_sent;
        is_as_stored &= same_as_stored;
        let basis = if after.node.exists() { after } else { before };
        entries.push((
            basis.order,
            if same_as_sent {
                after.node.raw().into()
            } else {
                basis.with_fields(&fields)
            },
        ));
    }
    // The old times too, where nothing else is left of the write.
    let is_all_undone = || {
        sent.changes_from(stored)
            .changes
            .iter()
            .all(|change| touched.undoes(&change.path))
    };
    if is_as_stored && stored.managed_fields.exists() && is_all_undone() {
        return back_to_stored(stored, sent);
    }
    if is_as_sent {
        return Vec::new();
    }
    entries.sort();
    let entries: Vec<_> = entries.into_iter().map(|(_, text)| text).collect();
    vec![Edit {
        path: managed_fields::path(),
        value: Some(format!("[{}]", entries.join(","))),
    }]
}

/// The list is about half of the object, and often only one time in it has moved.
fn back_to_stored(stored: &Object, sent: &Object) -> Vec<Edit> {
    let (before, after) = (stored.managed_fields, sent.managed_fields);
    if before.items().count() != after.items().count() {
        return vec![Edit::copy(managed_fields::path(), before)];
    }
    let edit = |(index, (before, after))| {
        let (before, after) = (Entry::of(before), Entry::of(after));
        let is_only_time =
            before.identity() == after.identity() && before.fields.raw() == after.fields.raw();
        let path = managed_fields::path().index(index);
        if is_only_time {
            Edit::copy(path.key("time"), before.node.get("time"))
        } else {
            Edit::copy(path, before.node)
        }
    };
    let pairs = before.items().zip(after.items()).enumerate();
    pairs
        .filter(|(_, (before, after))| before.raw() != after.raw())
        .map(edit)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json;
    use crate::model::names::{RELEASE_MANAGER, ROLLOUT_STATE};
    use crate::testing::{document, merged};

    const KEY: &str = "a.io/key";

    fn entry(manager: &str, time: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": "Update", "apiVersion": "v1", "time": time, "fieldsV1": fields})
    }

    fn annotation(key: &str) -> Value {
        json!({"f:metadata": {"f:annotations": {format!("f:{key}"): {}}}})
    }

    fn size() -> Value {
        json!({"f:spec": {"f:size": {}}})
    }

    fn widget(annotations: Value, size: &str, entries: &[Value]) -> Value {
        json!({"metadata": {"annotations": annotations, "managedFields": entries}, "spec": {"size": size}})
    }

    type Repair = fn(&Object, &Object, &Object) -> Vec<Edit>;

    /// The `managedFields` of `sent`, once repaired.
    fn repaired(repair: Repair, stored: &Value, sent: &Value, third: &Value) -> Value {
        let documents = [stored, sent, third].map(document);
        let [stored, sent, third] = documents.each_ref().map(|json| Object::new(json.root()));
        let edited = json::apply(sent.root, &repair(&stored, &sent, &third)).document;
        Object::new(edited.root())
            .managed_fields
            .raw()
            .parse()
            .unwrap()
    }

    #[test]
    fn a_restored_key_goes_back_to_its_owner_and_the_rest_stays_with_the_writer() {
        let owner = entry("owner", "1", annotation(KEY));
        let writer = entry("writer", "2", size());
        let stored = widget(
            json!({KEY: "v"}),
            "1",
            &[owner.clone(), entry("first", "1", size())],
        );
        let sent = widget(json!({}), "2", std::slice::from_ref(&writer));
        let kept = widget(json!({KEY: "v"}), "2", std::slice::from_ref(&writer));
        assert_eq!(
            repaired(after_edits, &stored, &sent, &kept),
            json!([owner, writer])
        );
    }

    #[test]
    fn a_write_that_is_undone_whole_leaves_the_stored_entries_and_times() {
        let before = [entry("owner", "1", size())];
        let stored = widget(json!({}), "2Gi", &before);
        for manager in ["owner", "other"] {
            let after = [entry(manager, "2", size())];
            let sent = widget(json!({}), "2048Mi", &after);
            let kept = widget(json!({}), "2Gi", &after);
            assert_eq!(
                repaired(after_edits, &stored, &sent, &kept),
                json!(before),
                "{manager}"
            );
        }
    }

    #[test]
    fn a_value_that_is_only_respelled_stays_with_its_writer() {
        let after = [entry("other", "2", size())];
        let stored = widget(json!({}), "1Gi", &[entry("owner", "1", size())]);
        let sent = widget(json!({}), "2048Mi", &after);
        let kept = widget(json!({}), "2Gi", &after);
        assert_eq!(repaired(after_edits, &stored, &sent, &kept), json!(after));
    }

    #[test]
    fn a_release_owns_neither_the_trigger_nor_the_state() {
        let before = [entry("wave", "1", size())];
        let stored = widget(json!({ROLLOUT_STATE: "held"}), "1", &before);
        let after = [entry(
            RELEASE_MANAGER,
            "2",
            merged(&size(), annotation(ROLLOUT_STATE)),
        )];
        let released = widget(json!({ROLLOUT_STATE: "done"}), "2", &after);
        assert_eq!(
            repaired(after_release, &stored, &released, &released),
            json!(before)
        );
    }
}
