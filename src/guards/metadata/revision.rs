//! The revision annotation of a Deployment, which only the deployment controller may move.

use super::Context;
use crate::config::MetadataAction;
use crate::guards::{Action, Finding, Notice, Outcome, Phase, Rule};
use crate::json::{Edit, Path};
use crate::review::Write;

pub const KEY: &str = "deployment.kubernetes.io/revision";

pub fn judge(write: &Write, context: &Context, outcome: &mut Outcome) {
    if write.old.annotations.raw() == write.new.annotations.raw() {
        return;
    }
    let stored = write.old.annotations.get(KEY);
    if !stored.exists() || stored.same(write.new.annotations.get(KEY)) {
        return;
    }
    let field = Path::of(&["metadata", "annotations", KEY]);
    let (own, others): (Vec<_>, Vec<_>) =
        write.new.changes_from(&write.old).changes.into_iter().partition(|change| change.path == field);
    if write.is_from_controller_manager(&write.manager(&own)) {
        return;
    }
    // Every `kubectl replace` drops it, so that alone is no sign of a loop.
    let is_loop = others.is_empty();
    let rejects = context.phase == Phase::Validate || context.kind.metadata.action == MetadataAction::Reject;
    let (action, notice) = match (is_loop, rejects, context.phase) {
        (true, true, _) => (Action::Deny, Notice::Always),
        (true, false, _) => (Action::Restore, Notice::InDryRun),
        (false, _, Phase::Mutate) => (Action::Restore, Notice::Never),
        (false, _, Phase::Validate) => return,
    };
    if action == Action::Restore {
        outcome.edits.push(Edit::copy(field.clone(), stored));
    }
    let problem =
        format!("the write by {} only drops or changes {KEY}, which the deployment controller sets again", write.user);
    let advice = "Have the writer keep the annotations that it does not own.";
    outcome.findings.push(Finding::new(Rule::DeploymentRevision, action, field, problem, advice).with_notice(notice));
}
