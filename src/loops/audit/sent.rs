//! Works out what an object has become, where the log has only the request, or only a Scale.
//!
//! The result has just the fields that requests have shown, and none that the API server defaults.

use serde_json::{Map, Value, json};

use super::write::{AuditWrite, Content, Verb};
use crate::json::{Document, Node};
use crate::model::is_custom_group;

/// An object is never larger, so a model of it must not grow to be.
const MAX_BYTES: usize = 3 << 20;
const MAX_DEPTH: usize = 32;

/// `None` if the write does not show it.
pub fn version_after(
    write: &AuditWrite,
    body: Node,
    before: Option<Node>,
) -> Option<Document<'static>> {
    let before: Value = match before {
        Some(before) => serde_json::from_str(before.raw()).ok()?,
        None => json!({}),
    };
    let mut body: Value = serde_json::from_str(body.raw()).ok()?;
    if let Some(fields) = body.as_object_mut() {
        // Cloud Logging adds it.
        fields.remove("@type");
    }
    let mut version = json!(write.id);
    let mut after = before.clone();
    if write.target.subresource == "scale" {
        let is_whole = write.content == Content::Stored || write.verb == Verb::Update;
        // A Scale leaves out a count of zero.
        let replicas = body
            .pointer("/spec/replicas")
            .cloned()
            .or(is_whole.then(|| json!(0)))?;
        merge(&mut after, json!({"spec": {"replicas": replicas}}), false);
        if write.content == Content::Stored {
            version = body.pointer("/metadata/resourceVersion")?.clone();
        }
    } else if let Value::Array(operations) = &body {
        operations
            .iter()
            .for_each(|operation| _ = apply(&mut after, operation));
    } else if write.verb == Verb::Patch {
        // The log does not say which sort of patch it is. Only an apply has a kind.
        let merges_lists = !is_custom_group(&write.target.group) || body.get("kind").is_some();
        merge(&mut after, body, merges_lists);
    } else {
        after = body;
        let has_no_status = after
            .get("status")
            .is_none_or(|status| *status == json!({}));
        if let Some(status) = before.get("status")
            && has_no_status
        {
            after
                .as_object_mut()?
                .insert("status".to_owned(), status.clone());
        }
    }

    let generation = before
        .pointer("/metadata/generation")
        .and_then(Value::as_i64)
        .unwrap_or(1);
    let generation = generation.saturating_add((before.get("spec") != after.get("spec")).into());
    let metadata = json!({"resourceVersion": version, "generation": generation});
    merge(&mut after, json!({"metadata": metadata}), false);
    let text = after.to_string();
    (text.len() <= MAX_BYTES).then(|| Document::parse(text).ok())?
}

fn as_map(value: &mut Value) -> Option<&mut Map<String, Value>> {
    if !value.is_object() {
        *value = json!({});
    }
    value.as_object_mut()
}

/// A merge patch. With `merges_lists`, list items with a `name` or a `type` are merged by it.
fn merge(object: &mut Value, patch: Value, merges_lists: bool) {
    match (patch, object) {
        (Value::Object(patch), object) => {
            let Some(fields) = as_map(object) else { return };
            for (key, value) in patch {
                if value.is_null() {
                    fields.remove(&key);
                } else if !key.starts_with('$') {
                    merge(
                        fields.entry(key).or_insert(Value::Null),
                        value,
                        merges_lists,
                    );
                }
            }
        }
        (Value::Array(patch), Value::Array(items))
            if merges_lists && patch.iter().all(|item| key_of(item).is_some()) =>
        {
            patch.into_iter().for_each(|item| merge_item(items, item));
        }
        (patch, object) => *object = patch,
    }
}

fn key_of(item: &Value) -> Option<&Value> {
    item.get("name").or(item.get("type"))
}

fn merge_item(items: &mut Vec<Value>, patch: Value) {
    if patch
        .get("$patch")
        .is_some_and(|directive| directive == "delete")
    {
        return items.retain(|item| key_of(item) != key_of(&patch));
    }
    match items.iter_mut().find(|item| key_of(item) == key_of(&patch)) {
        Some(item) => merge(item, patch, true),
        None => items.push(patch),
    }
}

/// One operation of a JSON Patch. It makes the maps on its way, which the object is known to have.
fn apply(object: &mut Value, operation: &Value) -> Option<()> {
    let action = operation.get("op")?.as_str()?;
    let path = operation.get("path")?.as_str()?;
    let steps: Vec<String> = (path.split('/').skip(1))
        .map(|step| step.replace("~1", "/").replace("~0", "~"))
        .collect();
    if !["add", "replace", "remove"].contains(&action) || steps.len() > MAX_DEPTH {
        return None;
    }
    let mut field = object;
    for step in steps {
        field = match field {
            Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?)?,
            other => as_map(other)?.entry(step).or_insert(Value::Null),
        };
    }
    // To Kubernetes, and to the detector, null is absence.
    *field = operation.get("value").cloned().unwrap_or(Value::Null);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_lists_by_key_only_where_the_patch_may_be_strategic() {
        let stored = json!({"items": [{"name": "a", "v": 1}, {"name": "b"}], "gone": 1});
        let items =
            json!([{"name": "a", "v": 2}, {"name": "b", "$patch": "delete"}, {"name": "c"}]);
        let patch = json!({"items": items, "gone": null, "$setElementOrder/items": []});
        for (merges_lists, expected) in [
            (true, json!([{"name": "a", "v": 2}, {"name": "c"}])),
            (false, items),
        ] {
            let mut object = stored.clone();
            merge(&mut object, patch.clone(), merges_lists);
            assert_eq!(object, json!({"items": expected}));
        }
    }

    #[test]
    fn a_json_patch_makes_the_maps_on_its_way() {
        let mut object = json!({"spec": {"args": ["a"]}});
        for path in ["/metadata/labels/a~1b", "/spec/args/0", "/spec/args/7"] {
            apply(
                &mut object,
                &json!({"op": "replace", "path": path, "value": "x"}),
            );
        }
        assert_eq!(
            object,
            json!({"metadata": {"labels": {"a/b": "x"}}, "spec": {"args": ["x"]}})
        );
    }
}
