//! Tells a change of restart triggers from any other change of a pod template.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::{Glob, Rollouts, Trigger};
use crate::json::{Change, Diff, Edit, Node, Path, Step, first_differs_outside};
use crate::model::Write;

const HELD_SUFFIX: &str = "-held";

/// A write's pod template, before and after.
#[derive(Clone, Copy)]
pub struct Templates<'a> {
    pub path: &'a Path<'static>,
    pub old: Node<'a>,
    pub new: Node<'a>,
}

impl<'a> Templates<'a> {
    pub fn of(write: &Write<'a>, path: &'a Path<'static>) -> Self {
        Templates {
            path,
            old: write.old.root.at(path),
            new: write.new.root.at(path),
        }
    }

    /// The paths of its changes are relative to the template.
    pub fn diff(&self) -> Diff<'a> {
        Diff::between(self.old, self.new, |_| false)
    }

    /// The whole path of a field in the template.
    pub fn path_of(&self, within: &[Step]) -> Path<'static> {
        Path::owned(self.path.iter().chain(within))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum TemplateChange {
    None,
    Triggers(Vec<TriggerChange>),
    /// Beside any triggers, only annotations change, which is how other programs restart a workload.
    Annotations(Vec<TriggerChange>),
    Other,
}

impl TemplateChange {
    pub fn of(templates: &Templates, config: &Rollouts) -> Self {
        // Most rollouts are told from a restart by their first change.
        if first_differs_outside(templates.old, templates.new, &["annotations", "env"]) {
            return TemplateChange::Other;
        }
        TemplateChange::from_diff(templates, config)
    }

    fn from_diff(templates: &Templates, config: &Rollouts) -> Self {
        let diff = templates.diff();
        if diff.is_empty() {
            return TemplateChange::None;
        }
        let has_both = templates.old.exists() && templates.new.exists();
        if !has_both || diff.is_full() {
            return TemplateChange::Other;
        }
        let restart = diff.changes.iter().map(|change| {
            let within = trigger_path(change, config).or_else(|| annotation_path(change))?;
            Some(TriggerChange {
                field: templates.path_of(within),
                from: value_at(templates.old, within),
                to: value_at(templates.new, within),
            })
        });
        let are_all_triggers = diff.changes.iter().all(|change| is_trigger(change, config));
        match restart.collect() {
            Some(restart) if are_all_triggers => TemplateChange::Triggers(restart),
            Some(restart) => TemplateChange::Annotations(restart),
            None => TemplateChange::Other,
        }
    }
}

/// The change's path is relative to the template.
pub fn is_trigger(change: &Change, config: &Rollouts) -> bool {
    trigger_path(change, config).is_some()
}

fn both_sides(change: &Change, test: fn(Node) -> bool) -> bool {
    let mut sides = [change.old, change.new].into_iter();
    sides.all(|side| !side.exists() || test(side))
}

fn annotation_path<'c, 'a>(change: &'c Change<'a>) -> Option<&'c [Step<'a>]> {
    let is_annotation = matches!(&*change.path, [metadata, annotations, Step::Key(_)]
        if metadata.is("metadata") && annotations.is("annotations"));
    (is_annotation && both_sides(change, |value| value.is_string())).then_some(&change.path)
}

/// The annotation or env entry that the change belongs to, if that is a trigger.
fn trigger_path<'c, 'a>(change: &'c Change<'a>, config: &Rollouts) -> Option<&'c [Step<'a>]> {
    let path = change.path.0.as_slice();
    let entry = match path {
        [.., env, Step::Named { .. }] if env.is("env") && both_sides(change, is_plain_entry) => {
            path
        }
        [.., env, Step::Named { .. }, value]
            if env.is("env")
                && value.is("value")
                && both_sides(change, |value| value.is_string()) =>
        {
            path.split_last()?.1
        }
        _ => annotation_path(change)?,
    };
    names_a_trigger(entry, config).then_some(entry)
}

fn is_plain_entry(entry: Node) -> bool {
    let mut fields = entry.entries();
    fields.all(|(key, value)| (key == "name" || key == "value") && value.is_string())
}

/// `entry` is the path of an annotation or of an env entry.
fn names_a_trigger(entry: &[Step], config: &Rollouts) -> bool {
    config
        .triggers
        .iter()
        .any(|trigger| match (trigger, entry.last()) {
            (Trigger::Annotation(glob), Some(Step::Key(key))) => glob.matches(key),
            (Trigger::Env(glob), Some(Step::Named { name })) => glob.matches(name),
            _ => false,
        })
}

fn value_at(object: Node, field: &[Step]) -> Option<String> {
    let found = object.at(field);
    found.exists().then(|| {
        if found.is_object() {
            found.get("value")
        } else {
            found
        }
        .text()
        .into_owned()
    })
}

/// One trigger's move. `None` means that the annotation or env entry is absent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TriggerChange {
    pub field: Path<'static>,
    pub from: Option<String>,
    pub to: Option<String>,
}

