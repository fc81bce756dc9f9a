//! Tells the tools that people deploy with from controllers.

use std::cell::OnceCell;

use compact_str::CompactString;

use crate::config::{FieldManagers, Glob};
use crate::json::Change;
use crate::model::{REVISION_KEY, Write, managed_fields};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Controller,
    /// kubectl or Helm.
    Person,
    Terraform,
    /// A write that names no field manager and only removes fields leaves no trace. Terraform's typed
    /// resources write like that, so on one of their objects it may be Terraform's.
    PossiblyTerraform,
}

/// Works out a write's author when a guard first asks. For most writes none does.
pub struct LazyAuthor<'a> {
    write: &'a Write<'a>,
    managers: &'a FieldManagers,
    manager: OnceCell<Option<CompactString>>,
    known: OnceCell<Author>,
}

impl<'a> LazyAuthor<'a> {
    pub fn of(write: &'a Write<'a>, managers: &'a FieldManagers) -> Self {
        LazyAuthor {
            write,
            managers,
            manager: OnceCell::new(),
            known: OnceCell::new(),
        }
    }

    pub fn get(&self) -> Author {
        *self.known.get_or_init(|| match self.evident_manager() {
            Some(manager) => Author::named(manager, self.managers),
            None => Author::of_unnamed(self.write, self.managers),
        })
    }

    /// See [`Write::evident_manager`].
    pub fn evident_manager(&self) -> Option<&str> {
        let manager = self
            .manager
            .get_or_init(|| self.write.evident_manager().map(CompactString::from));
        manager.as_deref()
    }

    /// The same write, by an author that a guard has found out in another way.
    pub fn corrected_to(&self, author: Author) -> Self {
        LazyAuthor {
            manager: OnceCell::new(),
            known: author.into(),
            ..*self
        }
    }
}

impl Author {
    fn of_unnamed(write: &Write, managers: &FieldManagers) -> Self {
        let is_tool = |manager: &str| Author::named(manager, managers) != Author::Controller;
        if !write
            .old
            .managers()
            .chain(write.new.managers())
            .any(|manager| is_tool(&manager))
        {
            return Author::Controller;
        }
        // Times have whole seconds, so a second write within one renews no entry.
        let changes = write.new.changes_from(&write.old).changes;
        if changes.iter().any(|change| change.new.exists()) {
            return Author::named(&write.manager(&changes), managers);
        }
        Author::of_removals(write, &changes, managers)
    }

    /// Terraform fails an apply whose result differs from what it sent.
    pub fn may_be_patched(self) -> bool {
        matches!(self, Author::Controller | Author::Person)
    }

    fn named(manager: &str, managers: &FieldManagers) -> Self {
        if Glob::any(&managers.terraform, manager) {
            Author::Terraform
        } else if Glob::any(&managers.people, manager) {
            Author::Person
        } else {
            Author::Controller
        }
    }

    fn of_removals(write: &Write, removals: &[Change], managers: &FieldManagers) -> Self {
        // No tool removes a Deployment's revision and sets nothing.
        let is_revision =
            |change: &Change| change.path.last().is_some_and(|step| step.is(REVISION_KEY));
        if removals.is_empty() || removals.iter().any(is_revision) {
            return Author::Controller;
        }
        if managed_fields::updaters(&write.old)
            .any(|manager| Glob::any(&managers.terraform, &manager))
        {
            return Author::PossiblyTerraform;
        }
        // `kubectl rollout undo` names no manager, and may only remove what `rollout restart` added.
        let was_persons_key = |change: &Change| {
            let is_in_template = change.path.first().is_some_and(|step| step.is("spec"));
            let owner = managed_fields::latest_owner(&write.old, &change.path);
            is_in_template
                && change.path.iter().all(|step| step.key().is_some())
                && owner.is_some_and(|owner| Glob::any(&managers.people, &owner))
        };
        if removals.iter().all(was_persons_key) {
            Author::Person
        } else {
            Author::Controller
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{config, merged, object, review};

    fn entry(manager: &str, operation: &str, time: &str, key: &str) -> Value {
        let fields = json!({"f:spec": {format!("f:{key}"): {}}});
        json!({"manager": manager, "operation": operation, "time": time, "fieldsV1": fields})
    }

    #[test]
    fn knows_a_tool_by_the_manager_that_it_names() {
        let cases = [
            ("kubectl-client-side-apply", Author::Person),
            ("helm", Author::Person),
            ("helm-controller", Author::Controller),
            ("Terraform", Author::Terraform),
            ("argocd-controller", Author::Controller),
        ];
        for (manager, expected) in cases {
            let request = json!({"options": {"fieldManager": manager}});
            let review = review(&Value::Null, &object("a.io/v1", "A", json!({})), &request);
            let write = Write::from_review(review.root()).unwrap();
            assert_eq!(
                LazyAuthor::of(&write, &config("").field_managers).get(),
                expected,
                "{manager}"
            );
        }
    }

    #[test]
    fn reads_an_unnamed_writer_from_managed_fields() {
        let typed = entry("HashiCorp", "Update", "1", "a");
        let cases = [
            (
                typed.clone(),
                json!([entry("HashiCorp", "Update", "2", "a")]),
                json!({"a": 2}),
                Author::Terraform,
            ),
            (
                typed.clone(),
                json!([typed]),
                json!({"a": 2}),
                Author::Terraform,
            ),
            (
                typed.clone(),
                json!([typed, entry("wave", "Update", "1", "b")]),
                json!({"b": 2}),
                Author::Controller,
            ),
            (
                typed.clone(),
                json!([typed]),
                json!({"b": null}),
                Author::PossiblyTerraform,
            ),
            (
                entry("Terraform", "Apply", "1", "a"),
                Value::Null,
                json!({"a": null}),
                Author::Controller,
            ),
            (
                entry("kubectl-rollout", "Update", "1", "a"),
                Value::Null,
                json!({"a": null}),
                Author::Person,
            ),
            (
                entry("kubectl-rollout", "Update", "1", "a"),
                Value::Null,
                json!({"b": null}),
                Author::Controller,
            ),
        ];
        for (before, after, change, expected) in cases {
            let old = object(
                "a.io/v1",
                "A",
                json!({"metadata": {"managedFields": [before]}, "spec": {"a": 1, "b": 1}}),
            );
            let new = merged(
                &old,
                json!({"metadata": {"managedFields": after}, "spec": change}),
            );
            let review = review(&old, &new, &json!({}));
            let write = Write::from_review(review.root()).unwrap();
            assert_eq!(
                LazyAuthor::of(&write, &config("").field_managers).get(),
                expected,
                "{old} {new}"
            );
        }
    }
}
