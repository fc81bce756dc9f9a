//! The fields that a loop's writes change, and the values that they give them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::recording::{RecordedWrite, Recording};
use crate::config::{Config, Glob};
use crate::json::{Change, Node, Path, Step};
use crate::loops::{FieldPath, Loop};
use crate::model::{Pattern, is_custom_group};

/// A field that the report does not name is the loop's if this many of its writes change it.
const SIGHTINGS: usize = 3;
const MAX_VALUES: usize = 8;

#[derive(Debug, PartialEq)]
pub enum Movement {
    /// It keeps returning to these values. Null stands for its absence.
    Among(Vec<Value>),
    EverNew {
        may_be_absent: bool,
    },
    /// It is a list, and its items change places.
    Order,
}

#[derive(Debug)]
pub struct LoopField {
    pub path: Path<'static>,
    pub movement: Movement,
}

pub struct LoopFields {
    pub fields: Vec<LoopField>,
    /// The one that the `scale` subresource writes.
    pub replicas: Option<Path<'static>>,
}

/// Null if there is none.
pub fn value_at(object: Node, path: &[Step]) -> Value {
    serde_json::from_str(object.at(path).raw()).unwrap_or(Value::Null)
}

/// The control plane's `status` only reacts to a loop, and is no part of it.
pub fn writes_of<'a>(
    found: &Loop,
    recording: &'a Recording,
    config: &Config,
) -> Vec<RecordedWrite<'a>> {
    let is_over_status = found
        .fields
        .iter()
        .all(|field| field.path.is_under(&["status"]));
    let is_of_loop = |write: &RecordedWrite| {
        let is_reaction = !is_over_status
            && write.subresource == "status"
            && Glob::any(&config.field_managers.control_plane, &write.manager);
        let mut changes = write.changes.iter();
        !is_reaction && changes.any(|change| is_reported(&change.path, found))
    };
    recording.writes().filter(is_of_loop).collect()
}

fn is_reported(path: &Path, found: &Loop) -> bool {
    found.field_at(path).is_some()
}

impl LoopFields {
    pub fn of(found: &Loop, recording: &Recording, config: &Config) -> Self {
        let writes = writes_of(found, recording, config);
        let mut by_path: BTreeMap<&Path, Vec<&Change>> = BTreeMap::new();
        for change in writes.iter().flat_map(|write| &write.changes) {
            by_path.entry(&change.path).or_default().push(change);
        }
        by_path.retain(|path, changes| changes.len() >= SIGHTINGS || is_reported(path, found));

        let mut fields: Vec<LoopField> = Vec::new();
        for (path, changes) in by_path {
            // Paths come in order, so a list item that comes and goes is before its own fields.
            let is_covered = (fields.iter())
                .any(|outer| outer.movement != Movement::Order && path.starts_with(&outer.path));
            if !is_covered {
                fields.push(LoopField {
                    path: Path::owned(&**path),
                    movement: movement_of(&changes, found.pattern),
                });
            }
        }
        LoopFields {
            replicas: replicas_among(&fields, &writes, found),
            fields,
        }
    }

    /// Those that keep returning to the same values, each with these values.
    pub fn contested(&self) -> impl Iterator<Item = (&Path<'static>, &[Value])> {
        self.fields
            .iter()
            .filter_map(|field| match &field.movement {
                Movement::Among(values) => Some((&field.path, values.as_slice())),
                _ => None,
            })
    }

    pub fn names(&self) -> Vec<String> {
        let name = |field: &LoopField| FieldPath::of(&field.path).to_string();
        self.fields.iter().map(name).collect()
    }

    pub fn are_changed_by(&self, changes: &[Change]) -> bool {
        let is_in_a_field = |change: &Change| {
            self.fields.iter().any(|field| match field.movement {
                Movement::Order => change.reordered && *change.path == *field.path,
                _ => change.path.starts_with(&field.path),
            })
        };
        changes.iter().any(is_in_a_field)
    }
}

fn movement_of(changes: &[&Change], pattern: Pattern) -> Movement {
    if changes.iter().all(|change| change.reordered) {
        return Movement::Order;
    }
    let mut values: Vec<Value> = Vec::new();
    let mut returns = 0;
    for change in changes {
        let value = value_at(change.new, &[]);
        if values.contains(&value) {
            returns += 1;
        } else {
            values.push(value);
        }
    }
    // A timestamp that one side sets and the other removes returns only to its absence.
    let has_settled = values.len() <= MAX_VALUES && returns >= values.len() - 1;
    let fought_over_two = pattern == Pattern::Fight && values.len() <= 2;
    if has_settled || fought_over_two {
        Movement::Among(values)
    } else {
        Movement::EverNew {
            may_be_absent: values.contains(&Value::Null),
        }
    }
}

fn replicas_among(
    fields: &[LoopField],
    writes: &[RecordedWrite],
    found: &Loop,
) -> Option<Path<'static>> {
    // A CRD can put its replicas anywhere, and only a write through `scale` shows where.
    let mut through_scale = writes.iter().filter(|write| write.subresource == "scale");
    let seen = through_scale.find_map(|write| write.changes.first());
    let path = match seen {
        Some(change) if is_custom_group(found.object.group()) => Path::owned(&*change.path),
        _ => Path::of(&["spec", "replicas"]),
    };
    fields
        .iter()
        .any(|field| field.path == path)
        .then_some(path)
}
