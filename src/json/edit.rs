//! Turns edits into new text and into the JSON Patch that makes the same change.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use super::{Node, Path, Step, quote};

/// Sets or removes one field. Missing maps and lists on the way are made; a missing list item is
/// not, and an edit below one is dropped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub path: Path<'static>,
    /// JSON text, or `None` to remove the field.
    pub value: Option<String>,
}

impl Edit {
    pub fn set_text(path: Path<'static>, text: &str) -> Self {
        Edit { path, value: Some(quote(text)) }
    }

    pub fn remove(path: Path<'static>) -> Self {
        Edit { path, value: None }
    }

    /// Makes the field equal to `source`, which may be missing.
    pub fn copy(path: Path<'static>, source: Node) -> Self {
        Edit { path, value: source.exists().then(|| source.raw().to_owned()) }
    }
}

#[derive(Debug, Default)]
pub struct Edited {
    pub text: String,
    /// RFC 6902 operations, each as JSON text. Empty if the edits change nothing.
    pub operations: Vec<String>,
}

pub fn apply(root: Node, edits: &[Edit]) -> Edited {
    let mut plan = Plan::default();
    for edit in edits {
        let leaf = edit.path.iter().fold(&mut plan, |at, step| at.below.entry(step.clone()).or_default());
        leaf.value = Some(edit.value.as_deref());
    }
    let mut edited = Edited { text: String::with_capacity(root.raw().len() + 512), ..Edited::default() };
    edited.rewrite(root, plan, "");
    edited
}

#[derive(Default)]
struct Plan<'a> {
    /// An edit of this very field, which overrules those below it.
    value: Option<Option<&'a str>>,
    below: BTreeMap<Step<'a>, Plan<'a>>,
}

impl Plan<'_> {
    /// The text of a field that does not exist yet, if the plan puts anything there.
    fn build(&self, step: &Step) -> Option<String> {
        match (self.value, step) {
            (_, Step::Index(_)) | (None, Step::Named { .. }) => return None,
            (Some(value), _) => return value.map(str::to_owned),
            (None, Step::Key(_)) => {}
        }
        let is_map = self.below.keys().next()?.key().is_some();
        let members: Vec<String> = (self.below.iter())
            .filter(|(step, _)| step.key().is_some() == is_map)
            .filter_map(|(step, plan)| Some(label(step) + &plan.build(step)?))
            .collect();
        let (open, close) = if is_map { ('{', '}') } else { ('[', ']') };
        (!members.is_empty()).then(|| format!("{open}{}{close}", members.join(",")))
    }
}

fn label(step: &Step) -> String {
    step.key().map(|key| quote(key) + ":").unwrap_or_default()
}

fn pointer_to(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

impl Edited {
    fn rewrite<'a>(&mut self, node: Node<'a>, mut plan: Plan<'a>, pointer: &str) {
        let is_map = node.is_object();
        if !is_map && !node.is_array() {
            return self.text.push_str(node.raw());
        }
        self.text.push(if is_map { '{' } else { '[' });
        let entries = node.entries().map(|(key, value)| (Step::Key(key), value));
        let items = node.items().enumerate().map(|(index, item)| (Step::Index(index), item));
        let mut kept = 0;
        for (step, child) in entries.chain(items) {
            let edit = plan.below.remove(&step).or_else(|| {
                let name = if is_map { None } else { child.get("name").as_str() }?;
                plan.below.remove(&Step::Named { name })
            });
            // A removal shifts the later items, so an item's index is the count of those kept.
            let here = || step.key().map_or_else(|| format!("{pointer}/{kept}"), |key| pointer_to(pointer, key));
            if edit.as_ref().is_some_and(|edit| edit.value == Some(None)) {
                self.operate("remove", &here(), None);
                continue;
            }
            self.begin_member(kept, &step);
            match edit {
                None => self.text.push_str(child.raw()),
                Some(edit) if edit.value.is_none() && child.exists() => self.rewrite(child, edit, &here()),
                Some(edit) => {
                    let built = edit.value.flatten().map(str::to_owned).or_else(|| edit.build(&step));
                    let value = built.as_deref().unwrap_or(child.raw());
                    if value != child.raw() {
                        self.operate("replace", &here(), Some(value));
                    }
                    self.text.push_str(value);
                }
            }
            kept += 1;
        }
        for (step, edit) in plan.below.iter().filter(|(step, _)| step.key().is_some() == is_map) {
            let Some(value) = edit.build(step) else { continue };
            self.operate("add", &pointer_to(pointer, step.key().unwrap_or("-")), Some(&value));
            self.begin_member(kept, step);
            self.text.push_str(&value);
            kept += 1;
        }
        self.text.push(if is_map { '}' } else { ']' });
    }

    fn begin_member(&mut self, position: usize, step: &Step) {
        if position > 0 {
            self.text.push(',');
        }
        match step.key() {
            Some(key) if key.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') => {
                self.text.extend(["\"", key, "\":"]);
            }
            _ => self.text.push_str(&label(step)),
        }
    }

    fn operate(&mut self, op: &str, pointer: &str, value: Option<&str>) {
        let mut text = format!(r#"{{"op":"{op}","path":{}"#, quote(pointer));
        if let Some(value) = value {
            let _ = write!(text, r#","value":{value}"#);
        }
        text.push('}');
        self.operations.push(text);
    }
}
