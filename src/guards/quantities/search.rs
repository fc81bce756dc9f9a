//! Finds the quantities that are not spelled as the API server would store them.

use foldhash::HashSet;

use super::misspelled::Misspelled;
use crate::json::{Node, Path, Step, differing_children};
use crate::model::quantity::{QuantityFields, Spelling, spelling};

/// Bounds the recursion.
const MAX_DEPTH: usize = 48;

/// Calls `found` for each such quantity in `new`, leaving out those that are the same in `old`.
pub fn find_misspelled<'a>(
    old: Node<'a>,
    new: Node<'a>,
    fields: &[&QuantityFields],
    found: &mut dyn FnMut(Misspelled<'a>),
) {
    let is_open = fields.iter().any(|fields| fields.is_open);
    Search {
        path: Vec::new(),
        is_open,
        found,
    }
    .walk(old, new, fields.to_vec());
}

struct Search<'a, 'f> {
    path: Vec<Step<'a>>,
    is_open: bool,
    found: &'f mut dyn FnMut(Misspelled<'a>),
}

impl<'a> Search<'a, '_> {
    fn walk(&mut self, old: Node<'a>, new: Node<'a>, mut fields: Vec<&QuantityFields>) {
        if new.is_string() || new.is_number() {
            return self.leaf(old, new, &fields);
        }
        let is_skipped =
            matches!(self.path.as_slice(), [top] if top.is("status") || top.is("metadata"));
        if is_skipped || !new.exists() || self.path.len() >= MAX_DEPTH {
            return;
        }
        if self.is_open && new.is_object() {
            let is_claim = |step: &Step| {
                step.key()
                    .is_some_and(|key| key.starts_with("volumeClaimTemplate"))
            };
            let is_claim_spec = match self.path.as_slice() {
                [.., list, Step::Index(_) | Step::Named { .. }, spec] | [.., list, spec] => {
                    is_claim(list) && spec.is("spec")
                }
                _ => false,
            };
            fields.extend(QuantityFields::embedded_in(new, is_claim_spec));
        }
        // An item that has only moved up or down its list is unchanged.
        let former_items: HashSet<&str> = old.items().map(Node::raw).collect();
        differing_children(old, new, &mut |step, old, new| {
            if former_items.contains(new.raw()) {
                return;
            }
            let below: Vec<&QuantityFields> = fields
                .iter()
                .flat_map(|fields| fields.below(step.key()))
                .collect();
            if self.is_open || !below.is_empty() {
                self.path.push(step);
                self.walk(old, new, below);
                self.path.pop();
            }
        });
    }

    fn leaf(&mut self, stored: Node<'a>, value: Node<'a>, fields: &[&QuantityFields]) {
        if !fields.iter().any(|field| field.is_quantity)
            || fields.iter().any(|field| field.is_ruled_out)
        {
            return;
        }
        let spelling = spelling_of(value);
        if spelling != Spelling::Canonical {
            (self.found)(Misspelled {
                path: Path::owned(&self.path),
                value,
                stored,
                spelling,
            });
        }
    }
}

/// A number stays a number only if it is a whole one, since a CRD takes an integer or a string.
fn spelling_of(value: Node) -> Spelling {
    let text = value.as_str().unwrap_or(value.raw().into());
    match spelling(&text) {
        Spelling::Canonical if value.is_number() && value.as_i64().is_none() => {
            Spelling::Respelled(text.into_owned())
        }
        spelling => spelling,
    }
}
