//! Decides whether a write that drops a guarded key meant to.

use super::key_map::{MapChange, StoredMarker};
use super::learner::{FoughtKeys, is_ordinary_key};
use super::marker::Marker;
use super::rules::{LEARNED_KEY, PROTECTED_KEY};
use super::template::MarkerRemoved;
use crate::config::{Glob, KeyMap, Kind, MetadataAction, Protection};
use crate::guards::author::Author;
use crate::guards::guard::{Context, Outcome};
use crate::guards::note::Note;
use crate::json::{Edit, Node, differing_children, same};
use crate::model::{Action, Applier, Finding, MARKER, Write, is_state_key};
use crate::util::{list, printable};

/// What a write does to the guarded keys of one map.
#[derive(Clone, Copy, Default)]
pub struct GuardedKeys {
    /// The write adds one, or has one restored.
    pub needs_marker: bool,
    /// The map has one, before or after the write.
    pub is_in_use: bool,
    /// The map has one once the guard is done.
    pub keeps_one: bool,
    pub is_denied: bool,
}

/// Why a change of a key does not stand, in the words of a [`Finding`].
struct Objection {
    problem: String,
    advice: String,
}

pub struct KeyJudge<'a> {
    pub write: &'a Write<'a>,
    pub context: &'a Context<'a>,
    pub learned: &'a Marker,
    pub fought: &'a FoughtKeys,
}

