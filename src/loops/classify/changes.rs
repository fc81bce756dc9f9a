//! The fields that one update changes, with fingerprints in place of their values.

use serde::{Deserialize, Serialize};

use super::evidence::{evidence_of, is_a_state, is_pod_count};
use super::fingerprint::Fingerprint;
use super::item_keys::item_key;
use super::noise::{Noise, NoiseRules};
use super::timestamp::{is_current_time, time_in};
use super::update::Update;
use crate::config::Config;
use crate::json::{Change, Diff, Node, Path, Step};
use crate::model::{Evidence, Object, ends_in_state_key, held_values, is_bookkeeping};
use crate::util::Span;

/// So that one large write cannot flush the detector's memory. A write with more is no loop's.
const MAX_FIELDS: usize = 64;

/// How a field, or a whole version, has moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Label {
    /// A new version in which no field moved.
    Nothing,
    /// A time or an id, in a write that changes nothing else. See [`Noise`].
    Noise,
    /// A list's items changed places.
    Order,
    /// The field goes back to a value that it has had.
    Undo,
    #[default]
    New,
}

pub struct Changes<'a> {
    /// Without churnguard's own keys.
    pub fields: Vec<FieldChange<'a>>,
    /// `None` if the write changes anything real.
    pub noise: Option<Noise>,
    /// No field has moved, not even one of churnguard's.
    pub is_nothing: bool,
    /// More fields have moved than are listed.
    pub is_cut: bool,
    /// The write moves a count of pods, so the rest of its `status` follows the load too.
    pub moves_a_pod_count: bool,
    /// How long the version that it replaces had stood, if a timestamp in the two tells.
    pub stood: Option<Span>,
    pub subresource: &'a str,
}

pub struct FieldChange<'a> {
    pub path: Path<'a>,
    pub old: Fingerprint,
    pub new: Fingerprint,
    /// The old and the new list, if the field is a whole item of one.
    pub list: Option<[Fingerprint; 2]>,
    /// What the change would say about a loop, if it kept coming.
    pub evidence: Option<Evidence>,
    pub is_current_time: bool,
    /// It is a flag, a condition or a settled state, which ordinary work takes back and forth.
    pub is_a_state: bool,
    /// It was sent, and churnguard has stored it as a held value.
    pub is_held: bool,
}

/// With the paths that reports show.
pub fn changes_between<'a>(old: &Object<'a>, new: &Object<'a>) -> Vec<Change<'a>> {
    Diff::with_item_keys(old.root, new.root, is_bookkeeping, |path, before, after| {
        item_key(new, path, before, after)
    })
    .changes
}

