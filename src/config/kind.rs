//! What is configured for one kind. Keys are optional here, so that an entry can be laid over a
//! built-in one; the methods give the values in force.

use std::fmt;
use std::path::PathBuf;

use kube::core::{ApiResource, GroupVersionKind};
use serde::{Deserialize, Deserializer, de};

use super::values::{Glob, NamePattern, PathPattern, Segment, word_or_off};
use crate::json::{Path, Step};
use crate::util::Span;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        GroupKind { group: group.to_owned(), kind: kind.to_owned() }
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(out, "{}{dot}{}", self.kind, self.group)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum FailurePolicy {
    #[default]
    Ignore,
    Fail,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Kind {
    pub group: String,
    pub kind: String,
    pub enabled: Option<bool>,
    /// The plural, for the chart and for use with no cluster.
    pub resource: Option<String>,
    pub failure_policy: Option<FailurePolicy>,
    pub pod_template: Option<TemplatePath>,
    pub metadata: Metadata,
    pub quantities: Quantities,
    pub orphans: Orphans,
}

impl Kind {
    pub fn id(&self) -> GroupKind {
        GroupKind::new(&self.group, &self.kind)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }

    /// The plural where there is no discovery to ask. The chart guesses in the same way.
    pub fn guessed_plural(&self) -> String {
        let guess = || ApiResource::from_gvk(&GroupVersionKind::gvk(&self.group, "", &self.kind)).plural;
        self.resource.clone().unwrap_or_else(guess)
    }

    pub fn template(&self) -> Option<&Path<'static>> {
        self.pod_template.as_ref().map(|template| &template.0)
    }

    /// A mutated ReplicaSet or Pod makes its controller create them without end.
    pub fn is_observed_only(&self) -> bool {
        self.is("", "Pod") || self.is("apps", "ReplicaSet")
    }

    pub(super) fn over(self, built_in: Kind) -> Kind {
        Kind {
            resource: self.resource.or(built_in.resource),
            pod_template: self.pod_template.or(built_in.pod_template),
            metadata: Metadata {
                protect: self.metadata.protect.or(built_in.metadata.protect),
                keep_revision: self.metadata.keep_revision.or(built_in.metadata.keep_revision),
                ..self.metadata
            },
            ..self
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "PathPattern")]
pub struct TemplatePath(Path<'static>);

impl TryFrom<PathPattern> for TemplatePath {
    type Error = &'static str;

    fn try_from(pattern: PathPattern) -> Result<Self, Self::Error> {
        let step = |segment| match segment {
            Segment::Key(key) => Ok(Step::Key(key.into())),
            _ => Err("podTemplate must name one field, with no `[]` or `*`"),
        };
        pattern.0.into_iter().map(step).collect::<Result<_, _>>().map(|steps| TemplatePath(Path(steps)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MetadataAction {
    #[default]
    Restore,
    Reject,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Metadata {
    pub action: MetadataAction,
    pub protect: Option<Vec<Protection>>,
    keep_revision: Option<bool>,
    learn: Option<bool>,
}

impl Metadata {
    pub fn protections(&self) -> &[Protection] {
        self.protect.as_deref().unwrap_or_default()
    }

    pub fn keeps_revision(&self) -> bool {
        self.keep_revision == Some(true)
    }

    pub fn learns(&self) -> bool {
        self.learn != Some(false)
    }
}

/// The map that holds a protected key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyMap {
    Labels,
    Annotations,
    TemplateAnnotations,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "ProtectionEntry")]
pub struct Protection {
    pub map: KeyMap,
    pub key: Glob,
    pub removable_by: Option<Vec<Glob>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ProtectionEntry {
    annotation: Option<Glob>,
    label: Option<Glob>,
    template_annotation: Option<Glob>,
    removable_by: Option<Vec<Glob>>,
}

impl TryFrom<ProtectionEntry> for Protection {
    type Error = &'static str;

    fn try_from(entry: ProtectionEntry) -> Result<Self, Self::Error> {
        let (map, key) = match (entry.annotation, entry.label, entry.template_annotation) {
            (Some(key), None, None) => (KeyMap::Annotations, key),
            (None, Some(key), None) => (KeyMap::Labels, key),
            (None, None, Some(key)) => (KeyMap::TemplateAnnotations, key),
            _ => {
                return Err("a `protect` entry needs exactly one of `annotation`, `label` and `templateAnnotation`");
            }
        };
        Ok(Protection { map, key, removable_by: entry.removable_by })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QuantityAction {
    #[default]
    Patch,
    Warn,
    Reject,
    Off,
}

impl<'de> Deserialize<'de> for QuantityAction {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match word_or_off(input, "off")?.as_str() {
            "patch" => Ok(Self::Patch),
            "warn" => Ok(Self::Warn),
            "reject" => Ok(Self::Reject),
            "off" => Ok(Self::Off),
            other => Err(de::Error::unknown_variant(other, &["patch", "warn", "reject", "off"])),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quantities {
    pub action: QuantityAction,
    pub paths: Vec<PathPattern>,
    /// Every quantity field that is known without a schema. Filled in on loading.
    #[serde(skip)]
    pub fields: crate::quantity::Fields,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OrphanAction {
    Report,
    Delete,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Orphans {
    pub action: OrphanAction,
    pub grace_period: Span,
    pub sweep_interval: Span,
    pub max_deletes_per_sweep: usize,
    pub parents: Vec<Parent>,
}

impl Default for Orphans {
    fn default() -> Self {
        Orphans {
            action: OrphanAction::Report,
            grace_period: Span::secs(3600),
            sweep_interval: Span::secs(60),
            max_deletes_per_sweep: 50,
            parents: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parent {
    #[serde(default)]
    pub group: String,
    pub kind: String,
    /// Read by the chart alone.
    #[serde(default, rename = "resource")]
    _resource: Option<String>,
    pub label: String,
    pub pattern: Option<NamePattern>,
    pub kubeconfig: Option<PathBuf>,
}
