//! Judges each map of a write, and keeps the marker beside its guarded keys.

use super::key_map::{MapChange, StoredMarker};
use super::learner::FoughtKeys;
use super::marker::Marker;
use super::rules::{LEARNED_KEY, PROTECTED_KEY};
use super::strips::{GuardedKeys, KeyJudge, protection_of};
use super::template::{MarkerRemoved, rolls_out_anyway};
use crate::config::KeyMap;
use crate::guards::guard::{Context, Outcome};
use crate::guards::note::Note;
use crate::json::{Edit, Node, same};
use crate::model::{Action, Finding, MARKER, Notice, Write, managed_fields};

pub fn judge_keys(write: &Write, context: &Context, fought: &FoughtKeys, outcome: &mut Outcome) {
    let settings = &context.kind.metadata;
    let has_marker =
        write.old.annotations.get(MARKER).exists() || write.old.labels.get(MARKER).exists();
    if settings.protections().is_empty() && fought.learned.is_empty() && !has_marker {
        return;
    }
    let annotations = MapChange::annotations(write);
    let labels = MapChange::labels(write);

    let mut learned = Marker::default();
    let mut has_news = false;
    if settings.learns() {
        if annotations.marker == StoredMarker::Ours {
            learned = Marker::read(annotations.old.get(MARKER), context.now);
        }
        for (id, key) in &fought.learned {
            let map = if *id == KeyMap::Labels {
                &labels
            } else {
                &annotations
            };
            if protection_of(context.kind, *id, key).is_none()
                && learned.learn(*id, key, context.now)
            {
                outcome.findings.push(learned_finding(map, key));
                has_news = true;
            }
        }
    }

    let judge = KeyJudge {
        write,
        context,
        learned: &learned,
        fought,
    };
    let label_keys = judge.judge(&labels, outcome);
    let mut annotation_keys = judge.judge(&annotations, outcome);
    // The annotation lists the learned labels too, so it stays as long as they do.
    let has_learned_label = |map: Node| {
        map.entries()
            .any(|(key, _)| learned.has_learned(KeyMap::Labels, &key))
    };
    annotation_keys.is_in_use |= has_learned_label(labels.new)
        || (judge.obeys_learned_keys() && has_learned_label(labels.old));
    annotation_keys.needs_marker |= has_news;
    annotation_keys.is_denied |= label_keys.is_denied;

    if may_edit_marker(context, label_keys) {
        outcome
            .edits
            .extend(marker_edit(write, &labels, label_keys, "true", false));
    }
    if may_edit_marker(context, annotation_keys) {
        outcome.edits.extend(marker_edit(
            write,
            &annotations,
            annotation_keys,
            &learned.text(),
            has_news,
        ));
    }
    judge_template(&judge, outcome);
}

fn learned_finding(map: &MapChange, key: &str) -> Finding {
    let problem = format!("{} keeps being stripped and put back", map.describe(key));
    let advice = "It is guarded for an hour. `churnguard top` names the writers.";
    Finding::new(
        LEARNED_KEY,
        Action::Learn,
        map.path_of(key),
        problem,
        advice,
    )
    .with_notice(Notice::InDryRun)
}

fn may_edit_marker(context: &Context, keys: GuardedKeys) -> bool {
    // A marker put back beside a refused strip would make the strip look deliberate.
    context.stage.takes_edits() && context.author.get().may_be_patched() && !keys.is_denied
}

/// Adds, keeps or clears the marker of one map. `has_news` says that `text` lists a new key.
fn marker_edit(
    write: &Write,
    map: &MapChange,
    keys: GuardedKeys,
    text: &str,
    has_news: bool,
) -> Option<Edit> {
    let path = map.path_of(MARKER);
    let stored = map.old.get(MARKER);
    let sent = map.new.get(MARKER);
    let is_changed = !same(sent, stored);
    let is_new = sent.exists() && is_changed;
    let is_from_earlier_pass = is_new && !managed_fields::is_owned(&write.new, &path);
    if is_from_earlier_pass {
        return None;
    }
    // Clearing a marker must not turn a no-op into a write.
    let is_stored_anyway = || !write.new.changes_from(&write.old).is_empty();
    match map.marker {
        StoredMarker::Absent if keys.needs_marker && !is_new => Some(Edit::set_text(path, text)),
        StoredMarker::Ours if has_news => Some(Edit::set_text(path, text)),
        StoredMarker::Ours if keys.is_in_use && is_changed => Some(Edit::copy(path, stored)),
        StoredMarker::Ours if !keys.is_in_use && sent.exists() && is_stored_anyway() => {
            Some(Edit::remove(path))
        }
        _ => None,
    }
}

/// Every change of a pod template is a rollout, so there the marker comes and goes only in writes
/// that are rollouts anyway.
fn judge_template(judge: &KeyJudge, outcome: &mut Outcome) {
    let KeyJudge { write, context, .. } = *judge;
    let Some(template) = context.kind.template() else {
        return;
    };
    let protections = context.kind.metadata.protections();
    let is_protected = protections
        .iter()
        .any(|protection| protection.map == KeyMap::TemplateAnnotations);
    if !is_protected || !context.applies(PROTECTED_KEY) || !write.new.root.at(template).is_object()
    {
        return;
    }
    let map = MapChange::template_annotations(write, template);
    let keys = judge.judge(&map, outcome);
    if !may_edit_marker(context, keys) {
        return;
    }

    let stored = map.old.get(MARKER);
    let sent = map.new.get(MARKER);
    if !rolls_out_anyway(write, template, context, &outcome.edits) {
        if !same(sent, stored) {
            outcome.edits.push(Edit::copy(map.path_of(MARKER), stored));
        }
    } else if keys.keeps_one {
        outcome.edits.extend(marker_edit(
            write,
            &map,
            keys,
            &Marker::default().text(),
            false,
        ));
    } else if map.marker == StoredMarker::Ours && sent.exists() {
        outcome.edits.push(Edit::remove(map.path_of(MARKER)));
        outcome.edits.push(
            MarkerRemoved {
                marker_removed: true,
            }
            .attach(),
        );
    }
}
