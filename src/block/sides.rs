//! The sides of a fight, of which a person keeps one.

use std::collections::BTreeSet;

use serde_json::Value;

use super::loop_fields::{LoopFields, value_at, writes_of};
use super::recording::Recording;
use crate::config::Config;
use crate::json::{Node, Path};
use crate::loops::Loop;
use crate::model::{Pattern, UNKNOWN_WRITER};
use crate::util::list;

#[derive(Clone, Debug, PartialEq)]
pub struct Side {
    /// What it gives each contested field. Null if it removes the field.
    pub values: Vec<(Path<'static>, Value)>,
    /// Empty if its writes leave no trace, as a removal does.
    managers: BTreeSet<String>,
}

impl Side {
    pub fn writer(&self) -> String {
        if self.managers.is_empty() {
            UNKNOWN_WRITER.to_owned()
        } else {
            list(&self.managers, 3)
        }
    }

    pub fn is_written_by(&self, manager: &str) -> bool {
        self.managers.contains(manager) || (self.managers.is_empty() && manager == UNKNOWN_WRITER)
    }

    /// `wanted` is JSON, or a string with no quotes.
    pub fn has_value(&self, wanted: &str) -> bool {
        let as_json = serde_json::from_str::<Value>(wanted).ok();
        let mut values = self.values.iter().map(|(_, value)| value);
        values.any(|value| value.as_str() == Some(wanted) || Some(value) == as_json.as_ref())
    }

    pub fn is_stored_in(&self, object: Node) -> bool {
        let mut values = self.values.iter();
        values.all(|(path, value)| value_at(object, path) == *value)
    }

    pub fn value_of(&self, field: &Path) -> Option<&Value> {
        let mut values = self.values.iter();
        values.find_map(|(path, value)| (**path == **field).then_some(value))
    }
}

/// Empty if there is nothing to choose, as when only an order changes.
pub fn sides_of(
    found: &Loop,
    fields: &LoopFields,
    recording: &Recording,
    config: &Config,
) -> Vec<Side> {
    if found.pattern != Pattern::Fight || fields.contested().next().is_none() {
        return Vec::new();
    }
    let mut sides: Vec<Side> = Vec::new();
    for write in writes_of(found, recording, config) {
        let value = |(path, _): (&Path<'static>, _)| (path.clone(), value_at(write.new.root, path));
        let values: Vec<_> = fields.contested().map(value).collect();
        let is_of_fight =
            (fields.contested().zip(&values)).all(|((_, known), (_, value))| known.contains(value));
        if !is_of_fight {
            continue;
        }
        let manager = (!write.manager.is_empty()).then_some(write.manager);
        match sides.iter_mut().find(|side| side.values == values) {
            Some(side) => side.managers.extend(manager),
            None => sides.push(Side {
                values,
                managers: manager.into_iter().collect(),
            }),
        }
    }
    sides.sort_by_cached_key(|side| (side.writer(), format!("{:?}", side.values)));
    sides
}
