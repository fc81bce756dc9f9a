//! The revision annotation of a Deployment, which only the deployment controller may move.

use super::rules::DEPLOYMENT_REVISION;
use crate::config::MetadataAction;
use crate::guards::guard::{Context, Outcome};
use crate::json::{Edit, Path, same};
use crate::model::{Action, Finding, Notice, REVISION_KEY, Write};

pub fn judge_revision(write: &Write, context: &Context, outcome: &mut Outcome) {
    if write.old.annotations.raw() == write.new.annotations.raw() {
        return;
    }
    let stored = write.old.annotations.get(REVISION_KEY);
    if !stored.exists() || same(stored, write.new.annotations.get(REVISION_KEY)) {
        return;
    }
    if !context.author.get().may_be_patched() {
        return;
    }
    let field = Path::of(&["metadata", "annotations", REVISION_KEY]);
    let changes = write.new.changes_from(&write.old).changes;
    let (own, others): (Vec<_>, Vec<_>) =
        changes.into_iter().partition(|change| change.path == field);
    if context
        .config
        .is_control_plane(&write.user, &write.manager(&own))
    {
        return;
    }

    // Every `kubectl replace` drops it, so only a write that changes nothing else is a sign of a loop.
    let is_loop = others.is_empty();
    let can_restore = context.stage.takes_edits();
    let is_refused =
        is_loop && (!can_restore || context.kind.metadata.action == MetadataAction::Reject);
    if !is_refused && !can_restore {
        return;
    }
    let problem = format!(
        "the write by {} only drops or changes {REVISION_KEY}, which the deployment controller sets again",
        write.user
    );
    let advice = "Have the writer keep the annotations that it does not own.";
    if is_refused {
        outcome.findings.push(Finding::new(
            DEPLOYMENT_REVISION,
            Action::Deny,
            field,
            problem,
            advice,
        ));
        return;
    }
    outcome.edits.push(Edit::copy(field.clone(), stored));
    let notice = if is_loop {
        Notice::InDryRun
    } else {
        Notice::Never
    };
    let finding = Finding::new(DEPLOYMENT_REVISION, Action::Restore, field, problem, advice);
    outcome.findings.push(finding.with_notice(notice));
}
