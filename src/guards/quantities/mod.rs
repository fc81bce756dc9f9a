//! Gives the quantities of a custom resource the spelling that built-in kinds get.

#[cfg(test)]
mod tests;

use foldhash::HashSet;

use super::{Action, Finding, Outcome, Phase, Rule};
use crate::config::{Quantities, QuantityAction};
use crate::json::{Edit, Node, Path, Step, differing_children, quote};
use crate::quantity::{self, Fields, Spelling};
use crate::review::Write;
use crate::util::text::printable;

/// Bounds the recursion.
const MAX_DEPTH: usize = 48;
/// A write gets a few warnings at most, and every further quantity is still respelled.
const MAX_FINDINGS: usize = 20;

/// A quantity that is not as the API server would store it.
pub struct Misspelled<'a> {
    pub path: Path<'static>,
    pub value: Node<'a>,
    pub stored: Node<'a>,
    pub spelling: Spelling,
}

/// Calls `found` for each such quantity in `new`, leaving out those that are the same in `old`.
pub fn find<'a>(old: Node<'a>, new: Node<'a>, fields: &[&Fields], found: &mut dyn FnMut(Misspelled<'a>)) {
    if fields.iter().all(|fields| fields.is_empty()) {
        return;
    }
    let is_open = fields.iter().any(|fields| fields.is_open);
    Search { path: Vec::new(), is_open, found }.walk(old, new, fields.to_vec());
}

struct Search<'a, 'f> {
    path: Vec<Step<'a>>,
    is_open: bool,
    found: &'f mut dyn FnMut(Misspelled<'a>),
}

impl<'a> Search<'a, '_> {
    fn walk(&mut self, old: Node<'a>, new: Node<'a>, mut fields: Vec<&Fields>) {
        if new.is_string() || new.is_number() {
            return self.leaf(old, new, &fields);
        }
        let is_skipped = matches!(self.path.as_slice(), [top] if top.is("status") || top.is("metadata"));
        if is_skipped || !new.exists() || self.path.len() >= MAX_DEPTH {
            return;
        }
        if self.is_open && new.is_object() {
            let is_claim = |step: &Step| step.key().is_some_and(|key| key.starts_with("volumeClaimTemplate"));
            let is_claim_spec = match self.path.as_slice() {
                [.., list, Step::Index(_) | Step::Named { .. }, spec] | [.., list, spec] => {
                    is_claim(list) && spec.is("spec")
                }
                _ => false,
            };
            fields.extend(Fields::embedded_in(new, is_claim_spec));
        }
        // An item that has only moved up or down its list is unchanged.
        let former_items: HashSet<&str> = old.items().map(Node::raw).collect();
        differing_children(old, new, |step, old, new| {
            if former_items.contains(new.raw()) {
                return;
            }
            let below: Vec<&Fields> = fields.iter().flat_map(|fields| fields.below(step.key())).collect();
            if self.is_open || !below.is_empty() {
                self.path.push(step);
                self.walk(old, new, below);
                self.path.pop();
            }
        });
    }

    fn leaf(&mut self, stored: Node<'a>, value: Node<'a>, fields: &[&Fields]) {
        if !fields.iter().any(|field| field.is_quantity) || fields.iter().any(|field| field.is_ruled_out) {
            return;
        }
        let spelling = spelling_of(value);
        if spelling != Spelling::Canonical {
            (self.found)(Misspelled { path: Path::owned(&self.path), value, stored, spelling });
        }
    }
}

/// A number stays a number only if it is a whole one, since a CRD takes an integer or a string.
pub fn spelling_of(value: Node) -> Spelling {
    let text = value.as_str().unwrap_or(value.raw().into());
    match quantity::spelling(&text) {
        Spelling::Canonical if value.is_number() && value.as_i64().is_none() => Spelling::Respelled(text.into_owned()),
        spelling => spelling,
    }
}

impl Misspelled<'_> {
    pub fn finding(&self, action: Action) -> Finding {
        let (field, written) = (&self.path, printable(self.value.raw(), 60));
        let (rule, action, problem, advice) = match &self.spelling {
            Spelling::Respelled(canonical) => {
                let canonical = printable(canonical, 60);
                let problem = format!("{field} is {written}, which Kubernetes spells \"{canonical}\"");
                (Rule::QuantitySpelling, action, problem, format!("Write \"{canonical}\" in Git."))
            }
            Spelling::Inexact => {
                let problem = format!("{field} is {written}, which Kubernetes would round or cap");
                (Rule::QuantityInvalid, Action::Warn, problem, "Write a multiple of 1n that is below 8Ei.".to_owned())
            }
            Spelling::Invalid | Spelling::Canonical => {
                let problem = format!("{field} is {written}, which is no quantity");
                (
                    Rule::QuantityInvalid,
                    Action::Warn,
                    problem,
                    "Write a number and a suffix, such as 500m, 1G or 1Gi.".to_owned(),
                )
            }
        };
        Finding::new(rule, action, field.clone(), problem, advice)
    }
}

pub fn judge(write: &Write, config: &Quantities, schema: Option<&Fields>, phase: Phase) -> Outcome {
    let mut outcome = Outcome::default();
    let fields: Vec<&Fields> = [&config.fields].into_iter().chain(schema).collect();
    let (old, new) = (write.old.root, write.new.root);
    let is_clickhouse = quantity::is_clickhouse(&write.group);
    let mut changed = Vec::new();
    if config.action != QuantityAction::Off {
        find(old, new, &fields, &mut |quantity| changed.push(quantity));
    }
    // The loop on these kinds is driven by what is stored, so any write is a chance to end it.
    let mut unchanged = Vec::new();
    if is_clickhouse && write.old.exists() && config.action != QuantityAction::Off {
        let seen: HashSet<_> = changed.iter().map(|quantity| quantity.value.raw().as_ptr()).collect();
        find(Node::default(), new, &fields, &mut |quantity| {
            if matches!(quantity.spelling, Spelling::Respelled(_)) && !seen.contains(&quantity.value.raw().as_ptr()) {
                unchanged.push(quantity);
            }
        });
    }
    if changed.is_empty() && unchanged.is_empty() {
        return outcome;
    }

    let shows_drift = |manager: &str| manager.starts_with("argocd") || manager == "Terraform";
    let would_drift =
        write.field_manager.as_deref().is_some_and(shows_drift) || write.new.managers().any(|name| shows_drift(&name));
    let action = match config.action {
        QuantityAction::Reject => Action::Deny,
        QuantityAction::Patch if phase == Phase::Mutate && (is_clickhouse || !would_drift) => Action::Respell,
        _ => Action::Warn,
    };
    let on_unchanged = if action == Action::Deny { Action::Warn } else { action };
    let all = changed
        .iter()
        .map(|quantity| (quantity, action))
        .chain(unchanged.iter().map(|quantity| (quantity, on_unchanged)));
    let (mut misspelled, mut invalid) = (0, 0);
    for (quantity, action) in all {
        let mut count = &mut invalid;
        if let Spelling::Respelled(canonical) = &quantity.spelling {
            count = &mut misspelled;
            if action == Action::Respell {
                // A stored integer 2 is as canonical as "2", and keeping it stores nothing.
                let is_stored_integer = quantity.stored.as_i64().is_some() && quantity.stored.raw() == canonical;
                let value = if is_stored_integer { canonical.clone() } else { quote(canonical) };
                outcome.edits.push(Edit { path: quantity.path.clone(), value: Some(value) });
            }
        }
        *count += 1;
        if *count <= MAX_FINDINGS {
            outcome.findings.push(quantity.finding(action));
        }
    }
    outcome
}
