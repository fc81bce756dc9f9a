//! Runs the guards in turn, each on what the one before it has left.

use crate::guards::{Context, Guard, Guards, Outcome, RuleSet, Stage};
use crate::json;
use crate::json::{Document, Edit, Node, Path};
use crate::model::{Action, Finding, Mode, Object, Phase, Uncertainty, Write, after_edits};

/// The API server refuses an object whose annotations total more.
const ANNOTATION_BYTES: usize = 256 << 10;

/// What the guards are told about their edits. No guard sees the mode itself.
pub fn stage_of(mode: Mode, phase: Phase, is_validating_only: bool) -> Stage {
    match (mode, phase) {
        (Mode::Enforce, Phase::Mutate) => Stage::Mutate,
        (Mode::Enforce, Phase::Validate) => Stage::Validate,
        // A write that fails its schema never reaches `/validate`, so `/mutate` warns too.
        (_, Phase::Mutate) => Stage::Preview,
        // There is no `/mutate` to stand in for.
        (_, Phase::Validate) if is_validating_only => Stage::Validate,
        (_, Phase::Validate) => Stage::Simulate,
    }
}

/// What the guards made of one write.
#[derive(Debug, Default)]
pub struct Judged {
    pub findings: Vec<Finding>,
    /// JSON Patch operations, each as JSON text.
    pub patch: Vec<String>,
    /// The object with that patch applied.
    draft: Option<Document<'static>>,
    /// The edits of `managedFields`, if a guard has worked those out itself.
    owners: Option<Vec<Edit>>,
}

impl Judged {
    pub fn by(guards: &Guards, write: &Write, context: &Context) -> Self {
        // churnguard always names its field manager.
        let is_own = write.field_manager.is_some()
            && guards.iter().any(|guard| guard.has_sent(write, context));
        let is_ordinary =
            write.subresource.is_empty() && !write.is_deleting() && !context.is_exempt && !is_own;
        let mut judged = Judged::default();
        for guard in guards
            .iter()
            .filter(|guard| has_a_say(*guard, is_ordinary, context))
        {
            judged.run(guard, write, context);
        }

        // The API server worked out `managedFields` before it called, for the write as it was sent.
        let owners = match (judged.owners.take(), &judged.draft) {
            (Some(owners), _) => owners,
            (None, Some(draft)) if write.old.exists() => {
                after_edits(&write.old, &write.new, &Object::new(draft.root()))
            }
            (None, _) => Vec::new(),
        };
        if !owners.is_empty() {
            // No guard edits `managedFields`, so these hold for the draft as well.
            judged
                .patch
                .extend(json::apply(write.new.root, &owners).operations);
        }
        judged
    }

    fn run(&mut self, guard: &dyn Guard, write: &Write, context: &Context) {
        let revised = self
            .draft
            .as_ref()
            .map(|draft| write.with_object(draft.root()));
        let write = revised.as_ref().unwrap_or(write);
        let Outcome {
            mut findings,
            edits,
            owners,
        } = guard.judge(write, context);
        if findings.is_empty() && edits.is_empty() && owners.is_none() {
            return;
        }
        self.owners = owners.or(self.owners.take());
        // What was held before its rule went into dry-run mode still lands.
        findings
            .retain(|finding| context.applies(finding.rule) || finding.action == Action::Release);
        if !edits.is_empty() {
            let edited = json::apply(write.new.root, &edits);
            if has_room(edited.document.root(), &edits) {
                self.patch.extend(edited.operations);
                self.draft = Some(edited.document);
            } else if let Some(first) = findings.first() {
                findings = vec![Finding::undecided(
                    first.rule,
                    Uncertainty::Shape,
                    "its annotations have no room left",
                )];
            }
        }
        self.findings.append(&mut findings);
    }
}

fn has_a_say(guard: &dyn Guard, is_ordinary: bool, context: &Context) -> bool {
    let has_a_rule =
        context.rules == RuleSet::All || guard.rules().iter().any(|rule| context.applies(*rule));
    (is_ordinary && has_a_rule) || guard.sees_every_write()
}

/// A patch must never make an object invalid.
fn has_room(object: Node, edits: &[Edit]) -> bool {
    if object.raw().len() <= ANNOTATION_BYTES {
        return true;
    }
    let fits = |map: Node| {
        map.raw().len() <= ANNOTATION_BYTES
            || map
                .entries()
                .map(|(key, value)| key.len() + value.text().len())
                .sum::<usize>()
                <= ANNOTATION_BYTES
    };
    let mut maps: Vec<Path> = edits
        .iter()
        .filter(|edit| edit.value.is_some())
        .filter_map(|edit| edit.path.split_last().map(|(_, map)| map))
        .filter(|map| map.last().is_some_and(|step| step.is("annotations")))
        .map(Path::owned)
        .collect();
    maps.dedup();
    maps.iter().all(|map| fits(object.at(map)))
}