impl KeyJudge<'_> {
    pub fn judge(&self, map: &MapChange, outcome: &mut Outcome) -> GuardedKeys {
        let has_guarded_key = |keys: Node| {
            keys.entries()
                .any(|(key, _)| self.is_guarded_by_marker(map.id, &key))
        };
        let has_learned_key = map
            .new
            .entries()
            .any(|(key, _)| self.learned.has_learned(map.id, &key));
        let keeps_one = has_learned_key || has_guarded_key(map.new);
        let mut keys = GuardedKeys {
            is_in_use: keeps_one || has_guarded_key(map.old),
            keeps_one,
            ..GuardedKeys::default()
        };
        if map.old.raw() == map.new.raw() {
            return keys;
        }

        let action = self.action();
        let removal = self.how_keys_are_removed(map);
        differing_children(map.old, map.new, &mut |step, before, after| {
            let Some(key) = step.key() else { return };
            if same(before, after) {
                return;
            }
            let protection = protection_of(self.context.kind, map.id, key);
            let objection = match protection.and_then(|protection| protection.removable_by.as_ref())
            {
                Some(_) if !before.exists() || !self.context.applies(PROTECTED_KEY) => None,
                Some(users) => self.object_to_user(map, key, users, after.exists()),
                None if !self.is_guarded_by_marker(map.id, key) => None,
                None if after.exists() => {
                    keys.needs_marker |= !before.exists();
                    None
                }
                None => {
                    let objection =
                        self.object_to_removal(map, key, &removal, protection.is_some());
                    keys.needs_marker |= objection.is_some();
                    keys.keeps_one |= objection.is_some();
                    objection
                }
            };
            let Some(Objection { problem, advice }) = objection else {
                return;
            };
            if action == Action::Restore {
                outcome.edits.push(Edit::copy(map.path_of(key), before));
            }
            keys.is_denied |= action == Action::Deny;
            let rule = if protection.is_some() {
                PROTECTED_KEY
            } else {
                LEARNED_KEY
            };
            outcome.findings.push(Finding::new(
                rule,
                action,
                map.path_of(key),
                problem,
                advice,
            ));
        });
        keys
    }

    /// A learned key is churnguard's own conclusion, which never overrules a person.
    pub fn obeys_learned_keys(&self) -> bool {
        self.context.author.get() == Author::Controller && self.context.applies(LEARNED_KEY)
    }

    fn is_guarded_by_marker(&self, map: KeyMap, key: &str) -> bool {
        match protection_of(self.context.kind, map, key) {
            Some(protection) => {
                protection.removable_by.is_none() && self.context.applies(PROTECTED_KEY)
            }
            None => self.obeys_learned_keys() && self.learned.has_learned(map, key),
        }
    }

    /// What happens to a write that strips a guarded key.
    fn action(&self) -> Action {
        let Context {
            kind,
            author,
            stage,
            ..
        } = self.context;
        if kind.metadata.action == MetadataAction::Reject {
            Action::Deny
        } else if !author.get().may_be_patched() {
            Action::Warn
        } else if stage.takes_edits() {
            Action::Restore
        } else {
            Action::Deny
        }
    }

    fn object_to_user(
        &self,
        map: &MapChange,
        key: &str,
        users: &[Glob],
        is_change: bool,
    ) -> Option<Objection> {
        let user = &self.write.user;
        if Glob::any(users, user) {
            return None;
        }
        let verb = if is_change { "changes" } else { "removes" };
        let advice = if users.is_empty() {
            "Nobody may; change `removableBy` in churnguard's config first.".to_owned()
        } else {
            format!("Only {} may.", list(users, 3))
        };
        Some(Objection {
            problem: format!("{user} {verb} the protected {}", map.describe(key)),
            advice,
        })
    }

    fn how_keys_are_removed(&self, map: &MapChange) -> Removal<'_> {
        let is_template = map.id == KeyMap::TemplateAnnotations;
        Removal {
            keeps_marker: map.new.get(MARKER).exists()
                || (is_template && MarkerRemoved::of(self.write).is_some()),
            empties_map: map.new.entries().all(|(key, _)| is_state_key(&key)),
            applier: if map.new.exists() {
                None
            } else {
                Applier::of(self.write)
            },
        }
    }

    fn object_to_removal(
        &self,
        map: &MapChange,
        key: &str,
        removal: &Removal,
        is_protected: bool,
    ) -> Option<Objection> {
        if removal.keeps_marker || self.is_removed_by_applier(map, key, removal) {
            tracing::debug!(
                key = printable(key, 320),
                "the write removes a guarded key by name, so it passes"
            );
            return None;
        }
        match map.marker {
            StoredMarker::Ours => Some(Objection {
                problem: format!(
                    "the write by {} overwrites the whole map and drops the {}",
                    self.write.user,
                    map.describe(key)
                ),
                advice: format!(
                    "Merge into the map instead; to remove the key on purpose, leave {MARKER} in place."
                ),
            }),
            StoredMarker::Absent if is_protected => self.object_without_marker(map, key, removal),
            StoredMarker::Absent | StoredMarker::Copied => None,
        }
    }

    /// With no marker stored, nothing tells a removal by name from an overwrite.
    fn object_without_marker(
        &self,
        map: &MapChange,
        key: &str,
        removal: &Removal,
    ) -> Option<Objection> {
        let user = &self.write.user;
        let name = map.describe(key);
        // A template gets no marker outside a rollout, so repeating a removal would never get it through.
        let is_template = map.id == KeyMap::TemplateAnnotations;
        let is_rejecting = self.context.kind.metadata.action == MetadataAction::Reject;
        if is_template && self.context.author.get() == Author::Person && !is_rejecting {
            return None;
        }
        if self.action() == Action::Restore {
            let advice = if is_template {
                "remove it with kubectl"
            } else {
                "repeat the command"
            };
            return Some(Objection {
                problem: format!("the write by {user} drops the protected {name}"),
                advice: format!("If you meant that, {advice}."),
            });
        }
        removal.empties_map.then(|| Objection {
            problem: format!("the write by {user} empties the map and drops the protected {name}"),
            advice: "Merge into the map instead; to remove the key on purpose, leave some other key in the map.".to_owned(),
        })
    }

    /// When a server-side apply gives up the last owned key of a map, the API server drops the whole
    /// map, and the marker with it. A PUT under the same field manager can look just the same, and
    /// gives itself away by coming again once the key is back.
    fn is_removed_by_applier(&self, map: &MapChange, key: &str, removal: &Removal) -> bool {
        let Some(applier) = &removal.applier else {
            return false;
        };
        let is_again = || {
            self.fought
                .stripped_again
                .iter()
                .any(|(id, fought)| *id == map.id && fought == key)
        };
        applier.owned(&map.path_of(key))
            && applier
                .has_applied(self.context.now)
                .unwrap_or_else(|| !is_again())
    }
}

/// What a write shows of how it removed keys from a map.
struct Removal<'a> {
    keeps_marker: bool,
    empties_map: bool,
    /// The writer's server-side apply entry, if the whole map is gone.
    applier: Option<Applier<'a>>,
}

pub fn protection_of<'a>(kind: &'a Kind, map: KeyMap, key: &str) -> Option<&'a Protection> {
    let covers = |glob: &Glob| {
        glob.matches(key) && (is_ordinary_key(key) || (glob.is_exact() && !is_state_key(key)))
    };
    kind.metadata
        .protections()
        .iter()
        .find(|protection| protection.map == map && covers(&protection.key))
}