impl<'a> Update<'a> {
    /// What the update would store.
    pub fn differences(&self) -> Vec<Change<'a>> {
        let mut differences = changes_between(self.old, self.new);
        differences.retain(|change| {
            change
                .path
                .first()
                .and_then(Step::key)
                .is_some_and(self.is_stored)
        });
        differences
    }

    /// `differences` are the update's.
    pub fn classify(&self, differences: &[Change<'a>], config: &Config) -> Changes<'a> {
        let (own, mut others): (Vec<&Change>, Vec<&Change>) = differences
            .iter()
            .partition(|change| ends_in_state_key(&change.path));
        let moves_a_pod_count = others.iter().any(|change| is_pod_count(change, self));
        let is_cut = others.len() > MAX_FIELDS;
        if is_cut {
            // `status.phase` says more about a loop than a field deep in a copy of the spec.
            others.sort_by_key(|change| change.path.len());
            others.truncate(MAX_FIELDS);
        }
        let mut fields: Vec<_> = (others.iter())
            .map(|change| self.field_change(change, config))
            .collect();
        if !own.is_empty() {
            fields.extend(self.held_changes());
        }
        Changes {
            noise: self.noise(&fields, config),
            fields,
            is_nothing: differences.is_empty(),
            is_cut,
            moves_a_pod_count,
            stood: (others.iter())
                .find_map(|change| Some(time_in(change.new)? - time_in(change.old)?)),
            subresource: self.subresource,
        }
    }

    fn field_change(&self, change: &Change<'a>, config: &Config) -> FieldChange<'a> {
        let list = (change.path.split_last())
            .filter(|(last, _)| last.key().is_none() && !change.reordered)
            .map(|(_, list)| [self.old.root.at(list), self.new.root.at(list)]);
        FieldChange {
            path: change.path.clone(),
            old: self.fingerprint(&change.path, change.old),
            new: self.fingerprint(&change.path, change.new),
            list: list.map(|versions| versions.map(Fingerprint::of_value)),
            evidence: evidence_of(change, self, config),
            is_current_time: is_current_time(change.new, self.time),
            is_a_state: is_a_state(change, &config.loops),
            is_held: false,
        }
    }

    fn fingerprint(&self, path: &Path, value: Node) -> Fingerprint {
        // A Scale leaves out a count of zero.
        if !value.exists() && (self.subresource == "scale" && path.len() == 2) {
            return Fingerprint::of("0");
        }
        Fingerprint::of_value(value)
    }

    /// A held value keeps changing in churnguard's annotation, and not in its own field.
    fn held_changes(&self) -> Vec<FieldChange<'a>> {
        let before = held_values(self.old);
        let changes = held_values(self.new).into_iter().filter_map(|held| {
            let former = before.iter().find(|former| former.field == held.field);
            let old = former.map_or(&held.from, |former| &former.to);
            (*old != held.to).then(|| FieldChange {
                old: Fingerprint::of(old),
                new: Fingerprint::of(&held.to),
                path: held.field,
                list: None,
                evidence: Some(Evidence::Rollout),
                is_current_time: false,
                is_a_state: false,
                is_held: true,
            })
        });
        changes.take(MAX_FIELDS).collect()
    }

    fn noise(&self, fields: &[FieldChange], config: &Config) -> Option<Noise> {
        // Most writes change a value outside `status`, which spares them the comparison.
        if !fields
            .iter()
            .all(|field| field.is_in("status") || field.is_order())
        {
            return None;
        }
        let kind = config.kind(self.object.group, self.object.kind);
        let rules = NoiseRules {
            template: kind.and_then(|kind| kind.template()),
            unordered_lists: &config.breakers.unordered_lists,
            is_stored: self.is_stored,
            now: self.time,
        };
        Noise::between(self.old, self.new, &rules)
    }
}

impl Changes<'_> {
    /// `has_had_value` is what is remembered of the field's earlier values.
    pub fn label_of(&self, field: &FieldChange, has_had_value: bool) -> Label {
        if field.is_order() {
            Label::Order
        } else if has_had_value {
            Label::Undo
        } else if self.noise.is_some() {
            Label::Noise
        } else {
            Label::New
        }
    }

    /// Whether the write is `nothing`, or `noise` other than a new order.
    pub fn achieves_nothing(&self) -> bool {
        self.is_nothing || self.noise.is_some_and(|noise| !noise.has_order)
    }

    pub fn has_new_image(&self) -> bool {
        let mut last_steps = self.fields.iter().filter_map(|field| field.path.last());
        last_steps.any(|step| step.is("image"))
    }

    /// Whether nothing but timestamps and conditions' messages move, wherever they are.
    pub fn only_tell_the_time(&self) -> bool {
        self.fields.iter().all(FieldChange::tells_the_time)
    }
}

impl FieldChange<'_> {
    pub fn is_order(&self) -> bool {
        self.evidence == Some(Evidence::Order)
    }

    pub fn is_addition(&self) -> bool {
        self.old == Fingerprint::ABSENT
    }

    pub fn is_removal(&self) -> bool {
        self.new == Fingerprint::ABSENT
    }

    /// Whether it is under this top-level key.
    pub fn is_in(&self, top: &str) -> bool {
        self.path.first().is_some_and(|step| step.is(top))
    }

    pub fn is_annotation(&self) -> bool {
        matches!(&self.path[..], [top, map, _] if top.is("metadata") && map.is("annotations"))
    }

    pub fn tells_the_time(&self) -> bool {
        use Evidence::*;
        matches!(self.evidence, Some(Timestamp | TransitionTime | Message))
    }

    /// The list, if the field is a whole item of one.
    pub fn list_path(&self) -> Option<&[Step<'_>]> {
        self.list.and(self.path.split_last()).map(|(_, list)| list)
    }
}
