//! The guard itself: which quantities are judged, and whether they are respelled.

use foldhash::HashSet;

use super::misspelled::{Misspelled, QUANTITY_INVALID, QUANTITY_SPELLING};
use super::search::find_misspelled;
use crate::config::{Config, Glob, QuantityAction};
use crate::guards::guard::{Context, Guard, Inspected, Outcome};
use crate::json::Node;
use crate::model::quantity::QuantityFields;
use crate::model::{Action, Finding, Object, Rule, Write};

/// For each rule. Every further quantity is still respelled.
const MAX_FINDINGS: usize = 20;

pub struct QuantityGuard;

impl Guard for QuantityGuard {
    fn rules(&self) -> &'static [Rule] {
        &[QUANTITY_SPELLING, QUANTITY_INVALID]
    }

    fn judge(&self, write: &Write, context: &Context) -> Outcome {
        let mut outcome = Outcome::default();
        let settings = &context.kind.quantities;
        if settings.action == QuantityAction::Off {
            return outcome;
        }
        let fields = fields_among([Some(&settings.fields), context.cluster.schema]);
        if fields.is_empty() {
            return outcome;
        }
        let changed = misspelled_in(write.old.root, write.new.root, &fields);
        // Such a loop is driven by what is stored, so any write is a chance to end it.
        let mut unchanged = Vec::new();
        if write.old.exists()
            && (settings.compares_spelling || (context.cluster.was_seen_looping)())
        {
            let found: HashSet<_> = changed.iter().map(|quantity| &quantity.path).collect();
            unchanged = misspelled_in(Node::default(), write.new.root, &fields);
            unchanged.retain(|quantity| {
                quantity.canonical().is_some() && !found.contains(&quantity.path)
            });
        }
        if changed.is_empty() && unchanged.is_empty() {
            return outcome;
        }

        let action = action_for(write, context);
        if action == Action::Respell && context.applies(QUANTITY_SPELLING) {
            outcome.edits.extend(
                changed
                    .iter()
                    .chain(&unchanged)
                    .filter_map(Misspelled::respell),
            );
        }
        // An update that leaves a violation as it was always passes.
        let on_unchanged = if action == Action::Deny {
            Action::Warn
        } else {
            action
        };
        let changed = changed.iter().map(|quantity| (quantity, action));
        let all = changed.chain(unchanged.iter().map(|quantity| (quantity, on_unchanged)));
        let (respellable, invalid): (Vec<_>, Vec<_>) =
            all.partition(|(quantity, _)| quantity.canonical().is_some());
        let causes_drift =
            action == Action::Respell && is_managed_by_argo_cd(write, context.config);
        for (quantity, action) in respellable
            .into_iter()
            .take(MAX_FINDINGS)
            .chain(invalid.into_iter().take(MAX_FINDINGS))
        {
            outcome.findings.push(Finding {
                causes_drift,
                ..quantity.finding(action)
            });
        }
        outcome
    }

    /// A configured kind is judged as at admission. Of any other kind, only the fields that its CRD
    /// marks as quantities are.
    fn inspect(&self, inspected: &Inspected, config: &Config) -> Vec<Finding> {
        let settings = config
            .kind(inspected.group, inspected.kind)
            .map(|kind| &kind.quantities);
        let action = match settings.map(|settings| settings.action) {
            Some(QuantityAction::Off) => return Vec::new(),
            Some(QuantityAction::Reject) => Action::Deny,
            _ => Action::Warn,
        };
        if inspected.object.is_deleting() {
            return Vec::new();
        }
        let configured = settings.map(|settings| &settings.fields);
        let fields = fields_among([configured, inspected.schema]);
        let found = misspelled_in(Node::default(), inspected.object.root, &fields);
        found
            .iter()
            .map(|quantity| quantity.finding(action))
            .collect()
    }
}

/// Those that name any field.
fn fields_among(sources: [Option<&QuantityFields>; 2]) -> Vec<&QuantityFields> {
    let sources = sources.into_iter().flatten();
    sources.filter(|fields| !fields.is_empty()).collect()
}

fn misspelled_in<'a>(
    old: Node<'a>,
    new: Node<'a>,
    fields: &[&QuantityFields],
) -> Vec<Misspelled<'a>> {
    let mut found = Vec::new();
    find_misspelled(old, new, fields, &mut |quantity| found.push(quantity));
    found
}

pub fn is_managed_by(object: &Object, managers: &[Glob]) -> bool {
    object
        .managers()
        .any(|manager| Glob::any(managers, &manager))
}

fn is_managed_by_argo_cd(write: &Write, config: &Config) -> bool {
    let managers = &config.field_managers.argocd;
    is_managed_by(&write.new, managers)
        || write
            .field_manager
            .as_ref()
            .is_some_and(|name| Glob::any(managers, name))
}

fn action_for(write: &Write, context: &Context) -> Action {
    let configured = context.kind.quantities.action;
    if configured == QuantityAction::Reject {
        return Action::Deny;
    }
    if !configured.respells() || !context.stage.takes_edits() {
        return Action::Warn;
    }
    // Terraform would plan to undo the respelling for ever, whoever's write it came in.
    if !context.author.get().may_be_patched()
        || is_managed_by(&write.new, &context.config.field_managers.terraform)
    {
        tracing::debug!("Terraform manages the object, so its quantities are not respelled");
        return Action::Warn;
    }
    let is_drift_worth_it =
        configured == QuantityAction::Patch || (context.cluster.was_seen_looping)();
    if is_managed_by_argo_cd(write, context.config) && !is_drift_worth_it {
        tracing::debug!(
            "Argo CD manages the object and it has not looped, so its quantities are not respelled"
        );
        return Action::Warn;
    }
    Action::Respell
}
