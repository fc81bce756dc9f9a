//! Protected and learned keys, and the canary beside them.

use super::{Canary, Context, revision};
use crate::config::{Glob, KeyMap, MetadataAction, Protection};
use crate::guards::rollouts::TemplateChange;
use crate::guards::{Action, Finding, Notice, Outcome, Phase, Rule};
use crate::json::{Edit, Node, Path, differing_children};
use crate::names::{self, CANARY};
use crate::review::Write;
use crate::review::ownership::{self, Applier};
use crate::util::text::list;

/// Keys with rules of their own are neither matched by a glob nor learned.
pub fn is_ordinary(key: &str) -> bool {
    !names::is_state_key(key) && key != revision::KEY && key != "kubectl.kubernetes.io/last-applied-configuration"
}

pub fn judge(write: &Write, context: &Context, outcome: &mut Outcome) {
    let (old, new) = (&write.old, &write.new);
    let protections = context.kind.metadata.protections();
    let stored_canary = old.annotations.get(CANARY);
    let has_canary = stored_canary.exists() || old.labels.get(CANARY).exists();
    if protections.is_empty() && context.lessons.learned.is_empty() && !has_canary {
        return;
    }
    let mut annotations =
        Map::new(write, KeyMap::Annotations, Path::of(&["metadata", "annotations"]), old.annotations, new.annotations);
    let mut labels = Map::new(write, KeyMap::Labels, Path::of(&["metadata", "labels"]), old.labels, new.labels);

    let remembers = annotations.canary == Stored::Ours && context.kind.metadata.learns();
    let mut learned = if remembers { Canary::read(stored_canary, context.now) } else { Canary::default() };
    let mut judge = Judge { write, context, learned: learned.clone(), outcome };
    for (map, key) in context.lessons.learned.iter().filter(|_| context.kind.metadata.learns()) {
        let target = if *map == KeyMap::Labels { &mut labels } else { &mut annotations };
        if judge.protection(*map, key).is_none() && learned.learn(*map, key, context.now) {
            let problem = format!("{} keeps being stripped and put back", target.name(key));
            let advice = "It is guarded for an hour. `churnguard top` names the writers.";
            let finding = Finding::new(Rule::LearnedKey, Action::Learn, target.path.clone().key(key), problem, advice);
            judge.outcome.findings.push(finding.with_notice(Notice::InDryRun));
        }
    }
    let has_news = learned != judge.learned;
    judge.learned = learned;

    let label_verdict = judge.keys(&labels);
    let mut verdict = judge.keys(&annotations);
    // The annotation remembers the learned labels, so it stays as long as they do.
    let has_learned_label = |map: Node| map.entries().any(|(key, _)| judge.learned.has_learned(KeyMap::Labels, &key));
    verdict.is_in_use |= has_learned_label(old.labels) || has_learned_label(new.labels);
    verdict.needs_canary |= has_news;
    verdict.is_denied |= label_verdict.is_denied;
    let text = judge.learned.text();
    judge.canary(&labels, label_verdict, "true", false);
    judge.canary(&annotations, verdict, &text, has_news);

    if let Some(template) = context.kind.template()
        && protections.iter().any(|protection| protection.map == KeyMap::TemplateAnnotations)
        && new.root.at(template).is_object()
    {
        let path = template.clone().key("metadata").key("annotations");
        let (before, after) = (old.root.at(&path), new.root.at(&path));
        let map = Map::new(write, KeyMap::TemplateAnnotations, path, before, after);
        let verdict = judge.keys(&map);
        judge.canary(&map, verdict, &Canary::default().text(), false);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stored {
    Absent,
    Ours,
    /// It has an owner, so Karmada or Velero copied it here. It guards nothing.
    Copied,
}

struct Map<'a> {
    id: KeyMap,
    path: Path<'static>,
    old: Node<'a>,
    new: Node<'a>,
    canary: Stored,
}

impl<'a> Map<'a> {
    fn new(write: &Write, id: KeyMap, path: Path<'static>, old: Node<'a>, new: Node<'a>) -> Self {
        let canary = match old.get(CANARY).exists() {
            false => Stored::Absent,
            true if ownership::is_owned(&write.old, &path.clone().key(CANARY)) => Stored::Copied,
            true => Stored::Ours,
        };
        Map { id, path, old, new, canary }
    }

    fn name(&self, key: &str) -> String {
        match self.id {
            KeyMap::Labels => format!("label {key}"),
            KeyMap::Annotations => format!("annotation {key}"),
            KeyMap::TemplateAnnotations => format!("template annotation {key}"),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Verdict {
    /// The write adds a guarded key, or has one restored.
    needs_canary: bool,
    /// The map has a guarded key, before or after the write.
    is_in_use: bool,
    is_denied: bool,
}

struct Judge<'a> {
    write: &'a Write<'a>,
    context: &'a Context<'a>,
    learned: Canary,
    outcome: &'a mut Outcome,
}

impl<'a> Judge<'a> {
    fn protection(&self, map: KeyMap, key: &str) -> Option<&'a Protection> {
        let covers =
            |glob: &Glob| glob.matches(key) && (is_ordinary(key) || (glob.is_exact() && !names::is_state_key(key)));
        self.context
            .kind
            .metadata
            .protections()
            .iter()
            .find(|protection| protection.map == map && covers(&protection.key))
    }

    fn has_canary_rule(&self, map: KeyMap, key: &str) -> bool {
        self.protection(map, key).map_or_else(|| self.learned.has_learned(map, key), |rule| rule.removable_by.is_none())
    }

    fn restores(&self) -> bool {
        self.context.phase == Phase::Mutate && self.context.kind.metadata.action == MetadataAction::Restore
    }

    fn keys(&mut self, map: &Map) -> Verdict {
        let user = &*self.write.user;
        let restores = self.restores();
        let is_guarded = |keys: Node| keys.entries().any(|(key, _)| self.has_canary_rule(map.id, &key));
        let mut verdict = Verdict { is_in_use: is_guarded(map.old) || is_guarded(map.new), ..Verdict::default() };
        if map.old.raw() == map.new.raw() {
            return verdict;
        }
        let pruner = (!map.new.exists()).then(|| Applier::of(self.write)).flatten();
        let keeps_canary = map.new.get(CANARY).exists();
        let is_emptied = map.new.entries().all(|(key, _)| names::is_state_key(&key));
        differing_children(map.old, map.new, |step, before, after| {
            let Some(key) = step.key().filter(|_| !before.same(after)) else { return };
            let protection = self.protection(map.id, key);
            let (problem, advice);
            if let Some(allowed) = protection.and_then(|protection| protection.removable_by.as_ref()) {
                if !before.exists() || Glob::any(allowed, user) {
                    return;
                }
                let verb = if after.exists() { "changes" } else { "removes" };
                problem = format!("{user} {verb} the protected {}", map.name(key));
                advice = match allowed.is_empty() {
                    true => "Nobody may; change `removableBy` in churnguard's config first.".to_owned(),
                    false => format!("Only {} may.", list(allowed, 3)),
                };
            } else {
                if !self.has_canary_rule(map.id, key) {
                    return;
                }
                verdict.needs_canary |= !before.exists();
                if after.exists() || keeps_canary || self.is_removed_by_applier(map, key, pruner.as_ref()) {
                    return;
                }
                let name = map.name(key);
                (problem, advice) = match map.canary {
                    Stored::Ours => (
                        format!("the write by {user} overwrites the whole map and drops the {name}"),
                        format!("Merge into the map instead; to remove the key on purpose, leave {CANARY} in place."),
                    ),
                    Stored::Absent if protection.is_some() && restores => (
                        format!("the write by {user} drops the protected {name}"),
                        "If you meant that, repeat the command.".to_owned(),
                    ),
                    Stored::Absent if protection.is_some() && is_emptied => (
                        format!("the write by {user} empties the map and drops the protected {name}"),
                        "Merge into the map instead; to remove the key on purpose, leave some other key in the map."
                            .to_owned(),
                    ),
                    Stored::Absent | Stored::Copied => return,
                };
                verdict.needs_canary = true;
            }
            let field = map.path.clone().key(key);
            if restores {
                self.outcome.edits.push(Edit::copy(field.clone(), before));
            }
            verdict.is_denied |= !restores;
            let rule = if protection.is_some() { Rule::ProtectedKey } else { Rule::LearnedKey };
            let action = if restores { Action::Restore } else { Action::Deny };
            self.outcome.findings.push(Finding::new(rule, action, field, problem, advice));
        });
        verdict
    }

    /// When a server-side apply gives up the last owned key of a map, the API server drops the whole
    /// map, and the canary with it. A PUT under the same field manager can look just the same, and
    /// gives itself away by coming again once the key is back.
    fn is_removed_by_applier(&self, map: &Map, key: &str, applier: Option<&Applier>) -> bool {
        let Some(applier) = applier.filter(|applier| applier.owned(&map.path.clone().key(key))) else { return false };
        let is_again = || self.context.lessons.stripped_again.iter().any(|(id, known)| *id == map.id && known == key);
        applier.has_applied(self.context.now).unwrap_or_else(|| !is_again())
    }

    /// Adds, keeps or clears the canary of one map.
    fn canary(&mut self, map: &Map, verdict: Verdict, text: &str, has_news: bool) {
        // A canary put back beside a refused strip would make the strip look deliberate.
        if self.context.phase == Phase::Validate || verdict.is_denied || map.canary == Stored::Copied {
            return;
        }
        let path = map.path.clone().key(CANARY);
        let (stored, sent) = (map.old.get(CANARY), map.new.get(CANARY));
        let is_new = sent.exists() && !sent.same(stored);
        let is_from_writer = is_new && ownership::is_owned(&self.write.new, &path);
        let edit = match map.canary {
            _ if is_new && !is_from_writer => return,
            Stored::Absent if verdict.needs_canary && !is_from_writer => Edit::set_text(path, text),
            Stored::Ours if has_news => Edit::set_text(path, text),
            Stored::Ours if verdict.is_in_use && !sent.same(stored) => Edit::copy(path, stored),
            Stored::Ours if !verdict.is_in_use && sent.exists() && self.is_stored_anyway(map.id) => Edit::remove(path),
            _ => return,
        };
        self.outcome.edits.push(edit);
    }

    /// Clearing a canary must not turn a no-op into a write, nor any write into a rollout.
    fn is_stored_anyway(&self, map: KeyMap) -> bool {
        let Context { config, kind, .. } = self.context;
        match (map, kind.template()) {
            (KeyMap::TemplateAnnotations, Some(template)) => {
                matches!(TemplateChange::of(self.write, template, &config.rollouts), TemplateChange::Other(_))
            }
            _ => !self.write.new.changes_from(&self.write.old).is_empty(),
        }
    }
}
