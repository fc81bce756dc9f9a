//! The sections `loops` and `watch`.

use serde::Deserialize;

use super::values::{Glob, null_as_empty};
use crate::model::{Evidence, Pattern, writer_aliases};
use crate::util::Span;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LoopSettings {
    /// The longest pause between two steps of one `fight` or `recreate`.
    pub window: Span,
    /// A writer that waits for longer than this has paused.
    pub max_gap: Span,
    /// Nothing shorter is a loop.
    pub min_duration: Span,
    pub fight_cycles: u32,
    pub no_op_writes: u32,
    pub hot_writes: u32,
    pub recreations: u32,
    #[serde(deserialize_with = "null_as_empty")]
    pub ignore: Vec<LoopRule>,
    /// Fields in which one writer asks for something and another clears the request, or that only
    /// mirror other objects.
    pub handshakes: Vec<LoopRule>,
    /// The first that fits a loop is its likely fix.
    #[serde(deserialize_with = "null_as_empty")]
    pub fixes: Vec<LoopRule>,
    /// Kinds that are renewed all the time, and loop only at a storm's pace.
    pub heartbeat_kinds: Vec<String>,
    /// Kinds that run to completion, so that replacing one is routine.
    pub disposable_kinds: Vec<String>,
    /// The field managers, beside people's tools, that delete and create a hook at each release.
    pub deploy_tools: Vec<Glob>,
    /// Values, conditions and flags which say that an object's controller is done.
    pub settled_states: Vec<String>,
    /// The annotations and labels that name an object's Argo CD Application.
    pub application_keys: Vec<String>,
}

/// Picks out loops. Each key that is given must match.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LoopRule {
    group: Option<Glob>,
    kind: Option<Glob>,
    namespace: Option<Glob>,
    name: Option<Glob>,
    field: Option<Glob>,
    writer: Option<Glob>,
    writers: Option<WriterCount>,
    pattern: Option<Pattern>,
    evidence: Option<Evidence>,
    /// Under `ignore`.
    pub reason: String,
    /// Under `fixes`.
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum WriterCount {
    One,
    Several,
}

/// What a rule is matched against.
pub struct LoopFacts<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub fields: Vec<String>,
    pub writers: Vec<String>,
    pub pattern: Pattern,
    pub evidence: Option<Evidence>,
}

impl LoopRule {
    pub fn matches_everything(&self) -> bool {
        let globs = [
            &self.group,
            &self.kind,
            &self.namespace,
            &self.name,
            &self.field,
            &self.writer,
        ];
        globs.iter().all(|glob| glob.is_none())
            && self.writers.is_none()
            && self.pattern.is_none()
            && self.evidence.is_none()
    }

    pub fn is_about_writers(&self) -> bool {
        self.writer.is_some() || self.writers.is_some()
    }

    pub fn may_match_kind(&self, group: &str, kind: &str) -> bool {
        allows(&self.group, group) && allows(&self.kind, kind)
    }

    pub fn matches(&self, facts: &LoopFacts) -> bool {
        let writers = if facts.writers.len() > 1 {
            WriterCount::Several
        } else {
            WriterCount::One
        };
        let has_field = |glob: &Glob| facts.fields.iter().any(|field| covers(glob, field));
        let has_writer = |glob: &Glob| {
            let mut aliases = facts.writers.iter().flat_map(|name| writer_aliases(name));
            aliases.any(|alias| glob.matches(&alias))
        };
        self.pattern.is_none_or(|pattern| pattern == facts.pattern)
            && (self.evidence.is_none() || self.evidence == facts.evidence)
            && self.writers.is_none_or(|wanted| wanted == writers)
            && self.may_match_kind(facts.group, facts.kind)
            && allows(&self.namespace, facts.namespace)
            && allows(&self.name, facts.name)
            && self.field.as_ref().is_none_or(has_field)
            && self.writer.as_ref().is_none_or(has_writer)
    }
}

fn allows(glob: &Option<Glob>, text: &str) -> bool {
    glob.as_ref().is_none_or(|glob| glob.matches(text))
}

/// `status` covers `status.phase` too.
fn covers(glob: &Glob, field: &str) -> bool {
    let below = field.strip_prefix(glob.as_str());
    glob.matches(field) || below.is_some_and(|rest| rest.starts_with(['.', '[']))
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WatchSettings {
    /// Whether `serve` watches every kind.
    pub enabled: bool,
    /// Resources such as `pods` or `widgets.example.com`.
    #[serde(deserialize_with = "null_as_empty")]
    pub exclude: Vec<Glob>,
}
