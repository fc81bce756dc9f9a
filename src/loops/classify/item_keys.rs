//! Finds the key by which people know a list's items, as in `conditions[type=Ready]`.
//!
//! `managedFields` spells out the schema's merge keys, so no schema has to be read.

use foldhash::HashSet;

use crate::json::{Document, Node, Step};
use crate::model::Object;

/// For lists that have no merge key.
const USUAL_KEYS: [&str; 3] = ["name", "type", "port"];
/// Most writes that reach into a list reach into these.
const LISTS_BY_NAME: [&str; 3] = ["containers", "initContainers", "env"];

/// `None` leaves the items to be paired by their name or else by their position.
pub fn item_key(object: &Object, path: &[Step], old: Node, new: Node) -> Option<String> {
    let list = path.last()?.key()?;
    let first = new.items().chain(old.items()).next()?;
    if !first.is_object() || LISTS_BY_NAME.contains(&list) {
        return None;
    }
    let tells_apart = |key: &str| is_unique(old, key) && is_unique(new, key);
    if list == "conditions" && tells_apart("type") {
        return Some("type".to_owned());
    }
    let mut entries = object.managed_fields.items();
    let of_schema = entries.find_map(|entry| merge_keys(entry.get("fieldsV1"), path));
    let usual = USUAL_KEYS.map(str::to_owned);
    let mut candidates = of_schema.into_iter().flatten().chain(usual);
    let key = candidates.find(|key| tells_apart(key))?;
    (key != "name").then_some(key)
}

fn is_unique(list: Node, key: &str) -> bool {
    let mut seen = HashSet::default();
    list.items()
        .map(|item| item.get(key))
        .all(|value| (value.is_string() || value.is_number()) && seen.insert(value.raw()))
}

/// An item of a list with merge keys is spelled `k:{"port":443,"protocol":"TCP"}`.
fn merge_keys(fields: Node, path: &[Step]) -> Option<Vec<String>> {
    let mut items = fields.entries().filter(|(name, _)| name.starts_with("k:"));
    match path.split_first() {
        Some((Step::Key(key), rest)) => {
            let mut children = fields.entries();
            let (_, child) = children.find(|(name, _)| name.strip_prefix("f:") == Some(key))?;
            merge_keys(child, rest)
        }
        Some((_, rest)) => items.find_map(|(_, item)| merge_keys(item, rest)),
        None => {
            let (name, _) = items.next()?;
            let keys = Document::parse(name.strip_prefix("k:")?).ok()?;
            let names = keys.root().entries().map(|(key, _)| key.into_owned());
            Some(names.collect())
        }
    }
}