impl TriggerChange {
    pub fn name(&self) -> &str {
        match self.field.last() {
            Some(Step::Key(name) | Step::Named { name }) => name,
            _ => "",
        }
    }

    /// Otherwise it was held because its writer was past the limit on template changes.
    pub fn is_configured(&self, config: &Rollouts) -> bool {
        names_a_trigger(&self.field, config)
    }

    /// Whether the value has no job but to restart the pods, so that another can stand in for it.
    pub fn only_restarts(&self, config: &Rollouts) -> bool {
        let is_time = |value: &String| value.parse::<jiff::Timestamp>().is_ok();
        self.is_configured(config)
            || self.lands_with_suffix(config)
            || self.to.as_ref().is_some_and(is_time)
    }

    /// A stored state is not trusted to name just any field.
    pub fn is_well_formed(&self) -> bool {
        let is_inside = self.field.len() <= 48
            && self
                .field
                .first()
                .and_then(Step::key)
                .is_some_and(|top| top != "metadata" && top != "status");
        is_inside
            && match self.field.0.as_slice() {
                [.., metadata, annotations, Step::Key(_)] => {
                    metadata.is("metadata") && annotations.is("annotations")
                }
                [.., env, Step::Named { .. }] => env.is("env"),
                _ => false,
            }
    }

    /// Whether the object still has the value that this change starts from, in the same container.
    pub fn applies_to(&self, object: Node) -> bool {
        let holder = self
            .field
            .get(..self.field.len().saturating_sub(2))
            .unwrap_or_default();
        let is_env = matches!(self.field.last(), Some(Step::Named { .. }));
        value_at(object, &self.field) == self.from
            && !object.at(&self.field).get("valueFrom").exists()
            && (!is_env || object.at(holder).exists())
    }

    pub fn lands_with_suffix(&self, config: &Rollouts) -> bool {
        Glob::any(&config.land_with_suffix, self.name())
    }

    /// The change as it lands after a hold.
    ///
    /// Reloader sends nothing when the config goes back to the live hash, so a held hash may no longer
    /// be the config's. If it landed as it is, Reloader would later take it for current, and skip a
    /// restart. With the suffix it equals no hash. If that very value is live, the plain one lands:
    /// Reloader has then reported every change since.
    pub fn landing(&self, config: &Rollouts) -> Self {
        let suffixed = self
            .to
            .as_ref()
            .map(|value| format!("{value}{HELD_SUFFIX}"));
        if self.lands_with_suffix(config) && suffixed != self.from {
            TriggerChange {
                to: suffixed,
                ..self.clone()
            }
        } else {
            self.clone()
        }
    }

    pub fn apply(&self) -> Edit {
        let field = self.field.clone();
        match (&self.to, self.field.last()) {
            (None, _) => Edit::remove(field),
            (Some(value), Some(Step::Named { name })) => Edit {
                path: field,
                value: Some(json!({"name": name, "value": value}).to_string()),
            },
            (Some(value), _) => Edit::set_text(field, value),
        }
    }

    /// Undoes the change, along with any map or list that came or went with it.
    pub fn revert(&self, mut old: Node, mut new: Node) -> Edit {
        let mut path = Path::default();
        for step in self.field.iter() {
            new = new.child(step);
            // An entry that is put back must have its old place, so the list goes back whole.
            if step.key().is_none() && !new.exists() {
                break;
            }
            old = old.child(step);
            path.0.push(step.clone());
            if !old.exists() || !new.exists() {
                break;
            }
        }
        Edit::copy(path, old)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::testing::{config, document, seeded};

    fn any_template() -> impl Strategy<Value = Value> {
        let value =
            prop_oneof![8 => Just(json!("a")), 1 => Just(json!("b")), 1 => Just(Value::Null)];
        let order = prop::bool::weighted(0.1);
        (prop::array::uniform6(value), order).prop_map(|(values, is_reversed)| {
            let [hash, note, label, image, variable, account] = values;
            let env = json!([{"name": "STAKATER_A_CONFIGMAP", "value": variable}]);
            let mut containers = [
                json!({"name": "app", "image": image, "env": env}),
                json!({"name": "proxy", "image": "a"}),
            ];
            if is_reversed {
                containers.reverse();
            }
            let annotations = json!({"wave.pusher.com/config-hash": hash, "note": note});
            json!({
                "metadata": {"annotations": annotations, "labels": {"app": label}},
                "spec": {"containers": containers, "serviceAccountName": account},
            })
        })
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn the_first_change_never_says_otherwise_than_all_of_them(old in any_template(), new in any_template()) {
            let (old, new) = (document(&old), document(&new));
            let templates = Templates { path: &Path::default(), old: old.root(), new: new.root() };
            let config = config("").rollouts;
            prop_assert_eq!(TemplateChange::of(&templates, &config), TemplateChange::from_diff(&templates, &config));
        }
    }
}
