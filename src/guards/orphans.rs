//! Federated copies whose parent is gone.

use super::{Action, Finding, Rule, describe};
use crate::config::Parent;
use crate::json::Path;
use crate::review::Object;

/// What a live read of a parent showed. Anything else is an error, and means unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    Terminating,
    Gone,
}

/// One parent of one copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ParentRef {
    pub kind: String,
    /// Empty for a cluster-scoped parent.
    pub namespace: String,
    pub name: String,
}

impl ParentRef {
    pub fn describe(&self) -> String {
        describe(&self.kind, &self.namespace, &self.name)
    }
}

/// The parent's name. `None` if the label is missing, or does not give a name that an object could
/// have: asking for such a name would be answered with "not found".
pub fn parent_name(copy: &Object, parent: &Parent) -> Option<String> {
    let value = copy.labels.get(&parent.label).as_str()?;
    let name = parent.pattern.as_ref().map_or(Some(&*value), |pattern| pattern.capture(&value))?;
    let is_alphanumeric = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    let is_label = |part: &str| {
        part.starts_with(is_alphanumeric)
            && part.ends_with(is_alphanumeric)
            && part.chars().all(|character| is_alphanumeric(character) || character == '-')
    };
    (name.len() <= 253 && name.split('.').all(is_label)).then(|| name.to_owned())
}

pub fn is_kept(copy: &Object) -> bool {
    [copy.annotations, copy.labels].iter().any(|map| map.get(crate::names::KEEP).exists())
}

pub fn finding(rule: &Parent, parent: &ParentRef, presence: Presence, advice: &str) -> Option<Finding> {
    let state = match presence {
        Presence::Present => return None,
        Presence::Terminating => "is being deleted",
        Presence::Gone => "does not exist",
    };
    let problem = format!("its parent {}, named by the label {}, {state}", parent.describe(), rule.label);
    Some(Finding::new(Rule::Orphan, Action::Deny, Path::of(&["metadata", "labels"]).key(&rule.label), problem, advice))
}

/// Judges the create of a copy.
pub fn judge(copy: &Object, rule: &Parent, parent: &ParentRef, presence: Presence) -> Option<Finding> {
    let may_yet_arrive = !parent.namespace.is_empty() && presence == Presence::Gone;
    let advice = match may_yet_arrive {
        true => "Create the parent too, or this copy will be an orphan.",
        false => "The copy would be an orphan. Create the parent first, or stop the controller that writes it back.",
    };
    let mut finding = finding(rule, parent, presence, advice)?;
    if may_yet_arrive || copy.is_from_backup() {
        finding.soften();
    }
    Some(finding)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{config, document};

    fn project_rule() -> Parent {
        let config = config(
            "resources: [{kind: A, orphans: {parents: [{kind: Project, label: l, pattern: '^cluster-(?:.*_)?(.+)$'}]}}]",
        );
        config.kind("", "A").unwrap().orphans.parents[0].clone()
    }

    #[test]
    fn takes_only_a_possible_name_from_the_label() {
        let cases = [
            ("cluster-acme", Some("acme")),
            ("cluster-_acme", Some("acme")),
            ("cluster-org_acme", Some("acme")),
            ("acme", None),
            ("cluster-", None),
            ("cluster-org_", None),
            ("cluster-Acme", None),
            ("cluster-..", None),
            ("cluster-a/b", None),
        ];
        for (value, expected) in cases {
            let copy = document(&json!({"metadata": {"labels": {"l": value}}}));
            assert_eq!(parent_name(&Object::new(copy.root()), &project_rule()).as_deref(), expected, "{value}");
        }
    }

    #[test]
    fn denies_only_where_the_parent_will_not_come_and_someone_will_see_it() {
        let restored = json!({"velero.io/restore-name": "r"});
        let cases = [
            (json!({}), "", Presence::Present, None),
            (json!({}), "", Presence::Gone, Some(Action::Deny)),
            (json!({}), "", Presence::Terminating, Some(Action::Deny)),
            (json!({}), "shop", Presence::Gone, Some(Action::Warn)),
            (restored, "", Presence::Gone, Some(Action::Warn)),
        ];
        for (labels, namespace, presence, expected) in cases {
            let copy = document(&json!({"metadata": {"labels": labels}}));
            let parent = ParentRef { kind: "Project".into(), namespace: namespace.into(), name: "acme".into() };
            let finding = judge(&Object::new(copy.root()), &project_rule(), &parent, presence);
            assert_eq!(finding.map(|finding| finding.action), expected);
        }
    }
}
